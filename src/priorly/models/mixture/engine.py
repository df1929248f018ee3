"""Variational Bayes for a mixture of blocks, with stick-breaking weights (Blei and Jordan, 2006).

The bound is the one right after the clusters' parameters are updated, where they integrate out:
the evidence of the soft statistics, plus the entropy of the memberships.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions.families import Statistics
from priorly.inference.optimise.ascent import AscentResult, ascend
from priorly.io.streaming.partitions import add
from priorly.models.mixture.blocks import ColumnBlock
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.special import special
from priorly.numerics.threads import map_threads, slices
from priorly.progress import Progress

_CHUNK_ENTRIES = 2**17


class Rows(NamedTuple):
    """The columns of each block, and each row's weight."""

    parts: list[Matrix]
    weights: Vector

    def take(self, rows: Any) -> "Rows":
        return Rows([part[rows] for part in self.parts], self.weights[rows])

    def chunks(self, clusters: int) -> list[slice]:
        width = sum(part.shape[1] for part in self.parts) + 2
        return slices(self.weights.size, max(_CHUNK_ENTRIES // (clusters * width), 256))


@dataclass(frozen=True, eq=False)
class ClusterStatistics:
    """Each cluster's size, and its statistics in each block."""

    counts: Vector
    statistics: list[Statistics]

    @classmethod
    def empty(cls, blocks: list[ColumnBlock], count: int) -> "ClusterStatistics":
        return cls(np.zeros(count), [block.empty(count) for block in blocks])

    def __add__(self, other: "ClusterStatistics") -> "ClusterStatistics":
        pairs = zip(self.statistics, other.statistics, strict=True)
        return ClusterStatistics(self.counts + other.counts, [a + b for a, b in pairs])

    def __getitem__(self, clusters: Any) -> "ClusterStatistics":
        return ClusterStatistics(
            self.counts[clusters], [part[clusters] for part in self.statistics]
        )

    def placed(self, at: Any, count: int) -> "ClusterStatistics":
        counts = np.zeros(count)
        counts[at] = self.counts
        return ClusterStatistics(counts, [part.placed(at, count) for part in self.statistics])

    def beside(self, other: "ClusterStatistics") -> "ClusterStatistics":
        own, count = self.counts.size, self.counts.size + other.counts.size
        return self.placed(slice(own), count) + other.placed(slice(own, count), count)


@dataclass(frozen=True)
class WeightPrior:
    """The prior on the clusters' shares: "process" (Dirichlet process), "finite" (symmetric
    Dirichlet) or "point" (maximum likelihood, at `penalty` nats a cluster)."""

    kind: str
    concentration: float = 1.0
    penalty: float = 0.0

    def _sticks(self, counts: Vector) -> tuple[Array, Vector, Vector]:
        """The bound is tightest with the largest cluster on the first stick."""
        order = np.argsort(-counts, kind="stable")
        later = np.maximum(counts.sum() - np.cumsum(counts[order]), 0.0)
        return order, 1 + counts[order], self.concentration + later

    def log_evidence(self, counts: Vector) -> float:
        if self.kind == "point":
            return float(
                special.xlogy(counts, counts / counts.sum()).sum() - self.penalty * counts.size
            )
        alpha = self.concentration
        if self.kind == "finite":
            own = special.gammaln(alpha + counts).sum() - counts.size * math.lgamma(alpha)
            return float(
                own
                + math.lgamma(alpha * counts.size)
                - math.lgamma(alpha * counts.size + counts.sum())
            )
        return float((special.betaln(*self._sticks(counts)[1:]) + math.log(alpha)).sum())

    def expected_logs(self, counts: Vector) -> Vector:
        if self.kind == "point":
            return np.log(counts + 1e-300)
        if self.kind == "finite":
            return special.digamma(self.concentration + counts)
        order, own, later = self._sticks(counts)
        both = special.digamma(own + later)
        passed = special.digamma(later) - both
        logs = np.empty(counts.size)
        logs[order] = special.digamma(own) - both + np.cumsum(passed) - passed
        return logs

    def probabilities(self, counts: Vector) -> Vector:
        """The probability of a new row joining each cluster, and last of its starting a new one."""
        extra = self.concentration
        masses = np.append(
            counts + extra * (self.kind == "finite"), extra * (self.kind == "process")
        )
        return masses / masses.sum()


@dataclass(frozen=True, eq=False)
class Clusters:
    """`earlier` is the part of `totals` from rows that are no longer at hand. `entropy` is that of
    all the memberships and missing values."""

    blocks: list[ColumnBlock]
    shares: WeightPrior
    totals: ClusterStatistics
    earlier: ClusterStatistics | None = None
    entropy: float = 0.0

    @property
    def size(self) -> int:
        return self.totals.counts.size

    def log_evidences(self, totals: ClusterStatistics) -> Vector:
        parts = zip(self.blocks, totals.statistics, strict=True)
        return np.sum([block.log_evidence(data) for block, data in parts], axis=0)

    @functools.cached_property
    def bound(self) -> float:
        own = self.log_evidences(self.totals).sum() + sum(b.log_hyperprior() for b in self.blocks)
        return float(own + self.shares.log_evidence(self.totals.counts) + self.entropy)

    def keep(self, clusters: Any) -> "Clusters":
        earlier = None if self.earlier is None else self.earlier[clusters]
        return replace(self, totals=self.totals[clusters], earlier=earlier)


def step(
    state: Clusters,
    rows: Rows,
    given: Matrix | None = None,
    learn: bool = True,
    out: Matrix | None = None,
) -> Clusters:
    """Update the memberships, or take those `given`, then the clusters. `out` gets the memberships."""
    return update(state, *expect(state, rows, given, out), learn)


def expect(
    state: Clusters, rows: Rows, given: Matrix | None = None, out: Matrix | None = None
) -> tuple[ClusterStatistics, float]:
    """The rows' statistics by cluster, and the entropy of their memberships."""
    parts = list(zip(state.blocks, state.totals.statistics, strict=True))
    expectations = [block.expectation(data) for block, data in parts]
    log_shares = state.shares.expected_logs(state.totals.counts)[:, None]

    def work(chunk: slice) -> tuple[ClusterStatistics, float]:
        found = [own(part[chunk]) for own, part in zip(expectations, rows.parts, strict=True)]
        if given is None:
            logs = sum((values for values, _ in found), log_shares)
            logs -= logs.max(axis=0)
            # Far below rounding, and yet clear of the denormal numbers that slow arithmetic.
            responsibilities = np.exp(np.maximum(logs, -100.0, out=logs))
            mass = responsibilities.sum(axis=0)
            responsibilities /= mass
            entropy = (np.log(mass) - np.einsum("kn,kn->n", responsibilities, logs)) @ rows.weights[
                chunk
            ]
        else:
            responsibilities, entropy = given[:, chunk], 0.0
        if out is not None:
            out[:, chunk] = responsibilities
        weighted = responsibilities * rows.weights[chunk]
        collected = [collect(weighted) for _, collect in found]
        totals = ClusterStatistics(weighted.sum(axis=1), [data for data, _ in collected])
        return totals, entropy + sum(more for _, more in collected)

    return functools.reduce(add, map_threads(work, rows.chunks(state.size)))


def update(
    state: Clusters, totals: ClusterStatistics, entropy: float, learn: bool = True
) -> Clusters:
    totals, blocks = add(state.earlier, totals), state.blocks
    if learn:
        blocks = [
            block.refit_prior(data) for block, data in zip(blocks, totals.statistics, strict=True)
        ]
    return replace(state, blocks=blocks, totals=totals, entropy=entropy)


def maximise_bound(
    state: Clusters,
    rows: Rows,
    tolerance: float,
    max_iter: int,
    progress: Progress,
    bound_to_beat: float = -math.inf,
    learn: bool = True,
) -> AscentResult[Clusters]:
    def advance(current: Clusters) -> tuple[Clusters, float]:
        following = step(current, rows, learn=learn)
        return following, following.bound

    return ascend(advance, state, tolerance, max_iter, progress, bound_to_beat)


def log_joint(
    blocks: list[ColumnBlock], totals: ClusterStatistics, probabilities: Vector, rows: Rows
) -> Matrix:
    """The log of each cluster's probability times its predictive density, (n_clusters, n_rows)."""
    with np.errstate(divide="ignore"):
        log_probabilities = np.log(probabilities)[:, None]

    def work(chunk: slice) -> Matrix:
        parts = zip(blocks, totals.statistics, rows.parts, strict=True)
        return sum(
            (block.log_predictive(data, part[chunk]) for block, data, part in parts),
            log_probabilities,
        )

    return np.hstack(
        [np.empty((probabilities.size, 0)), *map_threads(work, rows.chunks(probabilities.size))]
    )
