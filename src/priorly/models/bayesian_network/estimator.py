"""`BayesianNetwork`: built, read or learned."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.base import POSITIVE
from priorly.errors import PriorlyError, unknown
from priorly.inference.approximate.missing_information import tempered
from priorly.inference.optimise.ascent import judge_ascent
from priorly.inference.results import Diagnostics, Evidence
from priorly.io.formats.bif import read_bif, write_bif
from priorly.io.saving.schema import OPTIONAL, Record, SavedState
from priorly.io.tables.columns import as_frame
from priorly.models.base import Estimator, check_count, check_weights, digest_rows
from priorly.models.bayesian_network import learning
from priorly.models.bayesian_network.missing_information import missing_counts
from priorly.models.bayesian_network.network import Network, find, listed, parents_first
from priorly.models.bayesian_network.queries import Answer, Given, QueryEngine
from priorly.models.lazy import in_memory
from priorly.numerics.arrays import Array, Vector, floats
from priorly.numerics.random import generator
from priorly.numerics.special import special
from priorly.protocols import InputColumns
from priorly.report.tables import describe, summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MOST_STATES = 200


class BayesianNetwork(Estimator):
    """A network of discrete variables. Make one with `from_tables`, `read` or `fit`.

    Args:
        structure: Each variable's parents, as a dict. By default the evidence chooses them.
        states: By column, its states, where the table may not show them all.
        concentration: How many rows the prior on each table is worth.
        max_parents: The most that the search gives a variable.
        memory_limit: In GB. A query that would need more is answered by sampling.
        max_iter: A cap on the steps that fill missing values.
        random_state: The seed.

    Examples:
        >>> rain = {"states": ["no", "yes"], "table": [0.8, 0.2]}
        >>> wet = {"states": ["no", "yes"], "parents": ["rain"], "table": [[0.9, 0.1], [0.1, 0.9]]}
        >>> network = pr.BayesianNetwork.from_tables({"rain": rain, "wet": wet})
        >>> round(network.probability({"rain": "yes"}, given={"wet": "yes"}), 3)
        0.692
    """

    counts_: list[Array] | None
    missing_counts_: list[Array]
    entropy_: float
    n_rows_: int
    data_digest_: str

    network_: Network
    seed_: int
    engine_: QueryEngine | None = None

    def __init__(
        self,
        structure: dict[str, Any] | None = None,
        states: dict[str, Any] | None = None,
        concentration: float = 1.0,
        max_parents: int = 4,
        memory_limit: float = 1.5,
        max_iter: int = 1000,
        random_state: Any = None,
    ) -> None:
        self.structure = structure
        self.states = states
        self.concentration = concentration
        self.max_parents = max_parents
        self.memory_limit = memory_limit
        self.max_iter = max_iter
        self.random_state = random_state

    @classmethod
    def from_tables(cls, variables: Mapping[str, Mapping[str, Any]], **arguments: Any) -> Self:
        """Make a network from each variable's `states`, `parents` and `table`, whose last axis is
        its own.

        Args:
            variables: By name, a dict of each variable's `states`, `parents` and `table`.
            arguments: For the constructor.

        Returns:
            The network.
        """
        model, verdict = cls(**arguments), Diagnostics(True, "given tables")
        state = {"network_": Network.of(variables), "counts_": None, "seed_": model._seed()}
        return model._accept(verdict, **state)

    @classmethod
    def read(cls, path: str | os.PathLike[str], **arguments: Any) -> Self:
        """Read a network from a BIF file.

        Args:
            path: The file.
            arguments: For the constructor.

        Returns:
            The network.
        """
        return cls.from_tables(read_bif(path), **arguments)

    def _seed(self) -> int:
        return int(generator(self.random_state).integers(2**63))

    @in_memory
    def fit(self, table: Any, sample_weight: Any = None) -> Self:
        """Learn the tables under a BDeu prior, and the graph by tabu search unless it is given.

        Args:
            table: The rows, as a table.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, fitted.
        """
        frame, prior = _frame(table), float(POSITIVE.check(self.concentration, "concentration"))
        names = list(frame.columns)
        parents_first(names, [])
        declared = {find("column", k, names): v for k, v in _dict(self.states, "states").items()}
        states = [list(declared.get(at, ())) or _states(frame[n]) for at, n in enumerate(names)]
        codes, weights = _distinct(_encode(frame, names, states), sample_weight)
        sizes = np.array([len(own) for own in states])
        if self.structure is None:
            most = check_count(self.max_parents, "max_parents", 0)
            parents = learning.search(codes, weights, sizes, prior, most)
        else:
            parents = [[] for _ in names]
            for child, own in _dict(self.structure, "structure").items():
                parents[find("column", child, names)] = [
                    find("column", p, names) for p in listed(own)
                ]
        none = [
            learning.count(codes[:0], weights[:0], sizes, [*own, at])
            for at, own in enumerate(parents)
        ]
        network = Network(names, states, parents, learning.means(none, prior))
        state: dict[str, Any] = {"entropy_": 0.0, "n_rows_": len(frame), "seed_": self._seed()}
        state |= {"data_digest_": "", "missing_counts_": [0.0] * len(names)}
        return self._learn(network, none, codes, weights, state)

    @in_memory
    def partial_fit(self, table: Any, sample_weight: Any = None) -> Self:
        """Add rows to the tables' counts. The graph stays. Exact unless rows have missing values.

        Args:
            table: The rows, as a table.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(table, sample_weight)
        codes, before = self._codes(table), self._counts()
        state = {
            name: getattr(self, name)
            for name in ("entropy_", "missing_counts_", "seed_", "data_digest_")
        }
        state["n_rows_"] = self.n_rows_ + len(codes)
        return self._learn(self.network_, before, *_distinct(codes, sample_weight), state)

    def _learn(
        self, network: Network, before: list[Array], codes: Array, weights: Vector, state: Any
    ) -> Self:
        engine = QueryEngine(network, float(POSITIVE.check(self.memory_limit, "memory_limit")), 0)
        most = check_count(self.max_iter, "max_iter")
        found = learning.complete(engine, codes, weights, before, self.concentration, most)
        counts, entropy = found.state
        state["entropy_"] += entropy
        state["data_digest_"] = state["data_digest_"][:32] + digest_rows(codes, weights)
        incomplete = found.iterations or state["entropy_"]
        verdict = judge_ascent("EM over the gaps" if incomplete else "exact", found.converged)
        masses = [table + self.concentration / table.size for table in counts]
        lost = zip(
            state["missing_counts_"], missing_counts(engine, codes, weights, masses), strict=True
        )
        state["missing_counts_"] = [old + new for old, new in lost]
        network = replace(network, tables=learning.means(counts, self.concentration))
        return self._accept(verdict, network_=network, counts_=counts, **state)

    def _counts(self) -> list[Array]:
        self._require_fit()
        if self.counts_ is None:
            raise PriorlyError("this network's tables were given, not learned: call fit")
        return self.counts_

    def _masses(self) -> list[Array]:
        """The Dirichlet posterior's masses in each table, after Louis's correction for missing
        values.
        """
        tables = [table + self.concentration / table.size for table in self._counts()]
        return [
            tempered(table, 1 / (1 - lost / table.sum(axis=-1, keepdims=True)))
            for table, lost in zip(tables, self.missing_counts_, strict=True)
        ]

    def _codes(self, table: Any, hidden: str | None = None) -> Array:
        network, frame = self._engine.network, _frame(table)
        frame = frame if hidden is None else frame.assign(**{hidden: None})
        return _encode(frame, network.names, network.states)

    @in_memory
    def score_samples(self, table: Any) -> Vector:
        """The log probability of each row's known values.

        Args:
            table: The rows, as a table.

        Returns:
            One number for each row.
        """
        return self._engine.rows(self._codes(table)).log_probability

    @in_memory
    def predict_proba(self, table: Any, column: str) -> pd.DataFrame:
        """The distribution of one variable in each row, given the row's other known values.

        Args:
            table: The rows, as a table.
            column: The column's name.

        Returns:
            A row of probabilities for each row.
        """
        (at,), network = self._places([column]), self.network_
        found = self._engine.rows(self._codes(table, network.names[at]), marginals=True)
        for row in np.flatnonzero(~np.isfinite(found.log_probability))[:1]:
            raise PriorlyError(f"row {row + 1} is impossible: it has probability 0")
        probabilities = found.marginals[:, network.sizes[:at].sum() :][:, : network.sizes[at]]
        return pd.DataFrame(probabilities, as_frame(table).index, network.indexes[at])

    @in_memory
    def predict(self, table: Any, column: str) -> pd.Series:
        """The likeliest state of one variable in each row.

        Args:
            table: The rows, as a table.
            column: The column's name.

        Returns:
            One entry for each row.
        """
        return self.predict_proba(table, column).idxmax(axis=1).rename(column)

    def evidence(self) -> Evidence:
        """The log probability of the rows given the graph. With missing values it is a lower bound.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        value = sum(learning.log_evidence(table, self.concentration) for table in self._counts())
        exact = self.diagnostics_.method == "exact"
        method = "exact" if exact else "Cheeseman-Stutz bound"
        return Evidence(value + self.entropy_, 0.0, method, not exact)

    @property
    def posterior_(self) -> dict[str, Any]:
        """For each variable with several states, a Dirichlet for each row of its table."""
        pairs = zip(self._masses(), self.network_.names, strict=True)
        return {name: dist.Dirichlet(table) for table, name in pairs if table.shape[-1] > 1}

    def summary(self) -> pd.DataFrame:
        """The posterior of every entry of every table."""
        net = self._engine.network
        names = [
            f"P({name}={net.states[at][cell[-1]]}{net.condition(net.parents[at], cell[:-1])})"
            for at, name in enumerate(net.names)
            for cell in np.ndindex(net.tables[at].shape)
        ]
        if self.counts_ is None:
            return summary_table(names, np.outer(net.values, [1, 0, 1, 1, 1]))
        masses = self._masses()
        own = np.concatenate([table.ravel() for table in masses])
        rest = np.concatenate([(t.sum(axis=-1, keepdims=True) - t).ravel() for t in masses])
        return summary_table(names, describe(dist.Beta(own, np.maximum(rest, 1e-12))))

    def heading(self) -> list[str]:
        arcs = sum(map(len, self.network_.parents))
        source = "" if self.counts_ is None else f", learned from {self.n_rows_:,} rows"
        return [self._call(), f"{len(self.network_.names):,} variables and {arcs:,} arcs{source}"]

    def input_columns(self, learning: bool) -> InputColumns:
        names = self.network_.names
        return InputColumns(names, (), dict(zip(names, self.network_.states, strict=True)))

    def row_problems(self, frame: Any) -> Array:
        problems, network = super().row_problems(frame), self.network_
        for name, states in zip(network.names, network.states, strict=True):
            codes, labels = pd.factorize(frame[name] if name in frame else np.empty(0))
            for code, label in enumerate(labels):
                try:
                    find(f"state of {name}", label, states)
                except PriorlyError as error:
                    problems[codes == code] = str(error)
        return problems

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        return {"log_probability": self.score_samples(frame)}

    def update_from_table(self, frame: Any, weights: str | None) -> None:
        self.partial_fit(frame, None if weights is None else frame[weights])

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "network_": "",
                "counts_": "",
                "seed_": "",
                "data_digest_": OPTIONAL,
                "entropy_": OPTIONAL,
                "missing_counts_": OPTIONAL,
                "n_rows_": OPTIONAL,
            },
            [Record("Network", Network, {"names": "", "states": "", "parents": "", "tables": ""})],
            transient=["engine_"],
        )

    @property
    def _engine(self) -> QueryEngine:
        self._require_fit()
        if self.engine_ is None or self.engine_.limit != self.memory_limit:
            limit = float(POSITIVE.check(self.memory_limit, "memory_limit"))
            self.engine_ = QueryEngine(self.network_, limit, self.seed_)
        return self.engine_

    def _places(self, names: Any) -> list[int]:
        return [find("variable", name, self._engine.network.names) for name in listed(names)]

    def _given(self, given: Any) -> Given:
        return Given.read(self._engine.network, given)

    @property
    def variables_(self) -> dict[str, dict[str, Any]]:
        """Each variable's `states`, `parents` and `table`, as `from_tables` takes them."""
        net = self._engine.network
        return {
            name: {"states": [*states], "parents": [net.names[p] for p in own], "table": +table}
            for name, states, own, table in zip(
                net.names, net.states, net.parents, net.tables, strict=True
            )
        }

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the network as BIF. Of a learned one this keeps the mean tables; `save` keeps the
        posterior.

        Args:
            path: The file.
        """
        write_bif(self.variables_, path)

    def query(self, variables: Any, given: Any = None) -> pd.Series:
        """The joint distribution of some variables. `attrs` has the `method` and `std_error`.

        Args:
            variables: One or more names.
            given: The observed variables, as a dict of their states.
        """
        wanted = self._places(variables)
        if not wanted or len(set(wanted)) < len(wanted):
            raise PriorlyError("a query needs one or more variables, each named once")
        found = self._engine.joint(self._given(given), wanted)
        axes = [self.network_.indexes[at] for at in wanted]
        index = pd.MultiIndex.from_product(axes) if len(axes) > 1 else axes[0]
        return _series(found.tables[0].ravel(), index, found)

    def marginals(self, given: Any = None) -> dict[str, pd.Series]:
        """The distribution of every variable.

        Args:
            given: The observed variables, as a dict of their states.
        """
        found = self._engine.marginals(self._given(given))
        parts = zip(self.network_.names, found.tables, self.network_.indexes, strict=True)
        return {name: _series(table, index, found) for name, table, index in parts}

    def log_probability(self, given: Any) -> float:
        """The log probability of the observations in `given`.

        Args:
            given: The observed variables, as a dict of their states.
        """
        return self._engine.log_probability(self._given(given))

    def probability(self, statement: Any, given: Any = None) -> float:
        """The probability of the states in a dict, such as `{"rain": "yes"}`.

        Args:
            statement: The states, by variable.
            given: The observed variables, as a dict of their states.

        Returns:
            A number from 0 to 1.
        """
        event, known = self._given(statement), self._given(given)
        if event.soft and (given or event.soft.keys() & known.soft.keys()):
            raise PriorlyError("soft evidence belongs in given")
        base = self._engine.joint(known, [0]).log_probability if given else 0.0
        if any(known.hard.get(at, state) != state for at, state in event.hard.items()):
            return 0.0
        both = Given(known.hard | event.hard, known.soft | event.soft)
        return math.exp(self._engine.log_probability(both) - base)

    def explain(self, given: Any = None) -> dict[str, Any]:
        """The most probable explanation: the likeliest states of all variables together.

        Args:
            given: The observed variables, as a dict of their states.
        """
        best = self._engine.explain(self._given(given))
        parts = zip(self.network_.names, self.network_.states, best, strict=True)
        return {name: states[at] for name, states, at in parts}

    def independent(self, first: Any, second: Any, given: Any = None) -> bool:
        """Whether the graph makes two sets of variables independent, by d-separation.

        Args:
            first: One or more variables.
            second: One or more others.
            given: The variables that are observed.
        """
        a, b, known = (set(self._places(names)) for names in (first, second, given))
        return self.network_.separated(a, b, known) if a and b else True

    def informative(self, variable: str, given: Any = None) -> pd.Series:
        """The bits that observing each other variable is expected to tell about this one.

        Args:
            variable: The variable of interest.
            given: The observed variables, as a dict of their states.
        """
        (target,), known, engine = self._places([variable]), self._given(given), self._engine
        before = engine.marginals(known).tables
        bits = np.zeros(len(before))
        for state in np.flatnonzero(before[target]):
            after = engine.marginals(known._replace(hard=known.hard | {target: int(state)})).tables
            pairs = zip(after, before, strict=True)
            change = [special.rel_entr(a, np.maximum(b, 1e-300)).sum() for a, b in pairs]
            bits += before[target][state] * np.maximum(change, 0) / math.log(2)
        found = pd.Series(bits, pd.Index(engine.network.names, name="variable"), name="bits")
        found = found.drop(found.index[[target, *known.hard]])
        return found.sort_values(ascending=False, kind="stable")

    def sample(self, n: int = 1, given: Any = None, random_state: Any = None) -> pd.DataFrame:
        """Independent rows from the network, given any evidence.

        Args:
            n: How many to give.
            given: The observed variables, as a dict of their states.
            random_state: The seed.
        """
        known, count = self._given(given), check_count(n, "the number of rows")
        rng = generator(self.seed_ if random_state is None else random_state)
        parts = zip(self.network_.indexes, self._engine.draw(known, count, rng), strict=True)
        return pd.DataFrame({index.name: index[codes] for index, codes in parts})

    def plot(self) -> "Figure":
        """The graph, with causes to the left."""
        from priorly.report.graphs import plot_layers

        network = self._engine.network
        return plot_layers(network.names, network.parents, network.order)


def _series(table: Array, index: pd.Index, found: Answer) -> pd.Series:
    series = pd.Series(table, index.view(), name="probability", copy=False)
    series.attrs.update(method=found.method, std_error=found.std_error)
    return series


def _dict(value: Any, name: str) -> Mapping[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise PriorlyError(f"{name} must be a dict by column, not {value!r}")
    return value or {}


def _frame(table: Any) -> pd.DataFrame:
    frame = as_frame(table).rename(columns=str)
    if frame.empty or not frame.columns.is_unique:
        raise PriorlyError("the table needs rows, and columns with distinct names")
    return frame


def _states(column: pd.Series) -> list[Any]:
    states = column.astype("category").cat.categories.tolist()
    if not 0 < len(states) <= MOST_STATES:
        raise PriorlyError(
            f"column {column.name!r} has {len(states):,} distinct values, but a variable needs 1 to "
            f"{MOST_STATES}: cut numbers into bands, or leave the column out"
        )
    return states


def _encode(frame: pd.DataFrame, names: list[str], states: list[list[Any]]) -> Array:
    columns = []
    for name, own in zip(names, states, strict=True):
        if name not in frame:
            raise unknown("column", name, frame.columns)
        codes, labels = pd.factorize(frame[name])
        places = [find(f"state of {name}", label, own) for label in labels]
        columns.append(np.array([*places, -1], np.int32)[codes])
    return np.column_stack(columns)


def _distinct(codes: Array, sample_weight: Any) -> tuple[Array, Vector]:
    weights = check_weights(sample_weight, len(codes))
    keys = np.ascontiguousarray(codes).view(f"V{codes.itemsize * codes.shape[1]}").ravel()
    _, first, members = np.unique(keys, True, True)
    totals = floats(np.bincount(members, weights))
    return codes[first[totals > 0]], totals[totals > 0]
