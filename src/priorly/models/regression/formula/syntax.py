"""The grammar of formulas: R's operators and precedence, with `**` for `^` as well."""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from priorly.errors import PriorlyError
from priorly.io.saving.schema import require

MOST_CHARACTERS = 200_000
MOST_NESTING = 30

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w.])
      | (?P<name>[\w.\u0300-\u036f]+)
      | `(?P<quoted>[^`]+)`
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<symbol>\*\*|\|\||%in%|[<>=!]=|[-+*/:^|&!~(),;=<>])
    )""",
    re.VERBOSE,
)
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_LEVELS = (("|", "||"), ("&",), COMPARISONS, ("+", "-"), ("*", "/"), ("%in%",), (":",))
_CONDITIONS = (*COMPARISONS, "%in%", "&", "|")
# As in R, a column of the table hides the constant of the same name.
_CONSTANTS = {"pi": math.pi, "Inf": math.inf}
# Each nesting may add a node for each level of precedence, for a power, and for itself.
_MOST_DEPTH = (MOST_NESTING + 1) * (len(_LEVELS) + 2)


@dataclass(frozen=True)
class Node:
    """A piece of a formula, with `text` its tidy spelling.

    By `kind`, `value` is a column's name, a number, a text, a function's name, a sign, or for a
    `chain` the operators between its `parts`. `keywords` names a call's parts, or holds "".
    """

    kind: str
    text: str
    value: object = None
    parts: tuple["Node", ...] = ()
    keywords: tuple[str, ...] = ()

    @property
    def operators(self) -> tuple[str, ...]:
        return self.value if isinstance(self.value, tuple) else ()

    @property
    def is_match(self) -> bool:
        """Whether it compares labels with a text, or with a list that holds one."""
        if self.operators == ("%in%",):
            return any(piece.kind == "text" for piece in self.parts[1].walk())
        return self.operators in (("==",), ("!=",)) and self.parts[1].kind == "text"

    @property
    def is_condition(self) -> bool:
        """Whether its operator makes it true or false on each row."""
        if self.kind == "brackets" or (self.is_call("I") and self.parts):
            return self.parts[0].is_condition
        if self.kind == "not" or self.is_call("is.na"):
            return True
        return any(operator in _CONDITIONS for operator in self.operators)

    def is_call(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def columns(self) -> list[str]:
        """The names of the columns that it reads."""
        if self.kind == "column":
            return [str(self.value)]
        return [name for part in self.parts for name in part.columns()]

    def walk(self) -> Iterator["Node"]:
        """Every piece of it, each after those within it."""
        for part in self.parts:
            yield from part.walk()
        yield self

    @property
    def postfix(self) -> list[list[Any]]:
        """A flat list, for saving: each piece's kind, text, value, keywords and count of parts."""
        return [[n.kind, n.text, n.value, n.keywords, len(n.parts)] for n in self.walk()]

    @classmethod
    def from_postfix(cls, postfix: list[list[Any]]) -> "Node":
        nodes: list[Node] = []
        depths: list[int] = []
        for kind, text, value, keywords, count in postfix:
            first = len(nodes) - count
            depth = 1 + max(depths[first:], default=0)
            require(0 <= first <= len(nodes) and depth <= _MOST_DEPTH, "a formula is malformed")
            nodes[first:] = [cls(kind, text, value, tuple(nodes[first:]), keywords)]
            depths[first:] = [depth]
        (node,) = nodes
        return node


def column(name: str) -> Node:
    return Node("column", name, name)


def columns_read(nodes: Iterable[Node]) -> list[str]:
    """The names of the columns that some nodes read, each once."""
    return list(dict.fromkeys(name for node in nodes for name in node.columns()))


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse(formula: str, table_columns: Collection[str]) -> tuple[Node, dict[str, Node]]:
    """The response, and each right side by its parameter: "" for the first, then any after a `;`."""
    if not isinstance(formula, str):
        raise PriorlyError(
            f"the formula must be text such as 'y ~ x', not {type(formula).__name__}"
        )
    parser = _Parser(formula, table_columns)
    if not any(token.text == "~" for token in parser.tokens):
        raise PriorlyError("the formula needs a response, '~' and predictors, as in 'y ~ x'")
    response = parser.expression()
    parser.expect("~")
    sides = {"": parser.expression()}
    while parser.take(";"):
        parameter = parser.expression().text
        if parameter in sides:
            raise PriorlyError(f"the formula gives {parameter} twice")
        parser.expect("~")
        sides[parameter] = parser.expression()
    parser.expect_end()
    return response, sides


def columns_of(formula: str) -> tuple[list[str], bool]:
    """The columns that a formula names, and whether it may read others: by a `.`, or as `pi`."""

    def has_rest(node: Node) -> bool:
        return any(
            piece.kind == "rest" or (piece.kind == "number" and piece.text in _CONSTANTS)
            for piece in node.walk()
        )

    response, sides = parse(formula, ())
    nodes = [response, *sides.values()]
    return columns_read(nodes), any(map(has_rest, nodes))


class _Parser:
    def __init__(self, source: str, table_columns: Collection[str]) -> None:
        self._table_columns = table_columns
        if len(source) > MOST_CHARACTERS:
            raise PriorlyError(f"the formula is longer than {MOST_CHARACTERS:,} characters")
        self._source = source = source.rstrip()
        self._at = self._depth = position = 0
        self.tokens: list[_Token] = []
        while position < len(source):
            match = _TOKEN.match(source, position)
            if match is None or match.lastgroup is None:
                raise self._error(len(source) - len(source[position:].lstrip()))
            kind = match.lastgroup
            self.tokens.append(_Token(kind, match[kind], match.start(kind)))
            position = match.end()
        self.tokens += [_Token("end", "", len(source))] * 2

    def _error(self, start: int) -> PriorlyError:
        before, after = self._source[max(start - 30, 0) : start], self._source[start : start + 20]
        if not after:
            return PriorlyError(f"the formula ends too soon, after {before!r}")
        return PriorlyError(
            f"cannot read the formula at {after!r} (character {start + 1}); "
            "a column name with spaces or symbols goes in `backticks`"
        )

    def take(self, *symbols: str) -> str:
        token = self.tokens[self._at]
        if token.kind != "symbol" or token.text not in symbols:
            return ""
        self._at += 1
        return token.text

    def expect(self, symbol: str) -> None:
        if not self.take(symbol):
            raise self._error(self.tokens[self._at].start)

    def expect_end(self) -> None:
        if self.tokens[self._at].kind != "end":
            raise self._error(self.tokens[self._at].start)

    def expression(self, level: int = 0) -> Node:
        if level == len(_LEVELS):
            return self._signed()
        parts, operators = [self.expression(level + 1)], []
        while operator := self.take(*_LEVELS[level]):
            operators.append(operator)
            parts.append(self.expression(level + 1))
        return _chain(parts, operators) if operators else parts[0]

    def _signed(self) -> Node:
        self._depth += 1
        if self._depth > MOST_NESTING:
            raise PriorlyError(f"the formula is nested more than {MOST_NESTING} deep")
        if self.take("!"):
            operand = self.expression(_LEVELS.index(COMPARISONS))
            node = Node("not", "!" + operand.text, None, (operand,))
        elif sign := self.take("-", "+"):
            operand = self._signed()
            node = Node("sign", sign + operand.text, sign, (operand,))
        else:
            node = self._atom()
            if power := self.take("^", "**"):
                node = _chain([node, self._signed()], [power])
        self._depth -= 1
        return node

    def _atom(self) -> Node:
        if self.take("("):
            inside = self.expression()
            self.expect(")")
            return Node("brackets", f"({inside.text})", None, (inside,))
        kind, text, start = self.tokens[self._at]
        if kind in ("symbol", "end"):
            raise self._error(start)
        self._at += 1
        if kind == "number":
            return Node(kind, text, float(text))
        if kind == "text":
            return Node(kind, text, text[1:-1])
        if kind == "name" and self.take("("):
            return self._call(text)
        if kind == "name" and text in ("True", "TRUE", "False", "FALSE"):
            return Node("number", text, float(text[0] == "T"))
        if kind == "name" and text in _CONSTANTS and text not in self._table_columns:
            return Node("number", text, _CONSTANTS[text])
        return Node("rest", text) if kind == "name" and text == "." else column(text)

    def _call(self, function: str) -> Node:
        parts: list[Node] = []
        keywords = []
        while not self.take(")"):
            if parts:
                self.expect(",")
            name, following = self.tokens[self._at : self._at + 2]
            named = name.kind == "name" and following[:2] == ("symbol", "=")
            self._at += 2 * named
            keywords.append(name.text if named else "")
            parts.append(self.expression())
        shown = (f"{k}={p.text}" if k else p.text for k, p in zip(keywords, parts, strict=True))
        text = f"{function}({', '.join(shown)})"
        return Node("call", text, function.removeprefix("np."), tuple(parts), tuple(keywords))


def _chain(parts: list[Node], operators: list[str]) -> Node:
    shown = ["", *(" %in% " if operator == "%in%" else operator for operator in operators)]
    text = "".join(operator + part.text for operator, part in zip(shown, parts, strict=True))
    return Node("chain", text, tuple(operators), tuple(parts))


def quoted(column: str) -> str:
    """A column's name as a formula must write it."""
    return column if column.replace(".", "_").isidentifier() else f"`{column}`"
