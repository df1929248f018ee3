"""A table's columns as arrays: numbers, or labels as codes into their levels."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from priorly.errors import NeedsMemoryError, PriorlyError, unknown
from priorly.io.streaming.partitions import is_lazy
from priorly.io.tables.containers import standard
from priorly.io.tables.labels import Lookup
from priorly.numerics.arrays import Array, Integers, Vector


@dataclass(frozen=True, eq=False)
class Labels:
    """`codes` index `levels`, with -1 for a missing value. Every level occurs.

    `declared` says that the table itself made them categories.
    """

    codes: Integers
    levels: list[Any]
    declared: bool = False

    def recode(self, lookup: Mapping[Any, int] | Lookup) -> Integers:
        """The codes that `lookup` gives these labels, and -1 where it has none."""
        return np.array([*(lookup.get(level, -1) for level in self.levels), -1])[self.codes]

    def led_by(self, level: Any) -> "Labels":
        first = self.levels.index(level)
        levels = [self.levels[first], *self.levels[:first], *self.levels[first + 1 :]]
        return Labels(self.recode({label: code for code, label in enumerate(levels)}), levels)


Column: TypeAlias = Array | Labels
"""Numbers keep their integer, boolean or float type, and are NaN where missing."""


def as_frame(table: Any) -> pd.DataFrame:
    """A pandas, Polars or Arrow table, a mapping of columns or one row's values, as a pandas table."""
    if is_lazy(table):
        raise NeedsMemoryError("this")
    if isinstance(table := standard(table), pd.DataFrame):
        return table
    if hasattr(table, "to_pandas"):
        return table.to_pandas()
    if isinstance(table, Mapping) and table and all(map(pd.api.types.is_scalar, table.values())):
        table = [table]
    if isinstance(table, Mapping):
        table = {name: _without_rounding(values) for name, values in table.items()}
    if not isinstance(table, Mapping | list):
        raise PriorlyError(
            "expected a table (pandas, Polars, Arrow or a dict of columns), "
            f"not {type(table).__name__}; priorly.read_table reads one from a file"
        )
    try:
        return pd.DataFrame(table)
    except ValueError as error:
        raise PriorlyError(f"these columns do not make a table: {error}") from None


def _without_rounding(values: Any) -> Any:
    """pandas would make floats of a list of long ids that has a None."""
    has_gaps = isinstance(values, list) and any(value is None for value in values)
    is_long = has_gaps and _has_long_ids(pd.Series(values, dtype=object))
    return np.array(values, object) if is_long else values


def select(frame: pd.DataFrame, names: Iterable[str]) -> dict[str, Column]:
    available = {str(name): name for name in frame.columns.tolist()}
    columns = {}
    for name in dict.fromkeys(names):
        if name not in available:
            raise unknown("column", name, available)
        series = frame[available[name]]
        if series.ndim > 1:
            raise PriorlyError(f"the table has more than one column named {name!r}")
        columns[name] = _convert(series)
    return columns


def _convert(series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.array.codes.astype(np.int64)
        return _drop_unused(codes, series.dtype.categories.tolist(), declared=True)
    if _has_long_ids(series):
        return as_labels(series)
    kind = series.dtype.kind
    if kind == "O" and series.dtype == object:
        inferred = pd.api.types.infer_dtype(series)
        if inferred in ("date", "datetime"):
            return _convert(pd.to_datetime(series, utc=True))
        numeric = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
        if inferred in numeric:
            series, kind = series.convert_dtypes(), "f"
    if kind in "mM":
        # Dates count days from 1970 in UTC, and durations count days.
        origin = pd.Timestamp(0, tz=series.dt.tz).as_unit("s") if kind == "M" else pd.Timedelta(0)
        return ((series - origin) / pd.Timedelta(days=1)).to_numpy(np.float64, na_value=math.nan)
    if kind not in "biuf":
        return as_labels(series)
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return series.to_numpy()
    complete = series.dtype.kind in "biu" and not series.hasnans
    return series.to_numpy(series.dtype.numpy_dtype) if complete else _with_gaps(series)


def _has_long_ids(series: pd.Series) -> bool:
    """Whether it has missing values among integers that floats would round."""
    if series.dtype.kind not in "iuO" or pd.api.types.infer_dtype(series) != "integer":
        return False
    return bool(series.hasnans and (series.dropna().abs() > 2**53).any())


def _with_gaps(series: pd.Series) -> Vector:
    return series.to_numpy(np.float64, na_value=math.nan)


def as_labels(values: Any) -> Labels:
    """Levels in sorted order. Whole floats become integers, as they were before missing values came
    in.
    """
    if isinstance(values, Labels):
        return values
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise PriorlyError(f"labels must be numbers or texts: {error}") from None
    levels = [int(x) if isinstance(x, float) and x.is_integer() else x for x in distinct.tolist()]
    try:
        order = sorted(range(len(levels)), key=levels.__getitem__)
    except TypeError:
        order = sorted(range(len(levels)), key=lambda at: repr(levels[at]))
    return Labels(
        np.append(np.argsort(order), -1).astype(np.int64)[codes], [levels[i] for i in order]
    )


def _drop_unused(codes: Integers, levels: list[Any], declared: bool = False) -> Labels:
    used = np.bincount(codes + 1, minlength=len(levels) + 1)[1:] > 0
    renumbered = np.append(np.cumsum(used) - 1, -1)
    return Labels(renumbered[codes], [levels[at] for at in np.flatnonzero(used)], declared)


def combine(factors: list[Labels]) -> Labels:
    """The combinations that occur, as tuples; one factor stays as it is."""
    if len(factors) == 1:
        return factors[0]
    codes = np.zeros_like(factors[0].codes)
    levels: list[Any] = [()]
    for factor in factors:
        size = len(factor.levels)
        known = (codes >= 0) & (factor.codes >= 0)
        pairs, inverse = np.unique((codes * size + factor.codes)[known], return_inverse=True)
        codes = np.full_like(codes, -1)
        codes[known] = inverse
        levels = [(*levels[pair // size], factor.levels[pair % size]) for pair in pairs.tolist()]
    return Labels(codes, levels)


def is_finite(values: Column) -> bool:
    """A quick look, which may answer False for finite numbers whose sum overflows."""
    if isinstance(values, Labels):
        return False
    with np.errstate(all="ignore"):
        return values.dtype.kind != "f" or bool(np.isfinite(np.einsum("i->", values)))


def is_missing(values: Column) -> Array:
    return values.codes < 0 if isinstance(values, Labels) else values != values


def take(values: Column, rows: Array) -> Column:
    return (
        _drop_unused(values.codes[rows], values.levels, values.declared)
        if isinstance(values, Labels)
        else values[rows]
    )
