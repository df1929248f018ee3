"""The trait without any one variant's effect: covariates, a polygenic background, and noise.

The background's covariance is a multiple of the kinship matrix. A binary trait is logistic, and is
made Gaussian about its fit (penalised quasi-likelihood, as in Chen et al.'s GMMAT).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize

from priorly.applications.genetics.phenotypes import Study
from priorly.applications.genetics.plink import Genotypes, autosomes
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.special import special
from priorly.progress import Progress

MOST_RELATED_SAMPLES = 30_000
_MOST_MARKERS = 30_000
_LEAST_FREQUENCY = 0.01
_MOST_HERITABILITY = 0.97
_MOST_ROUNDS, _LEARNING_ROUNDS = 60, (3, 5, 7)


class Kinship:
    """The samples' correlation over evenly spread common markers. Only its lower half is filled."""

    def __init__(self, genotypes: Genotypes, progress: Progress) -> None:
        count = genotypes.rows.size
        if count > MOST_RELATED_SAMPLES:
            raise PriorlyError(
                f"relatedness is modelled for at most {MOST_RELATED_SAMPLES:,} samples; with "
                f"{count:,}, give principal components as covariates, and --unrelated"
            )
        every = genotypes.chromosomes()
        usable = {name: every[name] for name in autosomes(every)} or every
        step = -(-sum(own.size for own in usable.values()) // _MOST_MARKERS)
        self._genotypes, self._markers = genotypes, {n: own[::step] for n, own in usable.items()}
        self._sums = np.zeros((count, count), np.float32, order="F")
        self._work = np.empty_like(self._sums)
        progress.restart("Measuring relatedness", len(usable))
        self._counts = {}
        for name in usable:
            self._counts[name] = self._add(self._sums, name, 1.0)
            progress.advance()
        self._size = max(float(self._sums.diagonal().mean()), 1.0)

    def _add(self, matrix: Array, chromosome: str, factor: float) -> int:
        count = 0
        for variants in self._genotypes.blocks(self._markers[chromosome]):
            values, frequencies, called, squares = self._genotypes.read(variants)
            common = (np.abs(frequencies - 0.5) <= 0.5 - _LEAST_FREQUENCY) & (squares > 0)
            common &= called > 0.8 * values.shape[1]
            values *= (common * np.sqrt(called / np.maximum(squares, 1e-9)))[:, None]
            linalg.blas.ssyrk(factor, values.T, 1.0, matrix, lower=1, overwrite_c=1)
            count += int(common.sum())
        return count

    def can_leave_out(self, chromosome: str) -> bool:
        """Whether enough of the genome would remain to show who is related."""
        return self._counts.get(chromosome, 0) <= 0.6 * sum(self._counts.values())

    def root(self, variance: float, noise: Vector, without: str | None) -> Array:
        """The Cholesky factor of the trait's covariance. It lasts until the next call."""
        np.multiply(self._sums, np.float32(variance / self._size), out=self._work)
        if without in self._markers and self.can_leave_out(without):
            self._add(self._work, without, -variance / self._size)
        self._work[np.diag_indices(noise.size)] += noise
        return linalg.cho_factor(self._work, lower=True, overwrite_a=True, check_finite=False)[0]


class Null(NamedTuple):
    """`response` has covariance `variance` x kinship + diag(`noise`), times a scale if continuous."""

    study: Study
    kinship: Kinship | None
    response: Vector
    noise: Vector
    variance: float = 0.0
    probabilities: Vector | None = None
    converged: bool = True

    def heritability(self) -> float:
        """The background's share of the variance; for a binary trait, on the logistic scale."""
        return self.variance / (self.variance + (math.pi**2 / 3 if self.study.binary else 1))


class Whitened:
    """The null model in coordinates where its errors are independent and the covariates are gone."""

    def __init__(self, null: Null, without: str | None = None) -> None:
        self._root, self._roots = None, np.sqrt(null.noise)
        if null.kinship is not None and null.variance > 0:
            self._root = null.kinship.root(null.variance, null.noise, without)
            self._roots = self._root.diagonal().astype(float)
        both = np.vstack([null.study.basis.T, null.response]).astype(np.float32)
        both = self._solve(both).astype(float)
        self._basis, triangle = np.linalg.qr(both[:-1].T)
        self.residuals = both[-1] - self._basis @ (both[-1] @ self._basis)
        self.dof = len(self._basis) - self._basis.shape[1]
        square = float(self.residuals @ self.residuals)
        self.scale = 1.0 if null.study.binary else square / self.dof
        # In the response's units: the yardstick of the prior on effects.
        self.trait_variance = 1 / null.study.trait.var() if null.study.binary else 1.0
        volume = np.log(self._roots).sum() + np.log(np.abs(triangle.diagonal())).sum()
        self.log_likelihood = -volume - 0.5 * (
            self.dof * math.log(self.scale) + square / self.scale
        )

    def _solve(self, rows: Array, transposed: bool = False) -> Array:
        if self._root is None:
            return rows / self._roots.astype(np.float32)
        settings: Any = {"lower": True, "trans": int(transposed), "check_finite": False}
        return linalg.solve_triangular(self._root, rows.T, **settings).T

    def __call__(self, rows: Array) -> Array:
        """Genotypes (n_variants, n_samples) in these coordinates."""
        white, basis = self._solve(rows), self._basis.astype(np.float32)
        white -= (white @ basis) @ basis.T
        return white

    def weights(self) -> Array:
        """A variant's score is its product with these."""
        return self._solve(self.residuals[None].astype(np.float32), transposed=True)[0]


def _with_best_variance(null: Null, progress: Progress) -> Null:
    """The null model with its polygenic variance estimated by restricted maximum likelihood (REML)."""
    if null.kinship is None:
        return null
    unit = math.pi**2 / 3 if null.study.binary else 1.0

    def at(share: float) -> Null:
        return null._replace(variance=unit * share / (1 - share))

    def loss(share: float) -> float:
        progress.advance()
        return -Whitened(at(share)).log_likelihood

    most = 0.6 if null.study.binary else _MOST_HERITABILITY
    return at(optimize.minimize_scalar(loss, bounds=(0, most), options={"xatol": 0.005}).x)


def fit_null(study: Study, kinship: Kinship | None, progress: Progress) -> Null:
    progress.restart("Fitting the background")
    trait = study.trait
    if not study.binary:
        # In single precision, a trait's mean and the covariates' effects would swamp the rest.
        rest = trait - study.basis @ (trait @ study.basis)
        return _with_best_variance(
            Null(study, kinship, rest / rest.std(), np.ones(rest.size)), progress
        )
    log_odds = np.full(trait.size, special.logit(trait.mean()))
    null = Null(study, kinship, trait, trait)
    for done in range(_MOST_ROUNDS):
        # A covariate's level may hold no case, which would send its log odds off without end.
        log_odds = log_odds.clip(-12, 12)
        probabilities = special.expit(log_odds)
        noise = 1 / (probabilities * (1 - probabilities))
        response = log_odds + (trait - probabilities) * noise
        null = null._replace(response=response, noise=noise, probabilities=probabilities)
        if done in _LEARNING_ROUNDS:
            null = _with_best_variance(null, progress)
        move = (response - noise * Whitened(null).weights()).clip(-12, 12) - log_odds
        if done >= _LEARNING_ROUNDS[-1] and np.abs(move).max() < 0.01:
            return null
        log_odds = log_odds + move.clip(-2, 2)
    return null._replace(converged=False)
