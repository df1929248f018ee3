"""The record of a search over a model's size: its clusters, states, factors, groups or atoms."""

import math

import numpy as np

from priorly.inference.optimise.ascent import judge_ascent
from priorly.inference.results import Diagnostics


class SizeScores:
    """The best evidence bound found at each size, and what follows from them.

    Args:
        wanted: The size that the user fixed, or None if the search is to choose.
        most: The largest size that the search may choose.
        noun: What the size counts, in the plural.
    """

    def __init__(self, wanted: int | None, most: int, noun: str) -> None:
        self.wanted, self.most, self._noun = wanted, most, noun
        self._bounds: dict[int, float] = {}

    def note(self, size: int, bound: float) -> None:
        self._bounds[size] = max(bound, self._bounds.get(size, -math.inf))

    def __contains__(self, size: int) -> bool:
        return size in self._bounds

    def __getitem__(self, size: int) -> float:
        return self._bounds[size]

    def probabilities(self, chosen: int, final_bound: float | None = None) -> dict[int, float]:
        """The posterior over the sizes that were tried, with each one's bound as its log evidence.

        `final_bound` is that of the chosen size at the end. A size that scored more on the way,
        such as on a sample or by a step that is not exact, counts as level with it.
        """
        if self.wanted or not self._bounds:
            return {chosen: 1.0}
        bounds = self._bounds
        if final_bound is not None:
            bounds = {size: min(bound, final_bound) for size, bound in bounds.items()}
            bounds[chosen] = final_bound
        sizes = sorted(size for size, bound in bounds.items() if bound > -math.inf)
        values = np.array([bounds[size] for size in sizes])
        weights = np.exp(values - values.max())
        return dict(zip(sizes, (weights / weights.sum()).tolist(), strict=True))

    def judge(self, method: str, converged: bool, chosen: int) -> Diagnostics:
        """A search fails if it did not converge, or if it ran into the largest size allowed."""
        if self.wanted or chosen < self.most:
            return judge_ascent(method, converged)
        return judge_ascent(
            method, converged, f"There are {self.most} {self._noun}, the most allowed"
        )
