"""Variational Bayes for the degree-corrected block model (Karrer and Newman, 2011).

The edges from i to j are Poisson, with mean (i's out-degree) (j's in-degree) / (all edges) times a
rate for their pair of groups. Rates have gamma priors, one within groups and one between, whose
parameters are learned; the groups' shares have a flat Dirichlet prior.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorly.numerics.arrays import Array, Indices, Integers, Matrix, Vector, floats, indices
from priorly.numerics.compile.jit import kernel
from priorly.numerics.special import special
from priorly.numerics.vector import add_scaled, copy, dot, exp, fill

_SHAPES = np.geomspace(0.1, 10, 9)
_NEGLIGIBLE = 1e-6


class Adjacency:
    """`sides` are the edges out of each node and, if directed, those into it."""

    def __init__(self, matrix: Any, directed: bool) -> None:
        self.matrix, self.directed = matrix, directed
        sides = [matrix, matrix.T.tocsr()] if directed else [matrix]
        self.activity = np.array([side.sum(axis=1) for side in sides]) / math.sqrt(matrix.nnz)
        self.starts = np.array(
            [side.indptr + at * matrix.nnz for at, side in enumerate(sides)], np.int64
        )
        self.neighbours = indices(np.concatenate([side.indices for side in sides]))
        self.half = 1.0 if directed else 0.5
        degrees = self.activity * math.sqrt(matrix.nnz)
        self.constant = float(special.xlogy(degrees, self.activity).sum())


@dataclass(frozen=True, eq=False)
class BlockStatistics:
    """Nodes in each group; edges and their exposure for each ordered pair of groups.

    An undirected edge counts in both directions.
    """

    sizes: Vector
    edges: Matrix
    exposures: Matrix
    half: float

    @classmethod
    def of(cls, adjacency: Adjacency, responsibilities: Matrix) -> "BlockStatistics":
        out, into = adjacency.activity[0], adjacency.activity[-1]
        exposures = (
            np.outer(out @ responsibilities, into @ responsibilities)
            - responsibilities.T * (out * into) @ responsibilities
        )
        edges = responsibilities.T @ (adjacency.matrix @ responsibilities)
        return cls(responsibilities.sum(axis=0), edges, np.maximum(exposures, 0.0), adjacency.half)

    @functools.cached_property
    def _by_rate(self) -> tuple[Matrix, Matrix]:
        own = 1 - (1 - self.half) * np.eye(self.sizes.size)
        return own * self.edges, own * self.exposures

    @functools.cached_property
    def _fitted_priors(self) -> tuple[Matrix, Matrix, float]:
        """The shape and rate of each pair's prior, and the evidence under them."""
        within = np.eye(self.sizes.size, dtype=bool)
        shapes, rates, total = np.ones(within.shape), np.ones(within.shape), 0.0
        for cells, weight in ((within, 1.0), (~within, self.half)):
            edges, exposures = (part[cells] for part in self._by_rate)
            mean = (
                np.mean((edges + 0.5) / (exposures + 0.5))
                if edges.size < 3
                else (edges.sum() + 0.5) / (exposures.sum() + 0.5)
            )
            values = log_evidence(_SHAPES[:, None], _SHAPES[:, None] / mean, edges, exposures).sum(
                axis=1
            )
            shapes[cells], rates[cells] = _SHAPES[values.argmax()], _SHAPES[values.argmax()] / mean
            total += weight * values.max()
            if within.size == 1:
                break
        return shapes, rates, total

    @property
    def prior(self) -> tuple[Matrix, Matrix]:
        return self._fitted_priors[:2]

    @property
    def posterior(self) -> tuple[Matrix, Matrix]:
        return self.prior[0] + self._by_rate[0], self.prior[1] + self._by_rate[1]

    @property
    def log_evidence(self) -> float:
        """The log probability of the edges and of the partition, whose groups have no names."""
        count, nodes = self.sizes.size, self.sizes.sum()
        partition = (
            special.gammaln(1 + self.sizes).sum() + math.lgamma(count) - math.lgamma(count + nodes)
        )
        return float(self._fitted_priors[2] + partition)


def log_evidence(shape: Any, rate: Any, edges: Any, exposure: Any) -> Array:
    own = special.gammaln(shape + edges) - (shape + edges) * np.log(rate + exposure)
    return own + shape * np.log(rate) - special.gammaln(shape)


@dataclass(frozen=True, eq=False)
class Groups:
    responsibilities: Matrix
    statistics: BlockStatistics
    bound: float

    @classmethod
    def of(
        cls, adjacency: Adjacency, responsibilities: Matrix, entropy: float | None = None
    ) -> "Groups":
        entropy = special.entr(responsibilities).sum() if entropy is None else entropy
        statistics = BlockStatistics.of(adjacency, responsibilities)
        return cls(
            responsibilities, statistics, statistics.log_evidence + entropy + adjacency.constant
        )

    @property
    def size(self) -> int:
        return self.responsibilities.shape[1]


def step(adjacency: Adjacency, state: Groups) -> tuple[Groups, float]:
    shapes, rates = state.statistics.posterior
    logs, means = special.digamma(shapes) - np.log(rates), shapes / rates
    sides = slice(len(adjacency.activity))
    # For each side, row s holds what a neighbour in group s says of a node's own group.
    by_neighbour, by_exposure = (floats(np.array([part.T, part])[sides]) for part in (logs, means))
    responsibilities, others = state.responsibilities.copy(), floats(adjacency.activity[::-1])
    given = (
        adjacency.starts,
        adjacency.neighbours,
        adjacency.activity,
        others,
        by_neighbour,
        by_exposure,
    )
    pressures = np.einsum("ds,dsr->dr", others @ responsibilities, by_exposure)
    scratch = np.empty((3, state.size))
    entropy = _sweep(
        *given, special.digamma(1 + state.statistics.sizes), pressures, responsibilities, scratch
    )
    following = Groups.of(adjacency, responsibilities, entropy)
    return following, following.bound


@kernel
def _sweep(
    starts: Array, neighbours: Indices, activity: Matrix, others: Matrix, by_neighbour: Array,
    by_exposure: Array, log_shares: Vector, pressures: Matrix, responsibilities: Matrix,
    scratch: Matrix,
) -> float:  # fmt: skip
    """Update each node in turn, and give the entropy. `pressures` are the edges that each group
    expects for a unit of activity."""
    logs, around = scratch[0], scratch[1]
    entropy = 0.0
    for node in range(responsibilities.shape[0]):
        own = responsibilities[node]
        copy(logs, log_shares)
        for side in range(starts.shape[0]):
            fill(around, 0.0)
            for edge in range(starts[side, node], starts[side, node + 1]):
                add_scaled(around, 1.0, responsibilities[neighbours[edge]])
            for group in range(own.size):
                if around[group]:
                    add_scaled(logs, around[group], by_neighbour[side, group])
                if own[group]:
                    add_scaled(
                        pressures[side], -others[side, node] * own[group], by_exposure[side, group]
                    )
            add_scaled(logs, -activity[side, node], pressures[side])
        peak, mass = -math.inf, 0.0
        for group in range(own.size):
            peak = logs[group] if logs[group] > peak else peak
        for group in range(own.size):
            weight = exp(logs[group] - peak)
            own[group] = weight if weight > _NEGLIGIBLE else 0.0
        # A loop of its own: beside the stores, its rounding would depend on arrays' addresses.
        for group in range(own.size):
            mass += own[group]
        for group in range(own.size):
            own[group] /= mass
        entropy += peak + math.log(mass) - dot(own, logs)
        for side in range(starts.shape[0]):
            for group in range(own.size):
                if own[group]:
                    add_scaled(
                        pressures[side], others[side, node] * own[group], by_exposure[side, group]
                    )
    return entropy


def merge_gains(statistics: BlockStatistics) -> tuple[Integers, Integers, Vector]:
    """Each group with a few that connect much as it does, and the evidence gained by joining them."""
    count, (shapes, rates) = statistics.sizes.size, statistics.prior
    profiles = np.sqrt(np.hstack([statistics.edges, statistics.edges.T]) + 1e-9)
    profiles /= np.linalg.norm(profiles, axis=1, keepdims=True)
    nearest = np.argsort(-(profiles @ profiles.T - 9 * np.eye(count)), axis=1)[
        :, : min(4, count - 1)
    ]
    ends = np.sort([np.repeat(np.arange(count), nearest.shape[1]), nearest.ravel()], axis=0)
    a, b = np.divmod(np.unique(ends[0] * count + ends[1]), count)
    cells = log_evidence(shapes, rates, *statistics._by_rate) * np.where(
        np.eye(count), 1.0, statistics.half
    )
    elsewhere = (np.arange(count) != a[:, None]) & (np.arange(count) != b[:, None])
    gains = -(cells[a, a] + cells[b, b] + cells[a, b] + cells[b, a])
    for edges, exposures, old in (
        (statistics.edges, statistics.exposures, cells),
        (statistics.edges.T, statistics.exposures.T, cells.T),
    ):
        joined = log_evidence(
            shapes[0, 1], rates[0, 1], edges[a] + edges[b], exposures[a] + exposures[b]
        )
        gains += ((statistics.half * joined - old[a] - old[b]) * elsewhere).sum(axis=1)
    inside = (
        statistics.half * (m[a, a] + m[b, b] + m[a, b] + m[b, a])
        for m in (statistics.edges, statistics.exposures)
    )
    sizes = special.gammaln(
        1
        + np.array(
            [statistics.sizes[a] + statistics.sizes[b], statistics.sizes[a], statistics.sizes[b]]
        )
    )
    gains += log_evidence(shapes[0, 0], rates[0, 0], *inside) + sizes[0] - sizes[1] - sizes[2]
    return a, b, gains + math.log((count + statistics.sizes.sum() - 1) / (count - 1))
