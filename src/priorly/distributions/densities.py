"""Each scalar log-density with its derivatives, written once, for kernels.

Each takes a value and three parameters, padded with zeros, and gives the log-density and then its
derivative by each of the four. The compiler drops whatever a caller does not use. There are no
branches, only choices between values, so a loop over any of them vectorises.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from priorly.distributions.saddle_point import binomial_term, excess, poisson_term, times
from priorly.numerics.arrays import Vector
from priorly.numerics.compile.jit import inline, kernel
from priorly.numerics.compile.records import FLOAT, VECTOR, Callback, Signature
from priorly.numerics.vector import LOG_2PI, digamma, exp, log, log1p, log_gamma, logistic, softplus

Terms = tuple[float, float, float, float, float]
Density = Callable[[float, float, float, float], Terms]

_LOG_2 = math.log(2)
_LOG_PI = math.log(math.pi)


@inline
def _within(inside: bool, value: float) -> float:
    """NaN from a parameter or an infinite value outside the support must not leak out."""
    return value if inside else -math.inf


@inline
def _is_count(x: float) -> bool:
    return (x >= 0.0) & (x < math.inf) & (np.floor(x) == x)


@inline
def _log1p_square(z: float) -> float:
    far = abs(z) > 1e100
    return (2.0 if far else 1.0) * log1p(abs(z) if far else z * z)


@inline
def normal(x: float, mean: float, sd: float, _: float) -> Terms:
    inverse = 1.0 / sd
    z = (x - mean) * inverse
    value = -0.5 * z * z - log(sd) - 0.5 * LOG_2PI
    return value, -z * inverse, z * inverse, (z * z - 1.0) * inverse, 0.0


@inline
def half_normal(x: float, sd: float, _: float, __: float) -> Terms:
    value, by_x, _, by_sd, _ = normal(x, 0.0, sd, 0.0)
    return _within(x >= 0.0, value + _LOG_2), by_x, by_sd, 0.0, 0.0


@inline
def log_normal(x: float, log_mean: float, log_sd: float, _: float) -> Terms:
    log_x = log(x)
    value, by_log, by_mean, by_sd, _ = normal(log_x, log_mean, log_sd, 0.0)
    return _within(x > 0.0, value - log_x), (by_log - 1.0) / x, by_mean, by_sd, 0.0


@inline
def student_t(x: float, dof: float, location: float, scale: float) -> Terms:
    z = (x - location) / scale
    half = 0.5 * (dof + 1.0)
    log_term = _log1p_square(z / math.sqrt(dof))
    value = excess(half) - excess(0.5 * dof) + (half - 1.0) * log1p(1.0 / dof)
    value -= 0.5 * (1.0 + LOG_2PI) + log(scale)
    slope = (dof + 1.0) * z / (dof + z * z)
    by_dof = 0.5 * (digamma(half) - digamma(0.5 * dof) - log_term + (slope * z - 1.0) / dof)
    return value - half * log_term, -slope / scale, by_dof, slope / scale, (slope * z - 1.0) / scale


@inline
def cauchy(x: float, location: float, scale: float, _: float) -> Terms:
    z = (x - location) / scale
    slope = 2.0 * z / (1.0 + z * z)
    value = -_log1p_square(z) - log(scale) - _LOG_PI
    return value, -slope / scale, slope / scale, (slope * z - 1.0) / scale, 0.0


@inline
def half_cauchy(x: float, scale: float, _: float, __: float) -> Terms:
    value, by_x, _, by_scale, _ = cauchy(x, 0.0, scale, 0.0)
    return _within(x >= 0.0, value + _LOG_2), by_x, by_scale, 0.0, 0.0


@inline
def laplace(x: float, location: float, scale: float, _: float) -> Terms:
    distance = abs(x - location) / scale
    slope = (1.0 if x > location else -1.0) / scale
    return -distance - log(2.0 * scale), -slope, slope, (distance - 1.0) / scale, 0.0


@inline
def exponential(x: float, rate: float, _: float, __: float) -> Terms:
    return _within(x >= 0.0, log(rate) - rate * x), -rate, 1.0 / rate - x, 0.0, 0.0


@inline
def gamma(x: float, shape: float, rate: float, _: float) -> Terms:
    value = poisson_term(shape, rate * x, log(rate) + log(x)) + log(shape) - log(x)
    value = times(shape - 1.0, -math.inf) + log(rate) if x == 0.0 else value
    by_shape = log(rate) + log(x) - digamma(shape)
    inside = (x >= 0.0) & (x < math.inf)
    return _within(inside, value), (shape - 1.0) / x - rate, by_shape, shape / rate - x, 0.0


@inline
def inverse_gamma(x: float, shape: float, scale: float, _: float) -> Terms:
    value = poisson_term(shape, scale / x, log(scale) - log(x)) + log(shape) - log(x)
    by_shape = log(scale) - log(x) - digamma(shape)
    by_x = (scale / x - shape - 1.0) / x
    return _within(x > 0.0, value), by_x, by_shape, shape / scale - 1.0 / x, 0.0


@inline
def beta(x: float, a: float, b: float, _: float) -> Terms:
    log_x, log_rest = log(x), log1p(-x)
    value = binomial_term(a, b, x, 1.0 - x, log_x, log_rest)
    value += log(a * (b / (a + b))) - log_x - log_rest
    edge = times(a - 1.0, log_x) + times(b - 1.0, log_rest) + log(b if x == 0.0 else a)
    value = edge if (x == 0.0) | (x == 1.0) else value
    both = digamma(a + b)
    by_x = (a - 1.0) / x - (b - 1.0) / (1.0 - x)
    value = _within((x >= 0.0) & (x <= 1.0), value)
    return value, by_x, log_x + both - digamma(a), log_rest + both - digamma(b), 0.0


@inline
def uniform(x: float, low: float, high: float, _: float) -> Terms:
    width = high - low
    return _within((x >= low) & (x <= high), -log(width)), 0.0, 1.0 / width, -1.0 / width, 0.0


@inline
def lomax(x: float, shape: float, scale: float, _: float) -> Terms:
    log_term, slope = log1p(x / scale), (shape + 1.0) / (x + scale)
    value = _within(x >= 0.0, log(shape / scale) - (shape + 1.0) * log_term)
    return value, -slope, 1.0 / shape - log_term, (slope * x - 1.0) / scale, 0.0


@inline
def bernoulli(x: float, p: float, _: float, __: float) -> Terms:
    hit = x == 1.0
    value = _within(hit | (x == 0.0), log(p) if hit else log1p(-p))
    return value, 0.0, 1.0 / (p if hit else p - 1.0), 0.0, 0.0


@inline
def logit_terms(share: float, logit: float) -> tuple[float, float]:
    """`linear` and `odds`, of which a Bernoulli log-likelihood is linear - log(1 + odds).

    `odds` are those of the less likely outcome, so they lie between 0 and 1.
    """
    return times(share - 1.0 if logit > 0.0 else share, logit), exp(-abs(logit))


@inline
def logit_derivatives(share: float, logit: float, odds: float) -> tuple[float, float]:
    """That log-likelihood's first derivative by the logit, and minus its second."""
    likelier = 1.0 / (1.0 + odds)
    first = share - 1.0 + odds * likelier if logit > 0.0 else share - odds * likelier
    return first, odds * likelier * likelier


@inline
def bernoulli_logit(x: float, logit: float, _: float, __: float) -> Terms:
    linear, odds = logit_terms(x, logit)
    value = _within((x == 1.0) | (x == 0.0), linear - log1p(odds))
    return value, 0.0, logit_derivatives(x, logit, odds)[0], 0.0, 0.0


@inline
def binomial(x: float, trials: float, p: float, _: float) -> Terms:
    value = binomial_term(x, trials - x, p, 1.0 - p, log(p), log1p(-p))
    by_p = times(x, 1.0 / p) - times(trials - x, 1.0 / (1.0 - p))
    return _within(_is_count(x) & (x <= trials), value), 0.0, 0.0, by_p, 0.0


@inline
def binomial_logit(x: float, trials: float, logit: float, _: float) -> Terms:
    p = logistic(logit)
    value = binomial_term(x, trials - x, p, logistic(-logit), -softplus(-logit), -softplus(logit))
    return _within(_is_count(x) & (x <= trials), value), 0.0, 0.0, x - trials * p, 0.0


@inline
def beta_binomial(x: float, trials: float, a: float, b: float) -> Terms:
    """Likelihood times prior over posterior, which is the same at every probability of a hit."""
    misses = trials - x
    hits_after, misses_after, total = a + x, b + misses, a + b + trials
    p, q = hits_after / total, misses_after / total
    log_p, log_q = log(p), log(q)
    value = binomial_term(x, misses, p, q, log_p, log_q) + binomial_term(a, b, p, q, log_p, log_q)
    value += excess(hits_after) + excess(misses_after) - excess(total)
    value += log((a / hits_after) * (b / misses_after) * (total / (a + b)))
    both = digamma(a + b) - digamma(total)
    by_a, by_b = digamma(hits_after) - digamma(a) + both, digamma(misses_after) - digamma(b) + both
    return _within(_is_count(x) & (x <= trials), value), 0.0, 0.0, by_a, by_b


@inline
def poisson_link(x: float, log_rate: float) -> tuple[float, float]:
    """Less log x!: the log-density, and the rate. `poisson` keeps more digits for huge counts."""
    rate = exp(log_rate)
    return x * log_rate - rate, rate


@inline
def poisson(x: float, rate: float, _: float, __: float) -> Terms:
    value = poisson_term(x, rate, log(rate))
    return _within(_is_count(x), value), 0.0, times(x, 1.0 / rate) - 1.0, 0.0, 0.0


@inline
def negative_binomial_link(
    x: float, log_mean: float, dispersion: float
) -> tuple[float, float, float]:
    """Less log x!: the log-density, and its derivatives by the log mean and the dispersion."""
    odds = log_mean - log(dispersion)
    small = exp(-abs(odds))
    shared = log1p(small)
    log_share = -shared - (odds if odds > 0.0 else 0.0)
    log_rest = -shared + (0.0 if odds > 0.0 else odds)
    value = log_gamma(x + dispersion) - log_gamma(dispersion)
    value += dispersion * log_share + times(x, log_rest)
    by_log_mean = x - (x + dispersion) * (1.0 if odds > 0.0 else small) / (1.0 + small)
    by_dispersion = digamma(x + dispersion) - digamma(dispersion) + log_share
    return value, by_log_mean, by_dispersion - by_log_mean / dispersion


@inline
def negative_binomial(x: float, mean: float, dispersion: float, _: float) -> Terms:
    _, by_log_mean, by_dispersion = negative_binomial_link(x, log(mean), dispersion)
    share, rest = dispersion / (dispersion + mean), mean / (dispersion + mean)
    value = binomial_term(dispersion, x, share, rest, -log1p(mean / dispersion), log(rest))
    value -= log1p(x / dispersion)
    return _within(_is_count(x), value), 0.0, by_log_mean / mean, by_dispersion, 0.0


@functools.cache
def loop_over(density: Density) -> Callable[[Vector, Vector, Vector, Vector, Vector], None]:
    """A kernel that fills `out` with log-densities. Parameters all have one entry, or one each."""

    @kernel(name=f"{density.__name__}_loop")
    def loop(x: Vector, a: Vector, b: Vector, c: Vector, out: Vector) -> None:
        if a.size == 1:
            first, second, third = a[0], b[0], c[0]
            for i in range(out.size):
                value = density(x[i], first, second, third)[0]
                out[i] = value if x[i] == x[i] else math.nan
        else:
            for i in range(out.size):
                value = density(x[i], a[i], b[i], c[i])[0]
                out[i] = value if x[i] == x[i] else math.nan

    return loop


PRIOR = Signature(FLOAT, VECTOR, VECTOR)


@functools.cache
def as_prior(density: Density) -> Callback:
    """The density at a value, given its parameters; its derivative goes in `slope[0]`."""

    def prior(x: float, parameters: Vector, slope: Vector) -> float:
        terms = density(x, parameters[0], parameters[1], parameters[2])
        slope[0] = terms[1]
        return terms[0]

    prior.__name__ = prior.__qualname__ = f"{density.__name__}_prior"
    return PRIOR.implement(prior)
