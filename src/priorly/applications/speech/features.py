"""From samples to mel cepstra with their first and second differences, with long pauses cut out.

Windows and filters are fixed in seconds and hertz, so any sample rate gives the same features.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d

from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array, Integers, Matrix, Vector
from priorly.numerics.threads import slices

STEP = 0.01
"""Seconds from one frame to the next."""
HIGHEST = 3800.0
"""The top of the band in hertz: what a telephone carries. Bands that a recording lacks are silent."""
N_CEPSTRA = 13
_LOWEST, _WINDOW, _PADDED, _FILTERS = 60.0, 0.025, 0.032, 24
_CORNERS = np.geomspace(700 + _LOWEST, 700 + HIGHEST, _FILTERS + 2) - 700
_COSINES = np.cos(np.outer(np.arange(_FILTERS) + 0.5, np.arange(N_CEPSTRA)) * np.pi / _FILTERS)
# In decibels below the loudest frame nearby: the floor under every band, and what is a pause.
_FLOOR, _QUIET = 60.0, 40.0
# In decibels: how far steady noise strays from its level, and how near the peak it may come.
_STEADY, _LEAST_CONTRAST = 4.0, 12.0
# In frames: the shortest pause that is cut, the shortest sound that is kept, and "nearby".
_PAUSE, _CLICK, _NEARBY = 20, 6, 30


class Speech(NamedTuple):
    """`frames` gives each row's place in the recording, and so shows where pauses were cut."""

    features: Matrix
    frames: Integers


def describe_sound(samples: Vector, rate: float, least: int) -> Speech:
    """A stretch of fewer than `least` frames is drawn out to that many."""
    bands = _band_powers(samples, rate)
    power = bands.sum(axis=1)
    levels = 10 * np.log10(power + 1e-12 * power.max() + 1e-300)
    if _is_silent(samples, levels, bands):
        raise PriorlyError("it holds only silence or steady noise")
    stretches = [
        start + np.arange(n := max(stop - start, least)) * (stop - start) // n
        for start, stop in _between_pauses(levels)
    ]
    return Speech(np.vstack([_cepstra(bands[own]) for own in stretches]), np.concatenate(stretches))


def _band_powers(samples: Vector, rate: float) -> Matrix:
    taper, filters = _analysis(rate)
    if samples.size < taper.size + 2 * STEP * rate:
        raise PriorlyError(f"it lasts {samples.size / rate:.3f} s, which is too short for a word")
    windows = sliding_window_view(samples, taper.size)
    starts = np.arange(0, len(windows) - 1, STEP * rate).round().astype(np.int64)
    powers = np.empty((starts.size, _FILTERS))
    for part in slices(starts.size, 1000):
        frames = windows[starts[part]]
        frames = (frames - frames.mean(axis=1, keepdims=True)) * taper
        spectra = np.fft.rfft(frames, round(_PADDED * rate))[:, : len(filters)]
        powers[part] = (spectra.real**2 + spectra.imag**2) @ filters
    return powers


@functools.lru_cache(8)
def _analysis(rate: float) -> tuple[Vector, Matrix]:
    """The window, and triangular mel filters that also lift the treble by 6 dB an octave."""
    hertz = np.fft.rfftfreq(round(_PADDED * rate), 1 / rate)
    hertz = hertz[hertz < HIGHEST, None]
    rising = (hertz - _CORNERS[:-2]) / np.diff(_CORNERS)[:-1]
    falling = (_CORNERS[2:] - hertz) / np.diff(_CORNERS)[1:]
    lift = 0.001 + np.sin(np.pi * hertz / 8000) ** 2
    taper = np.hamming(round(_WINDOW * rate))
    return taper / taper.sum(), np.maximum(np.minimum(rising, falling), 0.0) * lift


def _is_silent(samples: Vector, levels: Vector, bands: Matrix) -> bool:
    if samples.min() == samples.max() or not bands.any():
        return True
    if levels.std() > _STEADY / 3 or levels.max() - np.median(levels) > 1.5 * _STEADY:
        return False
    spectrum = bands.mean(axis=0)
    # A short vowel is as steady and as broad as hiss is.
    noise_floor = levels.size > 2 * _PAUSE and spectrum.max() < 30 * np.median(spectrum)
    return bool(noise_floor or samples.std() < 3e-3)


def _runs(flags: Array) -> Array:
    """Where each run of true starts and stops, (n_runs, 2)."""
    wide = np.concatenate([[False], flags, [False]])
    return (wide[1:] != wide[:-1]).nonzero()[0].reshape(-1, 2)


def _between_pauses(levels: Vector) -> list[list[int]]:
    """A pause is far below the peak, or at the level of the quietest stretch."""
    threshold = levels.max() - _QUIET
    if levels.size > _PAUSE:
        background = maximum_filter1d(levels, _PAUSE // 2, mode="constant", cval=np.inf).min()
        threshold = max(threshold, min(background + _STEADY, levels.max() - _LEAST_CONTRAST))
    loud = np.ones(levels.size, bool)
    for start, stop in _runs(levels < threshold).tolist():
        if stop - start >= _PAUSE:
            # Two frames stay beside each sound, as its edges are faint.
            loud[start + 2 * (start > 0) : stop - 2 * (stop < levels.size)] = False
    runs = _runs(loud).tolist()
    return [[start, stop] for start, stop in runs if stop - start >= _CLICK + 4] or runs


def _cepstra(bands: Matrix) -> Matrix:
    power = bands.sum(axis=1)
    nearby = np.maximum(maximum_filter1d(power, 2 * _NEARBY + 1), 1e-2 * power.max())
    logs = np.log(bands / (nearby[:, None] + 1e-300) + 10 ** (-_FLOOR / 10) / _FILTERS)
    cepstra = logs @ _COSINES
    return np.hstack([cepstra, gradients := _slopes(cepstra), _slopes(gradients)])


def _slopes(x: Matrix) -> Matrix:
    """Delta features: the slope of a straight line through five frames."""
    wide = x[np.arange(-2, len(x) + 2).clip(0, len(x) - 1)]
    return (wide[3:-1] - wide[1:-3] + 2 * (wide[4:] - wide[:-4])) / 10


def spectra(cepstra: Matrix) -> tuple[Vector, Matrix]:
    """The middle of each band in hertz, and the smooth spectra, in decibels, that cepstra stand for."""
    return _CORNERS[1:-1], cepstra @ np.linalg.pinv(_COSINES) * 10 / np.log(10)
