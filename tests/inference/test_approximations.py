"""Optimisers, Gaussian approximations, the evidence and the choice of method, on known targets."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from priorly import distributions as dist
from priorly.inference.approximate.bridge import bridge_evidence
from priorly.inference.approximate.laplace import Batch, Gaussian, correct, correct_gaussian
from priorly.inference.approximate.variational import fit_variational
from priorly.inference.linear import linear_posterior
from priorly.inference.methods import Engines, infer
from priorly.inference.optimise import ascent, modes
from priorly.inference.optimise.newton import from_gradients, maximise
from priorly.inference.optimise.size_search import SizeScores
from priorly.inference.results import Diagnostics
from priorly.inference.transforms import constrain, unconstrain
from priorly.progress import Progress
from tests.inference import targets

SDS = np.sqrt(targets.COVARIANCE.diagonal())


def test_newton_finds_the_mode_and_its_curvature():
    mode = maximise(from_gradients(targets.log_gamma(4.0)), np.array([-3.0]), longest_step=1.0)
    assert mode.converged
    np.testing.assert_allclose(
        [mode.position[0], abs(mode.covariance_root[0, 0])], [np.log(4), 0.5], 1e-4
    )
    assert not maximise(from_gradients(targets.log_gamma(4.0)), np.array([-3.0]), 1).converged


def test_lbfgs_finds_the_mode_of_a_badly_scaled_gaussian(rng):
    ends, values = modes.lbfgs(targets.GAUSSIAN, rng.normal(size=(4, 3)))
    np.testing.assert_allclose((ends - targets.MEAN) / SDS, 0, atol=1e-3)
    (mode,) = modes.distinct_modes(targets.GAUSSIAN, ends, values)
    np.testing.assert_allclose(
        mode.covariance_root @ mode.covariance_root.T, targets.COVARIANCE, 1e-5, 1e-5
    )


def test_every_mode_with_real_mass_is_found(rng):
    found = modes.lbfgs(targets.TWO_PEAKS, rng.normal(0, 4, (16, 1)))
    peaks = [mode.position[0] for mode in modes.distinct_modes(targets.TWO_PEAKS, *found)]
    np.testing.assert_allclose(peaks, [6, -6], 1e-4)


def laplace(target, rng, has_sampler):
    mode = modes.polish(target, np.zeros(target.dimension))
    return correct_gaussian(
        target, Gaussian(mode.position, mode.covariance_root), 20_000, rng, has_sampler
    )


def test_importance_sampling_removes_the_bias_of_the_mode(rng):
    found = laplace(targets.log_gamma(30.0), rng, has_sampler=True)
    assert found.diagnostics.ok
    # The mode lies 0.09 SD above the mean.
    assert found.positions.mean() == pytest.approx(special.digamma(30), abs=0.03 / np.sqrt(30))


def test_a_heavy_tail_fails_the_check_or_goes_to_a_sampler(rng):
    assert laplace(targets.CAUCHY, rng, has_sampler=True) is None

    def propose(count):
        x = rng.normal(size=(count, 1))
        return Batch(x, lambda: 0.5 * x[:, 0] ** 2 * (1 - 1 / 100))

    found = correct(propose, 4000, rng)
    assert (found.diagnostics.ok, found.diagnostics.method) == (False, "Laplace")
    assert found.positions.std() == pytest.approx(1, 0.05)


@pytest.mark.parametrize(("tilt", "weighed"), [(0.01, [500]), (0.2, [500, 3500])])
def test_only_even_weights_spare_the_rest_of_the_draws_from_being_weighed(rng, tilt, weighed):
    counts = []

    def propose(count):
        x = rng.normal(size=(count, 1))
        return Batch(x, lambda: counts.append(count) or tilt * x[:, 0])

    found = correct(propose, 4000, rng, pilot=500)
    assert (found.diagnostics.ok, counts, len(found.positions)) == (True, weighed, 4000)
    assert found.positions.mean() == pytest.approx(tilt, abs=0.06)


@pytest.mark.parametrize("method", ["full-rank", "mean-field"])
def test_variational_bayes_on_a_correlated_gaussian(rng, method):
    guesses = rng.normal(size=(64, 3))
    found = fit_variational(targets.GAUSSIAN, guesses, method, 4000, None, rng, Progress(""))
    mean_field_sds = np.linalg.inv(targets.COVARIANCE).diagonal() ** -0.5
    assert found.diagnostics.ok == (method == "full-rank")
    np.testing.assert_allclose(
        found.positions.std(axis=0), SDS if found.diagnostics.ok else mean_field_sds, 0.06
    )
    np.testing.assert_allclose((found.positions.mean(axis=0) - targets.MEAN) / SDS, 0, atol=0.1)


def test_bridge_sampling_gives_the_gamma_function_within_its_stated_error(rng):
    target, proposal = targets.log_gamma(3.5), stats.norm(1, 1)

    def log_ratios(x):
        return target.values(x[:, None]) - proposal.logpdf(x)

    def estimate():
        draws = np.log(rng.gamma(3.5, size=2000))
        return bridge_evidence(
            lambda at: log_ratios(draws[at]),
            lambda count: log_ratios(proposal.rvs(count, rng)),
            2000,
            4,
        )

    found = [estimate() for _ in range(60)]
    scores = np.array([(own.log_value - special.gammaln(3.5)) / own.std_error for own in found])
    assert abs(scores.mean()) < 0.5
    assert 0.7 < scores.std() < 1.3


def test_the_linear_posterior_with_known_noise_is_the_conjugate_one(rng):
    X, y, mean, sd = (
        rng.normal(size=(7, 3)),
        rng.normal(size=7),
        np.array([1.0, 0, -1]),
        np.array([1.0, 2, 3]),
    )
    found = linear_posterior(X, y, 7, mean, sd, dist.PointMass(0.7), 1e-15)
    covariance = np.linalg.inv(X.T @ X / 0.49 + np.diag(sd**-2))
    np.testing.assert_allclose(found.mean(), covariance @ (X.T @ y / 0.49 + mean / sd**2))
    marginal = stats.multivariate_normal(X @ mean, X * sd**2 @ X.T + 0.49 * np.eye(7))
    assert found.log_evidence == pytest.approx(marginal.logpdf(y))


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (2, np.inf), (-np.inf, 2), (-1, 3)])
def test_a_transform_inverts_and_has_its_stated_jacobian(bounds):
    free = np.linspace(-4, 4, 9)
    values, log_slopes = constrain(free, *bounds)
    np.testing.assert_allclose(unconstrain(values, *bounds), free, atol=1e-12)
    slopes = (constrain(free + 1e-6, *bounds)[0] - constrain(free - 1e-6, *bounds)[0]) / 2e-6
    np.testing.assert_allclose(np.log(np.abs(slopes)), log_slopes, atol=1e-6)


@pytest.mark.parametrize(
    ("bounds", "converged"), [([1, 2, 2.0001], True), ([1, 2, 1.5], False), ([1, 2, 3, 4], False)]
)
def test_ascent_converges_neither_by_falling_nor_by_its_cap(bounds, converged):
    assert ascent.ascend(lambda at: (at + 1, bounds[at]), 0, 0.01, 4).converged == converged


def test_the_size_of_a_model_is_weighed_by_its_best_bounds():
    scores = SizeScores(None, 3, "clusters")
    for size, bound in [(1, -900.0), (2, -5.0), (2, -9.0), (3, -5.0 - np.log(3))]:
        scores.note(size, bound)
    assert scores.probabilities(2) == pytest.approx({1: 0, 2: 0.75, 3: 0.25})
    assert scores.judge("EM", True, 2).ok
    assert "3 clusters, the most allowed" in scores.judge("EM", True, 3).advice
    assert SizeScores(3, 3, "clusters").judge("EM", True, 3).ok


class Scripted(Engines):
    """Each engine has its R-hat, or None if it does not apply."""

    def __init__(self, **rhats):
        self.rhats = rhats

    def run(self, name):
        rhat = self.rhats.get(name)
        return rhat and SimpleNamespace(diagnostics=Diagnostics(rhat < 1.01, name, rhat=rhat))

    def point_estimate(self):
        return self.run("point")

    def variational(self, method):
        return self.run(method)

    def laplace(self, has_sampler):
        return self.run("laplace")

    def whitened_mcmc(self):
        return self.run("whitened")

    def nuts(self):
        return self.run("nuts")


@pytest.mark.parametrize(
    ("rhats", "method", "capped", "chosen"),
    [
        ({"laplace": 1, "whitened": 1, "nuts": 1}, "auto", False, "laplace"),
        ({"whitened": 1.2, "nuts": 1}, "auto", False, "nuts"),
        ({"whitened": 1.2, "nuts": 1}, "auto", True, "whitened"),
        ({"whitened": 1.2, "nuts": 1.5}, "auto", False, "whitened"),
        ({"laplace": 1, "nuts": 1.5}, "nuts", False, "nuts"),
        ({"laplace": 2, "nuts": 1}, "laplace", False, "laplace"),
    ],
)
def test_the_choice_of_method(rhats, method, capped, chosen):
    assert infer(Scripted(**rhats), method, capped).diagnostics.method == chosen
