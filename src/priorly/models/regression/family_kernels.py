"""Each family's log-likelihood over a block of rows, as a function of their linear predictors.

A kernel takes (predictors, responses, weights, extra parameters, scores, curvatures, derivatives
by the extra parameters) and leaves out terms that depend on the data alone. Unless `scores` is
empty it fills in each row's first derivative and minus its second, and adds to the last argument.
`curvatures` always has room for two more blocks than there are predictors, and serves as scratch.
"""

import math

from priorly.distributions import densities
from priorly.numerics.arrays import Vector
from priorly.numerics.compile.records import VECTOR, Signature
from priorly.numerics.vector import exp, fill, log, logistic, softplus

BLOCK = 512
"""The most rows in a block: few enough to stay in cache, and for their product not to overflow."""

# Added to a scaled noise SD: a perfect fit would otherwise have infinite density at zero.
_RESOLUTION = 1e-10

FAMILY = Signature(*[VECTOR] * 7)


@FAMILY.implement
def gaussian(
    eta: Vector, y: Vector, w: Vector, extra: Vector, score: Vector, curve: Vector, by_extra: Vector
) -> float:
    sigma = extra[0] + _RESOLUTION
    total = by_sigma = 0.0
    for i in range(eta.size):
        value, _, _, by_sd, _ = densities.normal(y[i], eta[i], sigma, 0.0)
        total += w[i] * value
        by_sigma += w[i] * by_sd
    for i in range(score.size):
        score[i] = w[i] * densities.normal(y[i], eta[i], sigma, 0.0)[2]
        curve[i] = w[i] / (sigma * sigma)
    by_extra[0] += by_sigma
    return total


@FAMILY.implement
def binomial(
    eta: Vector, y: Vector, w: Vector, extra: Vector, score: Vector, curve: Vector, by_extra: Vector
) -> float:
    """`y` is the share of hits. One logarithm of a product serves all the rows of weight 1."""
    total, product, heavy = 0.0, 1.0, 0
    for i in range(eta.size):
        small = exp(-abs(eta[i]))
        curve[i] = small
        product *= 1.0 + small
        total += w[i] * eta[i] * (y[i] - 1.0 if eta[i] > 0.0 else y[i])
        heavy = i + 1 if w[i] != 1.0 else heavy
    for i in range(heavy):
        total -= (w[i] - 1.0) * log(1.0 + curve[i])
    for i in range(score.size):
        small = curve[i]
        larger = 1.0 / (1.0 + small)
        score[i] = w[i] * (y[i] - 1.0 + small * larger if eta[i] > 0.0 else y[i] - small * larger)
        curve[i] = w[i] * small * larger * larger
    return total - math.log(product)


@FAMILY.implement
def poisson(
    eta: Vector, y: Vector, w: Vector, extra: Vector, score: Vector, curve: Vector, by_extra: Vector
) -> float:
    total = 0.0
    for i in range(eta.size):
        curve[i] = w[i] * exp(eta[i])
        total += w[i] * y[i] * eta[i] - curve[i]
    for i in range(score.size):
        score[i] = w[i] * y[i] - curve[i]
    return total


@FAMILY.implement
def negative_binomial(
    eta: Vector, y: Vector, w: Vector, extra: Vector, score: Vector, curve: Vector, by_extra: Vector
) -> float:
    dispersion = extra[0]
    total = by_dispersion = 0.0
    if score.size == 0:
        for i in range(eta.size):
            total += w[i] * densities.negative_binomial_link(y[i], eta[i], dispersion)[0]
    for i in range(score.size):
        value, slope, by_own = densities.negative_binomial_link(y[i], eta[i], dispersion)
        total += w[i] * value
        by_dispersion += w[i] * by_own
        score[i] = w[i] * slope
        curve[i] = w[i] * (y[i] - slope) * (dispersion + slope) / (y[i] + dispersion)
    by_extra[0] += by_dispersion
    return total


@FAMILY.implement
def student_t(
    eta: Vector, y: Vector, w: Vector, extra: Vector, score: Vector, curve: Vector, by_extra: Vector
) -> float:
    """The curvature is the expected one, since an outlier's own is negative."""
    dof, sigma = extra[0], extra[1] + _RESOLUTION
    total = by_dof = by_sigma = 0.0
    if score.size == 0:
        for i in range(eta.size):
            total += w[i] * densities.student_t(y[i], dof, eta[i], sigma)[0]
    for i in range(score.size):
        value, _, own_dof, slope, own_sigma = densities.student_t(y[i], dof, eta[i], sigma)
        total += w[i] * value
        by_dof += w[i] * own_dof
        by_sigma += w[i] * own_sigma
        score[i] = w[i] * slope
        curve[i] = w[i] * (dof + 1.0) / ((dof + 3.0) * sigma * sigma)
    by_extra[0] += by_dof
    by_extra[1] += by_sigma
    return total


@FAMILY.implement
def gamma(
    eta: Vector, y: Vector, w: Vector, extra: Vector, score: Vector, curve: Vector, by_extra: Vector
) -> float:
    """`y` is the log of the response; the density is of that log."""
    shape = extra[0]
    at_mean, _, by_shape, _, _ = densities.gamma(1.0, shape, shape, 0.0)
    count = deviance = 0.0
    for i in range(eta.size):
        curve[i] = exp(y[i] - eta[i])
        count += w[i]
        deviance += w[i] * (curve[i] - 1.0 - (y[i] - eta[i]))
    for i in range(score.size):
        score[i] = w[i] * shape * (curve[i] - 1.0)
        curve[i] *= w[i] * shape
    by_extra[0] += count * by_shape - deviance
    return count * at_mean - shape * deviance


@FAMILY.implement
def beta(
    eta: Vector, y: Vector, w: Vector, extra: Vector, score: Vector, curve: Vector, by_extra: Vector
) -> float:
    """The curvature is the expected one, with 1/x² + 1/(x + 0.6) for the trigamma function."""
    precision = extra[0]
    total = by_precision = 0.0
    if score.size == 0:
        for i in range(eta.size):
            a, b = precision * logistic(eta[i]), precision * logistic(-eta[i])
            total += w[i] * densities.beta(y[i], a, b, 0.0)[0]
    for i in range(score.size):
        a, b = precision * logistic(eta[i]), precision * logistic(-eta[i])
        value, _, by_a, by_b, _ = densities.beta(y[i], a, b, 0.0)
        slope = a * b / precision
        total += w[i] * value
        by_precision += w[i] * (a * by_a + b * by_b)
        score[i] = w[i] * slope * (by_a - by_b)
        near = (a * a + b * b) / (precision * precision)
        curve[i] = w[i] * (near + slope * slope * (1.0 / (a + 0.6) + 1.0 / (b + 0.6)))
    by_extra[0] += by_precision / precision
    return total


@FAMILY.implement
def ordinal(
    eta: Vector, y: Vector, w: Vector, gaps: Vector, score: Vector, curve: Vector, by_gap: Vector
) -> float:
    """Level k lies between cuts k - 1 and k. The first cut is at zero, and `gaps` give the rest.

    Its probability is logistic(eta - lower) logistic(upper - eta) (1 - exp(lower - upper)).
    """
    top = gaps.size + 1.0
    fill(curve[: eta.size], 0.0)
    for k in range(gaps.size):
        for i in range(eta.size):
            curve[i] += gaps[k] if y[i] > k + 1.0 else 0.0
    total = 0.0
    for i in range(eta.size):
        total -= w[i] * softplus(curve[i] - eta[i]) if y[i] > 0.0 else 0.0
    for i in range(score.size):
        score[i] = logistic(curve[i] - eta[i]) if y[i] > 0.0 else 0.0
    for k in range(gaps.size):
        count = 0.0
        for i in range(eta.size):
            curve[i] += gaps[k] if y[i] == k + 1.0 else 0.0
            count += w[i] if y[i] == k + 1.0 else 0.0
        total += count * math.log(-math.expm1(-gaps[k]))
        by_gap[k] += count / math.expm1(gaps[k])
    for i in range(eta.size):
        total -= w[i] * softplus(eta[i] - curve[i]) if y[i] < top else 0.0
    for i in range(score.size):
        curve[i] = logistic(eta[i] - curve[i]) if y[i] < top else 0.0
    for k in range(gaps.size):
        pull = 0.0
        for i in range(score.size):
            pull += w[i] * ((curve[i] if y[i] > k else 0.0) - (score[i] if y[i] > k + 1.0 else 0.0))
        by_gap[k] += pull
    for i in range(score.size):
        below, above = score[i], curve[i]
        score[i] = w[i] * (below - above)
        curve[i] = w[i] * (below * (1.0 - below) + above * (1.0 - above))
    return total


@FAMILY.implement
def categorical(
    eta: Vector, y: Vector, w: Vector, extra: Vector, score: Vector, curve: Vector, by_extra: Vector
) -> float:
    """One predictor after another, for each class but the first, whose predictor is zero.

    The curvatures are the diagonal of each row's matrix.
    """
    size = y.size
    peak, mass = curve[eta.size : eta.size + size], curve[eta.size + size :]
    fill(peak, 0.0)
    total = 0.0
    for k in range(eta.size // size):
        own = eta[k * size :]
        for i in range(size):
            peak[i] = own[i] if own[i] > peak[i] else peak[i]
            total += w[i] * own[i] if y[i] == k + 1.0 else 0.0
    for i in range(size):
        mass[i] = exp(-peak[i])
    for k in range(eta.size // size):
        own, shares = eta[k * size :], curve[k * size :]
        for i in range(size):
            shares[i] = exp(own[i] - peak[i])
            mass[i] += shares[i]
    for i in range(size):
        total -= w[i] * (peak[i] + log(mass[i]))
    for k in range(score.size // size):
        slopes, shares = score[k * size :], curve[k * size :]
        for i in range(size):
            p = shares[i] / mass[i]
            slopes[i] = w[i] * ((1.0 if y[i] == k + 1.0 else 0.0) - p)
            shares[i] = w[i] * p * (1.0 - p)
    return total
