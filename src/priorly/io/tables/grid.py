"""Finding the table in rows of text: below any titles, and without the empty rows."""

import re
import statistics
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from priorly.errors import PriorlyError

MOST_COLUMNS = 1_000_000
MOST_CELLS = 2_000_000_000
SAMPLE_ROWS = 200
_NUMBER = re.compile(r"\s*[+-]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?\s*")
_YEAR = re.compile(r"\s*(19|20)[0-9][0-9]\s*")
_LEAST_NAMES_ON_A_SCALE = 5

Row = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""


class Cells(NamedTuple):
    """A file's columns as Arrow arrays.

    Attributes:
        place: Says where a row is in the file.
        declared: The columns whose type the file declares. The others are text to infer it from.
        stored: Where each cell has its own type, the decimals that a column stores as numbers.
    """

    names: list[str]
    columns: list[Any]
    place: Callable[[int], str]
    separator: str = ","
    declared: Collection[str] = ()
    stored: Mapping[str, Collection[str]] = {}

    @property
    def n_rows(self) -> int:
        return len(self.columns[0]) if self.columns else 0


def check_shape(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise PriorlyError(f"it has over {MOST_COLUMNS:,} columns or {MOST_CELLS:,} cells")


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_header(rows: list[list[str]]) -> int:
    """The position of the header among a file's first rows, none of which may be blank."""
    if not rows:
        raise PriorlyError("it is empty")
    filled = [{at for at, cell in enumerate(row) if cell.strip()} for row in rows]
    body = filled[len(filled) // 2 :]
    used = set().union(*body)
    # A column of row names has no name of its own.
    counts = [len(cells | {min(used)}) for cells in filled]
    most = [at for at, count in enumerate(counts) if 2 * count > len(used)] or [0]
    usual = statistics.median_low(map(len, body))
    full = next((at for at in most if counts[at] >= usual), most[0])
    # The first full row is data if the header above it leaves some column without a name.
    earlier, below = [at for at in most if at < full], rows[full + 1 :]
    if any(map(is_number, rows[full])):
        return earlier[-1] if earlier else full
    if full == 0 or len(rows[full - 1]) < len(rows[full]) or numeric_columns(below):
        return full
    recurs = any(x and x == y for row in below for x, y in zip(rows[full], row, strict=False))
    return full - 1 if recurs or full - 1 in earlier else full


def numeric_columns(rows: list[list[str]]) -> list[int]:
    columns = enumerate(zip(*rows, strict=False))
    return [at for at, cells in columns if 2 * sum(map(is_number, cells)) > len(cells)]


def check_header(names: list[str], below: list[list[str]], place: str) -> None:
    """Refuse a row of data as the header. Years, 0, 1, 2 and so on, or a rising scale are names."""
    numeric = [at for at in numeric_columns(below) if at < len(names) and names[at].strip()]
    numbers = [names[at].strip() for at in numeric]
    if not numeric and _recurs(names, below):
        raise PriorlyError(
            f"{place} holds values that recur below it; add a row of column names above it, "
            "or give its columns names that no cell has"
        )
    if not numbers or not all(map(is_number, numbers)):
        return
    years = all(_YEAR.fullmatch(names[at]) for at in numeric)
    years = years and not all(_YEAR.fullmatch(below[0][at]) for at in numeric)
    positions = len(numbers) > 1 and numbers == [str(at) for at in range(len(numbers))]
    keys = [(len(re.split("[.,]", number)[0]), number) for number in numbers]
    scale = len(numbers) >= _LEAST_NAMES_ON_A_SCALE and keys == sorted(set(keys))
    if not (years or positions or scale):
        raise PriorlyError(f"{place} holds numbers; add a row of column names above it")


def _recurs(names: list[str], below: list[list[str]]) -> bool:
    """Whether most columns that have levels, in a table of text, are named after one of them."""
    columns = zip(names, *(row for row in below if len(row) >= len(names)), strict=False)
    filled = ([x.strip() for x in column if x.strip()] for column in columns if column[0].strip())
    found = [cells[0] in cells[1:] for cells in filled if len(set(cells[1:])) < len(cells) - 1]
    return 2 * sum(found) > len(found)
