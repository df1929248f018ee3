"""The `m` that a model's function is given: what it can do, and errors that name the user's line."""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import NON_NEGATIVE, is_symbolic
from priorly.errors import PriorlyError, unknown
from priorly.inference.transforms import constrain, unconstrain
from priorly.language import forms, latents
from priorly.language.graph import Shape
from priorly.numerics.arrays import Array

_LIBRARIES = tuple(str(Path(file).parent) for file in (np.__file__, Path(__file__).parent))


def users_line(frames: Any) -> str:
    """The innermost place among (frame, line) pairs that is in neither NumPy nor this package."""
    for frame, line in frames:
        file = frame.f_code.co_filename
        if not file.startswith(_LIBRARIES) and file != contextlib.__file__:
            return f"{Path(file).name}, line {line}"
    return "in the model"


class Handle:
    """Subclasses say what each statement does: record it, or carry it out on numbers."""

    def __init__(self) -> None:
        self._prefix = ""
        self._names: set[str] = set()
        self._scanning = False

    def run(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
        try:
            function(self, **arguments)
        except PriorlyError as error:
            where = users_line(reversed(list(traceback.walk_tb(error.__traceback__))))
            error.args = (f"{error} ({where})",)
            raise

    def sample(self, name: str, prior: Any, shape: Any = None, *, ordered: bool = False) -> Any:
        """An unknown. `shape` asks for an array of them, and `ordered` sorts its last axis."""
        with self._naming(name) as full:
            forms.check(prior)
            return self._sample(full, prior, forms.full_shape(prior, shape), ordered)

    def observe(
        self, name: str, distribution: Any, data: Any, *, impute: bool = False, weights: Any = None
    ) -> Any:
        """Data that came from a distribution; None when they are to be simulated or predicted.

        A NaN is integrated out. With `impute` it becomes an unknown instead, and the result has
        it filled in. `weights` say how many times each value was seen.
        """
        with self._naming(name) as full:
            forms.check(distribution)
            if data is not None and not is_symbolic(data):
                data = _numbers(data)
            if data is not None:
                batch, event = forms.shapes(distribution)
                forms.require_fit(batch + event, np.shape(data))
                if event and np.shape(data)[-len(event) :] != event:
                    raise PriorlyError(f"its shape is {np.shape(data)}, but one value has {event}")
            if weights is not None:
                weights = NON_NEGATIVE.check(weights, "each weight")
            return self._observe(full, distribution, data, impute, weights)

    def track(self, name: str, value: Any) -> Any:
        """Report a derived value beside the parameters."""
        with self._naming(name) as full:
            return self._track(full, value)

    def factor(self, name: str, log_density: Any) -> None:
        """Add a term, or the sum of an array of them, to the log-likelihood."""
        with self._naming(name) as full:
            self._factor(full, log_density)

    @contextlib.contextmanager
    def scope(self, name: str) -> Iterator["Handle"]:
        """Inside `with m.scope("a"):`, a variable `x` is named `a.x`."""
        outer = self._prefix
        self._prefix = f"{outer}{name}."
        try:
            yield self
        finally:
            self._prefix = outer

    def scan(self, step: Callable[..., Any], start: Any, *sequences: Any) -> Any:
        """The state after each `state = step(state, *rows)`, along a new first axis.

        The rows come from the first axis of the sequences. A tuple of states gives a tuple.
        """
        lengths = {np.shape(sequence)[:1] for sequence in sequences}
        if len(lengths) != 1 or lengths & {(), (0,)}:
            found = [np.shape(sequence) for sequence in sequences]
            raise PriorlyError(
                f"scan needs one or more sequences of one length, not shapes {found}"
            )
        several = isinstance(start, tuple)
        starts = start if several else (start,)
        expected = [np.shape(part) for part in starts]

        def checked(states: list[Any], rows: Any) -> list[Any]:
            result = step(tuple(states) if several else states[0], *rows)
            results = list(result) if several and isinstance(result, tuple) else [result]
            if (found := [np.shape(part) for part in results]) != expected:
                raise PriorlyError(
                    f"a scan's state has shapes {expected}, but its step gave {found}"
                )
            return results

        outer, self._scanning = self._scanning, True
        try:
            histories = self._scan(checked, list(starts), sequences)
        finally:
            self._scanning = outer
        return tuple(histories) if several else histories[0]

    def transfer(self, fit: Any, *names: str) -> Any:
        """Unknowns whose prior is their posterior in an earlier `pr.Model`; a tuple for several.

        The posterior is carried as one Gaussian on the scale that frees each from its limits.
        """
        limits = getattr(fit, "limits_", None)
        if limits is None or not names:
            raise PriorlyError("transfer takes a fitted pr.Model, then names of its parameters")
        if not fit.diagnostics().ok:
            raise PriorlyError("the fit given to transfer failed its check")
        columns = []
        for name in names:
            if name not in fit.posterior_:
                raise unknown("parameter", name, fit.posterior_)
            if name not in limits:
                raise PriorlyError(
                    f"only a parameter with fixed limits can be transferred: {name!r}"
                )
            draws = fit.posterior_[name]
            columns.append(unconstrain(draws, *limits[name]).reshape(len(draws), -1))
        table = np.hstack(columns)
        if len(table) < 10 * table.shape[1]:
            raise PriorlyError(f"transfer needs ten draws for each of the {table.shape[1]} numbers")
        root = np.linalg.cholesky(np.atleast_2d(np.cov(table.T)))
        scores = self.sample(f"_{'+'.join(names)}", dist.Normal(), len(root))
        line, values = table.mean(axis=0) + root @ scores, []
        for name, column in zip(names, columns, strict=True):
            free, line = line[: column.shape[1]], line[column.shape[1] :]
            free, (low, high) = free.reshape(fit.posterior_[name].shape[1:]), limits[name]
            if is_symbolic(free):
                falling = np.isinf(low) and np.isfinite(high)
                value = latents.constrain(-free if falling else free, low, high)[0]
            else:
                value = constrain(free, low, high)[0]
            values.append(self.track(name, value))
            self._limit(self._prefix + name, low, high)
        return tuple(values) if len(names) > 1 else values[0]

    @contextlib.contextmanager
    def _naming(self, name: Any) -> Iterator[str]:
        if not isinstance(name, str) or not name:
            raise PriorlyError(f"the first argument is a name, not {name!r:.60}")
        full = self._prefix + name
        if full in self._names:
            raise PriorlyError(f"the name {full!r} is used twice: rename one, or use m.scope")
        if self._scanning:
            raise PriorlyError(f"{full!r} is inside a scan: make it outside, and pass in its rows")
        self._names.add(full)
        try:
            yield full
        except ValueError as error:
            raise PriorlyError(f"{full!r}: {error}") from None

    def _sample(self, name: str, prior: Any, shape: Shape, ordered: bool) -> Any:
        raise NotImplementedError

    def _observe(self, name: str, distribution: Any, data: Any, impute: bool, weights: Any) -> Any:
        raise NotImplementedError

    def _track(self, name: str, value: Any) -> Any:
        raise NotImplementedError

    def _factor(self, name: str, log_density: Any) -> None:
        raise NotImplementedError

    def _scan(self, step: Callable[..., list[Any]], starts: list[Any], sequences: Any) -> list[Any]:
        raise NotImplementedError

    def _limit(self, name: str, low: float, high: float) -> None:
        """Note the fixed limits of a variable."""


def _numbers(data: Any) -> Array:
    try:
        values = np.asarray(
            np.ma.filled(data.astype(float), np.nan) if np.ma.isMA(data) else data, float
        )
    except (TypeError, ValueError) as error:
        raise PriorlyError(f"the data must be numbers: {error}") from None
    if values.size == 0:
        raise PriorlyError("the data are empty")
    return values
