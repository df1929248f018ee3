import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import priorly as pr
from priorly import distributions as dist
from priorly.models.regression.terms.random import RandomTerm


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, f, urban = rng.normal(size=600), rng.choice([*"abc"], 600), rng.choice(["N", "Y"], 600)
    eta = 0.8 * x + (f == "b") + 0.2 * (urban == "Y")
    columns = {"hit": rng.logistic(size=600) < eta, "y": eta + rng.normal(size=600)}
    columns["count"] = rng.poisson(np.exp(eta) * rng.gamma(1, 1, 600))
    return pd.DataFrame({"x": x, "f": f, "urban": urban, **columns})


@pytest.fixture(scope="module")
def fit(data):
    return pr.Regression("hit ~ x + f + urban", random_state=0).fit(data)


def chances(fit, data):
    draws = fit.posterior_
    design = {
        "x": data.x,
        "f[b]": data.f == "b",
        "f[c]": data.f == "c",
        "urban[Y]": data.urban == "Y",
    }
    return expit(draws["Intercept"] + sum(np.outer(v, draws[name]) for name, v in design.items()))


def test_effects_equal_a_direct_calculation(fit, data):
    p = chances(fit, data)
    slope = (p * (1 - p)).mean(axis=0) * fit.posterior_["x"]
    by_level = {level: chances(fit, data.assign(f=level)).mean(axis=0) for level in "abc"}
    at_one = chances(fit, data.assign(x=1.0)).mean(axis=0)
    for row, draws in [
        (fit.effects().loc["x, per unit"], slope),
        (fit.effects("f").loc["f: b vs a"], by_level["b"] - by_level["a"]),
        (fit.contrasts("f").loc["f: c vs b"], by_level["c"] - by_level["b"]),
        (fit.curve("x", at=[1.0]).loc[1.0], at_one),
    ]:
        expected = [draws.mean(), *np.quantile(draws, [0.05, 0.95])]
        np.testing.assert_allclose(row[["mean", "q05", "q95"]], expected, 1e-6)


def test_a_slope_goes_through_transforms_and_follows_weights(data):
    rows = data.assign(z=np.exp(3 * data.x), w=np.arange(600) % 3)
    fit = pr.Regression("y ~ log(z)", random_state=0).fit(rows, "w")
    expected = fit.posterior_["log(z)"].mean() * np.average(1 / rows.z, weights=rows.w)
    assert fit.effects()["mean"].item() == pytest.approx(expected, 1e-6)
    assert fit.posterior_check().observed.mean() == pytest.approx(
        np.average(rows.y, weights=rows.w)
    )


def test_a_copy_keeps_no_rows_but_takes_a_table(fit, data):
    copied = pickle.loads(pickle.dumps(fit))
    with pytest.raises(pr.PriorlyError, match="needs a table"):
        copied.effects()
    pd.testing.assert_frame_equal(copied.effects(table=data.drop(columns="hit")), fit.effects())


def test_statements(fit):
    x, b, c, urban = (fit.posterior_[name] for name in ("x", "f[b]", "f[c]", "urban[Y]"))
    assert fit.probability("urban > 0") == (urban > 0).mean()
    assert fit.probability("f[b] - f[c] > 1 or not x < .8") == ((b - c > 1) | (x >= 0.8)).mean()
    assert fit.probability("2 < exp(`x`) < 2.3") == ((np.exp(x) > 2) & (np.exp(x) < 2.3)).mean()
    with pytest.raises(pr.PriorlyError, match="unknown parameter 'urbn'"):
        fit.probability("urbn > 0")
    for bad in (
        "x",
        "x = 0",
        "open('f') > 0",
        "(" * 900,
        "-" * 1900 + "x > 0",
        "f > 0",
        "log(-x) > 0",
    ):
        with pytest.raises(pr.PriorlyError):
            fit.probability(bad)


def test_checks_pass_a_right_model_and_fail_a_wrong_one(fit, data):
    right, wrong = (
        pr.Regression("count ~ x + f", family, random_state=0).fit(data)
        for family in ("negative-binomial", "poisson")
    )
    assert (right.posterior_check().ok, right.calibration().ok, right.prior_check().ok) == (
        True,
    ) * 3
    assert "share of zeros" in wrong.posterior_check().concern
    assert "intervals hold" in wrong.calibration().concern
    assert fit.calibration().ok
    assert not fit.calibration(data.assign(hit=~data.hit)).ok


def test_prior_simulations_have_the_priors_spread(data):
    priors = {"Intercept": dist.Normal(50, 3), "x": dist.Normal(0, 4), "sigma": dist.PointMass(1)}
    check = pr.Regression("y ~ x", priors=priors, random_state=0).fit(data).prior_check()
    np.testing.assert_allclose(check.simulated.std(axis=0), np.sqrt(10 + 16 * data.x**2), 0.15)
    assert "wider priors" in check.concern


def test_prior_correlations_follow_lkj(rng):
    grouping = RandomTerm("g", ["a", "b", "c"], [0])
    priors = dict.fromkeys(grouping.sd_names, dist.PointMass(2)) | {"cor(a,b,c|g)": dist.LKJ(2)}
    draws = grouping.draw_prior(priors, 20_000, rng)
    np.testing.assert_allclose([draws[n].var() for n in grouping.correlation_names], 1 / 6, 0.05)
    assert draws["c|g"].std() == pytest.approx(2, 0.03)
