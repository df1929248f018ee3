"""Distributions with limits: one cut off at them, one piled up at them, and a flat prior."""

import math
from typing import Any

import numpy as np

from priorly.distributions.base import EXTENDED, Distribution, Parametric, Scalar, numbers
from priorly.distributions.quadrature import expectation
from priorly.distributions.real import Symmetric
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array


class Flat(Parametric):
    """Density 1 between `low` and `high`: an improper prior for `pr.Model`, with no draws.

    Examples:
        >>> print(dist.Flat(0).log_prob(7))
        0.0
    """

    def __init__(self, low: Any = -math.inf, high: Any = math.inf) -> None:
        super().__init__(low=(low, EXTENDED), high=(high, EXTENDED))
        if np.any(self.low >= self.high):
            raise PriorlyError(f"Flat needs low below high, not {low} and {high}")

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.low.shape, self.high.shape)

    def log_prob(self, x: Any) -> Any:
        x = numbers(x, "a value of Flat")
        return np.where((x >= self.low) & (x <= self.high), 0.0, -math.inf)[()]

    def _improper(self, *arguments: Any, **options: Any) -> Any:
        raise PriorlyError("Flat is improper, so it has no draws or moments: use a proper prior")

    mean = var = cdf = _quantile = _sample = _improper


class Limited(Parametric):
    """A distribution of one number, `base`, and the closed interval from `low` to `high`."""

    def __init__(self, base: Distribution, low: Any = -math.inf, high: Any = math.inf) -> None:
        name = type(self).__name__
        if not isinstance(base, Scalar):
            raise PriorlyError(f"{name} needs a distribution of one number, not {base!r}")
        super().__init__(low=(low, EXTENDED), high=(high, EXTENDED))
        try:
            shape = np.broadcast_shapes(base.shape, self.low.shape, self.high.shape)
        except ValueError:
            raise PriorlyError(f"the limits of {name} do not fit the shape {base.shape}") from None
        if np.any(self.low >= self.high):
            raise PriorlyError(f"{name} needs low below high, not {low} and {high}")
        parameters = {"base": base, **self.parameters}
        self.__dict__.update(parameters=parameters, discrete=base.discrete, _shape=shape)

    def __repr__(self) -> str:
        low, high = (np.array2string(x, threshold=8) for x in (self.low, self.high))
        return f"{type(self).__name__}({self.base}, low={low}, high={high})"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def support(self) -> tuple[Any, Any]:
        low, high = self.base.support
        return np.maximum(low, self.low), np.minimum(high, self.high)

    def mean(self) -> Any:
        return expectation(self, lambda x: x)

    def var(self) -> Any:
        mean = self.mean()
        return expectation(self, lambda x: (x - mean) ** 2)

    def _before(self, x: Any) -> Any:
        """The last value below `x`."""
        return np.ceil(x) - 1 if self.discrete else x

    def _reflect(self, x: Any) -> Any:
        return 2 * self.base.location_and_scale[0] - x

    def _mass(self, low: Any, high: Any) -> Any:
        """Of the base. A symmetric one is mirrored, which keeps the digits of its upper tail."""
        direct = self.base.cdf(high) - self.base.cdf(self._before(low))
        if not isinstance(self.base, Symmetric):
            return direct
        reflected = self.base.cdf(self._reflect(low)) - self.base.cdf(self._reflect(high))
        return np.where(low > self._reflect(low), reflected, direct)


class Truncated(Limited):
    """`base` given that its value lies from `low` to `high`: other values are never recorded.

    Examples:
        >>> print(dist.Truncated(dist.Normal(0, 1), low=0).quantile(0.95).round(2))
        1.96
    """

    @property
    def log_mass(self) -> Any:
        """The log of the probability that `base` gives to the interval."""
        mass = self._mass(self.low, self.high)
        if not np.all(mass > 0):
            raise PriorlyError(f"the limits of {self} leave it no probability")
        return np.log(mass)

    def mode(self) -> Any:
        return np.clip(self.base.mode(), self.low, self.high)

    def entropy(self) -> Any:
        return -expectation(self, self.log_prob)

    def log_prob(self, x: Any) -> Any:
        x = numbers(x, "a value of Truncated")
        outside = (x < self.low) | (x > self.high)
        return np.where(outside, -math.inf, self.base.log_prob(x) - self.log_mass)[()]

    def cdf(self, x: Any) -> Any:
        mass = self._mass(self.low, np.minimum(x, self.high))
        return np.clip(mass / np.exp(self.log_mass), 0.0, 1.0)

    def _quantile(self, q: Array) -> Array:
        base, share = self.base, np.maximum(q, 1e-12 * self.discrete) * np.exp(self.log_mass)
        top = np.where(q < 1, 1 - 1e-16, 1.0)
        found = base.quantile(np.minimum(base.cdf(self._before(self.low)) + share, top))
        if isinstance(base, Symmetric):
            beyond = base.cdf(self._reflect(self.high)) + (1 - q) * np.exp(self.log_mass)
            reflected = self._reflect(base.quantile(np.minimum(beyond, 1.0)))
            found = np.where(self.low > self._reflect(self.low), reflected, found)
        return np.asarray(np.clip(found, self.low, self.high))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self._quantile(np.asarray(rng.random(size)))


class Censored(Limited):
    """`base`, with any value beyond a limit recorded as that limit.

    `log_prob` gives the mass at a limit, and the density between them.

    Examples:
        >>> print(dist.Censored(dist.Normal(0, 1), low=0).cdf(0))
        0.5
    """

    def log_prob(self, x: Any) -> Any:
        x = numbers(x, "a value of Censored")
        with np.errstate(divide="ignore"):
            ends = np.log(self.base.cdf(self.low)), np.log(self._mass(self.high, math.inf))
        cases = [(x < self.low) | (x > self.high), x == self.low, x == self.high]
        return np.select(cases, [-math.inf, *ends], self.base.log_prob(x))[()]

    def cdf(self, x: Any) -> Any:
        x = numbers(x, "a value of Censored")
        return np.select([x < self.low, x >= self.high], [0.0, 1.0], self.base.cdf(x))[()]

    def _quantile(self, q: Array) -> Array:
        return np.asarray(np.clip(self.base.quantile(q), self.low, self.high))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return np.asarray(np.clip(self.base._sample(rng, size), self.low, self.high))
