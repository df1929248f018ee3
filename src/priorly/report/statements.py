"""The posterior probability of a statement such as `urban > 0`."""

import ast
import functools
import re
from typing import Any

import numpy as np

from priorly.errors import PriorlyError, unknown
from priorly.inference.results import Draws

MOST_CHARACTERS = 2000
_OPERATIONS: dict[Any, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_FUNCTIONS = {"abs": np.abs, "exp": np.exp, "log": np.log, "sqrt": np.sqrt}


def probability(statement: str, draws: Draws) -> float:
    """The share of the draws in which the statement holds. It is parsed, and never run."""
    if not isinstance(statement, str) or len(statement) > MOST_CHARACTERS:
        raise PriorlyError(f"a statement is text of at most {MOST_CHARACTERS:,} characters")
    entries = _entries(draws)
    used = sorted((name for name in entries if name in statement), key=len, reverse=True)
    values = {f"_{at}": entries[name] for at, name in enumerate(used)}
    text = statement
    if used:
        pattern = rf"(?<![\w.])(`?)({'|'.join(map(re.escape, used))})\1(?![\w.\[(])"
        text = re.sub(pattern, lambda match: f"_{used.index(match[2])}", statement)

    def evaluate(node: Any) -> Any:
        match node:
            case ast.Constant(value=int(number) | float(number)):
                return float(number)
            case ast.Name() if node.id in values:
                return values[node.id]
            case ast.Name() | ast.Subscript() | ast.Attribute():
                raise unknown("parameter", ast.unparse(node), entries)
            case ast.BinOp():
                return _OPERATIONS[type(node.op)](evaluate(node.left), evaluate(node.right))
            case ast.UnaryOp():
                return _OPERATIONS[type(node.op)](evaluate(node.operand))
            case ast.BoolOp():
                return functools.reduce(_OPERATIONS[type(node.op)], map(evaluate, node.values))
            case ast.Compare():
                sides = [evaluate(side) for side in (node.left, *node.comparators)]
                if any(np.isnan(side).any() for side in sides):
                    raise PriorlyError(f"{statement!r} is undefined in some of the draws")
                tests = (_OPERATIONS[type(o)](*sides[at : at + 2]) for at, o in enumerate(node.ops))
                return functools.reduce(np.logical_and, tests)
            case ast.Call(func=ast.Name(id=function), args=[argument], keywords=[]):
                return _FUNCTIONS[function](evaluate(argument))
        raise KeyError(node)

    try:
        with np.errstate(all="ignore"):
            holds = np.asarray(
                evaluate(ast.parse(text.replace("^", "**").strip(), mode="eval").body)
            )
    except PriorlyError:
        raise
    except (
        SyntaxError,
        KeyError,
        ValueError,
        TypeError,
        OverflowError,
        RecursionError,
        MemoryError,
    ):
        holds = np.zeros(1)
    if holds.dtype != bool:
        raise PriorlyError(
            f"cannot read the statement {statement!r}; compare parameters with < or >, as in "
            "'x > 0' or '0 < x - z < 1 and sigma < 2'"
        )
    return float(holds.mean())


def _entries(draws: Draws) -> dict[str, Any]:
    """Each number's draws by name. The only level of a factor goes by the factor's name too."""
    entries: dict[str, Any] = {}
    for name, values in draws.items():
        if len(values) < 2:
            raise PriorlyError("a point estimate gives no probabilities; use inference='auto'")
        entries |= zip(draws.entry_names(name), values.reshape(len(values), -1).T, strict=True)
    levels: dict[str, list[str]] = {}
    for name in entries:
        if match := re.fullmatch(r"([^\[\]]+)\[[^\[\]]*\]", name):
            levels.setdefault(match[1], []).append(name)
    return {stem: entries[own[0]] for stem, own in levels.items() if len(own) == 1} | entries
