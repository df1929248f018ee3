"""Draws of effects whose levels depend on one another through a sparse precision R."""

import numpy as np

from priorly.models.regression.terms.precision import LevelPrecision
from priorly.numerics.arrays import Array, Matrix, integers
from priorly.numerics.sparse_cholesky import SparseCholesky
from priorly.numerics.threads import slices

_BLOCK_ENTRIES = 2**22


def correlate(pairs: Array, entries: Matrix, noise: Array) -> None:
    """Turn standard normals (n_draws, n_columns, n_levels) into draws with precision R, in place.

    Each draw has a row of `entries`: R's diagonal, and then its values at the pairs.
    """
    count = noise.shape[2]
    first, second = np.hstack([np.tile(np.arange(count), (2, 1)), integers(pairs).T])
    pattern = SparseCholesky.reordered(count, first, second)
    places = pattern.locate(first, second)
    for own, draws in zip(entries, noise, strict=True):
        values = np.zeros(pattern.length)
        values[places] = own
        pattern.factor(values)
        pattern.solve_transposed(values, draws)


def condition(precision: LevelPrecision, parameters: Matrix, known: Array, noise: Array) -> Array:
    """The last levels of R given the others: mean -R₂₂⁻¹ R₂₁ known, and precision R₂₂.

    `known` and `noise` are (n_draws, n_levels, n_columns), and `parameters` has φ in each draw.
    """
    n_known, n_new = known.shape[1], noise.shape[1]
    low, high = np.sort(integers(precision.pairs), axis=1).T
    within, across = low >= n_known, (low < n_known) & (high >= n_known)
    out, count = np.empty_like(noise), n_known + n_new
    for some in slices(len(noise), _BLOCK_ENTRIES // (count + low.size + n_new**2) + 1):
        entries = precision.entries(count, parameters[some])
        matrix = entries[:, n_known:count, None] * np.eye(n_new)
        matrix[:, high[within] - n_known, low[within] - n_known] = entries[:, count:][:, within]
        linear = np.zeros_like(noise[some])
        products = entries[:, count:][:, across, None] * known[some][:, low[across]]
        np.subtract.at(linear.swapaxes(0, 1), high[across] - n_known, products.swapaxes(0, 1))
        root = np.linalg.cholesky(matrix)
        out[some] = np.linalg.solve(root.mT, np.linalg.solve(root, linear) + noise[some])
    return out
