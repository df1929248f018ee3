"""What a table's column is like as a whole, as a statistic that merges across partitions."""

from dataclasses import dataclass

import numpy as np

from priorly.io.streaming.checkpoints import statistic
from priorly.io.tables.columns import Column, Labels
from priorly.numerics.arrays import Vector

# Large counts are rarely as tight as a Poisson distribution, which would cut them into false clusters.
_SMALL_COUNT = 20


@statistic("Profile", {"labelled": "", "whole": "", "low": "", "high": "", "lean": ""})
@dataclass(frozen=True)
class Profile:
    """`lean` is how many more of its numbers are small than are not."""

    labelled: bool = False
    whole: bool = True
    low: float = np.inf
    high: float = -np.inf
    lean: float = 0.0

    @classmethod
    def of(cls, values: Column, weights: Vector) -> "Profile":
        if isinstance(values, Labels) or values.dtype == bool:
            return cls(labelled=True)
        seen = values == values
        known = values[seen].astype(np.float64)
        whole = bool(np.isfinite(known).all() and not (known % 1).any())
        ends = float(known.min(initial=np.inf)), float(known.max(initial=-np.inf))
        return cls(
            False, whole, *ends, float(weights[seen] @ np.where(known <= _SMALL_COUNT, 1, -1))
        )

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(
            self.labelled or other.labelled,
            self.whole and other.whole,
            min(self.low, other.low),
            max(self.high, other.high),
            self.lean + other.lean,
        )

    @property
    def kind(self) -> str:
        """The family that the column gets by default."""
        if self.labelled:
            return "categorical"
        if not self.whole or self.low != 0:
            return "normal"
        return "categorical" if self.high <= 1 else "poisson" if self.lean >= 0 else "normal"
