"""The left side of a formula: its values as numbers, its family, and any classes or trials."""

from typing import Any

import numpy as np

from priorly.distributions.base import COUNT
from priorly.errors import PriorlyError, listing, unknown
from priorly.io.tables.columns import Labels, as_labels, select
from priorly.io.tables.labels import Lookup
from priorly.models.regression.families.base import Family
from priorly.models.regression.families.binomial import BINARY
from priorly.models.regression.families.classes import MOST_CLASSES
from priorly.models.regression.families.registry import FAMILIES, family_for, family_named
from priorly.models.regression.formula.syntax import Node
from priorly.models.regression.formula.variables import Variables
from priorly.numerics.arrays import Vector

_IMPLIED = {"cbind": "binomial", "ordered": "ordinal"}


def named_family(node: Node, name: str) -> Family | None:
    """The family that the user or the formula names, or None if the response must choose it."""
    family = None if name == "auto" else family_named(name)
    if not node.is_call(*_IMPLIED):
        return family
    implied = FAMILIES[_IMPLIED[str(node.value)]]
    if family not in (None, implied):
        raise PriorlyError(f"{node.text} is a response for the {implied.name} family alone")
    return implied


def choose_family(
    node: Node, variables: Variables, name: str, order: list[Any] | None
) -> tuple[Family, list[Any] | None]:
    """The family and any classes, from the first table. `order` is any that the table declares."""
    family = named_family(node, name)
    if family is not None and node.is_call(*_IMPLIED):
        return family, _listed_levels(node) if node.is_call("ordered") else None
    subject = f"the response {node.text!r}"
    if not node.columns() or getattr(values := variables.value(node), "ndim", 1) > 1:
        raise PriorlyError(f"the response {node.text} must be one column")
    family = family or family_for(values, variables.moments(node))
    if family.needs_order and isinstance(values, Labels) and order is None:
        raise PriorlyError(
            f"the levels of {subject} ({listing(values.levels)}) have no order; list them, as in "
            f'ordered({node.text}, "the lowest", ..., "the highest"), or use an ordered pandas category'
        )
    if family.has_classes and order is not None:
        # A level that nobody chose keeps its place on the scale.
        values = Labels(np.arange(len(order)), order)
    try:
        classes = family.read(values, subject)[1]
    except PriorlyError:
        if not family.takes_trials:
            raise
        raise PriorlyError(
            f"for the {family.name} family, write the response as cbind({node.text}, misses)"
        ) from None
    return family.for_single_trials(), classes


def read_response(
    node: Node, variables: Variables, family: Family, classes: Any
) -> tuple[Vector, Vector | None]:
    """The values and any trials. `classes` are those of the first table."""
    if node.is_call("cbind"):
        return _hits_and_trials(node, variables)
    plain = family.binary and classes is not None and list(classes) == [0, 1]
    if classes is None:
        return family.read(variables.value(node), f"the response {node.text!r}")[0], None
    if plain and not isinstance(values := variables.value(node), Labels):
        subject = f"for the bernoulli family, the response {node.text!r}"
        return BINARY.check(values, subject).copy(), None
    return _codes(labelled(node), variables, np.array(classes, object).tolist()), None


def labelled(node: Node) -> Node:
    """The variable that holds a response's classes."""
    return node.parts[0] if node.is_call("ordered") else node


def declared_order(node: Node, frame: Any) -> list[Any] | None:
    """Every level of an ordered category, from the lowest."""
    kind = {str(name): kind for name, kind in frame.dtypes.items()}.get(node.text)
    return (
        kind.categories.tolist() if kind is not None and getattr(kind, "ordered", False) else None
    )


def _listed_levels(node: Node) -> list[Any]:
    levels = [part.value for part in node.parts[1:] if part.kind in ("text", "number")]
    if len(set(levels)) != len(node.parts) - 1 or not 2 <= len(levels) <= MOST_CLASSES:
        raise PriorlyError(
            f"{node.text} needs a column, then its distinct levels in quotes from the lowest"
        )
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in levels]


def _codes(node: Node, variables: Variables, classes: list[Any]) -> Vector:
    labels, lookup = as_labels(variables.value(node)), Lookup(classes)
    for level in labels.levels:
        if lookup.get(level) < 0:
            raise unknown(f"class of {node.text}", level, classes)
    return labels.recode(lookup).astype(np.float64)


def _hits_and_trials(node: Node, variables: Variables) -> tuple[Vector, Vector]:
    if len(node.parts) != 2:
        raise PriorlyError(f"{node.text} needs two columns: the hits and the misses")
    hits, misses = (
        COUNT.check(variables.numbers(p), f"{p.text} in {node.text}") for p in node.parts
    )
    return hits.copy(), hits + misses


def _trials_node(node: Node) -> Node:
    hits, misses = node.parts
    return misses.parts[0] if misses.operators == ("-",) and misses.parts[1] == hits else node


def trial_columns(response: Node) -> list[str]:
    return _trials_node(response).columns() if response.is_call("cbind") else []


def read_trials(node: Node, frame: Any) -> Vector | None:
    """Each row's trials, from `n` alone in `cbind(hits, n - hits)`, or else from both columns; None
    without them.
    """
    names = trial_columns(node)
    if not names or not set(names) <= {str(name) for name in frame.columns}:
        return None
    variables, whole = Variables(select(frame, names), frame.index, {}), _trials_node(node)
    if whole is node:
        return _hits_and_trials(node, variables)[1]
    return COUNT.check(variables.numbers(whole), f"the trials, {whole.text},")
