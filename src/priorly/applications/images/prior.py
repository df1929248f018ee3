"""The prior on pictures: each 8 x 8 patch, less its mean, is drawn from a mixture of Gaussians.

Values are in grey levels, of which a picture spans about 255.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Self

import numpy as np

from priorly.numerics.arrays import Array, Vector
from priorly.numerics.compile.jit import kernel
from priorly.numerics.threads import slices

SIDE = 8
SIZE = SIDE * SIDE
FILE_NAME = "prior.npz"
_UPPER = np.triu_indices(SIZE)
_BLOCK = 192
# A component this much less probable than a patch's likeliest is left out of its mean.
_NEGLIGIBLE = 0.02
_SHARE_STEPS, _USUAL_WEIGHT = 4, 0.05


def cosines() -> Array:
    """The orthonormal cosine basis of a patch, in rows. The first row is the constant."""
    waves = np.cos(np.pi / SIDE * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5))
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.kron(waves, waves)


@dataclass(frozen=True, eq=False)
class PatchPrior:
    """Component k has covariance `axes[k] @ diag(variances[k]) @ axes[k].T`, of rank 63."""

    shares: Vector
    variances: Array
    axes: Array

    @classmethod
    def of(cls, shares: Vector, covariances: Array) -> Self:
        """The prior from the covariances of the cosine coefficients after the first."""
        variances, axes = np.linalg.eigh(covariances)
        return cls(shares / shares.sum(), variances, (cosines()[1:].T @ axes).astype(np.float32))

    def matrices(self, spectra: Array) -> Array:
        """For each component, the matrix with its axes and these eigenvalues."""
        return (self.axes * spectra[:, None, :].astype(np.float32)) @ self.axes.mT

    def noise_evidence(self, centred: Array) -> Callable[[float], float]:
        """The log evidence of some patches, up to a constant, as a function of the noise's SD."""
        energies = np.square(centred @ self.axes)

        def log_evidence(noise: float) -> float:
            totals = (self.variances + noise**2).astype(np.float32)
            logs = (energies @ (-0.5 / totals[..., None]))[..., 0].T
            densities, peaks = _relative(logs - 0.5 * np.log(totals).sum(axis=1))
            probabilities = densities @ _fit_shares(densities, self.shares)
            return float(np.log(probabilities).sum() + peaks.sum(dtype=float))

        return log_evidence


def _relative(logs: Array) -> tuple[Array, Array]:
    """Densities over the greatest in their row, and the log of that."""
    peaks = logs.max(axis=1, keepdims=True)
    return np.exp(np.maximum(logs - peaks, -40)), peaks


def _fit_shares(densities: Array, usual: Array) -> Array:
    """The components' shares among some patches, by EM under a Dirichlet prior about `usual`."""
    shares = usual
    for _ in range(_SHARE_STEPS):
        own = shares * ((1 / (densities @ shares)) @ densities) / len(densities)
        shares = (1 - _USUAL_WEIGHT) * own + _USUAL_WEIGHT * usual
    return shares


@functools.cache
def shipped_prior() -> PatchPrior:
    with files(__package__).joinpath(FILE_NAME).open("rb") as file, np.load(file) as stored:
        roots = stored["roots"].astype(np.float64)
        return PatchPrior.of(stored["shares"], roots @ roots.mT)


@kernel
def _pair_products(columns: Array, out: Array) -> None:
    at = 0
    for a in range(SIZE):
        for b in range(a, SIZE):
            for i in range(columns.shape[1]):
                out[at, i] = columns[a, i] * columns[b, i]
            at += 1


@kernel
def _mix_filters(patches: Array, members: Array, filters: Array, out: Array) -> None:
    for i in range(patches.shape[0]):
        for k in range(filters.shape[0]):
            share = members[i, k]
            if share > 0:
                for a in range(SIZE):
                    total = np.float32(0.0)
                    for b in range(SIZE):
                        total += filters[k, a, b] * patches[i, b]
                    out[i, a] += share * total


class NoisyPatches:
    """The posterior of patches that are seen through white noise of a known SD."""

    def __init__(self, prior: PatchPrior, noise: float) -> None:
        totals = prior.variances + noise**2
        gains = prior.variances / totals
        # A log density is linear in the products of pairs of pixels: one matrix product scores all.
        halves = prior.matrices(-0.5 / totals) * (2 - np.eye(SIZE, dtype=np.float32))
        self._slopes = np.ascontiguousarray(halves[:, *_UPPER].T)
        self._levels = -0.5 * np.log(totals).sum(axis=1, dtype=np.float32)
        self._shares = prior.shares.astype(np.float32)
        self._filters = prior.matrices(gains)
        self._freedoms = (1 + gains.sum(axis=1)).astype(np.float32)

    def _log_densities(self, centred: Array) -> Array:
        out = np.empty((len(centred), self._levels.size), np.float32)
        for part in slices(len(centred), _BLOCK):
            products = np.empty((len(self._slopes), part.stop - part.start), np.float32)
            _pair_products(np.ascontiguousarray(centred[part].T), products)
            np.matmul(products.T, self._slopes, out=out[part])
        return out + self._levels

    def members(self, centred: Array, local: bool = True) -> Array:
        """Each component's probability for each patch. `local` patches learn their own shares."""
        densities, _ = _relative(self._log_densities(centred))
        members = densities * (_fit_shares(densities, self._shares) if local else self._shares)
        members *= members > _NEGLIGIBLE * members.max(axis=1, keepdims=True)
        return members / members.sum(axis=1, keepdims=True)

    def means(self, patches: Array) -> tuple[Array, Array]:
        """Each patch's posterior mean, and its posterior variance in all, over the noise's."""
        levels = patches.mean(axis=1, keepdims=True)
        centred, out = patches - levels, np.repeat(levels, SIZE, axis=1)
        members = self.members(centred)
        _mix_filters(centred, members, self._filters, out)
        return out, members @ self._freedoms


@functools.lru_cache(maxsize=24)
def under_noise(noise: float) -> NoisyPatches:
    """For the shipped prior. The tiles and planes of a picture share their noise levels."""
    return NoisyPatches(shipped_prior(), noise)
