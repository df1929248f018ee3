"""The rows of totals and averages that a spreadsheet keeps beside its data."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from priorly.io.tables.cells import AmbiguityError, Rules, typed
from priorly.io.tables.grid import Cells, is_number
from priorly.io.tables.labels import fold
from priorly.io.tables.numbers import matches

TOTAL = "(grand )?totals?|totale|gesamt"
_STATISTICS = {
    f"{TOTAL}|sum|summe": "sum",
    "average|avg|mean|mittelwert": "mean",
    "median": "median",
    "min|minimum": "min",
    "max|maximum": "max",
    "sd|std|stdev|std dev": "std",
    "count": "count",
}
_SUBTOTAL = r"(?i)\b((sub)?totals?|totale|gesamt|(zwischen)?summe|sum)\b"
_MOST_ROWS = 8
_NEAR_ROWS = 1000
_LEAST_ROWS_UNDER_NO_LABEL = 3


def summary_rows(cells: Cells) -> list[int]:
    """The rows that hold statistics of the others, and any notes below the last of them."""
    numbers = functools.cache(functools.partial(_numbers, cells))
    if (end := _end_before_notes(cells)) < 3:
        return []
    labelled, rows = _labelled_rows(cells, end), np.arange(end)
    for first in labelled:
        for inner in _ways_to_read_subtotals(cells, numbers, first):
            data = np.setdiff1d(rows[:first], inner, assume_unique=True)
            if all(_is_summary(cells, numbers, row, data) for row in range(first, end)):
                return [*inner, *range(first, cells.n_rows)]
    if end > _LEAST_ROWS_UNDER_NO_LABEL and _is_bare_sum(cells, numbers, end - 1):
        return [*range(end - 1, cells.n_rows)]
    if _is_total(cells, 0):
        for inner in _ways_to_read_subtotals(cells, numbers, end, start=1):
            if _is_summary(cells, numbers, 0, np.setdiff1d(rows[1:], inner, assume_unique=True)):
                return [0, *inner]
    return []


def summary_in_piece(cells: Cells, others: Iterable[Cells], last: bool) -> int | None:
    """A row of sums or means at the top of a file's first piece, or at the end of its `last`.

    The `others`, which are the file's other pieces, are read only to check a row that looks so.
    """
    end = _end_before_notes(cells)
    if not end or not (last or _is_total(cells, 0)):
        return None
    row, data = 0, slice(1, None)
    if last:
        labelled = _labelled_rows(cells, end, least=0)
        if totals := [row for row in labelled if _is_total(cells, row)]:
            return totals[0]
        checkable = (row for row in labelled if _statistic(_label(cells, row)) in ("sum", "mean"))
        row = next(checkable, end - 1)
        data = slice(min(labelled.start, row))
    statistic = _statistic(_label(cells, row))
    if statistic not in ("sum", "mean") and not _stands_out(cells, row):
        return None
    own = {at: _numbers(cells, at) for at, text in enumerate(_texts(cells, row)) if text}
    own = {at: values for at, values in own.items() if pd.notna(values[row])}
    sums = {at: values[data].agg(["sum", "count"]) for at, values in own.items()}
    for piece in others:
        sums = {at: x + _numbers(piece, at).agg(["sum", "count"]) for at, x in sums.items()}
    found = [
        _agrees(own[at][row], x["sum"] / (max(x["count"], 1) if statistic == "mean" else 1))
        for at, x in sums.items()
    ]
    return row if any(found) and (all(found) or not last) else None


def _stands_out(cells: Cells, row: int) -> bool:
    """Whether the row is all numbers, one of them far larger than those above it, as a sum is."""
    if not _is_bare(cells, row):
        return False
    near = cells._replace(columns=[x[max(row - _NEAR_ROWS, 0) : row + 1] for x in cells.columns])
    sizes = (_numbers(near, at).abs() for at, text in enumerate(_texts(cells, row)) if text)
    return any(not size.iloc[-1] <= 2 * size.iloc[:-1].max() for size in sizes)


def _end_before_notes(cells: Cells) -> int:
    """A note, such as the source, is a row with words in one cell and nothing else."""
    end = cells.n_rows
    while end > max(cells.n_rows - _MOST_ROWS, 0) and len(cells.names) > 1:
        filled = [text for text in _texts(cells, end - 1) if text]
        if len(filled) != 1 or not any(map(str.isalpha, filled[0])):
            break
        end -= 1
    return end


def _ways_to_read_subtotals(
    cells: Cells, numbers: Callable[[int], Any], end: int, start: int = 0
) -> Iterator[list[int]]:
    """First as data. Then as the rows that sum a run of the rows above, which may be nested."""
    yield []
    if not (start or _is_total(cells, end)):
        return
    named = np.any([matches(column, _SUBTOTAL) for column in _text_columns(cells)], axis=0)
    is_data, starts, found = np.ones(end, bool), [start], list[int]()
    for tried, row in enumerate((start + np.flatnonzero(named[start:end])).tolist()):
        if tried - len(found) > _MOST_ROWS:
            return
        for depth in reversed(range(len(starts))):
            run = starts[depth] + np.flatnonzero(is_data[starts[depth] : row])
            if run.size and _is_summary(cells, numbers, row, run, "total"):
                is_data[row], starts[depth + 1 :] = False, [row + 1]
                found.append(row)
                break
    yield found


def _text_columns(cells: Cells) -> list[Any]:
    """A table with declared types is a program's, and has no totals."""
    pairs = zip(cells.names, cells.columns, strict=True)
    return [column for name, column in pairs if name not in cells.declared]


def _texts(cells: Cells, row: int) -> list[str]:
    return [fold(column[row].as_py() or "").rstrip(":.") for column in _text_columns(cells)]


def _label(cells: Cells, row: int) -> str:
    return next(
        (text for text in _texts(cells, row) if text[:1].isalpha() and _statistic(text)), ""
    )


def _is_total(cells: Cells, row: int) -> bool:
    return any(re.fullmatch(TOTAL, text) for text in _texts(cells, row) if text[:1].isalpha())


def _statistic(text: str) -> str | None:
    return next((name for words, name in _STATISTICS.items() if re.fullmatch(words, text)), None)


def _labelled_rows(cells: Cells, end: int, least: int = 2) -> range:
    first = end
    while first > max(end - _MOST_ROWS, least) and _label(cells, first - 1):
        first -= 1
    return range(first, end)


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


def _is_summary(
    cells: Cells, numbers: Callable[[int], Any], row: int, data: Any, label: str = ""
) -> bool:
    """A `Total` needs one true sum. Any other label could be a real row's, so all must agree."""
    label = label or _label(cells, row)
    found = [
        _agrees(value, numbers(at).iloc[data].agg(_statistic(label)))
        for at, text in enumerate(_texts(cells, row))
        if re.search(r"\d", text) and pd.notna(value := numbers(at)[row])
    ]
    return any(found) and (all(found) or bool(re.fullmatch(TOTAL, label)))


def _agrees(value: float, expected: float) -> bool:
    rounding = 0.5 * 0.1 ** len(f"{value:.12g}".partition(".")[2])
    return abs(value - expected) <= max(1e-3 * abs(value), rounding)


def _is_bare(cells: Cells, row: int) -> bool:
    texts = (text.strip("$€£¥ ()") for text in _texts(cells, row) if text)
    return not cells.declared and all(map(is_number, texts))


def _is_bare_sum(cells: Cells, numbers: Callable[[int], Any], row: int) -> bool:
    """Each filled cell is its column's sum, and more than one chance agreement says so."""
    texts, telling = _texts(cells, row), 0
    if not _is_bare(cells, row):
        return False
    for at in (at for at, text in enumerate(texts) if text):
        above, value = numbers(at)[:row], numbers(at)[row]
        if not abs(value - above.sum()) <= 1e-4 * abs(value):
            return False
        telling += (above.fillna(0) != 0).sum() >= _LEAST_ROWS_UNDER_NO_LABEL
    return telling > 1 or (telling == 1 and "" in texts)
