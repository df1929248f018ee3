"""The likeliest map given a set of inliers, and each edge's test against all the others."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorly.applications.mapping.graph import Graph, relative, wrap
from priorly.inference.optimise.ascent import ascend
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.least_squares import Factored, PairedSystem
from priorly.progress import Progress


class Point(NamedTuple):
    """Values for the nodes, with some edges' residuals and their derivatives, in standard units."""

    values: Matrix
    residuals: Matrix
    slopes: Array

    @property
    def chi_square(self) -> float:
        return float(np.vdot(self.residuals, self.residuals))


class Edges(NamedTuple):
    pairs: Array
    measured: Matrix
    whiteners: Array

    @classmethod
    def of(cls, graph: Graph) -> "Edges":
        return cls(graph.pairs, graph.measured, graph.whiteners())

    def take(self, which: Array) -> "Edges":
        return Edges(*(part[which] for part in self))

    def at(self, values: Matrix) -> Point:
        errors, slopes = relative(values, self.pairs)
        errors -= self.measured
        errors[:, 2] = wrap(errors[:, 2])
        residuals = np.einsum("nij,nj->ni", self.whiteners, errors)
        return Point(values, residuals, self.whiteners @ slopes)


class Innovation(NamedTuple):
    """How an edge differs from what the other inliers predict for it.

    `distance` is the squared Mahalanobis distance, and `log_determinant` is that of the
    predictive covariance less that of the edge's own noise.
    """

    distance: Vector
    log_determinant: Vector


@dataclass(eq=False)
class Mode:
    """The Laplace approximation at a point, given the edges that are `inliers`."""

    edges: Edges
    inliers: Array
    system: PairedSystem
    point: Point
    converged: bool

    @functools.cached_property
    def factored(self) -> Factored:
        return self.system.factor(self.point.slopes)

    @functools.cached_property
    def covariances(self) -> tuple[Array, Array]:
        """The covariance of each node, and of each inlier's fitted value in standard units."""
        return self.system.covariances(self.factored, self.point.slopes)

    def innovation(self, which: Array) -> Innovation:
        """The innovation of every edge, with zeros outside `which`."""
        distance, log_determinant = np.zeros((2, which.size))
        own, others = which & self.inliers, which & ~self.inliers
        if own.any():
            inside = which[self.inliers]
            # An edge that nothing else can check has leverage 1 and no residual.
            rest = (1 + 1e-6) * np.eye(3) - self.covariances[1][inside]
            distance[own], logs = _distances(self.point.residuals[inside], rest)
            log_determinant[own] = -logs
        if others.any():
            point = self.edges.take(others).at(self.point.values)
            projected_covariance = self.system.projected_covariance(
                self.factored, self.edges.pairs[others], point.slopes
            )
            distance[others], log_determinant[others] = _distances(
                point.residuals, np.eye(3) + projected_covariance
            )
        return Innovation(distance, log_determinant)


def _distances(residuals: Matrix, matrices: Array) -> tuple[Vector, Vector]:
    """r' M⁻¹ r and log det M, by elimination, with pivots that round-off cannot take to zero."""
    distance, logs = np.zeros((2, len(residuals)))
    for _ in range(3):
        pivot = np.maximum(matrices[:, 0, 0], 1e-6)
        distance, logs = distance + residuals[:, 0] ** 2 / pivot, logs + np.log(pivot)
        column = matrices[:, 1:, 0] / pivot[:, None]
        residuals = residuals[:, 1:] - column * residuals[:, :1]
        matrices = matrices[:, 1:, 1:] - column[:, :, None] * matrices[:, :1, 1:]
    return distance, logs


def find_mode(
    edges: Edges,
    inliers: Array,
    system: PairedSystem,
    values: Matrix,
    max_iter: int,
    tolerance: float,
    progress: Progress,
) -> Mode:
    """Gauss-Newton steps, each halved until it gains."""
    own = edges.take(inliers)

    def step(point: Point) -> tuple[Point, float]:
        move = system.solve(system.factor(point.slopes), point.slopes, point.residuals)
        for halvings in range(30):
            tried = own.at(point.values + move * 0.5**halvings)
            if tried.chi_square <= point.chi_square:
                return tried, -tried.chi_square
        return point, -point.chi_square

    start = own.at(values)
    tolerance *= max(min(start.chi_square, 1.0), math.ulp(1.0))
    with np.errstate(over="ignore", invalid="ignore"):
        gauss_newton = ascend(step, start, tolerance, max_iter, progress)
    return Mode(edges, inliers, system, gauss_newton.state, gauss_newton.converged)
