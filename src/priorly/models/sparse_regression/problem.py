"""A linear model as the sparse engines see it: cross-products of standardised columns.

The intercept and the covariates that always stay in are integrated out first.
"""

import math

import numpy as np

from priorly.errors import PriorlyError
from priorly.models.sparse_regression.products import moments, times
from priorly.numerics.arrays import Array, Integers, Matrix, Vector
from priorly.numerics.threads import slices

_MOST_ROOT_ENTRIES = 2e7
# In the units of the response, the least SD of the noise is 1e-4.
_MOST_WHOLE_COLUMNS = 3000
_LEAST_NOISE = 1e-8


class Problem:
    """`products` is Xᵀy, `total` yᵀy and `diagonal` that of XᵀX, which is 0 for a column left out.

    A coefficient times `factors` is one on the column as given. `noise` is its variance, if known.
    """

    diagonal: Vector
    products: Vector
    factors: Vector
    total: float
    dof: float
    noise: float | None

    def gram(self, coefficients: Vector) -> Vector:
        """XᵀX times the coefficients."""
        raise NotImplementedError

    def correlations(self, columns: Integers) -> Matrix:
        raise NotImplementedError

    def root(self) -> tuple[Matrix, Vector]:
        """Short columns, one to a row, and a response with the same cross-products."""
        raise NotImplementedError

    def best_noise(self, residual_squares: float) -> float:
        """The variance of the noise that best explains an expected sum of squared residuals."""
        if self.noise is not None:
            return self.noise
        return (max(residual_squares, 0.0) + self.least_residual_squares) / max(self.dof, 1.0)

    @property
    def least_residual_squares(self) -> float:
        """A floor on the residual sum of squares. With no residual, the noise is as large as the
        response.
        """
        return 0.0 if self.noise else _LEAST_NOISE * self.dof if self.dof >= 1 else 1.0

    def log_likelihood(self, residual_squares: float, noise: float) -> float:
        normaliser = max(self.dof, 1.0) * math.log(2 * math.pi * noise)
        return -0.5 * (normaliser + (residual_squares + self.least_residual_squares) / noise)

    def _root_of(self, gram: Matrix) -> tuple[Matrix, Vector]:
        values, vectors = np.linalg.eigh(gram)
        kept = values > 1e-12 * values.max()
        sizes = np.sqrt(values[kept])
        return vectors[:, kept] * sizes, self.products @ vectors[:, kept] / sizes

    def _check_root(self, rank: int) -> None:
        if rank * self.diagonal.size > _MOST_ROOT_ENTRIES:
            raise PriorlyError(
                f"the horseshoe takes at most {_MOST_ROOT_ENTRIES:,.0f} columns times rows (or "
                "columns squared, if less); use prior='spike-and-slab'"
            )


class Columns:
    """A matrix, which is never copied, with its columns' means and SDs and the covariates."""

    def __init__(self, matrix: Array, weights: Vector, kept: Integers) -> None:
        self.matrix, self.weights, self.kept = matrix, weights, kept
        self.centres, self.squares = moments(matrix, weights)
        sds = np.sqrt(self.squares / weights.sum())
        varies = sds > 1e-13 * np.abs(self.centres)
        self.factors = np.divide(1.0, sds, out=np.zeros(sds.size), where=varies)
        self.covariates = np.column_stack([np.ones(len(matrix)), self.take(kept)])

    def take(self, columns: Array | slice, rows: slice = slice(None)) -> Matrix:
        return (self.matrix[rows, columns] - self.centres[columns]) * self.factors[columns]

    def times(self, coefficients: Vector) -> Vector:
        raw = coefficients * self.factors
        return times(self.matrix, raw) - self.centres @ raw

    def transposed_times(self, values: Vector) -> Vector:
        return (times(self.matrix.T, values) - self.centres * values.sum()) * self.factors


class RowProblem(Problem):
    """From rows. `precisions` replace the columns' own weights, and then the noise is known to be 1."""

    def __init__(
        self, columns: Columns, response: Vector, precisions: Vector | None = None
    ) -> None:
        self.columns, self.response, self.factors = columns, response, columns.factors
        weights = self.weights = columns.weights if precisions is None else precisions
        self.noise = None if precisions is None else 1.0
        covariates, count = columns.covariates, columns.covariates.shape[1]
        ridge = np.r_[0.0, np.full(count - 1, 1e-8 if precisions is None else 2.5**-2)]
        precision = covariates.T @ (weights[:, None] * covariates) + np.diag(ridge)
        self.whitener = np.linalg.inv(np.linalg.cholesky(precision))
        self.basis = covariates @ self.whitener.T
        squares = columns.squares
        self.loadings = np.zeros((count, squares.size))
        if precisions is not None:
            centres, squares = moments(columns.matrix, weights)
            squares = squares + weights.sum() * (centres - columns.centres) ** 2
        for at in range(precisions is None, count):
            self.loadings[at] = columns.transposed_times(weights * self.basis[:, at])
        whole = squares * self.factors**2
        left = whole - np.square(self.loadings).sum(axis=0)
        self.diagonal = np.where(left > 1e-7 * whole, left, 0.0)
        self.diagonal[columns.kept] = 0.0
        residual = self._weighted_residual(response)
        self.products = columns.transposed_times(residual) * (self.diagonal > 0)
        self.total, self.dof = float(response @ residual), float(columns.weights.sum() - count)

    def _weighted_residual(self, values: Vector) -> Vector:
        return self.weights * (values - self.basis @ ((self.weights * values) @ self.basis))

    _passes, _whole = 0, None

    def gram(self, coefficients: Vector) -> Vector:
        """A long search of a tall table soon costs more in passes than the whole matrix does."""
        size, self._passes = self.diagonal.size, self._passes + 1
        tall = size <= min(self.weights.size // 2, _MOST_WHOLE_COLUMNS)
        if self._whole is None and tall and self._passes > 10 + size // 8:
            self._whole = self._cross(slice(None))
        if self._whole is not None:
            return self._whole @ coefficients
        fitted = self.columns.times(coefficients)
        return self.columns.transposed_times(self._weighted_residual(fitted)) * (self.diagonal > 0)

    def covariate_means(self, coefficients: Array) -> Array:
        """The posterior means of the intercept and the covariates, given the other coefficients or
        rows of them.
        """
        own = (self.weights * self.response) @ self.basis
        return (own - coefficients @ self.loadings.T) @ self.whitener

    def _projected(self, columns: Array | slice, rows: slice = slice(None)) -> Matrix:
        left = self.columns.take(columns, rows) - self.basis[rows] @ self.loadings[:, columns]
        return left * np.sqrt(self.weights[rows])[:, None] * (self.diagonal[columns] > 0)

    def _cross(self, columns: Array | slice) -> Matrix:
        count = self.diagonal[columns].size
        chunks = (self._projected(columns, k) for k in slices(self.weights.size, 2**21 // count))
        return sum((chunk.T @ chunk for chunk in chunks), np.zeros((count, count)))

    def correlations(self, columns: Integers) -> Matrix:
        return _normalised(self._cross(columns))

    def root(self) -> tuple[Matrix, Vector]:
        self._check_root(min(self.weights.size, self.diagonal.size))
        if self.weights.size > self.diagonal.size:
            return self._root_of(self._cross(slice(None)))
        roots = np.sqrt(np.where(self.weights > 0, self.weights, 1.0))
        return self._projected(slice(None)).T, self._weighted_residual(self.response) / roots


class GramProblem(Problem):
    """A problem from XᵀX, Xᵀy and yᵀy of centred columns, in the response's standard units."""

    def __init__(
        self, gram: Matrix, products: Vector, total: float, count: float, noise: float | None
    ) -> None:
        self._gram, squares = gram, gram.diagonal().astype(float)
        self.factors = np.sqrt(np.divide(count, squares, out=0 * squares, where=squares > 0))
        self.diagonal, self.products = np.where(squares > 0, count, 0.0), products * self.factors
        self.total, self.dof, self.noise = total, count - 1, noise

    def gram(self, coefficients: Vector) -> Vector:
        # By symmetry, whichever way round reads whole lines and can skip those with no effect.
        by_column = self._gram.T if self._gram.flags.c_contiguous else self._gram
        return times(by_column, coefficients * self.factors) * self.factors

    def correlations(self, columns: Integers) -> Matrix:
        return _normalised(self._gram[np.ix_(columns, columns)])

    def root(self) -> tuple[Matrix, Vector]:
        self._check_root(self.diagonal.size)
        return self._root_of(self._gram * np.outer(self.factors, self.factors))


def _normalised(gram: Matrix) -> Matrix:
    sizes = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    return gram / np.outer(sizes, sizes)
