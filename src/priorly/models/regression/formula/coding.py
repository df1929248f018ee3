"""From a formula and its first table to a design: which columns each term gives, and their names."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from priorly.errors import PriorlyError
from priorly.io.tables.columns import Labels
from priorly.models.regression.formula.design import (
    WHERE_FALSE,
    WHERE_TRUE,
    Design,
    PredictorDesign,
    Product,
    TermDesign,
)
from priorly.models.regression.formula.expansion import Formula, GroupTerm, Interaction, RightSide
from priorly.models.regression.formula.syntax import Node
from priorly.models.regression.formula.typos import check_not_numbers, check_spellings
from priorly.models.regression.formula.variables import Variables
from priorly.models.regression.structure import RESERVED_NAMES, check_size
from priorly.models.regression.terms.coefficients import Coefficients
from priorly.models.regression.terms.random import RandomTerm
from priorly.models.regression.terms.registry import TERM_KINDS


def resolve(formula: Formula, variables: Variables) -> Design:
    """Learn the levels and widths of the variables, and code each term under treatment contrasts."""
    coder = _Coder(formula, variables)
    predictors = [coder.predictor(name, side) for name, side in formula.sides.items()]
    return Design(
        formula.text, formula.response, predictors, variables.constants, coder.levels, coder.widths
    )


def single_level_columns(formula: Formula, variables: Variables) -> list[str]:
    """The factors that only a `.` brings in, and that have one level."""
    values = {n.text: variables.value(n) for n in formula.variables if n.text in formula.unnamed}
    return [name for name, own in values.items() if isinstance(own, Labels) and len(own.levels) < 2]


class _Coder:
    def __init__(self, formula: Formula, variables: Variables) -> None:
        self._variables = variables
        self.levels: dict[str, list[Any]] = {}
        self.widths: dict[str, int] = {}
        self._truths: set[str] = set()
        response = formula.response
        for node in formula.variables:
            alone = node.kind == "column" and set(response.columns()) == {node.text}
            if alone or node.text == response.text:
                raise PriorlyError(
                    f"{node.text!r} is the response, so it cannot be a predictor too"
                )
            value = variables.value(node)
            if not isinstance(value, Labels):
                self.widths[node.text] = value.shape[1] if value.ndim > 1 else 0
                if value.dtype == bool or node.is_condition:
                    self._truths.add(node.text)
            elif len(value.levels) < 2:
                raise PriorlyError(
                    f"{node.text!r} has the single level {value.levels[0]!r}; leave it out"
                )
            else:
                check_spellings(node, value)
                check_not_numbers(node, value)
                self.levels[node.text] = value.levels

    def predictor(self, parameter: str, side: RightSide) -> PredictorDesign:
        suffix = f"@{parameter}" if parameter else ""
        fixed = [product for product in self._code(side.fixed) if product.variables]
        names = [name for product in fixed for name in self._names(product)]
        coefficients = Coefficients(names, () in side.fixed, _related(fixed), suffix)
        grouped = {
            (design.term.name, *design.term.columns): design
            for group in side.groups
            for design in self._group_terms(group, suffix)
        }
        terms = list(grouped.values())
        for call in side.calls:
            term = replace(TERM_KINDS[str(call.value)].learn(call, self._variables), suffix=suffix)
            by = tuple(
                node for node, name in zip(call.parts, call.keywords, strict=True) if not name
            )
            terms.append(TermDesign(term, by, self._code(((),))))
        return PredictorDesign(coefficients, fixed, side.offsets, terms)

    def _group_terms(self, group: GroupTerm, suffix: str) -> list[TermDesign]:
        """One term for all the columns, or one for each if they are uncorrelated."""
        for node in group.by:
            check_spellings(node, self._variables.labels(node))
        products, levels = self._code(group.terms), self._variables.groups(group.by).levels
        names = [name for product in products for name in self._names(product)]
        if group.correlated:
            return [TermDesign(RandomTerm(group.name, names, levels, suffix), group.by, products)]
        singles = [Product(nodes, [column]) for nodes, columns in products for column in columns]
        return [
            TermDesign(RandomTerm(group.name, [name], levels, suffix), group.by, [single])
            for name, single in zip(names, singles, strict=True)
        ]

    def _indices(self, node: Node, every_level: bool) -> Sequence[int]:
        """Which of a variable's columns a term takes."""
        if node.text in self._truths:
            return (WHERE_FALSE, WHERE_TRUE) if every_level else (WHERE_TRUE,)
        if node.text in self.levels:
            return range(0 if every_level else 1, len(self.levels[node.text]))
        return range(self.widths[node.text] or 1)

    def _code(self, terms: tuple[Interaction, ...]) -> list[Product]:
        """A factor drops its first level in a term where earlier terms already span it.

        A yes/no variable is a factor whose first level is no.
        """
        spanned: set[frozenset[str]] = set()
        coded, total = [], 0
        for term in terms:
            texts = frozenset(node.text for node in term)
            factors = {text for text in texts if text in self.levels or text in self._truths}
            whole = {text for text in factors if texts - {text} not in spanned}
            ranges = [self._indices(node, node.text in whole) for node in term]
            total += math.prod(len(columns) for columns in ranges)
            check_size(total, ":".join(node.text for node in term))
            columns = list(itertools.product(*ranges))
            numeric_width = math.prod(self.widths.get(text) or 1 for text in texts)
            if whole and whole == factors and texts - whole in spanned and numeric_width == 1:
                columns = columns[1:]
            for count in range(len(whole) + 1):
                spanned |= {texts - set(gone) for gone in itertools.combinations(whole, count)}
            coded.append(Product(term, [list(column) for column in columns]))
        return coded

    def _names(self, product: Product) -> list[str]:
        """A yes/no variable shows its level only in a term that has columns for both."""
        term, columns = product
        both_levels = {
            node.text
            for column in columns
            for node, index in zip(term, column, strict=True)
            if node.text in self._truths and index == WHERE_FALSE
        }

        def part(node: Node, index: int) -> str:
            if node.text in both_levels:
                return f"{node.text}[{index == WHERE_TRUE}]"
            if node.text in self.levels:
                return f"{node.text}[{self.levels[node.text][index]}]"
            if self.widths[node.text]:
                return f"{node.text}[{index + 1}]"
            return f"`{node.text}`" if node.text in RESERVED_NAMES else node.text

        return [":".join(map(part, term, column)) or "Intercept" for column in columns]


def _related(coded: list[Product]) -> list[list[int]]:
    """Sets of columns whose terms, two or more, are linked by the table columns they use."""
    sets: list[tuple[set[str], list[list[int]]]] = []
    owners: dict[str, int] = {}
    start = 0
    for term, columns in coded:
        names = {name for node in term for name in node.columns()}
        members = [list(range(start, start + len(columns)))]
        start += len(columns)
        for index in {owners[name] for name in names if name in owners}:
            names, members = names | sets[index][0], sets[index][1] + members
            sets[index] = set(), []
        owners |= dict.fromkeys(names, len(sets))
        sets.append((names, members))
    return [list(itertools.chain(*members)) for _, members in sets if len(members) > 1]
