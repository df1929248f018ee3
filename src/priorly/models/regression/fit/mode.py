"""The posterior mode of a regression: Newton steps in x, and the marginal mode in θ."""

import math
from typing import NamedTuple

import numpy as np

from priorly.inference.latent import LatentModel
from priorly.inference.mcmc.chains import Plan
from priorly.inference.optimise.newton import Mode, from_values, maximise
from priorly.models.regression.fit.expansion import Expander
from priorly.numerics.arrays import Matrix, Vector

HYPER_STEP = 2e-3


class LaplaceMode(NamedTuple):
    """The expansion at `position`, which is x then θ, and θ's mode under that expansion."""

    model: LatentModel
    position: Vector
    hyper: Mode
    converged: bool
    iterations: int


def find_mode(expander: Expander, plan: Plan, tolerance: float) -> LaplaceMode:
    """Alternate a Newton step in x with Newton's method on the expansion's marginal density of θ."""
    parameters = expander.joint.parameters
    position, size = parameters.start(), parameters.n_latent
    if (earlier := expander.joint.earlier).size:
        position[:size] = np.linalg.solve(earlier[:, :-1], earlier[:, -1])
    if expander.joint.thinned is not None:
        position = find_mode(Expander(expander.joint.thinned), plan, 1.0).position
    steps = plan.max_iter or (12 if parameters.layouts else 100)
    plan.progress.restart("Finding the mode")
    iterations = 0
    while iterations < steps:
        iterations += 1
        values = parameters.decode(position[None, :], hypers_only=True)
        model = expander.at(values)
        hyper = _maximise_marginal(expander, model, values, position[size:], plan)
        gain, position = newton_step(expander, model, np.append(position[:size], hyper.position))
        converged = hyper.converged if model.exact else gain < tolerance and hyper.iterations <= 1
        plan.progress.advance()
        if converged or model.exact or math.isnan(gain):
            break
    return LaplaceMode(model, position, hyper, converged, iterations)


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


def _maximise_marginal(
    expander: Expander, model: LatentModel, values: Matrix, start: Vector, plan: Plan
) -> Mode:
    joint = expander.joint
    if start.size == 0:
        return Mode(start, 0.0, np.empty((0, 0)), True, 0)
    parameters = joint.parameters
    own = parameters.numbers[len(parameters.numbers) - len(joint.family.auxiliaries) :]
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
