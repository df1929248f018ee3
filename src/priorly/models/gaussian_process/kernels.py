"""Covariance functions. Each has unit amplitude: the model gives every term of a sum its own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions.base import POSITIVE
from priorly.errors import PriorlyError
from priorly.models.gaussian_process.distances import matern, squared_distances
from priorly.numerics.arrays import Matrix, Vector
from priorly.numerics.threads import slices

Pullback = Callable[[Matrix], Matrix]
"""From W, each row's sum of W * dK / d log(value), with a column for each parameter."""

WEAK = 1.5
_STEP = 1e-5


class Survey(NamedTuple):
    """What a kernel may look at to scale its priors: its own columns, centred, and the response."""

    names: list[str]
    scales: Vector
    points: Matrix
    responses: Vector


class Parameter(NamedTuple):
    """A positive number with the prior LogNormal(log guess, spread).

    A `rough` one is a length of which the search also tries fractions, to start from the best.
    """

    name: str
    guess: float
    spread: float = WEAK
    rough: bool = False


@dataclass(frozen=True)
class Kernel:
    """A subclass defines `covariance`, and `parameters` if it has any.

    `columns` holds the positions or names of the columns that it reads; by default all.
    """

    columns: Sequence[int | str] | None = field(default=None, kw_only=True)

    def parameters(self, survey: Survey) -> list[Parameter]:
        return []

    def covariance(self, values: Vector, a: Matrix, b: Matrix) -> Matrix:
        """The covariance between the rows of `a` and of `b`, which are in the data's units less
        their means.
        """
        raise NotImplementedError

    def diagonal(self, values: Vector, a: Matrix) -> Vector:
        parts = (a[rows] for rows in slices(len(a), 64))
        return np.concatenate([self.covariance(values, part, part).diagonal() for part in parts])

    def differentiate(self, values: Vector, a: Matrix, b: Matrix) -> tuple[Matrix, Pullback]:
        """The covariance with its derivatives, here by differences."""
        slopes = _differences(lambda moved: self.covariance(moved, a, b), values)
        return self.covariance(values, a, b), lambda weights: _row_sums(weights, slopes, len(a))

    def __add__(self, other: "Kernel") -> "Sum":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel") -> "Product":
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented

    def __init_subclass__(cls) -> None:
        # Set on each class, or else `dataclass` would write a longer one.
        cls.__repr__ = vars(cls).get("__repr__", _changed_fields)  # type: ignore[method-assign]


def _changed_fields(self: Any) -> str:
    given = {name: repr(getattr(self, name)) for name in self.__dataclass_fields__}
    shown = [f"{k}={v}" for k, v in given.items() if v != repr(getattr(type(self), k, ...))]
    return f"{type(self).__name__}({', '.join(shown)})"


def _differences(function: Callable[[Vector], Matrix], values: Vector) -> list[Matrix]:
    factors = np.exp(_STEP * np.eye(values.size))
    return [(function(values * f) - function(values / f)) / (2 * _STEP) for f in factors]


def _row_sums(weights: Matrix, slopes: list[Matrix], count: int) -> Matrix:
    return np.reshape([(weights * slope).sum(axis=1) for slope in slopes], (-1, count)).T


@dataclass(frozen=True, repr=False)
class Sum(Kernel):
    """The sum of two kernels, written `left + right`."""

    left: Kernel
    right: Kernel

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


@dataclass(frozen=True, repr=False)
class Product(Kernel):
    """The product of two kernels, written `left * right`."""

    left: Kernel
    right: Kernel

    def __repr__(self) -> str:
        sides = (self.left, self.right)
        return " * ".join(f"({side!r})" if isinstance(side, Sum) else repr(side) for side in sides)


@dataclass(frozen=True, repr=False)
class Stationary(Kernel):
    """A function of distance, with a length scale for each column. A subclass defines `profile`.

    `length_scale`, one number or one for each column, is a guess in the columns' own units.
    """

    length_scale: Any = None

    def profile(self, squares: Matrix, *shape: float) -> Matrix:
        """The covariance at squared distances, 1 at zero. `shape` holds any further parameters."""
        raise NotImplementedError

    def profile_with_slope(self, squares: Matrix, *shape: float) -> tuple[Matrix, Matrix]:
        """With -2 times its derivative. It may overwrite `squares`."""
        up, down = (self.profile(squares * (1 + step), *shape) for step in (_STEP, -_STEP))
        return self.profile(squares, *shape), (down - up) / np.maximum(_STEP * squares, 1e-14)

    def parameters(self, survey: Survey) -> list[Parameter]:
        count, rough = len(survey.names), self.length_scale is None
        guesses = survey.scales * math.sqrt(count)
        if not rough:
            guesses = POSITIVE.check(self.length_scale, "length_scale").ravel()
            if guesses.size not in (1, count):
                raise PriorlyError(f"{guesses.size} length scales were given for {count} columns")
        return [
            Parameter(f"length_scale[{name}]", guess, rough=rough)
            for name, guess in zip(survey.names, np.resize(guesses, count), strict=True)
        ]

    def covariance(self, values: Vector, a: Matrix, b: Matrix) -> Matrix:
        lengths, shape = values[: a.shape[1]], values[a.shape[1] :]
        return self.profile(squared_distances(a / lengths, b / lengths), *shape)

    def diagonal(self, values: Vector, a: Matrix) -> Vector:
        return np.ones(len(a))

    def differentiate(self, values: Vector, a: Matrix, b: Matrix) -> tuple[Matrix, Pullback]:
        lengths, shape = values[: a.shape[1]], values[a.shape[1] :]
        a, b = a / lengths, b / lengths
        squares = squared_distances(a, b)
        others = _differences(lambda moved: self.profile(squares, *moved), shape)
        matrix, slope = self.profile_with_slope(squares, *shape)
        powers, count = np.column_stack([b, b * b, np.ones(len(b))]), lengths.size

        def pullback(weights: Matrix) -> Matrix:
            sums = slope @ (weights.T * powers) if len(weights) == 1 else (weights * slope) @ powers
            own = a * a * sums[:, -1:] - 2 * a * sums[:, :count] + sums[:, count:-1]
            return np.hstack([own, _row_sums(weights, others, len(a))]) if others else own

        return matrix, pullback


class _Compiled(Stationary):
    def profile(self, squares: Matrix, *shape: float) -> Matrix:
        return self.profile_with_slope(squares)[0]

    def profile_with_slope(self, squares: Matrix, *shape: float) -> tuple[Matrix, Matrix]:
        slope = np.empty_like(squares)
        matern(float(getattr(self, "nu", math.inf)), squares.reshape(-1), slope.reshape(-1))
        return squares, slope


@dataclass(frozen=True, repr=False)
class RBF(_Compiled):
    """exp(-r² / 2), for very smooth functions. r is the distance in length scales.

    Args:
        length_scale: A guess, in the columns' own units: one number, or one for each column.
        columns: The positions or names of the columns that it reads; by default all.

    Examples:
        >>> pr.kernels.RBF(2.0) + pr.kernels.Linear()
        RBF(length_scale=2.0) + Linear()
    """


@dataclass(frozen=True, repr=False)
class Matern(_Compiled):
    """The Matérn kernel, for functions with 0, 1 or 2 derivatives, at `nu` of 0.5, 1.5 or 2.5.

    Args:
        length_scale: A guess, in the columns' own units: one number, or one for each column.
        columns: The positions or names of the columns that it reads; by default all.
        nu: The smoothness: 0.5, 1.5 or 2.5.

    Examples:
        >>> pr.kernels.Matern(nu=1.5)
        Matern(nu=1.5)
    """

    nu: float = field(default=2.5, kw_only=True)

    def __post_init__(self) -> None:
        if self.nu not in (0.5, 1.5, 2.5, math.inf):
            raise PriorlyError(f"nu of Matern must be 0.5, 1.5 or 2.5, not {self.nu!r}")


@dataclass(frozen=True, repr=False)
class RationalQuadratic(Stationary):
    """(1 + r² / (2 alpha)) ** -alpha: a mixture of RBFs of many length scales.

    Args:
        length_scale: A guess, in the columns' own units: one number, or one for each column.
        columns: The positions or names of the columns that it reads; by default all.

    Examples:
        >>> pr.kernels.RationalQuadratic(columns=[0])
        RationalQuadratic(columns=[0])
    """

    def parameters(self, survey: Survey) -> list[Parameter]:
        return [*super().parameters(survey), Parameter("alpha", 1.0)]

    def profile(self, squares: Matrix, *shape: float) -> Matrix:
        return np.exp(-shape[0] * np.log1p(squares / (2 * shape[0])))

    def profile_with_slope(self, squares: Matrix, *shape: float) -> tuple[Matrix, Matrix]:
        matrix = self.profile(squares, *shape)
        return matrix, matrix / (1 + squares / (2 * shape[0]))


@dataclass(frozen=True, repr=False)
class Linear(Kernel):
    """The sum of x x' / scale² over the columns: a plane, with a prior slope for each column.

    Args:
        columns: The positions or names of the columns that it reads; by default all.

    Examples:
        >>> pr.kernels.Linear(columns=["year"])
        Linear(columns=['year'])
    """

    def parameters(self, survey: Survey) -> list[Parameter]:
        guesses = survey.scales * math.sqrt(len(survey.names))
        return [Parameter(f"scale[{n}]", g) for n, g in zip(survey.names, guesses, strict=True)]

    def covariance(self, values: Vector, a: Matrix, b: Matrix) -> Matrix:
        return (a / values) @ (b / values).T

    def diagonal(self, values: Vector, a: Matrix) -> Vector:
        return np.square(a / values).sum(axis=1)

    def differentiate(self, values: Vector, a: Matrix, b: Matrix) -> tuple[Matrix, Pullback]:
        return self.covariance(values, a, b), lambda weights: -2 * a * (weights @ b) / values**2


@dataclass(frozen=True, repr=False)
class Periodic(Kernel):
    """exp(-2 sin²(π d / period) / smoothness²) along one column, where d is the distance.

    `period` is a guess, good to about a tenth. Without it the guess is the periodogram's peak.

    Args:
        period: A guess of the period.
        columns: The positions or names of the columns that it reads; by default all.

    Examples:
        >>> pr.kernels.Periodic(12) * pr.kernels.RBF()
        Periodic(period=12) * RBF()
    """

    period: float | None = None

    def parameters(self, survey: Survey) -> list[Parameter]:
        if len(survey.names) != 1:
            raise PriorlyError("Periodic reads one column: name it, as in Periodic(columns=[0])")
        if self.period is None:
            guess = _strongest_period(survey.points[:, 0], survey.responses) or survey.scales[0]
        else:
            guess = float(POSITIVE.check(self.period, "period"))
        return [Parameter("period", guess, 0.1), Parameter("smoothness", 1.0, 1.0)]

    def covariance(self, values: Vector, a: Matrix, b: Matrix) -> Matrix:
        return RBF().covariance(values[[1, 1]], _on_circle(a, values[0]), _on_circle(b, values[0]))

    def diagonal(self, values: Vector, a: Matrix) -> Vector:
        return np.ones(len(a))

    def differentiate(self, values: Vector, a: Matrix, b: Matrix) -> tuple[Matrix, Pullback]:
        here, there = _on_circle(a, values[0]), _on_circle(b, values[0])
        matrix, round_circle = RBF().differentiate(values[[1, 1]], here, there)
        sines = here[:, ::-1] @ (there * [1, -1]).T
        by_period = matrix * sines * (a - b.T) * (2 * math.pi / values[0] / values[1] ** 2)
        return matrix, lambda weights: np.column_stack(
            [(weights * by_period).sum(axis=1), round_circle(weights).sum(axis=1)]
        )


def _on_circle(points: Matrix, period: float) -> Matrix:
    angles = 2 * math.pi / period * points
    return np.hstack([np.cos(angles), np.sin(angles)])


def _strongest_period(times: Vector, values: Vector) -> float:
    """Of two cycles or more, once a quadratic trend is gone. Zero if there are too few times."""
    count, span = np.unique(times).size, float(np.ptp(times))
    if count < 6:
        return 0.0
    places = (times - times.min()) / span
    rest = values - np.polyval(np.polyfit(places, values, 2), places)
    size = 16 * count
    binned = np.bincount(np.rint(places * size).astype(int), rest)
    power = np.abs(np.fft.rfft(binned, 16 * size))[32 : 8 * count]
    return span * 16 / (32 + int(power.argmax()))
