"""The doubt that a fit leaves out when it counts expected hidden values as seen (Louis, 1982).

Parameters are whitened, so that they would have unit covariance were the hidden values known.
`missing` is then the covariance, over the hidden values, of the log-likelihood's gradient, and the
parameters' covariance is the inverse of I - missing.
"""

from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.numerics.arrays import Array, Matrix, Vector

MOST_WIDENING = 100.0


def widening(missing: Matrix, readouts: Matrix) -> Vector:
    """What multiplies the variance of each quantity whose gradient is a row of `readouts`."""
    from scipy.linalg import solve_triangular

    known = np.eye(len(missing)) - missing
    try:
        white = solve_triangular(np.linalg.cholesky(known), readouts.T, lower=True)
    except np.linalg.LinAlgError:
        # Along a ridge the data say nothing, and the expansion can even bend the wrong way.
        values, axes = np.linalg.eigh(known)
        white = (axes / np.sqrt(np.maximum(np.abs(values), 1 / MOST_WIDENING))).T @ readouts.T
    before = np.square(readouts).sum(axis=1)
    return np.clip(np.square(white).sum(axis=0) / (before + 1e-300), 1.0, MOST_WIDENING)


def share_readouts(masses: Array) -> Array:
    """Of each share of a Dirichlet on the last axis, whose counts score 1 / sqrt(mass) each."""
    shares = masses / masses.sum(axis=-1, keepdims=True)
    return (np.eye(masses.shape[-1]) - shares[..., None, :]) / np.sqrt(masses)[..., None, :]


def tempered(masses: Array, factors: Any) -> Array:
    """A Dirichlet's masses, with the variances multiplied, but worth no less than a flat law."""
    total = masses.sum(axis=-1, keepdims=True)
    return masses / total * np.maximum((total + 1) / factors - 1, np.minimum(total, 2.0))


def widened(law: Any, factors: Any) -> Any:
    """With about `factors` times the variance. A law of a user's own family is left alone."""
    if isinstance(law, dist.StudentT):
        return dist.StudentT(law.dof, law.location, law.scale * np.sqrt(factors))
    if isinstance(law, dist.Beta):
        masses = tempered(np.stack([law.a, law.b], axis=-1), np.asarray(factors)[..., None])
        return dist.Beta(masses[..., 0], masses[..., 1])
    if isinstance(law, dist.Gamma):
        return dist.Gamma(law.parameters["shape"] / factors, law.rate / factors)
    return law
