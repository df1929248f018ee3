"""`pr.Model`: any model, written as a Python function."""

import copy
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError, unknown
from priorly.inference.mcmc.chains import Plan
from priorly.inference.results import Draws, Evidence, Loo
from priorly.io.saving.schema import SavedState
from priorly.language.replay import Replay, pool
from priorly.language.tracer import Trace
from priorly.models.base import Estimator, check_count, digest_rows
from priorly.models.custom import fitting, scoring
from priorly.models.lazy import in_memory_as_given
from priorly.numerics.arrays import Array, Matrix
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas
from priorly.progress import Progress
from priorly.report import export
from priorly.report.tables import LEVELS, summarise_draws, summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PREDICTING_DRAWS = 1000
_MOST_ENTRIES = 2e8


class Model(Estimator):
    """The posterior of `function(m, **data)`, which states its model through `m`.

    `inference` is "auto", "map", "laplace", "variational", "mean-field", "full-rank" or "nuts".
    `draws` is the least number kept. `max_iter` caps each search, and each chain's warm-up and
    sampling. A saved fit holds no code: give it back with `set_params(function=...)`.

    Args:
        function: States the model through its first argument, `m`; the others are data.
        inference: The method.
        draws: The least number of posterior draws.
        max_iter: A cap on the steps of each search and each chain.
        random_state: The seed.

    Examples:
        >>> def heights(m, y):
        ...     mean = m.sample("mean", dist.Normal(170, 20))
        ...     m.observe("y", dist.Normal(mean, 8), y)
        >>> fit = pr.Model(heights, random_state=0).fit(y=np.linspace(160, 190, 100))
        >>> round(fit.posterior_["mean"].mean())
        175
    """

    posterior_: Draws
    errors_: Draws | None
    limits_: dict[str, tuple[float, float]]
    n_rows_: int
    n_iter_: int
    data_digest_: str
    seed_: int
    title_: str
    training_: tuple[Callable[..., Any], dict[str, Any], frozenset[str], Matrix] | None

    def __init__(
        self,
        function: Callable[..., Any] | None = None,
        inference: str = "auto",
        draws: int = 4000,
        max_iter: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.function = function
        self.inference = inference
        self.draws = draws
        self.max_iter = max_iter
        self.random_state = random_state

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "posterior_": "",
                "errors_": "",
                "limits_": "",
                "title_": "",
                "seed_": "",
                "n_iter_": "",
                "n_rows_": "",
                "data_digest_": "",
            },
            transient=["training_"],
        )

    @in_memory_as_given
    def fit(self, /, *data: Any, **named: Any) -> Self:
        """The data are the function's arguments after `m`.

        Args:
            data: The function's arguments after `m`, in order.
            named: The same, by name.

        Returns:
            The model itself, fitted.
        """
        function, arguments = self._bind(data, named, partial=False)
        if self.inference not in fitting.METHODS:
            raise unknown("inference", self.inference, fitting.METHODS)
        draws = check_count(self.draws, "draws", 100, 10**7)
        max_iter = None if self.max_iter is None else check_count(self.max_iter, "max_iter")
        rng = generator(self.random_state)

        @functools.cache
        def traced(standardised: frozenset[str]) -> Trace:
            trace = Trace(function, arguments, standardised)
            size = max(trace.dimension, sum(value.size for value in trace.reported.values()))
            _require_room(size * draws, "lower draws, or track fewer values")
            return trace

        with Progress("Fitting") as progress, single_threaded_blas():
            plan = Plan(np.asarray, draws, max_iter, progress=progress)
            found = fitting.fit(lambda names: traced(frozenset(names)), self.inference, plan, rng)
        trace, errors = found.trace, None
        posterior = _reported(trace, found.positions)
        if found.around is not None:
            slopes = {
                k: (v - posterior[k]) / fitting.NUDGE
                for k, v in _reported(trace, found.around).items()
            }
            errors = Draws({k: np.linalg.norm(v, axis=0, keepdims=True) for k, v in slopes.items()})
        observed = trace.observations.values()
        digested = [part for o in observed for part in (o.data, o.weights)] or [
            value for value in arguments.values() if np.asarray(value).dtype.kind in "biuf"
        ]
        return self._accept(
            found.diagnostics,
            posterior_=Draws(posterior, found.chains),
            errors_=errors,
            limits_=trace.limits,
            n_rows_=sum(int(o.seen.sum()) for o in observed),
            n_iter_=found.iterations,
            data_digest_=digest_rows(*digested),
            seed_=int(rng.integers(2**62)),
            title_=getattr(function, "__name__", type(function).__name__),
            training_=(function, arguments, trace.standardised, found.positions),
        )

    def summary(self) -> pd.DataFrame:
        """One row for each number that was sampled or tracked; names that start with `_` are left out.

        For a point estimate, `sd` is its standard error, and the quantiles are Wald limits.
        """
        self._require_fit()
        names = [n for n in self.posterior_ if not n.rpartition(".")[2].startswith("_")]
        table = summarise_draws(self.posterior_, names or list(self.posterior_))
        if self.errors_ is None:
            return table
        errors = summarise_draws(self.errors_, names or list(self.errors_))["mean"].to_numpy()
        limits = table[["mean"]].to_numpy() + errors[:, None] * [*map(NormalDist().inv_cdf, LEVELS)]
        for name in self.limits_:
            rows = table.index.isin(self.posterior_.entry_names(name))
            limits[rows] = limits[rows].clip(*self.limits_[name])
        return summary_table(list(table.index), np.column_stack([table["mean"], errors, limits]))

    def simulate(self, n: int = 1000, /, *data: Any, **named: Any) -> Draws:
        """`n` draws of every variable from the prior, observations included. It needs no fit.

        Args:
            n: How many to give.
            data: The function's arguments after `m`, in order.
            named: The same, by name.
        """
        rng = generator(self.random_state)
        runs = self._replays([{}] * check_count(n, "n"), rng, True, data, named)
        values = [run.values for run in runs]
        return Draws({name: np.array([run[name] for run in values]) for name in values[0]})

    @in_memory_as_given
    def predictive(self, /, *data: Any, **named: Any) -> Any:
        """The distribution of an observation under new arguments, with the unknowns integrated out.

        Leave out the data that are to be predicted; if none is left out, all are predicted. Several
        observations give a dict. An unknown with a new name is drawn from its prior.

        Args:
            data: The function's arguments after `m`, in order.
            named: The same, by name.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        self._require_fit()
        arrays = self.posterior_.arrays
        count = len(next(iter(arrays.values())))
        chosen = np.linspace(0, count - 1, min(count, _PREDICTING_DRAWS)).astype(int)
        known = [{name: draws[at] for name, draws in arrays.items()} for at in chosen]
        distributions: dict[str, list[Any]] = {}
        for run in self._replays(known, generator(self.seed_), False, data, named):
            if not run.distributions:
                raise PriorlyError("the model has no m.observe, so there is nothing to predict")
            if run.values.keys().isdisjoint(arrays):
                raise PriorlyError(f"this is not the function that was fitted, {self.title_}")
            for name in run.unobserved or run.distributions:
                distributions.setdefault(name, []).append(run.distributions[name])
        pooled = {name: pool(each) for name, each in distributions.items()}
        return pooled if len(pooled) > 1 else pooled.popitem()[1]

    def has_discrete_response(self) -> bool | None:
        kinds = {own.discrete for own in self._training("compare")[0].observations.values()}
        return kinds.pop() if len(kinds) == 1 else None

    def evidence(self) -> Evidence:
        """The log probability of the data, by bridge sampling.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        return scoring.evidence(*self._training("the evidence"), self.posterior_.chains)

    def loo(self) -> Loo:
        """The leave-one-out log score, with each observed value's share and Pareto k.

        Returns:
            A `Loo`, with `log_score`, `std_error`, and `pointwise` and `pareto_k` for each row.
        """
        return scoring.leave_one_out(*self._training("leave-one-out"))

    def plot(self) -> "Figure":
        """The posterior of each parameter, with its central 90% shaded."""
        from priorly.report.plots import MOST_PANELS, plot_marginals

        summary, posterior, title = self.summary(), self.posterior_, self.heading()[0]
        if len(summary) > MOST_PANELS:
            # The small variables are the ones that people read; the large are group effects.
            names = sorted(posterior, key=lambda name: posterior[name].size)
            entries = [entry for name in names for entry in posterior.entry_names(name)]
            uncertain = set(summary.index[summary["sd"] > 0])
            first = [entry for entry in entries if entry in uncertain][:MOST_PANELS]
            title += f" ({len(first)} of {len(summary):,} numbers)"
            summary = summary[summary.index.isin(first)]
        if self.errors_ is None:
            flat = {name: draws.reshape(len(draws), -1).T for name, draws in posterior.items()}
            columns = {
                k: v for n in flat for k, v in zip(posterior.entry_names(n), flat[n], strict=True)
            }
        else:
            scores = np.array([NormalDist().inv_cdf(k / 2000) for k in range(1, 2000)])
            columns = {name: row["mean"] + row["sd"] * scores for name, row in summary.iterrows()}
        return plot_marginals(summary, columns.__getitem__, title)

    def to_arviz(self) -> Any:
        """The draws, with each row's log-likelihood, response and replicates, as ArviZ holds them.

        A fit that no longer has its rows, such as a loaded one, gives the parameters alone.
        """
        self._require_fit()
        if self.errors_ is not None or self.training_ is None:
            return export.to_arviz(self.posterior_, self.diagnostics_)
        (trace, positions), (function, arguments, *_) = self._training("to_arviz"), self.training_
        rng = generator(self.seed_)

        def distributions(draw: int) -> dict[str, Any]:
            run = Replay({name: own[draw] for name, own in self.posterior_.items()}, rng, False)
            run.run(function, arguments)
            return run.distributions

        observed = scoring.observed_draws(trace, positions, distributions, rng)
        log_density = trace.target().values(positions)
        return export.to_arviz(self.posterior_, self.diagnostics_, observed, log_density)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the draws for `priorly.load`, with neither the function nor the data.

        Args:
            path: The file.
        """
        Estimator.save(copy.copy(self).set_params(function=None), path)

    def heading(self) -> list[str]:
        return [f"Model {self.title_}" + f", {self.n_rows_:,} observations" * bool(self.n_rows_)]

    def named_draws(self) -> Draws:
        self._require_fit()
        if self.errors_ is not None:
            raise PriorlyError("a point estimate has no posterior draws: use inference='auto'")
        return self.posterior_

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        raise PriorlyError("a Model predicts from Python, where it can be given its function")

    def _training(self, subject: str) -> tuple[Trace, Matrix]:
        self.named_draws()
        if self.training_ is None:
            raise PriorlyError(
                f"{subject} needs the data, which a saved fit does not hold: fit again"
            )
        function, arguments, standardised, positions = self.training_
        return Trace(function, arguments, standardised), positions

    def _bind(
        self, data: tuple[Any, ...], named: dict[str, Any], partial: bool
    ) -> tuple[Callable[..., Any], dict[str, Any]]:
        """The function and copies of its arguments. If `partial`, those left out are None."""
        if not callable(self.function):
            raise PriorlyError(
                f"a Model needs its function, not {self.function!r}; a saved fit holds no code, so "
                "give it back with set_params(function=...)"
            )
        signature = inspect.signature(self.function)
        try:
            bound = (signature.bind_partial if partial else signature.bind)(None, *data, **named)
        except TypeError as error:
            raise PriorlyError(
                f"the data do not fit the model's arguments {signature}: {error}"
            ) from None
        arguments: dict[str, Any] = {}
        for name, parameter in list(signature.parameters.items())[1:]:
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments |= bound.arguments.get(name, {})
            elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                raise PriorlyError(f"the model's argument {name!r} must be one that takes a name")
            elif name in bound.arguments or parameter.default is parameter.empty:
                arguments[name] = bound.arguments.get(name)
        return self.function, {name: _own(value) for name, value in arguments.items()}

    def _replays(
        self, knowns: list[Any], rng: np.random.Generator, simulate: bool, data: Any, named: Any
    ) -> Iterator[Replay]:
        function, arguments = self._bind(data, named, partial=True)
        with Progress("Simulating", len(knowns)) as progress:
            for known in knowns:
                run = Replay(known, rng, simulate)
                try:
                    run.run(function, arguments)
                except (TypeError, AttributeError) as error:
                    absent = [name for name, value in arguments.items() if value is None]
                    if not absent or "None" not in str(error):
                        raise
                    raise PriorlyError(f"the model needs one of {absent}: {error}") from error
                size = sum(np.size(value) for value in run.values.values())
                _require_room(size * len(knowns), "give it the rows in smaller batches")
                progress.advance()
                yield run


def _own(value: Any) -> Any:
    """A column or a list of numbers as an array, and a copy, which later edits cannot reach."""
    if isinstance(value, pd.DataFrame):
        return value.copy()
    if isinstance(value, pd.Series) and value.dtype.kind in "biuf" and value.hasnans:
        return value.to_numpy(float, na_value=np.nan, copy=True)
    if isinstance(value, np.ndarray) or (hasattr(value, "__array__") and np.ndim(value) == 1):
        return np.array(value, subok=isinstance(value, np.ma.MaskedArray))
    if isinstance(value, list) and all(isinstance(entry, int | float) for entry in value):
        return np.array(value)
    return value


def _require_room(entries: int, advice: str) -> None:
    if entries > _MOST_ENTRIES:
        raise PriorlyError(
            f"the draws would hold {entries:,} numbers, over {_MOST_ENTRIES:,.0f}: {advice}"
        )


def _reported(trace: Trace, positions: Matrix) -> dict[str, Array]:
    table = trace.evaluator(list(trace.reported.values()))(positions)
    ends = np.cumsum([value.size for value in trace.reported.values()])
    return {
        name: np.ascontiguousarray(block).reshape(len(table), *value.shape)
        for (name, value), block in zip(
            trace.reported.items(), np.split(table, ends[:-1], 1), strict=True
        )
    }
