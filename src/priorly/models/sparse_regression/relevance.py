"""Relevance determination: a prior variance for each column, by Tipping and Faul's (2003) moves.

Evidence alone admits every column with |z| > 1, and with many columns fits the noise. So a column
also pays its log prior odds, under a uniform prior on the number of columns.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from priorly.inference.optimise.ascent import ascend, judge_ascent
from priorly.models.sparse_regression.effects import (
    Answer,
    draw_sigmas,
    single_effect,
    spare_effect,
)
from priorly.models.sparse_regression.problem import Problem
from priorly.models.sparse_regression.sampling import sample_coefficients
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.special import special
from priorly.progress import Progress

_TOLERANCE = 1e-4
_WIDEST = 100.0


class State(NamedTuple):
    active: Integers
    slabs: Vector
    noise: float


class Relevance:
    def __init__(self, problem: Problem, most: int) -> None:
        self.problem, self.usable = problem, problem.diagonal > 0
        self.most = min(most, max(int(problem.dof) - 1, 0))
        self._line = functools.lru_cache(2 * most)(
            lambda column: problem.gram(np.eye(1, self.usable.size, column)[0])
        )
        count = int(self.usable.sum())
        odds = (count - np.arange(count)) / (np.arange(count) + 1)
        self._prices = np.append(np.log(np.maximum(odds, 1.0)), math.inf)

    def lines(self, active: Integers) -> Matrix:
        return np.reshape([self._line(at) for at in active.tolist()], (-1, self.usable.size))

    def posterior(self, state: State, lines: Matrix) -> tuple[Vector, Matrix, float]:
        """The active coefficients' mean and a root of their covariance, and the log evidence."""
        (active, slabs, noise), problem = state, self.problem
        lower = np.linalg.cholesky(lines[:, active] / noise + np.diag(1 / slabs))
        root = np.linalg.inv(lower).T
        mean = root @ (problem.products[active] @ root) / noise
        value = problem.log_likelihood(
            problem.total - float(mean @ problem.products[active]), noise
        )
        return mean, root, value - np.log(lower.diagonal()).sum() - 0.5 * np.log(slabs).sum()

    def moves(self, state: State, lines: Matrix) -> tuple[Vector, Vector, Vector]:
        """For each column, its best variance, and the log evidence for that and for its present one."""
        (active, slabs, noise), problem = state, self.problem
        mean, root, _ = self.posterior(state, lines)
        room = (problem.diagonal - np.square(root.T @ lines).sum(axis=0) / noise) / noise
        score = (problem.products - mean @ lines) / noise
        variances = np.square(root).sum(axis=1)
        room[active], score[active] = 1 / variances - 1 / slabs, mean / variances
        clear = self.usable & (room > 1e-9 * problem.diagonal / noise)
        room, score = np.where(clear, room, 1.0), score * clear
        best, present = np.clip((score**2 - room) / room**2, 0.0, _WIDEST), np.zeros(room.size)
        present[active] = slabs
        gains = (
            0.5 * (score**2 * v / (1 + v * room) - np.log1p(v * room)) for v in (best, present)
        )
        return best, next(gains), next(gains)

    def step(self, state: State) -> tuple[State, float]:
        """The best addition, removal or change of one variance, then a step of EM on them all."""
        active, count = state.active, state.active.size
        best, gains, held = self.moves(state, self.lines(active))
        worth = gains - (self._prices[count] if count < self.most else math.inf)
        dropping = self._prices[count - 1] > gains[active]
        worth[active] = np.where(dropping, self._prices[count - 1], gains[active]) - held[active]
        column, slabs = int(worth.argmax()), np.zeros(best.size)
        slabs[active] = state.slabs
        if worth[column] > 0:
            slabs[column] = 0.0 if column in active[dropping] else best[column]
        active = np.flatnonzero(slabs)
        state, lines = State(active, slabs[active], state.noise), self.lines(active)
        mean, root, _ = self.posterior(state, lines)
        inner, products = lines[:, active], self.problem.products[active]
        residual_squares = self.problem.total + float(mean @ (inner @ mean - 2 * products))
        noise = self.problem.best_noise(residual_squares + float(np.vdot(root, inner @ root)))
        state = State(active, np.minimum(mean**2 + np.square(root).sum(axis=1), _WIDEST), noise)
        return state, self.posterior(state, lines)[2] - self._prices[: active.size].sum()

    def fit(self, max_iter: int, count: int, rng: np.random.Generator) -> Answer:
        problem = self.problem
        start = State(np.zeros(0, np.int64), np.zeros(0), problem.best_noise(problem.total))
        with Progress("Weighing columns") as progress:
            state, bound, converged, steps = ascend(
                self.step, start, _TOLERANCE, max_iter, progress
            )
        active, lines = state.active, self.lines(state.active)
        mean = self.posterior(state, lines)[0]
        residual_products = problem.products - mean @ lines
        spare, images = spare_effect(problem, residual_products, state.noise), lines * mean[:, None]
        each = [
            single_effect(problem, residual_products + image, state.noise, None) for image in images
        ]
        means, variances, draws = sample_coefficients(problem, each, spare, state.noise, count, rng)
        _, gains, _ = self.moves(state, lines)
        sure = special.expit(gains[active] - self._prices[active.size - 1])
        absent, locations = 1 - spare.probabilities, [effect.probabilities for effect in each]
        for probability, where in zip(sure, locations, strict=True):
            absent *= 1 - probability * where
        full = self.most <= active.size < min(self.usable.sum(), problem.dof - 2)
        crowded = f"All {self.most} effects are in use (raise max_effects)" * bool(full)
        verdict = judge_ascent("relevance determination", converged, crowded)
        found = [
            where for probability, where in zip(sure, locations, strict=True) if probability > 0.95
        ]
        sigmas = draw_sigmas(problem, state.noise, count, rng)
        return Answer(means, variances, 1 - absent, found, draws, sigmas, bound, verdict, steps)
