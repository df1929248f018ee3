"""Louis's (1982) correction of a posterior's variances for the information in hidden values.

Parameters are whitened, so that they would have unit covariance were the hidden values known.
`missing` is then the covariance, over the hidden values, of the log-likelihood's gradient, and the
parameters' covariance is the inverse of I - missing.
"""

from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.numerics.arrays import Array, Matrix, Vector

MOST_INFLATION = 100.0


def variance_inflation(missing: Matrix, jacobians: Matrix) -> Vector:
    """The factor on the variance of each quantity whose gradient is a row of `jacobians`."""
    from scipy.linalg import solve_triangular

    known = np.eye(len(missing)) - missing
    try:
        white = solve_triangular(np.linalg.cholesky(known), jacobians.T, lower=True)
    except np.linalg.LinAlgError:
        # Along a ridge the data say nothing, and the expansion can even bend the wrong way.
        values, axes = np.linalg.eigh(known)
        white = (axes / np.sqrt(np.maximum(np.abs(values), 1 / MOST_INFLATION))).T @ jacobians.T
    before = np.square(jacobians).sum(axis=1)
    return np.clip(np.square(white).sum(axis=0) / (before + 1e-300), 1.0, MOST_INFLATION)


def dirichlet_jacobians(masses: Array) -> Array:
    """The gradient of each Dirichlet share, on the last axis, in counts whitened by 1 / sqrt(mass)."""
    shares = masses / masses.sum(axis=-1, keepdims=True)
    return (np.eye(masses.shape[-1]) - shares[..., None, :]) / np.sqrt(masses)[..., None, :]


def tempered(masses: Array, factors: Any) -> Array:
    """A Dirichlet's masses with the variances multiplied, but worth no less than a flat
    distribution.
    """
    total = masses.sum(axis=-1, keepdims=True)
    return masses / total * np.maximum((total + 1) / factors - 1, np.minimum(total, 2.0))


def inflated(distribution: Any, factors: Any) -> Any:
    """A distribution with about `factors` times the variance. One of a user's own family is left
    alone.
    """
    if isinstance(distribution, dist.StudentT):
        return dist.StudentT(
            distribution.dof, distribution.location, distribution.scale * np.sqrt(factors)
        )
    if isinstance(distribution, dist.Beta):
        masses = tempered(
            np.stack([distribution.a, distribution.b], axis=-1), np.asarray(factors)[..., None]
        )
        return dist.Beta(masses[..., 0], masses[..., 1])
    if isinstance(distribution, dist.Gamma):
        return dist.Gamma(distribution.parameters["shape"] / factors, distribution.rate / factors)
    return distribution
