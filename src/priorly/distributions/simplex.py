"""Distributions over several categories: of one choice, of counts, and of the probabilities."""

import math
from typing import Any, ClassVar

import numpy as np

from priorly.distributions.base import (
    COUNT,
    POSITIVE,
    PROBABILITY,
    Distribution,
    Parametric,
    gamma_entropy,
    numbers,
)
from priorly.distributions.discrete import BetaBinomial, Binomial, NegativeBinomial, Poisson
from priorly.distributions.positive import Gamma
from priorly.distributions.quadrature import expectation
from priorly.distributions.real import Beta
from priorly.distributions.vectors import Multivariate, within
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array
from priorly.numerics.special import special

# Wide enough for probabilities that were held in single precision.
SUM_TOLERANCE = 1e-6
_TINY = np.finfo(float).tiny


def check_shares(values: Any, subject: str) -> Array:
    """Probabilities that sum to 1 along the last axis."""
    shares = PROBABILITY.check(values, f"each of {subject}")
    if shares.ndim == 0:
        raise PriorlyError(f"{subject} must be a list of probabilities, not {values!r}")
    totals = shares.sum(axis=-1, keepdims=True)
    error = np.abs(totals - 1)
    if (error > SUM_TOLERANCE).any():
        raise PriorlyError(f"{subject} must sum to 1, not {totals.flat[error.argmax()]:.8g}")
    # Shares that are right to rounding keep their bits, so that rebuilding changes nothing.
    return np.where(error > 1e-13, shares / totals, shares)


class Categorical(Parametric):
    """The value k, from 0 up, with probability `p[k]`.

    Examples:
        >>> print(dist.Categorical([0.2, 0.7, 0.1]).mode())
        1
    """

    discrete = True

    def __init__(self, p: Any) -> None:
        super().__init__(p=(check_shares(p, "p of Categorical"), PROBABILITY))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.p.shape[:-1]

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.p.shape[-1] - 1.0

    def mean(self) -> Any:
        return self.p @ np.arange(self.p.shape[-1])

    def var(self) -> Any:
        return (self.p * (np.arange(self.p.shape[-1]) - self.mean()[..., None]) ** 2).sum(axis=-1)

    def mode(self) -> Any:
        return self.p.argmax(axis=-1)

    def entropy(self) -> Any:
        return special.entr(self.p).sum(axis=-1)

    def log_prob(self, x: Any) -> Any:
        x = numbers(x, "a value of Categorical")
        inside = COUNT.holds(x) & (x <= self.support[1])
        with np.errstate(divide="ignore"):
            found = within(inside, self._look_up(np.log(self.p), np.where(inside, x, 0)))
        return np.where(np.isnan(x), math.nan, found)[()]

    def cdf(self, x: Any) -> Any:
        x = numbers(x, "a value of Categorical")
        found = self._look_up(self._cumulative(), np.clip(np.nan_to_num(x), *self.support))
        return np.select([x < 0, x >= 0], [0.0, found], math.nan)[()]

    def _cumulative(self) -> Array:
        sums = self.p.cumsum(axis=-1)
        return sums / sums[..., -1:]

    def _look_up(self, table: Array, at: Array) -> Array:
        return table[(*np.indices(self.shape, sparse=True), at.astype(np.intp))]

    def _quantile(self, q: Array) -> Array:
        wanted = np.maximum(q * (1 - 1e-13), _TINY)
        if not self.shape:
            return np.asarray(np.searchsorted(self._cumulative(), wanted))
        return np.asarray((self._cumulative() < wanted[..., None]).sum(axis=-1))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self._quantile(np.asarray(rng.random(size)))


class Multinomial(Multivariate):
    """How often each category comes up in `trials` draws from Categorical(p).

    Examples:
        >>> print(dist.Multinomial(8, [0.25, 0.75]).mean())
        [2. 6.]
    """

    axes: ClassVar = {"p": 1}
    discrete = True

    def __init__(self, trials: Any, p: Any) -> None:
        shares = check_shares(p, "p of Multinomial")
        super().__init__(trials=(trials, COUNT), p=(shares, PROBABILITY))

    def entries(self) -> Distribution:
        return Binomial(self.trials[..., None], self.p)

    def log_prob(self, x: Any) -> Any:
        """Independent Poisson counts, given their sum."""
        x = self._value(x)
        apart = Poisson(self.trials[..., None] * self.p).log_prob(x).sum(axis=-1)
        together = Poisson(self.trials).log_prob(self.trials)
        return within(x.sum(axis=-1) == self.trials, apart - together)

    def mode(self) -> Any:
        """Each count left over after rounding down goes where it costs least."""
        counts = np.floor(self.mean())
        while (short := counts.sum(axis=-1) < self.trials).any():
            best = (self.p / (counts + 1)).argmax(axis=-1)
            counts += (np.arange(self.size) == best[..., None]) & short[..., None]
        return counts

    def entropy(self) -> Any:
        apart = expectation(self.entries(), Poisson(self.mean()).log_prob).sum(axis=-1)
        return Poisson(self.trials).log_prob(self.trials) - apart

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return rng.multinomial(np.asarray(self.trials, np.int64), self.p, size)


class Dirichlet(Multivariate):
    """Shares that sum to 1, with density proportional to the product of x^(concentration - 1).

    Examples:
        >>> print(dist.Dirichlet([1, 3]).mean())
        [0.25 0.75]
    """

    axes: ClassVar = {"concentration": 1}

    def __init__(self, concentration: Any) -> None:
        super().__init__(concentration=(concentration, POSITIVE))
        if self.size < 2:
            raise PriorlyError("Dirichlet needs at least two categories")

    def entries(self) -> Beta:
        rest = self.concentration.sum(axis=-1, keepdims=True) - self.concentration
        return Beta(self.concentration, np.maximum(rest, _TINY))

    def mean(self) -> Any:
        return self.concentration / self.concentration.sum(axis=-1, keepdims=True)

    def mode(self) -> Any:
        """NaN where there is no single highest point."""
        above = self.concentration - 1
        total = above.sum(axis=-1, keepdims=True)
        return above / np.where((above >= 0).all(-1, keepdims=True) & (total > 0), total, math.nan)

    def log_prob(self, x: Any) -> Any:
        """Independent gamma values, given their sum."""
        x, total = self._value(x), self.concentration.sum(axis=-1)
        with np.errstate(invalid="ignore"):
            apart = Gamma(self.concentration, total[..., None]).log_prob(x).sum(axis=-1)
        inside = (np.abs(x.sum(axis=-1) - 1) <= SUM_TOLERANCE) & (x >= 0).all(axis=-1)
        return within(inside, apart - Gamma(total, total).log_prob(1.0))

    def entropy(self) -> Any:
        total = self.concentration.sum(axis=-1)
        apart = gamma_entropy(self.concentration).sum(axis=-1)
        return apart - gamma_entropy(total) - (self.size - 1) * special.digamma(total)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        # In logs, since every gamma draw of a tiny shape can underflow.
        shape = (*size, self.size)
        logs = np.log(rng.standard_gamma(self.concentration + 1, shape))
        return special.softmax(logs - rng.standard_exponential(shape) / self.concentration, -1)


class DirichletMultinomial(Multivariate):
    """Multinomial counts whose probabilities are drawn from Dirichlet(concentration).

    Examples:
        >>> print(dist.DirichletMultinomial(8, [1, 3]).mean())
        [2. 6.]
    """

    axes: ClassVar = {"concentration": 1}
    discrete = True

    def __init__(self, trials: Any, concentration: Any) -> None:
        super().__init__(trials=(trials, COUNT), concentration=(concentration, POSITIVE))

    def entries(self) -> Distribution:
        return BetaBinomial(
            self.trials[..., None], **Dirichlet(self.concentration).entries().parameters
        )

    def log_prob(self, x: Any) -> Any:
        """Independent negative binomial counts, given their sum."""
        x = self._value(x)
        apart = NegativeBinomial(self.mean(), self.concentration).log_prob(x).sum(axis=-1)
        together = NegativeBinomial(self.trials, self.concentration.sum(axis=-1))
        return within(x.sum(axis=-1) == self.trials, apart - together.log_prob(self.trials))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        probabilities = Dirichlet(self.concentration)._sample(rng, size)
        return rng.multinomial(np.asarray(self.trials, np.int64), probabilities, size)
