"""A generalised regression without groups, by passes over partitions: Newton's method, and then
the importance check of the Laplace fit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from priorly.errors import NeedsMemoryError
from priorly.inference.approximate.laplace import LAPLACE, Approximated, Batch, correct
from priorly.inference.mcmc.chains import Plan
from priorly.inference.optimise.newton import Local, Mode, from_gradients, maximise
from priorly.inference.results import Diagnostics
from priorly.inference.target import Target
from priorly.io.streaming.partitions import Partitions, add
from priorly.models.regression.data import Data, PredictorRows, Rows
from priorly.models.regression.fit import point
from priorly.models.regression.fit.answer import NOT_CONVERGED, Answer
from priorly.models.regression.fit.antithetic import antithetic_log_likelihoods
from priorly.models.regression.fit.expansion import Expander
from priorly.models.regression.fit.joint import Goal, Joint
from priorly.models.regression.fit.mode import find_mode
from priorly.models.regression.fit.parameters import Parameters
from priorly.numerics.arrays import Vector
from priorly.progress import Progress

_STARTING_ROWS = 50_000
_THINNING = 6
# A gain of this much for each row is a step of a few hundredths in the scaled coefficients.
_NEAR = 1e-3
# Enough for an effective sample of 400, which the check asks for.
_PILOT_DRAWS = 448
_TOO_ROUGH = (
    "The posterior is not close enough to Gaussian for passes over partitions, as happens with "
    "few rows or rare levels: fit the rows in memory, where samplers take over."
)


def fit_by_passes(
    parameters: Parameters,
    parts: Partitions,
    count: float,
    goal: Goal,
    draws: int,
    max_iter: int | None,
    rng: np.random.Generator,
) -> Answer:
    """`parts` give `Data` whose weights sum to `count`. `goal` is as for `Joint`."""
    if parameters.has_bounded_coefficients:
        raise NeedsMemoryError("a regression with bounded priors on its coefficients")
    widths = {p.design: len(p.coefficients.columns) for p in parameters.structure.predictors}
    nothing = Rows([PredictorRows(np.zeros((1, width)), np.zeros(1)) for width in widths.values()])
    blank = Data(nothing, np.ones(1), np.ones(1), np.zeros(1))
    joint = Joint(parameters, blank, goal)
    prior = joint.target(with_data=False)

    def newton(rows: Partitions, start: Vector, tolerance: float, steps: int) -> Mode:
        """With a last step that no pass confirms; the weights would show if it missed."""
        gradients = {}

        def local(at: Vector) -> Local:
            found = rows.reduce(lambda data: _local(parameters, data, at), "Climbing", at)
            total = Local(*add(found, tuple(from_gradients(prior)(at))))
            gradients[at.tobytes()] = total.gradient
            return total

        mode = maximise(local, start, steps, tolerance, 2.0)
        step = mode.covariance_root @ (mode.covariance_root.T @ gradients[mode.position.tobytes()])
        return mode._replace(position=mode.position + step) if mode.converged else mode

    start = parts.first(lambda data: _start(parameters, data), "Starting")
    # The more rows, the more nearly quadratic the density, and the longer a step can be trusted.
    tolerance = (
        max(min(0.05 * math.sqrt(count), 2e-5 * count), 0.01) if goal == "posterior" else 1e-8
    )
    if count > _THINNING * 5 * _STARTING_ROWS:
        start = newton(parts.map(_thinned), start, count * _NEAR, max_iter or 50).position
    mode = newton(parts, start, tolerance, max_iter or 50)
    if goal != "posterior":
        return point.answer_at(joint, mode)
    if mode.converged:
        positions, verdict, _ = _correct(parameters, parts, prior, mode, draws, rng)
    else:
        positions = (
            mode.position + rng.standard_normal((draws, start.size)) @ mode.covariance_root.T
        )
        verdict = Diagnostics(False, LAPLACE, advice=NOT_CONVERGED)
    named = parameters.name(parameters.report(positions))
    return Answer(named, verdict, max(mode.iterations, 1))


def _alone(parameters: Parameters, data: Data) -> Joint:
    """Whose density is the likelihood of these rows, with no prior."""
    return Joint(parameters, data, "mle")


def _thinned(data: Data) -> tuple[Data]:
    """At random, since every sixth row may follow a pattern in the table."""
    count = data.response.size
    rows = np.sort(np.random.default_rng(count).integers(count, size=count // _THINNING + 1))
    some = data.take(rows)
    return (some._replace(weights=some.row_weights * (count / rows.size)),)


def _start(parameters: Parameters, data: Data) -> Vector:
    some = data.take(slice(None, None, data.response.size // _STARTING_ROWS + 1))
    plan = Plan(parameters.report, 0, 20, 0, Progress("Starting"))
    with np.errstate(all="ignore"):
        expander = Expander(Joint(parameters, some))
        position = find_mode(expander, plan, 1.0).position
    return position if np.isfinite(position).all() else parameters.start()


def _local(parameters: Parameters, data: Data, position: Vector) -> tuple[Any, ...]:
    joint = _alone(parameters, data)
    likelihood = joint.likelihood
    with np.errstate(all="ignore"):
        if likelihood.n_auxiliaries or len(likelihood.designs) > 1:
            return tuple(from_gradients(joint.target())(position))
        rows, columns = likelihood.expand(position[None, :]), likelihood.designs[0].columns
        gradient, curvature = (
            columns.transposed_times(rows.gradient),
            columns.gram(rows.curvature.diagonal[0]),
        )
        return float(likelihood.at(position[None, :])[0]), gradient[0], curvature


def _correct(
    parameters: Parameters,
    parts: Partitions,
    prior: Target,
    mode: Mode,
    draws: int,
    rng: np.random.Generator,
) -> Approximated:
    """Each batch of antithetic draws is weighed in one pass."""
    size = parameters.n_latent

    def propose(count: int) -> Batch:
        z = rng.standard_normal((-(-count // 2), mode.position.size))
        positions = mode.position + np.vstack([z, -z]) @ mode.covariance_root.T
        steps, auxiliaries = (
            z @ mode.covariance_root[:size].T,
            parameters.decode(positions)[:, size:],
        )

        def log_likelihoods(data: Data) -> Vector:
            likelihood, centre = _alone(parameters, data).likelihood, mode.position[:size]
            with np.errstate(all="ignore"):
                return antithetic_log_likelihoods(
                    likelihood, centre, steps, auxiliaries, Progress("")
                ).ravel()

        def log_ratios() -> Vector:
            found = parts.reduce(log_likelihoods, "Weighing draws", positions)
            return found + prior.values(positions) + 0.5 * np.tile(np.square(z).sum(axis=1), 2)

        return Batch(positions, log_ratios)

    found = correct(propose, max(draws, _PILOT_DRAWS), rng, _PILOT_DRAWS)
    assert found is not None
    if found.diagnostics.ok:
        return found
    return found._replace(diagnostics=replace(found.diagnostics, advice=_TOO_ROUGH))
