"""The constant arguments of a formula's calls, such as `df=4` or `c("a", "b")`."""

from typing import Any

from priorly.errors import PriorlyError, unknown
from priorly.models.regression.formula.syntax import Node


def call_options(call: Node, defaults: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call after its first, by name."""
    if len(call.parts) - 1 > len(defaults):
        raise PriorlyError(f"{call.text} has too many arguments")
    given: dict[str, Any] = {}
    arguments = zip(call.keywords[1:], call.parts[1:], strict=True)
    # As in R, unnamed arguments fill the places that named ones leave.
    for keyword, part in sorted(arguments, key=lambda argument: not argument[0]):
        name = keyword or next(name for name in defaults if name not in given)
        if name not in defaults:
            raise unknown(f"argument of {call.value}", name, defaults)
        if name in given:
            raise PriorlyError(f"{call.text} gives {name} twice")
        given[name] = constant(part, call)
    return defaults | given


def constant(node: Node, within: Node) -> Any:
    """A number, a text, or a tuple of them for `c(...)`."""
    if node.kind in ("number", "text"):
        return node.value
    if node.kind == "sign" and isinstance(number := node.parts[0].value, float):
        return -number if node.value == "-" else number
    if node.is_call("c") and node.parts and not any(node.keywords):
        return tuple(item for part in node.parts for item in as_tuple(constant(part, within)))
    raise PriorlyError(
        f"{node.text} in {within.text} must be a number or a quoted text, or several in c(...)"
    )


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def increasing_numbers(value: Any, name: str) -> list[float]:
    """An argument that lists distinct numbers, such as a spline's knots."""
    numbers = as_tuple(value)
    if any(isinstance(item, str) for item in numbers) or len(set(numbers)) < len(numbers):
        raise PriorlyError(f"{name} must be distinct numbers")
    return sorted(numbers)
