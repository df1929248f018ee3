"""A fitted formula's design: its resolved columns, and the arrays that it makes of any table.

Nothing here reads the formula's text, so a saved model keeps the columns that it was fitted with.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from priorly.errors import listing, unknown
from priorly.io.tables.columns import Column, Labels, as_labels, select
from priorly.io.tables.labels import Lookup
from priorly.models.regression.data import PredictorRows, Rows, TermRows
from priorly.models.regression.formula.factors import factor_options
from priorly.models.regression.formula.syntax import Node, columns_read
from priorly.models.regression.formula.transforms import FACTOR_FUNCTIONS
from priorly.models.regression.formula.variables import Variables
from priorly.models.regression.structure import Predictor, check_size
from priorly.models.regression.terms.coefficients import Coefficients
from priorly.models.regression.terms.random import RandomTerm
from priorly.numerics.arrays import Array, Matrix

# The indices of the two columns that a yes/no variable can give: itself, and one minus it.
WHERE_TRUE, WHERE_FALSE = 0, 1


class Product(NamedTuple):
    """The columns of one term. Each lists the level or basis column that it takes of each variable."""

    variables: tuple[Node, ...]
    columns: list[list[int]]


class TermDesign(NamedTuple):
    """A random term, the variables that label its levels, and its columns."""

    term: RandomTerm
    by: tuple[Node, ...]
    products: list[Product]


class PredictorDesign(NamedTuple):
    """One formula's right side. `products` give the columns of `coefficients`."""

    coefficients: Coefficients
    products: list[Product]
    offsets: tuple[Node, ...]
    terms: list[TermDesign]


@dataclass(frozen=True, eq=False)
class Design:
    """How a table becomes the rows of a regression.

    Attributes:
        formula: The text, for headings alone.
        constants: What each transform, such as `scale(x)`, learned from the first table.
        levels: Those of each factor, by the variable's text.
        widths: The number of columns of each other variable, or 0 for a plain number.
    """

    formula: str
    response: Node
    predictors: list[PredictorDesign]
    constants: dict[str, Array]
    levels: dict[str, list[Any]]
    widths: dict[str, int]

    def model_predictors(self) -> list[Predictor]:
        """One for each right side."""
        return [
            Predictor(own.coefficients, [design.term for design in own.terms], at)
            for at, own in enumerate(self.predictors)
        ]

    @property
    def terms(self) -> list[TermDesign]:
        return [term for predictor in self.predictors for term in predictor.terms]

    @property
    def products(self) -> list[Product]:
        own = [product for predictor in self.predictors for product in predictor.products]
        return own + [product for term in self.terms for product in term.products]

    @functools.cached_property
    def variables(self) -> list[Node]:
        """The predictors that the terms multiply together."""
        return list(dict.fromkeys(node for product in self.products for node in product.variables))

    @functools.cached_property
    def nodes(self) -> list[Node]:
        """Every variable, offset and label on a right side."""
        nodes: list[Node] = []
        for predictor in self.predictors:
            nodes += [
                *(node for p in predictor.products for node in p.variables),
                *predictor.offsets,
            ]
            for term in predictor.terms:
                nodes += [*(node for p in term.products for node in p.variables), *term.by]
        return nodes

    @functools.cached_property
    def predictor_columns(self) -> list[str]:
        """The table's columns that a prediction needs."""
        return columns_read(self.nodes)

    @functools.cached_property
    def structure_columns(self) -> list[str]:
        """The columns that place a row among the dependent levels of a term, as times do."""
        return columns_read([n for own in self.terms if not own.term.independent for n in own.by])

    @functools.cached_property
    def group_columns(self) -> list[str]:
        """The columns that do nothing but label groups. A prediction can do without them."""
        offsets = [node for own in self.predictors for node in own.offsets]
        needed = {*columns_read([*self.variables, *offsets]), *self.structure_columns}
        return [name for name in self.predictor_columns if name not in needed]

    @functools.cached_property
    def interactions(self) -> list[set[str]]:
        """The columns that each term reads."""
        return [set(columns_read(product.variables)) for product in self.products]

    def with_group_columns(self, frame: Any) -> Any:
        """The table, in which a missing column of groups puts each row in a new group."""
        present = [str(name) for name in frame.columns]
        absent = [name for name in self.group_columns if name not in present]
        unused = {name.casefold() for name in present if name not in self.predictor_columns}
        for name in absent:
            if name.casefold() in unused:
                raise unknown("column", name, present)
        return frame.assign(**dict.fromkeys(absent, np.nan)) if absent else frame

    def column_levels(self) -> dict[str, list[Any]]:
        """The known labels of each table column that is a factor or labels groups."""
        found: dict[str, list[Any]] = {}
        for term, by, _ in self.terms:
            for at, node in enumerate(by):
                own = (
                    term.levels if len(by) == 1 else list(dict.fromkeys(x[at] for x in term.levels))
                )
                found |= dict.fromkeys(_labelling_column(node), own)
        for node in self.variables:
            if node.text in self.levels:
                found |= dict.fromkeys(_labelling_column(node), self.levels[node.text])
        return found

    def new_rows(self, frame: Any) -> Rows:
        """The rows of a table to predict for, which needs no response."""
        frame = self.with_group_columns(frame)
        return self.rows(
            Variables(select(frame, self.predictor_columns), frame.index, self.constants)
        )

    def row_problems(self, frame: Any) -> Array:
        """Why each row of a table cannot be predicted, or "" where it can."""
        problems = np.full(len(frame), "", object)
        columns = select(self.with_group_columns(frame), self.predictor_columns)
        variables = Variables(columns, frame.index, self.constants, problems=problems)
        for node in self.variables:
            self._values(node, variables)
        for predictor in self.predictors:
            for node in predictor.offsets:
                variables.numbers(node)
            self._term_rows(predictor, variables)
        return problems

    def rows(self, variables: Variables) -> Rows:
        designs = []
        for predictor in self.predictors:
            offset = np.zeros(len(variables.row_names))
            for node in predictor.offsets:
                offset += variables.numbers(node)
            terms = self._term_rows(predictor, variables)
            designs.append(
                PredictorRows(self._matrix(predictor.products, variables), offset, terms)
            )
        return Rows(designs)

    def _term_rows(self, predictor: PredictorDesign, variables: Variables) -> list[TermRows]:
        return [
            term.rows(by, self._matrix(products, variables), variables)
            for term, by, products in predictor.terms
        ]

    def _matrix(self, products: list[Product], variables: Variables) -> Matrix:
        count, length = sum(len(own.columns) for own in products), len(variables.row_names)
        check_size(count, rows=length)
        out = np.empty((count, length))
        lines = iter(out)
        for nodes, columns in products:
            values = [self._values(node, variables) for node in nodes]
            for column in columns:
                line, parts = next(lines), zip(nodes, values, column, strict=True)
                factors = itertools.starmap(self._column, parts)
                line[:] = next(factors, 1.0)
                for factor in factors:
                    line *= factor
        return out.T

    def _column(self, node: Node, values: Array, index: int) -> Array:
        if node.text in self.levels:
            return values == index
        if self.widths[node.text]:
            return values[:, index]
        return 1.0 - values if index == WHERE_FALSE else values

    @functools.cached_property
    def _lookups(self) -> dict[str, Lookup]:
        return {name: Lookup(levels) for name, levels in self.levels.items()}

    def _factor_codes(self, node: Node, variables: Variables) -> Array:
        labels = as_labels(variables.value(node))
        codes = labels.recode(self._lookups[node.text])
        if (codes < 0).any():
            variables.refuse(labels.codes < 0, lambda _: f"column {node.text!r} is missing")
            variables.refuse(
                codes < 0,
                lambda at: (
                    f"column {node.text!r} has the level {labels.levels[labels.codes[at]]!r}"
                ),
                f", which the fit has not seen; it knows {listing(self.levels[node.text])}",
            )
        return codes

    def _values(self, node: Node, variables: Variables) -> Array:
        if node.text in self.levels:
            return self._factor_codes(node, variables)
        value: Column = variables.value(node)
        if self.widths[node.text] and not isinstance(value, Labels):
            return value
        return variables.numbers(node)


def _labelling_column(node: Node) -> list[str]:
    """The column whose values a variable takes as they are, if there is one."""
    keeps_labels = node.is_call(*FACTOR_FUNCTIONS) and factor_options(node)["labels"] is None
    inner = node.parts[0] if keeps_labels else node
    return [inner.text] if inner.kind == "column" else []
