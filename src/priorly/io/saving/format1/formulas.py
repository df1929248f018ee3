"""The grammar that format 1's formulas were written in, fixed here since today's may grow."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from priorly.io.saving.schema import require

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.])
      | (?P<name>[\w.\u0300-\u036f]+)
      | `(?P<quoted>[^`]+)`
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<symbol>\*\*|\|\||[<>=!]=|[-+*/:^|~(),=<>])
    )""",
    re.VERBOSE,
)
_PRECEDENCE = (("|", "||"), ("<", "<=", ">", ">=", "==", "!="), ("+", "-"), ("*", "/"), (":",))
_MOST_CHARACTERS = 200_000


class Piece(NamedTuple):
    kind: str
    text: str
    value: Any = None
    parts: Sequence["Piece"] = ()
    keywords: Sequence[str] = ()


def read_formula(text: str) -> tuple[Piece, Piece]:
    """The two sides of a formula that format 1 accepted."""
    require(len(text) <= _MOST_CHARACTERS, "its formula is too long")
    text, position, tokens = text.rstrip(), 0, deque[tuple[str, str]]()
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None or match.lastgroup is None:
            raise ValueError("its formula cannot be read")
        tokens.append((match.lastgroup, match[match.lastgroup]))
        position = match.end()
    tokens.extend([("end", "")] * 2)

    def take(*symbols: str) -> str:
        return tokens.popleft()[1] if tokens[0][0] == "symbol" and tokens[0][1] in symbols else ""

    def chain(parts: list[Piece], operators: list[str]) -> Piece:
        joined = "".join(o + part.text for o, part in zip(["", *operators], parts, strict=True))
        return Piece("chain", joined, operators, parts) if operators else parts[0]

    def expression(level: int = 0) -> Piece:
        if level == len(_PRECEDENCE):
            return signed()
        parts, operators = [expression(level + 1)], []
        while operator := take(*_PRECEDENCE[level]):
            operators.append(operator)
            parts.append(expression(level + 1))
        return chain(parts, operators)

    def signed() -> Piece:
        if sign := take("-", "+"):
            operand = signed()
            return Piece("sign", sign + operand.text, sign, [operand])
        base = atom()
        return chain([base, signed()], [power]) if (power := take("^", "**")) else base

    def atom() -> Piece:
        if take("("):
            inside = expression()
            require(take(")"), "its formula cannot be read")
            return Piece("brackets", f"({inside.text})", None, [inside])
        kind, word = tokens.popleft()
        require(kind not in ("symbol", "end"), "its formula cannot be read")
        if kind in ("number", "text"):
            return Piece(kind, word, float(word) if kind == "number" else word[1:-1])
        if kind == "name" and take("("):
            return call(word)
        if kind == "name" and word in ("True", "TRUE", "False", "FALSE"):
            return Piece("number", word, float(word[0] == "T"))
        return Piece("rest", word) if (kind, word) == ("name", ".") else Piece("column", word, word)

    def call(function: str) -> Piece:
        parts, keywords = [], []
        while not take(")"):
            take(",")
            named = tokens[0][0] == "name" and tokens[1] == ("symbol", "=")
            keywords.append(tokens.popleft()[1] if named else "")
            take("=")
            parts.append(expression())
        shown = (f"{k}={p.text}" if k else p.text for k, p in zip(keywords, parts, strict=True))
        name = function.removeprefix("np.")
        return Piece("call", f"{function}({', '.join(shown)})", name, parts, keywords)

    response = expression()
    require(take("~"), "its formula cannot be read")
    return response, expression()
