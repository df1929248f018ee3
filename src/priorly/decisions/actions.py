"""The action with the least expected loss."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.base import REAL, Distribution, Domain, Parametric
from priorly.distributions.quadrature import expectation, nodes
from priorly.errors import PriorlyError, listing, unknown
from priorly.numerics.arrays import Array
from priorly.numerics.special import special
from priorly.protocols import HasPredictive
from priorly.report.tables import printable

_NAMED = ("squared", "absolute", "zero-one")
_LEVEL = Domain("strictly between 0 and 1", lambda x: (x > 0) & (x < 1))
_DRAWS = 4000
_MOST_ROWS = 10_000
_OFFSETS = np.linspace(-1, 1, 17)


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """The best `action` and its `expected_loss`; arrays of them for an array of beliefs.

    `losses` has the expected loss of every action, where there is a list of them.
    """

    action: Any
    expected_loss: Any
    losses: Any = None
    _informed_loss: Callable[[], Any] = field(default=lambda: 0.0)

    @functools.cached_property
    def value_of_information(self) -> Any:
        """How much less one would expect to lose if the truth were known before acting."""
        return np.maximum(self.expected_loss - self._informed_loss(), 0.0)

    def __repr__(self) -> str:
        if np.ndim(self.expected_loss):
            total = np.sum(self.expected_loss)
            return f"Decision({np.size(self.expected_loss):,} actions, expected loss {total:.4g})"
        action = f"{self.action:.6g}" if isinstance(self.action, float) else printable(self.action)
        return (
            f"Best action: {action}. Expected loss {self.expected_loss:.4g}; "
            f"perfect information is worth {self.value_of_information:.4g}."
        )


def decide(
    belief: Any, loss: Any = "squared", *, actions: Any = None, random_state: Any = 0
) -> Decision:
    """Choose the action with the least expected loss.

    Args:
        belief: A distribution, a predictive, draws along the first axis, or probabilities by
            outcome (a dict, or a Series with named outcomes).
        loss: `"squared"`, `"absolute"`, `"zero-one"`, `("quantile", level)`, a cost table with a
            row for each action and a column for each outcome, or a function `loss(action, outcome)`.
        actions: For a function, the actions to choose from; by default, any real number.
        random_state: The seed of the draws that stand for a predictive under a function.

    Returns:
        A `Decision`, with `action` and `expected_loss`.

    Examples:
        >>> print(pr.decide(dist.Normal(10, 2), "squared").action)
        10.0
    """
    belief, outcomes = _read_belief(belief)
    if callable(loss):
        values, weights = _outcomes(belief, outcomes, random_state)
        if actions is None:
            return _best_number(_vectorised(loss), values, weights)
        return _best_listed(_vectorised(loss), list(actions), values, weights)
    if actions is not None:
        raise PriorlyError("actions= goes with a loss function; a cost table lists its own")
    is_quantile = isinstance(loss, tuple | list) and len(loss) == 2 and isinstance(loss[0], str)
    if not is_quantile and not isinstance(loss, str):
        return _from_table(belief, outcomes, loss)
    name = loss[0] if is_quantile else loss
    if name == "quantile" and not is_quantile:
        raise PriorlyError("a quantile loss needs its level, as in loss=('quantile', 0.9)")
    if name not in (("quantile",) if is_quantile else _NAMED):
        raise unknown("loss", name, [*_NAMED, "quantile"])
    if name == "zero-one":
        return _likeliest(belief, outcomes)
    if outcomes is not None:
        belief = dist.Mixture(
            [dist.PointMass(x) for x in REAL.check(outcomes, "an outcome")], belief.p
        )
    if name == "squared":
        if not np.isfinite(belief.mean()).all():
            raise PriorlyError(
                "this belief has no finite mean, so no action is best under squared loss"
            )
        return Decision(belief.mean(), belief.var())
    level = float(_LEVEL.check(loss[1], "a quantile's level")) if is_quantile else 0.5
    action = belief.quantile(level)
    return Decision(action, _pinball(belief, action, level) * (1 if is_quantile else 2))


def _read_belief(belief: Any) -> tuple[Any, list[Any] | None]:
    if isinstance(belief, Distribution):
        return belief, None
    if isinstance(belief, HasPredictive):
        raise PriorlyError(
            "decide takes a belief, not a model: pass its posterior_ or predictive()"
        )
    named = isinstance(belief, pd.Series) and belief.index.dtype.kind in "Ob"
    if isinstance(belief, Mapping) or named:
        outcomes, probabilities = zip(*belief.items(), strict=True) if len(belief) else ((), ())
        return dist.Categorical(probabilities), list(outcomes)
    return dist.Empirical(belief), None


def _outcomes(belief: Any, labels: list[Any] | None, random_state: Any) -> tuple[Array, Array]:
    """Outcomes and their weights, along a first axis."""
    if labels is not None:
        return pd.Series(labels).to_numpy(), belief.p
    if not belief.event_shape and (belief.discrete or _is_closed_form(belief)):
        return nodes(belief)
    if belief.event_shape:
        raise PriorlyError("this loss needs a belief about one number; pass draws of that number")
    if np.prod(belief.shape) > _MOST_ROWS:
        raise PriorlyError(f"this loss is limited to {_MOST_ROWS:,} rows at a time; split the rows")
    return dist.Empirical(belief.sample(_DRAWS, random_state)).nodes()


def _is_closed_form(belief: Any) -> bool:
    if isinstance(belief, dist.Mixture):
        return all(map(_is_closed_form, belief.components))
    return isinstance(belief, Parametric)


def _pinball(belief: Any, action: Any, level: float) -> Any:
    def cost(values: Array) -> Array:
        return (values - action) * (level - (values < action))

    if not belief.event_shape and (belief.discrete or _is_closed_form(belief)):
        return np.where(np.isfinite(belief.mean()), expectation(belief, cost), np.inf)[()]
    # A predictive's quantiles are dear, so each smooth side of the action gets a Gauss rule.
    points, weights = np.polynomial.legendre.leggauss(16)
    split, total = special.ndtri(level), 0.0
    for end in (min(split, 0) - 6, max(split, 0) + 6):
        scores = split + (end - split) * (points + 1) / 2
        masses = weights * abs(end - split) / 2 * np.exp(dist.Normal().log_prob(scores))
        total += sum(
            m * cost(belief.quantile(q)) for m, q in zip(masses, special.ndtr(scores), strict=True)
        )
    return total


def _likeliest(belief: Any, labels: list[Any] | None) -> Decision:
    """The best action under zero-one loss. For a density it is the mode, and never hits exactly."""
    if hasattr(belief, "mode") and (belief.discrete or _is_closed_form(belief)):
        action = belief.mode()
    else:
        values = nodes(belief)[0] if belief.discrete else _grid_of_quantiles(belief)
        action = np.take_along_axis(values, belief.log_prob(values).argmax(axis=0)[None], 0)[0][()]
    if np.isnan(action).any():
        raise PriorlyError(f"{belief!r} has no single likeliest value")
    if belief.discrete:
        probability = np.exp(belief.log_prob(action))
    elif isinstance(belief, dist.Mixture):
        probability = belief.cdf(action) - belief.cdf(np.nextafter(action, -np.inf))
    else:
        probability = np.zeros(belief.shape)[()]
    if (
        isinstance(belief, dist.Empirical)
        and len(belief.draws) > 20
        and (belief.draws % 1).any()
        and np.any(probability < 0.05)
    ):
        raise PriorlyError(
            "zero-one loss needs draws that repeat; use 'absolute' for continuous ones"
        )
    return Decision(action if labels is None else labels[action], 1 - probability)


def _grid_of_quantiles(belief: Any) -> Array:
    return belief.quantile(np.linspace(0.005, 0.995, 199).reshape(-1, *(1,) * len(belief.shape)))


def _from_table(belief: Any, labels: list[Any] | None, given: Any) -> Decision:
    try:
        table = (
            pd.DataFrame.from_dict(given, orient="index")
            if isinstance(given, dict)
            else pd.DataFrame(given)
        )
    except (TypeError, ValueError) as error:
        raise PriorlyError(f"cannot read the loss as a cost table: {error}") from None
    costs, columns = REAL.check(table, "each cost in the table"), table.columns.tolist()
    if costs.size == 0 or not belief.discrete or belief.event_shape:
        raise PriorlyError("a cost table needs costs, and a belief over a list of outcomes")
    if labels is not None:
        probabilities = np.array(
            [dict(zip(labels, belief.p, strict=True)).get(c, 0.0) for c in columns]
        )
    elif all(isinstance(column, int | float) for column in columns):
        places = np.reshape(columns, (-1, *(1,) * len(belief.shape)))
        probabilities = np.exp(belief.log_prob(places))
    else:
        raise PriorlyError(
            f"the belief is over numbers, but the table's columns are {listing(columns)}: "
            "name them by those numbers, or give the belief as a dict"
        )
    if np.abs(probabilities.sum(axis=0) - 1).max() > 1e-6:
        raise PriorlyError(
            f"the table's outcomes {listing(columns)} have probability "
            f"{probabilities.sum(axis=0).min():.4g} in all, not 1; "
            "give a list of probabilities as a dict or as dist.Categorical"
        )
    losses = np.tensordot(costs, probabilities, 1)
    return _choose(
        table.index.tolist(), losses, np.tensordot(costs.min(axis=0), probabilities, 1)[()]
    )


def _choose(actions: list[Any], losses: Array, informed: Any) -> Decision:
    best = losses.argmin(axis=0)
    index = pd.Index(actions, tupleize_cols=False)
    if losses.ndim == 1:
        return Decision(actions[best], losses[best], pd.Series(losses, index), lambda: informed)
    shown = pd.DataFrame(losses.reshape(len(actions), -1).T, columns=index)
    return Decision(index.to_numpy()[best], losses.min(axis=0), shown, lambda: informed)


def _vectorised(loss: Callable[..., Any]) -> Callable[[Any, Array], Array]:
    """The loss on arrays, whether it was written for arrays or for one number at a time."""

    def on_arrays(action: Any, values: Array) -> Array:
        try:
            found = np.asarray(loss(action, values), np.float64)
        except (TypeError, ValueError):
            excluded = set() if isinstance(action, np.ndarray) else {0}
            found = np.vectorize(loss, [np.float64], excluded=excluded)(action, values)
        if np.isnan(found).any():
            raise PriorlyError("the loss function gave NaN; list the allowed actions in actions=")
        return np.broadcast_to(found, np.broadcast_shapes(found.shape, values.shape))

    return on_arrays


def _weighted(weights: Array, costs: Array) -> Any:
    return (weights * np.where(weights > 0, costs, 0.0)).sum(axis=0)


def _best_listed(loss: Any, actions: list[Any], values: Array, weights: Array) -> Decision:
    if not actions:
        raise PriorlyError("actions is empty")
    losses, least = [], np.full(values.shape, np.inf)
    for action in actions:
        costs = loss(action, values)
        losses.append(_weighted(weights, costs))
        least = np.minimum(least, costs)
    return _choose(actions, np.array(losses), _weighted(weights, least))


def _best_number(loss: Any, values: Array, weights: Array) -> Decision:
    if values.dtype.kind not in "biuf":
        raise PriorlyError("with named outcomes, list the actions in actions=")
    order = np.argsort(values, axis=0)
    masses = np.take_along_axis(weights, order, 0).cumsum(axis=0)
    ordered = np.take_along_axis(values.astype(float), order, 0)
    low, middle, high = (
        np.take_along_axis(ordered, (masses >= q).argmax(axis=0)[None], 0)[0]
        for q in (0.01, 0.5, 0.99)
    )
    reach = np.where(high > low, high - low, np.abs(middle) + 1.0)
    action, least, bounded = _minimise(lambda a: _weighted(weights, loss(a, values)), middle, reach)
    if not bounded.all():
        raise PriorlyError(
            "the expected loss falls without end; list the allowed actions in actions="
        )

    def informed() -> Any:
        _, costs, bounded = _minimise(lambda a: loss(a, values), values.astype(float), reach)
        return _weighted(weights, np.where(bounded, costs, -np.inf))

    return Decision(action[()], least[()], None, informed)


def _minimise(cost: Any, centre: Array, reach: Array) -> tuple[Array, Array, Array]:
    """A grid that widens while its best point is at an edge, and otherwise closes in on it."""
    smallest, reach = reach * 1e-8, reach + 0 * centre
    # The centre goes first, so that it wins ties.
    offsets = _OFFSETS[np.argsort(np.abs(_OFFSETS), kind="stable")]
    for _ in range(30):
        costs = np.array([cost(np.asarray(centre + offset * reach)) for offset in offsets])
        best = offsets[costs.argmin(axis=0)]
        centre, reach = centre + best * reach, reach * np.where(np.abs(best) == 1, 4, 1 / 7)
        if (reach < smallest).all():
            break
    return np.asarray(centre), np.asarray(costs.min(axis=0)), np.asarray(reach < smallest * 1e8)
