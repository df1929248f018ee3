"""Each family's log-likelihood over a block of rows, as a function of their linear predictors.

A kernel takes (predictors, responses, weights, extra parameters, scores, curvatures, derivatives
by the extra parameters) and leaves out terms that depend on the data alone. Unless `scores` is
empty it fills in each row's first derivative and minus its second, and adds to the last argument.
"""

import math

from priorly.distributions import densities
from priorly.numerics.arrays import Vector
from priorly.numerics.records import VECTOR, Signature
from priorly.numerics.vector import exp, log

BLOCK = 512
"""The most rows in a block: few enough to stay in cache, and for their product not to overflow."""

FAMILY = Signature(*[VECTOR] * 7)


@FAMILY.implement
def gaussian(
    eta: Vector, y: Vector, w: Vector, extra: Vector, score: Vector, curve: Vector, by_extra: Vector
) -> float:
    sigma = extra[0]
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
