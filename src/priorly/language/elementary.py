"""Functions of single numbers with their derivatives, in the form that the densities have.

Each gives its value and then its derivative by each argument. On the way back the last argument
holds the value, so that it need not be worked out again.
"""

import math

import numpy as np

from priorly.distributions.densities import Terms
from priorly.distributions.saddle_point import times
from priorly.numerics import vector
from priorly.numerics.compile.jit import inline


@inline
def add(x: float, y: float, _: float, result: float) -> Terms:
    return x + y, 1.0, 1.0, 0.0, 0.0


@inline
def subtract(x: float, y: float, _: float, result: float) -> Terms:
    return x - y, 1.0, -1.0, 0.0, 0.0


@inline
def multiply(x: float, y: float, _: float, result: float) -> Terms:
    return x * y, y, x, 0.0, 0.0


@inline
def divide(x: float, y: float, _: float, result: float) -> Terms:
    return x / y, 1.0 / y, -result / y, 0.0, 0.0


@inline
def power(x: float, y: float, _: float, result: float) -> Terms:
    size = vector.exp(times(y, vector.log(abs(x))))
    signed = size if np.floor(0.5 * y) == 0.5 * y else -size
    value = size if x >= 0.0 else (signed if np.floor(y) == y else math.nan)
    by_x = (1.0 if y == 1.0 else 0.0) if x == 0.0 else y * result / x
    return value, by_x, times(result, vector.log(x)), 0.0, 0.0


@inline
def maximum(x: float, y: float, _: float, result: float) -> Terms:
    first = (x > y) | (x != x)
    return x if first else y, 1.0 if first else 0.0, 0.0 if first else 1.0, 0.0, 0.0


@inline
def logaddexp(x: float, y: float, _: float, result: float) -> Terms:
    gap = 0.0 if x == y else x - y
    value = (x if gap > 0.0 else y) + vector.log1p(vector.exp(-abs(gap)))
    by_x, by_y = vector.exp(x - result), vector.exp(y - result)
    return value, 0.5 if x == y else by_x, 0.5 if x == y else by_y, 0.0, 0.0


@inline
def less(x: float, y: float, _: float, result: float) -> Terms:
    return 1.0 if x < y else 0.0, 0.0, 0.0, 0.0, 0.0


@inline
def where(test: float, x: float, y: float, result: float) -> Terms:
    first = test != 0.0
    return x if first else y, 0.0, 1.0 if first else 0.0, 0.0 if first else 1.0, 0.0


@inline
def exp(x: float, _: float, __: float, result: float) -> Terms:
    return vector.exp(x), result, 0.0, 0.0, 0.0


@inline
def expm1(x: float, _: float, __: float, result: float) -> Terms:
    return math.expm1(x), vector.exp(x), 0.0, 0.0, 0.0


@inline
def log(x: float, _: float, __: float, result: float) -> Terms:
    return vector.log(x), 1.0 / x, 0.0, 0.0, 0.0


@inline
def log1p(x: float, _: float, __: float, result: float) -> Terms:
    return vector.log1p(x), 1.0 / (1.0 + x), 0.0, 0.0, 0.0


@inline
def sqrt(x: float, _: float, __: float, result: float) -> Terms:
    return math.sqrt(x), 0.5 / result, 0.0, 0.0, 0.0


@inline
def expit(x: float, _: float, __: float, result: float) -> Terms:
    return vector.logistic(x), result * (1.0 - result), 0.0, 0.0, 0.0


@inline
def tanh(x: float, _: float, __: float, result: float) -> Terms:
    small, square = vector.exp(-2.0 * abs(x)), x * x
    near = abs(x) * (1.0 - square * (1 / 3 - square * (2 / 15 - square * 17 / 315)))
    size = near if square < 1e-4 else (1.0 - small) / (1.0 + small)
    return size if x > 0.0 else -size, 1.0 - result * result, 0.0, 0.0, 0.0


@inline
def sin(x: float, _: float, __: float, result: float) -> Terms:
    return math.sin(x), math.cos(x), 0.0, 0.0, 0.0


@inline
def arctan(x: float, _: float, __: float, result: float) -> Terms:
    return math.atan(x), 1.0 / (1.0 + x * x), 0.0, 0.0, 0.0


@inline
def gammaln(x: float, _: float, __: float, result: float) -> Terms:
    return vector.log_gamma(x) if x > 0.0 else math.nan, vector.digamma(x), 0.0, 0.0, 0.0


@inline
def log_ndtr(x: float, _: float, __: float, result: float) -> Terms:
    """The log of the standard normal cdf; by its asymptotic series where erfc would underflow."""
    log_density, r = -0.5 * (x * x + vector.LOG_2PI), 1.0 / (x * x)
    tail = 0.5 * math.erfc(abs(x) / math.sqrt(2.0))
    far = log_density + math.log((1.0 - r * (1.0 - r * (3.0 - r * (15.0 - 105.0 * r)))) / abs(x))
    value = math.log1p(-tail) if x > 0.0 else (far if x < -35.0 else math.log(tail))
    return value, vector.exp(log_density - result), 0.0, 0.0, 0.0
