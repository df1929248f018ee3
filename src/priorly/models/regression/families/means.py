"""The mean response when a linear predictor is normal, as it is over the population of groups."""

import functools
import math
from statistics import NormalDist

import numpy as np

from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel
from priorly.numerics.vector import exp, fill, logistic

_LARGEST_EXPONENT = 300.0
_REACH, _WIDEST_SD = 6.0, 40.0
_HERMITE_POINTS, _SCATTERED_POINTS = 20, 32


def log_normal_mean(eta: Matrix, variance: Matrix | None) -> Matrix:
    """The mean of exp(x) for a normal x."""
    return np.exp(np.minimum(eta if variance is None else eta + variance / 2, _LARGEST_EXPONENT))


def logit_normal_mean(eta: Matrix, variance: Matrix | None) -> Matrix:
    """The mean of logistic(x) for a normal x, to within 1e-4, by the trapezoid rule."""
    out = np.empty(eta.shape)
    if variance is None:
        _logistic(floats(eta).ravel(), out.ravel())
    else:
        _trapezoid(floats(eta), floats(variance), np.empty((2, eta.shape[1])), out)
    return out


@kernel
def _logistic(eta: Vector, out: Vector) -> None:
    for i in range(eta.size):
        out[i] = logistic(eta[i])


@kernel
def _trapezoid(eta: Matrix, variance: Matrix, scratch: Matrix, out: Matrix) -> None:
    """On even steps the odds form a geometric series, so a point costs no exponential."""
    odds, ratios = scratch[0], scratch[1]
    for row in range(len(eta)):
        centres, variances, line, widest = eta[row], variance[row], out[row], 1e-12
        for s in range(centres.size):
            widest = max(widest, variances[s])
        step = min(1.2, 2.0 / min(math.sqrt(widest), _WIDEST_SD))
        reach = int(_REACH / step)
        for s in range(centres.size):
            stride = step * min(math.sqrt(variances[s]), _WIDEST_SD)
            odds[s] = exp(min(reach * stride - centres[s], 700.0))
            ratios[s] = exp(-stride)
        fill(line, 0.0)
        total = 0.0
        for k in range(-reach, reach + 1):
            total += math.exp(-0.5 * (k * step) ** 2)
        for k in range(-reach, reach + 1):
            weight = math.exp(-0.5 * (k * step) ** 2) / total
            for s in range(centres.size):
                line[s] += weight / (1.0 + odds[s])
                odds[s] *= ratios[s]


@functools.cache
def normal_points(dimension: int) -> tuple[Array, Vector]:
    """Points (n_points, dimension) and weights for a mean over independent standard normals.

    One dimension takes Gauss-Hermite quadrature. More take antithetic Latin hypercube points whose
    covariance is made exactly the identity.
    """
    if dimension == 1:
        points, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_POINTS)
        return points[:, None], weights / weights.sum()
    half = max(_SCATTERED_POINTS // 2, 2 * dimension)
    rng = np.random.default_rng(0)
    scores = [NormalDist().inv_cdf(0.5 + (k + 0.5) / (2 * half)) for k in range(half)]
    points = rng.permuted(np.tile(scores, (dimension, 1)), axis=1).T
    points *= rng.choice([-1, 1], points.shape)
    left, _, right = np.linalg.svd(points, full_matrices=False)
    points = left @ right * math.sqrt(half)
    return np.vstack([points, -points]), np.full(2 * half, 0.5 / half)
