"""Joint distributions of a Gaussian's mean and its variance or covariance."""

from typing import Any, ClassVar

import numpy as np

from priorly.distributions.base import POSITIVE, REAL, Distribution, Scalar
from priorly.distributions.matrices import InverseWishart, factor_where_definite
from priorly.distributions.positive import InverseGamma
from priorly.distributions.real import Normal, StudentT
from priorly.distributions.vectors import (
    Multivariate,
    MultivariateNormal,
    MultivariateStudentT,
    apply,
    within,
)
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array
from priorly.numerics.special import special
from priorly.numerics.vector import LOG_2PI


def pair(mean: Any, variance: Any) -> Array:
    """A value of `NormalInverseGamma`."""
    return np.stack(np.broadcast_arrays(mean, variance), axis=-1)


def stacked(mean: Array, cov: Array) -> Array:
    """A value of `NormalInverseWishart`."""
    shape = np.broadcast_shapes(mean.shape[:-1], cov.shape[:-2])
    parts = (np.broadcast_to(a, shape + a.shape[-2:]) for a in (mean[..., None, :], cov))
    return np.concatenate(list(parts), axis=-2)


class NormalInverseGamma(Scalar):
    """variance ~ InverseGamma(shape, scale), and mean ~ Normal(location, √(variance / strength)).

    A value is `[mean, variance]`, on the last axis.

    Examples:
        >>> print(dist.NormalInverseGamma(1, 1, 3, 4).mean())
        [1. 2.]
    """

    def __init__(self, location: Any, strength: Any, shape: Any, scale: Any) -> None:
        super().__init__(
            location=(location, REAL),
            strength=(strength, POSITIVE),
            shape=(shape, POSITIVE),
            scale=(scale, POSITIVE),
        )

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (2,)

    def of_mean(self) -> StudentT:
        shape = self._each(self.parameters["shape"])
        return StudentT(2 * shape, self.location, np.sqrt(self.scale / shape / self.strength))

    def of_variance(self) -> InverseGamma:
        return InverseGamma(self._each(self.parameters["shape"]), self.scale)

    def mean(self) -> Any:
        return pair(self.of_mean().mean(), self.of_variance().mean())

    def var(self) -> Any:
        return pair(self.of_mean().var(), self.of_variance().var())

    def mode(self) -> Any:
        return pair(self._each(self.location), self.scale / (self.parameters["shape"] + 1.5))

    def entropy(self) -> Any:
        typical = np.log(self.scale / self.strength) - special.digamma(self.parameters["shape"])
        return self.of_variance().entropy() + (1 + LOG_2PI + typical) / 2

    def log_prob(self, x: Any) -> Any:
        mean, variance = self._split(x)
        sd = np.sqrt(np.where(POSITIVE.holds(variance), variance, 1.0) / self.strength)
        return self.of_variance().log_prob(variance) + Normal(self.location, sd).log_prob(mean)

    def cdf(self, x: Any) -> Any:
        mean, variance = self._split(x)
        return pair(self.of_mean().cdf(mean), self.of_variance().cdf(variance))

    def _split(self, x: Any) -> Array:
        if np.shape(x)[-1:] != (2,):
            raise PriorlyError(f"a value of NormalInverseGamma is [mean, variance], not {x!r}")
        return np.moveaxis(np.asarray(x, np.float64), -1, 0)

    def _quantile(self, q: Array) -> Array:
        return pair(self.of_mean().quantile(q), self.of_variance().quantile(q))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        variance = self.of_variance()._sample(rng, size)
        noise = np.sqrt(variance / self.strength) * rng.standard_normal(size)
        return pair(self.location + noise, variance)


class NormalInverseWishart(Multivariate):
    """cov ~ InverseWishart(dof, scale), and mean ~ MultivariateNormal(location, cov / strength).

    A value has the mean as its first row, and the covariance below.

    Examples:
        >>> print(dist.NormalInverseWishart([0, 0], 1, 5, np.eye(2)).event_shape)
        (3, 2)
    """

    axes: ClassVar = {"location": 1, "scale": 2}

    def __init__(self, location: Any, strength: Any, dof: Any, scale: Any) -> None:
        super().__init__(
            location=(location, REAL),
            strength=(strength, POSITIVE),
            dof=(dof, POSITIVE),
            scale=(scale, REAL),
        )
        self.__dict__["_cov"] = InverseWishart(np.broadcast_to(self.dof, self.shape), self.scale)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.size + 1, self.size

    def of_mean(self) -> MultivariateStudentT:
        dof = self.dof - self.size + 1
        scale = self.scale / (dof * self.strength)[..., None, None]
        return MultivariateStudentT(dof, self.location, scale)

    def of_cov(self) -> InverseWishart:
        return self._cov

    def entries(self) -> Distribution:
        raise PriorlyError("covariances have no closed form; use of_mean(), of_cov() or sample")

    def mean(self) -> Any:
        return stacked(self.of_mean().mean(), self._cov.mean())

    def var(self) -> Any:
        return stacked(self.of_mean().var(), self._cov.var())

    def mode(self) -> Any:
        cov = self.scale / (self.dof + self.size + 2)[..., None, None]
        return self._each(stacked(self.location, cov))

    def entropy(self) -> Any:
        terms = self.size * (1 + LOG_2PI - np.log(self.strength))
        return self._cov.entropy() + (terms + self._cov.mean_log_determinant()) / 2

    def log_prob(self, x: Any) -> Any:
        x = self._value(x)
        inside, root = factor_where_definite(x[..., 1:, :])
        given = MultivariateNormal(self.location, root @ root.mT / self.strength[..., None, None])
        return within(inside, self._cov.log_prob(x[..., 1:, :]) + given.log_prob(x[..., 0, :]))

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        factor = self._cov.sample_factor(rng, size)
        noise = apply(factor, rng.standard_normal((*size, self.size)))
        mean = self.location + noise / np.sqrt(self.strength)[..., None]
        return stacked(mean, factor @ factor.mT)
