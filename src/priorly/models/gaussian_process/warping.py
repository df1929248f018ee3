"""The default kernel: Matern 5/2, on axes that may bend towards a log scale for skewed columns."""

import math
from dataclasses import dataclass, field

import numpy as np

from priorly.models.gaussian_process.distances import squared_distances
from priorly.models.gaussian_process.kernels import Matern, Parameter, Pullback, Survey
from priorly.numerics.arrays import Matrix, Vector

_LEAST_SKEW = 0.5


def default_kernel(survey: Survey) -> Matern:
    places = survey.points[:, :-1]
    apart = (places - places.mean(axis=0)) / survey.scales
    skews = (apart * apart * apart).mean(axis=0) / np.maximum(apart.std(axis=0), 1e-9) ** 3
    clear = np.flatnonzero(np.abs(skews) > max(_LEAST_SKEW, 3 * math.sqrt(6 / len(places))))
    warped_columns = [int(at) for at in clear if np.unique(places[:, at]).size > 3]
    edges = [
        float(places[:, at].min() if skews[at] > 0 else places[:, at].max())
        for at in warped_columns
    ]
    return (
        Warped(warped_columns=tuple(warped_columns), edges=tuple(edges))
        if warped_columns
        else Matern()
    )


@dataclass(frozen=True, repr=False)
class Warped(Matern):
    """Each of `warped_columns` goes through asinh((x - edge) / bend), scaled to slope 1 at its mean.

    The axis is straight within `bend` of the edge and logarithmic beyond, so a long bend undoes it.
    """

    warped_columns: tuple[int, ...] = field(default=(), kw_only=True)
    edges: tuple[float, ...] = field(default=(), kw_only=True)

    def __repr__(self) -> str:
        return f"Matern() with {len(self.warped_columns)} of its axes bent"

    def parameters(self, survey: Survey) -> list[Parameter]:
        bends = [
            Parameter(f"bend[{survey.names[at]}]", 2 * survey.scales[at])
            for at in self.warped_columns
        ]
        return super().parameters(survey) + bends

    def _places(self, values: Vector, points: Matrix, stretch: float = 1.0) -> Matrix:
        """The warped inputs in length scales, with every bend multiplied by `stretch`."""
        count, edges, out = points.shape[1], np.array(self.edges), points.copy()
        bends = values[count:] * stretch
        turned = np.arcsinh((points[:, self.warped_columns] - edges) / bends) + np.arcsinh(
            edges / bends
        )
        out[:, self.warped_columns] = np.hypot(bends, edges) * turned
        return out / values[:count]

    def covariance(self, values: Vector, a: Matrix, b: Matrix) -> Matrix:
        return self.profile(squared_distances(self._places(values, a), self._places(values, b)))

    def differentiate(self, values: Vector, a: Matrix, b: Matrix) -> tuple[Matrix, Pullback]:
        def with_motions(points: Matrix) -> tuple[Matrix, Matrix]:
            # Against each parameter: the axis that it moves, and minus how fast.
            places = self._places(values, points)
            motion = (places - self._places(values, points, 1 + 1e-6))[
                :, self.warped_columns
            ] / 1e-6
            return np.hstack([places, places[:, self.warped_columns]]), np.hstack([places, motion])

        (here, own), (there, other), count = with_motions(a), with_motions(b), a.shape[1]
        matrix, slope = self.profile_with_slope(
            squared_distances(here[:, :count], there[:, :count])
        )
        powers = np.column_stack([there, other, there * other, np.ones(len(b))])

        def pullback(weights: Matrix) -> Matrix:
            sums = slope @ (weights.T * powers) if len(weights) == 1 else (weights * slope) @ powers
            places, motions, both = np.split(sums[:, :-1], 3, axis=1)
            return here * own * sums[:, -1:] - here * motions - own * places + both

        return matrix, pullback
