"""The functions that a formula may call, and the constants that they learn from the first fit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.models.population import Population
from priorly.numerics.arrays import Array, Matrix, Vector

MOST_BASIS_COLUMNS = 1000
_MOST_DISTINCT = 10**7

ELEMENTWISE: dict[str, Callable[[Vector], Vector]] = {
    "I": np.positive,
    "offset": np.positive,
    "abs": np.abs,
    "cos": np.cos,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sin": np.sin,
    "sqrt": np.sqrt,
}


class Learned(NamedTuple):
    """`learn(population, **options)` gives constants for `apply(x, constants, **options)`."""

    learn: Callable[..., Array]
    apply: Callable[..., Array]
    options: dict[str, int]


def _mean_and_sd(x: Population) -> Vector:
    total, mean, sd = x.moments()
    return np.array([mean, sd * np.sqrt(total / (total - 1) if total > 1 else 1) or 1.0])


def _learn_polynomials(x: Population, degree: int, raw: int) -> Matrix:
    """The three-term recurrence of polynomials with mean 0 and variance 1 over the data."""
    if raw:
        return np.empty((0, 2))
    if not 1 <= degree < x.distinct(degree + 1).size:
        raise PriorlyError("the degree must be at least 1, and below the number of distinct values")
    recurrence = np.tile([0.0, 1.0], (degree, 1))
    for k in range(degree):
        known, following = recurrence[:k], recurrence[: k + 1]
        recurrence[k, 0] = x.moments(lambda v, r=known: v * _recur(v, r)[-1] ** 2).mean  # type: ignore[misc]
        recurrence[k, 1] = x.moments(lambda v, r=following: _recur(v, r)[-1]).sd  # type: ignore[misc]
    return recurrence


def _recur(x: Vector, recurrence: Matrix) -> list[Vector]:
    columns, previous = [np.zeros_like(x), np.ones_like(x)], 0.0
    for centre, norm in recurrence:
        columns.append(((x - centre) * columns[-1] - previous * columns[-2]) / norm)
        previous = norm
    return columns


def _polynomials(x: Vector, recurrence: Matrix, degree: int, raw: int) -> Matrix:
    if raw:
        return x[:, None] ** np.arange(1, degree + 1)
    return np.column_stack(_recur(x, recurrence)[2:])


def _knots(x: Population, df: int, degree: int = 1) -> Vector:
    """Both ends of the data, with `df - degree` knots at its quantiles between them."""
    if not 1 <= degree <= df:
        raise PriorlyError(f"df must be at least {max(degree, 1)}, and the degree at least 1")
    levels = np.linspace(0, 1, df - degree + 2)
    knots = x.quantiles(levels)
    if not np.diff(knots).all():
        distinct = x.distinct(_MOST_DISTINCT + 1)
        if distinct.size > _MOST_DISTINCT:
            raise PriorlyError("one value is so common that knots coincide; lower df")
        knots = np.quantile(distinct, levels)
    if not np.diff(knots).all():
        raise PriorlyError("a spline needs a column that varies")
    return knots


def _extend_linearly(spline: Any, x: Vector, knots: Vector) -> Matrix:
    """A basis without its first column, which the intercept spans, and straight past the data."""
    inside = np.clip(x, knots[0], knots[-1])
    basis = spline(inside)
    outside = x != inside
    basis[outside] += (x - inside)[outside, None] * spline(inside[outside], 1)
    return basis[:, 1:]


def _b_splines(x: Vector, knots: Vector, df: int, degree: int) -> Matrix:
    from scipy.interpolate import BSpline

    spline = BSpline(np.pad(knots, degree, mode="edge"), np.eye(df + 1), degree)
    return _extend_linearly(spline, x, knots)


def _natural_splines(x: Vector, knots: Vector, df: int) -> Matrix:
    from scipy.interpolate import CubicSpline

    return _extend_linearly(CubicSpline(knots, np.eye(df + 1), bc_type="natural"), x, knots)


LEARNED = {
    "bs": Learned(_knots, _b_splines, {"df": 5, "degree": 3}),
    "center": Learned(_mean_and_sd, lambda x, moments: x - moments[0], {}),
    "ns": Learned(_knots, _natural_splines, {"df": 4}),
    "poly": Learned(_learn_polynomials, _polynomials, {"degree": 1, "raw": 0}),
    "scale": Learned(_mean_and_sd, lambda x, moments: (x - moments[0]) / moments[1], {}),
}
FACTOR_FUNCTIONS = ("C", "factor")
FUNCTIONS = (*ELEMENTWISE, *LEARNED, *FACTOR_FUNCTIONS)
