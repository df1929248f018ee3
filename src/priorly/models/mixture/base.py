"""What mixtures share, whether their rows come from an array or a table."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.base import POSITIVE
from priorly.distributions.mixtures import Averaged
from priorly.errors import PriorlyError, listing, unknown
from priorly.inference.approximate.missing_information import inflated
from priorly.inference.optimise.ascent import AscentResult
from priorly.inference.results import Evidence
from priorly.io.saving.schema import SavedState
from priorly.models.base import check_count, digest_rows
from priorly.models.lazy import by_partition, empty_answer, in_memory
from priorly.models.mixture import small_clusters
from priorly.models.mixture.blocks import ColumnBlock
from priorly.models.mixture.engine import Clusters, ClusterStatistics, Rows, WeightPrior, log_joint
from priorly.models.mixture.gaussian import FullGaussian
from priorly.models.mixture.missing_information import cluster_inflation
from priorly.models.mixture.records import CLUSTER_RECORDS
from priorly.models.mixture.search import MOST_CLUSTERS, Search
from priorly.models.privacy import FEWEST_ROWS
from priorly.models.sizing import SelfSizing
from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas
from priorly.progress import Progress
from priorly.report.tables import describe, summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_MERGED_ENTRIES = 100_000
_SHOWN_ROWS = 2000


class BaseMixture(SelfSizing):
    """Clusters are numbered from the largest in the first fit; later ones take the next numbers."""

    _noun = "cluster"
    concentration: float
    random_state: Any
    clusters_: Clusters
    variance_inflation_: Matrix
    n_rows_: int
    seed_: int
    data_digest_: str
    shown_: Rows | None = None

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "clusters_": "",
                "variance_inflation_": "",
                "seed_": "",
                "n_iter_": "",
                "data_digest_": "",
            },
            CLUSTER_RECORDS,
            transient=["shown_"],
        )

    def _rows(self, X: Any) -> list[Matrix]:
        """New rows, as the columns of each block."""
        raise NotImplementedError

    def _search(
        self, blocks: list[ColumnBlock], rows: Rows, seed: Any, point: bool = False
    ) -> dict[str, Any]:
        """The learned state of a first fit."""
        wanted, rng = self._wanted(MOST_CLUSTERS), generator(seed)
        alpha = float(POSITIVE.check(self.concentration, "concentration"))
        shares = WeightPrior("finite" if wanted else "process", alpha)
        if point:
            size = rows.parts[0].shape[1]
            free = (
                1 + size + (size * (size + 1) / 2 if isinstance(blocks[0], FullGaussian) else size)
            )
            shares = WeightPrior("point", penalty=0.5 * free * float(np.log(rows.weights.sum())))
        with single_threaded_blas(), Progress("Finding clusters") as progress:
            search = Search(distinct := _merged(rows), wanted, self.max_iter, rng, progress)
            found = search.run(Clusters(blocks, shares, ClusterStatistics.empty(blocks, 1)))
            state = found.state.keep(np.argsort(-found.state.totals.counts.round(6), kind="stable"))
            factors = cluster_inflation(state, distinct)
        facts = {
            "variance_inflation_": factors,
            "n_rows_": rows.weights.size,
            "data_digest_": digest_rows(*rows.parts, rows.weights),
        }
        return self._state(found._replace(state=state), search, rows, rng) | facts

    def _state(
        self, found: AscentResult[Clusters], search: Search, rows: Rows, rng: np.random.Generator
    ) -> dict[str, Any]:
        size = found.state.size
        method = (
            "maximum likelihood by EM"
            if found.state.shares.kind == "point"
            else "variational Bayes"
        )
        return {
            "diagnostics_": search.scores.judge(method, found.converged, size),
            "clusters_": found.state,
            "n_components_": size,
            "size_probabilities_": search.scores.probabilities(size, found.bound),
            "n_iter_": found.iterations,
            "seed_": int(rng.integers(2**63)),
            "shown_": rows.take(
                np.arange(0, rows.weights.size, rows.weights.size // _SHOWN_ROWS + 1)
            ),
        }

    def empty_result(self, method: str) -> Any:
        return empty_answer(method, np.arange(self.n_components_))

    def _absorb(self, rows: Rows) -> Self:
        """Earlier rows keep their memberships; new ones may join clusters or start more."""
        before, rng = self.clusters_, generator(self.seed_)
        wanted = None if self.n_components == "auto" else before.size
        with single_threaded_blas(), Progress("Finding clusters") as progress:
            search = Search(
                _merged(rows), wanted, check_count(self.max_iter, "max_iter"), rng, progress
            )
            found = search.absorb(replace(before, earlier=before.totals))
        state = {name: value for name, value in vars(self).items() if name.endswith("_")}
        state |= self._state(found, search, rows, rng) | {
            "n_rows_": self.n_rows_ + rows.weights.size
        }
        after = found.state
        assert after.earlier is not None
        # Each earlier cluster is followed through the search by the rows that it remembers.
        remembered = np.abs(after.earlier.counts[:, None] - before.totals.counts).argmin(axis=1)
        after = after.keep(
            np.argsort(np.where(after.earlier.counts > 0, remembered, before.size), kind="stable")
        )
        state["clusters_"] = replace(after, earlier=None, entropy=after.entropy + before.entropy)
        if after.size != before.size or 2 * before.totals.counts.sum() < after.totals.counts.sum():
            with single_threaded_blas():
                state["variance_inflation_"] = cluster_inflation(after, _merged(rows))
        if rows.weights.sum() >= small_clusters.FEWEST_ROWS_TO_WITHHOLD:
            state["clusters_"] = small_clusters.withhold(state["clusters_"])
        state["data_digest_"] = self.data_digest_[:16] + digest_rows(*rows.parts, rows.weights)[:16]
        advice = "Approximate: earlier rows keep the memberships that they were given."
        verdict = state["diagnostics_"]
        return self._accept(replace(verdict, advice=verdict.advice or advice), **state)

    @property
    def _clusters(self) -> Clusters:
        self._require_fit()
        return self.clusters_

    def _with_new_cluster(self) -> tuple[ClusterStatistics, Vector]:
        """What a new row may come from, and how likely each is."""
        state = self._clusters
        probabilities = state.shares.probabilities(state.totals.counts)
        if not probabilities[-1]:
            return state.totals, probabilities[:-1]
        return state.totals.beside(ClusterStatistics.empty(state.blocks, 1)), probabilities

    def _memberships(
        self, parts: list[Matrix], totals: ClusterStatistics, probabilities: Vector
    ) -> Matrix:
        logs = log_joint(
            self.clusters_.blocks, totals, probabilities, Rows(parts, np.ones(len(parts[0])))
        )
        responsibilities = np.exp(logs - logs.max(axis=0))
        return (responsibilities / responsibilities.sum(axis=0)).T

    @property
    def weights_(self) -> Vector:
        """Each cluster's expected share of the rows."""
        probabilities = self._clusters.shares.probabilities(self.clusters_.totals.counts)[:-1]
        return probabilities / probabilities.sum()

    @by_partition
    def predict_proba(self, X: Any) -> Matrix:
        """The probability that each row belongs to each cluster.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            An array with a row of probabilities for each row.
        """
        return self._memberships(self._rows(X), self.clusters_.totals, self.weights_)

    @by_partition
    def predict(self, X: Any) -> Array:
        """The likeliest cluster of each row.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            One entry for each row.
        """
        return self.predict_proba(X).argmax(axis=1)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit to the rows, and assign each to a cluster.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: Not used; scikit-learn passes it.
            sample_weight: How many times each row was seen.

        Returns:
            The likeliest cluster of each row.
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)  # type: ignore[attr-defined]

    @by_partition
    def score_samples(self, X: Any) -> Vector:
        """The log predictive density of each row's known values, a new cluster allowed for.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            One number for each row.
        """
        parts = self._rows(X)
        logs = log_joint(
            self.clusters_.blocks, *self._with_new_cluster(), Rows(parts, np.ones(len(parts[0])))
        )
        return np.logaddexp.reduce(logs, axis=0)

    @in_memory
    def score(self, X: Any, y: Any = None) -> float:
        """The mean log predictive density of the rows.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: Not used; scikit-learn passes it.

        Returns:
            One number; higher is better.
        """
        return float(self.score_samples(X).mean())

    def _column_predictive(self, parts: list[Matrix], column: str) -> Any:
        """The predictive distribution of one column, given each row's others."""
        blocks = self._clusters.blocks
        places = {
            name: (b, j) for b, block in enumerate(blocks) for j, name in enumerate(block.columns)
        }
        if column not in places:
            raise unknown("column", column, places)
        at, j = places[column]
        parts = [part.copy() for part in parts]
        parts[at][:, j] = np.nan
        responsibilities = self._memberships(parts, self.clusters_.totals, self.weights_)
        distributions: Any = blocks[at].column_predictives(
            self.clusters_.totals.statistics[at], parts[at], j
        )
        if isinstance(distributions, dist.Categorical):
            return dist.Categorical(responsibilities @ distributions.p)
        parameters = {
            name: np.broadcast_to(value, responsibilities.shape)
            for name, value in distributions.parameters.items()
        }
        return Averaged(type(distributions)(**parameters), responsibilities)

    def _imputed(self, parts: list[Matrix]) -> list[Matrix]:
        """Missing values as predictive medians, or for categories the likeliest."""
        filled = [part.copy() for part in parts]
        for block, part, out in zip(self._clusters.blocks, parts, filled, strict=True):
            for j, name in enumerate(block.columns):
                if (missing := np.isnan(part[:, j])).any():
                    distribution = self._column_predictive([p[missing] for p in parts], name)
                    out[missing, j] = (
                        distribution.mode()
                        if isinstance(distribution, dist.Categorical)
                        else distribution.quantile(0.5)
                    )
        return filled

    def _sampled(self, n: int, random_state: Any) -> tuple[list[Matrix], Array]:
        state, rng = self._clusters, generator(self.seed_ if random_state is None else random_state)
        labels = rng.choice(state.size, check_count(n, "the number of rows"), p=self.weights_)
        parts = zip(state.blocks, state.totals.statistics, strict=True)
        return [block.sample(data, labels, rng) for block, data in parts], labels

    def evidence(self) -> Evidence:
        """A lower bound on the log evidence, given the prior's scales where those were learned.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        if self._clusters.shares.kind == "point":
            raise PriorlyError("evidence needs a posterior, but this fit is a point estimate")
        return Evidence(self.clusters_.bound, 0.0, "variational bound", is_bound=True)

    @property
    def posterior_(self) -> dict[str, Any]:
        """The distribution of each cluster's share, and of its mean or rate in each column."""
        state = self._clusters
        masses = self.weights_ * (state.totals.counts.sum() + 1)
        distributions = {"share": dist.Beta(masses + 1e-9, np.maximum(masses.sum() - masses, 1e-9))}
        for block, data in zip(state.blocks, state.totals.statistics, strict=True):
            distributions |= {
                f"mean {name}": distribution for name, distribution in block.marginals(data).items()
            }
        pairs = zip(distributions.items(), self.variance_inflation_.T, strict=True)
        return {name: inflated(distribution, factors) for (name, distribution), factors in pairs}

    def summary(self) -> pd.DataFrame:
        """Each cluster's share of the rows, and its mean or rate in each column."""
        distributions = self.posterior_
        figures = np.stack(
            [describe(distribution) for distribution in distributions.values()], axis=1
        )
        # A cluster with next to no rows has a t distribution too heavy for moments; quantiles stand in.
        figures[..., 0] = np.where(np.isfinite(figures[..., 0]), figures[..., 0], figures[..., 3])
        stand_in = (figures[..., 4] - figures[..., 2]) / 3.29
        figures[..., 1] = np.where(np.isfinite(figures[..., 1]), figures[..., 1], stand_in)
        return summary_table(
            [f"{name}[{k}]" for k in range(self.n_components_) for name in distributions], figures
        )

    def marks(self) -> pd.DataFrame:
        """How far each cluster's mean lies from that of all rows, in SDs: columns by clusters."""
        state, shares, rows = self._clusters, self.weights_, {}
        for block, data in zip(state.blocks, state.totals.statistics, strict=True):
            for at, (name, distribution) in enumerate(block.marginals(data).items()):
                means = distribution.quantile(0.5)
                middle = shares @ means
                rows[name] = (means - middle) / block.overall_sd(at, middle)
        return pd.DataFrame(rows).T.rename_axis(columns="cluster")

    def plot(self) -> "Figure":
        """The rows by cluster, and what marks each cluster."""
        from priorly.report.plots import new_figure
        from priorly.report.structure import draw_groups, draw_table

        marks = self.marks()
        parts = self.shown_.parts if self.shown_ else self._sampled(_SHOWN_ROWS, None)[0]
        labels = self._memberships(parts, self.clusters_.totals, self.weights_).argmax(axis=1)
        points = np.hstack(
            [block.embed(part) for block, part in zip(self.clusters_.blocks, parts, strict=True)]
        )
        figure, (left, right) = new_figure(1, 2, (5.2, 4.2))
        draw_groups(
            left,
            points,
            labels,
            "Rows by cluster" if self.shown_ else "Rows simulated from the fit",
        )
        draw_table(
            right,
            marks.to_numpy(),
            list(marks.index),
            list(marks.columns),
            "Distance from the overall mean, in SDs",
        )
        right.set_xlabel("cluster")
        return figure

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        responsibilities = self.predict_proba(frame)
        found = {
            "cluster": responsibilities.argmax(axis=1),
            "probability": responsibilities.max(axis=1),
        }
        return found | {"log_density": self.score_samples(frame)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "shown_"}

    def heading(self) -> list[str]:
        lines = [self._call(), f"{self.n_rows_:,} rows; {self._size_line()}"]
        if small := np.flatnonzero(small_clusters.withheld(self.clusters_)).tolist():
            lines.append(
                f"Withheld for having under {FEWEST_ROWS} rows, and shown as the prior: "
                f"cluster {listing(small)}"
            )
        return lines

    def private_contents(self) -> list[str]:
        small = np.flatnonzero(small_clusters.revealing(self.clusters_.totals)).tolist()
        own = [f"the values of the one or two rows in cluster {listing(small)}"] if small else []
        return super().private_contents() + own


def _merged(rows: Rows) -> Rows:
    """Small data sorted, with repeated rows as one, so that order and repeats change nothing."""
    rows = rows.take(rows.weights > 0) if not rows.weights.all() else rows
    if sum(part.size for part in rows.parts) > _MOST_MERGED_ENTRIES:
        return rows
    table = np.nan_to_num(np.hstack(rows.parts), nan=np.inf)
    _, first, responsibilities = np.unique(table, True, True, axis=0)
    return rows.take(first)._replace(
        weights=floats(np.bincount(responsibilities.ravel(), rows.weights))
    )
