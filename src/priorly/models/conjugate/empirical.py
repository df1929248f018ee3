"""Empirical Bayes (type II maximum likelihood) for the prior that the groups share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from priorly.distributions.families import Family, Statistics
from priorly.errors import PriorlyError
from priorly.inference.mcmc.tempering import temper
from priorly.inference.optimise.newton import Mode
from priorly.inference.results import Diagnostics
from priorly.numerics.arrays import Vector
from priorly.numerics.threads import map_threads, slices

METHOD = "empirical Bayes"
_LEAST_GROUPS = 3
_FEW_GROUPS, _MOST_AVERAGED_NUMBERS = 500, 12
_DRAWS = 100
_PILOT_GROUPS = 10_000
_BLOCK = 2**14
_BOUND = 25.0
_STEP = 1e-3
# The search is over when it could gain less than this, in nats: a tenth of a standard error.
_SETTLED = 0.005
# Twice this is the 90% point of chi-square on one degree of freedom.
_CLEAR_GAIN = 1.35

Objective = Callable[[Vector], float]


def learn_prior(family: Family, data: Statistics) -> tuple[Any, list[Any] | None, Diagnostics]:
    """The prior of greatest evidence, and for few groups draws from its posterior."""
    data = data[data.count > 0]
    n_groups = len(data.count)
    if n_groups < _LEAST_GROUPS:
        raise PriorlyError(
            f"prior='empirical' needs at least {_LEAST_GROUPS} groups, not {n_groups}"
        )
    pooled = _pool(data)
    start = np.zeros(family.n_free(pooled))
    family.from_free(start, pooled)
    distinct, repeats = _merge_alike(data)
    cost = _objective(family, pooled, distinct, repeats)
    if repeats.size > 2 * _PILOT_GROUPS:
        chosen = np.random.default_rng(0).integers(n_groups, size=_PILOT_GROUPS)
        shares = np.full(_PILOT_GROUPS, n_groups / _PILOT_GROUPS)
        pilot = _objective(family, pooled, data[chosen], shares)
        free, settled = _search(pilot, start, n_groups)
        free, settled = _polish(cost, free, _curvature(pilot, free))
        if not settled:
            free, settled = _search(cost, free, n_groups)
    else:
        free, settled = _search(cost, start, n_groups)
    best, alike = family.from_free(free, pooled), np.append(free[:-1], _BOUND)
    if n_groups <= _FEW_GROUPS and free.size <= _MOST_AVERAGED_NUMBERS:
        draws, reached = _sample(cost, start, n_groups)
        advice = "" if reached else "The draws of the prior did not settle: give a prior."
        verdict = Diagnostics(reached, f"{METHOD}, averaged over the prior", advice=advice)
        return best, [family.from_free(draw, pooled) for draw in draws], verdict
    if not settled:
        advice = "The search for the prior did not settle: give a prior."
    elif cost(alike) - cost(free) < _CLEAR_GAIN:
        settled = False
        advice = (
            "The groups differ no more than chance would make them, so the learned prior is "
            "uncertain and the intervals are too narrow: give a prior, or fit a grouped Regression."
        )
    else:
        advice = ""
    return best, None, Diagnostics(settled, METHOD, advice=advice)


def _sample(cost: Objective, start: Vector, n_groups: int) -> tuple[Any, bool]:
    """Each number has a logistic prior, whose tail is that of a flat prior on the groups' SD."""

    def penalised(free: Vector) -> float:
        return cost(free.clip(-_BOUND, _BOUND)) + 2 * float(np.logaddexp(free / 4, -free / 4).sum())

    peak = _search(penalised, start, n_groups)[0].round(4)
    curvatures, axes = np.linalg.eigh(_curvature(penalised, peak))
    mode = Mode(peak, 0.0, axes / np.sqrt(np.maximum(curvatures, 0.1)), True, 0)
    draws, reached = temper(lambda free: -penalised(free), mode, _DRAWS, np.random.default_rng(0))
    return draws.clip(-_BOUND, _BOUND), reached


def _pool(data: Statistics) -> Statistics:
    if data.scatter is None or data.total.ndim > 1:
        return Statistics(data.count.sum(), data.total.sum(axis=0))
    means = Statistics.of(data.mean, data.count, scatter="diagonal")
    return Statistics(means.count, means.total, means.scatter + data.scatter.sum())


def _merge_alike(data: Statistics) -> tuple[Statistics, Vector]:
    """Groups of counts often have the very same statistics, and need scoring only once."""
    if data.scatter is None and data.total.ndim == 1:
        totals, distinct = pd.factorize(data.total)
        codes = pd.factorize(pd.factorize(data.count)[0] * len(distinct) + totals)[0]
        examples = np.empty(codes.max() + 1, np.intp)
        examples[codes] = np.arange(codes.size)
        return data[examples], np.bincount(codes).astype(float)
    return data, np.ones(len(data.count))


def _objective(family: Family, pooled: Statistics, data: Statistics, repeats: Vector) -> Objective:
    blocks = [(data[part], repeats[part]) for part in slices(repeats.size, _BLOCK)]

    def cost(free: Vector) -> float:
        prior = family.from_free(free, pooled)

        def score(block: tuple[Statistics, Vector]) -> float:
            return float(
                ((family.log_evidence(prior, block[0]) - block[0].log_base) * block[1]).sum()
            )

        return -sum(map_threads(score, blocks) if len(blocks) > 1 else map(score, blocks))

    return cost


def _slope(cost: Objective, free: Vector) -> Vector:
    steps = _STEP * np.eye(free.size)
    return np.array([cost(free + step) - cost(free - step) for step in steps]) / (2 * _STEP)


def _curvature(cost: Objective, free: Vector) -> Any:
    steps = _STEP * np.eye(free.size)
    rows = np.array([_slope(cost, free + step) - _slope(cost, free - step) for step in steps])
    return (rows + rows.T) / (4 * _STEP)


def _search(cost: Objective, start: Vector, n_groups: int) -> tuple[Vector, bool]:
    from scipy.optimize import minimize

    # The log-likelihood can dwarf its own changes, so the search sees only the change.
    origin = cost(start)
    found = minimize(
        lambda free: (cost(free) - origin) / n_groups,
        start,
        jac=lambda free: _slope(cost, free) / n_groups,
        method="L-BFGS-B",
        bounds=[(-_BOUND, _BOUND)] * start.size,
        options={"ftol": 1e-12, "gtol": 1e-3 / n_groups, "maxiter": 300},
    )
    # A line search that fails in the rounding noise at the optimum is no failure.
    flat = np.abs(found.jac).max() * n_groups < 0.1 * np.sqrt(n_groups)
    return found.x, bool(found.success or flat)


def _polish(cost: Objective, free: Vector, curvature: Any) -> tuple[Vector, bool]:
    """Newton steps on all the groups, with the curvature of a sample of them."""
    if not np.linalg.eigvalsh(curvature).min() > 0:
        return free, False
    for _ in range(8):
        slope = _slope(cost, free)
        step = np.linalg.solve(curvature, slope)
        if np.abs(step).max() > 1:
            break
        free = free - step
        if step @ slope / 2 < _SETTLED:
            return free, True
    return free, False
