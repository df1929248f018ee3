"""The rows that a fit keeps in memory for its effects and checks."""

from typing import Any, NamedTuple

import numpy as np

from priorly.numerics.arrays import Array, Vector

MOST_ROWS = 5000


class KeptTable(NamedTuple):
    """A table and its complete `rows`, for this process alone: never pickled, copied or saved."""

    frame: Any
    rows: Array
    row_weights: Vector

    @classmethod
    def of(cls, frame: Any, kept: Array, weights: Vector | None) -> "KeptTable":
        """`weights` are those of the `kept` rows."""
        rows = np.flatnonzero(kept)
        return cls(frame.copy(deep=False), rows, np.ones(rows.size) if weights is None else weights)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return tuple, ()

    def complete(self) -> Any:
        return self.frame.iloc[self.rows].rename(columns=str)

    def repeated(self) -> Any:
        return self.frame.iloc[self.rows[repeats(self.row_weights)]]


def repeats(weights: Vector) -> Array:
    """Each row as often as its weight says, or at random in proportion if that would be too many."""
    if weights.sum() <= MOST_ROWS:
        order, count = np.arange(weights.size), max(round(weights.sum()), 1)
    else:
        order, count = np.random.default_rng(0).permutation(weights.size), MOST_ROWS
    ends = np.cumsum(weights[order])
    return np.sort(order[np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)])
