"""The plain kinds of value in a saved model, each as a few simpler values."""

import base64
import copy
import datetime
import decimal
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from priorly.io.saving.schema import require

_MASKED = (
    "boolean",
    "Float32",
    "Float64",
    *(f"{u}Int{n}" for u in ("", "U") for n in (8, 16, 32, 64)),
)


def take_apart(value: Any) -> tuple[str, list[Any]] | None:
    """The name of a value's kind and the arguments that `BUILDERS` makes it from, if it has one."""
    kind = type(value)
    if kind in (tuple, set, frozenset):
        return kind.__name__, list(value) if kind is tuple else sorted(value, key=repr)
    if kind is dict:
        return "dict", [list(value), list(value.values())]
    if kind is float:
        return "float", [repr(value)]
    if kind is bytes:
        return "bytes", [base64.b64encode(value).decode()]
    if kind is decimal.Decimal:
        return "decimal", [str(value)]
    if kind in (datetime.date, datetime.datetime, datetime.time):
        return kind.__name__, [value.isoformat()]
    if kind is datetime.timedelta:
        return "timedelta", [value.days, value.seconds, value.microseconds]
    if isinstance(value, np.generic):
        return "scalar", [
            value.dtype.str,
            value.item() if value.dtype.kind not in "mM" else int(value.view("i8")),
        ]
    if isinstance(value, np.ndarray) and value.dtype == object:
        return "objects", [list(value.shape), value.ravel().tolist()]
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value):
        rows = value.tocsr()
        layout = kind.__name__ if kind.__name__[:3] in ("csr", "csc", "coo") else "csr_array"
        return "sparse", [layout, list(rows.shape), rows.data, rows.indices, rows.indptr]
    return _take_apart_pandas(value)


def seed_from(source: np.random.Generator | np.random.RandomState) -> int:
    """A generator is saved as a seed drawn from a copy, since a forged state is unsafe to run."""
    return int.from_bytes(copy.deepcopy(source).bytes(4), "little")


def _take_apart_pandas(value: Any) -> tuple[str, list[Any]] | None:
    if value is pd.NA or value is pd.NaT:
        return "NA" if value is pd.NA else "NaT", []
    if isinstance(value, pd.Timestamp):
        return "Timestamp", [value.asm8, value.tz and str(value.tz)]
    if isinstance(value, pd.Timedelta):
        return "Timedelta", [value.asm8]
    if isinstance(value, pd.Period):
        return "Period", [value.ordinal, value.freqstr]
    if isinstance(value, pd.Interval):
        return "Interval", [value.left, value.right, value.closed]
    if isinstance(value, pd.DataFrame):
        return "DataFrame", [[_contents(c) for _, c in value.items()], value.index, value.columns]
    if isinstance(value, pd.Series):
        return "Series", [_contents(value), value.index, value.name]
    if isinstance(value, pd.RangeIndex):
        return "RangeIndex", [value.start, value.stop, value.step, value.name]
    if isinstance(value, pd.MultiIndex):
        return "MultiIndex", [value.get_level_values(at) for at in range(value.nlevels)]
    if isinstance(value, pd.Index):
        return "Index", [_contents(value), value.name, getattr(value, "freqstr", None)]
    if isinstance(value, pd.Categorical):
        return "Categorical", [value.codes, value.categories, value.ordered]
    if isinstance(value, pd.api.extensions.ExtensionArray):
        dtype = str(value.dtype)
        return "column", [list(value), dtype if dtype in (*_MASKED, "str", "string") else None]
    return None


def _contents(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _scalar(dtype: str, value: Any) -> Any:
    kind = np.dtype(dtype)
    require(kind.kind in "biufmMUS", f"a scalar of {kind}")
    return np.int64(value).view(kind) if kind.kind in "mM" else kind.type(value)


def _objects(shape: list[int], items: list[Any]) -> Any:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _sparse(layout: str, shape: list[int], *arrays: Any) -> Any:
    from scipy import sparse

    require(
        layout in [f"{a}_{b}" for a in ("csr", "csc", "coo") for b in ("array", "matrix")], layout
    )
    require(max(shape) < 2**31 and (np.diff(arrays[2]) >= 0).all(), "a sparse matrix is malformed")
    rows = sparse.csr_array(arrays, tuple(shape))
    rows.check_format(full_check=True)
    return getattr(sparse, layout)(rows)


def _timestamp(moment: Any, zone: str | None) -> Any:
    # pandas would open the file that a zone such as "dateutil//path" names.
    require(not str(zone).startswith("dateutil"), "an unknown time zone")
    return pd.Timestamp(moment) if zone is None else pd.Timestamp(moment, tz="UTC").tz_convert(zone)


def _index(values: Any, name: Any, frequency: str | None) -> Any:
    index = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    timed = frequency and isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    return type(index)(index, freq=frequency) if timed else index


def _column(items: list[Any], dtype: str | None) -> Any:
    require(dtype in (*_MASKED, "str", "string", None), "an unknown type of column")
    return pd.array(items, dtype)


def _series(values: Any, index: Any = None, name: Any = None) -> Any:
    return pd.Series(values, index, values.dtype, name)


def _frame(columns: list[Any], index: Any, names: Any) -> Any:
    frame = (
        pd.DataFrame(dict(enumerate(map(_series, columns))))
        if columns
        else pd.DataFrame(index=index)
    )
    return frame.set_axis(index).set_axis(names, axis=1)


BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "float": float,
    "bytes": base64.b64decode,
    "decimal": decimal.Decimal,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": datetime.timedelta,
    "scalar": _scalar,
    "objects": _objects,
    "sparse": _sparse,
    "NA": lambda: pd.NA,
    "NaT": lambda: pd.NaT,
    "Timestamp": _timestamp,
    "Timedelta": pd.Timedelta,
    "Period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "Interval": pd.Interval,
    "DataFrame": _frame,
    "Series": _series,
    "RangeIndex": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "MultiIndex": lambda *levels: pd.MultiIndex.from_arrays(levels),
    "Index": _index,
    "Categorical": lambda codes, levels, ordered: pd.Categorical.from_codes(codes, levels, ordered),
    "column": _column,
}
