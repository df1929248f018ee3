"""The search for the clusters: several starts, then splits and merges while the bound rises."""

import math
from dataclasses import replace

import numpy as np

from priorly.inference.optimise.ascent import AscentResult
from priorly.inference.optimise.size_search import SizeScores
from priorly.models.mixture.engine import Clusters, ClusterStatistics, Rows, maximise_bound, step
from priorly.numerics.arrays import Array, Integers, Matrix
from priorly.numerics.kmeans import k_means
from priorly.progress import Progress

MOST_CLUSTERS = 100
# The starts are compared on a sample of about this many rows, and splits proposed on as many.
_SAMPLE = 3000
_TRIAL_STEPS = 40
_LEAST_ROWS = 0.5


class Search:
    """`wanted` is a number of clusters, or None. `scores` collects the best bound at each size."""

    def __init__(
        self,
        rows: Rows,
        wanted: int | None,
        max_iter: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self._rows, self._wanted, self._max_iter = rows, wanted, max_iter
        self._rng, self._progress = rng, progress
        self._total = float(rows.weights.sum())
        self._rough = 1e-3 + 1e-4 * min(self._total, 1e4)
        self.scores = SizeScores(wanted, MOST_CLUSTERS, "clusters")

    def run(self, single: Clusters) -> AscentResult[Clusters]:
        """Search for the clusters, from one cluster with no rows."""
        count = self._rows.weights.size
        most = max(
            _SAMPLE, 30 * sum(part.shape[1] for part in self._rows.parts), 100 * (self._wanted or 0)
        )
        if count > 2 * most:
            some = self._rows.take(self._rng.choice(count, most, replace=False))
            state = Search(some, self._wanted, self._max_iter, self._rng, self._progress)._start(
                single
            )
            return self.finish(
                state if self._wanted else self._optimise(state).state, thorough=False
            )
        return self._polish(self._start(single))

    def finish(self, state: Clusters, thorough: bool = True) -> AscentResult[Clusters]:
        return self._polish(state if self._wanted else self._improve(state, thorough))

    def absorb(self, state: Clusters) -> AscentResult[Clusters]:
        """Take in new rows, given clusters whose `earlier` holds the earlier ones."""
        return self.finish(self._optimise(state).state)

    def _polish(self, state: Clusters) -> AscentResult[Clusters]:
        found = maximise_bound(
            state, self._rows, 1e-7 * min(self._total, 1e5), self._max_iter, self._progress
        )
        self.scores.note(found.state.size, found.state.bound)
        return found

    def _optimise(
        self, state: Clusters, bound_to_beat: float = -math.inf, steps: int = _TRIAL_STEPS
    ) -> AscentResult[Clusters]:
        steps = min(steps, self._max_iter)
        found = maximise_bound(state, self._rows, self._rough, steps, self._progress, bound_to_beat)
        alive = self._alive(found.state)
        if not self._wanted and not alive.all():
            return self._optimise(found.state.keep(alive), bound_to_beat)
        self.scores.note(found.state.size, found.state.bound)
        return found

    def _alive(self, state: Clusters) -> Array:
        # By maximum likelihood, a cluster with no more rows than columns is a spike.
        width = sum(part.shape[1] for part in self._rows.parts)
        least = width + 1.5 if state.shares.kind == "point" else _LEAST_ROWS
        return state.totals.counts >= min(least, state.totals.counts.max())

    def _start(self, single: Clusters) -> Clusters:
        single = self._optimise(step(single, self._rows)).state
        points = _embed(single, self._rows)

        def divided(count: int) -> Clusters:
            labels = k_means(points, self._rows.weights, count, self._rng)
            return self._optimise(
                _assign(single, self._rows, labels, count, learn=True), steps=15
            ).state

        if self._wanted:
            starts = [divided(self._wanted) for _ in range(1 if self._wanted == 1 else 3)]
            return self._swap(max(starts, key=lambda state: state.bound))
        many = divided(int(np.clip(math.sqrt(self._rows.weights.size) / 2, 2, 16)))
        return max(self._improve(single), self._improve(many), key=lambda state: state.bound)

    def _improve(self, state: Clusters, thorough: bool = True) -> Clusters:
        while True:
            before = state
            while (merged := self._merge(state, 3 if thorough else 1, thorough)) is not None:
                state = merged
            state = self._split(state) or state
            if state is before or self._max_iter == 1:
                return state

    def _swap(self, state: Clusters) -> Clusters:
        """At a fixed size: split the cluster that gains most, and merge the pair that loses least."""
        while state.size > 1 and (splits := self._propose_splits(state)):
            wider = step(_with_splits(state, splits[:1]), self._rows)
            pairs = [
                pair for pair in _cheapest_merges(wider) if pair != (wider.size - 2, wider.size - 1)
            ]
            bound_to_beat = state.bound + self._rough
            found = self._optimise(_merged(wider, *pairs[0]), bound_to_beat)
            if not found.bound > bound_to_beat:
                break
            state = self._optimise(found.state).state
        return state

    def _merge(self, state: Clusters, tries: int, removals: bool) -> Clusters | None:
        candidates = [_merged(state, *pair) for pair in _cheapest_merges(state)[:tries]]
        if removals and state.size > 2:
            smallest = state.totals.counts.argmin()
            if state.earlier is None or state.earlier.counts[smallest] == 0:
                candidates.append(state.keep(np.arange(state.size) != smallest))
        return self._first_better(state, candidates, 0.0)

    def _split(self, state: Clusters) -> Clusters | None:
        splits = self._propose_splits(state)[: MOST_CLUSTERS - state.size]
        gainful = [split for split in splits if split[0] > 0]
        choices = [gainful] * (len(gainful) > 1) + [
            [split] for split in (gainful[:3] or splits[:1])
        ]
        return self._first_better(
            state, [_with_splits(state, choice) for choice in choices], self._rough
        )

    def _first_better(
        self, state: Clusters, candidates: list[Clusters], margin: float
    ) -> Clusters | None:
        for candidate in candidates:
            found = self._optimise(candidate, state.bound + margin)
            if found.bound > state.bound + margin and found.state.size != state.size:
                return self._optimise(found.state).state
        return None

    def _propose_splits(self, state: Clusters) -> list[tuple[float, int, ClusterStatistics]]:
        """For each cluster that can divide: the gain among its own rows, and its two halves."""
        responsibilities = np.empty((state.size, self._rows.weights.size))
        step(state, self._rows, learn=False, out=responsibilities)
        found = []
        for k in range(state.size):
            own = np.flatnonzero(responsibilities[k] > 0.02)
            own = own if own.size <= _SAMPLE else self._rng.choice(own, _SAMPLE, replace=False)
            if own.size > 1 or (own.size and state.earlier is not None):
                rows = self._rows.take(own)
                best = self._best_halves(
                    state.keep([k]), rows._replace(weights=rows.weights * responsibilities[k, own])
                )
                found += [] if best is None else [(best[0], k, best[1])]
        return sorted(found, key=lambda split: -split[0])

    def _best_halves(self, single: Clusters, rows: Rows) -> tuple[float, ClusterStatistics] | None:
        size = single.totals.counts[0]
        single = step(single, rows, learn=False)
        best = None
        for labels in self._divisions(
            _embed(single, rows), rows.weights, single.earlier is not None
        ):
            halves = _assign(single, rows, labels, 2, learn=False)
            found = maximise_bound(
                halves,
                rows,
                0.01,
                min(15, self._max_iter),
                self._progress,
                single.bound + 20,
                False,
            )
            if self._alive(found.state).all() and (best is None or found.bound > best.bound):
                best = found
                if found.bound > single.bound + 20:
                    break
        if best is None:
            return None
        totals, growth = best.state.totals, size / single.totals.counts[0]
        grown = ClusterStatistics(
            totals.counts * growth, [data * growth for data in totals.statistics]
        )
        return best.bound - single.bound, grown

    def _divisions(self, points: Matrix, weights: Matrix, has_earlier: bool) -> list[Integers]:
        """Ways to split a cluster: by distance; across the flattest direction, which suits parallel
        clusters; and outliers.
        """
        centred = points - weights @ points / weights.sum()
        _, singular_values, axes = np.linalg.svd(
            centred * np.sqrt(weights)[:, None], full_matrices=False
        )
        kept = singular_values > 1e-9 * singular_values[0]
        divisions: list[Array] = [k_means(centred, weights, 2, self._rng)]
        if kept.any():
            white = centred @ (axes[kept].T / singular_values[kept])
            radii = np.einsum("ij,ij->i", white, white)
            _, flattest = np.linalg.eigh((white * (weights * radii)[:, None]).T @ white)
            divisions += [white @ flattest[:, 0] > 0, radii > np.quantile(radii, 0.9)]
        if has_earlier:
            divisions = [
                np.ones(len(points)),
                *divisions,
                *(1 - labels for labels in divisions[:2]),
            ]
        return [np.asarray(labels, np.int64) for labels in divisions]


def _embed(state: Clusters, rows: Rows) -> Matrix:
    return np.hstack(
        [block.embed(part) for block, part in zip(state.blocks, rows.parts, strict=True)]
    )


def _assign(single: Clusters, rows: Rows, labels: Integers, count: int, learn: bool) -> Clusters:
    """One cluster cut into `count` by labels. The first keeps any memory."""
    earlier = None if single.earlier is None else single.earlier.placed([0], count)
    copies = replace(single, totals=single.totals[np.zeros(count, int)], earlier=earlier)
    return step(copies, rows, (labels == np.arange(count)[:, None]).astype(float), learn)


def _cheapest_merges(state: Clusters) -> list[tuple[int, int]]:
    """The pairs, by what joining them does to the evidence for each row of the smaller."""
    first, second = np.triu_indices(state.size, 1)
    if not first.size:
        return []
    apart, counts = state.log_evidences(state.totals), state.totals.counts
    change = (
        state.log_evidences(state.totals[first] + state.totals[second])
        - apart[first]
        - apart[second]
    )
    both = counts[first] + counts[second] + 1e-9
    change -= sum(counts[side] * np.log(counts[side] / both + 1e-300) for side in (first, second))
    order = np.argsort(-change)
    return list(zip(first[order].tolist(), second[order].tolist(), strict=True))


def _merged(state: Clusters, a: int, b: int) -> Clusters:
    def join(totals: ClusterStatistics) -> ClusterStatistics:
        return (totals + totals[[b]].placed([a], state.size))[np.arange(state.size) != b]

    return replace(
        state,
        totals=join(state.totals),
        earlier=None if state.earlier is None else join(state.earlier),
    )


def _with_splits(state: Clusters, splits: list[tuple[float, int, ClusterStatistics]]) -> Clusters:
    whole = state.keep(~np.isin(np.arange(state.size), [k for _, k, _ in splits]))
    totals, earlier = whole.totals, whole.earlier
    for _, k, halves in splits:
        totals = totals.beside(halves)
        if earlier is not None and state.earlier is not None:
            earlier = earlier.beside(state.earlier[[k]].placed([0], 2))
    return replace(state, totals=totals, earlier=earlier)
