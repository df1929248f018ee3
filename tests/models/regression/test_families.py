"""The further families against quadrature, with SciPy's densities."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import linear_model

import priorly as pr
from priorly import distributions as dist
from tests.models.regression.reference import assert_evidence, assert_matches, midpoints, on_grid


def fit(formula, table, family, priors=None, **options):
    return pr.Regression(formula, family, priors, random_state=0, **options).fit(table)


def beta_law(eta, precision):
    return stats.beta(precision * special.expit(eta), precision * special.expit(-eta))


@pytest.mark.parametrize(
    ("family", "extra", "law", "fixed"),
    [
        ("gamma", "shape", lambda eta, shape: stats.gamma(shape, scale=np.exp(eta) / shape), {}),
        ("beta", "precision", beta_law, {}),
        (
            "student-t",
            "sigma",
            lambda eta, sigma: stats.t(3, eta, sigma),
            {"dof": dist.PointMass(3)},
        ),
        ("student-t", "dof", lambda eta, dof: stats.t(dof, eta, 1), {"sigma": dist.PointMass(1)}),
    ],
)
def test_continuous_families(rng, family, extra, law, fixed):
    y = law(1.0, 2.0).rvs(30, random_state=rng)

    def log_density(a, own):
        data = law(a[..., None], own[..., None]).logpdf(y).sum(axis=-1)
        return data + stats.norm.logpdf(a, 0, 2) + stats.gamma.logpdf(own, 3)

    total, *moments = on_grid(log_density, midpoints(-2, 4, 120), midpoints(0, 16, 200))
    model = fit(
        "y ~ 1", {"y": y}, family, {"Intercept": dist.Normal(0, 2), extra: dist.Gamma(3)} | fixed
    )
    assert_matches(model, ["Intercept", extra], *moments)
    assert_evidence(model, total)

    def with_new(a, own):
        return log_density(a, own) + law(a, own).logcdf(0.7)

    expected = np.exp(on_grid(with_new, midpoints(-2, 4, 120), midpoints(0, 16, 200))[0] - total)
    assert model.predictive({"unused": [0]}).cdf(0.7) == pytest.approx(expected, abs=0.01)


def ordinal_chances(a, b, gap, x):
    above = special.expit((a + b * x)[..., None] - np.stack([0 * gap, gap], axis=-1))
    return -np.diff(above, prepend=1.0, append=0.0, axis=-1)


def test_ordinal(rng):
    x = rng.normal(size=40)
    y = np.digitize(x + rng.logistic(size=40), [-0.5, 1])

    def log_density(a, b, gap):
        chances = ordinal_chances(a[..., None], b[..., None], gap[..., None], x)[
            ..., np.arange(40), y
        ]
        return np.log(chances).sum(axis=-1) + stats.norm.logpdf([a, b], 0, 2).sum(axis=0) - gap

    axes = midpoints(-2, 3.5, 30), midpoints(-1, 4, 30), midpoints(0, 5, 40)
    total, *moments = on_grid(log_density, *axes)
    priors = {"Intercept": dist.Normal(0, 2), "x": dist.Normal(0, 2), "gap": dist.Exponential(1)}
    table = {"x": x, "y": np.array(["low", "mid", "high"])[y]}
    model = fit("ordered(y, 'low', 'mid', 'high') ~ x", table, "auto", priors)
    assert_matches(model, ["Intercept", "x", "gap[mid]"], *moments)
    assert_evidence(model, total)
    assert model.summary()["mean"]["threshold[mid|high]"] == pytest.approx(
        moments[0][2] - moments[0][0], abs=0.05
    )
    draws = (model.posterior_[name] for name in ("Intercept", "x", "gap[mid]"))
    np.testing.assert_allclose(
        model.predict_proba({"x": [2]})[0], ordinal_chances(*draws, 2).mean(axis=0)
    )
    assert model.predict({"x": [-9, 9]}).tolist() == ["low", "high"]


def test_the_order_of_text_levels_is_never_guessed():
    table = pd.DataFrame({"y": ["low", "high", "mid"] * 5})
    with pytest.raises(pr.PriorlyError, match="ordered"):
        fit("y ~ 1", table, "ordinal")
    with pytest.raises(pr.PriorlyError, match="'mid'"):
        fit("ordered(y, 'low', 'high') ~ 1", table, "ordinal")
    in_order = table.astype(pd.CategoricalDtype(["low", "mid", "high"], ordered=True))
    assert fit("y ~ 1", in_order, "ordinal").classes_.tolist() == ["low", "mid", "high"]


def test_categorical():
    y = np.repeat(list("abc"), [3, 9, 1])

    def log_density(b, c):
        data = 9 * b + c - 13 * np.log(1 + np.exp(b) + np.exp(c))
        return data + stats.norm.logpdf([b, c], 0, 2).sum(axis=0)

    total, *moments = on_grid(log_density, midpoints(-3, 5, 80), midpoints(-9, 4, 80))
    model = fit("y ~ 1", {"y": y}, "auto", {"Intercept": dist.Normal(0, 2)})
    assert_matches(model, ["Intercept@b", "Intercept@c"], *moments)
    assert_evidence(model, total)
    assert model.loo().pointwise[-1] < model.predictive({"unused": [0]}).log_prob(2)


def test_many_classes_agree_with_scikit_learn(rng):
    X = rng.normal(3, 2, size=(400, 3))
    y = (X @ rng.normal(0, 0.3, (3, 4)) + rng.gumbel(size=(400, 4))).argmax(axis=1)
    peer = linear_model.LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-10).fit(X, y)
    model = pr.LogisticRegression(inference="mle").fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), 1e-5)
    np.testing.assert_allclose(model.coef_, peer.coef_ - peer.coef_[0], atol=1e-5)


def test_grouped_classes_agree_between_engines_and_have_effects(rng):
    x, g = rng.normal(size=150), rng.integers(6, size=150)
    eta = rng.normal(size=(6, 3))[g] + np.outer(x, [0, 1, -1])
    table = {
        "x": x,
        "g": g,
        "y": np.array(list("abc"))[(eta + rng.gumbel(size=(150, 3))).argmax(axis=1)],
    }
    model = fit("y ~ x + (1 | g)", table, "categorical")
    other = fit("y ~ x + (1 | g)", table, "categorical", inference="nuts", draws=8000).summary()
    assert_matches(model, other.index, other["mean"], other["sd"])
    effects = [model.effects("x", of=label)["mean"].iloc[0] for label in "abc"]
    assert sum(effects) == pytest.approx(0, abs=1e-9)
    assert effects[1] > 0 > effects[2]


@pytest.mark.parametrize(("family", "value"), [("gamma", 0.0), ("beta", 1.0)])
def test_a_response_outside_the_support_is_named(family, value):
    with pytest.raises(
        pr.PriorlyError, match=f"{family} family, the response 'y' must be .*, not {value:g}"
    ):
        fit("y ~ 1", {"y": [0.5, value]}, family)


@pytest.mark.parametrize("family", ["student-t", "gamma", "beta"])
@pytest.mark.parametrize("y", [[0.4], [0.4, 0.4, 0.4, 0.4]])
@pytest.mark.filterwarnings("ignore::priorly.errors.CheckWarning")
def test_a_single_row_or_a_constant_response_stays_finite(family, y):
    model = fit("y ~ x", {"y": y, "x": np.ones(len(y))}, family, max_iter=600)
    assert np.isfinite(model.summary()).all(axis=None)
    assert np.isfinite(model.predictive({"x": [1]}).interval(0.9)).all()
