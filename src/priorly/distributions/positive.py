"""Continuous distributions of a positive number."""

import math
from typing import Any

import numpy as np

from priorly.distributions import densities
from priorly.distributions.base import POSITIVE, REAL, Parametric, Scalar, gamma_entropy
from priorly.distributions.real import Normal
from priorly.numerics.arrays import Array
from priorly.numerics.special import special


class Positive(Scalar):
    support = (0.0, math.inf)

    def mode(self) -> Any:
        return self._each(0.0)

    def cdf(self, x: Any) -> Any:
        with np.errstate(divide="ignore"):
            return self._cdf(np.maximum(np.asarray(x, np.float64), 0.0))

    def quantile(self, q: Any) -> Any:
        with np.errstate(divide="ignore"):
            return super().quantile(q)

    def _cdf(self, x: Array) -> Any:
        raise NotImplementedError

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self._quantile(rng.random(size))


class HalfNormal(Positive):
    """The absolute value of Normal(0, sd).

    Examples:
        >>> print(dist.HalfNormal(1).quantile(0.95).round(2))
        1.96
    """

    density = staticmethod(densities.half_normal)

    def __init__(self, sd: Any = 1.0) -> None:
        super().__init__(sd=(sd, POSITIVE))

    def mean(self) -> Any:
        return self.sd * math.sqrt(2 / math.pi)

    def var(self) -> Any:
        return self.sd**2 * (1 - 2 / math.pi)

    def entropy(self) -> Any:
        return 0.5 * math.log(math.pi * math.e / 2) + np.log(self.sd)

    def _cdf(self, x: Array) -> Any:
        return special.erf(x / (self.sd * math.sqrt(2)))

    def _quantile(self, q: Array) -> Array:
        return np.asarray(self.sd * math.sqrt(2) * special.erfinv(q))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return np.asarray(self.sd * np.abs(rng.standard_normal(size)))


class HalfCauchy(Positive):
    """The absolute value of Cauchy(0, scale).

    Examples:
        >>> print(dist.HalfCauchy(2).quantile(0.5).round(2))
        2.0
    """

    density = staticmethod(densities.half_cauchy)

    def __init__(self, scale: Any = 1.0) -> None:
        super().__init__(scale=(scale, POSITIVE))

    def mean(self) -> Any:
        return self._each(math.inf)

    def var(self) -> Any:
        return self._each(math.inf)

    def entropy(self) -> Any:
        return np.log(2 * math.pi * self.scale)

    def _cdf(self, x: Array) -> Any:
        return np.arctan2(x, self.scale) * 2 / math.pi

    def _quantile(self, q: Array) -> Array:
        return np.asarray(self.scale * np.sin(q * math.pi / 2) / np.sin((1 - q) * math.pi / 2))


class LogNormal(Positive):
    """The exponential of Normal(log_mean, log_sd).

    Examples:
        >>> print(dist.LogNormal(0, 1).quantile(0.5))
        1.0
    """

    density = staticmethod(densities.log_normal)

    def __init__(self, log_mean: Any = 0.0, log_sd: Any = 1.0) -> None:
        super().__init__(log_mean=(log_mean, REAL), log_sd=(log_sd, POSITIVE))

    @property
    def _logarithm(self) -> Normal:
        return Normal(self.log_mean, self.log_sd)

    def mean(self) -> Any:
        return np.exp(self.log_mean + self.log_sd**2 / 2)

    def var(self) -> Any:
        return np.expm1(self.log_sd**2) * self.mean() ** 2

    def mode(self) -> Any:
        return np.exp(self.log_mean - self.log_sd**2)

    def entropy(self) -> Any:
        return self._logarithm.entropy() + self.log_mean

    def _cdf(self, x: Array) -> Any:
        return self._logarithm.cdf(np.log(x))

    def _quantile(self, q: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(self._logarithm.quantile(q)))


class Exponential(Positive):
    """Density rate * exp(-rate * x).

    Examples:
        >>> print(dist.Exponential(4).mean())
        0.25
    """

    density = staticmethod(densities.exponential)

    def __init__(self, rate: Any = 1.0) -> None:
        super().__init__(rate=(rate, POSITIVE))

    def mean(self) -> Any:
        return 1 / self.rate

    def var(self) -> Any:
        return self.rate**-2

    def entropy(self) -> Any:
        return 1 - np.log(self.rate)

    def _cdf(self, x: Array) -> Any:
        return -np.expm1(-self.rate * x)

    def _quantile(self, q: Array) -> Array:
        return np.asarray(-np.log1p(-q) / self.rate)


def _shape_parameter(distribution: Parametric) -> Any:
    """The attribute `shape` is the shape of the array of distributions."""
    return distribution.parameters["shape"]


class Gamma(Positive):
    """Density proportional to x^(shape - 1) exp(-rate * x).

    Examples:
        >>> print(dist.Gamma(3, 2).mean())
        1.5
    """

    density = staticmethod(densities.gamma)
    _k = property(_shape_parameter)

    def __init__(self, shape: Any, rate: Any = 1.0) -> None:
        super().__init__(shape=(shape, POSITIVE), rate=(rate, POSITIVE))

    def mean(self) -> Any:
        return self._k / self.rate

    def var(self) -> Any:
        return self._k / self.rate**2

    def mode(self) -> Any:
        return np.maximum(self._k - 1, 0.0) / self.rate

    def entropy(self) -> Any:
        return gamma_entropy(self._k) - np.log(self.rate)

    def _cdf(self, x: Array) -> Any:
        return special.gammainc(self._k, self.rate * x)

    def _quantile(self, q: Array) -> Array:
        return np.asarray(special.gammaincinv(self._k, q) / self.rate)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return np.asarray(rng.standard_gamma(self._k, size) / self.rate)


class InverseGamma(Positive):
    """Density proportional to x^(-shape - 1) exp(-scale / x).

    Examples:
        >>> print(dist.InverseGamma(3, 4).mean())
        2.0
    """

    density = staticmethod(densities.inverse_gamma)
    _k = property(_shape_parameter)

    def __init__(self, shape: Any, scale: Any = 1.0) -> None:
        super().__init__(shape=(shape, POSITIVE), scale=(scale, POSITIVE))

    def mean(self) -> Any:
        with np.errstate(divide="ignore"):
            return self.scale / np.maximum(self._k - 1, 0.0)

    def var(self) -> Any:
        with np.errstate(divide="ignore"):
            return self.mean() ** 2 / np.maximum(self._k - 2, 0.0)

    def mode(self) -> Any:
        return self.scale / (self._k + 1)

    def entropy(self) -> Any:
        return gamma_entropy(self._k) - 2 * special.digamma(self._k) + np.log(self.scale)

    def _cdf(self, x: Array) -> Any:
        return special.gammaincc(self._k, self.scale / x)

    def _quantile(self, q: Array) -> Array:
        return np.asarray(self.scale / special.gammainccinv(self._k, q))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return np.asarray(self.scale / rng.standard_gamma(self._k, size))


class Lomax(Positive):
    """An exponential wait whose rate is Gamma(shape, scale): survival (1 + x / scale)^-shape.

    Examples:
        >>> print(dist.Lomax(3, 4).mean())
        2.0
    """

    density = staticmethod(densities.lomax)
    _k = property(_shape_parameter)

    def __init__(self, shape: Any, scale: Any = 1.0) -> None:
        super().__init__(shape=(shape, POSITIVE), scale=(scale, POSITIVE))

    def mean(self) -> Any:
        return InverseGamma(self._k, self.scale).mean()

    def var(self) -> Any:
        return self._k * InverseGamma(self._k, self.scale).var()

    def entropy(self) -> Any:
        return 1 + 1 / self._k + np.log(self.scale / self._k)

    def _cdf(self, x: Array) -> Any:
        return -np.expm1(-self._k * np.log1p(x / self.scale))

    def _quantile(self, q: Array) -> Array:
        return np.asarray(self.scale * np.expm1(-np.log1p(-q) / self._k))
