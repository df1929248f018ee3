"""Continuous distributions on the whole line or on an interval."""

import math
from typing import Any

import numpy as np

from priorly.distributions import densities
from priorly.distributions.base import POSITIVE, REAL, Scalar, gamma_entropy
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array
from priorly.numerics.special import special
from priorly.numerics.vector import LOG_2PI


class Symmetric(Scalar):
    """A location and a scale applied to a standard form that is symmetric about zero."""

    @property
    def location_and_scale(self) -> tuple[Any, Any]:
        *_, location, scale = self.parameters.values()
        return location, scale

    def mode(self) -> Any:
        return self._each(self.location_and_scale[0])

    def mean(self) -> Any:
        return self.mode()

    def _standardise(self, x: Any) -> Array:
        location, scale = self.location_and_scale
        return (np.asarray(x, np.float64) - location) / scale

    def _restore(self, z: Any) -> Array:
        location, scale = self.location_and_scale
        return np.asarray(location + scale * z)


class Normal(Symmetric):
    """The Gaussian with a mean and a standard deviation.

    Examples:
        >>> print(dist.Normal(0, 1).quantile(0.975).round(2))
        1.96
    """

    density = staticmethod(densities.normal)

    def __init__(self, mean: Any = 0.0, sd: Any = 1.0) -> None:
        super().__init__(mean=(mean, REAL), sd=(sd, POSITIVE))

    def var(self) -> Any:
        return self._each(self.sd**2)

    def entropy(self) -> Any:
        return self._each(0.5 * (1 + LOG_2PI) + np.log(self.sd))

    def cdf(self, x: Any) -> Any:
        return special.ndtr(self._standardise(x))

    def _quantile(self, q: Array) -> Array:
        return self._restore(special.ndtri(q))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self._restore(rng.standard_normal(size))


class StudentT(Symmetric):
    """Density proportional to (1 + z²/dof)^(-(dof + 1)/2), with z = (x - location)/scale.

    Examples:
        >>> print(dist.StudentT(4, 0, 1).var())
        2.0
    """

    density = staticmethod(densities.student_t)

    def __init__(self, dof: Any, location: Any = 0.0, scale: Any = 1.0) -> None:
        super().__init__(dof=(dof, POSITIVE), location=(location, REAL), scale=(scale, POSITIVE))

    def mean(self) -> Any:
        return self._each(np.where(self.dof > 1, self.location, math.nan))

    def var(self) -> Any:
        finite = self.scale**2 * self.dof / np.where(self.dof > 2, self.dof - 2, 1.0)
        return self._each(np.select([self.dof > 2, self.dof > 1], [finite, math.inf], math.nan))

    def entropy(self) -> Any:
        half = self.dof / 2
        terms = gamma_entropy(half) - gamma_entropy(half + 0.5) + special.digamma(half + 0.5)
        terms += 0.5 * (1 + np.log(math.pi * self.dof)) - 1.5 * special.digamma(half)
        return self._each(terms + np.log(self.scale))

    def cdf(self, x: Any) -> Any:
        return special.stdtr(self.dof, self._standardise(x))

    def _quantile(self, q: Array) -> Array:
        return self._restore(np.where(q == 0, -math.inf, special.stdtrit(self.dof, q)))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self._restore(rng.standard_t(self.dof, size))


class Cauchy(Symmetric):
    """Density proportional to 1 / (1 + z²), with z = (x - location)/scale.

    Examples:
        >>> print(dist.Cauchy(0, 1).cdf(1).round(2))
        0.75
    """

    density = staticmethod(densities.cauchy)

    def __init__(self, location: Any = 0.0, scale: Any = 1.0) -> None:
        super().__init__(location=(location, REAL), scale=(scale, POSITIVE))

    def mean(self) -> Any:
        return self._each(math.nan)

    def var(self) -> Any:
        return self._each(math.nan)

    def entropy(self) -> Any:
        return self._each(np.log(4 * math.pi * self.scale))

    def cdf(self, x: Any) -> Any:
        return np.arctan2(1, -self._standardise(x)) / math.pi

    def _quantile(self, q: Array) -> Array:
        nearer = np.minimum(q, 1 - q)
        with np.errstate(divide="ignore"):
            return self._restore(np.sign(q - 0.5) / np.tan(math.pi * nearer))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self._restore(rng.standard_cauchy(size))


class Laplace(Symmetric):
    """Density proportional to `exp(-|x - location| / scale)`.

    Examples:
        >>> print(dist.Laplace(0, 1).var())
        2.0
    """

    density = staticmethod(densities.laplace)

    def __init__(self, location: Any = 0.0, scale: Any = 1.0) -> None:
        super().__init__(location=(location, REAL), scale=(scale, POSITIVE))

    def var(self) -> Any:
        return self._each(2 * self.scale**2)

    def entropy(self) -> Any:
        return self._each(1 + np.log(2 * self.scale))

    def cdf(self, x: Any) -> Any:
        z = self._standardise(x)
        tail = 0.5 * np.exp(-np.abs(z))
        return np.where(z < 0, tail, 1 - tail)[()]

    def _quantile(self, q: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self._restore(np.sign(0.5 - q) * np.log(2 * np.minimum(q, 1 - q)))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self._restore(rng.laplace(size=size))


class Beta(Scalar):
    """Density proportional to x^(a - 1) (1 - x)^(b - 1) on [0, 1].

    Examples:
        >>> print(dist.Beta(1, 3).mean())
        0.25
    """

    density = staticmethod(densities.beta)
    support = (0.0, 1.0)

    def __init__(self, a: Any, b: Any) -> None:
        super().__init__(a=(a, POSITIVE), b=(b, POSITIVE))

    def mean(self) -> Any:
        return self.a / (self.a + self.b)

    def var(self) -> Any:
        total = self.a + self.b
        return self.a * self.b / (total**2 * (total + 1))

    def mode(self) -> Any:
        """NaN where there is no single highest point."""
        a, b = self.a - 1, self.b - 1
        inside = (a > 0) & (b > 0)
        cases = [inside, (a <= 0) & (b >= 0) & (a < b), (a >= 0) & (b <= 0) & (a > b)]
        return np.select(cases, [a / np.where(inside, a + b, 1.0), 0.0, 1.0], math.nan)[()]

    def entropy(self) -> Any:
        total = self.a + self.b
        parts = gamma_entropy(self.a) + gamma_entropy(self.b)
        return parts - gamma_entropy(total) - special.digamma(total)

    def cdf(self, x: Any) -> Any:
        return special.betainc(self.a, self.b, np.clip(x, 0.0, 1.0))

    def _quantile(self, q: Array) -> Array:
        return np.asarray(special.betaincinv(self.a, self.b, q))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.beta(self.a, self.b, size)


class Uniform(Scalar):
    """Constant density on [low, high].

    Examples:
        >>> print(dist.Uniform(2, 6).cdf(3))
        0.25
    """

    density = staticmethod(densities.uniform)

    def __init__(self, low: Any = 0.0, high: Any = 1.0) -> None:
        super().__init__(low=(low, REAL), high=(high, REAL))
        if np.any(self.low >= self.high):
            raise PriorlyError(f"Uniform needs low below high, not {low} and {high}")

    @property
    def support(self) -> tuple[Any, Any]:
        return self.low, self.high

    def mean(self) -> Any:
        return (self.low + self.high) / 2

    def mode(self) -> Any:
        """The midpoint, though every point is as high."""
        return self.mean()

    def var(self) -> Any:
        return (self.high - self.low) ** 2 / 12

    def entropy(self) -> Any:
        return np.log(self.high - self.low)

    def cdf(self, x: Any) -> Any:
        return np.clip((np.asarray(x) - self.low) / (self.high - self.low), 0.0, 1.0)

    def _quantile(self, q: Array) -> Array:
        return np.asarray(self.low + q * (self.high - self.low))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.uniform(self.low, self.high, size)
