"""The search for the groups: too many from the graph's spectrum, then merges down to too few."""

import functools
import math

import numpy as np
from scipy import sparse

from priorly.inference.optimise.ascent import AscentResult, ascend
from priorly.inference.optimise.size_search import SizeScores
from priorly.models.block_model.engine import Adjacency, Groups, merge_gains, step
from priorly.numerics.arrays import Matrix
from priorly.numerics.kmeans import k_means
from priorly.progress import Progress

MOST_GROUPS = 200
_FIRST_GROUPS = 40
_TRIAL_STEPS = 4


class Search:
    """`scores` collects the best bound at each number of groups."""

    def __init__(
        self,
        adjacency: Adjacency,
        wanted: int | None,
        max_iter: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self._adjacency, self._max_iter, self._rng, self._progress = (
            adjacency,
            max_iter,
            rng,
            progress,
        )
        self._nodes = adjacency.matrix.shape[0]
        self._tolerance = 1e-5 * adjacency.matrix.nnz + 1e-3
        self.scores = SizeScores(wanted, MOST_GROUPS, "groups")

    def run(self, earlier: Matrix | None = None) -> AscentResult[Groups]:
        """`earlier` are memberships to try as a start."""
        wanted = self.scores.wanted
        starts = [] if earlier is None else [self._optimise(earlier, 20).state]
        if wanted:
            starts += [self._optimise(self._spectral(wanted), 20).state]
            starts += [self._descend(self._spectral(2 * wanted + 2), wanted)] * (wanted > 1)
            starts = [state for state in starts if state.size == wanted]
        else:
            most = min(
                MOST_GROUPS, int(math.sqrt(self._adjacency.matrix.nnz)), self._nodes // 2 + 1
            )
            count = min(_FIRST_GROUPS, most)
            starts += [self._optimise(np.ones((self._nodes, 1)), 2).state]
            while True:
                starts.append(self._descend(self._spectral(count), None))
                if starts[-1].size < 0.8 * count or count == most:
                    break
                count = min(2 * count, most)
        best = max(starts, key=lambda state: state.bound)
        return self._optimise(best.responsibilities, self._max_iter, self._tolerance / 10)

    def _optimise(
        self, responsibilities: Matrix, steps: int, tolerance: float | None = None
    ) -> AscentResult[Groups]:
        advance, start = (
            functools.partial(step, self._adjacency),
            Groups.of(self._adjacency, responsibilities),
        )
        found = ascend(
            advance,
            start,
            tolerance or self._tolerance,
            min(steps, self._max_iter),
            self._progress,
            slack=0.5,
        )
        self.scores.note(found.state.size, found.bound)
        return found

    def _descend(self, responsibilities: Matrix, wanted: int | None) -> Groups:
        state = best = self._optimise(responsibilities, 2 * _TRIAL_STEPS).state
        while state.size > (wanted or 1) and (wanted or state.size > best.size - 2):
            first, second, gains = merge_gains(state.statistics)
            responsibilities, untouched, kept = (
                state.responsibilities.copy(),
                *np.ones((2, state.size), bool),
            )
            room = min(state.size - (wanted or 1), state.size // 4 + 1)
            for at in np.argsort(-gains):
                a, b = first[at], second[at]
                if (
                    untouched[a]
                    and untouched[b]
                    and (kept.all() or (gains[at] > 0 and (~kept).sum() < room))
                ):
                    responsibilities[:, a] += responsibilities[:, b]
                    untouched[[a, b]], kept[b] = False, False
            state = self._optimise(
                np.ascontiguousarray(responsibilities[:, kept]), _TRIAL_STEPS
            ).state
            best = max(best, state, key=lambda found: found.bound)
        return state if wanted else best

    def _spectral(self, count: int) -> Matrix:
        """Nodes grouped by the leading singular vectors of the regularised, normalised graph."""
        matrix = self._adjacency.matrix
        both = matrix + matrix.T if self._adjacency.directed else matrix
        degrees = both.sum(axis=1)
        scaling = sparse.diags_array(1 / np.sqrt(degrees + degrees.mean()))
        normalised = (scaling @ both @ scaling).astype(np.float32)
        basis = self._rng.standard_normal((self._nodes, min(count + 4, self._nodes)), np.float32)
        for _ in range(4):
            self._progress.advance()
            for _ in range(4):
                basis = normalised @ basis
            basis = np.linalg.qr(basis)[0]
        values, vectors = np.linalg.eigh(basis.T @ (normalised @ basis))
        leading = np.argsort(-np.abs(values))[:count]
        points = (basis @ vectors[:, leading] * values[leading] ** 2).astype(np.float64)
        points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
        labels = k_means(points, np.ones(self._nodes), count, self._rng)
        return (labels[:, None] == np.arange(count)).astype(np.float64)
