"""The Poisson and negative binomial families."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from priorly import distributions as dist
from priorly.distributions import densities
from priorly.distributions.base import Scalar
from priorly.models.population import Moments, Population
from priorly.models.regression.data import Data
from priorly.models.regression.families.base import (
    FAMILY,
    TINY,
    LogLink,
    ResponseScale,
    capped_exp,
)
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.special import special


@FAMILY.implement
def _poisson(
    eta: Vector,
    y: Vector,
    w: Vector,
    auxiliary: Vector,
    gradient: Vector,
    curvature: Vector,
    by_auxiliary: Vector,
) -> float:
    total = 0.0
    for i in range(eta.size):
        value, curvature[i] = densities.poisson_link(y[i], eta[i])
        total += w[i] * value
    for i in range(gradient.size):
        gradient[i] = w[i] * (y[i] - curvature[i])
        curvature[i] *= w[i]
    return total


class Poisson(LogLink):
    name, kernel = "poisson", _poisson
    remedies: ClassVar = {"overdispersion": "Use family='negative-binomial'."}

    def measures(self, data: Data) -> list[Vector]:
        return [data.response, capped_exp(data.rows.offset)]

    def scale(self, moments: Sequence[Moments], first: Population) -> ResponseScale:
        (rows, mean, _), exposures = moments
        return ResponseScale(math.log(max(mean, 0.5 / rows) / (exposures.mean + TINY)), 1.0, mean)

    def log_constant(self, data: Data) -> float:
        return -float(data.row_weights @ special.gammaln(data.response + 1))

    def distribution(self, eta: Array, auxiliary: Any, trials: Any) -> Scalar:
        return dist.Poisson(capped_exp(eta))


@FAMILY.implement
def _negative_binomial(
    eta: Vector,
    y: Vector,
    w: Vector,
    auxiliary: Vector,
    gradient: Vector,
    curvature: Vector,
    by_auxiliary: Vector,
) -> float:
    dispersion = auxiliary[0]
    total = by_dispersion = 0.0
    if gradient.size == 0:
        for i in range(eta.size):
            total += w[i] * densities.negative_binomial_link(y[i], eta[i], dispersion)[0]
    for i in range(gradient.size):
        value, slope, by_own = densities.negative_binomial_link(y[i], eta[i], dispersion)
        total += w[i] * value
        by_dispersion += w[i] * by_own
        gradient[i] = w[i] * slope
        curvature[i] = w[i] * (y[i] - slope) * (dispersion + slope) / (y[i] + dispersion)
    by_auxiliary[0] += by_dispersion
    return total


class NegativeBinomial(Poisson):
    name, kernel = "negative-binomial", _negative_binomial
    auxiliaries, row_cost = ("dispersion",), 6.0
    remedies: ClassVar = {}

    def auxiliary_priors(self, scale: ResponseScale) -> list[Scalar]:
        """Its mean, ten times the typical count, is where the family is all but Poisson."""
        return [dist.Gamma(0.5, 0.05 / (1 + scale.mean_response))]

    def distribution(self, eta: Array, auxiliary: Any, trials: Any) -> Scalar:
        return dist.NegativeBinomial(capped_exp(eta), auxiliary)
