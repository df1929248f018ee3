"""Sparse least squares in which each residual touches two blocks of unknowns."""

import math
from typing import NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array, Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel
from priorly.numerics.ordering import minimum_degree
from priorly.numerics.sparse_cholesky import SparseCholesky
from priorly.numerics.sparse_inverse import inverse_forms, selected_inverse

MOST_FACTOR_ENTRIES = 10**8


class Factored(NamedTuple):
    """`jitter` is the share that had to be added to JᵀJ's `diagonal` (n_blocks, width)."""

    values: Vector
    log_determinant: float
    diagonal: Matrix
    jitter: float


class PairedSystem:
    """The pattern of JᵀJ for `pairs` (n_pairs, 2) of distinct blocks, in an order with little fill.

    Jacobians are (n_pairs, n_rows, 2 width). Where `free` (n_blocks, width) is false, an unknown is
    held at zero.
    """

    def __init__(self, pairs: Integers, free: Array) -> None:
        count, width = free.shape
        self.pairs, self.free = pairs, free
        self.places = width * minimum_degree(pairs, count)[:, None] + np.arange(width)
        a, b = self.places[pairs[:, 0], :, None], self.places[pairs[:, 1], None, :]
        c, d = self.places[:, :, None], self.places[:, None, :]
        between, within = (np.maximum(a, b), np.minimum(a, b)), (np.maximum(c, d), np.minimum(c, d))
        rows, columns = (np.append(x, y) for x, y in zip(between, within, strict=True))
        self.pattern = SparseCholesky(free.size, rows, columns)
        if self.pattern.length > MOST_FACTOR_ENTRIES:
            raise PriorlyError(
                f"the graph is too tangled: its factor needs {self.pattern.length:,} entries, "
                f"and the limit is {MOST_FACTOR_ENTRIES:,}"
            )
        self._own, cross = self.pattern.locate(*within), self.pattern.locate(*between)
        self._slots = np.block(
            [[self._own[pairs[:, 0]], cross], [cross.mT, self._own[pairs[:, 1]]]]
        )

    def _held(self, pairs: Integers, jacobians: Array) -> Array:
        return jacobians * self.free[pairs].reshape(len(pairs), 1, jacobians.shape[2])

    def factor(self, jacobians: Array) -> Factored:
        """A singular matrix gets the least jitter that lets it be factored."""
        matrix, diagonal = np.zeros(self.pattern.length), self._own.diagonal(0, 1, 2)
        _add_squares(self._held(self.pairs, jacobians), self._slots, matrix)
        matrix[diagonal[~self.free]] = 1.0
        scales = matrix[diagonal]
        for jitter in (0.0, 1e-13, 1e-10, 1e-7, 1e-3, 1.0):
            values = matrix.copy()
            values[diagonal] += jitter * np.where(scales > 0, scales, 1.0)
            if math.isfinite(half := self.pattern.factor(values)):
                return Factored(values, 2 * half, scales, jitter)
        raise PriorlyError("the measurements differ too much in scale to be solved together")

    def solve(self, factored: Factored, jacobians: Array, residuals: Matrix) -> Matrix:
        """The x (n_blocks, width) that makes |residuals + J x| least."""
        gradients = np.einsum("nki,nk->ni", self._held(self.pairs, jacobians), residuals)
        x = floats(np.bincount(self.places[self.pairs].ravel(), gradients.ravel(), self.free.size))
        self.pattern.solve(factored.values, x[None])
        return -x[self.places]

    def draw(self, factored: Factored, count: int, rng: np.random.Generator) -> Array:
        """Draws from the Gaussian with precision JᵀJ, (count, n_blocks, width)."""
        x = rng.standard_normal((count, self.free.size))
        self.pattern.solve_transposed(factored.values, x)
        return x[:, self.places] * self.free

    def covariances(self, factored: Factored, jacobians: Array) -> tuple[Array, Array]:
        """The covariance of each block, and of each of the system's own pairs' J x."""
        inverse = selected_inverse(self.pattern, factored.values)
        held = self._held(self.pairs, jacobians)
        blocks = inverse[self._own] * (self.free[:, :, None] & self.free[:, None, :])
        return blocks, held @ inverse[self._slots] @ held.mT

    def projected_covariance(self, factored: Factored, blocks: Integers, jacobians: Array) -> Array:
        """The covariance of J x for any groups of `blocks` (n_groups, n_members)."""
        places = self.places[blocks].reshape(len(blocks), jacobians.shape[2])
        return inverse_forms(self.pattern, factored.values, places, self._held(blocks, jacobians))


@kernel(ordered=True)
def _add_squares(jacobians: Array, slots: Array, values: Vector) -> None:
    for pair in range(len(jacobians)):
        for i in range(jacobians.shape[2]):
            for j in range(i + 1):
                total = 0.0
                for k in range(jacobians.shape[1]):
                    total += jacobians[pair, k, i] * jacobians[pair, k, j]
                values[slots[pair, i, j]] += total
