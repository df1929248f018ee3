"""The noise level of a picture, and what clipping to a file's range does to noise."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from priorly.applications.images.prior import SIDE, SIZE, shipped_prior
from priorly.numerics.arrays import Array
from priorly.numerics.special import special

LEAST_NOISE, _MOST_NOISE = 0.25, 400.0
_PATCHES = 700
_FEW_PATCHES = 50
_HALVINGS = 7


def sample_patches(colours: Array, limits: tuple[float, float] | None) -> Array:
    """Patches from all over a picture, (n_patches, n_channels, 64), that can show its noise."""
    width = min(2 * SIDE, colours.shape[1])
    windows = sliding_window_view(colours, (SIDE, width), axis=(0, 1))
    count = math.prod(windows.shape[:2])
    chosen = np.random.default_rng(0).choice(count, min(count, 6 * _PATCHES), replace=False)
    pairs = windows[np.divmod(chosen, windows.shape[1])]
    # A blank border says nothing of the noise, and clipping hides some of it.
    usable = (pairs != pairs[..., :1, :1]).any(axis=(1, 2, 3))
    if limits:
        clipped = np.isin(pairs, limits).mean(axis=(1, 2, 3))
        usable &= clipped <= np.quantile(clipped, 0.4)
    pairs = pairs[usable] if usable.sum() >= _FEW_PATCHES else pairs
    # Texture passes for noise. Quiet patches are told by their neighbours, whose noise is not theirs.
    order = np.argsort(pairs[..., :SIDE].std(axis=(2, 3), dtype=float).sum(axis=1), kind="stable")
    quiet = np.sort(order[: max(order.size // 3, _FEW_PATCHES)])[:_PATCHES]
    return pairs[quiet, ..., -SIDE:].reshape(quiet.size, -1, SIZE)


def infer_noise(patches: Array) -> float:
    """The SD of white noise that gives these patches the greatest evidence."""
    evidence = shipped_prior().noise_evidence(patches - patches.mean(axis=1, keepdims=True))
    logs = np.linspace(math.log(LEAST_NOISE), math.log(_MOST_NOISE), 8)
    step, known = logs[1] - logs[0], {value: evidence(math.exp(value)) for value in logs}
    for _ in range(_HALVINGS):
        best, step = max(known, key=known.__getitem__), step / 2
        known |= {x: evidence(math.exp(x)) for x in (best - step, best + step) if x > logs[0]}
    return math.exp(max(known, key=known.__getitem__))


def unclipped(means: Array, noise: float, limits: tuple[float, float]) -> Array:
    """The values whose mean, after noise and then clipping to `limits`, would be `means`."""
    values = np.linspace(*limits, 1024)

    def overshoot(room: Array) -> Array:
        z = room / noise
        return noise * (np.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * special.ndtr(-z))

    expected = values + overshoot(values - limits[0]) - overshoot(limits[1] - values)
    return np.interp(means, expected, values)
