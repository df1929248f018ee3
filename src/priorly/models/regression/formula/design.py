"""A formula's design: what it learns from the first table, and the arrays it makes of any table."""

import functools
import itertools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from priorly.errors import PriorlyError, listing
from priorly.io.tables.columns import Column, Labels, as_labels, is_finite, is_missing, select, take
from priorly.io.tables.labels import Lookup
from priorly.models.regression.formula.slips import check_not_numbers, check_spellings
from priorly.models.regression.formula.syntax import Node
from priorly.models.regression.formula.terms import GroupTerm, Term, Terms, expand
from priorly.models.regression.formula.transforms import FACTOR_FUNCTIONS
from priorly.models.regression.formula.variables import Variables
from priorly.models.regression.problem import (
    RESERVED_NAMES,
    Grouping,
    GroupRows,
    Rows,
    Structure,
    check_size,
)
from priorly.numerics.arrays import Array, Matrix, Vector


class Observed(NamedTuple):
    """The complete rows of a table, ready for `Design.rows`."""

    variables: Variables
    kept: Array  # a mask over the table's rows
    missing: int


@dataclass(frozen=True, eq=False)
class Design:
    """`levels` holds each factor's, `widths` the number of columns of each other variable, and
    `group_levels` the labels of each grouping. `table_columns` is what `.` stands for."""

    formula: str
    table_columns: list[str]
    constants: dict[str, Array] = field(default_factory=dict)
    levels: dict[str, list[Any]] = field(default_factory=dict)
    widths: dict[str, int] = field(default_factory=dict)
    group_levels: dict[str, list[Any]] = field(default_factory=dict)

    @functools.cached_property
    def terms(self) -> Terms:
        return expand(self.formula, self.table_columns)

    def observe(
        self, frame: Any, weights: Vector | None, responses: bool = True, learning: bool = True
    ) -> Observed:
        """The rows of a table that have a response, every predictor and some weight.

        Unless `learning`, the table is one partition: it teaches nothing, and may have no such rows.
        """
        names = [*self.terms.response.columns() * responses, *self.terms.predictor_columns()]
        columns = select(frame, names)
        whole = {name for name, values in columns.items() if is_finite(values)}
        gaps = {name: is_missing(own) for name, own in columns.items() if name not in whole}
        missing = functools.reduce(np.logical_or, gaps.values(), np.zeros(len(frame), bool))
        kept = ~missing if weights is None else ~missing & (weights > 0)
        if learning and not kept.any():
            empty = [name for name, gap in gaps.items() if gap.all()]
            cause = f"column {empty[0]!r} is empty" if empty else "each has a gap or no weight"
            raise PriorlyError(f"no rows are left to fit: {cause}")
        row_names = frame.index
        if not kept.all():
            columns = {name: take(values, kept) for name, values in columns.items()}
            row_names = row_names[kept]
        shares = None
        if learning:
            shares = np.ones(len(row_names)) if weights is None else weights[kept]
        variables = Variables(columns, row_names, self.constants, shares, finite=whole)
        return Observed(variables, kept, int(missing.sum()))

    def learn(self, variables: Variables) -> None:
        """Record levels and widths from the first table."""
        own = set(self.terms.response.columns())
        for node in self.variables:
            if node.text == self.terms.response.text or (
                node.kind == "column" and own == {node.text}
            ):
                raise PriorlyError(
                    f"{node.text!r} is the response, so it cannot be a predictor too"
                )
            value = variables.value(node)
            if not isinstance(value, Labels):
                self.widths[node.text] = value.shape[1] if value.ndim > 1 else 0
            elif len(value.levels) < 2:
                raise PriorlyError(
                    f"{node.text!r} has the single level {value.levels[0]!r}; leave it out"
                )
            else:
                check_spellings(node, value)
                check_not_numbers(node, value)
                self.levels[node.text] = value.levels
        for group in self.terms.groups:
            for node in group.by:
                check_spellings(node, variables.labels(node))
            self.group_levels[group.name] = variables.groups(group.by).levels

    @functools.cached_property
    def structure(self) -> Structure:
        fixed = self._coded[self.terms.fixed]
        groupings = [
            Grouping(
                group.name, self._names(self._coded[group.terms]), self.group_levels[group.name]
            )
            for group in self.terms.groups
        ]
        names = self._names(fixed)
        has_intercept = () in self.terms.fixed
        return Structure(names[has_intercept:], has_intercept, groupings, self._related(fixed))

    def new_rows(self, frame: Any) -> Rows:
        """The arrays of a table to predict for, which needs no response."""
        columns = select(frame, self.terms.predictor_columns())
        return self.rows(Variables(columns, frame.index, self.constants))

    def faults(self, frame: Any) -> Array:
        """Why each row of a table cannot be predicted, or "" where it can."""
        faults = np.full(len(frame), "", object)
        columns = select(frame, self.terms.predictor_columns())
        variables = Variables(columns, frame.index, self.constants, faults=faults)
        for node in self.variables:
            self._values(node, variables)
        for node in self.terms.offsets:
            variables.numbers(node)
        for group in self.terms.groups:
            variables.groups(group.by)
        return faults

    @functools.cached_property
    def variables(self) -> list[Node]:
        """The predictors that the terms multiply together."""
        products = [*self.terms.fixed, *(term for g in self.terms.groups for term in g.terms)]
        return list(dict.fromkeys(node for term in products for node in term))

    def column_levels(self) -> dict[str, list[Any]]:
        """The known labels of each table column that is a factor or labels groups."""
        found: dict[str, list[Any]] = {}
        for group in self.terms.groups:
            levels = self.group_levels[group.name]
            for at, node in enumerate(group.by):
                own = levels if len(group.by) == 1 else list(dict.fromkeys(x[at] for x in levels))
                found |= dict.fromkeys(_labelling_column(node), own)
        for node in self.variables:
            if node.text in self.levels:
                found |= dict.fromkeys(_labelling_column(node), self.levels[node.text])
        return found

    def rows(self, variables: Variables) -> Rows:
        offset = np.zeros(len(variables.row_names))
        for node in self.terms.offsets:
            offset += variables.numbers(node)
        groups = [
            GroupRows(self._group_codes(group, variables), self._matrix(group.terms, variables))
            for group in self.terms.groups
        ]
        return Rows(self._matrix(self.terms.fixed, variables, skip_intercept=True), offset, groups)

    @functools.cached_property
    def _lookups(self) -> dict[tuple[str, str], Lookup]:
        tables = {"factor": self.levels, "group": self.group_levels}
        return {
            (kind, name): Lookup(levels)
            for kind, table in tables.items()
            for name, levels in table.items()
        }

    def _group_codes(self, group: GroupTerm, variables: Variables) -> Array:
        """Labels that the fit has not seen, and each missing one, get codes past the known ones."""
        labels = variables.groups(group.by)
        codes = labels.recode(self._lookups["group", group.name])
        new = codes < 0
        if new.any():
            own = np.where(
                labels.codes < 0, len(labels.levels) + np.arange(codes.size), labels.codes
            )
            known = len(self.group_levels[group.name])
            codes[new] = known + np.unique(own[new], return_inverse=True)[1]
        return codes

    def _factor_codes(self, node: Node, variables: Variables) -> Array:
        labels = as_labels(variables.value(node))
        codes = labels.recode(self._lookups["factor", node.text])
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

    def _code(self, terms: tuple[Term, ...]) -> list["_Coded"]:
        """A factor drops its first level in a term where earlier terms already span it."""
        spanned: set[frozenset[str]] = set()
        coded, total = [], 0
        for term in terms:
            texts = frozenset(node.text for node in term)
            factors = {text for text in texts if text in self.levels}
            whole = {text for text in factors if texts - {text} not in spanned}
            ranges = [
                range(node.text not in whole, len(self.levels[node.text]))
                if node.text in factors
                else range(self.widths[node.text] or 1)
                for node in term
            ]
            total += math.prod(len(columns) for columns in ranges)
            check_size(total, ":".join(node.text for node in term))
            columns = list(itertools.product(*ranges))
            numeric_width = math.prod(self.widths.get(text) or 1 for text in texts)
            if whole and whole == factors and texts - whole in spanned and numeric_width == 1:
                columns = columns[1:]
            for count in range(len(whole) + 1):
                spanned |= {texts - set(gone) for gone in itertools.combinations(whole, count)}
            coded.append(_Coded(term, columns))
        return coded

    def _names(self, coded: list["_Coded"]) -> list[str]:
        def part(node: Node, index: int) -> str:
            if node.text in self.levels:
                return f"{node.text}[{self.levels[node.text][index]}]"
            if self.widths[node.text]:
                return f"{node.text}[{index + 1}]"
            return f"`{node.text}`" if node.text in RESERVED_NAMES else node.text

        return [
            ":".join(map(part, term, column)) or "Intercept"
            for term, columns in coded
            for column in columns
        ]

    def _related(self, coded: list["_Coded"]) -> list[list[int]]:
        """Sets of columns whose terms, two or more, are linked by the table columns they use."""
        sets: list[tuple[set[str], list[list[int]]]] = []
        owners: dict[str, int] = {}
        start = 0
        for term, columns in (item for item in coded if item.term):
            names = {name for node in term for name in node.columns()}
            members = [list(range(start, start + len(columns)))]
            start += len(columns)
            for index in {owners[name] for name in names if name in owners}:
                names, members = names | sets[index][0], sets[index][1] + members
                sets[index] = set(), []
            owners |= dict.fromkeys(names, len(sets))
            sets.append((names, members))
        return [list(itertools.chain(*members)) for _, members in sets if len(members) > 1]

    @functools.cached_property
    def _coded(self) -> dict[tuple[Term, ...], list["_Coded"]]:
        blocks = [self.terms.fixed, *(group.terms for group in self.terms.groups)]
        return {terms: self._code(terms) for terms in blocks}

    def _matrix(
        self, terms: tuple[Term, ...], variables: Variables, skip_intercept: bool = False
    ) -> Matrix:
        coded = [item for item in self._coded[terms] if item.term or not skip_intercept]
        count, length = sum(len(item.columns) for item in coded), len(variables.row_names)
        check_size(count, rows=length)
        out = np.empty((count, length))
        lines = iter(out)
        for term, columns in coded:
            values = [self._values(node, variables) for node in term]
            for column in columns:
                line, parts = next(lines), zip(term, values, column, strict=True)
                factors = (v == at if n.text in self.levels else v[:, at] for n, v, at in parts)
                line[:] = next(factors, 1.0)
                for factor in factors:
                    line *= factor
        return out.T

    def _values(self, node: Node, variables: Variables) -> Array:
        if node.text in self.levels:
            return self._factor_codes(node, variables)
        value: Column = variables.value(node)
        if self.widths[node.text] and not isinstance(value, Labels):
            return value
        return variables.numbers(node)[:, None]


class _Coded(NamedTuple):
    """A term's columns, each as the level or basis column that it takes from each variable."""

    term: Term
    columns: list[tuple[int, ...]]


def _labelling_column(node: Node) -> list[str]:
    """The column whose values a variable takes as they are, if there is one."""
    inner = node.parts[0] if node.is_call(*FACTOR_FUNCTIONS) else node
    return [inner.text] if inner.kind == "column" else []
