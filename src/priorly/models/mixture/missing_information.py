"""Louis's (1982) correction of the clusters' posterior variances for memberships and missing values."""

from typing import NamedTuple

import numpy as np

from priorly.inference.approximate.missing_information import (
    dirichlet_jacobians,
    variance_inflation,
)
from priorly.models.mixture.blocks import ColumnBlock, Gradients
from priorly.models.mixture.engine import Clusters, ClusterStatistics, Rows, log_joint
from priorly.numerics.arrays import Array, Matrix

MOST_PARAMETERS = 2000
_MOST_WITH_CORRELATIONS = 800
_MOST_ROWS, _MOST_SCORES = 10_000, 3_000_000
_SURE = 0.999


class Scored(NamedTuple):
    """Each cluster's parameters are its share, then those of each block."""

    values: Array  # (n_clusters, n_rows, n_own), as in `Gradients`
    jacobians: Array  # (n_clusters, n_marginals, n_own)
    squares: Array  # (n_clusters, n_own, n_own): the expected outer products, summed over the rows


def plan(blocks: list[ColumnBlock], count: int, others: int, most: int) -> tuple[bool, int]:
    """Whether `most` parameters leave room for the clusters' correlations, and how many there are."""
    sizes = [count * (1 + sum(b.n_gradients(c) for b in blocks)) + others for c in (False, True)]
    return (True, sizes[1]) if sizes[1] <= most else (False, sizes[0])


def uninflated(blocks: list[ColumnBlock], totals: ClusterStatistics) -> Matrix:
    parts = zip(blocks, totals.statistics, strict=True)
    return np.ones((totals.counts.size, 1 + sum(len(b.marginals(data)) for b, data in parts)))


def score(
    blocks: list[ColumnBlock],
    totals: ClusterStatistics,
    rows: Rows,
    responsibilities: Matrix,
    growth: Array,
    correlated: bool,
) -> Scored:
    """`growth` is how many of each cluster's rows are stood for by one of those that were looked at."""
    from scipy.linalg import block_diag

    count, weighted = totals.counts.size, responsibilities * rows.weights
    found = []
    for block, data, part in zip(blocks, totals.statistics, rows.parts, strict=True):
        each = [
            block.gradients(data, part[at], weighted[:, at], correlated)
            for at in rows.chunks(count)
        ]
        values = np.concatenate([one.values for one in each], axis=1)
        found.append(
            Gradients(values, each[0].jacobians, np.sum([one.missing for one in each], axis=0))
        )
    own = np.broadcast_to((totals.counts[:, None, None] + 1) ** -0.5, (*responsibilities.shape, 1))
    values = np.concatenate([own, *(one.values for one in found)], axis=2)
    values *= np.sqrt(growth)[:, None, None]
    jacobians = np.array(
        [block_diag(np.zeros((0, 1)), *(f.jacobians[k] for f in found)) for k in range(count)]
    )
    missing = np.array([block_diag(0.0, *(f.missing[k] for f in found)) for k in range(count)])
    squares = values.mT * weighted[:, None, :] @ values + missing * growth[:, None, None]
    return Scored(values, jacobians, squares)


def cluster_inflation(state: Clusters, rows: Rows) -> Matrix:
    """The factor on the variance of each cluster's share, then of each of its marginals."""
    from scipy.linalg import block_diag

    blocks, totals, count = state.blocks, state.totals, state.size
    correlated, size = plan(blocks, count, 0, _MOST_WITH_CORRELATIONS)
    rng = np.random.default_rng(0)
    if size > MOST_PARAMETERS:
        return uninflated(blocks, totals)
    if rows.weights.size > _MOST_ROWS:
        rows = rows.take(rng.choice(rows.weights.size, _MOST_ROWS, replace=False))
    logs = log_joint(blocks, totals, totals.counts + 1e-9, rows)
    responsibilities = np.exp(logs - np.logaddexp.reduce(logs, axis=0))
    growth = (totals.counts + 1) / (responsibilities @ rows.weights + 1)
    incomplete = np.isnan(sum(part.sum(axis=1) for part in rows.parts))
    unsure = np.flatnonzero((responsibilities.max(axis=0) < _SURE) | incomplete)
    if not unsure.size:
        return uninflated(blocks, totals)
    if unsure.size * size > _MOST_SCORES:
        growth *= unsure.size / (_MOST_SCORES // size)
        unsure = rng.choice(unsure, _MOST_SCORES // size, replace=False)
    rows, responsibilities = rows.take(unsure), responsibilities[:, unsure]
    values, jacobians, squares = score(blocks, totals, rows, responsibilities, growth, correlated)
    means = np.hstack(values * (responsibilities * np.sqrt(rows.weights))[:, :, None])
    shares = np.zeros((count, size))
    shares[:, :: size // count] = dirichlet_jacobians(totals.counts + 1)
    found = variance_inflation(
        block_diag(*squares) - means.T @ means, np.vstack([shares, block_diag(*jacobians)])
    )
    return np.column_stack([found[:count], found[count:].reshape(count, -1)])
