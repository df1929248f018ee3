"""The term and the family of `examples/`, against independent answers, through every shared feature."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import priorly as pr
from examples import new_regression_family, new_term  # noqa: F401
from priorly import distributions as dist

SD, RHO, SIGMA = 1.5, 0.8, 0.5
KNOWN = {
    "Intercept": dist.PointMass(0),
    "x": dist.Normal(0, 1),
    "sd": dist.PointMass(SD),
    "sigma": dist.PointMass(SIGMA),
}


@pytest.fixture(scope="module")
def series():
    rng = np.random.default_rng(0)
    t = rng.choice(200, 80, replace=False) / 2
    frame = pd.DataFrame({"t": t, "x": rng.normal(size=80)})
    return frame.assign(
        y=rng.multivariate_normal(
            np.zeros(80), covariance(frame, frame, RHO) + SIGMA**2 * np.eye(80)
        )
    )


def covariance(a, b, rho):
    return SD**2 * rho ** np.abs(np.subtract.outer(a.t.values, b.t.values)) + np.outer(a.x, b.x)


@pytest.mark.parametrize("inference", ["auto", "nuts"])
def test_a_term_with_a_parameter_matches_quadrature(series, inference):
    fit = pr.Regression("y ~ x + drift(t)", priors=KNOWN, inference=inference, random_state=0).fit(
        series
    )
    grid = (np.arange(400) + 0.5) / 400
    noise = SIGMA**2 * np.eye(len(series))
    logs = np.log(2 * grid) + [
        stats.multivariate_normal(cov=covariance(series, series, rho) + noise).logpdf(series.y)
        for rho in grid
    ]
    weights = np.exp(logs - logs.max())
    mean = np.average(grid, weights=weights)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    draws = fit.posterior_["rho(drift(t))"]
    assert draws.mean() == pytest.approx(mean, abs=0.15 * sd)
    assert draws.std() == pytest.approx(sd, rel=0.1)
    assert fit.evidence().log_value == pytest.approx(logs.max() + np.log(weights.mean()), abs=0.06)


def test_new_levels_follow_the_gaussian_process(series, tmp_path):
    priors = KNOWN | {"rho(drift(t))": dist.PointMass(RHO)}
    pr.Regression("y ~ x + drift(t)", priors=priors, random_state=0).fit(series).save(
        tmp_path / "m"
    )
    fit = pr.load(tmp_path / "m")
    new = pd.DataFrame({"t": [series.t[0], 40.2, 100.5, 101.0, 101.0, 150.0], "x": 0.5})
    cross = covariance(new, series, RHO)
    gain = np.linalg.solve(covariance(series, series, RHO) + SIGMA**2 * np.eye(80), cross.T).T
    expected = covariance(new, new, RHO) - gain @ cross.T + SIGMA**2 * np.eye(6)
    sds, predictive = np.sqrt(expected.diagonal()), fit.predictive(new)
    np.testing.assert_allclose((predictive.mean() - gain @ series.y) / sds, 0, atol=0.1)
    np.testing.assert_allclose(predictive.std(), sds, 0.05)
    joint = np.cov(predictive.sample(4000, random_state=0).T)
    np.testing.assert_allclose((joint - expected) / np.outer(sds, sds), 0, atol=0.1)
    np.testing.assert_allclose(fit.predict(new[3:4]), predictive.mean()[3], 1e-12)


def test_prior_draws_have_the_precision_of_the_term(rng):
    times = rng.permutation(100) / 2.0
    term = new_term.Drift("d", ["Intercept"], times.tolist())
    priors = {"sd(Intercept|d)": dist.PointMass(1), "rho(d)": dist.PointMass(RHO)}
    draws = term.draw_prior(priors, 4000, rng)["Intercept|d"]
    np.testing.assert_allclose(np.cov(draws.T), RHO ** np.abs(times[:, None] - times), atol=0.1)


def test_a_term_is_checked_like_any_other(series):
    with pytest.raises(pr.PriorlyError, match="lies from 0"):
        pr.Regression("y ~ drift(t)", priors={"rho(drift(t))": dist.Normal(0, 1)}).fit(series)
    with pytest.raises(pr.PriorlyError, match="added on its own"):
        pr.Regression("y ~ x:drift(t)").fit(series)
    with pytest.raises(pr.PriorlyError, match="needs the data in memory"):
        pr.Regression("y ~ drift(t)").fit(dd.from_pandas(series, 2))


@pytest.fixture(scope="module")
def spending():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.normal(size=1500), "z": rng.normal(size=1500)})
    frame["g"] = rng.integers(8, size=1500)
    spread = np.exp(-1 + 0.4 * frame.z + 0.2 * np.sin(frame.g))
    return frame.assign(y=rng.lognormal(1 + 0.5 * frame.x, spread))


def test_a_family_with_two_predictors_matches_the_same_model_as_a_function(spending):
    names = ["Intercept", "x", "Intercept@spread", "z@spread"]
    priors = dict.fromkeys(names, dist.Normal(0, 2))
    fit = pr.Regression("y ~ x; spread ~ z", "varying-lognormal", priors, random_state=0).fit(
        spending
    )

    def function(m, x, z, y):
        a, b, c, d = (m.sample(name, dist.Normal(0, 2)) for name in "abcd")
        m.observe("y", dist.LogNormal(a + b * x, np.exp(c + d * z)), y)

    other = pr.Model(function, inference="nuts", random_state=0).fit(**spending[["x", "z", "y"]])
    ours, theirs = fit.summary().loc[names].to_numpy(), other.summary().to_numpy()
    np.testing.assert_allclose((ours[:, 0] - theirs[:, 0]) / theirs[:, 1], 0, atol=0.15)
    np.testing.assert_allclose(ours[:, 1], theirs[:, 1], 0.1)
    assert fit.evidence().log_value == pytest.approx(other.evidence().log_value, abs=0.1)
    assert fit.loo().log_score == pytest.approx(other.loo().log_score, abs=0.5)


def test_it_streams_updates_saves_and_reports(spending, tmp_path):
    def make():
        return pr.Regression("y ~ x; spread ~ z", "varying-lognormal", random_state=0)

    whole = make().fit(spending).summary()
    streamed = make().fit(dd.from_pandas(spending, 3))
    make().fit(spending[:700]).save(tmp_path / "m")
    for other in (streamed, pr.load(tmp_path / "m").partial_fit(spending[700:])):
        np.testing.assert_allclose(
            (other.summary()["mean"] - whole["mean"]) / whole["sd"], 0, atol=0.3
        )
    grouped = pr.Regression("y ~ x; spread ~ z + (1 | g)", "varying-lognormal", random_state=0)
    assert "sd(Intercept@spread|g)" in grouped.fit(spending).summary().index
    low, high = grouped.predictive(spending).interval(0.9)
    assert ((low < spending.y) & (spending.y < high)).mean() == pytest.approx(0.9, abs=0.025)
    assert grouped.effects("z")["p_positive"].item() > 0.99
    grouped.report(tmp_path / "page.html")


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x; sprad ~ z", "varying-lognormal", "did you mean 'spread'"),
        ("y ~ x; spread ~ z; spread ~ x", "varying-lognormal", "twice"),
        ("y ~ x; spread ~ z", "poisson", "no parameter that takes a formula"),
    ],
)
def test_a_formula_for_another_parameter_is_refused(spending, formula, family, message):
    with pytest.raises(pr.PriorlyError, match=message):
        pr.Regression(formula, family).fit(spending)
