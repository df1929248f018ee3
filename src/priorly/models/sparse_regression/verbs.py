"""What a fitted sparse regression can tell."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from priorly.decisions.beliefs import Belief, from_laws
from priorly.distributions.predictive import Predictive
from priorly.errors import PriorlyError
from priorly.inference.approximate.importance import leave_out
from priorly.inference.results import Draws, Evidence, Loo
from priorly.io.saving.schema import Part, require
from priorly.io.tables.columns import as_frame
from priorly.models.base import Inputs
from priorly.models.regression.formula.design import Design
from priorly.models.sklearn_base import ArrayEstimator
from priorly.models.sparse_regression.posterior import Posterior
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.threads import map_threads, slices
from priorly.report import export
from priorly.report.tables import format_summary, printable, summarise_draws, summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from priorly.report.page import Section

KINDS = (np.float64, np.float32, np.int8, np.uint8)
"""The types that are read as they are."""
_SHOWN = 0.05
_MOST_NAMED = 8


def _is_binary(model: Any) -> bool:
    return hasattr(model, "classes_") or model.family == "bernoulli"


class SparseVerbs(RegressorMixin, ArrayEstimator):
    fitted_: Posterior
    inclusion_probabilities_: Vector
    credible_sets_: list[list[int]]
    columns_: list[str]
    kept_: Array
    bound_: float | None
    rows_: tuple[Array, Vector, Vector | None] | None
    n_rows_: int

    _parts: ClassVar = {
        "Design": Design,
        "Posterior": Part(
            Posterior,
            shapes=dict.fromkeys(("means", "sds", "centres", "spreads"), "d")
            | {"draws": "s d", "levels": "s", "sigmas": "s"},
        ),
    }
    _shapes: ClassVar = dict.fromkeys(
        ("columns_", "inclusion_probabilities_", "n_features_in_"), "d"
    ) | {"kept_": "k < d"}
    _unsaved = ("rows_",)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.formula is None
        return tags

    @property
    def _fit(self) -> Posterior:
        self._require_fit()
        return self.fitted_

    @property
    def coef_(self) -> Vector:
        return self._fit.means

    @property
    def intercept_(self) -> float:
        return float(self._fit.intercepts().mean())

    def _others(self) -> dict[str, Vector]:
        sigmas = self._fit.sigmas
        return {"Intercept": self._fit.intercepts()} | ({} if sigmas is None else {"sigma": sigmas})

    @property
    def posterior_(self) -> Draws:
        """Draws by name."""
        return Draws(self._others() | dict(zip(self.columns_, self._fit.by_column(), strict=True)))

    def summary(self) -> pd.DataFrame:
        """One row for each parameter, with the probability of `inclusion` in a last column."""
        others = summarise_draws(Draws(named := self._others()), named).assign(inclusion=1.0)
        table = summary_table(self.columns_, self._fit.figures())
        table["inclusion"] = self.inclusion_probabilities_
        return pd.concat([others.iloc[:1], table, others.iloc[1:]])

    def _matrix(self, X: Any) -> Array:
        if hasattr(self, "design_"):
            return self.design_.new_rows(as_frame(X)).columns
        return self._validate(X, dtype=KINDS)

    def predictive(self, X: Any) -> Predictive:
        """The distribution of the response in each row; if binary, 1 is the second of `classes_`."""
        return self._fit.predictive(self._matrix(X))

    def predict(self, X: Any) -> Array:
        """The predictive mean of each row; for a binary response, the likelier class."""
        if self._fit.sigmas is None:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return self._fit.mean(self._matrix(X))

    @available_if(_is_binary)
    def predict_proba(self, X: Any) -> Matrix:
        """The predictive probability of each of the two classes."""
        chance = self.predictive(X).mean()
        return np.column_stack([1 - chance, chance])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or for a binary response the accuracy."""
        if self._fit.sigmas is None:
            return float(np.average(self.predict(X) == np.ravel(y), weights=sample_weight))
        return super().score(X, y, sample_weight)

    def evidence(self) -> Evidence:
        """A bound on the log probability of the responses, with the variances at their best."""
        self._require_fit()
        if self.bound_ is None:
            raise PriorlyError(
                "a sparse fit has an evidence only for rows with a continuous response, "
                "and not under the horseshoe; compare fits with loo"
            )
        method = f"{self.diagnostics_.method}, maximised over the variances"
        return Evidence(self.bound_, 0.0, method, is_bound=True)

    def loo(self) -> Loo:
        """The leave-one-out log score, by importance sampling, with each row's Pareto k."""
        fit = self._fit
        if self.rows_ is None:
            raise PriorlyError("loo needs the rows, which a loaded fit or one to statistics lacks")
        matrix, response, weights = self.rows_

        def block(rows: slice) -> Matrix:
            return np.array(leave_out(fit.laws(matrix[rows]).log_prob(response[rows, None])))

        scores, pareto_k = np.hstack(list(map_threads(block, slices(response.size, 256))))
        return Loo(scores, pareto_k, "Pareto-smoothed importance sampling", weights)

    def to_arviz(self) -> Any:
        """The draws, as ArviZ holds them."""
        return export.to_arviz(self.posterior_)

    def plot(self) -> "Figure":
        """Each column's inclusion probability, coloured by credible set, and the likeliest effects."""
        from priorly.report.inclusion import plot_inclusion

        table = summary_table(self.columns_, self._fit.figures() * self._fit.spreads[:, None])
        table["inclusion"] = self.inclusion_probabilities_
        return plot_inclusion(table, self.credible_sets_)

    def _named_sets(self) -> list[str]:
        lines = []
        for members in self.credible_sets_:
            chances = self.inclusion_probabilities_
            named = [f"{self.columns_[at]} ({chances[at]:.2f})" for at in members[:_MOST_NAMED]]
            more = f" and {len(members) - _MOST_NAMED} more" * (len(members) > _MOST_NAMED)
            lines.append(", ".join(named) + more)
        return lines

    def describe(self, most: int = 60) -> str:
        """As it prints: the columns that may matter, the credible sets, and the verdict."""
        summary = self.summary()
        shown = summary[summary["inclusion"] >= _SHOWN]
        header, *lines = format_summary(shown, len(shown)).split("\n")
        lines = [f"{x}  {p:9.2f}" for x, p in zip(lines, shown["inclusion"], strict=True)]
        if hidden := len(summary) - len(shown):
            lines.append(f"... and {hidden:,} columns with inclusion under {_SHOWN}")
        sets = [f"  {at}. {printable(line)}" for at, line in enumerate(self._named_sets(), 1)]
        title = f"{self.mass:.0%} credible sets" + ("" if sets else ": none")
        table = [f"{header}  inclusion", *lines, "", title, *sets]
        return "\n".join([*map(printable, self._heading()), "", *table, "", str(self.diagnostics_)])

    def _sections(self) -> list["Section"]:
        from priorly.report.page import Section

        estimates, *rest = super()._sections()
        ordered = self.summary().sort_values("inclusion", ascending=False, kind="stable")
        sets = pd.DataFrame({"columns (inclusion)": self._named_sets()}).rename(lambda at: at + 1)
        text = f"Each holds an effect with probability {self.mass:.0%}."
        found = [Section("Credible sets", text, sets)] * bool(len(sets))
        return [*found, estimates._replace(table=ordered), *rest]

    def _heading(self) -> list[str]:
        model = "gaussian" if self._fit.sigmas is not None else f"log odds of {self.classes_[1]}"
        missing = getattr(self, "n_missing_", 0)
        left_out = f" ({missing:,} more left out for missing values)" * bool(missing)
        counts = f"{self.n_rows_:,} rows{left_out}, {len(self.columns_):,} columns"
        return [self.formula or self._call(), f"{self.prior} prior, {model}; {counts}"]

    def _facts(self) -> dict[str, Any]:
        sets = [[self.columns_[at] for at in members] for members in self.credible_sets_]
        missing = getattr(self, "n_missing_", 0)
        return super()._facts() | {"missing": missing, "credible_sets": sets}

    def _belief(self, candidates: Any) -> Belief:
        fit, matrix = self._fit, self._matrix(candidates)
        return from_laws(len(matrix), lambda rows: fit.laws(matrix[rows]))

    def _check_loaded(self) -> None:
        require(self.fitted_.means.size == self.n_features_in_, "its columns disagree")
        if hasattr(self.fitted_.draws, "check_format"):
            self.fitted_.draws.check_format()

    def _inputs(self, learning: bool) -> Inputs | None:
        if not hasattr(self, "design_"):
            return super()._inputs(learning)
        return Inputs(self.design_.terms.predictor_columns(), (), self.design_.column_levels())

    def _faults(self, frame: Any) -> Array:
        return self.design_.faults(frame) if hasattr(self, "design_") else super()._faults(frame)

    def _as_fitted(self, frame: Any) -> Any:
        return frame if hasattr(self, "design_") else super()._as_fitted(frame)

    def _learn_table(self, frame: Any, weights: str | None) -> None:
        raise PriorlyError("a sparse regression cannot be updated: fit it again to all the rows")
