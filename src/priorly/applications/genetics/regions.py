"""From a scan to credible sets: where to look, and which effects are credible."""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from priorly.applications.genetics.background import Whitened
from priorly.applications.genetics.plink import Genotypes
from priorly.applications.genetics.scan import log_bayes_factors
from priorly.errors import CheckWarning
from priorly.inference.results import Diagnostics
from priorly.models.sparse_regression.estimator import SparseRegression
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.special import special
from priorly.numerics.threads import map_threads

LEAST_PROBABILITY = 0.9
_EXPECTED_EFFECTS = 5
_SEED_ODDS = 0.1
_FLANK_BASES, _LEAST_FLANK, _MOST_FLANK = 500_000, 200, 1500
_LARGEST_REGION = 4000


def prior_probability(variants: int, most: float = 1e-3) -> float:
    """That a given variant has an effect which stands out from the background."""
    return min(_EXPECTED_EFFECTS / variants, most)


class Mapped(NamedTuple):
    """A region's answer. Each set is its members, likeliest first, and the probability that it is
    real.
    """

    variants: Array
    inclusion: Vector
    sets: list[tuple[Array, float]]
    diagnostics: Diagnostics


def find_regions(positions: Array, log10_factors: Vector, prior: float) -> Iterator[slice]:
    """Stretches of one chromosome around the variants that may have an effect."""
    seeds = np.flatnonzero(log10_factors > math.log10(_SEED_ODDS / prior))
    before = seeds - np.searchsorted(positions, positions[seeds] - _FLANK_BASES)
    after = np.searchsorted(positions, positions[seeds] + _FLANK_BASES, "right") - seeds
    covered = np.zeros(positions.size, bool)
    for seed, *flanks in zip(seeds, before, after, strict=True):
        left, right = np.clip(flanks, _LEAST_FLANK, _MOST_FLANK)
        covered[max(seed - left, 0) : seed + right] = True

    def pieces(start: int, stop: int) -> Iterator[slice]:
        """A long stretch is cut where its signal is weakest."""
        if stop - start <= _LARGEST_REGION:
            yield slice(start, stop)
            return
        quarter, reach = (stop - start) // 4, np.hanning(2 * _LEAST_FLANK)
        signal = np.convolve(log10_factors[start:stop].clip(0) ** 2, reach, "same")
        cut = start + quarter + int(signal[quarter:-quarter].argmin())
        yield from pieces(start, cut)
        yield from pieces(cut, stop)

    for start, stop in np.flatnonzero(np.diff(covered, prepend=False, append=False)).reshape(-1, 2):
        yield from pieces(start, stop)


def weigh_sets(
    variants: Array,
    fit: SparseRegression,
    z: Vector,
    information: Vector,
    correlations: Callable[[list[int]], Matrix],
    prior: float,
) -> Mapped:
    """A region was chosen for its signal, so each set must also overcome the genome-wide prior.

    Its evidence is that of its members, given the likeliest variant of each other set that stands.
    `correlations` gives those of every variant with the ones named.
    """
    sets, inclusion = list(fit.credible_sets_), fit.inclusion_probabilities_.copy()

    def probability(members: list[int]) -> float:
        leads = [other[0] for other in sets if other is not members]
        links = correlations(leads)
        slopes = links[members] @ np.linalg.pinv(links[leads])
        left = np.maximum(1 - (slopes * links[members]).sum(axis=1), 1e-4)
        scores = (z[members] - slopes @ z[leads]) / np.sqrt(left)
        factors = log_bayes_factors(scores, information[members] * left)
        return float(special.expit(special.logsumexp(factors) + math.log(prior)))

    probabilities = [probability(members) for members in sets]
    while sets and min(probabilities) < LEAST_PROBABILITY:
        inclusion[sets.pop(int(np.argmin(probabilities)))] *= min(probabilities)
        probabilities = [probability(members) for members in sets]
    for members, own in zip(sets, probabilities, strict=True):
        inclusion[members] *= own
    found = [(variants[members], own) for members, own in zip(sets, probabilities, strict=True)]
    return Mapped(variants, inclusion, found, fit.diagnostics())


def map_region(
    genotypes: Genotypes, white: Whitened, variants: Array, overstated: Vector, mass: float
) -> Mapped:
    """`white` has the whole genome's background, so that a set must stand out from its neighbours."""

    def whiten(some: Array) -> tuple[Array, Vector]:
        block = genotypes.read(some)
        return white(block.values), block.squares

    rows, squares = map(
        np.concatenate, zip(*map_threads(whiten, genotypes.blocks(variants)), strict=True)
    )
    with warnings.catch_warnings(action="ignore", category=CheckWarning):
        fit = SparseRegression(family="gaussian", mass=mass, random_state=0)
        fit.fit(rows.T, white.residuals)
    sizes = np.sqrt(np.einsum("ji,ji->j", rows, rows), dtype=float)
    z = rows @ white.residuals.astype(np.float32) / sizes / math.sqrt(white.scale)
    return weigh_sets(
        variants,
        fit,
        z / overstated[variants],
        sizes**2 / squares * rows.shape[1] * white.trait_variance / white.scale,
        lambda leads: rows @ rows[leads].T / np.outer(sizes, sizes[leads]),
        prior_probability(len(genotypes.variants)),
    )
