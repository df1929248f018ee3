"""Louis's (1982) correction of the Dirichlet counts for missing values."""

import numpy as np

from priorly.inference.approximate.missing_information import (
    MOST_INFLATION,
    dirichlet_jacobians,
    variance_inflation,
)
from priorly.models.bayesian_network.queries import QueryEngine
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.threads import map_threads
from priorly.progress import Progress

_MOST_JOINT_CELLS, _PROBES, _NUDGE = 300, 32, 1e-5
_MOST_VISITS = 10**6


def missing_counts(
    engine: QueryEngine, codes: Array, weights: Vector, tables: list[Array]
) -> list[Array]:
    """For each row of each table, how many rows of data the missing values take from its Dirichlet.

    The counts' covariance over the missing values is the gradient of their expectation in the
    logs of the table's entries.
    """
    incomplete, totals = (codes < 0).any(axis=1), [t.sum(axis=-1, keepdims=True) for t in tables]
    if not incomplete.any():
        return [0 * total for total in totals]
    rows, own, masses = codes[incomplete], weights[incomplete], _flat(tables)
    values = _flat([table / total for table, total in zip(tables, totals, strict=True)])
    ends = np.cumsum([table.size for table in tables])[:-1]

    def shaped(flat: Vector) -> list[Array]:
        return [x.reshape(t.shape) for x, t in zip(np.split(flat, ends), tables, strict=True)]

    def expect(nudge: Vector) -> Vector:
        return engine.rows(rows, values * np.exp(_NUDGE * nudge), weights=own).factors

    def slopes(nudges: list[Vector]) -> Matrix:
        with Progress("Weighing gaps", len(nudges) + 1) as progress:
            plain, *moved = map_threads(expect, [0 * masses, *nudges], progress)
        return (np.array(moved) - plain) / _NUDGE

    if masses.size <= min(_MOST_JOINT_CELLS, max(_MOST_VISITS // len(rows), _PROBES)):
        from scipy.linalg import block_diag

        missing = slopes(list(np.eye(masses.size))) / np.sqrt(np.outer(masses, masses))
        lines = [line for table in tables for line in table.reshape(-1, table.shape[-1])]
        lost = 1 - 1 / variance_inflation(
            (missing + missing.T) / 2, block_diag(*map(dirichlet_jacobians, lines))
        )
    else:
        # Many cells are nudged at once, with random signs, and each is taken apart from the rest.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], masses.size)
        scale = np.sqrt(masses * (1 - values) + 1e-12)
        picks = [signs / scale * (np.arange(masses.size) % _PROBES == at) for at in range(_PROBES)]
        sums = [_flat([_row_sums(x) for x in shaped(pick * values)]) for pick in picks]
        lost = np.zeros(masses.size)
        for pick, change in zip(picks, slopes(list(np.subtract(picks, sums))), strict=True):
            lost += pick * (change - values * _flat([_row_sums(x) for x in shaped(change)]))
    shares = [x.mean(axis=-1, keepdims=True).clip(0, 1 - 1 / MOST_INFLATION) for x in shaped(lost)]
    return [share * total for share, total in zip(shares, totals, strict=True)]


def _flat(tables: list[Array]) -> Vector:
    return np.concatenate([table.ravel() for table in tables])


def _row_sums(table: Array) -> Array:
    return np.broadcast_to(table.sum(axis=-1, keepdims=True), table.shape)
