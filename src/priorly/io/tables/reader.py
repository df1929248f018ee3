"""The one table reader."""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd
import pyarrow as pa

from priorly.errors import PriorlyError, unknown
from priorly.io.tables import cells
from priorly.io.tables.dates import ORDERS
from priorly.io.tables.grid import Cells
from priorly.io.tables.labels import fold
from priorly.io.tables.sources import read_cells
from priorly.progress import notice

_MANY_ROWS = 50_000
_MOST_SPELLINGS = 10_000
_KINDS = {"b": "truths", "M": "dates"} | dict.fromkeys("iuf", "numbers")
_TOTALS = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt|totale")


def read_table(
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
) -> pd.DataFrame:
    """Read CSV, TSV, Excel, Parquet or JSON Lines, gzipped or not, as people really save them.

    What is ambiguous raises an error that names the column, the line and the argument to give.

    Args:
        source: A path, a glob, a folder of files, an open file, or `"-"` for standard input.
        columns: The columns to read. No other can then cause an error.
        text: Columns to keep as typed.
        missing: More spellings of a missing value, such as `"?"` or `"-999"`.
        decimal: The decimal mark, `"."` or `","`.
        dates: The order in a date such as 01/02/2024: `"dmy"`, `"mdy"` or `"ymd"`.
        ignore_case: Give labels that differ only in letter case their commonest spelling.
        sheet: The sheet of a workbook; by default the first that holds anything.
        separator: The character between cells.
        encoding: For text that is not UTF-8, UTF-16 or Windows-1252.

    Returns:
        A pandas table.

    Examples:
        >>> pr.read_table("examples/data/penguins.csv").shape
        (344, 8)
    """
    with with_python_names():
        file = TableFile(
            source, sheet, separator, encoding, keep_text=bool(text or missing or decimal)
        )
        return file.frame(
            None if columns is None else several(columns),
            text=text, missing=missing, decimal=decimal, dates=dates, ignore_case=ignore_case,
        )  # fmt: skip


@contextlib.contextmanager
def with_python_names() -> Iterator[None]:
    """Messages name the command line's options, which are these arguments."""
    try:
        yield
    except PriorlyError as error:
        options = "text|missing|decimal|dates|ignore-case|sheet|encoding"
        message = re.sub(r"--decimal \. or --decimal ,", 'decimal="." or decimal=","', str(error))
        message = re.sub(rf"--({options})\b", lambda m: f"{m[1].replace('-', '_')}=", message)
        raise PriorlyError(message) from None


def several(values: Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else [str(value) for value in values]


def _name_key(name: str) -> str:
    return fold(name.replace("_", " "))


class TableFile:
    """A file that has been read, but whose columns have no types yet."""

    def __init__(
        self,
        source: Any,
        sheet: str | None = None,
        separator: str | None = None,
        encoding: str | None = None,
        keep_text: bool = False,
    ) -> None:
        name = "the file" if hasattr(source, "read") else str(source)
        name = "standard input" if name == "-" else name
        try:
            found = read_cells(source, sheet, separator, encoding, keep_text)
        except PriorlyError as error:
            raise PriorlyError(f"cannot read {name}: {error}") from None
        self._take(found, name, "whole")

    @classmethod
    def of_cells(cls, found: Cells, name: str, part: str) -> "TableFile":
        """`part` says whether they are the "whole" file, an "inner" piece of it, or the "last"."""
        file = cls.__new__(cls)
        file._take(found, name, part)
        return file

    def _take(self, found: Cells, file_name: str, part: str) -> None:
        self.name, self._cells = file_name, found
        if part != "inner":
            self._drop_totals(part == "whole")
        self._columns: dict[str, list[Any]] = {}
        self._stored: dict[str, str] = {}
        for at, (stored, column) in enumerate(zip(*self._cells[:2], strict=True), 1):
            name = " ".join(unicodedata.normalize("NFC", stored).split())
            self._stored[name or f"column {at}"] = stored
            if name or any(
                text.strip() for text in column.cast(pa.string()).unique().drop_null().to_pylist()
            ):
                self._columns.setdefault(name or f"column {at}", []).append(column)
        self.names = list(self._columns)
        self.n_rows = len(self._cells.columns[0]) if self._cells.columns else 0

    def _drop_totals(self, whole: bool) -> None:
        """A last row that is called a total, and does hold the sum of a column, is no observation."""
        columns = self._cells.columns
        if not columns or len(columns[0]) < (3 if whole else 1):
            return
        if not any(_TOTALS.fullmatch(fold(str(column[-1].as_py()))) for column in columns):
            return
        if not whole:
            place = f"{self.name}, {self.place(len(columns[0]) - 1)}"
            raise PriorlyError(f"{place}: the last row seems to hold totals; delete or rename it")
        rules = cells.Rules(self._cells.separator, self._proven_marks, None, None, (), False, True)
        for column in columns:
            with contextlib.suppress(cells.AmbiguityError):
                values = pd.Series(
                    cells.typed(column, rules) if _is_text(column) else column.to_pandas()
                )
                if values.dtype.kind in "if" and abs(
                    values[:-1].sum() - values.iloc[-1]
                ) < 1e-3 * abs(values.iloc[-1]):
                    notice(f"{self.name}, {self.place(len(values) - 1)}: left out a row of totals")
                    self._cells = self._cells._replace(columns=[c[:-1] for c in columns])
                    return

    def find(self, name: str) -> str | None:
        """The file's own spelling of a column's name, which may differ in case or spacing."""
        if name in self._columns:
            return name
        alike = [own for own in self.names if _name_key(own) == _name_key(name)]
        return alike[0] if len(alike) == 1 else None

    def _require(self, name: str) -> str:
        if (own := self.find(name)) is None:
            raise unknown("column", name, self.names)
        return own

    def stored_name(self, name: str) -> str:
        return self._stored[self._require(name)]

    def likeness(self, frame: pd.DataFrame) -> dict[str, dict[str, Any]]:
        """For each column of this file's `frame`, the rules under which later rows get its type."""
        marks, found = self._proven_marks(), dict[str, dict[str, Any]]()
        # What was read with a point for want of proof must not be read otherwise later.
        marks = marks or ({"."} if self._cells.separator != ";" else marks)
        decimal = marks.pop() if len(marks) == 1 else None
        for name, values in frame.items():
            if values.notna().any():
                kind = _KINDS.get(values.dtype.kind, "labels")
                found[name] = {"kind": kind, "decimal": decimal}
                if kind == "labels":
                    common = values.value_counts().index[:_MOST_SPELLINGS]
                    found[name]["spellings"] = {fold(x): x for x in common if isinstance(x, str)}
        return found

    def place(self, row: int) -> str:
        """Where a row is in the file, for a message."""
        return self._cells.place(row)

    def as_typed(self) -> pd.DataFrame:
        """Every column as the file has it."""
        pairs = [(name, c) for name, columns in self._columns.items() for c in columns]
        frame = pd.DataFrame({at: column.to_pandas() for at, (_, column) in enumerate(pairs)})
        return frame.set_axis([name for name, _ in pairs], axis=1)

    def frame(
        self,
        columns: Iterable[str] | None = None,
        *,
        rest: bool = False,
        text: Collection[str] = (),
        missing: Collection[str] = (),
        decimal: str | None = None,
        dates: str | None = None,
        ignore_case: bool = False,
        lenient: bool = False,
        like: dict[str, dict[str, Any]] | None = None,
    ) -> pd.DataFrame:
        """The `columns` under the names given here, and with `rest` all the others after them.

        `like` is the `likeness` of an earlier piece of the same table.
        """
        if decimal not in (None, ".", ","):
            raise unknown("decimal mark", decimal, ".,")
        if dates not in (None, *ORDERS):
            raise unknown("order of dates", dates, ORDERS)
        chosen = {name: self._require(name) for name in columns or ()}
        if rest or columns is None:
            taken = set(chosen.values())
            chosen |= {name: name for name in self.names if name not in taken}
        texts = {self._require(name) for name in several(text)}
        marks = functools.cache(self._proven_marks)
        rules = cells.Rules(
            self._cells.separator, marks, decimal, dates, several(missing), ignore_case, lenient
        )

        def typed(name: str) -> Any:
            own = rules._replace(**(like or {}).get(name, {}))
            own = own._replace(decimal=decimal or own.decimal)
            return self._typed(chosen[name], own, chosen[name] in texts)

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            each: Any = pool.map if self.n_rows > _MANY_ROWS and like is None else map
            values = dict(zip(chosen, each(typed, chosen), strict=True))
        return pd.DataFrame(values, pd.RangeIndex(self.n_rows), copy=False)

    def _typed(self, name: str, rules: cells.Rules, as_text: bool) -> Any:
        column, *others = self._columns[name]
        if others:
            raise PriorlyError(f"{self.name} has more than one column named {name!r}; rename one")
        if not _is_text(column):
            return column.to_pandas(date_as_object=False)
        try:
            return cells.typed(column, rules, as_text)
        except cells.AmbiguityError as doubt:
            raise PriorlyError(
                f"{self.name}, {self.place(doubt.row)}: column {name!r} has {doubt.fault}; "
                f"{doubt.way_out}"
            ) from None

    def _proven_marks(self) -> set[str]:
        marks: set[str] = set()
        for column in self._cells.columns:
            if _is_text(column):
                marks |= cells.proven_marks(column[:10_000])
            elif pa.types.is_floating(column.type):
                marks.add(".")
        return marks


def _is_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
