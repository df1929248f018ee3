"""CSV and its kin. Python's parser reads small and untidy files, and Arrow's reads large ones."""

import contextlib
import csv
import functools
import io
import itertools
from collections import Counter, deque
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from priorly.errors import PriorlyError
from priorly.io.tables import cells
from priorly.io.tables.grid import (
    SAMPLE_ROWS,
    Cells,
    Row,
    cells_of_rows,
    find_header,
    is_blank,
    is_number,
)

LARGE_BYTES = 2**18
# In order of preference: a comma is the likeliest to turn up inside the cells as well.
_SEPARATORS = ("\t", ";", "|", ",")
_NO_SEPARATOR = "\x1f"
_END = "\x1e"


def read_delimited(
    data: bytes, separator: str | None, keep_text: bool, skipped: int | None = None
) -> Cells:
    """Unless `keep_text`, columns of plain decimals in a large file come back as numbers.

    With `skipped`, the first line is the header, and that many lines after it were left out.
    """
    data, separator = _with_separator(data, separator)
    if len(data) > LARGE_BYTES and (found := _read_large(data, separator, keep_text, skipped)):
        return found
    rows = list(_rows(data, separator, skipped or 0))
    return cells_of_rows(rows, separator, titled=skipped is None)


def layout_of(head: bytes, separator: str | None) -> tuple[list[str], str]:
    """The columns' names and the separator, from a file's first lines."""
    head, separator = _with_separator(head, separator)
    rows: list[Row] = []
    # The lines may end within a cell.
    with contextlib.suppress(PriorlyError):
        rows.extend(itertools.islice(_rows(head, separator), SAMPLE_ROWS))
    return cells_of_rows(rows or list(_rows(head, separator)), separator).names, separator


def _with_separator(data: bytes, separator: str | None) -> tuple[bytes, str]:
    if data[:4].lower() == b"sep=" and data[5:6] in (b"\r", b"\n"):
        separator, data = separator or chr(data[4]), data[5:]
    separator = {"tab": "\t", "\\t": "\t"}.get(separator or "", separator) or _separator(data)
    if len(separator) != 1 or separator in '"\r\n':
        raise PriorlyError(f"the separator must be one character, not {separator!r}")
    return data, separator


def _rows(data: bytes, separator: str, skipped: int = 0) -> Iterator[Row]:
    """The rows that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    lines, again = (io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="") for _ in range(2))
    # A quote that is never closed swallows the mark at the end.
    reader = csv.reader(itertools.chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    line, reread = 1, 0
    for row in reader:
        shown = line + skipped * (line > 1)
        if row and row[-1].endswith(_END) and row != [_END]:
            raise PriorlyError(f"a quote that opens in the row on line {shown} is never closed")
        if reader.line_num > line:
            span = list(itertools.islice(again, line - 1 - reread, reader.line_num - reread))
            _refuse_stray_quote(span, separator, shown)
            reread = reader.line_num
        if not is_blank(row):
            yield shown, row
        line = reader.line_num + 1


def _refuse_stray_quote(span: list[str], separator: str, line: int) -> None:
    """A real cell of several lines ends at its closing quote; a stray one merges rows."""
    try:
        list(csv.reader(span, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise PriorlyError(
            f"a stray quote would join lines {line} to {line + len(span) - 1} into one row; "
            "put the whole cell in quotes and double the quotes inside it"
        ) from None


def _separator(data: bytes) -> str:
    """The one that cuts the most rows, and a header with them, into equally many cells."""

    def agreement(separator: str) -> int:
        rows: list[list[str]] = []
        with contextlib.suppress(PriorlyError):
            rows.extend(row for _, row in itertools.islice(_rows(sample, separator), SAMPLE_ROWS))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths or 2 * widths.total() <= len(rows) - 5:
            return 0
        width, count = widths.most_common(1)[0]
        first = next(row for row in rows if len(row) == width)
        # One column of decimal commas would split evenly too, but under no names.
        return 0 if len(rows[0]) == 1 and all(map(is_number, first)) else count

    sample = data[: data.find(b"\n", 2**18) + 1 or len(data)]
    counts = {s: agreement(s) for s in _SEPARATORS if s.encode() in sample}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else _NO_SEPARATOR


def _read_large(data: bytes, separator: str, keep_text: bool, skipped: int | None) -> Cells | None:
    """None for a file that Arrow might read otherwise than Python would."""
    from pyarrow import csv as arrow

    rows = functools.partial(_rows, data, separator, skipped or 0)
    head = list(itertools.islice(rows(), SAMPLE_ROWS))
    # Often only the header has quotes, and then this stretch is short.
    quotes = data[max(data.find(b'"') - 2, 0) : data.rfind(b'"') + 1]
    quoted = b"\n" in quotes
    if len(head) < 3 or not separator.isascii():
        return None
    if quotes.count(b'"') % 2 or f'{separator} "'.encode() in quotes:
        return None
    sample = cells_of_rows(head, separator, titled=skipped is None)
    start = 1 + (find_header([row for _, row in head]) if skipped is None else 0)
    keys = [str(at) for at in range(len(sample.names))]
    decimals = [not keep_text and cells.are_plain_decimals(column) for column in sample.columns]

    def parse(as_numbers: list[bool]) -> pa.Table | None:
        types = [pa.float64() if number else pa.string() for number in as_numbers]
        try:
            return arrow.read_csv(
                pa.BufferReader(data),
                arrow.ReadOptions(skip_rows=head[start][0] - 1 - (skipped or 0), column_names=keys),
                arrow.ParseOptions(delimiter=separator, newlines_in_values=quoted),
                arrow.ConvertOptions(
                    column_types=dict(zip(keys, types, strict=True)),
                    null_values=[""],
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None

    if start >= len(head):
        return None
    table = parse(decimals)
    if table is None and any(decimals):
        table = parse([False] * len(keys))
    if table is None:
        return None
    texts = (column for column in table.columns if quoted and column.type == pa.string())
    if any(pc.any(pc.match_substring(column, "\n")).as_py() for column in texts):
        # Arrow lets a stray quote merge rows, which this pass refuses.
        deque(rows(), maxlen=0)

    def place(row: int) -> str:
        return f"line {next(itertools.islice(rows(), start + row, None))[0]}"

    return Cells(sample.names, _without_blank_rows(table).columns, place, separator)


def _without_blank_rows(table: pa.Table) -> pa.Table:
    blank = np.ones(len(table), bool)
    for column in sorted(table.columns, key=lambda column: column.type == pa.string()):
        is_text = column.type == pa.string()
        empty = pc.equal(pc.utf8_trim_whitespace(column), "") if is_text else column.is_null()
        blank &= empty.to_numpy()
        if not blank.any():
            return table
    return table.filter(~blank)
