"""Interpolated Kneser-Ney smoothing, with three discounts at each order.

It is the predictive of a hierarchical Pitman-Yor prior in which each word has one table in a context.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorly.io.saving.schema import Record, require
from priorly.numerics.arrays import Array, Integers, Matrix, Vector, floats, integers
from priorly.numerics.compile.jit import inner, kernel

END = 0
"""The code that ends a sentence, and that stands before its first word."""


class Machine(NamedTuple):
    """The model as kernels take it. A state is the longest known n-gram that has a continuation."""

    starts: Integers  # of each n-gram's continuations
    words: Integers
    shorter: Integers
    states: Integers  # that each n-gram leaves the machine in
    log_probabilities: Vector
    log_backoffs: Vector


@dataclass(frozen=True, eq=False)
class NGrams:
    """The n-grams seen, sorted by context and then word. First come the empty one and every word.

    Each has its `context` (all but its last word), its last word, and the n-gram that is `shorter` by
    its first. `log_backoffs` is the share that it leaves, as a context, to the shorter one.
    """

    n_words: int
    contexts: Integers
    words: Integers
    shorter: Integers
    log_probabilities: Vector
    log_backoffs: Vector

    def __post_init__(self) -> None:
        later, single = np.arange(1, self.words.size), slice(1, self.n_words + 1)
        columns = self.contexts, self.words, self.shorter, self.log_probabilities, self.log_backoffs
        require({np.shape(x) for x in columns} == {(self.words.size,)}, "the n-grams are ragged")
        require(0 < self.n_words < self.words.size, "the n-grams lack some words")
        require((self.shorter[1:] < later).all(), "the n-grams back off in a circle")
        require((self.contexts[1:] < later).all(), "an n-gram precedes its context")
        require((np.diff(self.contexts) >= 0).all(), "the n-grams are out of order")
        require(not self.contexts[single].any(), "a single word has a context")

    @classmethod
    def learn(cls, tokens: Integers, bounds: Integers, n_words: int, order: int) -> "NGrams":
        """`tokens` are codes from 1 below `n_words`, and `bounds` cut them into sentences."""
        text, depth = _framed(tokens, bounds)
        ending = text + 1  # the n-gram of the present order that ends at each place
        levels = [(np.zeros(n_words, np.int64), np.arange(n_words), np.zeros(n_words, np.int64))]
        seen, opens = [np.bincount(text[depth > 0], minlength=n_words)], [np.zeros(n_words, bool)]
        size = n_words + 1
        for length in range(2, order + 1):
            at = np.flatnonzero(depth >= length - 1)
            keys, first, codes, counts = np.unique(
                ending[at - 1] * n_words + text[at], True, True, True
            )
            levels.append((*np.divmod(keys, n_words), ending[at[first]]))
            seen.append(counts)
            opens.append(depth[at[first]] == length - 1)
            ending[at], size = size + codes, size + keys.size
        contexts, words, shorter = (
            np.concatenate([[0], *part]) for part in zip(*levels, strict=True)
        )
        # Below the top order a word counts once for each word that came before its context.
        variety = np.bincount(shorter[n_words + 1 :], minlength=size)
        probabilities, rests, start = np.full(size, 1 / n_words), np.ones(size), 1
        for length, (raw, opening) in enumerate(zip(seen, opens, strict=True), 1):
            own = slice(start, start := start + raw.size)
            counts = np.where(opening | (length == order), raw, variety[own])
            taken = _discounts(counts)[np.minimum(counts, 3)]
            totals = np.bincount(contexts[own], counts, size)
            np.divide(np.bincount(contexts[own], taken, size), totals, out=rests, where=totals > 0)
            kept = (counts - taken) / np.maximum(totals[contexts[own]], 1)
            probabilities[own] = kept + rests[contexts[own]] * probabilities[shorter[own]]
        return cls(n_words, contexts, words, shorter, np.log(probabilities), np.log(rests))

    @functools.cached_property
    def machine(self) -> Machine:
        starts = 1 + np.searchsorted(self.contexts[1:], np.arange(self.words.size + 1))
        states, leaf = np.arange(self.words.size), np.diff(starts) == 0
        states[leaf] = self.shorter[leaf]
        while leaf[states].any():
            states = states[states]
        words, shorter = integers(self.words), integers(self.shorter)
        return Machine(
            starts,
            words,
            shorter,
            states,
            floats(self.log_probabilities),
            floats(self.log_backoffs),
        )

    def following(self) -> Matrix:
        """The log probability of each column's word after each row's, with no longer context."""
        single = slice(1, self.n_words + 1)
        logs = self.log_backoffs[single, None] + self.log_probabilities[single]
        pairs = (self.contexts > 0) & (self.contexts <= self.n_words)
        logs[self.contexts[pairs] - 1, self.words[pairs]] = self.log_probabilities[pairs]
        return logs

    def log_prob(self, tokens: Array, bounds: Integers) -> Vector:
        """The log probability of each word in turn, with one more entry for each sentence's end."""
        if ((tokens <= END) | (tokens >= self.n_words)).any():
            raise IndexError("a word's code is outside the vocabulary")
        text, depth = _framed(tokens, bounds)
        _score(self.machine, text, logs := np.empty(text.size))
        return logs[depth > 0]


NGRAMS = Record(
    "NGrams",
    NGrams,
    {
        "n_words": "",
        "contexts": "n < n",
        "words": "n < n",
        "shorter": "n < n",
        "log_probabilities": "n",
        "log_backoffs": "n",
    },
)


def _framed(tokens: Array, bounds: Integers) -> tuple[Integers, Integers]:
    """The tokens with `END` on both sides of each sentence, and each place's distance from the
    opening one.
    """
    text = np.insert(integers(tokens), np.repeat(bounds, 2)[1:-1], END)
    openings = bounds[:-1] + 2 * np.arange(bounds.size - 1)
    return text, np.arange(text.size) - np.repeat(openings, np.diff(bounds) + 2)


def _discounts(counts: Integers) -> Vector:
    """The discounts for counts of 0, 1, 2 and more, by Chen and Goodman's estimate from the counts
    of counts.
    """
    n = np.bincount(np.minimum(counts, 5), minlength=6)[1:5] + np.array([4.0, 2.0, 1.3, 1.0])
    steps = np.arange(1, 4)
    found = steps - (steps + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1]
    return np.append(0.0, np.clip(found, 0.1, steps - 0.05))


@inner
def advance(machine: Machine, state: int, word: int) -> tuple[float, int]:
    """The log probability of the next word, and the state after it."""
    total = 0.0
    while state > 0:
        low, high = machine.starts[state], machine.starts[state + 1]
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if machine.words[middle] <= word else (low, middle)
        if low < high and machine.words[low] == word:
            return total + machine.log_probabilities[low], machine.states[low]
        total += machine.log_backoffs[state]
        state = machine.shorter[state]
    return total + machine.log_probabilities[word + 1], machine.states[word + 1]


@kernel
def _score(machine: Machine, text: Integers, logs: Vector) -> None:
    state = 0
    for at in range(text.size):
        logs[at], state = advance(machine, state, text[at])
        state = machine.states[END + 1] if text[at] == END else state
