"""`scipy.special`, imported when first used: a fit seldom needs it, and it takes 0.1 s to load."""

from importlib import import_module
from typing import Any


class _Deferred:
    def __getattr__(self, name: str) -> Any:
        function = self.__dict__[name] = getattr(import_module("scipy.special"), name)
        return function


special: Any = _Deferred()
