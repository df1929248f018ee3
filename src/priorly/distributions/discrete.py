"""Distributions of a count, and of a known value."""

import math
from typing import Any

import numpy as np

from priorly.distributions import densities
from priorly.distributions.base import (
    COUNT,
    EXTENDED,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Domain,
    Scalar,
    count_quantile,
)
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array
from priorly.numerics.special import special


class Count(Scalar):
    """A distribution on 0, 1, 2, ..."""

    discrete = True

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, math.inf

    def cdf(self, x: Any) -> Any:
        count, most = np.floor(np.asarray(x, np.float64)), self.support[1]
        inside = self._cdf(np.where((count < 0) | (count >= most), 0.0, count))
        return np.select([count < 0, count >= most], [0.0, 1.0], inside)[()]

    def entropy(self) -> Any:
        """Summed over the counts that carry all but 1e-15 of the mass."""
        low, high = self.interval(1 - 1e-15)
        # A wide distribution is smooth, so evenly spaced counts sum it as well as all of them.
        stride = np.where(low > 0, np.ceil((high - low + 1) / 1000), 1.0)
        steps = np.arange(np.max((high - low) / stride) + 1).reshape(-1, *(1,) * len(self.shape))
        return stride * special.entr(np.exp(self.log_prob(low + steps * stride))).sum(axis=0)

    def _cdf(self, count: Array) -> Array:
        raise NotImplementedError

    def _quantile(self, q: Array) -> Array:
        guess = self.mean() + self.std() * np.clip(special.ndtri(q), -40, 40)
        return count_quantile(self.cdf, q, guess, self.support[1])


class Trials(Count):
    """The hits in independent trials, whose chance is given as `p` or as `logit`."""

    trials: Any

    def __init__(self, p: Any, logit: Any, **others: tuple[Any, Domain]) -> None:
        if (p is None) == (logit is None):
            raise PriorlyError(f"{type(self).__name__} takes either p or logit")
        chance = {"p": (p, PROBABILITY)} if logit is None else {"logit": (logit, EXTENDED)}
        super().__init__(**others, **chance)

    @property
    def p(self) -> Any:
        return self.parameters["p"] if "p" in self.parameters else special.expit(self.logit)

    @property
    def _miss(self) -> Any:
        return 1 - self.p if "p" in self.parameters else special.expit(-self.logit)

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.trials

    def mean(self) -> Any:
        return self.trials * self.p

    def var(self) -> Any:
        return self.trials * self.p * self._miss

    def mode(self) -> Any:
        return np.maximum(np.ceil((self.trials + 1) * self.p) - 1, 0.0)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.binomial(np.asarray(self.trials, np.int64), self.p, size)


class Bernoulli(Trials):
    """1 with probability `p`, else 0."""

    trials = 1.0

    def __init__(self, p: Any = None, *, logit: Any = None) -> None:
        super().__init__(p, logit)

    @property
    def density(self) -> densities.Density:
        return densities.bernoulli if "p" in self.parameters else densities.bernoulli_logit

    def _cdf(self, count: Array) -> Array:
        return self._miss + 0 * count


class Binomial(Trials):
    """The number of hits in `trials` trials that each hit with probability `p`."""

    def __init__(self, trials: Any, p: Any = None, *, logit: Any = None) -> None:
        super().__init__(p, logit, trials=(trials, COUNT))

    @property
    def density(self) -> densities.Density:
        return densities.binomial if "p" in self.parameters else densities.binomial_logit

    def _cdf(self, count: Array) -> Array:
        return special.betainc(np.maximum(self.trials - count, 1.0), count + 1, self._miss)


class Poisson(Count):
    """Mass rate^x exp(-rate) / x!."""

    density = staticmethod(densities.poisson)

    def __init__(self, rate: Any) -> None:
        super().__init__(rate=(rate, NON_NEGATIVE))

    def mean(self) -> Any:
        return self.rate

    def var(self) -> Any:
        return self.rate

    def mode(self) -> Any:
        return np.floor(self.rate)

    def _cdf(self, count: Array) -> Array:
        return special.pdtr(count, self.rate)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.poisson(self.rate, size)


class NegativeBinomial(Count):
    """A count with the given mean, and variance mean + mean² / dispersion."""

    density = staticmethod(densities.negative_binomial)

    def __init__(self, mean: Any, dispersion: Any) -> None:
        super().__init__(mean=(mean, NON_NEGATIVE), dispersion=(dispersion, POSITIVE))

    def mean(self) -> Any:
        return self._each(self.parameters["mean"])

    def var(self) -> Any:
        return self.mean() + self.mean() ** 2 / self.dispersion

    def mode(self) -> Any:
        return np.floor(self.mean() * np.maximum(1 - 1 / self.dispersion, 0.0))

    def _cdf(self, count: Array) -> Array:
        share = self.dispersion / (self.dispersion + self.parameters["mean"])
        return special.betainc(self.dispersion, count + 1, share)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.poisson(rng.gamma(self.dispersion, self.mean() / self.dispersion, size), size)


class PointMass(Scalar):
    """All the probability on one value. As a prior, it fixes a parameter."""

    discrete = True

    def __init__(self, value: Any) -> None:
        super().__init__(value=(value, REAL))

    @property
    def support(self) -> tuple[Any, Any]:
        return self.value, self.value

    def mean(self) -> Any:
        return self.value

    def mode(self) -> Any:
        return self.value

    def var(self) -> Any:
        return self._each(0.0)

    def entropy(self) -> Any:
        return self._each(0.0)

    def log_prob(self, x: Any) -> Any:
        return np.where(np.asarray(x) == self.value, 0.0, -math.inf)[()]

    def cdf(self, x: Any) -> Any:
        return np.where(np.asarray(x) >= self.value, 1.0, 0.0)[()]

    def _quantile(self, q: Array) -> Array:
        return np.asarray(self.value + 0 * q)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return np.full(size, self.value)
