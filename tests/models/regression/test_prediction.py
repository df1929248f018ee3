"""The condensed predictive against the plain mixture over every draw."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import priorly as pr
from priorly import distributions as dist
from priorly.models.regression.predict.gauss_rules import gauss_rule


def table(rows, level=0.5):
    rng = np.random.default_rng(rows)
    x, g = rng.normal(size=rows), rng.integers(8, size=rows)
    eta = level + 0.5 * x + 0.6 * rng.normal(size=8)[g]
    return pd.DataFrame(
        {
            "x": x,
            "g": g,
            "y": eta + rng.normal(size=rows),
            "hit": rng.logistic(size=rows) < eta,
            "hits": rng.binomial(30, 1 / (1 + np.exp(-eta))),
            "n": 30,
            "count": rng.poisson(np.exp(eta)),
            "clumped": rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, rows)),
        }
    )


@given(st.integers(0, 1000), st.sampled_from([2, 3, 6, 12]))
def test_a_gauss_rule_keeps_the_moments(seed, size):
    values = np.random.default_rng(seed).gamma(5.0, size=500)
    rule = gauss_rule(values, np.full(500, 1 / 500), size)
    nodes = rule.mean + rule.sd * rule.nodes[0]
    for power in range(2 * size):
        assert rule.weights[0] @ nodes**power == pytest.approx(np.mean(values**power), 1e-7)


@pytest.mark.parametrize(
    ("response", "family", "rows", "level"),
    [
        ("y", "gaussian", 30, 0.5),
        ("y", "gaussian", 400, 0.5),
        ("hit", "bernoulli", 100, -1.0),
        ("cbind(hits, n - hits)", "binomial", 60, 0.5),
        ("count", "poisson", 60, 0.5),
        ("count", "poisson", 60, 5.0),
        ("clumped", "negative-binomial", 60, 1.5),
        ("y", "student-t", 400, 0.5),
    ],
)
@pytest.mark.parametrize("groups", [" + (1 | g)", ""])
def test_the_predictive_matches_the_plain_mixture(response, family, rows, level, groups):
    data = table(rows, level)
    fit = pr.Regression(
        f"{response} ~ x{groups}", family, {"x": dist.StudentT(7, 0, 5)}, random_state=0
    ).fit(data)
    # Ordinary rows, rows far outside the data, and groups that the fit has not seen.
    new = data[:12].assign(x=[*data.x[:8], 4, -4, 0, 2], g=[*data.g[:10], 98, 99])
    fast, plain = fit.predictive(new), fit._predictions.full_mixture(*fit._new_rows(new))
    np.testing.assert_allclose(fast.mean(), plain.mean(), 5e-3, 1e-9)
    np.testing.assert_allclose(fast.std(), plain.std(), 0.05)
    levels = np.array([0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995])[:, None]
    points = fast.quantile(levels)
    np.testing.assert_allclose(fast.cdf(points), plain.cdf(points), atol=0.005)
    assert (fast.cdf(points) >= levels - 1e-9).all()
    assert (fast.cdf(points - (1 if fast.discrete else 1e-6)) < levels).all()
    np.testing.assert_allclose(fast.log_prob(points[1:-1]), plain.log_prob(points[1:-1]), atol=0.04)
    outliers = np.round(fast.mean() + 30 * fast.std())
    np.testing.assert_allclose(fast.log_prob(outliers), plain.log_prob(outliers), 0.02)
    for at in (0, 8, 11):
        alone = fit.predictive(new[at : at + 1]).quantile(levels)
        np.testing.assert_allclose(alone[:, 0], points[:, at], 1e-12)


@pytest.mark.parametrize("rows", [200, 3000, 50_000])
def test_an_exact_fit_with_flat_priors_gives_students_t(rows):
    data = table(rows)
    wide = pr.distributions.Normal(0, 1e4)
    priors = {"Intercept": wide, "sigma": pr.distributions.LogNormal(0, 1e3)}
    predictive = pr.Regression("y ~ 1", priors=priors).fit(data).predictive(data[:1])
    law = stats.t(rows - 1, data.y.mean(), data.y.std() * np.sqrt(1 + 1 / rows))
    np.testing.assert_allclose(np.ravel(predictive.interval(0.99)), law.interval(0.99), 1e-7)
    np.testing.assert_allclose(predictive.log_prob([[2.0], [9.0]])[:, 0], law.logpdf([2, 9]), 1e-6)


def test_sparse_rows_predict_as_dense_ones(rng):
    X = rng.normal(size=(200, 4)) * (rng.random((200, 4)) < 0.3)
    fit = pr.PoissonRegression(random_state=0).fit(X, rng.poisson(np.exp(0.3 * X[:, 0])))
    np.testing.assert_allclose(fit.predict(sparse.csr_array(X)), fit.predict(X), 1e-12)


def test_labels_match_however_they_are_typed():
    data = table(80).assign(f=["7", "8", "9+", "7"] * 20, s=["yes", "no", "maybe", "no", "no"] * 16)
    fit = pr.Regression("y ~ f + s + hit + (1 | g)", random_state=0).fit(data)
    as_fitted = {"f": ["7", "8"], "s": ["yes", "no"], "hit": [True, False], "g": [1, 2]}
    retyped = {"f": [7, 8.0], "s": [True, False], "hit": ["Yes", "no"], "g": ["1", "2"]}
    np.testing.assert_array_equal(fit.predict(retyped), fit.predict(as_fitted))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["Male", "male", "female"] * 10, "beside"),
        ([*map(str, range(100, 129)), "05"], "'05' among"),
        ([*map(str, range(29)), "?"], "'?' among numbers"),
    ],
)
def test_slips_in_a_table_from_elsewhere_are_refused(labels, message):
    data = table(30).assign(f=labels)
    with pytest.raises(pr.PriorlyError, match=message):
        pr.Regression("y ~ f").fit(data)
    assert len(pr.Regression("y ~ C(f)").fit(data).summary()) == len(set(labels)) + 1
