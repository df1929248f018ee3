"""Topics by zero-order collapsed variational Bayes (Asuncion, Welling, Smyth and Teh, 2009).

Each distinct word of a document has responsibilities: a distribution over its topic. The priors
maximise the probability of topics drawn from those, by Minka's fixed point.
"""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from priorly.inference.optimise.ascent import AscentResult, ascend
from priorly.io.streaming.partitions import Partitions
from priorly.numerics.arrays import Array, Integers, Matrix, Vector
from priorly.numerics.compile.jit import kernel
from priorly.numerics.special import special
from priorly.numerics.threads import map_threads, slices
from priorly.progress import Progress

_SINGLE = np.float32
_LEAST_PRIOR = 1e-5
_SWEEPS_A_STEP, _FIRST_SWEEPS, _FOLDING_SWEEPS = 5, 15, 40
_FIXED_POINT_STEPS = 5
_MOST_SPARED = 3
_TOLERANCE = 2e-3  # in nats a token, over one step
_LEAST_SHARE = 0.05  # of an average topic's tokens


@kernel
def _sweep(
    starts: Integers,
    words: Integers,
    times: Array,
    responsibilities: Array,
    documents: Array,
    topics: Array,
    inverse: Array,
    alpha: Array,
    beta: Any,
    learning: Any,
    fresh: Array,
    weights: Array,
) -> float:
    """Update responsibilities and documents in place, and add the topics' new counts to `fresh`.

    `learning` is 1 if `topics` hold these very tokens, and else 0.
    Gives the log probability of each token given the rest, summed.
    """
    size, zero, score = alpha.size, _SINGLE(0), 0.0
    for d in range(starts.size - 1):
        document, others = documents[d], -1.0
        for k in range(size):
            others += document[k] + alpha[k]
        for i in range(starts[d], starts[d + 1]):
            belief, topic, out, x = responsibilities[i], topics[words[i]], fresh[words[i]], times[i]
            own, total = min(x, _SINGLE(1)), zero
            for k in range(size):
                used = max(document[k] - own * belief[k], zero) + alpha[k]
                said = max(topic[k] - learning * own * belief[k], zero) + beta
                weights[k] = used * said * inverse[k]
            # A loop of its own: beside the stores, its rounding would depend on arrays' addresses.
            for k in range(size):
                total += weights[k]
            share = _SINGLE(1) / total
            for k in range(size):
                new = weights[k] * share
                document[k] += x * (new - belief[k])
                out[k] += x * new
                belief[k] = new
            score += x * math.log(total / (others + 1.0 - own))
    return score


@kernel
def _merging_entropy(responsibilities: Array, times: Array, pairs: Integers, out: Vector) -> None:
    """The entropy that the responsibilities lose if each pair of topics becomes one."""
    for i in range(times.size):
        for p in range(out.size):
            a, b = responsibilities[i, pairs[p, 0]], responsibilities[i, pairs[p, 1]]
            if min(a, b) > 1e-4:
                out[p] -= times[i] * (a * math.log(a / (a + b)) + b * math.log(b / (a + b)))


@kernel
def _draw_topics(responsibilities: Array, entries: Integers, levels: Vector, out: Integers) -> None:
    for t in range(out.size):
        k, left = 0, levels[t] - responsibilities[entries[t], 0]
        while left > 0 and k + 1 < responsibilities.shape[1]:
            k += 1
            left -= responsibilities[entries[t], k]
        out[t] = k


class Corpus:
    """Documents with their responsibilities. `base` (n_words, n_topics) holds the counts of earlier
    ones.
    """

    def __init__(self, counts: Any, base: Array, alpha: Vector, beta: float) -> None:
        self.starts, self.words = counts.indptr.astype(np.int64), counts.indices.astype(np.int64)
        self.times, self.lengths = counts.data.astype(_SINGLE), counts.sum(axis=1)
        self.base, self.alpha, self.beta = np.ascontiguousarray(base, _SINGLE), alpha, beta
        # By size alone, so that the number of threads cannot change the result.
        pieces = 1 if counts.nnz < 20_000 else 2 if counts.nnz < 10**6 else 8
        cuts = np.searchsorted(self.starts, np.arange(pieces) * counts.nnz // pieces).tolist()
        self.shards = list(zip(cuts, [*cuts[1:], counts.shape[0]], strict=True))

    def assign(self, responsibilities: Array) -> None:
        responsibilities /= responsibilities.sum(axis=1, keepdims=True)
        self.responsibilities, entries = (
            np.ascontiguousarray(responsibilities),
            np.arange(self.words.size),
        )
        shape = self.lengths.size, entries.size
        by_document = sparse.csr_array((self.times, entries, self.starts), shape)
        by_word = sparse.csr_array((self.times, (self.words, entries)), (len(self.base), shape[1]))
        self.documents = by_document @ self.responsibilities
        self.topics = self.base + by_word @ self.responsibilities

    def _pass(self, first: int, last: int, topics: Array, inverse: Array, learning: int) -> Any:
        size = self.alpha.size
        fresh = np.zeros(topics.shape, _SINGLE)
        score = _sweep(
            self.starts[first : last + 1], self.words, self.times, self.responsibilities,
            self.documents[first:last], topics, inverse, self.alpha.astype(_SINGLE),
            _SINGLE(self.beta), _SINGLE(learning), fresh, np.empty(size + 32, _SINGLE),
        )  # fmt: skip
        return score, fresh

    def sweep(self) -> float:
        """Gives the mean log probability of a token given the rest."""
        sizes = self.topics.sum(axis=0).astype(float)
        inverse = (1 / (sizes + len(self.topics) * self.beta)).astype(_SINGLE)
        found = list(map_threads(lambda x: self._pass(*x, self.topics, inverse, 1), self.shards))
        scores, counts = zip(*found, strict=True)
        self.topics = sum(counts, self.base)
        return float(sum(scores) / self.lengths.sum())

    def share_inflation(self) -> Vector:
        """How many tokens tell as much of each topic's share as one independent token would.

        A document's tokens share its topics, and are only as informative as they are clear.
        """
        total, tokens = self.alpha.sum(), self.lengths.sum()
        shares = (self.documents.sum(axis=0, dtype=float) + self.alpha) / (tokens + total)
        residuals = self.documents - np.outer(self.lengths, shares)
        seen = np.square(residuals).sum(axis=0) + shares * (1 - shares) + 1e-12
        whole = shares * (1 - shares) * (self.lengths @ (self.lengths + total)) / (total + 1)
        variances = seen * np.maximum(whole / seen, 1.0) ** 2
        return np.maximum(variances / (tokens * shares * (1 - shares) + 1e-12), 1.0)

    def _draw(self, rng: np.random.Generator) -> tuple[Array, Array, float]:
        """One draw: each topic's tokens by document and by word, and its log probability."""
        size = self.alpha.size
        repeats = self.times.astype(np.int64)
        entries = np.repeat(np.arange(self.times.size), repeats)
        drawn = np.empty_like(entries)
        _draw_topics(self.responsibilities, entries, rng.random(entries.size), drawn)
        owners = np.repeat(np.arange(self.lengths.size), np.diff(self.starts))
        used, said = (
            np.bincount(drawn * n + at[entries], minlength=size * n).reshape(size, n)
            for at, n in ((owners, self.lengths.size), (self.words, len(self.base)))
        )
        return (
            used,
            said,
            float(np.log(self.responsibilities[entries, drawn] + 1e-30).sum(dtype=float)),
        )

    def learn_priors(self, rng: np.random.Generator) -> None:
        used, said, _ = self._draw(rng)
        by_document, by_word = _histogram(used), np.bincount(said.ravel())
        sizes, words, psi = said.sum(axis=1), said.shape[1], special.digamma
        for _ in range(_FIXED_POINT_STEPS):
            alpha, beta, total = self.alpha[:, None], self.beta, self.alpha.sum()
            gradient = (by_document[1] * (psi(by_document[0] + alpha) - psi(alpha))).sum(axis=1)
            factor = gradient / (psi(self.lengths + total) - psi(total)).sum()
            self.alpha = (self.alpha * factor).clip(_LEAST_PRIOR, 100)
            values = np.flatnonzero(by_word)
            gradient = by_word[values] @ (psi(values + beta) - psi(beta))
            push = words * (psi(sizes + words * beta) - psi(words * beta)).sum()
            self.beta = float(np.clip(beta * gradient / (push or 1.0), _LEAST_PRIOR, 100))

    def shrink(self, rng: np.random.Generator) -> bool:
        """Merge topics where that raises the bound on the evidence, and drop the unused."""
        alpha, sizes = self.alpha.copy(), self.documents.sum(axis=0)
        for a, b in self._mergers(rng) if alpha.size > 1 else ():
            self.responsibilities[:, a] += self.responsibilities[:, b]
            alpha[a], sizes[a], sizes[b] = alpha[a] + alpha[b], sizes[a] + sizes[b], 0
        kept = np.flatnonzero(sizes > _LEAST_SHARE * sizes.sum() / np.count_nonzero(sizes))
        if kept.size == alpha.size:
            return False
        self.alpha = alpha
        self._keep(kept)
        return True

    def _keep(self, topics: Integers) -> None:
        self.alpha, self.base = self.alpha[topics], self.base.take(topics, axis=1)
        responsibilities = self.responsibilities.take(topics, axis=1)
        responsibilities += _SINGLE(1e-9)
        self.assign(responsibilities)

    def _log_joint(self, used: Array, said: Array, alpha: Vector) -> Vector:
        beta = np.full(alpha.size, self.beta)
        totals = _log_rising(said.sum(axis=1, keepdims=True), beta * said.shape[1])
        return _log_rising(used, alpha) + _log_rising(said, beta) - totals

    def _bound(self, rng: np.random.Generator) -> float:
        """An estimate of the lower bound on the evidence, from draws."""
        lengths = _log_rising(self.lengths[None], self.alpha.sum(keepdims=True))[0]
        draws = [self._draw(rng) for _ in range(2)]
        found = [self._log_joint(u, s, self.alpha).sum() - own for u, s, own in draws]
        return float(np.mean(found) - lengths)

    def prune(self, rng: np.random.Generator, progress: Progress) -> bool:
        """Do without the smallest topics for as long as that raises the bound."""
        before, bound = self.alpha.size, self._bound(rng)
        batch, spared = before // 6, 0
        while spared < min(_MOST_SPARED, self.alpha.size - 1):
            batch = max(min(batch, self.alpha.size // 6), 1)
            order, trial = np.argsort(self.documents.sum(axis=0)), copy.copy(self)
            trial._keep(np.sort(np.delete(order, slice(spared, spared + batch))))
            for sweep in range(2 * _SWEEPS_A_STEP):
                if sweep == _SWEEPS_A_STEP:
                    trial.learn_priors(rng)
                trial.sweep()
            progress.advance()
            if (reached := trial._bound(rng)) > bound:
                vars(self).update(vars(trial))
                bound = reached
            else:
                batch, spared = batch // 3, spared + (batch == 1)
        return self.alpha.size < before

    def _mergers(self, rng: np.random.Generator) -> list[tuple[int, int]]:
        size = self.alpha.size
        # A topic's candidates are the nearest to it in documents, and the nearest in words.
        candidates = set()
        for counts in (self.documents, self.topics):
            roots = np.sqrt(counts.clip(0) / (counts.sum(axis=0) + 1e-9), dtype=float)
            nearest = (roots.T @ roots - 2 * np.eye(size)).argmax(axis=1)
            candidates |= {(min(a, b), max(a, b)) for a, b in enumerate(nearest.tolist())}
        pairs = np.array(sorted(candidates))
        entropy, (a, b) = np.zeros(len(pairs)), pairs.T
        _merging_entropy(self.responsibilities, self.times, pairs, entropy)

        # The expected log joint is estimated from one draw of every token's topic.
        used, said, _ = self._draw(rng)

        apart = self._log_joint(used, said, self.alpha)
        joined = self._log_joint(
            used[a] + used[b], said[a] + said[b], self.alpha[a] + self.alpha[b]
        )
        gains = joined - apart[a] - apart[b] - entropy
        chosen: list[tuple[int, int]] = []
        for at in np.argsort(-gains)[: (gains > 0).sum()]:
            if not any(a[at] in pair or b[at] in pair for pair in chosen):
                chosen.append((a[at], b[at]))
        return chosen

    def converge(
        self, rng: np.random.Generator, max_iter: int, learn_priors: bool, sizing: bool
    ) -> bool:
        """Whether it converged within about `max_iter` sweeps."""
        left = max_iter

        def step(state: None) -> tuple[None, float]:
            if learn_priors:
                self.learn_priors(rng)
            return None, [self.sweep() for _ in range(_SWEEPS_A_STEP)][-1]

        with Progress("Finding topics") as progress:
            for _ in range(min(_FIRST_SWEEPS, left)):
                self.sweep()
            left -= _FIRST_SWEEPS
            while left >= _SWEEPS_A_STEP:
                most = left // _SWEEPS_A_STEP
                found = ascend(step, None, _TOLERANCE, most, progress, slack=1.0)
                left -= found.iterations * _SWEEPS_A_STEP
                if not (sizing and found.converged):
                    return found.converged
                if not self.shrink(rng) and not self.prune(rng, progress):
                    return True
        return False


def _histogram(counts: Array) -> tuple[Array, Array]:
    """The distinct counts, and how often each row has each of them."""
    values = np.flatnonzero(np.bincount(counts.ravel()))
    return values, np.array([np.bincount(row, minlength=values[-1] + 1)[values] for row in counts])


def _log_rising(counts: Array, prior: Vector) -> Vector:
    rows, columns = np.nonzero(counts)
    terms = special.gammaln(counts[rows, columns] + prior[rows]) - special.gammaln(prior)[rows]
    return np.bincount(rows, terms, prior.size).astype(float)


def _folded(
    counts: Any, topics: Array, alpha: Vector, beta: float, sweeps: int
) -> Iterator[tuple[Array, Integers, Array, float]]:
    """For some documents at a time, under topics that stay as they are: their expected tokens in
    each topic, the words that they use, those words' expected counts, and their log probability."""
    topics = np.ascontiguousarray(topics, _SINGLE)
    inverse = (1 / (topics.sum(axis=0, dtype=float) + len(topics) * beta)).astype(_SINGLE)

    def work(rows: slice) -> tuple[Array, Integers, Array, float]:
        used = np.unique(counts[rows].indices)
        part = Corpus(counts[rows][:, used], topics[used], alpha, beta)
        part.assign(np.ones((part.words.size, alpha.size), _SINGLE))
        for _ in range(sweeps):
            score, fresh = part._pass(0, part.lengths.size, part.base, inverse, 0)
        return part.documents.clip(0), used, fresh, score

    with Progress("Reading documents") as progress:
        yield from map_threads(work, slices(counts.shape[0], 256), progress)


def fold_in(counts: Any, topics: Array, alpha: Vector, beta: float) -> Matrix:
    """Each document's expected tokens in each of the topics."""
    found = _folded(counts, topics, alpha, beta, _FOLDING_SWEEPS)
    return np.vstack([np.empty((0, alpha.size)), *(documents for documents, *_ in found)])


def refine(
    parts: Partitions, topics: Array, alpha: Vector, beta: float, max_iter: int
) -> AscentResult[Array]:
    """Topics from all the documents, whose counts `parts` give. No responsibility outlives its pass."""

    def step(current: Array) -> tuple[Array, float]:
        def expect(counts: Any) -> tuple[Array, float, float]:
            total, score = np.zeros(current.shape, _SINGLE), 0.0
            for _, used, fresh, own in _folded(counts, current, alpha, beta, _FIRST_SWEEPS):
                total[used] += fresh
                score += own
            return total, score, float(counts.sum())

        following, score, tokens = parts.reduce(expect, "Refining topics", current.sum(axis=0))
        return following, score / tokens

    return ascend(step, topics, _TOLERANCE, max_iter, slack=1.0)
