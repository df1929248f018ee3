"""A pose graph as arrays, and the geometry of its measurements.

Every node has x, y and an angle. A landmark's angle is held at zero, and a sighting gives it no weight.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from priorly.errors import PriorlyError, listing
from priorly.numerics.arrays import Array, Integers, Matrix


class Unplaceable(PriorlyError):
    """The measurements do not say where the vertex with this id is."""

    def __init__(self, cause: str, vertex: int = 0) -> None:
        super().__init__(cause)
        self.vertex = vertex


class Graph(NamedTuple):
    ids: Integers  # ascending
    landmark: Array  # for each node
    fixed: Array  # for each node
    pairs: Integers  # (n_edges, 2): the pose that measured, and what it saw
    measured: Matrix  # (n_edges, 3)
    information: Array  # (n_edges, 3, 3), as the identity's in a sighting's angle

    @property
    def sighting(self) -> Array:
        return self.landmark[self.pairs[:, 1]]

    @property
    def times(self) -> Integers:
        """For each end of each edge, its place among the poses. A landmark takes its viewer's."""
        times = np.cumsum(~self.landmark)[self.pairs]
        return np.where(self.sighting[:, None], times[:, :1], times)

    @property
    def odometry(self) -> Array:
        """The edges between one pose and the next."""
        return abs(np.diff(self.times)[:, 0]) == 1

    @property
    def free(self) -> Array:
        return ~self.fixed[:, None] & ~(self.landmark[:, None] & (np.arange(3) == 2))

    def whiteners(self) -> Array:
        """For each edge, what turns a residual in its pose's frame into standard units."""
        roots = np.linalg.cholesky(self.information).mT
        roots[self.sighting, 2] = 0.0
        # g2o states information in the frame where the measurement ends.
        return roots @ _turned_back(self.measured[:, 2])


def wrap(angles: Array) -> Array:
    return angles - 2 * math.pi * np.rint(angles / (2 * math.pi))


def _turned_back(angles: Array) -> Array:
    turns = np.zeros((len(angles), 3, 3))
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(angles)
    turns[:, 0, 1] = np.sin(angles)
    turns[:, 1, 0], turns[:, 2, 2] = -turns[:, 0, 1], 1.0
    return turns


def relative(values: Matrix, pairs: Integers) -> tuple[Matrix, Array]:
    """The second of each pair as the first sees it, and the derivatives (n_pairs, 3, 6) of that."""
    origin = values[pairs[:, 0]]
    slopes = np.empty((len(pairs), 3, 6))
    slopes[:, :, 3:] = turns = _turned_back(origin[:, 2])
    slopes[:, :, :3] = -turns
    seen = np.einsum("nij,nj->ni", turns, values[pairs[:, 1]] - origin)
    slopes[:, 0, 2], slopes[:, 1, 2] = seen[:, 1], -seen[:, 0]
    return seen, slopes


class Tree(NamedTuple):
    """Nodes in the order that a robot would meet them, each with the edge that first reaches it."""

    nodes: list[int]
    edges: list[int]


def spanning_tree(graph: Graph, known: Array) -> Tree:
    """Grown from the `known` nodes, in order of time, and by odometry where there is a choice."""
    rank = np.where(graph.odometry, 0, 1 + graph.sighting)
    order = np.lexsort((rank, graph.times.max(axis=1)))
    pairs, reached = graph.pairs[order].tolist(), known.tolist()
    touching: list[list[int]] = [[] for _ in reached]
    for edge, (a, b) in enumerate(pairs):
        touching[a].append(edge)
        touching[b].append(edge)
    waiting = np.flatnonzero(known[graph.pairs[order]].sum(axis=1) == 1).tolist()
    nodes, edges = [], []
    while waiting:
        a, b = pairs[edge := heapq.heappop(waiting)]
        if not reached[node := b if reached[a] else a]:
            reached[node] = True
            nodes.append(node)
            edges.append(edge)
            for other in touching[node]:
                if not (reached[pairs[other][0]] and reached[pairs[other][1]]):
                    heapq.heappush(waiting, other)
    if not all(reached):
        lost = graph.ids[~np.array(reached)].tolist()
        raise Unplaceable(
            f"the graph is disconnected: no chain of measurements joins vertex "
            f"{graph.ids[graph.fixed][0]} to {listing(lost, 5)}",
            lost[0],
        )
    return Tree(nodes, order[edges].tolist())


def dead_reckon(graph: Graph, values: Matrix, tree: Tree) -> Matrix:
    """Poses by dead reckoning: each of the tree's nodes is placed where its edge says."""
    places = values.tolist()
    steps = graph.pairs[tree.edges].tolist(), graph.measured[tree.edges].tolist()
    for node, (a, b), (dx, dy, turn) in zip(tree.nodes, *steps, strict=True):
        x, y, angle = places[a if node == b else b]
        if node == a:
            angle, dx, dy, turn = angle - turn, -dx, -dy, 0.0
        cos, sin = math.cos(angle), math.sin(angle)
        places[node] = [x + cos * dx - sin * dy, y + sin * dx + cos * dy, angle + turn]
    return np.array(places)
