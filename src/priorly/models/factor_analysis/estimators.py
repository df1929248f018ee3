"""`PCA` and `FactorAnalysis`."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.scatter import Scatter, centre_and_unit, varies
from priorly.errors import PriorlyError, unknown
from priorly.inference.results import Evidence
from priorly.io.saving.schema import Record, SavedState
from priorly.io.streaming.partitions import Held, Source, add
from priorly.models.base import check_weights, digest_rows
from priorly.models.codes import LinearCodes
from priorly.models.factor_analysis.engine import (
    Data,
    Factors,
    Scores,
    chunks,
    expected_scatter,
    infer_scores,
)
from priorly.models.factor_analysis.fisher_information import fisher_errors
from priorly.models.factor_analysis.rows import standardised_incomplete_rows, summarise
from priorly.models.factor_analysis.search import MOST_RANK, Search
from priorly.models.lazy import by_partition, in_memory, streams
from priorly.models.sizing import column_names
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.threads import map_threads, single_threaded_blas
from priorly.progress import Progress
from priorly.report.tables import describe, summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METHODS = ("auto", "variational", "mle")


class LinearFactors(LinearCodes):
    """Rows as a few standard normal scores times loadings, plus noise. NaN marks a missing value.

    Args:
        n_components: A number, or `"auto"` for the rank with the best evidence, which may be 0.
        inference: `"auto"` is variational Bayes; `"mle"` is EM, sized by BIC.
        max_iter: A cap on the steps at each rank.
    """

    _noun, _shared = "factor", False
    factors_: Factors
    scatter_: Scatter
    centre_: Vector
    unit_: Vector
    bound_: float | None
    n_rows_: int

    def __init__(
        self, n_components: int | str = "auto", inference: str = "auto", max_iter: int = 5000
    ) -> None:
        self.n_components = n_components
        self.inference = inference
        self.max_iter = max_iter

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "factors_": "",
                "scatter_": "",
                "centre_": "",
                "unit_": "",
                "bound_": "",
                "had_missing_": "",
                "n_iter_": "",
                "data_digest_": "",
            },
            [
                Record(
                    "Factors",
                    Factors,
                    {
                        "loadings": "p k",
                        "loading_covariances": "p k k",
                        "shapes": "p",
                        "rates": "p",
                        "shared": "",
                        "point_estimate": "",
                        "least_variance": "",
                    },
                )
            ],
        )

    @streams
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit by variational Bayes or EM, with missing values integrated out.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: Not used; scikit-learn passes it.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, fitted.
        """
        X, state = self._validate_for_fit(X)
        return self._learn(Held(X, check_weights(sample_weight, len(X))), state)

    def fit_partitions(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        parts, stand_in = self._partitions(X, sample_weight), self._unfitted()

        def arrays(X: Any, sample_weight: Any) -> tuple[Matrix, Vector | None]:
            X, _ = stand_in._validate_for_fit(X)
            return X, check_weights(sample_weight, len(X), partition=True)

        return self._learn(parts.map(arrays), self._columns_of(parts))

    @in_memory
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Refit on all the rows so far, through their scatter; the rank may change.

        An earlier row with missing values counts as complete, with the values that its own fit
        expected.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: Not used; scikit-learn passes it.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        X = self._validate(X)
        state = {name: value for name, value in vars(self).items() if name.endswith("_")}
        return self._learn(Held(X, check_weights(sample_weight, len(X))), state)

    def _learn(self, rows: Source, state: dict[str, Any]) -> Self:
        """`rows` give X and its weights. `state` describes the columns, and holds any earlier fit."""
        found = rows.reduce(summarise)
        complete, columns = found["complete"], found["columns"]
        if "scatter_" not in state:
            if not columns.count.any():
                raise PriorlyError("no value is known in any row that has weight")
            centre, unit = centre_and_unit(columns)
            if self._shared:
                varying = unit[varies(columns)]
                unit = np.full_like(unit, np.sqrt(np.mean(varying**2)) if varying.size else 1.0)
            state = state | {"centre_": centre, "unit_": unit, "n_rows_": 0, "had_missing_": False}
        centre, unit = state["centre_"], state["unit_"]
        mean = (complete.mean - centre) / unit if complete.count else complete.mean
        complete = Scatter(complete.count, mean, complete.root / unit)
        known = columns.count + (state["scatter_"].count if "scatter_" in state else 0)
        if found["patterns"] and found["patterns"].scatters:
            few = found["patterns"].rows()
            rows = rows if isinstance(rows, Held) and len(few[1]) > found["gappy"] else Held(*few)
        data = Data(
            add(state.get("scatter_"), complete),
            rows.map(functools.partial(standardised_incomplete_rows, centre, unit))
            if found["gappy"]
            else None,
        )
        state = state | {
            "n_rows_": state["n_rows_"] + found["rows"],
            "data_digest_": digest_rows(np.float32(np.append(columns.total, columns.count))),
        }
        return self._search(data, known, state, exact=not state["had_missing_"])

    def _search(self, data: Data, known: Vector, state: dict[str, Any], exact: bool) -> Self:
        if self.inference not in _METHODS:
            raise unknown("inference", self.inference, _METHODS)
        point_estimate, size = self.inference == "mle", state["n_features_in_"]
        wanted = self._wanted(min(size, MOST_RANK))
        with single_threaded_blas(), Progress("Finding factors") as progress:
            search = Search(data, wanted, self._shared, point_estimate, self.max_iter, progress)
            found = search.run()
            factors = _with_signs_fixed(found.state)
            scatter = expected_scatter(factors, data)
        method = "maximum likelihood by EM" if point_estimate else "variational Bayes"
        verdict = search.scores.judge(method, found.converged, factors.rank)
        if not exact and verdict.ok:
            verdict = replace(
                verdict, advice="Approximate: earlier gaps entered as their expectations."
            )
        state |= {
            "factors_": factors,
            "scatter_": scatter,
            "had_missing_": data.incomplete is not None or not exact,
            "bound_": float(found.bound - known @ np.log(state["unit_"]))
            if exact and not point_estimate
            else None,
            "n_components_": factors.rank,
            "size_probabilities_": search.scores.probabilities(factors.rank),
            "n_iter_": found.iterations,
        }
        return self._accept(verdict, **state)

    @property
    def _factors(self) -> Factors:
        self._require_fit()
        return self.factors_

    @property
    def components_(self) -> Matrix:
        """The loadings (n_components, n_features), in the columns' units, the strongest first."""
        return self._factors.loadings[:, :-1].T * self.unit_

    @property
    def mean_(self) -> Vector:
        return self.centre_ + self._factors.loadings[:, -1] * self.unit_

    @property
    def noise_variance_(self) -> Any:
        variances = self.unit_**2 / self._factors.precisions
        return float(variances[0]) if self._shared else variances

    @property
    def explained_variance_ratio_(self) -> Vector:
        """Each factor's share of the total variance; for factor analysis, of standardised columns."""
        own = np.square(self._factors.loadings[:, :-1]).sum(axis=0)
        return own / (own.sum() + (1 / self.factors_.precisions).sum())

    def _by_chunks(self, X: Any, state: Factors, ask: Callable[[Scores, Matrix], Array]) -> Array:
        def work(rows: slice) -> Array:
            return ask(infer_scores(state, (X[rows] - self.centre_) / self.unit_), X[rows])

        return np.concatenate(list(map_threads(work, chunks(state, len(X)))))

    @by_partition
    def transform(self, X: Any) -> Matrix:
        """The posterior mean of each row's scores.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            An array (n_rows, n_components).
        """
        return self._by_chunks(
            self._validate(X), self.factors_, lambda scores, _: scores.means[:, :-1]
        )

    @in_memory
    def predictive(self, X: Any) -> dist.Normal:
        """Each cell's distribution given the known cells of its row, (n_rows, n_features).

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        X, state = self._validate(X), self.factors_
        squares, loading_covariances = (
            part.reshape(len(part), -1).T for part in (state.squares, state.loading_covariances)
        )
        noise = state.rates / np.maximum(
            state.shapes - (not state.point_estimate), state.shapes / 2
        )

        def moments(scores: Scores, rows: Matrix) -> Array:
            means, covariances, _ = scores
            outer = (means[:, :, None] * means[:, None, :]).reshape(len(means), -1)
            variances = (
                covariances.reshape(len(covariances), -1) @ squares
                + outer @ loading_covariances
                + noise
            )
            return np.stack([means @ state.loadings.T, np.sqrt(variances)], axis=-1)

        found = self._by_chunks(X, state, moments)
        return dist.Normal(self.centre_ + self.unit_ * found[..., 0], self.unit_ * found[..., 1])

    @by_partition
    def score_samples(self, X: Any) -> Vector:
        """The log density of each row's known values.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            One number for each row.
        """

        def density(scores: Scores, rows: Matrix) -> Vector:
            return scores.log_likelihoods - ~np.isnan(rows) @ np.log(self.unit_)

        return self._by_chunks(self._validate(X), self.factors_.plug_in(), density)

    @in_memory
    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density of the rows.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: Not used; scikit-learn passes it.

        Returns:
            One number; higher is better.
        """
        return float(self.score_samples(X).mean())

    def evidence(self) -> Evidence:
        """A lower bound on the log evidence, given the loadings' prior scales, which are learned.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        self._require_fit()
        if self.bound_ is None:
            raise PriorlyError(
                "a point estimate, or an update after rows with gaps, has no evidence"
            )
        return Evidence(self.bound_, 0.0, "variational bound", is_bound=True)

    def loadings(self, rotate: bool = True) -> pd.DataFrame:
        """Each column's correlation with each factor. Varimax turns the factors so that each has
        a few large loadings, which reads better; `transform` gives the unturned scores.

        Args:
            rotate: Whether to apply the varimax rotation.
        """
        state = self._factors
        own = state.loadings[:, :-1]
        own = own / np.sqrt(np.square(own).sum(axis=1) + 1 / state.precisions)[:, None]
        names = [f"factor {k + 1}" for k in range(state.rank)]
        return pd.DataFrame(_varimax(own) if rotate else own, column_names(vars(self)), names)

    @property
    def posterior_(self) -> dict[str, Any]:
        """The distribution of the loadings, turned to be orthogonal, the means and the noise."""
        state, unit = self._factors, self.unit_
        with single_threaded_blas():
            found = fisher_errors(state, self.scatter_.count)
        sds = np.maximum(found.loadings * unit[:, None], 1e-150)
        noise = slice(1 if self._shared else None)
        # A column with next to no rows would otherwise have a noise variance with no moments.
        shapes = np.maximum(found.shapes, 3.0)
        return {
            "loading": dist.Normal(self.components_.T, sds[:, :-1]),
            "mean": dist.Normal(self.mean_, sds[:, -1]),
            "noise variance": dist.InverseGamma(
                shapes[noise], (shapes / state.precisions * unit**2)[noise]
            ),
        }

    def summary(self) -> pd.DataFrame:
        """The loadings, means and noise variances."""
        distributions, columns = self.posterior_, column_names(vars(self))
        names = [f"loading[{name},{k + 1}]" for name in columns for k in range(self.n_components_)]
        names += [f"mean[{name}]" for name in columns]
        names += (
            ["noise variance"] if self._shared else [f"noise variance[{name}]" for name in columns]
        )
        return summary_table(
            names, np.vstack([describe(distribution) for distribution in distributions.values()])
        )

    def plot(self) -> "Figure":
        """Each factor's share of the variance, and the rotated loadings."""
        from priorly.report.plots import INK, new_figure
        from priorly.report.structure import draw_table

        loadings, shares = self.loadings(), self.explained_variance_ratio_
        figure, (left, right) = new_figure(1, 2, (4.8, 4.2))
        numbers = [str(k + 1) for k in range(shares.size)]
        left.bar([*numbers, "noise"], 100 * np.append(shares, 1 - shares.sum()), color=INK)
        left.set_title("Share of the variance, %", fontsize=10)
        draw_table(right, loadings.to_numpy(), list(loadings.index), numbers, "Rotated loadings")
        right.set_xlabel("factor")
        return figure


class PCA(LinearFactors):
    """Probabilistic PCA: one noise variance for all columns, which should share a unit.

    Args:
        n_components: A number, or `"auto"` for the rank with the best evidence, which may be 0.
        inference: `"auto"` is variational Bayes; `"mle"` is EM, sized by BIC.
        max_iter: A cap on the steps of each search.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 8)) + rng.normal(0, 0.3, (300, 8))
        >>> pr.PCA().fit(X).n_components_
        2
    """

    _shared = True


class FactorAnalysis(LinearFactors):
    """Factor analysis: a noise variance for each column, so that units do not matter.

    Args:
        n_components: A number, or `"auto"` for the rank with the best evidence, which may be 0.
        inference: `"auto"` is variational Bayes; `"mle"` is EM, sized by BIC.
        max_iter: A cap on the steps of each search.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 8)) + rng.normal(0, 0.3, (300, 8))
        >>> pr.FactorAnalysis().fit(X).loadings().shape
        (8, 2)
    """


def _signs(loadings: Matrix) -> Vector:
    """The signs that make each factor's large loadings mostly positive."""
    return np.where((loadings**3).sum(axis=0) < 0, -1.0, 1.0)


def _with_signs_fixed(state: Factors) -> Factors:
    signs = np.append(_signs(state.loadings[:, :-1]), 1.0)
    return replace(
        state,
        loadings=state.loadings * signs,
        loading_covariances=state.loading_covariances * np.outer(signs, signs),
    )


def _varimax(loadings: Matrix) -> Matrix:
    turned = loadings
    for _ in range(500 if loadings.shape[1] > 1 else 0):
        left, _, right = np.linalg.svd(loadings.T @ (turned**3 - turned * (turned**2).mean(axis=0)))
        turned, before = loadings @ left @ right, turned
        if np.abs(turned - before).max() < 1e-9:
            break
    turned = turned[:, np.argsort(-np.square(turned).sum(axis=0))]
    return turned * _signs(turned)
