"""`Regression`: a formula and a table in, a checked posterior out."""

from dataclasses import astuple
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly.distributions.base import COUNT
from priorly.distributions.predictive import Predictive
from priorly.errors import NeedsMemoryError, PriorlyError
from priorly.inference.mcmc.chains import DEFAULT_DRAWS
from priorly.io.saving.schema import SavedState, require
from priorly.io.tables.columns import as_frame, select
from priorly.models.base import check_count
from priorly.models.lazy import by_partition, in_memory, streams
from priorly.models.regression.base import BaseRegression
from priorly.models.regression.data import Data, Rows
from priorly.models.regression.fit.fitting import fit_regression
from priorly.models.regression.fit.streaming import check_streamable, fit_streamed
from priorly.models.regression.fit.updating import check_updatable
from priorly.models.regression.formula.design import Design
from priorly.models.regression.formula.observing import observe, table_and_weights
from priorly.models.regression.formula.reading import (
    TableReader,
    formula_for,
    read_first_table,
    read_partitions,
)
from priorly.models.regression.formula.records import check_design
from priorly.models.regression.formula.response import (
    labelled,
    named_family,
    read_trials,
    trial_columns,
)
from priorly.models.regression.formula.syntax import columns_read
from priorly.models.regression.interpret.checks import check_calibration, predictive_check
from priorly.models.regression.interpret.effects import Effects, class_index, effects_on, mean_name
from priorly.models.regression.interpret.kept_table import KeptTable
from priorly.models.regression.interpret.report import check_sections, effect_sections
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.protocols import InputColumns
from priorly.report.checks import Calibration, PredictiveCheck
from priorly.report.page import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Regression(BaseRegression):
    """Bayesian regression from a formula, with any number of group terms.

    Args:
        formula: As in lme4, such as `"y ~ x + f + (1 + x | g)"`.
        family: `"gaussian"`, `"student-t"`, `"bernoulli"`, `"binomial"`, `"poisson"`,
            `"negative-binomial"`, `"gamma"`, `"beta"`, `"ordinal"` or `"categorical"`.
            `"auto"` chooses from the response, and the printed fit says which.
        priors: Distributions by parameter name, or for `"coefficients"`, `"sd"` or `"cor"`.
            `"empirical"`, alone or for `"coefficients"`, learns their scale from the evidence.
        inference: `"auto"` takes the fastest method that passes its check. `"mle"`, `"map"`,
            `"laplace"`, `"variational"` and `"nuts"` force one.
        draws: The least number of posterior draws; samplers take more if their check needs it.
        max_iter: A cap on the steps of each search, and of each chain's warm-up and sampling.
        random_state: The seed.
        forgetting: For a drifting stream, what each row multiplies all earlier rows' weights by.

    Attributes:
        n_rows_: The rows that were used.
        n_missing_: The rows that were left out for a missing value.
        classes_: The values of a Bernoulli, ordinal or categorical response, in the model's order.

    Examples:
        >>> penguins = pr.read_table("examples/data/penguins.csv")
        >>> fit = pr.Regression("body_mass_g ~ flipper_length_mm + sex").fit(penguins)
        >>> round(fit.summary().loc["flipper_length_mm", "mean"])
        47
        >>> fit.predictive(penguins.head(3)).mean().shape
        (3,)
        >>> list(fit.effects().index)
        ['flipper_length_mm, per unit', 'sex: male vs female']
    """

    design_: Design
    table_: KeptTable | None
    classes_: Array
    n_missing_: int

    def __init__(
        self,
        formula: str,
        family: str = "auto",
        priors: dict[str, Any] | None = None,
        inference: str = "auto",
        draws: int = DEFAULT_DRAWS,
        max_iter: int | None = None,
        random_state: Any = None,
        forgetting: float = 1.0,
    ) -> None:
        self.formula = formula
        self.family = family
        self.priors = priors
        self.inference = inference
        self.draws = draws
        self.max_iter = max_iter
        self.random_state = random_state
        self.forgetting = forgetting

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {"design_": "", "n_missing_": ""}, transient=["table_"]
        )

    @streams
    def fit(self, table: Any, sample_weight: Any = None) -> Self:
        """Fit to a table. `sample_weight`, an array or a column's name, counts each row's repeats.

        Args:
            table: A pandas, Polars, Arrow or Dask table, or a dict of columns.
            sample_weight: How many times each row was seen: an array, or a column's name.

        Returns:
            The model itself, fitted.
        """
        frame = as_frame(table)
        reader, observed = read_first_table(self.formula, self.family, frame, sample_weight)
        data = reader.data(observed)
        fitted = fit_regression(*reader.model(), data, self._settings())
        state = _reader_state(reader, observed.n_missing)
        state["table_"] = KeptTable.of(frame, observed.kept, observed.weights)
        return self._accept_fit(fitted, data, np.flatnonzero(~observed.kept), **state)

    def fit_partitions(self, table: Any, sample_weight: Any = None) -> Self:
        parts, settings = self._partitions(table, sample_weight), self._settings()
        if not isinstance(parts.meta, pd.DataFrame):
            raise PriorlyError("a formula needs a table with named columns, not an array")
        formula = formula_for(self.formula, self.family, parts.meta, sample_weight)
        if formula.calls:
            raise NeedsMemoryError(f"the term {formula.calls[0].text}")
        check_streamable(
            named_family(formula.response, self.family), bool(formula.groups), settings
        )
        wanted = columns_read([formula.response, *formula.nodes()])
        wanted += [sample_weight] if isinstance(sample_weight, str) else []
        select(parts.meta, wanted)
        if hasattr(table, "columns"):
            needed = table[[name for name in table.columns if str(name) in wanted]]
            parts = self._partitions(needed, sample_weight)
        reader, parts = read_partitions(formula, self.family, parts)
        found = fit_streamed(*reader.model(), parts, settings)
        return self._accept_streamed(found, **_reader_state(reader, found.n_missing), table_=None)

    @property
    def _classes(self) -> list[Any]:
        return self.classes_.tolist() if hasattr(self, "classes_") else []

    @property
    def _reader(self) -> TableReader:
        return TableReader(self.design_, self._fit.family, self._classes or None)

    def _merged(self, other: Self) -> dict[str, Any]:
        own, theirs = self.design_, other.design_
        for name in own.levels.keys() | theirs.levels.keys():
            if own.levels.get(name) != theirs.levels.get(name):
                raise PriorlyError(
                    f"the two fits saw different levels of {name}: fit both shards as one"
                )
        for name, constants in own.constants.items():
            if not np.array_equal(constants, theirs.constants[name]):
                raise PriorlyError(f"each fit learned {name} from its own shard: fit both as one")
        return super()._merged(other)

    @in_memory
    def partial_fit(self, table: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows, without the old ones. Priors, levels and bases stay as first fitted.

        The update is exact for an exact fit, and approximate for other models without groups,
        whose diagnostics then say so. A model with groups is refused.

        Args:
            table: The further rows.
            sample_weight: How many times each row was seen: an array, or a column's name.

        Returns:
            The model itself, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(table, sample_weight)
        check_updatable(self._fit)
        observed = self._reader.observe(*table_and_weights(table, sample_weight))
        data, missing = self._reader.data(observed), self.n_missing_ + observed.n_missing
        return self._accept_update(data, n_missing_=missing, table_=None)

    def _new_rows(self, table: Any) -> tuple[Rows, Vector | None]:
        """The predictors, and for a binomial model the trials if the table gives them."""
        self._require_fit()
        frame, node = as_frame(table), self.design_.response
        return self.design_.new_rows(frame), read_trials(node, frame)

    @in_memory
    def predictive(self, table: Any) -> Predictive:
        """The distribution of the response in each row, with every unknown integrated out.

        A group that the fit has not seen gets an effect from the groups' distribution. Classes are
        numbered from 0, in the order of `classes_`.

        Args:
            table: The rows to predict for.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        return self._predictions.predictive(*self._new_rows(table))

    @by_partition
    def predict(self, table: Any) -> Array:
        """The predictive mean of each row; for a response with classes, the likeliest.

        Args:
            table: The rows to predict for.

        Returns:
            One entry for each row.
        """
        if hasattr(self, "classes_"):
            return self.classes_[self.predict_proba(table).argmax(axis=1)]
        return self._predictions.mean(*self._new_rows(table))

    @by_partition
    def predict_proba(self, table: Any) -> Matrix:
        """The probability of each class, or of a miss and of a hit, in columns.

        Args:
            table: The rows to predict for.

        Returns:
            An array with a row of probabilities for each row.
        """
        if not self._fit.family.takes_trials and not hasattr(self, "classes_"):
            raise PriorlyError(f"the {self.family_} family has no classes; use predictive")
        return self._probabilities(self.design_.new_rows(as_frame(table)))

    def _kept(self, table: Any, responses: bool) -> KeptTable:
        self._require_fit()
        if table is None:
            if kept := getattr(self, "table_", None):
                return kept
            raise PriorlyError(
                "this needs a table, since a model keeps no rows once it is saved, copied or "
                "updated, or if they were streamed"
            )
        frame, design = as_frame(table), self.design_
        nodes = [design.response, *design.nodes] if responses else design.nodes
        return KeptTable.of(frame, observe(frame, None, nodes, design.constants).kept, None)

    def attach_table(self, frame: Any) -> None:
        self.table_ = self._kept(frame, responses=True)

    def _effects(self, table: Any, of: Any) -> Effects:
        self._fit.require_posterior("an effect's interval")
        kept = self._kept(table, responses=False)
        return effects_on(
            self.design_, self._fit, kept, class_index(self._fit.family, self._classes, of)
        )

    def effects(
        self, columns: str | list[str] | None = None, table: Any = None, of: Any = None
    ) -> pd.DataFrame:
        """The average change in the mean response per unit of a number, or from a factor's first level.

        For a binary or binomial response that is a change in probability. With several classes it is
        in the probability `of` one: by default the last, or for an ordinal response the mean level.

        Args:
            columns: The predictors; by default all.
            table: By default the rows of the fit, or 5,000 of them at random.
            of: For an ordinal or categorical response, the class.

        Returns:
            A table with a row for each effect.
        """
        effects = self._effects(table, of)
        if columns is None:
            columns = [name for name in effects.columns if effects.has_effect(name)]
        return effects.effects([columns] if isinstance(columns, str) else columns)

    def contrasts(self, column: str, table: Any = None, of: Any = None) -> pd.DataFrame:
        """The average difference in the mean response between each pair of a factor's levels.

        Args:
            column: The column's name.
            table: By default the rows of the fit, or 5,000 of them at random.
            of: For an ordinal or categorical response, the class.

        Returns:
            A table with a row for each pair.
        """
        return self._effects(table, of).contrasts(column)

    def curve(
        self, column: str, at: Any = None, table: Any = None, points: int = 25, of: Any = None
    ) -> pd.DataFrame:
        """The average response were every row to have each value `at`, by default over the range.

        Args:
            column: The column's name.
            at: The values of the column.
            table: By default the rows of the fit, or 5,000 of them at random.
            points: How many values, if `at` is not given.
            of: For an ordinal or categorical response, the class.

        Returns:
            A table with a row for each value.
        """
        at = None if at is None else np.atleast_1d(np.array(at, object)).tolist()
        return self._effects(table, of).curve(column, at, check_count(points, "points", 2, 10_000))

    def plot_curve(
        self, column: str, at: Any = None, table: Any = None, of: Any = None
    ) -> "Figure":
        """`curve`, with its 90% interval.

        Args:
            column: The column's name.
            at: The values of the column.
            table: By default the rows of the fit, or 5,000 of them at random.
            of: For an ordinal or categorical response, the class.

        Returns:
            A Matplotlib figure.
        """
        from priorly.report.plots import plot_curve

        return plot_curve(
            self.curve(column, at, table, of=of),
            mean_name(self.design_, self._fit.family, self._classes, of),
        )

    def _observed(self, table: Any) -> Data:
        frame = self._kept(table, responses=True).repeated()
        return self._reader.data(self._reader.observe(frame, None))

    def posterior_check(self, table: Any = None, random_state: Any = None) -> PredictiveCheck:
        """The responses beside data sets simulated from the fit.

        Args:
            table: By default the rows of the fit, or 5,000 of them at random.
            random_state: The seed.

        Returns:
            A `PredictiveCheck`, with `summary` and `plot`.
        """
        data = self._observed(table)
        return predictive_check(
            "posterior", self._fit, data, self.design_.response.text, random_state
        )

    def prior_check(self, table: Any = None, random_state: Any = None) -> PredictiveCheck:
        """The responses beside data sets simulated from the priors alone.

        Args:
            table: By default the rows of the fit, or 5,000 of them at random.
            random_state: The seed.

        Returns:
            A `PredictiveCheck`, with `summary` and `plot`.
        """
        data = self._observed(table)
        return predictive_check("prior", self._fit, data, self.design_.response.text, random_state)

    def calibration(self, table: Any = None) -> Calibration:
        """How often intervals hold the response, or how well probabilities match the rates seen.

        The rows of the fit flatter a model; other rows are the fairer test.

        Args:
            table: By default the rows of the fit, or 5,000 of them at random.

        Returns:
            A `Calibration`, with `summary` and `plot`.
        """
        return check_calibration(self._fit, self._observed(table))

    def report_sections(self) -> list[Section]:
        estimates, *priors = super().report_sections()
        if not self.table_:
            text = "These need rows, and a model keeps none once it is saved or updated."
            return [estimates, Section("Effects and checks", text), *priors]
        effects = effect_sections(self.design_, self._fit, self.table_, self._classes)
        checks = check_sections(self._fit, self._observed(None), self.design_.response.text)
        return [*effects, estimates, *checks, *priors]

    def check_state(self) -> None:
        super().check_state()
        check_design(self.design_)
        expected, found = self._reader.model()[0], self.fitted_.structure
        require(astuple(expected) == astuple(found), "its formula and its fit disagree")

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"missing": self.n_missing_}

    def input_columns(self, learning: bool) -> InputColumns:
        design, levels = self.design_, self.design_.column_levels()
        response = design.response.columns()
        if not learning:
            return InputColumns(design.predictor_columns, trial_columns(design.response), levels)
        if hasattr(self, "classes_") and labelled(design.response).kind == "column":
            levels[labelled(design.response).text] = self.classes_.tolist()
        return InputColumns([*response, *design.predictor_columns], (), levels)

    def row_problems(self, frame: Any) -> Array:
        faults = self.design_.row_problems(frame)
        if self._has_trials(frame):
            for name in trial_columns(self.design_.response):
                counts = pd.to_numeric(frame[name], errors="coerce").to_numpy(
                    float, na_value=np.nan
                )
                faults[~COUNT.holds(counts)] = f"column {name!r} has no count"
        return faults

    def _has_trials(self, frame: Any) -> bool:
        names = trial_columns(self.design_.response)
        return bool(names) and all(n in frame and frame[n].notna().any() for n in names)

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        if self._fit.family.takes_trials and not self._has_trials(frame):
            hit = self.design_.response.parts[0].text
            return {f"p({hit})": self.predict_proba(frame)[:, 1]}
        return super().prediction_columns(frame, mass)

    def update_from_table(self, frame: Any, weights: str | None) -> None:
        self.partial_fit(frame, weights)

    def heading(self) -> list[str]:
        family = self._fit.family
        model = f"{family.name} family"
        model += " (chosen from the response)" if self.family == "auto" else ""
        if link := family.describe_link(self.design_.response.text, self._classes):
            model += f", {link}"
        counts = [f"{self.n_rows_:,} row{'s' * (self.n_rows_ != 1)}"]
        if self.n_missing_:
            counts[0] += f" ({self.n_missing_:,} more left out for missing values)"
        levels = {own.term.name: len(own.term.levels) for own in self.design_.terms}
        counts += [f"{count:,} levels of {name}" for name, count in levels.items()]
        return [" ".join(self.design_.formula.split()), f"{model}; {', '.join(counts)}"]


def _reader_state(reader: TableReader, n_missing: int) -> dict[str, Any]:
    state = {"design_": reader.design, "n_missing_": n_missing}
    if (labels := reader.classes) is not None:
        mixed = len({type(label) for label in labels}) > 1 or isinstance(labels[0], str)
        state["classes_"] = np.array(labels, object if mixed else None)
    return state
