"""`Regression`: a formula and a table in, a checked posterior out."""

import functools
from dataclasses import astuple, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from priorly.distributions.base import COUNT
from priorly.distributions.predictive import Predictive
from priorly.errors import PriorlyError
from priorly.inference.mcmc.chains import DEFAULT_DRAWS
from priorly.io.saving.schema import require
from priorly.io.tables.columns import as_frame, select
from priorly.models.base import Inputs, check_weights
from priorly.models.regression.family_table import with_classes
from priorly.models.regression.fitting import fit_regression
from priorly.models.regression.formula.design import Design
from priorly.models.regression.formula.survey import survey
from priorly.models.regression.problem import Data, Rows
from priorly.models.regression.response import (
    choose_family,
    has_order,
    labelled,
    named_family,
    read_response,
    read_trials,
    trial_columns,
)
from priorly.models.regression.streaming import NO_ROWS, check_streamable, fit_streamed
from priorly.models.regression.understanding import KeptTable, Understanding
from priorly.models.regression.updating import check_updatable
from priorly.numerics.arrays import Array, Matrix, Vector


class Regression(Understanding):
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
    """

    n_missing_: int
    _parts: ClassVar = {"Design": Design}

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

    def fit(self, table: Any, sample_weight: Any = None) -> Self:
        """Fit to a table. `sample_weight`, an array or a column's name, counts each row's repeats."""
        frame, weights = _table_and_weights(table, sample_weight)
        design = self._new_design(frame, sample_weight)
        variables, kept, missing = design.observe(frame, weights)
        node = design.terms.response
        family, classes = choose_family(node, variables, self.family, has_order(node, frame))
        response, trials = read_response(node, variables, family, classes)
        design.learn(variables)
        family, structure = with_classes(family, design.structure, classes)
        weights = None if weights is None else weights[kept]
        data = Data(design.rows(variables), response, trials, weights)
        fitted = fit_regression(structure, family, data, self._settings())
        state = {
            "design_": design,
            "n_missing_": missing,
            "table_": KeptTable.of(frame, kept, weights),
        }
        return self._accept_fit(fitted, data, np.flatnonzero(~kept), **state, **_labels(classes))

    def _new_design(self, frame: Any, sample_weight: Any) -> Design:
        own = sample_weight if isinstance(sample_weight, str) else None
        return Design(self.formula, [str(name) for name in frame.columns if str(name) != own])

    def _fit_partitions(self, table: Any, sample_weight: Any = None) -> Self:
        parts, settings = self._partitions(table, sample_weight), self._settings()
        if not isinstance(parts.meta, pd.DataFrame):
            raise PriorlyError("a formula needs a table with named columns, not an array")
        design = self._new_design(parts.meta, sample_weight)
        node = design.terms.response
        named = named_family(node, self.family)
        check_streamable(named, bool(design.terms.groups), settings)
        wanted = [*node.columns(), *design.terms.predictor_columns()]
        wanted += [sample_weight] if isinstance(sample_weight, str) else []
        select(parts.meta, wanted)
        if hasattr(table, "columns"):
            needed = table[[name for name in table.columns if str(name) in wanted]]
            parts = self._partitions(needed, sample_weight)
        parts = parts.map(functools.partial(_table_and_weights, partition=True))
        if (surveyed := survey(design, parts, named)) is None:
            raise PriorlyError(NO_ROWS)
        family, classes = choose_family(node, surveyed, self.family, surveyed.is_ordered(node))
        design.learn(surveyed)
        family, structure = with_classes(family, design.structure, classes)

        def arrays(frame: Any, weights: Vector | None) -> tuple[Data | None, int]:
            variables, kept, missing = design.observe(frame, weights, learning=False)
            if not kept.any():
                return None, missing
            response = read_response(node, variables, family, classes)
            weights = None if weights is None else weights[kept]
            return Data(design.rows(variables), *response, weights), missing

        found = fit_streamed(structure, family, parts.map(arrays), settings)
        state = {"design_": design, "n_missing_": found.n_missing, "table_": None}
        return self._accept_streamed(found, **state, **_labels(classes))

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

    def partial_fit(self, table: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows, without the old ones. Priors, levels and bases stay as first fitted.

        The update is exact for an exact fit, and approximate for other models without groups,
        whose diagnostics then say so. A model with groups is refused.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(table, sample_weight)
        check_updatable(self._fit)
        data, missing = self._further_data(*_table_and_weights(table, sample_weight))
        return self._accept_update(data, n_missing_=self.n_missing_ + missing, table_=None)

    def _further_data(self, frame: Any, weights: Vector | None) -> tuple[Data, int]:
        variables, kept, missing = self.design_.observe(frame, weights)
        rows, weights = (
            self.design_.new_rows(frame[kept]),
            None if weights is None else weights[kept],
        )
        node, classes = self.design_.terms.response, getattr(self, "classes_", None)
        return Data(
            rows, *read_response(node, variables, self._fit.family, classes), weights
        ), missing

    def _new_rows(self, table: Any) -> tuple[Rows, Vector | None]:
        """The predictors, and for a binomial model the trials if the table gives them."""
        self._require_fit()
        frame, node = as_frame(table), self.design_.terms.response
        return self.design_.new_rows(frame), read_trials(node, frame)

    def predictive(self, table: Any) -> Predictive:
        """The distribution of the response in each row, with every unknown integrated out.

        A group that the fit has not seen gets an effect from the groups' distribution. Classes are
        numbered from 0, in the order of `classes_`.
        """
        return self._predictor.predictive(*self._new_rows(table))

    def predict(self, table: Any) -> Array:
        """The predictive mean of each row; for a response with classes, the likeliest."""
        if hasattr(self, "classes_"):
            return self.classes_[self.predict_proba(table).argmax(axis=1)]
        return self._predictor.mean(*self._new_rows(table))

    def predict_proba(self, table: Any) -> Matrix:
        """The probability of each class, or of a miss and of a hit, in columns."""
        if self.family_ != "binomial" and not hasattr(self, "classes_"):
            raise PriorlyError(f"the {self.family_} family has no classes; use predictive")
        return self._chances(self.design_.new_rows(as_frame(table)))

    def _check_loaded(self) -> None:
        super()._check_loaded()
        plain = replace(self.fitted_.structure, outcomes=[""], classes=[])
        require(
            astuple(self.design_.structure) == astuple(plain),
            "its formula and its fit disagree",
        )

    def _facts(self) -> dict[str, Any]:
        return super()._facts() | {"missing": self.n_missing_}

    def _inputs(self, learning: bool) -> Inputs:
        terms, levels = self.design_.terms, self.design_.column_levels()
        response = terms.response.columns()
        if not learning:
            return Inputs(terms.predictor_columns(), trial_columns(terms.response), levels)
        if hasattr(self, "classes_") and labelled(terms.response).kind == "column":
            levels[labelled(terms.response).text] = self.classes_.tolist()
        return Inputs([*response, *terms.predictor_columns()], (), levels)

    def _faults(self, frame: Any) -> Array:
        faults = self.design_.faults(frame)
        if self._has_trials(frame):
            for name in trial_columns(self.design_.terms.response):
                counts = pd.to_numeric(frame[name], errors="coerce").to_numpy(
                    float, na_value=np.nan
                )
                faults[~COUNT.holds(counts)] = f"column {name!r} has no count"
        return faults

    def _has_trials(self, frame: Any) -> bool:
        names = trial_columns(self.design_.terms.response)
        return bool(names) and all(n in frame and frame[n].notna().any() for n in names)

    def _predictions(self, frame: Any, mass: float) -> dict[str, Any]:
        if self.family_ == "binomial" and not self._has_trials(frame):
            hit = self.design_.terms.response.parts[0].text
            return {f"p({hit})": self.predict_proba(frame)[:, 1]}
        return super()._predictions(frame, mass)

    def _learn_table(self, frame: Any, weights: str | None) -> None:
        self.partial_fit(frame, weights)

    def _heading(self) -> list[str]:
        family = self._fit.family
        model = f"{family.name} family"
        model += " (chosen from the response)" if self.family == "auto" else ""
        if family.name == "bernoulli":
            model += f", log odds of {self.design_.terms.response.text} = {self.classes_[1]}"
        elif family.name == "categorical":
            model += f", log odds against {self.classes_[0]}"
        elif family.link != "identity":
            model += f", {family.link} link"
        counts = [f"{self.n_rows_:,} row{'s' * (self.n_rows_ != 1)}"]
        if self.n_missing_:
            counts[0] += f" ({self.n_missing_:,} more left out for missing values)"
        counts += [f"{len(x):,} levels of {name}" for name, x in self.design_.group_levels.items()]
        return [" ".join(self.design_.formula.split()), f"{model}; {', '.join(counts)}"]


def _table_and_weights(
    table: Any, sample_weight: Any, partition: bool = False
) -> tuple[Any, Vector | None]:
    frame = as_frame(table)
    if len(frame) == 0:
        raise PriorlyError("the table has no rows")
    if isinstance(sample_weight, str):
        sample_weight = select(frame, [sample_weight])[sample_weight]
    return frame, check_weights(sample_weight, len(frame), partition)


def _labels(labels: list[Any] | None) -> dict[str, Array]:
    if labels is None:
        return {}
    mixed = len({type(label) for label in labels}) > 1 or isinstance(labels[0], str)
    return {"classes_": np.array(labels, object if mixed else None)}
