"""The words' chains joined into one, with pauses between them.

The states are a pause, and then for each word its own states and a pause that remembers the word.
"""

from typing import NamedTuple

import numpy as np

from priorly.inference.forward_backward import best_path, forward_backward
from priorly.models.ngrams.model import NGrams
from priorly.numerics.arrays import Array, Integers, Matrix, Vector

_PAUSE_GOES_ON, _PAUSE_BEGINS = 0.9, 0.3
_NEVER = -1e6


class DecodedWord(NamedTuple):
    """A word, its first and last rows, and its probability over them."""

    word: int
    first: int
    last: int
    probability: float


class WordNetwork(NamedTuple):
    first: Vector
    transitions: Matrix
    last: Vector  # the probability that the recording ends after each state
    n_words: int

    @classmethod
    def join(cls, stays: Matrix, follows: Matrix) -> "WordNetwork":
        """`stays` is (n_words, n_states). `follows` has the probability of each column's word after
        each row's, with row and column 0 for the recording's two ends.
        """
        n_words, n_states = stays.shape
        pauses = np.arange(n_words + 1) * (n_states + 1)
        states = pauses[:-1, None] + 1 + np.arange(n_states)
        transitions, last = np.zeros((pauses[-1] + 1,) * 2), np.zeros(pauses[-1] + 1)
        transitions[states, states], transitions[states, states + 1] = stays, 1 - stays
        transitions[states[:, -1], pauses[1:]] *= _PAUSE_BEGINS
        transitions[pauses, pauses] = _PAUSE_GOES_ON
        leaving = (1 - stays[:, -1:]) * (1 - _PAUSE_BEGINS) * follows[1:]
        for rows, onward in (states[:, -1], leaving), (pauses, (1 - _PAUSE_GOES_ON) * follows):
            transitions[np.ix_(rows, states[:, 0])], last[rows] = onward[:, 1:], onward[:, 0]
        first = np.zeros(last.size)
        first[0], first[states[:, 0]] = _PAUSE_BEGINS, (1 - _PAUSE_BEGINS) * follows[0, 1:]
        return cls(first, transitions, last, n_words)

    def _ended(self, logs: Matrix) -> tuple[Matrix, Vector, Matrix, Integers]:
        logs = logs.copy()
        with np.errstate(divide="ignore"):
            logs[-1] += np.log(self.last)
        return logs, self.first, self.transitions, np.array([0, len(logs)])

    def _by_word(self, probabilities: Array) -> Array:
        return probabilities[..., 1:].reshape(*probabilities.shape[:-1], self.n_words, -1)

    def last_word(self, logs: Matrix) -> Vector:
        """The posterior of the word that the recording ends with."""
        probabilities = forward_backward(*self._ended(logs), smooth=False).probabilities[-1]
        return self._by_word(probabilities).sum(axis=1)

    def decode(
        self, logs: Matrix, breaks: Integers, temperature_factor: float
    ) -> list[DecodedWord]:
        """The words of the likeliest path that pauses before each of the rows in `breaks`.

        Their probabilities count the evidence `temperature_factor` times.
        """
        width = (self.first.size - 1) // self.n_words
        pause = np.where(np.arange(self.first.size) % width, _NEVER, 0.0)
        rows = np.insert(np.arange(len(logs)), breaks, -1)
        logs = np.insert(logs, breaks, pause, axis=0)
        path, probabilities = (
            best_path(*self._ended(logs)),
            forward_backward(*self._ended(temperature_factor * logs))[0],
        )
        probabilities = self._by_word(probabilities)[:, :, :-1].sum(axis=2)
        changes = np.flatnonzero(np.diff(path, prepend=-1, append=-1))
        starts = changes[:-1][path[changes[:-1]] % width == 1]
        stops = changes[1:][path[changes[1:] - 1] % width == width - 1]
        return [
            DecodedWord(
                word := path[a] // width, rows[a], rows[b - 1], probabilities[a:b, word].mean()
            )
            for a, b in zip(starts, stops, strict=True)
        ]


def one_word(n_words: int) -> Matrix:
    follows = np.zeros((n_words + 1, n_words + 1))
    follows[0, 1:], follows[1:, 0] = 1 / n_words, 1.0
    return follows


def word_pairs(sentences: list[list[int]], n_words: int) -> Matrix:
    """Each word's probability after each other, from a bigram model of sentences of codes from 1;
    with none, all words are alike.
    """
    bounds = np.cumsum([0, *map(len, sentences)])
    tokens = np.array([code for sentence in sentences for code in sentence], np.int64)
    model = NGrams.learn(tokens, bounds, n_words + 1, 2)
    follows = np.exp(model.following())
    follows[0, 0] = 0.0
    return follows / follows.sum(axis=1, keepdims=True)
