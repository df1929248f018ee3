"""`SparseRegression`: its arguments, and the four ways to fit it."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from priorly.distributions.base import REAL
from priorly.errors import PriorlyError, listing, unknown
from priorly.io.tables.columns import as_frame, as_labels, select
from priorly.io.tables.positions import positions
from priorly.models.base import check_count, check_weights, digest_rows
from priorly.models.regression.formula.design import Design
from priorly.models.sparse_regression import fitting, statistics
from priorly.models.sparse_regression.effects import Answer, credible_sets
from priorly.models.sparse_regression.fitting import PRIORS, Settings
from priorly.models.sparse_regression.posterior import Posterior
from priorly.models.sparse_regression.problem import Columns, Problem, RowProblem
from priorly.models.sparse_regression.verbs import KINDS, SparseVerbs
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas

_FAMILIES = ("auto", "gaussian", "bernoulli")


class SparseRegression(SparseVerbs):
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
    """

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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to arrays, or with a formula to a table. X is read where it lies, and not copied."""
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
        if len(frame) == 0:
            raise PriorlyError("the table has no rows")
        own = weights if isinstance(weights, str) else None
        weights = check_weights(weights if own is None else select(frame, [own])[own], len(frame))
        design = Design(self.formula, [str(name) for name in frame.columns if str(name) != own])
        terms = design.terms
        if terms.groups or terms.offsets or () not in terms.fixed or len(terms.fixed) < 2:
            raise PriorlyError(
                "a sparse regression's formula has an intercept and predictors, "
                "and no group term or offset"
            )
        variables, used, missing = design.observe(frame, weights)
        values = variables.value(terms.response)
        if not isinstance(values, np.ndarray):
            labels = as_labels(values)
            values = np.array(labels.levels, object)[labels.codes]
        if values.ndim > 1 or not terms.response.columns():
            raise PriorlyError(f"the response {terms.response.text} must be one column")
        design.learn(variables)
        names = list(design.structure.columns)
        # A factor's name stands for all of its columns.
        wanted: Any = [self.keep] if isinstance(self.keep, str) else self.keep or []
        own_columns: list[Any] = [[n for n in names if n.startswith(f"{k}[")] for k in wanted]
        wanted = [n for k, found in zip(wanted, own_columns, strict=True) for n in found or [k]]
        state = {"design_": design, "n_missing_": missing, "n_features_in_": len(names)}
        weights = None if weights is None else weights[used]
        matrix = design.rows(variables).columns
        return self._fit_rows(matrix, values, weights, positions(wanted, names), names, state)

    def _read_response(self, y: Array, counted: Array) -> tuple[Vector, Array | None]:
        textual = y.dtype.kind in "US" or (y.dtype == object and any(type(v) is str for v in y))
        if not textual and y.dtype == object:
            y = REAL.check(y, "y")
        classes = np.unique(y[counted].astype(str) if textual else y[counted])
        binary = classes.size == 2 and (textual or set(classes.tolist()) == {0, 1})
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
        """Fit to XᵀX, Xᵀy and yᵀy of `n` rows, with X and y centred. New rows are centred alike."""
        problem, unit = statistics.from_cross_products(gram, products, total, n)
        return self._fit_summary(problem, unit, names)

    def fit_scores(
        self, z: Any, correlations: Any, n: float, names: Sequence[str] | None = None
    ) -> Self:
        """Fit to each column's own z-score and the columns' correlations (an LD matrix).

        Coefficients are then in SDs of the response for each SD of a column.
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
            "n_rows_": round(problem.freedom + 1),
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
            fitted_=Posterior.of(problem, answer, *units, rng),
            inclusion_probabilities_=answer.inclusion,
            credible_sets_=[members.tolist() for members in sets],
            columns_=[f"`{name}`" if name in ("Intercept", "sigma") else name for name in names],
            bound_=None if answer.bound is None else float(answer.bound),
            n_iter_=answer.iterations,
            **state,
        )
