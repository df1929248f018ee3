"""A batch of rows as the user gives it, checked and turned into statistics."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions import families
from priorly.distributions.base import COUNT, POSITIVE
from priorly.distributions.families import Family, Statistics, Support
from priorly.errors import PriorlyError, listing
from priorly.models.base import check_weights
from priorly.models.conjugate.scan import NO_TABLE, TRIALS_START, WEIGHTS_START, WORD, scan
from priorly.numerics.arrays import Array, Integers, Vector

# Families whose statistics `scan` gives by itself.
_SCANNED = {
    families.BetaBernoulliFamily,
    families.GammaExponentialFamily,
    families.GammaPoissonFamily,
    families.NormalFamily,
    families.NormalMeanFamily,
    families.NormalVarianceFamily,
}
_SCANNED_TYPES = (np.dtype(np.float64), np.dtype(np.int64))
_POISSON_BASES = -np.array([math.lgamma(count + 1) for count in range(4096)])
_ANY_NUMBER = Support("a finite number")
_TOO_LARGE = "the values are too large: their sum or their squares overflow; change their units"


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that count: none has a missing value or a zero weight."""

    x: Array
    weights: Vector | None = None
    size: Vector | None = None
    groups: Integers | None = None
    left_out: Integers | None = None

    def take(self, rows: Any) -> "Rows":
        parts = (self.x, self.weights, self.size, self.groups)
        return Rows(*(None if part is None else part[rows] for part in parts))  # type: ignore[arg-type]


def as_numbers(x: Any, vector: bool) -> Array:
    """One entry for each row, as contiguous 64-bit numbers; NaN where missing."""
    try:
        values = np.asarray(x)
        if values.dtype not in _SCANNED_TYPES:
            if values.dtype.kind not in "biufO":
                raise TypeError(f"found {values.flat[0].item()!r}" if values.size else "found text")
            if values.dtype == object:
                values = np.where(pd.isna(values), np.nan, values)
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise PriorlyError(f"the data must be numbers: {error}") from None
    if values.ndim != 1 + vector:
        if values.ndim == vector:
            values = values[None]
        elif values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        else:
            wanted = "a vector" if vector else "one number"
            raise PriorlyError(f"expected {wanted} for each row, not data of shape {values.shape}")
    if values.size == 0:
        raise PriorlyError("there are no rows")
    return values if values.flags.c_contiguous else np.ascontiguousarray(values)


def scan_plain(
    family: Family, x: Array, start: int, size: Any = None
) -> tuple[Statistics | None, int]:
    """The quick way for unweighted numbers. None where the general way must run instead."""
    kind = type(family)
    if kind is families.BetaBinomialFamily:
        table = _log_ways(size) if isinstance(size, int | float) else None
        if table is None:
            return None, 0
        return scan(x, start, Support("", 0.0, size, True), False, table, float(size))
    if size is not None:
        return None, 0
    if isinstance(family, families.DirichletCategoricalFamily):
        valid, stamp = scan(x, start, Support("", 0.0, family.n_categories - 1, True))
        return valid and family.statistics(x), stamp
    if kind not in _SCANNED:
        return None, 0
    table = _POISSON_BASES if kind is families.GammaPoissonFamily else NO_TABLE
    return scan(x, start, family.support, family.scatter is not None, table)


@functools.lru_cache(maxsize=256)
def _log_ways(trials: float) -> Vector | None:
    if not (0 <= trials < _POISSON_BASES.size and trials % 1 == 0):
        return None
    below = _POISSON_BASES[: int(trials) + 1]
    return below + below[::-1] - below[-1]


def check_finite(data: Statistics) -> Statistics:
    size = data.total if data.scatter is None else data.scatter
    if not (size - size == 0 if isinstance(size, float) else np.isfinite(size).all()):
        raise PriorlyError(_TOO_LARGE)
    return data


def labels_of(values: Any, n_rows: int | None, subject: str) -> Any:
    labels = values if hasattr(values, "dtype") else np.array(values, object, ndmin=1)
    labels = labels if isinstance(labels, pd.Series | np.ndarray) else np.atleast_1d(labels)
    if labels.ndim != 1 or n_rows not in (None, len(labels)):
        raise PriorlyError(f"{subject} need one label for each row, not shape {labels.shape}")
    return labels


def find(known: Array, labels: Any) -> Integers:
    """The position of each label, or -1."""
    return pd.Index(known).get_indexer(pd.Index(labels))


def encode(labels: Any, known: Array | None) -> tuple[Integers, Array]:
    """Codes, with -1 for a missing label, and the known labels followed by the new ones, sorted."""
    try:
        codes, levels = pd.factorize(labels, sort=True)
    except TypeError as error:
        raise PriorlyError(f"labels must be numbers or texts: {error}") from None
    levels = np.asarray(levels)
    levels = levels if levels.dtype.kind in "biufmM" else levels.astype(object)
    if known is None:
        return codes, levels
    places = find(known, levels)
    new = places < 0
    places[new] = len(known) + np.arange(new.sum())
    return np.append(places, -1)[codes], np.concatenate(
        [known, levels[new]]
    ) if new.any() else known


def are_codes(x: Any, count: int) -> bool:
    """Whether `x` is an array of integers from 0 to below `count`, without hashing them."""
    if not isinstance(x, np.ndarray) or x.dtype != np.int64 or x.ndim != 1 or x.size == 0:
        return False
    return bool(x.view(np.uint64).max() < count)


def category_codes(x: Any, categories: Array) -> Array:
    listed = categories.tolist()
    if isinstance(x, str | int | np.integer) and x in listed:
        return np.array([listed.index(x)])
    if are_codes(x, len(listed)) and listed == list(range(len(listed))):
        return x
    codes, found = encode(labels_of(x, None, "categorical data"), categories)
    if len(found) > len(categories):
        raise PriorlyError(
            f"the value {found.tolist()[len(categories)]!r} is not among the categories "
            f"{listing(categories.tolist())}; list them all in known={{'categories': [...]}}"
        )
    return np.where(codes < 0, np.nan, codes)


def widths(prior: Any) -> set[int]:
    """How many categories or columns each part of a prior is for."""
    if isinstance(prior, dist.Mixture):
        return {width for part in prior.components for width in widths(part)}
    if isinstance(prior, dist.PointMass):
        return set(prior.shape[-1:])
    return set(getattr(prior, "event_shape", ())[-1:])


def read_values(family: Family, x: Any, labels: Any, old: Statistics | None, prior: Any) -> Array:
    if labels is not None and not family.vector:
        x = category_codes(x, labels)
    elif labels is not None and isinstance(x, pd.DataFrame):
        if set(x.columns) != set(labels):
            raise PriorlyError(f"expected the columns {listing(labels)}, not {listing(x.columns)}")
        x = x[list(labels)]
    values = as_numbers(x, family.vector)
    if family.vector or labels is not None:
        found = values.shape[1] if family.vector else len(labels)
        wanted = widths(prior) if old is None else {old.total.shape[-1]}
        if wanted - {found}:
            raise PriorlyError(
                f"the data have {found} columns or categories, but the "
                f"{'prior' if old is None else 'model'} has {max(wanted - {found})}"
            )
    return values


def check_size(name: str | None, trials: Any, exposure: Any) -> Any:
    """The rows' trials or exposure, whichever `name` says that the family has."""
    given = {"trials": trials, "exposure": exposure}
    for key, value in given.items():
        if value is not None and key != name:
            owner = "Binomial" if key == "trials" else "Poisson"
            raise PriorlyError(f"{key} applies to {owner} data, not to this likelihood")
    if name is None or given[name] is None:
        return None
    return (COUNT if name == "trials" else POSITIVE).check(given[name], name)


def read_rows(
    family: Family, x: Array, sample_weight: Any, size: Any, groups: Integers | None
) -> tuple[Rows, int]:
    """The rows that count, and how many had a missing value."""
    weights = check_weights(sample_weight, len(x))
    if size is not None:
        if size.shape not in ((), (len(x),)):
            raise PriorlyError(f"{family.size_name} has {size.size} entries for {len(x)} rows")
        size = np.broadcast_to(size, len(x))
    missing = np.isnan(x)
    if x.ndim == 2:
        partly = missing.any(axis=1) & ~missing.all(axis=1)
        if partly.any():
            raise PriorlyError(
                f"row {partly.argmax()} is partly missing, and has no exact update; drop or fill it"
            )
        missing = missing[:, 0]
    missing = missing if groups is None else missing | (groups < 0)
    unused = missing if weights is None else missing | (weights == 0)
    rows = Rows(x, weights, size, groups)
    if unused.any():
        rows = replace(rows.take(~unused), left_out=np.flatnonzero(unused))
    if (
        family.size_name == "trials"
        and rows.size is not None
        and (over := rows.x > rows.size).any()
    ):
        raise PriorlyError(f"{rows.x[over][0]:g} hits are more than {rows.size[over][0]:g} trials")
    return rows, int(missing.sum())


def fingerprint(family: Family, rows: Rows, start: int) -> int:
    """Of the responses, trials and weights. It also refuses a value outside the support."""
    flat = rows.x.reshape(-1)
    found, stamp = scan(flat, start * (flat.size // len(rows.x)), family.support)
    if found is None:
        description, low, high, whole = family.support
        valid = (flat >= low) & (flat <= high) & ((flat == np.floor(flat)) | (not whole))
        raise PriorlyError(f"each value must be {description}, not {flat[~valid][0]:g}")
    trials = rows.size if family.size_name == "trials" else None
    for extra, offset in [(rows.weights, WEIGHTS_START), (trials, TRIALS_START)]:
        if extra is not None:
            stamp += scan(extra - 1.0, start + offset, _ANY_NUMBER)[1]
    return stamp % WORD


def summarise(
    family: Family, rows: Rows, n_groups: int, forgetting: float
) -> tuple[Statistics, float]:
    """The rows' statistics, and the factor by which they age whatever came before."""
    weights, discount = rows.weights, 1.0
    if forgetting != 1:
        shares = np.ones(len(rows.x)) if weights is None else weights
        later = np.cumsum(shares[::-1])[::-1] - shares
        weights = forgetting**later * (1 - forgetting**shares) / (1 - forgetting)
        discount = float(forgetting ** shares.sum())
    with np.errstate(over="ignore", invalid="ignore"):
        x = rows.x.astype(np.float64, copy=False)
        return family.statistics(x, weights, rows.groups, n_groups, rows.size), discount
