"""Files that appear whole or not at all, and CSV that a spreadsheet cannot run."""

import contextlib
import glob
import os
import shutil
import sys
import time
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
        with _draft_of(target) as file:
            if target.exists():
                shutil.copymode(target, file.name)
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PriorlyError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _draft_of(target: Path) -> Iterator[IO[bytes]]:
    """A hidden file that becomes `target` on success. Its lock tells others that it is in use."""
    prefix = f".{target.name[:40]}."
    for earlier in target.parent.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 12}.part"):
        _remove_if_abandoned(earlier)
    draft = target.with_name(f"{prefix}{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(OSError):
                _lock(file)
            yield file
            if sys.platform == "win32":
                file.close()
            os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _remove_if_abandoned(draft: Path) -> None:
    """A killed process leaves its draft, but the system lets go of its lock."""
    with contextlib.suppress(OSError):
        status = draft.stat()
        # A draft that has only just been made may not be locked yet.
        if status.st_size or time.time() - status.st_mtime > 1:
            with open(draft, "r+b") as file:
                _lock(file)
            draft.unlink()


def _lock(file: IO[bytes]) -> None:
    """Raises OSError if another holds the lock. Windows needs none: it deletes no open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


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
