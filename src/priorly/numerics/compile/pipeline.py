"""Numba's compiler pipeline, adapted so that a kernel rounds the same way however it was loaded."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import binding
from numba.core import ccallback, codegen, compiler

from priorly.numerics.compile.cache import cache_for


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


def cached_dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    settings = {"nogil": True, "no_cfunc_wrapper": True, "pipeline_class": WholeCompiler}
    dispatcher = numba.njit(**settings, **options)(function)
    dispatcher._cache = cache_for(function)
    return dispatcher


def cached_callback(function: Callable[..., Any], signature: Any, options: dict[str, Any]) -> Any:
    """Not compiled until its `compile` is called."""
    parts = signature.args, signature.return_type
    callback = ccallback.CFunc(function, parts, {}, options, WholeCompiler)
    callback._cache = cache_for(function)
    return callback
