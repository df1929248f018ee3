"""What a predictor does to the mean response: tables of average effects, contrasts and curves."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError, unknown
from priorly.inference.results import Draws
from priorly.io.tables.columns import Labels, select
from priorly.io.tables.labels import Lookup
from priorly.models.regression.families.base import Family
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.formula.design import Design
from priorly.models.regression.formula.response import labelled
from priorly.models.regression.formula.syntax import Node, columns_read
from priorly.models.regression.formula.transforms import FACTOR_FUNCTIONS
from priorly.models.regression.formula.variables import Variables
from priorly.models.regression.interpret.kept_table import MOST_ROWS
from priorly.models.regression.interpret.standardisation import Standardiser
from priorly.numerics.arrays import Array, Vector
from priorly.report.tables import NotedTable, notes_of, summarise_draws

SCALES = ("difference", "ratio", "odds-ratio")
MOST_CONTRASTS = 5000
_HEAVY_TAIL = (
    "With so few groups, rare draws of a huge group SD would swamp the mean and SD, so those two "
    "are winsorised at 2.5% in each tail. Consider groups='observed'."
)


class Question(NamedTuple):
    """The options that effects, contrasts and curves share."""

    by: Sequence[str] = ()
    of: Any = None
    scale: str = "difference"
    groups: str = "population"
    mass: float = 0.9


@dataclass(frozen=True)
class Effects:
    """The answers to a `question` over the rows of `frame`.

    `binary` has the two values of each column of numbers or truths that had no others in the fit;
    None if the fit does not say, so that the table must.
    """

    design: Design
    fitted: Fitted
    classes: Sequence[Any]
    binary: Mapping[str, list[Any]] | None
    frame: Any
    weights: Vector
    question: Question
    most_rows: int = MOST_ROWS

    def __post_init__(self) -> None:
        self.fitted.require_posterior("an effect's interval")
        scale, family = self.question.scale, self.fitted.family
        if scale not in SCALES:
            raise unknown("scale", scale, SCALES)
        if scale == "odds-ratio" and family.link != "logit":
            raise PriorlyError(f"odds need a probability, which the {family.name} family lacks")

    @property
    def columns(self) -> list[str]:
        """The predictors, other than offsets and the labels of groups."""
        return list(
            dict.fromkeys([*columns_read(self.design.variables), *self.design.structure_columns])
        )

    def values(self, column: str) -> Any:
        known = self.design.predictor_columns
        if column not in known:
            raise unknown("predictor", column, known)
        frame = self.frame if column in self.frame else self.design.with_group_columns(self.frame)
        return select(frame, [column])[column]

    def levels(self, column: str) -> list[Any] | None:
        """The levels of a factor, or of a column of truths or of zeros and ones; otherwise None."""
        values, known = self.values(column), self.design.column_levels()
        if column in self.design.structure_columns and not isinstance(values, Labels):
            return None
        if column in known:
            return known[column]
        if self.binary is not None and column in self.binary:
            return self.binary[column]
        if isinstance(values, Labels):
            return values.levels
        return binary_levels(values) if self.binary is None else None

    def has_effect(self, column: str) -> bool:
        return self.levels(column) is not None or not self._jumps(column)

    def _jumps(self, column: str) -> list[str]:
        """The terms in which a column acts by steps."""
        nodes = [node for node in self.design.variables if column in node.columns()]
        terms = [own.term for own in self.design.terms if column in columns_read(own.by)]
        return [n.text for n in nodes if _jumps(n)] + [t.name for t in terms if not t.independent]

    def every_effect(self) -> pd.DataFrame:
        """Of each predictor that has one, with a note on any other."""
        columns = [name for name in self.columns if name not in self.question.by]
        stepped = [name for name in columns if not self.has_effect(name)]
        sloped = [name for name in columns if name not in stepped]
        table = self.effects(sloped or stepped)
        return NotedTable.of(table, [*notes_of(table), *map(self._no_slope, stepped)])

    def _no_slope(self, column: str) -> str:
        return f"{self._jumps(column)[0]} jumps, so {column!r} has no slope; use curve({column!r})."

    def effects(self, columns: Sequence[str]) -> pd.DataFrame:
        averages, draws = self._standardiser(columns), dict[str, Array]()
        levels = {column: self.levels(column) for column in columns}
        numbers = [column for column in columns if levels[column] is None]
        for column in numbers:
            if self._jumps(column):
                raise PriorlyError(self._no_slope(column))
        slopes = averages.slopes(numbers)
        for column in columns:
            if (own := levels[column]) is None:
                draws[f"{column}, per unit"] = self._per_unit(slopes[column], averages.as_they_are)
            else:
                draws |= self._compare(averages, column, own, [(0, k) for k in range(1, len(own))])
        if not draws:
            raise PriorlyError("the model has no predictor with an average effect")
        return self._table(averages, draws, "effect")

    def contrasts(self, column: str) -> pd.DataFrame:
        if (levels := self.levels(column)) is None:
            ways = "effects or curve" if self.has_effect(column) else "curve"
            raise PriorlyError(f"{column!r} holds numbers, so it has no levels; use {ways}")
        if len(levels) * (len(levels) - 1) > 2 * MOST_CONTRASTS:
            raise PriorlyError(f"{column!r} has over {MOST_CONTRASTS:,} pairs of levels; use curve")
        averages, pairs = (
            self._standardiser([column]),
            itertools.combinations(range(len(levels)), 2),
        )
        return self._table(averages, self._compare(averages, column, levels, [*pairs]), "contrast")

    def curve(self, column: str, at: Any, points: int) -> pd.DataFrame:
        if at is None:
            at = self.levels(column) or self._grid(column, points)
        else:
            at = np.atleast_1d(np.array(at, object)).tolist()
            if column in self.frame and self.frame[column].dtype.kind == "M":
                at = [pd.Timestamp(own) if isinstance(own, str) else own for own in at]
        if not len(at):
            raise PriorlyError("a curve needs at least one value")
        averages = self._standardiser([column])
        draws = {value: self._outcomes(averages.average(column, value)) for value in at}
        return self._table(averages, draws, column, compares=False)

    def _grid(self, column: str, points: int) -> Any:
        values = self.values(column)
        grid = np.linspace(np.nanmin(values), np.nanmax(values), points)
        if column in self.design.structure_columns:
            grid = np.unique(np.quantile(values, np.linspace(0, 1, 8 * points), method="nearest"))
        return pd.to_datetime(grid, unit="D") if self.frame[column].dtype.kind == "M" else grid

    def _standardiser(self, columns: Sequence[str]) -> Standardiser:
        for column in columns:
            self.values(column)
        by, groups = self.question.by, self.question.groups
        return Standardiser(
            self.design, self.fitted, self.frame, self.weights, columns, by, groups, self.most_rows
        )

    def _outcomes(self, figures: Array) -> Array:
        index = self.class_index
        return figures if index is None else figures[:, [index]]

    @property
    def class_index(self) -> int | None:
        return class_index(self.fitted.family, self.classes, self.question.of)

    @property
    def _is_ratio_of_logs(self) -> bool:
        """For `log(y) ~`, a ratio is of the geometric means of y."""
        logged = self.design.response.is_call("log") and self.fitted.family.link == "identity"
        return logged and self.question.scale == "ratio"

    def _on_scale(self, means: Array) -> Array:
        """The mean itself, or for a ratio its logarithm or its log odds."""
        if self.question.scale == "difference" or self._is_ratio_of_logs:
            return means
        if (means <= 0).any():
            raise PriorlyError("a ratio needs a positive mean response; use scale='difference'")
        return np.log(means if self.question.scale == "ratio" else means / (1 - means))

    def _from_scale(self, changes: Array) -> Array:
        return changes if self.question.scale == "difference" else np.exp(changes)

    def _compare(
        self, averages: Standardiser, column: str, levels: list[Any], pairs: list[tuple[int, int]]
    ) -> dict[str, Array]:
        means = [self._on_scale(self._outcomes(averages.average(column, x))) for x in levels]
        return {
            f"{column}: {levels[b]} vs {levels[a]}": self._from_scale(means[b] - means[a])
            for a, b in pairs
        }

    def _per_unit(self, slopes: Array, means: Array) -> Array:
        slopes, means = self._outcomes(slopes), self._outcomes(means)
        self._on_scale(means)
        divisors = {"difference": 1.0, "ratio": means, "odds-ratio": means * (1 - means)}
        return self._from_scale(
            slopes / (1.0 if self._is_ratio_of_logs else divisors[self.question.scale])
        )

    @property
    def outcome(self) -> str:
        """What is averaged, for a label."""
        family, response = self.fitted.family, labelled(self.design.response)
        index = 1 if family.binary else self.class_index
        if index is not None:
            return f"P({response.text} = {self.classes[index]})"
        if family.has_classes:
            return f"P({response.text} = class)"
        return f"P({response.parts[0].text})" if family.takes_trials else f"mean {response.text}"

    def _estimand(self, removed: set[str], compares: bool) -> str:
        """A sentence that says what the figures are."""
        question, outcome = self.question, self.outcome
        if compares and self._is_ratio_of_logs:
            outcome = f"geometric mean {self.design.response.parts[0].text}"
        subject = {"difference": "Change in", "ratio": "Ratio of", "odds-ratio": "Odds ratio of"}
        text = f"{subject[question.scale]} {outcome}" if compares else outcome
        rows = "weighted rows" if np.ptp(self.weights) else "rows"
        within = f" within each {' and '.join(question.by)}" if question.by else ""
        parts = [f"{text[0].upper()}{text[1:]}, averaged over the {rows}{within}"]
        names = dict.fromkeys(own.term.name for own in self.design.terms if own.term.independent)
        if kept := " and ".join(name for name in names if name not in removed):
            parts.append(f"with the own effects of each {kept}, so for these groups alone")
        if others := " and ".join(name for name in names if name in removed):
            typical = question.groups == "typical"
            parts.append(
                f"with the effects of {others} at zero"
                if typical
                else f"over the population of {others}"
            )
        return ", ".join(parts) + "."

    def _table(
        self, averages: Standardiser, draws: Mapping[Any, Array], name: str, compares: bool = True
    ) -> pd.DataFrame:
        """Each entry of `draws` is (n_subgroups, n_outcomes, n_draws)."""
        by = list(self.question.by)
        per_class = self.fitted.family.has_classes and self.class_index is None
        outcomes = [(own,) for own in self.classes] if per_class else [()]
        keys = [
            (label, *subgroup, *outcome)
            for label, subgroup, outcome in itertools.product(draws, averages.subgroups, outcomes)
        ]
        names = [name, *by, *["class"] * per_class]
        index = pd.MultiIndex.from_tuples(keys, names=names)
        values = np.stack(list(draws.values())).reshape(len(keys), -1)
        table = summarise_draws(Draws({"": values.T}), [""], self.question.mass)
        table = table.set_axis(index if len(names) > 1 else index.get_level_values(0))
        if compares:
            above = (values > (self.question.scale != "difference")).mean(axis=1)
            table["p_positive"] = np.where(table["mean"].isna(), np.nan, above)
        notes = [self._estimand(averages.removed, compares), *averages.notes]
        if (
            averages.removed
            and self.question.groups != "typical"
            and self.fitted.family.link == "log"
        ):
            # The mean of exp(SD² / 2) is infinite, and the draws show it when the SD is unsure.
            low, high = np.quantile(values, [0.025, 0.975], axis=1, keepdims=True)
            clipped = np.clip(values, low, high)
            if (wild := values.std(axis=1) > 1.5 * clipped.std(axis=1)).any():
                table.loc[wild, "mean"], table.loc[wild, "sd"] = (
                    clipped[wild].mean(axis=1),
                    clipped[wild].std(axis=1),
                )
                notes.append(_HEAVY_TAIL)
        return NotedTable.of(table, notes)


def class_index(family: Family, classes: Sequence[Any], of: Any) -> int | None:
    """The index of the one class whose probability is wanted, if there is one."""
    if of is None:
        return None
    if not family.has_classes:
        raise PriorlyError("`of` names a class of an ordinal or categorical response")
    if (index := Lookup(list(classes)).get(of)) < 0:
        raise unknown("class", of, classes)
    return index


def binary_columns(design: Design, variables: Variables) -> dict[str, list[Any]]:
    """The two values of each predictor that holds only truths, or only zeros and ones."""
    nodes = (own for node in design.variables for own in node.walk() if own.kind == "column")
    columns = {node.text: variables.column(node) for node in nodes}
    found = {n: binary_levels(x) for n, x in columns.items() if not isinstance(x, Labels)}
    return {name: levels for name, levels in found.items() if levels}


def binary_levels(values: Array) -> list[Any] | None:
    """The two values of a column of truths, or of zeros and ones."""
    if values.dtype == bool:
        return [False, True]
    for some in (values[:64], values):
        if not ((some == 0) | (some == 1)).all():
            return None
    return [0, 1]


def _jumps(node: Node) -> bool:
    return any(own.is_condition or own.is_call("cut", *FACTOR_FUNCTIONS) for own in node.walk())
