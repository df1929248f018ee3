"""De Finetti's test: beliefs are coherent unless some bets at their prices surely lose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from priorly.decisions.events import truth_tables
from priorly.distributions.base import POSITIVE, PROBABILITY
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.report.tables import printable

_TOLERANCE = 1e-9
_MOST_BELIEFS = 200
_SOLVER = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


@dataclass(frozen=True, eq=False, repr=False)
class DutchBook:
    """The verdict on some beliefs. Each Series is indexed by event.

    Attributes:
        bets: The stake on each event. The believer pays stake times belief, and gets the stake if
            the event happens; a negative stake sells that bet. A conditional bet is called off
            when its condition fails.
        sure_loss: The least that the believer loses, unless every bet is called off.
        nearest: The coherent beliefs nearest to the stated ones, by summed squares.
    """

    coherent: bool
    beliefs: pd.Series
    bets: pd.Series
    sure_loss: float
    nearest: pd.Series

    def __repr__(self) -> str:
        if self.coherent:
            return "Coherent: no bets at these prices surely lose."
        columns = {"belief": self.beliefs, "stake": self.bets, "nearest": self.nearest}
        table = pd.DataFrame(columns).rename(index=printable).round(4).to_string()
        return (
            f"Incoherent: these bets lose at least {self.sure_loss:.4g} whenever any of them is on."
            f"\nA positive stake buys a bet at the believed price, and a negative one sells it."
            f"\n\n{table}"
        )


def dutch_book(
    beliefs: Mapping[str, float], stake: float = 1.0, *, impossible: Sequence[str] = ()
) -> DutchBook:
    """Check whether stated probabilities can all be true at once.

    Args:
        beliefs: Probabilities by event, such as `{"A": 0.3, "A or B": 0.6, "B | not A": 0.2}`.
        stake: The most that any one bet may pay.
        impossible: Events that logic rules out, such as `"A and B"` for disjoint ones.

    Returns:
        A `DutchBook`, with `coherent`, `bets`, `sure_loss` and `nearest`.

    Examples:
        >>> pr.dutch_book({"A": 0.3, "not A": 0.6}).coherent
        False
    """
    if not isinstance(beliefs, Mapping | pd.Series) or not 0 < len(beliefs) <= _MOST_BELIEFS:
        raise PriorlyError(
            f"beliefs must map 1 to {_MOST_BELIEFS} events to probabilities, as in {{'A': 0.3}}"
        )
    limit = float(POSITIVE.check(stake, "stake"))
    events = [event for event, _ in beliefs.items()]
    prices = np.array([PROBABILITY.check(p, f"the belief in {e!r}") for e, p in beliefs.items()])
    happens, given = truth_tables(
        events, [impossible] if isinstance(impossible, str) else impossible
    )
    gains = happens - given * prices[:, None]
    stakes, loss = _find_book(gains, given)
    nearest = _nearest(gains, happens, given, prices) if loss else prices
    stated, bets, closest = (pd.Series(v + 0.0, events) for v in (prices, stakes * limit, nearest))
    return DutchBook(not loss, stated, bets, loss * limit, closest)


def _find_book(gains: Matrix, given: Array) -> tuple[Vector, float]:
    """Beliefs whose conditions must have probability zero are checked again among themselves."""
    active, stakes = np.ones(len(gains), bool), np.zeros(len(gains))
    while active.any():
        worlds = given[active].any(axis=0)
        part = gains[active][:, worlds]
        found, loss = _worst_bets(part)
        if loss > _TOLERANCE:
            stakes[active] = found
            return stakes, loss
        unchecked = _never_called_on(part, given[active][:, worlds])
        active[active] = unchecked & ~unchecked.all()
    return stakes, 0.0


def _worst_bets(gains: Matrix) -> tuple[Vector, float]:
    """The largest sure loss; a slight charge on stakes leaves out bets that add nothing to it."""
    count, worlds = gains.shape
    found = optimize.linprog(
        np.append(np.full(2 * count, _TOLERANCE), -1.0),
        A_ub=np.column_stack([gains.T, -gains.T, np.ones(worlds)]),
        b_ub=np.zeros(worlds),
        bounds=[(0, 1)] * (2 * count) + [(0, None)],
        options=_SOLVER,
    )
    if not found.success:
        raise PriorlyError(f"the search for losing bets failed: {found.message}")
    stakes = found.x[:count] - found.x[count:-1]
    return stakes, float(-(stakes @ gains).max())


def _never_called_on(gains: Matrix, given: Array) -> Array:
    """Which conditions have no weight under any weighting of the worlds that fits the beliefs."""
    count, worlds = gains.shape
    if given.all():
        return np.zeros(count, bool)
    found = optimize.linprog(
        np.append(np.zeros(worlds), -np.ones(count)),
        A_ub=np.hstack([-1.0 * given, np.eye(count)]),
        b_ub=np.zeros(count),
        A_eq=np.hstack([gains, np.zeros((count, count))]),
        b_eq=np.zeros(count),
        bounds=[(0, None)] * worlds + [(0, 1)] * count,
    )
    return found.x[worlds:] < 0.5 if found.success else np.ones(count, bool)


def _nearest(gains: Matrix, happens: Array, given: Array, prices: Vector) -> Vector:
    """Exact without conditions. With them the problem is not convex: the best of a few searches."""
    worlds = gains.shape[1]
    weights = optimize.nnls(np.vstack([gains, np.ones(worlds)]), np.append(0 * prices, 1.0))[0]
    weights /= weights.sum()
    if given.all():
        return np.clip(happens @ weights, 0, 1)
    happens, given = happens.astype(float), given.astype(float)

    def implied(logs: Vector) -> tuple[Vector, Any]:
        probabilities = special.softmax(logs)
        return happens @ probabilities / (given @ probabilities), probabilities

    def distance(logs: Vector) -> tuple[float, Vector]:
        beliefs, probabilities = implied(logs)
        gradient = 2 * (beliefs - prices) / (given @ probabilities)
        slope = (gradient @ happens - (gradient * beliefs) @ given) * probabilities
        return float(np.square(beliefs - prices).sum()), slope

    searches = (
        optimize.minimize(
            distance,
            np.log(weights + blur / worlds),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-60, 60)] * worlds,
            options={"ftol": 1e-15, "gtol": 1e-11, "maxiter": 500},
        )
        for blur in (1e-3, 1.0, 1e3)
    )
    return np.clip(implied(min(searches, key=lambda found: found.fun).x)[0], 0, 1)
