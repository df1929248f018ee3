"""Parts that add up to a system, in units of the series' SD, with the prior on their parameters.

A point holds the log of each SD, then the inverse tanh of each partial autocorrelation.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from priorly.models.state_space.kalman import System
from priorly.numerics.arrays import Array, Matrix, Vector

HARMONICS = 6
# Keeps a series with no noise at all from having an endless likelihood.
_LEAST_VARIANCE = 1e-11


@dataclass(frozen=True, eq=False)
class Components:
    """`step` is the typical change from one step to the next."""

    level: bool
    trend: bool
    seasons: list[float]
    order: int
    regressors: list[str]
    step: float

    @functools.cached_property
    def scales(self) -> dict[str, float]:
        """The scale of the half-normal prior on each SD, in steps."""
        found = {"noise": 1.0} | ({"level": 1.0} if self.level else {})
        found |= {"trend": 0.1} if self.trend else {}
        found |= {f"season {period:g}": 0.1 for period in self.seasons}
        return found | ({"autoregression": 1.0} if self.order else {})

    @functools.cached_property
    def _layout(self) -> tuple[Matrix, Vector, Vector, Array]:
        """The transition, and each state's loading, first SD and part."""
        from scipy.linalg import block_diag

        blocks, states = [np.eye(1)], [(1.0, 3.0, "level")]
        if self.trend:
            blocks = [np.triu(np.ones((2, 2)))]
            states.append((0.0, self.step, "trend"))
        for period in self.seasons:
            for j in range(1, min(int(period / 2), HARMONICS) + 1):
                cos, sin = (f(2 * math.pi * j / period) for f in (math.cos, math.sin))
                size, sd = 1 + (2 * j < period), min(1.0, self.step * period / 4) / j
                blocks.append(np.array([[cos, sin], [-sin, cos]])[:size, :size])
                states += [(1.0 - at, sd, f"season {period:g}") for at in range(size)]
        blocks += [np.eye(self.order, k=-1), np.eye(len(self.regressors))]
        states += [(float(at == 0), 0.0, "autoregression") for at in range(self.order)]
        states += [(0.0, 2.5, "regressors")] * len(self.regressors)
        loadings, sds, owners = map(np.array, zip(*states, strict=True))
        return block_diag(*blocks), loadings, sds, owners

    @property
    def owners(self) -> Array:
        return self._layout[3]

    @functools.cached_property
    def _sources(self) -> Matrix:
        """Which variance drives each state."""
        driven = (self.owners != "autoregression") | (self._layout[1] > 0)
        return 1.0 * ((self.owners[:, None] == list(self.scales)) & driven[:, None])

    def design(self, X: Matrix) -> Array:
        design = np.tile(self._layout[1], (len(X) if self.regressors else 1, 1, 1))
        if self.regressors:
            design[:, 0, -len(self.regressors) :] = X
        return design

    def sds(self, points: Array) -> Array:
        return self.step * np.exp(np.minimum(points[..., : len(self.scales)], 20))

    def autoregression(self, point: Vector) -> tuple[Vector, Vector]:
        """The coefficients and, for shocks of variance 1, the autocovariances, by Levinson."""
        coefficients, covariances, left = np.empty(0), [1.0], 1.0
        for partial in np.tanh(np.clip(point[len(self.scales) :], -7, 7)):
            covariances.append(partial * left + coefficients @ np.array(covariances[:0:-1]))
            coefficients = np.append(coefficients - partial * coefficients[::-1], partial)
            left *= 1 - partial**2
        return coefficients, np.array(covariances) / left

    def system(self, point: Vector, design: Array) -> System:
        transition, variances = self._layout[0], self.sds(point) ** 2
        cov = np.diag(self._layout[2] ** 2)
        if self.order:
            own, transition = np.flatnonzero(self.owners == "autoregression"), transition.copy()
            transition[own[0], own], covariances = self.autoregression(point)
            cov[np.ix_(own, own)] = variances[-1] * covariances[abs(own[:, None] - own)]
        shocks, noise = np.diag(self._sources @ variances), variances[:1] + _LEAST_VARIANCE
        return System(transition, design, shocks, noise, np.zeros(len(cov)), cov)

    @property
    def start(self) -> Vector:
        return np.append(np.log(list(self.scales.values())) - 1, np.zeros(self.order))

    def log_prior(self, points: Matrix) -> Vector:
        """Partial autocorrelations are uniform."""
        logs = points[:, : len(self.scales)] - np.log(list(self.scales.values()))
        sds = logs - np.exp(2 * np.minimum(logs, 100)) / 2 + 0.5 * math.log(2 / math.pi)
        rest = points[:, len(self.scales) :]
        return sds.sum(axis=1) + (math.log(2) - 2 * np.logaddexp(rest, -rest)).sum(axis=1)
