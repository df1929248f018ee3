"""The files behind a path, a glob or a folder."""

import glob
import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_several(source: Any) -> bool:
    """Whether a source is a folder, or a glob that is not itself a file's name."""
    if not isinstance(source, str | os.PathLike):
        return False
    return os.path.isdir(source) or (not os.path.lexists(source) and glob.has_magic(str(source)))


def files_of(source: Any) -> list[Path]:
    """In sorted order. Names that start with . or _ are bookkeeping, as Spark and Dask write it."""
    if not is_several(source):
        return [Path(source)]
    if not os.path.isdir(source):
        matches = sorted(glob.glob(str(source), recursive=True))
        return list(dict.fromkeys(path for match in matches for path in files_of(match)))
    paths = (path for path in sorted(Path(source).rglob("*")) if path.is_file())
    return [p for p in paths if not any(x[0] in "._" for x in p.relative_to(source).parts)]


def folder_columns(source: Any, path: Path) -> dict[str, str]:
    """The values that folders named like `year=2024` hold for a file, below those that were named."""
    fixed = next((at for at, x in enumerate(Path(source).parts) if glob.has_magic(x)), None)
    folders = path.parts[len(Path(source).parts) if fixed is None else fixed : -1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(name): "" if value == _NO_VALUE else unquote(value) for name, value in pairs}


def total_bytes(source: Any) -> int:
    return sum(path.stat().st_size for path in files_of(source) if path.is_file())


def every_file(source: Path) -> list[Path]:
    """All that a command given this source must not overwrite."""
    return [source, *(source.rglob("*") if source.is_dir() else files_of(source))]
