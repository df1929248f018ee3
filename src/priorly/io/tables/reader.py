"""The one table reader."""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from priorly.errors import PriorlyError, unknown
from priorly.io.tables import cells, numbers
from priorly.io.tables.containers import from_arrow
from priorly.io.tables.dates import ORDERS
from priorly.io.tables.grid import Cells
from priorly.io.tables.labels import fold
from priorly.io.tables.missing import MISSING_KEY, without_values
from priorly.io.tables.sources import name_of, read_cells

_MANY_ROWS = 50_000
_MOST_SPELLINGS = 10_000
_KINDS = {"b": "booleans", "M": "dates"} | dict.fromkeys("iuf", "numbers")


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
        file = TableFile.open(source, sheet, separator, encoding)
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
        options = "text|missing|decimal|dates|ignore-case|sheet|separator|encoding"
        message = re.sub(r"--decimal \. or --decimal ,", 'decimal="." or decimal=","', str(error))
        message = re.sub(rf"--({options})\b", lambda m: f"{m[1].replace('-', '_')}=", message)
        raise PriorlyError(message) from None


def several(values: Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else [str(value) for value in values]


def _name_key(name: str) -> str:
    return fold(name.replace("_", " "))


class TableFile:
    """A file that has been read, but whose columns have no types yet."""

    def __init__(self, found: Cells, name: str) -> None:
        self.name, self.n_rows, self.place, self._cells = name, found.n_rows, found.place, found
        self._positions: dict[str, list[int]] = {}
        for at, stored in enumerate(found.names):
            own = " ".join(unicodedata.normalize("NFC", stored).split())
            if own or numbers.matches(found.columns[at].cast(pa.string()), r"\S").any():
                self._positions.setdefault(own or f"column {at + 1}", []).append(at)
        self.names = list(self._positions)

    @classmethod
    def open(
        cls,
        source: Any,
        sheet: str | None = None,
        separator: str | None = None,
        encoding: str | None = None,
    ) -> "TableFile":
        try:
            return cls(read_cells(source, sheet, separator, encoding), name_of(source))
        except PriorlyError as error:
            raise PriorlyError(f"cannot read {name_of(source)}: {error}") from None

    def find(self, name: str) -> str | None:
        """The file's own spelling of a column's name, which may differ in case or spacing."""
        if name in self._positions:
            return name
        alike = [own for own in self.names if _name_key(own) == _name_key(name)]
        return alike[0] if len(alike) == 1 else None

    def _require(self, name: str) -> str:
        if (own := self.find(name)) is None:
            raise unknown("column", name, self.names)
        return own

    def stored_name(self, name: str) -> str:
        return self._cells.names[self._positions[self._require(name)][0]]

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

    def as_typed(self) -> pd.DataFrame:
        """Every column as the file has it."""
        names = {at: name for name, own in self._positions.items() for at in own}
        frame = pd.DataFrame({at: from_arrow(self._cells.columns[at]) for at in names})
        return frame.set_axis(list(names.values()), axis=1)

    def frame(
        self,
        columns: Iterable[str] | None = None,
        *,
        rest: bool = False,
        roles: Mapping[str, str] = {},
        text: Collection[str] = (),
        missing: Collection[str] = (),
        decimal: str | None = None,
        dates: str | None = None,
        ignore_case: bool = False,
        lenient: bool = False,
        like: dict[str, dict[str, Any]] | None = None,
    ) -> pd.DataFrame:
        """The `columns` under the names given here, and with `rest` all the others after them.

        `roles` say which columns name things, as in `cells.Rules`.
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
        roles = {self._require(name): role for name, role in roles.items()}
        roles |= {self._require(name): "text" for name in several(text)}
        marks, missing = functools.cache(self._proven_marks), several(missing)
        rules = cells.Rules(
            self._cells.separator, marks, decimal, dates, missing, ignore_case, lenient
        )

        def typed(name: str) -> pd.Series:
            own = rules._replace(role=roles.get(chosen[name]), **(like or {}).get(name, {}))
            values = self._typed(chosen[name], own._replace(decimal=decimal or own.decimal))
            return without_values(values, missing)

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            each: Any = pool.map if self.n_rows > _MANY_ROWS and like is None else map
            values = dict(zip(chosen, each(typed, chosen), strict=True))
        table = pd.DataFrame(values, pd.RangeIndex(self.n_rows), copy=False)
        if missing:
            table.attrs[MISSING_KEY] = missing
        floats = (name for name, own in values.items() if own.dtype.kind == "f")
        if percentages := [name for name in floats if self._has_percentages(chosen[name])]:
            table.attrs[numbers.PERCENT_KEY] = percentages
        return table

    def declares(self, name: str) -> bool:
        """Whether the file itself gives the column's type."""
        return self.stored_name(name) in self._cells.declared

    def _has_percentages(self, name: str) -> bool:
        head = self._cells.columns[self._positions[name][0]][:10_000]
        return not self.declares(name) and bool(pc.any(pc.match_substring(head, "%")).as_py())

    def _typed(self, name: str, rules: cells.Rules) -> pd.Series:
        at, *others = self._positions[name]
        if others:
            raise PriorlyError(f"{self.name} has more than one column named {name!r}; rename one")
        column, stored_name = self._cells.columns[at], self._cells.names[at]
        if stored_name in self._cells.declared:
            if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
                return from_arrow(column)
            rules = rules._replace(role="text" if rules.role == "text" else "declared")
        try:
            return cells.typed(column, rules._replace(stored=self._cells.stored.get(stored_name)))
        except cells.AmbiguityError as doubt:
            raise PriorlyError(
                f"{self.name}, {self.place(doubt.row)}: column {name!r} has {doubt.fault}; "
                f"{doubt.way_out}"
            ) from None

    def _proven_marks(self) -> set[str]:
        """By the text cells alone: a stored number says nothing of how people wrote the others."""
        marks: set[str] = set()
        for name, column in zip(self._cells.names, self._cells.columns, strict=True):
            if name not in self._cells.declared and not self._cells.stored.get(name):
                marks |= numbers.proven_marks(column[:10_000])
        return marks
