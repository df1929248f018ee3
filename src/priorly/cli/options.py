"""The options that commands share, in groups that a command takes as one argument each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from priorly.cli.output import (
    Json,
    Output,
    Plot,
    Report,
    Save,
    Seed,
    check_outputs,
    print_fit,
    print_tables,
    write_plot,
    write_table,
)
from priorly.errors import PriorlyError
from priorly.protocols import TableModel

_HEAD_ROWS = 10_000

Source = Annotated[Path, Parameter(allow_leading_hyphen=True)]
"""A file to read, or `-` for standard input."""


@Parameter(name="*", group="Output")
@dataclass(frozen=True)
class Views:
    """For a command that shows a fit."""

    json: Json = False
    plot: Plot = None
    report: Report = None
    output: Output = None

    def run(
        self,
        inputs: list[Path],
        work: Callable[[], Any],
        table: Callable[[Any], Any] | None = None,
        facts: Callable[[Any], dict[str, Any]] | None = None,
        answers: Callable[[Any], dict[str, Any]] | None = None,
        most: int = 10**9,
        picture: Callable[[Any], Any] | None = None,
    ) -> int:
        """Check the paths, call `work` for a fit, write each file, print, and give the exit status.

        `table(fit)` is what `--output` writes, by default the summary. `facts(fit)` adds to the JSON,
        and `answers(fit)` gives more tables to print, in either form. The text shows at `most` that
        many rows of the summary. `picture(fit)` is what `--plot` draws, by default the fit's plot.
        """
        save = getattr(self, "save", None)
        check_outputs(inputs, save=save, plot=self.plot, report=self.report, output=self.output)
        model = work()
        # Files come first, so that a reader who closes the pipe early does not lose them.
        if save is not None:
            model.save(save)
        if self.output is not None:
            write_table(table(model) if table else model.summary().reset_index(), self.output)
        write_plot(model, self.plot, picture)
        if self.report is not None:
            model.report(self.report)
        tables = answers(model) if answers else {}
        known = model.facts() | (facts(model) if facts else {})
        known |= {name: found.T.to_dict() for name, found in tables.items()}
        if notes := {n: own.attrs["notes"] for n, own in tables.items() if "notes" in own.attrs}:
            known["notes"] = notes
        status = print_fit(model, self.json, most, **known)
        if not self.json:
            print_tables(tables)
        return status


@Parameter(name="*", group="Output")
@dataclass(frozen=True)
class Outputs(Views):
    """For a command that makes a fit."""

    save: Save = None
    seed: Seed = None


def _option(text: str, **settings: Any) -> Parameter:
    return Parameter(help=text, show_default=False, **settings)


@Parameter(name="*", group="Reading the table")
@dataclass(frozen=True)
class Reading:
    """For a command that reads a table: the ways out of whatever is ambiguous in it."""

    text: Annotated[list[str] | None, _option("A column to keep as typed. Repeat it for more.")] = (
        None
    )
    missing: Annotated[
        list[str] | None, _option("Another spelling of a missing value.", allow_leading_hyphen=True)
    ] = None
    decimal: Annotated[str | None, _option("The decimal mark: . or ,")] = None
    dates: Annotated[str | None, _option("The order within dates: dmy, mdy or ymd.")] = None
    ignore_case: Annotated[bool, _option("Join labels that differ only in letter case.")] = False
    sheet: Annotated[str | None, _option("The sheet of a workbook.")] = None
    separator: Annotated[str | None, _option("The character between cells, or tab.")] = None
    encoding: Annotated[str | None, _option("If not UTF-8, UTF-16 or Windows-1252.")] = None

    def read(self, source: Path, columns: Iterable[str] | None = None, **rules: Any) -> Any:
        """Only the columns that are read can stop the command."""
        return self._read(self.open(source), columns, **rules)

    def for_formulas(
        self, source: Path, formulas: Sequence[str], weights: str | None, also: Sequence[str] = ()
    ) -> Any:
        """The columns that some formulas read, each in the way that they use it."""
        from priorly.models.regression.formula.roles import column_roles

        file = self.open(source)
        columns, roles = column_roles(formulas, weights, file)
        return self._read(file, [*columns, *also], roles=roles)

    def _read(self, file: Any, columns: Iterable[str] | None, **rules: Any) -> Any:
        table = self.frame(file, columns, **rules)
        # As categories, which tells a model that the levels are meant as they stand.
        meant = {file.find(name) for name in self.text or ()}
        kinds = {
            name: "category"
            for name in (table.meta if is_streamed(table) else table)
            if file.find(name) in meant
        }
        return changed(table, lambda own: own.astype(kinds), kinds) if kinds else table

    def open(self, source: Path) -> Any:
        return self._opener()(source, self.sheet, self.separator, self.encoding)

    def _opener(self) -> Any:
        from priorly.io.tables.reader import TableFile

        return TableFile.open

    def frame(
        self, file: Any, columns: Iterable[str] | None, text: Iterable[str] = (), **rules: Any
    ) -> Any:
        return file.frame(
            columns,
            text=[*(self.text or ()), *text],
            missing=self.missing or (),
            decimal=self.decimal,
            dates=self.dates,
            ignore_case=self.ignore_case,
            **rules,
        )

    def like_fit(self, model: object) -> "Reading":
        """These options, with the missing values that a fitted model's first table was read with."""
        missing = [*getattr(model, "missing_spellings_", ()), *(self.missing or ())]
        return replace(self, missing=list(dict.fromkeys(missing)))

    def for_model(
        self, file: Any, model: TableModel, learning: bool, also: Iterable[str] = (), **rules: Any
    ) -> Any:
        """The columns that a fitted model reads. What was text in its fit is text here too."""
        from priorly.io.tables.cells import MISSING
        from priorly.io.tables.numbers import PERCENT_KEY

        reading = self.like_fit(model)
        needs = model.input_columns(learning)
        if needs is None:
            return reading.frame(file, None, lenient=not learning, **rules)
        names = [*needs.columns, *(name for name in needs.optional if file.find(name)), *also]
        levels = {
            n: x for n, x in needs.levels.items() if n in names and all(type(v) is str for v in x)
        }
        frame = reading.frame(file, names, levels, lenient=not learning, **rules)
        for name, known in levels.items():
            frame[name] = frame[name].mask(frame[name].isin(set(MISSING).difference(known)))
        for name in getattr(model, "date_columns_", ()):
            if name in frame and frame[name].dtype.kind in "iuf" and frame[name].notna().any():
                raise PriorlyError(
                    f"{file.name}: column {name!r} held dates in the fit, but has numbers here; "
                    "if they are a spreadsheet's day numbers, format them as dates"
                )
        for name in getattr(model, "percent_columns_", ()):
            if name not in frame or name in frame.attrs.get(PERCENT_KEY, ()) or file.declares(name):
                continue
            if frame[name].dtype.kind in "iuf" and (frame[name].abs() >= 1).any():
                raise PriorlyError(
                    f"{file.name}: column {name!r} held percentages in the fit, but has plain "
                    "numbers of 1 or more here; write them with %"
                )
        return frame


def head_of(table: Any) -> Any:
    """A table in memory, or the first rows of one that is streamed."""
    return table.first(lambda own: own[:_HEAD_ROWS], "Starting") if is_streamed(table) else table


def is_streamed(table: Any) -> bool:
    from priorly.io.streaming.partitions import Partitions

    return isinstance(table, Partitions)


def changed(table: Any, function: Callable[[Any], Any], salt: Any) -> Any:
    """`function` of a table, or of each piece of one that is streamed."""
    return table.changed(function, salt) if is_streamed(table) else function(table)


def by_pieces(table: Any, function: Callable[[Any], Any]) -> Any:
    """The same, for `write_table`."""
    return table.each(function, "Writing") if is_streamed(table) else function(table)


VIEWS, OUTPUTS, READING = Views(), Outputs(), Reading()
"""The defaults, for a command's signature."""
