"""How kernels are compiled and cached.

`kernel` marks a function that Python calls, `inner` one that only kernels call, and `inline` a
small scalar function. None may allocate, unless it says so: without allocation Numba counts no
references, which halves compile time and keeps threads from contending for shared arrays.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, overload

from numba import config, extending

from priorly.numerics.compile.pipeline import PartCompiler, cached_dispatcher
from priorly.numerics.cores import within_quota

Function = TypeVar("Function", bound=Callable[..., Any])

# NaN and infinity keep their meaning under these flags. Reordering lets sums vectorise.
_FAST = frozenset({"contract", "reassoc", "nsz"})
_ORDERED = frozenset({"contract"})


def options(allocates: bool = False, ordered: bool = False) -> dict[str, Any]:
    flags = set(_ORDERED if ordered else _FAST)
    return {"error_model": "numpy", "fastmath": flags, "_nrt": allocates}


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(
    *, allocates: bool = False, ordered: bool = False, name: str | None = None
) -> Callable[[Function], Function]: ...
def kernel(
    function: Any = None,
    /,
    *,
    allocates: bool = False,
    ordered: bool = False,
    name: str | None = None,
) -> Any:
    """Compile on first use, keep on disk, and run without the GIL.

    `ordered` keeps arithmetic in the order written. A kernel made by a factory needs a `name`
    of its own, and whatever it closes over must be imported by the factory's file.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        if name is not None:
            function.__name__ = function.__qualname__ = name
        return cached_dispatcher(function, options(allocates, ordered))

    return decorate if function is None else decorate(function)


def inner(function: Function) -> Function:
    """A function for kernels alone. It is cached as part of each kernel that calls it."""
    return _for_kernels(function, **options())


def inline(function: Function) -> Function:
    """A scalar function that melts into its caller's loop, with its arithmetic kept in order."""
    return _for_kernels(function, forceinline=True, **options(ordered=True))


def _for_kernels(function: Function, **settings: Any) -> Function:
    # Registered as an overload: Python then calls the plain function, and a kernel gets one
    # specialisation for each set of argument types instead of one for each literal constant.
    settings |= {"pipeline_class": PartCompiler, "no_cfunc_wrapper": True}
    register = extending.overload(function, jit_options=settings, strict=False)
    register(lambda *arguments: function)
    return function


@functools.cache
def thread_count() -> int:
    """Every core within any CPU quota, unless `NUMBA_NUM_THREADS` is set, as it is by joblib."""
    cores = config.NUMBA_NUM_THREADS
    return cores if "NUMBA_NUM_THREADS" in os.environ else within_quota(cores)
