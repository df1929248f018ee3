"""From damaged planes to the hidden ones, and how far off each of their pixels may be."""

from typing import NamedTuple

import numpy as np

from priorly.applications.images.denoising import by_groups, by_mixture, denoise
from priorly.applications.images.likelihoods import Damage, Gaps
from priorly.applications.images.noise import LEAST_NOISE
from priorly.applications.images.patches import PatchAverage, corners, cut, neighbourhoods
from priorly.applications.images.prior import SIZE, cosines, shipped_prior, under_noise
from priorly.numerics.arrays import Array
from priorly.numerics.threads import map_threads

_STRIDE = 4
_NEIGHBOURHOOD = 48
# The prior SD of a patch's mean, which matters only deep inside a gap.
_LEVEL_SD = 40.0


class Solved(NamedTuple):
    means: list[Array]
    variances: list[Array]  # empty unless asked for
    squared_residual: float  # the mean square of the brightness's residuals


def remove_noise(planes: list[Array], noises: list[float], uncertainty: bool) -> Solved:
    means = denoise(planes, noises)
    variances = [
        _variances(plane, noise, np.ones(SIZE) / noise**2)
        for plane, noise in zip(planes, noises, strict=True)
        if uncertainty
    ]
    return Solved(means, variances, float(np.square(planes[0] - means[0]).mean()))


def undo(damages: list[Damage], noises: list[float], uncertainty: bool) -> Solved:
    """Half-quadratic splitting: by turns, agree with the data and denoise (Zoran and Weiss)."""
    means: list[Array] = []
    variances, squared_residuals = [], []
    for damage, noise in zip(damages, noises, strict=True):
        noise_sds, momentum, grouped_steps, prior_weight = damage.schedule(noise)
        missing = damage.missing if isinstance(damage, Gaps) else None
        wanted = None if noise else missing
        guess = before = damage.start()
        for step, noise_sd in enumerate(noise_sds):
            ratio = prior_weight * (noise / noise_sd) ** 2
            rough = damage.reconcile(guess + momentum * (guess - before), ratio)
            before, guess = guess, by_mixture(rough, under_noise(noise_sd), _STRIDE, step, wanted)
            # Only brightness has the detail that repays the groups.
            if step >= len(noise_sds) - grouped_steps and not means:
                (guess,) = by_groups([rough], [guess], [noise_sd], wanted)
        hidden = damage.reconcile(guess, ratio)
        means.append(damage.framed(hidden))
        squared_residuals.append(float(np.square(damage.residuals(hidden)).mean()))
        if uncertainty:
            information = damage.transfer() / max(noise, LEAST_NOISE) ** 2
            within = damage.framed(_variances(hidden, noise_sd, information, missing))
            variances.append(damage.sd_inflation**2 * within)
    return Solved(means, variances, squared_residuals[0])


def _variances(
    plane: Array, noise_sd: float, information: Array, missing: Array | None = None
) -> Array:
    """Each pixel's posterior variance within a patch, averaged over the patches that hold it.

    `plane`, seen through noise `noise_sd`, gives each patch's component. `information` is the
    likelihood's precision for each of a patch's cosines.
    """
    prior, posterior, basis = shipped_prior(), under_noise(noise_sd), cosines()
    axes = prior.axes.astype(np.float64)
    precisions = (axes / prior.variances[:, None]) @ axes.mT + 1 / (SIZE * _LEVEL_SD) ** 2
    whole = np.linalg.inv(precisions + (basis.T * information) @ basis).diagonal(0, 1, 2)

    def work(places: Array) -> Array:
        patches = cut(plane, places)
        members = posterior.members(patches - patches.mean(axis=1, keepdims=True))
        found = members @ whole
        if missing is not None:
            known = 1 - cut(missing, places)
            incomplete = np.flatnonzero((known == 0).any(axis=1))
            seen = information[0] * known[incomplete, :, None] * np.eye(SIZE)
            own = precisions[members[incomplete].argmax(axis=1)] + seen
            found[incomplete] = np.linalg.inv(own).diagonal(0, 1, 2)
        return found.astype(np.float32)

    missing = None if missing is None else missing.astype(np.float32)
    parts, average = (
        neighbourhoods(corners(plane.shape, _STRIDE), _NEIGHBOURHOOD),
        PatchAverage(plane.shape),
    )
    for found, places in zip(map_threads(work, parts), parts, strict=True):
        average.paste(found, places, found.mean(axis=1) ** -0.5)
    return average.plane()
