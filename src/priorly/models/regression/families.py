"""Families: what a response may be, how it is scaled, and its law given a linear predictor."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import COUNT, POSITIVE, REAL, Domain, Scalar
from priorly.errors import PriorlyError, listing
from priorly.io.streaming.partitions import Held
from priorly.io.tables.columns import Column, Labels
from priorly.models.population import Moments, Population
from priorly.models.regression import family_kernels
from priorly.models.regression.problem import Data
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.compile.records import Callback
from priorly.numerics.special import special

BINARY = Domain("0 or 1", lambda y: (y == 0) | (y == 1))
_TINY = 1e-300


class Scale(NamedTuple):
    """Where the linear predictor, less its offset, typically lies, and its unit of measure.

    `extras` are first guesses of the family's own parameters.
    """

    centre: float
    unit: float
    mean_response: float = 0.0
    extras: tuple[float, ...] = ()

    @classmethod
    def of_response(cls, mean: float, sd: float) -> "Scale":
        return cls(float(mean), float(sd or abs(mean) or 1.0))


class Family:
    """`extras` name the family's own parameters, which are positive; `scales` says that the last
    multiplies the likelihood's curvature by a power of itself. `row_cost` is roughly the
    nanoseconds that the kernel spends on a row."""

    name: str
    link: str
    kernel: Callback
    extras: Sequence[str] = ()
    outcomes: Sequence[str] = ("",)
    scales = True
    discrete = True
    has_classes = False
    domain = COUNT
    row_cost = 1.5

    def for_classes(self, classes: Sequence[str]) -> "Family":
        """The family for a response with these classes, as they are to be named."""
        return self

    def read(self, values: Column, subject: str) -> tuple[Vector, list[Any] | None]:
        """The response as numbers, with its classes if it has any."""
        if isinstance(values, Labels):
            raise PriorlyError(
                f"the {self.name} family needs numbers, but {subject} has {listing(values.levels, 3)}"
            )
        return self.domain.check(values, f"for the {self.name} family, {subject}").copy(), None

    def measures(self, data: Data) -> list[Vector]:
        """Numbers for each row, whose moments are all that `scale` needs of the data."""
        raise NotImplementedError

    def scale(self, moments: Sequence[Moments], first: Population) -> Scale:
        """`first` is the first of the measures, for a family that needs its quantiles."""
        raise NotImplementedError

    def scale_of(self, data: Data) -> Scale:
        measures = self.measures(data)
        moments = [Moments.of(values, data.weights) for values in measures]
        return self.scale(moments, Population(Held(measures[0], data.shares)))

    def extra_priors(self, scale: Scale) -> list[Scalar]:
        return []

    def extra_draws(self, draws: Mapping[str, Array]) -> Array | None:
        """As `distribution` takes them: None, one array, or several along a last axis."""
        found = [draws[name] for name in self.extras]
        return np.stack(found, axis=-1) if len(found) > 1 else next(iter(found), None)

    def derived(self, draws: Mapping[str, Array]) -> dict[str, Array]:
        """Further rows for the summary."""
        return {}

    def kernel_rows(self, data: Data) -> tuple[Vector, Vector]:
        """The responses and weights as the kernel takes them."""
        return data.response, data.shares

    def log_constant(self, data: Data) -> float:
        """The part of the log-likelihood that the kernel leaves out."""
        return 0.0

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Any:
        raise NotImplementedError


class Gaussian(Family):
    name, link, kernel = "gaussian", "identity", family_kernels.gaussian
    extras: Sequence[str] = ("sigma",)
    discrete, domain = False, REAL

    def measures(self, data: Data) -> list[Vector]:
        return [data.response - data.rows.offset]

    def scale(self, moments: Sequence[Moments], first: Population) -> Scale:
        return Scale.of_response(moments[0].mean, moments[0].sd)

    def extra_priors(self, scale: Scale) -> list[Scalar]:
        return [dist.Exponential(1 / scale.unit)]

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return dist.Normal(eta, extra)


class _CentredT(dist.StudentT):
    def mean(self) -> Any:
        """The centre, even for a draw of the degrees of freedom under which there is no mean."""
        return self.mode()


class StudentT(Gaussian):
    name, kernel, extras, row_cost = "student-t", family_kernels.student_t, ("dof", "sigma"), 3.0

    def scale(self, moments: Sequence[Moments], first: Population) -> Scale:
        """From quantiles, since one outlier can multiply the SD."""
        low, middle, high = first.quantiles(np.array([0.1, 0.5, 0.9])).tolist()
        scale = Scale(middle, (high - low) / 2) if high > low else super().scale(moments, first)
        return scale._replace(extras=(5.0, 0.6))

    def extra_priors(self, scale: Scale) -> list[Scalar]:
        return [dist.Gamma(2.0, 0.1), *super().extra_priors(scale)]

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return _CentredT(extra[..., 0], eta, extra[..., 1])


class Gamma(Family):
    """The variance is μ² / shape."""

    name, link, kernel, extras = "gamma", "log", family_kernels.gamma, ("shape",)
    discrete, domain = False, POSITIVE

    def measures(self, data: Data) -> list[Vector]:
        logs = np.log(data.response) - data.rows.offset
        return [logs, _rate(logs)]

    def scale(self, moments: Sequence[Moments], first: Population) -> Scale:
        logs, ratios = moments
        return Scale(math.log(ratios.mean + _TINY), 1.0, extras=(1 / max(logs.sd, 1e-6) ** 2,))

    def extra_priors(self, scale: Scale) -> list[Scalar]:
        return [_around(scale.extras[0])]

    def kernel_rows(self, data: Data) -> tuple[Vector, Vector]:
        return np.log(data.response), data.shares

    def log_constant(self, data: Data) -> float:
        return -float(data.shares @ np.log(data.response))

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return dist.Gamma(extra, extra * np.exp(-np.clip(eta, -300.0, 300.0)))


class Beta(Family):
    """The variance is μ (1 - μ) / (1 + precision)."""

    name, link, kernel, extras = "beta", "logit", family_kernels.beta, ("precision",)
    discrete, row_cost = False, 12.0
    domain = Domain("strictly between 0 and 1", lambda y: (y > 0) & (y < 1))

    def measures(self, data: Data) -> list[Vector]:
        return [data.response, data.rows.offset]

    def scale(self, moments: Sequence[Moments], first: Population) -> Scale:
        (_, mean, sd), offsets = moments
        centre = math.log(mean / (1 - mean)) - offsets.mean
        return Scale(centre, 1.0, extras=(mean * (1 - mean) / max(sd, 1e-6 * mean) ** 2,))

    def extra_priors(self, scale: Scale) -> list[Scalar]:
        return [_around(scale.extras[0])]

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        eta = np.clip(eta, -300.0, 300.0)
        return dist.Beta(extra * special.expit(eta), extra * special.expit(-eta))


def _around(marginal: float) -> Scalar:
    """For a precision that would be `marginal` with no predictors, and that predictors raise."""
    return dist.LogNormal(math.log(marginal) + 1, 2.5)


class Bernoulli(Family):
    name, link, kernel = "bernoulli", "logit", family_kernels.binomial

    def read(self, values: Column, subject: str) -> tuple[Vector, list[Any] | None]:
        if not isinstance(values, Labels):
            classes = [False, True] if values.dtype == bool else [0, 1]
            return BINARY.check(values, f"for the bernoulli family, {subject}").copy(), classes
        if len(values.levels) != 2:
            raise PriorlyError(
                f"the bernoulli family needs two classes, but {subject} has "
                f"{len(values.levels)}: {listing(values.levels)}"
            )
        return values.codes.astype(np.float64), values.levels

    def measures(self, data: Data) -> list[Vector]:
        return [data.rows.offset]

    def scale(self, moments: Sequence[Moments], first: Population) -> Scale:
        return Scale(-moments[0].mean, 1.0)

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return dist.Bernoulli(logit=eta)


class Binomial(Bernoulli):
    name = "binomial"

    def kernel_rows(self, data: Data) -> tuple[Vector, Vector]:
        trials = np.ones(1) if data.trials is None else data.trials
        return data.response / np.maximum(trials, 1.0), data.shares * trials

    def log_constant(self, data: Data) -> float:
        ways = dist.Binomial(data.trials, 0.5).log_prob(data.response)
        return float(data.shares @ (ways + math.log(2) * np.asarray(data.trials)))

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return dist.Binomial(trials, logit=eta)


class Poisson(Family):
    name, link, kernel = "poisson", "log", family_kernels.poisson

    def measures(self, data: Data) -> list[Vector]:
        return [data.response, _rate(data.rows.offset)]

    def scale(self, moments: Sequence[Moments], first: Population) -> Scale:
        (rows, mean, _), exposures = moments
        return Scale(math.log(max(mean, 0.5 / rows) / (exposures.mean + _TINY)), 1.0, mean)

    def log_constant(self, data: Data) -> float:
        return -float(data.shares @ special.gammaln(data.response + 1))

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return dist.Poisson(_rate(eta))


class NegativeBinomial(Poisson):
    name, kernel = "negative-binomial", family_kernels.negative_binomial
    extras, row_cost = ("dispersion",), 6.0

    def extra_priors(self, scale: Scale) -> list[Scalar]:
        """Its mean, ten times the typical count, is where the family is all but Poisson."""
        return [dist.Gamma(0.5, 0.05 / (1 + scale.mean_response))]

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Scalar:
        return dist.NegativeBinomial(_rate(eta), extra)


def _rate(eta: Array) -> Array:
    """Capped where the square, which a variance needs, is still finite."""
    return np.exp(np.minimum(eta, 300.0))
