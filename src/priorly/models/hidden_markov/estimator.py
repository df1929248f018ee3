"""`HiddenMarkovModel`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.base import POSITIVE
from priorly.distributions.mixtures import Averaged
from priorly.errors import PriorlyError, unknown
from priorly.inference.approximate.missing_information import inflated
from priorly.inference.forward_backward import best_path, draw_paths, forward_backward
from priorly.inference.optimise.ascent import judge_ascent
from priorly.inference.optimise.size_search import SizeScores
from priorly.inference.results import Evidence
from priorly.io.saving.schema import Record, SavedState, require
from priorly.io.tables.columns import select
from priorly.models.base import Estimator, check_count, digest_rows
from priorly.models.hidden_markov.engine import HiddenChain, maximise_bound
from priorly.models.hidden_markov.inputs import (
    allowed_transitions,
    first_states,
    sequence_bounds,
    sequence_frame,
)
from priorly.models.hidden_markov.missing_information import chain_inflation
from priorly.models.hidden_markov.search import MOST_CHOSEN, MOST_STATES, ChainSearch
from priorly.models.lazy import in_memory
from priorly.models.mixture.blocks import Categories, ColumnBlock
from priorly.models.mixture.engine import Rows
from priorly.models.mixture.gaussian import Gaussian
from priorly.models.mixture.priors import gaussian_block
from priorly.models.mixture.records import EMISSION_RECORDS
from priorly.models.mixture.small_clusters import revealing
from priorly.models.mixture.tables import Mixture, encode_block
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas
from priorly.progress import Progress
from priorly.protocols import InputColumns
from priorly.report.tables import describe, summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_METHODS = {"variational": "variational Bayes", "mle": "maximum likelihood by EM"}
_SHOWN_STEPS = 600


class HiddenMarkovModel(Estimator):
    """Rows in time order, emitted by a hidden state that moves. NaN marks a missing value.

    `X` is an array or a table. `lengths` cuts it into separate sequences.

    Args:
        n_states: A number, or `"auto"` to choose by the evidence.
        families: By column, as for `Mixture`, which also gives the defaults.
        covariance: `"full"` or `"diagonal"`, for the Gaussian columns.
        n_components: Over 1, each state emits from a mixture of that many.
        transitions: `"left-to-right"`, or a square array that is true for each allowed move.
        inference: `"variational"`, or for Gaussian columns `"mle"`, which is EM sized by BIC.
        max_iter: A cap on the steps of each coordinate ascent.
        tolerance: The search ends once the bound gains less than this for each row.
        random_state: The seed of the starting points.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = np.tile(np.repeat([0.0, 6.0], 20), 5) + rng.normal(size=200)
        >>> pr.HiddenMarkovModel(random_state=0).fit(X[:, None]).n_states_
        2
    """

    chain_: HiddenChain
    variance_inflation_: tuple[Matrix, Matrix]
    columns_: list[str]
    size_probabilities_: dict[int, float]
    n_rows_: int
    seed_: int
    data_digest_: str
    shown_: pd.DataFrame | None

    def __init__(
        self,
        n_states: int | str = "auto",
        families: dict[str, Any] | None = None,
        covariance: str = "full",
        n_components: int = 1,
        transitions: Any = None,
        inference: str = "variational",
        max_iter: int = 1000,
        random_state: Any = None,
        tolerance: float = 1e-6,
    ) -> None:
        self.n_states = n_states
        self.families = families
        self.covariance = covariance
        self.n_components = n_components
        self.transitions = transitions
        self.inference = inference
        self.max_iter = max_iter
        self.random_state = random_state
        self.tolerance = tolerance

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "chain_": "",
                "columns_": "",
                "variance_inflation_": "",
                "size_probabilities_": "",
                "seed_": "",
                "n_rows_": "",
                "data_digest_": "",
            },
            [
                *EMISSION_RECORDS,
                Record(
                    "HiddenChain",
                    HiddenChain,
                    {
                        "blocks": "",
                        "totals": "",
                        "prior": "rows k",
                        "transitions": "rows k",
                        "entropy": "",
                        "penalty": "",
                    },
                ),
            ],
            transient=["shown_"],
        )

    @in_memory
    def fit(self, X: Any, lengths: Any = None, start: Any = None) -> Self:
        """Fit by variational Bayes or EM, from the best of several starts.

        Args:
            X: The steps in order, as an array or a table.
            lengths: The lengths of the separate sequences in `X`; by default it is one.
            start: A first guess of each row's state, in place of the search for one.

        Returns:
            The model itself, fitted.
        """
        if self.inference not in _METHODS:
            raise unknown("inference", self.inference, _METHODS)
        frame, auto = sequence_frame(X), self.n_states == "auto"
        wanted = None if auto else check_count(self.n_states, "n_states", 1, MOST_STATES)
        allowed, bounds = (
            allowed_transitions(self.transitions, wanted),
            sequence_bounds(lengths, frame),
        )
        wanted = wanted if allowed is None else allowed.shape[1]
        blocks, rng = self._blocks(frame), generator(self.random_state)
        rows, width = _rows(blocks, frame), check_count(self.n_components, "n_components", 1, 64)
        settings = width, self.inference == "mle", check_count(self.max_iter, "max_iter"), rng
        with single_threaded_blas(), Progress("Finding states") as progress:
            scores = SizeScores(wanted, MOST_CHOSEN, "states")
            search = ChainSearch(blocks, allowed, *settings, progress, scores)
            if start is None:
                chain = search.run(rows, bounds)
            else:
                chain = search.given(rows, bounds, *first_states(start, frame, wanted))
            found = maximise_bound(
                chain, rows, bounds, search.max_iter, progress, None, self._tolerance()
            )
        chain = found.state
        if allowed is None and start is None:
            chain = chain.keep(np.argsort(-chain.shares.sum(axis=1).round(6), kind="stable"))
        with single_threaded_blas():
            factors = chain_inflation(chain, rows, bounds)
        return self._accept(
            scores.judge(_METHODS[self.inference], found.converged, chain.size),
            chain_=chain,
            variance_inflation_=factors,
            columns_=list(frame.columns),
            size_probabilities_=scores.probabilities(chain.size),
            n_rows_=len(frame),
            seed_=int(rng.integers(2**63)),
            data_digest_=digest_rows(*rows.parts, bounds),
            shown_=frame[: min(bounds[1], _SHOWN_STEPS)].copy(),
        )

    def _tolerance(self) -> float:
        return float(POSITIVE.check(self.tolerance, "tolerance"))

    def _blocks(self, frame: pd.DataFrame) -> list[ColumnBlock]:
        columns, ones = select(frame, frame.columns), np.ones(len(frame))
        blocks = Mixture(1, self.families, self.covariance)._choose_blocks(columns, ones)
        if self.inference != "mle":
            return blocks
        if not all(isinstance(block, Gaussian) for block in blocks):
            raise PriorlyError("inference='mle' needs every column to be Gaussian")
        x = encode_block(blocks[0], columns)
        return [gaussian_block(blocks[0].columns, x, ones, self.covariance, point=True)]

    @in_memory
    def partial_fit(self, X: Any, lengths: Any = None) -> Self:
        """Learn from more sequences. The states stay, and so do the paths of earlier ones.

        Args:
            X: The steps in order, as an array or a table.
            lengths: The lengths of the separate sequences in `X`; by default it is one.

        Returns:
            The model itself, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, lengths)
        (rows, bounds), most = self._read(X, lengths), check_count(self.max_iter, "max_iter")
        with single_threaded_blas(), Progress("Finding states") as progress:
            found = maximise_bound(
                self.chain_, rows, bounds, most, progress, self.chain_, self._tolerance()
            )
        state = {name: value for name, value in vars(self).items() if name.endswith("_")}
        state["data_digest_"] = self.data_digest_[:16] + digest_rows(*rows.parts, bounds)[:16]
        state |= {"chain_": found.state, "n_rows_": self.n_rows_ + rows.weights.size}
        if rows.weights.size > self.n_rows_:
            with single_threaded_blas():
                state["variance_inflation_"] = chain_inflation(found.state, rows, bounds)
        verdict = judge_ascent(self.diagnostics_.method, found.converged)
        advice = verdict.advice or "Approximate: earlier sequences keep their paths."
        return self._accept(replace(verdict, advice=advice), **state)

    @property
    def _chain(self) -> HiddenChain:
        self._require_fit()
        return self.chain_

    @property
    def n_states_(self) -> int:
        return self._chain.size

    @property
    def transitions_(self) -> Matrix:
        """The probability of moving from each row's state to each column's."""
        return self._chain.means(self.chain_.transitions, self.chain_.prior)[:-1]

    @property
    def initial_(self) -> Vector:
        return self._chain.means(self.chain_.transitions, self.chain_.prior)[-1]

    def _read(self, X: Any, lengths: Any) -> tuple[Rows, Integers]:
        blocks, frame = self._chain.blocks, sequence_frame(X, self.columns_)
        return _rows(blocks, frame), sequence_bounds(lengths, frame)

    def _sequences(self, X: Any, lengths: Any) -> tuple[Matrix, Vector, Matrix, Integers]:
        rows, bounds = self._read(X, lengths)
        return self.chain_.log_emissions(rows), self.initial_, self.transitions_, bounds

    def log_emissions(self, X: Any) -> Matrix:
        """The log predictive density of each row in each state, (n_rows, n_states).

        Args:
            X: The steps in order, as an array or a table.
        """
        return self._sequences(X, None)[0]

    @in_memory
    def predict(self, X: Any, lengths: Any = None) -> Integers:
        """The most probable whole path of states, by Viterbi's algorithm.

        Args:
            X: The steps in order, as an array or a table.
            lengths: The lengths of the separate sequences in `X`; by default it is one.

        Returns:
            One entry for each row.
        """
        return best_path(*self._sequences(X, lengths))

    @in_memory
    def predict_proba(self, X: Any, lengths: Any = None) -> Matrix:
        """The probability of each state at each step, given the whole sequence.

        Args:
            X: The steps in order, as an array or a table.
            lengths: The lengths of the separate sequences in `X`; by default it is one.

        Returns:
            An array with a row of probabilities for each row.
        """
        return forward_backward(*self._sequences(X, lengths)).probabilities

    def filter(self, X: Any, lengths: Any = None, after: Any = None) -> Matrix:
        """The probability of each state at each step, given only the steps so far.

        Args:
            X: The steps in order, as an array or a table.
            lengths: The lengths of the separate sequences in `X`; by default it is one.
            after: The last row of an earlier result, to go on from.
        """
        logs, first, transitions, bounds = self._sequences(X, lengths)
        if after is not None:
            last = dist.Categorical(after).p
            if last.shape != first.shape or lengths is not None:
                raise PriorlyError(f"after continues one sequence, with {first.size} probabilities")
            first = last @ transitions
        return forward_backward(logs, first, transitions, bounds, smooth=False).probabilities

    @in_memory
    def score(self, X: Any, lengths: Any = None) -> float:
        """The log probability of all the sequences.

        Args:
            X: The steps in order, as an array or a table.
            lengths: The lengths of the separate sequences in `X`; by default it is one.

        Returns:
            One number; higher is better.
        """
        return forward_backward(*self._sequences(X, lengths), smooth=False).log_likelihood

    def sample_paths(
        self, X: Any, n: int = 1, lengths: Any = None, random_state: Any = None
    ) -> Integers:
        """Draws of the whole path, (n, n_steps).

        Args:
            X: The steps in order, as an array or a table.
            n: How many to give.
            lengths: The lengths of the separate sequences in `X`; by default it is one.
            random_state: The seed.
        """
        sequences = self._sequences(X, lengths)
        rng = generator(self.seed_ if random_state is None else random_state)
        return draw_paths(*sequences, rng.random((check_count(n, "n"), len(sequences[0]))))

    @in_memory
    def predictive(self, X: Any, column: int | str = 0, lengths: Any = None) -> Any:
        """The distribution of a column at each step, given the steps before it.

        Args:
            X: The steps in order, as an array or a table.
            column: The column's name.
            lengths: The lengths of the separate sequences in `X`; by default it is one.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        ahead = np.roll(self.filter(X, lengths) @ self.transitions_, 1, axis=0)
        ahead[sequence_bounds(lengths, ahead)[:-1]] = self.initial_
        return self._emitted(ahead, column)

    def forecast(self, X: Any, steps: int = 1, column: int | str = 0) -> Any:
        """The distribution of a column at each of the steps that follow a sequence.

        Args:
            X: The steps in order, as an array or a table.
            steps: How many steps ahead.
            column: The column's name.
        """
        ahead, transitions = [self.filter(X)[-1]], self.transitions_
        for _ in range(check_count(steps, "steps", 1, 10**6)):
            ahead.append(ahead[-1] @ transitions)
        return self._emitted(np.array(ahead[1:]), column)

    def _emitted(self, states: Matrix, column: Any) -> Any:
        chain, name = self.chain_, dict(enumerate(self.columns_)).get(column, column)
        weights = (states[:, :, None] * chain.means(chain.shares, 1.0)).reshape(len(states), -1)
        for block, data in zip(chain.blocks, chain.totals.statistics, strict=True):
            if name in block.columns:
                blank = np.full((1, len(block.columns)), np.nan)
                distributions: Any = block.column_predictives(
                    data, blank, block.columns.index(name)
                )
                if isinstance(distributions, dist.Categorical):
                    return dist.Categorical(weights @ distributions.p)
                parameters = {
                    k: np.broadcast_to(v, weights.shape)
                    for k, v in distributions.parameters.items()
                }
                return Averaged(type(distributions)(**parameters), weights)
        raise unknown("column", column, self.columns_)

    def evidence(self) -> Evidence:
        """A lower bound on the log evidence, given the prior's learned scales.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        if self._chain.penalty is not None:
            raise PriorlyError("evidence needs a posterior, but this fit is a point estimate")
        return Evidence(self.chain_.bound, 0.0, "variational bound", is_bound=True)

    @property
    def posterior_(self) -> dict[str, Any]:
        """The distribution of each transition, and of each component's mean in each column."""
        masses = (self._chain.transitions + self.chain_.prior)[:-1]
        rest = masses.sum(axis=1, keepdims=True) - masses
        distributions = {"transition": dist.Beta(masses + 1e-12, rest + 1e-12)}
        for block, data in zip(self.chain_.blocks, self.chain_.totals.statistics, strict=True):
            distributions |= {
                f"mean {name}": distribution for name, distribution in block.marginals(data).items()
            }
        factors = [self.variance_inflation_[1], *self.variance_inflation_[0].T]
        return {
            name: inflated(distributions[name], own)
            for name, own in zip(distributions, factors, strict=True)
        }

    def summary(self) -> pd.DataFrame:
        """Each state's mean or rate in each column, then each allowed transition."""
        distributions, (size, width) = self.posterior_, self.chain_.shares.shape
        allowed = self.chain_.prior[:-1] > 0
        transitions = describe(distributions.pop("transition")).reshape(size, size, 5)[allowed]
        own = np.stack(
            [describe(distribution) for distribution in distributions.values()], axis=1
        ).reshape(-1, 5)
        # A state with next to no rows has no moments; quantiles stand in.
        stand_in = np.column_stack([own[:, 3], (own[:, 4] - own[:, 2]) / 3.29, own[:, 2:]])
        places = [f"{k},{m}" if width > 1 else k for k, m in np.ndindex(size, width)]
        names = [f"{name}[{place}]" for place in places for name in distributions]
        names += [f"transition[{i},{j}]" for i, j in np.argwhere(allowed)]
        return summary_table(
            names, np.vstack([np.where(np.isfinite(own), own, stand_in), transitions])
        )

    def plot(self, X: Any = None) -> "Figure":
        """A sequence by state, by default the start of the first one, and the transitions.

        Args:
            X: The steps in order, as an array or a table.

        Returns:
            A Matplotlib figure.
        """
        from priorly.report.sequences import plot_states

        self._require_fit()
        frame = self.shown_ if X is None else sequence_frame(X, self.columns_)
        if frame is None:
            return plot_states(self.transitions_)
        return plot_states(self.transitions_, frame.iloc[:, 0], self.predict(frame))

    def check_state(self) -> None:
        require(
            len(self.chain_.transitions) == self.chain_.size + 1 > 1, "moves has the wrong shape"
        )
        count, totals = self.chain_.shares.size, self.chain_.totals
        for block, data in zip(self.chain_.blocks, totals.statistics, strict=True):
            shapes = [[np.shape(f) for f in own._fields()] for own in (data, block.empty(count))]
            require(shapes[0] == shapes[1], "the states' statistics have the wrong shape")
            if isinstance(block, Gaussian):
                vectors = block.centre, block.unit, block.location, block.rounding_variance
                widths = {*(vector.shape for vector in vectors), (len(block.columns),)}
                require(len(widths) == 1, "a Gaussian block has the wrong shape")
                require(block.scale.shape == data.scatter.shape[1:], "a scale has the wrong shape")

    def private_contents(self) -> list[str]:
        if revealing(self.chain_.totals).any():
            return ["the values of one or two steps, which have a state to themselves"]
        return super().private_contents()

    def heading(self) -> list[str]:
        text = f"{self.n_rows_:,} steps; {self.n_states_} state{'s' * (self.n_states_ > 1)}"
        if len(self.size_probabilities_) > 1:
            text += (
                f", chosen from the data with P = {self.size_probabilities_[self.n_states_]:.2f}"
            )
        return [self._call(), text]

    def input_columns(self, learning: bool) -> InputColumns:
        labelled = [block for block in self.chain_.blocks if isinstance(block, Categories)]
        return InputColumns(
            self.columns_, (), {block.columns[0]: block.levels for block in labelled}
        )

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        path = self.predict(frame)
        return {"state": path, "probability": self.predict_proba(frame)[np.arange(path.size), path]}

    def update_from_table(self, frame: Any, weights: str | None) -> None:
        if weights is not None:
            raise PriorlyError("the steps of a sequence take no weights")
        self.partial_fit(frame)


def _rows(blocks: list[ColumnBlock], frame: pd.DataFrame) -> Rows:
    columns = select(frame, [name for block in blocks for name in block.columns])
    # With the steps innermost, NumPy runs long inner loops.
    parts = [np.asfortranarray(encode_block(block, columns)) for block in blocks]
    return Rows(parts, np.ones(len(frame)))
