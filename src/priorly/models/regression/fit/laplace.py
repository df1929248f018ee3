"""Draws from the Laplace approximation of a regression, with their importance ratios."""

import numpy as np

from priorly.inference.approximate.laplace import Approximated, Batch, correct
from priorly.inference.mcmc.chains import Plan
from priorly.models.regression.fit.antithetic import antithetic_log_likelihoods
from priorly.models.regression.fit.expansion import Expander
from priorly.models.regression.fit.mode import HYPER_STEP, LaplaceMode
from priorly.numerics.arrays import Matrix, Vector

_PILOT_PAIRS = 64
_LONGEST_SINGLE_PRECISION_STEP = 30.0


def draw(laplace: LaplaceMode, count: int, rng: np.random.Generator) -> tuple[Matrix, Vector]:
    """Positions from the Laplace fit, with its log-density at each, less a constant."""
    model, hyper = laplace.model, laplace.hyper
    white, z = (rng.standard_normal((count, n)) for n in (model.n_hyper, model.n_latent))
    hypers = hyper.position + np.clip(white @ hyper.covariance_root.T, -10, 10)
    found = model.condition(hypers, z)
    radius = np.square(white).sum(axis=1) + np.square(z).sum(axis=1)
    return np.hstack([found.latents, hypers]), found.log_determinants - 0.5 * radius


def correct_laplace(
    expander: Expander,
    laplace: LaplaceMode,
    plan: Plan,
    rng: np.random.Generator,
    has_sampler: bool,
) -> Approximated | None:
    """The approximation at the mode, corrected and checked as `inference` does for every model."""

    def independent(count: int) -> Batch:
        positions, log_proposal = draw(laplace, count, rng)
        return Batch(positions, lambda: laplace.model.target.values(positions) - log_proposal)

    def antithetic(count: int) -> Batch:
        return _antithetic_batch(expander, laplace, -(-count // 2), plan, rng)

    if expander.joint.parameters.layouts:
        return correct(independent, plan.draws, rng, has_sampler=has_sampler)
    return correct(antithetic, plan.draws, rng, 2 * _PILOT_PAIRS, has_sampler)


def _antithetic_batch(
    expander: Expander, laplace: LaplaceMode, pairs: int, plan: Plan, rng: np.random.Generator
) -> Batch:
    """Draws in antithetic pairs about the mode, for a model without random terms."""
    joint, model, hyper = expander.joint, laplace.model, laplace.hyper
    z, white = (
        rng.standard_normal((pairs, model.n_latent)),
        rng.standard_normal((pairs, model.n_hyper)),
    )
    # The coefficients' mode follows the family's own parameters, linearly.
    axes = HYPER_STEP * np.eye(model.n_hyper)
    hypers = hyper.position + np.vstack([axes, np.zeros((pairs + 1, model.n_hyper))])
    latents = model.condition(
        hypers, np.vstack([np.zeros((model.n_hyper + 1, model.n_latent)), z])
    ).latents
    followed, (middle,), drawn = np.split(latents, [model.n_hyper, model.n_hyper + 1])
    moves, centre = white @ hyper.covariance_root.T, np.append(middle, hyper.position)
    steps = np.hstack([drawn - middle + moves @ (followed - middle) / HYPER_STEP, moves])
    positions = np.vstack([centre + steps, centre - steps])

    def log_ratios() -> Vector:
        if np.abs(steps).max() < _LONGEST_SINGLE_PRECISION_STEP:
            auxiliaries = joint.parameters.decode(positions)[:, model.n_latent :]
            shifts = steps[:, : model.n_latent]
            found = antithetic_log_likelihoods(
                joint.likelihood, middle, shifts, auxiliaries, plan.progress
            )
            log_densities = found.ravel() + joint.target(with_data=False).values(positions)
        else:
            log_densities = model.target.values(positions)
        radius = np.square(z).sum(axis=1) + np.square(white).sum(axis=1)
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(
                log_densities + 0.5 * np.tile(radius, 2), neginf=-1e150, nan=-1e150
            )

    return Batch(positions, log_ratios)
