"""Coordinate ascent on a bound, with the stopping rule that every latent-variable model shares."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from priorly.inference.results import Diagnostics
from priorly.progress import Progress

State = TypeVar("State")


class AscentResult(NamedTuple, Generic[State]):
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
    bound_to_beat: float = -math.inf,
    slack: float = 0.0,
) -> AscentResult[State]:
    """Coordinate ascent: repeat `step`, which gives a state and its bound, until it gains under
    `tolerance`.

    Neither the cap nor a bound that falls counts as convergence. A search that is only worth having
    if it passes a `bound_to_beat` bound ends once it has, or once its pace says that it will not.
    `slack` is how far a step that is not exact may fall.
    """
    bound = -math.inf
    for iteration in range(1, max_iter + 1):
        following, reached = step(state)
        if progress is not None:
            progress.advance()
        gain = reached - bound
        if not gain > -tolerance - slack - 1e-11 * abs(reached):
            return AscentResult(state, bound, False, iteration)
        state, bound = following, reached
        if gain < tolerance:
            return AscentResult(state, bound, True, iteration)
        if bound_to_beat > -math.inf and (
            bound > bound_to_beat + 1 or bound + 15 * gain < bound_to_beat
        ):
            break
    return AscentResult(state, bound, False, iteration)


def judge_ascent(method: str, converged: bool, crowded: str = "") -> Diagnostics:
    """`crowded` says what reached its limit, if the model could not grow as far as it wanted."""
    faults = [] if converged else ["The fit stopped before it converged: raise max_iter."]
    faults += [f"{crowded}: the data hold more structure than the model has."] if crowded else []
    return Diagnostics(not faults, method, advice=" ".join(faults))
