"""The one route from a table to a regression's data: for a first fit, a stream or an update."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from priorly.errors import PriorlyError, listing
from priorly.io.streaming.partitions import Partitions
from priorly.io.tables.columns import is_missing, select
from priorly.models.regression.data import Data
from priorly.models.regression.families.base import Family
from priorly.models.regression.families.registry import model_of
from priorly.models.regression.formula.coding import resolve, single_level_columns
from priorly.models.regression.formula.design import Design
from priorly.models.regression.formula.expansion import Formula, expand
from priorly.models.regression.formula.observing import Observed, observe, table_and_weights
from priorly.models.regression.formula.response import (
    choose_family,
    declared_order,
    named_family,
    read_response,
)
from priorly.models.regression.formula.survey import survey
from priorly.models.regression.formula.syntax import columns_read, quoted
from priorly.models.regression.formula.variables import Variables
from priorly.models.regression.structure import Structure
from priorly.numerics.arrays import Array, Vector
from priorly.progress import notice

NO_ROWS = "no rows are left to fit: there are none, or each has a gap or no weight"


@dataclass(frozen=True)
class TableReader:
    """All that a first table settles: the design, the family, and the response's classes if any."""

    design: Design
    family: Family
    classes: Sequence[Any] | None

    @classmethod
    def learn(
        cls, formula: Formula, family: str, variables: Variables, order: list[Any] | None
    ) -> Self:
        """`order` has all the response's levels, if the table itself orders them."""
        chosen, classes = choose_family(formula.response, variables, family, order)
        return cls(resolve(formula, variables), chosen, classes)

    def model(self) -> tuple[Structure, Family]:
        return model_of(self.family, self.design.model_predictors(), self.classes)

    def observe(self, frame: Any, weights: Vector | None, partition: bool = False) -> Observed:
        """The complete rows of a later table, or of one partition."""
        nodes = [self.design.response, *self.design.nodes]
        return observe(frame, weights, nodes, self.design.constants, partition=partition)

    def data(self, observed: Observed) -> Data:
        variables = observed.variables
        response, trials = read_response(self.design.response, variables, self.family, self.classes)
        return Data(self.design.rows(variables), response, trials, observed.weights)


def formula_for(text: str, family: str, frame: Any, sample_weight: Any) -> Formula:
    """A formula expanded over a table's columns, other than one that holds the weights."""
    weights = sample_weight if isinstance(sample_weight, str) else None
    formula = expand(text, [str(name) for name in frame.columns if str(name) != weights])
    named = named_family(formula.response, family)
    return formula.with_parameters(named.further if named else ())


def read_first_table(
    text: str, family: str, table: Any, sample_weight: Any
) -> tuple[TableReader, Observed]:
    """Learn from a table in memory. Gives the reader and the table's complete rows."""
    frame, weights = table_and_weights(table, sample_weight)
    formula = formula_for(text, family, frame, sample_weight)
    observed = observe(frame, weights, [formula.response, *formula.nodes()], {}, learning=True)
    while constant := single_level_columns(formula, observed.variables):
        # One column's gaps may be all that leaves the others a single level.
        gaps = {name: is_missing(own).sum() for name, own in select(frame, constant).items()}
        _blame_gaps(formula, frame, observed, constant)
        formula = _without(formula, [name for name in gaps if gaps[name] == max(gaps.values())])
        observed = observe(frame, weights, [formula.response, *formula.nodes()], {}, learning=True)
    order = declared_order(formula.response, frame)
    try:
        return TableReader.learn(formula, family, observed.variables, order), observed
    except PriorlyError as error:
        if "single level" in str(error):
            _blame_gaps(formula, frame, observed, ())
        raise


def _blame_gaps(formula: Formula, frame: Any, observed: Observed, dropped: Sequence[str]) -> None:
    """If most rows are lost to one column's missing values, that is why a factor has one level."""
    if observed.n_missing > (left := int(observed.kept.sum())):
        columns = select(frame, columns_read(formula.nodes()))
        gaps = {name: int(is_missing(own).sum()) for name, own in columns.items()}
        worst = max(gaps, key=gaps.__getitem__)
        if gaps[worst] > left and worst not in dropped:
            raise PriorlyError(
                f"only {left:,} of {len(frame):,} rows are complete, too few to show every level: "
                f"{worst!r} is missing in {gaps[worst]:,}. Leave it out, by adding - {quoted(worst)} "
                "to the formula, or give its missing values a level"
            ) from None


def read_partitions(
    formula: Formula, family: str, tables: Partitions
) -> tuple[TableReader, Partitions]:
    """Learn from partitions of a table and its weights.

    Gives the reader, and partitions of the `Data`, or None, and the number of incomplete rows.
    """
    parts = tables.map(functools.partial(table_and_weights, partition=True))
    if (surveyed := survey(formula, parts, named_family(formula.response, family))) is None:
        raise PriorlyError(NO_ROWS)
    if constant := single_level_columns(formula, surveyed):
        return read_partitions(_without(formula, constant), family, tables)
    reader = TableReader.learn(formula, family, surveyed, surveyed.declared_order(formula.response))

    def read(frame: Any, weights: Vector | None) -> tuple[Data | None, int]:
        observed = reader.observe(frame, weights, partition=True)
        return reader.data(observed) if observed.kept.any() else None, observed.n_missing

    return reader, parts.map(read)


def _without(formula: Formula, constant: list[str]) -> Formula:
    notice(f"left out for having a single level: {listing(constant)}")
    return formula.without(constant)


def complete_rows(text: str, frame: Any, weights: str | None) -> Array:
    """A mask of the rows that have every value that a formula needs."""
    formula = expand(text, [str(name) for name in frame.columns if name != weights])
    return observe(frame, None, [formula.response, *formula.nodes()], {}).kept
