"""From a traced function to its posterior: the search, the choice of coordinates, and the method."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.approximate import variational
from priorly.inference.approximate.laplace import Gaussian, correct_gaussian
from priorly.inference.mcmc.chains import Plan
from priorly.inference.mcmc.nuts import Parameterisation, try_nuts
from priorly.inference.methods import Engines, infer
from priorly.inference.optimise.modes import MOST_DENSE, distinct_modes, lbfgs
from priorly.inference.optimise.newton import Mode
from priorly.inference.results import CHAINS, Diagnostics
from priorly.inference.target import Target
from priorly.language.tracer import Trace
from priorly.numerics.arrays import Matrix, Vector

METHODS = ("auto", "map", "laplace", *variational.METHODS, "nuts")
Tracer = Callable[[Collection[str]], Trace]

_MOST_STARTS, _FEWEST_STARTS = 32, 8
_SEARCH_NANOSECONDS = 4e7
NUDGE = 1e-4
_GUESSES = 64
_SHORT_SEARCH, _LONG_SEARCH = 30, 300
_MOST_LAPLACE = 5000
# With a gradient this cheap NUTS takes a moment, and its check is the stricter one.
_CHEAP_NANOSECONDS = 1e4
# A parameter is sampled as it is once the data narrow it to about half its prior's width.
_WELL_MEASURED = 4.0
_SEVERAL_MODES = (
    "The posterior has several separate modes: tell them apart with ordered=True or tighter priors."
)
_NO_MODE = (
    "No mode was found: raise max_iter, or use inference='auto', as a hierarchical model may have "
    "none."
)


class Fitted(NamedTuple):
    """Draws as positions of `trace`. A point estimate has the draws behind its errors in `around`."""

    trace: Trace
    positions: Matrix
    diagnostics: Diagnostics
    iterations: int
    chains: int = 1
    around: Matrix | None = None


class _Search(NamedTuple):
    """What a search found, best first. `modes` is empty if none was found or looked for."""

    trace: Trace
    target: Target
    ends: Matrix
    values: Vector
    modes: list[Mode]


def fit(tracer: Tracer, method: str, plan: Plan, rng: np.random.Generator) -> Fitted:
    plain = tracer(())
    plan.progress.restart("Searching for modes")
    if method in ("map", "laplace") and plain.dimension > _MOST_LAPLACE:
        raise PriorlyError(f"inference={method!r} is limited to {_MOST_LAPLACE:,} unknowns")
    movable = [name for name, latent in plain.latents.items() if latent.coordinates]
    first = trace = tracer(movable) if movable else plain
    first_target = target = first.target(jacobian=method != "map" or bool(movable))
    starts = _possible_starts(first, target, rng)
    ends, values = lbfgs(target, starts, plan.max_iter or _LONG_SEARCH)
    if not np.isfinite(values[0]):
        raise first.blame(starts)
    first.verify(ends[:1])
    if movable:
        centred = plain.target(jacobian=method != "map")
        top = lbfgs(centred, _convert(first, plain, ends[:2]), plan.max_iter or _LONG_SEARCH)[0]
        at = _convert(plain, first, top[:1])[0]
        trace = tracer([] if method == "map" else _weakly_measured(first, target, at, rng))
        if trace is not first:
            target = centred if trace is plain else trace.target()
            ends = _convert(first, trace, ends[np.isfinite(values)])
            ends, values = lbfgs(target, ends, plan.max_iter or _LONG_SEARCH)
    dense = trace.dimension <= MOST_DENSE or method in ("map", "laplace")
    modes = distinct_modes(target, ends, values, plan.max_iter or 30) if dense else []
    if method not in ("map", "laplace") and not (modes[0].converged if modes else not movable):
        # A density can rise without end into a spike that holds no mass: stay out of it.
        ends, values = lbfgs(first_target, starts, _SHORT_SEARCH)
        ends, modes = _convert(first, trace, ends), []
    search = _Search(trace, target, ends, values, modes)
    other = (plain if trace is first else first) if movable else None

    return infer(_Engines(search, other, plan, rng), method, bool(plan.max_iter))


def _possible_starts(trace: Trace, target: Target, rng: np.random.Generator) -> Matrix:
    count = int(np.clip(_SEARCH_NANOSECONDS / (200 * target.cost), _FEWEST_STARTS, _MOST_STARTS))
    starts = trace.starts(count, rng)
    possible = np.isfinite(target.values(starts))
    for reach in (1.0, 10.0, 100.0):
        if possible.sum() >= min(count // 2, _FEWEST_STARTS):
            break
        more = reach * trace.starts(2 * _MOST_STARTS, rng)
        starts, possible = (
            np.vstack([starts, more]),
            np.r_[possible, np.isfinite(target.values(more))],
        )
    if not possible.any():
        raise trace.blame(starts)
    return starts[possible][:count]


def _convert(source: Trace, to: Trace, positions: Matrix) -> Matrix:
    """The same points in another trace's coordinates."""
    if source is to:
        return positions
    outputs = [
        latent.coordinates[name in to.standardised] if latent.coordinates else latent.free
        for name, latent in source.latents.items()
    ]
    return source.evaluator(outputs)(positions)


def _weakly_measured(
    trace: Trace, target: Target, at: Vector, rng: np.random.Generator
) -> list[str]:
    """The parameters that the data say little about, which are best sampled in units of their prior.

    In those units the curvature is 1 plus what the data add. It is taken at the mode of the model
    as written: where the data are weak, that is deep in the funnel, and they add nothing.
    """
    weak = []
    for name, span in trace.spans().items():
        if name in trace.standardised:
            size = span.stop - span.start
            signs = np.eye(size) if size <= 16 else rng.choice([-1.0, 1.0], (8, size))
            steps = np.zeros((len(signs), at.size))
            steps[:, span] = 1e-4 * signs
            up, down = np.split(target.gradients(np.vstack([at + steps, at - steps]))[1], 2)
            with np.errstate(all="ignore"):
                curvatures = (
                    ((down - up)[:, span] * signs).sum(axis=0) / np.abs(signs).sum(axis=0) / 2e-4
                )
                if not np.quantile(curvatures, 0.25) > _WELL_MEASURED:
                    weak.append(name)
    return weak


def _near(target: Target, position: Vector, mode: Mode | None, rng: np.random.Generator) -> Matrix:
    """Rough draws, pulled in until they are about as probable as true draws would be."""
    scores = rng.standard_normal((_GUESSES, position.size))
    offsets = scores @ mode.covariance_root.T if mode and mode.converged else 0.5 * scores
    top = target.values(position[None])[0]
    for _ in range(12):
        falls = np.nan_to_num(
            top - target.values(position + offsets[:8]), nan=np.inf, posinf=np.inf
        )
        if np.median(falls) < 2 * position.size + 5:
            break
        offsets *= 0.3
    return position + offsets


def _guesses(search: _Search, rng: np.random.Generator) -> Matrix:
    mode = search.modes[0] if search.modes else None
    return _near(search.target, mode.position if mode else search.ends[0], mode, rng)


def _alone(verdict: Diagnostics, search: _Search) -> Diagnostics:
    """An approximation around one mode cannot see the others."""
    return replace(verdict, ok=False, advice=_SEVERAL_MODES) if len(search.modes) > 1 else verdict


@dataclass(frozen=True)
class _Engines(Engines[Fitted]):
    """`other` is the model in the other parameterisation, centred or not, if it has one."""

    search: _Search
    other: Trace | None
    plan: Plan
    rng: np.random.Generator

    def point_estimate(self) -> Fitted:
        search = self.search
        mode = max(search.modes, key=lambda mode: mode.value)
        verdict = Diagnostics(mode.converged, "MAP", advice="" if mode.converged else _NO_MODE)
        # Small steps along the axes of the spread carry the errors to whatever is reported.
        around = mode.position + NUDGE * mode.covariance_root.T
        return Fitted(
            search.trace, mode.position[None], _alone(verdict, search), mode.iterations, 1, around
        )

    def variational(self, method: str) -> Fitted:
        search, plan = self.search, self.plan
        guesses = _guesses(search, self.rng)
        found = variational.fit_variational(
            search.target, guesses, method, plan.draws, plan.max_iter, self.rng, plan.progress
        )
        verdict = _alone(found.diagnostics, search)
        return Fitted(search.trace, found.positions, verdict, found.iterations)

    def laplace(self, has_sampler: bool) -> Fitted | None:
        search, modes = self.search, self.search.modes
        promising = (
            len(modes) == 1 and modes[0].converged and search.target.cost > _CHEAP_NANOSECONDS
        )
        if has_sampler and not promising:
            return None
        self.plan.progress.restart("Weighing the Laplace approximation")
        gaussian = Gaussian(modes[0].position, modes[0].covariance_root)
        found = correct_gaussian(search.target, gaussian, self.plan.draws, self.rng, has_sampler)
        if found is None:
            return None
        verdict = found.diagnostics
        if not modes[0].converged:
            verdict = replace(verdict, ok=False, advice=_NO_MODE)
        return Fitted(search.trace, found.positions, _alone(verdict, search), modes[0].iterations)

    def nuts(self) -> Fitted:
        """Chains start in every mode found, so R-hat fails unless they can cross between them."""
        search, other, starts = self.search, self.other, None
        if len(search.modes) > 1:
            starts = np.array([mode.position for mode in search.modes])
        elif not search.modes:
            good = search.ends[search.values > search.values[0] - 20]
            farthest = np.argsort(-np.abs(good - good[0]).max(axis=1), kind="stable")
            starts = good[np.r_[0, farthest]]
        traces, guesses = [search.trace], _guesses(search, self.rng)
        choices = [Parameterisation(search.target, guesses, _judged(search.trace), starts)]
        if other is not None:
            convert = functools.partial(_convert, search.trace, other)
            moved = None if starts is None else convert(starts)
            traces.append(other)
            choices.append(
                Parameterisation(other.target(), convert(guesses), _judged(other), moved)
            )
        sampled, index = try_nuts(choices, self.plan, self.rng)
        verdict = sampled.diagnostics
        if not verdict.ok and len(search.modes) > 1 and (verdict.rhat or 0) > 1.05:
            verdict = replace(verdict, advice=_SEVERAL_MODES)
        positions = sampled.draws[..., : search.trace.dimension].reshape(-1, search.trace.dimension)
        return Fitted(traces[index], positions, verdict, sampled.iterations, CHAINS)


def _judged(trace: Trace) -> Callable[[Matrix], Matrix]:
    """What must converge: the position, and the parameters that it holds in other units."""
    values = [trace.latents[name].value for name in sorted(trace.standardised)]
    if not values:
        return np.asarray
    evaluator = functools.cache(lambda: trace.evaluator([*trace.parameters, *values]))
    return lambda positions: evaluator()(positions)
