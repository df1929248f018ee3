"""What a regression assumes when it is not told: its family, its priors, and what weights mean."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import priorly as pr
from priorly import distributions as dist

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)
RESPONSES = {
    "negative-binomial": [RNG.negative_binomial(1, 0.2, 300), RNG.poisson(0.3, 300)],
    "gaussian": [RNG.poisson(30, 300), RNG.integers(5, size=300), RNG.exponential(size=300)],
    "bernoulli": [np.repeat([1, 2], 150), np.repeat([-1.0, 1.0], 150)],
}


@pytest.mark.parametrize(("family", "y"), [(k, y) for k, some in RESPONSES.items() for y in some])
def test_the_family_follows_the_response_in_memory_and_in_partitions(family, y):
    table = pd.DataFrame({"x": X, "y": y})
    for rows in (table, dd.from_pandas(table, npartitions=3)):
        fit = pr.Regression("y ~ x", random_state=0).fit(rows)
        assert fit.family_ == family
        assert family != "bernoulli" or fit.classes_.tolist() == [y.min(), y.max()]


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("negbinomial", "negative-binomial"),
        ("nbinom2", "negative-binomial"),
        ("student()", "student-t"),
    ],
)
def test_families_go_by_the_names_that_r_gives_them(name, family):
    table = {"x": X, "y": RESPONSES["negative-binomial"][0]}
    assert pr.Regression("y ~ x", name, inference="map").fit(table).family_ == family


@pytest.mark.parametrize(
    "formula", ["y ~ f", "y ~ rare", "y ~ f * x", "y ~ f * h", "y ~ (rare | g)"]
)
def test_a_rarer_level_gets_no_wider_a_prior(formula):
    def widest(count):
        rare = np.arange(300) < count
        table = {"y": np.tile([0, 1, 1], 100), "f": np.where(rare, "a", "b"), "rare": rare}
        table |= {
            "x": np.tile([-1.0, 1.0], 150),
            "h": np.tile([*"uv"], 150),
            "g": np.arange(300) % 6,
        }
        priors = pr.Regression(formula, inference="laplace", draws=8).fit(table).priors_
        return max(own.std() for name, own in priors.items() if not name.startswith("cor"))

    with warnings.catch_warnings(action="ignore"):
        assert widest(4) < 1.2 * widest(150)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 | g)"])
def test_a_prior_for_an_sd_is_cut_off_at_zero(formula):
    table = {"x": X, "y": X + np.sin(np.arange(300)), "g": np.arange(300) % 4}
    keys = ["sigma", "sd"] if "|" in formula else ["sigma"]
    cut, half = (
        pr.Regression(formula, priors=dict.fromkeys(keys, prior), random_state=0).fit(table)
        for prior in (dist.Normal(0, 0.1), dist.HalfNormal(0.1))
    )
    np.testing.assert_allclose(cut.summary()["mean"], half.summary()["mean"], atol=0.004)
    assert cut.evidence().log_value == pytest.approx(half.evidence().log_value, abs=0.1)


def test_thresholds_have_the_errors_of_their_own_likelihood():
    counts = np.array([30, 50, 120])
    fit = pr.Regression("y ~ 1", "ordinal", inference="mle").fit({"y": [0, 1, 2]}, counts)
    below = np.cumsum(counts)[:2] / 200
    np.testing.assert_allclose(fit.summary()["sd"][-2:], (200 * below * (1 - below)) ** -0.5, 1e-3)


def test_probabilities_are_not_set_against_densities():
    table = {"y": np.arange(200) < 6}
    fits = {name: pr.Regression("y ~ 1", name).fit(table) for name in ("bernoulli", "gaussian")}
    with pytest.raises(pr.PriorlyError, match="'bernoulli' gives the responses probabilities"):
        pr.compare(fits)


@pytest.fixture
def weighted(rng):
    w = rng.lognormal(0, 0.8, 1500)
    x = rng.normal(size=1500)
    return pd.DataFrame({"x": x, "w": w, "y": 1 + 0.5 * x + rng.normal(size=1500) / np.sqrt(w)})


def test_fractional_weights_need_a_kind(weighted):
    for rows in (weighted, dd.from_pandas(weighted, npartitions=2)):
        with pytest.raises(pr.PriorlyError, match="weight_kind='sampling'"):
            pr.Regression("y ~ x").fit(rows, "w")
    assert "weights count repeated rows" in str(
        pr.Regression("y ~ x", weight_kind="frequency").fit(weighted, "w")
    )


def test_precision_weights_are_weighted_least_squares_in_any_unit(weighted):
    design, w = np.column_stack([np.ones(1500), weighted.x]), weighted.w.to_numpy()
    inverse = np.linalg.inv(design.T * w @ design)
    estimate = inverse @ (design.T * w) @ weighted.y
    variance = w @ (weighted.y - design @ estimate) ** 2 / 1498
    fit = pr.Regression("y ~ x", weight_kind="precision").fit(weighted, 1000 * w)
    np.testing.assert_allclose(fit.summary()["mean"][:2], estimate, 1e-3)
    np.testing.assert_allclose(
        fit.summary()["sd"][:2], np.sqrt(variance * inverse.diagonal()), 0.01
    )
    assert fit.diagnostics().concerns == []
    fixed = {"Intercept": dist.PointMass(1), "x": dist.PointMass(0.5), "sigma": dist.PointMass(2)}
    known = pr.Regression("y ~ x", priors=fixed, weight_kind="precision").fit(weighted, "w")
    expected = stats.norm.logpdf(weighted.y, 1 + 0.5 * weighted.x, 2 * np.sqrt(w.mean() / w)).sum()
    assert known.evidence().log_value == pytest.approx(expected)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_sampling_weights_give_the_sandwich_covariance(weighted, rng, family):
    y = weighted.x + rng.logistic(size=1500)
    rows, w = weighted.assign(y=y if family == "gaussian" else y > 0), weighted.w.to_numpy()
    fit = pr.Regression("y ~ x", family, weight_kind="sampling", random_state=0).fit(rows, "w")
    design, mean = np.column_stack([np.ones(1500), rows.x]), fit.mean_draws(rows).mean(axis=0)
    bread = np.linalg.inv(
        design.T * (w if family == "gaussian" else w * mean * (1 - mean)) @ design
    )
    scores = design * (w * (rows.y - mean)).to_numpy()[:, None] @ bread
    np.testing.assert_allclose(fit.summary()["sd"][:2], np.linalg.norm(scores, axis=0), 0.06)
    for refused in (fit.loo, fit.evidence, lambda: fit.partial_fit(rows, "w")):
        with pytest.raises(pr.PriorlyError, match="sampling weights"):
            refused()


def test_an_oversampled_stratum_keeps_its_precision_and_the_scale_of_weights_is_nothing(rng):
    treated = np.arange(200) < 80
    table = {"treated": treated, "y": rng.normal(size=200)}
    model = pr.Regression("y ~ treated", weight_kind="sampling", random_state=0)
    fit = model.fit(table, np.where(treated, 1000, 10_000))
    expected = np.sqrt(table["y"][:80].var() / 80 + table["y"][80:].var() / 120)
    assert fit.summary().loc["treated", "sd"] == pytest.approx(expected, 0.06)
    assert fit.calibration().summary()["rows"].max() == 200


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ f + extra"])
def test_a_factor_is_not_blamed_for_another_columns_missing_values(formula):
    table = {"y": X, "f": np.where(X > 0, "a", "b"), "extra": np.where(X > 1, X, np.nan)}
    with pytest.raises(pr.PriorlyError, match=r"'extra' is missing in .* adding - extra"):
        pr.Regression(formula).fit(table)
