"""The SDs of a factor model's parameters with the scores integrated out, from Fisher's information.

The variational posterior takes the rows' scores as independent of the loadings, and so misses all
that moves both at once.
"""

from typing import NamedTuple

import numpy as np

from priorly.models.factor_analysis.engine import Factors
from priorly.numerics.arrays import Matrix, Vector

_DRAWS, _MOST_JOINT_COLUMNS = 200, 1000


class FisherErrors(NamedTuple):
    """SDs in standard units, the mean last; and the shape of each noise precision's gamma
    distribution.
    """

    loadings: Matrix
    shapes: Vector


def fisher_errors(state: Factors, rows: float) -> FisherErrors:
    """The SDs, with the loadings measured along the axes that make them orthogonal."""
    if state.point_estimate:
        return FisherErrors(0 * state.loadings, 1e12 * state.shapes)
    loadings, size, rank = state.loadings[:, :-1], len(state.loadings), state.rank
    counts = 1 / (state.loading_covariances[:, -1, -1] * state.precisions)
    rows = max(rows, counts.max())
    means = np.sqrt(state.loading_covariances[:, -1, -1] + np.square(loadings).sum(axis=1) / rows)
    if not rank:
        return FisherErrors(means[:, None], state.shapes)
    # In these units each column's noise has variance 1, as if every row had that column.
    units = np.sqrt(rows / (counts * state.precisions))[:, None]
    axes, lengths, turn = np.linalg.svd(loadings / units, full_matrices=False)
    lengths = np.maximum(lengths, rows**-0.25)
    totals, free = np.sqrt(1 + lengths**2), 1 - np.square(axes).sum(axis=1)
    # Where a column is known it has its whole weight, while the others have their missing values.
    kept = 1 / (free + (1 - free) * rows / counts)
    rng = np.random.default_rng(0)
    if state.shared:
        shapes = state.shapes * max(1 - rank * rows / counts.sum(), 0.01)
        noises = np.tile(rng.standard_normal((_DRAWS, 1)), size) / np.sqrt(shapes + 1)
    elif size > _MOST_JOINT_COLUMNS:
        shapes = counts / 2 * (free * kept) ** 2 + 1
        noises = rng.standard_normal((_DRAWS, size)) / np.sqrt(shapes)
    else:
        own = np.sqrt(counts) * kept
        information = np.square(np.eye(size) - axes @ axes.T) * np.outer(own, own)
        root = np.linalg.inv(np.linalg.cholesky(information / 2 + np.eye(size)))
        shapes, noises = 1 / np.square(root).sum(axis=0), rng.standard_normal((_DRAWS, size)) @ root
    squares = np.zeros(loadings.shape)
    for noise in noises:
        # The error of the covariance along the factors, and the loadings that would match it.
        white = rng.standard_normal((size, rank)) / np.sqrt(rows)
        within = axes.T @ white
        error = white * totals - noise[:, None] * axes
        inner = (within + within.T) * np.outer(totals, totals) / np.sqrt(2)
        inner -= (axes.T * noise) @ axes
        change = error - axes @ (axes.T @ error)
        change = change / lengths + axes @ (inner / np.add.outer(lengths, lengths))
        moved = loadings + units * (change @ turn)
        moved = moved @ np.linalg.eigh(moved.T @ moved)[1][:, ::-1]
        squares += np.square(moved * np.copysign(1, (moved * loadings).sum(axis=0)) - loadings)
    return FisherErrors(np.column_stack([np.sqrt(squares / _DRAWS), means]), shapes)
