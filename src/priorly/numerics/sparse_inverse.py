"""Parts of the inverse of a sparse matrix, from its Cholesky factor."""

import numpy as np

from priorly.numerics.arrays import Array, Indices, Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel
from priorly.numerics.sparse_cholesky import SparseCholesky
from priorly.numerics.vector import add_scaled, dot, fill


def selected_inverse(pattern: SparseCholesky, factor: Vector) -> Vector:
    """The entries of the inverse wherever the factor has one, at the places `pattern.locate` gives.

    Takahashi's recurrence: each column follows from the later ones, at the cost of a factorisation.
    """
    from scipy.linalg.lapack import dtrtri

    inverse = np.zeros(pattern.length)
    given, found = pattern.split(factor), pattern.split(inverse)
    root = dtrtri(np.tril(given[3]), lower=1)[0] if given[3].size else given[3]
    found[3][:] = root.T @ root
    _invert_head(pattern.starts, pattern.rows, *given[:3], *found, np.empty(pattern.border))
    return inverse


def inverse_forms(pattern: SparseCholesky, factor: Vector, places: Array, rows: Array) -> Array:
    """A Q⁻¹ Aᵀ for each of many A, whose few columns `rows` (n, k, width) stand at `places` (n, width).

    Only the columns of the factor that those places reach are visited.
    """
    places = np.require(places, np.int64, ["C", "W"])
    if places.shape != rows.shape[::2] or ((places < 0) | (places >= pattern.size)).any():
        raise IndexError("places do not fit the matrix")
    places = places if pattern.ranks is None else pattern.ranks[places]
    count = rows.shape[1]
    forms, work = np.empty((len(rows), count, count)), np.empty((count, pattern.size))
    _forms(pattern.starts, pattern.rows, *pattern.split(factor), places, floats(rows), work, forms)
    return forms


@kernel(ordered=True)
def _invert_head(
    starts: Integers,
    rows: Indices,
    scales: Vector,
    units: Vector,
    border: Matrix,
    diagonal: Vector,
    entries: Vector,
    edge: Matrix,
    tail: Matrix,
    edge_units: Vector,
) -> None:
    head, middle = scales.size, len(tail) - len(border)
    for column in range(head - 1, -1, -1):
        stop = starts[column + 1]
        for r in range(len(border)):
            edge_units[r] = border[r, column] * scales[column]
        for entry in range(starts[column], stop):
            row, unit = np.int64(rows[entry]), units[entry]
            own = unit * (diagonal[row] if row < head else tail[row - head, row - head])
            target = starts[row] if row < head else 0
            for later in range(entry + 1, stop):
                if row < head:
                    while rows[target] != rows[later]:
                        target += 1
                    value = entries[target]
                else:
                    value = tail[row - head, np.int64(rows[later]) - head]
                own += units[later] * value
                entries[later] -= unit * value
            for r in range(len(border)):
                value = edge[r, row] if row < head else tail[row - head, middle + r]
                own += edge_units[r] * value
                edge[r, column] -= unit * value
            entries[entry] -= own
        own = scales[column] ** 2 - dot(units[starts[column] : stop], entries[starts[column] :])
        for r in range(len(border)):
            edge[r, column] -= dot(edge_units, tail[middle + r, middle:])
            own -= edge_units[r] * edge[r, column]
        diagonal[column] = own


@kernel
def _forms(
    starts: Integers,
    rows: Indices,
    scales: Vector,
    units: Vector,
    border: Matrix,
    tail: Matrix,
    places: Array,
    given: Array,
    work: Matrix,
    forms: Array,
) -> None:
    head, middle = scales.size, len(tail) - len(border)
    for item in range(len(places)):
        for k in range(len(work)):
            x, rest = work[k], work[k, head:]
            fill(x, 0.0)
            for at in range(places.shape[1]):
                x[places[item, at]] += given[item, k, at]
            for column in range(head):
                value = x[column]
                if value != 0:
                    for entry in range(starts[column], starts[column + 1]):
                        x[rows[entry]] -= units[entry] * value
                    x[column] = value * scales[column]
                    add_scaled(rest[middle:], -x[column], border[:, column])
            for i in range(rest.size):
                rest[i] = (rest[i] - dot(rest[:i], tail[i])) / tail[i, i]
            for other in range(k + 1):
                forms[item, k, other] = forms[item, other, k] = dot(x, work[other])
