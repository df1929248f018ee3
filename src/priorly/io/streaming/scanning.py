"""Tables in files that are read a piece at a time, again on every pass."""

import functools
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from priorly.errors import PriorlyError
from priorly.io.streaming.partitions import Located, Partitions
from priorly.io.streaming.pieces import Piece, cut
from priorly.io.tables.reader import TableFile, several, with_python_names


def scan_table(
    source: Any,
    columns: Iterable[str] | None = None,
    *,
    text: Collection[str] = (),
    missing: Collection[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
    ignore_case: bool = False,
    sheet: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> Partitions:
    """Read a table lazily, with the arguments of `read_table`: a file, a glob or a folder that is
    too large for memory.

    The result goes wherever a Dask DataFrame does, and a bad row is reported by file and line.

    Args:
        source: A file, a glob or a folder.

    Returns:
        A lazy table, which goes wherever a Dask DataFrame does.

    Examples:
        >>> table = pr.scan_table("examples/data/penguins.csv")
        >>> pr.Regression("body_mass_g ~ flipper_length_mm").fit(table).n_rows_
        342
    """
    with with_python_names():
        scan = Scan(source, sheet, separator, encoding)
        return scan.frame(
            None if columns is None else several(columns),
            text=text, missing=missing, decimal=decimal, dates=dates, ignore_case=ignore_case,
        )  # fmt: skip


class Scan:
    """What a `TableFile` is to a small file. The first rows settle each column's type for all."""

    def __init__(
        self,
        source: Any,
        sheet: str | None = None,
        separator: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self.name, self._pieces = str(source), cut(source, separator, encoding)
        self._settings = {"sheet": sheet, "separator": separator, "encoding": encoding}
        files = (_open(piece, None, self._settings) for piece in self._pieces)
        first = next((file for file in files if file.n_rows), None)
        if first is None:
            raise PriorlyError(f"{source} has no rows")
        self.first: TableFile = first
        self.names, self.find = first.names, first.find

    def frame(self, columns: Iterable[str] | None = None, **rules: Any) -> Partitions:
        head = self.first.frame(columns, **rules)
        rules = rules | {"rest": False, "like": self.first.likeness(head)}
        typed = functools.partial(TableFile.frame, columns=list(head), **rules)
        own = [self.first.stored_name(name) for name in head]
        return self.each(typed, head[:0], own, sorted(rules.items()))

    def each(
        self,
        read: Callable[[TableFile], Any],
        meta: Any = None,
        columns: list[str] | None = None,
        salt: Any = None,
    ) -> Partitions:
        """What `read` makes of each piece. `salt` goes into the token, as all that `read` holds."""
        from dask import delayed
        from dask.base import tokenize

        reader = delayed(_Reader(read, columns, self._settings), traverse=False)
        load = delayed(_Reader.load)
        pieces = [(load(reader, delayed(piece, traverse=False)),) for piece in self._pieces]
        found = (path.stat() for path in dict.fromkeys(piece.path for piece in self._pieces))
        states = [(state.st_size, state.st_mtime_ns) for state in found]
        token = tokenize(repr(self._pieces), states, columns, self._settings, repr(salt))
        return Partitions(pieces, meta, token)


@dataclass(frozen=True)
class _Reader:
    read: Callable[[TableFile], Any]
    columns: list[str] | None
    settings: dict[str, Any]

    def load(self, piece: Piece) -> Located:
        file = _open(piece, self.columns, self.settings)
        try:
            table = self.read(file) if file.n_rows else pd.DataFrame()
        except PriorlyError as error:
            named = str(error).startswith(file.name)
            raise PriorlyError(str(error) if named else f"{file.name}: {error}") from None
        return Located(table, file.name, file.place)


def _open(piece: Piece, columns: list[str] | None, settings: dict[str, Any]) -> TableFile:
    try:
        cells = piece.read(columns, settings)
    except PriorlyError as error:
        raise PriorlyError(f"cannot read {piece.name}: {error}") from None
    return TableFile(cells, piece.name)
