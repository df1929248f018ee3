import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from sklearn import linear_model

import priorly as pr
from priorly import distributions as dist


def best(loss, start):
    options = {"xatol": 1e-8, "fatol": 1e-12, "maxiter": 5000}
    return optimize.minimize(loss, start, method="Nelder-Mead", options=options).x


def test_logistic_estimates_and_errors(rng):
    X = rng.normal(2, 3, size=(200, 3))
    y = rng.logistic(size=200) < 0.3 * X[:, 0]
    peer = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, y)
    fit = pr.LogisticRegression(inference="mle").fit(X, y)
    np.testing.assert_allclose(fit.predict_proba(X), peer.predict_proba(X), 1e-6)
    design, weights = np.column_stack([np.ones(200), X]), peer.predict_proba(X).prod(axis=1)
    errors = np.sqrt(np.linalg.inv(design.T * weights @ design).diagonal())
    np.testing.assert_allclose(fit.summary()["sd"], errors, 1e-5)


def test_the_mode_is_of_the_parameters_as_reported(rng):
    x = rng.normal(size=40)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + x)))

    def loss(values):
        a, b, dispersion = values
        data = stats.nbinom.logpmf(
            y, dispersion, dispersion / (dispersion + np.exp(a + b * x))
        ).sum()
        return -(data + stats.norm.logpdf(a) + stats.gamma.logpdf([b, dispersion], 3).sum())

    priors = {"Intercept": dist.Normal(0, 1), "x": dist.Gamma(3, 1), "dispersion": dist.Gamma(3, 1)}
    fit = pr.Regression("y ~ x", "negative-binomial", priors, "map").fit({"x": x, "y": y})
    np.testing.assert_allclose(fit.summary()["mean"], best(loss, [1, 1, 2]), 1e-4)


def test_gaussian_groups_maximise_the_marginal_likelihood(rng):
    g, x = rng.integers(10, size=60), rng.normal(size=60)
    y = x + rng.normal(size=10)[g] + 0.5 * rng.normal(size=60)

    def loss(values):
        covariance = values[2] ** 2 * np.equal.outer(g, g) + values[3] ** 2 * np.eye(60)
        return -stats.multivariate_normal.logpdf(y, values[0] + values[1] * x, covariance)

    fit = pr.Regression("y ~ x + (1 | g)", inference="mle").fit({"y": y, "x": x, "g": g})
    np.testing.assert_allclose(fit.summary()["mean"], best(loss, [0, 1, 1, 0.5]), atol=2e-4)


def test_binary_groups_maximise_the_laplace_approximation(rng):
    y = rng.logistic(size=(30, 6)) < 1 + 1.5 * rng.normal(size=(30, 1))
    hits = y.sum(axis=1)

    def loss(values):
        intercept, variance, effects = values[0], values[1] ** 2, np.zeros(30)
        for _ in range(40):
            p = special.expit(intercept + effects)
            precision = 6 * p * (1 - p) + 1 / variance
            effects += np.clip((hits - 6 * p - effects / variance) / precision, -1, 1)
        data = hits * np.log(p) + (6 - hits) * np.log1p(-p)
        return -(data - effects**2 / (2 * variance) - np.log(variance * precision) / 2).sum()

    table = {"y": y.ravel(), "g": np.repeat(range(30), 6)}
    fit = pr.Regression("y ~ (1 | g)", inference="mle").fit(table)
    np.testing.assert_allclose(fit.summary()["mean"], best(loss, [1, 1]), atol=2e-3)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("split ~ x", "bernoulli"), ("y ~ x + double", "gaussian"), ("y ~ x + double", "poisson")],
)
def test_an_estimate_that_does_not_exist_says_so(formula, family):
    table = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [1, 0, 3, 1, 2, 5]})
    table = table.assign(split=table.x > 3, double=2 * table.x)
    with pytest.raises(pr.PriorlyError, match="does not exist"):
        pr.Regression(formula, family, inference="mle").fit(table)
    assert pr.Regression(formula, family, random_state=0).fit(table).diagnostics().ok
