"""Clusters so small that their statistics would give back the rows in them."""

from dataclasses import replace

import numpy as np

from priorly.models.mixture.engine import Clusters, ClusterStatistics
from priorly.models.privacy import FEWEST_ROWS
from priorly.numerics.arrays import Array, Vector

# Among fewer rows, as in an update row by row, a small cluster may be the start of a large one.
FEWEST_ROWS_TO_WITHHOLD = 20
_EMPTY = 0.05


def _rows_described(totals: ClusterStatistics) -> Vector:
    """How many rows each cluster's statistics are of."""
    counts = [np.reshape(own.count, (totals.counts.size, -1)) for own in totals.statistics]
    return np.hstack(counts).max(axis=1)


def revealing(totals: ClusterStatistics) -> Array:
    """A mask of the clusters whose statistics are of one or two rows."""
    rows = _rows_described(totals)
    return (rows > _EMPTY) & (rows.round() < FEWEST_ROWS)


def withheld(clusters: Clusters) -> Array:
    """A mask of the clusters that have rows, and no statistics of them."""
    return (clusters.totals.counts > _EMPTY) & (_rows_described(clusters.totals) == 0)


def withhold(clusters: Clusters) -> Clusters:
    """The same clusters and bound, but each `revealing` one keeps only its size.

    Its columns then follow the prior, which a maximum likelihood fit does not have.
    """
    small, counts = revealing(clusters.totals), clusters.totals.counts
    too_few = counts.sum() < FEWEST_ROWS_TO_WITHHOLD
    if too_few or clusters.shares.kind == "point" or small.all() or not small.any():
        return clusters
    kept = np.flatnonzero(~small)
    pairs = zip(clusters.blocks, clusters.totals[kept].statistics, strict=True)
    blocks, statistics = zip(*(block.rescaled_to(data) for block, data in pairs), strict=True)
    totals = ClusterStatistics(counts, [data.placed(kept, counts.size) for data in statistics])
    found = replace(clusters, blocks=list(blocks), totals=totals)
    return replace(found, entropy=found.entropy + clusters.bound - found.bound)
