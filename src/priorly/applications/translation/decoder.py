"""From a sentence to its best translations, under the channel, the language model and their weights."""

import heapq
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from priorly.applications.translation import beam
from priorly.applications.translation.phrases import SCORES, Phrases
from priorly.applications.translation.text import UNKNOWN
from priorly.errors import PriorlyError, unknown
from priorly.models.ngrams.model import NGrams
from priorly.numerics.arrays import Integers

WEIGHTS = {
    "channel": 1.0,
    "direct": 1.0,
    "channel_words": 0.15,
    "direct_words": 0.3,
    "language": 1.0,
    "jump": 0.7,
    "word": 1.5,
    "phrase": 0.0,
}
"""Powers of the probabilities, the cost of each word jumped over, and bonuses for each made."""
_COPY = -8.0
_PATHS_PER_TRANSLATION = 50

Words = tuple[int | str, ...]


def check_weights(given: Mapping[str, Any] | None) -> dict[str, float]:
    for name, value in dict(given or {}).items():
        if name not in WEIGHTS:
            raise unknown("weight", name, WEIGHTS)
        if not (isinstance(value, int | float) and abs(value) <= 100):
            raise PriorlyError(f"the weight of {name} must be a number within ±100, not {value!r}")
    return WEIGHTS | dict(given or {})


class Decoder(NamedTuple):
    phrases: Phrases
    language: NGrams
    weights: dict[str, float]
    width: int
    reach: int

    def translate(self, codes: Integers, spellings: list[str], count: int) -> dict[Words, float]:
        """Up to `count` different translations, best first, each with the score of its best path."""
        options, starts = self._options(codes)
        found: dict[Words, float] = {}
        for score, path in itertools.islice(
            self._paths(options, codes.size), count * _PATHS_PER_TRANSLATION
        ):
            words = (
                spellings[starts[option]] if word == UNKNOWN else word
                for option in path
                for word in options.words[option].tolist()
                if word
            )
            found.setdefault(tuple(words), score)
            if len(found) == count:
                break
        return found

    def _options(self, codes: Integers) -> tuple[beam.Options, Integers]:
        """With each one's start. A word with no pair of its own is copied."""
        starts, lengths, rows = self.phrases.matches(codes)
        copied, longest = (
            np.setdiff1d(np.arange(codes.size), starts[lengths == 1]),
            self.phrases.targets.shape[1],
        )
        words = np.vstack(
            [
                self.phrases.targets[rows],
                np.tile(UNKNOWN * (np.arange(longest) == 0), (copied.size, 1)),
            ]
        ).astype(np.int64, order="C")
        scores = np.append(
            self.phrases.scores[rows] @ [float(self.weights[name]) for name in SCORES],
            np.full(copied.size, _COPY),
        )
        scores += self.weights["word"] * (words > 0).sum(axis=1) + self.weights["phrase"]
        beam.read_alone(self.language.machine, words, alone := np.empty(len(words)))
        future_scores = scores + self.weights["language"] * alone
        spans = np.append(starts * longest + lengths - 1, copied * longest)
        order = np.lexsort((-future_scores, spans))
        bounds = np.searchsorted(spans[order], np.arange(codes.size * longest + 1))
        options = beam.Options(bounds, words[order], scores[order], future_scores[order])
        return options, spans[order] // longest

    def _paths(self, options: beam.Options, length: int) -> Iterator[tuple[float, tuple[int, ...]]]:
        """Best first, grown from the end: each node's own best score tells exactly what is to come."""
        settings = beam.Settings(
            self.width, self.reach, float(self.weights["language"]), float(self.weights["jump"])
        )
        arcs, scores, best = beam.search(self.language.machine, options, length, settings)
        arcs, scores = arcs[order := np.argsort(arcs[:, beam.NODE], kind="stable")], scores[order]
        into = np.searchsorted(arcs[:, beam.NODE], np.arange(best.size + 1))
        waiting: list[tuple[float, int, int, tuple[int, ...]]] = [
            (0.0, best.size - 1, into[-2], ())
        ]
        while waiting:
            loss, node, arc, path = heapq.heappop(waiting)
            if node == 0:
                yield best[-1] - loss, path
                continue
            if arc + 1 < into[node + 1]:
                heapq.heappush(waiting, (loss + scores[arc] - scores[arc + 1], node, arc + 1, path))
            parent = arcs[arc, beam.PARENT]
            heapq.heappush(waiting, (loss, parent, into[parent], (arcs[arc, beam.OPTION], *path)))
