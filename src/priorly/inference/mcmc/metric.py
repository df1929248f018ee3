"""The mass matrix of NUTS, diagonal plus low rank, as a map to a nearly standard normal.

It is fitted to draws and to the gradients at them. For a Gaussian the covariance of the gradients
is the inverse of that of the draws, so their geometric mean is exact from very few points, and
does not need those points to come from the posterior.
"""

from typing import NamedTuple

import numpy as np

from priorly.numerics.arrays import Matrix, Vector, floats
from priorly.numerics.compile.jit import inner
from priorly.numerics.vector import add_scaled, dot

_MOST_RANK = 64
_LEAST_STRETCH = 1.3
_RIDGE = 1e-6
_MOST_WORK = 2e9


class Metric(NamedTuple):
    """Stretch by `1 + stretches` along orthonormal `directions` (rank, dimension), then scale."""

    scales: Vector
    directions: Matrix
    stretches: Vector


def fit_metric(draws: Matrix, gradients: Matrix) -> Metric:
    finite = np.isfinite(gradients).all(axis=1)
    size = draws.shape[1]
    if finite.sum() < 3:
        return Metric(np.ones(size), np.empty((0, size)), np.empty(0))
    draws, gradients = (a[finite] - a[finite].mean(axis=0) for a in (draws, gradients))
    with np.errstate(all="ignore"):
        scales = np.sqrt(draws.std(axis=0) / gradients.std(axis=0))
    scales = np.where(np.isfinite(scales) & (scales > 0), scales, 1.0)
    draws, gradients = draws / scales, gradients * scales

    basis = np.eye(size) if size <= 2 * len(draws) and size**3 * 30 < _MOST_WORK else None
    if basis is None:
        stride = int(len(draws) / min(np.sqrt(_MOST_WORK / (16 * size)), 150)) + 1
        draws, gradients = draws[::stride], gradients[::stride]
        basis = np.linalg.qr(np.vstack([draws, gradients]).T)[0]
    draw_covariance, gradient_covariance = (
        b.T @ b / len(b) + _RIDGE * np.eye(basis.shape[1])
        for b in (draws @ basis, gradients @ basis)
    )
    root, inverse_root = _power(gradient_covariance, 0.5), _power(gradient_covariance, -0.5)
    values, vectors = np.linalg.eigh(
        inverse_root @ _power(root @ draw_covariance @ root, 0.5) @ inverse_root
    )
    sds = np.sqrt(np.maximum(values, 1e-12))
    extreme = np.abs(np.log(sds))
    chosen = np.argsort(-extreme)[: min(_MOST_RANK, (extreme > np.log(_LEAST_STRETCH)).sum())]
    return Metric(scales, floats((basis @ vectors[:, chosen]).T), sds[chosen] - 1)


def _power(matrix: Matrix, exponent: float) -> Matrix:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, _RIDGE**2) ** exponent) @ vectors.T


@inner
def stretch(directions: Matrix, stretches: Vector, vector: Vector) -> None:
    for k in range(stretches.size):
        add_scaled(vector, stretches[k] * dot(vector, directions[k]), directions[k])
