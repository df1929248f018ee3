"""`Regression`: a formula and a table in, a checked posterior out."""

from dataclasses import astuple
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from priorly.distributions.base import COUNT
from priorly.distributions.predictive import Predictive
from priorly.errors import PriorlyError, unknown
from priorly.inference.chains import DEFAULT_DRAWS
from priorly.io.columns import as_frame, as_labels, select
from priorly.io.labels import Lookup
from priorly.io.parts import require
from priorly.models.base import Inputs, check_weights
from priorly.models.regression.families import FAMILIES, Family, family_for, family_named
from priorly.models.regression.fitting import fit_regression
from priorly.models.regression.formula.design import Design
from priorly.models.regression.formula.syntax import Node
from priorly.models.regression.formula.variables import Variables
from priorly.models.regression.problem import Data, Rows
from priorly.models.regression.understanding import KeptTable, Understanding
from priorly.models.regression.updating import check_updatable
from priorly.numerics.arrays import Array, Matrix, Vector


class Regression(Understanding):
    """Bayesian regression from a formula, with any number of group terms.

    Args:
        formula: As in lme4, such as `"y ~ x + f + (1 + x | g)"`.
        family: `"gaussian"`, `"bernoulli"`, `"binomial"`, `"poisson"` or `"negative-binomial"`.
            `"auto"` chooses from the response, and the printed fit says which.
        priors: Distributions by parameter name, or for `"coefficients"`, `"sd"` or `"cor"`.
            `"empirical"`, alone or for `"coefficients"`, learns their scale from the evidence.
        inference: `"auto"` takes the fastest method that passes its check. `"mle"`, `"map"`,
            `"laplace"` and `"nuts"` force one.
        draws: The least number of posterior draws; samplers take more if their check needs it.
        max_iter: A cap on the steps of each search, and of each chain's warm-up and sampling.
        random_state: The seed.
        forgetting: For a drifting stream, what each row multiplies all earlier rows' weights by.

    Attributes:
        n_rows_: The rows that were used.
        n_missing_: The rows that were left out for a missing value.
        classes_: The two values of a Bernoulli response; the model is of the second.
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
        own = sample_weight if isinstance(sample_weight, str) else None
        design = Design(self.formula, [str(name) for name in frame.columns if str(name) != own])
        variables, kept, missing = design.observe(frame, weights)
        family, response, trials, classes = self._read_response(design.terms.response, variables)
        design.learn(variables)
        structure, weights = design.structure, None if weights is None else weights[kept]
        data = Data(design.rows(variables), response, trials, weights)
        fitted = fit_regression(structure, family, data, self._settings())
        labels = {} if classes is None else {"classes_": _label_array(classes)}
        state = {
            "design_": design,
            "n_missing_": missing,
            "table_": KeptTable.of(frame, kept, weights),
        }
        return self._accept_fit(fitted, data, np.flatnonzero(~kept), **state, **labels)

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
        return Data(rows, *self._read_further_response(variables), weights), missing

    def _read_further_response(self, variables: Variables) -> tuple[Vector, Vector | None]:
        node = self.design_.terms.response
        if node.is_call("cbind"):
            return _hits_and_trials(node, variables)
        values = variables.value(node)
        if self.family_ != "bernoulli":
            return self._fit.family.read(values, f"the response {node.text!r}")[0], None
        labels, classes = as_labels(values), self.classes_.tolist()
        lookup = Lookup(classes)
        for level in labels.levels:
            if lookup.get(level) < 0:
                raise unknown(f"class of {node.text}", level, classes)
        return labels.recode(lookup).astype(float), None

    def _read_response(
        self, node: Node, variables: Variables
    ) -> tuple[Family, Vector, Vector | None, list[Any] | None]:
        family = None if self.family == "auto" else family_named(self.family)
        if node.is_call("cbind"):
            if family not in (None, FAMILIES["binomial"]):
                raise PriorlyError(f"{node.text} is a response for the binomial family alone")
            return FAMILIES["binomial"], *_hits_and_trials(node, variables), None
        values = variables.value(node)
        if not node.columns() or getattr(values, "ndim", 1) > 1:
            raise PriorlyError(f"the response {node.text} must be one column")
        if family is FAMILIES["binomial"]:
            try:
                response, classes = FAMILIES["bernoulli"].read(values, "")
            except PriorlyError:
                raise PriorlyError(
                    f"for the binomial family, write the response as cbind({node.text}, misses)"
                ) from None
            return FAMILIES["bernoulli"], response, None, classes
        family = family or family_for(values)
        response, classes = family.read(values, f"the response {node.text!r}")
        return family, response, None, classes

    def _new_rows(self, table: Any) -> tuple[Rows, Vector | None]:
        """The predictors, and for a binomial model the trials if the table gives them."""
        self._require_fit()
        frame, node = as_frame(table), self.design_.terms.response
        return self.design_.new_rows(frame), _trials(node, frame) if node.is_call("cbind") else None

    def predictive(self, table: Any) -> Predictive:
        """The distribution of the response in each row, with every unknown integrated out.

        A group that the fit has not seen gets an effect from the groups' distribution. A Bernoulli
        response is 1 for the second of `classes_`.
        """
        return self._predictor.predictive(*self._new_rows(table))

    def predict(self, table: Any) -> Array:
        """The predictive mean of each row; for a Bernoulli response, the likelier class."""
        means = self._predictor.mean(*self._new_rows(table))
        return self.classes_[(means > 0.5).astype(int)] if self.family_ == "bernoulli" else means

    def predict_proba(self, table: Any) -> Matrix:
        """The probability of each class, or of a miss and of a hit, as two columns."""
        if self.family_ not in ("bernoulli", "binomial"):
            raise PriorlyError(f"the {self.family_} family has no classes; use predictive")
        chance = self._predictor.mean(self.design_.new_rows(as_frame(table)))
        return np.column_stack([1 - chance, chance])

    def _check_loaded(self) -> None:
        super()._check_loaded()
        require(
            astuple(self.design_.structure) == astuple(self.fitted_.structure),
            "its formula and its fit disagree",
        )

    def _facts(self) -> dict[str, Any]:
        return super()._facts() | {"missing": self.n_missing_}

    def _inputs(self, learning: bool) -> Inputs:
        terms, levels = self.design_.terms, self.design_.column_levels()
        response = terms.response.columns()
        if not learning:
            return Inputs(terms.predictor_columns(), _trial_columns(terms.response), levels)
        if self.family_ == "bernoulli" and terms.response.kind == "column":
            levels[terms.response.text] = self.classes_.tolist()
        return Inputs([*response, *terms.predictor_columns()], (), levels)

    def _faults(self, frame: Any) -> Array:
        faults = self.design_.faults(frame)
        if self._has_trials(frame):
            for name in _trial_columns(self.design_.terms.response):
                counts = pd.to_numeric(frame[name], errors="coerce").to_numpy(
                    float, na_value=np.nan
                )
                faults[~COUNT.holds(counts)] = f"column {name!r} has no count"
        return faults

    def _has_trials(self, frame: Any) -> bool:
        names = _trial_columns(self.design_.terms.response)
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
        elif family.link != "identity":
            model += f", {family.link} link"
        counts = [f"{self.n_rows_:,} row{'s' * (self.n_rows_ != 1)}"]
        if self.n_missing_:
            counts[0] += f" ({self.n_missing_:,} more left out for missing values)"
        counts += [f"{len(x):,} levels of {name}" for name, x in self.design_.group_levels.items()]
        return [" ".join(self.design_.formula.split()), f"{model}; {', '.join(counts)}"]


def _table_and_weights(table: Any, sample_weight: Any) -> tuple[Any, Vector | None]:
    frame = as_frame(table)
    if len(frame) == 0:
        raise PriorlyError("the table has no rows")
    if isinstance(sample_weight, str):
        sample_weight = select(frame, [sample_weight])[sample_weight]
    return frame, check_weights(sample_weight, len(frame))


def _label_array(labels: list[Any]) -> Array:
    mixed = len({type(label) for label in labels}) > 1 or isinstance(labels[0], str)
    return np.array(labels, object if mixed else None)


def _hits_and_trials(node: Node, variables: Variables) -> tuple[Vector, Vector]:
    if len(node.parts) != 2:
        raise PriorlyError(f"{node.text} needs two columns: the hits and the misses")
    hits, misses = (
        COUNT.check(variables.numbers(p), f"{p.text} in {node.text}") for p in node.parts
    )
    return hits.copy(), hits + misses


def _trials_node(node: Node) -> Node:
    hits, misses = node.parts
    return misses.parts[0] if misses.operators == ("-",) and misses.parts[1] == hits else node


def _trial_columns(response: Node) -> list[str]:
    return _trials_node(response).columns() if response.is_call("cbind") else []


def _trials(node: Node, frame: Any) -> Vector | None:
    """From `n` alone in `cbind(hits, n - hits)`, or else from both columns; None without them."""
    whole = _trials_node(node)
    if not set(whole.columns()) <= {str(name) for name in frame.columns}:
        return None
    variables = Variables(select(frame, whole.columns()), frame.index, {})
    if whole is node:
        return _hits_and_trials(node, variables)[1]
    return COUNT.check(variables.numbers(whole), f"the trials, {whole.text},")
