"""Models to and from the JSON document and arrays of a saved file. docs/saving.md has the format."""

import functools
import math
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from priorly import distributions, names
from priorly.errors import PriorlyError
from priorly.io.saving import format1, values
from priorly.io.saving.archive import ARRAY_KINDS, FORMAT, read_archive, write_archive
from priorly.io.saving.schema import PublicRecord, Record, require
from priorly.numerics.arrays import Array
from priorly.protocols import Saveable

MOST_NESTING = 100
# Each turns a document of the format that it is listed under into one of the next.
_MIGRATIONS = {1: format1.upgrade}

Records = dict[str, Record]


def save(model: Saveable, path: str | os.PathLike[str]) -> None:
    writer = _Writer()
    write_archive(path, writer.encode(model, {}, type(model).__name__), writer.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one.

    Loading runs no code from the file.

    Args:
        path: The file.

    Returns:
        The fitted estimator.

    Examples:
        >>> pr.Conjugate(dist.Bernoulli).fit([1, 0, 1]).save("coin.priorly")
        >>> pr.load("coin.priorly").n_rows_
        3
    """
    return _load(path, None)


def save_value(value: Any, path: Path, owner: type[Saveable], more: Iterable[Record]) -> None:
    """Save anything made of plain values, the records of the estimator `owner`, and `more`."""
    writer = _Writer()
    write_archive(path, writer.encode(value, records_of(owner, more), "a statistic"), writer.arrays)


def load_value(path: Path, owner: type[Saveable], more: Iterable[Record]) -> Any:
    return _load(path, owner, more)


def same_values(a: Any, b: Any, owner: type[Saveable]) -> bool:
    """Whether two arguments of the estimator `owner` hold the same data."""

    def plain(value: Any) -> Any:
        writer = _Writer()
        if type(value) is dict:
            value = sorted(value.items(), key=lambda item: str(item[0]))
        return writer.encode(value, records_of(owner), ""), [x.tolist() for x in writer.arrays]

    try:
        return a is b or plain(a) == plain(b)
    except PriorlyError:
        # A class of the user's own, or an instance of one.
        return a == b or (type(a) is type(b) and repr(vars(a)) == repr(vars(b)))


def records_of(owner: type[Saveable], more: Iterable[Record] = ()) -> Records:
    """Every class that a file of the estimator `owner` may hold, by its saved name."""
    records = *_public_distributions(), *owner.saved_state().records, *more
    return {record.name: record for record in records}


@functools.cache
def _public_distributions() -> list[Record]:
    public = (getattr(distributions, name) for name in distributions.__all__)
    return [PublicRecord(kind) for kind in public if isinstance(kind, type)]


def _load(path: Any, owner: type[Saveable] | None, more: Iterable[Record] = ()) -> Any:
    try:
        version, tree, arrays = read_archive(path)
        require(owner or (isinstance(tree, dict) and "estimator" in tree), "it holds no model")
        for older in range(version, FORMAT):
            tree = _MIGRATIONS[older](tree, owner.__name__ if owner else "")
        return _Reader(arrays).decode(tree, records_of(owner, more) if owner else {}, 0)
    except PriorlyError as error:
        raise PriorlyError(f"cannot load {path}: {error}") from None
    except Exception as error:
        # Constructors and checks meet whatever the file holds, and may fail in any way.
        raise PriorlyError(f"cannot load {path}: it is damaged ({str(error)[:200]})") from error


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def encode(self, value: Any, records: Records, where: str, depth: int = 0) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if depth > MOST_NESTING:
            raise PriorlyError(f"cannot save a model nested more than {MOST_NESTING} deep")
        if kind is list:
            return [self.encode(item, records, where, depth + 1) for item in value]
        if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return values.seed_from(value)
        if plain := values.take_apart(value):
            return {"kind": plain[0], "of": self.encode(plain[1], records, where, depth + 1)}
        if kind.__name__ in names.ESTIMATORS and names.resolve(kind.__name__) is kind:
            return self._estimator(value, where, depth)
        for name, record in records.items():
            if record.kind is value:
                return {"class": name}
            if record.kind is kind:
                fields = self._each(record.save(value), records, where, depth)
                return {"record": name, "fields": fields}
        raise PriorlyError(
            f"cannot save {where}: a model file holds data and no code, "
            f"and {kind.__name__} is not among the kinds of data that it knows"
        )

    def _each(self, fields: dict[str, Any], records: Records, where: str, depth: int) -> Any:
        return {k: self.encode(v, records, f"{where}.{k}", depth + 1) for k, v in fields.items()}

    def _estimator(self, model: Saveable, where: str, depth: int) -> dict[str, Any]:
        state, records = model.saved_state(), records_of(type(model))
        sections = {
            "arguments": model.get_params(deep=False),
            "state": state.save(model) if model.__sklearn_is_fitted__() else {},
            "annotations": {k: v for k, v in vars(model).items() if state.is_annotation(k)},
        }
        encoded = {name: self._each(own, records, where, depth) for name, own in sections.items()}
        return {"estimator": type(model).__name__, **encoded}


class _Reader:
    def __init__(self, arrays: list[Array]) -> None:
        self._arrays = dict(enumerate(arrays))

    def decode(self, tree: Any, records: Records, depth: int) -> Any:
        if not isinstance(tree, list | dict):
            return tree
        require(depth <= MOST_NESTING, f"it is nested more than {MOST_NESTING} deep")
        if isinstance(tree, list):
            return [self.decode(item, records, depth + 1) for item in tree]
        if "array" in tree:
            # Each serves once, so that a short document cannot multiply a large array.
            return self._arrays.pop(tree["array"])
        if "kind" in tree:
            build = values.BUILDERS[_known(tree["kind"], values.BUILDERS)]
            return build(*self.decode(tree["of"], records, depth + 1))
        if "class" in tree:
            return records[_known(tree["class"], records)].kind
        if "record" in tree:
            record = records[_known(tree["record"], records)]
            return record.load(self._each(tree["fields"], records, depth))
        return self._estimator(tree, depth)

    def _each(self, fields: dict[str, Any], records: Records, depth: int) -> dict[str, Any]:
        return {name: self.decode(item, records, depth + 1) for name, item in fields.items()}

    def _estimator(self, tree: dict[str, Any], depth: int) -> Saveable:
        kind = names.resolve(_known(tree["estimator"], names.ESTIMATORS))
        state, records = kind.saved_state(), records_of(kind)
        model = kind(**self._each(tree["arguments"], records, depth))
        require(all(map(state.is_annotation, tree["annotations"])), "it has foreign state")
        vars(model).update(self._each(tree["annotations"], records, depth))
        require(depth or tree["state"], "it holds no fit")
        if tree["state"]:
            vars(model).update(state.load(self._each(tree["state"], records, depth)))
            model.check_state()
        return model


def _known(name: str, table: Collection[str]) -> str:
    if name not in table:
        raise PriorlyError(
            f"it holds a {str(name)[:60]!r}, which this priorly does not know; upgrade priorly, "
            "or first import the code that registers it"
        )
    return name
