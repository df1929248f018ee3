"""The user's own spellings of a missing value, such as -999, which a model keeps for later rows."""

import re
from collections.abc import Collection
from typing import Any

import pandas as pd

from priorly.io.tables.containers import standard
from priorly.io.tables.labels import loose

MISSING_KEY = "priorly.missing"
"""Where in a table's `attrs` the reader notes them."""
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")


def admit(data: Any, missing: Collection[str]) -> Any:
    """Rows for a model, in the standard containers and without the values that it knows as missing."""
    data = standard(data)
    if missing and isinstance(data, pd.DataFrame) and len(data):
        return data.apply(without_values, args=(missing,))
    return without_values(data, missing) if isinstance(data, pd.Series) else data


def without_values(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """Numbers are matched by value, so that -999 finds -999.0."""
    if not missing or column.dtype.kind not in "iufO":
        return column
    keys = (loose(_DECIMAL_COMMA.sub(".", text)) for text in missing)
    values = [key for key in keys if type(key) in (int, float)]
    found = column.isin([*missing, *values] if column.dtype.kind == "O" else values)
    if not found.any():
        return column
    is_long = column.dtype.kind in "iu" and column.abs().max() > 2**53
    return (column.convert_dtypes() if is_long else column).mask(found)


def spellings_in(data: Any) -> list[str]:
    """Those that a table, a column or a scanned file was read with."""
    data = data if isinstance(data, pd.DataFrame | pd.Series) else getattr(data, "meta", None)
    return list(getattr(data, "attrs", {}).get(MISSING_KEY, ()))
