"""The marginal likelihood as a function of the hyperparameters, and the search for its mode."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorly.inference.optimise.newton import Local, Mode, maximise
from priorly.models.gaussian_process import lapack
from priorly.models.gaussian_process.conditioning import Sites, exact_cavities, factorise
from priorly.models.gaussian_process.covariance import Covariance, outputs_of, strips
from priorly.models.gaussian_process.kernels import Pullback
from priorly.models.gaussian_process.likelihoods import BinaryLabels, Measurements
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.threads import map_threads
from priorly.numerics.vector import LOG_2PI
from priorly.progress import Progress

WHOLE_POINTS = 2000
_BLOCK_POINTS = 1000
_MOST_BLOCKS = 16
_FRACTIONS = (1.0, 1 / 3, 1 / 10, 1 / 30, 1 / 100)
_TOLERANCE = 2e-3
_WILDEST = 40.0


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """Independent normals on `theta`. An SD of zero fixes an entry; the rest are the position."""

    names: list[str]
    centres: Vector
    log_sds: Vector

    @property
    def free(self) -> Array:
        return self.log_sds > 0

    def theta(self, positions: Array) -> Array:
        out = np.tile(self.centres, (*positions.shape[:-1], 1))
        out[..., self.free] += positions
        return out

    def log_prob(self, position: Vector) -> float:
        log_sds = self.log_sds[self.free]
        return -0.5 * float((np.square(position / log_sds) + 2 * np.log(log_sds) + LOG_2PI).sum())


class EvidenceBlock:
    """The exact evidence of some points. For labels it keeps its sites, to start from next time."""

    def __init__(self, covariance: Covariance, data: Measurements | BinaryLabels) -> None:
        self.covariance, self.data = covariance, data
        self._sites = data.first_sites() if isinstance(data, BinaryLabels) else None

    def _solve(self, theta: Vector, matrix: Matrix) -> tuple[Matrix, Vector, float]:
        if isinstance(self.data, Measurements):
            log_sigmas = theta[self.covariance.size :]
            root, weights, value = factorise(self.covariance, matrix, self.data.sites(log_sigmas))
            return root, weights, value + self.data.within(log_sigmas)
        last: list[tuple[Matrix, Vector, float]] = []

        def cavities_of(sites: Sites) -> Sites:
            last[:] = [factorise(self.covariance, matrix.copy(), sites)]
            return exact_cavities(last[0][0], last[0][1], sites)

        assert self._sites is not None
        sites, constant, _ = self.data.propagate(cavities_of, self._sites)
        root, weights, value = last[0]
        self._sites = sites if math.isfinite(constant) else self._sites
        return root, weights, value + constant

    def value(self, theta: Vector) -> float:
        points = self.data.points
        return self._solve(theta, self.covariance.between(theta, points, points))[2]

    def local(self, theta: Vector) -> Local:
        """The curvature is the average information, which needs no second derivatives."""
        covariance, points = self.covariance, self.data.points
        matrix, pieces = np.empty((len(points),) * 2), strips(len(points), len(points))

        def fill(rows: slice) -> Pullback:
            matrix[rows], pullback = covariance.differentiate(theta, points[rows], points)
            return pullback

        pullbacks = list(map_threads(fill, pieces))
        root, weights, value = self._solve(theta, matrix)
        inverse = lapack.invert(root)

        def block_terms(at: int) -> tuple[Vector, Matrix]:
            rows = pieces[at]
            by_covariance = np.multiply.outer(weights[rows], weights)
            by_covariance -= inverse[rows]
            by_covariance.flat[rows.start :: len(points) + 1] *= 1 + covariance.jitter
            return 0.5 * pullbacks[at](by_covariance).sum(axis=0), pullbacks[at](weights[None, :])

        slopes, images = zip(*map_threads(block_terms, range(len(pieces))), strict=True)
        gradient, moved, curvature = np.sum(slopes, axis=0), np.vstack(images), np.zeros(theta.size)
        if isinstance(data := self.data, Measurements):
            noise = data.noise(theta[covariance.size :])
            owners = np.eye(covariance.outputs)[outputs_of(points)]
            shares = noise / data.counts * (weights**2 - inverse.diagonal())
            gradient = np.append(gradient, (shares + data.scatter / noise - data.dof) @ owners)
            moved = np.hstack([moved, (2 * noise / data.counts * weights)[:, None] * owners])
            curvature[covariance.size :] = (data.scatter / noise + data.dof) @ owners
        return Local(value, gradient, 0.5 * moved.T @ (inverse @ moved) + np.diag(curvature))


def partition(points: Matrix, scales: Vector, rng: np.random.Generator) -> list[Array]:
    """Rows for the blocks: one spread over all the points, then sets of neighbours, for detail."""
    if len(points) <= WHOLE_POINTS:
        return [np.arange(len(points))]
    count = 2 * math.ceil(len(points) / (2 * _BLOCK_POINTS))
    places, order = points[:, :-1] / scales, rng.permutation(len(points))

    def divide(rows: Array, parts: int) -> list[Array]:
        if parts == 1:
            return [rows]
        along = places[rows, places[rows].var(axis=0).argmax()]
        rows, cut = rows[np.argsort(along, kind="stable")], rows.size * (parts // 2) // parts
        return divide(rows[:cut], parts // 2) + divide(rows[cut:], parts - parts // 2)

    near = divide(order[len(points) // count :], count - 1)
    chosen = rng.permutation(len(near))[: _MOST_BLOCKS - 1]
    return [order[: len(points) // count], *(near[at] for at in chosen)]


class Objective:
    """The log posterior density of a position, with the blocks taken as independent."""

    def __init__(self, blocks: Sequence[EvidenceBlock], prior: Hyperprior) -> None:
        self.blocks, self.prior = blocks, prior

    def value(self, position: Vector) -> float:
        if np.abs(position).max(initial=0.0) > _WILDEST:
            return -math.inf
        theta = self.prior.theta(position)
        try:
            if len(self.blocks) == 1:
                total = self.blocks[0].value(theta)
            else:
                total = sum(map_threads(lambda block: block.value(theta), self.blocks))
        except np.linalg.LinAlgError:
            return -math.inf
        return total + self.prior.log_prob(position) if math.isfinite(total) else -math.inf

    def local(self, position: Vector) -> Local:
        theta, free = self.prior.theta(position), self.prior.free
        precisions = self.prior.log_sds[free] ** -2.0
        try:
            parts = list(map_threads(lambda block: block.local(theta), self.blocks))
        except np.linalg.LinAlgError:
            return Local(-math.inf, position, np.diag(precisions))
        value, gradient, curvature = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        return Local(
            float(value) + self.prior.log_prob(position),
            gradient[free] - precisions * position,
            curvature[np.ix_(free, free)] + np.diag(precisions),
        )

    def maximise_evidence(
        self, start: Vector, rough: Array, max_iter: int, progress: Progress
    ) -> Mode:
        """Newton's method, from the best of several length scales, since a long one can take detail
        for noise.
        """
        fractions = _FRACTIONS if rough.any() else _FRACTIONS[:1]
        start = max((start + rough * math.log(part) for part in fractions), key=self.value)
        seen: deque[tuple[Vector, Vector]] = deque(maxlen=4)

        def corrected(position: Vector) -> Local:
            # Secant updates from the last few steps mend what the average information misjudges.
            value, gradient, curvature = self.local(position)
            progress.advance()
            if math.isfinite(value):
                seen.append((position, gradient))
            for at in range(1, len(seen)):
                step, change = seen[at][0] - seen[at - 1][0], seen[at - 1][1] - seen[at][1]
                pushed = curvature @ step
                if 1e-3 < np.abs(step).max() < 1 and 0.05 < step @ change / (step @ pushed) < 20:
                    curvature = curvature + np.outer(change, change) / (step @ change)
                    curvature -= np.outer(pushed, pushed) / (step @ pushed)
            return Local(value, gradient, curvature)

        return maximise(corrected, start, max_iter, _TOLERANCE * len(self.blocks), 1.5)
