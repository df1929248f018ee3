"""The values of a formula's variables on the rows of a table."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from priorly.errors import PriorlyError, listing, unknown
from priorly.io.streaming.partitions import Held
from priorly.io.tables.columns import Column, Labels, as_labels, combine
from priorly.io.tables.labels import Lookup, loose
from priorly.models.population import Population
from priorly.models.regression.formula import transforms
from priorly.models.regression.formula.syntax import Node
from priorly.numerics.arrays import Array, Vector

_OPERATORS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "**": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


class Variables:
    """Evaluates variables on `columns`. `row_names` label the rows in messages.

    Transforms read their constants from `constants`. With `weights`, they learn any that are not
    there yet. With `problems`, a bad row is described there instead of raising an error.
    The columns in `finite` have been checked already.
    """

    def __init__(
        self,
        columns: dict[str, Column],
        row_names: Any,
        constants: dict[str, Array],
        weights: Vector | None = None,
        problems: Array | None = None,
        finite: Collection[str] = (),
    ) -> None:
        self.row_names = row_names
        self._columns = columns
        self.constants = constants
        self._weights = weights
        self._problems = problems
        self._finite_columns = finite
        self._known: dict[str, Column] = {}

    def value(self, node: Node) -> Column:
        """Labels, or finite numbers with one row for each of the table's."""
        if node.text not in self._known:
            with np.errstate(all="ignore"):
                value = self._evaluate(node)
            if not isinstance(value, Labels):
                if isinstance(value, str) or np.ndim(value) == 0:
                    value = np.full(len(self.row_names), self._as_numbers(node, value))
                value = self._finite(node, value)
            self._known[node.text] = value
        return self._known[node.text]

    def numbers(self, node: Node) -> Vector:
        value = self.value(node)
        if isinstance(value, Labels) and self._weights is None:
            return self._read_numbers(node, value)
        return self._as_numbers(node, value)

    def refuse(self, rows: Array, describe: Callable[[int], str], hint: str = "") -> None:
        """`describe(row)` says what is wrong with a row under the mask."""
        fresh = rows if self._problems is None else rows & (self._problems == "")
        for at in np.flatnonzero(fresh).tolist():
            if self._problems is None:
                raise PriorlyError(f"{describe(at)} in row {self.row_names[at]}{hint}")
            self._problems[at] = describe(at) + hint.partition(";")[0]

    def _read_numbers(self, node: Node, labels: Labels) -> Vector:
        """What was numbers or truths in the fit may be text in a later table."""
        keys = [loose(level) for level in labels.levels]
        numbers = np.array([*(k if isinstance(k, int | float) else np.nan for k in keys), np.nan])
        values = numbers[labels.codes]
        self.refuse(
            np.isnan(values) & (labels.codes >= 0),
            lambda at: (
                f"{node.text} must hold numbers, but has {labels.levels[labels.codes[at]]!r}"
            ),
        )
        return self._finite(node, values)

    def column(self, node: Node) -> Column:
        """One column that may serve as labels, missing values included."""
        value = self._columns[node.text] if node.kind == "column" else self.value(node)
        if not isinstance(value, Labels) and value.ndim != 1:
            raise PriorlyError(f"{node.text} has several columns, so it cannot label groups")
        return value

    def labels(self, node: Node) -> Labels:
        return as_labels(self.column(node))

    def groups(self, by: tuple[Node, ...]) -> Labels:
        """The combinations of labels that occur."""
        return combine([self.labels(node) for node in by])

    def _finite(self, node: Node, values: Array) -> Array:
        if node.kind == "column" and node.text in self._finite_columns:
            return values
        if (finite := np.isfinite(values)).all():
            return values

        def describe(at: int) -> str:
            if node.kind != "column":
                return f"{node.text} is not a finite number"
            return f"column {node.text!r} is {'missing' if np.isnan(values[at]) else 'infinite'}"

        self.refuse(np.asarray(~finite.reshape(len(values), -1).all(axis=1)), describe)
        return np.where(finite, values, 1.0)

    def _as_numbers(self, node: Node, value: Any) -> Any:
        if isinstance(value, Labels | str):
            raise PriorlyError(f"{node.text} must hold numbers here, but has {_texts(value)}")
        if np.ndim(value) > 1:
            raise PriorlyError(f"{node.text} has several columns, so it must stand on its own")
        return np.asarray(value, np.float64)

    def _evaluate(self, node: Node) -> Any:
        if node.kind == "column":
            return self._columns[node.text]
        if node.kind in ("number", "text"):
            return node.value
        if node.kind == "brackets" or (node.is_call("I") and len(node.parts) == 1):
            return self._evaluate(node.parts[0])
        if node.kind == "sign":
            return self.numbers(node.parts[0]) * (-1 if node.value == "-" else 1)
        if node.kind == "call":
            return self._call(node)
        if node.kind == "rest" or node.operators[0] not in _OPERATORS:
            raise PriorlyError(f"{node.text} has no meaning inside a function")
        if node.is_match:
            matches = self.matches(*node.parts)
            return matches if node.operators == ("==",) else ~matches
        result = self.numbers(node.parts[0])
        for operator, part in zip(node.operators, node.parts[1:], strict=True):
            # A plain number as the exponent lets NumPy square exactly, and quickly.
            right: Any = part.value if part.kind == "number" else self.numbers(part)
            result = _OPERATORS[operator](result, right).astype(np.float64, copy=False)
        return result

    def matches(self, subject: Node, text: Node) -> Array:
        labels = self.labels(subject)
        code = Lookup(labels.levels).get(text.value)
        if self._weights is not None and code < 0:
            raise unknown(f"level of {subject.text}", text.value, labels.levels)
        self.refuse(labels.codes < 0, lambda _: f"column {subject.text!r} is missing")
        return labels.codes == code

    def _call(self, node: Node) -> Any:
        function = str(node.value)
        if function not in transforms.FUNCTIONS:
            raise unknown("function", function, transforms.FUNCTIONS)
        if not node.parts or node.keywords[0]:
            raise PriorlyError(f"{node.text} needs a column as its first argument")
        if function in transforms.FACTOR_FUNCTIONS:
            labels, reference = self.labels(node.parts[0]), _options(node, {"ref": None})["ref"]
            if reference is None or self._weights is None:
                return labels
            if (code := Lookup(labels.levels).get(reference)) < 0:
                raise unknown(f"level of {node.parts[0].text}", reference, labels.levels)
            return labels.led_by(labels.levels[code])
        x = self.numbers(node.parts[0])
        if function in transforms.ELEMENTWISE:
            _options(node, {})
            return transforms.ELEMENTWISE[function](x)
        if node.text not in self.constants:
            population = Population(Held(x, self._weights))
            self.constants[node.text] = learn_constants(node, population)
        apply = transforms.LEARNED[function].apply
        return apply(x, self.constants[node.text], **_basis_options(node))


def learn_constants(call: Node, population: Population) -> Array:
    options = _basis_options(call)
    try:
        return transforms.LEARNED[str(call.value)].learn(population, **options)
    except PriorlyError as error:
        raise PriorlyError(f"in {call.text}, {error}") from None


def _basis_options(call: Node) -> dict[str, int]:
    options = _options(call, transforms.LEARNED[str(call.value)].options)
    for name, value in options.items():
        if isinstance(value, str) or value not in range(transforms.MOST_BASIS_COLUMNS + 1):
            limit = f"{transforms.MOST_BASIS_COLUMNS:,}"
            raise PriorlyError(f"{name} in {call.text} must be a whole number up to {limit}")
    return {name: int(value) for name, value in options.items()}


def _options(call: Node, defaults: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call after its first, by name."""
    if len(call.parts) - 1 > len(defaults):
        raise PriorlyError(f"{call.text} has too many arguments")
    options = dict(defaults)
    for position, keyword, part in zip(defaults, call.keywords[1:], call.parts[1:], strict=False):
        if keyword and keyword not in defaults:
            raise unknown(f"argument of {call.value}", keyword, defaults)
        if part.kind not in ("number", "text"):
            raise PriorlyError(f"{part.text} in {call.text} must be a number or a quoted text")
        options[keyword or position] = part.value
    return options


def _texts(value: Labels | str) -> str:
    """The labels that keep a column from being numbers."""
    if isinstance(value, str):
        return repr(value)
    words = [
        level for level in value.levels if not str(level).lstrip("+-").replace(".", "").isdigit()
    ]
    return listing(words or value.levels, 3)
