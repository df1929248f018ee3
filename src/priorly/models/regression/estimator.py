"""`Regression`: a formula and a table in, a checked posterior out."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly.distributions.base import COUNT
from priorly.distributions.predictive import Predictive
from priorly.errors import NeedsMemoryError, PriorlyError
from priorly.inference.mcmc.chains import DEFAULT_DRAWS
from priorly.inference.results import Loo
from priorly.io.saving.schema import OPTIONAL, SavedState, require
from priorly.io.tables.columns import as_frame, select
from priorly.models.base import check_count
from priorly.models.concerns import Findings
from priorly.models.lazy import by_partition, in_memory, streams
from priorly.models.privacy import are_identifiers
from priorly.models.regression.base import BaseRegression
from priorly.models.regression.data import Data, Rows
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
from priorly.models.regression.interpret.concerns import table_concerns
from priorly.models.regression.interpret.effects import (
    Effects,
    Question,
    binary_columns,
    class_index,
)
from priorly.models.regression.interpret.figures import (
    curve_figure,
    groups_figure,
    residuals_figure,
)
from priorly.models.regression.interpret.kept_table import KeptTable
from priorly.models.regression.interpret.leave_group_out import leave_group_out
from priorly.models.regression.interpret.report import check_sections, effect_sections
from priorly.models.regression.interpret.residual_checks import CheckedRows
from priorly.models.regression.interpret.standardisation import removed_terms, subgroups
from priorly.models.regression.predict.means import MeanResponse
from priorly.models.regression.weights import WEIGHT_KINDS, check_weight_kind, fit_weighted
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.protocols import InputColumns
from priorly.report.checks import Calibration, PredictiveCheck
from priorly.report.page import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Columns = str | Sequence[str] | None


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
        weight_kind: What `sample_weight` stands for: `"frequency"` for repeated rows, `"precision"` for
            inverse variances, or `"sampling"` for survey and inverse-probability weights. Whole numbers
            are frequencies unless this says otherwise; fractions need it said.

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
    binary_columns_: dict[str, list[Any]]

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
        weight_kind: str | None = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.priors = priors
        self.inference = inference
        self.draws = draws
        self.max_iter = max_iter
        self.random_state = random_state
        self.forgetting = forgetting
        self.weight_kind = weight_kind

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "design_": "",
                "n_missing_": "",
                "weighted_": OPTIONAL,
                "weight_column_": OPTIONAL,
                "binary_columns_": OPTIONAL,
            },
            transient=["table_"],
        )

    @streams
    def fit(self, table: Any, sample_weight: Any = None) -> Self:
        """Fit to a table.

        Args:
            table: A pandas, Polars, Arrow or Dask table, or a dict of columns.
            sample_weight: An array, or a column's name. `weight_kind` says what it stands for.

        Returns:
            The model itself, fitted.
        """
        frame = as_frame(table)
        reader, observed = read_first_table(self.formula, self._family_name, frame, sample_weight)
        check_weight_kind(self.weight_kind, observed.weights)
        data = reader.data(observed)
        fitted = fit_weighted(*reader.model(), data, self._settings(), self.weight_kind)
        state = _reader_state(reader, observed.n_missing, sample_weight)
        state["binary_columns_"] = binary_columns(reader.design, observed.variables)
        state["table_"] = KeptTable.of(frame, observed.kept, observed.weights)
        return self._accept_fit(fitted, data, np.flatnonzero(~observed.kept), **state)

    def fit_partitions(self, table: Any, sample_weight: Any = None) -> Self:
        parts, settings = self._partitions(table, sample_weight), self._settings()
        if not isinstance(parts.meta, pd.DataFrame):
            raise PriorlyError("a formula needs a table with named columns, not an array")
        formula = formula_for(self.formula, self._family_name, parts.meta, sample_weight)
        if self.weight_kind not in (None, "frequency"):
            check_weight_kind(self.weight_kind, np.ones(1))
            raise NeedsMemoryError(f"weight_kind={self.weight_kind!r}")
        if formula.calls:
            raise NeedsMemoryError(f"the term {formula.calls[0].text}")
        check_streamable(
            named_family(formula.response, self._family_name), bool(formula.groups), settings
        )
        wanted = columns_read([formula.response, *formula.nodes()])
        wanted += [sample_weight] if isinstance(sample_weight, str) else []
        select(parts.meta, wanted)
        if hasattr(table, "columns"):
            needed = table[[name for name in table.columns if str(name) in wanted]]
            parts = self._partitions(needed, sample_weight)
        reader, parts = read_partitions(formula, self._family_name, parts)
        if sample_weight is not None:
            parts = parts.map(functools.partial(_with_checked_weights, self.weight_kind))
        found = fit_streamed(*reader.model(), parts, settings)
        state = _reader_state(reader, found.n_missing, sample_weight)
        return self._accept_streamed(found, **state, table_=None)

    @property
    def _family_name(self) -> str:
        """`"auto"` is Gaussian if another argument makes sense for that family alone."""
        names_sigma = isinstance(self.priors, Mapping) and "sigma" in self.priors
        exact = self._settings().empirical or self.forgetting != 1
        implied = names_sigma or exact or self.weight_kind == "precision"
        return "gaussian" if self.family == "auto" and implied else self.family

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
            if not np.array_equal(constants, theirs.constants.get(name, constants)):
                raise PriorlyError(f"each fit learned {name} from its own shard: fit both as one")
        state = super()._merged(other)
        if hasattr(self, "binary_columns_"):
            both = self.binary_columns_.keys() & getattr(
                other, "binary_columns_", self.binary_columns_
            )
            state["binary_columns_"] = {n: x for n, x in self.binary_columns_.items() if n in both}
        return state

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
        check_weight_kind(self.weight_kind, observed.weights)
        changes: dict[str, Any] = {
            "n_missing_": self.n_missing_ + observed.n_missing,
            "table_": None,
        }
        if hasattr(self, "binary_columns_"):
            still = binary_columns(self.design_, observed.variables)
            changes["binary_columns_"] = {
                n: x for n, x in self.binary_columns_.items() if n in still
            }
        return self._accept_update(self._reader.data(observed), **changes)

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

    def _kept(self, table: Any, responses: bool, weighted: bool = True) -> KeptTable:
        """A table's complete rows, with the weights in the column that held those of the fit."""
        self._require_fit()
        if table is None:
            if kept := getattr(self, "table_", None):
                return kept
            raise PriorlyError(
                "this needs a table, since a model keeps no rows once it is saved, copied or "
                "updated, or if they were streamed"
            )
        frame, design = self._later_table(table), self.design_
        name = getattr(self, "weight_column_", None)
        frame, weights = table_and_weights(frame, name if weighted and name in frame else None)
        nodes = [
            node
            for node in design.nodes
            if all(n in frame or n not in design.group_columns for n in node.columns())
        ]
        found = observe(frame, weights, [design.response] * responses + nodes, design.constants)
        return KeptTable.of(frame, found.kept, found.weights)

    def attach_table(self, frame: Any) -> None:
        self.table_ = kept = self._kept(frame, responses=True)
        self._check_later(
            lambda own: table_concerns(own._fit, own.design_, kept, own._data_of(kept))
        )

    def _findings(self) -> Findings:
        return table_concerns(self._fit, self.design_, self.table_, self._fit.own_rows)

    def _effects(self, table: Any, weights: Any, question: Question) -> Effects:
        kept = self._kept(table, responses=False, weighted=weights is None)
        frame = kept.complete()
        if weights is not None:
            given: Any = table_and_weights(kept.frame, weights)[1]
            shares = given[kept.rows]
        else:
            shares = (
                np.ones(len(frame)) if self._fit.weight_kind == "precision" else kept.row_weights
            )
            if (trials := read_trials(self.design_.response, frame)) is not None:
                shares = shares * trials
        binary = getattr(self, "binary_columns_", None)
        return Effects(self.design_, self._fit, self._classes, binary, frame, shares, question)

    def effects(
        self,
        columns: Columns = None,
        table: Any = None,
        of: Any = None,
        *,
        by: Columns = None,
        scale: str = "difference",
        groups: str = "population",
        weights: Any = None,
        mass: float = 0.9,
    ) -> pd.DataFrame:
        """The average change in the mean response per unit of a number, or from a factor's first level.

        For a binary or binomial response that is a change in probability, and with several classes
        a change in the probability of each.

        Args:
            columns: The predictors; by default all.
            table: The rows to average over; by default those of the fit.
            of: For an ordinal or categorical response, one class; by default each.
            by: A column, or several, within whose values to average.
            scale: `"difference"`, `"ratio"` or `"odds-ratio"`, of the averages.
            groups: `"population"` averages over the distribution of groups, `"observed"` keeps each
                row's own group, and `"typical"` sets the group effects to zero.
            weights: Each row's weight in the average: an array, or a column's name. By default
                they are the fit's own weights, times any trials.
            mass: The probability between the outer quantiles.

        Returns:
            A table with a row for each effect, which prints with a sentence on what was averaged.
        """
        effects = self._effects(table, weights, Question(_listed(by), of, scale, groups, mass))
        return effects.effects(_listed(columns)) if columns else effects.every_effect()

    def contrasts(
        self,
        column: str,
        table: Any = None,
        of: Any = None,
        *,
        by: Columns = None,
        scale: str = "difference",
        groups: str = "population",
        weights: Any = None,
        mass: float = 0.9,
    ) -> pd.DataFrame:
        """The average difference in the mean response between each pair of a factor's levels.

        Args:
            column: The column's name.
            table: The rows to average over; by default those of the fit.
            of: For an ordinal or categorical response, one class; by default each.
            by: A column, or several, within whose values to average.
            scale: `"difference"`, `"ratio"` or `"odds-ratio"`, of the averages.
            groups: `"population"` averages over the distribution of groups, `"observed"` keeps each
                row's own group, and `"typical"` sets the group effects to zero.
            weights: Each row's weight in the average: an array, or a column's name. By default
                they are the fit's own weights, times any trials.
            mass: The probability between the outer quantiles.

        Returns:
            A table with a row for each pair.
        """
        question = Question(_listed(by), of, scale, groups, mass)
        return self._effects(table, weights, question).contrasts(column)

    def curve(
        self,
        column: str,
        at: Any = None,
        table: Any = None,
        points: int = 25,
        of: Any = None,
        *,
        by: Columns = None,
        groups: str = "population",
        weights: Any = None,
        mass: float = 0.9,
    ) -> pd.DataFrame:
        """The average response were every row to have each value `at`, by default over the range.

        Args:
            column: The column's name.
            at: The values of the column.
            points: How many values, if `at` is not given.
            table: The rows to average over; by default those of the fit.
            of: For an ordinal or categorical response, one class; by default each.
            by: A column, or several, within whose values to average.
            groups: `"population"` averages over the distribution of groups, `"observed"` keeps each
                row's own group, and `"typical"` sets the group effects to zero.
            weights: Each row's weight in the average: an array, or a column's name. By default
                they are the fit's own weights, times any trials.
            mass: The probability between the outer quantiles.

        Returns:
            A table with a row for each value.
        """
        effects = self._effects(table, weights, Question(_listed(by), of, groups=groups, mass=mass))
        return effects.curve(column, at, check_count(points, "points", 2, 10_000))

    def plot_curve(
        self,
        column: str,
        at: Any = None,
        table: Any = None,
        of: Any = None,
        *,
        by: Columns = None,
        groups: str = "population",
        weights: Any = None,
        mass: float = 0.9,
    ) -> "Figure":
        """`curve` with its interval, over the data. Each value of `by` has a colour.

        Args:
            column: The column's name.
            at: The values of the column.
            table: The rows to average over; by default those of the fit.
            of: For an ordinal or categorical response, one class; by default each.
            by: A column, or several, within whose values to average.
            groups: `"population"` averages over the distribution of groups, `"observed"` keeps each
                row's own group, and `"typical"` sets the group effects to zero.
            weights: Each row's weight in the average: an array, or a column's name. By default
                they are the fit's own weights, times any trials.
            mass: The probability between the outer quantiles.

        Returns:
            A Matplotlib figure.
        """
        effects = self._effects(table, weights, Question(_listed(by), of, groups=groups, mass=mass))
        return curve_figure(effects, self._reader, column, at)

    def mean_draws(self, table: Any = None, groups: str = "observed", of: Any = None) -> Array:
        """Posterior draws of each row's mean response, from which any average or contrast follows.

        Args:
            table: The rows; by default the complete ones of the fit.
            groups: As for `effects`. Rows that share a new group share its drawn effect, and a
                column of groups that the table lacks is averaged over.
            of: For an ordinal or categorical response, one class; by default each.

        Returns:
            An array (n_draws, n_rows), with a last axis of classes if there are several.
        """
        frame = self._kept(None, False).complete() if table is None else self._later_table(table)
        design, fitted = self.design_, self._fit
        fitted.require_posterior("mean_draws")
        absent = [name for name in design.group_columns if name not in frame]
        response = MeanResponse(
            fitted, removed_terms(design, groups, (), absent), groups != "typical"
        )
        means = response.of_rows(design.new_rows(frame))
        index = class_index(fitted.family, self._classes, of)
        if index is None and fitted.family.has_classes:
            return np.moveaxis(means, 2, 0)
        return means[:, index or 0].T

    def loo(self, by: Columns = None) -> Loo:
        """The leave-one-out log score, with each row's share and Pareto k.

        Args:
            by: A column of the fit's table, or several. Each of its groups is then left out whole,
                which scores predictions for new groups.

        Returns:
            A `Loo`, with `log_score`, `std_error`, and `pointwise` and `pareto_k` for each row, or
            for each group by its label.
        """
        if by is None:
            return super().loo()
        self._fit.rows_for("loo")
        labels, members = subgroups(
            self._kept(None, True).complete(), _listed(by), most=self.n_rows_
        )
        found = leave_group_out(self._fit, members)
        index = pd.Index([own[0] if len(own) == 1 else own for own in labels])
        named: Any = {n: pd.Series(getattr(found, n), index) for n in ("pointwise", "pareto_k")}
        return replace(found, **named)

    def plot_groups(self) -> "Figure":
        """Each group's effects in order of size, with their 90% intervals."""
        return groups_figure(self._fit)

    def plot_residuals(self, table: Any = None) -> "Figure":
        """Quantile residuals against the normal, the linear predictor and each column.

        Args:
            table: By default the rows of the fit.

        Returns:
            A Matplotlib figure.
        """
        kept = self._kept(table, responses=True)
        return residuals_figure(
            self._fit, CheckedRows.of_table(self.design_, kept, self._data_of(kept))
        )

    def _data_of(self, kept: KeptTable) -> Data:
        weights = kept.row_weights
        if self._fit.weight_kind != "frequency":
            weights = weights / weights.mean()
        return self._reader.data(self._reader.observe(kept.complete(), weights))

    def _observed(self, table: Any) -> Data:
        if self._fit.weight_kind == "precision":
            self._fit.require_counted_rows("a simulation of the rows")
        kept = self._kept(table, responses=True)
        if self._fit.weight_kind == "sampling":
            kept = kept._replace(row_weights=np.ones(kept.rows.size))
        frame = kept.repeated()
        return self._reader.data(self._reader.observe(frame, None))

    def posterior_check(self, table: Any = None, random_state: Any = None) -> PredictiveCheck:
        """The responses beside data sets simulated from the fit.

        Args:
            table: By default the rows of the fit; of more than 5,000, a sample.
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
            table: By default the rows of the fit; of more than 5,000, a sample.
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
            table: By default the rows of the fit; of more than 5,000, a sample.

        Returns:
            A `Calibration`, with `summary` and `plot`.
        """
        return check_calibration(self._fit, self._observed(table))

    def report_sections(self) -> list[Section]:
        estimates, *priors = super().report_sections()
        if not self.table_:
            text = "These need rows, and a model keeps none once it is saved or updated."
            return [estimates, Section("Effects and checks", text), *priors]
        fitted, effects, checks = self._fit, [], []
        if fitted.errors is None:
            effects = effect_sections(self._effects(None, None, Question()))
        sizes = [len(term.levels) for term in fitted.structure.random_terms if term.independent]
        if sizes and not are_identifiers(max(sizes), self.n_rows_):
            text = "How far each group lies from the average one, on the scale of the coefficients."
            checks.append(Section("Groups", text, figures=[(self.plot_groups(), "Group effects")]))
        if fitted.weight_kind != "precision":
            checks += check_sections(fitted, self._observed(None), self.design_.response.text)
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
            needed = [name for name in design.predictor_columns if name not in design.group_columns]
            return InputColumns(
                needed, [*design.group_columns, *trial_columns(design.response)], levels
            )
        if hasattr(self, "classes_") and labelled(design.response).kind == "column":
            levels[labelled(design.response).text] = self.classes_.tolist()
        weights = [name] if (name := getattr(self, "weight_column_", None)) else []
        return InputColumns([*response, *design.predictor_columns], weights, levels)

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
        weights = [WEIGHT_KINDS[self._fit.weight_kind]] if getattr(self, "weighted_", False) else []
        return [
            " ".join(self.design_.formula.split()),
            "; ".join([model, ", ".join(counts), *weights]),
        ]


def _listed(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or ())


def _with_checked_weights(
    kind: str | None, data: Data | None, missing: int
) -> tuple[Data | None, int]:
    check_weight_kind(kind, None if data is None else data.weights)
    return data, missing


def _reader_state(reader: TableReader, n_missing: int, sample_weight: Any) -> dict[str, Any]:
    state = {
        "design_": reader.design,
        "n_missing_": n_missing,
        "weighted_": sample_weight is not None,
    }
    state["weight_column_"] = sample_weight if isinstance(sample_weight, str) else None
    if (labels := reader.classes) is not None:
        mixed = len({type(label) for label in labels}) > 1 or isinstance(labels[0], str)
        state["classes_"] = np.array(labels, object if mixed else None)
    return state
