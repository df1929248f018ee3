"""The lines of a text file, which may be packed or piped."""

from typing import Any

from priorly.errors import PriorlyError
from priorly.io.tables.sources import as_utf8, read_bytes


def read_lines(source: Any, encoding: str | None = None) -> list[str]:
    """Only CR and LF end a line, so that the numbers agree with an editor's."""
    try:
        return [line.decode() for line in as_utf8(read_bytes(source), encoding).splitlines()]
    except (PriorlyError, UnicodeError) as error:
        raise PriorlyError(f"cannot read {source}: {error}") from None
