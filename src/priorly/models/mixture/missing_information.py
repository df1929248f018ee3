"""How much the doubt about each row's cluster, and about its gaps, widens the clusters' posterior."""

from typing import NamedTuple

import numpy as np

from priorly.inference.approximate.missing_information import share_readouts, widening
from priorly.models.mixture.blocks import Block, Slopes
from priorly.models.mixture.engine import Clusters, Rows, Tally, log_joint
from priorly.numerics.arrays import Array, Matrix

MOST_PARAMETERS = 2000
_MOST_WITH_CORRELATIONS = 800
_MOST_ROWS, _MOST_SCORES = 10_000, 3_000_000
_SURE = 0.999


class Scored(NamedTuple):
    """Each cluster's parameters are its share, then those of each block."""

    values: Array  # (n_clusters, n_rows, n_own), as in `Slopes`
    readouts: Array  # (n_clusters, n_marginals, n_own)
    squares: Array  # (n_clusters, n_own, n_own): the expected outer products, summed over the rows


def plan(blocks: list[Block], count: int, others: int, most: int) -> tuple[bool, int]:
    """Whether `most` parameters leave room for the clusters' correlations, and how many there are."""
    sizes = [count * (1 + sum(b.n_slopes(c) for b in blocks)) + others for c in (False, True)]
    return (True, sizes[1]) if sizes[1] <= most else (False, sizes[0])


def unwidened(blocks: list[Block], tally: Tally) -> Matrix:
    parts = zip(blocks, tally.statistics, strict=True)
    return np.ones((tally.counts.size, 1 + sum(len(b.marginals(data)) for b, data in parts)))


def score(
    blocks: list[Block], tally: Tally, rows: Rows, members: Matrix, growth: Array, correlated: bool
) -> Scored:
    """`growth` is how many of each cluster's rows are stood for by one of those that were looked at."""
    from scipy.linalg import block_diag

    count, weighted = tally.counts.size, members * rows.weights
    found = []
    for block, data, part in zip(blocks, tally.statistics, rows.parts, strict=True):
        each = [
            block.slopes(data, part[at], weighted[:, at], correlated) for at in rows.chunks(count)
        ]
        values = np.concatenate([one.values for one in each], axis=1)
        found.append(Slopes(values, each[0].readouts, np.sum([one.gaps for one in each], axis=0)))
    own = np.broadcast_to((tally.counts[:, None, None] + 1) ** -0.5, (*members.shape, 1))
    values = np.concatenate([own, *(one.values for one in found)], axis=2)
    values *= np.sqrt(growth)[:, None, None]
    readouts = np.array(
        [block_diag(np.zeros((0, 1)), *(f.readouts[k] for f in found)) for k in range(count)]
    )
    gaps = np.array([block_diag(0.0, *(f.gaps[k] for f in found)) for k in range(count)])
    squares = values.mT * weighted[:, None, :] @ values + gaps * growth[:, None, None]
    return Scored(values, readouts, squares)


def cluster_widening(state: Clusters, rows: Rows) -> Matrix:
    """The factor on the variance of each cluster's share, then of each of its marginals."""
    from scipy.linalg import block_diag

    blocks, tally, count = state.blocks, state.tally, state.size
    correlated, size = plan(blocks, count, 0, _MOST_WITH_CORRELATIONS)
    rng = np.random.default_rng(0)
    if size > MOST_PARAMETERS:
        return unwidened(blocks, tally)
    if rows.weights.size > _MOST_ROWS:
        rows = rows.take(rng.choice(rows.weights.size, _MOST_ROWS, replace=False))
    logs = log_joint(blocks, tally, tally.counts + 1e-9, rows)
    members = np.exp(logs - np.logaddexp.reduce(logs, axis=0))
    growth = (tally.counts + 1) / (members @ rows.weights + 1)
    gappy = np.isnan(sum(part.sum(axis=1) for part in rows.parts))
    unsure = np.flatnonzero((members.max(axis=0) < _SURE) | gappy)
    if not unsure.size:
        return unwidened(blocks, tally)
    if unsure.size * size > _MOST_SCORES:
        growth *= unsure.size / (_MOST_SCORES // size)
        unsure = rng.choice(unsure, _MOST_SCORES // size, replace=False)
    rows, members = rows.take(unsure), members[:, unsure]
    values, readouts, squares = score(blocks, tally, rows, members, growth, correlated)
    means = np.hstack(values * (members * np.sqrt(rows.weights))[:, :, None])
    shares = np.zeros((count, size))
    shares[:, :: size // count] = share_readouts(tally.counts + 1)
    found = widening(
        block_diag(*squares) - means.T @ means, np.vstack([shares, block_diag(*readouts)])
    )
    return np.column_stack([found[:count], found[count:].reshape(count, -1)])
