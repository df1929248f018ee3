"""CSV and its kin. Arrow parses every file; `csv` only finds the header and numbers the lines."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow

from priorly.errors import PriorlyError
from priorly.io.tables import dates
from priorly.io.tables.grid import (
    SAMPLE_ROWS,
    Cells,
    Row,
    check_header,
    check_shape,
    find_header,
    is_blank,
    is_number,
    numeric_columns,
)
from priorly.io.tables.labels import fold
from priorly.io.tables.numbers import bare, matches, readable
from priorly.io.tables.totals import TOTAL

_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
# A cell up to its closing quote, and that quote if it comes.
_QUOTED = r'("(?:[^"]++|"")*+)("?)'
_USUAL_TITLE_LINES = 10
_DIALECT_BYTES = 2**14
_BLOCK_BYTES = 2**22


class Layout(NamedTuple):
    """The separator, a name for each cell of a row, and the line of the header."""

    separator: str
    names: list[str]
    header_line: int


def read_delimited(data: bytes, separator: str | None) -> Cells:
    """A whole file, or its first piece, in UTF-8."""
    layout, start = find_layout(data, separator)
    return read_body(data, layout, 1 + data.count(b"\n", 0, start), start)


def find_layout(data: bytes, separator: str | None) -> tuple[Layout, int]:
    """The layout, and the byte at which the rows below the header start."""
    skipped = 0
    if declared := re.match(rb"(?i)sep=(.)(?=\n)", data):
        separator, skipped = separator or declared[1].decode("latin-1"), declared.end()
    given = {"tab": "\t", "\\t": "\t"}.get(separator or "", separator)
    if given is not None and (len(given.encode()) != 1 or given in '"\r\n'):
        raise PriorlyError(f"the separator must be one ASCII character, not {given!r}")
    separator = given or _find_separator(data)
    head = list(itertools.islice(_rows(data[skipped:], separator, 1), SAMPLE_ROWS))
    rows = [cells for _, cells in head]
    if _has_row_names(rows, separator, is_quoted=data.startswith(b'"')):
        rows[0].insert(0, "")
        at = 0
    else:
        at = find_header(rows)
    (line, names), below = head[at], rows[at + 1 :]
    if given is None and separator == _NO_SEPARATOR:
        _check_spaces(rows[at:])
    if given is None and separator != _NO_SEPARATOR and _is_one_column(rows, at, separator):
        return find_layout(data, _NO_SEPARATOR)
    check_header(names, below, f"line {line}")
    # The header or the rows may end in separators that the other lacks.
    width = statistics.mode(map(len, below or [names]))
    if is_blank(names[width:]) and all(is_blank(cells[len(names) :]) for cells in below):
        names = (names + [""] * width)[:width]
    above = itertools.islice(io.BytesIO(data), line + "".join(names).count("\n"))
    return Layout(separator, names, line), sum(map(len, above))


def _has_row_names(rows: list[list[str]], separator: str, is_quoted: bool) -> bool:
    """R's write.table starts each row with its name, for which the header has no cell."""
    header, *below = rows or [[]]
    if len(header) < 2 or {len(cells) for cells in below} != {len(header) + 1}:
        return False
    if len({cells[0] for cells in below}) < len(below) or is_blank([x[-1] for x in below]):
        return False
    # A bare comma more in each row may be a decimal mark, and a short first line may be a title.
    return is_quoted or (separator in "\t " and find_header(rows) == 0)


def _check_spaces(rows: list[list[str]]) -> None:
    """Refuse as one column what has several names, and as many words in each row, some numbers."""
    header, *below = (cells[0].split() for cells in rows)
    widths = {len(words) - len(header) for words in below}
    if len(header) < 2 or widths not in ({0}, {1}):
        return
    texts = pa.array([cells[0].strip() for cells in rows[1:]])
    are_values = matches(texts, dates.PATTERN) | np.any([*readable(bare(texts)).values()], axis=0)
    if numeric_columns(below) and not are_values.all():
        raise PriorlyError(
            'spaces seem to part its cells; give --separator " ", or --separator tab for one column'
        )


def _is_one_column(rows: list[list[str]], header: int, separator: str) -> bool:
    """Whether the first line is a lone name, and separators below it are only part of the cells."""
    names = rows[header]
    are_decimals = separator == "," and all(map(is_number, names))
    n_alike = sum(len(cells) == len(names) for cells in rows[header:])
    is_ragged = 2 * n_alike <= len(rows) - min(header, _USUAL_TITLE_LINES)
    return len(names) == 1 or (len(rows[0]) == 1 and (are_decimals or is_ragged))


def _find_separator(data: bytes) -> str:
    sample = data[: data.find(b"\n", _DIALECT_BYTES) + 1 or None].decode()
    if re.match(r'"[^"\n]*"( "[^"\n]*")+\n', sample):
        return " "
    candidates = [separator for separator in _SEPARATORS if separator in sample]
    lines = sample.strip().split("\n")
    # Commas are common inside cells, so they yield to a separator that every line has.
    if "," in candidates and any(all(x in line for line in lines) for x in "\t;|"):
        candidates.remove(",")
    if len(candidates) < 2:
        return "".join(candidates) or _NO_SEPARATOR
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=candidates)
    if dialect is None:
        raise PriorlyError("the character between its cells is unclear; give it with --separator")
    return dialect.delimiter or _NO_SEPARATOR


def read_body(data: bytes, layout: Layout, first_line: int, start: int = 0) -> Cells:
    """Whole lines from the byte `start` on, the first of which is `first_line` of the file."""
    separator, names, _ = layout
    has_quotes = data.find(b'"', start) >= 0
    # Arrow sees a quote only at the very start of a cell, and a cell between any two spaces.
    if separator == " " or (has_quotes and f'{separator} "'.encode() in data):
        padded = rf"{_start_of_cell(separator)}(?: *{_QUOTED}| +)".encode()
        data, start = re.sub(padded, rb"\1\2", data[start:]), 0
    # In a table of one column, an empty line is a missing value, unless no row follows it.
    keep_blank = len(names) == 1
    body = data[start:].rstrip() + b"\n" if keep_blank else memoryview(data)[start:]
    try:
        columns = _parse(body, separator, len(names), has_quotes)
    except pa.ArrowInvalid as error:
        if (padded_notes := _with_padded_notes(data, layout)) is not None:
            return read_body(padded_notes, layout, first_line, start)
        _check_quotes(data[start:], separator, first_line)
        _check_widths(data[start:], layout, first_line)
        raise PriorlyError(str(error)) from None
    has_breaks = has_quotes and any(pc.any(pc.match_substring(c, "\n")).as_py() for c in columns)
    has_escapes = has_quotes and data.find(b'\\"', start) >= 0
    if has_breaks or has_escapes or data.count(b'"', data.rfind(b"\n") + 1) % 2:
        _check_quotes(data[start:], separator, first_line)
    check_shape(len(columns[0]), len(names))

    def place(row: int) -> str:
        rows = _rows(data[start:], separator, first_line, keep_blank)
        return f"line {next(itertools.islice(rows, row, None))[0]}"

    return Cells(names, columns if keep_blank else _without_blank_rows(columns), place, separator)


def _with_padded_notes(data: bytes, layout: Layout) -> bytes | None:
    """Last lines with no separator are notes, and not rows cut short, if a total is above them."""
    mark = layout.separator.encode()
    if len(layout.names) < 2 or mark not in data:
        return None
    start, end = data.rfind(b"\n", 0, data.rfind(mark)) + 1, data.find(b"\n", data.rfind(mark))
    last, notes = fold(data[start:end].decode()), data[end:].rstrip()
    if end < 0 or not notes or not re.search(rf"\b({TOTAL})\b", last):
        return None
    padding = mark * (len(layout.names) - 1) + b"\n"
    return data[:end] + b"\n" + notes[1:].replace(b"\n", padding) + padding


def _parse(data: Any, separator: str, width: int, has_quotes: bool) -> list[Any]:
    """Every column as text."""
    if not re.search(rb"\S", data):
        return [pa.array([], pa.string())] * width

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.replace(separator, "").strip() else "skip"

    keys = [str(at) for at in range(width)]
    # A row must fit in a block.
    block = max(_BLOCK_BYTES, 64 * width)
    return arrow.read_csv(
        pa.BufferReader(data),
        arrow.ReadOptions(column_names=keys, block_size=block, use_threads=len(data) > block),
        arrow.ParseOptions(
            delimiter=separator,
            newlines_in_values=has_quotes,
            ignore_empty_lines=width > 1,
            invalid_row_handler=skip_if_blank,
        ),
        arrow.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
    ).columns


def _without_blank_rows(columns: list[Any]) -> list[Any]:
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""), bool)
        if not blank.any():
            return columns
    return [column.filter(~blank) for column in columns]


def _rows(data: bytes, separator: str, first_line: int, keep_blank: bool = False) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8")
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), first_line
    for cells in reader:
        if keep_blank or not is_blank(cells):
            yield line, cells
        line = first_line + reader.line_num


def _start_of_cell(separator: str) -> str:
    return rf"(?<![^{re.escape(separator)}\n])"


def _check_quotes(data: bytes, separator: str, first_line: int) -> None:
    """A real cell of several lines ends at its closing quote; a stray quote joins rows."""
    end_of_cell = re.compile(rf" *({re.escape(separator)}|\n|$)".encode())
    for cell in re.finditer(f"{_start_of_cell(separator)} *{_QUOTED}".encode(), data):
        breaks = cell[1].count(b"\n")
        is_escaped = b'\\"' in cell[0]
        if cell[2] and (not (breaks or is_escaped) or end_of_cell.match(data, cell.end())):
            continue
        line = first_line + data.count(b"\n", 0, cell.start())
        if is_escaped:
            raise PriorlyError(
                f'line {line} has \\" for a quote inside a cell; write "" for it, '
                'as R does with qmethod = "double"'
            )
        if not cell[2]:
            raise PriorlyError(f"a quote that opens in the row on line {line} is never closed")
        raise PriorlyError(
            f"a stray quote would join lines {line} to {line + breaks} into one row; "
            "put the whole cell in quotes and double the quotes inside it"
        )


def _check_widths(data: bytes, layout: Layout, first_line: int) -> None:
    separator, names, header_line = layout
    for line, cells in _rows(data, separator, first_line):
        if len(cells) != len(names):
            way_out = f"put text that holds {separator!r} in quotes"
            raise PriorlyError(
                f"line {line} has {len(cells)} cells, but the header on line {header_line} has "
                f"{len(names)}; "
                + (way_out if len(cells) > len(names) else "complete the line or delete it")
            )
