"""Queries to a network: exact by junction tree if that fits in memory, or else by likelihood
weighting.
"""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from priorly.errors import CheckWarning, PriorlyError
from priorly.inference.results import LEAST_ESS
from priorly.models.bayesian_network import junction
from priorly.models.bayesian_network.junction import ABSENT, FREE, Beliefs, Lists, Tree
from priorly.models.bayesian_network.network import Network, find, pick
from priorly.numerics.arrays import Array, Integers, Vector
from priorly.numerics.random import generator
from priorly.progress import notice

EXACT, SAMPLED = "junction tree", "likelihood weighting"
_DRAWS, _KEPT_TREES = 100_000, 256
# Past this many entries, it pays to look for smaller trees.
_LARGE = 2e6


class Given(NamedTuple):
    hard: dict[int, int]
    soft: dict[int, Vector]

    @classmethod
    def read(cls, network: Network, given: Any) -> "Given":
        if not isinstance(given := {} if given is None else given, Mapping):
            raise PriorlyError(f"given must map variables to states, not be {given!r}")
        found = cls({}, {})
        for name, value in given.items():
            at = find("variable", name, network.names)
            kind, states = f"state of {network.names[at]}", network.states[at]
            if at in found.hard or at in found.soft:
                raise PriorlyError(f"{name!r} is given twice")
            if isinstance(value, Mapping):
                found.soft[at] = np.zeros(len(states))
                for state, likelihood in value.items():
                    if not (isinstance(likelihood, int | float) and 0 <= likelihood < math.inf):
                        raise PriorlyError(f"a likelihood of {name!r} is {likelihood!r}")
                    found.soft[at][find(kind, state, states)] = likelihood
            else:
                found.hard[at] = find(kind, value, states)
        return found


class Answer(NamedTuple):
    """A table for each set of variables. `std_error` is the largest among their entries."""

    tables: list[Array]
    log_probability: float
    method: str = EXACT
    std_error: float = 0.0


class QueryEngine:
    """Keeps the trees that it has planned. `limit` is in GB."""

    def __init__(self, network: Network, limit: float, seed: int) -> None:
        self.network, self.limit, self._seed = network, limit, seed
        self.scopes = Lists.of(network.families)
        self._trees: dict[Any, tuple[Tree, Lists]] = {}

    def _status(self, given: Given, wanted: Iterable[int]) -> Integers:
        """What is no ancestor of the question or of the evidence sums to one, and is left out."""
        status = np.full(len(self.network.names), ABSENT, np.int64)
        status[list(self.network.ancestors([*wanted, *given.hard, *given.soft]))] = FREE
        status[list(given.hard)] = list(given.hard.values())
        return status

    def _plan(self, status: Integers, extra: Sequence[Sequence[int]] = ()) -> tuple[Tree, Lists]:
        key = np.minimum(status, 0).tobytes(), tuple(map(tuple, extra))
        if (found := self._trees.get(key)) is None:
            if len(self._trees) >= _KEPT_TREES:
                self._trees.clear()
            scopes = Lists.of([*self.network.families, *extra]) if extra else self.scopes
            found = self._trees[key] = junction.plan(self.network.sizes, scopes, status), scopes
        return found

    def _fits(self, tree: Tree) -> bool:
        return tree.entries <= min(self.limit * 1e9 / junction.BYTES_AN_ENTRY, 2**32)

    def _too_large(self, tree: Tree) -> str:
        needed = tree.entries * junction.BYTES_AN_ENTRY / 1e9
        return f"an exact answer needs {needed:.2g} GB, and memory_limit is {self.limit:g}"

    def _tree(self, given: Given, status: Integers, joint: Sequence[int] = ()) -> Any:
        return self._plan(status, [[at] for at in given.soft] + [joint] * bool(joint))

    def _run(
        self, given: Given, status: Integers, joint: Sequence[int] = (), **options: Any
    ) -> Beliefs:
        network, (tree, scopes) = self.network, self._tree(given, status, joint)
        if not self._fits(tree):
            raise PriorlyError(self._too_large(tree))
        ones = np.ones(math.prod(network.sizes[list(joint)]) * bool(joint))
        values = np.concatenate([network.values, *given.soft.values(), ones])
        return junction.propagate(tree, network.sizes, scopes, values, status[None], **options)

    def _possible(self, found: Beliefs, given: Given) -> float:
        if not found.log_probability[0] > -math.inf:
            told = self.network.condition(list(given.hard), given.hard.values())[3:]
            raise PriorlyError(f"the evidence is impossible: it has probability 0 ({told})")
        return float(found.log_probability[0])

    def log_probability(self, given: Given) -> float:
        status = self._status(given, ())
        if not self._fits(tree := self._tree(given, status)[0]):
            return self._sampled(given, [], tree).log_probability
        return float(self._run(given, status).log_probability[0])

    def joint(self, given: Given, wanted: list[int]) -> Answer:
        shape, status = self.network.sizes[wanted].tolist(), self._status(given, wanted)
        if math.prod(shape) > 1e7:
            raise PriorlyError("the answer would have over ten million rows; ask about less")
        if not self._fits(tree := self._tree(given, status, wanted)[0]):
            return self._sampled(given, [wanted], tree)
        found = self._run(given, status, wanted, weights=np.ones(1))
        table = found.factors[-math.prod(shape) :].reshape(shape)
        return Answer([table], self._possible(found, given))

    def marginals(self, given: Given) -> Answer:
        network, everything = self.network, range(len(self.network.names))
        parts = [self._status(given, everything)]
        whole = self._tree(given, parts[0])[0]
        if whole.entries > _LARGE or not self._fits(whole):
            # Each leaf needs only its own ancestors, which may make far smaller trees.
            leaves = set(everything).difference(*network.parents)
            apart = [self._status(given, [leaf]) for leaf in sorted(leaves)]
            trees = [self._tree(given, status)[0] for status in apart]
            cheaper = sum(tree.entries for tree in trees) < whole.entries or not self._fits(whole)
            if cheaper and all(map(self._fits, trees)):
                parts = apart
            elif not self._fits(whole):
                return self._sampled(given, [[at] for at in everything], whole)
        flat, ends = np.zeros(network.sizes.sum()), network.sizes.cumsum().tolist()
        for status in parts:
            found = self._run(given, status, marginals=True)
            log_probability = self._possible(found, given)
            np.maximum(flat, found.marginals[0], out=flat)
        tables = [flat[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        for at, state in given.hard.items():
            tables[at][state] = 1.0
        return Answer(tables, log_probability)

    def explain(self, given: Given) -> Integers:
        found = self._run(given, self._status(given, self.network.order), maximise=True)
        self._possible(found, given)
        return found.best[0]

    def rows(self, codes: Array, values: Vector | None = None, **options: Any) -> Beliefs:
        """Many rows of evidence on one tree."""
        tree, scopes = self._plan(np.minimum(codes.min(axis=0, initial=0), 0).astype(np.int64))
        if not self._fits(tree):
            raise PriorlyError(f"to sum over the missing values, {self._too_large(tree)}")
        values = self.network.values if values is None else values
        return junction.propagate(tree, self.network.sizes, scopes, values, codes, **options)

    def draw(self, given: Given, count: int, rng: np.random.Generator) -> Array:
        """Exact draws (n_variables, count): the evidence's ancestors in turn, then the rest."""
        if not (given.hard or given.soft):
            return self.network.simulate(count, {}, rng)[0]
        network, status = self.network, self._status(given, ())
        self._possible(self._run(given, status), given)
        tree, scopes = self._tree(given, status)
        values = np.concatenate([network.values, *given.soft.values()])
        rows, ends = np.tile(status, (count, 1)), network.sizes.cumsum()
        for at in network.order:
            if status[at] == FREE:
                distinct, back = np.unique(rows, axis=0, return_inverse=True)
                found = junction.propagate(
                    tree, network.sizes, scopes, values, distinct, None, True
                )
                probabilities = found.marginals[
                    back.ravel(), ends[at] - network.sizes[at] : ends[at]
                ]
                rows[:, at] = pick(probabilities, count, rng)
        for at in network.order:
            if status[at] == ABSENT:
                rows[:, at] = pick(
                    network.probabilities[at][tuple(rows.T[network.parents[at]])], count, rng
                )
        return rows.T

    def _sampled(self, given: Given, groups: list[list[int]], tree: Tree) -> Answer:
        codes, logs = self.network.simulate(_DRAWS, given.hard, generator(self._seed))
        with np.errstate(divide="ignore"):
            logs = sum((np.log(soft)[codes[at]] for at, soft in given.soft.items()), logs)
        if logs.max() == -math.inf:
            raise PriorlyError(f"{self._too_large(tree)}; and no draw agreed with the evidence")
        log_total = np.logaddexp.reduce(logs)
        weights, tables = np.exp(logs - log_total), []
        effective, error = 1 / (weights @ weights), 0.0
        for group in groups:
            shape = tuple(self.network.sizes[group])
            cells = np.ravel_multi_index(tuple(codes[group]), shape)
            p, squares = (np.bincount(cells, w, math.prod(shape)) for w in (weights, weights**2))
            error = max(error, float((squares * (1 - 2 * p) + p * p / effective).max()))
            tables.append(p.reshape(shape))
        error = math.sqrt(error if groups else max(1 / effective - 1 / _DRAWS, 0))
        notice(f"{self._too_large(tree)}: sampled, with a standard error up to {error:.2g}")
        if effective < LEAST_ESS:
            advice = f"only {effective:.0f} draws count, so the answer is rough: raise memory_limit"
            warnings.warn(advice, CheckWarning, stacklevel=4)
        return Answer(tables, float(log_total) - math.log(_DRAWS), SAMPLED, error)
