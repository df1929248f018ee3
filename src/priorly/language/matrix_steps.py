"""The steps of the interpreter that do linear algebra. Matrices are stored row by row."""

import math

from priorly.language.machine import BACKWARD, STEP, address, adjoint, sizes, value, varies
from priorly.numerics.compile.intrinsics import numbers_at as _at
from priorly.numerics.compile.intrinsics import vector_at
from priorly.numerics.compile.jit import inline
from priorly.numerics.dense import cholesky_in_place


@inline
def _dot(first: int, second: int, count: int) -> float:
    a, b, total = _at(first), _at(second), 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@STEP.implement
def project(at: int, turn: int, direction: int) -> float:
    """A constant matrix, stored column by column, times a vector. Four columns share each pass."""
    rows, columns, stride = sizes(at)
    out, first, weights = value(at, 0, turn), address(at, 1, turn), value(at, 2, turn)
    by_out, by = adjoint(at, 0, turn), adjoint(at, 2, turn)
    for i in range(0 if direction == BACKWARD else rows):
        out[i] = 0.0
    for j in range(0, columns & ~3, 4):
        start = first + 8 * stride * j
        a, b = _at(start), _at(start + 8 * stride)
        c, d = _at(start + 16 * stride), _at(start + 24 * stride)
        if direction != BACKWARD:
            p, q, r, s = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
            for i in range(rows):
                out[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
        else:
            p = q = r = s = 0.0
            for i in range(rows):
                p += by_out[i] * a[i]
                q += by_out[i] * b[i]
                r += by_out[i] * c[i]
                s += by_out[i] * d[i]
            by[j] += p
            by[j + 1] += q
            by[j + 2] += r
            by[j + 3] += s
    for j in range(columns & ~3, columns):
        a, p = _at(first + 8 * stride * j), 0.0
        if direction != BACKWARD:
            p = weights[j]
            for i in range(rows):
                out[i] += p * a[i]
        else:
            for i in range(rows):
                p += by_out[i] * a[i]
            by[j] += p
    return 0.0


@STEP.implement
def products(at: int, turn: int, direction: int) -> float:
    """A Bᵀ, for A (rows, width) and B (columns, width)."""
    rows, columns, width = sizes(at)
    out, a, b = value(at, 0, turn), value(at, 1, turn), value(at, 2, turn)
    by_out, by_a, by_b = adjoint(at, 0, turn), adjoint(at, 1, turn), adjoint(at, 2, turn)
    left, right = address(at, 1, turn), address(at, 2, turn)
    for i in range(rows):
        for j in range(columns):
            if direction != BACKWARD:
                out[i * columns + j] = _dot(left + 8 * i * width, right + 8 * j * width, width)
                continue
            by_entry = by_out[i * columns + j]
            for k in range(width if varies(at, 1) else 0):
                by_a[i * width + k] += by_entry * b[j * width + k]
            for k in range(width if varies(at, 2) else 0):
                by_b[j * width + k] += by_entry * a[i * width + k]
    return 0.0


@STEP.implement
def cholesky(at: int, turn: int, direction: int) -> float:
    """From the lower triangle; NaN unless positive definite. The way back undoes each entry."""
    n, start = sizes(at)[0], address(at, 0, turn)
    root, given = value(at, 0, turn), value(at, 1, turn)
    by_root, by = adjoint(at, 0, turn), adjoint(at, 1, turn)
    if direction != BACKWARD:
        for i in range(n):
            for j in range(i + 1):
                root[i * n + j] = given[i * n + j]
        cholesky_in_place(vector_at(start, n * n), n)
        return 0.0
    for i in range(n - 1, -1, -1):
        for j in range(i, -1, -1):
            by_entry = by_root[i * n + j] / root[j * n + j] * (0.5 if i == j else 1.0)
            by_root[j * n + j] -= by_entry * root[i * n + j]
            by[i * n + j] += by_entry
            for k in range(j):
                by_root[i * n + k] -= by_entry * root[j * n + k]
            for k in range(j):
                by_root[j * n + k] -= by_entry * root[i * n + k]
    return 0.0


@STEP.implement
def whiten(at: int, turn: int, direction: int) -> float:
    """L⁻¹ x for a lower triangle L and each row x."""
    rows, n, _ = sizes(at)
    out, root, given = value(at, 0, turn), value(at, 1, turn), value(at, 2, turn)
    by_out, by_root, by = adjoint(at, 0, turn), adjoint(at, 1, turn), adjoint(at, 2, turn)
    for start in range(0, rows * n, n):
        if direction != BACKWARD:
            for i in range(n):
                known = _dot(address(at, 1, turn) + 8 * i * n, address(at, 0, turn) + 8 * start, i)
                out[start + i] = (given[start + i] - known) / root[i * n + i]
            continue
        for i in range(n - 1, -1, -1):
            by_entry = by_out[start + i] / root[i * n + i]
            for k in range(i):
                by_out[start + k] -= by_entry * root[i * n + k]
            for k in range(i + 1 if varies(at, 1) else 0):
                by_root[i * n + k] -= by_entry * out[start + k]
            if varies(at, 2):
                by[start + i] += by_entry
    return 0.0


@STEP.implement
def invert(at: int, turn: int, direction: int) -> float:
    """Gauss-Jordan elimination. Gives the inverse, a matrix of scratch, log |det| and its sign."""
    n = sizes(at)[0]
    area, out = n * n, value(at, 0, turn)
    work = _at(address(at, 0, turn) + 8 * area)
    if direction == BACKWARD:
        by_out, by = adjoint(at, 0, turn), adjoint(at, 1, turn)
        for entry in range(area):
            i, j, total = entry // n, entry % n, 0.0
            for k in range(n):
                total += by_out[i * n + k] * out[j * n + k]
            work[entry] = (by_out[2 * area] if i == j else 0.0) - total
        for entry in range(area):
            for j in range(n):
                by[entry % n * n + j] += out[entry] * work[entry // n * n + j]
        return 0.0
    for entry in range(area):
        work[entry] = value(at, 1, turn)[entry]
        out[entry] = 1.0 if entry % (n + 1) == 0 else 0.0
    log_size, sign = 0.0, 1.0
    for j in range(n):
        best = j
        for i in range(j, n):
            best = i if abs(work[i * n + j]) > abs(work[best * n + j]) else best
        pivot = work[best * n + j]
        log_size += math.log(abs(pivot))
        sign *= -1.0 if (pivot < 0.0) != (best != j) else 1.0
        for half in range(0, 2 * area, area):
            for k in range(half, half + n):
                lead = out[best * n + k] / pivot
                out[best * n + k] = out[j * n + k]
                out[j * n + k] = lead
        for i in range(n):
            share = 0.0 if i == j else work[i * n + j]
            for half in range(0, 2 * area, area):
                for k in range(half, half + n):
                    out[i * n + k] -= share * out[j * n + k]
    out[2 * area], out[2 * area + 1] = log_size, sign
    return 0.0
