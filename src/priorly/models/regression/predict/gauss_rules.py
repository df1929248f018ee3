"""Gauss rules: a few weighted points with the same first moments as thousands of draws."""

import math
from typing import NamedTuple

import numpy as np

from priorly.numerics.arrays import Array, Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.vector import add_scaled, dot, fill


class Sums(NamedTuple):
    """Row i is `offset[i]` plus multiples of some lines of a table of draws: a CSR matrix."""

    starts: Integers
    lines: Integers
    factors: Vector
    offset: Vector


class Rules(NamedTuple):
    """For each row, a rule (n_rows, size) for its standardised draws z, and moments of them."""

    nodes: Matrix
    weights: Matrix
    mean: Vector
    sd: Vector
    slope: Vector  # the mean of z u, for the companion u
    coskewness: Vector  # the mean of z² u

    @property
    def sound(self) -> Array:
        """False where rounding has spoilt the rule, as too few distinct draws do."""
        return np.abs(self.weights.sum(axis=1) - 1) < 1e-9


def gauss_rules(
    table: Matrix, sums: Sums, size: int, draw_weights: Vector, companion: Vector
) -> Rules:
    """`draw_weights` weigh the draws. A rule of `size` points is exact for degrees below 2 `size`."""
    count, draws = sums.offset.size, table.shape[1]
    lines = sums.lines
    if not (
        draw_weights.size == companion.size == draws and ((lines >= 0) & (lines < len(table))).all()
    ):
        raise ValueError("the rows do not match the draws")
    nodes, weights, moments = np.empty((count, size)), np.empty((count, size)), np.empty((4, count))
    scratch = np.empty((3, draws)), np.empty((2, size + 1))
    _rules(
        table,
        *sums,
        draw_weights,
        np.sqrt(draw_weights),
        companion,
        *scratch,
        nodes,
        weights,
        moments,
    )
    return Rules(nodes, weights, *moments)


def gauss_rule(values: Vector, draw_weights: Vector, size: int) -> Rules:
    """The Gauss rule of one set of values."""
    whole = Sums(np.arange(2), np.zeros(1, np.int64), np.ones(1), np.zeros(1))
    return gauss_rules(
        floats(values[None, :]), whole, size, floats(draw_weights), np.zeros(values.size)
    )


@kernel
def _rules(
    table: Matrix,
    starts: Integers,
    lines: Integers,
    factors: Vector,
    offset: Vector,
    draw_weights: Vector,
    roots: Vector,
    companion: Vector,
    scratch: Matrix,
    recurrence: Matrix,
    nodes: Matrix,
    weights: Matrix,
    moments: Matrix,
) -> None:
    z, size = scratch[0], nodes.shape[1]
    centres, norms = recurrence[0], recurrence[1]
    for row in range(offset.size):
        first, last = starts[row], starts[row + 1]
        _add_lines(z, table, lines[first:last], factors[first:last])
        mean = dot(z, draw_weights)
        second = third = fourth = fifth = slope = coskewness = 0.0
        for s in range(z.size):
            gap = z[s] - mean
            once = draw_weights[s] * gap
            twice = once * gap
            thrice = twice * gap
            second += twice
            third += thrice
            fourth += thrice * gap
            fifth += thrice * gap * gap
            slope += once * companion[s]
            coskewness += twice * companion[s]
        sd = math.sqrt(second)
        moments[0, row] = mean + offset[row]
        if sd <= 1e-13 * abs(mean):
            moments[1, row] = moments[2, row] = moments[3, row] = 0.0
            fill(nodes[row], 0.0)
            fill(weights[row], 1.0 / size)
            continue
        moments[1, row], moments[2, row], moments[3, row] = sd, slope / sd, coskewness / second
        # The recurrence of the polynomials orthonormal over the draws. Moments give its start.
        skew, kurtosis = third / (second * sd), fourth / (second * second)
        centres[0], centres[1], norms[0], norms[1] = 0.0, skew, 0.0, 1.0
        if size == 3:
            square = kurtosis - skew * skew - 1.0
            centres[2] = (
                fifth / (second * second * sd) - skew * (2 * kurtosis - skew * skew)
            ) / square
            norms[2] = math.sqrt(square)
        elif size > 3:
            before, current, scale = scratch[1], scratch[2], 1.0 / sd
            for s in range(z.size):
                z[s] = (z[s] - mean) * scale
                before[s] = roots[s]
                current[s] = roots[s] * z[s]
            _recur(z, before, current, centres[:size], norms)
        norms[size] = 1.0
        _solve(centres, norms, nodes[row], weights[row])


@inner
def _add_lines(out: Vector, table: Matrix, lines: Integers, factors: Vector) -> None:
    """Three lines to a pass, since writing `out` is what takes the time. Zeros are skipped."""
    fill(out, 0.0)
    a = b = -1
    for c in range(lines.size):
        if factors[c] == 0.0:
            continue
        if b < 0:
            a, b = (c, -1) if a < 0 else (a, c)
            continue
        x, y, z = table[lines[a]], table[lines[b]], table[lines[c]]
        p, q, r = factors[a], factors[b], factors[c]
        for s in range(out.size):
            out[s] += p * x[s] + q * y[s] + r * z[s]
        a = b = -1
    if a >= 0:
        add_scaled(out, factors[a], table[lines[a]])
    if b >= 0:
        add_scaled(out, factors[b], table[lines[b]])


@inner
def _recur(z: Vector, before: Vector, current: Vector, centres: Vector, norms: Vector) -> None:
    """Stieltjes's procedure, kept monic so that one pass gives a polynomial and both its sums."""
    square = 1.0
    for k in range(1, centres.size - 1):
        total = centre = 0.0
        shift, back = centres[k], norms[k] * norms[k]
        for s in range(z.size):
            following = (z[s] - shift) * current[s] - back * before[s]
            before[s] = current[s]
            current[s] = following
            total += following * following
            centre += following * following * z[s]
        centres[k + 1], norms[k + 1] = centre / total, math.sqrt(total / square)
        square = total


@inner
def _solve(centres: Vector, norms: Vector, nodes: Vector, weights: Vector) -> None:
    """The last polynomial's roots from the top down, by Newton's method with deflation."""
    x = 0.0
    for k in range(nodes.size):
        x = max(x, centres[k] + norms[k] + norms[k + 1])
    for found in range(nodes.size):
        squares = 1.0
        for _ in range(200):
            before, value, slope_before, slope, squares = 0.0, 1.0, 0.0, 0.0, 0.0
            for k in range(nodes.size):
                squares += value * value
                gap, scale = x - centres[k], 1.0 / norms[k + 1]
                slope_before, slope = slope, (value + gap * slope - norms[k] * slope_before) * scale
                before, value = value, (gap * value - norms[k] * before) * scale
            for k in range(found):
                slope -= value / (x - nodes[k])
            step = value / slope
            x -= step
            if not abs(step) > 1e-12:
                break
        nodes[found], weights[found] = x, 1.0 / squares
        x -= 1e-2
