"""The sum of single effects (Wang, Sarkar, Carbonetto and Stephens, 2020), by coordinate ascent.

Each effect lies on exactly one column, and has a posterior over which. Effects are added for as
long as one more raises the bound by more than a fixed price.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from priorly.inference.optimise.ascent import ascend
from priorly.inference.results import Diagnostics
from priorly.models.sparse_regression.problem import Problem
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.progress import Progress

_PRICE = 0.5
_TOLERANCE = 1e-3
_NEGLIGIBLE = 1e-12
WIDEST_SLAB = 25.0
_SPARE_SLAB = 0.2**2
_GREEDY_SWEEPS = 4
_PURITY = 0.5
_MOST_COMPARED = 100


class Effect(NamedTuple):
    """The chance of each column, and the effect's mean and variance if it lies there."""

    chances: Vector
    means: Vector
    variances: Vector
    slab: float
    log_factor: float


class Answer(NamedTuple):
    """What every engine gives, in standard units. `draws` is (n_draws, n_columns), maybe sparse.

    `locations` holds, for each effect that was found, the chance that it lies on each column.
    """

    means: Vector
    variances: Vector
    inclusion: Vector
    locations: list[Vector]
    draws: Any
    sigmas: Vector
    bound: float | None
    diagnostics: Diagnostics
    iterations: int


def single_effect(problem: Problem, pulls: Vector, noise: float, slab: float | None) -> Effect:
    """From Xᵀ times the residual. Without a `slab`, its variance is the one of greatest evidence."""
    usable = problem.diagonal > 0
    precisions, scores = problem.diagonal / noise, pulls / noise
    chosen = slab
    if chosen is None:
        strength = scores**2 / np.where(usable, precisions, math.inf)
        top = strength.argmax()
        chosen = min(max(strength[top] - 1, 1.0) / max(precisions[top], 1e-300), WIDEST_SLAB)
    for step in range(4 if slab is None else 1):
        variances = 1 / (1 / chosen + precisions)
        logs = np.where(usable, 0.5 * (np.log(variances / chosen) + scores**2 * variances), -1e300)
        chances = np.exp(np.maximum(logs - logs.max(), -100.0)) * usable
        log_factor = logs.max() + math.log(max(chances.sum(), 1.0) / max(usable.sum(), 1))
        chances /= max(chances.sum(), 1.0)
        if slab is None and step < 3:
            # MacKay's update, which reaches the optimum in far fewer steps than EM's.
            learned = max(float(chances @ (variances * precisions)), 1e-300)
            chosen = min(max(chances @ (scores * variances) ** 2 / learned, 1e-100), WIDEST_SLAB)
    chances[chances < _NEGLIGIBLE] = 0.0
    return Effect(chances, scores * variances, variances, chosen, float(log_factor))


class Sweep(NamedTuple):
    effects: list[Effect]
    images: list[Vector]  # XᵀX times each effect's mean
    noise: float


def restart(problem: Problem, effects: list[Effect]) -> Sweep:
    images = [problem.gram(effect.chances * effect.means) for effect in effects]
    return Sweep(effects, images, problem.best_noise(problem.total))


def _sweep(problem: Problem, state: Sweep, most: int, greedy: bool = False) -> tuple[Sweep, float]:
    """Update every effect, add any that pay, and give the bound. `greedy` puts each on one column."""
    noise, pulls = state.noise, problem.products - sum(state.images)
    effects: list[Effect] = []
    images: list[Vector] = []
    cost = 0.0
    for at in range(len(state.effects) + most):
        old = state.effects[at] if at < len(state.effects) else None
        if old is None and len(effects) >= min(most, 2 * len(state.effects) + 5):
            break
        if old is not None:
            pulls = pulls + state.images[at]
        new = single_effect(problem, pulls, noise, None)
        if old is not None:
            same_slab = single_effect(problem, pulls, noise, old.slab)
            new = max(new, same_slab, key=lambda effect: effect.log_factor)
        if new.log_factor > _PRICE:
            if greedy:
                new = new._replace(chances=np.eye(1, pulls.size, int(new.chances.argmax()))[0])
            mean, squares = new.chances * new.means, new.chances * (new.means**2 + new.variances)
            fit = float(mean @ pulls - 0.5 * problem.diagonal @ squares) / noise
            cost += fit - new.log_factor + _PRICE
            effects.append(new)
            images.append(problem.gram(mean))
            pulls = pulls - images[-1]
        elif old is None:
            break
    misfit = problem.total
    for effect, image in zip(effects, images, strict=True):
        mean = effect.chances * effect.means
        misfit -= float(mean @ (problem.products + pulls + image))
        misfit += float(
            problem.diagonal @ (mean * effect.means + effect.chances * effect.variances)
        )
    noise = problem.best_noise(misfit)
    return Sweep(effects, images, noise), problem.log_likelihood(misfit, noise) - cost


def climb(problem: Problem, state: Sweep, most: int, max_iter: int) -> Any:
    with Progress("Fitting single effects") as progress:
        return ascend(lambda now: _sweep(problem, now, most), state, _TOLERANCE, max_iter, progress)


def search(problem: Problem, start: list[Effect], most: int, max_iter: int) -> Any:
    """Effects of like size can get stuck sharing their columns, so also try from a greedy choice."""
    best = climb(problem, restart(problem, start), most, max_iter)
    if best.converged and sum(effect.chances.max() < 0.5 for effect in best.state.effects) > 1:
        state = best.state
        for _ in range(_GREEDY_SWEEPS):
            state = _sweep(problem, state, most, greedy=True)[0]
        other = climb(problem, state, most, max_iter)
        if other.converged and other.bound > best.bound + 1:
            return other
    return best


def total_mean(effects: list[Effect], size: int) -> Vector:
    return sum((effect.chances * effect.means for effect in effects), np.zeros(size))


def spare_effect(problem: Problem, pulls: Vector, noise: float) -> Effect:
    """One more effect that may or may not exist, so that no coefficient is certainly zero."""
    effect = single_effect(problem, pulls, noise, _SPARE_SLAB * noise)
    exists = 0.5 * (1 + math.tanh(effect.log_factor / 2))
    return effect._replace(chances=effect.chances * exists)


def combine(
    effects: list[Effect], count: int, rng: np.random.Generator
) -> tuple[Vector, Vector, Any]:
    """The mean and variance of each coefficient, and sparse draws."""
    size = effects[0].chances.size
    variances = np.zeros(size)
    columns, values = np.zeros((count, len(effects)), np.int64), np.zeros((count, len(effects)))
    for at, (chances, means, spreads, _, _) in enumerate(effects):
        variances += chances * (spreads + np.maximum(1 - chances, 0.0) * means**2)
        found = np.searchsorted(np.cumsum(chances), (rng.permutation(count) + 0.5) / count)
        own = columns[:, at] = np.minimum(found, size - 1)
        values[:, at] = (means[own] + np.sqrt(spreads[own]) * rng.normal(size=count)) * (
            found < size
        )
    rows = np.repeat(np.arange(count), len(effects))
    draws = sparse.csr_array((values.ravel(), (rows, columns.ravel())), (count, size))
    return total_mean(effects, size), variances, draws


def draw_sigmas(problem: Problem, noise: float, count: int, rng: np.random.Generator) -> Vector:
    freedom = max(problem.freedom, 0.0) + 3
    spread = 1.0 if problem.noise else freedom / rng.chisquare(freedom, count)
    return np.sqrt(noise * spread * np.ones(count))


def credible_sets(problem: Problem, locations: list[Vector], mass: float) -> list[Integers]:
    """For each effect, the fewest columns that hold it with probability `mass`, likeliest first.

    A set whose columns are not all correlated by 0.5 locates nothing, and is dropped.
    """
    sets: dict[frozenset[int], Integers] = {}
    for chances in locations:
        order = np.argsort(-chances, kind="stable")
        last = min(int(np.searchsorted(np.cumsum(chances[order]), mass)), order.size - 1)
        # Columns that the data cannot tell apart enter together.
        members = order[
            chances[order] >= max(float(chances[order[last]]) * (1 - 1e-6), _NEGLIGIBLE)
        ]
        some = members[
            np.linspace(0, members.size - 1, min(members.size, _MOST_COMPARED), dtype=int)
        ]
        related: Matrix = problem.correlations(some)
        if np.abs(related).min() >= _PURITY:
            sets.setdefault(frozenset(members.tolist()), members)
    return list(sets.values())
