"""What can be asked of a network, however it was made."""

import math
import os
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from priorly.distributions.base import POSITIVE
from priorly.errors import PriorlyError
from priorly.io.formats.bif import write_bif
from priorly.models.base import Estimator, check_count
from priorly.models.bayesian_network.network import Network, find, listed
from priorly.models.bayesian_network.queries import Answer, Given, Oracle
from priorly.numerics.arrays import Array
from priorly.numerics.random import generator
from priorly.numerics.special import special

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class NetworkVerbs(Estimator):
    """`given` maps a variable to its state, or for soft evidence to a likelihood for each state."""

    _parts: ClassVar = {"Network": Network}
    _unsaved = ("oracle_",)
    memory_limit: float
    network_: Network
    seed_: int
    oracle_: Oracle | None = None

    @property
    def _oracle(self) -> Oracle:
        self._require_fit()
        if self.oracle_ is None or self.oracle_.limit != self.memory_limit:
            limit = float(POSITIVE.check(self.memory_limit, "memory_limit"))
            self.oracle_ = Oracle(self.network_, limit, self.seed_)
        return self.oracle_

    def _places(self, names: Any) -> list[int]:
        return [find("variable", name, self._oracle.network.names) for name in listed(names)]

    def _given(self, given: Any) -> Given:
        return Given.read(self._oracle.network, given)

    @property
    def variables_(self) -> dict[str, dict[str, Any]]:
        """Each variable's `states`, `parents` and `table`, as `from_tables` takes them."""
        net = self._oracle.network
        return {
            name: {"states": [*states], "parents": [net.names[p] for p in own], "table": +table}
            for name, states, own, table in zip(
                net.names, net.states, net.parents, net.tables, strict=True
            )
        }

    def write(self, path: str | os.PathLike[str]) -> None:
        """As BIF. Of a learned network this keeps the mean tables; `save` keeps the posterior."""
        write_bif(self.variables_, path)

    def query(self, variables: Any, given: Any = None) -> pd.Series:
        """The joint distribution of some variables. `attrs` has the `method` and `std_error`."""
        wanted = self._places(variables)
        if not wanted or len(set(wanted)) < len(wanted):
            raise PriorlyError("a query needs one or more variables, each named once")
        found = self._oracle.joint(self._given(given), wanted)
        axes = [self.network_.indexes[at] for at in wanted]
        index = pd.MultiIndex.from_product(axes) if len(axes) > 1 else axes[0]
        return _series(found.tables[0].ravel(), index, found)

    def marginals(self, given: Any = None) -> dict[str, pd.Series]:
        """The distribution of every variable."""
        found = self._oracle.marginals(self._given(given))
        parts = zip(self.network_.names, found.tables, self.network_.indexes, strict=True)
        return {name: _series(table, index, found) for name, table, index in parts}

    def log_probability(self, given: Any) -> float:
        """The log of the probability of the evidence."""
        return self._oracle.log_probability(self._given(given))

    def probability(self, statement: Any, given: Any = None) -> float:
        """Of the states in a dict, such as `{"rain": "yes"}`."""
        event, known = self._given(statement), self._given(given)
        if event.soft and (given or event.soft.keys() & known.soft.keys()):
            raise PriorlyError("soft evidence belongs in given")
        base = self._oracle.joint(known, [0]).log_probability if given else 0.0
        if any(known.hard.get(at, state) != state for at, state in event.hard.items()):
            return 0.0
        both = Given(known.hard | event.hard, known.soft | event.soft)
        return math.exp(self._oracle.log_probability(both) - base)

    def explain(self, given: Any = None) -> dict[str, Any]:
        """The most probable explanation: the likeliest states of all variables together."""
        best = self._oracle.explain(self._given(given))
        parts = zip(self.network_.names, self.network_.states, best, strict=True)
        return {name: states[at] for name, states, at in parts}

    def independent(self, first: Any, second: Any, given: Any = None) -> bool:
        """Whether the graph makes two sets of variables independent, by d-separation."""
        a, b, known = (set(self._places(names)) for names in (first, second, given))
        return self.network_.separated(a, b, known) if a and b else True

    def informative(self, variable: str, given: Any = None) -> pd.Series:
        """The bits that observing each other variable is expected to tell about this one."""
        (target,), known, oracle = self._places([variable]), self._given(given), self._oracle
        before = oracle.marginals(known).tables
        bits = np.zeros(len(before))
        for state in np.flatnonzero(before[target]):
            after = oracle.marginals(known._replace(hard=known.hard | {target: int(state)})).tables
            pairs = zip(after, before, strict=True)
            change = [special.rel_entr(a, np.maximum(b, 1e-300)).sum() for a, b in pairs]
            bits += before[target][state] * np.maximum(change, 0) / math.log(2)
        found = pd.Series(bits, pd.Index(oracle.network.names, name="variable"), name="bits")
        found = found.drop(found.index[[target, *known.hard]])
        return found.sort_values(ascending=False, kind="stable")

    def sample(self, n: int = 1, given: Any = None, random_state: Any = None) -> pd.DataFrame:
        """Independent rows from the network, given any evidence."""
        known, count = self._given(given), check_count(n, "the number of rows")
        rng = generator(self.seed_ if random_state is None else random_state)
        parts = zip(self.network_.indexes, self._oracle.draw(known, count, rng), strict=True)
        return pd.DataFrame({index.name: index[codes] for index, codes in parts})

    def plot(self) -> "Figure":
        """The graph, with causes to the left."""
        from priorly.report.graphs import plot_layers

        network = self._oracle.network
        return plot_layers(network.names, network.parents, network.order)


def _series(table: Array, index: pd.Index, found: Answer) -> pd.Series:
    series = pd.Series(table, index.view(), name="probability", copy=False)
    series.attrs.update(method=found.method, std_error=found.std_error)
    return series
