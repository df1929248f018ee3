"""The steps of the interpreter that work entry by entry, move entries about, or add them up."""

import functools
import math

from priorly.distributions import densities
from priorly.distributions.saddle_point import times
from priorly.language import elementary
from priorly.language.machine import BACKWARD, FORWARD, STEP, address, adjoint, sizes, value, varies
from priorly.numerics.compile.intrinsics import indices_at
from priorly.numerics.compile.records import Callback
from priorly.numerics.vector import exp

MOST_SUMMED = 1000
"""The most rows that a term takes at once, so that a product of numbers up to 2 stays finite."""
# Importing a file is what ties the cached steps to its source.
_MODULES = (densities.__name__, elementary.__name__)


@functools.cache
def entrywise(function: densities.Density, arity: int) -> Callback:
    """A loop for each operand: constants cost nothing, and an unused branch passes on no NaN."""
    assert function.__module__ in _MODULES

    def step(at: int, turn: int, direction: int) -> float:
        count, out = sizes(at)[0], value(at, 0, turn)
        a, b, c, d = value(at, 1, turn), value(at, 2, turn), value(at, 3, turn), value(at, 4, turn)
        if direction != BACKWARD:
            for i in range(count):
                out[i] = function(a[i], b[i], c[i], d[i])[0]
            return 0.0
        by_out = adjoint(at, 0, turn)
        if varies(at, 1):
            by = adjoint(at, 1, turn)
            for i in range(count):
                by[i] += times(by_out[i], function(a[i], b[i], c[i], d[i])[1])
        if arity > 1 and varies(at, 2):
            by = adjoint(at, 2, turn)
            for i in range(count):
                by[i] += times(by_out[i], function(a[i], b[i], c[i], d[i])[2])
        if arity > 2 and varies(at, 3):
            by = adjoint(at, 3, turn)
            for i in range(count):
                by[i] += times(by_out[i], function(a[i], b[i], c[i], d[i])[3])
        if arity > 3 and varies(at, 4):
            by = adjoint(at, 4, turn)
            for i in range(count):
                by[i] += times(by_out[i], function(a[i], b[i], c[i], d[i])[4])
        return 0.0

    step.__name__ = step.__qualname__ = f"{function.__name__}_step"
    return STEP.implement(step)


@STEP.implement
def copy(at: int, turn: int, direction: int) -> float:
    out, given = value(at, 0, turn), value(at, 1, turn)
    if direction != BACKWARD:
        for i in range(sizes(at)[0]):
            out[i] = given[i]
    elif varies(at, 1):
        by_out, by = adjoint(at, 0, turn), adjoint(at, 1, turn)
        for i in range(sizes(at)[0]):
            by[i] += by_out[i]
    return 0.0


@STEP.implement
def repeat(at: int, turn: int, direction: int) -> float:
    """One number, in every entry."""
    if direction != BACKWARD:
        out, number = value(at, 0, turn), value(at, 1, turn)[0]
        for i in range(sizes(at)[0]):
            out[i] = number
    else:
        by_out, summed = adjoint(at, 0, turn), 0.0
        for i in range(sizes(at)[0]):
            summed += by_out[i]
        adjoint(at, 1, turn)[0] += summed
    return 0.0


@STEP.implement
def gather(at: int, turn: int, direction: int) -> float:
    places = indices_at(address(at, 2, turn))
    if direction != BACKWARD:
        out, given = value(at, 0, turn), value(at, 1, turn)
        for i in range(sizes(at)[0]):
            out[i] = given[places[i]]
    else:
        by_out, by = adjoint(at, 0, turn), adjoint(at, 1, turn)
        for i in range(sizes(at)[0]):
            by[places[i]] += by_out[i]
    return 0.0


@STEP.implement
def sum_rows(at: int, turn: int, direction: int) -> float:
    rows, width, _ = sizes(at)
    out, given = value(at, 0, turn), value(at, 1, turn)
    by_out, by = adjoint(at, 0, turn), adjoint(at, 1, turn)
    for row in range(rows):
        if direction != BACKWARD:
            summed = 0.0
            for i in range(width):
                summed += given[row * width + i]
            out[row] = summed
        else:
            shared = by_out[row]
            for i in range(width):
                by[row * width + i] += shared
    return 0.0


@STEP.implement
def cumsum(at: int, turn: int, direction: int) -> float:
    rows, width, _ = sizes(at)
    out, given = value(at, 0, turn), value(at, 1, turn)
    by_out, by = adjoint(at, 0, turn), adjoint(at, 1, turn)
    for row in range(rows):
        running = 0.0
        for k in range(width):
            if direction != BACKWARD:
                running += given[row * width + k]
                out[row * width + k] = running
            else:
                running += by_out[(row + 1) * width - 1 - k]
                by[(row + 1) * width - 1 - k] += running
    return 0.0


# A term is added to the log-density as it is, so its adjoint is 1 and it needs no way back.


@STEP.implement
def term(at: int, turn: int, direction: int) -> float:
    count = 0 if direction == BACKWARD else sizes(at)[0]
    given, by, total = value(at, 0, turn), adjoint(at, 0, turn), 0.0
    for i in range(count):
        total += given[i]
    for i in range(count if varies(at, 0) else 0):
        by[i] += 1.0
    return total


@STEP.implement
def normal_term(at: int, turn: int, direction: int) -> float:
    """The sum of normal log-densities, with one SD for all the entries."""
    if direction == BACKWARD:
        return 0.0
    count = sizes(at)[0]
    x, mean, sd = value(at, 0, turn), value(at, 1, turn), value(at, 2, turn)[0]
    total = by_sd = 0.0
    for i in range(count):
        terms = densities.normal(x[i], mean[i], sd, 0.0)
        total += terms[0]
        by_sd += terms[3]
    for operand in range(2 if direction == FORWARD else 0):
        by, sign = adjoint(at, operand, turn), 1.0 - 2.0 * operand
        for i in range(count if varies(at, operand) else 0):
            by[i] += sign * densities.normal(x[i], mean[i], sd, 0.0)[1]
    if varies(at, 2):
        adjoint(at, 2, turn)[0] += by_sd
    return total


@STEP.implement
def logit_term(at: int, turn: int, direction: int) -> float:
    """Bernoulli outcomes given as signs. One logarithm of a product serves all the entries."""
    if direction == BACKWARD:
        return 0.0
    signs, logits, by = value(at, 0, turn), value(at, 1, turn), adjoint(at, 1, turn)
    total, product = 0.0, 1.0
    for i in range(sizes(at)[0]):
        margin = signs[i] * logits[i]
        small = exp(-abs(margin))
        product *= 1.0 + small
        # A choice between zero and the margin here would stop the loop from vectorising.
        total += margin - abs(margin)
        by[i] += signs[i] * (small if margin > 0.0 else 1.0) / (1.0 + small)
    return 0.5 * total - math.log(product)
