"""`SparseRegression`: its arguments, and the four ways to fit it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from priorly.decisions.beliefs import ResponseMoments, from_conditionals
from priorly.distributions.base import REAL
from priorly.distributions.predictive import Predictive
from priorly.errors import PriorlyError, listing, unknown
from priorly.inference.approximate.importance import leave_out
from priorly.inference.results import Draws, Evidence, Loo
from priorly.io.saving.schema import OPTIONAL, Record, SavedState, require
from priorly.io.tables.columns import Labels, as_frame
from priorly.io.tables.positions import positions
from priorly.models.base import check_count, check_weights, digest_rows
from priorly.models.lazy import in_memory
from priorly.models.regression.families.binomial import binary_codes
from priorly.models.regression.formula.reading import read_first_table
from priorly.models.regression.formula.records import check_design, design_records
from priorly.models.sklearn_base import ArrayEstimator
from priorly.models.sparse_regression import fitting, statistics
from priorly.models.sparse_regression.effects import Answer, credible_sets
from priorly.models.sparse_regression.fitting import PRIORS, Settings
from priorly.models.sparse_regression.posterior import SparsePosterior
from priorly.models.sparse_regression.problem import Columns, Problem, RowProblem
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.random import generator
from priorly.numerics.threads import map_threads, single_threaded_blas, slices
from priorly.protocols import InputColumns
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


_FAMILIES = ("auto", "gaussian", "bernoulli")


class SparseRegression(RegressorMixin, ArrayEstimator):
    """Regression in which few of the columns matter, and the data say how few.

    Args:
        prior: `"spike-and-slab"`, a sum of single effects; `"ard"`; or `"horseshoe"`.
        family: `"gaussian"` or `"bernoulli"`. `"auto"` takes 0 and 1, or two labels, as Bernoulli.
        keep: Columns that always stay in, by position or name. The intercept always does.
        formula: Such as `"y ~ ."`. With one, `fit` and `predict` take a table.
        max_effects: The most effects that the spike and slab, or `"ard"`, may use.
        mass: The probability that a credible set holds its effect.
        max_iter: A cap on the steps of the search or of each chain.
        random_state: The seed.

    Attributes:
        coef_: The posterior mean of each column's coefficient.
        inclusion_probabilities_: The probability that each column has an effect.
        credible_sets_: For each effect that can be located, a list of the columns that may hold it.
        columns_: The columns' names.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(100, 50))
        >>> y = 2 * X[:, 7] + rng.normal(size=100)
        >>> pr.SparseRegression(random_state=0).fit(X, y).credible_sets_
        [[7]]
    """

    fitted_: SparsePosterior
    inclusion_probabilities_: Vector
    credible_sets_: list[list[int]]
    columns_: list[str]
    kept_: Array
    bound_: float | None
    rows_: tuple[Array, Vector, Vector | None] | None
    n_rows_: int

    def __init__(
        self,
        prior: str = "spike-and-slab",
        family: str = "auto",
        keep: Sequence[int | str] | None = None,
        formula: str | None = None,
        max_effects: int = 200,
        mass: float = 0.95,
        max_iter: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior = prior
        self.family = family
        self.keep = keep
        self.formula = formula
        self.max_effects = max_effects
        self.mass = mass
        self.max_iter = max_iter
        self.random_state = random_state

    def _settings(self) -> Settings:
        if self.prior not in PRIORS:
            raise unknown("sparse prior", self.prior, PRIORS)
        if self.family not in _FAMILIES:
            raise unknown("family of a sparse regression", self.family, _FAMILIES)
        if not 0 < REAL.check(self.mass, "mass") < 1:
            raise PriorlyError(f"mass must be between 0 and 1, not {self.mass!r}")
        steps = None if self.max_iter is None else check_count(self.max_iter, "max_iter")
        return Settings(self.prior, check_count(self.max_effects, "max_effects"), steps)

    @in_memory
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to arrays, or with a formula to a table. X is read where it lies, and not copied.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: The response of each row.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, fitted.
        """
        if self.formula is not None:
            if y is not None:
                raise PriorlyError("with a formula, fit takes the table alone")
            return self._fit_table(as_frame(X), sample_weight)
        (X, y), state = self._validate_for_fit(X, y, dtype=KINDS)
        names = list(state.get("feature_names_in_", (f"x{at}" for at in range(X.shape[1]))))
        kept = positions([] if self.keep is None else self.keep, names)
        return self._fit_rows(X, y, check_weights(sample_weight, len(y)), kept, names, state)

    def _fit_table(self, frame: Any, weights: Any) -> Self:
        assert self.formula is not None
        reader, observed = read_first_table(self.formula, "auto", frame, weights)
        if observed.weights is not None and (observed.weights % 1).any():
            raise PriorlyError("a sparse regression's weights count rows, so they must be whole")
        design, (predictor,) = reader.design, reader.design.predictors
        names, has_intercept = (
            list(predictor.coefficients.columns),
            predictor.coefficients.has_intercept,
        )
        if predictor.terms or predictor.offsets or not (has_intercept and names):
            raise PriorlyError(
                "a sparse regression's formula has an intercept and predictors, "
                "and no group term or offset"
            )
        values = observed.variables.value(design.response)
        if isinstance(values, Labels):
            values = np.array(values.levels, object)[values.codes]
        # A factor's name stands for all of its columns.
        wanted: Any = [self.keep] if isinstance(self.keep, str) else self.keep or []
        own_columns: list[Any] = [[n for n in names if n.startswith(f"{k}[")] for k in wanted]
        wanted = [n for k, found in zip(wanted, own_columns, strict=True) for n in found or [k]]
        state = {"design_": design, "n_missing_": observed.n_missing, "n_features_in_": len(names)}
        matrix, kept = reader.data(observed).rows.columns, positions(wanted, names)
        return self._fit_rows(matrix, values, observed.weights, kept, names, state)

    def _read_response(self, y: Array, counted: Array) -> tuple[Vector, Array | None]:
        textual = y.dtype.kind in "US" or (y.dtype == object and any(type(v) is str for v in y))
        if not textual and y.dtype == object:
            y = REAL.check(y, "y")
        classes = np.unique(y[counted].astype(str) if textual else y[counted])
        binary = classes.size == 2 and (textual or binary_codes(classes) is not None)
        if self.family == "gaussian" or (self.family == "auto" and not binary and not textual):
            return REAL.check(y, "y"), None
        if classes.size != 2:
            raise PriorlyError(
                f"a binary response needs two classes, not {listing(classes.tolist())}"
            )
        return ((y.astype(str) if textual else y) == classes[1]).astype(float), classes

    @single_threaded_blas()
    def _fit_rows(
        self, X: Array, y: Array, given: Any, kept: Array, names: list[str], state: dict[str, Any]
    ) -> Self:
        settings, rng = self._settings(), generator(self.random_state)
        weights = np.ones(len(y)) if given is None else given
        response, classes = self._read_response(y, weights > 0)
        columns, level, unit = Columns(X, weights, kept), 0.0, 1.0
        if classes is None:
            alone = Columns(response[:, None], weights, kept[:0])
            level = float(alone.centres[0])
            unit = 1 / alone.factors[0] if alone.factors[0] else abs(level) or 1.0
            problem = RowProblem(columns, (response - level) / unit)
            answer = fitting.solve(problem, settings, rng)
            if answer.bound is not None:
                # The intercept's and covariates' share, under priors of 2.5 response SDs.
                volume = np.log(problem.whitener.diagonal() / 2.5 / math.sqrt(2 * math.pi)).sum()
                answer = answer._replace(
                    bound=answer.bound + volume - weights.sum() * math.log(unit)
                )
        else:
            problem, answer = fitting.solve_binary(columns, response, settings, rng)
            state = state | {"classes_": classes}
        answer.inclusion[kept] = 1.0
        state = state | {"n_rows_": len(y), "data_digest_": digest_rows(response, given)}
        state |= {"rows_": (X, response, given), "kept_": kept}
        return self._finish(problem, answer, (level, unit), names, rng, state)

    def fit_statistics(
        self, gram: Any, products: Any, total: float, n: float, names: Sequence[str] | None = None
    ) -> Self:
        """Fit to XᵀX, Xᵀy and yᵀy of `n` rows, with X and y centred. New rows are centred alike.

        Args:
            gram: XᵀX.
            products: Xᵀy.
            total: yᵀy.
            n: The number of rows behind the statistics.
            names: The columns' names.

        Returns:
            The model itself, fitted.
        """
        problem, unit = statistics.from_cross_products(gram, products, total, n)
        return self._fit_summary(problem, unit, names)

    def fit_scores(
        self, z: Any, correlations: Any, n: float, names: Sequence[str] | None = None
    ) -> Self:
        """Fit to each column's own z-score and the columns' correlations (an LD matrix).

        Coefficients are then in SDs of the response for each SD of a column.

        Args:
            z: Each column's z-score.
            correlations: The columns' correlation matrix.
            n: The number of rows behind the statistics.
            names: The columns' names.

        Returns:
            The model itself, fitted.
        """
        problem = statistics.from_scores(z, correlations, n)
        return self._fit_summary(problem, 1.0, names, 1 / math.sqrt(problem.total))

    @single_threaded_blas()
    def _fit_summary(self, problem: Problem, unit: float, names: Any, shrink: float = 1.0) -> Self:
        """`shrink` turns coefficients on the columns that the matrix implies into those reported."""
        settings, rng, count = self._settings(), generator(self.random_state), problem.diagonal.size
        if self.keep is not None or self.formula is not None or self.family == "bernoulli":
            raise PriorlyError("keep, formula and the Bernoulli family need rows, not statistics")
        names = [f"x{at}" for at in range(count)] if names is None else list(map(str, names))
        if len(names) != count or len(set(names)) != count:
            raise PriorlyError(f"names must hold {count} different names, one for each column")
        answer = fitting.solve(problem, settings, rng)._replace(bound=None)
        state: dict[str, Any] = {
            "n_features_in_": count,
            "n_rows_": round(problem.dof + 1),
            "rows_": None,
        }
        state |= {"kept_": np.zeros(0, np.int64)}
        return self._finish(problem, answer, (0.0, unit), names, rng, state, shrink)

    def _finish(
        self,
        problem: Problem,
        answer: Answer,
        units: tuple[float, float],
        names: list[str],
        rng: np.random.Generator,
        state: dict[str, Any],
        shrink: float = 1.0,
    ) -> Self:
        sets = credible_sets(problem, answer.locations, self.mass)
        problem.factors = problem.factors * shrink
        return self._accept(
            answer.diagnostics,
            fitted_=SparsePosterior.of(problem, answer, *units, rng),
            inclusion_probabilities_=answer.inclusion,
            credible_sets_=[members.tolist() for members in sets],
            columns_=[f"`{name}`" if name in ("Intercept", "sigma") else name for name in names],
            bound_=None if answer.bound is None else float(answer.bound),
            n_iter_=answer.iterations,
            **state,
        )

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "fitted_": "",
                "columns_": "d",
                "inclusion_probabilities_": "d",
                "credible_sets_": "",
                "kept_": "k < d",
                "bound_": "",
                "n_iter_": "",
                "n_rows_": "",
                "classes_": OPTIONAL,
                "data_digest_": OPTIONAL,
                "design_": OPTIONAL,
                "n_missing_": OPTIONAL,
            },
            [
                *design_records(),
                Record(
                    "SparsePosterior",
                    SparsePosterior,
                    {
                        "means": "d",
                        "sds": "d",
                        "draws": "s d",
                        "centres": "d",
                        "column_sds": "d",
                        "levels": "s",
                        "sigmas": "s",
                    },
                ),
            ],
            transient=["rows_"],
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.formula is None
        return tags

    @property
    def _fit(self) -> SparsePosterior:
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

    @in_memory
    def predictive(self, X: Any) -> Predictive:
        """The distribution of the response in each row; if binary, 1 is the second of `classes_`.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        return self._fit.predictive(self._matrix(X))

    @in_memory
    def predict(self, X: Any) -> Array:
        """The predictive mean of each row; for a binary response, the likelier class.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            One entry for each row.
        """
        if self._fit.sigmas is None:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return self._fit.mean(self._matrix(X))

    @available_if(_is_binary)
    @in_memory
    def predict_proba(self, X: Any) -> Matrix:
        """The predictive probability of each of the two classes.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            An array with a row of probabilities for each row.
        """
        probability = self.predictive(X).mean()
        return np.column_stack([1 - probability, probability])

    @in_memory
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or for a binary response the accuracy.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: The response of each row.
            sample_weight: How many times each row was seen.

        Returns:
            One number; higher is better.
        """
        if self._fit.sigmas is None:
            return float(np.average(self.predict(X) == np.ravel(y), weights=sample_weight))
        return super().score(X, y, sample_weight)

    def has_discrete_response(self) -> bool | None:
        return hasattr(self, "classes_")

    def evidence(self) -> Evidence:
        """A bound on the log probability of the responses, with the variances at their best.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        self._require_fit()
        if self.bound_ is None:
            raise PriorlyError(
                "a sparse fit has an evidence only for rows with a continuous response, "
                "and not under the horseshoe; compare fits with loo"
            )
        method = f"{self.diagnostics_.method}, maximised over the variances"
        return Evidence(self.bound_, 0.0, method, is_bound=True)

    def loo(self) -> Loo:
        """The leave-one-out log score, by importance sampling, with each row's Pareto k.

        Returns:
            A `Loo`, with `log_score`, `std_error`, and `pointwise` and `pareto_k` for each row.
        """
        fit = self._fit
        if self.rows_ is None:
            raise PriorlyError("loo needs the rows, which a loaded fit or one to statistics lacks")
        matrix, response, weights = self.rows_

        def block(rows: slice) -> Matrix:
            return np.array(
                leave_out(fit.distributions(matrix[rows]).log_prob(response[rows, None]))
            )

        scores, pareto_k = np.hstack(list(map_threads(block, slices(response.size, 256))))
        return Loo(scores, pareto_k, "Pareto-smoothed importance sampling", weights)

    def to_arviz(self) -> Any:
        """The draws, with each row's log-likelihood, response and replicates, as ArviZ holds them.

        A fit that no longer has its rows, such as a loaded one, gives the parameters alone.
        """
        draws, observed = self.posterior_, {}
        if self.rows_ is not None:
            matrix, response, weights = self.rows_
            rows = export.exported_rows(response.size, weights, len(draws["Intercept"]))
            if rows is not None:
                name = self.design_.response.text if hasattr(self, "design_") else "y"
                conditionals = self._fit.distributions(matrix[rows])
                scores = conditionals.log_prob(response[rows, None])
                replicates = conditionals.sample(random_state=0)
                observed[name] = export.ObservedDraws(response[rows], scores.T, replicates.T)
        return export.to_arviz(draws, self.diagnostics_, observed)

    def plot(self) -> "Figure":
        """Each column's inclusion probability, coloured by credible set, and the likeliest effects."""
        from priorly.report.inclusion import plot_inclusion

        table = summary_table(self.columns_, self._fit.figures() * self._fit.column_sds[:, None])
        table["inclusion"] = self.inclusion_probabilities_
        return plot_inclusion(table, self.credible_sets_)

    def _named_sets(self) -> list[str]:
        lines = []
        for members in self.credible_sets_:
            probabilities = self.inclusion_probabilities_
            named = [
                f"{self.columns_[at]} ({probabilities[at]:.2f})" for at in members[:_MOST_NAMED]
            ]
            more = f" and {len(members) - _MOST_NAMED} more" * (len(members) > _MOST_NAMED)
            lines.append(", ".join(named) + more)
        return lines

    def describe(self, most: int = 60) -> str:
        """The fit as it prints: the columns that may matter, the credible sets, and the verdict.

        Args:
            most: The most rows of the summary to show.

        Returns:
            The text.
        """
        summary = self.summary()
        shown = summary[summary["inclusion"] >= _SHOWN]
        header, *lines = format_summary(shown, len(shown)).split("\n")
        lines = [f"{x}  {p:9.2f}" for x, p in zip(lines, shown["inclusion"], strict=True)]
        if hidden := len(summary) - len(shown):
            lines.append(f"... and {hidden:,} columns with inclusion under {_SHOWN}")
        sets = [f"  {at}. {printable(line)}" for at, line in enumerate(self._named_sets(), 1)]
        title = f"{self.mass:.0%} credible sets" + ("" if sets else ": none")
        table = [f"{header}  inclusion", *lines, "", title, *sets]
        return "\n".join([*map(printable, self.heading()), "", *table, "", str(self.diagnostics_)])

    def report_sections(self) -> list["Section"]:
        from priorly.report.page import Section

        estimates, *rest = super().report_sections()
        ordered = self.summary().sort_values("inclusion", ascending=False, kind="stable")
        sets = pd.DataFrame({"columns (inclusion)": self._named_sets()}).rename(lambda at: at + 1)
        text = f"Each holds an effect with probability {self.mass:.0%}."
        found = [Section("Credible sets", text, sets)] * bool(len(sets))
        return [*found, estimates._replace(table=ordered), *rest]

    def heading(self) -> list[str]:
        model = "gaussian" if self._fit.sigmas is not None else f"log odds of {self.classes_[1]}"
        missing = getattr(self, "n_missing_", 0)
        left_out = f" ({missing:,} more left out for missing values)" * bool(missing)
        counts = f"{self.n_rows_:,} rows{left_out}, {len(self.columns_):,} columns"
        return [self.formula or self._call(), f"{self.prior} prior, {model}; {counts}"]

    def facts(self) -> dict[str, Any]:
        sets = [[self.columns_[at] for at in members] for members in self.credible_sets_]
        missing = getattr(self, "n_missing_", 0)
        return super().facts() | {"missing": missing, "credible_sets": sets}

    def response_moments(self, candidates: Any) -> ResponseMoments:
        fit, matrix = self._fit, self._matrix(candidates)
        return from_conditionals(len(matrix), lambda rows: fit.distributions(matrix[rows]))

    def check_state(self) -> None:
        require(self.fitted_.means.size == self.n_features_in_, "its columns disagree")
        if hasattr(self.fitted_.draws, "check_format"):
            self.fitted_.draws.check_format()
        if hasattr(self, "design_"):
            check_design(self.design_)
            columns = self.design_.predictors[0].coefficients.columns
            require(len(columns) == self.n_features_in_, "its formula and its fit disagree")

    def input_columns(self, learning: bool) -> InputColumns | None:
        if not hasattr(self, "design_"):
            return super().input_columns(learning)
        return InputColumns(self.design_.predictor_columns, (), self.design_.column_levels())

    def row_problems(self, frame: Any) -> Array:
        return (
            self.design_.row_problems(frame)
            if hasattr(self, "design_")
            else super().row_problems(frame)
        )

    def as_input(self, frame: Any) -> Any:
        return frame if hasattr(self, "design_") else super().as_input(frame)

    def update_from_table(self, frame: Any, weights: str | None) -> None:
        raise PriorlyError("a sparse regression cannot be updated: fit it again to all the rows")
