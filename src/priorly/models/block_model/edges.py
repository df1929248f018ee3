"""A graph from an edge list, a sparse matrix or NetworkX, as numbered nodes and distinct edges."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from priorly.errors import PriorlyError
from priorly.io.tables.columns import as_frame, as_labels
from priorly.numerics.arrays import Array


class EdgeList(NamedTuple):
    """`edges` (n_edges, 2) index `nodes`. An undirected edge stands once, the lower end first."""

    nodes: list[Any]
    edges: Array
    directed: bool
    dropped: int

    @classmethod
    def of(cls, nodes: list[Any], pairs: Array, directed: bool, dropped: int = 0) -> "EdgeList":
        """Repeats, loops and pairs with a missing end are dropped, and counted."""
        kept = pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs >= 0).all(axis=1)].astype(np.int64)
        kept = kept if directed else np.sort(kept, axis=1)
        keys = np.unique(kept[:, 0] * len(nodes) + kept[:, 1])
        if not keys.size:
            raise PriorlyError("the graph has no edge between two different nodes")
        return cls(
            nodes,
            np.column_stack(np.divmod(keys, len(nodes))),
            directed,
            dropped + len(pairs) - keys.size,
        )

    def matrix(self) -> Any:
        size = len(self.nodes)
        own = sparse.csr_array((np.ones(len(self.edges)), tuple(self.edges.T)), (size, size))
        return own if self.directed else sparse.csr_array(own + own.T)


def read_graph(graph: Any, directed: bool | None) -> tuple[list[Any], Array, bool]:
    """The nodes, the pairs as given, and whether they have a direction."""
    if sparse.issparse(graph):
        if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
            raise PriorlyError(f"an adjacency matrix must be square, not {graph.shape}")
        present = sparse.csr_array(graph) != 0
        symmetric = (present != present.T).nnz == 0
        directed = not symmetric if directed is None else directed
        once = sparse.triu(present) if symmetric and not directed else present
        return list(range(graph.shape[0])), np.column_stack(once.nonzero()), directed
    if hasattr(graph, "is_directed"):
        number = {node: at for at, node in enumerate(graph.nodes)}
        pairs = np.array([(number[a], number[b]) for a, b in graph.edges()], np.int64).reshape(
            -1, 2
        )
        if directed and not graph.is_directed():
            raise PriorlyError("directed=True needs a directed graph")
        return list(number), pairs, graph.is_directed() if directed is None else directed
    labels = as_labels(pair_labels(graph).ravel())
    return labels.levels, labels.codes.reshape(-1, 2), bool(directed)


def pair_labels(pairs: Any) -> Array:
    """The two ends of each pair: a table's `source` and `target`, or else its only two columns."""
    frame = (
        pd.DataFrame(pairs)
        if isinstance(pairs, np.ndarray) and pairs.ndim == 2
        else as_frame(pairs)
    )
    named = {str(name).lower(): name for name in frame.columns}
    if {"source", "target"} <= named.keys():
        frame = frame[[named["source"], named["target"]]]
    if frame.shape[1] != 2 or not len(frame):
        raise PriorlyError(
            "an edge list needs rows, in two columns or in columns named source and target; "
            "an adjacency matrix must be a SciPy sparse one"
        )
    return frame.to_numpy()
