"""Columns that an argument names, by position or by name."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from priorly.errors import PriorlyError, unknown
from priorly.numerics.arrays import Integers


def positions(wanted: Any, names: Sequence[str]) -> Integers:
    """Of one column or a list of them, in the order given and without repeats."""
    found = []
    for column in [wanted] if isinstance(wanted, str) or not np.iterable(wanted) else wanted:
        if isinstance(column, str):
            if column not in names:
                raise unknown("column", column, names)
            found.append(names.index(column))
        elif isinstance(column, bool) or not isinstance(column, numbers.Integral):
            raise PriorlyError(f"a column is given by its position or its name, not as {column!r}")
        elif not -len(names) <= int(column) < len(names):
            raise PriorlyError(f"there is no column {column}: the table has {len(names)}")
        else:
            found.append(int(column) % len(names))
    return np.array(list(dict.fromkeys(found)), np.int64)
