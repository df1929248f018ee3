"""Numba's disk cache, keyed by everything that a kernel is compiled from."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys

from priorly.numerics.compile.fingerprint import fingerprint
from priorly.progress import notice


@functools.cache
def _announce_compile(kept: bool = True) -> None:
    if kept:
        notice("compiling kernels for this machine; this happens once and takes some seconds")
    else:
        notice("compiling kernels, which no folder can keep; set NUMBA_CACHE_DIR to one that can")


@functools.cache
def _announce_not_kept(cause: str) -> None:
    notice(f"cannot keep the compiled kernels ({cause}); NUMBA_CACHE_DIR names another folder")


class _SourceCache(caching.FunctionCache):
    """Numba's disk cache, which by itself would miss a changed callee in another file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._function = function

    @functools.cached_property
    def _stamp(self) -> str:
        # Not at import, when the names that the function uses may not all be defined yet.
        return fingerprint(self._function)

    def _index_key(self, signature: Any, machine: Any) -> str:
        # An entry imports its module by name on loading, and one file may run under several names.
        module = self._function.__module__
        return repr((module, signature, machine.magic_tuple(), numba.config.BOUNDSCHECK))

    def _select_file(self, signature: Any, machine: Any) -> None:
        # A file for each key, so that processes compiling at once cannot cross their entries.
        key = hashlib.sha256(self._index_key(signature, machine).encode()).hexdigest()[:12]
        name = f"{self._impl.filename_base}.{key}"
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, name, self._stamp)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The inherited method first imports all that compiling needs, which takes 0.3 s.
        rtsys.initialize(target_context)
        self._select_file(signature, target_context.codegen())
        try:
            compiled = self._load_overload(signature, target_context)
        except Exception:
            # Unpickling a damaged entry may raise any error. Compiling again replaces it.
            compiled = None
        if compiled is None:
            _announce_compile()
            target_context.refresh()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._select_file(signature, compiled.codegen)
        try:
            # Numba would stop at a damaged index, and writes a new one before the code that it names.
            Path(self._cache_file._index_path).unlink(missing_ok=True)
            Path(self._cache_file._data_path(self._cache_file._data_name(1))).unlink(
                missing_ok=True
            )
            super().save_overload(signature, compiled)
        except OSError as error:
            _announce_not_kept(error.strerror)


class _NoCache(caching.NullCache):
    def load_overload(self, signature: Any, target_context: Any) -> None:
        _announce_compile(kept=False)


def cache_for(function: Callable[..., Any]) -> Any:
    try:
        return _SourceCache(function)
    except RuntimeError:
        # Neither the package's folder nor the user's can be written.
        return _NoCache()
