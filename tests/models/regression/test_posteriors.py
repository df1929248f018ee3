"""Every rung of the ladder against quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats

import priorly as pr
from priorly import distributions as dist
from priorly.models.regression.fit import crossed
from tests.models.regression.reference import (
    assert_evidence,
    assert_matches,
    grouped_binary,
    midpoints,
    on_grid,
)

PRIORS = {"Intercept": dist.Normal(0, 2), "coefficients": dist.Normal(0, 3)}


def fit(formula, table, family, priors=PRIORS, **options):
    return pr.Regression(formula, family, priors, random_state=0, **options).fit(table)


def two_coefficients(x, log_likelihood, slope_law=stats.norm(0, 3), slopes=(-12, 12)):  # noqa: B008
    def log_density(a, b):
        data = log_likelihood(a[..., None] + b[..., None] * x).sum(axis=-1)
        return data + stats.norm.logpdf(a, 0, 2) + slope_law.logpdf(b)

    return on_grid(log_density, midpoints(-6, 6, 200), midpoints(*slopes, 300))


@pytest.mark.parametrize(
    ("rows", "inference", "method"),
    [
        (12, "auto", "whitened"),
        (150, "auto", "Laplace"),
        (12, "nuts", "NUTS"),
        (150, "laplace", "Laplace"),
    ],
)
def test_logistic(rng, rows, inference, method):
    x = rng.normal(size=rows)
    y = x > (0 if rows < 20 else rng.logistic(size=rows))
    total, *moments = two_coefficients(
        x, lambda eta: y * eta - np.logaddexp(0, eta), slopes=(-3, 15)
    )
    model = fit("y ~ x", {"x": x, "y": y}, "bernoulli", inference=inference)
    assert method in model.diagnostics().method
    assert_matches(model, ["Intercept", "x"], *moments)
    assert_evidence(model, total)


@pytest.mark.parametrize(
    ("prior", "law", "slopes"),
    [
        (dist.StudentT(3, 0, 0.1), stats.t(3, 0, 0.1), (-2, 2)),
        (dist.Laplace(0, 0.2), stats.laplace(0, 0.2), (-2, 2)),
        (dist.HalfNormal(1), stats.halfnorm(), (0, 2)),
        (dist.Uniform(-1, 0.2), stats.uniform(-1, 1.2), (-1, 0.2)),
    ],
)
def test_poisson_with_an_offset_and_other_priors(rng, prior, law, slopes):
    x, time = rng.normal(1, 1, size=15), rng.uniform(1, 3, 15)
    y = rng.poisson(time * np.exp(0.2 * x))
    total, *moments = two_coefficients(
        x, lambda eta: stats.poisson.logpmf(y, time * np.exp(eta)), law, slopes
    )
    model = fit(
        "y ~ x + offset(log(t))", {"x": x, "y": y, "t": time}, "poisson", PRIORS | {"x": prior}
    )
    assert_matches(model, ["Intercept", "x"], *moments)
    assert_evidence(model, total)


def test_binomial(rng):
    x, trials = rng.normal(size=10), rng.integers(0, 9, 10)
    hits = rng.binomial(trials, special.expit(x))
    total, *moments = two_coefficients(
        x, lambda eta: stats.binom.logpmf(hits, trials, special.expit(eta)), slopes=(-4, 6)
    )
    model = fit("cbind(k, n - k) ~ x", {"x": x, "k": hits, "n": trials}, "auto")
    assert_matches(model, ["Intercept", "x"], *moments)
    assert_evidence(model, total)
    chance = model.predict_proba({"x": [0.5]})[0, 1]
    assert model.predict({"x": [0.5], "n": [20]}) == pytest.approx(20 * chance, rel=1e-3)


@pytest.mark.parametrize("inference", ["auto", "nuts"])
def test_negative_binomial(rng, inference):
    y = rng.negative_binomial(2, 0.3, 40)

    def log_density(a, dispersion):
        share = dispersion / (dispersion + np.exp(a))
        data = stats.nbinom.logpmf(y, dispersion[..., None], share[..., None]).sum(axis=-1)
        return data + stats.norm.logpdf(a, 0, 2) + stats.gamma.logpdf(dispersion, 2)

    total, *moments = on_grid(log_density, midpoints(0, 3, 100), midpoints(0, 15, 200))
    priors = {"Intercept": dist.Normal(0, 2), "dispersion": dist.Gamma(2, 1)}
    model = fit("y ~ 1", {"y": y}, "negative-binomial", priors, inference=inference)
    assert_matches(model, ["Intercept", "dispersion"], *moments)
    assert_evidence(model, total)


@pytest.mark.parametrize("inference", ["auto", "nuts"])
@pytest.mark.parametrize(("groups", "size", "sd"), [(3, 30, 1.0), (20, 10, 0.0), (60, 3, 3.0)])
def test_grouped_binary(rng, groups, size, sd, inference):
    y = rng.logistic(size=(groups, size)) < sd * rng.normal(size=(groups, 1))

    def log_density(a, spread):
        data = grouped_binary(y.sum(axis=1), np.full(groups, size), a, spread)
        return data + stats.norm.logpdf(a, 0, 2) + stats.halfnorm.logpdf(spread, 0, 2)

    total, *moments = on_grid(log_density, midpoints(-6, 6, 150), midpoints(0, 9 if sd else 3, 100))
    table = {"y": y.ravel(), "g": np.repeat(np.arange(groups), size)}
    priors = {"Intercept": dist.Normal(0, 2), "sd": dist.HalfNormal(2)}
    model = fit("y ~ (1 | g)", table, "bernoulli", priors, inference=inference)
    assert_matches(model, ["Intercept", "sd(Intercept|g)"], *moments)
    found = model.evidence()
    assert abs(found.log_value - total) < 4 * found.std_error < 0.4


def slope_table(rng):
    g, h, x = rng.integers(8, size=50), rng.integers(4, size=50), rng.normal(1, 1, size=50)
    effects = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 0.6]], 8)
    y = effects[g, 0] + effects[g, 1] * x + 0.7 * rng.normal(size=4)[h] + 0.5 * rng.normal(size=50)
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h})


@pytest.mark.parametrize("inference", ["auto", "nuts"])
def test_crossed_groups_with_correlated_slopes(rng, inference):
    table = slope_table(rng)
    y, x = table.y.to_numpy(), table.x.to_numpy()
    same_g, same_h = (np.equal.outer(*[table[name].to_numpy()] * 2) for name in "gh")

    def log_density(a, b, r):
        a, b, r = (value[..., None, None] for value in (a, b, r))
        within = a**2 + a * b * r * np.add.outer(x, x) + b**2 * np.outer(x, x)
        covariance = 4 + 9 * np.outer(x, x) + same_g * within + 0.49 * same_h + 0.25 * np.eye(50)
        data = np.linalg.slogdet(2 * np.pi * covariance)[1] + np.linalg.solve(covariance, y) @ y
        prior = stats.halfnorm.logpdf(a) + stats.halfnorm.logpdf(b) + np.log(0.75 * (1 - r**2))
        return prior[..., 0, 0] - data / 2

    axes = midpoints(0, 3.6, 18), midpoints(0, 3, 22), midpoints(-1, 1, 24)
    total, *moments = on_grid(log_density, *axes)
    fixed = {"sigma": dist.PointMass(0.5), "sd(Intercept|h)": dist.PointMass(0.7)}
    priors = PRIORS | {"sd": dist.HalfNormal(1), "cor": dist.LKJ(2)} | fixed
    model = fit("y ~ x + (1 | h) + (x | g)", table, "gaussian", priors, inference=inference)
    assert_matches(model, ["sd(Intercept|g)", "sd(x|g)", "cor(Intercept,x|g)"], *moments)
    assert_evidence(model, total)
    assert model.summary().loc["sigma"].tolist() == [0.5, 0, 0.5, 0.5, 0.5]


def test_three_correlated_columns_keep_their_prior_when_the_data_say_nothing(rng):
    table = pd.DataFrame(rng.normal(size=(8, 3)), columns=["y", "a", "b"]).assign(g=[0, 1] * 4)
    priors = {"sigma": dist.PointMass(1e4), "sd": dist.Gamma(4, 4), "cor": dist.LKJ(2)}
    model = fit("y ~ (a + b | g)", table, "gaussian", priors)
    names = ["cor(Intercept,a|g)", "cor(Intercept,b|g)", "cor(a,b|g)", "sd(b|g)"]
    assert_matches(model, names, [0, 0, 0, 1], [6**-0.5] * 3 + [0.5])


def test_new_groups_share_an_effect_by_label_and_carry_every_variance(rng):
    table = pd.DataFrame(rng.integers(3, size=(60, 3)), columns=["a", "b", "c"]).assign(
        y=rng.normal(size=60)
    )
    sds = {
        f"sd(Intercept|{by})": dist.PointMass(sd) for by, sd in [("a", 1), ("a:b", 2), ("a:b:c", 3)]
    }
    model = fit("y ~ 0 + (1 | a/b/c)", table, "gaussian", sds | {"sigma": dist.PointMass(0.5)})
    predictive = model.predictive({"a": [8, 8, 9], "b": [0, 0, 0], "c": [1, 1, 1]})
    np.testing.assert_allclose(predictive.var(), 14.25, 0.07)
    covariance = np.cov(predictive.sample(20_000, random_state=0).T)
    np.testing.assert_allclose(covariance[0], [14.25, 14, 0], atol=0.5)


@pytest.mark.parametrize("rows", [40, 90_000])
def test_sparse_and_dense_columns_agree(rng, rows):
    X = rng.normal(2, 1, size=(rows, 20)) * (rng.random((rows, 20)) < 0.2)
    y = rng.poisson(np.exp(0.2 * X[:, 0]))
    dense, other = (
        pr.PoissonRegression(draws=1200, random_state=0).fit(x, y) for x in (X, sparse.csr_array(X))
    )
    np.testing.assert_allclose(other.summary(), dense.summary(), 1e-4, 1e-6)


def test_a_forced_laplace_fit_says_when_it_is_wrong(rng):
    y = rng.logistic(size=(150, 2)) < 4 * rng.normal(size=(150, 1))
    with pytest.warns(pr.CheckWarning, match="far from"):
        fit(
            "y ~ (1 | g)",
            {"y": y.ravel(), "g": np.repeat(range(150), 2)},
            "bernoulli",
            None,
            inference="laplace",
        )


def test_loo_matches_refits_where_a_row_decides_its_group(rng):
    table = pd.DataFrame({"g": np.append(np.repeat(range(10), 2), [10, 11])})
    table["y"] = rng.poisson(np.exp(2.5 + rng.normal(size=12)[table.g]))
    model = fit("y ~ (1 | g)", table, "poisson", None)
    loo = model.loo()
    assert loo.ok
    for row in (0, 7, 20, 21):
        others = fit("y ~ (1 | g)", table.drop(index=row), "poisson", model.priors_, draws=8000)
        expected = others.predictive(table.iloc[[row]]).log_prob(table.y[row])[0]
        assert loo.pointwise[row] == pytest.approx(expected, abs=0.15)


def test_the_stated_error_of_the_evidence_matches_its_spread(rng):
    table = {"y": rng.poisson(2, 40), "g": np.repeat(range(10), 4)}
    found = [
        pr.Regression("y ~ (1|g)", "poisson", random_state=s).fit(table).evidence()
        for s in range(20)
    ]
    ratio = np.std([e.log_value for e in found], ddof=1) / np.mean([e.std_error for e in found])
    assert 0.5 < ratio < 1.6


def test_widening_a_default_prior_costs_its_occam_factor(rng):
    table = {"x": rng.normal(size=300), "y": rng.integers(2, size=300)}
    default, chosen = fit("y ~ x", table, "auto", None), fit("y ~ x", table, "auto")
    assert default.evidence().log_value - default.evidence(4).log_value == pytest.approx(
        np.log(4), abs=0.05
    )
    assert chosen.evidence(4) == chosen.evidence()


def test_many_small_updates_stay_close_to_one_fit(rng):
    X = rng.normal(size=(700, 4))
    y = rng.logistic(size=700) < X[:, 0]
    streamed = pr.LogisticRegression(random_state=0).fit(X[:200], y[:200])
    for rows in np.split(np.arange(200, 700), 50):
        streamed.partial_fit(X[rows], y[rows])
    assert "approximate" in streamed.diagnostics().method
    whole = pr.LogisticRegression(priors=streamed.priors_, random_state=0).fit(X, y).summary()
    assert_matches(streamed, whole.index, whole["mean"], whole["sd"])


def test_an_unsound_update_is_refused_and_the_fit_stays(rng):
    table = slope_table(rng)
    model = fit("y ~ x + (1 | g)", table, "gaussian")
    before = model.summary()
    with pytest.raises(pr.PriorlyError, match="no sound update"):
        model.partial_fit(table)
    assert model.summary().equals(before)


def test_crossed_groupings_by_blocks_agree_with_one_whole_factor(rng, monkeypatch):
    a, b, c = (rng.integers(levels, size=4000) for levels in (300, 250, 5))
    x = rng.normal(size=4000)
    y = rng.normal(size=300)[a] + rng.normal(0, 0.5, 250)[b] * x + rng.normal(size=5)[c]
    table = {"a": a, "b": b, "c": c, "x": x, "y": y + rng.normal(size=4000)}
    fits = []
    for least in (0, np.inf):
        monkeypatch.setattr(crossed, "_LEAST_FACTOR_NANOSECONDS", least)
        fits.append(
            fit(
                "y ~ x + (0 + x | b) + (1 | c) + (1 | a)",
                table,
                "gaussian",
                {"sd": dist.HalfNormal(1)},
            )
        )
    assert ["by blocks" in model.diagnostics().method for model in fits] == [True, False]
    whole = fits[1].summary()
    assert_matches(fits[0], whole.index, whole["mean"], whole["sd"])
