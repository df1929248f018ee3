"""What each of a regression's engines gives back."""

from typing import NamedTuple

from priorly.inference.results import Diagnostics, Draws

NOT_CONVERGED = "The search for the mode stopped before it converged: raise max_iter."


class Answer(NamedTuple):
    """`errors` are the standard errors of a point estimate, which is a single draw."""

    draws: Draws
    diagnostics: Diagnostics
    iterations: int
    errors: Draws | None = None
