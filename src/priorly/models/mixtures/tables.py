"""`Mixture`, for tables that mix numbers, categories and counts."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from priorly.distributions import families as pairs
from priorly.errors import PriorlyError, unknown
from priorly.io.columns import Column, Labels, as_frame, as_labels, select
from priorly.io.labels import Lookup
from priorly.models.base import Inputs, check_weights
from priorly.models.mixtures.blocks import Block, Categories, Paired
from priorly.models.mixtures.engine import Rows
from priorly.models.mixtures.priors import categories_block, gaussian_block, paired_block
from priorly.models.mixtures.verbs import MixtureVerbs
from priorly.numerics.arrays import Matrix, Vector

MOST_LEVELS = 1000
_PAIRS = {
    "bernoulli": pairs.BetaBernoulliFamily,
    "poisson": pairs.GammaPoissonFamily,
    "exponential": pairs.GammaExponentialFamily,
}
_KINDS = ("normal", "categorical", *_PAIRS)


class Mixture(MixtureVerbs):
    """Clusters the rows of a table as it is, gaps included.

    Text and booleans are categories, small counts that include zeros are Poisson, and other
    numbers are jointly Gaussian within a cluster.

    Args:
        n_components: A number, or `"auto"` for a Dirichlet process.
        families: By column, in place of those choices: `dist.Normal`, `Categorical`, `Bernoulli`,
            `Poisson` or `Exponential`, or a conjugate `Family`, alone or as `(family, prior)`.
        covariance: `"full"` or `"diagonal"`, for the Gaussian columns.
        concentration: Of the prior on the clusters' shares; larger favours more clusters.
        max_iter: A cap on the steps of each climb.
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

    def fit(self, table: Any, sample_weight: Any = None) -> Self:
        frame, weights = _table_and_weights(table, sample_weight)
        frame, weights = frame[weights > 0], weights[weights > 0]
        columns = select(frame, map(str, frame.columns))
        blocks = self._choose_blocks(columns, weights)
        state = self._search(
            blocks, Rows([encode_block(block, columns) for block in blocks], weights)
        )
        return self._accept(state["diagnostics_"], **state, columns_=list(columns))

    def partial_fit(self, table: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows, which may bring new clusters. Earlier rows keep their memberships."""
        if not self.__sklearn_is_fitted__():
            return self.fit(table, sample_weight)
        frame, weights = _table_and_weights(table, sample_weight)
        return self._absorb(Rows(self._rows(frame), weights))

    def _choose_blocks(self, columns: dict[str, Column], weights: Vector) -> list[Block]:
        given = {} if self.families is None else self.families
        if not isinstance(given, Mapping):
            raise PriorlyError(f"families must map columns to families, not be {given!r}")
        for name in given.keys() - columns.keys():
            raise unknown("column in families", name, columns)
        blocks: list[Block] = []
        gaussian = []
        for name, values in columns.items():
            family, prior = (
                given[name] if isinstance(given.get(name), tuple) else (given.get(name), None)
            )
            kind = _kind(family, values)
            if prior is not None and isinstance(kind, str):
                raise PriorlyError(f"a {kind} column, such as {name!r}, takes no prior here")
            if kind == "normal":
                gaussian.append(name)
            elif kind == "categorical":
                labels = as_labels(values)
                if len(labels.levels) > MOST_LEVELS:
                    raise PriorlyError(
                        f"column {name!r} has over {MOST_LEVELS:,} labels; leave it out"
                    )
                levels = labels.levels or [None]
                blocks.append(categories_block(name, levels, _codes(labels, levels), weights))
            else:
                blocks.append(
                    paired_block(name, kind, prior, _numbers(name, values, kind), weights)
                )
        if gaussian:
            x = np.hstack([_numbers(name, columns[name]) for name in gaussian])
            blocks.insert(0, gaussian_block(gaussian, x, weights, self.covariance))
        return blocks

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

    def predictive(self, table: Any, column: str) -> Any:
        """The distribution of one column in each row, given the others. Labels count from 0, sorted."""
        frame = as_frame(table)
        return self._column_predictive(self._rows(frame.assign(**{column: np.nan})), column)

    def impute(self, table: Any) -> pd.DataFrame:
        """A copy with each gap at its predictive median, or at the likeliest category."""
        frame = as_frame(table).copy()
        own = {str(name): name for name in frame.columns}
        for name, values in self._decode(self._imputed(self._rows(frame))).items():
            column, filled = frame[own[name]], pd.Series(values, frame.index)
            if column.dtype.kind == "M":
                filled = pd.to_datetime(filled, unit="D", utc=column.dt.tz is not None)
            if column.hasnans:
                frame[own[name]] = column.astype(object).mask(column.isna(), filled).infer_objects()
        return frame

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[pd.DataFrame, Any]:
        """New rows, and the cluster of each."""
        parts, labels = self._sampled(n_samples, random_state)
        return pd.DataFrame(self._decode(parts)), labels

    def _inputs(self, learning: bool) -> Inputs:
        labelled = [block for block in self.clusters_.blocks if isinstance(block, Categories)]
        return Inputs(self.columns_, (), {block.columns[0]: block.levels for block in labelled})

    def _learn_table(self, frame: Any, weights: str | None) -> None:
        self.partial_fit(frame, None if weights is None else frame[weights])


def _table_and_weights(table: Any, sample_weight: Any) -> tuple[pd.DataFrame, Vector]:
    frame = as_frame(table)
    if not frame.size:
        raise PriorlyError("the table has no rows, or no columns")
    weights = check_weights(sample_weight, len(frame))
    return frame, np.ones(len(frame)) if weights is None else weights


def _kind(family: Any, values: Column) -> Any:
    """ "normal", "categorical" or a conjugate family."""
    family = family() if isinstance(family, type) and issubclass(family, pairs.Family) else family
    if isinstance(family, pairs.Family):
        return family
    name = (
        _default_kind(values)
        if family is None
        else str(getattr(family, "__name__", family)).lower()
    )
    if name not in _KINDS:
        raise unknown("family", name, _KINDS)
    return _PAIRS[name]() if name in _PAIRS else name


def _default_kind(values: Column) -> str:
    if isinstance(values, Labels) or values.dtype == bool:
        return "categorical"
    known = values[values == values]
    if not known.size or not np.isfinite(known).all() or (known % 1).any() or known.min() != 0:
        return "normal"
    # Large counts are rarely as tight as a Poisson law, which would cut them into false clusters.
    return "categorical" if known.max() <= 1 else "poisson" if np.median(known) <= 20 else "normal"


def _codes(labels: Labels, levels: list[Any]) -> Matrix:
    """A label that the fit has not seen says nothing about the cluster, so it counts as a gap."""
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


def encode_block(block: Block, columns: dict[str, Column]) -> Matrix:
    if isinstance(block, Categories):
        return _codes(as_labels(columns[block.columns[0]]), block.levels)
    family = block.family if isinstance(block, Paired) else None
    return np.hstack([_numbers(name, columns[name], family) for name in block.columns])
