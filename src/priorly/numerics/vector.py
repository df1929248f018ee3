"""Elementary functions without branches or library calls, so that loops over them vectorise.

They are accurate to a few units in the last place. Call them from kernels only.
"""

import math

from priorly.numerics.arrays import Vector
from priorly.numerics.compile.intrinsics import bits_to_float, float_to_bits, fma
from priorly.numerics.compile.jit import inline, inner

LOG_2PI = math.log(2 * math.pi)
_LOG2_E = 1 / math.log(2)
# log 2 in two parts, the first with enough trailing zeros that its multiples are exact.
_LOG_2_HIGH = 0.6931471803691238
_LOG_2_LOW = 1.9082149292705877e-10
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
# Adding this pushes a float's integer part into the low bits of its mantissa.
_ROUNDER = 1.5 * 2.0**52


@inline
def exp(x: float) -> float:
    """Zero below -708 and infinite above 709."""
    shifted = fma(x, _LOG2_E, _ROUNDER)
    power = shifted - _ROUNDER
    r = fma(power, -_LOG_2_LOW, fma(power, -_LOG_2_HIGH, x))
    square = r * r
    # The even and odd terms of the series are two short chains, which run side by side.
    even = fma(fma(fma(1 / 479001600, square, 1 / 3628800), square, 1 / 40320), square, 1 / 720)
    even = fma(fma(even, square, 1 / 24), square, 0.5)
    odd = fma(fma(fma(1 / 39916800, square, 1 / 362880), square, 1 / 5040), square, 1 / 120)
    odd = fma(odd, square, 1 / 6)
    series = fma(fma(odd, r, even), square, r) + 1.0
    value = series * bits_to_float((float_to_bits(shifted) + 1023) << 52)
    value = 0.0 if x < -708.0 else value
    return math.inf if x > 709.0 else value


@inline
def _log_of_ratio(s: float) -> float:
    """log((1 + s) / (1 - s)) for |s| < 0.172."""
    z = s * s
    series = fma(fma(fma(fma(2 / 19, z, 2 / 17), z, 2 / 15), z, 2 / 13), z, 2 / 11)
    series = fma(fma(fma(fma(series, z, 2 / 9), z, 2 / 7), z, 2 / 5), z, 2 / 3)
    return fma(series * z, s, s + s)


@inline
def log(x: float) -> float:
    tiny = x < 2.0**-1000
    bits = float_to_bits(x * 2.0**100 if tiny else x)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = bits_to_float(bits - (exponent << 52))
    power = bits_to_float(float_to_bits(_ROUNDER) + exponent) - _ROUNDER - (100.0 if tiny else 0.0)
    small = _log_of_ratio((mantissa - 1.0) / (mantissa + 1.0))
    value = fma(power, _LOG_2_HIGH, fma(power, _LOG_2_LOW, small))
    value = value if x < math.inf else x
    value = -math.inf if x == 0.0 else value
    return math.nan if x < 0.0 else value


@inline
def log1p(x: float) -> float:
    whole = 1.0 + x
    # What rounding dropped from 1 + x comes back at first order.
    dropped = (x - (whole - 1.0)) / whole
    return log(whole) + (dropped if abs(x) < 1.0 else 0.0)


@inline
def softplus(x: float) -> float:
    """log(1 + exp(x))."""
    return (x if x > 0.0 else 0.0) + log1p(exp(-abs(x)))


@inline
def logistic(x: float) -> float:
    small = exp(-abs(x))
    return (1.0 if x > 0.0 else small) / (1.0 + small)


@inline
def log_gamma(x: float) -> float:
    """log Γ(x) for x > 0, to 1e-14 absolute or relative: Stirling's series, eight steps up if x is
    small.
    """
    low = x < 8.0
    rising = x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5) * (x + 6) * (x + 7)
    z = x + 8.0 if low else x
    r = 1.0 / z
    s = r * r
    series = fma(fma(fma(1 / 156, s, -691 / 360360), s, 1 / 1188), s, -1 / 1680)
    series = fma(fma(fma(series, s, 1 / 1260), s, -1 / 360), s, 1 / 12) * r
    return (z - 0.5) * log(z) - z + 0.5 * LOG_2PI + series - log(rising if low else 1.0)


@inline
def digamma(x: float) -> float:
    """The digamma function for x > 0, to 1e-13."""
    low = x < 8.0
    # The eight reciprocals 1 / (x + k), paired from the outside in.
    q = x * (x + 7)
    steps = (2 * x + 7) * (1 / q + 1 / (q + 6) + 1 / (q + 10) + 1 / (q + 12))
    z = x + 8.0 if low else x
    r = 1.0 / z
    s = r * r
    series = fma(fma(fma(1 / 12, s, -691 / 32760), s, 1 / 132), s, -1 / 240)
    series = fma(fma(fma(series, s, 1 / 252), s, -1 / 120), s, 1 / 12) * s
    return log(z) - 0.5 * r - series - (steps if low else 0.0)


@inner
def dot(a: Vector, b: Vector) -> float:
    """The dot product, over the length of `a`."""
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@inner
def add_scaled(out: Vector, factor: float, values: Vector) -> None:
    """out += factor * values, over the length of `out`."""
    for i in range(out.size):
        out[i] += factor * values[i]


@inner
def copy(out: Vector, values: Vector) -> None:
    """Over the length of `out`. Assigning to a slice would take seconds to compile."""
    for i in range(out.size):
        out[i] = values[i]


@inner
def fill(out: Vector, value: float) -> None:
    for i in range(out.size):
        out[i] = value
