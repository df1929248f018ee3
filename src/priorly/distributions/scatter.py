"""The sufficient statistics of Gaussian rows, kept as a square root so that they keep digits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from priorly.distributions.statistics import Statistics
from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.products import centred_products
from priorly.numerics.threads import map_threads, slices

_BLOCK_ENTRIES = 2**16
_PIECE_ENTRIES = 2**21
_NARROW, _LONG = 48, 50_000
# Below this much arithmetic a QR factorisation costs nothing that a user would notice.
_CHEAP_WORK = 2e6
_MOST_WORK = 1e10
# Cross-products lose about as many digits as this ratio of their eigenvalues has.
_WORST_CONDITION = 1e6


@dataclass(frozen=True, eq=False)
class Scatter:
    """Total weight, mean (n_columns,), and `root` with rootᵀ root the centred cross-products.

    `root` has at most as many rows as the data, so wide data stay cheap.
    """

    count: float
    mean: Vector
    root: Matrix

    @classmethod
    def of(cls, columns: Any, response: Vector, weights: Vector | None = None) -> "Scatter":
        """The statistics of `columns` (dense or SciPy sparse) with `response` beside them, copying
        neither.
        """
        rows, width = columns.shape[0], columns.shape[1] + 1
        if rows > 2 * width and rows * width**2 > _CHEAP_WORK:
            dense = isinstance(columns, np.ndarray)
            multiply = _dense_cross_products if dense else _sparse_cross_products
            count, mean, products = multiply(columns, response, weights)
            root, condition = _root_of(products)
            if condition < _WORST_CONDITION or (not dense and rows * width**2 > _MOST_WORK):
                return cls(count, mean, root)

        def factor(piece: slice) -> Scatter:
            count, mean, centred = _centred_block(columns, response, weights, piece)
            return cls(count, mean, _compress(centred))

        first, *rest = map_threads(factor, slices(rows, max(_BLOCK_ENTRIES // width, 8 * width)))
        return sum(rest, first)

    def __add__(self, other: "Scatter") -> "Scatter":
        if self.count == 0 or other.count == 0:
            return self if other.count == 0 else other
        count, mean, between = _pool(np.array([self.count, other.count]), [self.mean, other.mean])
        return Scatter(count, mean, _compress(np.vstack([self.root, other.root, between])))

    def discounted(self, factor: float) -> "Scatter":
        """The statistics as if every row's weight were multiplied by `factor`."""
        return Scatter(self.count * factor, self.mean, self.root * factor**0.5)

    def points(self) -> tuple[Matrix, Vector]:
        """A few rows and their weights, which have this very scatter."""
        return points_around(self.mean[None], np.array([self.count]), self.root[None])[:2]

    def by_column(self) -> Statistics:
        counts = np.full(self.mean.size, self.count)
        return Statistics(counts, counts * self.mean, np.square(self.root).sum(axis=0))

    @property
    def sd(self) -> Vector:
        """The SD of each column, dividing by the count; exactly zero where only rounding varies."""
        sd = np.sqrt(np.einsum("ij,ij->j", self.root, self.root) / self.count)
        return np.where(sd > 1e-15 * np.abs(self.mean), sd, 0.0)


def _compress(root: Matrix) -> Any:
    return np.linalg.qr(root, mode="r") if root.shape[0] > root.shape[1] else root


def _pool(counts: Vector, means: Any) -> tuple[float, Vector, Matrix]:
    """The total count, the overall mean, and a root of the scatter between the parts."""
    count = counts.sum()
    origin = means[counts.argmax()]
    mean = origin + counts @ (means - origin) / (count or 1.0)
    return float(count), mean, np.sqrt(counts)[:, None] * (means - mean)


def _centred_block(
    columns: Any, response: Vector, weights: Vector | None, rows: slice
) -> tuple[float, Vector, Matrix]:
    given = columns[rows]
    given = given if isinstance(given, np.ndarray) else given.toarray()
    order: Any = "F" if given.strides[0] < given.strides[1] else "C"
    block = np.empty((given.shape[0], given.shape[1] + 1), order=order)
    weight = np.ones(len(block)) if weights is None else weights[rows]
    count, heaviest = float(weight.sum()), weight.argmax()
    # Measured from one of the rows, a constant column is exactly zero.
    origin = np.append(given[heaviest], response[rows][heaviest]).astype(np.float64)
    np.subtract(given, origin[:-1], out=block[:, :-1])
    np.subtract(response[rows], origin[-1], out=block[:, -1])
    shift = weight @ block / (count or 1.0)
    block -= shift
    if weights is not None:
        block *= np.sqrt(weight)[:, None]
    return count, origin + shift, block


def _dense_cross_products(
    columns: Matrix, response: Vector, weights: Vector | None
) -> tuple[float, Vector, Matrix]:
    rows, width = columns.shape[0], columns.shape[1] + 1

    by_kernel = weights is None and width <= _NARROW and rows >= _LONG
    by_kernel &= columns.dtype == np.float64
    last = floats(response) if by_kernel else response

    def multiply(piece: slice) -> tuple[float, Vector, Matrix]:
        if by_kernel:
            sizes, means, products = centred_products(columns.T, last, piece)
            count, mean, between = _pool(sizes, means)
            return count, mean, products + between.T @ between
        parts, products = [], np.zeros((width, width))
        for part in slices(piece.stop - piece.start, max(_BLOCK_ENTRIES // width, 512)):
            block_rows = slice(piece.start + part.start, piece.start + part.stop)
            count, mean, block = _centred_block(columns, response, weights, block_rows)
            products += block.T @ block
            parts.append((count, mean))
        count, mean, between = _pool(*(np.array(column) for column in zip(*parts, strict=True)))
        return count, mean, products + between.T @ between

    counts, means, products = [], [], np.zeros((width, width))
    for count, mean, part in map_threads(
        multiply, slices(rows, max(_PIECE_ENTRIES // width, 4096))
    ):
        counts.append(count)
        means.append(mean)
        products += part
    count, mean, between = _pool(np.array(counts), np.array(means))
    return count, mean, products + between.T @ between


def _sparse_cross_products(
    columns: Any, response: Vector, weights: Vector | None
) -> tuple[float, Vector, Matrix]:
    """Centring would fill the matrix in, and a mostly zero column has too small a mean to need it."""
    weight = np.ones(response.size) if weights is None else weights
    count = float(weight.sum())
    mean = np.append(columns.T @ weight, response @ weight) / count
    residual = response - mean[-1]
    products = np.empty((mean.size, mean.size))
    products[:-1, :-1] = (columns.T @ columns.multiply(weight[:, None])).toarray()
    products[:-1, :-1] -= count * np.outer(mean[:-1], mean[:-1])
    products[-1] = products[:, -1] = np.append(
        columns.T @ (weight * residual), weight @ residual**2
    )
    return count, mean, products


def _root_of(products: Matrix) -> tuple[Matrix, float]:
    """A square root, and the ratio of the extreme eigenvalues of the correlations."""
    norms = np.sqrt(np.maximum(products.diagonal(), 0.0))
    varying = norms > 0
    correlations = products[varying][:, varying] / np.outer(norms[varying], norms[varying])
    values, vectors = np.linalg.eigh(correlations)
    condition = values.max(initial=1.0) / max(values.min(initial=1.0), 1e-300)
    values[values < 1e-14 * values.max(initial=1.0)] = 0.0
    root = np.zeros((values.size, norms.size))
    root[:, varying] = np.sqrt(values)[:, None] * vectors.T * norms[varying]
    return root, float(condition)


def column_moments(columns: Any, weights: Vector | None) -> tuple[Vector, Vector]:
    """The mean and SD of each column, dense or sparse, for callers that need no cross-products."""
    if not isinstance(columns, np.ndarray):
        shares = np.ones(columns.shape[0]) if weights is None else weights
        mean, square = (m.T @ shares / shares.sum() for m in (columns, columns.multiply(columns)))
        return mean, np.sqrt(np.where(square - mean**2 > 1e-14 * square, square - mean**2, 0.0))
    unused = np.zeros(len(columns))

    def measure(rows: slice) -> tuple[float, Vector, Vector]:
        count, mean, block = _centred_block(columns, unused, weights, rows)
        return count, mean, np.einsum("ij,ij->j", block, block)

    parts = map_threads(measure, slices(len(columns), 2 * _BLOCK_ENTRIES // (columns.shape[1] + 1)))
    counts, means, squares = (np.array(column) for column in zip(*parts, strict=True))
    count, mean, between = _pool(counts, means)
    diagonal = np.sqrt(squares.sum(axis=0) + np.square(between).sum(axis=0))
    return mean[:-1], Scatter(count, mean, diagonal[None, :]).sd[:-1]


def known_statistics(x: Matrix, weights: Vector) -> Statistics:
    """The count, sum and scatter of each column by itself, over its known values."""
    seen = ~np.isnan(x)
    plain = Statistics(weights @ seen, weights @ np.where(seen, x, 0.0))
    return Statistics(plain.count, plain.total, weights @ np.where(seen, x - plain.mean, 0.0) ** 2)


def centre_and_unit(columns: Statistics) -> tuple[Vector, Vector]:
    """Each column's mean and SD. One that does not vary gets a positive unit all the same."""
    centre, sd = columns.mean, np.sqrt(columns.scatter / np.maximum(columns.count, 1e-300))
    return centre, np.where(varies(columns), sd, np.where(centre == 0, 1.0, np.abs(centre)))


def varies(columns: Statistics) -> Any:
    """Whether each column varies by more than rounding."""
    return np.sqrt(columns.scatter) > 1e-13 * np.abs(columns.mean) * np.sqrt(columns.count)


def points_around(means: Matrix, weights: Vector, roots: Array) -> tuple[Matrix, Vector, Array]:
    """Points either side of each mean, whose scatter is rootᵀ root; their weights; their means."""
    count = roots.shape[1]
    if count == 0:
        return means, weights, np.arange(weights.size)
    steps = np.concatenate([roots, -roots], axis=1) * np.sqrt(count / weights)[:, None, None]
    owners = np.repeat(np.arange(weights.size), 2 * count)
    points = (means[:, None] + steps).reshape(-1, means.shape[1])
    return points, weights[owners] / (2 * count), owners
