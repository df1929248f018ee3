"""What commands share: the options that they all have, and how a fit is printed."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from priorly.errors import PriorlyError

DONE, BAD_INPUT, FAILED_CHECK = 0, 2, 3

Json = Annotated[bool, Parameter(help="Print JSON instead of text.", show_default=False)]
Plot = Annotated[Path | None, Parameter(help="Write a picture here (.png, .svg or .pdf).")]
Seed = Annotated[int | None, Parameter(help="Seed for a repeatable result.")]

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def one_line(error: Exception) -> str:
    return "".join(c if c.isprintable() else " " for c in " ".join(str(error).split()))


def check_outputs(inputs: list[Path], **outputs: Path | None) -> None:
    """Refuse, before any work is done, a file that cannot or must not be written."""
    taken = list(inputs)
    for option, path in outputs.items():
        if path is None:
            continue
        if any(_same_file(path, other) for other in taken):
            raise PriorlyError(f"--{option} would overwrite {path}, which this command also uses")
        if path.is_dir() or not path.parent.is_dir():
            cause = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
            raise PriorlyError(f"cannot write {path}: {cause}")
        if option == "plot" and path.suffix.lower() not in _PICTURE_SUFFIXES:
            raise PriorlyError(f"--plot needs a file that ends in {', '.join(_PICTURE_SUFFIXES)}")
        taken.append(path)


def _same_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def write_plot(subject: Any, path: Path | None) -> None:
    if path is not None:
        try:
            subject.plot().savefig(path)
        except OSError as error:
            raise PriorlyError(f"cannot write {path}: {error.strerror}") from None


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    """With NumPy's types as Python's, and null for the numbers that JSON lacks."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_fit(model: Any, as_json: bool, **facts: Any) -> int:
    """Print a fit, with `facts` in its JSON form, and give the exit status."""
    diagnostics = model.diagnostics()
    if as_json:
        summary = model.summary().to_dict("index")
        print_json({"summary": summary, "diagnostics": diagnostics.as_dict(), **facts})
    else:
        print(model.describe(most=10**9))
    return DONE if diagnostics.ok else FAILED_CHECK
