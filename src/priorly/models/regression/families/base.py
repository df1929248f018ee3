"""What a family declares: its parameters, its compiled log-likelihood, and what it is able to do.

A family knows nothing of terms, and no code outside one asks for its name.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from priorly.distributions.base import COUNT, Scalar
from priorly.errors import PriorlyError, listing
from priorly.io.streaming.partitions import Held
from priorly.io.tables.columns import Column, Labels
from priorly.models.population import Moments, Population
from priorly.models.regression.data import Data
from priorly.models.regression.families.means import (
    log_normal_mean,
    logit_normal_mean,
    normal_points,
)
from priorly.models.regression.structure import Predictor
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.compile.records import VECTOR, Callback, Signature

FAMILY = Signature(*[VECTOR] * 7)
"""A family's kernel: the log-likelihood of a block of rows, less terms that depend on the data alone.

It takes (linear predictors, responses, weights, auxiliary parameters, gradient, curvature, gradient
in the auxiliaries). Several predictors stand one block after another. Unless the gradient is empty,
the kernel writes each row's first derivatives there, writes minus its second derivatives or their
expectation as the curvature, and adds to the last argument. The curvature has a block for each
predictor, and for a `coupled` family then one for each pair (1, 0), (2, 0), (2, 1), and so on. It
always has room for three more blocks, and may serve as scratch.
"""

BLOCK = 512
"""The most rows in a block: few enough to stay in cache, and for their product not to overflow."""

TINY = 1e-300


class ResponseScale(NamedTuple):
    """Where the first linear predictor, less its offset, typically lies, and its unit of measure.

    Kernels see the response and that predictor divided by `unit`.

    Attributes:
        auxiliaries: First guesses of the auxiliary parameters, as kernels see them.
        further_centres: Where each further predictor typically lies, if not at 0. Their unit is 1.
    """

    centre: float
    unit: float
    mean_response: float = 0.0
    auxiliaries: tuple[float, ...] = ()
    further_centres: tuple[float, ...] = ()

    @classmethod
    def of_response(cls, mean: float, sd: float) -> "ResponseScale":
        return cls(float(mean), float(sd or abs(mean) or 1.0))

    def of_predictor(self, index: int) -> tuple[float, float]:
        if index == 0:
            return self.centre, self.unit
        return self.further_centres[index - 1] if self.further_centres else 0.0, 1.0


class Curvature:
    """For each row, the K x K matrix of minus the log-likelihood's second derivatives."""

    def __init__(self, diagonal: Matrix, below: Matrix) -> None:
        self.diagonal, self._below = diagonal, below

    def between(self, a: int, b: int) -> Vector | None:
        """Each row's entry for two predictors; None if it is always zero."""
        if a == b:
            return self.diagonal[a]
        high, low = max(a, b), min(a, b)
        return self._below[high * (high - 1) // 2 + low] if len(self._below) else None

    def times(self, eta: Matrix) -> Matrix:
        """Each row's matrix times its predictors, (n_predictors, n_rows)."""
        product = self.diagonal * eta
        for entries, a, b in zip(self._below, *np.tril_indices(len(eta), -1), strict=False):
            product[a] += entries * eta[b]
            product[b] += entries * eta[a]
        return product


class Family:
    """The distribution of a response, given linear predictors and auxiliary parameters.

    Attributes:
        name: As users write it.
        link: That of the first predictor, which the main formula gives.
        kernel: Implements `FAMILY`.
        further: The parameters that have a predictor, and a formula, of their own.
        auxiliaries: The parameters that all rows share. They are positive.
        in_response_units: The parameters that scale with the response. A further one has a log link.
        domain: What a response may be.
        row_cost: Roughly the nanoseconds that the kernel spends on a row and predictor.
        coupled: The curvature between two predictors is not zero.
        conditionally_gaussian: The likelihood is exactly normal in the predictor, given its one
            auxiliary, the noise SD.
        scales_curvature: The last auxiliary multiplies the curvature by a power of itself.
        updatable: A Gaussian summary of the coefficients can stand for the earlier rows.
        binary: The response is one of two classes.
        has_classes: The response is one of several classes.
        needs_order: Those classes are ordered.
        takes_trials: The response is a number of hits, out of each row's trials.
        remedies: What to suggest for each kind of concern, such as `"overdispersion"`.
    """

    name: str
    link: str
    kernel: Callback
    further: Sequence[str] = ()
    auxiliaries: Sequence[str] = ()
    in_response_units: Sequence[str] = ()
    domain = COUNT
    row_cost = 1.5
    discrete = True
    coupled = False
    conditionally_gaussian = False
    scales_curvature = True
    updatable = True
    binary = False
    has_classes = False
    needs_order = False
    takes_trials = False
    remedies: ClassVar[Mapping[str, str]] = {}

    @property
    def suffixes(self) -> list[str]:
        """What ends the names of each predictor's parameters."""
        return ["", *(f"@{name}" for name in self.further)]

    @property
    def n_curvatures(self) -> int:
        """The blocks of curvature that the kernel writes."""
        count = len(self.suffixes)
        return count * (count + 1) // 2 if self.coupled else count

    def predictors(self, formulas: Sequence[Predictor]) -> list[Predictor]:
        """The model's predictors, from those of the main formula and of the `further` ones."""
        return list(formulas)

    def for_classes(self, classes: Sequence[str]) -> "Family":
        """The family for a response with these classes, as they are to be named."""
        return self

    def for_single_trials(self) -> "Family":
        """The family for a response that gives no trials."""
        return self

    def describe_link(self, response: str, classes: Sequence[Any]) -> str:
        """What the coefficients are on the scale of, for a heading; empty if it is the response's."""
        return "" if self.link == "identity" else f"{self.link} link"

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

    def scale(self, moments: Sequence[Moments], first: Population) -> ResponseScale:
        """From the moments of each measure. `first` is the first measure, for its quantiles."""
        raise NotImplementedError

    def scale_of(self, data: Data) -> ResponseScale:
        measures = self.measures(data)
        moments = [Moments.of(values, data.weights) for values in measures]
        return self.scale(moments, Population(Held(measures[0], data.row_weights)))

    def auxiliary_priors(self, scale: ResponseScale) -> list[Scalar]:
        """The default prior of each auxiliary."""
        return []

    def auxiliary_draws(self, draws: Mapping[str, Array]) -> Array | None:
        """The auxiliaries' draws as `distribution` takes them: None, one array, or several along a
        last axis.
        """
        found = [draws[name] for name in self.auxiliaries]
        return np.stack(found, axis=-1) if len(found) > 1 else next(iter(found), None)

    def derived(self, draws: Mapping[str, Array]) -> dict[str, Array]:
        """Further rows for the summary."""
        return {}

    def kernel_rows(self, data: Data) -> tuple[Vector, Vector]:
        """The responses and weights as the kernel takes them."""
        return data.response, data.row_weights

    def log_constant(self, data: Data) -> float:
        """The part of the log-likelihood that the kernel leaves out."""
        return 0.0

    def curvature(self, entries: Matrix, gradient: Matrix, y: Vector, weights: Vector) -> Curvature:
        """The rows' curvature, from what the kernel wrote for each row, averaged over some draws."""
        diagonal = entries[: len(gradient)]
        return Curvature(np.maximum(diagonal, 0.0, out=diagonal), entries[len(gradient) :])

    def stack(self, predictors: Sequence[Matrix]) -> Array:
        """The predictors as `distribution` takes them: one array, or several along a first axis."""
        return predictors[0] if len(predictors) == 1 else np.stack(predictors)

    def distribution(self, eta: Array, auxiliary: Any, trials: Any) -> Any:
        """The response's distribution for each entry of the predictors, (n_rows, n_draws)."""
        raise NotImplementedError

    def mean(
        self, etas: Sequence[Matrix], variances: Sequence[Matrix] | None, auxiliary: Any
    ) -> Array:
        """The mean response (n_rows, 1, n_draws), or each class's probability along the middle axis.

        With `variances`, it is averaged over independent normal predictors that have the means `etas`.
        """
        if variances is None:
            return self._mean_at(self.stack(etas), auxiliary)
        sds, total = np.sqrt(variances), np.zeros(1)
        for point, weight in zip(*normal_points(len(etas)), strict=True):
            moved = [eta + score * sd for eta, score, sd in zip(etas, point, sds, strict=True)]
            total = total + weight * self._mean_at(self.stack(moved), auxiliary)
        return total

    def _mean_at(self, eta: Array, auxiliary: Any) -> Array:
        return self.distribution(eta, auxiliary, 1.0).mean()[:, None]


class LogLink(Family):
    """A family whose mean is the exponential of its one predictor."""

    link = "log"

    def mean(
        self, etas: Sequence[Matrix], variances: Sequence[Matrix] | None, auxiliary: Any
    ) -> Array:
        return log_normal_mean(etas[0], None if variances is None else variances[0])[:, None]


class LogitLink(Family):
    """A family whose mean is the logistic function of its one predictor."""

    link = "logit"

    def mean(
        self, etas: Sequence[Matrix], variances: Sequence[Matrix] | None, auxiliary: Any
    ) -> Array:
        return logit_normal_mean(etas[0], None if variances is None else variances[0])[:, None]


def capped_exp(eta: Array) -> Array:
    """The inverse of the log link, capped where the square, which a variance needs, is still finite."""
    return np.exp(np.minimum(eta, 300.0))
