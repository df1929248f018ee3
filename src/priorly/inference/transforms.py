"""Maps from the whole line, where engines work, to a parameter's own range."""

import math
from typing import Any

import numpy as np

from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.compile.jit import inner


def constrain(free: Array, low: float, high: float) -> tuple[Array, Array]:
    """Values in (low, high), and the log of the map's slope. `constrain_one` is its kernel twin."""
    if math.isinf(low) and math.isinf(high):
        return free, np.zeros_like(free)
    if math.isinf(high):
        return low + np.exp(free), free
    if math.isinf(low):
        return high - np.exp(free), free
    log_share = -np.logaddexp(0.0, -free)
    return low + (high - low) * np.exp(log_share), math.log(high - low) + 2 * log_share - free


def unconstrain(value: Any, low: float, high: float) -> Any:
    if math.isinf(low) and math.isinf(high):
        return value
    if math.isinf(high):
        return np.log(value - low)
    if math.isinf(low):
        return np.log(high - value)
    return np.log(value - low) - np.log(high - value)


@inner
def constrain_one(free: float, low: float, high: float) -> tuple[float, float, float, float]:
    """The value, its slope, the log of the slope's size, and that log's derivative."""
    if low == -math.inf and high == math.inf:
        return free, 1.0, 0.0, 0.0
    grown = math.exp(free)
    if high == math.inf:
        return low + grown, grown, free, 1.0
    if low == -math.inf:
        return high - grown, -grown, free, 1.0
    share, rest = 1.0 / (1.0 + 1.0 / grown), 1.0 / (1.0 + grown)
    slope = (high - low) * share * rest
    return low + (high - low) * share, slope, math.log(slope), rest - share


@inner
def covariance_factor(sds: Vector, partials: Vector, factor: Matrix) -> None:
    """The lower Cholesky factor of a covariance, from SDs and partial correlations row by row."""
    at = 0
    for i in range(sds.size):
        remaining = sds[i]
        for j in range(i):
            factor[i, j] = remaining * partials[at]
            remaining *= math.sqrt(1.0 - partials[at] * partials[at])
            at += 1
        factor[i, i] = remaining


@inner
def covariance_factor_backward(
    sds: Vector,
    partials: Vector,
    factor: Matrix,
    by_factor: Matrix,
    by_sds: Vector,
    by_partials: Vector,
) -> None:
    """Add what derivatives by the factor imply to those by the SDs and partial correlations."""
    at = 0
    for i in range(sds.size):
        later = 0.0
        for j in range(i + 1):
            later += by_factor[i, j] * factor[i, j]
        by_sds[i] += later / sds[i]
        remaining = sds[i]
        for j in range(i):
            later -= by_factor[i, j] * factor[i, j]
            spare = 1.0 - partials[at] * partials[at]
            by_partials[at] += by_factor[i, j] * remaining - later * partials[at] / spare
            remaining *= math.sqrt(spare)
            at += 1


def correlation_factors(partials: Array, size: int) -> Array:
    """Cholesky factors (..., size, size) of correlation matrices, from partial correlations."""
    full = np.zeros((*partials.shape[:-1], size, size))
    rows, columns = np.tril_indices(size, -1)
    full[..., rows, columns] = partials
    remaining = np.cumprod(np.sqrt(1 - full**2), axis=-1)
    full += np.eye(size)
    full[..., 1:] *= remaining[..., :-1]
    return full


def partial_correlations(factors: Array) -> Array:
    """The inverse of `correlation_factors`."""
    remaining = np.sqrt(np.cumsum(factors[..., ::-1] ** 2, axis=-1)[..., ::-1])
    below = np.tril_indices(factors.shape[-1], -1)
    return factors[..., *below] / remaining[..., *below]
