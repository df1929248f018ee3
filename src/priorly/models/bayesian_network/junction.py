"""The junction tree: a clique for each variable, made of it and its neighbours when it is eliminated.

A tree serves any evidence. Without the observed variables its cliques still form a junction tree.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from priorly.numerics.arrays import Array, Integers, Matrix, Vector
from priorly.numerics.compile.jit import inner, kernel

FREE, ABSENT = -1, -2
# A clique's entry, and its share of the messages and of the index that is built for it.
BYTES_AN_ENTRY = 16
_WIDEST = 60


class Lists(NamedTuple):
    starts: Integers
    items: Integers

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> "Lists":
        starts = np.cumsum([0, *map(len, lists)], dtype=np.int64)
        return cls(starts, np.fromiter(chain.from_iterable(lists), np.int64))


class Tree(NamedTuple):
    """`later` lists each clique's other variables, in the order of elimination."""

    order: Integers
    later: Lists
    entries: float


class Beliefs(NamedTuple):
    """For each row of evidence. `factors` are laid out as the values are, and summed over the rows."""

    log_probability: Vector
    marginals: Matrix
    factors: Vector
    best: Integers


def plan(sizes: Integers, scopes: Lists, status: Integers) -> Tree:
    """An elimination order by weighted min-fill, for the FREE variables.

    A factor with an ABSENT variable is left out.
    """
    order, starts, items, entries = _eliminate(sizes, *scopes, status)
    return Tree(order, Lists(starts, items), entries)


def propagate(
    tree: Tree,
    sizes: Integers,
    scopes: Lists,
    values: Vector,
    rows: Array,
    weights: Vector | None = None,
    marginals: bool = False,
    maximise: bool = False,
) -> Beliefs:
    """Sum-product message passing on the tree, for each row of evidence.

    `rows` hold a state, FREE or ABSENT for each variable. The factors' marginals need `weights`.
    """
    found = Beliefs(
        np.zeros(len(rows)),
        np.zeros((len(rows) * marginals, sizes.sum())),
        np.zeros(values.size * (weights is not None)),
        np.array(rows, np.int64, order="C"),
    )
    weights = np.empty(0) if weights is None else weights
    given = tree.order, *tree.later, sizes, *scopes, values, weights, maximise
    _propagate(*given, found.log_probability, found.marginals, found.factors, found.best)
    return found


@inner
def _fill_in(at: int, linked: Array, alive: Array, sizes: Integers, near: Integers) -> float:
    """The weight of the links that eliminating a variable would add, with ties going by size."""
    count = 0
    for other in range(sizes.size):
        if linked[at, other] and alive[other]:
            near[count] = other
            count += 1
    if count > _WIDEST:
        return 1e30 * count
    fill, size = 0.0, 1.0 * sizes[at]
    for i in range(count):
        size *= sizes[near[i]]
        for j in range(i):
            if not linked[near[i], near[j]]:
                fill += sizes[near[i]] * sizes[near[j]]
    return fill + 1e-3 * math.log(size)


@kernel(allocates=True)
def _eliminate(sizes: Integers, starts: Integers, scopes: Integers, status: Integers) -> Any:
    n, count, entries = sizes.size, 0, 0.0
    linked, alive, scores = np.zeros((n, n), np.uint8), np.zeros(n, np.uint8), np.zeros(n)
    near, spare, order = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64)
    later_starts, later = np.zeros(n + 1, np.int64), np.zeros(n * _WIDEST, np.int64)
    for f in range(starts.size - 1):
        present = True
        for i in range(starts[f], starts[f + 1]):
            present = present and status[scopes[i]] != ABSENT
        for i in range(starts[f], starts[f + 1] if present else 0):
            for j in range(starts[f], i):
                linked[scopes[i], scopes[j]] = linked[scopes[j], scopes[i]] = 1
    for at in range(n):
        alive[at] = status[at] == FREE
        count += status[at] == FREE
    for at in range(n):
        scores[at] = _fill_in(at, linked, alive, sizes, near) if alive[at] else math.inf
    for rank in range(count):
        best = 0
        for at in range(n):
            best = at if scores[at] < scores[best] else best
        if scores[best] >= 1e30:
            return order[:0], later_starts, later, math.inf
        order[rank], alive[best], scores[best] = best, 0, math.inf
        degree, size = 0, 1.0 * sizes[best]
        for at in range(n):
            if linked[best, at] and alive[at]:
                near[degree] = at
                degree += 1
                size *= sizes[at]
        entries += size
        for i in range(degree):
            for j in range(i):
                a, b = near[i], near[j]
                if not linked[a, b]:
                    linked[a, b] = linked[b, a] = 1
                    for at in range(n):
                        scores[at] -= (linked[a, at] & linked[b, at]) * sizes[a] * sizes[b]
        for i in range(degree):
            scores[near[i]] = _fill_in(near[i], linked, alive, sizes, spare)
    used = 0
    for rank in range(count):
        for after in range(rank + 1, count):
            if linked[order[rank], order[after]]:
                later[used] = order[after]
                used += 1
        later_starts[rank + 1] = used
    return order[:count], later_starts, later[:used], entries


@inner
def _locate(scope: Integers, others: Integers, own: int, work: Any) -> tuple[int, int]:
    """Index a table over `scope` by the states of a clique's `others`.

    Gives the offset that the evidence adds, and the stride of the clique's `own` variable.
    """
    row, sizes, strides, index = work
    stride, offset = 1, 0
    for i in range(scope.size - 1, -1, -1):
        offset += stride * max(row[scope[i]], 0)
        strides[scope[i]] = stride
        stride *= sizes[scope[i]]
    index[0], length = 0, 1
    for i in range(others.size - 1, -1, -1):
        if row[others[i]] == FREE:
            for state in range(1, sizes[others[i]]):
                shift, copy = state * strides[others[i]], index[state * length :]
                for s in range(length):
                    copy[s] = index[s] + shift
            length *= sizes[others[i]]
    stride = strides[own]
    for at in scope:
        strides[at] = 0
    return offset, stride


@inner
def _multiply(clique: Vector, width: int, table: Vector, stride: int, index: Array) -> float:
    """Gives the log of any scale that was taken out to keep clear of underflow."""
    total = 0.0
    for state in range(clique.size // width):
        part, source = clique[state * width :], table[state * stride :]
        for s in range(width):
            part[s] *= source[index[s]]
            total += part[s]
    if total == 0 or 1e-20 < total < 1e20:
        return 0.0
    for s in range(clique.size):
        clique[s] /= total
    return math.log(total)


@inner
def _add(clique: Vector, width: int, table: Vector, stride: int, index: Array, by: float) -> None:
    for state in range(clique.size // width):
        part, target = clique[state * width :], table[state * stride :]
        for s in range(width):
            target[index[s]] += by * part[s]


@kernel(allocates=True)
def _propagate(
    order: Integers,
    later_starts: Integers,
    later: Integers,
    sizes: Integers,
    starts: Integers,
    scopes: Integers,
    values: Vector,
    weights: Vector,
    maximise: bool,
    log_probability: Vector,
    marginals: Matrix,
    beliefs: Vector,
    rows: Integers,
) -> None:
    n, count, factors = sizes.size, order.size, starts.size - 1
    ranks, strides, firsts = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64)
    places, homes = np.zeros(factors + 1, np.int64), np.zeros(factors, np.int64)
    ends, widths = np.zeros(count + 1, np.int64), np.zeros(count, np.int64)
    free, free_starts = np.zeros(later.size, np.int64), np.zeros(count + 1, np.int64)
    for r in range(count):
        ranks[order[r]] = r
    for at in range(1, n):
        firsts[at] = firsts[at - 1] + sizes[at - 1]
    for number in range(len(rows)):
        row, widest, used, log_total = rows[number], 1, 0, 0.0
        for r in range(count):
            widths[r] = row[order[r]] == FREE
            for i in range(later_starts[r], later_starts[r + 1]):
                if widths[r] and row[later[i]] == FREE:
                    widths[r] *= sizes[later[i]]
                    free[used] = later[i]
                    used += 1
            free_starts[r + 1], widest = used, max(widest, widths[r])
            ends[r + 1] = ends[r] + widths[r] * sizes[order[r]]
        cliques, message = np.ones(ends[count]), np.zeros(widest)
        index = np.zeros(widest, np.uint32)
        work = (row, sizes, strides, index)
        for f in range(factors):
            scope, r, length, offset = scopes[starts[f] : starts[f + 1]], count, 1, 0
            for at in scope:
                r = -1 if row[at] == ABSENT else min(r, ranks[at]) if row[at] == FREE else r
                length, offset = length * sizes[at], offset * sizes[at] + row[at]
            homes[f], places[f + 1] = r, places[f] + length
            if r == count:
                log_total += np.log(values[places[f] + offset])
                if beliefs.size:
                    beliefs[places[f] + offset] += weights[number]
            elif r >= 0:
                others = free[free_starts[r] : free_starts[r + 1]]
                offset, stride = _locate(scope, others, order[r], work)
                clique, table = cliques[ends[r] : ends[r + 1]], values[places[f] + offset :]
                log_total += _multiply(clique, widths[r], table, stride, index)
        # Upward, each clique is left as its variable's conditional given the others.
        for r in range(count):
            width, scope = widths[r], free[free_starts[r] : free_starts[r + 1]]
            for s in range(width):
                total = 0.0
                for i in range(ends[r] + s, ends[r + 1], width):
                    total = max(total, cliques[i]) if maximise else total + cliques[i]
                message[s] = total
                for i in range(ends[r] + s, ends[r + 1] if total > 0 else 0, width):
                    cliques[i] /= total
            if scope.size:
                up = ranks[scope[0]]
                others = free[free_starts[up] : free_starts[up + 1]]
                _, stride = _locate(scope, others, scope[0], work)
                clique = cliques[ends[up] : ends[up + 1]]
                log_total += _multiply(clique, widths[up], message, stride, index)
            elif width:
                log_total += np.log(message[0])
        log_probability[number] = log_total
        for r in range(count - 1 if maximise or marginals.size or beliefs.size else -1, -1, -1):
            width, scope, own = widths[r], free[free_starts[r] : free_starts[r + 1]], order[r]
            clique = cliques[ends[r] : ends[r + 1]]
            if maximise and width:
                s = best = 0
                for at in scope:
                    s = s * sizes[at] + row[at]
                for state in range(sizes[own]):
                    best = state if clique[state * width + s] > clique[best * width + s] else best
                row[own] = best
            elif width:
                for s in range(width):
                    message[s] = scope.size == 0
                if scope.size:
                    up = ranks[scope[0]]
                    others = free[free_starts[up] : free_starts[up + 1]]
                    _, stride = _locate(scope, others, scope[0], work)
                    _add(cliques[ends[up] : ends[up + 1]], widths[up], message, stride, index, 1.0)
                for state in range(sizes[own]):
                    part, total = clique[state * width :], 0.0
                    for s in range(width):
                        part[s] *= message[s]
                        total += part[s]
                    if marginals.size:
                        marginals[number, firsts[own] + state] = total
        for f in range(factors if beliefs.size else 0):
            r = homes[f]
            if 0 <= r < count:
                others = free[free_starts[r] : free_starts[r + 1]]
                offset, stride = _locate(scopes[starts[f] : starts[f + 1]], others, order[r], work)
                clique, table = cliques[ends[r] : ends[r + 1]], beliefs[places[f] + offset :]
                _add(clique, widths[r], table, stride, index, weights[number])
