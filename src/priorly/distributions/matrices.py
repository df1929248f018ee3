"""Distributions of matrices."""

import math
from typing import Any, ClassVar

import numpy as np

from priorly.distributions.base import COUNT, POSITIVE, REAL, Distribution, Parametric, numbers
from priorly.distributions.positive import Gamma, InverseGamma
from priorly.distributions.real import Beta
from priorly.distributions.vectors import (
    Multivariate,
    diagonal,
    is_symmetric,
    log_determinant,
    within,
)
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array
from priorly.numerics.special import special

_LOG_2 = math.log(2)


def factor_where_definite(matrix: Array) -> tuple[Array, Array]:
    """Which matrices are positive definite, and their factors; the identity stands for the rest."""
    identity, sizes = np.eye(matrix.shape[-1]), diagonal(matrix)
    finite = np.asarray(np.isfinite(matrix).all(axis=(-2, -1)) & (sizes > 0).all(axis=-1))
    matrix = np.where(finite[..., None, None], matrix, identity)
    scale = np.sqrt(diagonal(matrix))
    least = np.linalg.eigvalsh(matrix / scale[..., :, None] / scale[..., None, :])[..., 0]
    inside = finite & is_symmetric(matrix) & (least > 1e-15)
    return inside, np.linalg.cholesky(np.where(inside[..., None, None], matrix, identity))


class Covariances(Multivariate):
    """A distribution of positive definite matrices, with `dof` above their size less one."""

    axes: ClassVar = {"scale": 2}
    root: Array

    def __init__(self, dof: Any, scale: Any) -> None:
        super().__init__(dof=(dof, POSITIVE), scale=(scale, REAL))
        if np.any(self.dof <= self.size - 1):
            raise PriorlyError(
                f"dof of {type(self).__name__} must be above {self.size - 1}, "
                f"not {np.min(self.dof):g}"
            )
        self.__dict__["root"] = self._factor("scale")

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.size, self.size

    @property
    def _dof(self) -> Array:
        return self.dof[..., None, None]

    @property
    def _diagonal_products(self) -> Array:
        return diagonal(self.scale)[..., :, None] * diagonal(self.scale)[..., None, :]

    @property
    def _log_normaliser(self) -> Any:
        return self.dof * self.size / 2 * _LOG_2 + special.multigammaln(self.dof / 2, self.size)

    @property
    def _standard_log_determinant(self) -> Any:
        """The mean log determinant of Wishart(dof, I)."""
        halves = (self.dof[..., None] - np.arange(self.size)) / 2
        return special.digamma(halves).sum(axis=-1) + self.size * _LOG_2

    def _bartlett(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        """The triangular factors of draws from Wishart(dof, I)."""
        factor, at = np.tril(rng.standard_normal(size + self.event_shape)), np.arange(self.size)
        squares = rng.chisquare(self.dof[..., None] - at, (*size, self.size))
        factor[..., at, at] = np.sqrt(squares)
        return factor


class Wishart(Covariances):
    """The sum of the outer products of `dof` draws from MultivariateNormal(0, scale).

    Examples:
        >>> print(dist.Wishart(5, np.eye(2)).mean().diagonal())
        [5. 5.]
    """

    def mean(self) -> Any:
        return self._dof * self.scale

    def var(self) -> Any:
        return self._dof * (self.scale**2 + self._diagonal_products)

    def mode(self) -> Any:
        return np.where(self._dof >= self.size + 1, self._dof - self.size - 1, np.nan) * self.scale

    def diagonal(self) -> Distribution:
        """The distribution of each diagonal entry."""
        return Gamma(self.dof[..., None] / 2, 0.5 / diagonal(self.scale))

    def log_prob(self, x: Any) -> Any:
        inside, root = factor_where_definite(self._value(x))
        trace = np.square(np.linalg.inv(self.root) @ root).sum(axis=(-2, -1))
        return within(inside, self._log_density(log_determinant(root), trace))

    def entropy(self) -> Any:
        typical = self._standard_log_determinant + log_determinant(self.root)
        return -self._log_density(typical, self.dof * self.size)

    def _log_density(self, log_size: Any, trace: Any) -> Any:
        value = (self.dof - self.size - 1) * log_size - self.dof * log_determinant(self.root)
        return (value - trace) / 2 - self._log_normaliser

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        factor = self.root @ self._bartlett(rng, size)
        return factor @ factor.mT


class InverseWishart(Covariances):
    """The inverse of Wishart(dof, inverse of scale).

    Examples:
        >>> print(dist.InverseWishart(5, np.eye(2)).mean().diagonal())
        [0.5 0.5]
    """

    def mean(self) -> Any:
        """NaN where there is none."""
        spare = self._dof - self.size - 1
        return self.scale / np.where(spare > 0, spare, math.nan)

    def var(self) -> Any:
        finite = self._dof > self.size + 3
        spare = np.where(finite, self._dof - self.size, 4.0)
        variance = (spare + 1) * self.scale**2 + (spare - 1) * self._diagonal_products
        return np.where(finite, variance / (spare * (spare - 1) ** 2 * (spare - 3)), math.inf)

    def mode(self) -> Any:
        return self.scale / (self._dof + self.size + 1)

    def diagonal(self) -> Distribution:
        """The distribution of each diagonal entry."""
        return InverseGamma((self.dof[..., None] - self.size + 1) / 2, diagonal(self.scale) / 2)

    def log_prob(self, x: Any) -> Any:
        inside, root = factor_where_definite(self._value(x))
        trace = np.square(np.linalg.inv(root) @ self.root).sum(axis=(-2, -1))
        return within(inside, self._log_density(log_determinant(root), trace))

    def mean_log_determinant(self) -> Any:
        return log_determinant(self.root) - self._standard_log_determinant

    def entropy(self) -> Any:
        return -self._log_density(self.mean_log_determinant(), self.dof * self.size)

    def _log_density(self, log_size: Any, trace: Any) -> Any:
        value = self.dof * log_determinant(self.root) - (self.dof + self.size + 1) * log_size
        return (value - trace) / 2 - self._log_normaliser

    def sample_factor(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        """Matrices F such that each F Fᵀ is a draw."""
        return self.root @ np.linalg.inv(self._bartlett(rng, size)).mT

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        factor = self.sample_factor(rng, size)
        return factor @ factor.mT


class LKJ(Parametric):
    """Correlation matrices R, with density proportional to det(R)^(concentration - 1).

    A prior and `log_prob` take the size from the matrix; the other methods need `size`.

    Examples:
        >>> dist.LKJ(2, size=3).sample(random_state=0).shape
        (3, 3)
    """

    def __init__(self, concentration: Any = 1.0, size: Any = None) -> None:
        sized = {} if size is None else {"size": (size, COUNT)}
        super().__init__(concentration=(concentration, POSITIVE), **sized)
        if size is not None and (np.ndim(size) or size < 1):
            raise PriorlyError(f"size of LKJ must be one number from 1 up, not {size!r}")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.concentration.shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        if "size" not in self.parameters:
            raise PriorlyError("this needs the size of the matrix, as in LKJ(2, size=3)")
        return (int(self.size),) * 2

    def partial_correlation(self, size: int, column: int) -> Beta:
        """The distribution of (r + 1)/2 for a partial correlation r given `column` earlier variables.

        The partial correlations are independent (Lewandowski, Kurowicka and Joe 2009).
        """
        shape = self.concentration + (size - 2 - column) / 2
        return Beta(shape, shape)

    def mean(self) -> Any:
        return np.tile(np.eye(self.event_shape[0]), (*self.shape, 1, 1))

    def mode(self) -> Any:
        """NaN where there is no single highest point."""
        return np.where(self.concentration[..., None, None] > 1, self.mean(), math.nan)

    def var(self) -> Any:
        return 4 * self._entry.var() * (1 - self.mean())

    def cdf(self, x: Any) -> Any:
        x = np.asarray(x)
        return np.where(self.mean() == 1, x >= 1, self._entry.cdf((x + 1) / 2))

    def log_prob(self, x: Any) -> Any:
        x = numbers(x, "each entry of a value of LKJ")
        size = int(self.parameters.get("size", x.shape[-1] if x.ndim else 1))
        if x.shape[-2:] != (size, size):
            raise PriorlyError(f"a value of LKJ is a {size} x {size} matrix, not shape {x.shape}")
        inside, root = factor_where_definite(x)
        inside = inside & (np.abs(diagonal(x) - 1) < 1e-8).all(axis=-1)
        return within(inside, (self.concentration - 1) * log_determinant(root) + self._peak(size))

    def entropy(self) -> Any:
        size, typical = self.event_shape[0], 0.0
        for column in range(size - 1):
            a = self.partial_correlation(size, column).a
            typical += (size - 1 - column) * (special.digamma(a) - special.digamma(a + 0.5))
        return -(self.concentration - 1) * typical - self._peak(size)

    @property
    def _entry(self) -> Beta:
        a = self.partial_correlation(max(self.event_shape[0], 2), 0).a[..., None, None]
        return Beta(a, a)

    def _peak(self, size: int) -> Any:
        """The log density at the identity, where partial and plain correlations agree."""
        return sum(
            (size - 1 - column) * (self.partial_correlation(size, column).log_prob(0.5) - _LOG_2)
            for column in range(size - 1)
        )

    def _quantile(self, q: Array) -> Array:
        return np.where(self.mean() == 1, 1.0, 2 * self._entry.quantile(q) - 1)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        count = self.event_shape[0]
        root, left = np.zeros((*size, count, count)), np.ones((*size, count))
        for column in range(count):
            root[..., column, column] = np.sqrt(left[..., column])
            for row in range(column + 1, count):
                partial = 2 * self.partial_correlation(count, column)._sample(rng, size) - 1
                root[..., row, column] = partial * np.sqrt(left[..., row])
                left[..., row] *= 1 - partial**2
        return root @ root.mT
