"""A generalised regression without groups, by passes over partitions: Newton's method, and then
the importance check of the Laplace fit."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from priorly.errors import NeedsMemoryError
from priorly.inference.chains import Plan
from priorly.inference.importance import weigh
from priorly.inference.newton import Local, Mode, from_gradients, maximise
from priorly.inference.results import Diagnostics, judge_weights
from priorly.io.partitions import Partitions
from priorly.models.regression import laplace, point
from priorly.models.regression.expansion import Expander
from priorly.models.regression.joint import Joint
from priorly.models.regression.ladder import NOT_CONVERGED, Answer
from priorly.models.regression.mirrored import score_pairs
from priorly.models.regression.parameters import Parameters
from priorly.models.regression.problem import Data, Rows
from priorly.numerics.arrays import Matrix, Vector
from priorly.progress import Progress

_STARTING_ROWS = 200_000
# Enough for an effective sample of 400, which the check asks for.
_FIRST_PAIRS = 224
# Weights with this relative spread could move no mean by more than this many SDs.
_EVEN_WEIGHTS = 0.05
_TOO_ROUGH = (
    "The posterior is not close enough to Gaussian for passes over partitions, as happens with "
    "few rows or rare levels: fit the rows in memory, where samplers take over."
)


def fit_by_passes(
    parameters: Parameters,
    parts: Partitions,
    count: float,
    goal: str,
    draws: int,
    max_iter: int | None,
    rng: np.random.Generator,
) -> Answer:
    """`parts` give `Data` whose weights sum to `count`. `goal` is as for `Joint`."""
    if parameters.has_bounded_coefficients:
        raise NeedsMemoryError("a regression with bounded priors on its coefficients")
    nothing = Rows(np.zeros((1, len(parameters.structure.columns))), np.zeros(1), [])
    blank = Data(nothing, np.ones(1), np.ones(1), np.zeros(1))
    joint = Joint(parameters, parameters.family, blank, goal)
    prior, seen = joint.target(with_data=False), {}

    def local(position: Vector) -> Local:
        found = parts.reduce(lambda data: _local(parameters, data, position), "Climbing", position)
        own = from_gradients(prior)(position)
        seen[position.tobytes()] = total = Local(*(a + b for a, b in zip(found, own, strict=True)))
        return total

    start = parts.first(lambda data: _start(parameters, data), "Starting")
    # The more rows, the nearer a last unchecked step lands; the weights would show a miss.
    tolerance = min(max(1e-3 * math.sqrt(count), 0.01), 1.0) if goal == "posterior" else 1e-8
    mode = maximise(local, start, max_iter or 50, tolerance, 2.0)
    if mode.converged:
        step = mode.spread @ (mode.spread.T @ seen[mode.position.tobytes()].gradient)
        mode = mode._replace(position=mode.position + step)
    if goal != "posterior":
        return point.answer_at(joint, mode)
    if mode.converged:
        positions, verdict = _check(parameters, parts, prior.values, mode, draws, rng)
    else:
        positions = mode.position + rng.standard_normal((draws, start.size)) @ mode.spread.T
        verdict = Diagnostics(False, "Laplace", advice=NOT_CONVERGED)
    named = parameters.name(parameters.report(positions))
    return Answer(named, verdict, max(mode.iterations, 1))


def _alone(parameters: Parameters, data: Data) -> Joint:
    """Whose density is the likelihood of these rows, with no prior."""
    return Joint(parameters, parameters.family, data, "mle")


def _start(parameters: Parameters, data: Data) -> Vector:
    some = data.take(slice(None, None, data.response.size // _STARTING_ROWS + 1))
    plan = Plan(parameters.report, 0, 20, 0, Progress("Starting"))
    with np.errstate(all="ignore"):
        expander = Expander(Joint(parameters, parameters.family, some))
        position = laplace.find_mode(expander, plan, 1.0).position
    return position if np.isfinite(position).all() else parameters.start()


def _local(parameters: Parameters, data: Data, position: Vector) -> tuple[Any, ...]:
    joint = _alone(parameters, data)
    likelihood = joint.likelihood
    with np.errstate(all="ignore"):
        if likelihood.n_extras or likelihood.n_outcomes > 1:
            return tuple(from_gradients(joint.target())(position))
        rows, columns = likelihood.linearise(position[None, :]), likelihood.columns
        gradient, curvature = columns.transposed_times(rows.scores), columns.gram(rows.diagonal[0])
        return float(likelihood.at(position[None, :])[0]), gradient[0], curvature


def _check(
    parameters: Parameters,
    parts: Partitions,
    prior: Callable[[Matrix], Vector],
    mode: Mode,
    draws: int,
    rng: np.random.Generator,
) -> tuple[Matrix, Diagnostics]:
    size = parameters.n_latent
    white = rng.standard_normal((max(-(-draws // 2), _FIRST_PAIRS), mode.position.size))

    def mirrored(z: Matrix) -> Matrix:
        return mode.position + np.vstack([z, -z]) @ mode.spread.T

    def log_ratios(z: Matrix) -> Vector:
        positions = mirrored(z)
        steps, extras = z @ mode.spread[:size].T, parameters.decode(positions)[:, size:]

        def score(data: Data) -> Vector:
            likelihood = _alone(parameters, data).likelihood
            with np.errstate(all="ignore"):
                given = likelihood, mode.position[:size], steps, extras
                return score_pairs(*given, Progress("")).ravel()

        scores = parts.reduce(score, "Weighing draws", positions)
        return scores + prior(positions) + 0.5 * np.tile(np.square(z).sum(axis=1), 2)

    first, rest = white[:_FIRST_PAIRS], white[_FIRST_PAIRS:]
    ratios, positions = log_ratios(first), np.vstack([mirrored(first), mirrored(rest)])
    weights = weigh(ratios)
    verdict = judge_weights(
        "Laplace, checked by importance sampling", weights.ess, weights.pareto_k
    )
    if verdict.ok and ratios.size / weights.ess - 1 < _EVEN_WEIGHTS**2:
        return rng.permutation(positions), verdict
    weights = weigh(np.append(ratios, log_ratios(rest))) if rest.size else weights
    chosen, ess = weights.resample(rng)
    verdict = judge_weights("Laplace, corrected by importance sampling", ess, weights.pareto_k)
    if verdict.ok:
        return positions[chosen], verdict
    return rng.permutation(positions), replace(verdict, method="Laplace", advice=_TOO_ROUGH)
