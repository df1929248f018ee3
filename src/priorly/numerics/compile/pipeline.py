"""Numba's compiler and disk cache, adapted. This file alone touches Numba's private parts."""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import binding
from numba.core import caching, ccallback, codegen, compiler
from numba.core.runtime import rtsys

from priorly.progress import notice

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (priorly[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class _WholeLibrary(codegen.JITCodeLibrary):
    """A kernel with private copies of its callees.

    Numba would share one copy between kernels, whichever was loaded first. Copies are optimised
    differently and so round differently, and a seed would then not fix a result.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        super()._optimize_final_module()


class _PartLibrary(codegen.JITCodeLibrary):
    """A callee, which is optimised and made machine code only as part of a whole kernel."""

    @property
    def codegen(self) -> Any:
        return (
            SimpleNamespace(set_env=lambda name, environment: None)
            if self._finalized
            else self._codegen
        )

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class WholeCompiler(compiler.Compiler):
    library_class: type = _WholeLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library_class(
            self.state.targetctx.codegen(), function.__qualname__
        )
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class PartCompiler(WholeCompiler):
    library_class = _PartLibrary


@functools.cache
def _read_source(path: Path) -> tuple[bytes, tuple[Path, ...]]:
    """A file's digest, and the files of this package that it imports."""
    source = path.read_bytes()
    imported = []
    for module, members in _IMPORT.findall(source):
        base = _SOURCE_ROOT.joinpath(*module.decode().split("."))
        if base.is_dir():
            imported += [base / f"{name}.py" for name in re.findall(r"\w+", members.decode())]
        else:
            imported.append(base.with_suffix(".py"))
    return hashlib.sha256(source).digest(), tuple(file for file in imported if file.is_file())


@functools.cache
def _source_stamp(path: Path) -> str:
    """A digest of a file and of all that it imports from this package, however indirectly."""
    digests = {}
    waiting = [path]
    while waiting:
        file = waiting.pop()
        if file not in digests:
            digests[file], imported = _read_source(file)
            waiting += imported
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()


@functools.cache
def _announce_compile(kept: bool = True) -> None:
    if kept:
        notice("compiling kernels for this machine; this happens once and takes some seconds")
    else:
        notice("compiling kernels, which no folder can keep; set NUMBA_CACHE_DIR to one that can")


class _SourceCache(caching.FunctionCache):
    """Numba's disk cache, which by itself would miss a changed callee in another file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._stamp = _source_stamp(Path(function.__code__.co_filename))

    def _index_key(self, signature: Any, machine: Any) -> str:
        return repr((signature, machine.magic_tuple(), numba.config.BOUNDSCHECK))

    def _select_file(self, signature: Any, machine: Any) -> None:
        # A file for each key, so that processes compiling at once cannot cross their entries.
        key = hashlib.sha256(self._index_key(signature, machine).encode()).hexdigest()[:12]
        name = f"{self._impl.filename_base}.{key}"
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, name, self._stamp)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The inherited method first imports all that compiling needs, which takes 0.3 s.
        rtsys.initialize(target_context)
        self._select_file(signature, target_context.codegen())
        compiled = self._load_overload(signature, target_context)
        if compiled is None:
            _announce_compile()
            target_context.refresh()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._select_file(signature, compiled.codegen)
        super().save_overload(signature, compiled)


class _NoCache(caching.NullCache):
    def load_overload(self, signature: Any, target_context: Any) -> None:
        _announce_compile(kept=False)


def _cache_for(function: Callable[..., Any]) -> Any:
    try:
        return _SourceCache(function)
    except RuntimeError:
        # Neither the package's folder nor the user's can be written.
        return _NoCache()


def cached_dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    settings = {"nogil": True, "no_cfunc_wrapper": True, "pipeline_class": WholeCompiler}
    dispatcher = numba.njit(**settings, **options)(function)
    dispatcher._cache = _cache_for(function)
    return dispatcher


def cached_callback(function: Callable[..., Any], signature: Any, options: dict[str, Any]) -> Any:
    """Not compiled until its `compile` is called."""
    parts = signature.args, signature.return_type
    callback = ccallback.CFunc(function, parts, {}, options, WholeCompiler)
    callback._cache = _cache_for(function)
    return callback
