"""Products with a matrix as it lies in memory, in double precision, and without a copy of it."""

import numpy as np

from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel
from priorly.numerics.threads import map_threads, run_threads, slices

_PIECE_ENTRIES = 2**21
_GATHER_COST = 24


def times(matrix: Array, values: Vector) -> Vector:
    """matrix @ values. It reads only the columns that matter, if they are few."""
    values = floats(values)
    if values.shape != matrix.shape[1:]:
        raise ValueError(f"{values.shape} values do not fit a matrix of shape {matrix.shape}")
    if _GATHER_COST * np.count_nonzero(values) < values.size:
        used = np.flatnonzero(values)
        return np.vecdot(matrix[:, used], values[used])
    by_column = matrix.flags.f_contiguous and not matrix.flags.c_contiguous
    lines = (matrix.T if by_column else matrix).view()
    lines.flags.writeable = False
    pieces = slices(len(lines), max(_PIECE_ENTRIES // lines.shape[1], 64))
    out = np.zeros(len(matrix))
    if not by_column:
        run_threads(lambda part: _dot_lines(lines[part], values, out[part]), pieces)
        return out

    def add(part: slice) -> Vector:
        total = np.zeros(len(matrix))
        _add_lines(lines[part], values[part], total)
        return total

    return sum(map_threads(add, pieces), out)


def moments(matrix: Array, weights: Vector) -> tuple[Vector, Vector]:
    """Each column's weighted mean and centred sum of squares."""
    origin = floats(matrix[weights.argmax()])
    by_column = matrix.flags.f_contiguous and not matrix.flags.c_contiguous
    lines, weights = (matrix.T if by_column else matrix).view(), floats(weights)
    lines.flags.writeable = False

    def add(part: slice) -> Matrix:
        sums = np.zeros((2, origin.size))
        if by_column:
            _column_moments(lines[part], weights, origin[part], sums[0, part], sums[1, part])
        else:
            _row_moments(lines[part], weights[part], origin, sums[0], sums[1])
        return sums

    pieces = slices(len(lines), max(8 * _PIECE_ENTRIES // lines.shape[1], 64))
    # Measured from one of its own values, a column's sums do not cancel.
    first, second = sum(map_threads(add, pieces), np.zeros((2, origin.size)))
    shift = first / weights.sum()
    return origin + shift, np.maximum(second - first * shift, 0.0)


@kernel
def _dot_lines(lines: Array, values: Vector, out: Vector) -> None:
    for i in range(out.size):
        line, total = lines[i], 0.0
        for j in range(values.size):
            total += line[j] * values[j]
        out[i] = total


@kernel
def _add_lines(lines: Array, factors: Vector, out: Vector) -> None:
    for i in range(factors.size):
        line, factor = lines[i], factors[i]
        if factor != 0.0:
            for j in range(out.size):
                out[j] += factor * line[j]


@kernel
def _row_moments(
    rows: Array, weights: Vector, origin: Vector, sums: Vector, squares: Vector
) -> None:
    for i in range(weights.size):
        row, weight = rows[i], weights[i]
        for j in range(origin.size):
            apart = row[j] - origin[j]
            sums[j] += weight * apart
            squares[j] += weight * apart * apart


@kernel
def _column_moments(
    columns: Array, weights: Vector, origin: Vector, sums: Vector, squares: Vector
) -> None:
    for j in range(origin.size):
        column, start, first, second = columns[j], origin[j], 0.0, 0.0
        for i in range(weights.size):
            apart = column[i] - start
            first += weights[i] * apart
            second += weights[i] * apart * apart
        sums[j], squares[j] = first, second
