"""One fitted Gaussian process in standard units: how it is learned, and what it predicts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.approximate.importance import weigh
from priorly.inference.mcmc.proposal import Proposal
from priorly.inference.mcmc.tempering import temper
from priorly.inference.optimise.newton import Mode
from priorly.inference.results import Diagnostics
from priorly.models.gaussian_process import conditioning, lapack
from priorly.models.gaussian_process.conditioning import ConditionalPosterior, Sites
from priorly.models.gaussian_process.covariance import Covariance, outputs_of
from priorly.models.gaussian_process.learning import EvidenceBlock, Hyperprior, Objective, partition
from priorly.models.gaussian_process.likelihoods import BinaryLabels, Measurements
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.threads import map_threads, single_threaded_blas, slices
from priorly.progress import Progress

FEW_POINTS = 200
EXACT_POINTS = 5000
MOST_POINTS = 15_000
MOST_JOINT_POINTS = 10_000
_PARTICLES = 128
_LAPLACE_DRAWS = 500


class Settings(NamedTuple):
    inducing: int | None  # the most, or None for an exact fit
    average: bool
    max_iter: int


@dataclass(frozen=True, eq=False)
class Process:
    """`components` hold the function's posterior at each of some hyperparameters, equally likely.

    `thetas` are draws of the hyperparameters, and `mode` and `covariance_root` their Laplace
    approximation. `sites` are those of labels, at the mode.
    """

    covariance: Covariance
    prior: Hyperprior
    data: Measurements | BinaryLabels
    blocks: list[Array]
    mode: Vector
    covariance_root: Matrix
    thetas: Matrix
    components: list[ConditionalPosterior]
    sites: Sites | None
    seed: int

    @property
    def inducing(self) -> Matrix | None:
        return None if self.components[0].inner is None else self.components[0].basis

    def _in_chunks(
        self, ask: Callable[[ConditionalPosterior, Matrix], Array], points: Matrix
    ) -> Array:
        chunks = slices(len(points), np.clip(2**21 // len(self.components[0].basis), 256, 4096))

        def chunk(rows: slice) -> Array:
            return np.stack([ask(found, points[rows]) for found in self.components], axis=-1)

        with Progress("Predicting", len(chunks)) as progress:
            return np.concatenate(list(map_threads(chunk, chunks, progress)), axis=-2)

    def mean(self, points: Matrix) -> Vector:
        return self._in_chunks(ConditionalPosterior.mean, points).mean(axis=1)

    @single_threaded_blas()
    def marginals(self, points: Matrix) -> Sites:
        """The function's mean and variance, (n_points, n_components)."""
        for found in self.components:
            _ = found.root
        return Sites(*self._in_chunks(lambda found, some: np.array(found.marginals(some)), points))

    def noise(self, points: Matrix) -> Matrix:
        """The variance of a measurement about the function, (n_points, n_components)."""
        covariance = self.covariance
        return np.column_stack(
            [
                np.exp(2 * found.theta[covariance.size :])[outputs_of(points)]
                + covariance.padding(covariance.diagonal(found.theta, points))
                for found in self.components
            ]
        )

    @single_threaded_blas()
    def draw(self, points: Matrix, count: int, rng: np.random.Generator) -> tuple[Matrix, Array]:
        """Joint draws of the function (count, n_points), and the component of each."""
        distinct, places = np.unique(points, axis=0, return_inverse=True)
        if len(distinct) > MOST_JOINT_POINTS:
            raise PriorlyError(
                f"joint draws are limited to {MOST_JOINT_POINTS:,} points, not {len(distinct):,}"
            )
        chosen = np.resize(rng.permutation(len(self.components)), count)
        out = np.empty((count, len(distinct)))
        for at in np.unique(chosen):
            mean, matrix = self.components[at].joint(distinct)
            upper, order = lapack.pivoted(matrix)
            white = rng.standard_normal((np.count_nonzero(chosen == at), len(upper)))
            out[chosen == at] = mean + (white @ np.triu(upper))[:, np.argsort(order)]
        return out[:, places.ravel()], chosen

    @single_threaded_blas()
    def covariance_with(self, points: Matrix, means: Matrix, at: int) -> Vector:
        """Of the function at each point with its value at one of them. `means` is by component."""
        one, apart = points[at : at + 1], means - means.mean(axis=1, keepdims=True)
        within = sum(map_threads(lambda found: found.covariance_with(points, one), self.components))
        return (within + apart @ apart[at]) / len(self.components)

    @single_threaded_blas()
    def cavities(self, theta: Vector | None = None) -> tuple[Sites, Sites]:
        """The cavity distribution at each point, and the sites; by default at the mode."""
        theta = self.prior.theta(self.mode) if theta is None else theta
        sites = self.sites or _measured(self.covariance, self.data, theta)
        found = self.components[0]
        if len(self.components) > 1:
            found = conditioning.condition(
                self.covariance, theta, self.data.points, sites, self.inducing
            )
        return found.cavities(self.data.points, sites), sites

    @single_threaded_blas()
    def evidence(self) -> tuple[float, float]:
        """The log evidence by importance sampling over the hyperparameters, with its standard error.

        Where they were learned from blocks, the blocks give the shape of the integrand, and all
        the data its height at the mode.
        """
        objective = _objective(self.covariance, self.prior, self.data, self.blocks)
        top, error = objective.value(self.mode), 0.0
        theta = self.prior.theta(self.mode)
        height = _settle(self.covariance, self.data, theta, self.sites, self.inducing)[2]
        total = height + self.prior.log_prob(self.mode)
        if self.mode.size:
            cost = sum(rows.size**2 for rows in self.blocks) * (1 if self.sites is None else 10)
            count = int(np.clip(2e8 / cost, 32, 2000))
            proposal = Proposal.around(self.mode, self.covariance_root)
            if len(self.components) > 1:
                proposal = proposal.refit(
                    (self.thetas - self.prior.centres)[:, self.prior.free], _PARTICLES / 2
                )
            draws = proposal.sample(count, np.random.default_rng(self.seed))
            ratios = np.array([objective.value(draw) for draw in draws]) - proposal.log_prob(draws)
            total += np.logaddexp.reduce(ratios) - math.log(count) - top
            error = math.sqrt(max(1 / weigh(ratios).ess - 1 / count, 0.0))
        return float(total), error


def _measured(covariance: Covariance, data: Measurements | BinaryLabels, theta: Vector) -> Sites:
    assert isinstance(data, Measurements)
    return data.sites(theta[covariance.size :])


def _objective(
    covariance: Covariance,
    prior: Hyperprior,
    data: Measurements | BinaryLabels,
    blocks: list[Array],
) -> Objective:
    return Objective([EvidenceBlock(covariance, data.take(rows)) for rows in blocks], prior)


def _settle(
    covariance: Covariance,
    data: Measurements | BinaryLabels,
    theta: Vector,
    sites: Sites | None,
    inducing: Matrix | None,
) -> tuple[ConditionalPosterior, Sites | None, float, bool]:
    """The posterior at one `theta`, any labels' sites, the log evidence, and whether they settled."""
    last: list[ConditionalPosterior] = []

    def given(sites: Sites) -> ConditionalPosterior:
        last[:] = [conditioning.condition(covariance, theta, data.points, sites, inducing)]
        return last[0]

    if isinstance(data, Measurements):
        found = given(_measured(covariance, data, theta))
        return found, None, found.log_evidence + data.within(theta[covariance.size :]), True
    sites, constant, settled = data.propagate(
        lambda sites: given(sites).cavities(data.points, sites), sites or data.first_sites()
    )
    return last[0], sites, last[0].log_evidence + constant, settled


@single_threaded_blas()
def learn(
    covariance: Covariance,
    prior: Hyperprior,
    data: Measurements | BinaryLabels,
    start: tuple[Vector, Array],
    scales: Vector,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[Process, Diagnostics, int]:
    """`start` is a position, and a mask of the length scales in it that are rough guesses."""
    blocks = partition(data.points, scales, rng)
    objective = _objective(covariance, prior, data, blocks)
    mode = Mode(start[0], 0.0, np.zeros((0, 0)), True, 0)
    if prior.free.any():
        with Progress("Learning the hyperparameters") as progress:
            mode = objective.maximise_evidence(*start, settings.max_iter, progress)
    theta, inducing, notes = prior.theta(mode.position), None, []
    noise = np.exp(2 * theta[covariance.size :]).min() if isinstance(data, Measurements) else 1.0
    if settings.inducing is not None:
        inducing = conditioning.choose_inducing(
            covariance, theta, data.points, noise, settings.inducing, rng
        )
    found, sites, _, settled = _settle(covariance, data, theta, None, inducing)
    white = rng.standard_normal((_LAPLACE_DRAWS // 2, mode.position.size))
    positions = mode.position + np.vstack([white, -white]) @ mode.covariance_root.T
    components, how = [found], "at their mode" if prior.free.any() else "fixed"
    if settings.average and prior.free.any() and mode.converged:
        if sites is None:
            positions, reached = temper(objective.value, mode, _PARTICLES, rng)
            settled &= reached
            # Evenly through the order of the noise, which matters most to a prediction.
            chosen = positions[np.argsort(positions[:, -1], kind="stable")[2::4]]
            how = "integrated out by tempered sampling"
        else:
            chosen = positions[np.r_[:6, len(white) : len(white) + 6]]
            how = "integrated out by a Laplace approximation"
        parts = [_settle(covariance, data, one, sites, inducing) for one in prior.theta(chosen)]
        components = [part[0] for part in parts]
    if len(blocks) > 1 and prior.free.any():
        how += f" from {len(blocks)} blocks of rows"
    method = "exact" if sites is None else "expectation propagation"
    if inducing is not None:
        method = f"{method} with " * (sites is not None) + f"{len(inducing):,} inducing points"
        if (missed := conditioning.unexplained(found, data.points) / noise) > 0.5:
            notes.append(
                f"The detail that the inducing points miss has {missed:.2g} times the variance of "
                "the noise. The intervals allow for it; a larger `inducing` would narrow them."
            )
    if not mode.converged:
        notes.append("The search for the hyperparameters did not converge: raise max_iter.")
    if not settled:
        notes.append("The posterior did not settle: use tighter priors or a simpler kernel.")
    method += f", hyperparameters {how}"
    verdict = Diagnostics(mode.converged and settled, method, advice=" ".join(notes))
    shape = mode.position, mode.covariance_root, prior.theta(positions)
    seed = int(rng.integers(2**63))
    process = Process(covariance, prior, data, blocks, *shape, components, sites, seed)
    return process, verdict, mode.iterations
