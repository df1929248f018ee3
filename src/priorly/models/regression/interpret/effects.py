"""What a predictor does to the mean response, on the response's own scale.

Every figure sets one column for all the rows of a table, leaves the other columns as they are, and
averages over the rows within each draw.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError, unknown
from priorly.inference.results import Draws
from priorly.io.tables.columns import Labels, select
from priorly.io.tables.labels import Lookup
from priorly.models.regression.data import Rows
from priorly.models.regression.families.base import Family
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.formula.design import Design
from priorly.models.regression.formula.response import labelled
from priorly.models.regression.formula.transforms import FACTOR_FUNCTIONS
from priorly.models.regression.interpret.kept_table import MOST_ROWS, KeptTable
from priorly.models.regression.predict.predictions import draw_predictions
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.threads import map_threads, slices
from priorly.report.tables import summarise_draws

MOST_CONTRASTS = 5000
# Of the column's SD or of each value, whichever is less, so that a logarithm stays defined.
_STEP = 1e-4


class Effects:
    """`means` gives rows' mean responses in each draw. `row_weights` weigh the rows of `frame`."""

    def __init__(
        self, design: Design, means: Callable[[Rows], Matrix], frame: Any, row_weights: Vector
    ) -> None:
        self._design, self._means = design, means
        self._frame, self._row_weights = frame, row_weights / row_weights.sum()
        self._levels = design.column_levels()
        self.columns = list(dict.fromkeys(n for node in design.variables for n in node.columns()))

    def _values(self, column: str) -> Any:
        known = self._design.predictor_columns
        if column not in known:
            raise unknown("predictor", column, known)
        return select(self._frame, [column])[column]

    def levels(self, column: str) -> list[Any] | None:
        """The levels of a factor, or of a column of truths or of zeros and ones; None for other
        numbers.
        """
        values = self._values(column)
        if column in self._levels:
            return self._levels[column]
        if isinstance(values, Labels):
            return values.levels
        if values.dtype == bool:
            return [False, True]
        return [0, 1] if set(np.unique(values).tolist()) == {0, 1} else None

    def _average(self, column: str, values: Any, row_weights: Vector | None = None) -> Vector:
        """The mean response in each draw, with the column set to one value or one for each row."""
        frame = self._frame.copy(deep=False)
        frame[column] = values if isinstance(values, np.ndarray) else [values] * len(frame)
        rows, weights = (
            self._design.new_rows(frame),
            self._row_weights if row_weights is None else row_weights,
        )

        def total(part: slice) -> Vector:
            return weights[part] @ self._means(rows.take(part))

        return sum(map_threads(total, slices(len(frame), 64)), np.zeros(1))

    def effects(self, columns: list[str]) -> pd.DataFrame:
        draws: dict[str, Vector] = {}
        for column in columns:
            if (levels := self.levels(column)) is None:
                draws[f"{column}, per unit"] = self._slope(column)
            else:
                draws |= self._differences(
                    column, levels, [(0, at) for at in range(1, len(levels))]
                )
        return _table(draws, "effect")

    def _slope(self, column: str) -> Vector:
        x = np.asarray(self._values(column), np.float64)
        jumps = [n for n in self._design.variables if column in n.columns() and _jumps(n)]
        if jumps:
            raise PriorlyError(f"{jumps[0].text} jumps, so {column!r} has no slope; use curve")
        sd = x.std() or 1.0
        step = _STEP * np.where(x == 0, sd, np.clip(np.abs(x), 1e-3 * sd * (x.min() < 0), sd))
        # At zero the step is forward only, where a root is still defined.
        low, high = np.where(x == 0, x, x - step), x + step
        row_weights = self._row_weights / (high - low)
        return self._average(column, high, row_weights) - self._average(column, low, row_weights)

    def has_effect(self, column: str) -> bool:
        nodes = [node for node in self._design.variables if column in node.columns()]
        return self.levels(column) is not None or not any(map(_jumps, nodes))

    def contrasts(self, column: str) -> pd.DataFrame:
        if (levels := self.levels(column)) is None:
            raise PriorlyError(
                f"{column!r} holds numbers, so it has no levels; use effects or curve"
            )
        if len(levels) * (len(levels) - 1) > 2 * MOST_CONTRASTS:
            raise PriorlyError(f"{column!r} has over {MOST_CONTRASTS:,} pairs of levels; use curve")
        pairs = list(itertools.combinations(range(len(levels)), 2))
        return _table(self._differences(column, levels, pairs), "contrast")

    def _differences(
        self, column: str, levels: list[Any], pairs: list[tuple[int, int]]
    ) -> dict[str, Vector]:
        means = [self._average(column, level) for level in levels]
        return {f"{column}: {levels[b]} vs {levels[a]}": means[b] - means[a] for a, b in pairs}

    def curve(self, column: str, at: Any, points: int) -> pd.DataFrame:
        values, levels = self._values(column), self.levels(column)
        if at is None:
            at = np.linspace(values.min(), values.max(), points) if levels is None else levels
            if levels is None and self._frame[column].dtype.kind == "M":
                at = pd.to_datetime(at, unit="D")
        means = [self._average(column, value) for value in at]
        if not means:
            raise PriorlyError("a curve needs at least one value")
        table = summarise_draws(Draws({"curve": np.column_stack(means)}), ["curve"])
        return table.set_axis(pd.Index(at, name=column))


def effects_on(
    design: Design, fitted: Fitted, kept: KeptTable, of: int | None, most: int = MOST_ROWS
) -> Effects:
    """Effects over at `most` so many of the kept rows: on the probability `of` a class, or else on
    the mean.
    """
    frame = kept.frame.iloc[kept.rows].rename(columns=str)[design.predictor_columns]
    frame, _, weights = KeptTable.of(frame, np.ones(len(frame), bool), kept.row_weights, most)
    predictions = draw_predictions(fitted)

    def means(rows: Rows) -> Matrix:
        conditionals = predictions.conditionals(rows)
        return conditionals.mean() if of is None else conditionals.p[..., of]

    return Effects(design, means, frame, weights)


def class_index(family: Family, classes: Sequence[Any], of: Any) -> int | None:
    """The index of the class whose probability is wanted; None where the mean response is."""
    if of is None:
        return len(classes) - 1 if family.has_classes and not family.needs_order else None
    if not family.has_classes:
        raise PriorlyError("`of` names a class of an ordinal or categorical response")
    if (index := Lookup(list(classes)).get(of)) < 0:
        raise unknown("class", of, classes)
    return index


def mean_name(design: Design, family: Family, classes: Sequence[Any], of: Any = None) -> str:
    """What effects and curves are of, for a label."""
    response = labelled(design.response)
    index = 1 if family.binary else class_index(family, classes, of)
    if index is not None:
        return f"P({response.text} = {classes[index]})"
    if family.has_classes:
        return f"mean level of {response.text}, from 0"
    return f"P({response.parts[0].text})" if family.takes_trials else f"mean {response.text}"


def _jumps(node: Any) -> bool:
    return any(own.is_condition or own.is_call("cut", *FACTOR_FUNCTIONS) for own in node.walk())


def _table(draws: dict[str, Array], name: str) -> pd.DataFrame:
    if not draws:
        raise PriorlyError("the model has no predictor with an average effect")
    table = summarise_draws(Draws(draws), draws).rename_axis(name)
    return table.assign(p_positive=[float((values > 0).mean()) for values in draws.values()])
