"""What engines hand back, and the standard that an answer must meet."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from priorly.errors import unknown
from priorly.numerics.arrays import Array

CHAINS = 4
LEAST_ESS = 400
MOST_RHAT = 1.01
MOST_PARETO_K = 0.7


class ModelChecks:
    """Whether a model suits its data: what was `examined`, and the `concerns` that it raised.

    `run` gives both lists. It is called when one is first asked for, so a fit pays nothing for it.
    """

    def __init__(self, run: Callable[[], tuple[list[str], list[str]]]) -> None:
        self._run = run

    @classmethod
    def found(cls, examined: list[str], concerns: list[str]) -> "ModelChecks":
        return cls(lambda: (examined, concerns))

    @functools.cached_property
    def _findings(self) -> tuple[list[str], list[str]]:
        return self._run()

    @property
    def examined(self) -> list[str]:
        return list(self._findings[0])

    @property
    def concerns(self) -> list[str]:
        return list(self._findings[1])

    def __reduce__(self) -> Any:
        # A copy has the findings, and not the rows behind them.
        return ModelChecks.found, self._findings

    def __str__(self) -> str:
        if self.concerns:
            return "\n".join(["Concerns about the model:", *(f"- {c}" for c in self.concerns)])
        if self.examined:
            return f"No concern about the model in: {', '.join(self.examined)}."
        return "Whether the model suits the data was not checked."


NO_CHECKS = ModelChecks.found([], [])


@dataclass(frozen=True)
class Diagnostics:
    """A verdict in two parts: the computation's (`ok`), and the model's (`concerns`).

    Each figure is the worst over the parameters.
    """

    ok: bool
    method: str
    ess: float | None = None
    rhat: float | None = None
    pareto_k: float | None = None
    divergences: int | None = None
    advice: str = ""
    model_checks: ModelChecks = field(default=NO_CHECKS, repr=False, compare=False)

    @property
    def concerns(self) -> list[str]:
        """In plain words, where the model does not suit the data, each with a remedy."""
        return self.model_checks.concerns

    @property
    def examined(self) -> list[str]:
        """What was looked at for concerns."""
        return self.model_checks.examined

    def as_dict(self) -> dict[str, Any]:
        figures = {own.name: getattr(self, own.name) for own in fields(self) if own.compare}
        return figures | {"concerns": self.concerns, "examined": self.examined}

    def __str__(self) -> str:
        return f"{self.computation}\n{self.model_checks}"

    @property
    def computation(self) -> str:
        """The first part of the verdict, as a line of text."""
        figures = [
            template.format(value)
            for template, value in [
                ("ESS {:,.0f}", self.ess),
                ("R-hat {:.3f}", self.rhat),
                ("Pareto k {:.2f}", self.pareto_k),
                ("{} divergences", self.divergences),
            ]
            if value is not None
        ]
        verdict = "Computation passed its checks" if self.ok else "COMPUTATION FAILED ITS CHECKS"
        return f"{verdict}: {', '.join([self.method, *figures])}. {self.advice}".rstrip()


def judge_chains(method: str, ess: float, rhat: float, divergences: int) -> Diagnostics:
    faults = []
    if divergences:
        faults.append(
            f"{divergences} trajectories diverged, so part of the posterior was not explored: "
            "use tighter priors or a simpler model."
        )
    if not rhat < MOST_RHAT:
        faults.append(f"The chains disagree (R-hat should be under {MOST_RHAT}).")
    if not ess >= LEAST_ESS:
        faults.append(f"There are too few effective draws ({LEAST_ESS} are needed).")
    if faults and not divergences:
        faults.append("Raise max_iter, or use tighter priors or a simpler model.")
    return Diagnostics(not faults, method, ess, rhat, None, divergences, " ".join(faults))


def judge_weights(method: str, ess: float, pareto_k: float) -> Diagnostics:
    ok = bool(pareto_k < MOST_PARETO_K and ess >= LEAST_ESS)
    advice = "" if ok else "The posterior is far from this approximation: use inference='auto'."
    return Diagnostics(ok, method, ess, pareto_k=pareto_k, advice=advice)


class Draws(Mapping[str, Array]):
    """Posterior draws by name, with the draws on the first axis, one chain after another.

    `labels` names the entries along the second axis of an array that has one.
    """

    def __init__(
        self,
        arrays: Mapping[str, Array],
        chains: int = 1,
        labels: Mapping[str, list[Any]] | None = None,
    ) -> None:
        self.arrays = dict(arrays)
        self.chains = chains
        self.labels = dict(labels or {})

    def __getitem__(self, name: str) -> Array:
        if name not in self.arrays:
            raise KeyError(str(unknown("parameter", name, self.arrays)))
        view = self.arrays[name].view()
        view.flags.writeable = False
        return view

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name!r}: {array.shape}" for name, array in self.arrays.items())
        return f"Draws({shapes})"

    def entry_names(self, name: str) -> list[str]:
        """A name for each number in one draw of an array, such as `effect[3]`."""
        shape = self.arrays[name].shape[1:]
        if name in self.labels:
            return [f"{name}[{label}]" for label in self.labels[name]]
        if not shape:
            return [name]
        return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)]


@dataclass(frozen=True)
class Evidence:
    """The log of the probability of the data under a model, with every parameter integrated out."""

    log_value: float
    std_error: float
    method: str
    is_bound: bool = False

    def __str__(self) -> str:
        error = f" ± {self.std_error:.2g}" if self.std_error else ""
        return f"log evidence {'≥ ' * self.is_bound}{self.log_value:.3f}{error} ({self.method})"


@dataclass(frozen=True, eq=False)
class Loo:
    """Each row's log predictive density had it been left out. `weights` count repeated rows."""

    pointwise: Array
    pareto_k: Array
    method: str
    weights: Array | None = None

    @property
    def log_score(self) -> float:
        return self.total(self.pointwise)[0]

    @property
    def std_error(self) -> float:
        return self.total(self.pointwise)[1]

    @property
    def ok(self) -> bool:
        return bool((self.pareto_k < MOST_PARETO_K).all())

    def total(self, values: Array) -> tuple[float, float]:
        """The sum over the rows of any values, such as differences, and its standard error."""
        mean = np.average(values, weights=self.weights)
        count = values.size if self.weights is None else self.weights.sum()
        variance = np.average((values - mean) ** 2, weights=self.weights)
        return float(count * mean), float(np.sqrt(count * variance))

    def __str__(self) -> str:
        text = (
            f"leave-one-out log score {self.log_score:.1f} ± {self.std_error:.1f} ({self.method})"
        )
        doubtful = np.count_nonzero(~(self.pareto_k < MOST_PARETO_K))
        share = f"{doubtful:,} of {self.pareto_k.size:,}"
        return text + (f"; Pareto k is over {MOST_PARETO_K} in {share}" if doubtful else "")

    __repr__ = __str__
