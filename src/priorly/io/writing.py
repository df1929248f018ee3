"""Files that appear whole or not at all, and CSV that a spreadsheet cannot run."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from priorly.errors import PriorlyError

# A number may start with a sign, however its digits are grouped, and still be no formula.
_SIGNED_NUMBER = r"^\s*[+-][0-9.,' ]*([eE][+-]?[0-9]+)?$"
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of `path` only once all of it is on the disk."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device holds nothing to protect, and must not be replaced.
            with open(path, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
        try:
            with open(draft, "xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PriorlyError(f"cannot write {path}: {error.strerror or error}") from None


def write_csv(frame: Any, file: IO[bytes], header: bool = True) -> None:
    """A pandas table without its index. Text that would start a formula gets an apostrophe first."""
    import pyarrow as pa
    from pyarrow import csv

    names = _defused(pa.array([str(name) for name in frame.columns], pa.string())).to_pylist()
    columns = []
    for _, series in frame.items():
        plain = series.dtype.kind in "biufM"
        values = pa.array(series if plain else series.astype("string"), from_pandas=True)
        columns.append(values if plain else _defused(values.cast(pa.string())))
    csv.write_csv(pa.table(columns, names), file, csv.WriteOptions(include_header=header))


def _defused(texts: Any) -> Any:
    import pyarrow.compute as pc

    risky = pc.match_substring_regex(texts, _FORMULA)
    if not pc.any(risky).as_py():
        return texts
    risky = pc.and_not(risky, pc.match_substring_regex(texts, _SIGNED_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)
