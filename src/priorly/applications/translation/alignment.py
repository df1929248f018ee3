"""Word alignment by agreement (Liang, Taskar and Klein, 2006), in both directions at once.

Each word comes from one word of the other sentence, or from none, through a table with a Dirichlet
prior. Its position follows a hidden Markov chain whose moves depend on the length of the jump. The two
directions learn from the links that they agree on.
"""

import math
import unicodedata
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from priorly.applications.translation.text import Corpus, Vocabulary
from priorly.errors import PriorlyError
from priorly.inference.forward_backward import scaled_passes
from priorly.inference.optimise.ascent import ascend
from priorly.io.saving.schema import Record
from priorly.numerics.arrays import Array, Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel
from priorly.numerics.threads import map_threads
from priorly.numerics.vector import exp
from priorly.progress import Progress

LONGEST, MOST_CELLS = 400, 2 * 10**8
# The Dirichlet's weight on each pair of words, and what a pair spelt alike has on top.
PRIOR, _ALIKE = 1e-4, 0.5
_FROM_NONE, _FAR, _DIAGONAL = 0.1, 8, 4.0
_FIRST_STEPS, _TOLERANCE = 4, 0.02
_CHUNK_CELLS, _LEAST_COUNT, _LEAST_LINK = 200_000, 1e-3, 0.01


class Links(NamedTuple):
    """Places in the two corpora's codes, and each link's probability."""

    source: Integers
    target: Integers
    probability: Vector

    def take(self, which: Array) -> "Links":
        return Links(self.source[which], self.target[which], self.probability[which])


class Cells(NamedTuple):
    """A cell for each source word and target word of each sentence pair, as a code into `pairs`."""

    source: Corpus
    target: Corpus
    starts: Integers
    codes: Array
    pairs: Integers  # (2, n_pairs)

    @classmethod
    def of(cls, source: Corpus, target: Corpus) -> "Cells":
        """A pair with a sentence over `LONGEST` gets none."""
        sizes = (
            source.lengths
            * target.lengths
            * (np.maximum(source.lengths, target.lengths) <= LONGEST)
        )
        if sizes.sum() > MOST_CELLS:
            raise PriorlyError(
                f"the sentences hold {sizes.sum():,} pairs of words; the limit is {MOST_CELLS:,}"
            )
        starts, keys = np.append(0, sizes.cumsum()), np.empty(sizes.sum(), np.int64)
        _pair_up(source, target, starts, keys)
        codes, pairs = pd.factorize(keys)
        return cls(
            source,
            target,
            starts,
            codes.astype(np.uint32),
            np.array([pairs >> 32, pairs & 2**32 - 1]),
        )


@dataclass(frozen=True, eq=False)
class Lexicon:
    """Expected counts: of links between `pairs`, of words that come from none, and of jumps."""

    pairs: Integers
    counts: Vector
    unaligned_source: Vector
    unaligned_target: Vector
    jumps: Matrix  # into the source and into the target, from -_FAR or less to _FAR or more

    def totals(self, side: int) -> Vector:
        """The Dirichlet posterior's whole weight for each word of one side."""
        sizes = self.unaligned_source.size, self.unaligned_target.size
        counts = np.bincount(self.pairs[side], self.counts, sizes[side])
        return floats(counts) + PRIOR * sizes[1 - side]

    def weights(self, pairs: Integers) -> Vector:
        """The Dirichlet posterior's weight on any pairs."""
        known = pd.Index(self.pairs[0] << 32 | self.pairs[1]).get_indexer(pairs[0] << 32 | pairs[1])
        return np.append(self.counts, 0.0)[known] + PRIOR

    def unaligned(self, side: int) -> Vector:
        counts = (self.unaligned_source, self.unaligned_target)[side] + 0.01
        return counts / counts.sum()


LEXICON = Record(
    "Lexicon",
    Lexicon,
    {
        "pairs": "2 n",
        "counts": "n",
        "unaligned_source": "s",
        "unaligned_target": "t",
        "jumps": f"2 {2 * _FAR + 1}",
    },
)


class _Tables(NamedTuple):
    """For one direction: a word's probability given each partner and given none, and each jump's
    weight.
    """

    given: Vector
    unaligned: Vector
    jumps: Vector


class _Counts(NamedTuple):
    """For one direction: each word's probability of coming from none, and the count of each jump."""

    unaligned: Vector
    jumps: Vector


def _sweep(
    cells: Cells, lexicon: Lexicon, weights: Vector, chain: bool, links: Array
) -> tuple[Matrix, list[Vector], float]:
    """Fills `links` with the product of the two directions' posteriors.

    Gives the jumps, each side's words that come from none, and the `chain`'s log-likelihood.
    """
    forward, backward = (
        _Tables(
            (1 - _FROM_NONE) * weights / lexicon.totals(side)[cells.pairs[side]],
            _FROM_NONE * lexicon.unaligned(1 - side),
            floats(lexicon.jumps[side] + 1 if chain else []),
        )
        for side in (0, 1)
    )
    unaligned = [np.zeros(side.codes.size) for side in (cells.source, cells.target)]
    cuts = np.searchsorted(cells.starts, np.arange(0, links.size, _CHUNK_CELLS))
    cuts = np.union1d(cuts, cells.starts.size - 1)
    jumps = np.zeros((cuts.size, *lexicon.jumps.shape))

    def work(at: int) -> float:
        there, back = _Counts(unaligned[1], jumps[at, 0]), _Counts(unaligned[0], jumps[at, 1])
        return _agree(cells, cuts[at], cuts[at + 1], forward, backward, there, back, links)

    score = math.fsum(map_threads(work, range(cuts.size - 1)))
    return jumps.sum(axis=0), unaligned, score


def learn_lexicon(
    cells: Cells, words: tuple[Vocabulary, Vocabulary], max_iter: int, progress: Progress
) -> tuple[Lexicon, bool]:
    """EM on the posterior means, first with positions near the diagonal and then with the chain."""
    sizes, links = [len(side.keys) for side in words], np.ones(cells.codes.size, np.float32)
    stems = pd.factorize(np.array([_stem(key) for side in words for key in side.keys], object))[0]
    prior = _ALIKE * (stems[cells.pairs[0]] == stems[sizes[0] + cells.pairs[1]])

    def counted(unaligned: list[Vector], jumps: Matrix) -> Lexicon:
        _add_up(cells.codes, links, counts := prior.copy())
        source = floats(np.bincount(cells.source.codes, unaligned[0], sizes[0]))
        target = floats(np.bincount(cells.target.codes, unaligned[1], sizes[1]))
        return Lexicon(cells.pairs, counts, source, target, jumps)

    def step(lexicon: Lexicon, chain: bool = True) -> tuple[Lexicon, float]:
        jumps, unaligned, score = _sweep(cells, lexicon, lexicon.counts + PRIOR, chain, links)
        return counted(unaligned, jumps if chain else lexicon.jumps), score

    # The start links every pair of words that meet, and favours a step of one word forward.
    steps = np.tile(1000 * 0.5 ** abs(np.arange(-_FAR, _FAR + 1) - 1), (2, 1))
    lexicon = counted([np.ones(side.codes.size) for side in (cells.source, cells.target)], steps)
    for _ in range(_FIRST_STEPS):
        lexicon = step(lexicon, False)[0]
        progress.advance()
    tolerance = _TOLERANCE * (cells.source.codes.size + cells.target.codes.size)
    # Agreement climbs no single objective, so a fall in the likelihood is an end, not a fault.
    lexicon, _, converged, _ = ascend(step, lexicon, tolerance, max_iter, progress, slack=math.inf)
    kept = lexicon.counts > _LEAST_COUNT
    return replace(lexicon, pairs=lexicon.pairs[:, kept], counts=lexicon.counts[kept]), converged


def _stem(key: str) -> str:
    """The first four letters without their accents."""
    letters = [c for c in unicodedata.normalize("NFD", key) if not unicodedata.combining(c)]
    return "".join(letters[:4]) if key.isalpha() else key


def find_links(cells: Cells, lexicon: Lexicon) -> Links:
    """Each link's probability is the geometric mean of the two directions' posteriors."""
    links = np.empty(cells.codes.size, np.float32)
    _sweep(cells, lexicon, lexicon.weights(cells.pairs), True, links)
    at = np.flatnonzero(links > _LEAST_LINK**2)
    sentence = np.searchsorted(cells.starts, at, "right") - 1
    i, j = np.divmod(at - cells.starts[sentence], cells.target.lengths[sentence])
    probabilities = np.sqrt(links[at].clip(max=1), dtype=np.float64)
    return Links(
        cells.source.bounds[sentence] + i, cells.target.bounds[sentence] + j, probabilities
    )


@kernel
def _pair_up(source: Corpus, target: Corpus, starts: Integers, keys: Integers) -> None:
    for s in range(starts.size - 1):
        at = starts[s]
        for i in range(source.bounds[s], source.bounds[s + 1] if starts[s + 1] > at else 0):
            for j in range(target.bounds[s], target.bounds[s + 1]):
                keys[at] = source.codes[i] << 32 | target.codes[j]
                at += 1


@kernel
def _add_up(codes: Array, links: Array, counts: Vector) -> None:
    for at in range(codes.size):
        counts[codes[at]] += links[at]


@kernel(allocates=True, ordered=True)
def _agree(
    cells: Cells,
    first: int,
    stop: int,
    forward: _Tables,
    backward: _Tables,
    ahead: _Counts,
    behind: _Counts,
    links: Array,
) -> float:
    source, target, starts, codes, _ = cells
    total = 0.0
    for s in range(first, stop):
        if starts[s] == starts[s + 1]:
            continue
        a, b = (
            slice(source.bounds[s], source.bounds[s + 1]),
            slice(target.bounds[s], target.bounds[s + 1]),
        )
        m, n = a.stop - a.start, b.stop - b.start
        own, there, back = codes[starts[s] :], np.empty((n, m)), np.empty((m, n))
        total += _explain(
            own, 1, n, target.codes[b], forward, there, ahead.unaligned[b], ahead.jumps
        )
        total += _explain(
            own, n, 1, source.codes[a], backward, back, behind.unaligned[a], behind.jumps
        )
        for i in range(m):
            for j in range(n):
                both = there[j, i] * back[i, j]
                links[starts[s] + i * n + j] = both if both > 1e-20 else 0.0
    return total


@kernel(allocates=True, ordered=True)
def _explain(
    codes: Array,
    word_step: int,
    partner_step: int,
    words: Integers,
    tables: _Tables,
    probabilities: Matrix,
    unaligned: Vector,
    jumps: Vector,
) -> float:
    """Fills in the probability (n_words, n_partners) that each word came from each partner, or from
    none.
    """
    n, m = probabilities.shape
    linked, total = np.empty((n, m)), 0.0
    for j in range(n):
        for i in range(m):
            given = tables.given[codes[j * word_step + i * partner_step]]
            probabilities[j, i] = given + tables.unaligned[words[j]]
            linked[j, i] = given / probabilities[j, i]
    if tables.jumps.size:
        total = _follow(probabilities, tables.jumps, jumps)
    for j in range(n):
        mass = kept = 0.0
        for i in range(m):
            if not tables.jumps.size:
                probabilities[j, i] *= exp(-_DIAGONAL * abs((i + 0.5) / m - (j + 0.5) / n))
            mass += probabilities[j, i]
        for i in range(m):
            probabilities[j, i] *= linked[j, i] / mass
            kept += probabilities[j, i]
        unaligned[j] = max(1 - kept, 0.0)
    return total


@kernel(allocates=True, ordered=True)
def _follow(probabilities: Matrix, weights: Vector, jumps: Vector) -> float:
    """Smooth along the chain. The two longest kinds of jump share their weight among their ends."""
    n, m = probabilities.shape
    transitions, arrivals, counts = np.empty((m + 1, m)), np.empty((m, m)), np.zeros((m, m))
    for row in range(m + 1):
        mass = 0.0
        for k in range(m):
            jump = k - row + 1
            ends = row - _FAR if jump <= -_FAR else m - row + 1 - _FAR if jump >= _FAR else 1
            transitions[row, k] = weights[min(max(jump, -_FAR), _FAR) + _FAR] / ends
            mass += transitions[row, k]
        for k in range(m):
            transitions[row, k] /= mass
            if row:
                arrivals[k, row - 1] = transitions[row, k]
    for k in range(m):
        probabilities[n - 1, k] *= weights[min(m - k, _FAR) + _FAR] / weights[1 + _FAR]
    bounds = np.zeros(2, np.int64)
    bounds[1] = n
    total = scaled_passes(
        probabilities,
        transitions[0],
        transitions[1:],
        arrivals,
        bounds,
        m > 0,
        counts,
        np.empty((1, m)),
    )
    for i in range(m):
        for k in range(m):
            jumps[min(max(k - i, -_FAR), _FAR) + _FAR] += counts[i, k] * transitions[i + 1, k]
    return total
