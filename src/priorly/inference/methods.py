"""The choice of inference method: the one that was asked for, or the fastest that passes its check."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from priorly.inference.approximate import variational
from priorly.inference.results import Diagnostics

POINT_METHODS = ("mle", "map")


class Judged(Protocol):
    @property
    def diagnostics(self) -> Diagnostics: ...


Result = TypeVar("Result", bound=Judged)


class Engines(ABC, Generic[Result]):
    """The ways in which one model can be fitted. A way that does not suit the model gives None."""

    @abstractmethod
    def point_estimate(self) -> Result: ...

    @abstractmethod
    def variational(self, method: str) -> Result: ...

    @abstractmethod
    def laplace(self, has_sampler: bool) -> Result | None:
        """Laplace's method with its importance check. None only if a sampler is to take over."""

    @abstractmethod
    def nuts(self) -> Result: ...

    def blocked_gibbs(self) -> Result | None:
        return None

    def whitened_mcmc(self) -> Result | None:
        return None


def infer(engines: Engines[Result], method: str, capped: bool) -> Result:
    """Run `method`. For "auto", try the engines from the fastest, and keep the first that passes.

    If none passes, the result is the one nearest to passing. A fit that the user `capped` gets one try.
    """
    if method in POINT_METHODS:
        return engines.point_estimate()
    if method in variational.METHODS:
        return engines.variational(method)
    attempts: Sequence[Callable[[], Result | None]] = [engines.nuts]
    if method == "laplace":
        attempts = [lambda: engines.laplace(has_sampler=False)]
    elif method == "auto":
        attempts = [
            engines.blocked_gibbs,
            lambda: engines.laplace(has_sampler=True),
            engines.whitened_mcmc,
            engines.nuts,
        ]
    failed = []
    for attempt in attempts:
        if (result := attempt()) is not None:
            if result.diagnostics.ok or capped:
                return result
            failed.append(result)
    return min(
        failed, key=lambda own: (own.diagnostics.divergences or 0, own.diagnostics.rhat or 0.0)
    )
