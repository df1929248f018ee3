"""What the families of a response with several classes share. Classes are coded from 0 up."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.errors import PriorlyError
from priorly.io.tables.columns import Column, as_labels
from priorly.models.regression.families.base import Family
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.compile.jit import inner
from priorly.numerics.vector import copy

MOST_CLASSES = 100


class ClassFamily(Family):
    link, has_classes, scales_curvature = "logit", True, False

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

    def probabilities(self, eta: Array, auxiliary: Any, average: bool) -> Array:
        """Each class's probability (n_rows, n_classes, n_draws); with `average`, over one axis of 1."""
        raise NotImplementedError

    def distribution(self, eta: Array, auxiliary: Any, trials: Any) -> Any:
        return dist.Categorical(np.swapaxes(self.probabilities(eta, auxiliary, False), -1, -2))

    def _mean_at(self, eta: Array, auxiliary: Any) -> Array:
        return self.probabilities(eta, auxiliary, False)


@inner
def store_or_average(out: Vector, line: Vector) -> None:
    """Copy the probabilities of one class in each draw, or their mean if `out` has one entry."""
    if out.size == line.size:
        copy(out, line)
    else:
        total = 0.0
        for s in range(line.size):
            total += line[s]
        out[0] = total / line.size
