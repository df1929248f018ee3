"""`PoseGraph`."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.applications.mapping.graph import (
    Graph,
    Unplaceable,
    dead_reckon,
    relative,
    spanning_tree,
    wrap,
)
from priorly.applications.mapping.inputs import (
    COORDINATES,
    build_graph,
    ends_of,
    find,
    gather,
    located,
    starting_values,
)
from priorly.applications.mapping.search import MapSearch
from priorly.applications.mapping.solver import Edges, Mode
from priorly.errors import PriorlyError
from priorly.inference.results import Diagnostics, Draws
from priorly.io.formats.g2o import INFORMATION, MEASURED, GraphFile, write_pose_graph
from priorly.io.saving.schema import Record, SavedState, require
from priorly.io.tables.columns import as_frame
from priorly.io.writing import replacing
from priorly.models.base import Estimator, check_count
from priorly.models.lazy import in_memory
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.least_squares import PairedSystem
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas
from priorly.progress import Progress
from priorly.report.tables import summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A variance this many times what its own measurements would give is all round-off.
_MOST_INFLATION = 1e14
_NORMAL_95 = 1.6448536269514722


class PoseGraph(Estimator):
    """The joint posterior of 2-D poses and landmarks: its mode, and the Gaussian about it.

    Args:
        robust: Whether loop closures and sightings may be false. Where none is, the map is the same.
        max_iter: A cap on the Gauss-Newton steps.

    Examples:
        >>> fit = pr.PoseGraph().fit("examples/data/laps.g2o")
        >>> fit.diagnostics().ok
        True
    """

    graph_: Graph
    mode_: Matrix
    covariances_: Array
    inliers_: Array
    log_odds_false_: Vector
    chi_square_: float
    dof_: int
    n_rows_: int

    def __init__(self, robust: bool = True, max_iter: int = 200) -> None:
        self.robust = robust
        self.max_iter = max_iter

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "graph_": "",
                "mode_": "n 3",
                "covariances_": "n 3 3",
                "inliers_": "m",
                "log_odds_false_": "m",
                "chi_square_": "",
                "dof_": "",
                "n_rows_": "",
            },
            [
                Record(
                    "Graph",
                    Graph,
                    {
                        "ids": "n",
                        "landmark": "n",
                        "fixed": "n",
                        "pairs": "m 2 < n",
                        "measured": "m 3",
                        "information": "m 3 3",
                    },
                )
            ],
            rows="every measurement of the graph",
        )

    @in_memory
    def fit(self, edges: Any, start: Any = None, fixed: Iterable[int] | None = None) -> Self:
        """Fit by Gauss-Newton, from a g2o or Victoria Park file, or a table of edges as
        docs/mapping.md describes.

        `start` has `x`, `y` and `theta` by id. The `fixed` vertices, by default the first pose, stay
        there, or at the origin.

        Args:
            edges: A file, or a table with a row for each measurement.
            start: First guesses of `x`, `y` and `theta`, by id.
            fixed: The vertices that stay where they start.

        Returns:
            The model itself, fitted.
        """
        return self._add(gather(edges, start, fixed), None)

    @in_memory
    def partial_fit(
        self, edges: Any, start: Any = None, fixed: Iterable[int] | None = None
    ) -> Self:
        """Add measurements, and improve the whole map from where it stands.

        Args:
            edges: A file, or a table with a row for each measurement.
            start: First guesses of `x`, `y` and `theta`, by id.
            fixed: The vertices that stay where they start.

        Returns:
            The model itself, updated.
        """
        earlier = self.graph_ if self.__sklearn_is_fitted__() else None
        return self._add(gather(edges, start, fixed), earlier)

    def _add(self, given: GraphFile, earlier: Graph | None) -> Self:
        try:
            return self._learn(given, earlier)
        except Unplaceable as error:
            raise located(error, given.edges) from None

    def _learn(self, given: GraphFile, earlier: Graph | None) -> Self:
        graph, most = build_graph(given, earlier), check_count(self.max_iter, "max_iter")
        guess, known = starting_values(graph, given.vertices), graph.fixed.copy()
        verdicts = np.zeros(0, bool) if earlier is None else self.inliers_
        if earlier is not None:
            old = find(graph.ids, earlier.ids)
            guess[old], known[old] = self.mode_, True
        if graph.fixed.sum() > 1 and (bare := graph.ids[graph.fixed & np.isnan(guess[:, 0])]).size:
            raise Unplaceable(
                f"vertex {bare[0]} is one of several fixed, so it needs a place", bare[0]
            )
        tree = spanning_tree(graph, known)
        starts = [dead_reckon(graph, np.nan_to_num(guess), tree)]
        starts[0][graph.landmark, 2] = 0.0
        starts += [] if np.isnan(guess).any() else [guess]
        with single_threaded_blas(), Progress("Mapping") as progress:
            search = MapSearch(graph, starts[0], bool(self.robust), most, progress)
            mode = search.run(starts, tree, verdicts)
            _require_determined(graph, mode)
            odds = search.log_odds_false(mode, search.everything)
        values, dof = mode.point.values, search.dof(mode)
        return self._accept(
            _judge(mode, dof, search.suspect),
            graph_=graph,
            mode_=np.column_stack([values[:, :2], wrap(values[:, 2])]),
            covariances_=mode.covariances[0],
            inliers_=mode.inliers,
            log_odds_false_=odds,
            chi_square_=mode.point.chi_square,
            dof_=dof,
            n_rows_=len(graph.pairs),
        )

    @property
    def _graph(self) -> Graph:
        self._require_fit()
        return self.graph_

    @property
    def vertices_(self) -> pd.DataFrame:
        """By id: the mode, and the covariance in the map's frame. A landmark's angles are NaN."""
        graph, (rows, columns) = self._graph, np.triu_indices(3)
        names = [
            f"cov_{COORDINATES[i]}_{COORDINATES[j]}" for i, j in zip(rows, columns, strict=True)
        ]
        figures = np.hstack([self.mode_, self.covariances_[:, rows, columns]])
        table = pd.DataFrame(figures, pd.Index(graph.ids, name="id"), COORDINATES + names)
        table.loc[graph.landmark, [name for name in table if "theta" in name]] = np.nan
        table.insert(0, "kind", np.where(graph.landmark, "landmark", "pose"))
        return table

    @property
    def poses_(self) -> pd.DataFrame:
        return self.vertices_[~self.graph_.landmark].drop(columns="kind")

    @property
    def landmarks_(self) -> pd.DataFrame:
        names = ["x", "y", "cov_x_x", "cov_x_y", "cov_y_y"]
        return self.vertices_.loc[self.graph_.landmark, names]

    @property
    def edges_(self) -> pd.DataFrame:
        """The measurements in order, each with its chi-square and its probability of being false."""
        graph = self._graph
        numbers = np.hstack([graph.measured, graph.information[:, *np.triu_indices(3)]])
        table = pd.DataFrame(numbers, columns=MEASURED + INFORMATION)
        table.loc[graph.sighting, ["dtheta", "I13", "I23", "I33"]] = np.nan
        return pd.DataFrame(graph.ids[graph.pairs], columns=["source", "target"]).assign(
            **table,
            chi_square=np.square(Edges.of(graph).at(self.mode_).residuals).sum(axis=1),
            p_false=np.exp(-np.logaddexp(0.0, -self.log_odds_false_)),
            believed=self.inliers_,
        )

    @property
    def posterior_(self) -> dict[str, Any]:
        """The Gaussian of each row of `poses_` and `landmarks_`. `covariance` gives joint ones."""
        points = self._graph.landmark
        # A distribution needs some spread, which a fixed vertex lacks.
        spread = self.covariances_ + 1e-100 * np.eye(3)
        distributions = {"poses": dist.MultivariateNormal(self.mode_[~points], spread[~points])}
        if points.any():
            distributions["landmarks"] = dist.MultivariateNormal(
                self.mode_[points, :2], spread[points, :2, :2]
            )
        return distributions

    def _laplace(self) -> Mode:
        edges = Edges.of(self._graph)
        own = edges.take(self.inliers_)
        system = PairedSystem(own.pairs, self.graph_.free)
        return Mode(edges, self.inliers_, system, own.at(self.mode_), True)

    def covariance(self, *ids: int) -> Matrix:
        """Jointly, of x, y and, for a pose, theta of each vertex in turn.

        Args:
            ids: The vertices.
        """
        nodes, mode = find(self._graph.ids, list(ids)), self._laplace()
        picks = np.eye(3 * nodes.size)[self._coordinates()[nodes].ravel()]
        return mode.system.projected_covariance(mode.factored, nodes[None], picks[None])[0]

    def sample(self, n: int = 1, random_state: Any = None) -> Array:
        """Whole maps, (n, n_vertices, 3), in the order of `vertices_`.

        Args:
            n: How many to give.
            random_state: The seed.
        """
        mode, rng = self._laplace(), generator(random_state)
        draws = self.mode_ + mode.system.draw(mode.factored, check_count(n, "n"), rng)
        return np.where(self._coordinates(), draws, np.nan)

    @in_memory
    def predict(self, pairs: Any) -> Matrix:
        """Each row's `target` as its `source` would measure it: dx, dy and dtheta.

        Args:
            pairs: A table of `source` and `target` ids.

        Returns:
            One entry for each row.
        """
        nodes = self._pairs(pairs)
        seen = relative(self.mode_, nodes)[0]
        seen[:, 2] = wrap(seen[:, 2])
        return np.where(self._coordinates()[nodes[:, 1]], seen, np.nan)

    @in_memory
    def predictive(self, pairs: Any) -> dist.MultivariateNormal:
        """The same as Gaussians, without a sensor's noise; only dx and dy if a target is a landmark.

        Args:
            pairs: A table of `source` and `target` ids.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        nodes, mode = self._pairs(pairs), self._laplace()
        size = 2 if self.graph_.landmark[nodes[:, 1]].any() else 3
        spread = mode.system.projected_covariance(
            mode.factored, nodes, relative(self.mode_, nodes)[1][:, :size]
        )
        return dist.MultivariateNormal(
            self.predict(pairs)[:, :size], spread + 1e-100 * np.eye(size)
        )

    def _pairs(self, pairs: Any) -> Array:
        if isinstance(pairs, list | tuple | np.ndarray):
            pairs = pd.DataFrame(list(pairs)).rename(columns={0: "source", 1: "target"})
        nodes = find(self._graph.ids, ends_of(as_frame(pairs)))
        if self.graph_.landmark[nodes[:, 0]].any():
            raise PriorlyError("a source must be a pose, since a landmark faces no way")
        return nodes

    def _coordinates(self) -> Array:
        return ~self._graph.landmark[:, None] | (np.arange(3) < 2)

    def summary(self) -> pd.DataFrame:
        """`x[id]`, `y[id]` and `theta[id]` of each vertex."""
        real = self._coordinates()
        names = np.array(
            [[f"{c}[{name}]" for c in COORDINATES] for name in self.graph_.ids.tolist()]
        )
        mean, sd = self.mode_[real], np.sqrt(self.covariances_.diagonal(0, 1, 2)[real])
        figures = [mean, sd, mean - _NORMAL_95 * sd, mean, mean + _NORMAL_95 * sd]
        return summary_table(names[real].tolist(), np.column_stack(figures))

    def plot(self) -> "Figure":
        """The path, the landmarks, the closures, and 95% ellipses."""
        from priorly.report.maps import plot_map

        graph = self._graph
        closures = ~graph.odometry & ~graph.sighting & self.inliers_
        links = (graph.pairs[which] for which in (graph.odometry, closures, ~self.inliers_))
        return plot_map(self.mode_[:, :2], self.covariances_[:, :2, :2], graph.landmark, *links)

    def to_g2o(self, path: str | os.PathLike[str]) -> None:
        """Write the mode and the inliers.

        Args:
            path: The file.
        """
        fixed = self._graph.ids[self.graph_.fixed].tolist()
        with replacing(path) as file:
            write_pose_graph(GraphFile(self.edges_[self.inliers_], self.vertices_, fixed), file)

    def named_draws(self) -> Draws:
        draws, ids = self.sample(1000, 0), self.graph_.ids.tolist()
        arrays = {name: draws[:, :, at] for at, name in enumerate(COORDINATES)}
        return Draws(arrays, labels=dict.fromkeys(COORDINATES, ids))

    def check_state(self) -> None:
        graph = self.graph_
        require(isinstance(graph, Graph), "it holds no graph")
        require(len(self.mode_) == graph.ids.size > 1, "mode_ has the wrong shape")
        require(self.inliers_.size == len(graph.pairs), "inliers_ has the wrong shape")
        flags = self.inliers_, graph.landmark, graph.fixed
        require(all(flag.dtype == bool for flag in flags), "a flag is not true or false")

    def heading(self) -> list[str]:
        facts = self.facts()
        return [
            self._call(),
            f"{facts['poses']:,} poses, {facts['landmarks']:,} landmarks and {self.n_rows_:,} "
            f"measurements, {len(facts['false_edges']):,} of them judged false",
            f"chi-square {self.chi_square_:.7g} on {self.dof_:,} degrees of freedom",
        ]

    def facts(self) -> dict[str, Any]:
        graph = self._graph
        return {
            "rows": self.n_rows_,
            "chi_square": self.chi_square_,
            "degrees_of_freedom": self.dof_,
            "poses": int((~graph.landmark).sum()),
            "landmarks": int(graph.landmark.sum()),
            "false_edges": graph.ids[graph.pairs[~self.inliers_]].tolist(),
        }

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        return dict(zip(MEASURED, self.predict(frame).T, strict=True))

    def update_from_table(self, frame: Any, weights: str | None) -> None:
        if weights is not None:
            raise PriorlyError("a measurement is weighted by its information matrix")
        self.partial_fit(frame)


def _require_determined(graph: Graph, mode: Mode) -> None:
    variances = mode.covariances[0].diagonal(0, 1, 2)
    inflation = np.where(
        mode.factored.diagonal > 0, abs(variances) * mode.factored.diagonal, np.inf
    )
    if mode.factored.jitter or not inflation.max() < _MOST_INFLATION or variances.min() < 0:
        worst = graph.ids[inflation.max(axis=1).argmax()]
        raise Unplaceable(
            f"the measurements do not determine vertex {worst} to within round-off: "
            "it may hang on a single landmark, or on edges of very unlike precision",
            worst,
        )


def _judge(mode: Mode, dof: int, suspect: Array) -> Diagnostics:
    faults = [] if mode.converged else ["The fit stopped before it converged: raise max_iter."]
    if mode.point.chi_square > 3 * dof + 30:
        faults.append(
            f"Chi-square is {mode.point.chi_square / max(dof, 1):.3g} times its degrees of "
            "freedom: some believed edges are false, or the stated noise is too small, and so are "
            "the covariances."
        )
    outliers = np.count_nonzero(~mode.inliers)
    if outliers > max(suspect.sum() / 2, 2):
        faults.append("Most closures and sightings were judged false, so the map may be wrong.")
    return Diagnostics(not faults, "Laplace by Gauss-Newton", advice=" ".join(faults))
