"""Effects, predictive checks and the report of a regression from a formula."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError, unknown
from priorly.io.tables.columns import as_frame
from priorly.io.tables.labels import Lookup
from priorly.models.base import check_count
from priorly.models.regression.class_prediction import draw_predictor
from priorly.models.regression.effects import Effects
from priorly.models.regression.formula.design import Design
from priorly.models.regression.prior_draws import prior_draws
from priorly.models.regression.problem import Data, Rows
from priorly.models.regression.response import labelled
from priorly.models.regression.verbs import RegressionVerbs
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.random import generator
from priorly.report.checks import Calibration, PredictiveCheck
from priorly.report.page import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 5000
_SIMULATIONS = 500
_MOST_CURVES = 12
_MOST_LEVELS = 20
_CURVE_ROWS = 500


class KeptTable(NamedTuple):
    """Some complete rows of a table, for this process alone: never pickled, copied or saved."""

    frame: Any
    rows: Array
    shares: Vector

    @classmethod
    def of(
        cls, frame: Any, kept: Array, weights: Vector | None, most: int = MOST_ROWS
    ) -> "KeptTable":
        """`weights` are those of the `kept` rows."""
        rows = np.flatnonzero(kept)
        shares = np.ones(rows.size) if weights is None else weights
        if rows.size <= most:
            return cls(frame.copy(deep=False), rows, shares)
        some = np.sort(np.random.default_rng(0).choice(rows.size, most, replace=False))
        return cls(frame.iloc[rows[some]], np.arange(most), shares[some])

    def __reduce_ex__(self, protocol: Any) -> Any:
        return tuple, ()

    def repeated(self) -> Any:
        """Each row as often as its weight says, or in proportion if that would be too many."""
        ends = np.cumsum(self.shares)
        count = int(np.clip(round(ends[-1]), 1, MOST_ROWS))
        picks = np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)
        return self.frame.iloc[self.rows[picks]]


class Understanding(RegressionVerbs):
    """Without a `table`, each method uses the rows of the fit, or 5,000 of them at random."""

    design_: Design
    table_: KeptTable | None
    classes_: Array
    _unsaved = ("table_",)

    def _further_data(self, frame: Any, weights: Vector | None) -> tuple[Data, int]:
        """A later table's complete rows, and how many others have gaps."""
        raise NotImplementedError

    def _attach(self, frame: Any) -> None:
        self.table_ = self._kept(frame, responses=True)

    def _kept(self, table: Any, responses: bool) -> KeptTable:
        self._require_fit()
        if table is None:
            if kept := getattr(self, "table_", None):
                return kept
            raise PriorlyError(
                "this needs a table, since a model keeps no rows once it is saved, copied or "
                "updated, or if they were streamed"
            )
        frame = as_frame(table)
        return KeptTable.of(frame, self.design_.observe(frame, None, responses).kept, None)

    def _effects(self, table: Any, most: int = MOST_ROWS, of: Any = None) -> Effects:
        self._fit.require_posterior("an effect's interval")
        frame, rows, shares = self._kept(table, responses=False)
        frame = frame.iloc[rows].rename(columns=str)[self.design_.terms.predictor_columns()]
        frame, _, shares = KeptTable.of(frame, np.ones(len(frame), bool), shares, most)
        predictor, index = draw_predictor(self._fit), self._class_index(of)

        def means(some: Rows) -> Matrix:
            laws = predictor.laws(some)
            return laws.mean() if index is None else laws.p[..., index]

        return Effects(self.design_, means, frame, shares)

    def _class_index(self, of: Any) -> int | None:
        """Of the class whose probability is wanted; None where the mean response is."""
        if of is None:
            return len(self.classes_) - 1 if self.family_ == "categorical" else None
        if not self._fit.family.has_classes:
            raise PriorlyError("`of` names a class of an ordinal or categorical response")
        if (index := Lookup(self.classes_.tolist()).get(of)) < 0:
            raise unknown("class", of, self.classes_.tolist())
        return index

    def effects(
        self, columns: str | list[str] | None = None, table: Any = None, of: Any = None
    ) -> pd.DataFrame:
        """The average change in the mean response per unit of a number, or from a factor's first level.

        For a binary or binomial response that is a change in probability. With several classes it is
        in the probability `of` one: by default the last, or for an ordinal response the mean level.
        """
        effects = self._effects(table, of=of)
        if columns is None:
            columns = [name for name in effects.columns if effects.has_effect(name)]
        return effects.effects([columns] if isinstance(columns, str) else columns)

    def contrasts(self, column: str, table: Any = None, of: Any = None) -> pd.DataFrame:
        """The average difference in the mean response between each pair of a factor's levels."""
        return self._effects(table, of=of).contrasts(column)

    def curve(
        self, column: str, at: Any = None, table: Any = None, points: int = 25, of: Any = None
    ) -> pd.DataFrame:
        """The average response were every row to have each value `at`, by default over the range."""
        at = None if at is None else np.atleast_1d(np.array(at, object)).tolist()
        return self._effects(table, of=of).curve(
            column, at, check_count(points, "points", 2, 10_000)
        )

    def plot_curve(
        self, column: str, at: Any = None, table: Any = None, of: Any = None
    ) -> "Figure":
        """`curve`, with its 90% interval."""
        from priorly.report.plots import plot_curve

        return plot_curve(self.curve(column, at, table, of=of), self._mean_name(of))

    def _mean_name(self, of: Any = None) -> str:
        response = labelled(self.design_.terms.response)
        index = 1 if self.family_ == "bernoulli" else self._class_index(of)
        if index is not None:
            return f"P({response.text} = {self.classes_[index]})"
        if self.family_ == "ordinal":
            return f"mean level of {response.text}, from 0"
        if response.is_call("cbind"):
            return f"P({response.parts[0].text})"
        return f"mean {response.text}"

    def _observed(self, table: Any) -> Data:
        return self._further_data(self._kept(table, responses=True).repeated(), None)[0]

    def posterior_check(self, table: Any = None, random_state: Any = None) -> PredictiveCheck:
        """The responses beside data sets simulated from the fit."""
        return self._check("posterior", table, random_state)

    def prior_check(self, table: Any = None, random_state: Any = None) -> PredictiveCheck:
        """The responses beside data sets simulated from the priors alone."""
        return self._check("prior", table, random_state)

    def _check(self, source: str, table: Any, random_state: Any) -> PredictiveCheck:
        data, fitted = self._observed(table), self._fit
        rng = generator(fitted.seed if random_state is None else random_state)
        predictor = self._predictor
        if source == "prior":
            fitted.require_posterior("a prior check")
            draws = prior_draws(fitted.structure, fitted.priors, _SIMULATIONS, rng)
            predictor = draw_predictor(replace(fitted, posterior=draws))
        simulated = predictor.predictive(data.rows, data.trials).sample(_SIMULATIONS, rng)
        name = self.design_.terms.response.text
        return PredictiveCheck(source, name, data.response, simulated, fitted.family.discrete)

    def calibration(self, table: Any = None) -> Calibration:
        """How often intervals hold the response, or how well probabilities match the rates seen.

        The rows of the fit flatter a model; other rows are the fairer test.
        """
        data = self._observed(table)
        predictive = self._predictor.predictive(data.rows, data.trials)
        if self.family_ == "bernoulli":
            return Calibration.of_chances(predictive.mean(), data.response)
        if self._fit.family.has_classes:
            chances = self._chances(data.rows)
            seen = data.response[:, None] == np.arange(chances.shape[1])
            return Calibration.of_chances(chances.ravel(), seen.ravel().astype(float))
        return Calibration.of_intervals(predictive, data.response)

    def _sections(self) -> list[Section]:
        estimates, *priors = super()._sections()
        if not getattr(self, "table_", None):
            text = "These need rows, and a model keeps none once it is saved or updated."
            return [estimates, Section("Effects and checks", text), *priors]
        return [*self._effect_sections(), estimates, *self._check_sections(), *priors]

    def _effect_sections(self) -> list[Section]:
        from priorly.report.plots import plot_curve

        if self._fit.errors is not None:
            return []
        effects, few = self._effects(None), self._effects(None, _CURVE_ROWS)
        columns = [n for n in effects.columns if len(effects.levels(n) or ()) <= _MOST_LEVELS]
        shown = [name for name in columns[:_MOST_CURVES] if effects.has_effect(name)]
        if not shown:
            return []
        curve = functools.partial(few.curve, at=None, points=20)
        figures = [(plot_curve(curve(n), self._mean_name()), f"The response by {n}") for n in shown]
        text = (
            f"The change in {self._mean_name()}, averaged over the rows with all else held as it is; "
            "p_positive is the probability that it is above zero. Bands are 90% intervals. "
            "These are associations unless the data come from an experiment."
        )
        if len(shown) < len(effects.columns):
            text += f" {len(shown)} of the {len(effects.columns)} predictors are shown."
        return [Section("Effects", text, effects.effects(shown), figures)]

    def _check_sections(self) -> list[Section]:
        check, calibration = self.posterior_check(), self.calibration()
        figures = [(check.plot(), "The data beside simulations from the fit")]
        if self._fit.errors is None:
            figures.append(
                (self.prior_check().plot(), "The data beside simulations from the priors")
            )
        simulated = (
            "Data simulated from the fit should look like the real data: p_above, the share of "
            "simulations above the observed figure, should not be near 0 or 1."
        )
        stated = "Stated probabilities against observed rates, on the rows that were given."
        rates, picture = calibration.summary(), (calibration.plot(), "Rates against predictions")
        # On its own rows a model with groups is bound to look too cautious, which is no fault.
        cautious = hasattr(self, "classes_") or (rates["observed"] >= rates["expected"]).any()
        concern = "" if self._fit.structure.groupings and cautious else calibration.concern
        return [
            Section("Predictive checks", simulated, check.summary(), figures, check.concern),
            Section("Calibration", stated, rates, [picture], concern),
        ]
