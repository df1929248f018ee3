"""Distributions of a vector of real numbers, and what all distributions of arrays share."""

import math
from typing import Any, ClassVar

import numpy as np

from priorly.distributions.base import POSITIVE, REAL, Distribution, Domain, Parametric, numbers
from priorly.distributions.real import Normal, StudentT
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array
from priorly.numerics.special import special
from priorly.numerics.vector import LOG_2PI


class Multivariate(Parametric):
    """A distribution whose value is an array, on the last axes.

    `var`, `cdf`, `quantile` and `interval` are those of each entry on its own.
    """

    # How many axes each parameter has in one distribution. All such axes have the same length.
    axes: ClassVar[dict[str, int]]
    size: int
    _shape: tuple[int, ...]

    def __init__(self, **parameters: tuple[Any, Domain]) -> None:
        super().__init__(**parameters)
        shapes = {name: value.shape for name, value in self.parameters.items()}
        cuts = {name: len(shape) - self.axes.get(name, 0) for name, shape in shapes.items()}
        try:
            (size,) = {length for name, cut in cuts.items() for length in shapes[name][cut:]}
            shape = np.broadcast_shapes(*(shapes[name][:cut] for name, cut in cuts.items()))
        except ValueError:
            size = 0
        if size == 0 or min(cuts.values()) < 0:
            kinds = [f"{n} a {('vector', 'square matrix')[k - 1]}" for n, k in self.axes.items()]
            raise PriorlyError(
                f"{type(self).__name__} needs {' and '.join(kinds)}, with matching sizes; "
                f"the shapes are {shapes}"
            )
        self.__dict__.update(size=size, _shape=shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.size,)

    def entries(self) -> Distribution:
        """The distribution of each entry on its own."""
        raise PriorlyError(f"the entries of {type(self).__name__} have no closed form; use sample")

    def mean(self) -> Any:
        return self.entries().mean()

    def var(self) -> Any:
        return self.entries().var()

    def cdf(self, x: Any) -> Any:
        return self.entries().cdf(x)

    def _quantile(self, q: Array) -> Array:
        return np.asarray(self.entries().quantile(q))

    def _each(self, value: Any) -> Array:
        return np.array(np.broadcast_to(value, self.shape + self.event_shape))

    def _value(self, x: Any) -> Array:
        values = numbers(x, f"each entry of a value of {type(self).__name__}")
        if values.shape[-len(self.event_shape) :] != self.event_shape:
            raise PriorlyError(
                f"a value of this {type(self).__name__} has shape {self.event_shape}, "
                f"not {values.shape}"
            )
        return values

    def _factor(self, name: str) -> Array:
        """The lower Cholesky factor of a parameter that must be positive definite."""
        matrix, subject = self.parameters[name], f"{name} of {type(self).__name__}"
        if not is_symmetric(matrix).all():
            raise PriorlyError(f"{subject} must be symmetric, not {matrix.tolist()!s:.200}")
        try:
            return np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            least = np.linalg.eigvalsh(matrix).min()
            raise PriorlyError(
                f"{subject} must be positive definite, but it has the eigenvalue {least:g}"
            ) from None


def diagonal(matrix: Array) -> Array:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def is_symmetric(matrix: Array) -> Array:
    scale = np.sqrt(np.abs(diagonal(matrix)))
    slack = 1e-8 * scale[..., :, None] * scale[..., None, :]
    return np.asarray((np.abs(matrix - matrix.mT) <= slack).all(axis=(-2, -1)))


def log_determinant(root: Array) -> Any:
    """The log-determinant of the matrix with this triangular factor."""
    return 2 * np.log(diagonal(root)).sum(axis=-1)


def apply(matrix: Array, vectors: Array) -> Array:
    return vectors @ matrix.T if matrix.ndim == 2 else (matrix @ vectors[..., None])[..., 0]


class Elliptical(Multivariate):
    """A location vector, and a matrix whose factor is `root`."""

    root: Array

    def __init__(self, **parameters: tuple[Any, Domain]) -> None:
        super().__init__(**parameters)
        self.__dict__["root"] = self._factor(list(parameters)[-1])

    @property
    def _location_and_matrix(self) -> tuple[Array, Array]:
        *_, location, matrix = self.parameters.values()
        return location, matrix

    def mode(self) -> Any:
        return self._each(self._location_and_matrix[0])

    def marginal(self, indices: Any) -> Any:
        """The distribution of some of the entries; of a number, if `indices` is one index."""
        chosen = self._indices(indices)
        location, matrix = self._location_and_matrix
        *rest, _, _ = self.parameters.values()
        if np.ndim(indices) == 0:
            kind: Any = StudentT if rest else Normal
            return kind(*rest, location[..., chosen[0]], diagonal(matrix)[..., chosen[0]] ** 0.5)
        kind = type(self)
        return kind(*rest, location[..., chosen], matrix[..., chosen[:, None], chosen])

    def conditional(self, indices: Any, values: Any) -> Any:
        """The distribution of the other entries, in order, given `values` at `indices`."""
        seen = self._indices(indices)
        given = np.atleast_1d(REAL.check(values, "a value to condition on"))
        if given.shape[-1] != seen.size or seen.size == self.size:
            raise PriorlyError(
                f"give one value for each index, and leave an entry unknown: there are {seen.size} "
                f"indices, {given.shape[-1]} values and {self.size} entries"
            )
        count, order = seen.size, np.r_[seen, np.setdiff1d(np.arange(self.size), seen)]
        # Read off the reordered factor, the remaining covariance cannot come out negative.
        ordered = self.marginal(order)
        location, root = ordered.mode(), ordered.root
        scores = apply(np.linalg.inv(root[..., :count, :count]), given - location[..., :count])
        centre = location[..., count:] + apply(root[..., count:, :count], scores)
        rest = root[..., count:, count:]
        return self._given(centre, rest @ rest.mT, scores)

    def _given(self, centre: Array, matrix: Array, scores: Array) -> Any:
        raise NotImplementedError

    def _indices(self, indices: Any) -> Array:
        chosen = np.atleast_1d(indices)
        valid = chosen.dtype.kind in "iu" and chosen.ndim == 1
        valid = valid and bool(((chosen >= -self.size) & (chosen < self.size)).all())
        if not valid or np.unique(chosen % self.size).size < chosen.size:
            raise PriorlyError(f"need distinct indices below {self.size}, not {indices!r}")
        return chosen % self.size

    def _distance(self, x: Any) -> Any:
        """The squared Mahalanobis distance."""
        scores = apply(np.linalg.inv(self.root), self._value(x) - self._location_and_matrix[0])
        return np.einsum("...i,...i->...", scores, scores)

    def _noise(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return apply(self.root, rng.standard_normal((*size, self.size)))


class MultivariateNormal(Elliptical):
    """The Gaussian with a mean vector and a covariance matrix.

    Examples:
        >>> print(dist.MultivariateNormal([1, 2], 4 * np.eye(2)).std())
        [2. 2.]
    """

    axes: ClassVar = {"mean": 1, "cov": 2}

    def __init__(self, mean: Any, cov: Any) -> None:
        super().__init__(mean=(mean, REAL), cov=(cov, REAL))

    def entries(self) -> Distribution:
        return Normal(self.mode(), np.sqrt(diagonal(self.cov)))

    def log_prob(self, x: Any) -> Any:
        return -0.5 * (self._distance(x) + (log_determinant(self.root) + self.size * LOG_2PI))

    def entropy(self) -> Any:
        return self.size / 2 - self.log_prob(self.mode())

    def _given(self, centre: Array, matrix: Array, scores: Array) -> Any:
        return MultivariateNormal(centre, matrix)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self.mode() + self._noise(rng, size)


class MultivariateStudentT(Elliptical):
    """MultivariateNormal(location, scale / w), with w drawn from Gamma(dof / 2, dof / 2).

    Examples:
        >>> print(dist.MultivariateStudentT(4, [1, 2], np.eye(2)).var())
        [2. 2.]
    """

    axes: ClassVar = {"location": 1, "scale": 2}

    def __init__(self, dof: Any, location: Any, scale: Any) -> None:
        super().__init__(dof=(dof, POSITIVE), location=(location, REAL), scale=(scale, REAL))

    def entries(self) -> Distribution:
        return StudentT(self.dof[..., None], self.mode(), np.sqrt(diagonal(self.scale)))

    def log_prob(self, x: Any) -> Any:
        # The constant is a product of one-dimensional ones, which keep their digits at any dof.
        dofs = self.dof[..., None] + np.arange(self.size)
        peak = StudentT(dofs, 0.0, np.sqrt(self.dof[..., None] / dofs)).log_prob(0.0).sum(axis=-1)
        terms = (self.dof + self.size) * np.log1p(self._distance(x) / self.dof)
        return peak - 0.5 * (log_determinant(self.root) + terms)

    def entropy(self) -> Any:
        half = (self.dof + self.size) / 2
        terms = half * (special.digamma(half) - special.digamma(self.dof / 2))
        return terms - self.log_prob(self.mode())

    def _given(self, centre: Array, matrix: Array, scores: Array) -> Any:
        dof = self.dof + scores.shape[-1]
        growth = (self.dof + np.square(scores).sum(axis=-1)) / dof
        return MultivariateStudentT(dof, centre, growth[..., None, None] * matrix)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        precision = np.asarray(rng.chisquare(self.dof, size) / self.dof)
        return self.mode() + self._noise(rng, size) / np.sqrt(precision)[..., None]


def within(inside: Any, value: Any) -> Any:
    return np.where(inside, value, -math.inf)[()]
