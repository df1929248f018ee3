"""Triangular factors in place. SciPy's wrappers hold the GIL, so these call its LAPACK by address."""

import ctypes
import functools
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrs, dpstrf, dtrtrs

from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.compile.intrinsics import fortran_address


@functools.cache
def _routine(library: str, name: str, count: int) -> Any:
    address = fortran_address(library, name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(address)


def _whole(value: int) -> Any:
    return ctypes.byref(ctypes.c_int(value))


def _in_place(name: str, matrix: Matrix) -> Matrix:
    # To Fortran, a lower triangle in C's order is an upper one.
    matrix, status = floats(matrix), ctypes.c_int()
    if matrix.shape != (len(matrix), len(matrix)):
        raise ValueError(f"a matrix of shape {matrix.shape} is not square")
    size = _whole(len(matrix))
    _routine("lapack", name, 5)(b"U", size, matrix.ctypes.data, size, ctypes.byref(status))
    if status.value or not np.isfinite(matrix[-1, -1]):
        raise np.linalg.LinAlgError("the covariance is not positive definite")
    return matrix


def factor(matrix: Matrix) -> Matrix:
    """Overwrite the lower triangle with the Cholesky factor. The rest is left, and never read."""
    return _in_place("dpotrf", matrix)


def inverse_diagonal(root: Matrix) -> Vector:
    inverse = np.tril(root)
    size = _whole(len(root))
    _routine("lapack", "dtrtri", 6)(b"U", b"N", size, inverse.ctypes.data, size, _whole(0))
    return np.einsum("ij,ij->j", inverse, inverse)


def invert(root: Matrix) -> Matrix:
    """Overwrite a factor with the whole inverse of its matrix."""
    inverse = _in_place("dpotri", root)
    for start in range(0, len(inverse), 64):
        stop = start + 64
        corner = inverse[start:stop, start:stop]
        corner[:] = np.where(np.tri(len(corner), dtype=bool), corner, corner.T)
        inverse[start:stop, stop:] = inverse[stop:, start:stop].T
    return inverse


def solve(root: Matrix, values: Array) -> Array:
    return dpotrs(root.T, values)[0]


def whiten(root: Matrix, rows: Matrix) -> Matrix:
    """Overwrite each row v with root⁻¹ v."""
    root, rows = floats(root), floats(rows)
    if root.shape != (rows.shape[1],) * 2:
        raise ValueError(f"rows of shape {rows.shape} do not fit a factor of shape {root.shape}")
    size, one = _whole(len(root)), ctypes.byref(ctypes.c_double(1.0))
    arguments = size, _whole(len(rows)), one, root.ctypes.data, size, rows.ctypes.data, size
    _routine("blas", "dtrsm", 11)(b"L", b"U", b"T", b"N", *arguments)
    return rows


def unwhiten(root: Matrix, values: Vector) -> Vector:
    """root⁻ᵀ values."""
    return dtrtrs(root.T, values)[0]


def pivoted(matrix: Matrix, tolerance: float = -1.0) -> tuple[Matrix, Array]:
    """A factor (rank, n) of the matrix, which is lost, with the rows taken by greatest variance left.

    Gives the factor, of which only the upper triangle counts, and the order of its columns.
    """
    upper, order, rank, _ = dpstrf(matrix.T, tol=tolerance, overwrite_a=True)
    return upper[:rank], order - 1


def log_determinant(root: Matrix) -> float:
    return 2 * float(np.log(root.diagonal()).sum())
