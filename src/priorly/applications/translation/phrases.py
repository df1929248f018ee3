"""Phrase pairs: the spans of a sentence pair that no link leaves, with their probabilities."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from priorly.applications.translation.alignment import Lexicon, Links
from priorly.applications.translation.text import Corpus, ranges
from priorly.io.saving.schema import Record, require
from priorly.numerics.arrays import Array, Integers, Vector
from priorly.numerics.compile.jit import kernel

MOST_WORDS = 10
SCORES = ("channel", "direct", "channel_words", "direct_words")
"""Log probabilities of the source given the target, and the reverse; then the same word by word."""
_KEPT, _DISCOUNT = 20, 0.8


@dataclass(frozen=True, eq=False)
class Phrases:
    """Source phrases form a tree. Node k + 1 has `keys[k]`: its parent times 2**32 plus its last word.

    The pairs are sorted by `sources`, their nodes. `targets` are words, padded with zeros.
    """

    keys: Integers
    sources: Array
    targets: Array
    scores: Array
    counts: Array

    def __post_init__(self) -> None:
        require(0 < self.targets.shape[1] <= MOST_WORDS, "the phrases are too long")
        require((np.diff(self.sources) >= 0).all(), "the phrases are out of order")
        require(np.isfinite(self.scores).all(), "a phrase has no score")

    def matches(self, words: Integers) -> tuple[Integers, Integers, Integers]:
        """The start, length and row of every pair whose source occurs in a sentence."""
        starts, nodes, found = np.arange(words.size), np.zeros(words.size, np.int64), []
        for length in range(1, self.targets.shape[1] + 1):
            inside = starts + length <= words.size
            keys = nodes[inside] << 32 | words[starts[inside] + length - 1]
            nodes = np.searchsorted(self.keys, keys, "right")
            known = nodes > np.searchsorted(self.keys, keys)
            starts, nodes = starts[inside][known], nodes[known]
            low, high = (
                np.searchsorted(self.sources, nodes.astype(self.sources.dtype), side)
                for side in ("left", "right")
            )
            rows = ranges(low, high - low)
            found.append([starts.repeat(high - low), np.full(rows.size, length), rows])
        start, length, row = np.hstack(found)
        return start, length, row

    def source_words(self) -> Integers:
        """The source words of each pair, padded in front with zeros."""
        keys, nodes, columns = np.append(0, self.keys), self.sources, []
        for _ in range(self.targets.shape[1]):
            columns.append(keys[nodes] & 2**32 - 1)
            nodes = keys[nodes] >> 32
        return np.column_stack(columns[::-1])


PHRASES = Record(
    "Phrases",
    Phrases,
    {"keys": "k", "sources": "n", "targets": "n w", "scores": "n 4", "counts": "n"},
)


def extract_phrases(
    source: Corpus, target: Corpus, links: Links, lexicon: Lexicon, longest: int
) -> Phrases:
    there, back = (
        _reach(source, links.source, links.target),
        _reach(target, links.target, links.source),
    )
    given = source.bounds, target.bounds, there, back, longest
    spans = np.empty((_find_spans(*given, np.empty((0, 4), np.int64)), 4), np.int64)
    _find_spans(*given, spans)
    keys, sources = _tree(source.codes, spans[:, 0], spans[:, 1], longest)
    targets = _tree(target.codes, spans[:, 2], spans[:, 3], longest)[1]
    _, first, pair, counts = np.unique(sources << 32 | targets, True, True, True)
    sources, targets, scores = sources[first], targets[first], np.full((4, first.size), -np.inf)
    scores[0], scores[1] = _smoothed(counts, targets, sources), _smoothed(counts, sources, targets)
    for side in (0, 1):
        sums = np.append(0, _word_logs(source, target, links, lexicon, side).cumsum())
        start, length = spans[:, 2 * side], spans[:, 2 * side + 1]
        np.maximum.at(scores[2 + side], pair, sums[start + length] - sums[start])
    order = np.lexsort((-(3 * scores[1] + scores[3] / spans[first, 3] + scores[2]), sources))
    kept = order[np.arange(order.size) - np.searchsorted(sources, sources) < _KEPT]
    start, length = spans[first[kept], 2:3], spans[first[kept], 3:]
    words = target.codes.take(start + np.arange(longest), mode="clip") * (
        np.arange(longest) < length
    )
    return Phrases(
        keys,
        sources[kept].astype(np.int32),
        words.astype(np.int32),
        np.ascontiguousarray(scores.T[kept], np.float32),
        counts[kept].astype(np.int32),
    )


def _reach(corpus: Corpus, own: Integers, partners: Integers) -> Integers:
    """Each word's first and last partner, (2, n_words); the last is -1 if there is none."""
    reach = np.tile([[2**62], [-1]], corpus.codes.size)
    np.minimum.at(reach[0], own, partners)
    np.maximum.at(reach[1], own, partners)
    return reach


def _tree(
    codes: Integers, starts: Integers, lengths: Integers, longest: int
) -> tuple[Integers, Integers]:
    """The keys of a tree of the spans, and each span's node."""
    deepest, found = np.zeros(codes.size, np.int64), np.zeros(starts.size, np.int64)
    np.maximum.at(deepest, starts, lengths)
    nodes, keys, size = np.zeros(codes.size, np.int64), [], 1
    for depth in range(longest):
        at = np.flatnonzero(deepest > depth)
        places, level = pd.factorize(nodes[at] << 32 | codes[at + depth], sort=True)
        nodes[at], size = size + places, size + level.size
        found[lengths == depth + 1] = nodes[starts[lengths == depth + 1]]
        keys.append(level)
    return np.concatenate(keys), found


def _smoothed(counts: Integers, given: Integers, made: Integers) -> Vector:
    """Each count gives up a little, to be shared by how many partners a phrase has."""
    shared = np.bincount(given)[given] * np.bincount(made)[made] / max(counts.size, 1)
    return np.log((counts - _DISCOUNT + _DISCOUNT * shared) / np.bincount(given, counts)[given])


def _word_logs(source: Corpus, target: Corpus, links: Links, lexicon: Lexicon, side: int) -> Vector:
    """The log probability of each word on one side, given its partners or given none."""
    pairs, codes = (
        np.array([source.codes[links.source], target.codes[links.target]]),
        (source, target)[side].codes,
    )
    probabilities = lexicon.weights(pairs) / lexicon.totals(1 - side)[pairs[1 - side]]
    own = (links.source, links.target)[side]
    partners = np.bincount(own, minlength=codes.size)
    mean = np.bincount(own, probabilities, codes.size) / np.maximum(partners, 1)
    return np.log(np.where(partners > 0, mean, lexicon.unaligned(side)[codes]))


@kernel
def _find_spans(
    source: Integers,
    target: Integers,
    there: Integers,
    back: Integers,
    longest: int,
    spans: Integers,
) -> int:
    """Counts the pairs of spans, and writes each one's starts and lengths if there is room."""
    count = 0
    for s in range(source.size - 1):
        for start in range(source[s], source[s + 1]):
            low, high = 2**62, -1
            for end in range(start, min(start + longest, source[s + 1])):
                low, high = min(low, there[0, end]), max(high, there[1, end])
                closed = 0 <= high < low + longest
                for j in range(low, high + 1 if closed else 0):
                    closed &= back[0, j] >= start and back[1, j] <= end
                # Words without links may join the target's span on either side.
                left = low
                while closed and left >= target[s] and (left == low or back[1, left] < 0):
                    right = high
                    while right < min(left + longest, target[s + 1]) and (
                        right == high or back[1, right] < 0
                    ):
                        if count < len(spans):
                            spans[count, 0], spans[count, 1] = start, end + 1 - start
                            spans[count, 2], spans[count, 3] = left, right + 1 - left
                        count, right = count + 1, right + 1
                    left, closed = left - 1, high - left + 1 < longest
    return count
