"""Posterior means under white noise: by the mixture, by groups of like patches, and at half size."""

import numpy as np

from priorly.applications.images.likelihoods import resized
from priorly.applications.images.patches import PatchAverage, corners, cut, neighbourhoods, touching
from priorly.applications.images.prior import SIDE, SIZE, NoisyPatches, under_noise
from priorly.numerics.arrays import Array
from priorly.numerics.compile.jit import kernel
from priorly.numerics.threads import map_threads, slices

# Settings, chosen on the Berkeley training pictures. Lengths are in pixels.
_NEIGHBOURHOOD = 40
_SEARCH, _GROUP, _GROUP_STRIDE = 24, 96, 5
# The pilot is smoother than the truth, which a smaller noise variance makes up for.
_PILOT_NOISE = 0.8


def by_mixture(
    plane: Array, posterior: NoisyPatches, stride: int, shift: int = 0, wanted: Array | None = None
) -> Array:
    """Each patch's posterior mean, averaged with more weight on the surer ones."""
    parts = neighbourhoods(touching(corners(plane.shape, stride, shift), wanted), _NEIGHBOURHOOD)
    average = PatchAverage(plane.shape)
    found = map_threads(lambda places: posterior.means(cut(plane, places)), parts)
    for (patches, noise_sds), places in zip(found, parts, strict=True):
        average.paste(patches, places, noise_sds**-0.5)
    return average.plane(plane)


@kernel
def _distances(guide: Array, places: Array, origins: Array, out: Array) -> None:
    """The squared distance from each patch to all those in the window that starts at its origin."""
    for i in range(places.shape[0]):
        row, column, left = places[i, 0], places[i, 1], origins[i, 1]
        for down in range(out.shape[1]):
            for a in range(SIDE):
                own, other = guide[row + a, column:], guide[origins[i, 0] + down + a, left:]
                for across in range(out.shape[2]):
                    total = out[i, down, across]
                    for b in range(SIDE):
                        gap = other[across + b] - own[b]
                        total += gap * gap
                    out[i, down, across] = total
        out[i, row - origins[i, 0], column - left] = -1.0


@kernel
def _invert(matrices: Array, pivots: Array) -> None:
    """Positive definite matrices, in place. LAPACK's overhead would dwarf the work at this size."""
    for i in range(matrices.shape[0]):
        matrix = matrices[i]
        for k in range(SIZE):
            scale = np.float32(1.0) / matrix[k, k]
            for b in range(SIZE):
                pivots[b] = matrix[k, b] * scale
            pivots[k] = scale
            for a in range(SIZE):
                factor, matrix[a, k] = matrix[a, k], 0.0
                for b in range(SIZE):
                    matrix[a, b] -= factor * pivots[b]
            for b in range(SIZE):
                matrix[k, b] = pivots[b]


def _nearest(guide: Array, places: Array) -> Array:
    """The corners of the patches most like each of these, (n_places, n_like, 2)."""
    room = np.array(guide.shape) - SIDE + 1
    window = np.minimum(room, _SEARCH)
    origins = (places - window // 2).clip(0, room - window).astype(np.uint32)
    distances = np.zeros((len(places), *window), np.float32)
    _distances(guide, places, origins, distances)
    count = min(_GROUP, window.prod())
    best = distances.reshape(len(places), -1).argpartition(count - 1)[:, :count]
    return origins[:, None] + np.stack(np.divmod(best.astype(np.uint32), int(window[1])), axis=-1)


def _group_means(noisy: Array, pilot: Array, noise: float) -> tuple[Array, Array]:
    """Posterior means, under the Gaussian that fits each group's pilot patches, and weights."""
    count = noisy.shape[1]
    average = np.full((1, count), 1 / count, np.float32)
    pilot -= average @ pilot
    ridge = _PILOT_NOISE * count * noise**2
    shrinkage = pilot.mT @ pilot.copy()
    diagonals = shrinkage.reshape(len(noisy), -1)[:, :: SIZE + 1]
    # The second term keeps the matrix invertible in single precision.
    ridges = ridge + 1e-6 * diagonals.sum(axis=1, keepdims=True)
    diagonals += ridges
    _invert(shrinkage, np.empty(SIZE, np.float32))
    freedoms = 1 + (1 - ridges * diagonals).sum(axis=1).clip(0)
    noisy -= ((noisy - average @ noisy) @ shrinkage) * ridges[:, None]
    return noisy.reshape(-1, SIZE), np.repeat(freedoms**-0.5, count)


def by_groups(
    planes: list[Array], pilots: list[Array], noises: list[float], wanted: Array | None = None
) -> list[Array]:
    """Denoise again, with a prior for each group of like patches that is learned from `pilots`.

    The first plane, the brightness, says which patches are alike. After Lebrun, Buades and
    Morel's non-local Bayes.
    """
    places = touching(corners(planes[0].shape, _GROUP_STRIDE), wanted)
    guide = (pilots[0] + planes[0]) / 2

    def work(part: slice) -> tuple[Array, list[tuple[Array, Array]]]:
        groups = _nearest(guide, places[part])
        flat, shape = groups.reshape(-1, 2), (*groups.shape[:2], SIZE)
        return flat, [
            _group_means(cut(plane, flat).reshape(shape), cut(pilot, flat).reshape(shape), noise)
            for plane, pilot, noise in zip(planes, pilots, noises, strict=True)
        ]

    averages = [PatchAverage(plane.shape) for plane in planes]
    for members, found in map_threads(work, slices(len(places), 32)):
        for average, (patches, weights) in zip(averages, found, strict=True):
            average.paste(patches, members, weights)
    return [average.plane(plane) for average, plane in zip(averages, planes, strict=True)]


def _halved(plane: Array) -> Array:
    even = np.pad(plane, [(0, side % 2) for side in plane.shape], "edge")
    return (even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2]) / 4


def _with_coarse_scale(plane: Array, estimate: Array, noise: float) -> Array:
    """Noise in waves longer than a patch is told from the picture better at half the size."""
    if min(plane.shape) < 4 * SIDE:
        return estimate
    change = by_mixture(_halved(plane), under_noise(noise / 2), 3) - _halved(estimate)
    height, width = change.shape
    smooth = resized(resized(change, (2 * height // 3, 2 * width // 3)), (2 * height, 2 * width))
    return estimate + 0.4 * smooth[: len(plane), : plane.shape[1]]


def denoise(planes: list[Array], noises: list[float]) -> list[Array]:
    """Brightness, then any planes of colour, which are smooth enough for fewer patches."""
    pilots = [
        by_mixture(plane, under_noise(noise), 4 if at else 2)
        for at, (plane, noise) in enumerate(zip(planes, noises, strict=True))
    ]
    found = zip(planes, pilots, by_groups(planes, pilots, noises), noises, strict=True)
    return [
        _with_coarse_scale(plane, 0.35 * pilot + 0.65 * grouped, noise)
        for plane, pilot, grouped, noise in found
    ]
