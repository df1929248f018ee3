"""The Bayesian Interchange Format, to and from a dict of each variable's states, parents and table."""

import gzip
import math
import os
import re
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from priorly.errors import PriorlyError, unknown
from priorly.io.writing import replacing

MOST_BYTES, MOST_CELLS = 50_000_000, 20_000_000
_WORD = r'(?:[^\s{}()\[\],;|"/]|/(?![/*]))+'
_TOKEN = re.compile(rf'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"|{_WORD}|[^\s,]', re.DOTALL)
_MARKS = frozenset('{}()[];|"')


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.place, self.cells = text, 0, 0
        self.tokens = (m for m in _TOKEN.finditer(text) if m[0][:2] not in ("//", "/*"))
        self.variables: dict[str, dict[str, Any]] = {}

    def take(self, expected: str = "") -> str:
        if (match := next(self.tokens, None)) is None:
            raise PriorlyError("the file ends inside a block")
        self.place = match.start()
        if expected and match[0].lower() != expected:
            raise PriorlyError(f"expected {expected!r}, not {match[0]!r}")
        return match[0]

    def until(self, end: str, ignoring: str = "") -> list[str]:
        words = []
        while (word := self.take()) != end:
            if word in _MARKS and word not in ignoring:
                raise PriorlyError(f"expected {end!r}, not {word!r}")
            words += [] if word in _MARKS else [word.strip('"')]
        return words

    def statement(self) -> str:
        """The first word of a block's next statement. Properties are passed over."""
        while (word := self.take().lower()) == "property":
            self.until(";", "()[]|")
        return word

    def read(self) -> None:
        for match in self.tokens:
            self.place, word = match.start(), match[0].lower()
            if word == "network":
                self.until("{")
                if self.statement() != "}":
                    raise PriorlyError("a network block holds only properties")
            elif word == "variable":
                self.variable(" ".join(self.until("{")))
            elif word == "probability":
                self.take("(")
                self.probability(self.until(")", "|") or [""])
            else:
                raise PriorlyError(f"expected network, variable or probability, not {word[:40]!r}")

    def variable(self, name: str) -> None:
        if name in self.variables or self.statement() != "type":
            raise PriorlyError(f"{name!r} must be declared once, with a type")
        self.take("discrete")
        self.take("[")
        size = self.until("]")
        self.take("{")
        states = self.until("}")
        if size != [str(len(states))]:
            raise PriorlyError(f"{name!r} lists {len(states)} states, not {' '.join(size)}")
        self.take(";")
        if self.statement() != "}":
            raise PriorlyError(f"expected '}}' to end {name!r}")
        self.variables[name] = {"states": states}

    def numbers(self, count: int) -> Any:
        words = self.until(";")
        if len(words) != count:
            raise PriorlyError(f"expected {count} probabilities, not {len(words)}")
        return np.array(words, float)

    def probability(self, names: list[str]) -> None:
        for name in set(names) - self.variables.keys():
            raise unknown("variable", name, self.variables)
        own, *states = (self.variables[name]["states"] for name in names)
        shape = (*map(len, states), len(own))
        self.cells += math.prod(shape)
        if self.cells > MOST_CELLS:
            raise PriorlyError(f"the tables have over {MOST_CELLS:,} cells")
        if "table" in self.variables[names[0]]:
            raise PriorlyError(f"{names[0]!r} has a second table")
        table, default = np.full(shape, np.nan), np.nan
        self.take("{")
        while (word := self.statement()) != "}":
            if word == "default":
                default = self.numbers(len(own))
            elif word == "table":
                table = np.moveaxis(self.numbers(table.size).reshape(len(own), *shape[:-1]), 0, -1)
            elif word == "(" and len(row := self.until(")")) == len(states):
                for state, known in zip(row, states, strict=True):
                    if state not in known:
                        raise unknown("state", state, known)
                at = tuple(known.index(state) for state, known in zip(row, states, strict=True))
                if not np.isnan(table[at][0]):
                    raise PriorlyError(f"the row ({', '.join(row)}) is given twice")
                table[at] = self.numbers(len(own))
            else:
                raise PriorlyError(f"expected table, default, or a state of each of {names[1:]}")
        table = np.where(np.isnan(table), default, table)
        if np.isnan(table).any():
            raise PriorlyError(f"the table of {names[0]!r} lacks a row")
        self.variables[names[0]] |= {"parents": names[1:], "table": table}


def _is_packed(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def read_bif(path: str | os.PathLike[str]) -> dict[str, dict[str, Any]]:
    try:
        with (gzip.open if _is_packed(path) else open)(path, "rt", encoding="utf-8-sig") as file:
            reader = _Reader(file.read(MOST_BYTES + 1))
    except UnicodeError:
        raise PriorlyError(f"cannot read {path}: it is not UTF-8 text") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise PriorlyError(f"cannot read {path}: {cause}") from None
    if len(reader.text) > MOST_BYTES:
        raise PriorlyError(f"{path} is over {MOST_BYTES // 10**6} MB")
    try:
        reader.read()
    except ValueError as error:
        line = reader.text.count("\n", 0, reader.place) + 1
        raise PriorlyError(f"{path}, line {line}: {error}") from None
    for name, entry in reader.variables.items():
        if "table" not in entry:
            raise PriorlyError(f"{path} has no probability block for {name!r}")
    return reader.variables


def _word(label: Any) -> str:
    if re.search(r'["\n\r]', text := str(label)):
        raise PriorlyError(f"BIF cannot hold the quote or line break in {text!r}")
    return text if re.fullmatch(_WORD, text) else f'"{text}"'


def write_bif(variables: Mapping[str, Mapping[str, Any]], path: str | os.PathLike[str]) -> None:
    states = {name: list(map(_word, entry["states"])) for name, entry in variables.items()}
    lines = ["network unknown {", "}"]
    for name, own in states.items():
        kind = f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};"
        lines += [f"variable {_word(name)} {{", kind, "}"]
    for name, entry in variables.items():
        parents, table = entry["parents"], entry["table"]
        given = " | " * bool(parents) + ", ".join(map(_word, parents))
        lines.append(f"probability ( {_word(name)}{given} ) {{")
        for row in np.ndindex(table.shape[:-1]):
            start = ", ".join(states[parent][at] for parent, at in zip(parents, row, strict=True))
            numbers = ", ".join(map(repr, table[row].tolist()))
            lines.append(f"  ({start}) {numbers};" if parents else f"  table {numbers};")
        lines.append("}")
    data = "\n".join([*lines, ""]).encode()
    with replacing(path) as file:
        file.write(gzip.compress(data, mtime=0) if _is_packed(path) else data)
