from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import gaussian_process as peer

import priorly as pr
from priorly import distributions as dist
from priorly import kernels as k
from priorly.models.gaussian_process.learning import EvidenceBlock

GP, Classifier = pr.GaussianProcessRegressor, pr.GaussianProcessClassifier


@dataclass(frozen=True)
class Cauchy(k.Stationary):
    def profile(self, squares):
        return 1 / (1 + squares)


class Quadratic(k.Kernel):
    def parameters(self, survey):
        return [k.Parameter("reach", survey.scales.mean())]

    def covariance(self, values, a, b):
        return (1 + a @ b.T / values[0] ** 2) ** 2


def fixed(**values):
    return {name: dist.PointMass(value) for name, value in values.items()}


def wave(rng, rows, columns=2, noise=0.2):
    X = rng.uniform(-2, 2, (rows, columns))
    return X, np.sin(2 * X[:, 0]) + noise * rng.normal(size=rows)


@pytest.mark.parametrize(
    ("ours", "theirs", "more"),
    [
        (k.RBF(), peer.kernels.RBF(0.8), {}),
        *[(k.Matern(nu=nu), peer.kernels.Matern(0.8, nu=nu), {}) for nu in (0.5, 1.5, 2.5)],
        (k.RationalQuadratic(), peer.kernels.RationalQuadratic(0.8, 2.0), {"alpha": 2.0}),
        (k.Periodic(), peer.kernels.ExpSineSquared(0.7, 3.0), {"smoothness": 0.7, "period": 3.0}),
    ],
)
def test_fixed_hyperparameters_give_scikit_learns_answer(rng, ours, theirs, more):
    X, y = wave(rng, 40, 1)
    X[1], new = X[0], rng.normal(size=(5, 1))
    lengths = {} if "period" in more else {"length_scale": 0.8}
    priors = fixed(amplitude=1.5, sigma=0.3, **lengths, **more)
    fit = GP(ours, priors, fit_intercept=False).fit(X, y)
    other = peer.GaussianProcessRegressor(2.25 * theirs, alpha=0.09, optimizer=None)
    mean, covariance = other.fit(X, y).predict(new, return_cov=True)
    np.testing.assert_allclose(fit.predict(new), mean, atol=1e-8)
    np.testing.assert_allclose(fit.predictive(new).var(), covariance.diagonal() + 0.09, 1e-7)
    assert fit.evidence().log_value == pytest.approx(other.log_marginal_likelihood_value_)
    draws = fit.sample_functions(new, 20_000, 0)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.05 * covariance.max())
    mean, sd = other.fit(X[1:], y[1:]).predict(X[:1], return_std=True)
    left_out = stats.norm.logpdf(y[0], mean, np.hypot(sd, 0.3))[0]
    assert fit.loo().pointwise[0] == pytest.approx(left_out)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(
    "kernel",
    [
        None,
        (k.RBF() + k.Linear()) * k.Periodic(columns=[0]),
        k.RationalQuadratic(),
        Cauchy() + Quadratic(),
    ],
    ids=["warped", "composed", "rational", "custom"],
)
def test_the_gradient_of_the_evidence_matches_differences(rng, kernel, outputs):
    X, y = wave(rng, 40)
    X[:, 1] = np.exp(2 * X[:, 1])
    X[1] = X[0]
    table = y[:, None] + rng.normal(size=(40, outputs))
    (process,) = GP(kernel, hyperparameters="mode").fit(X, table).processes_
    assert kernel is not None or process.covariance.kernel.warped_columns == (1,)
    block, theta = EvidenceBlock(process.covariance, process.data), process.prior.centres + 0.1
    steps = 1e-5 * np.eye(theta.size)
    slopes = [(block.value(theta + step) - block.value(theta - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(block.local(theta).gradient, slopes, 1e-4, 1e-4)


def test_hyperparameters_are_integrated_out_as_by_quadrature(rng):
    X, y = wave(rng, 8, 1, 0.4)
    priors = fixed(amplitude=1.0) | dict.fromkeys(
        ["length_scale", "sigma"], dist.LogNormal(-0.5, 1)
    )
    fit = GP(k.RBF(), priors, fit_intercept=False, random_state=0).fit(X, y)
    grid = np.linspace(-5, 4, 46)
    logs = np.array(
        [
            [
                stats.multivariate_normal.logpdf(y, None, matrix + np.exp(2 * b) * np.eye(8))
                for b in grid
            ]
            for matrix in (peer.kernels.RBF(np.exp(a))(X) for a in grid)
        ]
    )
    masses = stats.norm.pdf(grid, -0.5, 1) * 0.2
    joint = np.exp(logs) * np.outer(masses, masses)
    assert fit.evidence().log_value == pytest.approx(np.log(joint.sum()), abs=0.1)
    for name, axis in (("length_scale[x0]", 1), ("sigma", 0)):
        shares, draws = joint.sum(axis=axis) / joint.sum(), np.log(fit.posterior_[name])
        sd = np.sqrt(shares @ (grid - shares @ grid) ** 2)
        assert draws.mean() == pytest.approx(shares @ grid, abs=0.3 * sd)
        assert draws.std() == pytest.approx(sd, rel=0.25)


@given(st.floats(-12, 0))
def test_three_copies_of_a_point_keep_their_variance(power):
    noise = 10.0**power
    priors = fixed(amplitude=1.0, length_scale=1.0, sigma=noise**0.5)
    fit = GP(k.RBF(), priors, fit_intercept=False).fit(np.zeros((3, 1)), np.ones(3))
    variance = fit.predictive([[0.0]], noise=False).var()[0]
    assert variance == pytest.approx(noise / (3 + noise), rel=0.01, abs=0)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1.0, 2.0]], [3.0]),
        (np.ones((9, 2)), np.arange(9.0)),
        (np.arange(300.0)[:, None], np.full(300, 7.0)),
        (np.arange(300.0)[:, None], np.sin(np.arange(300) / 30)),
    ],
    ids=["one row", "constant columns", "constant response", "no noise"],
)
def test_degenerate_data_give_finite_answers(X, y):
    fit = GP(random_state=0).fit(X, y)
    law = fit.predictive(X)
    assert np.isfinite([*law.interval(0.9), law.log_prob(y)]).all()
    assert f"jitter {fit.jitter_:g}" in str(fit)


def test_copied_rows_do_not_explain_the_noise_away(rng):
    X, y = wave(rng, 250, 1)
    fit = GP().fit(np.repeat(X, 2, axis=0), np.repeat(y, 2))
    assert 0.18 < fit.summary().loc["sigma", "mean"] < 0.33


def test_inducing_points_and_blocks_agree_with_the_exact_fit(rng):
    X, y = wave(rng, 2100, 1)
    exact, sparse = (GP(inducing=m, random_state=0).fit(X, y) for m in (None, 100))
    assert "inducing points" in sparse.diagnostics().method
    assert exact.summary().loc["sigma", "mean"] == pytest.approx(0.2, rel=0.06)
    np.testing.assert_allclose(sparse.predict(X[:50]), exact.predict(X[:50]), atol=3e-3)
    np.testing.assert_allclose(
        sparse.predictive(X[:50]).std(), exact.predictive(X[:50]).std(), 5e-3
    )
    assert sparse.loo().log_score == pytest.approx(exact.loo().log_score, abs=1.0)


def test_one_output_fills_the_gap_of_another(rng):
    X, y = wave(rng, 80, 1, 0.1)
    truth, gap = 100 - 30 * np.sin(2 * X[:, 0]), X[:, 0] > 0
    table = pd.DataFrame({"a": y, "b": np.where(gap, np.nan, truth + 3 * rng.normal(size=80))})
    fit, alone = GP(random_state=0).fit(X, table), GP(random_state=0).fit(X[~gap], table.b[~gap])
    errors = fit.predict(X[gap])[:, 1] - truth[gap], alone.predict(X[gap]) - truth[gap]
    assert np.abs(errors[0]).mean() < 0.3 * np.abs(errors[1]).mean()
    assert fit.summary().loc["cor(a,b)", "q95"] < -0.8
    assert fit.predictive(X).sample(3, 0).shape == (3, 80, 2)


def test_a_process_wins_a_comparison_with_lines_on_a_curve(rng):
    X, y = wave(rng, 40, 1)
    rivals = {"line": pr.LinearRegression(), "sparse": pr.SparseRegression()}
    models = rivals | {"curve": GP(hyperparameters="mode", random_state=0)}
    table = pr.compare({name: model.fit(X, y) for name, model in models.items()}).table
    assert table.probability["curve"] > 0.99
    assert table.log_evidence["sparse"] == pytest.approx(table.log_evidence["line"], abs=6)


def test_a_period_is_found_without_a_guess(rng):
    X = rng.uniform(0, 100, (220, 1))
    fit = GP(k.Periodic()).fit(X, np.sin(X[:, 0] * 2 * np.pi / 7) + 0.3 * rng.normal(size=220))
    assert fit.summary().loc["period", "mean"] == pytest.approx(7, abs=0.03)


@pytest.mark.parametrize("inducing", [None, 6])
def test_the_classifier_matches_sampling_from_the_prior(rng, inducing):
    X, y = np.array([[-2.0], [-1], [0], [0], [0], [1], [2]]), np.array([0, 0, 1, 1, 0, 1, 1])
    priors = fixed(amplitude=1.5, length_scale=1.2)
    fit = Classifier(k.RBF(), priors, False, inducing).fit(X, y)
    prior = 2.25 * peer.kernels.RBF(1.2)(np.vstack([X, [[1.0]]]))
    functions = rng.multivariate_normal(np.zeros(8), prior, 200_000)
    weights = special.ndtr(functions[:, :7] * (2 * y - 1)).prod(axis=1)
    chance = np.average(special.ndtr(functions[:, 7]), weights=weights)
    assert fit.predict_proba([[1.0]])[0, 1] == pytest.approx(chance, abs=0.005)
    assert fit.evidence().log_value == pytest.approx(np.log(weights.mean()), abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel": "rbf"}, "priorly.kernels"),
        ({"kernel": k.RBF(columns=["age"])}, "unknown column 'age'"),
        ({"kernel": k.RBF([1, 2, 3])}, "3 length scales"),
        ({"kernel": k.Periodic()}, "one column"),
        ({"priors": fixed(sigm=1)}, "did you mean 'sigma'"),
        ({"priors": {"sigma": dist.Normal(0, 1)}}, "LogNormal"),
        ({"inducing": 0}, "inducing"),
    ],
)
def test_bad_arguments_are_named(rng, arguments, message):
    with pytest.raises(pr.PriorlyError, match=message):
        GP(**arguments).fit(*wave(rng, 10))
