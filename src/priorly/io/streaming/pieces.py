"""Large files cut into pieces that can each be read alone: row groups, or runs of whole lines."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from priorly.errors import PriorlyError
from priorly.io.files import files_of, folder_columns
from priorly.io.tables.delimited import Layout, find_layout, read_body, read_delimited
from priorly.io.tables.grid import Cells
from priorly.io.tables.sources import as_utf8, kind_of, read_cells, read_parquet, with_constants
from priorly.io.tables.totals import summary_in_piece

PIECE_BYTES = 2**25
_HEAD_BYTES = 2**20
_LINE_END = re.compile(rb"\r?\n")


@dataclass(frozen=True)
class Piece:
    """A whole file; or the row `groups` of Parquet; or a `span` of the bytes of delimited text,
    which has a `layout`. `skipped` counts the rows or lines that come before."""

    path: Path
    name: str
    constants: dict[str, str] = field(default_factory=dict)
    groups: tuple[int, ...] | None = None
    span: tuple[int, int] | None = None
    layout: Layout | None = None
    skipped: int = 0
    last: bool = True

    def read(self, columns: list[str] | None, settings: dict[str, Any]) -> Cells:
        """`settings` are those of `read_cells`. Parquet reads only the `columns`."""
        if self.groups is not None:
            cells = read_parquet(self.path, self.groups, columns, self.skipped)
        elif self.span is None or self.layout is None:
            cells = read_cells(self.path, **settings)
        else:
            cells = self._lines(settings["encoding"])
            for last, applies in ((False, self.span[0] == 0), (True, self.last)):
                others = self._others(settings["separator"], settings["encoding"])
                if applies and (row := summary_in_piece(cells, others, last)) is not None:
                    place = cells.place(row)
                    raise PriorlyError(
                        f"{place} seems to hold totals or averages; delete or rename it"
                    )
        return with_constants(cells, self.constants)

    def _lines(self, encoding: str | None) -> Cells:
        assert self.span is not None
        assert self.layout is not None
        try:
            with open(self.path, "rb") as file:
                file.seek(self.span[0])
                data = as_utf8(file.read(self.span[1] - self.span[0]), encoding)
        except OSError as error:
            raise PriorlyError(error.strerror) from None
        if self.span[0] == 0:
            return read_delimited(data, self.layout.separator)
        return read_body(data, self.layout, self.skipped + 1)

    def _others(self, separator: str | None, encoding: str | None) -> Iterator[Cells]:
        for piece in cut(self.path, separator, encoding):
            if piece.span != self.span:
                yield piece._lines(encoding)


def cut(source: Any, separator: str | None, encoding: str | None) -> list[Piece]:
    paths, pieces = files_of(source), list[Piece]()
    if not paths:
        raise PriorlyError(f"cannot read {source}: it matches no file")
    for path in paths:
        whole = Piece(path.absolute(), str(path), folder_columns(source, path))
        try:
            if not path.is_file():
                raise PriorlyError("a stream needs a file that can be read again, and finds none")
            with open(path, "rb") as file:
                head = file.read(_HEAD_BYTES)
                if (kind := kind_of(head)) == "parquet":
                    pieces += _row_groups(whole)
                elif kind == "text" and path.stat().st_size > PIECE_BYTES:
                    text = as_utf8(head[: head.rfind(b"\n") + 1], encoding)
                    pieces += _runs_of_lines(whole, file, text, separator)
                else:
                    pieces.append(whole)
        except (PriorlyError, OSError) as error:
            raise PriorlyError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    return pieces


def _row_groups(whole: Piece) -> Iterator[Piece]:
    from pyarrow import ArrowException, parquet

    try:
        metadata = parquet.read_metadata(whole.path)
    except (ArrowException, OSError) as error:
        raise PriorlyError(f"it is not a whole Parquet file: {error}") from None
    groups, size, start, rows = list[int](), 0, 0, 0
    for at in range(metadata.num_row_groups):
        group = metadata.row_group(at)
        groups.append(at)
        # Encoded values may take far less room than they will in memory.
        size += max(group.total_byte_size, 8 * group.num_rows * group.num_columns)
        rows += group.num_rows
        if size >= PIECE_BYTES and at + 1 < metadata.num_row_groups:
            yield replace(whole, groups=tuple(groups), skipped=start, last=False)
            groups, size, start = [], 0, rows
    yield replace(whole, groups=tuple(groups), skipped=start)


def _runs_of_lines(whole: Piece, file: Any, head: bytes, separator: str | None) -> list[Piece]:
    """Cut where no quote is open, since a cell in quotes may hold line breaks."""
    if not head:
        return [whole]
    layout = find_layout(head, separator)[0]
    pieces, start, lines = [], 0, 0
    size = file.seek(0, io.SEEK_END)
    while file.seek(start) < size:
        block = file.read(PIECE_BYTES) + file.readline()
        length, is_open = len(block), block.count(b'"') % 2
        lines_here = block.count(b"\n")
        if is_open:
            # A quote that stays open for long is a stray one, which the reader will judge.
            ahead = file.read(_HEAD_BYTES)
            if (more := _to_closing_line(ahead)) is not None:
                length, lines_here = length + more, lines_here + ahead.count(b"\n", 0, more)
        span = start, start + length
        pieces.append(replace(whole, span=span, layout=layout, skipped=lines, last=False))
        start, lines = start + length, lines + lines_here
    return [*pieces[:-1], replace(pieces[-1], last=True)]


def _to_closing_line(data: bytes) -> int | None:
    """The bytes up to the first end of a line at which an open quote has closed."""
    quotes, start = 1, 0
    for end in _LINE_END.finditer(data):
        quotes, start = quotes + data.count(b'"', start, end.end()), end.end()
        if quotes % 2 == 0:
            return start
    return None
