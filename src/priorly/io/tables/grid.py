"""Finding the table in rows of text: below any titles, and without the empty rows."""

import re
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from priorly.errors import PriorlyError

MOST_COLUMNS = 1_000_000
MOST_CELLS = 2_000_000_000
SAMPLE_ROWS = 200
_NUMBER = re.compile(r"\s*[+-]?[0-9][0-9.,]*\s*")

Row = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""


class Cells(NamedTuple):
    """Arrow columns, of text unless the file has types. `place(row)` says where a row is."""

    names: list[str]
    columns: list[Any]
    place: Callable[[int], str]
    separator: str = ","


def check_shape(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise PriorlyError(f"it has over {MOST_COLUMNS:,} columns or {MOST_CELLS:,} cells")


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_header(rows: list[list[str]]) -> int:
    """The first row that is as full as the data are. No row may be blank."""
    filled = [{at for at, cell in enumerate(row) if cell.strip()} for row in rows[:SAMPLE_ROWS]]
    body = filled[len(filled) // 2 :]
    used = set().union(*body)
    # A column of row names has no name of its own.
    counts = [len(cells | {min(used)}) for cells in filled]
    most = [at for at, count in enumerate(counts) if 2 * count > len(used)] or [0]
    usual = statistics.median_low(map(len, body))
    full = next((at for at in most if counts[at] >= usual), most[0])
    # Numbers in it suggest data, under a header that leaves some column without a name.
    earlier = [at for at in most if at < full]
    if earlier and any(map(is_number, rows[full])):
        return earlier[-1]
    return full


def cells_of_rows(
    rows: list[Row], separator: str = ",", unit: str = "line", titled: bool = True
) -> Cells:
    """Unless there may be titles above it, the header is the first row."""
    rows = [row for row in rows if not is_blank(row[1])]
    if not rows:
        raise PriorlyError("it is empty")
    start = find_header([cells for _, cells in rows[:SAMPLE_ROWS]]) if titled else 0
    (first, names), body = rows[start], rows[start + 1 :]
    if all(map(is_number, names)) and any("." in name for name in names):
        raise PriorlyError(f"{unit} {first} holds numbers; add a row of column names above it")
    check_shape(len(body), len(names))
    width = len(names)
    named = max(at for at, name in enumerate(names) if name.strip()) + 1
    for line, cells in body:
        if len(cells) == width:
            continue
        if len(cells) < named or not is_blank(cells[width:]):
            way_out = f"put text that holds {separator!r} in quotes"
            raise PriorlyError(
                f"line {line} has {len(cells)} cells, but the header on line {first} has {width}; "
                + (way_out if len(cells) > width else "complete the line or delete it")
            )
        cells[:] = (cells + [""] * width)[:width]
    columns = [pa.array([cells[at] for _, cells in body], pa.string()) for at in range(width)]
    lines = [line for line, _ in body]
    return Cells(names, columns, lambda row: f"{unit} {lines[row]}", separator)
