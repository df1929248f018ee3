"""The rows of a table that a fit can use: those with every value, and some weight."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError
from priorly.io.tables.columns import Column, Labels, as_frame, is_finite, is_missing, select, take
from priorly.models.base import check_weights
from priorly.models.regression.formula.syntax import Node, columns_read
from priorly.models.regression.formula.transforms import LEARNING_FUNCTIONS
from priorly.models.regression.formula.variables import Variables
from priorly.numerics.arrays import Array, Vector


class Observed(NamedTuple):
    """`kept` is a mask over the table's rows; `variables` and `weights` are of the kept ones."""

    variables: Variables
    kept: Array
    weights: Vector | None
    n_missing: int


def table_and_weights(
    table: Any, sample_weight: Any, partition: bool = False
) -> tuple[Any, Vector | None]:
    """`sample_weight` is an array or the name of a column. A `partition` may have no weight at all."""
    frame = as_frame(table)
    if len(frame) == 0:
        raise PriorlyError("the table has no rows")
    if isinstance(sample_weight, str):
        sample_weight = select(frame, [sample_weight])[sample_weight]
    return frame, check_weights(sample_weight, len(frame), partition)


def observe(
    frame: Any,
    weights: Vector | None,
    nodes: Sequence[Node],
    constants: dict[str, Array],
    *,
    learning: bool = False,
    partition: bool = False,
) -> Observed:
    """The complete rows for some variables.

    Args:
        constants: Those of the transforms. While `learning`, the missing ones are added.
        partition: The table is one of many, and may have no complete rows.
    """
    columns = select(frame, columns_read(nodes))
    finite = {name for name, values in columns.items() if is_finite(values)}
    missing_by_column = {
        name: is_missing(own) for name, own in columns.items() if name not in finite
    }
    always = {name for node in nodes for name in _always_read(node)}
    missing, doubtful = np.zeros((2, len(frame)), bool)
    for name, mask in missing_by_column.items():
        (missing if name in always else doubtful)[mask] = True
    if (doubtful := doubtful & ~missing).any():
        missing[doubtful] = _cannot_evaluate(nodes, columns, doubtful, constants)
    kept = ~missing if weights is None else ~missing & (weights > 0)
    if not (partition or kept.any()):
        empty = [name for name, mask in missing_by_column.items() if mask.all()]
        cause = f"column {empty[0]!r} is empty" if empty else "each has a gap or no weight"
        raise PriorlyError(f"no rows are left to fit: {cause}")
    row_names = frame.index
    if not kept.all():
        columns = {name: take(values, kept) for name, values in columns.items()}
        row_names, weights = row_names[kept], None if weights is None else weights[kept]
    for name in always.intersection(missing_by_column):
        # Gaps had turned a yes/no column into floats.
        if _holds_truths(frame, name) and not isinstance(values := columns[name], Labels):
            columns[name] = values.astype(bool)
    teaching = None
    if learning:
        teaching = np.ones(len(row_names)) if weights is None else weights
    variables = Variables(columns, row_names, constants, teaching, finite=finite)
    return Observed(variables, kept, weights, int(missing.sum()))


def _always_read(node: Node) -> list[str]:
    """The columns that every row needs: not those only in `is.na` or in a branch of `ifelse`."""
    if node.kind == "column" or node.is_call(*LEARNING_FUNCTIONS):
        return node.columns()
    if node.is_call("is.na") and node.parts and node.parts[0].kind == "column":
        return []
    if node.is_call("ifelse") and node.parts:
        learned = (own for own in node.walk() if own.is_call(*LEARNING_FUNCTIONS))
        return [*_always_read(node.parts[0]), *columns_read(list(learned))]
    return [name for part in node.parts for name in _always_read(part)]


def _cannot_evaluate(
    nodes: Sequence[Node], columns: dict[str, Column], rows: Array, constants: dict[str, Array]
) -> Array:
    """Which of some `rows` choose a branch of an `ifelse` that has a missing value."""
    problems = np.full(np.count_nonzero(rows), "", object)
    some = {name: take(values, rows) for name, values in columns.items()}
    variables = Variables(some, np.flatnonzero(rows), dict(constants), problems=problems)
    for node in nodes:
        if any(own.is_call("ifelse") for own in node.walk()):
            variables.value(node)
    return problems != ""


def _holds_truths(frame: Any, name: str) -> bool:
    series = frame.iloc[:, [str(own) for own in frame.columns].index(name)]
    return pd.api.types.infer_dtype(series) == "boolean"
