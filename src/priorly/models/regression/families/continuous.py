"""The families of a continuous response: Gaussian, Student-t, gamma and beta."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from priorly import distributions as dist
from priorly.distributions import densities
from priorly.distributions.base import POSITIVE, REAL, Domain, Scalar
from priorly.models.population import Moments, Population
from priorly.models.regression.data import Data
from priorly.models.regression.families.base import (
    FAMILY,
    TINY,
    Family,
    LogitLink,
    LogLink,
    ResponseScale,
    capped_exp,
)
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.special import special
from priorly.numerics.vector import exp, logistic

# Added to a scaled noise SD: a perfect fit would otherwise have infinite density at zero.
_RESOLUTION = 1e-10


@FAMILY.implement
def _gaussian(
    eta: Vector,
    y: Vector,
    w: Vector,
    auxiliary: Vector,
    gradient: Vector,
    curvature: Vector,
    by_auxiliary: Vector,
) -> float:
    sigma = auxiliary[0] + _RESOLUTION
    total = by_sigma = 0.0
    for i in range(eta.size):
        value, _, _, by_sd, _ = densities.normal(y[i], eta[i], sigma, 0.0)
        total += w[i] * value
        by_sigma += w[i] * by_sd
    for i in range(gradient.size):
        gradient[i] = w[i] * densities.normal(y[i], eta[i], sigma, 0.0)[2]
        curvature[i] = w[i] / (sigma * sigma)
    by_auxiliary[0] += by_sigma
    return total


class Gaussian(Family):
    name, link, kernel = "gaussian", "identity", _gaussian
    auxiliaries: Sequence[str] = ("sigma",)
    discrete, domain = False, REAL
    in_response_units = ("sigma",)
    conditionally_gaussian = True
    remedies: ClassVar = {"tails": "Use family='student-t', which discounts outliers."}

    def measures(self, data: Data) -> list[Vector]:
        return [data.response - data.rows.offset]

    def scale(self, moments: Sequence[Moments], first: Population) -> ResponseScale:
        return ResponseScale.of_response(moments[0].mean, moments[0].sd)

    def auxiliary_priors(self, scale: ResponseScale) -> list[Scalar]:
        return [dist.Exponential(1 / scale.unit)]

    def distribution(self, eta: Array, auxiliary: Any, trials: Any) -> Scalar:
        return dist.Normal(eta, auxiliary)

    def mean(
        self, etas: Sequence[Matrix], variances: Sequence[Matrix] | None, auxiliary: Any
    ) -> Array:
        return etas[0][:, None]


@FAMILY.implement
def _student_t(
    eta: Vector,
    y: Vector,
    w: Vector,
    auxiliary: Vector,
    gradient: Vector,
    curvature: Vector,
    by_auxiliary: Vector,
) -> float:
    """The curvature is the expected one, since an outlier's own is negative."""
    dof, sigma = auxiliary[0], auxiliary[1] + _RESOLUTION
    total = by_dof = by_sigma = 0.0
    if gradient.size == 0:
        for i in range(eta.size):
            total += w[i] * densities.student_t(y[i], dof, eta[i], sigma)[0]
    for i in range(gradient.size):
        value, _, own_dof, slope, own_sigma = densities.student_t(y[i], dof, eta[i], sigma)
        total += w[i] * value
        by_dof += w[i] * own_dof
        by_sigma += w[i] * own_sigma
        gradient[i] = w[i] * slope
        curvature[i] = w[i] * (dof + 1.0) / ((dof + 3.0) * sigma * sigma)
    by_auxiliary[0] += by_dof
    by_auxiliary[1] += by_sigma
    return total


class _CentredT(dist.StudentT):
    def mean(self) -> Any:
        """The centre, even for a draw of the degrees of freedom under which there is no mean."""
        return self.mode()


class StudentT(Gaussian):
    name, kernel, auxiliaries, row_cost = "student-t", _student_t, ("dof", "sigma"), 3.0
    conditionally_gaussian = False
    remedies: ClassVar = {}

    def scale(self, moments: Sequence[Moments], first: Population) -> ResponseScale:
        """The scale from quantiles, since one outlier can multiply the SD."""
        low, middle, high = first.quantiles(np.array([0.1, 0.5, 0.9])).tolist()
        scale = (
            ResponseScale(middle, (high - low) / 2) if high > low else super().scale(moments, first)
        )
        return scale._replace(auxiliaries=(5.0, 0.6))

    def auxiliary_priors(self, scale: ResponseScale) -> list[Scalar]:
        return [dist.Gamma(2.0, 0.1), *super().auxiliary_priors(scale)]

    def distribution(self, eta: Array, auxiliary: Any, trials: Any) -> Scalar:
        return _CentredT(auxiliary[..., 0], eta, auxiliary[..., 1])


@FAMILY.implement
def _gamma(
    eta: Vector,
    y: Vector,
    w: Vector,
    auxiliary: Vector,
    gradient: Vector,
    curvature: Vector,
    by_auxiliary: Vector,
) -> float:
    """`y` is the log of the response; the density is of that log."""
    shape = auxiliary[0]
    at_mean, _, by_shape, _, _ = densities.gamma(1.0, shape, shape, 0.0)
    count = deviance = 0.0
    for i in range(eta.size):
        curvature[i] = exp(y[i] - eta[i])
        count += w[i]
        deviance += w[i] * (curvature[i] - 1.0 - (y[i] - eta[i]))
    for i in range(gradient.size):
        gradient[i] = w[i] * shape * (curvature[i] - 1.0)
        curvature[i] *= w[i] * shape
    by_auxiliary[0] += count * by_shape - deviance
    return count * at_mean - shape * deviance


class Gamma(LogLink):
    """The variance is μ² / shape."""

    name, kernel, auxiliaries = "gamma", _gamma, ("shape",)
    discrete, domain = False, POSITIVE

    def measures(self, data: Data) -> list[Vector]:
        logs = np.log(data.response) - data.rows.offset
        return [logs, capped_exp(logs)]

    def scale(self, moments: Sequence[Moments], first: Population) -> ResponseScale:
        logs, ratios = moments
        return ResponseScale(
            math.log(ratios.mean + TINY), 1.0, auxiliaries=(1 / max(logs.sd, 1e-6) ** 2,)
        )

    def auxiliary_priors(self, scale: ResponseScale) -> list[Scalar]:
        return [_around(scale.auxiliaries[0])]

    def kernel_rows(self, data: Data) -> tuple[Vector, Vector]:
        return np.log(data.response), data.row_weights

    def log_constant(self, data: Data) -> float:
        return -float(data.row_weights @ np.log(data.response))

    def distribution(self, eta: Array, auxiliary: Any, trials: Any) -> Scalar:
        return dist.Gamma(auxiliary, auxiliary * np.exp(-np.clip(eta, -300.0, 300.0)))


@FAMILY.implement
def _beta(
    eta: Vector,
    y: Vector,
    w: Vector,
    auxiliary: Vector,
    gradient: Vector,
    curvature: Vector,
    by_auxiliary: Vector,
) -> float:
    """The curvature is the expected one, with 1/x² + 1/(x + 0.6) for the trigamma function."""
    precision = auxiliary[0]
    total = by_precision = 0.0
    if gradient.size == 0:
        for i in range(eta.size):
            a, b = precision * logistic(eta[i]), precision * logistic(-eta[i])
            total += w[i] * densities.beta(y[i], a, b, 0.0)[0]
    for i in range(gradient.size):
        a, b = precision * logistic(eta[i]), precision * logistic(-eta[i])
        value, _, by_a, by_b, _ = densities.beta(y[i], a, b, 0.0)
        slope = a * b / precision
        total += w[i] * value
        by_precision += w[i] * (a * by_a + b * by_b)
        gradient[i] = w[i] * slope * (by_a - by_b)
        near = (a * a + b * b) / (precision * precision)
        curvature[i] = w[i] * (near + slope * slope * (1.0 / (a + 0.6) + 1.0 / (b + 0.6)))
    by_auxiliary[0] += by_precision / precision
    return total


class Beta(LogitLink):
    """The variance is μ (1 - μ) / (1 + precision)."""

    name, kernel, auxiliaries = "beta", _beta, ("precision",)
    discrete, row_cost = False, 12.0
    domain = Domain("strictly between 0 and 1", lambda y: (y > 0) & (y < 1))

    def measures(self, data: Data) -> list[Vector]:
        return [data.response, data.rows.offset]

    def scale(self, moments: Sequence[Moments], first: Population) -> ResponseScale:
        (_, mean, sd), offsets = moments
        centre = math.log(mean / (1 - mean)) - offsets.mean
        return ResponseScale(
            centre, 1.0, auxiliaries=(mean * (1 - mean) / max(sd, 1e-6 * mean) ** 2,)
        )

    def auxiliary_priors(self, scale: ResponseScale) -> list[Scalar]:
        return [_around(scale.auxiliaries[0])]

    def distribution(self, eta: Array, auxiliary: Any, trials: Any) -> Scalar:
        eta = np.clip(eta, -300.0, 300.0)
        return dist.Beta(auxiliary * special.expit(eta), auxiliary * special.expit(-eta))


def _around(marginal: float) -> Scalar:
    """The default prior for a precision that would be `marginal` with no predictors, and that
    predictors raise.
    """
    return dist.LogNormal(math.log(marginal) + 1, 2.5)
