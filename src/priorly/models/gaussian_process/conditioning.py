"""The posterior of the function, given hyperparameters and Gaussian observations of it.

Beyond a few thousand points it goes through inducing points, with the variance that they leave
unexplained added to each observation's noise (FITC), so that missing detail widens the intervals.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorly.models.gaussian_process import lapack
from priorly.models.gaussian_process.covariance import Covariance
from priorly.numerics.arrays import Matrix, Vector
from priorly.numerics.threads import map_threads, slices
from priorly.numerics.vector import LOG_2PI
from priorly.progress import Progress

_CHUNK_ROWS = 2000
_CANDIDATES = 5000
_INDUCING_JITTER = 1e-10


class Sites(NamedTuple):
    """Gaussian observations of the function, one at each point."""

    means: Vector
    variances: Vector


def factorise(covariance: Covariance, matrix: Matrix, sites: Sites) -> tuple[Matrix, Vector, float]:
    """The Cholesky factor, K⁻¹ means and the log evidence. The prior covariance is overwritten."""
    matrix.flat[:: len(matrix) + 1] += sites.variances + covariance.padding(matrix.diagonal())
    root = lapack.factor(matrix)
    weights = lapack.solve(root, sites.means)
    quadratic_form = sites.means @ weights + lapack.log_determinant(root) + len(root) * LOG_2PI
    return root, weights, -0.5 * float(quadratic_form)


def exact_cavities(root: Matrix, weights: Vector, sites: Sites) -> Sites:
    """The cavity distributions: the function's posterior at each point without that point's
    observation.
    """
    total = 1 / lapack.inverse_diagonal(root)
    return Sites(sites.means - weights * total, np.maximum(total - sites.variances, 1e-300))


@dataclass(frozen=True, eq=False)
class ConditionalPosterior:
    """The mean is `weights` on the covariances with the `basis`: the data, or inducing points.

    Exactly one of `variances`, of the data, and `inner`, the factor of the whitened inducing
    values' posterior precision, is given.
    """

    covariance: Covariance
    theta: Vector
    basis: Matrix
    weights: Vector
    variances: Vector | None
    inner: Matrix | None
    log_evidence: float

    @functools.cached_property
    def root(self) -> Matrix:
        if self.variances is None:
            return _inducing_root(self.covariance, self.theta, self.basis)
        matrix = self.covariance.between(self.theta, self.basis, self.basis)
        return factorise(self.covariance, matrix, Sites(self.weights, self.variances))[0]

    def mean(self, points: Matrix) -> Vector:
        return np.vecdot(self.covariance.between(self.theta, points, self.basis), self.weights)

    def _parts(self, points: Matrix) -> tuple[Vector, Matrix, Matrix]:
        """The mean, and factors of what the data take from the prior covariance and give back."""
        cross = self.covariance.between(self.theta, points, self.basis)
        mean, taken = np.vecdot(cross, self.weights), lapack.whiten(self.root, cross)
        given = taken[:, :0] if self.inner is None else lapack.whiten(self.inner, taken.copy())
        return mean, taken, given

    def marginals(self, points: Matrix) -> Sites:
        mean, taken, given = self._parts(points)
        left = self.covariance.diagonal(self.theta, points) - np.vecdot(taken, taken)
        return Sites(mean, np.maximum(left, 0.0) + np.vecdot(given, given))

    def joint(self, points: Matrix) -> tuple[Vector, Matrix]:
        mean, taken, given = self._parts(points)
        matrix = self.covariance.between(self.theta, points, points)
        matrix -= taken @ taken.T
        return mean, matrix if self.inner is None else matrix + given @ given.T

    def covariance_with(self, points: Matrix, one: Matrix) -> Vector:
        """The posterior covariance between many points and a single one."""
        between = functools.partial(self.covariance.between, self.theta)
        taken = lapack.whiten(self.root, between(one, self.basis))[0]
        if self.inner is not None:
            taken = taken - lapack.solve(self.inner, taken)
        weights = lapack.unwhiten(self.root, taken)
        chunks = (points[rows] for rows in slices(len(points), _CHUNK_ROWS))
        return np.concatenate(
            [between(some, one)[:, 0] - between(some, self.basis) @ weights for some in chunks]
        )

    def cavities(self, points: Matrix, sites: Sites) -> Sites:
        """The cavity distributions at the points and sites that this was conditioned on."""
        root = self.root
        if self.inner is None:
            return exact_cavities(root, self.weights, sites)

        def chunk(rows: slice) -> Matrix:
            mean, taken, given = self._parts(points[rows])
            left, noise = _leftover(self.covariance, self.theta, points[rows], taken)
            known = np.vecdot(given, given)
            own = np.minimum(known / (noise + sites.variances[rows]), 1 - 1e-12)
            return np.array(
                [(mean - own * sites.means[rows]) / (1 - own), left + known / (1 - own)]
            )

        return Sites(*np.hstack(list(map_threads(chunk, slices(len(points), _CHUNK_ROWS)))))


def condition(
    covariance: Covariance,
    theta: Vector,
    points: Matrix,
    sites: Sites,
    inducing: Matrix | None = None,
) -> ConditionalPosterior:
    if inducing is None:
        matrix = covariance.between(theta, points, points)
        root, weights, value = factorise(covariance, matrix, sites)
        found = ConditionalPosterior(
            covariance, theta, points, weights, sites.variances, None, value
        )
        vars(found)["root"] = root
        return found
    root = _inducing_root(covariance, theta, inducing)

    def chunk(rows: slice) -> tuple[Matrix, Vector, float]:
        taken = lapack.whiten(root, covariance.between(theta, points[rows], inducing))
        noise = _leftover(covariance, theta, points[rows], taken)[1] + sites.variances[rows]
        taken /= np.sqrt(noise)[:, None]
        scores = sites.means[rows] / np.sqrt(noise)
        return taken.T @ taken, scores @ taken, scores @ scores + np.log(noise).sum()

    precision, natural_mean, quadratic_form = (
        np.eye(len(root)),
        np.zeros(len(root)),
        len(points) * LOG_2PI,
    )
    chunks = slices(len(points), _CHUNK_ROWS)
    with Progress("Conditioning on the data", len(chunks)) as progress:
        # A few at a time, so that finished matrices do not pile up.
        for some in slices(len(chunks), 6):
            for gram, products, squares in map_threads(chunk, chunks[some], progress):
                precision += gram
                natural_mean, quadratic_form = natural_mean + products, quadratic_form + squares
    inner = lapack.factor(precision)
    white = lapack.solve(inner, natural_mean)
    value = -0.5 * float(quadratic_form - natural_mean @ white + lapack.log_determinant(inner))
    weights = lapack.unwhiten(root, white)
    found = ConditionalPosterior(covariance, theta, inducing, weights, None, inner, value)
    vars(found)["root"] = root
    return found


def _leftover(
    covariance: Covariance, theta: Vector, points: Matrix, taken: Matrix
) -> tuple[Vector, Vector]:
    """The prior variance that the inducing points do not explain, without and with the jitter."""
    prior = covariance.diagonal(theta, points)
    left = np.maximum(prior - np.vecdot(taken, taken), 0.0)
    return left, left + covariance.padding(prior)


def _inducing_root(covariance: Covariance, theta: Vector, inducing: Matrix) -> Matrix:
    matrix = covariance.between(theta, inducing, inducing)
    matrix.flat[:: len(matrix) + 1] *= 1 + _INDUCING_JITTER
    return lapack.factor(matrix)


def choose_inducing(
    covariance: Covariance,
    theta: Vector,
    points: Matrix,
    noise: float,
    most: int,
    rng: np.random.Generator,
) -> Matrix:
    """Take the least explained point, until every one is known far better than the noise allows."""
    pool = points[rng.permutation(len(points))[: max(_CANDIDATES, most)]]
    matrix = covariance.between(theta, pool, pool)
    floor = 10 * _INDUCING_JITTER * matrix.diagonal().max()
    upper, order = lapack.pivoted(matrix, max(1e-3 * noise, floor))
    return pool[order[: np.clip(len(upper), 1, most)]]


def unexplained(found: ConditionalPosterior, points: Matrix) -> float:
    """The mean prior variance that the inducing points miss, from an even sample of the points."""
    some = points[:: -(-len(points) // 500)]
    taken = lapack.whiten(found.root, found.covariance.between(found.theta, some, found.basis))
    return float(_leftover(found.covariance, found.theta, some, taken)[0].mean())
