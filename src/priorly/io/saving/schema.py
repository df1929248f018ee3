"""How a model declares the classes in its state, and what must hold of them once loaded."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from priorly.distributions.base import Parametric


@dataclass(frozen=True)
class Part:
    """A class that is saved as its constructor's arguments, read from attributes of the same names.

    Fields in `omit` are not saved, and load as their defaults, or as None. `shapes` is as for
    `check_shapes`.
    """

    kind: type
    omit: tuple[str, ...] = ()
    shapes: Mapping[str, str] = field(default_factory=dict)

    def fields(self, value: Any) -> dict[str, Any]:
        arguments = inspect.signature(self.kind).parameters
        if isinstance(value, Parametric):
            # Its `parameters` say which of alternatives such as `p` and `logit` it was given.
            required = [n for n, a in arguments.items() if a.default is a.empty]
            return {
                n: getattr(value, n) for n in required if n not in value.parameters
            } | value.parameters
        return {name: getattr(value, name) for name in arguments if name not in self.omit}

    def build(self, fields: dict[str, Any]) -> Any:
        arguments = inspect.signature(self.kind).parameters if self.omit else {}
        absent = {
            name: None for name in self.omit if arguments[name].default is inspect.Parameter.empty
        }
        check_shapes(fields, self.shapes)
        return self.kind(**{k: v for k, v in fields.items() if k not in self.omit}, **absent)


def check_shapes(fields: Mapping[str, Any], shapes: Mapping[str, str]) -> None:
    """Check arrays against one another, as in `{"means": "k d", "owners": "n < k"}`.

    Each word names the length of an axis, and must mean one length throughout. After `<` comes the
    length that the entries, which must be integers, index. A list counts as one axis, a field with
    a single word may be the length itself, and a field that is None or absent is passed over.
    """
    lengths: dict[str, int] = {}
    given = {name: spec for name, spec in shapes.items() if fields.get(name) is not None}
    for name, spec in given.items():
        value, axes = fields[name], spec.partition("<")[0].split()
        if isinstance(value, list | tuple):
            shape: tuple[int, ...] = (len(value),)
        else:
            shape = (value,) if isinstance(value, int) else value.shape
        require(len(shape) == len(axes), f"{name} has {len(shape)} axes")
        for axis, length in zip(axes, shape, strict=True):
            expected = int(axis) if axis.isdigit() else lengths.setdefault(axis, length)
            require(length == expected, f"{name} has shape {shape}")
    for name, spec in given.items():
        if bound := spec.partition("<")[2].strip():
            entries = np.asarray(fields[name])
            inside = (
                entries.dtype.kind in "iu" and ((entries >= 0) & (entries < lengths[bound])).all()
            )
            require(inside or entries.size == 0, f"{name} points outside its range")


def require(holds: Any, fault: str) -> None:
    """For checks on loading. `load` reports the fault as damage to the file."""
    if not holds:
        raise ValueError(fault)
