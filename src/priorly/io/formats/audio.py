"""Recordings from sound files, and the words that their names give."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from priorly.errors import PriorlyError, require
from priorly.numerics.arrays import Array

MOST_SAMPLES = 2**28
_SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".aif", ".aiff", ".mp3")
# libsndfile reads what there is of a short file, and says so only in its log.
_SHORT = re.compile(r"^\s*(?:data|SSND)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
# A program that writes to a pipe cannot know the length, and states one about this large.
_UNKNOWN_LENGTH = 2**31 - 2**16
# What libsndfile reports for a FLAC file that states no length.
_UNKNOWN_FRAMES = 2**63 - 1
_BLOCK_FRAMES = 2**16


def read_sound(path: str | os.PathLike[str]) -> tuple[Array, int]:
    """The samples (n_samples, n_channels) from -1 to 1, and their rate."""
    soundfile = require("soundfile", "speech")
    try:
        with open(path, "rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            if (short := _SHORT.search(sound.extra_info)) and int(short[1]) < _UNKNOWN_LENGTH:
                raise PriorlyError(
                    f"{path} is cut short: it has {int(short[2]):,} of {int(short[1]):,} bytes of sound"
                )
            if sound.frames == _UNKNOWN_FRAMES:
                return _read_to_end(sound, path), sound.samplerate
            _check_size(sound.frames * sound.channels, path)
            return sound.read(sound.frames, "float32", always_2d=True), sound.samplerate
    except OSError as error:
        raise PriorlyError(f"cannot read {path}: {error.strerror}") from None
    except soundfile.SoundFileError as error:
        cause = getattr(error, "error_string", error)
        raise PriorlyError(f"{path} is not a whole sound file: {cause}") from None


def _check_size(samples: int, path: str | os.PathLike[str]) -> None:
    if samples > MOST_SAMPLES:
        raise PriorlyError(f"{path} has over {MOST_SAMPLES:,} samples; cut it into parts")


def _read_to_end(sound: Any, path: str | os.PathLike[str]) -> Array:
    # soundfile seeks after each read of a seekable file, which fails at an end that is not stated.
    sound.seekable = lambda: False
    blocks: list[Array] = []
    while not blocks or len(blocks[-1]) == _BLOCK_FRAMES:
        _check_size(len(blocks) * _BLOCK_FRAMES * sound.channels, path)
        blocks.append(sound.read(_BLOCK_FRAMES, "float32", always_2d=True))
    return np.concatenate(blocks)


def sound_files(source: str | os.PathLike[str]) -> list[Path]:
    """The file itself, or those at any depth in a folder, hidden ones aside."""
    if not (source := Path(source)).is_dir():
        return [source]
    paths = [p for p in sorted(source.rglob("*")) if p.suffix.lower() in _SUFFIXES and p.is_file()]
    paths = [p for p in paths if not any(x[0] == "." for x in p.relative_to(source).parts)]
    if not paths:
        raise PriorlyError(f"{source} holds no sound files")
    return paths


def spoken_words(paths: list[Path], by: str = "auto") -> list[str]:
    """The word of each recording: from each file's `"folder"`, or from its `"name"` up to the first
    `_`, `-` or space.
    """
    parts = [re.split(r"[_\- ]", path.stem) for path in paths]
    names, folders = [own[0] for own in parts], [path.absolute().parent.name for path in paths]
    if by == "auto":
        n_names, n_folders = len(set(names)), len(set(folders))
        by = "name" if n_folders == 1 else "folder"
        bare = all(len(own) == 1 for own in parts)
        if by == "name" and bare and all(re.search(r"\D\d+$", name) for name in names):
            raise PriorlyError(
                f"the word of {paths[0]} would be {names[0]!r}: name it like yes_1.wav, keep a "
                "folder for each word, or insist with --label name"
            )
        crossed = len(set(zip(names, folders, strict=True))) > 0.8 * n_names * n_folders
        if by == "folder" and not bare and crossed and n_names > n_folders:
            raise PriorlyError(
                f"the word of {paths[0]} could be {folders[0]!r} or {names[0]!r}: "
                "say which with --label folder or --label name"
            )
    if by not in ("folder", "name"):
        raise PriorlyError(f"labels must be a list of words, 'folder' or 'name', not {by!r}")
    return folders if by == "folder" else names
