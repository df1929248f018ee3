"""From a file of any supported kind to its cells, still as they were typed."""

import bisect
import gzip
import io
import itertools
import json
import re
import sys
import zipfile
import zlib
from typing import Any

import numpy as np
import pyarrow as pa

from priorly.errors import PriorlyError, listing, unknown
from priorly.io.files import files_of, folder_columns, is_several
from priorly.io.tables.containers import arrow_columns
from priorly.io.tables.delimited import read_delimited
from priorly.io.tables.grid import SAMPLE_ROWS, Cells, check_header, check_shape, find_header
from priorly.io.tables.totals import summary_rows
from priorly.progress import notice

MOST_UNPACKED_BYTES = 2**32
_HEAD_BYTES = 4096
_MOST_NOTICES = 8
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# The names under which pandas and Dask store an index that has no name.
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_JSON = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"')
_ZIP, _OLD_EXCEL, _GZIP = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b"


def read_cells(
    source: Any, sheet: str | None, separator: str | None, encoding: str | None
) -> Cells:
    """A file, a glob or a folder, without any rows of totals."""
    if is_several(source):
        return _read_several(source, sheet, separator, encoding)
    cells = _read_file(source, sheet, separator, encoding)
    if not (rows := summary_rows(cells)):
        return cells
    for row in rows[:_MOST_NOTICES]:
        notice(
            f"{name_of(source)}, {cells.place(row)}: left out a row of totals, averages or notes"
        )
    if len(rows) > _MOST_NOTICES:
        notice(f"{name_of(source)}: left out {len(rows) - _MOST_NOTICES:,} more such rows")
    kept = np.delete(np.arange(cells.n_rows), rows)
    columns = [column.take(kept) for column in cells.columns]
    return cells._replace(columns=columns, place=lambda row: cells.place(int(kept[row])))


def name_of(source: Any) -> str:
    name = "the file" if hasattr(source, "read") else str(source)
    return "standard input" if name == "-" else name


def _read_file(
    source: Any, sheet: str | None, separator: str | None, encoding: str | None
) -> Cells:
    """The kind of file is told from its first bytes, so neither a name nor a pipe can mislead."""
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
    return read_delimited(data, separator)


def kind_of(data: bytes) -> str:
    """From a file's first bytes. "text" has one byte for a line's end; UTF-16 and gzip are "other"."""
    head = data[:_HEAD_BYTES]
    if head.startswith((_ZIP, _OLD_EXCEL)):
        return "workbook"
    if b"\0" in head or head.startswith(_GZIP):
        return "parquet" if head.startswith(b"PAR1") else "other"
    return "json" if _JSON.match(head) else "text"


def with_constants(cells: Cells, constants: dict[str, str]) -> Cells:
    """With a column for each of the constants that the file does not hold itself."""
    new = {name: value for name, value in constants.items() if name not in cells.names}
    columns = [*cells.columns, *(pa.repeat(value, cells.n_rows) for value in new.values())]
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
    stacked, declared, stored = [], [], {}
    for name in files[0].names:
        parts = [file.columns[file.names.index(name)] for file in files]
        if all(name in file.declared for file in files):
            declared.append(name)
        elif any(name in file.declared or name in file.stored for file in files):
            stored[name] = {text for file in files for text in _stored_decimals(file, name)}
        stacked.append(
            _stack(name, parts if name in declared else [x.cast("string") for x in parts])
        )
    starts = [0, *itertools.accumulate(file.n_rows for file in files)]

    def place(row: int) -> str:
        at = bisect.bisect_right(starts, row) - 1
        return f"{files[at].place(row - starts[at])} of {paths[at]}"

    return Cells(files[0].names, stacked, place, files[0].separator, set(declared), stored)


def _stored_decimals(file: Cells, name: str) -> Any:
    column = file.columns[file.names.index(name)]
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return column.drop_null().cast("string").to_pylist()
    return file.stored.get(name, ())


def _stack(name: str, columns: list[Any]) -> Any:
    try:
        tables = [pa.table({name: column}) for column in columns]
        return pa.concat_tables(tables, promote_options="permissive")[name]
    except pa.ArrowException:
        kinds = listing(dict.fromkeys(str(column.type) for column in columns))
        raise PriorlyError(f"its files give the column {name!r} the types {kinds}") from None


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
    """Text as UTF-8, with no byte order mark and with LF at the end of each line."""
    # ASCII is UTF-8 already, and chardet would add 60 ms to every command's start.
    if encoding or not data.isascii() or b"\0" in data[:_HEAD_BYTES]:
        data = _decode(data, encoding).removeprefix("\ufeff").encode()
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _decode(data: bytes, encoding: str | None) -> str:
    from chardet import detect

    encoding = (
        encoding or detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"]
    )
    try:
        return data.decode(encoding or "utf-8")
    except (LookupError, UnicodeError) as error:
        raise PriorlyError(
            f"it is not {encoding or 'plain'} text ({error}); name its encoding with --encoding"
        ) from None


def read_parquet(
    source: Any, groups: Any = None, wanted: list[str] | None = None, skipped: int = 0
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
            own = None if wanted is None else [n for n in names if _INDEX.sub("index", n) in wanted]
            # Dask already has a task on each core.
            table = file.read_row_groups(groups, own or None, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise PriorlyError(f"it is not a whole Parquet file: {error}") from None
    names, columns = [], []
    for name, column in zip(table.column_names, arrow_columns(table), strict=True):
        if not _INDEX.fullmatch(name) or pa.types.is_temporal(column.type):
            names.append(_INDEX.sub("index", name))
            columns.append(column)
    return Cells(names, columns, lambda row: f"row {skipped + row + 1}", declared=set(names))


def _read_workbook(data: bytes, name: str | None) -> Cells:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if data.startswith(_ZIP):
            _check_unpacked(sum(m.file_size for m in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if name is not None and name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        listed = sorted(book.sheets_metadata, key=lambda x: x.visible != SheetVisibleEnum.Visible)
        names = [own.name for own in listed] if name is None else [name]
        sheets = (book.get_sheet_by_name(own, load_merged_cells=False) for own in names)
        sheet = next((sheet for sheet in sheets if sheet.height), None)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise PriorlyError(f"it is not a whole Excel workbook: {error}") from None
    if sheet is None or sheet.start is None:
        raise PriorlyError("it is empty")
    if name is None and len(book.sheet_names) > 1:
        notice(f"reading the sheet {sheet.name!r}; --sheet chooses another")
    return _cells_of_sheet(sheet.to_python(), sheet.start[0] + 1)


def _cells_of_sheet(rows: list[list[Any]], first_row: int) -> Cells:
    filled = [at for at, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    head = [[_cell_text(cell) for cell in rows[at]] for at in filled[:SAMPLE_ROWS]]
    header = find_header(head)
    names = head[header]
    check_header(names, head[header + 1 :], f"row {first_row + filled[header]}")
    # In a table of one column, an empty row is a missing value.
    body = filled[header + 1 :] if len(names) > 1 else range(filled[header] + 1, filled[-1] + 1)
    check_shape(len(body), len(names))
    columns = [[rows[at][column] for at in body] for column in range(len(names))]
    return _cells_of_values(names, columns, lambda row: f"row {first_row + body[row]}")


def _cells_of_values(names: list[str], columns: list[list[Any]], place: Any) -> Cells:
    """Where each cell has its own type, a column may mix numbers with text such as `n/a` or `1,5`."""
    stored = {
        name: {_cell_text(cell) for cell in column if isinstance(cell, float)}
        for name, column in zip(names, columns, strict=True)
    }
    try:
        texts = [pa.array(map(_cell_text, column), pa.string()) for column in columns]
    except UnicodeError as error:
        raise PriorlyError(f"it holds text that is not Unicode: {error}") from None
    return Cells(names, texts, place, stored=stored)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if cell is None else str(cell)


def _read_json_lines(data: bytes) -> Cells:
    records, lines = [], []
    names: dict[str, Any] = {}
    decode = json.JSONDecoder(parse_int=str, parse_constant=str).decode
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
    columns = [[record.get(name) for record in records] for name in names]
    return _cells_of_values(list(names), columns, lambda row: f"line {lines[row]}")
