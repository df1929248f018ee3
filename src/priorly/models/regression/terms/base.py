"""What every term of a linear predictor can do. A term knows nothing of families or samplers."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Scalar
from priorly.distributions.scatter import column_moments
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array, Vector

Priors = dict[str, Any]

INDICATOR_SD = 0.5
"""A column of zeros and ones counts as balanced, so that a rarer level gets no wider a prior."""


def are_indicators(mean: Vector, sd: Vector) -> Array:
    """Which columns hold both 0 and 1, and nothing else."""
    return (sd > 0) & (np.abs(sd**2 - mean * (1 - mean)) < 1e-9 * sd**2)


class ColumnMoments(NamedTuple):
    """Of each column. `prior_unit` is the change in it that default priors are scaled to."""

    mean: Vector
    sd: Vector
    prior_unit: Vector

    @classmethod
    def of(cls, columns: Any, weights: Vector | None) -> "ColumnMoments":
        mean, sd = column_moments(columns, weights)
        return cls(mean, sd, np.where(are_indicators(mean, sd), INDICATOR_SD, sd))

    @property
    def rms(self) -> Vector:
        """The root mean square, or 1 for a column of zeros."""
        rms = np.hypot(self.mean, self.sd)
        return np.where(rms > 0, rms, 1.0)

    @property
    def unit(self) -> Vector:
        return np.where(self.sd > 0, self.sd, self.rms)


class TermScale(NamedTuple):
    """The data as default priors see them: the predictor's centre and unit, and the term's columns."""

    centre: float
    unit: float
    columns: ColumnMoments


class ScaledParameter(NamedTuple):
    """A scalar parameter as a value of order 1, whose prior is on `location + scale * value`."""

    name: str
    prior: Scalar
    location: float = 0.0
    scale: float = 1.0

    @property
    def fixed(self) -> bool:
        return isinstance(self.prior, dist.PointMass)

    @property
    def untruncated(self) -> tuple[Scalar, float]:
        """The prior's own density, and the log of the share of it that lies within the bounds."""
        prior: Any = self.prior
        truncated = isinstance(prior, dist.Truncated)
        return (prior.base, float(prior.log_mass)) if truncated else (prior, 0.0)

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.prior.support
        return float(low - self.location) / self.scale, float(high - self.location) / self.scale

    def inside(self, values: Array) -> Array:
        """Values moved, if need be, to lie strictly within the bounds."""
        low, high = self.bounds
        values = np.where(values > low, values, 2 * low - values)
        values = np.where(values < high, values, 2 * high - values)
        margin = 1e-9 * min(high - low, 1.0)
        return np.clip(values, low + margin, high - margin)


class Term(ABC):
    """A design and a prior on the effects that it multiplies."""

    @property
    @abstractmethod
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each parameter by name, with the shape of one draw of it."""

    @abstractmethod
    def default_priors(self, scale: TermScale) -> Priors:
        """Weak proper priors, scaled to the data, by the keys under which users may replace them."""

    @abstractmethod
    def prior_kinds(self) -> dict[str, list[str]]:
        """The keys of `priors` that stand for several parameters, such as `"sd"`."""

    @abstractmethod
    def check_prior(self, key: str, prior: Any) -> None:
        """Raise an error if a user's prior cannot serve under one of this term's keys."""

    @abstractmethod
    def draw_prior(self, priors: Priors, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Draws of every parameter from the prior, in the form that a fit has them."""


def check_scalar_prior(
    name: str, prior: Any, positive: bool = False, nonzero: bool = False
) -> None:
    fixed = isinstance(prior, dist.PointMass)
    if (
        not isinstance(prior, Scalar | dist.Truncated)
        or prior.shape
        or (prior.discrete and not fixed)
    ):
        raise PriorlyError(
            f"the prior on {name} must be a continuous distribution of one number, "
            f"or a PointMass, not {prior!r}"
        )
    if positive and (prior.support[0] < 0 or (nonzero and prior.support[1] == 0)):
        raise PriorlyError(
            f"{name} is positive, so its prior cannot be {prior!r}; "
            "try HalfNormal, HalfCauchy, Exponential, Gamma or LogNormal"
        )


def cut_at_zero(prior: Any) -> Any:
    """A prior for a positive parameter, without whatever it gives to negative values."""
    if not isinstance(prior, Scalar) or prior.discrete or prior.shape:
        return prior
    low, high = prior.support
    return dist.Truncated(prior, low=0.0) if low < 0 < high else prior
