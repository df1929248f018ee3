"""`Mixture`, for tables that mix numbers, categories and counts."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from priorly.distributions import families as pairs
from priorly.distributions.scatter import known_statistics
from priorly.distributions.statistics import Statistics
from priorly.errors import PriorlyError, listing, unknown
from priorly.io.saving.schema import SavedState
from priorly.io.streaming.levels import Levels
from priorly.io.streaming.partitions import Held, Source
from priorly.io.tables.columns import Column, Labels, as_frame, as_labels, select
from priorly.io.tables.labels import Lookup
from priorly.models.base import check_weights
from priorly.models.lazy import in_memory, streams
from priorly.models.mixture.base import BaseMixture
from priorly.models.mixture.blocks import Categories, ColumnBlock, ConjugateColumn
from priorly.models.mixture.engine import Rows
from priorly.models.mixture.priors import categories_block, conjugate_block, gaussian_block
from priorly.models.mixture.profiles import Profile
from priorly.models.mixture.small_clusters import withhold
from priorly.models.mixture.streaming import count_rows, search_streamed
from priorly.models.privacy import announce_identifiers, personal_labels
from priorly.numerics.arrays import Matrix, Vector
from priorly.progress import notice
from priorly.protocols import InputColumns

MOST_LEVELS = 1000
_PAIRS = {
    "bernoulli": pairs.BetaBernoulliFamily,
    "poisson": pairs.GammaPoissonFamily,
    "exponential": pairs.GammaExponentialFamily,
}
_KINDS = ("normal", "categorical", *_PAIRS)


class Mixture(BaseMixture):
    """Clusters the rows of a table as it is, missing values included.

    Text and booleans are categories, small counts that include zeros are Poisson, and other
    numbers are jointly Gaussian within a cluster. A column of names is left out.

    Args:
        n_components: A number, or `"auto"` for a Dirichlet process.
        families: By column, in place of those choices: `dist.Normal`, `Categorical`, `Bernoulli`,
            `Poisson` or `Exponential`, or a conjugate `Family`, alone or as `(family, prior)`.
        covariance: `"full"` or `"diagonal"`, for the Gaussian columns.
        concentration: Of the prior on the clusters' shares; larger favours more clusters.
        max_iter: A cap on the steps of each coordinate ascent.
        random_state: The seed.

    Examples:
        >>> penguins = pr.read_table("examples/data/penguins.csv")
        >>> fit = pr.Mixture(3, random_state=0).fit(penguins[["island", "bill_length_mm"]])
        >>> fit.predict_proba(penguins.head(2)).shape
        (2, 3)
    """

    columns_: list[str]

    def __init__(
        self,
        n_components: int | str = "auto",
        families: dict[str, Any] | None = None,
        covariance: str = "full",
        concentration: float = 1.0,
        max_iter: int = 8000,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.families = families
        self.covariance = covariance
        self.concentration = concentration
        self.max_iter = max_iter
        self.random_state = random_state

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState({"columns_": ""})

    @streams
    def fit(self, table: Any, sample_weight: Any = None) -> Self:
        """Find the clusters by variational Bayes, with splits and merges from several starts.

        Args:
            table: The rows, as a table.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, fitted.
        """
        columns, weights = _weighted_columns(table, sample_weight)
        blocks = self._choose_blocks(columns, weights)
        state = self._search(blocks, _encode(blocks, columns, weights)[0], self.random_state)
        return self._accept(state["diagnostics_"], **_kept_state(state, list(columns)))

    def fit_partitions(self, table: Any, sample_weight: Any = None) -> Self:
        parts, stand_in = self._partitions(table, sample_weight), self._unfitted()
        parts = parts.map(functools.partial(_weighted_columns, partition=True))
        blocks, numbers = self._plan_blocks(parts)
        parts = parts.map(functools.partial(_encode, blocks))

        def search(rows: Rows, seed: int) -> dict[str, Any]:
            return stand_in._search(stand_in._with_rounding(blocks, rows, numbers), rows, seed)

        names = [str(name) for name in parts.meta.columns]
        given = parts, parts.reduce(count_rows), len(names), search
        state = search_streamed(*given, self.max_iter, self.random_state)
        return self._accept(state["diagnostics_"], **_kept_state(state, names))

    @in_memory
    def partial_fit(self, table: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows, which may bring new clusters. Earlier rows keep their memberships.

        Args:
            table: The rows, as a table.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(table, sample_weight)
        frame, weights = _table_and_weights(table, sample_weight)
        return self._absorb(Rows(self._rows(frame), weights))

    def _choose_blocks(self, columns: dict[str, Column], weights: Vector) -> list[ColumnBlock]:
        blocks, numbers = self._plan_blocks(Held(columns, weights))
        return self._with_rounding(blocks, _encode(blocks[:1], columns, weights)[0], numbers)

    def _plan_blocks(self, rows: Source) -> tuple[list[ColumnBlock], Statistics | None]:
        """From the statistics of `rows`, which give columns and weights. A plain `ColumnBlock` stands
        first for the Gaussian columns, if there are any, and their statistics come back too."""
        given = {} if self.families is None else self.families
        if not isinstance(given, Mapping):
            raise PriorlyError(f"families must map columns to families, not be {given!r}")
        profiles = rows.reduce(lambda own, w: {n: Profile.of(x, w) for n, x in own.items()})
        if not profiles:
            raise PriorlyError("the table has no rows with weight, or no columns")
        for name in given.keys() - profiles.keys():
            raise unknown("column in families", name, profiles)
        chosen = {n: x if isinstance(x, tuple) else (x, None) for n, x in given.items()}
        priors = {name: prior for name, (_, prior) in chosen.items()}
        kinds = {n: _kind(chosen.get(n, (None,))[0], own) for n, own in profiles.items()}
        gaussian = [name for name, kind in kinds.items() if kind == "normal"]
        found, numbers = rows.reduce(functools.partial(_statistics, kinds, gaussian))
        blocks = [ColumnBlock(gaussian)] if gaussian else []
        identifiers = []
        for name, kind in kinds.items():
            if priors.get(name) is not None and isinstance(kind, str):
                raise PriorlyError(f"a {kind} column, such as {name!r}, takes no prior here")
            if kind == "categorical":
                levels = _few(name, found[name])
                shared = levels if name in given else _without_personal_labels(name, levels)
                if levels.totals and not shared.totals:
                    identifiers.append(name)
                else:
                    blocks.append(categories_block(name, shared))
            elif kind != "normal":
                blocks.append(conjugate_block(name, kind, priors.get(name), found[name]))
        if not blocks:
            raise PriorlyError(
                f"most labels of {listing(identifiers)} belong to one row, which leaves nothing to "
                "cluster; name a column in families= to use it as it is"
            )
        announce_identifiers(identifiers)
        return blocks, numbers

    def _with_rounding(
        self, blocks: list[ColumnBlock], rows: Rows, numbers: Any
    ) -> list[ColumnBlock]:
        """The blocks with the Gaussian block made, which needs some rows to see how they were
        rounded.
        """
        if numbers is None:
            return blocks
        given = blocks[0].columns, rows.parts[0], rows.weights, self.covariance
        return [gaussian_block(*given, columns=numbers), *blocks[1:]]

    def _rows(self, X: Any) -> list[Matrix]:
        blocks, columns = self._clusters.blocks, select(as_frame(X), self.columns_)
        return [encode_block(block, columns) for block in blocks]

    def _decode(self, parts: list[Matrix]) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for block, part in zip(self.clusters_.blocks, parts, strict=True):
            columns |= zip(block.columns, part.T, strict=True)
            if isinstance(block, Categories):
                columns[block.columns[0]] = [block.levels[int(code)] for code in part[:, 0]]
        return {name: columns[name] for name in self.columns_}

    @in_memory
    def predictive(self, table: Any, column: str) -> Any:
        """The distribution of one column in each row, given the others. Labels count from 0, sorted.

        Args:
            table: The rows, as a table.
            column: The column's name.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        frame = as_frame(table)
        return self._column_predictive(self._rows(frame.assign(**{column: np.nan})), column)

    def impute(self, table: Any) -> pd.DataFrame:
        """A copy with each missing value at its predictive median, or at the likeliest category.

        Args:
            table: The rows, as a table.

        Returns:
            A copy of the rows, with no missing value.
        """
        frame = as_frame(table).copy()
        own = {str(name): name for name in frame.columns}
        for name, values in self._decode(self._imputed(self._rows(frame))).items():
            column, filled = frame[own[name]], pd.Series(values, frame.index)
            if column.dtype.kind == "M":
                filled = pd.to_datetime(filled, unit="D", utc=column.dt.tz is not None)
            if column.hasnans:
                frame[own[name]] = column.astype(object).mask(column.isna(), filled).infer_objects()
        return frame

    def sample(self, n: int = 1, random_state: Any = None) -> tuple[pd.DataFrame, Any]:
        """New rows, and the cluster of each.

        Args:
            n: How many to give.
            random_state: The seed.
        """
        parts, labels = self._sampled(n, random_state)
        return pd.DataFrame(self._decode(parts)), labels

    def input_columns(self, learning: bool) -> InputColumns:
        labelled = [block for block in self.clusters_.blocks if isinstance(block, Categories)]
        return InputColumns(
            self.columns_, (), {block.columns[0]: block.levels for block in labelled}
        )

    def update_from_table(self, frame: Any, weights: str | None) -> None:
        self.partial_fit(frame, None if weights is None else frame[weights])


def _weighted_columns(table: Any, sample_weight: Any, partition: bool = False) -> Any:
    """The columns of the rows that have weight, and their weights; None if there are none."""
    frame, weights = _table_and_weights(table, sample_weight, partition)
    frame, weights = frame[weights > 0], weights[weights > 0]
    return (select(frame, map(str, frame.columns)), weights) if weights.size else None


def _table_and_weights(
    table: Any, sample_weight: Any, partition: bool = False
) -> tuple[pd.DataFrame, Vector]:
    frame = as_frame(table)
    if not frame.size:
        raise PriorlyError("the table has no rows, or no columns")
    weights = check_weights(sample_weight, len(frame), partition)
    return frame, np.ones(len(frame)) if weights is None else weights


def _kind(family: Any, profile: Profile) -> Any:
    """ "normal", "categorical" or a conjugate family."""
    family = family() if isinstance(family, type) and issubclass(family, pairs.Family) else family
    if isinstance(family, pairs.Family):
        return family
    name = profile.kind if family is None else str(getattr(family, "__name__", family)).lower()
    if name not in _KINDS:
        raise unknown("family", name, _KINDS)
    return _PAIRS[name]() if name in _PAIRS else name


def _statistics(
    kinds: dict[str, Any], gaussian: list[str], columns: dict[str, Column], weights: Vector
) -> tuple[dict[str, Any], Statistics | None]:
    """The sufficient statistics of each column that has a block to itself, and of the Gaussian ones."""
    found: dict[str, Any] = {}
    for name, kind in kinds.items():
        if kind == "categorical":
            found[name] = _few(name, Levels.of(columns[name], weights))
        elif kind != "normal":
            found[name] = known_statistics(_numbers(name, columns[name], kind), weights)
    numbers = encode_block(ColumnBlock(gaussian), columns) if gaussian else None
    return found, None if numbers is None else known_statistics(numbers, weights)


def _without_personal_labels(name: str, levels: Levels) -> Levels:
    """A label of a single row says nothing about clusters, and may be somebody's name."""
    personal = personal_labels(levels.totals)
    shared = {label: rows for label, rows in levels.totals.items() if label not in personal}
    if personal and shared:
        notice(f"{len(personal):,} labels of {name!r} have one row each, and count as missing")
    return replace(levels, totals=shared)


def _kept_state(state: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """What a first fit keeps: the columns that it used, and no cluster of a row or two."""
    used = {name for block in state["clusters_"].blocks for name in block.columns}
    columns = [name for name in names if name in used]
    return state | {"clusters_": withhold(state["clusters_"]), "columns_": columns}


def _few(name: str, levels: Levels) -> Levels:
    if len(levels.totals) > MOST_LEVELS:
        raise PriorlyError(f"column {name!r} has over {MOST_LEVELS:,} labels; leave it out")
    return levels


def _encode(blocks: list[ColumnBlock], columns: dict[str, Column], weights: Vector) -> tuple[Rows]:
    return (Rows([encode_block(block, columns) for block in blocks], weights),)


def _codes(labels: Labels, levels: list[Any]) -> Matrix:
    """A label that the fit has not seen says nothing about the cluster, so it counts as a missing
    value.
    """
    codes = labels.recode(Lookup(levels))
    return np.where(codes < 0, np.nan, codes)[:, None]


def _numbers(name: str, values: Column, family: Any = None) -> Matrix:
    if isinstance(values, Labels):
        if values.levels:
            raise PriorlyError(f"column {name!r} must hold numbers, but has {values.levels[-1]!r}")
        values = np.full(values.codes.size, np.nan)
    x, support = np.asarray(values, np.float64), (family or pairs.Family).support
    with np.errstate(invalid="ignore"):
        bad = (x < support.low) | (x > support.high) | (support.whole & (x % 1 > 0))
    if bad.any():
        raise PriorlyError(f"column {name!r} must hold {support.description}, not {x[bad][0]:g}")
    return x[:, None]


def encode_block(block: ColumnBlock, columns: dict[str, Column]) -> Matrix:
    if isinstance(block, Categories):
        return _codes(as_labels(columns[block.columns[0]]), block.levels)
    family = block.family if isinstance(block, ConjugateColumn) else None
    return np.hstack([_numbers(name, columns[name], family) for name in block.columns])
