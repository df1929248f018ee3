"""One pool of threads for kernels that release the GIL.

Work is cut into pieces by its size and never by the number of threads, and results come back in
order, so an answer does not depend on how many threads there are.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from priorly.numerics.compile.jit import thread_count
from priorly.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREAD_NAME = "priorly"
_alone = ContextVar("alone", default=False)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), _THREAD_NAME)


@functools.cache
def _blas_libraries(scipy_is_loaded: bool) -> list[Any]:
    """Finding them takes milliseconds. SciPy brings a BLAS of its own, so look again for that."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, count: int) -> None:
    # From threadpoolctl 3.8, only the thread that first set a limit is obeyed, until it lets go.
    let_go = getattr(library, "clear_controlling_thread", lambda force: None)
    let_go(force=True)
    library.set_num_threads(count)
    let_go(force=True)


class _BlasLimit:
    """Holds BLAS to one thread for as long as any caller, on any thread, asks for that."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: dict[str, tuple[Any, int]] = {}

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self._lock:
            self._holders += 1
            for library in _blas_libraries("scipy.linalg" in sys.modules):
                if library.filepath not in self._before:
                    self._before[library.filepath] = library, library.num_threads
                    _set_threads(library, 1)
        try:
            yield
        finally:
            with self._lock:
                self._holders = max(self._holders - 1, 0)
                while self._holders == 0 and self._before:
                    _set_threads(*self._before.popitem()[1])


_limit = _BlasLimit()
single_threaded_blas = _limit.hold
"""A context or decorator. BLAS's own threads would spin against ours, and round differently."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_limit.reset)


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Keep to one thread, for a task of another scheduler, which has already shared out the cores."""
    token = _alone.set(True)
    try:
        with single_threaded_blas():
            yield
    finally:
        _alone.reset(token)


def map_threads(
    function: Callable[[Item], Result], items: Iterable[Item], progress: Progress | None = None
) -> Iterator[Result]:
    """`function` of each item, in order. Keep each call under a second, for Ctrl-C's sake."""
    pieces = list(items)
    nested = _alone.get() or threading.current_thread().name.startswith(_THREAD_NAME)
    alone = len(pieces) < 2 or thread_count() == 1 or nested
    with single_threaded_blas():
        for result in map(function, pieces) if alone else _pool().map(function, pieces):
            if progress is not None:
                progress.advance()
            yield result


def run_threads(
    function: Callable[[Item], Any], items: Iterable[Item], progress: Progress | None = None
) -> None:
    """`map_threads` for a function that writes its results in place."""
    for _ in map_threads(function, items, progress):
        pass


def slices(length: int, most: int) -> list[slice]:
    """Consecutive slices of nearly equal size, none longer than `most`, that cover `length`."""
    count = -(-length // max(int(most), 1))
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]
