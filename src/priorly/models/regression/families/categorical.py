"""The categorical family: a softmax, with a linear predictor for each class but the first."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from priorly.errors import PriorlyError
from priorly.models.population import Moments, Population
from priorly.models.regression.data import Data
from priorly.models.regression.families.base import FAMILY, Curvature, ResponseScale
from priorly.models.regression.families.classes import ClassFamily, store_or_average
from priorly.models.regression.structure import Predictor
from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.vector import exp, fill, log


@inner
def _exponentiate(eta: Vector, size: int, out: Vector) -> None:
    """The pieces of a softmax, for predictors in blocks of `size` and a first class's of zero.

    `out` gets blocks of exp(predictor - peak) with the first class's last, then their sum,
    then the peak.
    """
    count = eta.size // size
    first, total = out[eta.size :], out[eta.size + size :]
    peak = out[eta.size + 2 * size : eta.size + 3 * size]
    fill(peak, 0.0)
    for k in range(count):
        own = eta[k * size :]
        for i in range(size):
            peak[i] = own[i] if own[i] > peak[i] else peak[i]
    for i in range(size):
        total[i] = first[i] = exp(-peak[i])
    for k in range(count):
        own, raised = eta[k * size :], out[k * size :]
        for i in range(size):
            raised[i] = exp(own[i] - peak[i])
            total[i] += raised[i]


@FAMILY.implement
def _categorical(
    eta: Vector,
    y: Vector,
    w: Vector,
    auxiliary: Vector,
    gradient: Vector,
    curvature: Vector,
    by_auxiliary: Vector,
) -> float:
    """It writes only the diagonal of each row's curvature; `SoftmaxCurvature` has the rest."""
    size = y.size
    _exponentiate(eta, size, curvature)
    sums, peak = curvature[eta.size + size :], curvature[eta.size + 2 * size :]
    total = 0.0
    for k in range(eta.size // size):
        own = eta[k * size :]
        for i in range(size):
            total += w[i] * own[i] if y[i] == k + 1.0 else 0.0
    for i in range(size):
        total -= w[i] * (peak[i] + log(sums[i]))
    for k in range(gradient.size // size):
        first, second = gradient[k * size :], curvature[k * size :]
        for i in range(size):
            p = second[i] / sums[i]
            first[i] = w[i] * ((1.0 if y[i] == k + 1.0 else 0.0) - p)
            second[i] = w[i] * p * (1.0 - p)
    return total


@kernel
def _probabilities(eta: Matrix, size: int, scratch: Vector, out: Array) -> None:
    count = out.shape[1]
    sums = scratch[count * size : (count + 1) * size]
    for row in range(len(eta)):
        _exponentiate(eta[row], size, scratch)
        for s in range(size):
            sums[s] = 1.0 / sums[s]
        for k in range(count):
            line = scratch[k * size : (k + 1) * size]
            for s in range(size):
                line[s] *= sums[s]
            store_or_average(out[row, (k + 1) % count], line)


class SoftmaxCurvature(Curvature):
    """Off its diagonal, each row's matrix is minus the outer product of `coupling`."""

    def __init__(self, diagonal: Matrix, coupling: Matrix) -> None:
        super().__init__(diagonal, diagonal[:0])
        self._coupling = coupling

    def between(self, a: int, b: int) -> Vector | None:
        return self.diagonal[a] if a == b else -self._coupling[a] * self._coupling[b]

    def times(self, eta: Matrix) -> Matrix:
        own = self._coupling * eta
        return self.diagonal * eta - self._coupling * (own.sum(axis=0) - own)


class Categorical(ClassFamily):
    """Each class but the first has a linear predictor: its log odds against the first."""

    name, kernel = "categorical", _categorical
    coupled = True

    @property
    def suffixes(self) -> list[str]:
        return [f"@{level}" for level in self.classes[1:]]

    @property
    def n_curvatures(self) -> int:
        return len(self.classes) - 1

    def predictors(self, formulas: Sequence[Predictor]) -> list[Predictor]:
        return [formulas[0].with_suffix(suffix) for suffix in self.suffixes]

    def describe_link(self, response: str, classes: Sequence[Any]) -> str:
        return f"log odds against {classes[0]}"

    def curvature(self, entries: Matrix, gradient: Matrix, y: Vector, weights: Vector) -> Curvature:
        """The curvature at the mean probabilities, scaled to the mean diagonal."""
        diagonal, hits = np.maximum(entries, 0.0), y == np.arange(1, len(self.classes))[:, None]
        p = np.clip(hits - gradient / np.maximum(weights, 1e-300), 0.0, 1.0)
        return SoftmaxCurvature(diagonal, np.sqrt(diagonal * p / np.maximum(1 - p, 1e-12)))

    def measures(self, data: Data) -> list[Vector]:
        return [data.rows.offset]

    def scale(self, moments: Sequence[Moments], first: Population) -> ResponseScale:
        if moments[0].mean or moments[0].sd:
            raise PriorlyError("an offset has no meaning in the categorical family")
        return ResponseScale(0.0, 1.0)

    def stack(self, predictors: Sequence[Matrix]) -> Array:
        """(n_rows, n_predictors, n_draws), so that one row's predictors lie together."""
        return np.stack(predictors, axis=1)

    def probabilities(self, eta: Array, auxiliary: Any, average: bool) -> Array:
        rows, count, draws = eta.shape
        out = np.empty((rows, count + 1, 1 if average else draws))
        _probabilities(
            floats(eta).reshape(rows, count * draws), draws, np.empty((count + 3) * draws), out
        )
        return out
