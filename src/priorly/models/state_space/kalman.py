"""The Kalman filter and smoother.

Observations enter one at a time, so nothing is inverted and a missing value is simply passed over.
Covariances are updated in Joseph's form. The transition is used as a sparse matrix.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.compile.jit import inline, kernel
from priorly.numerics.vector import LOG_2PI


class States(NamedTuple):
    """`predicted` and `variance` are of each observation, given all that come before it."""

    log_likelihood: float
    mean: Matrix
    cov: Array
    predicted: Matrix
    variance: Matrix


class System(NamedTuple):
    """`design` is (1 or n_steps, n_outputs, n_states); `mean` and `cov` are of the first state."""

    transition: Matrix
    design: Array
    state_cov: Matrix
    noise: Vector
    mean: Vector
    cov: Matrix

    @classmethod
    def checked(
        cls, transition: Any, design: Any, state_cov: Any, noise: Any, mean: Any, cov: Any
    ) -> "System":
        """x[t+1] = transition @ x[t] + N(0, state_cov), and y[t] = design @ x[t] + noise.

        `noise` is each output's variance. The first state is N(`mean`, `cov`).
        """
        given = zip(
            (transition, design, state_cov, noise, mean, cov), (2, 3, 2, 1, 1, 2), strict=True
        )
        try:
            system = cls(*(np.array(value, float, order="C", ndmin=axes) for value, axes in given))
        except (TypeError, ValueError):
            raise PriorlyError("a system is made of arrays of numbers") from None
        m, p = system.mean.size, system.noise.size
        shapes = (m, m), (len(system.design), p, m), (m, m), (p,), (m,), (m, m)
        for name, value, shape in zip(cls._fields, system, shapes, strict=True):
            if value.shape != shape or not value.size or not np.isfinite(value).all():
                raise PriorlyError(f"{name} must be finite, with shape {shape}")
        for square in (system.state_cov, system.cov, np.diag(system.noise)):
            slack = 1e-10 * abs(square).max()
            if abs(square - square.T).max() > slack or np.linalg.eigvalsh(square)[0] < -slack:
                raise PriorlyError("covariances must be symmetric, with no negative variance")
        return system

    def _run(self, y: Any, keep: bool, smooth: bool = False) -> States:
        y, m = floats(y), self.mean.size
        y = y[:, None] if y.ndim == 1 else y
        if y.shape[1:] != self.noise.shape or len(self.design) not in (1, len(y)):
            raise PriorlyError(f"y has shape {y.shape}, which does not suit the design")
        n, (rows, columns) = len(y) * keep, np.nonzero(self.transition)
        sparse = rows.astype(np.uint32), columns.astype(np.uint32), self.transition[rows, columns]
        means, covs, gains = np.empty((n, m)), np.empty((n, m, m)), np.empty((n, y.shape[1], m))
        out = means, covs, np.empty(y.shape), np.empty(y.shape), gains
        state = self.mean.copy(), self.cov.copy(), np.empty((m + 2, m))
        total = _filter(y, self.design, *sparse, self.state_cov, self.noise, *state, *out)
        if smooth:
            work = np.zeros(m), np.zeros((m, m)), state[2]
            _smooth(y, self.design, sparse[1], sparse[0], sparse[2], *work, *out)
        return States(total, *out[:4])

    def log_likelihood(self, y: Any) -> float:
        return self._run(y, False).log_likelihood

    def predict(self, y: Any) -> States:
        """Without the states. Rows of NaN at the end of `y` give forecasts."""
        return self._run(y, False)

    def filter(self, y: Any) -> States:
        """Each state given the observations up to its step."""
        return self._run(y, True)

    def smooth(self, y: Any) -> States:
        """Each state given all the observations."""
        return self._run(y, True, True)


@inline
def _move(rows: Array, columns: Array, values: Vector, a: Vector, p: Matrix, work: Matrix) -> None:
    """a becomes T a, and p becomes T p T'."""
    m = a.size
    for i in range(m):
        work[m, i], a[i] = a[i], 0.0
        for j in range(m):
            work[i, j] = 0.0
    for e in range(values.size):
        row, column, value = rows[e], columns[e], values[e]
        a[row] += value * work[m, column]
        for j in range(m):
            work[j, row] += value * p[column, j]
    for i in range(m):
        for j in range(m):
            p[i, j] = 0.0
    for e in range(values.size):
        row, column, value = rows[e], columns[e], values[e]
        for j in range(m):
            p[row, j] += value * work[column, j]


@kernel
def _filter(
    y: Matrix,
    design: Array,
    rows: Array,
    columns: Array,
    values: Vector,
    state_cov: Matrix,
    noise: Vector,
    a: Vector,
    p: Matrix,
    work: Matrix,
    means: Matrix,
    covs: Array,
    predicted: Matrix,
    variances: Matrix,
    gains: Array,
) -> float:
    m, total, shared, gain = a.size, 0.0, work[-2], work[-1]
    for t in range(len(y)):
        for o in range(noise.size):
            z, mean, variance = design[min(t, len(design) - 1), o], 0.0, noise[o]
            for i in range(m):
                own = 0.0
                for j in range(m):
                    own += p[i, j] * z[j]
                shared[i], mean, variance = own, mean + z[i] * a[i], variance + z[i] * own
            predicted[t, o], variances[t, o], error = mean, variance, y[t, o] - mean
            if error != error or variance <= 0:
                total -= math.inf if abs(error) > 1e-9 * abs(mean) else 0.0
                continue
            inverse = 1 / variance
            total -= 0.5 * (LOG_2PI + math.log(variance) + error * error * inverse)
            for i in range(m):
                gain[i] = shared[i] * inverse
            for i in range(m):
                own, left = gain[i], -noise[o] * gain[i]
                a[i] += own * error
                for j in range(m):
                    p[i, j] -= own * shared[j]
                    left += p[i, j] * z[j]
                for j in range(m):
                    p[i, j] -= left * gain[j]
                if len(gains):
                    gains[t, o, i] = own
        for i in range(m if len(means) else 0):
            means[t, i] = a[i]
            for j in range(m):
                covs[t, i, j] = p[i, j]
        _move(rows, columns, values, a, p, work)
        for i in range(m):
            for j in range(i + 1):
                p[i, j] = p[j, i] = 0.5 * (p[i, j] + p[j, i]) + state_cov[i, j]
    return total


@kernel
def _smooth(
    y: Matrix,
    design: Array,
    rows: Array,
    columns: Array,
    values: Vector,
    score: Vector,
    curvature: Matrix,
    work: Matrix,
    means: Matrix,
    covs: Array,
    predicted: Matrix,
    variances: Matrix,
    gains: Array,
) -> None:
    """Corrects the filtered states by the score and curvature of the later observations."""
    m, curvature_gain, line = score.size, work[-2], work[-1]
    for t in range(len(y) - 1, -1, -1):
        for i in range(m):
            for j in range(m):
                work[i, j] = covs[t, i, j]
                means[t, i] += covs[t, i, j] * score[j]
        for i in range(m):
            for j in range(m):
                own = 0.0
                for k in range(m):
                    own += work[i, k] * curvature[j, k]
                line[j] = own
            for j in range(m):
                own = 0.0
                for k in range(m):
                    own += line[k] * work[j, k]
                covs[t, i, j] -= own
        for o in range(y.shape[1] - 1, -1, -1):
            error, z, gain = (
                y[t, o] - predicted[t, o],
                design[min(t, len(design) - 1), o],
                gains[t, o],
            )
            if error != error or variances[t, o] <= 0:
                continue
            innovation, weight = error / variances[t, o], 1 / variances[t, o]
            for i in range(m):
                own = 0.0
                for j in range(m):
                    own += curvature[i, j] * gain[j]
                curvature_gain[i], innovation, weight = (
                    own,
                    innovation - gain[i] * score[i],
                    weight + gain[i] * own,
                )
            for i in range(m):
                score[i] += z[i] * innovation
                for j in range(m):
                    curvature[i, j] += (
                        z[i] * (weight * z[j] - curvature_gain[j]) - curvature_gain[i] * z[j]
                    )
        _move(rows, columns, values, score, curvature, work)
