"""`TopicModel`."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from priorly.distributions.real import Beta
from priorly.distributions.simplex import Dirichlet
from priorly.errors import NeedsMemoryError, PriorlyError
from priorly.inference.approximate.missing_information import inflated
from priorly.inference.optimise.ascent import judge_ascent
from priorly.io.saving.schema import SavedState
from priorly.io.streaming.partitions import sampled_rows
from priorly.models.base import Estimator, check_count
from priorly.models.lazy import by_partition, empty_answer, in_memory, streams
from priorly.models.text.collapsed import Corpus, fold_in, refine
from priorly.models.text.words import as_counts, as_texts, count_words, grown, is_matrix, onto
from priorly.numerics.arrays import Matrix, Vector
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas
from priorly.report.page import Section
from priorly.report.tables import describe, summary_table

MOST_RESPONSIBILITIES = 10**9
MOST_SAMPLED_ENTRIES = 500_000
_EXCERPT, _TYPICAL = 240, 3
_NO_WORDS = "the documents hold no words to find topics in"


class TopicModel(Estimator):
    """The topics of texts, or of a matrix of counts with a row for each document.

    Args:
        n_components: A number of topics, for LDA, or "auto", for a hierarchical Dirichlet process.
        max_components: Where that process is cut off.
        stop_words: Words of texts to leave out. "auto" is English ones, and in 100 documents or more
            with 1,000 words or more, those that over half the documents have.
        max_iter: The most sweeps over the documents.
        random_state: The seed.
        quote: Let the report quote the start of each topic's typical documents.

    Examples:
        >>> texts = ["goal match team " * 5, "vote party election " * 5] * 10
        >>> pr.TopicModel(2, random_state=0).fit(texts).transform(texts[:1]).shape
        (1, 2)
    """

    counts_: Matrix
    alpha_: Vector
    variance_inflation_: Vector
    beta_: float
    vocabulary_: list[Any]
    left_out_: list[str] | None
    typical_: list[list[str]] | None
    n_components_: int
    n_rows_: int

    def __init__(
        self,
        n_components: int | str = "auto",
        max_components: int = 128,
        stop_words: Collection[str] | None = "auto",
        max_iter: int = 1000,
        random_state: Any = None,
        quote: bool = False,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.stop_words = stop_words
        self.max_iter = max_iter
        self.random_state = random_state
        self.quote = quote

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "counts_": "v k",
                "alpha_": "k",
                "beta_": "",
                "variance_inflation_": "k",
                "vocabulary_": "v",
                "left_out_": "",
                "n_components_": "",
                "n_rows_": "",
            },
            transient=["typical_"],
        )

    @streams
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the topics by collapsed variational Bayes.

        Args:
            X: Texts, or a matrix of counts with a row for each document.
            y: Not used; scikit-learn passes it.

        Returns:
            The model itself, fitted.
        """
        return self._learn(X, fresh=True)

    @in_memory
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from more documents, approximately.

        The first batch fixes the priors and the number of topics. Words may be new.

        Args:
            X: Texts, or a matrix of counts with a row for each document.
            y: Not used; scikit-learn passes it.

        Returns:
            The model itself, updated.
        """
        return self._learn(X, fresh=not self.__sklearn_is_fitted__())

    @single_threaded_blas()
    def _learn(self, X: Any, fresh: bool) -> Self:
        counts, words = _read(X) if fresh else self._read_alike(X)
        left_out = None if fresh else self.left_out_
        if fresh and not is_matrix(X):
            document_counts = np.bincount(counts.indices, minlength=len(words))
            left_out = self._stop_list(words, document_counts, counts.shape[0])
        vocabulary = grown([] if fresh else self.vocabulary_, _wanted(words, left_out))
        counts = _whole(onto(counts, words, vocabulary))
        corpus, converged = self._converge(counts, generator(self.random_state), fresh)
        size = corpus.alpha.size
        sizes = corpus.topics.sum(axis=0)
        order = _by_size(sizes) if fresh else np.arange(size)
        typical = None
        if self.quote and left_out is None:
            raise PriorlyError("quote needs texts, and a matrix of counts has none")
        if self.quote:
            # The added length keeps documents of a word or two from standing for a topic.
            shares = corpus.documents[:, order] / (corpus.lengths[:, None] + 20)
            texts, best = as_texts(X), np.argsort(-shares, axis=0, kind="stable")[:_TYPICAL].T
            typical = [[texts[int(at)].as_py()[:_EXCERPT] for at in own] for own in best]
        method = "collapsed variational Bayes" + ", updated approximately" * (not fresh)
        return self._accept(
            judge_ascent(method, converged),
            counts_=corpus.topics.take(order, axis=1),
            alpha_=corpus.alpha[order],
            variance_inflation_=corpus.share_inflation()[order]
            if fresh
            else self.variance_inflation_,
            beta_=corpus.beta,
            vocabulary_=vocabulary,
            left_out_=left_out,
            typical_=typical,
            n_components_=order.size,
            n_rows_=counts.shape[0] + (0 if fresh else self.n_rows_),
        )

    def _converge(self, counts: Any, rng: np.random.Generator, fresh: bool) -> tuple[Corpus, bool]:
        if not counts.nnz:
            raise PriorlyError(_NO_WORDS)
        sizing = fresh and self.n_components == "auto"
        if sizing:
            most = check_count(self.max_components, "max_components")
            size = min(most, 10 + int(counts.sum() ** 0.5 / 4))
        else:
            size = check_count(self.n_components, "n_components") if fresh else self.n_components_
        if max(counts.nnz, counts.shape[1]) * size > MOST_RESPONSIBILITIES:
            raise PriorlyError("too many words for this many topics: pass the texts through Dask")
        base = np.zeros((counts.shape[1], size), np.float32)
        if fresh:
            corpus = Corpus(counts, base, np.full(size, 0.1), 0.05)
            responsibilities = rng.standard_exponential((counts.nnz, size), np.float32)
            responsibilities **= 4
        else:
            base[: len(self.counts_)] = self.counts_
            corpus = Corpus(counts, base, self.alpha_, self.beta_)
            responsibilities = np.ones((counts.nnz, size), np.float32)
        responsibilities += np.float32(1e-9)
        corpus.assign(responsibilities)
        del responsibilities
        return corpus, corpus.converge(rng, check_count(self.max_iter, "max_iter"), fresh, sizing)

    @single_threaded_blas()
    def fit_partitions(self, X: Any, y: Any = None) -> Self:
        """A sample gives the priors, the number of topics and a start; every document refines them."""
        if self.quote:
            raise NeedsMemoryError("quoting documents")
        parts, stand_in = self._partitions(X).map(_read), self._unfitted()
        seed = int(parts.generator(self.random_state).integers(2**63))

        def survey(counts: Any, words: list[Any]) -> tuple[int, int, dict[Any, int]]:
            document_counts = np.bincount(counts.indices, minlength=len(words)).tolist()
            return counts.shape[0], counts.nnz, dict(zip(words, document_counts, strict=True))

        documents, entries, document_counts = parts.reduce(survey, "Finding words") or (0, 0, {})
        if not entries:
            raise PriorlyError(_NO_WORDS)
        words, left_out = list(document_counts), None
        if not is_matrix(parts.meta):
            words.sort()
            left_out = self._stop_list(
                words, np.array([document_counts[w] for w in words]), documents
            )
        vocabulary, share = _wanted(words, left_out), MOST_SAMPLED_ENTRIES / entries
        parts = parts.map(lambda counts, own: (_whole(onto(counts, own, vocabulary)),))

        def take(at: int, counts: Any) -> list[Any]:
            return [counts[sampled_rows(seed, at, counts.shape[0], share)]]

        def start(taken: list[Any]) -> tuple[Any, ...]:
            corpus, converged = stand_in._converge(
                sparse.vstack(taken, "csr"), generator(seed), True
            )
            order = _by_size(corpus.topics.sum(axis=0))
            priors = corpus.alpha[order], corpus.beta
            return (
                corpus.topics.take(order, axis=1),
                *priors,
                corpus.share_inflation()[order],
                converged,
            )

        topics, alpha, beta, factors, converged = parts.reduce(
            take, "Finding topics", None, True, start
        )
        if share < 1:
            found = refine(parts, topics, alpha, beta, self.max_iter)
            topics, converged = found.state, converged and found.converged
        order = np.argsort(-topics.sum(axis=0), kind="stable")
        method = "collapsed variational Bayes" + " on a sample, refined on all" * (share < 1)
        return self._accept(
            judge_ascent(method, converged),
            counts_=topics.take(order, axis=1),
            alpha_=alpha[order],
            variance_inflation_=factors[order],
            beta_=beta,
            vocabulary_=vocabulary,
            left_out_=left_out,
            typical_=None,
            n_components_=order.size,
            n_rows_=documents,
        )

    def empty_result(self, method: str) -> Any:
        return empty_answer(method, range(self.n_components_), "topic")

    def _stop_list(self, words: list[str], document_counts: Any, documents: int) -> list[str]:
        """`document_counts` counts the documents that have each word."""
        if not isinstance(self.stop_words, str):
            return count_words([] if self.stop_words is None else list(self.stop_words))[1]
        if self.stop_words != "auto":
            raise PriorlyError("stop_words must be 'auto', None or a list of words")
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        common: Any = document_counts > documents / 2
        common &= documents >= 100 and len(words) >= 1000
        return sorted({*ENGLISH_STOP_WORDS, *(words[at] for at in np.flatnonzero(common))})

    def _read_alike(self, X: Any) -> tuple[Any, list[Any]]:
        self._require_fit()
        if self.left_out_ is not None:
            if is_matrix(X):
                raise PriorlyError("this model was fitted to texts, so it takes a list of texts")
            return _read(X)
        counts = as_counts(X)
        if counts.shape[1] != len(self.vocabulary_):
            raise PriorlyError(f"expected {len(self.vocabulary_)} columns, not {counts.shape[1]}")
        return counts, self.vocabulary_

    def _counts(self, X: Any) -> Any:
        return onto(*self._read_alike(X), self.vocabulary_).sorted_indices()

    @property
    def components_(self) -> Matrix:
        """The probability of each word of `vocabulary_` in each topic: (n_topics, n_words)."""
        return self.posterior_.mean()

    @property
    def posterior_(self) -> Dirichlet:
        """The posterior of each topic's words, given the expected assignments."""
        self._require_fit()
        return Dirichlet(self.counts_.T.astype(float) + self.beta_)

    def _shares(self, counts: Any) -> Matrix:
        shares = fold_in(counts, self.counts_, self.alpha_, self.beta_) + self.alpha_
        return shares / shares.sum(axis=1, keepdims=True)

    @by_partition
    def transform(self, X: Any) -> Matrix:
        """Each document's shares of the topics. One with no known word gets the prior's.

        Args:
            X: Texts, or a matrix of counts with a row for each document.

        Returns:
            An array (n_rows, n_components).
        """
        return self._shares(self._counts(X))

    def fit_transform(self, X: Any, y: Any = None) -> Matrix:
        """Fit to the documents, and give each one's shares of the topics.

        Args:
            X: Texts, or a matrix of counts with a row for each document.
            y: Not used; scikit-learn passes it.

        Returns:
            An array (n_rows, n_components).
        """
        return self.fit(X).transform(X)

    def top_words(self, n: int = 10) -> list[list[Any]]:
        """Each topic's likeliest words.

        Args:
            n: How many words of each topic.
        """
        return [words.index.tolist() for words in self._rankings(n)]

    def _rankings(self, n: int) -> list[pd.Series]:
        n, rows = check_count(n, "n"), self.components_
        index = pd.Index(self.vocabulary_)
        return [pd.Series(row, index).nlargest(n) for row in rows]

    def perplexity(self, X: Any) -> float:
        """The perplexity of every second token of each document, given the others. Unseen words are
        skipped.

        Args:
            X: Texts, or a matrix of counts with a row for each document.
        """
        counts = self._counts(X)
        counts.data *= self.counts_.sum(axis=1)[counts.indices] > 0
        ends = np.r_[0, counts.data.cumsum()]
        start = np.repeat(ends[counts.indptr[:-1]], np.diff(counts.indptr))
        scored = counts.copy()
        scored.data = np.minimum((ends[1:] - start) // 2 - (ends[:-1] - start) // 2, counts.data)
        if not scored.sum():
            raise PriorlyError("perplexity needs a document with at least two known words")
        shares, words, total = self._shares(counts - scored), self.components_.T.copy(), 0.0
        for own, first, last in zip(shares, scored.indptr, scored.indptr[1:], strict=False):
            total += scored.data[first:last] @ np.log(words[scored.indices[first:last]] @ own)
        return float(np.exp(-total / scored.sum()))

    def coherence(self, X: Any, n: int = 10) -> Vector:
        """For each topic, the mean NPMI of its top words in these documents: from -1 to 1.

        Args:
            X: Texts, or a matrix of counts with a row for each document.
            n: How many words of each topic.
        """
        present: Any = sparse.csc_array(self._counts(X) > 0).astype(float)
        found = []
        if not present.nnz or len(self.vocabulary_) < 2:
            raise PriorlyError("coherence needs documents with known words")
        for top in np.argsort(-self.counts_, axis=0)[: check_count(n, "n", 2)].T:
            both = (present[:, top].T @ present[:, top]).toarray() / present.shape[0]
            logs = np.log(both.clip(1e-300, 1 - 1e-12))
            npmi = np.where(both > 0, np.add.outer(np.diag(logs), np.diag(logs)) / logs - 1, -1)
            found.append(npmi[np.triu_indices(top.size, 1)].mean())
        return np.array(found)

    def summary(self) -> pd.DataFrame:
        """Each topic's share of the tokens in documents like these."""
        names = [f"{k}: {' '.join(map(str, top))}" for k, top in enumerate(self.top_words(6))]
        sizes = self.counts_.sum(axis=0, dtype=float) + self.alpha_
        if sizes.size == 1:
            return summary_table(names, np.array([1.0, 0, 1, 1, 1]))
        return summary_table(
            names, describe(inflated(Beta(sizes, sizes.sum() - sizes), self.variance_inflation_))
        )

    def plot(self) -> Any:
        """Each topic's likeliest words."""
        from priorly.report.rankings import plot_rankings

        lists = {f"Topic {k}": words for k, words in enumerate(self._rankings(10))}
        return plot_rankings(lists, "The probability of each topic's top words")

    def report_sections(self) -> list[Section]:
        sections = super().report_sections()
        for k, words in enumerate(self.top_words(15)):
            table = None
            if self.typical_:
                texts = [" ".join(text.split()) for text in self.typical_[k]]
                table = pd.DataFrame(index=pd.Index(texts, name="Typical documents"))
            sections.append(Section(f"Topic {k}", ", ".join(map(str, words)), table))
        return sections

    def heading(self) -> list[str]:
        sizes = f"{self.n_rows_:,} documents, {len(self.vocabulary_):,} words"
        full = self.n_components == "auto" and self.n_components_ == self.max_components
        note = ", which is max_components: the documents may hold more" * full
        return [
            self._call(),
            f"{sizes}, {self.n_components_} topic{'s' * (self.n_components_ > 1)}{note}",
        ]

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"n_components": self.n_components_, "topics": self.top_words()}

    def _from_table(self, frame: Any) -> Any:
        if self.left_out_ is not None and frame.shape[1] != 1:
            raise PriorlyError("this model takes a table with one column, of texts")
        return frame if self.left_out_ is None else frame.iloc[:, 0]

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        shares = self.transform(self._from_table(frame))
        return {"topic": shares.argmax(axis=1)} | {f"topic {k}": x for k, x in enumerate(shares.T)}

    def update_from_table(self, frame: Any, weights: str | None) -> None:
        if weights is not None:
            raise PriorlyError("a TopicModel takes no weights")
        self.partial_fit(self._from_table(frame))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags(None, TargetTags(False), TransformerTags())


def _wanted(words: list[Any], left_out: list[str] | None) -> list[Any]:
    if left_out is None:
        return words
    stop = set(left_out)
    return [w for w in words if w not in stop and len(w) > 1 and w.strip("0")]


def _whole(counts: Any) -> Any:
    if (counts.data % 1).any():
        raise PriorlyError("topics need whole counts of words, not weights such as tf-idf")
    return counts


def _by_size(sizes: Vector) -> Any:
    """The topics that hold a token, from the largest."""
    return np.argsort(-sizes, kind="stable")[: max((sizes >= 1).sum(), 1)]


def _read(X: Any) -> tuple[Any, list[Any]]:
    if not is_matrix(X):
        return count_words(X)
    counts = as_counts(X)
    return counts, list(getattr(X, "columns", range(counts.shape[1])))
