"""`save` and `load`, for every model. docs/saving.md has the format, and extending.md the rest."""

import math
import os
from typing import Any

import numpy as np

from priorly import distributions, names
from priorly.errors import PriorlyError
from priorly.io.saving import values
from priorly.io.saving.archive import ARRAY_KINDS, read_archive, write_archive
from priorly.io.saving.schema import Part, check_shapes, require
from priorly.numerics.arrays import Array

MOST_NESTING = 100

Parts = dict[str, Part]


def save(model: Any, path: str | os.PathLike[str]) -> None:
    writer = _Writer()
    write_archive(path, writer.encode(model, {}, type(model).__name__), writer.arrays)


def save_value(value: Any, path: Any, kind: type, more: dict[str, type]) -> None:
    """Anything made of plain values, the parts of the estimator `kind`, and `more` classes."""
    writer = _Writer()
    write_archive(path, writer.encode(value, _parts_of(kind, more), "a statistic"), writer.arrays)


def same_values(a: Any, b: Any, kind: type) -> bool:
    """Whether two arguments of the estimator `kind` hold the same data."""

    def plain(value: Any) -> Any:
        writer = _Writer()
        value = (
            sorted(value.items(), key=lambda item: str(item[0])) if type(value) is dict else value
        )
        return writer.encode(value, _parts_of(kind), ""), [x.tolist() for x in writer.arrays]

    try:
        return a is b or plain(a) == plain(b)
    except PriorlyError:
        # A class of the user's own, or an instance of one.
        return a == b or (type(a) is type(b) and repr(vars(a)) == repr(vars(b)))


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote to a file. Loading runs no code from the file."""
    return _load(path, None)


def load_value(path: Any, kind: type, more: dict[str, type]) -> Any:
    return _load(path, _parts_of(kind, more))


def _load(path: Any, parts: Parts | None) -> Any:
    try:
        tree, arrays = read_archive(path)
        require(parts or (isinstance(tree, dict) and "estimator" in tree), "it holds no model")
        return _Reader(arrays).decode(tree, parts or {}, 0)
    except PriorlyError as error:
        raise PriorlyError(f"cannot load {path}: {error}") from None
    except Exception as error:
        # Constructors and checks meet whatever the file holds, and may fail in any way.
        raise PriorlyError(f"cannot load {path}: it is damaged ({str(error)[:200]})") from error


def _declared(kind: type, attribute: str) -> dict[str, Any]:
    """A class's declarations together with those of its bases."""
    tables = (vars(base).get(attribute, {}) for base in reversed(kind.__mro__))
    return {name: item for table in tables for name, item in table.items()}


def _parts_of(kind: type, more: dict[str, type] | None = None) -> Parts:
    public = {name: getattr(distributions, name) for name in distributions.__all__}
    declared = {n: c for n, c in public.items() if isinstance(c, type)} | _declared(kind, "_parts")
    declared |= {f"statistic {name}": other for name, other in (more or {}).items()}
    return {name: p if isinstance(p, Part) else Part(p) for name, p in declared.items()}


def _is_state(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def encode(self, value: Any, parts: Parts, where: str, depth: int = 0) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if depth > MOST_NESTING:
            raise PriorlyError(f"cannot save a model nested more than {MOST_NESTING} deep")

        def each(fields: dict[str, Any], table: Parts) -> dict[str, Any]:
            return {k: self.encode(v, table, f"{where}.{k}", depth + 1) for k, v in fields.items()}

        if kind is list:
            return [self.encode(item, parts, where, depth + 1) for item in value]
        if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return values.seed_from(value)
        if plain := values.take_apart(value):
            return {"kind": plain[0], "of": self.encode(plain[1], parts, where, depth + 1)}
        if kind.__name__ in names.ESTIMATORS and names.resolve(kind.__name__) is kind:
            own = _parts_of(kind)
            state = {
                k: v for k, v in vars(value).items() if _is_state(k) and k not in value._unsaved
            }
            arguments = each(value.get_params(deep=False), own)
            return {"estimator": kind.__name__, "arguments": arguments, "state": each(state, own)}
        for name, part in parts.items():
            if part.kind is value:
                return {"class": name}
            if part.kind is kind:
                return {"part": name, "fields": each(part.fields(value), parts)}
        raise PriorlyError(
            f"cannot save {where}: a model file holds data and no code, "
            f"and {kind.__name__} is not among the kinds of data that it knows"
        )


class _Reader:
    def __init__(self, arrays: list[Array]) -> None:
        self._arrays = dict(enumerate(arrays))

    def decode(self, tree: Any, parts: Parts, depth: int) -> Any:
        if not isinstance(tree, list | dict):
            return tree
        require(depth <= MOST_NESTING, f"it is nested more than {MOST_NESTING} deep")
        if isinstance(tree, list):
            return [self.decode(item, parts, depth + 1) for item in tree]

        def each(fields: dict[str, Any], table: Parts) -> dict[str, Any]:
            return {name: self.decode(item, table, depth + 1) for name, item in fields.items()}

        if "array" in tree:
            # Each serves once, so that a short document cannot multiply a large array.
            return self._arrays.pop(tree["array"])
        if "kind" in tree:
            build = values.BUILDERS[_known(tree["kind"], values.BUILDERS)]
            return build(*self.decode(tree["of"], parts, depth + 1))
        if "class" in tree:
            return parts[_known(tree["class"], parts)].kind
        if "part" in tree:
            return parts[_known(tree["part"], parts)].build(each(tree["fields"], parts))
        kind = names.resolve(_known(tree["estimator"], names.ESTIMATORS))
        own = _parts_of(kind)
        model, state = kind(**each(tree["arguments"], own)), each(tree["state"], own)
        require(all(_is_state(n) and n not in kind._unsaved for n in state), "it has foreign state")
        require(depth or "diagnostics_" in state, "it holds no fit")
        vars(model).update(state)
        if state:
            vars(model).update(dict.fromkeys(kind._unsaved))
            check_shapes(vars(model), _declared(kind, "_shapes"))
            model._check_loaded()
        return model


def _known(name: str, table: Any) -> str:
    if name not in table:
        raise PriorlyError(
            f"it holds a {str(name)[:60]!r}, which this priorly does not know; upgrade priorly"
        )
    return name
