"""Conjugate pairs for hits, categories, counts and waiting times."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from priorly.distributions.conjugacy import Family, Support
from priorly.distributions.discrete import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    NegativeBinomial,
    Poisson,
)
from priorly.distributions.positive import Exponential, Gamma, Lomax
from priorly.distributions.real import Beta
from priorly.distributions.simplex import Categorical, Dirichlet, DirichletMultinomial, Multinomial
from priorly.distributions.statistics import Statistics
from priorly.numerics.arrays import Array, Integers
from priorly.numerics.special import special

COUNTS = Support("a whole number from 0 up", 0.0, whole=True)
# A default gamma prior is worth this many events, at about the data's own rate.
_DEFAULT_EVENTS = 0.5
_SMALL_FACTORIALS = np.log(np.maximum(np.arange(1024.0), 1.0)).cumsum()


def log_factorial(x: Any) -> Any:
    if np.max(x, initial=0) < _SMALL_FACTORIALS.size:
        return _SMALL_FACTORIALS[np.asarray(x).astype(np.intp)]
    return special.gammaln(x + 1.0)


@dataclass(frozen=True)
class BetaBinomialFamily(Family):
    prior_type, parameter, support, discrete, size_name = Beta, "p", COUNTS, True, "trials"

    def update(self, prior: Beta, data: Statistics) -> Beta:
        return Beta(prior.a + data.total, prior.b + self._misses(data))

    def log_likelihood(self, value: Any, data: Statistics) -> Any:
        return special.xlogy(data.total, value) + special.xlog1py(self._misses(data), -value)

    def log_base(self, x: Array, size: Any) -> Any:
        return log_factorial(size) - log_factorial(x) - log_factorial(size - x)

    def model(self, value: Any, size: Any) -> Any:
        return Binomial(size, value)

    def marginal(self, belief: Beta, size: Any) -> Any:
        return BetaBinomial(size, belief.a, belief.b)

    def estimate(self, data: Statistics) -> Any:
        return np.divide(data.total, data.count)

    def default_prior(self, data: Statistics, widen: float = 1.0) -> Beta:
        return Beta(1.0, 1.0)

    def anchor(self, belief: Beta) -> Any:
        return np.minimum(belief.mean(), 1 - 1e-15)

    def from_free(self, free: Array, data: Statistics) -> Beta:
        logit = free[0] + np.log((data.total + 0.5) / (self._misses(data) + 0.5))
        return Beta(*np.exp(free[1]) * (1 + np.exp([logit, -logit])))

    def _misses(self, data: Statistics) -> Any:
        """Exactly zero where only rounding of the weights sets the two sums apart."""
        misses = data.count - data.total
        return misses * (misses > 1e-15 * data.count)


@dataclass(frozen=True)
class BetaBernoulliFamily(BetaBinomialFamily):
    support, size_name = Support("0 or 1", 0.0, 1.0, True), None  # type: ignore[assignment]

    def log_base(self, x: Array, size: Any) -> Any:
        return 0.0

    def model(self, value: Any, size: Any) -> Any:
        return Bernoulli(value)

    def marginal(self, belief: Beta, size: Any) -> Any:
        return Bernoulli(logit=np.log(belief.a / belief.b))


@dataclass(frozen=True)
class DirichletMultinomialFamily(Family):
    prior_type, parameter, support, discrete, vector = Dirichlet, "p", COUNTS, True, True

    def update(self, prior: Dirichlet, data: Statistics) -> Dirichlet:
        return Dirichlet(prior.concentration + data.total)

    def log_likelihood(self, value: Any, data: Statistics) -> Any:
        return special.xlogy(data.total, value).sum(axis=-1)

    def log_base(self, x: Array, size: Any) -> Any:
        return log_factorial(x.sum(axis=-1)) - log_factorial(x).sum(axis=-1)

    def model(self, value: Any, size: Any) -> Any:
        return Multinomial(size, value)

    def marginal(self, belief: Dirichlet, size: Any) -> Any:
        return DirichletMultinomial(size, belief.concentration)

    def marginals(self, belief: Dirichlet) -> dict[str, Any]:
        return {"p": belief.entries()}

    def estimate(self, data: Statistics) -> Any:
        return data.total / data.total.sum(axis=-1, keepdims=True)

    def default_prior(self, data: Statistics, widen: float = 1.0) -> Dirichlet:
        return Dirichlet(np.ones(data.total.shape[-1]))

    def n_free(self, data: Statistics) -> int:
        return data.total.shape[-1]

    def from_free(self, free: Array, data: Statistics) -> Dirichlet:
        shares = special.softmax(np.log(data.total + 0.5) + np.append(free[:-1], 0.0))
        return Dirichlet(shares * free.size * np.exp(free[-1]))


@dataclass(frozen=True)
class DirichletCategoricalFamily(DirichletMultinomialFamily):
    """Rows are codes below `n_categories`."""

    n_categories: int
    vector = False

    def statistics(
        self,
        x: Array,
        weights: Array | None = None,
        groups: Integers | None = None,
        n_groups: int = 0,
        size: Array | None = None,
    ) -> Statistics:
        codes, width = x.astype(np.intp, copy=False), self.n_categories
        if weights is not None and weights.ndim == 2:
            total = np.array([np.bincount(codes, share, width) for share in weights.T])
        elif groups is None:
            total = np.bincount(codes, weights, width).astype(float)
        else:
            total = np.bincount(groups * width + codes, weights, n_groups * width).astype(float)
            total = total.reshape(n_groups, width)
        count = total.sum(axis=-1)
        return Statistics(count, total, None, 0 * count)

    def model(self, value: Any, size: Any) -> Any:
        return Categorical(value)

    def marginal(self, belief: Dirichlet, size: Any) -> Any:
        return Categorical(belief.mean())


@dataclass(frozen=True)
class GammaRateFamily(Family):
    """A likelihood of the form rate^events exp(-rate * time)."""

    prior_type, parameter = Gamma, "rate"

    def events_and_time(self, data: Statistics) -> tuple[Any, Any]:
        raise NotImplementedError

    def update(self, prior: Gamma, data: Statistics) -> Gamma:
        events, time = self.events_and_time(data)
        return Gamma(prior.parameters["shape"] + events, prior.rate + time)

    def log_likelihood(self, value: Any, data: Statistics) -> Any:
        events, time = self.events_and_time(data)
        return special.xlogy(events, value) - value * time

    def estimate(self, data: Statistics) -> Any:
        return np.divide(*self.events_and_time(data))

    def default_prior(self, data: Statistics, widen: float = 1.0) -> Gamma:
        shape = _DEFAULT_EVENTS / widen**2
        return Gamma(shape, shape / self._typical(data))

    def from_free(self, free: Array, data: Statistics) -> Gamma:
        return Gamma(np.exp(free[1]), np.exp(free[1] - free[0]) / self._typical(data))

    def _typical(self, data: Statistics) -> Any:
        events, time = (np.sum(part) for part in self.events_and_time(data))
        return (events or _DEFAULT_EVENTS) / (time or 1.0)


@dataclass(frozen=True)
class GammaPoissonFamily(GammaRateFamily):
    support, discrete, size_name = COUNTS, True, "exposure"

    def events_and_time(self, data: Statistics) -> tuple[Any, Any]:
        return data.total, data.count

    def log_base(self, x: Array, size: Any) -> Any:
        return x * np.log(size) - log_factorial(x)

    def model(self, value: Any, size: Any) -> Any:
        return Poisson(value * size)

    def marginal(self, belief: Gamma, size: Any) -> Any:
        return NegativeBinomial(belief.mean() * size, belief.parameters["shape"])


@dataclass(frozen=True)
class GammaExponentialFamily(GammaRateFamily):
    support = Support("finite and not negative", 0.0)

    def events_and_time(self, data: Statistics) -> tuple[Any, Any]:
        return data.count, data.total

    def model(self, value: Any, size: Any) -> Any:
        return Exponential(value)

    def marginal(self, belief: Gamma, size: Any) -> Any:
        return Lomax(belief.parameters["shape"], belief.rate)
