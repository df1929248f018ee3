"""The rows of totals and averages that a spreadsheet keeps below its data."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from priorly.io.tables.cells import AmbiguityError, Rules, typed
from priorly.io.tables.grid import Cells, is_number
from priorly.io.tables.labels import fold

_TOTAL = "(grand )?totals?|totale|gesamt"
_STATISTICS = {
    f"{_TOTAL}|sum|summe": "sum",
    "average|avg|mean|mittelwert": "mean",
    "median": "median",
    "min|minimum": "min",
    "max|maximum": "max",
    "sd|std|stdev|std dev": "std",
    "count": "count",
}
_MOST_ROWS = 8
_LEAST_ROWS_UNDER_NO_LABEL = 3


def ends_in_total(cells: Cells) -> bool:
    """Whether the last rows have a total's label, for a piece of a file that cannot check the sum."""
    labels = (text for row in _labelled_rows(cells) for text in _texts(cells, row))
    return any(re.fullmatch(_TOTAL, text) for text in labels)


def count_data_rows(cells: Cells) -> int:
    """The rows above any at the end that hold statistics of them."""
    numbers = functools.cache(functools.partial(_numbers, cells))
    for first in _labelled_rows(cells):
        if all(_is_summary(cells, numbers, row, first) for row in range(first, cells.n_rows)):
            return first
    last = cells.n_rows - 1
    is_sum = last >= _LEAST_ROWS_UNDER_NO_LABEL and _is_bare_sum(cells, numbers, last)
    return last if is_sum else cells.n_rows


def _texts(cells: Cells, row: int) -> list[str]:
    """Of a row, folded. A table with declared types is a program's, and has no totals."""
    pairs = zip(cells.names, cells.columns, strict=True)
    texts = (column[row].as_py() or "" for name, column in pairs if name not in cells.declared)
    return [fold(text).rstrip(":.") for text in texts]


def _statistic(text: str) -> str | None:
    return next((name for words, name in _STATISTICS.items() if re.fullmatch(words, text)), None)


def _labelled_rows(cells: Cells) -> range:
    first = cells.n_rows
    while first > max(cells.n_rows - _MOST_ROWS, 2):
        if not any(_statistic(text) for text in _texts(cells, first - 1) if text[:1].isalpha()):
            break
        first -= 1
    return range(first, cells.n_rows)


def _numbers(cells: Cells, at: int) -> pd.Series:
    """A column as floats, with NaN for any cell that is no number."""
    decimal = {",": ".", ";": ","}.get(cells.separator, ".")
    stored = cells.stored.get(cells.names[at])
    rules = Rules(cells.separator, lambda: {decimal}, lenient=True, stored=stored)
    try:
        values = typed(cells.columns[at].cast(pa.string()), rules)
    except (AmbiguityError, pa.ArrowException):
        values = pd.Series(np.full(cells.n_rows, np.nan))
    is_numeric = values.dtype.kind in "iufO"
    return pd.to_numeric(values.where(np.full(len(values), is_numeric)).astype(object), "coerce")


def _is_summary(cells: Cells, numbers: Callable[[int], Any], row: int, n_data: int) -> bool:
    """A `Total` needs one true sum. Any other label could be a real row's, so all must agree."""
    texts = _texts(cells, row)
    label = next(text for text in texts if _statistic(text))

    def agreements() -> Iterator[bool]:
        for at, text in enumerate(texts):
            if re.search(r"\d", text) and pd.notna(value := numbers(at)[row]):
                expected = numbers(at)[:n_data].agg(_statistic(label))
                rounding = 0.5 * 0.1 ** len(f"{value:.12g}".partition(".")[2])
                yield abs(value - expected) <= max(1e-3 * abs(value), rounding)

    found = list(agreements())
    return any(found) and (all(found) or bool(re.fullmatch(_TOTAL, label)))


def _is_bare_sum(cells: Cells, numbers: Callable[[int], Any], row: int) -> bool:
    """Each filled cell is its column's sum, and more than one chance agreement says so."""
    texts, telling = _texts(cells, row), 0
    if cells.declared or not all(is_number(text.strip("$€£¥ ()")) for text in texts if text):
        return False
    for at in (at for at, text in enumerate(texts) if text):
        above, value = numbers(at)[:row], numbers(at)[row]
        if not abs(value - above.sum()) <= 1e-4 * abs(value):
            return False
        telling += (above.fillna(0) != 0).sum() >= _LEAST_ROWS_UNDER_NO_LABEL
    return telling > 1 or (telling == 1 and "" in texts)
