"""The ordinal family: cumulative logits, with proportional odds."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Scalar
from priorly.models.population import Moments, Population
from priorly.models.regression.data import Data
from priorly.models.regression.families.base import FAMILY, ResponseScale
from priorly.models.regression.families.classes import ClassFamily, store_or_average
from priorly.models.regression.families.means import logit_normal_mean
from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel
from priorly.numerics.special import special
from priorly.numerics.vector import fill, logistic, softplus


@FAMILY.implement
def _ordinal(
    eta: Vector,
    y: Vector,
    w: Vector,
    gaps: Vector,
    gradient: Vector,
    curvature: Vector,
    by_gap: Vector,
) -> float:
    """Level k lies between cuts k - 1 and k. The first cut is at zero, and `gaps` give the rest.

    Its probability is logistic(eta - lower) logistic(upper - eta) (1 - exp(lower - upper)).
    """
    top = gaps.size + 1.0
    fill(curvature[: eta.size], 0.0)
    for k in range(gaps.size):
        for i in range(eta.size):
            curvature[i] += gaps[k] if y[i] > k + 1.0 else 0.0
    total = 0.0
    for i in range(eta.size):
        total -= w[i] * softplus(curvature[i] - eta[i]) if y[i] > 0.0 else 0.0
    for i in range(gradient.size):
        gradient[i] = logistic(curvature[i] - eta[i]) if y[i] > 0.0 else 0.0
    for k in range(gaps.size):
        count = 0.0
        for i in range(eta.size):
            curvature[i] += gaps[k] if y[i] == k + 1.0 else 0.0
            count += w[i] if y[i] == k + 1.0 else 0.0
        total += count * math.log(-math.expm1(-gaps[k]))
        by_gap[k] += count / math.expm1(gaps[k])
    for i in range(eta.size):
        total -= w[i] * softplus(eta[i] - curvature[i]) if y[i] < top else 0.0
    for i in range(gradient.size):
        curvature[i] = logistic(eta[i] - curvature[i]) if y[i] < top else 0.0
    for k in range(gaps.size):
        derivative = 0.0
        for i in range(gradient.size):
            derivative += w[i] * (
                (curvature[i] if y[i] > k else 0.0) - (gradient[i] if y[i] > k + 1.0 else 0.0)
            )
        by_gap[k] += derivative
    for i in range(gradient.size):
        below, above = gradient[i], curvature[i]
        gradient[i] = w[i] * (below - above)
        curvature[i] = w[i] * (below * (1.0 - below) + above * (1.0 - above))
    return total


@kernel
def _probabilities(eta: Matrix, cuts: Matrix, widths: Matrix, scratch: Matrix, out: Array) -> None:
    """The product above, which keeps a middle level's digits far out in either tail."""
    above, line = scratch[0], scratch[1]
    for row in range(len(eta)):
        own = eta[row]
        fill(above, 1.0)
        for k in range(len(cuts)):
            cut, width = cuts[k], widths[k]
            for s in range(own.size):
                line[s] = above[s] * logistic(cut[s] - own[s]) * width[s]
                above[s] = logistic(own[s] - cut[s])
            store_or_average(out[row, k], line)
        store_or_average(out[row, len(cuts)], above)


class Ordinal(ClassFamily):
    """The log odds of passing a level are the linear predictor less the gaps up to that level."""

    name, kernel, row_cost = "ordinal", _ordinal, 6.0
    needs_order = True
    # A Gaussian summary of the coefficients would leave out how they depend on the gaps.
    updatable = False

    def __init__(self, classes: Sequence[str] = ()) -> None:
        super().__init__(classes)
        self.auxiliaries = [f"gap[{level}]" for level in classes[1:-1]]

    def measures(self, data: Data) -> list[Vector]:
        return [data.rows.offset, *(data.response == np.arange(len(self.classes))[:, None]) * 1.0]

    def scale(self, moments: Sequence[Moments], first: Population) -> ResponseScale:
        offsets, *classes = moments
        counts = np.array([own.weight * own.mean for own in classes]) + 0.5
        cuts = special.logit(np.cumsum(counts)[:-1] / counts.sum())
        return ResponseScale(float(-cuts[0] - offsets.mean), 1.0, auxiliaries=tuple(np.diff(cuts)))

    def auxiliary_priors(self, scale: ResponseScale) -> list[Scalar]:
        return [dist.Exponential(0.4)] * len(self.auxiliaries)

    def derived(self, draws: Mapping[str, Array]) -> dict[str, Array]:
        """The cut points as other packages report them, in a model with no intercept."""
        if "Intercept" not in draws:
            return {}
        cuts = itertools.accumulate(
            (draws[name] for name in self.auxiliaries), initial=-draws["Intercept"]
        )
        return {f"threshold[{a}|{b}]": next(cuts) for a, b in itertools.pairwise(self.classes)}

    def auxiliary_draws(self, draws: Mapping[str, Array]) -> Array:
        """The cuts, along a last axis."""
        first = np.zeros(len(next(iter(draws.values()))))
        return np.cumsum([first, *(draws[name] for name in self.auxiliaries)], axis=0).T

    def probabilities(self, eta: Array, auxiliary: Any, average: bool) -> Array:
        *rows, draws = eta.shape
        cuts = floats(np.broadcast_to(auxiliary, (draws, len(self.classes) - 1)).T)
        widths = floats(-np.expm1(-np.diff(cuts, axis=0, prepend=-np.inf)))
        out = np.empty((math.prod(rows), len(self.classes), 1 if average else draws))
        _probabilities(floats(eta).reshape(-1, draws), cuts, widths, np.empty((2, draws)), out)
        return out.reshape(*rows, *out.shape[1:])

    def mean(
        self, etas: Sequence[Matrix], variances: Sequence[Matrix] | None, auxiliary: Any
    ) -> Array:
        if variances is None:
            return super().mean(etas, None, auxiliary)
        above = [logit_normal_mean(etas[0] - cut, variances[0]) for cut in auxiliary.T]
        return -np.diff(np.stack(above, axis=1), axis=1, prepend=1.0, append=0.0)
