"""The search for the rank: a guess from the spectrum, then its neighbours while the bound rises."""

import functools
import math

import numpy as np

from priorly.distributions.scatter import Scatter
from priorly.inference.optimise.ascent import AscentResult, ascend
from priorly.inference.optimise.size_search import SizeScores
from priorly.models.factor_analysis.engine import Data, Factors, expect, step
from priorly.numerics.arrays import Matrix, Vector
from priorly.progress import Progress

MOST_RANK = 100


class Search:
    """`scores` collects the bound at each rank that was tried; for a point fit, less BIC's penalty."""

    def __init__(
        self,
        data: Data,
        wanted: int | None,
        shared: bool,
        point_estimate: bool,
        max_iter: int,
        progress: Progress,
    ) -> None:
        self._data, self._shared, self._point_estimate = data, shared, point_estimate
        self._max_iter, self._progress = max_iter, progress
        self._rough = _rough_scatter(data)
        self._size, self._count = self._rough.mean.size, self._rough.count
        self.most = int(max(min(self._size - 1, self._count - 2, MOST_RANK), 0))
        self.scores = SizeScores(wanted, MOST_RANK, "factors")

    def run(self) -> AscentResult[Factors]:
        if self.scores.wanted:
            return self._fit(self.scores.wanted)
        rank = self._guess()
        while (alive := _alive((best := self._fit(rank)).state)) < rank:
            rank = alive
        for direction in (1, -1):
            while 0 <= rank + direction <= self.most and rank + direction not in self.scores:
                found = self._fit(rank + direction, self.scores[rank])
                if self.scores[rank + direction] <= self.scores[rank]:
                    break
                rank, best = rank + direction, found
        return best

    def _spectrum(self, noise: Vector) -> tuple[Vector, Matrix]:
        """The eigenvalues and eigenvectors of the covariance in units of the noise."""
        _, values, axes = np.linalg.svd(
            self._rough.root / np.sqrt(noise * self._count), full_matrices=False
        )
        return values**2, axes.T

    @functools.cached_property
    def _first_noise(self) -> Vector:
        """For separate noises, what the other columns leave unexplained of each."""
        if self._shared or self._count < 2 * self._size:
            return np.ones(self._size)
        covariance = self._rough.root.T @ self._rough.root / self._count
        return 1 / np.linalg.inv(covariance + 1e-4 * np.eye(self._size)).diagonal()

    def _guess(self) -> int:
        """The eigenvalues that stand above the edge of the noise in all the later ones."""
        values, rank = self._spectrum(self._first_noise)[0], 0
        edge = (1 + 1.2 * math.sqrt(self._size / self._count)) ** 2
        # Errors in the first noises would pass for factors; too low a guess costs far less.
        edge *= 1.0 if self._shared else 1.5
        while (
            rank < min(self.most, values.size)
            and values[rank] > edge * values[rank:].sum() / (self._size - rank) + 1e-9
        ):
            rank += 1
        return rank

    def _start(self, rank: int) -> Factors:
        """Maximum likelihood for given ratios between the noises, which a few rounds refine."""
        noise, variances = self._first_noise, np.square(self._rough.root).sum(axis=0) / self._count
        for _ in range(1 if self._shared else 4):
            values, axes = self._spectrum(noise)
            level = max(values[rank:].sum() / max(self._size - rank, 1), 1e-6)
            loadings = np.zeros((self._size, rank))
            loadings[:, : values.size] = axes[:, :rank] * np.sqrt(
                np.maximum(values[:rank] - level, 0.05 * level)
            )
            loadings *= np.sqrt(noise)[:, None]
            rest = variances - np.square(loadings).sum(axis=1)
            noise = level * noise if self._shared else np.maximum(rest, 1e-3 * variances + 1e-6)
        loading_covariances = (
            noise[:, None, None] * np.eye(rank + 1) / self._count * (not self._point_estimate)
        )
        least_variance = 0.1 / (self._count * np.mean(1 / noise))
        shapes = np.full(self._size, self._count / 2)
        return Factors(
            np.column_stack([loadings, self._rough.mean]),
            loading_covariances,
            shapes,
            shapes * noise,
            self._shared,
            self._point_estimate,
            least_variance,
        )

    def _fit(self, rank: int, bound_to_beat: float = -math.inf) -> AscentResult[Factors]:
        penalty = (
            self._point_estimate
            * 0.5
            * math.log(self._count)
            * rank
            * (self._size - (rank - 1) / 2)
        )
        start, advance = self._start(rank), functools.partial(step, data=self._data)
        tolerance = min(1e-8 * self._count * self._size, 0.01) + 1e-5
        limits = tolerance, self._max_iter, self._progress
        found = ascend(
            advance, (start, expect(start, self._data)), *limits, bound_to_beat + penalty
        )
        if (
            not found.converged
            and bound_to_beat > -math.inf
            and found.bound > bound_to_beat + penalty
        ):
            found = ascend(advance, found.state, *limits)
        state = found.state[0]
        self.scores.note(rank, found.bound - penalty if _alive(state) == rank else -math.inf)
        return AscentResult(state, *found[1:])


def _alive(state: Factors) -> int:
    """The number of factors that their prior has not switched off."""
    loading_covariances = state.loading_covariances.diagonal(0, 1, 2).sum(axis=0)
    return int((np.square(state.loadings).sum(axis=0) > 0.3 * loading_covariances)[:-1].sum())


def _rough_scatter(data: Data) -> Scatter:
    """The scatter with each missing value at its column's mean, for a start."""

    def filled(x: Matrix, weights: Vector) -> Scatter:
        known = np.nan_to_num(x)
        return Scatter.of(known[:, :-1], known[:, -1], weights)

    return (
        data.complete if data.incomplete is None else data.complete + data.incomplete.reduce(filled)
    )
