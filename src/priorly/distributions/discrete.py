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
from priorly.numerics.threads import slices

_MOST_SUMMED = 10**7


def _beta_cdf(a: Any, b: Any, x: Any, rest: Any) -> Array:
    """The regularised incomplete beta function, from `rest` = 1 - x where x has lost digits near 1."""
    a, b, x, rest = np.broadcast_arrays(a, b, x, rest)
    out, near = np.asarray(special.betainc(a, b, x)), rest < 1e-4
    out[near] = special.betaincc(b[near], a[near], rest[near])
    return out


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
    """The hits in independent trials, whose probability is given as `p` or as `logit`."""

    trials: Any

    def __init__(self, p: Any, logit: Any, **others: tuple[Any, Domain]) -> None:
        if (p is None) == (logit is None):
            raise PriorlyError(f"{type(self).__name__} takes either p or logit")
        probability = {"p": (p, PROBABILITY)} if logit is None else {"logit": (logit, EXTENDED)}
        super().__init__(**others, **probability)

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
    """1 with probability `p`, else 0.

    Examples:
        >>> print(dist.Bernoulli(0.25).var())
        0.1875
    """

    trials = 1.0

    def __init__(self, p: Any = None, *, logit: Any = None) -> None:
        super().__init__(p, logit)

    @property
    def density(self) -> densities.Density:
        return densities.bernoulli if "p" in self.parameters else densities.bernoulli_logit

    def _cdf(self, count: Array) -> Array:
        return self._miss + 0 * count


class Binomial(Trials):
    """The number of hits in `trials` trials that each hit with probability `p`.

    Examples:
        >>> print(dist.Binomial(10, 0.25).mean())
        2.5
    """

    def __init__(self, trials: Any, p: Any = None, *, logit: Any = None) -> None:
        super().__init__(p, logit, trials=(trials, COUNT))

    @property
    def density(self) -> densities.Density:
        return densities.binomial if "p" in self.parameters else densities.binomial_logit

    def _cdf(self, count: Array) -> Array:
        return _beta_cdf(np.maximum(self.trials - count, 1.0), count + 1, self._miss, self.p)


class Poisson(Count):
    """Mass rate^x exp(-rate) / x!.

    Examples:
        >>> print(dist.Poisson(4).std())
        2.0
    """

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
    """A count with the given mean, and variance mean + mean² / dispersion.

    Examples:
        >>> print(dist.NegativeBinomial(4, 2).var())
        12.0
    """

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
        mean, total = self.parameters["mean"], self.dispersion + self.parameters["mean"]
        return _beta_cdf(self.dispersion, count + 1, self.dispersion / total, mean / total)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.poisson(rng.gamma(self.dispersion, self.mean() / self.dispersion, size), size)


class BetaBinomial(Count):
    """The hits in `trials` trials that share one probability, drawn from Beta(a, b).

    Examples:
        >>> print(dist.BetaBinomial(10, 1, 3).mean())
        2.5
    """

    density = staticmethod(densities.beta_binomial)

    def __init__(self, trials: Any, a: Any, b: Any) -> None:
        super().__init__(trials=(trials, COUNT), a=(a, POSITIVE), b=(b, POSITIVE))

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.trials

    def mean(self) -> Any:
        return self.trials * self.a / (self.a + self.b)

    def var(self) -> Any:
        total = self.a + self.b
        return self.mean() * self.b / total * (total + self.trials) / (total + 1)

    def mode(self) -> Any:
        peaked = (self.a > 1) & (self.b > 1)
        share = (self.a - 1) / np.where(peaked, self.a + self.b - 2, 1.0)
        inside = np.clip(np.ceil((self.trials + 1) * share) - 1, 0, self.trials)
        return np.where(peaked, inside, self.trials * (self.a > self.b))[()]

    def _cdf(self, count: Array) -> Array:
        """There is no closed form, so this sums the masses, a block of counts at a time."""
        most = np.nan_to_num(count).max(initial=0.0)
        if most > _MOST_SUMMED:
            raise PriorlyError(
                f"the cdf of BetaBinomial is limited to counts up to {_MOST_SUMMED:,}, not "
                f"{most:,.0f}; use sample, or the Beta distribution of the share"
            )
        total = np.zeros(np.broadcast_shapes(count.shape, self.shape)) + 0 * count
        padding = (1,) * (total.ndim - len(self.shape))
        for block in slices(int(most) + 1, 2**18 // max(math.prod(self.shape), 1)):
            counts = np.arange(block.start, block.stop).reshape(-1, *(1,) * len(self.shape))
            sums = np.exp(self.log_prob(counts)).cumsum(axis=0).reshape(-1, *padding, *self.shape)
            last = np.clip(np.nan_to_num(count + 0 * total) - block.start, 0, len(sums) - 1)
            found = np.take_along_axis(sums, last.astype(int)[None], axis=0)[0]
            total = total + np.where(count >= block.start, found, 0.0)
        return np.minimum(total, 1.0)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        probability = rng.beta(self.a, self.b, size)
        return rng.binomial(np.asarray(self.trials, np.int64), probability, size)


class PointMass(Scalar):
    """All the probability on one value. As a prior, it fixes a parameter.

    Examples:
        >>> print(dist.PointMass(3).var())
        0.0
    """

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

    def nodes(self) -> tuple[Array, Array]:
        return self.value[None], np.ones((1, *self.shape))

    def log_prob(self, x: Any) -> Any:
        return np.where(np.asarray(x) == self.value, 0.0, -math.inf)[()]

    def cdf(self, x: Any) -> Any:
        return np.where(np.asarray(x) >= self.value, 1.0, 0.0)[()]

    def _quantile(self, q: Array) -> Array:
        return np.asarray(self.value + 0 * q)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return np.full(size, self.value)
