"""Starts for a hidden chain, and the choice of its size."""

from dataclasses import dataclass, field

import numpy as np

from priorly.inference.ascent import Climb
from priorly.models.markov.engine import Chain, climb
from priorly.models.mixtures import engine as mixtures
from priorly.models.mixtures.blocks import Block
from priorly.models.mixtures.engine import Clusters, Rows, Shares, Tally
from priorly.models.mixtures.search import Search
from priorly.numerics.arrays import Array, Integers, Matrix
from priorly.numerics.kmeans import k_means
from priorly.progress import Progress

MOST_STATES, MOST_CHOSEN = 200, 30
# Starts and sizes are compared on this many stretches of this many steps.
_STRETCHES, _STRETCH = 100, 200
_TRIAL_STEPS, _WINDOW = 60, 7


@dataclass
class ChainSearch:
    """`allowed` says which moves may happen, with a last row for the start; None allows all."""

    blocks: list[Block]
    allowed: Array | None
    width: int
    point: bool
    max_iter: int
    rng: np.random.Generator
    progress: Progress
    bounds: dict[int, float] = field(default_factory=dict)

    def run(self, rows: Rows, bounds: Integers, wanted: int | None) -> Climb[Chain]:
        some = (rows, bounds) if self.allowed is not None else _stretches(rows, bounds)
        found = {size: self._best(*some, size) for size in ([wanted] if wanted else [1, 2, 3])}
        while True:
            best = max(found.values(), key=lambda state: state.bound)
            if wanted or max(found) >= min(best.size + 2, MOST_CHOSEN):
                break
            found[max(found) + 1] = self._best(*some, max(found) + 1)
        self.bounds = {size: state.bound for size, state in found.items()}
        return climb(best, rows, bounds, self.max_iter, self.progress)

    def _best(self, rows: Rows, bounds: Integers, size: int) -> Chain:
        """Of starts from a mixture's clusters, from local averages, and from equal stretches."""
        count, blank = rows.weights.size, Tally.empty(self.blocks, 1)
        shares = Shares("point" if self.point else "finite")
        single = mixtures.step(Clusters(self.blocks, shares, blank), rows)
        points = np.hstack([b.embed(part) for b, part in zip(self.blocks, rows.parts, strict=True)])
        labellings = [np.concatenate([np.arange(n) * size // n for n in np.diff(bounds)])]
        if size > 1:
            clusters = Search(rows, size, _TRIAL_STEPS, self.rng, self.progress).run(single).state
            members = np.empty((clusters.size, count))
            mixtures.step(clusters, rows, out=members)
            sums = np.pad(
                np.hstack([points, abs(points)]), ((_WINDOW // 2 + 1, _WINDOW // 2), (0, 0))
            )
            sums = sums.cumsum(axis=0)
            local = k_means(sums[_WINDOW:] - sums[:-_WINDOW], rows.weights, size, self.rng)
            labellings += [members.argmax(axis=0), local]
        starts = [self._start(single, rows, bounds, points, own, size) for own in labellings]
        steps = min(_TRIAL_STEPS, self.max_iter)
        found = [climb(start, rows, bounds, steps, self.progress, None, 3e-5) for start in starts]
        return max(found, key=lambda climbed: climbed.bound).state

    def _start(
        self,
        single: Clusters,
        rows: Rows,
        bounds: Integers,
        points: Matrix,
        labels: Array,
        size: int,
    ) -> Chain:
        allowed = np.ones((size + 1, size)) if self.allowed is None else self.allowed
        before, components = np.roll(labels, 1), labels * self.width
        before[bounds[:-1]] = size
        moves = np.bincount(before * size + labels, minlength=allowed.size).reshape(allowed.shape)
        for k in np.unique(labels) if self.width > 1 else ():
            own = labels == k
            components[own] += k_means(points[own], rows.weights[own], self.width, self.rng)
        count = size * self.width
        copies = Clusters(single.blocks, single.shares, single.tally[np.zeros(count, int)])
        given = (components == np.arange(count)[:, None]) + 1e-6
        clusters = mixtures.step(copies, rows, given)
        penalty = None
        if self.point:
            each = points.shape[1] * (points.shape[1] + 3) / 2
            each = each if clusters.tally.statistics[0].scatter.ndim > 2 else 2 * points.shape[1]
            penalty = 0.5 * float((count * (each + 1) + allowed.sum()) * np.log(len(points)))
        prior = allowed * np.minimum(2 / allowed.sum(axis=1, keepdims=True), 1.0)
        return Chain(clusters.blocks, clusters.tally, prior, (moves + 1.0) * allowed, 0.0, penalty)


def _stretches(rows: Rows, bounds: Integers) -> tuple[Rows, Integers]:
    count = rows.weights.size
    if count <= _STRETCHES * _STRETCH:
        return rows, bounds
    starts = np.linspace(0, count - _STRETCH, _STRETCHES).astype(np.int64)
    taken = (starts[:, None] + np.arange(_STRETCH)).ravel()
    breaks = np.flatnonzero(np.isin(taken, bounds) | (np.diff(taken, prepend=-2) != 1))
    return rows.take(taken), np.append(breaks, taken.size)
