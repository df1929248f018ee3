"""A few weighted rows with the same cross-products as very many, so the same Gaussian likelihood.

Rows with the same group in every grouping form a *cell*. The group effects meet the data only
through each cell's weight, its mean, and its products with the columns that have varying slopes.
"""

from dataclasses import dataclass

import numpy as np

from priorly.distributions.scatter import Scatter, points_around
from priorly.distributions.statistics import sum_rows
from priorly.errors import PriorlyError
from priorly.io.streaming.checkpoints import statistic
from priorly.models.regression.data import Data, Rows, TermRows
from priorly.models.regression.structure import Structure
from priorly.numerics.arrays import Array, Matrix, Vector

MOST_ENTRIES = 2e8


@statistic("Cells", {"codes": "", "weights": "", "means": "", "products": "", "within": ""})
@dataclass(frozen=True, eq=False)
class Cells:
    """Sufficient statistics of rows that hold the varying slopes' columns, the fixed columns, and
    the response.

    `products` (n_cells, n_slopes, width) and `within`, pooled over cells, are about the `means`.
    """

    codes: Array  # (n_groupings, n_cells)
    weights: Vector
    means: Matrix
    products: Array
    within: Matrix

    @classmethod
    def of(cls, structure: Structure, data: Data) -> "Cells":
        pairs = zip(structure.random_terms, data.rows.designs[0].terms, strict=True)
        slopes = np.hstack([own.values[:, _are_slopes(g.columns)] for g, own in pairs])
        rows = np.column_stack([slopes, data.rows.columns, data.response - data.rows.offset])
        codes = np.array([group.codes[:, 0] for group in data.rows.designs[0].terms])
        return _collapse(codes, data.row_weights, rows, slopes.shape[1])[0]

    def __add__(self, other: "Cells") -> "Cells":
        weights, means = (
            np.append(self.weights, other.weights),
            np.vstack([self.means, other.means]),
        )
        codes = np.hstack([self.codes, other.codes])
        cells, members = _collapse(codes, weights, means, self.products.shape[1])
        cells.products[members[: self.weights.size]] += self.products
        cells.products[members[self.weights.size :]] += other.products
        cells.within[:] += self.within + other.within
        return cells

    def rows(self, structure: Structure) -> Data:
        count = self.products.shape[1]
        sizes = np.sqrt(self.within.diagonal())
        sizes = np.where(sizes > 0, sizes, 1.0)
        products = self.products / sizes / sizes[:count, None]
        values, vectors = np.linalg.eigh(products[:, :, :count])
        # A direction in which a cell varies only by rounding carries nothing.
        kept = values > 1e-13 * values.max(axis=1, keepdims=True, initial=1e-13)
        roots = (vectors * (kept / np.sqrt(np.where(kept, values, 1.0)))[:, None]).mT @ products
        flat = roots.reshape(-1, sizes.size)[:, count:]
        rest = (self.within / np.outer(sizes, sizes))[count:, count:] - flat.T @ flat
        values, vectors = np.linalg.eigh(rest)
        pooled = np.pad((vectors * np.sqrt(values.clip(0))).T, ((0, 0), (count, 0))) * sizes

        points, weights, owners = points_around(self.means, self.weights, roots * sizes)
        host = weights.argmax()
        more, row_weights, _ = points_around(points[[host]], weights[[host]], pooled[None])
        others = np.arange(weights.size) != host
        points, weights = np.vstack([points[others], more]), np.append(weights[others], row_weights)
        owners = np.append(owners[others], np.full(row_weights.size, owners[host]))

        groups, lines = [], iter(points.T)
        for grouping, codes in zip(structure.random_terms, self.codes, strict=True):
            sloped = _are_slopes(grouping.columns)
            own = [next(lines) if slope else np.ones(weights.size) for slope in sloped]
            groups.append(TermRows(codes[owners, None], np.column_stack(own)))
        return _as_data(points[:, count:], weights, groups)


def rows_of_scatter(scatter: Scatter) -> Data:
    """Equivalent rows for a model without groups."""
    return _as_data(*scatter.points(), [])


def _as_data(points: Matrix, weights: Vector, groups: list[TermRows]) -> Data:
    rows = Rows.of_matrix(points[:, :-1], groups)
    return Data(rows, points[:, -1].copy(), None, weights)


def _are_slopes(columns: list[str]) -> Array:
    return np.array([name != "Intercept" for name in columns])


def _collapse(codes: Array, weights: Vector, rows: Matrix, n_slopes: int) -> tuple[Cells, Array]:
    members = np.zeros(weights.size, np.int64)
    for own in codes:
        _, first, members = np.unique(members * (own.max() + 1) + own, True, True)
    count = first.size
    if count * rows.shape[1] * max(2 * n_slopes, 1) > MOST_ENTRIES:
        raise PriorlyError(
            f"the groups occur in over {count:,} combinations, whose statistics would be about as "
            "large as the data; leave a grouping out, or fit in memory"
        )
    totals = np.bincount(members, weights, count).astype(float)
    # Measured from one of its rows, a column that is constant within a cell is exactly zero.
    centred = rows - rows[first][members]
    shifts = sum_rows(centred, weights, members, count) / totals[:, None]
    centred -= shifts[members]
    products = np.empty((count, n_slopes, rows.shape[1]))
    for at in range(n_slopes):
        products[:, at] = sum_rows(centred, weights * centred[:, at], members, count)
    within = centred.T @ (centred * weights[:, None])
    return Cells(codes[:, first], totals, rows[first] + shifts, products, within), members
