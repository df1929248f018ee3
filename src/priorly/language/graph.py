"""Traced values, and the few operations that everything else is written in.

A value is a flat array with a shape. Indexing, transposing and broadcasting all become one gather,
whose places NumPy works out by doing the same thing to an array of positions.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from priorly.distributions.base import Symbolic, is_symbolic
from priorly.errors import PriorlyError, listing
from priorly.numerics.arrays import Array, floats, indices

Shape = tuple[int, ...]
_serials = itertools.count()
_METHODS = (
    "sum mean prod max min var std cumsum cumprod dot clip squeeze ravel repeat take diagonal "
    "trace swapaxes"
)


RULES: dict[str, Callable[..., Any]] = {}
"""The traced version of each function by name. The modules that define them register them here."""


class Traced(NDArrayOperatorsMixin, Symbolic):
    """An array that depends on parameters. It records what NumPy is asked to do with it."""

    __pandas_priority__ = 5000

    def __init__(self, kind: str, inputs: Sequence["Traced"], shape: Shape, detail: Any = None):
        self.kind, self.inputs, self.shape, self.detail = kind, tuple(inputs), shape, detail
        self.size, self.ndim = math.prod(shape), len(shape)
        self.serial = next(_serials)
        self.names: frozenset[str] = frozenset().union(*(part.names for part in inputs))
        self.in_scan: bool = kind == "turn" or any(part.in_scan for part in inputs)

    def __repr__(self) -> str:
        return f"a value of shape {self.shape}" + (
            f" that depends on {listing(sorted(self.names), 4)}" if self.names else ""
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        # `x += y` gives a new value; one that is written into an array of data would be lost.
        if "out" in options and not isinstance(options.pop("out")[0], Traced):
            raise PriorlyError(f"cannot update an array in place with {self}: write `a = a + b`")
        if method == "reduce":
            options = {"axis": 0} | {k: v for k, v in options.items() if (k, v) != ("dtype", None)}
        if method == "outer" and name in RULES:
            return self._apply("ufunc.outer", (RULES[name], *inputs), options)
        return self._apply(name if method == "__call__" else f"{name}.{method}", inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self._apply(function.__name__, arguments, options)

    def _apply(self, name: str, arguments: Any, options: dict[str, Any]) -> Any:
        if name not in RULES:
            raise PriorlyError(f"the function {name!r} is not supported on {self}")
        try:
            return RULES[name](*arguments, **options)
        except PriorlyError:
            raise
        except (TypeError, ValueError, IndexError) as error:
            raise PriorlyError(
                f"{name!r} cannot be applied in this way to {self}: {error}"
            ) from None

    def log_density(self, distribution: Any, x: Any) -> Any:
        return RULES["log_density"](distribution, x)

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS.split():
            raise AttributeError(f"{name!r} is not supported on {self.__dict__ and self}")
        return lambda *arguments, **options: getattr(np, name)(self, *arguments, **options)

    def reshape(self, *shape: Any) -> "Traced":
        return view(self, hollow(self.shape).reshape(*shape).shape)

    def flatten(self) -> "Traced":
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> "Traced":
        return rearrange(self, lambda places: places.transpose(*axes))

    T = property(transpose)
    mT = property(lambda self: np.swapaxes(self, -1, -2))

    def __len__(self) -> int:
        return len(hollow(self.shape))

    def __iter__(self) -> Iterator["Traced"]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, key: Any) -> "Traced":
        if is_symbolic(key):
            raise PriorlyError(f"an index must be data, not {key}: use np.where or a Mixture")
        if type(key) is int and self.ndim and 0 <= key < self.shape[0]:
            return view(self, self.shape[1:], key * (self.size // self.shape[0]))
        try:
            return rearrange(self, lambda places: places[key])
        except IndexError as error:
            raise PriorlyError(f"cannot index {self}: {error}") from None

    def __setitem__(self, key: Any, value: Any) -> None:
        raise PriorlyError(f"cannot assign into {self}: use np.where, np.stack or m.scan")

    def __bool__(self) -> bool:
        raise PriorlyError(
            f"Python's `if`, `and`, `max` and the like cannot test {self}: use np.where"
        )

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise PriorlyError(
            f"{self} cannot become a plain number or array: use NumPy's functions rather than "
            "those of `math`, and np.stack rather than np.array or assignment"
        )

    __float__ = __int__ = __index__ = __array__ = _refuse


def hollow(shape: Shape) -> Array:
    """An array that has a shape and takes no memory."""
    return np.broadcast_to(False, shape)


def lift(value: Any) -> Traced:
    """Anything that may stand in arithmetic, as a traced value."""
    if isinstance(value, Traced):
        return value
    if isinstance(value, list | tuple) and is_symbolic(value):
        return join(np.stack, value)
    try:
        array = floats(value)
    except (TypeError, ValueError):
        raise PriorlyError(f"expected numbers, not {value!r:.80}") from None
    if value is None:
        raise PriorlyError("expected numbers, not None: an argument of the model was left out")
    return Traced("constant", (), array.shape, array)


def operation(kind: str, inputs: Sequence[Traced], shape: Shape, *sizes: int) -> Traced:
    """An application of the interpreter's step of that name."""
    return Traced(kind, inputs, shape, sizes)


def stored(x: Traced) -> Traced:
    """A constant copied to where it has adjoints, for steps that write them without looking."""
    return Traced("join", [x], x.shape) if x.kind == "constant" else x


def view(x: Traced, shape: Shape, start: int = 0) -> Traced:
    """Consecutive entries, which cost nothing to take."""
    if shape == x.shape:
        return x
    if x.kind == "constant":
        return lift(x.detail.ravel()[start : start + math.prod(shape)].reshape(shape))
    return Traced("view", (x,), shape, start)


def rearrange(x: Any, move: Callable[[Array], Any]) -> Traced:
    """The result of any function that only picks, repeats or reorders entries."""
    x = lift(x)
    if x.kind == "constant":
        return lift(move(x.detail))
    # One gather can do the work of two, and two that undo each other leave a view.
    whole = x.inputs[0] if x.kind == "view" and x.inputs[0].size == x.size else x
    picks = whole.detail.astype(np.intp) if whole.kind == "gather" else np.arange(x.size)
    places = np.asarray(move(picks.reshape(x.shape)))
    x = whole.inputs[0] if whole.kind == "gather" else x
    flat = places.ravel()
    if flat.size == 0:
        return lift(np.empty(places.shape))
    if flat[-1] - flat[0] == flat.size - 1 and (np.diff(flat) == 1).all():
        return view(x, places.shape, int(flat[0]))
    return Traced("gather", (x,), places.shape, indices(flat))


def broadcast(x: Any, shape: Shape) -> Traced:
    return rearrange(x, lambda places: np.broadcast_to(places, shape))


def common_shape(*values: Traced) -> Shape:
    try:
        return np.broadcast_shapes(*(value.shape for value in values))
    except ValueError:
        raise PriorlyError(f"shapes do not match: {' and '.join(map(repr, values))}") from None


def entrywise(function: Any, *arguments: Any) -> Traced:
    """One of `elementary` or of the densities, with broadcasting."""
    inputs = [lift(argument) for argument in arguments]
    shape = common_shape(*inputs)
    size = math.prod(shape)
    inputs = [x if x.size in (1, size) else broadcast(x, shape) for x in inputs]
    return Traced("entrywise", inputs, shape, function)


def flatten_all(values: Sequence[Any]) -> Traced:
    """All the entries, end to end."""
    parts = [lift(value) for value in values]
    shape = (sum(part.size for part in parts),)
    return view(parts[0], shape) if len(parts) == 1 else Traced("join", parts, shape)


def join(
    combine: Callable[..., Array], values: Sequence[Any], *more: Any, **options: Any
) -> Traced:
    """`np.stack` and its kin."""
    parts = [lift(value) for value in values]
    ends = itertools.accumulate(part.size for part in parts)
    spans = [(end - part.size, end, part.shape) for part, end in zip(parts, ends, strict=True)]
    return rearrange(
        flatten_all(parts),
        lambda places: combine([places[a:b].reshape(s) for a, b, s in spans], *more, **options),
    )


def ancestors(roots: Sequence[Traced], follow: Callable[[Traced], bool]) -> list[Traced]:
    """The roots, and the inputs of each that `follow` accepts, in the order they were made."""
    found: dict[int, Traced] = {}
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if node.serial not in found:
            found[node.serial] = node
            waiting += node.inputs if follow(node) else ()
    return [found[serial] for serial in sorted(found)]


def scan(
    step: Callable[[Traced, list[Traced]], Traced], start: Traced, rows: list[Traced]
) -> Traced:
    """The state after each row, for a `step` from a flat state and one row of each array."""
    turns = len(rows[0])
    slots = [Traced("turn", (), shape) for shape in (start.shape, *(x.shape[1:] for x in rows))]
    for slot, source in zip(slots, [start, *rows], strict=True):
        slot.names = source.names
    result = step(slots[0], slots[1:])
    reached = ancestors([result], lambda node: node.in_scan)
    body = [node for node in reached if node.in_scan and node.kind != "turn"]
    outside = [start, *map(stored, rows), *(node for node in reached if not node.in_scan)]
    own = {slot.serial for slot in slots}
    foreign = any(node.kind == "turn" and node.serial not in own for node in reached)
    if foreign or any(node.in_scan for node in outside):
        raise PriorlyError("a scan cannot run inside another: carry an array in one scan instead")
    history = Traced("scan", outside, (turns + 1, start.size), (slots, body, result))
    return view(history, (turns, start.size), start.size)
