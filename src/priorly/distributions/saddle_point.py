"""Poisson and binomial terms that keep their digits for any count, for kernels.

Differences of log-gamma functions cancel when counts are large. These forms, after Loader (2000),
take the large terms out by hand. Counts need not be whole, so they serve gamma and beta too.
"""

import math

from priorly.numerics.compile.jit import inline
from priorly.numerics.vector import LOG_2PI, log, log1p, log_gamma


@inline
def times(count: float, value: float) -> float:
    """count * value, where zero times infinity is zero."""
    return 0.0 if count == 0.0 else count * value


@inline
def excess(x: float) -> float:
    """log x! - (x log x - x)."""
    log_x = log(x)
    r = 1.0 / x
    s = r * r
    series = (1 / 12 - (1 / 360 - (1 / 1260 - (1 / 1680 - s / 1188) * s) * s) * s) * r
    direct = log_gamma(x + 1.0) - x * log_x + x
    value = direct if x < 16.0 else 0.5 * (LOG_2PI + log_x) + series
    return 0.0 if x == 0.0 else value


@inline
def poisson_term(x: float, mean: float, log_mean: float) -> float:
    """log(mean^x exp(-mean) / x!)."""
    gap = x - mean
    log_ratio = log1p(gap / mean) if abs(gap) < 0.5 * mean else log(x) - log_mean
    return -math.inf if mean == math.inf else gap - times(x, log_ratio) - excess(x)


@inline
def binomial_term(
    hits: float, misses: float, p: float, q: float, log_p: float, log_q: float
) -> float:
    """log((hits + misses)! / (hits! misses!) p^hits q^misses), where q = 1 - p."""
    trials = hits + misses
    log_trials = log(trials)
    value = poisson_term(hits, trials * p, log_trials + log_p) + excess(trials)
    value += poisson_term(misses, trials * q, log_trials + log_q)
    pure = times(hits, log_p) + times(misses, log_q)
    return pure if (hits == 0.0) | (misses == 0.0) else value
