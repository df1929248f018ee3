"""Arrow, Polars and masked containers as the pandas and NumPy ones that models read."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

_LARGEST_EXACT_FLOAT = 2**53


def standard(value: Any) -> Any:
    """A table, column or array in the standard containers. Anything else is returned as it is."""
    if isinstance(value, np.ma.MaskedArray):
        return _unmasked(value)
    if isinstance(value, pd.DataFrame):
        return _standard_frame(value)
    if isinstance(value, pd.Series) and isinstance(value.dtype, pd.ArrowDtype):
        column = _sorted_dictionary(pa.array(value.array))
        return from_arrow(column).set_axis(value.index).rename(value.name)
    if isinstance(value, dict) and any(map(_is_foreign, value.values())):
        return {name: standard(column) for name, column in value.items()}
    if not _is_foreign(value):
        return value
    data = value if type(value).__module__.startswith("pyarrow") else value.to_arrow()
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return from_arrow(_sorted_dictionary(data)).rename(getattr(value, "name", None) or None)
    columns = [from_arrow(column) for column in arrow_columns(data)]
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(data.column_names, axis=1)
    index = (data.schema.pandas_metadata or {}).get("index_columns", ())
    return frame.set_index(stored) if (stored := [x for x in index if x in [*frame]]) else frame


def _is_foreign(value: Any) -> bool:
    is_polars = type(value).__module__.startswith("polars") and hasattr(value, "to_arrow")
    kinds = np.ma.MaskedArray, pa.Table, pa.RecordBatch, pa.Array, pa.ChunkedArray
    return is_polars or isinstance(value, kinds)


def _unmasked(array: Any) -> Any:
    if array.dtype.names:
        return pd.DataFrame({name: _unmasked(array[name]) for name in array.dtype.names})
    mask = np.ma.getmaskarray(array)
    if not mask.any():
        return array.data
    if array.dtype.kind in "mM":
        return array.filled(np.array("NaT", array.dtype))
    rounds = array.dtype.kind in "iu" and (abs(array) > _LARGEST_EXACT_FLOAT).any()
    is_numeric = array.dtype.kind in "biuf" and not rounds
    return np.where(mask, np.nan if is_numeric else np.array(None), array.data)


def _standard_frame(frame: pd.DataFrame) -> pd.DataFrame:
    backed = [at for at, kind in enumerate(frame.dtypes) if isinstance(kind, pd.ArrowDtype)]
    if backed:
        frame = frame.copy(deep=False)
    for at in backed:
        frame.isetitem(at, standard(frame.iloc[:, at]).array)
    return frame


def arrow_columns(table: Any) -> list[Any]:
    """Of an Arrow table. Only pandas stores an order of categories that its user chose."""
    return [c if table.schema.pandas_metadata else _sorted_dictionary(c) for c in table.columns]


def _sorted_dictionary(column: Any) -> Any:
    """An unordered dictionary lists its values as the rows met them, which must decide nothing."""
    if not pa.types.is_dictionary(column.type) or column.type.ordered:
        return column
    labels = column.to_pandas()
    return pa.array(labels.cat.reorder_categories(labels.cat.categories.sort_values()))


def from_arrow(column: Any) -> pd.Series:
    """Integers with missing values become floats, unless that would round them."""
    if pa.types.is_decimal(column.type):
        # Through text, since Arrow's direct cast can miss the nearest float.
        is_whole = column.type.scale == 0 and column.type.precision <= 18
        column = column.cast(pa.string()).cast(pa.int64() if is_whole else pa.float64())
    if column.null_count and pa.types.is_boolean(column.type):
        return column.to_pandas().astype("boolean")
    if column.null_count and pa.types.is_integer(column.type):
        values = np.array(column.fill_null(0))
        if values.max() > _LARGEST_EXACT_FLOAT or values.min() < -_LARGEST_EXACT_FLOAT:
            return pd.Series(pd.arrays.IntegerArray(values, np.array(column.is_null())))
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("us"))
    values = column.to_pandas()
    is_read_only = isinstance(values.dtype, np.dtype) and getattr(column, "num_chunks", 1) == 1
    return values.copy() if is_read_only else values
