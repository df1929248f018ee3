"""What a design learns from its first table, when that table is in partitions."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from priorly.distributions.base import COUNT
from priorly.errors import PriorlyError
from priorly.io.streaming.levels import Levels
from priorly.io.streaming.partitions import Partitions
from priorly.io.tables.columns import Column, Labels
from priorly.models.population import Moments, Population
from priorly.models.regression.families.base import Family
from priorly.models.regression.formula.expansion import Formula
from priorly.models.regression.formula.factors import interval_names
from priorly.models.regression.formula.observing import Observed, observe
from priorly.models.regression.formula.syntax import Node
from priorly.models.regression.formula.transforms import (
    FACTOR_FUNCTIONS,
    LEARNING_FUNCTIONS,
    learn_constants,
)
from priorly.models.regression.formula.variables import Variables
from priorly.numerics.arrays import Array, Vector


def survey(formula: Formula, parts: Partitions, family: Family | None) -> "Surveyed | None":
    """Learn the constants, levels and widths of all the rows. `parts` give a table and weights.

    A model of numbers alone needs only its first partition. None if there are no rows.
    """
    constants: dict[str, Array] = {}
    for node in _nodes(formula):
        if node.is_call(*LEARNING_FUNCTIONS) and node.parts and node.text not in constants:
            values = parts.map(functools.partial(_values, formula, constants, node.parts[0]))
            if values.first(lambda *rows: True, "Starting") is None:
                return None
            constants[node.text] = learn_constants(node, Population(values))
    describe = functools.partial(_describe, formula, constants, family)
    found = parts.first(describe, "Starting")
    if found is None:
        return None
    if found["labels"] or found["open"]:
        found = parts.reduce(describe, "Finding levels")
    variables = Surveyed(formula.response, constants, found)
    for node in _nodes(formula):
        if node.is_match:
            variables.matches(node)
    return variables


def _nodes(formula: Formula) -> Iterator[Node]:
    """Every piece of the formula, each after those within it."""
    for node in (formula.response, *formula.variables, *formula.nodes()):
        yield from node.walk()


def _observe(formula: Formula, constants: dict[str, Array], frame: Any, weights: Any) -> Observed:
    return observe(frame, weights, [formula.response, *formula.nodes()], constants, partition=True)


def _values(
    formula: Formula, constants: dict[str, Array], node: Node, frame: Any, weights: Any
) -> tuple[Vector, Vector] | None:
    variables, kept, weights, _ = _observe(formula, constants, frame, weights)
    if not kept.any():
        return None
    return variables.numbers(node), np.ones(kept.sum()) if weights is None else weights


def _subject(node: Node) -> Node:
    """What a factor is made from."""
    return node.parts[0] if node.is_call(*FACTOR_FUNCTIONS) and node.parts else node


def _describe(
    formula: Formula, constants: dict[str, Array], family: Family | None, frame: Any, weights: Any
) -> Any:
    variables, kept, weights, _ = _observe(formula, constants, frame, weights)
    if not kept.any():
        return None
    by_name = {str(name): name for name in frame.columns}

    def levels(node: Node, values: Column) -> Levels:
        if node.is_call("cut"):
            names = interval_names(node, constants[node.text])
            return replace(Levels.of(values), categories=names)
        return Levels.of(values, None, frame[by_name[node.text]] if node.kind == "column" else None)

    found: dict[str, Any] = {"labels": {}, "widths": {}, "truths": {}, "cells": {}, "open": 0}
    subjects = [node.parts[0] for node in _nodes(formula) if node.is_match]
    for node in formula.variables:
        value = variables.value(node)
        if isinstance(value, Labels):
            subjects.append(_subject(node))
        else:
            found["widths"][node.text, value.shape[1:]] = 1
            if value.dtype == bool:
                found["truths"][node.text] = 1
    for group in formula.groups:
        subjects += map(_subject, group.by)
        if len(group.by) > 1:
            found["cells"][group.name] = Levels.of(variables.groups(group.by))
    response = formula.response
    if not response.is_call("cbind", "ordered"):
        values = variables.value(response)
        if isinstance(values, Labels) or (family and family.has_classes):
            subjects.append(_subject(response))
        elif values.ndim > 1:
            found["widths"][response.text, values.shape[1:]] = 1
        else:
            if family and not (family.takes_trials or family.binary):
                family.read(values, f"the response {response.text!r}")
            # The moments, the ends, a value between them and any that is no count decide the family.
            ends = [values.min(), values.max()]
            between, odd = values[~np.isin(values, ends)][:1], values[~COUNT.holds(values)][:1]
            found["response"] = Levels.of(np.concatenate([ends, between, odd]))
            found["moments"] = Moments.of(variables.numbers(response), weights)
            undecided = family.binary if family else not (odd.size and (odd != -1).any())
            found["open"] = int(undecided)
    for node in subjects:
        found["labels"][node.text] = levels(node, variables.column(node))
    return found


class Surveyed(Variables):
    """Stands in for the variables of all the rows: each has its distinct values, or its width."""

    def __init__(self, response: Node, constants: dict[str, Array], found: dict[str, Any]) -> None:
        self._levels: dict[str, Levels] = found["labels"]
        self._cells: dict[str, Levels] = found["cells"]
        self._moments: Moments | None = found.get("moments")
        super().__init__({}, pd.RangeIndex(1), constants, np.ones(1))
        self._known |= {text: np.zeros((1, *shape)) for text, shape in found["widths"]}
        self._known |= {text: np.zeros(1, bool) for text in found.get("truths", ())}
        if "response" in found:
            self._known[response.text] = found["response"].column()
        for text, levels in self._levels.items():
            if levels.dtype is None and text in self._known:
                raise PriorlyError(f"{text!r} holds numbers in some partitions and text in others")
            if levels.dtype is None or text == response.text:
                self._known[text] = levels.column()

    def moments(self, node: Node) -> Moments | None:
        return self._moments

    def labels(self, node: Node) -> Labels:
        if node.text in self._levels:
            return self._levels[node.text].labels()
        return super().labels(node)

    def groups(self, by: tuple[Node, ...]) -> Labels:
        if len(by) == 1:
            return super().groups(by)
        ranks = [{x: at for at, x in enumerate(self.labels(node).levels)} for node in by]
        cells = self._cells[":".join(node.text for node in by)].labels()
        order = sorted(cells.levels, key=lambda cell: [*map(dict.get, ranks, cell)])
        return replace(cells, levels=order)

    def declared_order(self, node: Node) -> list[Any] | None:
        levels = self._levels.get(node.text)
        return levels.categories if levels and levels.ordered else None
