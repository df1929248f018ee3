"""What a factor model needs of its rows, as statistics that merge across partitions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from priorly.distributions.scatter import Scatter, known_statistics
from priorly.io.streaming.checkpoints import statistic
from priorly.io.streaming.partitions import add
from priorly.numerics.arrays import Array, Matrix, Vector

MOST_PATTERNS = 1000
_MOST_ENTRIES = 2e7


@statistic("Patterns", {"scatters": ""})
@dataclass(frozen=True, eq=False)
class Patterns:
    """The scatter of the rows with each pattern of missing values, or None if there are too many
    patterns.

    Rows that lack the same columns enter the fit through their scatter alone, as complete ones do.
    """

    scatters: dict[bytes, Scatter] | None

    @classmethod
    def of(cls, x: Matrix, weights: Vector) -> "Patterns":
        packed = np.ascontiguousarray(np.packbits(np.isnan(x), axis=1))
        keys, members = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)
        if _too_many(keys.size, x.shape[1]):
            return cls(None)
        groups = np.split(np.argsort(members, kind="stable"), np.cumsum(np.bincount(members))[:-1])
        known, found = np.nan_to_num(x), {}
        for key, rows in zip(keys.tolist(), groups, strict=False):
            found[key] = Scatter.of(known[rows, :-1], known[rows, -1], weights[rows])
        return cls(found)

    def __add__(self, other: "Patterns") -> "Patterns":
        if self.scatters is None or other.scatters is None:
            return Patterns(None)
        both = add(self.scatters, other.scatters)
        width = max((own.mean.size for own in both.values()), default=1)
        return Patterns(None if _too_many(len(both), width) else both)

    def rows(self) -> tuple[Matrix, Vector]:
        """Weighted rows, with the same missing values, that stand for them all."""
        found = []
        for key, scatter in sorted((self.scatters or {}).items()):
            points, weights = scatter.points()
            missing = np.unpackbits(np.frombuffer(key, np.uint8), count=points.shape[1]) > 0
            found.append((np.where(missing, np.nan, points), weights))
        return np.vstack([x for x, _ in found]), np.concatenate([own for _, own in found])


def _too_many(count: int, width: int) -> bool:
    return count > MOST_PATTERNS or count * width**2 > _MOST_ENTRIES


def _with_gaps(X: Matrix, weights: Vector | None) -> tuple[Array, Vector]:
    """Which rows have missing values, and every row's weight."""
    return np.isnan(X.sum(axis=1)), np.ones(len(X)) if weights is None else weights


def summarise(X: Matrix, weights: Vector | None) -> dict[str, Any]:
    incomplete, shares = _with_gaps(X, weights)
    complete = Scatter(0.0, np.zeros(X.shape[1]), np.empty((0, X.shape[1])))
    if shares[~incomplete].any():
        rows = ~incomplete if incomplete.any() else slice(None)
        complete = Scatter.of(
            X[rows][:, :-1], X[rows, -1], None if weights is None else weights[rows]
        )
    incomplete &= shares > 0
    given = X[incomplete], shares[incomplete]
    return {
        "complete": complete,
        "columns": complete.by_column() + known_statistics(*given),
        "patterns": Patterns.of(*given) if incomplete.any() else None,
        "rows": len(X),
        "gappy": int(incomplete.sum()),
    }


def standardised_incomplete_rows(
    centre: Vector, unit: Vector, X: Matrix, weights: Vector | None
) -> Any:
    incomplete, shares = _with_gaps(X, weights)
    incomplete &= shares > 0
    return ((X[incomplete] - centre) / unit, shares[incomplete]) if incomplete.any() else None
