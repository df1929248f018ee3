"""Dense linear algebra for kernels, on matrices too small to be worth a call of LAPACK."""

import math

from priorly.numerics.arrays import Vector
from priorly.numerics.compile.jit import inner
from priorly.numerics.vector import dot


@inner
def cholesky_in_place(matrix: Vector, size: int) -> None:
    """Overwrite the lower triangle of a row-major matrix with its Cholesky factor.

    The result holds NaN unless the matrix is positive definite.
    """
    for i in range(size):
        row = matrix[i * size :]
        for j in range(i):
            other = matrix[j * size :]
            row[j] = (row[j] - dot(row[:j], other)) / other[j]
        row[i] = math.sqrt(row[i] - dot(row[:i], row))
