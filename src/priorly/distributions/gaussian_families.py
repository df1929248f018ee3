"""Conjugate pairs for Gaussian rows. A prior acts as earlier data, so an update is a merge."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from priorly.distributions.conjugacy import Family
from priorly.distributions.gaussian_priors import (
    NormalInverseGamma,
    NormalInverseWishart,
    pair,
    stacked,
)
from priorly.distributions.positive import InverseGamma
from priorly.distributions.real import Normal, StudentT
from priorly.distributions.statistics import Statistics
from priorly.distributions.vectors import MultivariateNormal, MultivariateStudentT, diagonal
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array
from priorly.numerics.vector import LOG_2PI

# A default prior on a mean is this many of the data's SDs wide; one on a variance is worth one row.
_DEFAULT_WIDTH = 2.5


def _log_likelihood(mean: Any, variance: Any, data: Statistics) -> Any:
    squares = data.scatter + data.count * (data.mean - mean) ** 2
    return -0.5 * (data.count * (LOG_2PI + np.log(variance)) + squares / variance)


def _scales(data: Statistics) -> tuple[Any, Any, Any]:
    """The mean of all the rows, their variance, and their variance within groups; none is zero."""
    groups = data if np.ndim(data.count) else data[None]
    full = groups.scatter.ndim == 3
    means = Statistics.of(groups.mean, groups.count, scatter="diagonal")
    within = (diagonal(groups.scatter) if full else groups.scatter).sum(axis=0)
    overall, size = (within + means.scatter) / means.count, means.mean**2
    overall = np.where(overall > 1e-28 * size, overall, np.where(size > 0, size, 1.0))
    return (
        means.mean,
        overall,
        np.where(within > 1e-28 * size * means.count, within / means.count, overall),
    )


@dataclass(frozen=True)
class NormalMeanFamily(Family):
    """The mean is unknown, and the SD is `sd`."""

    sd: float
    prior_type, parameter, scatter = Normal, "mean", "diagonal"

    def update(self, prior: Normal, data: Statistics) -> Normal:
        seen = data.count * (prior.sd / self.sd) ** 2
        mean = (prior.mean() + seen * data.mean) / (1 + seen)
        return Normal(mean, prior.sd / np.sqrt(1 + seen))

    def log_likelihood(self, value: Any, data: Statistics) -> Any:
        return _log_likelihood(value, self.sd**2, data)

    def model(self, value: Any, size: Any) -> Any:
        return Normal(value, self.sd)

    def marginal(self, belief: Normal, size: Any) -> Any:
        return Normal(belief.mean(), np.hypot(belief.sd, self.sd))

    def estimate(self, data: Statistics) -> Any:
        return data.total / np.asarray(data.count)

    def default_prior(self, data: Statistics, widen: float = 1.0) -> Normal:
        mean, variance, _ = _scales(data)
        return Normal(mean, _DEFAULT_WIDTH * widen * max(np.sqrt(variance), self.sd))

    def from_free(self, free: Array, data: Statistics) -> Normal:
        mean, variance, _ = _scales(data)
        return Normal(mean + free[0] * np.sqrt(variance), np.sqrt(variance * np.exp(-free[1])))


@dataclass(frozen=True)
class NormalVarianceFamily(Family):
    """The variance is unknown, and the mean is `mean`."""

    mean: float
    prior_type, parameter, scatter = InverseGamma, "variance", "diagonal"

    def update(self, prior: InverseGamma, data: Statistics) -> InverseGamma:
        shape = prior.parameters["shape"] + data.count / 2
        return InverseGamma(shape, prior.scale + self._squares(data) / 2)

    def log_likelihood(self, value: Any, data: Statistics) -> Any:
        return _log_likelihood(self.mean, value, data)

    def model(self, value: Any, size: Any) -> Any:
        return Normal(self.mean, np.sign(value) * np.sqrt(np.abs(value)))

    def marginal(self, belief: InverseGamma, size: Any) -> Any:
        shape = belief.parameters["shape"]
        return StudentT(2 * shape, self.mean, np.sqrt(belief.scale / shape))

    def anchor(self, belief: Any) -> Any:
        return belief.mode()

    def estimate(self, data: Statistics) -> Any:
        return self._squares(data) / np.asarray(data.count)

    def default_prior(self, data: Statistics, widen: float = 1.0) -> InverseGamma:
        return self.from_free(np.log([1.0, 0.5]), data)

    def from_free(self, free: Array, data: Statistics) -> InverseGamma:
        typical = np.sum(self._squares(data)) / np.sum(data.count) or 1.0
        return InverseGamma(np.exp(free[1]), np.exp(free[0] + free[1]) * typical)

    def _squares(self, data: Statistics) -> Any:
        return data.scatter + data.count * (data.mean - self.mean) ** 2


@dataclass(frozen=True)
class NormalFamily(Family):
    """The mean and the variance are unknown."""

    prior_type, parameter, scatter = NormalInverseGamma, "[mean, variance]", "diagonal"

    def update(self, prior: NormalInverseGamma, data: Statistics) -> NormalInverseGamma:
        both = Statistics(prior.strength, prior.strength * prior.location, 2 * prior.scale) + data
        shape = prior.parameters["shape"] + data.count / 2
        return NormalInverseGamma(both.mean, both.count, shape, both.scatter / 2)

    def log_likelihood(self, value: Any, data: Statistics) -> Any:
        return _log_likelihood(value[..., 0], value[..., 1], data)

    def model(self, value: Any, size: Any) -> Any:
        if np.shape(value)[-1:] != (2,) or np.any(value[..., 1] <= 0):
            raise PriorlyError(f"expected [mean, variance] with a positive variance, not {value}")
        return Normal(value[..., 0], np.sqrt(value[..., 1]))

    def marginal(self, belief: NormalInverseGamma, size: Any) -> Any:
        mean = belief.of_mean()
        return StudentT(mean.dof, mean.location, mean.scale * np.sqrt(1 + belief.strength))

    def anchor(self, belief: Any) -> Any:
        return belief.mode()

    def named(self, value: Any) -> dict[str, Any]:
        return {"mean": value[..., 0], "variance": value[..., 1]}

    def marginals(self, belief: NormalInverseGamma) -> dict[str, Any]:
        return {"mean": belief.of_mean(), "variance": belief.of_variance()}

    def estimate(self, data: Statistics) -> Any:
        return pair(data.total, data.scatter) / np.asarray(data.count)[..., None]

    def default_prior(self, data: Statistics, widen: float = 1.0) -> NormalInverseGamma:
        mean, overall, within = _scales(data)
        strength = within / overall / (_DEFAULT_WIDTH * widen) ** 2
        return NormalInverseGamma(mean, strength, 0.5, within / 2)

    def n_free(self, data: Statistics) -> int:
        return 4

    def from_free(self, free: Array, data: Statistics) -> NormalInverseGamma:
        mean, variance, _ = _scales(data)
        scale, shape, strength = np.exp(free[1:])
        location = mean + free[0] * np.sqrt(variance)
        return NormalInverseGamma(location, strength * scale, shape, shape * scale * variance)


@dataclass(frozen=True)
class MultivariateNormalFamily(Family):
    """The mean vector and the covariance are unknown."""

    prior_type, parameter = NormalInverseWishart, "the mean and covariance"
    vector, scatter = True, "full"

    def update(self, prior: NormalInverseWishart, data: Statistics) -> NormalInverseWishart:
        total = prior.strength[..., None] * prior.location
        both = Statistics(prior.strength, total, prior.scale) + data
        return NormalInverseWishart(both.mean, both.count, prior.dof + data.count, both.scatter)

    def log_likelihood(self, value: Any, data: Statistics) -> Any:
        model = self.model(value, 1.0)
        inverse = np.linalg.inv(model.root)
        trace = ((inverse @ data.scatter) * inverse).sum(axis=(-2, -1))
        return data.count * model.log_prob(data.mean) - trace / 2

    def model(self, value: Any, size: Any) -> Any:
        if np.ndim(value) < 2:
            raise PriorlyError(f"expected the mean as a row above the covariance, not {value}")
        return MultivariateNormal(value[..., 0, :], value[..., 1:, :])

    def marginal(self, belief: NormalInverseWishart, size: Any) -> Any:
        mean = belief.of_mean()
        scale = mean.scale * (1 + belief.strength)[..., None, None]
        return MultivariateStudentT(mean.dof, mean.location, scale)

    def anchor(self, belief: Any) -> Any:
        return belief.mode()

    def named(self, value: Any) -> dict[str, Any]:
        return {"mean": value[..., 0, :], "variance": diagonal(value[..., 1:, :])}

    def marginals(self, belief: NormalInverseWishart) -> dict[str, Any]:
        return {"mean": belief.of_mean().entries(), "variance": belief.of_cov().diagonal()}

    def estimate(self, data: Statistics) -> Any:
        return stacked(data.total, data.scatter) / np.asarray(data.count)[..., None, None]

    def default_prior(self, data: Statistics, widen: float = 1.0) -> NormalInverseWishart:
        mean, overall, within = _scales(data)
        strength = np.min(within / overall) / (_DEFAULT_WIDTH * widen) ** 2
        return NormalInverseWishart(mean, strength, mean.size, np.diag(within))
