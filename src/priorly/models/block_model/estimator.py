"""`BlockModel`."""

import functools
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.inference.results import Evidence
from priorly.io.saving.schema import Record, SavedState, require
from priorly.io.tables.labels import Lookup
from priorly.models.base import digest_rows
from priorly.models.block_model.edges import EdgeList, pair_labels, read_graph
from priorly.models.block_model.engine import Adjacency, BlockStatistics
from priorly.models.block_model.search import MOST_GROUPS, Search
from priorly.models.lazy import in_memory
from priorly.models.sizing import SelfSizing
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas
from priorly.progress import Progress
from priorly.report.tables import describe, summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_EDGES = 30_000


class BlockModel(SelfSizing):
    """Groups of nodes that connect alike: the degree-corrected stochastic block model.

    Args:
        n_components: The number of groups, or `"auto"`.
        directed: By default an edge list is undirected, and a matrix or NetworkX graph says itself.
        max_iter: A cap on the sweeps of each coordinate ascent.
        random_state: The seed.

    Attributes:
        nodes_: The nodes' labels, in the order of `memberships_` and `labels_`.
        memberships_: The probability that each node is in each group, the largest group first.

    Examples:
        >>> edges = [(a, b) for a in range(20) for b in range(a) if a // 10 == b // 10]
        >>> pr.BlockModel(random_state=0).fit([*edges, (0, 10)]).n_components_
        2
    """

    _noun = "group"
    graph_: EdgeList
    memberships_: Matrix
    bound_: float
    seed_: int

    def __init__(
        self,
        n_components: int | str = "auto",
        directed: bool | None = None,
        max_iter: int = 1000,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.directed = directed
        self.max_iter = max_iter
        self.random_state = random_state

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {"graph_": "", "memberships_": "", "bound_": "", "seed_": "", "data_digest_": ""},
            [
                Record(
                    "EdgeList",
                    EdgeList,
                    {"nodes": "n", "edges": "m 2 < n", "directed": "", "dropped": ""},
                )
            ],
            rows="every node and edge of the graph",
        )

    @in_memory
    def fit(self, graph: Any) -> Self:
        """Fit to an edge list of labels, a SciPy sparse adjacency matrix, or a NetworkX graph.

        Args:
            graph: The edges.

        Returns:
            The model itself, fitted.
        """
        return self._learn(EdgeList.of(*read_graph(graph, self.directed)), self.random_state)

    @in_memory
    def partial_fit(self, graph: Any) -> Self:
        """Add edges, and any new nodes, to the graph that the model keeps, and fit again.

        Args:
            graph: The edges.

        Returns:
            The model itself, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(graph)
        old = self.graph_
        labels, pairs, _ = read_graph(graph, old.directed)
        codes = np.array([self._lookup.get(label) for label in labels])
        nodes = old.nodes + [label for label, code in zip(labels, codes, strict=True) if code < 0]
        codes[codes < 0] = np.arange(len(old.nodes), len(nodes))
        both = EdgeList.of(
            nodes, np.vstack([old.edges, np.append(codes, -1)[pairs]]), old.directed, old.dropped
        )
        earlier = np.vstack(
            [self.memberships_, np.tile(self._shares, (len(nodes) - len(old.nodes), 1))]
        )
        return self._learn(both, self.seed_, earlier)

    def _learn(self, graph: EdgeList, seed: Any, earlier: Matrix | None = None) -> Self:
        wanted, rng = self._wanted(min(MOST_GROUPS, len(graph.nodes))), generator(seed)
        with single_threaded_blas(), Progress("Finding groups") as progress:
            search = Search(
                Adjacency(graph.matrix(), graph.directed), wanted, self.max_iter, rng, progress
            )
            found = search.run(earlier)
        size = found.state.size
        return self._accept(
            search.scores.judge("variational Bayes", found.converged, size),
            graph_=graph,
            memberships_=found.state.responsibilities[
                :, np.argsort(-found.state.statistics.sizes, kind="stable")
            ],
            bound_=found.bound,
            n_components_=size,
            size_probabilities_=search.scores.probabilities(size, found.bound),
            n_rows_=len(graph.edges),
            data_digest_=digest_rows(graph.edges),
            seed_=int(rng.integers(2**63)),
        )

    def check_state(self) -> None:
        require(
            self.memberships_.shape == (len(self.graph_.nodes), self.n_components_),
            "its arrays disagree",
        )

    @property
    def nodes_(self) -> list[Any]:
        self._require_fit()
        return self.graph_.nodes

    @property
    def labels_(self) -> Array:
        """The likeliest group of each node."""
        self._require_fit()
        return self.memberships_.argmax(axis=1)

    @property
    def _lookup(self) -> Lookup:
        return Lookup(self.nodes_)

    @property
    def _shares(self) -> Vector:
        sizes = self.memberships_.sum(axis=0) + 1
        return sizes / sizes.sum()

    def _rates(self) -> tuple[Adjacency, dist.Gamma]:
        self._require_fit()
        adjacency = Adjacency(self.graph_.matrix(), self.graph_.directed)
        with single_threaded_blas():
            return adjacency, dist.Gamma(
                *BlockStatistics.of(adjacency, self.memberships_).posterior
            )

    def _codes(self, labels: Array) -> Array:
        """-1 for a node that the graph does not have."""
        find = functools.cache(self._lookup.get)
        return np.array([find(label) for label in labels.ravel().tolist()], np.int64).reshape(
            labels.shape
        )

    @in_memory
    def predict_proba(self, nodes: Any) -> Matrix:
        """The probability that each node is in each group; for a new node, the groups' shares.

        Args:
            nodes: The nodes' labels.

        Returns:
            An array with a row of probabilities for each row.
        """
        codes = self._codes(np.fromiter(nodes, object))
        return np.vstack([self.memberships_, self._shares])[codes]

    @in_memory
    def predict(self, nodes: Any) -> Array:
        """The likeliest group of each node.

        Args:
            nodes: The nodes' labels.

        Returns:
            One entry for each row.
        """
        return self.predict_proba(nodes).argmax(axis=1)

    def link_probability(self, pairs: Any) -> Vector:
        """The probability of an edge between each pair of nodes, were the graph drawn again.

        A node that the graph does not have counts as an average one.

        Args:
            pairs: The two nodes of each pair.
        """
        (adjacency, rates), (first, second) = self._rates(), self._codes(pair_labels(pairs)).T
        # Half an edge more, so that a node with none so far can still gain one.
        activity = adjacency.activity + 0.5 / np.sqrt(adjacency.matrix.nnz)
        activity *= adjacency.activity.sum() / activity.sum()
        activity = np.column_stack([activity, activity.mean(axis=1)])
        responsibilities = np.vstack([self.memberships_, self._shares])
        rate = np.einsum(
            "nr,nr->n", responsibilities[first] @ rates.mean(), responsibilities[second]
        )
        return -np.expm1(-activity[0, first] * activity[-1, second] * rate)

    def evidence(self) -> Evidence:
        """A lower bound on the log evidence, given the degrees and the learned priors.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        self._require_fit()
        return Evidence(self.bound_, 0.0, "variational bound", is_bound=True)

    @property
    def posterior_(self) -> dict[str, Any]:
        """Each group's share of the nodes, and each pair's edges as a multiple of chance."""
        rates, sizes = self._rates()[1], self.memberships_.sum(axis=0) + 1
        return {"share": dist.Beta(sizes, np.maximum(sizes.sum() - sizes, 1e-9)), "rate": rates}

    def summary(self) -> pd.DataFrame:
        """Each group's share of the nodes, and its inside edges as a multiple of chance."""
        distributions, count = self.posterior_, self.n_components_
        figures = np.vstack(
            [describe(distributions["share"]), describe(distributions["rate"])[:: count + 1]]
        )
        return summary_table(
            [*(f"share[{k}]" for k in range(count)), *(f"rate[{k},{k}]" for k in range(count))],
            figures,
        )

    def plot(self) -> "Figure":
        """The edges with the nodes in order of group, and the rate between each pair of groups."""
        from priorly.report.plots import INK, MUTED, new_figure
        from priorly.report.structure import draw_table

        rates, edges = self.posterior_["rate"].mean(), self.graph_.edges
        places = np.argsort(np.argsort(self.labels_, kind="stable"))[
            edges[:: len(edges) // _SHOWN_EDGES + 1]
        ]
        places = places if self.graph_.directed else np.vstack([places, places[:, ::-1]])
        figure, (left, right) = new_figure(1, 2, (4.8, 4.4))
        left.scatter(
            places[:, 1], places[:, 0], np.clip(600 / len(self.nodes_), 0.3, 9), INK, linewidths=0
        )
        for end in np.cumsum(np.bincount(self.labels_))[:-1]:
            left.axhline(end - 0.5, color=MUTED, linewidth=0.4)
            left.axvline(end - 0.5, color=MUTED, linewidth=0.4)
        left.invert_yaxis()
        left.set_title("Edges, with the nodes in order of group", fontsize=10)
        draw_table(
            right,
            np.log2(rates),
            range(len(rates)),
            range(len(rates)),
            "Edges over chance, log base 2",
        )
        return figure

    def heading(self) -> list[str]:
        graph = self.graph_
        sizes = (
            f"{len(graph.nodes):,} nodes, {len(graph.edges):,} {'directed ' * graph.directed}edges"
        )
        sizes += f" ({graph.dropped:,} repeats, loops or gaps left out)" * bool(graph.dropped)
        return [self._call(), f"{sizes}; {self._size_line()}"]
