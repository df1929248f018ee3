"""A digest of all the code and constants that go into a kernel.

It follows the objects that a function refers to, through its globals and its closure, so the way
in which they were imported does not matter.
"""

import functools
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

# Numba's cache is already keyed by its own version and by Python's.
_LIBRARIES = frozenset({"llvmlite", "numba", "numpy", "scipy", *sys.stdlib_module_names})
_CONSTANTS = (bool, int, float, complex, str, bytes, np.generic, np.dtype, numba.types.Type)


def fingerprint(function: Callable[..., Any]) -> str:
    """The digest of each file that defines a function it can reach, and of each constant it reads."""
    facts = {_file_digest(str(path)) for path in Path(__file__).parent.glob("*.py")}
    seen, waiting = set(), [function]
    while waiting:
        if (current := waiting.pop()) not in seen:
            seen.add(current)
            fact, callees = _describe(current)
            facts.add(fact)
            waiting += callees
    return hashlib.sha256("".join(sorted(facts)).encode()).hexdigest()


@functools.cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@functools.cache
def _describe(function: FunctionType) -> tuple[str, list[FunctionType]]:
    """A function's source and the values that it refers to, and the functions among them."""
    code, callees = function.__code__, list[FunctionType]()
    names = sorted(_names(code))

    def text(value: Any, modules: tuple[ModuleType, ...] = ()) -> str:
        if isinstance(value, Dispatcher):
            value = value.py_func
        elif isinstance(value, _Intrinsic):
            value = value._defn
        if value is None or isinstance(value, _CONSTANTS):
            return repr(value)
        if isinstance(value, np.ndarray):
            return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        if isinstance(value, tuple | list):
            return f"({','.join(text(item) for item in value)})"
        if isinstance(value, ModuleType):
            if _is_library(value.__name__) or value in modules:
                return value.__name__
            members = vars(value)
            return ",".join(text(members[n], (*modules, value)) for n in names if n in members)
        if isinstance(value, FunctionType) and not _is_library(value.__module__):
            callees.append(value)
        named = value if isinstance(value, type | FunctionType) else type(value)
        # A library's compiled function has a name of its own, and a named tuple has fields.
        details = getattr(value, "__name__", ""), getattr(value, "_fields", "")
        return f"{named.__module__}.{named.__qualname__}{details}"

    values = [function.__globals__.get(name) for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    if os.path.isfile(code.co_filename):
        source = _file_digest(code.co_filename)
    else:
        source = f"{code.co_code!r}{text(code.co_consts)}"
    return f"{function.__qualname__}{source}{text([*values, function.__defaults__])}", callees


def _names(code: CodeType) -> set[str]:
    nested = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*nested)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
