"""Averages of the mean response over a table's rows, with one column set to a chosen value.

This is standardisation, or the g-formula (Robins, 1986). The other columns stay as they are, and
the rows are averaged within each posterior draw.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError, listing, unknown
from priorly.io.tables.columns import as_labels, combine, select
from priorly.models.regression.data import Rows
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.formula.design import Design
from priorly.models.regression.formula.syntax import columns_read
from priorly.models.regression.interpret.derivatives import (
    Derivative,
    as_numbers,
    derivative,
    with_numbers,
)
from priorly.models.regression.interpret.identification import Uninformed
from priorly.models.regression.interpret.kept_table import MOST_ROWS
from priorly.models.regression.predict.means import MeanResponse
from priorly.numerics.arrays import Array, Vector

GROUPS = ("population", "observed", "typical")
MOST_SUBGROUPS = 1000
# Past this many rows times draws, the draws are thinned, though to no fewer than `_LEAST_DRAWS`.
_MOST_ENTRIES, _LEAST_DRAWS = 4_000_000, 1000
_MOST_SUMS = 1000
_STEP = 1e-4


def removed_terms(
    design: Design, groups: str, named: Sequence[str], absent: Sequence[str]
) -> set[str]:
    """The terms that lose their own effects. One keeps them if the `named` columns settle its level,
    and cannot if one of its columns is `absent` from the table."""
    if groups not in GROUPS:
        raise unknown("choice of groups", groups, GROUPS)
    removed = set()
    for term, by, _ in design.terms:
        labels = set(columns_read(by)).intersection(design.group_columns)
        kept = groups == "observed" or (labels and labels <= set(named))
        if term.independent and not (kept and labels.isdisjoint(absent)):
            removed.add(term.name)
    return removed


class Standardiser:
    """Averages within each subgroup, which is a combination of the columns `by`.

    A figure that only the prior informs is NaN, and `notes` then says why.

    Args:
        varied: The columns that will be set.
        most: The most distinct rows to use. Of more, a weighted sample is taken.
    """

    def __init__(
        self,
        design: Design,
        fitted: Fitted,
        frame: Any,
        weights: Vector,
        varied: Sequence[str],
        by: Sequence[str],
        groups: str,
        most: int = MOST_ROWS,
    ) -> None:
        self._design, self._uninformed = design, Uninformed(fitted)
        self._predictors = fitted.structure.predictors
        self.notes: list[str] = []
        absent = [name for name in design.group_columns if name not in frame and name not in varied]
        self.removed = removed_terms(design, groups, [*varied, *by], absent)
        own_groups = columns_read(
            [n for own in design.terms if own.term.name not in self.removed for n in own.by]
        )
        for name in set(varied).intersection(design.group_columns).difference(own_groups):
            raise PriorlyError(
                f"{name!r} labels groups only with another column; name that one in by"
            )
        self._by = list(by)
        self.subgroups, members = subgroups(frame, by)
        frame = design.with_group_columns(frame)[design.predictor_columns]
        used = [name for name in frame if name not in design.group_columns or name in own_groups]
        picks, shares = _distinct_rows(frame[used], members, weights, most)
        self._frame, self._members = frame.iloc[picks].reset_index(drop=True), members[picks]
        self._weights = (self._members == np.arange(len(self.subgroups))[:, None]) * shares
        self._weights /= self._weights.sum(axis=1, keepdims=True)
        self._rows = design.new_rows(self._frame)
        n_draws = len(next(iter(fitted.draws.values())))
        thinned = fitted.family.link != "identity" and picks.size * n_draws > _MOST_ENTRIES
        stride = max(n_draws // _LEAST_DRAWS, 1) if thinned else 1
        self._means = MeanResponse(fitted, self.removed, groups != "typical", stride)

    def _rows_with(self, column: str, value: Any) -> Rows:
        """A row stays in its own groups, unless the column is nothing but a label of groups."""
        rows = self._design.new_rows(self._frame.assign(**{column: [value] * len(self._frame)}))
        if column in self._design.group_columns or column in self._design.structure_columns:
            return rows
        return with_numbers(self._rows, as_numbers(rows))

    def average(self, column: str, value: Any) -> Array:
        """(n_subgroups, n_outcomes, n_draws): the mean response, were every row to have the value."""
        rows = self._rows_with(column, value)
        averages = self._means.totals(rows, self._weights)
        return self._withheld(averages, self._uninformed.in_rows(rows), column, value)

    @functools.cached_property
    def as_they_are(self) -> Array:
        """The averages with no column set."""
        return self._means.totals(self._rows, self._weights)

    def slopes(self, columns: Sequence[str]) -> dict[str, Array]:
        """The average derivative of the mean response by each of some columns of numbers."""
        derivatives = {name: derivative(self._design, self._frame, name) for name in columns}
        shared = {name: own for name, own in derivatives.items() if own.in_coefficients_alone}
        n_sums = len(self._weights) * sum(own.places.size for own in shared.values())
        # The chain rule takes a pass for each predictor, and the tangents one for each column.
        worthwhile = len(shared) > len(self._predictors) and n_sums <= _MOST_SUMS
        slopes = self._by_chain_rule(shared) if worthwhile else {}
        for name, own in derivatives.items():
            if name not in slopes:
                slopes[name] = self._along_tangents(own)
            if self._uninformed.names:
                tangents = with_numbers(self._rows, own.full())
                self._withheld(slopes[name], self._uninformed.in_rows(tangents, 0.0), name, None)
        return slopes

    def _along_tangents(self, found: Derivative) -> Array:
        """Each row moves along its tangent, by a step that is small for every column of the design."""
        numbers, tangents = as_numbers(self._rows), found.full()
        units = np.where(np.ptp(numbers, axis=0) > 0, numbers.std(axis=0), 1.0)
        speeds = np.abs(tangents / units).max(axis=1)
        steps = _STEP / np.where(speeds > 0, speeds, speeds.max() or 1.0)
        above, below = (
            self._means.totals(
                with_numbers(self._rows, numbers + move), self._weights / (2 * steps)
            )
            for move in (steps[:, None] * tangents, -steps[:, None] * tangents)
        )
        return above - below

    def _by_chain_rule(self, derivatives: Mapping[str, Derivative]) -> dict[str, Array]:
        values = np.hstack([own.values for own in derivatives.values()])
        places = np.concatenate([own.places for own in derivatives.values()])
        weights = (values.T[:, None] * self._weights).reshape(-1, len(values))
        total: Any = 0.0
        for at in range(len(self._predictors)):
            sums = self._means.gradient_totals(self._rows, weights, at)
            sums = sums.reshape(places.size, len(self._weights), *sums.shape[1:])
            total = total + sums * self._means.coefficients(at)[places, None, None]
        ends = np.cumsum([own.places.size for own in derivatives.values()])
        parts = zip(derivatives, np.split(total, ends[:-1]), strict=True)
        return {name: part.sum(axis=0) for name, part in parts}

    def _withheld(self, figures: Array, unknowable: Array, column: str, value: Any) -> Array:
        if not unknowable.any():
            return figures
        figures[np.unique(self._members[unknowable])] = np.nan
        others = [
            name
            for name in self._design.column_levels()
            if name != column
            and any(name in own and column in own for own in self._design.interactions)
        ]
        if others:
            cells = self._frame.loc[unknowable, others].drop_duplicates().to_numpy().tolist()
            own = "" if value is None else f"{column} = {value} with "
            where = "; or ".join(
                own + ", ".join(f"{n} = {x}" for n, x in zip(others, cell, strict=True))
                for cell in cells[:3]
            )
            way_out = (
                "" if set(others) <= set(self._by) else f" by={others!r} shows what they inform."
            )
            note = f"the data say nothing of {where}.{way_out}"
        else:
            aliased = listing(self._uninformed.names)
            note = f"the data cannot tell {aliased} apart, so only the prior informs {column}."
        if (note := f"Left empty: {note}") not in self.notes:
            self.notes.append(note)
        return figures


def subgroups(
    frame: Any, by: Sequence[str], most: int = MOST_SUBGROUPS
) -> tuple[list[tuple[Any, ...]], Array]:
    """The combinations of the columns that occur, and which one each row has."""
    if not by:
        return [()], np.zeros(len(frame), int)
    labels = combine([as_labels(own) for own in select(frame, by).values()])
    if (labels.codes < 0).any():
        raise PriorlyError(f"by needs a value in every row, but {listing(by)} has missing ones")
    if len(labels.levels) > most:
        raise PriorlyError(f"{listing(by)} gives over {most:,} subgroups; use fewer")
    return [own if len(by) > 1 else (own,) for own in labels.levels], labels.codes


def _distinct_rows(frame: Any, members: Array, weights: Vector, most: int) -> tuple[Array, Vector]:
    """One row of each kind, with the share of its subgroup that the kind has.

    Of over `most` kinds, the heavy ones are all kept, and the rest are sampled in proportion to their
    shares and reweighted (Horvitz and Thompson, 1952).
    """
    keys = frame.assign(**{"": members})
    kinds = pd.util.hash_pandas_object(keys, index=False).to_numpy()
    _, picks, kinds = np.unique(kinds, return_index=True, return_inverse=True)
    totals = np.bincount(members, weights)
    if not totals.all():
        raise PriorlyError("a subgroup has no weight, so it has no average")
    shares: Any = np.bincount(kinds, weights / totals[members])
    picks, shares = picks[shares > 0], shares[shares > 0]
    if picks.size <= most:
        return picks, shares
    threshold = shares.sum() / most
    for _ in range(10):
        heavy = shares >= threshold
        threshold = shares[~heavy].sum() / (most - heavy.sum())
    order = np.argsort(members[picks], kind="stable")
    ends = np.cumsum(np.minimum(shares[order] / threshold, 1.0))
    chosen = order[np.unique(np.searchsorted(ends, np.arange(0.5, ends[-1])))]
    return picks[chosen], np.maximum(shares[chosen], threshold)
