"""A generalised regression without groups, by passes over partitions: Newton's method, and then
the importance check of the Laplace fit."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from priorly.errors import NeedsMemoryError
from priorly.inference.approximate.importance import weigh
from priorly.inference.mcmc.chains import Plan
from priorly.inference.optimise.newton import Local, Mode, from_gradients, maximise
from priorly.inference.results import Diagnostics, judge_weights
from priorly.io.streaming.partitions import Partitions, add
from priorly.models.regression import laplace, point
from priorly.models.regression.expansion import Expander
from priorly.models.regression.joint import Joint
from priorly.models.regression.ladder import NOT_CONVERGED, Answer
from priorly.models.regression.mirrored import score_pairs
from priorly.models.regression.parameters import Parameters
from priorly.models.regression.problem import Data, Rows
from priorly.numerics.arrays import Matrix, Vector
from priorly.progress import Progress

_STARTING_ROWS = 50_000
_THINNING = 6
# A gain of this much for each row is a step of a few hundredths in the scaled coefficients.
_NEAR = 1e-3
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
    prior = joint.target(with_data=False)

    def climb(rows: Partitions, start: Vector, tolerance: float, steps: int) -> Mode:
        """With a last step that no pass confirms; the weights would show if it missed."""
        gradients = {}

        def local(at: Vector) -> Local:
            found = rows.reduce(lambda data: _local(parameters, data, at), "Climbing", at)
            total = Local(*add(found, tuple(from_gradients(prior)(at))))
            gradients[at.tobytes()] = total.gradient
            return total

        mode = maximise(local, start, steps, tolerance, 2.0)
        step = mode.spread @ (mode.spread.T @ gradients[mode.position.tobytes()])
        return mode._replace(position=mode.position + step) if mode.converged else mode

    start = parts.first(lambda data: _start(parameters, data), "Starting")
    # The more rows, the more nearly quadratic the density, and the longer a step can be trusted.
    tolerance = (
        max(min(0.05 * math.sqrt(count), 2e-5 * count), 0.01) if goal == "posterior" else 1e-8
    )
    if count > _THINNING * 5 * _STARTING_ROWS:
        start = climb(parts.map(_thinned), start, count * _NEAR, max_iter or 50).position
    mode = climb(parts, start, tolerance, max_iter or 50)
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


def _thinned(data: Data) -> tuple[Data]:
    """At random, since every sixth row may follow a pattern in the table."""
    count = data.response.size
    rows = np.sort(np.random.default_rng(count).integers(count, size=count // _THINNING + 1))
    some = data.take(rows)
    return (some._replace(weights=some.shares * (count / rows.size)),)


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
