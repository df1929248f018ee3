"""Recordings from sound files, and the words that their names give."""

import os
import re
from pathlib import Path

from priorly.errors import PriorlyError, require
from priorly.numerics.arrays import Array

MOST_SAMPLES = 2**28
_SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".aif", ".aiff", ".mp3")
# libsndfile reads what there is of a short file, and says so only in its log.
_SHORT = re.compile(r"^\s*(?:data|SSND)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
# A program that writes to a pipe cannot know the length, and states one about this large.
_UNKNOWN_LENGTH = 2**31 - 2**16


def read_sound(path: str | os.PathLike[str]) -> tuple[Array, int]:
    """The samples (n_samples, n_channels) from -1 to 1, and their rate."""
    soundfile = require("soundfile", "speech")
    try:
        with open(path, "rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            if (short := _SHORT.search(sound.extra_info)) and int(short[1]) < _UNKNOWN_LENGTH:
                raise PriorlyError(
                    f"{path} is cut short: it has {int(short[2]):,} of {int(short[1]):,} bytes of sound"
                )
            if sound.frames * sound.channels > MOST_SAMPLES:
                raise PriorlyError(f"{path} has over {MOST_SAMPLES:,} samples; cut it into parts")
            return sound.read(sound.frames, "float32", always_2d=True), sound.samplerate
    except OSError as error:
        raise PriorlyError(f"cannot read {path}: {error.strerror}") from None
    except soundfile.SoundFileError as error:
        cause = getattr(error, "error_string", error)
        raise PriorlyError(f"{path} is not a whole sound file: {cause}") from None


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
    """From each file's `"folder"`, or from its `"name"` up to the first `_`, `-` or space."""
    names = [re.split(r"[_\- ]", path.stem)[0] for path in paths]
    folders = [path.absolute().parent.name for path in paths]
    if by == "auto":
        # Names that recur across folders could be words under speakers, or speakers under words.
        named = all(n != p.stem for n, p in zip(names, paths, strict=True)) and len(set(names)) > 1
        by = "folder" if len(set(folders)) > 1 else "name"
        pairs = set(zip(names, folders, strict=True))
        if by == "folder" and named and len(pairs) > len(set(folders)):
            raise PriorlyError(
                f"the word of {paths[0]} could be {folders[0]!r} or {names[0]!r}: "
                "say which with --label folder or --label name"
            )
        if by == "name" and len(set(names)) == len(names) > 2 and not named:
            raise PriorlyError(
                "no two files have the same word: name them like yes_1.wav, keep a folder for "
                "each word, or insist with --label name"
            )
    if by not in ("folder", "name"):
        raise PriorlyError(f"labels must be a list of words, 'folder' or 'name', not {by!r}")
    return folders if by == "folder" else names
