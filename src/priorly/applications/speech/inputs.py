"""Recordings as users give them: a folder, files, or samples."""

import numbers
import os
from pathlib import Path
from typing import Any

import numpy as np

from priorly.applications.speech.features import Speech, describe_sound
from priorly.errors import PriorlyError
from priorly.io.formats.audio import read_sound, sound_files, spoken_words
from priorly.numerics.arrays import Array, Vector, floats

LEAST_RATE, MOST_RATE = 2_000, 1_000_000


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def listed(recordings: Any) -> list[Any]:
    if _is_path(recordings):
        return list(sound_files(recordings))
    if (
        isinstance(recordings, tuple)
        and len(recordings) == 2
        and isinstance(recordings[1], numbers.Real)
    ):
        return [recordings]
    if (
        isinstance(recordings, np.ndarray)
        and recordings.ndim == 1
        and recordings.dtype.kind in "fiu"
    ):
        return [recordings]
    if not hasattr(recordings, "__iter__") or not (items := list(recordings)):
        raise PriorlyError(
            "there are no recordings: give a folder, or a list of files or of samples"
        )
    return items


def words_of(items: list[Any], labels: Any) -> list[Any]:
    if labels is None or isinstance(labels, str):
        if not all(map(_is_path, items)):
            raise PriorlyError("samples need labels: a word for each recording")
        return spoken_words([Path(item) for item in items], labels or "auto")
    words = [word.item() if isinstance(word, np.generic) else word for word in labels]
    if len(words) != len(items):
        raise PriorlyError(f"there are {len(items):,} recordings but {len(words):,} labels")
    if not (all(isinstance(w, str) for w in words) or all(isinstance(w, int) for w in words)):
        raise PriorlyError("labels must be all text or all whole numbers, with none missing")
    return words


def extract_features(item: Any, at: int, rate: Any, least: int) -> Speech:
    """`rate` is for bare samples, and `least` the fewest frames that a word can have."""
    name = str(item) if _is_path(item) else f"recording {at}"
    item = read_sound(item) if _is_path(item) else item
    samples, rate = item if isinstance(item, tuple) and len(item) == 2 else (item, rate)
    try:
        if not (isinstance(rate, numbers.Real) and LEAST_RATE <= float(rate) <= MOST_RATE):
            hint = "; give (samples, rate), or set sample_rate" * (rate is None)
            raise PriorlyError(
                f"its sample rate must be from {LEAST_RATE:,} to {MOST_RATE:,}, not {rate!r}{hint}"
            )
        return describe_sound(_one_channel(np.asarray(samples)), float(rate), least)
    except PriorlyError as error:
        raise PriorlyError(f"cannot use {name}: {error}") from None


def _one_channel(samples: Array) -> Vector:
    if (
        samples.dtype.kind not in "fiu"
        or samples.ndim not in (1, 2)
        or not (abs(samples) < 1e30).all()
    ):
        raise PriorlyError("its samples must be finite numbers, with a column for each channel")
    full_scale = 1.0 if samples.dtype.kind == "f" else 2.0 ** (8 * min(samples.itemsize, 2) - 1)
    return floats(samples.mean(axis=1) if samples.ndim == 2 else samples) / full_scale
