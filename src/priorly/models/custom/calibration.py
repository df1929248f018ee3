"""`pr.calibrate`: simulation-based calibration of a `Model`."""

import copy
import functools
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from priorly.errors import PriorlyError, listing
from priorly.inference.calibration import Trial, rank_among
from priorly.language.handle import Handle
from priorly.language.replay import Replay
from priorly.models.base import check_count
from priorly.models.custom.estimator import Model
from priorly.numerics.random import generator
from priorly.report.calibration import Calibration

_LIKELIHOOD = "(log-likelihood)"


def calibrate(
    model: Model,
    /,
    *data: Any,
    simulations: int = 200,
    simulator: Callable[..., Any] | None = None,
    false_alarm: float = 0.01,
    random_state: Any = None,
    **named: Any,
) -> Calibration:
    """Draw unknowns from the prior, simulate the observations, fit, and test the truth's ranks.

    Args:
        model: It needs no fit, and is left as it is.
        data: As for `fit`. Observations give only their shape and missing values, and may be left out.
        simulations: How many data sets to fit.
        simulator: A function with the model's arguments, to simulate from in its place. The
            observations must have the same names, and the unknowns that do are ranked.
        false_alarm: The greatest probability that a correct posterior fails.
        random_state: By default, the model's.
        named: Data by name, as for `fit`.

    Returns:
        A `Calibration`, with `ok`, `summary` and `plot`.

    Examples:
        >>> def level(m, y):
        ...     m.observe("y", dist.Normal(m.sample("mean", dist.Normal(0, 1)), 1), y)
        >>> pr.calibrate(pr.Model(level), y=np.zeros(5), simulations=30, random_state=0).ok
        True
    """
    if not isinstance(model, Model):
        raise PriorlyError(f"calibrate takes a pr.Model, not a {type(model).__name__}")
    count = check_count(simulations, "simulations", 10, 10**6)
    if not (isinstance(false_alarm, numbers.Real) and 0 < float(false_alarm) < 1):
        raise PriorlyError(f"false_alarm must be between 0 and 1, not {false_alarm!r}")
    function, arguments = model._bind(data, named, partial=True)
    source = Model(function if simulator is None else simulator)

    def trial(rng: np.random.Generator) -> Trial:
        (truth,) = source._replays([{}], rng, True, (), arguments)
        fit = copy.copy(model).set_params(function=_observing(function, truth), random_state=rng)
        ranks = _ranks(fit.fit(**arguments), truth, simulator is None, rng)
        return Trial(ranks, fit.diagnostics().ok)

    rng = generator(model.random_state if random_state is None else random_state)
    return Calibration.of(trial, count, false_alarm, rng)


def _observing(function: Callable[..., Any], truth: Replay) -> Callable[..., Any]:
    """The function, with the simulated values in each `observe` statement."""
    if not truth.distributions:
        raise PriorlyError("calibrate needs data that are given through m.observe")

    @functools.wraps(function)
    def substituted(m: Handle, /, **arguments: Any) -> None:
        def observe(name: str, distribution: Any, data: Any, **options: Any) -> Any:
            if (full := m._prefix + name) not in truth.distributions:
                raise PriorlyError(f"the simulator does not observe {full!r}")
            missing = (
                False if data is None else np.ma.getmaskarray(data) | np.isnan(np.float64(data))
            )
            values = np.where(missing, np.nan, truth.values[full])
            return Handle.observe(m, name, distribution, values, **options)

        vars(m)["observe"] = observe
        function(m, **arguments)

    return substituted


def _ranks(fit: Model, truth: Replay, own: bool, rng: np.random.Generator) -> Mapping[str, float]:
    """`own` says that the fitted function is the one that was simulated."""
    trace, positions = fit._training("calibration")
    observed, draws = trace.observations, fit.posterior_
    unseen = trace.factors + [name for name, one in observed.items() if one.weights is not None]
    if own and unseen:
        raise PriorlyError(
            f"a simulation cannot follow the factors or weights of {listing(unseen)}: "
            "pass simulator=, a function that states the model without them"
        )
    ranks: dict[str, float] = {}
    for name in draws:
        if name in truth.values:
            if np.shape(truth.values[name]) != draws[name].shape[1:]:
                raise PriorlyError(f"{name!r} has another shape in the simulator")
            found = rank_among(draws[name], truth.values[name], rng)
            ranks |= zip(draws.entry_names(name), np.ravel(found), strict=True)
    if not ranks:
        raise PriorlyError("the simulator and the model have no unknown with the same name")
    if own and all(one.seen.all() for one in observed.values()):
        # The unknowns' ranks alone would pass a fit that ignored the data.
        scores = trace.evaluator([one.scores.sum() for one in observed.values()])(positions)
        actual = sum(
            np.sum(distribution.log_prob(truth.values[n]))
            for n, distribution in truth.distributions.items()
        )
        ranks[_LIKELIHOOD] = float(rank_among(scores.sum(axis=1).round(9), round(actual, 9), rng))
    return ranks
