"""Families: what a response may be, how it is scaled, and its law given a linear predictor."""

import math
from typing import Any, NamedTuple

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import COUNT, Domain, Scalar
from priorly.errors import PriorlyError, listing, unknown
from priorly.io.columns import Column, Labels
from priorly.models.regression import family_kernels
from priorly.models.regression.problem import Data
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.records import Callback
from priorly.numerics.special import special

_BINARY = Domain("0 or 1", lambda y: (y == 0) | (y == 1))


class Scale(NamedTuple):
    """Where the linear predictor, less its offset, typically lies, and its unit of measure."""

    centre: float
    unit: float
    mean_response: float = 0.0

    @classmethod
    def of_response(cls, mean: float, sd: float) -> "Scale":
        return cls(float(mean), float(sd or abs(mean) or 1.0))


class Family:
    """`extra` names the family's own parameter; `has_units` says that it, the response and the
    linear predictor share a unit."""

    name: str
    link: str
    kernel: Callback
    extra: str | None = None
    has_units = False
    discrete = True

    def read(self, values: Column, subject: str) -> tuple[Vector, list[Any] | None]:
        """The response as numbers, with its classes if it has any."""
        if isinstance(values, Labels):
            raise PriorlyError(
                f"the {self.name} family needs numbers, but {subject} has {listing(values.levels, 3)}"
            )
        if self.discrete:
            COUNT.check(values, f"for the {self.name} family, {subject}")
        return np.asarray(values, np.float64), None

    def scale(self, data: Data) -> Scale:
        raise NotImplementedError

    def extra_prior(self, scale: Scale) -> Scalar:
        raise NotImplementedError

    def kernel_rows(self, data: Data) -> tuple[Vector, Vector]:
        """The responses and weights as the kernel takes them."""
        return data.response, data.shares

    def log_constant(self, data: Data) -> float:
        """The part of the log-likelihood that the kernel leaves out."""
        return 0.0

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        raise NotImplementedError


class Gaussian(Family):
    name, link, kernel, extra = "gaussian", "identity", family_kernels.gaussian, "sigma"
    has_units, discrete = True, False

    def scale(self, data: Data) -> Scale:
        values = data.response - data.rows.offset
        values -= (origin := values[0])
        mean = np.average(values, weights=data.weights)
        sd = math.sqrt(np.average((values - mean) ** 2, weights=data.weights))
        return Scale.of_response(origin + mean, sd)

    def extra_prior(self, scale: Scale) -> Scalar:
        return dist.Exponential(1 / scale.unit)

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return dist.Normal(eta, extra)


class Bernoulli(Family):
    name, link, kernel = "bernoulli", "logit", family_kernels.binomial

    def read(self, values: Column, subject: str) -> tuple[Vector, list[Any] | None]:
        if not isinstance(values, Labels):
            classes = [False, True] if values.dtype == bool else [0, 1]
            return _BINARY.check(values, f"for the bernoulli family, {subject}").copy(), classes
        if len(values.levels) != 2:
            raise PriorlyError(
                f"the bernoulli family needs two classes, but {subject} has "
                f"{len(values.levels)}: {listing(values.levels)}"
            )
        return values.codes.astype(np.float64), values.levels

    def scale(self, data: Data) -> Scale:
        return Scale(-float(np.average(data.rows.offset, weights=data.weights)), 1.0)

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return dist.Bernoulli(logit=eta)


class Binomial(Bernoulli):
    name = "binomial"

    def kernel_rows(self, data: Data) -> tuple[Vector, Vector]:
        trials = np.ones(1) if data.trials is None else data.trials
        return data.response / np.maximum(trials, 1.0), data.shares * trials

    def log_constant(self, data: Data) -> float:
        ways = dist.Binomial(data.trials, 0.5).log_prob(data.response)
        return float(data.shares @ (ways + math.log(2) * np.asarray(data.trials)))

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return dist.Binomial(trials, logit=eta)


class Poisson(Family):
    name, link, kernel = "poisson", "log", family_kernels.poisson

    def scale(self, data: Data) -> Scale:
        top = data.rows.offset.max()
        exposure = data.shares @ np.exp(data.rows.offset - top)
        total = float(data.shares @ data.response)
        return Scale(math.log(max(total, 0.5) / exposure) - top, 1.0, total / data.shares.sum())

    def log_constant(self, data: Data) -> float:
        return -float(data.shares @ special.gammaln(data.response + 1))

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return dist.Poisson(_rate(eta))


class NegativeBinomial(Poisson):
    name, kernel, extra = "negative-binomial", family_kernels.negative_binomial, "dispersion"

    def extra_prior(self, scale: Scale) -> Scalar:
        """Its mean, ten times the typical count, is where the family is all but Poisson."""
        return dist.Gamma(0.5, 0.05 / (1 + scale.mean_response))

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return dist.NegativeBinomial(_rate(eta), extra)


def _rate(eta: Array) -> Array:
    """Capped where the square, which a variance needs, is still finite."""
    return np.exp(np.minimum(eta, 300.0))


FAMILIES = {
    family.name: family
    for family in (Gaussian(), Bernoulli(), Binomial(), Poisson(), NegativeBinomial())
}


def family_named(name: Any) -> Family:
    key = str(name).lower().replace("_", "-")
    if key not in FAMILIES:
        raise unknown("family", name, ["auto", *FAMILIES])
    return FAMILIES[key]


def family_for(values: Column) -> Family:
    """Bernoulli for labels, booleans, or both of 0 and 1 and nothing else; otherwise Gaussian."""
    if isinstance(values, Labels) or values.dtype == bool:
        return FAMILIES["bernoulli"]
    return FAMILIES["bernoulli" if _BINARY.holds(values).all() and np.ptp(values) else "gaussian"]
