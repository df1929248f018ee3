"""What a saved file holds of each model: named fields, with the shapes that they must agree in.

The names here are the file's, and are fixed by the format. Code may rename its own attributes
freely, by giving a field the `attribute` that it now lives in.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorly.distributions.base import Parametric


@dataclass(frozen=True)
class Field:
    """One saved value.

    Attributes:
        shape: The names of its axes, as `check_shapes` reads them; empty if it is not checked.
        attribute: The Python attribute, and constructor argument, if it differs from the saved name.
        optional: Whether a fitted model may lack it.
    """

    shape: str = ""
    attribute: str = ""
    optional: bool = False


OPTIONAL = Field(optional=True)
Fields = Mapping[str, str | Field]
"""By saved name. A string stands for a field with that shape."""


def _resolve(fields: Fields) -> dict[str, Field]:
    full = {name: Field(own) if isinstance(own, str) else own for name, own in fields.items()}
    return {name: replace(own, attribute=own.attribute or name) for name, own in full.items()}


def _to_attributes(values: Mapping[str, Any], fields: Mapping[str, Field]) -> dict[str, Any]:
    """Saved values by attribute, once they are known to be exactly the declared ones."""
    needed = {name for name, own in fields.items() if not own.optional}
    require(needed <= values.keys(), f"it lacks {sorted(needed - values.keys())}")
    require(values.keys() <= fields.keys(), f"it has {sorted(values.keys() - fields.keys())}")
    check_shapes(values, {name: own.shape for name, own in fields.items() if own.shape})
    return {fields[name].attribute: value for name, value in values.items()}


class Record:
    """A class that is saved under `name` as some of its attributes.

    `build` makes an instance from those attributes, given by keyword; by default the class does.
    """

    def __init__(
        self, name: str, kind: type, fields: Fields, build: Callable[..., Any] | None = None
    ) -> None:
        self.name, self.kind, self.fields = name, kind, _resolve(fields)
        self._build = build or kind

    def save(self, value: Any) -> dict[str, Any]:
        return {name: getattr(value, own.attribute) for name, own in self.fields.items()}

    def load(self, values: Mapping[str, Any]) -> Any:
        return self._build(**_to_attributes(values, self.fields))


class PublicRecord(Record):
    """A public class, saved as its documented arguments. The manual already fixes those names."""

    def __init__(self, kind: type) -> None:
        arguments = inspect.signature(kind).parameters.items()
        fields = {name: Field(optional=own.default is not own.empty) for name, own in arguments}
        super().__init__(kind.__name__, kind, fields)

    def save(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, Parametric):
            return super().save(value)
        # Its `parameters` say which of alternatives such as `p` and `logit` it was given.
        needed = (name for name, own in self.fields.items() if not own.optional)
        return {
            n: getattr(value, n) for n in needed if n not in value.parameters
        } | value.parameters


class SavedState:
    """The fitted attributes of an estimator. `+` joins a subclass's to those of its base.

    Args:
        fields: The attributes that are saved.
        records: The classes that they and the estimator's arguments may hold, beside plain values,
            public distributions and other estimators.
        transient: Attributes that are never saved, and load as None.
        rows: What the fields hold of the training rows, if anything, for the notice on saving.
    """

    def __init__(
        self,
        fields: Fields,
        records: Iterable[Record] = (),
        transient: Iterable[str] = (),
        rows: str = "",
    ) -> None:
        self.rows = rows
        self.fields, self.records, self.transient = _resolve(fields), [*records], [*transient]

    def __add__(self, other: "SavedState") -> "SavedState":
        return SavedState(
            self.fields | other.fields,
            self.records + other.records,
            self.transient + other.transient,
            other.rows or self.rows,
        )

    def save(self, model: object) -> dict[str, Any]:
        held = vars(model)
        return {
            name: held[own.attribute]
            for name, own in self.fields.items()
            if not own.optional or own.attribute in held
        }

    def load(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return _to_attributes(values, self.fields) | dict.fromkeys(self.transient)

    def is_annotation(self, name: str) -> bool:
        """Whether an attribute is named as fitted state is, but was put there by the user."""
        declared = {*self.transient, *(own.attribute for own in self.fields.values())}
        return name.endswith("_") and not name.startswith("_") and name not in declared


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
