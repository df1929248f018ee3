"""Runs a model's function once, on traced values, and keeps what it said."""

import inspect
import math
import traceback
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Deferred, is_symbolic
from priorly.errors import PriorlyError
from priorly.inference.target import Target
from priorly.inference.transforms import unconstrain
from priorly.language import forms, graph, latents
from priorly.language.graph import Shape, Traced, lift
from priorly.language.handle import Handle, users_line
from priorly.language.scores import log_density
from priorly.language.tape import Tape
from priorly.numerics.arrays import Array, Matrix, Vector


class Term(NamedTuple):
    """A part of the log-density, with the statement that gave it."""

    name: str
    value: Traced
    line: str


class Observation(NamedTuple):
    """`scores` has the log-density of each value; those that are `seen` count `weights` times."""

    data: Array
    scores: Traced
    seen: Array
    weights: Array | None
    discrete: bool


class Trace(Handle):
    """A traced model. The parameters named in `standardised` move in units of their priors."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Mapping[str, Any],
        standardised: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.standardised = frozenset(standardised)
        self.latents: dict[str, latents.Latent] = {}
        self.reported: dict[str, Traced] = {}
        self.observations: dict[str, Observation] = {}
        self.limits: dict[str, tuple[float, float]] = {}
        self.terms: list[Term] = []
        self.factors: list[str] = []
        self.unnormalised: list[str] = []
        self._jacobians: list[Traced] = []
        self._priors: dict[str, Any] = {}
        self._conditions: list[tuple[Term, Callable[[Array], Array]]] = []
        self.run(function, arguments)
        self.parameters = [latent.free for latent in self.latents.values()]
        self.dimension = sum(free.size for free in self.parameters)
        if not self.dimension:
            raise PriorlyError("the model has no unknowns: make one with m.sample")

    def target(self, jacobian: bool = True) -> Target:
        """The log posterior. Without the Jacobian, its maximum is that of the parameters as
        reported.
        """
        terms = [term.value for term in self.terms] + (self._jacobians if jacobian else [])
        return Tape(self.parameters, [term for term in terms if term.size]).target

    def evaluator(self, outputs: list[Any]) -> Callable[[Matrix], Matrix]:
        """A function from positions to the outputs, flat and side by side."""
        return Tape(self.parameters, outputs=outputs).outputs

    def spans(self) -> dict[str, slice]:
        """Where each parameter stands in a position."""
        ends = np.cumsum([free.size for free in self.parameters]).tolist()
        return dict(zip(self.latents, map(slice, [0, *ends], ends), strict=False))

    def starts(self, count: int, rng: np.random.Generator) -> Matrix:
        """Positions to search from. Every other one takes what it can from the priors."""
        starts = rng.uniform(-2, 2, (count, self.dimension))
        starts[0] *= 0.05
        for name, span in self.spans().items():
            if name in self._priors and name in self.limits:
                prior, shape = self._priors[name], self.latents[name].free.shape
                shape = shape[: len(shape) - len(prior.event_shape)]
                with np.errstate(all="ignore"):
                    drawn = unconstrain(
                        prior._sample(rng, (count // 2, *shape)), *self.limits[name]
                    )
                drawn = drawn.reshape(count // 2, -1)
                starts[1::2, span] = np.where(np.isfinite(drawn), drawn, starts[1::2, span])
        return starts

    def blame(self, positions: Matrix) -> PriorlyError:
        """The error for a model that is impossible at all these positions."""
        for term in self.terms:
            bad = ~np.isfinite(self.evaluator([term.value])(positions[:8]))
            if bad.any(axis=1).all():
                place = np.unravel_index(bad.sum(axis=0).argmax(), term.value.shape)
                return PriorlyError(
                    f"{_entry(term.name, place)} is impossible, or its distribution has an invalid "
                    f"parameter, at every starting point that was tried ({term.line})"
                )
        return PriorlyError("the model has no finite density and gradient at any point tried")

    def verify(self, positions: Matrix) -> None:
        """Refuse parameters that break a rule which their densities take on trust."""
        for (rule, value, line), holds in self._conditions:
            if not holds(self.evaluator([value])(positions).reshape(-1, *value.shape)).all():
                raise PriorlyError(f"{rule} ({line})")

    def _add(self, name: str, value: Any, distribution: Any = None) -> None:
        line = users_line(traceback.walk_stack(inspect.currentframe()))
        self.terms.append(Term(name, lift(value), line))
        for rule, parameter, holds in (
            forms.conditions(distribution) if distribution is not None else ()
        ):
            self._conditions.append((Term(f"{name!r}: {rule}", parameter, line), holds))

    def _new(self, name: str, shape: Shape) -> Traced:
        free = Traced("parameter", (), shape)
        free.names = frozenset([name])
        return free

    def _sample(self, name: str, prior: Any, shape: Shape, ordered: bool) -> Any:
        kind, given = forms.parts(prior)
        if kind is dist.PointMass:
            return self._track(name, graph.broadcast(given["value"], shape))
        centred = name not in self.standardised
        latent = latents.make_latent(prior, shape, ordered, centred, lambda s: self._new(name, s))
        self.latents[name], self.reported[name] = latent, latent.value
        self._jacobians += latent.jacobians
        self._add(name, latent.prior, prior)
        batch = forms.shapes(prior)[0]
        if kind is dist.Flat or (ordered and batch[-1:] not in ((), (1,))):
            self.unnormalised.append(name)
        low, high = forms.bounds(prior)
        plain = not (ordered or kind in (dist.LKJ, dist.Dirichlet) or is_symbolic([low, high]))
        if plain and np.size(low) == np.size(high) == 1:
            self._limit(name, np.asarray(low, float).item(), np.asarray(high, float).item())
        if not isinstance(prior, Deferred) and kind is not dist.Flat:
            self._priors[name] = prior
        # Messages should name this variable, and not also all that it was made from.
        latent.value.names = frozenset([name])
        return latent.value

    def _observe(self, name: str, distribution: Any, data: Any, impute: bool, weights: Any) -> Any:
        if data is None:
            raise PriorlyError("its data are None; `fit` needs them")
        if is_symbolic(data):
            raise PriorlyError(f"its data are {data}: use m.factor for a term in unknowns")
        _check_possible(distribution, data)
        axes = tuple(range(-len(forms.shapes(distribution)[1]), 0))
        gaps = np.isnan(data)
        seen, filled = ~gaps.any(axis=axes), data
        unknowns = gaps.any() and (impute or (gaps.all(axis=axes) == seen).any())
        if unknowns:
            filled = self._impute(name, distribution, data, gaps)
        elif gaps.any():
            if not seen.any():
                raise PriorlyError("all its data are missing")
            filled = np.where(gaps, data[seen][0], data)
        scores = log_density(distribution, filled)
        term = scores if unknowns or seen.all() else np.where(seen, scores, 0.0)
        if weights is not None:
            forms.require_fit(weights.shape, seen.shape)
            weights = np.broadcast_to(weights, seen.shape)
            term, seen = np.where(weights > 0, term * weights, 0.0), seen & (weights > 0)
        self._add(name, term, distribution)
        discrete = forms.is_discrete(distribution)
        self.observations[name] = Observation(data, scores, seen, weights, discrete)
        return filled if unknowns else data

    def _impute(self, name: str, distribution: Any, data: Array, gaps: Array) -> Traced:
        if forms.is_discrete(distribution) or forms.is_a(
            distribution, dist.Dirichlet | dist.Censored
        ):
            raise PriorlyError("only continuous values can be imputed; others are integrated out")
        label = f"{name}.missing"
        free = self._new(label, (int(gaps.sum()),))
        low, high = (
            limit if np.ndim(limit) == 0 else np.broadcast_to(limit, data.shape)[gaps]
            for limit in forms.bounds(distribution)
        )
        value, jacobians = latents.constrain(free, low, high)
        self.latents[label] = latents.Latent(free, value, 0.0, jacobians)
        self.reported[label] = value
        self._jacobians += jacobians
        places = np.arange(data.size).reshape(data.shape)
        places[gaps] = data.size + np.arange(free.size)
        return graph.flatten_all([data, value])[places]

    def _track(self, name: str, value: Any) -> Any:
        self.reported[name] = lift(value)
        return value

    def _factor(self, name: str, log_density: Any) -> None:
        self.factors.append(name)
        self._add(name, log_density)

    def _limit(self, name: str, low: float, high: float) -> None:
        self.limits[name] = low, high

    def _scan(self, step: Callable[..., list[Any]], starts: list[Any], sequences: Any) -> list[Any]:
        shapes = [np.shape(start) for start in starts]
        ends = np.cumsum([math.prod(shape) for shape in shapes]).tolist()
        spans = list(zip([0, *ends], ends, shapes, strict=False))

        def flat_step(state: Traced, rows: list[Traced]) -> Traced:
            states = [graph.view(state, shape, first) for first, _, shape in spans]
            return graph.flatten_all(step(states, rows))

        history = graph.scan(flat_step, graph.flatten_all(starts), list(map(lift, sequences)))
        return [history[:, a:b].reshape(len(history), *shape) for a, b, shape in spans]


def _entry(name: str, place: Any) -> str:
    return repr(name) + (f" at [{', '.join(map(str, place))}]" if len(place) else "")


def _check_possible(distribution: Any, data: Vector) -> None:
    low, high = forms.bounds(distribution)
    kind = forms.parts(distribution)[0]
    if kind is dist.Flat:
        raise PriorlyError(f"data cannot come from {kind.__name__}")
    bad = np.isinf(data)
    bad |= False if is_symbolic(low) else data < low
    bad |= False if is_symbolic(high) else data > high
    if forms.is_discrete(distribution) and kind is not dist.PointMass:
        bad |= np.floor(data) < data
    if bad.any():
        place = np.unravel_index(bad.argmax(), data.shape)
        at = f" at [{', '.join(map(str, place))}]" if place else ""
        raise PriorlyError(f"the value {data[place]:g}{at} is impossible under {kind.__name__}")
