"""Dense linear algebra for kernels, on matrices too small to be worth a call of LAPACK."""

import math

from priorly.numerics.arrays import Vector
from priorly.numerics.compile.jit import inner


@inner
def cholesky_in_place(matrix: Vector, size: int) -> None:
    """Overwrite the lower triangle of a row-major matrix with its Cholesky factor.

    The result holds NaN unless the matrix is positive definite.
    """
    for i in range(size):
        row = matrix[i * size :]
        for j in range(i + 1):
            other, known = matrix[j * size :], 0.0
            for k in range(j):
                known += row[k] * other[k]
            row[j] = math.sqrt(row[j] - known) if i == j else (row[j] - known) / other[j]
