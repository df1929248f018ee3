"""Events as they are written, such as "A and not B | C", as truth tables. No text is ever run."""

import ast
import re
from collections.abc import Sequence

import numpy as np

from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array

MOST_NAMES = 16
_MOST_CHARACTERS = 300
_GIVEN = re.compile(r"\||\bgiven\b")
_KEYWORD = re.compile(r"\b(and|or|not|given)\b", re.IGNORECASE)
_ALLOWED = (ast.Name, ast.BoolOp, ast.UnaryOp, ast.And, ast.Or, ast.Not, ast.Load)


def truth_tables(events: Sequence[str], impossible: Sequence[str]) -> tuple[Array, Array]:
    """Whether each event and its condition hold (n_events, n_worlds), in each distinct world."""
    parsed = [_parse(text) for text in [*events, *impossible]]
    walked = (node for parts in parsed for part in parts for node in ast.walk(part))
    names = list(dict.fromkeys(node.id for node in walked if isinstance(node, ast.Name)))
    if len(names) > MOST_NAMES:
        raise PriorlyError(f"the events may use up to {MOST_NAMES} names, not {len(names)}")
    worlds = np.arange(2 ** len(names))
    values = {name: (worlds >> at) & 1 == 1 for at, name in enumerate(names)}
    given = np.array([_holds(p[1], values) if p[1:] else worlds >= 0 for p in parsed])
    happens = np.array([_holds(parts[0], values) for parts in parsed]) & given
    count = len(events)
    possible = ~happens[count:].any(axis=0)
    if not possible.any():
        raise PriorlyError("the impossible events rule out everything")
    for text, condition in zip(events, given, strict=False):
        if not condition[possible].any():
            raise PriorlyError(f"the condition in {text!r} can never hold")
    distinct = np.unique(np.vstack([happens[:count], given[:count]])[:, possible], axis=1)
    return distinct[:count], distinct[count:]


def _parse(text: object) -> list[ast.expr]:
    """The event, and then its condition if it has one."""
    if isinstance(text, str) and len(text) > _MOST_CHARACTERS:
        raise PriorlyError(
            f"an event may have up to {_MOST_CHARACTERS} characters, not {len(text)}"
        )
    try:
        plain = _KEYWORD.sub(lambda word: word[0].lower(), text)  # type: ignore[call-overload]
        parts = [ast.parse(part.strip(), mode="eval").body for part in _GIVEN.split(plain)]
    except (SyntaxError, TypeError, ValueError):
        parts = []
    nodes = [node for part in parts for node in ast.walk(part)]
    if len(parts) not in (1, 2) or not all(isinstance(node, _ALLOWED) for node in nodes):
        raise PriorlyError(
            f"cannot read the event {text!r}; use one-word names with and, or, not and brackets, "
            "and one | before a condition"
        )
    return parts


def _holds(node: ast.expr, values: dict[str, Array]) -> Array:
    if isinstance(node, ast.UnaryOp):
        return ~_holds(node.operand, values)
    if isinstance(node, ast.BoolOp):
        join = np.logical_and if isinstance(node.op, ast.And) else np.logical_or
        return np.asarray(join.reduce([_holds(part, values) for part in node.values]))
    assert isinstance(node, ast.Name)
    return values[node.id]
