"""The labels that occur in a column, as a statistic that merges across partitions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from priorly.io.streaming.checkpoints import statistic
from priorly.io.tables.columns import Column, Labels, as_labels


@statistic("Levels", {"totals": "", "dtype": "", "declared": "", "categories": "", "ordered": ""})
@dataclass(frozen=True, eq=False)
class Levels:
    """`totals` has the weight of each label, in no order. `categories` are those that the table
    declares, if every partition declares the same. `dtype` is that of a column of numbers."""

    totals: dict[Any, float]
    dtype: str | None = None
    declared: bool = False
    categories: list[Any] | None = None
    ordered: bool = False

    @classmethod
    def of(cls, values: Column, weights: Any = None, series: Any = None) -> "Levels":
        """`series` is the table's own column, if the values are one."""
        labels = as_labels(values)
        totals = np.bincount(labels.codes + 1, weights, len(labels.levels) + 1)[1:]
        kind = getattr(series, "dtype", None)
        listed = isinstance(kind, pd.CategoricalDtype)
        return cls(
            dict(zip(labels.levels, totals.tolist(), strict=True)),
            None if isinstance(values, Labels) else values.dtype.str,
            labels.declared,
            kind.categories.tolist() if listed else None,  # type: ignore[union-attr]
            listed and bool(kind.ordered),  # type: ignore[union-attr]
        )

    def __add__(self, other: "Levels") -> "Levels":
        if not (self.totals and other.totals):
            return self if self.totals else other
        totals = self.totals | {x: self.totals.get(x, 0) + n for x, n in other.totals.items()}
        dtype = self.dtype and other.dtype and np.result_type(self.dtype, other.dtype).str
        alike = self.categories == other.categories
        categories, ordered = (self.categories, self.ordered) if alike else (None, False)
        return Levels(totals, dtype, self.declared and other.declared, categories, ordered)

    def labels(self) -> Labels:
        """Each once, in the order that they would have were the whole column in memory."""
        if self.categories is None:
            found = as_labels(np.fromiter(self.totals, object, len(self.totals))).levels
        else:
            found = [level for level in self.categories if level in self.totals]
        return Labels(np.arange(len(found)), found, self.declared)

    def column(self) -> Column:
        labels = self.labels()
        return labels if self.dtype is None else np.array(labels.levels, self.dtype)
