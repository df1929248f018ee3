"""`NaiveBayes`."""

import functools
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from priorly.distributions.real import Beta
from priorly.distributions.simplex import Categorical, Dirichlet
from priorly.errors import PriorlyError, listing, unknown
from priorly.inference.results import Diagnostics, Evidence
from priorly.io.saving.records import STATISTICS
from priorly.io.saving.schema import Record, SavedState
from priorly.models.lazy import by_partition, empty_answer, in_memory, streams
from priorly.models.merging import Mergeable
from priorly.models.privacy import FEWEST_ROWS, personal_labels
from priorly.models.text.calibration import HeldOut, calibrate, scale
from priorly.models.text.features import CountFeature, GaussianFeature
from priorly.models.text.shards import (
    Shard,
    blanks,
    calibration_rows,
    count_partitions,
    examples,
    read_columns,
    score_rows,
)
from priorly.models.text.words import is_matrix
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.special import special
from priorly.numerics.threads import single_threaded_blas
from priorly.protocols import InputColumns
from priorly.report.tables import describe, summary_table

_KINDS = ("auto", "text", "counts", "table")


class NaiveBayes(Mergeable):
    """A classifier of texts, counts, or tables of numbers, categories and texts.

    Args:
        kind: "text", "counts" or "table". "auto" takes a list for texts, a sparse matrix for counts,
            and anything else with columns for a table.
        calibrate: Temper the probabilities so that they hold on rows left out of the fit.

    Examples:
        >>> texts = ["win a prize", "cheap prize draw", "lunch at noon", "meeting at ten"]
        >>> fit = pr.NaiveBayes().fit(texts, ["spam", "spam", "ham", "ham"])
        >>> fit.predict(["claim your prize"]).tolist()
        ['spam']
    """

    kind_: str
    classes_: Array
    class_counts_: Vector
    features_: list[Any]
    calibration_: Vector
    held_out_: HeldOut | None
    n_rows_: int

    def __init__(self, kind: str = "auto", calibrate: bool = True) -> None:
        self.kind = kind
        self.calibrate = calibrate

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "features_": "",
                "classes_": "",
                "class_counts_": "",
                "kind_": "",
                "held_out_": "",
                "calibration_": "",
                "n_rows_": "",
            },
            [
                Record(
                    "CountFeature",
                    CountFeature,
                    {"name": "", "kind": "", "labels": "v", "counts": "k v", "smoothing": ""},
                ),
                Record("GaussianFeature", GaussianFeature, {"name": "", "data": ""}),
                Record(
                    "HeldOut",
                    HeldOut,
                    {"scores": "n k", "tokens": "", "classes": "n < k", "weights": ""},
                ),
                STATISTICS,
            ],
        )

    @streams
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Count each feature by class, then calibrate the probabilities on left-out rows.

        Args:
            X: Texts, a matrix of counts, or a table.
            y: The class of each row.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, fitted.
        """
        return self._learn(X, y, sample_weight, fresh=True)

    @in_memory
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, exactly but for the calibration. New words and classes are welcome.

        Args:
            X: Texts, a matrix of counts, or a table.
            y: The class of each row.
            classes: Every class, if the first rows lack one.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, updated.
        """
        return self._learn(X, y, sample_weight, fresh=not self.__sklearn_is_fitted__())

    @single_threaded_blas()
    def _learn(self, X: Any, y: Any, sample_weight: Any, fresh: bool) -> Self:
        kind = self._kind_of(X) if fresh else self.kind_
        columns, y, weights = examples(kind, None if fresh else self.features_, X, y, sample_weight)
        shard, rows = Shard.of(
            blanks(kind, columns) if fresh else self.features_, columns, y, weights
        )
        shard = (shard if fresh else self._shard() + shard).smoothed()
        held_out, start = None, None
        if self.calibrate:
            at = calibration_rows(len(y))
            held_out = shard.held_out([own[at] for own in rows], y.iloc[at], weights[at])
            if (
                not fresh
                and self.held_out_ is not None
                and len(self.classes_) == len(shard.classes)
            ):
                held_out, start = self.held_out_.then(held_out), self.calibration_
        state = _state(shard, held_out, start)
        size = len(y) + (0 if fresh else self.n_rows_)
        return self._accept(state["diagnostics_"], **state, kind_=kind, n_rows_=size)

    @single_threaded_blas()
    def fit_partitions(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        parts = self._partitions(X, y, sample_weight)
        kind = self._kind_of(parts.meta)
        shard, held_out, size = count_partitions(parts, kind, self.calibrate)
        state = _state(shard, held_out)
        return self._accept(state["diagnostics_"], **state, kind_=kind, n_rows_=size)

    def _shard(self) -> Shard:
        return Shard(self.classes_.tolist(), self.class_counts_, self.features_)

    def _merged(self, other: Self) -> dict[str, Any]:
        """The calibration is redone on the rows that each fit held out from itself."""
        shard = (self._shard() + other._shard()).smoothed()
        whole = [m.held_out_ for m in (self, other) if len(m.classes_) == len(shard.classes)]
        kept = [own for own in whole if own is not None]
        if self.calibrate and len(shard.classes) > 1 and not kept:
            raise PriorlyError("to merge calibrated fits, one of them must have seen every class")
        return _state(shard, functools.reduce(HeldOut.then, kept) if kept else None)

    def empty_result(self, method: str) -> Any:
        return empty_answer(method, self.classes_)

    def _kind_of(self, X: Any) -> str:
        if self.kind not in _KINDS:
            raise unknown("kind", self.kind, _KINDS)
        if self.kind != "auto":
            return self.kind
        if sparse.issparse(X):
            return "counts"
        return "table" if is_matrix(X) or isinstance(X, dict) else "text"

    def _read(self, X: Any) -> list[Any]:
        self._require_fit()
        columns = read_columns(X, self.kind_, self.features_)
        return [feature.read(columns[feature.name], False)[1] for feature in self.features_]

    def _logits(self, rows: list[Any]) -> tuple[Matrix, Vector]:
        scores, tokens = score_rows(self.features_, rows)
        factor = scale(self.calibration_, tokens)
        start = np.log(self.class_counts_ + 1) + self.calibration_[2:]
        return scores * factor[:, None] + start, factor

    @by_partition
    def predict_proba(self, X: Any) -> Matrix:
        """A column for each of `classes_`. Missing values, and unseen words or categories, count
        for nothing.

        Args:
            X: Texts, a matrix of counts, or a table.

        Returns:
            An array with a row of probabilities for each row.
        """
        return special.softmax(self._logits(self._read(X))[0], axis=1)

    @by_partition
    def predict(self, X: Any) -> Array:
        """The likeliest class of each row.

        Args:
            X: Texts, a matrix of counts, or a table.

        Returns:
            One entry for each row.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @in_memory
    def predictive(self, X: Any) -> Categorical:
        """The distribution of each row's class, over the positions in `classes_`.

        Args:
            X: Texts, a matrix of counts, or a table.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        return Categorical(self.predict_proba(X))

    @in_memory
    def score(self, X: Any, y: Any) -> float:
        """The accuracy: the share of rows whose likeliest class is right.

        Args:
            X: Texts, a matrix of counts, or a table.
            y: The class of each row.

        Returns:
            One number; higher is better.
        """
        return float(np.mean(self.predict(X) == np.asarray(y)))

    def explain(self, case: Any) -> pd.Series:
        """What each word or column of one case adds to the log odds of its class over the next.

        Args:
            case: One text or row.
        """
        rows = self._read([case] if isinstance(case, str) else case)
        if rows[0].shape[0] != 1:
            raise PriorlyError(f"explain takes one text or one row, not {rows[0].shape[0]}")
        (logits,), (factor,) = self._logits(rows)
        first, second = np.resize(np.argsort(-logits, kind="stable"), 2)
        names, terms = zip(
            *(f.terms(x) for f, x in zip(self.features_, rows, strict=True)), strict=True
        )
        odds = factor * (np.vstack(terms)[:, first] - np.vstack(terms)[:, second])
        title = f"log odds of {self.classes_[first]} over {self.classes_[second]}"
        found = pd.Series(odds, [name for own in names for name in own], name=title)
        return found.sort_values(ascending=False, kind="stable")

    @property
    def posterior_(self) -> dict[str, Any]:
        """The posterior of the classes' shares, and of each feature's parameters in each class."""
        self._require_fit()
        used = [f for f in self.features_ if getattr(f, "kind", "") != "identifier"]
        found = {f.name or "words": f.posterior() for f in used}
        return found | {"class shares": Dirichlet(self.class_counts_ + 1)}

    def evidence(self) -> Evidence:
        """The log probability of the labels and the features together, with each text's words in
        their given order.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        self._require_fit()
        counts = self.class_counts_
        labels = special.gammaln(counts + 1).sum() + special.gammaln(counts.size)
        labels -= special.gammaln(counts.sum() + counts.size)
        value = labels + sum(feature.log_evidence() for feature in self.features_)
        return Evidence(float(value), 0.0, "exact, given the learned priors")

    def summary(self) -> pd.DataFrame:
        """The share of each class, and the mean in it of each column of numbers."""
        self._require_fit()
        counts, names = self.class_counts_ + 1, [f"share[{label}]" for label in self.classes_]
        figures = [np.array([[1.0, 0, 1, 1, 1]])]
        if counts.size > 1:
            figures = [describe(Beta(counts, counts.sum() - counts))]
        for feature in self.features_:
            if isinstance(feature, GaussianFeature):
                names += [f"mean({feature.name})[{label}]" for label in self.classes_]
                figures.append(describe(feature.posterior().of_mean()))
        return summary_table(names, np.vstack(figures))

    def marks(self, n: int = 10) -> dict[Any, pd.Series]:
        """For each class, the features that most set it apart, each with its divergence in nats.

        Args:
            n: How many features for each class.
        """
        self._require_fit()
        names, parts = [], [np.zeros((len(self.classes_), 0))]
        shares = self.class_counts_ / self.class_counts_.sum()
        for feature in self.features_:
            if isinstance(feature, GaussianFeature):
                belief = feature.posterior()
                variance = shares @ (belief.scale / belief.parameters["shape"])
                missing = belief.location - shares @ belief.location
                names.append(feature.name)
                parts.append((missing**2 / 2 / variance)[:, None])
            elif feature.labels:
                rates = feature.posterior().mean()
                names += map(feature.title, range(len(feature.labels)))
                parts.append(rates * np.log(rates / rates.mean(axis=0)))
        found = zip(self.classes_.tolist(), np.hstack(parts), strict=True)
        return {label: pd.Series(row, names)[row >= 0].nlargest(n) for label, row in found}

    def plot(self) -> Any:
        """The features that most set each class apart."""
        from priorly.report.rankings import plot_rankings

        return plot_rankings(self.marks(), "What sets each class apart (nats)")

    def heading(self) -> list[str]:
        return [
            self._call(),
            f"{self.n_rows_:,} rows of {self.kind_}, {len(self.classes_)} classes",
        ]

    def private_contents(self) -> list[str]:
        found = [
            f"labels of {feature.name!r} that belong to single rows"
            for feature in self.features_
            if getattr(feature, "kind", "") == "category"
            and personal_labels(dict(zip(feature.labels, feature.counts.sum(axis=0), strict=True)))
        ]
        if small := self.classes_[self.class_counts_ < FEWEST_ROWS].tolist():
            found.append(f"the words and values of the one or two rows in class {listing(small)}")
        return found

    def input_columns(self, learning: bool) -> InputColumns | None:
        if learning or self.kind_ != "table":
            return None
        levels = {f.name: f.labels for f in self.features_ if getattr(f, "kind", "") == "category"}
        return InputColumns([feature.name for feature in self.features_], levels=levels)

    def update_from_table(self, frame: Any, weights: str | None) -> None:
        raise PriorlyError("a NaiveBayes learns more with: priorly classify update")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(True), classifier_tags=ClassifierTags())


def _state(shard: Shard, held_out: HeldOut | None, start: Vector | None = None) -> dict[str, Any]:
    count = len(shard.classes)
    held_out = held_out if count > 1 else None
    calibration, settled = np.zeros(2 + count) if start is None else start, True
    if held_out is not None and held_out.weights.any():
        calibration, settled = calibrate(held_out, np.log(shard.totals + 1), calibration)
    method = "exact" + ", calibrated by leave-one-out" * (held_out is not None)
    advice = "Only one class has been seen, so every answer is that class." * (count == 1)
    advice += "The calibration did not settle: try calibrate=False." * (not settled)
    mixed = len({type(level) for level in shard.classes}) > 1
    return {
        "diagnostics_": Diagnostics(settled, method, advice=advice),
        "classes_": np.array(shard.classes, object if mixed else None),
        "class_counts_": shard.totals,
        "features_": shard.features,
        "calibration_": calibration,
        "held_out_": held_out,
    }
