"""From a file of any supported kind to its cells, still as they were typed."""

import bisect
import codecs
import gzip
import io
import itertools
import json
import re
import sys
import zipfile
import zlib
from typing import Any

import pyarrow as pa

from priorly.errors import PriorlyError, listing, unknown
from priorly.io.files import files_of, folder_columns, is_several
from priorly.io.tables.delimited import read_delimited
from priorly.io.tables.grid import Cells, cells_of_rows, check_shape
from priorly.progress import notice

MOST_UNPACKED_BYTES = 2**32
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252"]
# The names under which pandas and Dask store row numbers.
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_ZIP, _OLD_EXCEL, _GZIP = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b"


def read_cells(
    source: Any, sheet: str | None, separator: str | None, encoding: str | None, keep_text: bool
) -> Cells:
    """The kind of file is told from its first bytes, so neither a name nor a pipe can mislead."""
    if is_several(source):
        return _read_several(source, sheet, separator, encoding, keep_text)
    data = read_bytes(source)
    if (kind := kind_of(data)) == "workbook":
        return _read_workbook(data, sheet)
    if sheet is not None:
        raise PriorlyError("it is not a workbook, so it has no sheets")
    if kind == "parquet":
        return read_parquet(pa.BufferReader(data))
    data = as_utf8(data, encoding)
    if kind_of(data) == "json":
        return _read_json_lines(data)
    return read_delimited(data, separator, keep_text)


def kind_of(data: bytes) -> str:
    """From a file's first bytes. "text" has one byte for a line's end; UTF-16 and gzip are "other"."""
    head = data[:4096]
    if head.startswith((_ZIP, _OLD_EXCEL)):
        return "workbook"
    if b"\0" in head or head.startswith(_GZIP):
        return "parquet" if head.startswith(b"PAR1") else "other"
    return "json" if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b'{"', b'{ "')) else "text"


def with_constants(cells: Cells, constants: dict[str, str]) -> Cells:
    """With a column for each of the constants that the file does not hold itself."""
    new = {name: value for name, value in constants.items() if name not in cells.names}
    count = len(cells.columns[0]) if cells.columns else 0
    columns = [*cells.columns, *(pa.repeat(value, count) for value in new.values())]
    return cells._replace(names=[*cells.names, *new], columns=columns)


def _read_several(source: Any, *settings: Any) -> Cells:
    """Files with the same columns, in any order, one below another."""
    paths, files = files_of(source), list[Cells]()
    if not paths:
        raise PriorlyError("it matches no file")
    for path in paths:
        try:
            files.append(with_constants(read_cells(path, *settings), folder_columns(source, path)))
        except PriorlyError as error:
            raise PriorlyError(f"in {path}, {error}") from None
        if odd := set(files[0].names) ^ set(files[-1].names):
            raise PriorlyError(
                f"{paths[0]} and {path} differ in the columns {listing(sorted(odd))}"
            )
        if len(set(files[-1].names)) < len(files[-1].names):
            raise PriorlyError(f"{path} has two columns with one name; rename one")
    stacked = [
        _stack([file.columns[file.names.index(name)] for file in files]) for name in files[0].names
    ]
    starts = [0, *itertools.accumulate(len(file.columns[0]) for file in files)]

    def place(row: int) -> str:
        at = bisect.bisect_right(starts, row) - 1
        return f"{files[at].place(row - starts[at])} of {paths[at]}"

    return Cells(files[0].names, stacked, place, files[0].separator)


def _stack(columns: list[Any]) -> Any:
    try:
        tables = [pa.table({"x": column}) for column in columns]
        return pa.concat_tables(tables, promote_options="permissive")["x"]
    except pa.ArrowException:
        return _stack([column.cast(pa.string()) for column in columns])


def read_bytes(source: Any) -> bytes:
    try:
        if hasattr(source, "read"):
            data = source.read()
            data = data.encode() if isinstance(data, str) else data
        elif str(source) == "-":
            data = sys.stdin.buffer.read()
        else:
            with open(source, "rb") as file:
                data = file.read()
        if not data.startswith(_GZIP):
            return data
        # Measured first, so that a small file cannot fill the memory before it is refused.
        with gzip.open(io.BytesIO(data)) as packed:
            if len(data) * 1032 > MOST_UNPACKED_BYTES:
                _check_unpacked(packed.seek(MOST_UNPACKED_BYTES + 1))
                packed.seek(0)
            return packed.read()
    except (OSError, EOFError, zlib.error) as error:
        raise PriorlyError(getattr(error, "strerror", None) or str(error)) from None


def _check_unpacked(size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise PriorlyError(f"it unpacks to more than {MOST_UNPACKED_BYTES:,} bytes")


def as_utf8(data: bytes, encoding: str | None) -> bytes:
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff").encode()
        except (LookupError, UnicodeError) as error:
            raise PriorlyError(f"it is not {encoding} text: {error}") from None
    # The detector can take valid UTF-8 with few accents for Windows text, and is slow on a large file.
    if b"\0" not in data[:4096] and (
        data.isascii() or data.decode(errors="ignore").encode() == data
    ):
        return data.removeprefix(codecs.BOM_UTF8)
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise PriorlyError(
            "it is not UTF-8, UTF-16 or Western Windows text; name its encoding, such as "
            "cp1251, with --encoding"
        )
    return str(match).removeprefix("\ufeff").encode()


def read_parquet(
    source: Any, groups: Any = None, columns: list[str] | None = None, skipped: int = 0
) -> Cells:
    """All of it, or some row `groups`, which follow `skipped` rows."""
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(source)
        if groups is None:
            check_shape(file.metadata.num_rows, file.metadata.num_columns)
            table = file.read()
        else:
            names = file.schema_arrow.names
            own = None if columns is None else [name for name in names if name in columns]
            # Dask already has a task on each core.
            table = file.read_row_groups(groups, own or None, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise PriorlyError(f"it is not a whole Parquet file: {error}") from None
    table = table.drop_columns([name for name in table.column_names if _INDEX.fullmatch(name)])
    return Cells(table.column_names, table.columns, lambda row: f"row {skipped + row + 1}")


def _read_workbook(data: bytes, name: str | None) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if data.startswith(_ZIP):
            _check_unpacked(sum(m.file_size for m in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if name is not None and name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        names = book.sheet_names if name is None else [name]
        sheets = (book.get_sheet_by_name(own, load_merged_cells=False) for own in names)
        sheet = next((sheet for sheet in sheets if sheet.height), None)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise PriorlyError(f"it is not a whole Excel workbook: {error}") from None
    if sheet is None or sheet.start is None:
        raise PriorlyError("it is empty")
    if name is None and len(book.sheet_names) > 1:
        notice(f"reading the sheet {sheet.name!r}; --sheet chooses another")
    rows = ([_cell_text(cell) for cell in row] for row in sheet.to_python())
    return cells_of_rows(list(enumerate(rows, sheet.start[0] + 1)), unit="row")


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if cell is None else str(cell)


def _read_json_lines(data: bytes) -> Cells:
    records, lines = [], []
    names: dict[str, Any] = {}
    decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
    for number, line in enumerate(data.splitlines(), 1):
        if not line.strip():
            continue
        try:
            record = decode(line.decode())
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise PriorlyError(f"line {number} is not one JSON object, as JSON Lines needs")
        records.append(record)
        lines.append(number)
        names |= record
        check_shape(len(records), len(names))
    try:
        columns = [pa.array([_cell_text(r.get(n)) for r in records], pa.string()) for n in names]
    except UnicodeError as error:
        raise PriorlyError(f"it holds text that is not Unicode: {error}") from None
    return Cells(list(names), columns, lambda row: f"line {lines[row]}")
