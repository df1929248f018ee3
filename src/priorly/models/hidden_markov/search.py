"""Starts for a hidden chain, and the choice of its size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorly.inference.forward_backward import best_path
from priorly.inference.optimise.size_search import SizeScores
from priorly.models.hidden_markov.engine import HiddenChain, maximise_bound
from priorly.models.mixture import engine as mixtures
from priorly.models.mixture.blocks import ColumnBlock
from priorly.models.mixture.engine import Clusters, ClusterStatistics, Rows, WeightPrior
from priorly.models.mixture.search import Search
from priorly.numerics.arrays import Array, Integers, Matrix
from priorly.numerics.kmeans import k_means
from priorly.progress import Progress

MOST_STATES, MOST_CHOSEN = 200, 30
# Starts and sizes are compared on this many stretches of this many steps.
_STRETCHES, _STRETCH = 100, 200
_TRIAL_STEPS, _WINDOW, _MOST_SPLITS = 60, 7, 12


class Sample(NamedTuple):
    """`single` is one cluster of all the rows, and `local` the `points` summed over a window."""

    single: Clusters
    rows: Rows
    bounds: Integers
    points: Matrix
    local: Matrix


@dataclass
class ChainSearch:
    """`allowed` says which moves may happen, with a last row for the start; None allows all."""

    blocks: list[ColumnBlock]
    allowed: Array | None
    width: int
    point: bool
    max_iter: int
    rng: np.random.Generator
    progress: Progress
    scores: SizeScores

    def run(self, rows: Rows, bounds: Integers) -> HiddenChain:
        """The best start, and the best size if none is wanted."""
        some = (rows, bounds) if self.allowed is not None else _stretches(rows, bounds)
        data, wanted = self._sample(*some), self.scores.wanted
        found = {size: self._best(data, size) for size in ([wanted] if wanted else [1, 2, 3])}
        while True:
            best = max(found.values(), key=_bound)
            if wanted or max(found) >= min(best.size + 2, MOST_CHOSEN):
                break
            found[max(found) + 1] = self._best(data, max(found) + 1)
        for size, state in found.items():
            self.scores.note(size, state.bound)
        return best

    def given(self, rows: Rows, bounds: Integers, states: Integers, size: int) -> HiddenChain:
        """The start from a first guess of each step's state."""
        return self._start(self._sample(rows, bounds), states, size)

    def _sample(self, rows: Rows, bounds: Integers) -> Sample:
        shares = WeightPrior("point" if self.point else "finite")
        single = mixtures.step(
            Clusters(self.blocks, shares, ClusterStatistics.empty(self.blocks, 1)), rows
        )
        points = np.hstack([b.embed(part) for b, part in zip(self.blocks, rows.parts, strict=True)])
        padding = (_WINDOW // 2 + 1, _WINDOW // 2), (0, 0)
        sums = np.pad(np.hstack([points, abs(points)]), padding).cumsum(axis=0)
        return Sample(single, rows, bounds, points, sums[_WINDOW:] - sums[:-_WINDOW])

    def _best(self, data: Sample, size: int) -> HiddenChain:
        """The best of starts from equal stretches, from a mixture's clusters, and from local
        averages.
        """
        rows = data.rows
        labellings = [np.concatenate([np.arange(n) * size // n for n in np.diff(data.bounds)])]
        if size > 1:
            search = Search(rows, size, _TRIAL_STEPS, self.rng, self.progress)
            clusters = search.run(data.single).state
            responsibilities = np.empty((clusters.size, rows.weights.size))
            mixtures.step(clusters, rows, out=responsibilities)
            labellings += [
                responsibilities.argmax(axis=0),
                k_means(data.local, rows.weights, size, self.rng),
            ]
        found = [self._optimise(data, self._start(data, own, size)) for own in labellings]
        best = max(found, key=_bound)
        for _ in range(size if self.allowed is None and size > 2 else 0):
            if not (other := self._swapped(data, best)).bound > best.bound + 2:
                break
            best = other
        return best

    def _optimise(self, data: Sample, state: HiddenChain, steps: int = _TRIAL_STEPS) -> HiddenChain:
        steps = min(steps, self.max_iter)
        return maximise_bound(state, data.rows, data.bounds, steps, self.progress, None, 3e-5).state

    def _swapped(self, data: Sample, state: HiddenChain) -> HiddenChain:
        """The chain with the state split that gains most by it, and then two close states joined."""
        size, labels, splits = state.size, _path(state, data), []
        for k in np.argsort(-np.bincount(labels))[: min(np.unique(labels).size, _MOST_SPLITS)]:
            own, divided = np.flatnonzero(labels == k), labels.copy()
            halves = k_means(data.local[own], data.rows.weights[own], 2, self.rng)
            divided[own[halves == 1]] = size
            splits.append(self._optimise(data, self._start(data, divided, size + 1), 2))
        labels = _path(self._optimise(data, max(splits, key=_bound), 15), data)
        responsibilities = labels == np.arange(size + 1)[:, None]
        counts, (a, b) = responsibilities.sum(axis=1) + 1e-9, np.triu_indices(size + 1, 1)
        centres = responsibilities @ data.local / counts[:, None]
        costs = np.square(centres[a] - centres[b]).sum(axis=1) / (1 / counts[a] + 1 / counts[b])
        joined = []
        for at in np.argsort(costs)[:3]:
            merged = np.where(labels == b[at], a[at], labels - (labels > b[at]))
            joined.append(self._optimise(data, self._start(data, merged, size), 4))
        return self._optimise(data, max(joined, key=_bound))

    def _start(self, data: Sample, labels: Array, size: int) -> HiddenChain:
        single, rows, bounds, points, _ = data
        allowed = np.ones((size + 1, size)) if self.allowed is None else self.allowed
        before, components = np.roll(labels, 1), labels * self.width
        before[bounds[:-1]] = size
        transitions = np.bincount(before * size + labels, minlength=allowed.size).reshape(
            allowed.shape
        )
        for k in np.unique(labels) if self.width > 1 else ():
            own = labels == k
            components[own] += k_means(points[own], rows.weights[own], self.width, self.rng)
        count = size * self.width
        copies = Clusters(single.blocks, single.shares, single.totals[np.zeros(count, int)])
        given = (components == np.arange(count)[:, None]) + 1e-6
        clusters = mixtures.step(copies, rows, given)
        penalty = None
        if self.point:
            each = points.shape[1] * (points.shape[1] + 3) / 2
            each = each if clusters.totals.statistics[0].scatter.ndim > 2 else 2 * points.shape[1]
            penalty = 0.5 * float((count * (each + 1) + allowed.sum()) * np.log(len(points)))
        prior = allowed * np.minimum(2 / allowed.sum(axis=1, keepdims=True), 1.0)
        return HiddenChain(
            clusters.blocks, clusters.totals, prior, (transitions + 1.0) * allowed, 0.0, penalty
        )


def _bound(state: HiddenChain) -> float:
    return state.bound


def _path(state: HiddenChain, data: Sample) -> Integers:
    transitions = state.means(state.transitions, state.prior)
    return best_path(state.log_emissions(data.rows), transitions[-1], transitions[:-1], data.bounds)


def _stretches(rows: Rows, bounds: Integers) -> tuple[Rows, Integers]:
    count = rows.weights.size
    if count <= _STRETCHES * _STRETCH:
        return rows, bounds
    starts = np.linspace(0, count - _STRETCH, _STRETCHES).astype(np.int64)
    taken = (starts[:, None] + np.arange(_STRETCH)).ravel()
    breaks = np.flatnonzero(np.isin(taken, bounds) | (np.diff(taken, prepend=-2) != 1))
    return rows.take(taken), np.append(breaks, taken.size)
