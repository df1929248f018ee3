"""From lines, raw or tokenised, to codes, and from codes back to text as the corpus would write it."""

import html
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError
from priorly.io.formats.lines import read_lines
from priorly.numerics.arrays import Array, Integers

UNKNOWN = 1
"""The code of any word that is not in the vocabulary. Code 0 is a sentence's end."""

_ENTITY = re.compile(r"&(?:apos|quot|amp|lt|gt|#\d{2,3});")
_APOSTROPHE = r"(?:['’]|&apos;)"
_ELISION = re.compile(
    rf"(?:[^\W\d]{{1,2}}|[^\W\d]{{1,6}}qu|aujourd|[dn]ell|[as]u?ll){_APOSTROPHE}", re.I
)
_CLITIC = re.compile(rf"{_APOSTROPHE}(?:s|t|d|m|re|ve|ll)$", re.I)
_INITIALS = re.compile(r"(?:[^\W\d]\.){2,}$")
_UNIT = re.compile(rf"{_ENTITY.pattern}|\.{{2,}}|-{{2,}}|.", re.DOTALL)
_CLOSES, _OPENS = re.compile(r"[.,;:!?)\]%…]+$|'\w+$"), re.compile(r"[(\[$¿¡]$|\w+'$")


def as_lines(given: Any, what: str) -> list[str]:
    """A path is read; anything else must hold a text for each sentence."""
    if isinstance(given, str | os.PathLike):
        if isinstance(given, str) and " " in given and not os.path.exists(given):
            raise PriorlyError(f"there is no file {given!r:.60}; sentences must come in a list")
        return read_lines(given)
    lines = list(given) if hasattr(given, "__iter__") else [given]
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str):
            raise PriorlyError(f"{what} sentence {number} is {line!r:.40}, which is not text")
    return lines


def key_of(token: str) -> str:
    """What spellings of one word share."""
    plain = _ENTITY.sub(lambda found: html.unescape(found[0]), token) if "&" in token else token
    return unicodedata.normalize("NFC", plain).lower().replace("’", "'")


def _is_mark(unit: str) -> bool:
    return unicodedata.category(unit[0])[0] in "PS"


def split_word(word: str) -> list[str]:
    """Marks come off both ends, and then `l'` off the front or `'s` off the back."""
    if word.isalnum() or _CLITIC.match(word) or _ELISION.fullmatch(word) or _INITIALS.match(word):
        return [word]
    units = _UNIT.findall(word)
    inside = [at for at, unit in enumerate(units) if not _is_mark(unit)]
    if not inside:
        return units
    start, stop = inside[0], inside[-1] + 1
    stop += bool(_INITIALS.match("".join(units[start : stop + 1])))
    core = "".join(units[start:stop])
    if clitic := _CLITIC.search(core):
        middle = [core[: clitic.start()], clitic[0]]
    elif elision := _ELISION.match(core):
        middle = [elision[0], *_unwrapped(core[elision.end() :])]
    else:
        middle = [core]
    return [*units[:start], *filter(None, middle), *units[stop:]]


def _unwrapped(rest: str) -> list[str]:
    return [rest[0], rest[1:]] if rest and _is_mark(rest[0]) and rest[0] != "&" else [rest]


class Tokens(NamedTuple):
    """Sentences end to end. `words` gives each token's place among its line's words between spaces."""

    spellings: list[str]
    codes: Integers  # into `spellings`
    bounds: Integers
    words: Integers

    @classmethod
    def of(cls, lines: Sequence[str]) -> "Tokens":
        split = [line.split() for line in lines]
        counts = np.array([len(words) for words in split], np.int64)
        seen: dict[str, int] = {}
        kinds = np.array(
            [seen.setdefault(w, len(seen)) for words in split for w in words], np.int64
        )
        pieces = [split_word(word) for word in seen]
        sizes = np.array([len(own) for own in pieces], np.int64)
        spellings: dict[str, int] = {}
        flat = np.array(
            [spellings.setdefault(p, len(spellings)) for own in pieces for p in own], np.int64
        )
        codes = flat[ranges((sizes.cumsum() - sizes)[kinds], sizes[kinds])]
        bounds = np.append(0, sizes[kinds].cumsum())[np.append(0, counts.cumsum())]
        return cls(list(spellings), codes, bounds, ranges(0 * counts, counts).repeat(sizes[kinds]))

    def attached_marks(self) -> Array:
        """Which tokens are punctuation that was written against a word."""
        marks = np.array([all(map(_is_mark, key_of(s))) for s in self.spellings], bool)[self.codes]
        sentences = np.arange(self.bounds.size - 1).repeat(np.diff(self.bounds))
        places = self.bounds[sentences] + self.words
        return marks & (np.bincount(places, ~marks)[places] > 0)


def ranges(starts: Array, lengths: Array) -> Integers:
    """Each start and the numbers that follow it, to its length, end to end."""
    return np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)


class Corpus(NamedTuple):
    codes: Integers
    bounds: Integers

    @property
    def lengths(self) -> Integers:
        return np.diff(self.bounds)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Each word's commonest spelling, and whether it is written against the word before or after.

    `capitals` is the share of the sentences that begin with one.
    """

    spellings: list[str]
    joins_left: Array
    joins_right: Array
    capitals: float

    @classmethod
    def learn(cls, tokens: Tokens) -> "Vocabulary":
        opening = np.zeros(tokens.codes.size, bool)
        opening[tokens.bounds[:-1][np.diff(tokens.bounds) > 0]] = True
        joined = (np.diff(tokens.words, prepend=-1) == 0) & ~opening
        # A sentence's first word says little about how it is spelt.
        weights = {
            "votes": np.where(opening, 1e-3, 1.0),
            "left": joined,
            "right": np.roll(joined, -1),
        }
        table = pd.DataFrame({k: np.bincount(tokens.codes, w) for k, w in weights.items()})
        keys = pd.factorize(np.array([key_of(s) for s in tokens.spellings], object))[0]
        groups = table.assign(count=np.bincount(tokens.codes)).groupby(keys)
        spellings, sums = [tokens.spellings[at] for at in groups.votes.idxmax()], groups.sum()
        left, right = (
            (sums[side] > 0.3 * sums["count"]).to_numpy()
            & [_is_mark(key_of(s)[at]) for s in spellings]
            for side, at in (("left", 0), ("right", -1))
        )
        capitals = np.array([s[0].isupper() for s in tokens.spellings])[
            tokens.codes[opening]
        ].mean()
        return cls(
            ["", "", *spellings],
            np.r_[False, False, left],
            np.r_[False, False, right],
            float(capitals),
        )

    @cached_property
    def keys(self) -> list[str]:
        return [key_of(spelling) for spelling in self.spellings]

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {key: code for code, key in enumerate(self.keys)}

    def encode(self, tokens: Tokens) -> Corpus:
        known = np.array([self._codes.get(key_of(s), UNKNOWN) for s in tokens.spellings], np.int64)
        return Corpus(known[tokens.codes], tokens.bounds)

    def is_rougher(self, line: str) -> bool:
        """Whether a line is written as people write, although the corpus was not."""
        words, stop = line.split(), self._codes.get(".", UNKNOWN)
        attached = len(words[-1]) > 1 and words[-1][-1] in ".!?" and words[-1][-2].isalnum()
        return (attached and not self.joins_left[stop]) or (
            words[0][0].isupper() and not self.capitals
        )

    def write(self, words: Sequence[int | str], polish: bool) -> str:
        """Codes and copied words, as the corpus has them or, to `polish`, as people write."""
        pieces, glue, quoting = [], True, False
        begins = capitalises = polish or self.capitals > 0.8
        for word in words:
            text, left, right = (
                (word, False, False)
                if isinstance(word, str)
                else (self.spellings[word], self.joins_left[word], self.joins_right[word])
            )
            key = key_of(text)
            if key == '"' and (polish or left or right):
                left, right, quoting = quoting, not quoting, not quoting
            elif polish or (isinstance(word, str) and self.joins_left.any()):
                left, right = left or _CLOSES.match(key), right or _OPENS.match(key)
            text = html.unescape(text) if polish and _ENTITY.search(text) else text
            if begins and key[0].isalnum():
                text, begins = text[0].upper() + text[1:], False
            pieces.append(text if glue or left else " " + text)
            glue, begins = right, begins or (capitalises and key in ".!?")
        return "".join(pieces)
