"""The fixed columns of a design, centred and scaled, in the forms that the engines multiply by."""

from typing import Any

import numpy as np

from priorly.numerics.arrays import Array, Matrix, Vector, floats, indices
from priorly.numerics.threads import map_threads, run_threads, slices

_BLOCK_ENTRIES = 2**16


class DenseColumns:
    """(given - centres) / units for the `chosen` columns, after a column of ones if asked for."""

    def __init__(
        self, given: Any, chosen: Array, centres: Vector, units: Vector, ones: bool
    ) -> None:
        self.count = chosen.size + ones
        self.lines = np.empty((self.count, given.shape[0]))
        """The columns as rows, so that loops over the data are contiguous."""
        self.lines[: int(ones)] = 1.0
        picked = slice(None) if chosen.size == given.shape[1] else chosen

        def fill(rows: slice) -> None:
            block = self.lines[int(ones) :, rows]
            np.subtract(given[rows][:, picked].T, centres[:, None], out=block)
            block *= 1 / units[:, None]

        run_threads(fill, self._blocks)

    @property
    def _blocks(self) -> list[slice]:
        return slices(self.lines.shape[1], max(2 * _BLOCK_ENTRIES // max(self.count, 1), 512))

    @property
    def entries(self) -> int:
        return self.lines.size

    def kernel_fields(self) -> tuple[Array, ...]:
        """Dense lines; then sparse row starts, columns, values and centres."""
        return self.lines, np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0), np.empty(0)

    def gram(self, weights: Vector) -> Matrix:
        """Xᵀ diag(weights) X, for weights that are not negative."""

        def multiply(rows: slice) -> Matrix:
            weighted = self.lines[:, rows] * np.sqrt(weights[rows])
            return weighted @ weighted.T

        return sum(map_threads(multiply, self._blocks), np.zeros((self.count, self.count)))

    def cross_gram(self, other: Any, weights: Vector) -> Matrix:
        """Xᵀ diag(weights) times other dense columns, for weights of either sign."""
        if other is self and weights.max() <= 0:
            return -self.gram(-weights)

        def multiply(rows: slice) -> Matrix:
            return (self.lines[:, rows] * weights[rows]) @ other.lines[:, rows].T

        return sum(map_threads(multiply, self._blocks), np.zeros((self.count, other.count)))

    def transposed_times(self, vectors: Matrix) -> Matrix:
        """Xᵀ times each row of `vectors`."""
        return vectors @ self.lines.T

    def times(self, coefficients: Array, rows: slice) -> Array:
        """The linear predictors (n_vectors, n_rows), in the precision of `coefficients`."""
        return coefficients @ self.lines[:, rows].astype(coefficients.dtype, copy=False)


class SparseColumns:
    """The same for a SciPy sparse matrix, whose centring is applied to products instead."""

    def __init__(
        self, given: Any, chosen: Array, centres: Vector, units: Vector, ones: bool
    ) -> None:
        from scipy import sparse

        scaled = given[:, chosen].multiply(1 / units)
        self._matrix = sparse.csr_array(
            sparse.hstack([np.ones((given.shape[0], int(ones))), scaled])
        )
        self._centres = np.append(np.zeros(int(ones)), centres / units)
        self.count = self._centres.size
        self.entries = 8 * self._matrix.nnz
        self.lines = np.empty((0, given.shape[0]))

    def kernel_fields(self) -> tuple[Array, ...]:
        matrix = self._matrix
        sparse = matrix.indptr.astype(np.int64), indices(matrix.indices), floats(matrix.data)
        return self.lines, *sparse, self._centres

    def gram(self, weights: Vector) -> Matrix:
        matrix, centres = self._matrix, self._centres
        shared = np.outer(matrix.T @ weights - 0.5 * weights.sum() * centres, centres)
        return (matrix.T @ matrix.multiply(weights[:, None])).toarray() - shared - shared.T

    def cross_gram(self, other: Any, weights: Vector) -> Matrix:
        if other is self:
            return self.gram(weights)
        # Each of the other's columns is dense once it is centred.
        blocks = (
            np.eye(some.stop - some.start, other.count, some.start)
            for some in slices(other.count, 16)
        )
        return np.vstack(
            [self.transposed_times(other.times(b, slice(None)) * weights) for b in blocks]
        ).T

    def transposed_times(self, vectors: Matrix) -> Matrix:
        return vectors @ self._matrix - np.outer(vectors.sum(axis=1), self._centres)

    def times(self, coefficients: Array, rows: slice) -> Array:
        products = (self._matrix[rows] @ coefficients.T).T - (coefficients @ self._centres)[:, None]
        return products.astype(coefficients.dtype, order="C")
