"""Single-variant score tests under a mixed model, leaving one chromosome out at a time."""

import functools

import numpy as np
import pandas as pd

from priorly.applications.genetics.background import Null, Whitened
from priorly.applications.genetics.plink import Genotypes
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.special import special
from priorly.numerics.threads import map_threads
from priorly.progress import Progress

LEAST_MINOR_COUNT = 5
# A priori, an effect of one SD of a variant has one of these SDs, in SDs of the trait.
_EFFECT_SDS = np.array([0.025, 0.05, 0.1, 0.2, 0.4])
# Whitening a variant takes n² operations. Past this many in all, it is kept for the promising.
EXACT_WORK = 2e12
_PROMISING_Z = 2.5
_CALIBRATION_VARIANTS = 100
_SKEWED_Z = 2.0


def log_bayes_factors(z: Vector, information: Vector) -> Vector:
    """Wakefield's (2009) approximate log Bayes factors. `information` is that of the standardised
    effect.
    """
    ratios = information[:, None] * _EFFECT_SDS**2
    logs = 0.5 * (z[:, None] ** 2 * ratios / (1 + ratios) - np.log1p(ratios))
    return np.nan_to_num(special.logsumexp(logs, axis=1) - np.log(_EFFECT_SDS.size))


def saddlepoint_scores(z: Vector, genotypes: Array, probabilities: Vector, basis: Matrix) -> Vector:
    """Normal scores corrected by the saddlepoint approximation, for rare cases or alleles."""
    variances = probabilities * (1 - probabilities)
    weighted = basis * variances[:, None]
    g = genotypes - (genotypes @ weighted) @ np.linalg.pinv(basis.T @ weighted) @ basis.T
    g *= (np.sign(z) / np.sqrt(g**2 @ variances))[:, None]
    log_odds, wanted = special.logit(probabilities), np.abs(z)
    tilt, low, high = wanted / 2, np.zeros(z.size), np.full(z.size, np.inf)
    for _ in range(40):
        tilted = special.expit(log_odds + tilt[:, None] * g)
        miss = np.einsum("ji,ji->j", g, tilted - probabilities) - wanted
        curve = np.einsum("ji,ji->j", g * g, tilted * (1 - tilted)) + 1e-300
        if (solved := np.abs(miss) < 1e-4).all():
            break
        low, high = np.where(miss < 0, tilt, low), np.where(miss > 0, tilt, high)
        newton = np.minimum(tilt - miss / curve, 2 * tilt)
        guess = np.where(
            (newton > low) & (newton < high), newton, (low + np.minimum(high, 2 * tilt)) / 2
        )
        tilt = np.where(solved, tilt, guess)
    cumulant = (np.logaddexp(0, log_odds + tilt[:, None] * g) + np.log1p(-probabilities)).sum(
        axis=1
    )
    with np.errstate(all="ignore"):
        root = np.sqrt(2 * (tilt * (wanted + g @ probabilities) - cumulant))
        adjusted = root + np.log(tilt * np.sqrt(curve) / root) / root
    return np.where(solved & (adjusted > 0), np.sign(z) * adjusted, z)


def _scan_block(
    genotypes: Genotypes,
    null: Null,
    white: Whitened,
    weights: Array,
    ratio: float | None,
    variants: Array,
) -> Matrix:
    """`ratio`, if given, is a variant's usual information for each unit of its sum of squares."""
    block = genotypes.read(variants)
    scores = (block.values @ weights).astype(float)
    tested = (block.minor_counts() >= LEAST_MINOR_COUNT) & (block.squares > 0)
    information = block.squares * (ratio or 0.0)
    exact = tested & (scores**2 >= _PROMISING_Z**2 * white.scale * information)
    whitened = white(block.values[exact])
    information[exact] = np.einsum("ji,ji->j", whitened, whitened)
    # The covariates may explain a variant whole.
    tested &= information > 1e-5 * block.squares / null.noise.mean()
    information[~tested] = np.nan
    z = plain = scores / np.sqrt(information * white.scale)
    if null.probabilities is None:
        z = z * np.sqrt((white.dof - 1) / np.maximum(white.dof - z**2, 1e-6))
    elif (far := np.abs(z) > _SKEWED_Z).any():
        z = z.copy()
        z[far] = saddlepoint_scores(z[far], block.values[far], null.probabilities, null.study.basis)
    with np.errstate(invalid="ignore"):
        stretch = np.where(plain == 0, 1.0, z / plain)
    errors = np.sqrt(white.scale / information) / stretch
    variances = block.squares / block.values.shape[1]
    missing = 1 - block.called / block.values.shape[1]
    return np.array(
        [block.frequencies, missing, scores / information, errors, z, variances, stretch]
    )


def scan(genotypes: Genotypes, null: Null, progress: Progress) -> tuple[pd.DataFrame, Vector]:
    """A row for each variant, and the factor by which each plain score overstates its evidence."""
    total, study = len(genotypes.variants), null.study
    found = np.empty((7, total))
    exact = null.kinship is None or float(study.rows.size) ** 2 * total <= EXACT_WORK
    progress.restart("Scanning", total)
    for name, own in genotypes.chromosomes().items():
        white, ratio = Whitened(null, without=name), None
        if not exact:
            sample = genotypes.read(own[:: -(-own.size // _CALIBRATION_VARIANTS)])
            ratio = float(np.square(white(sample.values)).sum() / max(sample.squares.sum(), 1))
        work = functools.partial(_scan_block, genotypes, null, white, white.weights(), ratio)
        blocks = genotypes.blocks(own)
        for figures, variants in zip(map_threads(work, blocks), blocks, strict=True):
            found[:, variants] = figures
            progress.advance(variants.size)
    frequency, missing, effect, error, z, variances, stretch = found
    if null.probabilities is None:
        unit = (study.trait - study.basis @ (study.trait @ study.basis)).std()
        tails = special.stdtr(white.dof - 1, -np.abs(z))
    else:
        unit, tails = 1.0, special.ndtr(-np.abs(z))
    # The normal Bayes factor would overrate a t statistic, so it gets the plain score.
    scores = z / stretch if null.probabilities is None else z
    with np.errstate(invalid="ignore", divide="ignore"):
        factors = log_bayes_factors(scores, white.trait_variance / (error**2 * variances))
    table = genotypes.variants.assign(
        frequency=frequency, missing=missing, effect=effect * unit, std_error=error * unit, z=z,
        p_value=2 * tails, log10_bayes_factor=factors / np.log(10),
    )  # fmt: skip
    return table, np.fmax(1 / stretch, 1.0)
