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
    """The probability of each column, and the effect's mean and variance if it lies there."""

    probabilities: Vector
    means: Vector
    variances: Vector
    slab: float
    log_factor: float


class Answer(NamedTuple):
    """What every engine gives, in standard units. `draws` is (n_draws, n_columns), maybe sparse.

    `locations` holds, for each effect that was found, the probability that it lies on each column.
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


def single_effect(
    problem: Problem, residual_products: Vector, noise: float, slab: float | None
) -> Effect:
    """From Xᵀ times the residual. Without a `slab`, its variance is the one of greatest evidence."""
    usable = problem.diagonal > 0
    precisions, scores = problem.diagonal / noise, residual_products / noise
    chosen = slab
    if chosen is None:
        strength = scores**2 / np.where(usable, precisions, math.inf)
        top = strength.argmax()
        chosen = min(max(strength[top] - 1, 1.0) / max(precisions[top], 1e-300), WIDEST_SLAB)
    for step in range(4 if slab is None else 1):
        variances = 1 / (1 / chosen + precisions)
        logs = np.where(usable, 0.5 * (np.log(variances / chosen) + scores**2 * variances), -1e300)
        probabilities = np.exp(np.maximum(logs - logs.max(), -100.0)) * usable
        log_factor = logs.max() + math.log(max(probabilities.sum(), 1.0) / max(usable.sum(), 1))
        probabilities /= max(probabilities.sum(), 1.0)
        if slab is None and step < 3:
            # MacKay's update, which reaches the optimum in far fewer steps than EM's.
            learned = max(float(probabilities @ (variances * precisions)), 1e-300)
            chosen = min(
                max(probabilities @ (scores * variances) ** 2 / learned, 1e-100), WIDEST_SLAB
            )
    probabilities[probabilities < _NEGLIGIBLE] = 0.0
    return Effect(probabilities, scores * variances, variances, chosen, float(log_factor))


class Sweep(NamedTuple):
    effects: list[Effect]
    images: list[Vector]  # XᵀX times each effect's mean
    noise: float


def restart(problem: Problem, effects: list[Effect]) -> Sweep:
    images = [problem.gram(effect.probabilities * effect.means) for effect in effects]
    return Sweep(effects, images, problem.best_noise(problem.total))


def _sweep(problem: Problem, state: Sweep, most: int, greedy: bool = False) -> tuple[Sweep, float]:
    """Update every effect, add any that pay, and give the bound. `greedy` puts each on one column."""
    noise, residual_products = state.noise, problem.products - sum(state.images)
    effects: list[Effect] = []
    images: list[Vector] = []
    cost = 0.0
    for at in range(len(state.effects) + most):
        old = state.effects[at] if at < len(state.effects) else None
        if old is None and len(effects) >= min(most, 2 * len(state.effects) + 5):
            break
        if old is not None:
            residual_products = residual_products + state.images[at]
        new = single_effect(problem, residual_products, noise, None)
        if old is not None:
            same_slab = single_effect(problem, residual_products, noise, old.slab)
            new = max(new, same_slab, key=lambda effect: effect.log_factor)
        if new.log_factor > _PRICE:
            if greedy:
                new = new._replace(
                    probabilities=np.eye(
                        1, residual_products.size, int(new.probabilities.argmax())
                    )[0]
                )
            mean, squares = (
                new.probabilities * new.means,
                new.probabilities * (new.means**2 + new.variances),
            )
            fit = float(mean @ residual_products - 0.5 * problem.diagonal @ squares) / noise
            cost += fit - new.log_factor + _PRICE
            effects.append(new)
            images.append(problem.gram(mean))
            residual_products = residual_products - images[-1]
        elif old is None:
            break
    residual_squares = problem.total
    for effect, image in zip(effects, images, strict=True):
        mean = effect.probabilities * effect.means
        residual_squares -= float(mean @ (problem.products + residual_products + image))
        residual_squares += float(
            problem.diagonal @ (mean * effect.means + effect.probabilities * effect.variances)
        )
    noise = problem.best_noise(residual_squares)
    return Sweep(effects, images, noise), problem.log_likelihood(residual_squares, noise) - cost


def coordinate_ascent(problem: Problem, state: Sweep, most: int, max_iter: int) -> Any:
    with Progress("Fitting single effects") as progress:
        return ascend(lambda now: _sweep(problem, now, most), state, _TOLERANCE, max_iter, progress)


def search(problem: Problem, start: list[Effect], most: int, max_iter: int) -> Any:
    """Effects of like size can get stuck sharing their columns, so also try from a greedy choice."""
    best = coordinate_ascent(problem, restart(problem, start), most, max_iter)
    if (
        best.converged
        and sum(effect.probabilities.max() < 0.5 for effect in best.state.effects) > 1
    ):
        state = best.state
        for _ in range(_GREEDY_SWEEPS):
            state = _sweep(problem, state, most, greedy=True)[0]
        other = coordinate_ascent(problem, state, most, max_iter)
        if other.converged and other.bound > best.bound + 1:
            return other
    return best


def total_mean(effects: list[Effect], size: int) -> Vector:
    return sum((effect.probabilities * effect.means for effect in effects), np.zeros(size))


def spare_effect(problem: Problem, residual_products: Vector, noise: float) -> Effect:
    """One more effect that may or may not exist, so that no coefficient is certainly zero."""
    effect = single_effect(problem, residual_products, noise, _SPARE_SLAB * noise)
    exists = 0.5 * (1 + math.tanh(effect.log_factor / 2))
    return effect._replace(probabilities=effect.probabilities * exists)


def combine(
    effects: list[Effect], count: int, rng: np.random.Generator
) -> tuple[Vector, Vector, Any]:
    """The mean and variance of each coefficient, and sparse draws."""
    size = effects[0].probabilities.size
    variances = np.zeros(size)
    columns, values = np.zeros((count, len(effects)), np.int64), np.zeros((count, len(effects)))
    for at, (probabilities, means, conditional_variances, _, _) in enumerate(effects):
        variances += probabilities * (
            conditional_variances + np.maximum(1 - probabilities, 0.0) * means**2
        )
        found = np.searchsorted(np.cumsum(probabilities), (rng.permutation(count) + 0.5) / count)
        own = columns[:, at] = np.minimum(found, size - 1)
        values[:, at] = (
            means[own] + np.sqrt(conditional_variances[own]) * rng.normal(size=count)
        ) * (found < size)
    rows = np.repeat(np.arange(count), len(effects))
    draws = sparse.csr_array((values.ravel(), (rows, columns.ravel())), (count, size))
    return total_mean(effects, size), variances, draws


def draw_sigmas(problem: Problem, noise: float, count: int, rng: np.random.Generator) -> Vector:
    dof = max(problem.dof, 0.0) + 3
    factor = 1.0 if problem.noise else dof / rng.chisquare(dof, count)
    return np.sqrt(noise * factor * np.ones(count))


def credible_sets(problem: Problem, locations: list[Vector], mass: float) -> list[Integers]:
    """For each effect, the fewest columns that hold it with probability `mass`, likeliest first.

    A set whose columns are not all correlated by 0.5 locates nothing, and is dropped.
    """
    sets: dict[frozenset[int], Integers] = {}
    for probabilities in locations:
        order = np.argsort(-probabilities, kind="stable")
        last = min(int(np.searchsorted(np.cumsum(probabilities[order]), mass)), order.size - 1)
        # Columns that the data cannot tell apart enter together.
        members = order[
            probabilities[order] >= max(float(probabilities[order[last]]) * (1 - 1e-6), _NEGLIGIBLE)
        ]
        some = members[
            np.linspace(0, members.size - 1, min(members.size, _MOST_COMPARED), dtype=int)
        ]
        related: Matrix = problem.correlations(some)
        if np.abs(related).min() >= _PURITY:
            sets.setdefault(frozenset(members.tolist()), members)
    return list(sets.values())
