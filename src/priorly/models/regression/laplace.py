"""The Laplace fit of a regression, and its correction and check by importance sampling."""

import math
from typing import NamedTuple

import numpy as np

from priorly.inference.approximate.importance import weigh
from priorly.inference.latent import LatentModel
from priorly.inference.mcmc.chains import Plan
from priorly.inference.optimise.newton import Mode, from_values, maximise
from priorly.inference.results import Diagnostics, judge_weights
from priorly.models.regression.expansion import Expander
from priorly.models.regression.mirrored import score_pairs
from priorly.numerics.arrays import Matrix, Vector

HYPER_STEP = 2e-3
_PILOT_PAIRS = 64
_LONGEST_SINGLE_PRECISION_STEP = 30.0


class Laplace(NamedTuple):
    """The expansion at `position`, which is x then θ, and θ's mode under that expansion."""

    model: LatentModel
    position: Vector
    hyper: Mode
    converged: bool
    iterations: int


def find_mode(expander: Expander, plan: Plan, tolerance: float) -> Laplace:
    """Alternate a Newton step in x with a climb of the expansion's marginal density in θ."""
    parameters = expander.joint.parameters
    position, size = parameters.start(), parameters.n_latent
    if (earlier := expander.joint.earlier).size:
        position[:size] = np.linalg.solve(earlier[:, :-1], earlier[:, -1])
    if expander.joint.thinned is not None:
        position = find_mode(Expander(expander.joint.thinned), plan, 1.0).position
    steps = plan.max_iter or (12 if parameters.blocks else 100)
    plan.progress.restart("Finding the mode")
    iterations = 0
    while iterations < steps:
        iterations += 1
        values = parameters.decode(position[None, :], hypers_only=True)
        model = expander.at(values)
        hyper = _climb_hyper(expander, model, values, position[size:], plan)
        gain, position = newton_step(expander, model, np.append(position[:size], hyper.position))
        converged = hyper.converged if model.exact else gain < tolerance and hyper.iterations <= 1
        plan.progress.advance()
        if converged or model.exact or math.isnan(gain):
            break
    return Laplace(model, position, hyper, converged, iterations)


def newton_step(expander: Expander, model: LatentModel, position: Vector) -> tuple[float, Vector]:
    """Move x to the expansion's mode at this θ, or part of the way. Gives the gain in log-density."""
    size, parameters = model.n_latent, expander.joint.parameters
    goal = model.condition(position[None, size:], np.zeros((1, size))).latents[0]
    step = np.append(goal - position[:size], np.zeros(model.n_hyper))
    if not np.isfinite(step).all():
        return math.nan, position

    def density(positions: Matrix) -> Vector:
        if parameters.has_bounded_coefficients:
            # The expansion ignores the bounds, and only serves to start NUTS.
            positions = parameters.with_bounds(positions)
        return model.target.values(positions)

    here, there = density(np.array([position, position + step]))
    for _ in range(30):
        if there >= here - 1e-13 * abs(here):
            return there - here, position + step
        step /= 2
        (there,) = density(position[None, :] + step)
    return 0.0, position


def _climb_hyper(
    expander: Expander, model: LatentModel, values: Matrix, start: Vector, plan: Plan
) -> Mode:
    joint = expander.joint
    if start.size == 0:
        return Mode(start, 0.0, np.empty((0, 0)), True, 0)
    parameters = joint.parameters
    own = parameters.numbers[len(parameters.numbers) - len(joint.family.extras) :]
    first = start.size - sum(not number.fixed for number in own)

    def log_marginal(hypers: Matrix) -> Vector:
        plan.progress.advance()
        found = model.condition(hypers).log_marginals
        if first < start.size and not model.exact:
            # The expansion leaves out the likelihood at its own centre, which depends on these.
            _, distinct, members = np.unique(hypers[:, first:], True, True, axis=0)
            centres = np.tile(values[:, : model.n_latent], (distinct.size, 1))
            moved = parameters.decode(np.hstack([centres, hypers[distinct]]), hypers_only=True)
            found = found + joint.likelihood.at(moved)[members.ravel()]
        return found

    steps = plan.max_iter or (60 if model.exact else 3)
    return maximise(from_values(log_marginal, HYPER_STEP), start, steps, 0.01, longest_step=1.0)


def draw(laplace: Laplace, count: int, rng: np.random.Generator) -> tuple[Matrix, Vector]:
    """Positions from the Laplace fit, with its log-density at each, less a constant."""
    model, hyper = laplace.model, laplace.hyper
    white, z = (rng.standard_normal((count, n)) for n in (model.n_hyper, model.n_latent))
    hypers = hyper.position + np.clip(white @ hyper.spread.T, -10, 10)
    found = model.condition(hypers, z)
    radius = np.square(white).sum(axis=1) + np.square(z).sum(axis=1)
    return np.hstack([found.latents, hypers]), found.log_determinants - 0.5 * radius


def correct(
    expander: Expander, laplace: Laplace, plan: Plan, rng: np.random.Generator, insist: bool
) -> tuple[Matrix, Diagnostics] | None:
    """Positions resampled by importance weight. Unless told to `insist`, None if that is wasteful.

    Where the weights fail their check, the draws are left as the Laplace fit gave them.
    """
    # Unevenness in the weights matters more, the fewer the dimensions that it is spread over.
    allowed = min(0.05 + 0.01 * laplace.position.size, 0.5)
    if expander.joint.parameters.blocks:
        positions, log_proposal = draw(laplace, plan.draws, rng)
        log_ratios = laplace.model.target.values(positions) - log_proposal
    else:
        pairs = -(-plan.draws // 2)
        positions, log_ratios = _weigh_pairs(expander, laplace, min(_PILOT_PAIRS, pairs), plan, rng)
        if not insist and not log_ratios.var() < 2 * allowed:
            return None
        if pairs > _PILOT_PAIRS:
            more = _weigh_pairs(expander, laplace, pairs - _PILOT_PAIRS, plan, rng)
            positions, log_ratios = np.vstack([positions, more[0]]), np.append(log_ratios, more[1])
    weights = weigh(log_ratios)
    chosen, ess = weights.resample(rng)
    verdict = judge_weights("Laplace, corrected by importance sampling", ess, weights.pareto_k)
    if not insist and not (verdict.ok and weights.ess > chosen.size * math.exp(-allowed)):
        return None
    if not verdict.ok:
        return positions, judge_weights("Laplace", ess, weights.pareto_k)
    return positions[chosen], verdict


def _weigh_pairs(
    expander: Expander, laplace: Laplace, pairs: int, plan: Plan, rng: np.random.Generator
) -> tuple[Matrix, Vector]:
    """Draws in mirrored pairs about the mode, for a model without groups, and their log ratios."""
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
    moves, centre = white @ hyper.spread.T, np.append(middle, hyper.position)
    steps = np.hstack([drawn - middle + moves @ (followed - middle) / HYPER_STEP, moves])
    positions = np.vstack([centre + steps, centre - steps])
    if np.abs(steps).max() < _LONGEST_SINGLE_PRECISION_STEP:
        extras = joint.parameters.decode(positions)[:, model.n_latent :]
        scores = score_pairs(
            joint.likelihood, middle, steps[:, : model.n_latent], extras, plan.progress
        )
        log_densities = scores.ravel() + joint.target(with_data=False).values(positions)
    else:
        log_densities = model.target.values(positions)
    radius = np.square(z).sum(axis=1) + np.square(white).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return positions, np.nan_to_num(
            log_densities + 0.5 * np.tile(radius, 2), neginf=-1e150, nan=-1e150
        )
