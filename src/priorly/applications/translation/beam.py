"""The beam search: a lattice of partial translations, grouped by how many source words they cover."""

import math
from typing import NamedTuple

import numpy as np

from priorly.models.ngrams.model import END, Machine, advance
from priorly.numerics.arrays import Array, Integers, Matrix, Vector
from priorly.numerics.compile.jit import inner, kernel

# A partial translation: the first word it lacks, a bit for each later word that it has, where its last
# phrase ended, and the language model's state. Then, for an arc, the node and option that made it.
_GAP, _MASK, _END, _STATE, PARENT, OPTION, NODE = range(7)
_ARCS_PER_NODE = 3
# In nats: how much better a phrase may read in its context than alone.
_OPTIMISM = 2.0


class Options(NamedTuple):
    """The ways to translate spans, sorted by start, then length, then falling `future_scores`."""

    starts: (
        Integers  # into the options, for each start times the longest length plus each length - 1
    )
    words: Integers  # (n_options, longest), padded with zeros
    scores: Vector
    future_scores: Vector  # with the language model's score of the phrase alone


class Settings(NamedTuple):
    beam: int
    reach: int
    fluency: float
    jump: float


class Lattice(NamedTuple):
    """Arcs, each with the best score of a path that ends in it. Node 0 is the start."""

    arcs: Integers
    scores: Vector
    node_scores: Vector


class _Stacks(NamedTuple):
    """A ring of heaps of arcs, each with its least promising on top."""

    sizes: Integers
    heaps: Integers
    arcs: Array
    scores: Matrix
    priorities: Matrix


def search(machine: Machine, options: Options, length: int, settings: Settings) -> Lattice:
    """The last node ends every whole translation."""
    ring, room = options.words.shape[1] + 1, _ARCS_PER_NODE * settings.beam
    whole = np.zeros(ring, np.int64), np.zeros((ring, room), np.int64)
    stacks = _Stacks(*whole, np.empty((ring, room, NODE), np.int64), *np.empty((2, ring, room)))
    nodes, future = (
        np.zeros((length * settings.beam + 1, PARENT), np.int64),
        np.empty((length + 1, settings.reach + 2)),
    )
    lattice = Lattice(
        np.empty((length * room, NODE + 1), np.int64), np.empty(length * room), np.zeros(len(nodes))
    )
    n_arcs, n_nodes = _search(machine, options, settings, stacks, future, nodes, lattice)
    return Lattice(lattice.arcs[:n_arcs], lattice.scores[:n_arcs], lattice.node_scores[:n_nodes])


@inner
def _read(machine: Machine, state: int, words: Integers) -> tuple[float, int]:
    total = 0.0
    for at in range(words.size):
        if words[at] == END:
            break
        score, state = advance(machine, state, words[at])
        total += score
    return total, state


@kernel(ordered=True)
def read_alone(machine: Machine, phrases: Integers, scores: Vector) -> None:
    for at in range(len(phrases)):
        scores[at] = _read(machine, 0, phrases[at])[0]


@inner
def _look_ahead(options: Options, future: Matrix) -> None:
    """The best outlook for each span, by start and length; the last column runs to the end."""
    length, longest, last = len(future) - 1, options.words.shape[1], future.shape[1] - 1
    for start in range(length, -1, -1):
        for span in range(last + 1):
            size = length - start if span == last else min(span, length - start)
            best = -math.inf if size else 0.0
            for own in range(1, min(size, longest) + 1):
                first = options.starts[start * longest + own - 1]
                if first < options.starts[start * longest + own]:
                    rest = future[start + own, last if span == last else span - own]
                    best = max(best, options.future_scores[first] + rest)
            future[start, span] = best


@inner
def _future_score(future: Matrix, gap: int, mask: int) -> float:
    total = 0.0
    while mask:
        size = 0
        while not mask & 1:
            mask, size = mask >> 1, size + 1
        total += future[gap, size]
        gap, mask = gap + size + 1, mask >> 1
    return total + future[gap, future.shape[1] - 1]


@inner
def _sink(heap: Integers, priorities: Vector, size: int, slot: int) -> None:
    """Put a slot on top of a heap, and let it fall to its place."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and priorities[heap[child + 1]] < priorities[heap[child]]
        if not priorities[heap[child]] < priorities[slot]:
            break
        heap[at], at = heap[child], child
    heap[at] = slot


@inner
def _admit(stacks: _Stacks, ring: int, priority: float) -> int:
    """The slot for a new arc, which in a full heap is that of the worst."""
    heap, priorities, at = stacks.heaps[ring], stacks.priorities[ring], stacks.sizes[ring]
    slot = heap[0] if at == heap.size else at
    priorities[slot] = priority
    if at == heap.size:
        _sink(heap, priorities, at, slot)
        return slot
    stacks.sizes[ring] += 1
    while at and priorities[heap[(at - 1) >> 1]] > priority:
        heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
    heap[at] = slot
    return slot


@inner
def _bar(stacks: _Stacks, ring: int) -> float:
    full = stacks.sizes[ring] == stacks.heaps.shape[1]
    return stacks.priorities[ring, stacks.heaps[ring, 0]] if full else -math.inf


@inner
def _extend(
    machine: Machine,
    options: Options,
    settings: Settings,
    stacks: _Stacks,
    future: Matrix,
    node: Integers,
    name: int,
    score: float,
    covered: int,
) -> None:
    """No phrase may end more than `reach` words past a gap that it leaves behind."""
    length, longest, first = len(future) - 1, options.words.shape[1], node[_GAP]
    for start in range(first, min(first + max(settings.reach, 1), length)):
        taken = node[_MASK]
        for end in range(start + 1, min(start + longest, length) + 1):
            if taken >> (end - 1 - first) & 1 or (start > first and end - first > settings.reach):
                break
            taken |= 1 << (end - 1 - first)
            gap, mask, span = first, taken, start * longest + end - start - 1
            while mask & 1:
                gap, mask = gap + 1, mask >> 1
            before = score - settings.jump * abs(start - node[_END])
            ahead = _future_score(future, gap, mask) - settings.jump * (
                end - gap if mask and end > gap else 0
            )
            ring = (covered + end - start) % stacks.sizes.size
            for option in range(options.starts[span], options.starts[span + 1]):
                if before + options.future_scores[option] + ahead + _OPTIMISM < _bar(stacks, ring):
                    break
                fluency, state = _read(machine, node[_STATE], options.words[option])
                place = end
                if gap == length:
                    fluency, state, place = (
                        fluency + advance(machine, state, END)[0],
                        0,
                        0,
                    )
                after = before + options.scores[option] + settings.fluency * fluency
                if after + ahead > _bar(stacks, ring):
                    slot = _admit(stacks, ring, after + ahead)
                    arc, stacks.scores[ring, slot] = stacks.arcs[ring, slot], after
                    arc[_GAP], arc[_MASK], arc[_END], arc[_STATE] = gap, mask, place, state
                    arc[PARENT], arc[OPTION] = name, option


@kernel(ordered=True)
def _search(
    machine: Machine,
    options: Options,
    settings: Settings,
    stacks: _Stacks,
    future: Matrix,
    nodes: Integers,
    lattice: Lattice,
) -> tuple[int, int]:
    _look_ahead(options, future)
    nodes[0, _STATE] = machine.states[END + 1]
    n_arcs, first, n_nodes = 0, 0, 1
    for covered in range(len(future) - 1):
        for name in range(first, n_nodes):
            score = lattice.node_scores[name]
            _extend(machine, options, settings, stacks, future, nodes[name], name, score, covered)
        ring, first = (covered + 1) % stacks.sizes.size, n_nodes
        heap, size = stacks.heaps[ring], stacks.sizes[ring]
        for last in range(size - 1, 0, -1):
            slot, heap[last] = heap[last], heap[0]
            _sink(heap, stacks.priorities[ring], last, slot)
        # From the best down. Arcs that the future cannot tell apart meet in one node.
        for slot in heap[:size]:
            arc, name = stacks.arcs[ring, slot], first
            while name < n_nodes and not _same(nodes[name], arc):
                name += 1
            if name == first + settings.beam:
                continue
            if name == n_nodes:
                for k in range(PARENT):
                    nodes[name, k] = arc[k]
                lattice.node_scores[name], n_nodes = stacks.scores[ring, slot], n_nodes + 1
            for k in range(NODE):
                lattice.arcs[n_arcs, k] = arc[k]
            lattice.arcs[n_arcs, NODE], lattice.scores[n_arcs] = name, stacks.scores[ring, slot]
            n_arcs += 1
        stacks.sizes[ring] = 0
    return n_arcs, n_nodes


@inner
def _same(a: Integers, b: Integers) -> bool:
    return (
        a[_STATE] == b[_STATE]
        and a[_MASK] == b[_MASK]
        and a[_END] == b[_END]
        and a[_GAP] == b[_GAP]
    )
