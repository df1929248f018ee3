"""What a naive Bayes classifier knows of each feature: statistics by class, which add up."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, sparse

from priorly.distributions.families import DirichletMultinomialFamily, NormalFamily, Statistics
from priorly.distributions.simplex import Dirichlet
from priorly.errors import PriorlyError
from priorly.io.streaming.levels import Levels
from priorly.io.tables.columns import Labels, as_labels, select
from priorly.io.tables.labels import Lookup
from priorly.models.privacy import personal_labels
from priorly.models.text.words import as_counts, count_words, grown, onto
from priorly.numerics.arrays import Array, Integers, Matrix, Vector
from priorly.numerics.special import special

_NORMAL = NormalFamily()
_LEAST_WORDS_OF_A_TEXT = 4
_NOTHING = 1e-9


def _log_rising(start: Any, steps: Any) -> Array:
    out, many = np.log(start), steps != 1
    out[many] = special.gammaln(start[many] + steps[many]) - special.gammaln(start[many])
    return out


@dataclass(frozen=True, eq=False)
class CountFeature:
    """Dirichlet-multinomial. `counts` is by class.

    `kind` is "text", "counts", "category", or "identifier" for a column of which nothing is kept.
    """

    name: str
    kind: str
    labels: list[Any]
    counts: Matrix
    smoothing: float = 1.0

    def read(self, values: Any, grow: bool) -> tuple["CountFeature", Any]:
        """Itself, with any new labels if it may `grow`, and the rows as counts of its labels."""
        if self.kind == "counts":
            rows = as_counts(values)
            own: list[Any] = list(range(rows.shape[1]))
            if self.labels and own != self.labels:
                raise PriorlyError(f"expected {len(self.labels)} columns of counts, not {len(own)}")
        elif self.kind == "text":
            rows, own = count_words(values)
        elif self.kind == "identifier":
            rows, own = sparse.csr_array((len(values), 0)), []
        else:
            found, known = as_labels(values), Lookup(self.labels)
            own = [self.labels[at] if (at := known.get(x)) >= 0 else x for x in found.levels]
            seen = np.flatnonzero(found.codes >= 0)
            entries = np.ones(seen.size), (seen, found.codes[seen])
            rows = sparse.csr_array(entries, (len(values), len(own)))
        labels = grown(self.labels, own) if grow else self.labels
        counts = np.pad(self.counts, ((0, 0), (0, len(labels) - len(self.labels))))
        return replace(self, labels=labels, counts=counts), onto(rows, own, labels)

    def count(self, rows: Any, shares: Any) -> "CountFeature":
        """Of these rows alone. `shares` is (n_classes, n_rows)."""
        return replace(self, counts=(shares @ rows).toarray())

    def joined(
        self, other: "CountFeature", own: Integers, theirs: Integers, n_classes: int
    ) -> "CountFeature":
        """`own` and `theirs` give the places of each one's classes. New labels go last."""
        if self.kind == "counts" and self.labels != other.labels:
            raise PriorlyError("the counts differ in their number of columns")
        labels = grown(self.labels, other.labels)
        counts = np.zeros((n_classes, len(labels)))
        counts[own, : len(self.labels)] = self.counts
        places = pd.Index(labels, dtype=object).get_indexer(pd.Index(other.labels, dtype=object))
        np.add.at(counts, (theirs[:, None], places), other.counts)
        return replace(self, labels=labels, counts=counts)

    def smoothed(self) -> "CountFeature":
        """The feature with the smoothing that maximises the evidence."""
        tallied = np.unique(self.counts[self.counts > 0], return_counts=True)

        def loss(log: float) -> float:
            # A wide prior on the logarithm settles the cases in which the evidence is flat.
            return log**2 / 18 - self._log_evidence(np.exp(log), *tallied)

        best = optimize.minimize_scalar(loss, bounds=(-9, 9), method="bounded")
        return replace(self, smoothing=float(np.exp(best.x)))

    def _log_evidence(self, smoothing: float, values: Vector, times: Array) -> float:
        totals, prior = self.counts.sum(axis=1), smoothing * max(len(self.labels), 1)
        cells = times @ _log_rising(np.full(values.size, smoothing), values)
        return float(cells - _log_rising(np.full(totals.size, prior), totals).sum())

    def log_evidence(self) -> float:
        tallied = np.unique(self.counts[self.counts > 0], return_counts=True)
        return self._log_evidence(self.smoothing, *tallied)

    def posterior(self) -> Dirichlet:
        prior = Dirichlet(np.full(len(self.labels), self.smoothing))
        data = Statistics(self.counts.sum(axis=1), self.counts)
        return DirichletMultinomialFamily().update(prior, data)

    def score(self, rows: Any, own: Matrix | None = None) -> tuple[Matrix, Vector]:
        """Each row's log predictive in each class, and how many tokens it rests on.

        `own` (n_rows, n_classes) says how much of each row to take out of the counts first.
        """
        size, words, x = rows.shape[0], rows.indices, rows.data
        owner, whole = np.repeat(np.arange(size), np.diff(rows.indptr)), rows.sum(axis=1)
        left = self.counts.sum(axis=0)[words] - (0 if own is None else own.sum(axis=1)[owner] * x)
        owner, words, x = (part[left > _NOTHING] for part in (owner, words, x))
        tokens, scores = np.bincount(owner, x, size), np.empty((size, len(self.counts)))
        for k, counts in enumerate(self.counts):
            seen, total = counts[words], np.full(size, counts.sum())
            if own is not None:
                seen, total = seen - own[owner, k] * x, total - own[:, k] * whole
            cells = np.bincount(owner, _log_rising(seen.clip(0) + self.smoothing, x), size)
            prior = self.smoothing * max(len(self.labels), 1)
            scores[:, k] = cells - _log_rising(total.clip(0) + prior, tokens)
        return scores, tokens.astype(float)

    def terms(self, row: Any) -> tuple[list[str], Matrix]:
        """One row's score, shared out among its labels."""
        scores, tokens = self.score(row)
        known = self.counts.sum(axis=0)[row.indices] > _NOTHING
        at, x = row.indices[known], row.data[known]
        cells = np.column_stack([_log_rising(own[at] + self.smoothing, x) for own in self.counts])
        rest = np.outer(x / (tokens[0] or 1.0), scores[0] - cells.sum(axis=0))
        return [self.title(i) for i in at], cells + rest

    def title(self, at: int) -> str:
        return f"{self.name}={self.labels[at]}" if self.name else str(self.labels[at])


@dataclass(frozen=True, eq=False)
class GaussianFeature:
    """A number that is normal within each class, with its mean and variance integrated out."""

    name: str
    data: Statistics

    def read(self, values: Any, grow: bool) -> tuple["GaussianFeature", Any]:
        (x,) = select(pd.DataFrame({"x": values}), ["x"]).values()
        if (isinstance(x, Labels) and x.levels) or (
            not isinstance(x, Labels) and np.isinf(x).any()
        ):
            raise PriorlyError(f"column {self.name!r} must hold finite numbers or gaps")
        return self, np.full(len(values), np.nan) if isinstance(x, Labels) else x.astype(float)

    def count(self, rows: Vector, shares: Any) -> "GaussianFeature":
        entries, size = shares.tocoo(), shares.shape[0]
        x, seen = rows[entries.col], ~np.isnan(rows[entries.col])
        groups = entries.row[seen].astype(np.int64)
        found = Statistics.of(x[seen], entries.data[seen], groups, size, "diagonal")
        return GaussianFeature(self.name, found)

    def joined(
        self, other: "GaussianFeature", own: Integers, theirs: Integers, n_classes: int
    ) -> "GaussianFeature":
        both = self.data.placed(own, n_classes) + other.data.placed(theirs, n_classes)
        return GaussianFeature(self.name, both)

    def smoothed(self) -> "GaussianFeature":
        return self

    def _prior(self) -> Any:
        blank = Statistics(np.ones(1), np.zeros(1), np.ones(1), np.zeros(1))
        return _NORMAL.default_prior(self.data if self.data.count.any() else blank)

    def posterior(self) -> Any:
        return _NORMAL.update(self._prior(), self.data)

    def log_evidence(self) -> float:
        return float(np.sum(_NORMAL.log_evidence(self._prior(), self.data)))

    def score(self, rows: Vector, own: Matrix | None = None) -> tuple[Matrix, Vector]:
        seen = ~np.isnan(rows) & self.data.count.any()
        x, data = np.where(seen, rows, 0.0)[:, None], self.data
        if own is not None:
            own = own * seen[:, None]
            count = data.count - own
            left = count > _NOTHING
            scatter = data.scatter - own * data.count / count.clip(_NOTHING) * (x - data.mean) ** 2
            data = Statistics(count * left, (data.total - own * x) * left, scatter.clip(0) * left)
        predictive = _NORMAL.predictive(_NORMAL.update(self._prior(), data))
        return predictive.log_prob(x) * seen[:, None], seen.astype(float)

    def terms(self, row: Vector) -> tuple[list[str], Matrix]:
        return [f"{self.name}={row[0]:g}"], self.score(row)[0]


def blank_counts(name: str, kind: str) -> CountFeature:
    return CountFeature(name, kind, [], np.zeros((0, 0)))


def blank_feature(name: str, values: pd.Series) -> CountFeature | GaussianFeature:
    """The kind of feature that a column calls for."""
    (column,) = select(values.to_frame(name), [name]).values()
    if not isinstance(column, Labels) and column.dtype.kind != "b":
        return GaussianFeature(name, Statistics(*np.zeros((4, 0))))
    if not isinstance(column, Labels) or column.declared:
        return blank_counts(name, "category")
    return blank_counts(name, _kind_of_strings(column))


def _mean_words(texts: Collection[Any]) -> float:
    return sum(len(str(text).split()) for text in texts) / max(len(texts), 1)


def _kind_of_strings(column: Labels) -> str:
    """A category keeps its labels whole, so strings that belong to single rows are not one."""
    if _mean_words(column.levels) >= _LEAST_WORDS_OF_A_TEXT:
        return "text"
    totals = Levels.of(column).totals
    if not (personal := personal_labels(totals)):
        return "category"
    words = [word for label in personal for word in str(label).casefold().split()]
    shares_words = len(set(words)) <= len(words) / 2
    if len(personal) == len(totals):
        return "text" if shares_words else "identifier"
    return "text" if _mean_words(personal) >= 2 else "category"
