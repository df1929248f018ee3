"""Texts from a folder, a file of lines, or mail."""

import mailbox
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pandas as pd

from priorly.errors import PriorlyError
from priorly.io.files import files_of
from priorly.io.formats.mail import mail_text
from priorly.io.tables.sources import as_utf8, read_bytes
from priorly.progress import notice

_TABLES = {".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".jsonl"}
_MBOX = re.compile(rb"From \S+ .*\d\d:\d\d.*\r?\n[!-9;-~]+:")
_HEADER = re.compile(rb"(Return-Path|Received|Delivered-To|Message-ID|MIME-Version|From): ", re.I)


def is_table(source: Path) -> bool:
    """Or a glob or a folder of nothing but tables."""
    names = [path.name.lower().removesuffix(".gz") for path in files_of(source)] or [source.name]
    return all(Path(name).suffix in _TABLES for name in names)


def read_texts(source: Path, encoding: str | None = None) -> pd.DataFrame:
    """The columns `source` and `text`, with a row for each file of a folder, message, or line."""
    if source.is_dir():
        paths = [path for path in sorted(source.rglob("*")) if path.is_file()]
        paths = [p for p in paths if not any(x[0] == "." for x in p.relative_to(source).parts)]
        rows = [row for path in paths for row in _read_file(path, encoding, whole=True)]
    else:
        rows = list(_read_file(source, encoding, whole=False))
    if not rows:
        raise PriorlyError(f"{source} holds no texts")
    return pd.DataFrame(rows, columns=["source", "text"])


def _read_file(path: Path, encoding: str | None, whole: bool) -> Iterator[tuple[str, str]]:
    try:
        data = read_bytes(path)
        if _MBOX.match(data[:4096]) or path.suffix.lower() == ".mbox":
            if not path.is_file() or path.stat().st_size != len(data):
                raise PriorlyError("an mbox must be a plain file, neither packed nor piped")
            with closing(mailbox.mbox(path, create=False)) as box:
                if data.strip() and not data.startswith(b"From "):
                    raise PriorlyError("it does not begin as an mbox does, with 'From '")
                for at, key in enumerate(box.iterkeys(), 1):
                    yield _message(box.get_bytes(key), f"{path}:{at}")
        elif path.suffix.lower() == ".eml" or (_HEADER.match(data) and (whole or not path.suffix)):
            yield _message(data, str(path))
        elif whole:
            yield str(path), as_utf8(data, encoding).decode()
        else:
            for at, line in enumerate(as_utf8(data, encoding).splitlines(), 1):
                yield f"{path}:{at}", line.decode()
    except (PriorlyError, RecursionError) as error:
        raise PriorlyError(f"cannot read {path}: {error}") from None


def _message(data: bytes, place: str) -> tuple[str, str]:
    text = mail_text(data)
    if "\ufffd" in text:
        notice(f"{place}: some characters could not be decoded; the rest is used")
    return place, text
