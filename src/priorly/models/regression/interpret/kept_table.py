"""The rows that a fit keeps in memory for its effects and checks."""

from typing import Any, NamedTuple

import numpy as np

from priorly.numerics.arrays import Array, Vector

MOST_ROWS = 5000


class KeptTable(NamedTuple):
    """Some complete rows of a table, for this process alone: never pickled, copied or saved."""

    frame: Any
    rows: Array
    row_weights: Vector

    @classmethod
    def of(
        cls, frame: Any, kept: Array, weights: Vector | None, most: int = MOST_ROWS
    ) -> "KeptTable":
        """`weights` are those of the `kept` rows."""
        rows = np.flatnonzero(kept)
        row_weights = np.ones(rows.size) if weights is None else weights
        if rows.size <= most:
            return cls(frame.copy(deep=False), rows, row_weights)
        some = np.sort(np.random.default_rng(0).choice(rows.size, most, replace=False))
        return cls(frame.iloc[rows[some]], np.arange(most), row_weights[some])

    def __reduce_ex__(self, protocol: Any) -> Any:
        return tuple, ()

    def repeated(self) -> Any:
        """Each row as often as its weight says, or in proportion if that would be too many."""
        ends = np.cumsum(self.row_weights)
        count = int(np.clip(round(ends[-1]), 1, MOST_ROWS))
        picks = np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)
        return self.frame.iloc[self.rows[picks]]
