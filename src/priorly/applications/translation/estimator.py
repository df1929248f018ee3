"""`Translator`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.applications.translation.alignment import (
    LEXICON,
    LONGEST,
    PRIOR,
    Cells,
    Lexicon,
    find_links,
    learn_lexicon,
)
from priorly.applications.translation.decoder import Decoder, check_weights
from priorly.applications.translation.phrases import (
    MOST_WORDS,
    PHRASES,
    SCORES,
    Phrases,
    extract_phrases,
)
from priorly.applications.translation.text import Tokens, Vocabulary, as_lines
from priorly.errors import PriorlyError
from priorly.inference.optimise.ascent import judge_ascent
from priorly.io.saving.schema import Record, SavedState, check_shapes, require
from priorly.models.base import Estimator, check_count
from priorly.models.lazy import in_memory
from priorly.models.ngrams import model as ngrams
from priorly.models.ngrams.model import NGRAMS
from priorly.numerics.arrays import Integers
from priorly.numerics.special import special
from priorly.numerics.threads import map_threads
from priorly.progress import Progress
from priorly.report.tables import describe, summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TRANSLATED_WORDS = 2000
LINKED = 0.3
"""The probability from which a link counts."""
_SUMMARY_WORDS, _PLOTTED_WORDS = 50, 20
# The probabilities of translations are shares among at least this many. Scores count the channel in
# both directions, so they are scaled down first.
_ALTERNATIVES, _TEMPER = 20, 0.4


class Translator(Estimator):
    """Phrase-based translation, learned from sentences and their translations.

    Args:
        longest_phrase: In words, on either side.
        order: Of the language model's n-grams.
        beam: How many partial translations of each length the search keeps.
        reordering: How many words past an untranslated one a phrase may reach; 0 keeps the order.
        weights: Any of those that docs/translation.md lists.
        max_iter: A cap on the steps of word alignment.

    Examples:
        >>> fit = pr.Translator().fit("examples/data/animals.fr", "examples/data/animals.en")
        >>> list(fit.predict(["le chat"]))
        ['The cat']
    """

    source_words_: Vocabulary
    target_words_: Vocabulary
    lexicon_: Lexicon
    phrases_: Phrases
    language_: ngrams.NGrams
    n_rows_: int
    n_left_out_: int

    def __init__(
        self,
        longest_phrase: int = 5,
        order: int = 4,
        beam: int = 50,
        reordering: int = 6,
        weights: dict[str, float] | None = None,
        max_iter: int = 30,
    ) -> None:
        self.longest_phrase = longest_phrase
        self.order = order
        self.beam = beam
        self.reordering = reordering
        self.weights = weights
        self.max_iter = max_iter

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "source_words_": "",
                "target_words_": "",
                "lexicon_": "",
                "phrases_": "",
                "language_": "",
                "n_rows_": "",
                "n_left_out_": "",
            },
            [
                Record(
                    "Vocabulary",
                    Vocabulary,
                    {"spellings": "n", "joins_left": "n", "joins_right": "n", "capitals": ""},
                ),
                LEXICON,
                PHRASES,
                NGRAMS,
            ],
            rows="phrases of the training sentences, and short ones whole",
        )

    @in_memory
    def fit(self, source: Any, target: Any) -> Self:
        """Each is a file with a sentence on each line, or a list of sentences.

        Args:
            source: Sentences in the source language: a list, or a file with one on each line.
            target: Their translations, in the same form.

        Returns:
            The model itself, fitted.
        """
        longest = check_count(self.longest_phrase, "longest_phrase", 1, MOST_WORDS)
        order, most = check_count(self.order, "order", 1, 9), check_count(self.max_iter, "max_iter")
        self._search_settings()
        with Progress("Linking words") as progress:
            a, b = _parallel(source, target)
            lengths = np.diff([a.bounds, b.bounds])
            usable = int(((lengths > 0) & (lengths <= LONGEST)).all(axis=0).sum())
            if not usable:
                raise PriorlyError(f"no pair of lines has from 1 to {LONGEST} words on both sides")
            words = Vocabulary.learn(a), Vocabulary.learn(b)
            cells = Cells.of(words[0].encode(a), words[1].encode(b))
            lexicon, converged = learn_lexicon(cells, words, most, progress)
            progress.restart("Collecting phrases")
            links = find_links(cells, lexicon)
            sure = links.take(links.probability >= LINKED)
            pairs = extract_phrases(cells.source, cells.target, sure, lexicon, longest)
            sentences = cells.target.codes, np.unique(cells.target.bounds)
            language = ngrams.NGrams.learn(*sentences, len(words[1].spellings), order)
        return self._accept(
            judge_ascent("EM by agreement", converged),
            source_words_=words[0],
            target_words_=words[1],
            lexicon_=lexicon,
            phrases_=pairs,
            language_=language,
            n_rows_=usable,
            n_left_out_=lengths.shape[1] - usable,
        )

    def links(self, source: Any, target: Any) -> pd.DataFrame:
        """Each link with a probability over 0.01. Places count the words between spaces, from 0.

        Args:
            source: Sentences in the source language: a list, or a file with one on each line.
            target: Their translations, in the same form.
        """
        self._require_fit()
        a, b = _parallel(source, target)
        cells = Cells.of(self.source_words_.encode(a), self.target_words_.encode(b))
        found = find_links(cells, self.lexicon_)
        found = found.take(~(a.attached_marks()[found.source] | b.attached_marks()[found.target]))
        sentence = np.searchsorted(a.bounds, found.source, "right") - 1
        places = {
            "sentence": sentence,
            "source": a.words[found.source],
            "target": b.words[found.target],
        }
        table = pd.DataFrame(places | {"probability": found.probability})
        return table.groupby(list(places), as_index=False).max()

    def align(self, source: Any, target: Any, threshold: float = LINKED) -> list[str]:
        """A line of Pharaoh format, such as `0-0 1-2 2-1`, for each pair of sentences.

        Args:
            source: Sentences in the source language: a list, or a file with one on each line.
            target: Their translations, in the same form.
            threshold: The least probability of a link that is kept.
        """
        if not 0.01 <= threshold <= 1:
            raise PriorlyError(f"threshold must be from 0.01 to 1, not {threshold!r}")
        source = as_lines(source, "source")
        table = self.links(source, target)
        lines: list[list[str]] = [[] for _ in source]
        for at, i, j in table[table.probability >= threshold].iloc[:, :3].to_numpy().tolist():
            lines[at].append(f"{i}-{j}")
        return [" ".join(line) for line in lines]

    @in_memory
    def predict(self, sentences: Any) -> list[str]:
        """The best translation of each of a list of sentences, or of each line of a file.

        Args:
            sentences: The sentences to translate: a list, or a file with one on each line.

        Returns:
            One entry for each row.
        """
        return [next(iter(found)) for found in self._translate(sentences, 1)]

    def n_best(self, sentences: Any, n: int = 5) -> pd.DataFrame:
        """Up to `n` different translations of each, with their probabilities among those found.

        Args:
            sentences: The sentences to translate: a list, or a file with one on each line.
            n: How many to give.
        """
        rows = []
        for at, found in enumerate(
            self._translate(sentences, max(check_count(n, "n", 1, 1000), _ALTERNATIVES))
        ):
            probabilities = special.softmax(_TEMPER * np.array(list(found.values())))
            rows += [(at, text, p) for text, p in zip(found, probabilities[:n], strict=False)]
        return pd.DataFrame(rows, columns=["sentence", "translation", "probability"])

    def _search_settings(self) -> tuple[dict[str, float], int, int]:
        width, reach = (
            check_count(self.beam, "beam", 1, 1000),
            check_count(self.reordering, "reordering", 0, 30),
        )
        return check_weights(self.weights), width, reach

    def _translate(self, sentences: Any, count: int) -> Iterator[dict[str, float]]:
        self._require_fit()
        decoder = Decoder(self.phrases_, self.language_, *self._search_settings())
        tokens = Tokens.of(lines := as_lines(sentences, "source"))
        corpus = self.source_words_.encode(tokens)
        for at in np.flatnonzero(corpus.lengths > MOST_TRANSLATED_WORDS):
            raise PriorlyError(
                f"line {at + 1} has over {MOST_TRANSLATED_WORDS:,} words; put a sentence on each line"
            )

        def work(at: int) -> dict[str, float]:
            own = slice(*corpus.bounds[at : at + 2])
            if own.start == own.stop:
                return {"": 0.0}
            spellings = [tokens.spellings[code] for code in tokens.codes[own]]
            polish = self.source_words_.is_rougher(lines[at])
            texts: dict[str, float] = {}
            for words, score in decoder.translate(corpus.codes[own], spellings, count).items():
                texts.setdefault(self.target_words_.write(words, polish), score)
            return texts

        with Progress("Translating", len(lines)) as progress:
            yield from map_threads(work, range(len(lines)), progress)

    def phrase_table(self) -> pd.DataFrame:
        """Each pair's count, and the probabilities that the decoder weighs."""
        self._require_fit()
        sides = (
            (self.source_words_, self.phrases_.source_words()),
            (self.target_words_, self.phrases_.targets),
        )
        texts = [
            [" ".join([words.spellings[c] for c in row if c]) for row in codes.tolist()]
            for words, codes in sides
        ]
        table = pd.DataFrame(
            {"source": texts[0], "target": texts[1], "count": self.phrases_.counts}
        )
        return table.assign(**dict(zip(SCORES, np.exp(self.phrases_.scores.T), strict=True)))

    def _commonest(self, count: int) -> Integers:
        """The lexicon's entry for the likeliest translation of each of the commonest source words."""
        self._require_fit()
        sources = self.lexicon_.pairs[0]
        order = np.lexsort((-self.lexicon_.counts, sources, -self.lexicon_.totals(0)[sources]))
        return order[np.diff(sources[order], prepend=-1) != 0][:count]

    @property
    def posterior_(self) -> dict[str, Any]:
        """The probability of each target word given a source word, for the pairs in
        `lexicon_.pairs`.
        """
        return {"translation": self._distributions(slice(None))}

    def _distributions(self, entries: Any) -> dist.Beta:
        self._require_fit()
        weights = self.lexicon_.counts[entries] + PRIOR
        return dist.Beta(
            weights, self.lexicon_.totals(0)[self.lexicon_.pairs[0, entries]] - weights
        )

    def summary(self) -> pd.DataFrame:
        """`p(target|source)` for the likeliest translation of each of the commonest words."""
        entries = self._commonest(_SUMMARY_WORDS)
        sources, targets = self.source_words_.keys, self.target_words_.keys
        names = [f"p({targets[b]}|{sources[a]})" for a, b in self.lexicon_.pairs[:, entries].T]
        return summary_table(names, describe(self._distributions(entries)))

    def plot(self, source: str | None = None, target: str | None = None) -> "Figure":
        """The links of a sentence and a translation, or else the commonest words' translations.

        Args:
            source: Sentences in the source language: a list, or a file with one on each line.
            target: Their translations, in the same form.

        Returns:
            A Matplotlib figure.
        """
        from priorly.report.links import plot_links

        if source is not None:
            target = self.predict([source])[0] if target is None else target
            links, rows, columns = self.links([source], [target]), source.split(), target.split()
            probabilities = np.zeros((len(rows), len(columns)))
            probabilities[links.source, links.target] = links.probability
            return plot_links(rows, columns, probabilities, "probability of a link")
        entries = self._commonest(_PLOTTED_WORDS)
        a, b = self.lexicon_.pairs[0, entries], pd.unique(self.lexicon_.pairs[1, entries])
        weights = self.lexicon_.weights(np.array([a.repeat(b.size), np.tile(b, a.size)]))
        probabilities = weights.reshape(a.size, b.size) / self.lexicon_.totals(0)[a, None]
        names = (
            [self.source_words_.keys[code] for code in a],
            [self.target_words_.keys[code] for code in b],
        )
        return plot_links(*names, probabilities, "probability of the translation")

    def check_state(self) -> None:
        fields = {
            "source": self.source_words_.spellings,
            "target": self.target_words_.spellings,
            "loose_source": self.lexicon_.unaligned_source,
            "loose_target": self.lexicon_.unaligned_target,
            "language": self.language_.n_words,
            "sources": self.lexicon_.pairs[0],
            "targets": self.lexicon_.pairs[1],
            "phrases": self.phrases_.targets,
        }
        shapes = ["s", "t", "s", "t", "t", "n < s", "n < t", "p w < t"]
        check_shapes(fields, dict(zip(fields, shapes, strict=True)))
        require(self.language_.n_words > 2, "there are no words")
        parts = self.source_words_, self.target_words_, self.lexicon_, self.phrases_, self.language_
        require(
            list(map(type, parts)) == [Vocabulary, Vocabulary, Lexicon, Phrases, ngrams.NGrams],
            "a part is of the wrong kind",
        )

    def heading(self) -> list[str]:
        facts = self.facts()
        left = f" ({self.n_left_out_:,} left out as empty or over {LONGEST} words)" * bool(
            self.n_left_out_
        )
        sizes = f"{facts['source_words']:,} and {facts['target_words']:,} different words"
        return [
            self._call(),
            f"{self.n_rows_:,} sentence pairs{left}; {sizes}; {facts['phrase_pairs']:,} phrase pairs",
        ]

    def facts(self) -> dict[str, Any]:
        return {
            "rows": self.n_rows_,
            "left_out": self.n_left_out_,
            "source_words": len(self.source_words_.spellings) - 2,
            "target_words": len(self.target_words_.spellings) - 2,
            "phrase_pairs": self.phrases_.counts.size,
        }

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        raise PriorlyError("a Translator takes lines of text: use priorly translate run")


def _parallel(source: Any, target: Any) -> tuple[Tokens, Tokens]:
    a, b = as_lines(source, "source"), as_lines(target, "target")
    # Blank lines at the end of a file pair with nothing.
    shared = min(len(a), len(b))
    if any(line.strip() for line in a[shared:] + b[shared:]):
        raise PriorlyError(
            f"the source has {len(a):,} lines but the target has {len(b):,}; "
            "line by line, each must translate the other"
        )
    return Tokens.of(a[:shared]), Tokens.of(b[:shared])
