"""What commands share: the options that they all have, and how a fit is printed."""

import contextlib
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from priorly.errors import PriorlyError
from priorly.io.files import every_file
from priorly.protocols import Plottable, Reportable

DONE, BAD_INPUT, FAILED_CHECK = 0, 2, 3

Json = Annotated[bool, Parameter(help="Print JSON instead of text.", show_default=False)]
Plot = Annotated[Path | None, Parameter(help="Write a picture here (.png, .svg or .pdf).")]
Report = Annotated[Path | None, Parameter(help="Write a page about the fit here (.html).")]
Save = Annotated[Path | None, Parameter(help="Save the model here.")]
Output = Annotated[Path | None, Parameter(help="Write the table of results here, as CSV.")]
Seed = Annotated[int | None, Parameter(help="Seed for a repeatable result.")]

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_NOT_CSV = (".xlsx", ".xls", ".parquet", ".gz", ".json", ".jsonl", ".tsv")


def one_line(error: Exception) -> str:
    return "".join(c if c.isprintable() else " " for c in " ".join(str(error).split()))


def check_outputs(inputs: list[Path], **outputs: Path | None) -> None:
    """Refuse, before any work is done, a file that cannot or must not be written."""
    taken = [path for source in inputs for path in every_file(source)]
    for option, path in outputs.items():
        if path is None:
            continue
        if any(_same_file(path, other) for other in taken):
            raise PriorlyError(f"--{option} would overwrite {path}, which this command also uses")
        if option == "output" and path.suffix.lower() in _NOT_CSV:
            raise PriorlyError(f"--output writes CSV, so it cannot make {path.name}")
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
            raise PriorlyError(f"cannot write {path}: {cause}")
        if option == "plot" and path.suffix.lower() not in _PICTURE_SUFFIXES:
            raise PriorlyError(f"--plot needs a file that ends in {', '.join(_PICTURE_SUFFIXES)}")
        taken.append(path)


def _same_file(a: Path, b: Path) -> bool:
    if str(b) == "-" and a.exists():
        with contextlib.suppress(OSError, ValueError):
            return os.path.samestat(a.stat(), os.fstat(sys.stdin.fileno()))
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def write_plot(
    subject: object, path: Path | None, picture: Callable[[Any], Any] | None = None
) -> None:
    if path is not None:
        from priorly.io.writing import replacing

        if not isinstance(subject, Plottable):
            raise PriorlyError(f"a {type(subject).__name__} has no plot")
        figure = picture(subject) if picture else subject.plot()
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower())


def write_table(table: Any, path: Path | None) -> None:
    """A table, or an iterator of its pieces, as CSV without the index: to a file or else printed."""
    from priorly.io.writing import replacing, write_csv
    from priorly.report.tables import printable

    sys.stdout.flush()
    with contextlib.nullcontext(sys.stdout.buffer) if path is None else replacing(path) as file:
        names: Any = None
        for at, piece in enumerate(table if isinstance(table, Iterator) else [table]):
            names = piece.columns if at == 0 else names
            if not piece.columns.equals(names):
                if set(piece.columns) != set(names):
                    raise PriorlyError("the files differ in their columns")
                piece = piece[names]
            if (sys.stdout if path is None else file).isatty():
                piece = piece.map(lambda x: printable(x) if isinstance(x, str) else x)
                piece = piece.rename(columns=printable)
            write_csv(piece, file, header=at == 0)


def print_tables(tables: dict[str, Any]) -> None:
    """Summary tables, and series of probabilities."""
    from priorly.report.tables import format_summary, notes_of, printable

    for title, table in tables.items():
        print(f"\n{title.capitalize()}")
        if table.ndim > 1 and not any(re.fullmatch(r"q\d+", str(name)) for name in table):
            plain = table.map(lambda x: printable(x) if isinstance(x, str) else x).rename(
                index=printable
            )
            print(plain.to_string(float_format="{:z.2f}".format) if table.size else "none")
        elif table.ndim > 1:
            print(format_summary(table, len(table)), *map(printable, notes_of(table)), sep="\n")
        else:
            print(*(f"P({printable(name)}) = {x:.3f}" for name, x in table.items()), sep="\n")


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    """With NumPy's types as Python's, and null for the numbers that JSON lacks."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def print_fit(model: Reportable, as_json: bool, most: int = 10**9, **facts: Any) -> int:
    """Print a fit, with `facts` in its JSON form, and give the exit status."""
    diagnostics = model.diagnostics()
    if as_json:
        summary = model.summary().to_dict("index")
        print_json({"summary": summary, "diagnostics": diagnostics.as_dict(), **facts})
    else:
        print(model.describe(most))
    return DONE if diagnostics.ok else FAILED_CHECK
