"""Variational Bayes for a mixture of blocks.

The bound is the one right after the clusters' parameters are updated, where they integrate out:
the evidence of the soft statistics, plus the entropy of the memberships.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions.families import Statistics
from priorly.inference.optimise.ascent import Climb, ascend
from priorly.io.streaming.partitions import add
from priorly.models.mixture.blocks import Block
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
class Tally:
    """Each cluster's size, and its statistics in each block."""

    counts: Vector
    statistics: list[Statistics]

    @classmethod
    def empty(cls, blocks: list[Block], count: int) -> "Tally":
        return cls(np.zeros(count), [block.empty(count) for block in blocks])

    def __add__(self, other: "Tally") -> "Tally":
        pairs = zip(self.statistics, other.statistics, strict=True)
        return Tally(self.counts + other.counts, [a + b for a, b in pairs])

    def __getitem__(self, clusters: Any) -> "Tally":
        return Tally(self.counts[clusters], [part[clusters] for part in self.statistics])

    def placed(self, at: Any, count: int) -> "Tally":
        counts = np.zeros(count)
        counts[at] = self.counts
        return Tally(counts, [part.placed(at, count) for part in self.statistics])

    def beside(self, other: "Tally") -> "Tally":
        own, count = self.counts.size, self.counts.size + other.counts.size
        return self.placed(slice(own), count) + other.placed(slice(own, count), count)


@dataclass(frozen=True)
class Shares:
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

    def chances(self, counts: Vector) -> Vector:
        """Of a new row joining each cluster, and last of its starting a new one."""
        extra = self.concentration
        masses = np.append(
            counts + extra * (self.kind == "finite"), extra * (self.kind == "process")
        )
        return masses / masses.sum()


@dataclass(frozen=True, eq=False)
class Clusters:
    """`memory` is the part of `tally` from rows that are no longer at hand. `entropy` is that of
    all the memberships and missing values."""

    blocks: list[Block]
    shares: Shares
    tally: Tally
    memory: Tally | None = None
    entropy: float = 0.0

    @property
    def size(self) -> int:
        return self.tally.counts.size

    def log_evidences(self, tally: Tally) -> Vector:
        parts = zip(self.blocks, tally.statistics, strict=True)
        return np.sum([block.log_evidence(data) for block, data in parts], axis=0)

    @functools.cached_property
    def bound(self) -> float:
        own = self.log_evidences(self.tally).sum() + sum(b.log_hyperprior() for b in self.blocks)
        return float(own + self.shares.log_evidence(self.tally.counts) + self.entropy)

    def keep(self, clusters: Any) -> "Clusters":
        memory = None if self.memory is None else self.memory[clusters]
        return replace(self, tally=self.tally[clusters], memory=memory)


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
) -> tuple[Tally, float]:
    """The rows' statistics by cluster, and the entropy of their memberships."""
    parts = list(zip(state.blocks, state.tally.statistics, strict=True))
    expectations = [block.expectation(data) for block, data in parts]
    log_shares = state.shares.expected_logs(state.tally.counts)[:, None]

    def work(chunk: slice) -> tuple[Tally, float]:
        found = [own(part[chunk]) for own, part in zip(expectations, rows.parts, strict=True)]
        if given is None:
            logs = sum((values for values, _ in found), log_shares)
            logs -= logs.max(axis=0)
            # Far below rounding, and yet clear of the denormal numbers that slow arithmetic.
            members = np.exp(np.maximum(logs, -100.0, out=logs))
            mass = members.sum(axis=0)
            members /= mass
            entropy = (np.log(mass) - np.einsum("kn,kn->n", members, logs)) @ rows.weights[chunk]
        else:
            members, entropy = given[:, chunk], 0.0
        if out is not None:
            out[:, chunk] = members
        weighted = members * rows.weights[chunk]
        collected = [collect(weighted) for _, collect in found]
        tally = Tally(weighted.sum(axis=1), [data for data, _ in collected])
        return tally, entropy + sum(more for _, more in collected)

    return functools.reduce(add, map_threads(work, rows.chunks(state.size)))


def update(state: Clusters, tally: Tally, entropy: float, learn: bool = True) -> Clusters:
    tally, blocks = add(state.memory, tally), state.blocks
    if learn:
        blocks = [
            block.refit_prior(data) for block, data in zip(blocks, tally.statistics, strict=True)
        ]
    return replace(state, blocks=blocks, tally=tally, entropy=entropy)


def climb(
    state: Clusters,
    rows: Rows,
    tolerance: float,
    max_iter: int,
    progress: Progress,
    rival: float = -math.inf,
    learn: bool = True,
) -> Climb[Clusters]:
    def advance(current: Clusters) -> tuple[Clusters, float]:
        following = step(current, rows, learn=learn)
        return following, following.bound

    return ascend(advance, state, tolerance, max_iter, progress, rival)


def log_joint(blocks: list[Block], tally: Tally, chances: Vector, rows: Rows) -> Matrix:
    """The log of each cluster's chance times its predictive density, (n_clusters, n_rows)."""
    with np.errstate(divide="ignore"):
        log_chances = np.log(chances)[:, None]

    def work(chunk: slice) -> Matrix:
        parts = zip(blocks, tally.statistics, rows.parts, strict=True)
        return sum(
            (block.log_predictive(data, part[chunk]) for block, data, part in parts), log_chances
        )

    return np.hstack([np.empty((chances.size, 0)), *map_threads(work, rows.chunks(chances.size))])
