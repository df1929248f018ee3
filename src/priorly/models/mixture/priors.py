"""Blocks with priors that suit their columns."""

from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.families import Family, Statistics
from priorly.distributions.scatter import centre_and_unit, known_statistics
from priorly.errors import PriorlyError
from priorly.io.streaming.levels import Levels
from priorly.models.mixture.blocks import Categories, ConjugateColumn, level_prior
from priorly.models.mixture.gaussian import DiagonalGaussian, FullGaussian, Gaussian
from priorly.numerics.arrays import Matrix, Vector

MOST_FULL_COLUMNS = 1000
_COVARIANCES = {"full": FullGaussian, "diagonal": DiagonalGaussian, "diag": DiagonalGaussian}


def _rounding(x: Matrix) -> Vector:
    """The variance of rounding to the smallest step between each column's values."""
    steps = np.diff(np.sort(x[:: len(x) // 5000 + 1], axis=0), axis=0)
    smallest = np.where(steps > 1e-12, steps, np.inf).min(axis=0, initial=np.inf)
    return np.where(smallest < np.inf, smallest, 1.0) ** 2 / 12 + 1e-12


def gaussian_block(
    names: list[str],
    x: Matrix,
    weights: Vector,
    covariance: str,
    prior: Any = None,
    point: bool = False,
    columns: Statistics | None = None,
) -> Gaussian:
    """`columns` are the `known_statistics` of all the rows, if `x` is only a sample of them."""
    if not isinstance(covariance, str) or covariance not in _COVARIANCES:
        raise PriorlyError(f"covariance must be 'full' or 'diagonal', not {covariance!r}")
    kind, size = _COVARIANCES[covariance], len(names)
    full = kind is FullGaussian
    if full and size > MOST_FULL_COLUMNS:
        raise PriorlyError(f"over {MOST_FULL_COLUMNS:,} columns need covariance='diagonal'")
    centre, unit = centre_and_unit(columns or known_statistics(x, weights))
    if prior is None:
        dof = size + 2.0 if full else 3.0
        scale = dof * (np.eye(size) if full else np.ones(size))
        rounding_variance = np.full(size, 1e-6) if point else _rounding((x - centre) / unit)
        return kind(
            names,
            centre,
            unit,
            np.zeros(size),
            0.1,
            dof,
            scale,
            rounding_variance,
            not point,
            point,
        )
    if point:
        raise PriorlyError("inference='mle' uses no prior")
    if isinstance(prior, dist.NormalInverseWishart) and full and prior.location.shape == (size,):
        dof, scale = prior.dof, prior.scale / np.outer(unit, unit)
    elif isinstance(prior, dist.NormalInverseGamma) and not prior.shape and (size == 1 or not full):
        dof, scale = 2 * prior.parameters["shape"], 2 * prior.scale / unit**2
        scale = np.diag(scale) if full else scale
    else:
        wanted = f"NormalInverseWishart for {size} columns" if full else "NormalInverseGamma"
        raise PriorlyError(f"the prior must be a {wanted}, not {prior!r}")
    location = (prior.location - centre) / unit
    return kind(
        names,
        centre,
        unit,
        location,
        float(prior.strength),
        float(dof),
        scale,
        np.zeros(size),
        False,
    )


def categories_block(name: str, seen: Levels) -> Categories:
    levels = seen.labels().levels or [None]
    counts = np.array([seen.totals.get(level, 0.0) for level in levels])
    return Categories([name], levels, level_prior(counts))


def conjugate_block(name: str, family: Family, prior: Any, column: Statistics) -> ConjugateColumn:
    if family.vector or family.scatter is not None:
        raise PriorlyError(f"the family of {name!r} must have a single sufficient statistic")
    if prior is None:
        seen = column.count > 0
        prior = family.default_prior(family.statistics(column.mean[seen], column.count[seen]))
    if not isinstance(prior, family.prior_type):
        raise PriorlyError(
            f"the prior of {name!r} must be {family.prior_type.__name__}, not {prior!r}"
        )
    centre, unit = centre_and_unit(column)
    return ConjugateColumn([name], family, prior, float(centre[0]), float(unit[0]))
