"""Coordinate ascent on a bound, with the stopping rule that every latent-variable model shares."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from priorly.inference.results import Diagnostics
from priorly.progress import Progress

State = TypeVar("State")


class Climb(NamedTuple, Generic[State]):
    state: State
    bound: float
    converged: bool
    iterations: int


def ascend(
    step: Callable[[State], tuple[State, float]],
    state: State,
    tolerance: float,
    max_iter: int,
    progress: Progress | None = None,
    rival: float = -math.inf,
    slack: float = 0.0,
) -> Climb[State]:
    """Repeat `step`, which gives a better state and its bound, until it gains under `tolerance`.

    Neither the cap nor a bound that falls counts as convergence. A climb that is only worth having
    if it passes a `rival` bound ends once it has, or once its pace says that it will not.
    `slack` is how far a step that is not exact may fall.
    """
    bound = -math.inf
    for iteration in range(1, max_iter + 1):
        following, reached = step(state)
        if progress is not None:
            progress.advance()
        gain = reached - bound
        if not gain > -tolerance - slack - 1e-11 * abs(reached):
            return Climb(state, bound, False, iteration)
        state, bound = following, reached
        if gain < tolerance:
            return Climb(state, bound, True, iteration)
        if rival > -math.inf and (bound > rival + 1 or bound + 15 * gain < rival):
            break
    return Climb(state, bound, False, iteration)


def judge_ascent(method: str, converged: bool, crowded: str = "") -> Diagnostics:
    """`crowded` says what reached its limit, if the model could not grow as far as it wanted."""
    faults = [] if converged else ["The fit stopped before it converged: raise max_iter."]
    faults += [f"{crowded}: the data hold more structure than the model has."] if crowded else []
    return Diagnostics(not faults, method, advice=" ".join(faults))
