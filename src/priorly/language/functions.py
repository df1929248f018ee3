"""NumPy's functions on traced values, each written in the operations of `graph`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from priorly.errors import PriorlyError
from priorly.language import elementary
from priorly.language.graph import (
    RULES,
    Traced,
    entrywise,
    join,
    lift,
    operation,
    rearrange,
    stored,
    view,
)

# From this many rows, a constant matrix is faster stored column by column.
_TALL = 24


def _power(x: Any, y: Any) -> Any:
    if not isinstance(y, Traced | list | tuple) and np.ndim(y) == 0 and y in (0.5, 1, 2, 3):
        return np.sqrt(x) if y == 0.5 else functools.reduce(np.multiply, [x] * int(y))
    return entrywise(elementary.power, x, y)


def _along_last(x: Traced, axis: Any) -> Traced:
    """The array with the axes to reduce made into one, at the end."""
    axes = tuple(range(x.ndim)) if axis is None else tuple(np.atleast_1d(axis))
    moved: Any = np.moveaxis(x, axes, range(-len(axes), 0))  # type: ignore[type-var]
    kept = moved.shape[: x.ndim - len(axes)]
    return view(moved, (*kept, math.prod(moved.shape[len(kept) :])))


def _reduction(reduce: Callable[[Any], Traced]) -> Callable[..., Any]:
    def function(x: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
        result = reduce(x if axis == -1 else _along_last(x, axis))
        axes = range(x.ndim) if axis is None else np.atleast_1d(axis) % x.ndim
        ones = tuple(1 if at in axes else length for at, length in enumerate(x.shape))
        return view(result, ones) if keepdims else result

    return function


def _sum_last(x: Traced) -> Traced:
    if x.kind == "constant":
        return lift(x.detail.sum(axis=-1))
    return operation("sum_rows", [x], x.shape[:-1], math.prod(x.shape[:-1]), x.shape[-1])


def _fold(combine: Any) -> Callable[..., Any]:
    """A reduction as a tree of entrywise steps."""

    def reduce(last: Any) -> Traced:
        x = np.moveaxis(last, -1, 0)
        while (length := len(x)) > 1:
            half = length // 2
            merged = combine(x[:half], x[half : 2 * half])
            x = np.concatenate([merged, x[-1:]]) if length % 2 else merged
        return x[0]

    return _reduction(reduce)


def _cumsum(x: Any, axis: int | None = None) -> Any:
    if x.kind == "constant":
        return lift(x.detail.cumsum(axis))
    last = x.reshape(-1) if axis is None else np.moveaxis(x, axis, -1)
    sums: Any = operation("cumsum", [last], last.shape, last.size // last.shape[-1], last.shape[-1])
    return sums if axis is None else np.moveaxis(sums, -1, axis)


def _cumprod(x: Any, axis: int | None = None) -> Any:
    first = x.reshape(-1) if axis is None else np.moveaxis(x, axis, 0)
    for power in range((len(first) - 1).bit_length()):
        first = np.concatenate([first[: 2**power], first[2**power :] * first[: -(2**power)]])
    return first if axis is None else np.moveaxis(first, 0, axis)


def _var(x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    squares = np.square(x - x.mean(axis, keepdims=True)).sum(axis, keepdims=keepdims)
    return squares / (x.size // squares.size - ddof)


def _matmul(left: Any, right: Any) -> Any:
    a: Any = lift(left)
    b: Any = lift(right)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise PriorlyError(f"shapes do not match for a matrix product: {a} and {b}")
    if b.ndim > 2:
        stacked = ((a if a.ndim > 1 else a[None])[..., None, :] * b.mT[..., None, :, :]).sum(-1)
        return stacked if a.ndim > 1 else stacked[..., 0, :]
    width, shape = a.shape[-1], a.shape[:-1] + b.shape[1:]
    rows = math.prod(a.shape[:-1])
    if a.kind == "constant" and b.kind != "constant" and b.ndim == 1 and rows >= _TALL:
        columns = lift(a.detail.reshape(rows, width).T)
        return operation("project", [columns, b], shape, rows, width, rows)
    return operation("products", [a, b.T], shape, rows, math.prod(b.shape[1:]), width)


def _dot(a: Any, b: Any) -> Any:
    a, b = lift(a), lift(b)
    if b.ndim > 2:
        raise PriorlyError(f"np.dot of {b} is not supported: use @")
    return a @ b if a.ndim and b.ndim else a * b


def _for_each_matrix(function: Callable[..., Traced]) -> Callable[..., Any]:
    """Extend a function of one square matrix to stacks of them."""

    def stacked(matrix: Any) -> Traced:
        matrix = lift(matrix)
        if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
            raise PriorlyError(f"expected a square matrix, not {matrix}")
        return function(matrix) if matrix.ndim == 2 else join(np.stack, list(map(stacked, matrix)))

    return stacked


@_for_each_matrix
def cholesky(matrix: Traced) -> Traced:
    if matrix.kind == "constant":
        return lift(np.linalg.cholesky(matrix.detail))
    return operation("cholesky", [matrix], matrix.shape, len(matrix))


def whiten(root: Any, rows: Any) -> Any:
    """root⁻¹ x for each x on the last axis of `rows`."""
    if root.ndim > 2:
        return (np.linalg.inv(root) * rows[..., None, :]).sum(-1)
    return operation("whiten", [root, rows], rows.shape, rows.size // len(root), len(root))


def _eliminate(matrix: Traced) -> Traced:
    return operation("invert", [stored(matrix)], (2 * matrix.size + 2,), len(matrix))


_inv = _for_each_matrix(lambda matrix: view(_eliminate(matrix), matrix.shape))
_log_size_and_sign = _for_each_matrix(lambda matrix: _eliminate(matrix)[-2:])


def _slogdet(matrix: Any) -> tuple[Any, Any]:
    both = _log_size_and_sign(matrix)
    return both[..., 1], both[..., 0]


def _det(matrix: Any) -> Any:
    sign, log_size = _slogdet(matrix)
    return sign * np.exp(log_size)


def _padded(function: Any) -> Callable[..., Traced]:
    """The traced version of a function that rearranges entries and fills the rest with zeros."""

    def padded(x: Any, *more: Any, **options: Any) -> Traced:
        with_zero = join(np.concatenate, [[0.0], x.reshape(-1)])
        return rearrange(with_zero, lambda at: function(at[1:].reshape(x.shape), *more, **options))

    return padded


def _rearranged(function: Any) -> Callable[..., Traced]:
    return lambda x, *more, **options: rearrange(x, lambda at: function(at, *more, **options))


def _diff(x: Any, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        x = np.delete(x, 0, axis) - np.delete(x, -1, axis)
    return x


def _clip(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _outer(function: Any, a: Any, b: Any) -> Any:
    a, b = lift(a), lift(b)
    return function(view(a, a.shape + (1,) * b.ndim), b)


_DIRECT = (
    "add subtract multiply divide maximum logaddexp less exp expm1 log log1p sqrt expit tanh sin "
    "arctan gammaln log_ndtr"
)
UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(entrywise, getattr(elementary, name)) for name in _DIRECT.split()},
    "power": _power,
    "matmul": _matmul,
    "negative": lambda x: x * -1.0,
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1.0 / x,
    "absolute": lambda x: np.maximum(x, -x),
    "sign": lambda x: (x > 0) - (x < 0),
    "minimum": lambda x, y: -np.maximum(-lift(x), -lift(y)),
    "hypot": lambda x, y: np.sqrt(np.square(x) + np.square(y)),
    "exp2": lambda x: np.exp(x * math.log(2)),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "cos": lambda x: np.sin(x + math.pi / 2),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "sinh": lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
    "cosh": lambda x: (np.exp(x) + np.exp(-x)) / 2,
    "arcsin": lambda x: np.arctan(x / np.sqrt(1 - x * x)),
    "arccos": lambda x: math.pi / 2 - np.arcsin(x),
    "arctanh": lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
    "logit": lambda x: np.log(x) - np.log1p(-x),
    "log_expit": lambda x: -np.logaddexp(0.0, -x),
    "ndtr": lambda x: np.exp(UFUNCS["log_ndtr"](x)),
    "erf": lambda x: 2 * UFUNCS["ndtr"](x * math.sqrt(2)) - 1,
    "greater": lambda x, y: np.less(y, x),
    "less_equal": lambda x, y: 1 - np.less(y, x),
    "greater_equal": lambda x, y: 1 - np.less(x, y),
    "not_equal": lambda x, y: np.less(x, y) + np.less(y, x),
    "equal": lambda x, y: 1 - np.not_equal(x, y),
    **dict.fromkeys(["bitwise_and", "logical_and"], lambda x, y: np.where(x, lift(y) != 0, 0.0)),
    **dict.fromkeys(["bitwise_or", "logical_or"], lambda x, y: np.where(x, 1.0, lift(y) != 0)),
    **dict.fromkeys(["invert", "logical_not"], lambda x: x == 0),
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "add": _reduction(_sum_last),
    **{name: _fold(getattr(np, name)) for name in ("multiply", "maximum", "minimum", "logaddexp")},
}
_MOVES = (
    "reshape ravel transpose swapaxes moveaxis squeeze expand_dims broadcast_to repeat tile take "
    "take_along_axis flip roll diagonal delete atleast_1d atleast_2d copy"
)
_JOINS = "stack concatenate hstack vstack column_stack"
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _rearranged(getattr(np, name)) for name in _MOVES.split()},
    **{name: functools.partial(join, getattr(np, name)) for name in _JOINS.split()},
    **{name: _padded(getattr(np, name)) for name in ("diag", "tril", "triu")},
    **{name: lambda x, name=name: getattr(x, name) for name in ("shape", "ndim", "size")},
    **dict.fromkeys(["max", "amax"], _REDUCTIONS["maximum"]),
    **dict.fromkeys(["min", "amin"], _REDUCTIONS["minimum"]),
    "sum": _REDUCTIONS["add"],
    "prod": _REDUCTIONS["multiply"],
    "mean": _reduction(lambda x: _sum_last(x) / x.shape[-1]),
    "var": _var,
    "std": lambda *arguments, **options: np.sqrt(_var(*arguments, **options)),
    "cumsum": _cumsum,
    "cumprod": _cumprod,
    "diff": _diff,
    "clip": _clip,
    "where": lambda test, x, y: entrywise(elementary.where, test, x, y),
    "append": lambda x, y: join(np.concatenate, [lift(x).reshape(-1), lift(y).reshape(-1)]),
    "zeros_like": lambda x: np.zeros(x.shape),
    "ones_like": lambda x: np.ones(x.shape),
    "dot": _dot,
    "outer": lambda a, b: _outer(np.multiply, lift(a).reshape(-1), lift(b).reshape(-1)),
    "trace": lambda x: x.diagonal().sum(-1),
    "norm": lambda x, *, axis=None: np.sqrt(np.square(x).sum(axis)),
    "cholesky": cholesky,
    "inv": _inv,
    "solve": lambda a, b: (_inv(a) if isinstance(a, Traced) else np.linalg.inv(a)) @ b,
    "slogdet": _slogdet,
    "det": _det,
}


RULES.update(UFUNCS | FUNCTIONS | {"ufunc.outer": _outer})
RULES.update({f"{name}.reduce": rule for name, rule in _REDUCTIONS.items()})
