"""The sparse Cholesky factor Q = L Lᵀ, for matrices of one pattern and ever new values.

The matrix is cut in three, in the order of elimination:

- the *head*, whose columns stay sparse, and are kept as a unit triangle and a diagonal;
- the *tail*, a trailing square that fill makes dense, factored by LAPACK when it is large;
- the *border*, the last rows of the tail, which are dense all the way across the head too.

A matrix and its factor share one flat array of values: diagonal, sparse entries, border, tail.
Under a fill-reducing order P, "L" stands for Pᵀ L P, so callers' vectors keep their own order.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from priorly.numerics.arrays import Array, Indices, Integers, Matrix, Vector, indices
from priorly.numerics.compile.intrinsics import call_fortran, fortran_address
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.compile.records import INTEGERS, VECTOR, Layout, Signature
from priorly.numerics.dense import cholesky_in_place
from priorly.numerics.ordering import minimum_degree
from priorly.numerics.vector import add_scaled, dot, log

LAPACK_FROM = 96
# How many multiplications a dense loop does in the time of one scattered update.
_DENSE_ADVANTAGE = 8.0
# Up to this size any order is quick, and looking for a better one is not worth importing SciPy's.
_LEAST_REORDERED = 64


class _Pattern(NamedTuple):
    factor: int
    solve: int
    solve_transposed: int
    multiply_transposed: int
    size: int
    head: int
    border: int
    starts: Integers  # (head + 1,) into the sparse entries, by column
    rows: Indices
    columns: Indices
    ranks: Indices  # each row's place in the order of elimination; empty if it is the order given
    permuted: Vector
    lapack: int
    lapack_arguments: Indices  # "U", the tail's size, and room for a status


_LAYOUT = Layout(_Pattern)
_unpack = _LAYOUT.unpack
_STEP = Signature(INTEGERS, VECTOR, VECTOR)
_call = _STEP.call


class SparseCholesky:
    """The pattern of a factor, from the places where a symmetric matrix is not zero.

    The last `border` rows count as dense without being listed. `ranks` give each row's place in
    the order of elimination. Kernels take `pack()`.
    """

    def __init__(
        self, size: int, rows: Array, columns: Array, border: int = 0, ranks: Array | None = None
    ) -> None:
        self.ranks = ranks
        rows, columns = self._lower(rows, columns)
        below = rows != columns
        # `np.unique` would hash before it sorts, which takes ten times as long.
        keys = np.sort(rows[below] * np.int64(size) + columns[below])
        rows, columns = np.divmod(keys[np.diff(keys, prepend=-1) > 0], size)
        crowding = np.bincount(rows, minlength=size)[: size - border] - size / _DENSE_ADVANTAGE
        self.border = border = border + int(np.append(0, np.cumsum(crowding[::-1])).argmax())
        row_starts = np.searchsorted(rows, np.arange(size - border + 1))
        counts = np.zeros(size - border, np.int64)
        scratch = np.empty((2, size - border), np.int64)
        _trace_fill(row_starts, columns, counts, np.empty(0, np.uint32), scratch)

        column_costs = counts * (counts / 2 + border) + border**2 / 2 / _DENSE_ADVANTAGE
        sparse_costs = np.append(0.0, np.cumsum(column_costs))
        tails = size - np.arange(counts.size + 1.0)
        costs = sparse_costs + tails**3 / 6 / _DENSE_ADVANTAGE + tails**2
        self.size, self.head = size, int(costs.argmin())
        self.cost = float(costs.min()) + 2 * self.head
        """Roughly the nanoseconds that one factorisation takes."""

        starts = np.append(0, np.cumsum(counts[: self.head]))
        self.rows = np.empty(starts[-1], np.uint32)
        _trace_fill(row_starts, columns, starts[:-1].copy(), self.rows, scratch)
        self._columns = indices(np.repeat(np.arange(self.head), counts[: self.head]))
        self.starts = starts
        self._packed_ranks = indices([] if ranks is None else ranks)

        self._border_start = self.head + self.rows.size
        self._tail_start = self._border_start + self.border * size
        self.length = self._tail_start + (size - self.head) ** 2
        """The length of an array of values."""

    @classmethod
    def reordered(cls, size: int, rows: Array, columns: Array, border: int = 0) -> SparseCholesky:
        """The pattern under the minimum degree order of all rows but the border, which stays last."""
        if size - border < _LEAST_REORDERED:
            return cls(size, rows, columns, border)
        ranks = minimum_degree(np.column_stack([rows, columns])[rows != columns], size - border)
        return cls(size, rows, columns, border, np.append(ranks, np.arange(size - border, size)))

    def _lower(self, rows: Array, columns: Array) -> tuple[Integers, Integers]:
        """Entries as they stand in the lower triangle, in the order of elimination."""
        rows, columns = np.asarray(rows, np.int64), np.asarray(columns, np.int64)
        if self.ranks is not None:
            rows, columns = self.ranks[rows], self.ranks[columns]
        return np.maximum(rows, columns), np.minimum(rows, columns)

    def locate(self, rows: Array, columns: Array) -> Integers:
        """Where entries of the matrix, or their mirror images, stand in an array of values."""
        rows, columns = self._lower(rows, columns)
        keys = self._columns * np.int64(self.size) + self.rows
        sparse = self.head + np.searchsorted(keys, columns * self.size + rows)
        border_row = rows - (self.size - self.border)
        border = self._border_start + border_row * self.size + columns
        tail = self._tail_start + (rows - self.head) * (self.size - self.head) + columns - self.head
        in_head = np.where(rows == columns, rows, np.where(border_row >= 0, border, sparse))
        return np.where(columns >= self.head, tail, in_head)

    def trailing_factor(self, values: Vector, count: int) -> Array:
        """The last `count` rows and columns of a factor, at most `border`, as a dense triangle."""
        width = self.size - self.head
        return np.tril(self.split(values)[3][width - count :, width - count :])

    def split(self, values: Vector) -> tuple[Vector, Vector, Matrix, Matrix]:
        """Views of the diagonal, the sparse entries, the border and the tail."""
        width = self.size - self.head
        return (
            values[: self.head],
            values[self.head : self._border_start],
            values[self._border_start : self._tail_start].reshape(self.border, self.size),
            values[self._tail_start : self.length].reshape(width, width),
        )

    def factor(self, values: Vector) -> float:
        """Turn a matrix into its factor in place. Gives log det L: NaN unless positive definite."""
        return _factor_from_python(self.pack(), values)

    def solve(self, factor: Vector, vectors: Matrix) -> None:
        """Each row x of `vectors` becomes Q⁻¹ x."""
        _solve_rows(self.pack(), factor, vectors, True)

    def solve_transposed(self, factor: Vector, vectors: Matrix) -> None:
        """Each row x becomes L⁻ᵀ x, which turns standard normals into draws with precision Q."""
        _solve_rows(self.pack(), factor, vectors, False)

    def pack(self) -> Integers:
        """The pattern for one thread's use."""
        tail = self.size - self.head
        return _LAYOUT.pack(
            _Pattern(
                _factor.address,
                _solve.address,
                _solve_transposed.address,
                _multiply_transposed.address,
                self.size,
                self.head,
                self.border,
                self.starts,
                self.rows,
                self._columns,
                self._packed_ranks,
                np.empty(self._packed_ranks.size),
                fortran_address("lapack", "dpotrf") if tail >= LAPACK_FROM else 0,
                indices([ord("U"), tail, 0]),
            )
        )


@kernel
def _trace_fill(
    row_starts: Integers, columns: Integers, cursors: Integers, fill: Indices, scratch: Integers
) -> None:
    """Walk each row's subtree of the elimination tree, which is its row of L.

    Each entry advances its column's cursor, if it has one, and is written if `fill` has room.
    """
    parent, visited = scratch[0], scratch[1]
    for row in range(row_starts.size - 1):
        parent[row] = -1
        visited[row] = row
        for entry in range(row_starts[row], row_starts[row + 1]):
            column = columns[entry]
            while visited[column] != row:
                visited[column] = row
                if parent[column] < 0:
                    parent[column] = row
                if column < cursors.size:
                    if fill.size:
                        fill[cursors[column]] = row
                    cursors[column] += 1
                column = parent[column]


@inner
def factor(pattern: Integers, values: Vector) -> float:
    """Turn a matrix into its factor in place. Gives log det L: NaN unless positive definite."""
    return _call(pattern[0], (pattern, values, values))


@inner
def solve(pattern: Integers, values: Vector, x: Vector) -> None:
    """x becomes L⁻¹ x."""
    _call(pattern[1], (pattern, values, x))


@inner
def solve_transposed(pattern: Integers, values: Vector, x: Vector) -> None:
    """x becomes L⁻ᵀ x."""
    _call(pattern[2], (pattern, values, x))


@inner
def multiply_transposed(pattern: Integers, values: Vector, x: Vector) -> None:
    """x becomes Lᵀ x."""
    _call(pattern[3], (pattern, values, x))


@kernel
def _factor_from_python(pattern: Integers, values: Vector) -> float:
    return factor(pattern, values)


@kernel
def _solve_rows(pattern: Integers, values: Vector, rows: Matrix, both_ways: bool) -> None:
    for at in range(len(rows)):
        if both_ways:
            solve(pattern, values, rows[at])
        solve_transposed(pattern, values, rows[at])


@inner
def _parts(pattern: _Pattern, values: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    border_start = pattern.head + pattern.rows.size
    tail_start = border_start + pattern.border * pattern.size
    return (
        values[: pattern.head],
        values[pattern.head : border_start],
        values[border_start:tail_start],
        values[tail_start:],
    )


@inner
def _permute(packed: Integers, x: Vector) -> None:
    """Copy x into `permuted`, in the order of elimination, unless that is the order given."""
    pattern = _unpack(packed)
    for i in range(pattern.ranks.size):
        pattern.permuted[pattern.ranks[i]] = x[i]


@inner
def _restore(packed: Integers, x: Vector) -> None:
    pattern = _unpack(packed)
    for i in range(pattern.ranks.size):
        x[i] = pattern.permuted[pattern.ranks[i]]


@inner
def _eliminate(x: Vector, entries: Vector, rows: Indices, columns: Indices, scale: Vector) -> None:
    for entry in range(entries.size):
        x[rows[entry]] -= entries[entry] * x[columns[entry]]
    for column in range(scale.size):
        x[column] *= scale[column]


@inner
def _factor_head(pattern: _Pattern, diagonal: Vector, entries: Vector, tail: Vector) -> None:
    rows, starts, head = pattern.rows, pattern.starts, pattern.head
    width = pattern.size - head
    for column in range(head if entries.size else 0):
        reciprocal = 1.0 / diagonal[column]
        stop = starts[column + 1]
        for entry in range(starts[column], stop):
            row = np.int64(rows[entry])
            unit = entries[entry] * reciprocal
            if row < head:
                diagonal[row] -= unit * entries[entry]
                target = starts[row]
                for later in range(entry + 1, stop):
                    while rows[target] != rows[later]:
                        target += 1
                    entries[target] -= unit * entries[later]
            else:
                # Entries above this one are already scaled, so the update runs along one row.
                line = (row - head) * width - head
                tail[line + row] -= unit * entries[entry]
                earlier = entry - 1
                while earlier >= starts[column] and rows[earlier] >= head:
                    tail[np.uint64(line + rows[earlier])] -= entries[entry] * entries[earlier]
                    earlier -= 1
            entries[entry] = unit


@inner
def _subtract_products(out: Vector, x: Vector, rows: Vector, stride: int) -> None:
    """Take from each entry of `out` the product of x with a row; four share each load of x."""
    grouped = out.size & ~3
    for s in range(0, grouped, 4):
        a, b = rows[s * stride :], rows[(s + 1) * stride :]
        c, d = rows[(s + 2) * stride :], rows[(s + 3) * stride :]
        p = q = r = t = 0.0
        for i in range(x.size):
            p += x[i] * a[i]
            q += x[i] * b[i]
            r += x[i] * c[i]
            t += x[i] * d[i]
        out[s] -= p
        out[s + 1] -= q
        out[s + 2] -= r
        out[s + 3] -= t
    for s in range(grouped, out.size):
        out[s] -= dot(x, rows[s * stride :])


@_STEP.implement
def _factor(packed: Integers, values: Vector, unused: Vector) -> float:
    pattern = _unpack(packed)
    diagonal, entries, border, tail = _parts(pattern, values)
    size, head = pattern.size, pattern.head
    width = size - head
    _factor_head(pattern, diagonal, entries, tail)
    log_determinant = 0.0
    for column in range(head):
        diagonal[column] = 1.0 / math.sqrt(diagonal[column])
        log_determinant -= log(diagonal[column])
    middle = width - pattern.border
    for r in range(pattern.border):
        row = border[r * size :]
        _eliminate(row, entries, pattern.rows, pattern.columns, diagonal)
        line = tail[(middle + r) * width :]
        add_scaled(line[:middle], 1.0, row[head:])
        _subtract_products(line[middle : middle + r + 1], row[:head], border, size)
    if pattern.lapack:
        given = pattern.lapack_arguments
        call_fortran(pattern.lapack, (given, given[1:], tail, given[1:], given[2:]))
        if given[2]:
            return math.nan
    else:
        cholesky_in_place(tail, width)
    for i in range(width):
        log_determinant += math.log(tail[i * width + i])
    return log_determinant if math.isfinite(log_determinant) else math.nan


@_STEP.implement
def _solve(packed: Integers, values: Vector, given: Vector) -> float:
    pattern = _unpack(packed)
    diagonal, entries, border, tail = _parts(pattern, values)
    size, head = pattern.size, pattern.head
    _permute(packed, given)
    x = pattern.permuted if pattern.ranks.size else given
    _eliminate(x, entries, pattern.rows, pattern.columns, diagonal)
    _subtract_products(x[size - pattern.border : size], x[:head], border, size)
    rest = x[head:size]
    for i in range(rest.size):
        row = tail[i * rest.size :]
        rest[i] = (rest[i] - dot(rest[:i], row)) / row[i]
    _restore(packed, given)
    return 0.0


@_STEP.implement
def _solve_transposed(packed: Integers, values: Vector, given: Vector) -> float:
    pattern = _unpack(packed)
    diagonal, entries, border, tail = _parts(pattern, values)
    size, head = pattern.size, pattern.head
    _permute(packed, given)
    x = pattern.permuted if pattern.ranks.size else given
    rest = x[head:size]
    for i in range(rest.size - 1, -1, -1):
        row = tail[i * rest.size :]
        rest[i] /= row[i]
        add_scaled(rest[:i], -rest[i], row)
    for r in range(pattern.border):
        add_scaled(x[:head], -x[size - pattern.border + r], border[r * size :])
    for column in range(head):
        x[column] *= diagonal[column]
    rows, columns = pattern.rows, pattern.columns
    for entry in range(entries.size - 1, -1, -1):
        x[columns[entry]] -= entries[entry] * x[rows[entry]]
    _restore(packed, given)
    return 0.0


@_STEP.implement
def _multiply_transposed(packed: Integers, values: Vector, given: Vector) -> float:
    pattern = _unpack(packed)
    diagonal, entries, border, tail = _parts(pattern, values)
    size, head = pattern.size, pattern.head
    _permute(packed, given)
    x = pattern.permuted if pattern.ranks.size else given
    for entry in range(entries.size):
        x[pattern.columns[entry]] += entries[entry] * x[pattern.rows[entry]]
    for column in range(head):
        x[column] /= diagonal[column]
    for r in range(pattern.border):
        add_scaled(x[:head], x[size - pattern.border + r], border[r * size :])
    rest = x[head:size]
    for i in range(rest.size):
        row = tail[i * rest.size :]
        add_scaled(rest[:i], rest[i], row)
        rest[i] *= row[i]
    _restore(packed, given)
    return 0.0
