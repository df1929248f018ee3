"""A streamed fit's statistics on disk, so that a fit that was stopped goes on where it was.

A fit is a fixed sequence of passes, so to resume is to run it again and read back each pass that
it had finished. Entries are named by a digest of the data, the model's arguments and the pass.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from priorly.errors import PriorlyError
from priorly.io.saving.codec import load_value, save_value
from priorly.io.saving.records import STATISTICS
from priorly.io.saving.schema import Fields, Record
from priorly.protocols import Saveable

Kind = TypeVar("Kind", bound=type)

STATISTIC_RECORDS = [STATISTICS]
_OPEN: ContextVar[tuple[Path, list["Journal"]] | None] = ContextVar("checkpoint", default=None)


def statistic(name: str, fields: Fields) -> Callable[[Kind], Kind]:
    """Declare how a class that a pass may answer with is saved, as `Record` does."""

    def declare(kind: Kind) -> Kind:
        STATISTIC_RECORDS.append(Record(f"statistic {name}", kind, fields))
        return kind

    return declare


@contextlib.contextmanager
def checkpoint(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Within this context, fits to Dask data or scanned files keep their progress in `folder`.

    Run the same code again to resume. The progress is deleted once the context ends without error.

    Args:
        folder: Where the progress is kept.

    Examples:
        >>> table = pr.scan_table("examples/data/penguins.csv")
        >>> with pr.checkpoint("progress"):
        ...     fit = pr.Regression("body_mass_g ~ sex").fit(table)
        >>> fit.n_rows_
        333
    """
    path, journals = Path(folder), list[Journal]()
    made = not path.is_dir()
    try:
        path.mkdir(exist_ok=True)
    except OSError as error:
        raise PriorlyError(f"cannot make the folder {path}: {error.strerror}") from None
    token = _OPEN.set((path, journals))
    try:
        yield
    finally:
        _OPEN.reset(token)
    for entry in [entry for journal in journals for entry in journal.entries()]:
        entry.unlink(missing_ok=True)
    if made or journals:
        with contextlib.suppress(OSError):
            path.rmdir()


class Journal:
    """Of one fit. Outside `checkpoint`, or without a model, it keeps nothing."""

    def __init__(self, model: Saveable | None = None, data_token: str = "") -> None:
        self._passes = 0
        opened = None if model is None else _OPEN.get()
        self.active = opened is not None
        if opened is not None and model is not None:
            from dask.base import tokenize

            from priorly import __version__

            self._folder, self._kind = opened[0], type(model)
            self._fit = tokenize(__version__, self._kind.__name__, model.get_params(), data_token)
            opened[1].append(self)

    def entries(self) -> list[Path]:
        return list(self._folder.glob(f"{self._fit}-*.pass"))

    def _path(self, key: str) -> Path:
        return self._folder / f"{self._fit}-{key}.pass"

    def next_pass(self, label: str, at: Any) -> str:
        self._passes += 1
        where = b"" if at is None or not self.active else np.asarray(at).tobytes()
        return f"{self._passes}-{hashlib.sha256(label.encode() + where).hexdigest()[:16]}"

    def has(self, key: str) -> bool:
        return self.active and self._path(key).exists()

    def get(self, key: str) -> Any:
        return load_value(self._path(key), self._kind, STATISTIC_RECORDS)

    def put(self, key: str, value: Any) -> Any:
        if self.active:
            save_value(value, self._path(key), self._kind, STATISTIC_RECORDS)
        return value

    def once(self, key: str, compute: Callable[[], Any]) -> Any:
        return self.get(key) if self.has(key) else self.put(key, compute())

    def drop(self, keys: Iterable[str]) -> None:
        for key in keys if self.active else ():
            self._path(key).unlink(missing_ok=True)
