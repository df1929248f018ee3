import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import priorly as pr
from priorly import distributions as dist
from tests.models.regression.reference import midpoints, on_grid

KNOWN_NOISE = {"sigma": dist.PointMass(1)}
FLAT = dist.Normal(0, 1e7)


def linear_data(rng, rows=30, columns=3):
    X = rng.normal(size=(rows, columns)) * rng.uniform(0.1, 10, columns) + rng.normal(size=columns)
    return X, X @ rng.normal(size=columns) + 2 + rng.normal(size=rows)


def test_the_intercept_and_its_uncertainty_reach_far_predictions():
    priors = KNOWN_NOISE | {"Intercept": FLAT, "x": dist.Normal(0, 1)}
    fit = pr.Regression("y ~ x", "gaussian", priors).fit({"x": [100, 101, 102], "y": [1, 2, 4]})
    variances = fit.predictive({"x": [101, 0]}).var() - 1
    np.testing.assert_allclose(variances, [1 / 3, 3400.6667], 1e-6)


def test_a_predictive_carries_the_noise_and_the_mean():
    fit = pr.Regression("y ~ 1", priors=KNOWN_NOISE | {"Intercept": FLAT}).fit({"y": [1, 2, 3, 5]})
    assert fit.predictive({"unused": [0]}).var() == pytest.approx(1.25)


def test_evidence_keeps_every_constant_and_is_a_product_of_predictions():
    model = pr.Regression("y ~ 0 + x", priors=KNOWN_NOISE | {"x": dist.Normal(0, 1)})
    assert model.fit({"x": [1, 2], "y": [1, 2]}).evidence().log_value == pytest.approx(-3.150423)
    model.set_params(family="gaussian").fit({"x": [1], "y": [1]})
    chained = model.evidence().log_value + model.predictive({"x": [2]}).log_prob(2)
    assert chained == pytest.approx(-3.150423)


@pytest.mark.parametrize(
    ("prior", "law"),
    [(dist.HalfCauchy(1), stats.halfcauchy()), (dist.Uniform(0.5, 3), stats.uniform(0.5, 2.5))],
)
def test_unknown_noise_matches_quadrature(prior, law):
    y = np.array([0.3, 1.9, -0.4, 1.2, 2.5, 0.1, 0.7, 1.4])

    def log_density(mean, sigma):
        data = stats.norm.logpdf(y, mean[..., None], sigma[..., None]).sum(axis=-1)
        return data + stats.norm.logpdf(mean, 0, 2) + law.logpdf(sigma)

    low, high = law.support()
    total, means, sds = on_grid(
        log_density, midpoints(-7, 9, 300), midpoints(low, min(high, 20), 2000)
    )
    fit = pr.Regression("y ~ 1", priors={"Intercept": dist.Normal(0, 2), "sigma": prior}).fit(
        {"y": y}
    )
    assert fit.diagnostics().method == "exact"
    np.testing.assert_allclose(fit.summary()[["mean", "sd"]].T, [means, sds], 1e-4)
    assert fit.evidence().log_value == pytest.approx(total, abs=1e-5)
    draws = fit.posterior_.sample(200_000, random_state=0)
    np.testing.assert_allclose(
        np.quantile(draws, [0.05, 0.95], axis=0), fit.posterior_.interval(0.9), atol=0.01
    )


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_matches_the_dense_formula_for_any_shape(rows, columns, seed):
    X, y = linear_data(np.random.default_rng(seed), rows, columns)
    priors = KNOWN_NOISE | {"Intercept": dist.Normal(1, 3), "coefficients": dist.Normal(0, 2)}
    fit = pr.LinearRegression(priors=priors).fit(X, y)
    design, variances = np.column_stack([np.ones(rows), X]), np.append(9.0, np.full(columns, 4.0))
    covariance = np.linalg.inv(design.T @ design + np.diag(1 / variances))
    np.testing.assert_allclose(
        fit.summary()["mean"][:-1],
        1.0 * np.eye(columns + 1)[0] + covariance @ design.T @ (y - 1),
        1e-6,
        1e-8,
    )
    np.testing.assert_allclose(fit.summary()["sd"][:-1], np.sqrt(covariance.diagonal()), 1e-7)
    marginal = stats.multivariate_normal(
        np.ones(rows), design * variances @ design.T + np.eye(rows)
    )
    assert fit.evidence().log_value == pytest.approx(marginal.logpdf(y))


@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_units_move_the_evidence_by_their_jacobian(rng, factor):
    X, y = linear_data(rng)
    first, second = pr.LinearRegression().fit(X, y), pr.LinearRegression().fit(X, factor * y)
    np.testing.assert_allclose(second.summary(), factor * first.summary(), 1e-7)
    moved = second.evidence().log_value - first.evidence().log_value
    assert moved == pytest.approx(-len(y) * np.log(factor))


def test_default_intervals_agree_with_classical_ones_when_columns_are_many(rng):
    X, y = linear_data(rng, 30, 12)
    bayes, classical = (
        pr.LinearRegression(inference=way).fit(X, y).summary()[:-1] for way in ("auto", "mle")
    )
    np.testing.assert_allclose(
        bayes["q95"] - bayes["q50"], stats.t(17).ppf(0.95) * classical["sd"], 0.06
    )


def test_default_priors_do_not_crush_terms_in_years(rng):
    year, f = rng.uniform(1990, 2020, 200), rng.choice(["a", "b"], 200)
    truth = 0.01 * (year - 2005) ** 2 + (f == "b") * 0.1 * (year - 2005)
    table = pd.DataFrame({"year": year, "f": f, "y": truth + 0.3 * rng.normal(size=200)})
    for formula in ("y ~ f * year + I(year**2)", "y ~ 0 + f + f:year + I(year**2)"):
        assert np.std(pr.Regression(formula).fit(table).predict(table) - truth) < 0.08


@pytest.mark.parametrize("rows", [200, 20_000])
def test_every_route_to_the_statistics_gives_one_answer(rng, rows):
    X, y = linear_data(rng, rows, 12)
    X[rng.random(X.shape) < 0.7] = 0
    design = np.column_stack([np.ones(rows), X])
    expected = np.linalg.lstsq(design, y)[0]
    for given_X in (X, sparse.csr_array(X), np.asfortranarray(X)):
        fit = pr.LinearRegression(inference="mle").fit(given_X, y)
        np.testing.assert_allclose(np.append(fit.intercept_, fit.coef_), expected, 1e-9)


def test_least_squares_keeps_its_digits_on_a_high_polynomial():
    x = np.arange(21.0)
    table = {"x": x, "y": sum(x**power for power in range(6))}
    fit = pr.Regression("y ~ poly(x, 5, raw=True)", "gaussian", inference="mle").fit(table)
    np.testing.assert_allclose(fit.summary()["mean"][:-1], 1, 1e-8)


@pytest.mark.parametrize(
    "table",
    [
        {"x": [1.0], "y": [2.0]},
        {"x": [1, 2, 3, 4], "y": [5, 5, 5, 5]},
        {"x": [7, 7, 7], "y": [1, 2, 4]},
        {"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]},
        {"x": [0, 0], "y": [0, 0]},
    ],
)
def test_degenerate_data_give_finite_answers(table):
    fit = pr.Regression("y ~ x").fit(table)
    assert np.isfinite(fit.summary()).all(axis=None)
    assert np.isfinite(fit.predictive(table).interval(0.9)).all()


def test_loo_equals_refitting_even_for_an_outlier(rng):
    X, y = linear_data(rng, 25, 2)
    y[0] += 200
    fit = pr.LinearRegression().fit(X, y)
    refits = [
        pr.LinearRegression(priors=fit.priors_).fit(np.delete(X, row, 0), np.delete(y, row))
        for row in range(len(y))
    ]
    scores = [other.evidence().log_value for other in refits]
    np.testing.assert_allclose(
        fit.loo().pointwise, fit.evidence().log_value - np.array(scores), 1e-5
    )
    assert fit.loo().pointwise[3] == pytest.approx(refits[3].predictive(X[3:4]).log_prob(y[3]))


@pytest.mark.parametrize("forgetting", [1.0, 0.9])
def test_updates_equal_one_fit(rng, forgetting):
    X, y = linear_data(rng)
    X[:, 0] += 1e6
    streamed = pr.LinearRegression(forgetting=forgetting).fit(X[:8], y[:8])
    for rows in (slice(8, 9), slice(9, 20), slice(20, None)):
        streamed.partial_fit(X[rows], y[rows])
    weights = forgetting ** np.arange(len(y))[::-1]
    whole = pr.LinearRegression(priors=streamed.priors_).fit(X, y, weights)
    np.testing.assert_allclose(streamed.summary(), whole.summary(), 1e-7)
    assert streamed.evidence().log_value == pytest.approx(whole.evidence().log_value)


def test_the_empirical_prior_scale_maximises_the_evidence(rng):
    X = rng.normal(size=(200, 60))
    y = X @ rng.normal(0, 0.2, 60) + rng.normal(size=200)
    fit = pr.LinearRegression(priors="empirical").fit(X, y)
    assert fit.priors_["x0"].sd == pytest.approx(0.2, rel=0.3)
    assert fit.evidence().log_value > max(fit.evidence(widen).log_value for widen in (0.98, 1.02))
