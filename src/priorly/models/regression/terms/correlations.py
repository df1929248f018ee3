"""The prior on the correlations between a random term's columns: LKJ, or one fixed value."""

from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Parametric, Scalar
from priorly.errors import PriorlyError
from priorly.inference.transforms import partial_correlations
from priorly.numerics.arrays import Array


def check_correlation_prior(name: str, prior: Any, size: int) -> None:
    if isinstance(prior, Parametric) and all(np.ndim(v) == 0 for v in prior.parameters.values()):
        if isinstance(prior, dist.LKJ):
            return
        if isinstance(prior, dist.PointMass) and -1 / (size - 1) < prior.value < 1:
            return
    raise PriorlyError(
        f"the prior on {name} must be LKJ, or a PointMass on a possible correlation, not {prior!r}"
    )


def partial_correlation_priors(prior: dist.LKJ | dist.PointMass, size: int) -> list[Scalar]:
    """The independent priors on (r + 1) / 2, for the partial correlations r row by row."""
    if isinstance(prior, dist.LKJ):
        return [prior.partial_correlation(size, j) for i in range(size) for j in range(i)]
    return [
        dist.PointMass((r + 1) / 2) for r in partial_correlations(_fixed_root(prior.value, size))
    ]


def _fixed_root(correlation: float, size: int) -> Array:
    return np.linalg.cholesky(correlation + (1 - correlation) * np.eye(size))


def draw_correlation_roots(prior: object, size: int, count: int, rng: np.random.Generator) -> Array:
    """Cholesky factors (count, size, size) of correlation matrices from the prior, if there is one."""
    if not isinstance(prior, dist.LKJ):
        fixed = prior.value if isinstance(prior, dist.PointMass) else 0.0
        return np.tile(_fixed_root(fixed, size), (count, 1, 1))
    # LKJ(c) is the correlation of a Wishart matrix with 2c + size - 1 degrees of freedom.
    root = np.tril(rng.standard_normal((count, size, size)), -1)
    diagonal = np.arange(size)
    dof = 2 * prior.concentration + size - 1 - diagonal
    root[:, diagonal, diagonal] = np.sqrt(rng.chisquare(dof, (count, size)))
    return root / np.linalg.norm(root, axis=2, keepdims=True)
