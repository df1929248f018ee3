"""Gauss rules: a few weighted points with the same first moments as thousands of draws."""

import math
from typing import NamedTuple

import numpy as np

from priorly.numerics.arrays import Array, Integers, Matrix, Vector, floats
from priorly.numerics.jit import inner, kernel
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
    bend: Vector  # the mean of z² u

    @property
    def sound(self) -> Array:
        """False where rounding has spoilt the rule, as too few distinct draws do."""
        return np.abs(self.weights.sum(axis=1) - 1) < 1e-9


def gauss_rules(table: Matrix, sums: Sums, size: int, shares: Vector, companion: Vector) -> Rules:
    """`shares` weigh the draws. A rule of `size` points is exact for degrees below 2 `size`."""
    count, draws = sums.offset.size, table.shape[1]
    lines = sums.lines
    if not (shares.size == companion.size == draws and ((lines >= 0) & (lines < len(table))).all()):
        raise ValueError("the rows do not match the draws")
    nodes, weights, moments = np.empty((count, size)), np.empty((count, size)), np.empty((4, count))
    scratch = np.empty((3, draws)), np.empty((2, size + 1))
    _rules(table, *sums, shares, np.sqrt(shares), companion, *scratch, nodes, weights, moments)
    return Rules(nodes, weights, *moments)


def gauss_rule(values: Vector, shares: Vector, size: int) -> Rules:
    """Of one set of values."""
    whole = Sums(np.arange(2), np.zeros(1, np.int64), np.ones(1), np.zeros(1))
    return gauss_rules(floats(values[None, :]), whole, size, floats(shares), np.zeros(values.size))


@kernel
def _rules(
    table: Matrix,
    starts: Integers,
    lines: Integers,
    factors: Vector,
    offset: Vector,
    shares: Vector,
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
        fill(z, 0.0)
        for at in range(starts[row], starts[row + 1]):
            if factors[at] != 0.0:
                add_scaled(z, factors[at], table[lines[at]])
        mean = dot(z, shares)
        before, current = scratch[1], scratch[2]
        variance = slope = bend = 0.0
        for s in range(z.size):
            z[s] -= mean
            weighted = shares[s] * z[s]
            variance += weighted * z[s]
            slope += weighted * companion[s]
            bend += weighted * z[s] * companion[s]
        sd = math.sqrt(variance)
        moments[0, row] = mean + offset[row]
        if sd <= 1e-13 * abs(mean):
            moments[1, row] = moments[2, row] = moments[3, row] = 0.0
            fill(nodes[row], 0.0)
            fill(weights[row], 1.0 / size)
            continue
        moments[1, row], moments[2, row], moments[3, row] = sd, slope / sd, bend / variance
        # Stieltjes's procedure: the recurrence of the polynomials orthonormal over the draws.
        scale, centre = 1.0 / sd, 0.0
        for s in range(z.size):
            z[s] *= scale
            before[s] = roots[s]
            current[s] = roots[s] * z[s]
            centre += current[s] * current[s] * z[s]
        centres[0], centres[1], norms[0], norms[1] = 0.0, centre, 0.0, 1.0
        square = 1.0
        for k in range(1, size - 1):
            # Kept monic, so that one pass gives the next polynomial and both of its sums.
            total = centre = 0.0
            shift, back = centres[k], norms[k] * norms[k]
            for s in range(z.size):
                following = (z[s] - shift) * current[s] - back * before[s]
                before[s] = following
                total += following * following
                centre += following * following * z[s]
            centres[k + 1], norms[k + 1] = centre / total, math.sqrt(total / square)
            before, current, square = current, before, total
        norms[size] = 1.0
        _solve(centres, norms, nodes[row], weights[row])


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
