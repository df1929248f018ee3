"""A naive Bayes classifier's counts over some rows, which add up to those over all of them."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from priorly.errors import PriorlyError, unknown
from priorly.io.streaming.checkpoints import statistic
from priorly.io.streaming.partitions import Partitions
from priorly.io.tables.columns import as_frame, as_labels
from priorly.io.tables.labels import Lookup
from priorly.models.base import check_weights
from priorly.models.privacy import announce_identifiers
from priorly.models.text.calibration import MOST_ROWS, HeldOut
from priorly.models.text.features import blank_counts, blank_feature
from priorly.models.text.words import as_counts, as_texts, grown, is_matrix
from priorly.numerics.arrays import Integers, Matrix, Vector

MOST_COUNTS = 200_000_000
_MANY_CLASSES = 100


@statistic("Shard", {"classes": "", "totals": "", "features": ""})
@dataclass(frozen=True, eq=False)
class Shard:
    """`classes` are sorted, and each feature has its statistics in their order."""

    classes: list[Any]
    totals: Vector
    features: list[Any]

    @classmethod
    def of(
        cls, features: list[Any], columns: dict[str, Any], y: Any, weights: Vector
    ) -> tuple["Shard", list[Any]]:
        """Of these rows alone, and the rows as its features read them. `features` give the kinds."""
        labels, size = as_labels(y), len(y)
        count = len(labels.levels)
        if count > _MANY_CLASSES and count > 0.98 * size:
            raise PriorlyError(
                f"the labels have {count:,} classes in {size:,} rows, as identifiers do; "
                "give the column of classes as the label"
            )
        read = [feature.read(columns[feature.name], True) for feature in features]
        n_tokens = sum(len(getattr(feature, "labels", ())) for feature, _ in read)
        if count > _MANY_CLASSES and count * max(n_tokens, min(size, MOST_ROWS)) > MOST_COUNTS:
            raise PriorlyError(
                f"{count:,} classes need more than {MOST_COUNTS:,} counts; "
                "join the rare ones, or check that the label is no identifier"
            )
        shares = sparse.csr_array((weights, (labels.codes, np.arange(size))), (count, size))
        counted = [feature.count(rows, shares) for feature, rows in read]
        totals = np.bincount(labels.codes, weights, count).astype(float)
        return cls(labels.levels, totals, counted), [rows for _, rows in read]

    def smoothed(self) -> "Shard":
        return Shard(self.classes, self.totals, [feature.smoothed() for feature in self.features])

    def held_out(self, rows: list[Any], y: Any, weights: Vector) -> HeldOut:
        """Some of the rows that it counted, each scored as if it had not been."""
        codes = as_labels(y).recode(Lookup(self.classes))
        own = (codes[:, None] == np.arange(len(self.classes))) * np.minimum(weights[:, None], 1.0)
        # The only row of a class says nothing of how well that class is told apart.
        return HeldOut(
            *score_rows(self.features, rows, own), codes, weights * (self.totals[codes] > 1)
        )

    def __add__(self, other: "Shard") -> "Shard":
        kinds = [[(f.name, getattr(f, "kind", "")) for f in s.features] for s in (self, other)]
        if kinds[0] != kinds[1]:
            raise PriorlyError("the two fits differ in their columns, or in what those hold")
        known = Lookup(self.classes)
        names = grown(self.classes, [label for label in other.classes if known.get(label) < 0])
        classes = as_labels(pd.Series(names)).levels
        place = Lookup(classes).get
        own, theirs = (np.array([place(x) for x in s.classes], np.int64) for s in (self, other))
        totals = np.bincount(np.append(own, theirs), np.append(self.totals, other.totals))
        pairs = zip(self.features, other.features, strict=True)
        features = [a.joined(b, own, theirs, len(classes)) for a, b in pairs]
        return Shard(classes, totals.astype(float), features)


def calibration_rows(size: int) -> Integers:
    if size <= MOST_ROWS:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).choice(size, MOST_ROWS, replace=False))


def count_partitions(parts: Partitions, kind: str, calibrate: bool) -> tuple[Shard, Any, int]:
    """The counts, the held-out rows that a fit in memory would choose, and the number of rows."""
    parts = parts.map(functools.partial(examples, kind, None, partition=True))
    features = parts.first(lambda columns, y, weights: blanks(kind, columns), "Starting")
    if features is None:
        raise PriorlyError("there are no rows with weight")

    def count(at: int, columns: Any, y: Any, weights: Vector) -> tuple[Shard, dict[int, int]]:
        return Shard.of(features, columns, y, weights)[0], {at: len(y)}

    shard, sizes = parts.reduce(count, "Counting", numbered=True)
    shard, ends = shard.smoothed(), np.cumsum(list(sizes.values()))
    stops, chosen = dict(zip(sizes, ends.tolist(), strict=True)), calibration_rows(int(ends[-1]))

    def hold_out(at: int, columns: Any, y: Any, weights: Vector) -> list[HeldOut] | None:
        own = chosen - (stops[at] - len(y))
        own = own[(own >= 0) & (own < len(y))]
        if not own.size:
            return None
        rows = [f.read(_take(columns[f.name], own), False)[1] for f in shard.features]
        return [shard.held_out(rows, y.iloc[own], weights[own])]

    found = parts.reduce(hold_out, "Calibrating", numbered=True) if calibrate else None
    return shard, found and functools.reduce(HeldOut.then, found), int(ends[-1])


def examples(
    kind: str, features: Any, X: Any, y: Any, sample_weight: Any, partition: bool = False
) -> Any:
    """The columns, labels and weights of the rows that have weight; None if there are none."""
    columns = read_columns(X, kind, features)
    if np.ndim(y) != 1 or not len(y):
        raise PriorlyError("y must be a list of labels, with at least one row")
    y, size = pd.Series(y), next(iter(columns.values())).shape[0]
    if len(y) != size:
        raise PriorlyError(f"there are {size:,} rows but {len(y):,} labels")
    if y.hasnans:
        raise PriorlyError(f"row {y.isna().argmax() + 1} has no label")
    weights = check_weights(sample_weight, size, partition)
    if weights is None or weights.all():
        return columns, y, np.ones(size) if weights is None else weights
    if not (kept := np.flatnonzero(weights)).size:
        return None
    return {name: _take(own, kept) for name, own in columns.items()}, y.iloc[kept], weights[kept]


def _take(column: Any, rows: Integers) -> Any:
    return getattr(column, "iloc", column)[rows]


def blanks(kind: str, columns: dict[str, Any]) -> list[Any]:
    """A feature with no counts for each column."""
    if kind == "table":
        features = [blank_feature(name, values) for name, values in columns.items()]
        announce_identifiers([f.name for f in features if getattr(f, "kind", "") == "identifier"])
        return features
    return [blank_counts(name, kind) for name in columns]


def read_columns(X: Any, kind: str, features: list[Any] | None) -> dict[str, Any]:
    if kind == "counts":
        return {"": as_counts(X)}
    if kind == "text":
        if isinstance(X, pd.DataFrame):
            if X.shape[1] != 1:
                raise PriorlyError("this model takes one column of texts; see priorly classify")
            X = X.iloc[:, 0]
        return {"": pd.Series(pd.arrays.ArrowExtensionArray(as_texts(X)))}
    plain = isinstance(X, np.ndarray | list) and is_matrix(X)
    frame = pd.DataFrame(X).add_prefix("x").infer_objects() if plain else as_frame(X)
    frame = frame.rename(columns=str)
    names = list(frame) if features is None else [feature.name for feature in features]
    if not names or not frame.columns.is_unique:
        raise PriorlyError("the table needs columns, each with a name of its own")
    if plain and len(names) != frame.shape[1]:
        raise PriorlyError(f"expected {len(names)} columns, not {frame.shape[1]}")
    for name in names:
        if name not in frame:
            raise unknown("column", name, frame.columns)
    return {name: frame[name] for name in names}


def score_rows(features: list[Any], rows: list[Any], own: Matrix | None = None) -> tuple[Any, Any]:
    scores, tokens = zip(
        *(f.score(x, own) for f, x in zip(features, rows, strict=True)), strict=True
    )
    return sum(scores), sum(tokens)
