"""The families whose response is one of several classes, coded from 0 up."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Scalar
from priorly.errors import PriorlyError
from priorly.io.tables.columns import Column, as_labels
from priorly.models.population import Moments, Population
from priorly.models.regression import family_kernels
from priorly.models.regression.families import Family, Scale
from priorly.models.regression.problem import Data
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.special import special

MOST_CLASSES = 100


class ClassFamily(Family):
    link, has_classes, scales = "logit", True, False

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self.classes = classes

    def for_classes(self, classes: Sequence[str]) -> Family:
        return type(self)(classes)

    def read(self, values: Column, subject: str) -> tuple[Vector, list[Any] | None]:
        labels = as_labels(values)
        if not 2 <= len(labels.levels) <= MOST_CLASSES:
            raise PriorlyError(
                f"the {self.name} family needs from 2 to {MOST_CLASSES} classes, "
                f"but {subject} has {len(labels.levels):,}"
            )
        return labels.codes.astype(np.float64), labels.levels


class Ordinal(ClassFamily):
    """The log odds of passing a level are the linear predictor less the gaps up to that level."""

    name, kernel, row_cost = "ordinal", family_kernels.ordinal, 6.0

    def __init__(self, classes: Sequence[str] = ()) -> None:
        super().__init__(classes)
        self.extras = [f"gap[{level}]" for level in classes[1:-1]]

    def measures(self, data: Data) -> list[Vector]:
        return [data.rows.offset, *(data.response == np.arange(len(self.classes))[:, None]) * 1.0]

    def scale(self, moments: Sequence[Moments], first: Population) -> Scale:
        offsets, *classes = moments
        counts = np.array([own.weight * own.mean for own in classes]) + 0.5
        cuts = special.logit(np.cumsum(counts)[:-1] / counts.sum())
        return Scale(float(-cuts[0] - offsets.mean), 1.0, extras=tuple(np.diff(cuts)))

    def extra_priors(self, scale: Scale) -> list[Scalar]:
        return [dist.Exponential(0.4)] * len(self.extras)

    def derived(self, draws: Mapping[str, Array]) -> dict[str, Array]:
        """The cut points as other packages report them, in a model with no intercept."""
        if "Intercept" not in draws:
            return {}
        cuts = itertools.accumulate(
            (draws[name] for name in self.extras), initial=-draws["Intercept"]
        )
        return {f"threshold[{a}|{b}]": next(cuts) for a, b in itertools.pairwise(self.classes)}

    def extra_draws(self, draws: Mapping[str, Array]) -> Array:
        """The cuts, along a last axis."""
        first = np.zeros(len(next(iter(draws.values()))))
        return np.cumsum([first, *(draws[name] for name in self.extras)], axis=0).T

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Any:
        odds = eta[..., None] - extra
        chances = np.ones((*eta.shape, len(self.classes)))
        # As a product, a middle level's chance keeps its digits far out in either tail.
        chances[..., 1:] = special.expit(odds)
        chances[..., :-1] *= special.expit(-odds)
        chances[..., 1:-1] *= -np.expm1(-np.diff(extra, axis=-1))
        return dist.Categorical(chances)


class Categorical(ClassFamily):
    """Each class but the first has a linear predictor: its log odds against the first."""

    name, kernel = "categorical", family_kernels.categorical

    def __init__(self, classes: Sequence[str] = ()) -> None:
        super().__init__(classes)
        self.outcomes = [f"@{level}" for level in classes[1:]]

    def measures(self, data: Data) -> list[Vector]:
        return [data.rows.offset]

    def scale(self, moments: Sequence[Moments], first: Population) -> Scale:
        if moments[0].mean or moments[0].sd:
            raise PriorlyError("an offset has no meaning in the categorical family")
        return Scale(0.0, 1.0)

    def distribution(self, eta: Array, extra: Any, trials: Any) -> Any:
        """`eta` has the outcomes on a last axis."""
        return dist.Categorical(special.softmax(np.insert(eta, 0, 0.0, axis=-1), axis=-1))
