"""When two labels are the same one, typed or spelled differently by two files."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

TRUTHS = {"yes": True, "true": True, "no": False, "false": False}
# A leading zero marks an identifier, such as 007, which is not the number 7.
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def fold(text: str) -> str:
    """Without differences of letter case, spacing, width, or how an accent is encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def loose(label: Any) -> Any:
    """One key for 7, 7.0 and "7", one for True and "yes", and one for "Male" and "male"."""
    if isinstance(label, tuple):
        return tuple(map(loose, label))
    if not isinstance(label, str):
        return label
    text = fold(label)
    if match := _NUMBER.fullmatch(text):
        return float(text) if match[2] or match[3] else int(text)
    return TRUTHS.get(text, text)


class Lookup:
    """The position of a label among `levels`: of itself, or else of the one level that is like it."""

    def __init__(self, levels: Iterable[Any]) -> None:
        self._levels = list(levels)
        self._exact = {level: code for code, level in enumerate(self._levels)}

    @functools.cached_property
    def _alike(self) -> dict[Any, int | None]:
        alike: dict[Any, int | None] = {}
        for level, code in self._exact.items():
            key = loose(level)
            alike[key] = None if key in alike else code
        return alike

    def get(self, label: Any, default: int = -1) -> int:
        """`default` for a label that matches no level, or several."""
        if (code := self._exact.get(label)) is not None:
            return code
        code = self._alike.get(loose(label))
        return default if code is None or _are_versions(label, self._levels[code]) else code


def _are_versions(first: Any, second: Any) -> bool:
    """Whether two texts with the same value as a number are different labels, as 1.1 and 1.10 are."""
    both_decimals = all(isinstance(x, str) and "." in x for x in (first, second))
    return both_decimals and fold(first) != fold(second)
