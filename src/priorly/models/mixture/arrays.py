"""`GaussianMixture`, for arrays of numbers."""

import functools
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin

from priorly.distributions.scatter import known_statistics
from priorly.errors import NeedsMemoryError, PriorlyError, unknown
from priorly.io.saving.schema import OPTIONAL, SavedState
from priorly.models.base import check_weights
from priorly.models.lazy import in_memory, streams
from priorly.models.mixture.base import BaseMixture
from priorly.models.mixture.engine import Clusters, ClusterStatistics, Rows, step
from priorly.models.mixture.gaussian import Gaussian
from priorly.models.mixture.gibbs import sample_partitions
from priorly.models.mixture.priors import gaussian_block
from priorly.models.mixture.small_clusters import withhold
from priorly.models.mixture.streaming import count_rows, search_streamed
from priorly.models.sizing import column_names
from priorly.models.sklearn_base import IncompleteArrayEstimator
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.random import generator
from priorly.progress import Progress

_METHODS = ("auto", "variational", "mle", "gibbs")
_AVERAGED_PARTITIONS = 40


class GaussianMixture(BaseMixture, DensityMixin, IncompleteArrayEstimator):
    """A mixture of Gaussians that finds its own number of clusters. NaN marks a missing value.

    Args:
        n_components: A number, or `"auto"` for a Dirichlet process.
        covariance: `"full"` or `"diagonal"`.
        inference: `"auto"` is variational Bayes with splits and merges. `"mle"` is EM, sized by
            BIC. `"gibbs"` goes on to sample partitions.
        prior: `NormalInverseWishart`, or `NormalInverseGamma` for each column of a diagonal
            model. The default learns its scales from the clusters.
        concentration: Of the prior on the clusters' shares; larger favours more clusters.
        max_iter: A cap on the steps of each coordinate ascent, and on each chain's sweeps.
        random_state: The seed.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 2)) + np.repeat([[0, 0], [8, 8]], 100, axis=0)
        >>> pr.GaussianMixture(random_state=0).fit(X).n_components_
        2
    """

    partitions_: Array
    averaged_: tuple[ClusterStatistics, Vector] | None

    def __init__(
        self,
        n_components: int | str = "auto",
        covariance: str = "full",
        inference: str = "auto",
        prior: Any = None,
        concentration: float = 1.0,
        max_iter: int = 8000,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.covariance = covariance
        self.inference = inference
        self.prior = prior
        self.concentration = concentration
        self.max_iter = max_iter
        self.random_state = random_state

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState({"averaged_": OPTIONAL, "partitions_": OPTIONAL})

    @streams
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters, by splits and merges from several starts.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: Not used; scikit-learn passes it.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, fitted.
        """
        if self.inference not in _METHODS:
            raise unknown("inference", self.inference, _METHODS)
        X, state = self._validate_for_fit(X)
        rows, point = _weighted(X, sample_weight), self.inference == "mle"
        seen = rows.take(rows.weights > 0) if sample_weight is not None else rows
        if self.inference == "gibbs" and sample_weight is not None:
            raise PriorlyError("inference='gibbs' labels each row, so it takes no weights")
        block = gaussian_block(
            column_names(state), seen.parts[0], seen.weights, self.covariance, self.prior, point
        )
        state |= self._search([block], rows, self.random_state, point) | {"averaged_": None}
        if self.inference == "gibbs":
            state |= self._sample_partitions(state["clusters_"], rows, state["seed_"])
        else:
            state["clusters_"] = withhold(state["clusters_"])
        return self._accept(state["diagnostics_"], **state)

    def fit_partitions(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if self.inference not in _METHODS:
            raise unknown("inference", self.inference, _METHODS)
        if self.inference == "gibbs":
            raise NeedsMemoryError("inference='gibbs'")
        parts, stand_in = self._partitions(X, sample_weight), self._unfitted()
        state, point = self._columns_of(parts), self.inference == "mle"

        def weighted(X: Any, sample_weight: Any) -> tuple[Rows] | None:
            rows = _weighted(stand_in._validate_for_fit(X)[0], sample_weight, partition=True)
            return (rows,) if rows.weights.any() else None

        def measure(rows: Rows) -> tuple[Any, ...]:
            return count_rows(rows), known_statistics(rows.parts[0], rows.weights)

        def search(rows: Rows, seed: int) -> dict[str, Any]:
            given = column_names(state), rows.parts[0], rows.weights, stand_in.covariance
            block = gaussian_block(*given, stand_in.prior, point, columns)
            return stand_in._search([block], rows, seed, point)

        parts = parts.map(weighted)
        if (found := parts.reduce(measure)) is None:
            raise PriorlyError("every sample_weight is zero, so there is nothing to fit")
        counted, columns = found
        given = parts, counted, state["n_features_in_"], search, self.max_iter, self.random_state
        state |= search_streamed(*given) | {"averaged_": None}
        state["clusters_"] = withhold(state["clusters_"])
        return self._accept(state["diagnostics_"], **state)

    def private_contents(self) -> list[str]:
        if self.averaged_ is None:
            return super().private_contents()
        return ["the values of any row that a Gibbs draw left in a cluster of its own"]

    @in_memory
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, which may bring new clusters. Earlier rows keep their memberships.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: Not used; scikit-learn passes it.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        if self.averaged_ is not None:
            raise PriorlyError(
                "a sample of partitions cannot be updated; fit all the rows together"
            )
        return self._absorb(_weighted(self._validate(X), sample_weight))

    def _sample_partitions(self, state: Clusters, rows: Rows, seed: int) -> dict[str, Any]:
        responsibilities, (block,) = np.empty((state.size, rows.weights.size)), state.blocks
        assert isinstance(block, Gaussian)
        step(state, rows, learn=False, out=responsibilities)
        with Progress("Sampling partitions") as progress:
            given = block, state.shares, rows.parts[0], responsibilities
            labels, verdict = sample_partitions(*given, self.max_iter, generator(seed), progress)
        sizes = 1 + np.count_nonzero(np.diff(np.sort(labels, axis=1), axis=1), axis=1)
        all_totals, probabilities = [], []
        for partition in labels[:: len(labels) // _AVERAGED_PARTITIONS + 1]:
            # One more than are used, for a cluster with no rows yet.
            used = np.arange(state.size) if state.shares.kind == "finite" else np.unique(partition)
            given_members = (partition == np.append(used, -1)[:, None]).astype(float)
            blank = Clusters(
                [block], state.shares, ClusterStatistics.empty([block], len(given_members))
            )
            all_totals.append(step(blank, rows, given_members, learn=False).totals)
            probabilities.append(state.shares.probabilities(all_totals[-1].counts[:-1]))
        return {
            "diagnostics_": verdict,
            "partitions_": labels,
            "size_probabilities_": {int(k): float((sizes == k).mean()) for k in np.unique(sizes)},
            "averaged_": (
                functools.reduce(ClusterStatistics.beside, all_totals),
                np.concatenate(probabilities) / len(probabilities),
            ),
        }

    def coclustering(self) -> Matrix:
        """With `inference="gibbs"`: the probability that each two rows of the fit share a cluster."""
        self._require_fit()
        if self.averaged_ is None:
            raise PriorlyError("co-clustering probabilities need inference='gibbs'")
        together = np.zeros((self.n_rows_, self.n_rows_), np.float32)
        for label in np.unique(self.partitions_):
            responsibilities = (self.partitions_ == label).astype(np.float32)
            responsibilities = responsibilities[responsibilities.any(axis=1)]
            together += responsibilities.T @ responsibilities
        return together.astype(np.float64) / len(self.partitions_)

    def _with_new_cluster(self) -> tuple[ClusterStatistics, Vector]:
        return self.averaged_ or super()._with_new_cluster()

    def _rows(self, X: Any) -> list[Matrix]:
        return [self._validate(X)]

    def response_moments(self) -> tuple[Gaussian, Any]:
        (block,) = self._clusters.blocks
        assert isinstance(block, Gaussian)
        return block, block.posterior(self.clusters_.totals.statistics[0])

    @property
    def means_(self) -> Matrix:
        block, posterior = self.response_moments()
        return block.centre + block.unit * posterior.mean

    @property
    def covariances_(self) -> Array:
        """The inverse of each cluster's expected precision: matrices, or their diagonals."""
        block, posterior = self.response_moments()
        if posterior.scale.ndim == 2:
            return posterior.scale / posterior.dof * block.unit**2
        return posterior.scale / posterior.dof[:, None, None] * np.outer(block.unit, block.unit)

    @in_memory
    def predictive(self, X: Any, column: int | str = -1) -> Any:
        """The distribution of one column in each row, given the row's other columns.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            column: The column's name.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        parts, names = self._rows(X), self.clusters_.blocks[0].columns
        by_place = dict(enumerate(names)) | dict(enumerate(names, -len(names)))
        return self._column_predictive(parts, str(by_place.get(column, column)))  # type: ignore[arg-type]

    def impute(self, X: Any) -> Matrix:
        """Fill each missing value with its predictive median.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            A copy of the rows, with no missing value.
        """
        return self._imputed(self._rows(X))[0]

    def sample(self, n: int = 1, random_state: Any = None) -> tuple[Matrix, Array]:
        """New rows, and the cluster of each.

        Args:
            n: How many to give.
            random_state: The seed.
        """
        (rows,), labels = self._sampled(n, random_state)
        return rows, labels

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        return super().prediction_columns(self.as_input(frame), mass)


def _weighted(X: Matrix, sample_weight: Any, partition: bool = False) -> Rows:
    weights = check_weights(sample_weight, len(X), partition)
    return Rows([X], np.ones(len(X)) if weights is None else weights)
