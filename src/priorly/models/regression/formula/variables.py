"""The values of a formula's variables on the rows of a table."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from priorly.errors import PriorlyError, listing, unknown
from priorly.io.streaming.partitions import Held
from priorly.io.tables.columns import Column, Labels, as_labels, combine, is_missing
from priorly.io.tables.labels import Lookup, loose
from priorly.models.population import Moments, Population
from priorly.models.regression.formula import factors, transforms
from priorly.models.regression.formula.arguments import as_tuple, call_options, constant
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
    "&": np.logical_and,
    "|": np.logical_or,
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

    def moments(self, node: Node) -> Moments | None:
        """Of a column of numbers in the first table."""
        values = self.value(node)
        return None if isinstance(values, Labels) else Moments.of(self.numbers(node), self._weights)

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
        if node.kind == "not":
            return self.numbers(node.parts[0]) == 0
        if node.kind == "call":
            return self._call(node)
        if node.is_match:
            return self.matches(node) != (node.operators == ("!=",))
        if node.operators == ("%in%",):
            return self._is_listed(node)
        if node.operators in (("==",), ("!=",)) and node.parts[1].kind == "number":
            return self._is_listed(node) != (node.operators == ("!=",))
        if node.kind == "rest" or node.operators[0] not in _OPERATORS:
            raise PriorlyError(f"{node.text} has no meaning inside a function")
        result = self.numbers(node.parts[0])
        for operator, part in zip(node.operators, node.parts[1:], strict=True):
            # A plain number as the exponent lets NumPy square exactly, and quickly.
            right: Any = part.value if part.kind == "number" else self.numbers(part)
            result = _OPERATORS[operator](result, right).astype(np.float64, copy=False)
        return result

    def matches(self, node: Node) -> Array:
        """The rows whose label is the one on the right of a comparison, or among those listed.

        Letter case and type are passed over, unless only those tell the first table's labels apart.
        """
        subject, listed = node.parts[0], as_tuple(constant(node.parts[1], node))
        labels = self.labels(subject)
        self.refuse(labels.codes < 0, lambda _: f"column {subject.text!r} is missing")
        alike = [loose(level) for level in labels.levels if Lookup(listed).get(level) >= 0]
        exact = np.array([len(set(alike)) < len(alike)])
        if self._weights is not None:
            for level in listed:
                if Lookup(labels.levels).get(level) < 0:
                    raise unknown(f"level of {subject.text}", level, labels.levels)
            self.constants.setdefault(node.text, exact)
        if self.constants.get(node.text, exact)[0]:
            return labels.recode(dict.fromkeys(listed, 0)) >= 0
        return labels.recode(Lookup(listed)) >= 0

    def _is_listed(self, node: Node) -> Array:
        """The rows whose value is among some numbers, which need not all occur."""
        subject, listed = node.parts[0], as_tuple(constant(node.parts[1], node))
        if not isinstance(value := self.value(subject), Labels):
            return np.isin(self.numbers(subject), listed)
        self.refuse(value.codes < 0, lambda _: f"column {subject.text!r} is missing")
        return value.recode(Lookup(listed)) >= 0

    def _call(self, node: Node) -> Any:
        function = str(node.value)
        if function not in transforms.FUNCTIONS:
            raise unknown("function", function, transforms.FUNCTIONS)
        if function == "ifelse":
            return self._choose(node)
        if not node.parts or node.keywords[0]:
            raise PriorlyError(f"{node.text} needs a column as its first argument")
        if function == "is.na":
            call_options(node, {})
            return is_missing(self.column(node.parts[0]))
        if function in transforms.FACTOR_FUNCTIONS:
            return self._factor(node)
        x = self.numbers(node.parts[0])
        if function in transforms.ELEMENTWISE:
            call_options(node, {})
            return transforms.ELEMENTWISE[function](x)
        if node.text not in self.constants:
            population = Population(Held(x, self._weights))
            self.constants[node.text] = transforms.learn_constants(node, population)
        if function == "cut":
            return self._cut(node, x)
        return transforms.apply_learned(node, x, self.constants[node.text])

    def _factor(self, call: Node) -> Labels:
        labels, options = self.labels(call.parts[0]), factors.factor_options(call)
        if options["levels"] is not None:
            listed, given = as_tuple(options["levels"]), labels
            codes = factors.listed_codes(call, given, listed)
            self.refuse(
                (codes < 0) & (given.codes >= 0),
                lambda at: f"{call.text} does not list {given.levels[given.codes[at]]!r}",
            )
            labels = factors.occurring(codes, factors.named_levels(call, listed, options["labels"]))
        elif options["labels"] is not None:
            raise PriorlyError(f"{call.text} needs levels=c(...) to say what each label names")
        if options["ref"] is None or self._weights is None:
            return labels
        return factors.with_reference(call, labels, options["ref"])

    def _cut(self, call: Node, x: Vector) -> Labels:
        breaks = self.constants[call.text]
        codes = factors.interval_codes(call, x, breaks)
        self.refuse(
            codes < 0,
            lambda at: f"{call.text} has no interval for {x[at]:g}",
            "; list breaks that cover it, such as -Inf and Inf",
        )
        return factors.occurring(codes, factors.interval_names(call, breaks))

    def _choose(self, call: Node) -> Column:
        """`ifelse(condition, first, second)`, of numbers or of labels."""
        if len(call.parts) != 3 or any(call.keywords):
            raise PriorlyError(f"{call.text} needs a condition and two values, without names")
        holds = self.numbers(call.parts[0]) != 0
        first, second = self._branch(call.parts[1], holds), self._branch(call.parts[2], ~holds)
        if isinstance(first, Labels) and isinstance(second, Labels):
            return factors.choose_labels(holds, first, second)
        if isinstance(first, Labels) or isinstance(second, Labels):
            raise PriorlyError(f"{call.text} must choose between two numbers, or two labels")
        return np.where(holds, first, second)

    def _branch(self, node: Node, chosen: Array) -> Column:
        """A value that may be undefined on the rows that do not choose it, as log(0) is."""
        if node.kind == "text":
            return Labels(np.zeros(len(chosen), np.int64), [node.value])
        problems = np.full(len(chosen), "", object)
        lenient = Variables(self._columns, self.row_names, self.constants, self._weights, problems)
        value = lenient.value(node)
        if isinstance(value, Labels):
            lenient.refuse(value.codes < 0, lambda _: f"column {node.text!r} is missing")
        self.refuse(chosen & (problems != ""), lambda at: problems[at])
        return value if isinstance(value, Labels) or value.ndim == 1 else self.numbers(node)


def _texts(value: Labels | str) -> str:
    """The labels that keep a column from being numbers."""
    if isinstance(value, str):
        return repr(value)
    words = [
        level for level in value.levels if not str(level).lstrip("+-").replace(".", "").isdigit()
    ]
    return listing(words or value.levels, 3)
