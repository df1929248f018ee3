"""The checks of a regression that rest on its residuals."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from priorly.distributions.base import COUNT, REAL
from priorly.inference.residuals import Residuals, curved_along, quantile_residuals
from priorly.inference.results import Draws
from priorly.io.tables.columns import Column, Labels, as_labels, is_missing, select, take
from priorly.models.concerns import (
    FITTED,
    Findings,
    autocorrelation_concern,
    bases,
    dispersion_concern,
    is_sorted_by,
    skew_concern,
    spread_concern,
    tails_concern,
    zeros_concern,
)
from priorly.models.regression.data import Data
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.formula.design import Design
from priorly.models.regression.formula.syntax import columns_read, quoted
from priorly.models.regression.interpret.kept_table import MOST_ROWS, KeptTable, repeats
from priorly.models.regression.predict.predictions import draw_predictions
from priorly.models.regression.structure import MOST_COLUMNS
from priorly.numerics.arrays import Array, Matrix

_DRAWS, _RUN = 5, 100
_MOST_PROJECTED, _FEW_VALUES = 300, 6


@dataclass(frozen=True)
class CheckedRows:
    """The rows on which a fit is checked, and the names by which its user knows their parts."""

    data: Data
    response: str = "y"
    columns: Mapping[str, Column] = field(default_factory=dict)
    dates: str | None = None
    has_formula: bool = False

    @classmethod
    def of_table(cls, design: Design, kept: KeptTable, data: Data) -> "CheckedRows":
        names = columns_read(design.variables)[:MOST_COLUMNS]
        frame = kept.frame.rename(columns=str)[names].iloc[kept.rows]
        factors, columns = design.column_levels(), select(frame, names)
        columns = {name: own for name, own in columns.items() if not is_missing(own).any()}
        for name, values in columns.items():
            if name in factors or getattr(values, "dtype", None) == np.bool_:
                columns[name] = as_labels(values)
        dates = next((name for name in columns if frame[name].dtype.kind == "M"), None)
        return cls(data, design.response.text, columns, dates, True)

    @classmethod
    def of_arrays(cls, fitted: Fitted, data: Data) -> "CheckedRows":
        matrix, names = data.rows.columns, fitted.structure.fixed.columns[:MOST_COLUMNS]
        dense = isinstance(matrix, np.ndarray)
        return cls(data, "y", dict(zip(names, matrix.T, strict=False)) if dense else {})


class SampledResiduals:
    """The residuals of up to 5,000 rows, under a few draws."""

    def __init__(self, fitted: Fitted, rows: CheckedRows) -> None:
        self._family, self._rows = fitted.family, rows
        self._grouped = bool(fitted.structure.random_terms)
        picks, self._follows, self._group = _choose_rows(fitted, rows)
        self._data = data = rows.data.take(picks)
        self.columns = {name: take(values, picks) for name, values in rows.columns.items()}
        draws = fitted.draws
        chosen = np.linspace(0, len(next(iter(draws.values()))) - 1, _DRAWS).astype(int)
        few = Draws({name: own[chosen] for name, own in draws.items()}, 1, draws.labels)
        predictions = draw_predictions(replace(fitted, posterior=few))
        eta, auxiliary = predictions.linear_predictor(data.rows), predictions.auxiliary
        if fitted.weight_kind == "precision":
            auxiliary = auxiliary / np.sqrt(data.row_weights)[:, None]
        trials = 1.0 if data.trials is None else data.trials[:, None]
        self._distribution = self._family.distribution(eta, auxiliary, trials)
        self.predictor: Matrix = predictions.first_predictor(data.rows).T
        rng = np.random.default_rng(fitted.seed)
        scores = quantile_residuals(self._distribution, data.response[:, None], rng)
        self.residuals = Residuals(scores.T)

    def check(self, findings: Findings) -> None:
        family, data = self._family, self._data
        single_trials = family.binary or (data.trials is not None and data.trials.max() <= 1)
        if not family.discrete:
            self._check_measurements(findings)
        elif not (single_trials or family.has_classes):
            self._check_counts(findings)
        curved = self._curved_along()
        findings.add("curvature", curved and self._curvature(curved))
        # A wrong curve over time makes neighbours alike by itself.
        if self._follows is not None and (
            not curved or curved != _time_column(self.columns, self._follows)
        ):
            within = f" within each {self._group}" if self._group else ""
            concern = autocorrelation_concern(
                self.residuals, self._follows, within, self._series_remedy
            )
            findings.add("autocorrelation", concern)

    def _remedy(self, kind: str, otherwise: str) -> str:
        remedy = self._family.remedies.get(kind, otherwise)
        if self._rows.has_formula or "family=" not in remedy:
            return remedy
        return f"{remedy.removesuffix('.')}, in pr.Regression."

    def _check_counts(self, findings: Findings) -> None:
        y, name = self._data.response, self._rows.response
        apart = f"Fit the zeros apart, with I({name} > 0) as the response, and then the other rows."
        if self._family.takes_trials:
            apart = wide = "Number the rows in a column `row`, and add (1 | row) to the formula."
        else:
            wide = self._remedy("overdispersion", apart if y.min() == 0 else "Look for outliers.")
        narrow = "Use cbind(hits, misses) for counts with a ceiling, or family='ordinal'."
        dispersion = dispersion_concern(self.residuals, wide, narrow)
        findings.add("dispersion", dispersion)
        zeros = np.exp(self._distribution.log_prob(0.0))
        findings.add("zeros", zeros_concern(y, zeros, wide if dispersion else apart))
        if not dispersion:
            findings.add("changing spread", self._spread())

    @functools.cached_property
    def _other_family(self) -> str | None:
        """A family that keeps to the range of the responses, where this one need not."""
        y, name = self._rows.data.response, self._rows.response
        if self._family.domain is not REAL or y.min() < 0:
            return None
        if y.min() > 0 and y.max() < 1:
            return self._remedy("", "Use family='beta'.")
        if y.min() <= 1 and COUNT.holds(y).all():
            return self._remedy("", "Use family='negative-binomial'.")
        if y.min() > 0:
            return self._remedy("", f"Use log({name}) as the response, or family='gamma'.")
        return f"Use log1p({name}) as the response."

    def _check_measurements(self, findings: Findings) -> None:
        if self._family.domain is REAL:
            findings.add("impossible predictions", self._impossible())
        look = "Look for errors in those rows, or a missing predictor."
        findings.add("heavy tails", tails_concern(self.residuals, self._remedy("tails", look)))
        right = (self.residuals.skewness() or 0.0) > 0
        remedy = (self._other_family if right else None) or "Transform the response."
        findings.add("skew", skew_concern(self.residuals, remedy))
        findings.add("changing spread", self._spread())

    def _impossible(self) -> str | None:
        if self._other_family is None:
            return None
        shares = self._rows.data.response.max() < 1 and self._rows.data.response.min() > 0
        below = self._distribution.cdf(-0.5 if COUNT.holds(self._data.response).all() else 0.0)
        outside = below + (1 - self._distribution.cdf(1.0) if shares else 0.0)
        share = float(np.median(outside.mean(axis=0)))
        if share < 0.02 or share * self._rows.data.row_weights.sum() < 6:
            return None
        fact, place = (
            ("lies between 0 and 1", "outside that")
            if shares
            else ("is never negative", "below zero")
        )
        return (
            f"{self._rows.response} {fact}, yet the model puts {share:.0%} of its predictions "
            f"{place}. {self._other_family}"
        )

    def _spread(self) -> str | None:
        if (name := self.residuals.spread(bases(self.columns, self.predictor))) is None:
            return None
        if isinstance(self.columns.get(name), Labels):
            remedy = f"Fit each level of {name} on its own."
        else:
            remedy = "Fit the quiet and the noisy range apart."
        if self._family.conditionally_gaussian:
            remedy = "Give sample_weight=1/variance with weight_kind='precision'."
        if self._other_family:
            remedy = f"{self._other_family} Or {remedy[0].lower()}{remedy[1:]}"
        return spread_concern(name, remedy)

    def _curved_along(self) -> str | None:
        """On the residuals' mean over the draws, which for counts are Pearson's."""
        discrete, residuals = self._family.discrete, self.residuals.scores.mean(axis=0)
        if discrete and not self._family.has_classes:
            gaps = self._data.response[:, None] - self._distribution.mean()
            residuals = np.nan_to_num(gaps / self._distribution.std()).mean(axis=1)
        design = self._data.rows.columns
        if not isinstance(design, np.ndarray) or design.shape[1] > _MOST_PROJECTED:
            design = np.empty((residuals.size, 0))
        numbers = {n: x * 1.0 for n, x in self.columns.items() if not isinstance(x, Labels)}
        name = curved_along(residuals, design, numbers, discrete)
        if name or self._grouped or len(self.columns) < 2:
            return name
        return curved_along(residuals, design, {FITTED: self.predictor.mean(axis=0)}, discrete)

    def _curvature(self, name: str) -> str:
        if name not in self.columns:
            remedy = "Add an interaction, as in a * b, or transform the response."
        elif len(as_labels(self.columns[name]).levels) <= _FEW_VALUES:
            remedy = f"It has few values, so make it a factor: C({quoted(name)})."
        else:
            remedy = f"Use a spline, such as ns({quoted(name)}, df=4), or raise its df."
        return (
            f"The residuals bend with {name} (curvature), so the mean is wrong in places. {remedy}"
        )

    @property
    def _series_remedy(self) -> str:
        if self._group:
            time = quoted(_time_column(self.columns, self._follows) or "time")
            return f"Give each its own curve over time, as with (ns({time}, df=3) | {self._group})."
        return (
            "If the rows are a series, use pr.StateSpaceModel; if they come in batches, "
            "add a term such as (1 | batch)."
        )


def _choose_rows(fitted: Fitted, rows: CheckedRows) -> tuple[Array, Array | None, str]:
    """The rows to check, which of them follow one another, and in what grouping, if any."""
    data = rows.data
    if fitted.weight_kind == "frequency" and (data.row_weights != 1).any():
        return repeats(data.row_weights), None, ""
    count, name = data.response.size, ""
    codes = np.zeros(count, int)
    terms = zip(
        fitted.structure.predictors[0].random_terms, data.rows.designs[0].terms, strict=True
    )
    for term, own in sorted(terms, key=lambda pair: len(pair[0].levels)):
        if term.independent and own.codes.shape[1] == 1 and 3 * len(term.levels) <= count:
            codes, name = own.codes[:, 0], term.name
    times: Any = np.arange(count) if rows.dates is None else rows.columns[rows.dates]
    order, places = np.lexsort([times, codes]), np.arange(count)
    if count > MOST_ROWS:
        starts = np.linspace(0, count - _RUN, MOST_ROWS // _RUN).astype(int)
        places = (starts[:, None] + np.arange(_RUN)).ravel()
    picks = order[places]
    follows = (np.diff(places) == 1) & (np.diff(codes[picks]) == 0)
    timed = _time_column({n: take(x, picks) for n, x in rows.columns.items()}, follows)
    return picks, follows if timed or not is_sorted_by(data.response[picks]) else None, name


def _time_column(columns: Mapping[str, Column], follows: Any) -> str | None:
    """A column that rises from each row to the one that follows it."""
    numbers = {n: x * 1.0 for n, x in columns.items() if not isinstance(x, Labels)}
    return next((n for n, x in numbers.items() if (np.diff(x)[follows] > 0).mean() > 0.9), None)
