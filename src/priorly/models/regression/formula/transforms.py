"""The functions that a formula may call, and the constants that they learn from the first fit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.models.population import Population
from priorly.models.regression.formula.arguments import call_options, increasing_numbers
from priorly.models.regression.formula.factors import learn_breaks
from priorly.models.regression.formula.syntax import Node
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
    options: dict[str, Any]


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


def _learn_knots(x: Population, df: int, knots: Any, degree: int = 1, **more: Any) -> Vector:
    """The boundary knots, and between them the `knots` listed or else those that `df` needs."""
    boundary = more["Boundary.knots"]
    if knots is None:
        found = _quantile_knots(x, df, degree)
    elif degree < 1:
        raise PriorlyError("the degree must be at least 1")
    else:
        low, high = x.quantiles(np.array([0.0, 1.0]))
        found = np.array([low, *increasing_numbers(knots, "knots"), high])
    if boundary is not None:
        if len(ends := increasing_numbers(boundary, "Boundary.knots")) != 2:
            raise PriorlyError("Boundary.knots must be two numbers")
        found[[0, -1]] = ends
    if not (np.isfinite(found).all() and (np.diff(found) > 0).all()):
        raise PriorlyError(f"the knots must lie between the ends, {found[0]:g} and {found[-1]:g}")
    return found


def _quantile_knots(x: Population, df: int, degree: int) -> Vector:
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


def _b_splines(x: Vector, knots: Vector, /, degree: int, **_: Any) -> Matrix:
    from scipy.interpolate import BSpline

    spline = BSpline(np.pad(knots, degree, mode="edge"), np.eye(knots.size + degree - 1), degree)
    return _extend_linearly(spline, x, knots)


def _natural_splines(x: Vector, knots: Vector, /, **_: Any) -> Matrix:
    from scipy.interpolate import CubicSpline

    return _extend_linearly(CubicSpline(knots, np.eye(knots.size), bc_type="natural"), x, knots)


_KNOTS = {"knots": None, "Boundary.knots": None}
LEARNED = {
    "bs": Learned(_learn_knots, _b_splines, {"df": 5, "degree": 3, **_KNOTS}),
    "center": Learned(_mean_and_sd, lambda x, moments: x - moments[0], {}),
    "ns": Learned(_learn_knots, _natural_splines, {"df": 4, **_KNOTS}),
    "poly": Learned(_learn_polynomials, _polynomials, {"degree": 1, "raw": 0}),
    "scale": Learned(_mean_and_sd, lambda x, moments: (x - moments[0]) / moments[1], {}),
}
LEARNING_FUNCTIONS = (*LEARNED, "cut")
FACTOR_FUNCTIONS = ("C", "factor", "as.factor")
FUNCTIONS = (*ELEMENTWISE, *LEARNING_FUNCTIONS, *FACTOR_FUNCTIONS, "ifelse", "is.na")


def learn_constants(call: Node, population: Population) -> Array:
    """What a call of one of the `LEARNING_FUNCTIONS` keeps of the first table."""
    try:
        if call.is_call("cut"):
            return learn_breaks(call, population)
        return LEARNED[str(call.value)].learn(population, **_basis_options(call))
    except PriorlyError as error:
        place = "" if call.text in str(error) else f"in {call.text}, "
        raise PriorlyError(f"{place}{error}") from None


def apply_learned(call: Node, x: Vector, constants: Array) -> Array:
    return LEARNED[str(call.value)].apply(x, constants, **_basis_options(call))


def _basis_options(call: Node) -> dict[str, Any]:
    options = call_options(call, LEARNED[str(call.value)].options)
    if options.get("knots") is not None and ("df" in call.keywords or not call.keywords[1]):
        raise PriorlyError(f"{call.text} takes df or knots, not both")
    for name in options.keys() - _KNOTS:
        if options[name] not in range(MOST_BASIS_COLUMNS + 1):
            limit = f"{MOST_BASIS_COLUMNS:,}"
            raise PriorlyError(f"{name} in {call.text} must be a whole number up to {limit}")
        options[name] = int(options[name])
    return options
