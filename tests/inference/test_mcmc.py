"""Each sampler against a known posterior: means within 0.15 SD and SDs within 10%."""

import numpy as np
import pytest
from scipy import special, stats

from priorly.inference.mcmc.blocked import GibbsBlock, sample_blocked
from priorly.inference.mcmc.chains import Plan
from priorly.inference.mcmc.metric import fit_metric
from priorly.inference.mcmc.nuts import Parameterisation, sample_nuts
from priorly.inference.mcmc.proposal import Proposal
from priorly.inference.mcmc.tempering import temper
from priorly.inference.mcmc.whitened import sample_whitened
from priorly.inference.optimise.modes import polish
from priorly.inference.optimise.newton import from_values, maximise
from tests.inference import targets


def assert_moments(draws, means, sds):
    draws = draws.reshape(-1, np.size(means))
    np.testing.assert_allclose((draws.mean(axis=0) - means) / sds, 0, atol=0.15)
    np.testing.assert_allclose(draws.std(axis=0), sds, 0.1)


def nuts(target, rng, starts=None, **options):
    guesses = rng.normal(size=(64, target.dimension))
    choice = Parameterisation(target, guesses, np.asarray, starts)
    return sample_nuts([choice], Plan(np.asarray, **options), rng)


def test_nuts_on_a_correlated_badly_scaled_gaussian(rng):
    found = nuts(targets.GAUSSIAN, rng)
    assert found.diagnostics.ok
    assert_moments(found.draws, targets.MEAN, np.sqrt(targets.COVARIANCE.diagonal()))
    assert np.corrcoef(found.draws.reshape(-1, 3).T)[0, 1] == pytest.approx(0.9, abs=0.02)


def test_nuts_on_a_skewed_density(rng):
    found = nuts(targets.log_gamma(2.0), rng, draws=8000)
    assert found.diagnostics.ok
    assert stats.kstest(found.draws[:, ::5].ravel(), stats.loggamma(2.0).cdf).pvalue > 0.001


def test_chains_that_stay_in_different_modes_fail(rng):
    found = nuts(targets.TWO_PEAKS, rng, np.array([[-6.0], [6.0]]), max_iter=300)
    assert not found.diagnostics.ok
    assert found.diagnostics.rhat > 1.5


def hyper_mode(model):
    return maximise(from_values(lambda at: model.condition(at).log_marginals, 1e-3), np.zeros(1))


def test_a_latent_model_integrates_its_effects_out():
    thetas = np.array([[-2.0], [0.0], [1.5]])
    found = targets.hierarchy().condition(thetas).log_marginals
    np.testing.assert_allclose(found, targets.hierarchy_log_marginal(thetas[:, 0]), 1e-12)


@pytest.mark.parametrize("curvature", [1.0, 1.6])
def test_whitened_mcmc_is_exact_even_if_its_expansion_is_not(rng, curvature):
    model = targets.hierarchy(curvature)
    found = sample_whitened(model, hyper_mode(model), lambda _: model, Plan(np.asarray, 4000), rng)
    assert found.diagnostics.ok
    assert_moments(found.draws, *targets.hierarchy_moments())


def test_blocked_gibbs(rng):
    model = targets.hierarchy()
    block = GibbsBlock(np.arange(9), lambda: (model, lambda position: None))
    found = sample_blocked([block], np.zeros(9), Plan(np.asarray, 4000), rng)
    assert found.diagnostics.ok
    assert_moments(found.draws, *targets.hierarchy_moments())


def test_tempering_reaches_a_skewed_density(rng):
    target = targets.log_gamma(1.5)
    draws, reached = temper(
        lambda x: target.values(x[None])[0], polish(target, np.zeros(1)), 1500, rng
    )
    assert reached
    assert_moments(draws, special.digamma(1.5), np.sqrt(special.polygamma(1, 1.5)))


def test_the_proposal_is_a_density_of_its_own_draws(rng):
    proposal = Proposal(np.array([1.0]), np.array([2.0]), np.array([-0.6]), np.eye(1))
    grid = np.linspace(-300, 100, 200_001)
    cdf = np.cumsum(np.exp(proposal.log_prob(grid[:, None]))) * (grid[1] - grid[0])
    assert cdf[-1] == pytest.approx(1, abs=1e-6)
    draws = proposal.sample(4000, rng)[:, 0]
    assert stats.kstest(draws, lambda x: np.interp(x, grid, cdf)).pvalue > 0.001


def test_the_metric_of_a_gaussian_is_exact_from_points_that_are_not_its_draws(rng):
    points = rng.normal(size=(40, 3))
    scales, directions, stretches = fit_metric(points, targets.GAUSSIAN.gradients(points)[1])
    root = scales[:, None] * (np.eye(3) + directions.T * stretches @ directions)
    whitened = np.linalg.eigvalsh(root.T @ np.linalg.inv(targets.COVARIANCE) @ root)
    # Stretches under 1.3 are left out.
    assert (np.abs(np.log(whitened)) < 2 * np.log(1.3) + 0.01).all()
