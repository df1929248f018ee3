"""The term and the family of `examples/`, against independent answers, through every shared feature."""

import math

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import priorly as pr
from examples import new_regression_family, new_term  # noqa: F401
from priorly import distributions as dist
from priorly.distributions.base import REAL
from priorly.models.regression.families.base import FAMILY, Family, ResponseScale
from priorly.models.regression.families.registry import FAMILIES, register_family
from priorly.models.regression.terms.precision import LevelPrecision
from priorly.models.regression.terms.random import RandomTerm
from priorly.models.regression.terms.registry import TERM_KINDS, register_term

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


class _Walk(RandomTerm):
    """A random walk over sorted levels, with whatever `fault` does to its precision."""

    fault = None

    def level_precision(self):
        count = len(self.levels)
        pairs = np.column_stack([np.arange(count - 1), np.arange(1, count)])
        row = np.concatenate([np.full(count - 1, 2.0), [1.0], -np.ones(count - 1), [0.0]])
        return LevelPrecision(*type(self).fault(pairs, row))


@pytest.mark.parametrize(
    ("fault", "parameters", "message"),
    [
        (lambda pairs, row: (pairs + 1, row), {}, "from 0 to 9"),
        (lambda pairs, row: (np.vstack([pairs, pairs[:, ::-1]]), row), {}, "listed once"),
        (lambda pairs, row: (pairs, row[:-1]), {}, "not 19 numbers"),
        (lambda pairs, row: (pairs, np.append(row[:-1], 20)), {}, "log det R is"),
        (lambda pairs, row: (pairs, np.append(1, row[1:])), {}, "not positive definite"),
        (lambda pairs, row: (pairs.tolist(), row.tolist()), {"rho": dist.Beta(2, 2)}, "a kernel"),
    ],
)
def test_a_mistake_in_a_term_is_named(monkeypatch, rng, fault, parameters, message):
    kind = type("Walk", (_Walk,), {"fault": fault, "parameters": parameters})
    monkeypatch.setitem(TERM_KINDS, "walk", kind)
    with pytest.raises(pr.PriorlyError, match=message):
        pr.Regression("y ~ walk(t)").fit({"t": np.arange(10), "y": rng.normal(size=10)})


@FAMILY.implement
def _normal(eta, y, w, auxiliary, gradient, curvature, by_auxiliary):
    size, total = y.size, 0.0
    for i in range(size):
        sd = math.exp(eta[size + i])
        z = (y[i] - eta[i]) / sd
        total -= w[i] * (0.5 * z * z + eta[size + i] + 0.5 * math.log(2 * math.pi))
        if gradient.size:
            gradient[i], gradient[size + i] = w[i] * z / sd, w[i] * (z * z - 1)
            curvature[i], curvature[size + i] = w[i] / sd**2, 2 * w[i]
    return total


class LocationScale(Family):
    name, link, kernel, discrete, domain = "location-scale", "identity", _normal, False, REAL
    further = in_response_units = ("spread",)

    def measures(self, data):
        return [data.response - data.rows.offset]

    def scale(self, moments, first):
        return ResponseScale(*moments[0][1:], further_centres=(math.log(moments[0].sd),))

    def distribution(self, eta, auxiliary, trials):
        return dist.Normal(eta[0], np.exp(eta[1]))


def test_a_spread_in_the_responses_units_has_the_right_estimates_and_errors(monkeypatch, rng):
    x, g = rng.normal(size=120), np.arange(120) // 6
    y = 300 + 10 * x + 40 * rng.normal(size=20)[g] + np.exp(3 + 0.3 * x) * rng.normal(size=120)
    table, formula = {"x": x, "g": g, "y": y}, "y ~ x + (1 | g); spread ~ x"
    monkeypatch.setitem(FAMILIES, "location-scale", LocationScale())

    def loss(p):
        covariance = np.diag(np.exp(2 * (p[2] + p[3] * x))) + (10 * p[4]) ** 2 * (g[:, None] == g)
        return -stats.multivariate_normal.logpdf(y, 10 * p[0] + p[1] * x, covariance)

    best = optimize.minimize(loss, [30, 10, 3, 0.3, 4]).x
    hessian = optimize.approx_fprime(best, lambda p: optimize.approx_fprime(p, loss, 1e-4), 1e-4)
    errors = np.sqrt(np.linalg.inv(hessian).diagonal())[1:4]
    for inference, allowed in [("mle", 0.05), ("auto", 0.3)]:
        fit = pr.Regression(formula, "location-scale", inference=inference, random_state=0)
        found = fit.fit(table).summary().iloc[1:4]
        assert (abs(found["mean"] - best[1:4]) < allowed * errors).all()
        np.testing.assert_allclose(found["sd"], errors, allowed / 2)
    monkeypatch.setattr(LocationScale, "in_response_units", ())
    with pytest.raises(pr.PriorlyError, match="in_response_units must list"):
        fit.fit(table)


def test_a_mistake_in_a_definition_is_named():
    for changes, message in [
        ({"name": "poisson"}, "already has a family"),
        ({"further": "spread"}, "must be a tuple"),
        ({"kernel": len}, "@FAMILY.implement"),
        ({"auxiliaries": ("shape",)}, "must define auxiliary_priors"),
        ({"scale": Family.scale}, "must define scale"),
    ]:
        with pytest.raises(pr.PriorlyError, match=message):
            register_family(type("Mine", (LocationScale,), changes))
    with pytest.raises(pr.PriorlyError, match="already have a function 'log'"):
        register_term("log")(_Walk)


def test_a_time_that_is_no_number_spoils_only_its_own_row(rng):
    fit = pr.Regression("y ~ drift(t)", random_state=0).fit(
        {"t": np.arange(30), "y": rng.normal(size=30)}
    )
    problems = fit.predictions({"t": ["31", "x", "inf"]})["problem"]
    assert (problems != "").tolist() == [False, True, True]
    assert len(fit.plot_curve("t").axes[0].lines[0].get_xdata()) == 30
