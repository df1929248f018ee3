"""`SpeechRecogniser`."""

import copy
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.applications.speech.features import N_CEPSTRA, STEP, Speech, spectra
from priorly.applications.speech.inputs import extract_features, listed, words_of
from priorly.applications.speech.network import WordNetwork, one_word, word_pairs
from priorly.errors import PriorlyError, listing, unknown
from priorly.inference.optimise.ascent import judge_ascent
from priorly.io.saving.schema import SavedState, require
from priorly.models.base import Estimator, check_count
from priorly.models.hidden_markov.estimator import HiddenMarkovModel
from priorly.models.lazy import in_memory
from priorly.numerics.arrays import Array, Integers, Matrix
from priorly.numerics.random import generator
from priorly.numerics.threads import map_threads, slices
from priorly.progress import Progress
from priorly.report.tables import describe, summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_WORDS = 500
# Frames overlap and features repeat their neighbours, so their evidence is scaled down: by the first
# to choose a path, and further by the second to make probabilities that are calibrated.
_TEMPER, _TEMPERING = 0.2, 0.25
TOLERANCE = 0.1
_FRAMES_FOR_TWO = 500
_QUIETEST_SHARE = 0.1
_BATCH = 100


class SpeechRecogniser(Estimator):
    """A left-to-right hidden Markov model for each word, on cepstral features.

    Recordings are a folder, or a list of files, of `(samples, rate)` pairs, or of bare samples.

    Args:
        n_states: For each word.
        covariance: `"full"` or `"diagonal"`.
        n_components: Of the mixture in each state; `"auto"` gives two to a word with many takes.
        sample_rate: Of bare samples.
        max_iter: A cap on each word's steps.
        random_state: The seed.

    Examples:
        >>> t, rng = np.arange(4000) / 8000, np.random.default_rng(0)
        >>> takes = [np.sin(hertz * 6.28 * t) + rng.normal(0, 0.1, 4000) for hertz in [300, 1200] * 5]
        >>> fit = pr.SpeechRecogniser(sample_rate=8000, random_state=0)
        >>> fit.fit(takes[:8], ["low", "high"] * 4).predict(takes[8:]).tolist()
        ['low', 'high']
    """

    classes_: Array
    models_: list[HiddenMarkovModel]
    pause_: HiddenMarkovModel
    counts_: Integers
    n_rows_: int

    def __init__(
        self,
        n_states: int = 8,
        covariance: str = "full",
        n_components: int | str = "auto",
        sample_rate: float | None = None,
        max_iter: int = 100,
        random_state: Any = None,
    ) -> None:
        self.n_states = n_states
        self.covariance = covariance
        self.n_components = n_components
        self.sample_rate = sample_rate
        self.max_iter = max_iter
        self.random_state = random_state

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {"classes_": "w", "models_": "w", "counts_": "w", "pause_": "", "n_rows_": ""}
        )

    @in_memory
    def fit(self, recordings: Any, labels: Any = None) -> Self:
        """`labels` has each recording's word, or says that a file's `"folder"` or `"name"` gives it.

        Args:
            recordings: A folder, or a list of files, of `(samples, rate)` pairs, or of bare samples.
            labels: Each recording's word, or `"folder"` or `"name"` to take it from its file.

        Returns:
            The model itself, fitted.
        """
        return self._learn(recordings, labels, {}, None)

    @in_memory
    def partial_fit(self, recordings: Any, labels: Any = None) -> Self:
        """Learn from more recordings, of known words or new ones. Earlier ones keep their paths.

        Args:
            recordings: A folder, or a list of files, of `(samples, rate)` pairs, or of bare samples.
            labels: Each recording's word, or `"folder"` or `"name"` to take it from its file.

        Returns:
            The model itself, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(recordings, labels)
        known = zip(self.models_, self.counts_.tolist(), strict=True)
        return self._learn(
            recordings, labels, dict(zip(self.classes_.tolist(), known, strict=True)), self.pause_
        )

    def _learn(self, recordings: Any, labels: Any, known: dict[Any, Any], pause: Any) -> Self:
        size = self._size if known else check_count(self.n_states, "n_states", 2, 50)
        items, rng = listed(recordings), generator(self.random_state)
        words = words_of(items, labels)
        if len({type(word) for word in [*words, *known]}) > 1:
            raise PriorlyError("the labels must be of the same type as the words already known")
        vocabulary = sorted({*words, *known})
        if not 2 <= len(vocabulary) <= MOST_WORDS:
            raise PriorlyError(
                f"there must be 2 to {MOST_WORDS} different words, not {len(vocabulary):,}"
            )
        takes: dict[Any, list[Matrix]] = {word: [] for word in vocabulary}
        seeds = dict(
            zip(vocabulary, rng.integers(2**32, size=len(vocabulary)).tolist(), strict=True)
        )

        def train(word: Any) -> tuple[HiddenMarkovModel, int]:
            model, count = known.get(word, (None, 0))
            lengths = [len(take) for take in takes[word]]
            if model is None:
                even = np.concatenate([np.arange(n) * size // n for n in lengths])
                model = self._chain(size, even.size, seeds[word]).fit(
                    np.vstack(takes[word]), lengths, even
                )
            elif lengths:
                model = copy.copy(model).partial_fit(np.vstack(takes[word]), lengths)
            return model, count + len(lengths)

        with Progress("Listening", len(items)) as progress:
            for word, speech in zip(words, self._features(items, 0, size, progress), strict=True):
                takes[word].append(speech.features)
            progress.restart("Learning words", len(vocabulary))
            models, counts = zip(*map_threads(train, vocabulary, progress), strict=True)
            if pause is None:
                pause = self._pause([take for own in takes.values() for take in own])
        return self._accept(
            judge_ascent("variational Bayes", all(model.diagnostics_.ok for model in models)),
            classes_=np.array(vocabulary),
            models_=list(models),
            pause_=pause,
            counts_=np.array(counts),
            n_rows_=sum(counts),
        )

    def _chain(self, size: int, frames: int, seed: int) -> HiddenMarkovModel:
        width: Any = self.n_components
        width = 1 + (frames >= _FRAMES_FOR_TWO * size) if width == "auto" else width
        return HiddenMarkovModel(
            size,
            covariance=self.covariance,
            n_components=width,
            transitions="left-to-right",
            max_iter=self.max_iter,
            random_state=seed,
            tolerance=TOLERANCE,
        )

    def _pause(self, takes: list[Matrix]) -> HiddenMarkovModel:
        """One state, learned from the quietest frames."""
        cut = np.quantile(np.concatenate([take[:, 0] for take in takes]), _QUIETEST_SHARE)
        quiet = np.vstack([take[take[:, 0] <= cut] for take in takes])
        return self._chain(1, len(quiet), 0).fit(quiet, start=np.zeros(len(quiet), int))

    def _features(
        self, items: list[Any], offset: int, size: int, progress: Progress
    ) -> Iterator[Speech]:
        for at, item in enumerate(items, offset):
            yield extract_features(item, at, self.sample_rate, size)
            progress.advance()

    @property
    def _size(self) -> int:
        self._require_fit()
        return self.models_[0].n_states_

    def _evidence(self, recordings: Any) -> Iterator[tuple[Integers, Matrix]]:
        """Each recording's frames, and their tempered log-likelihoods in the network's states."""
        items, size = listed(recordings), self._size
        with Progress("Listening", len(items)) as progress:
            for batch in slices(len(items), _BATCH):
                heard = list(self._features(items[batch], batch.start, size, progress))
                features = np.vstack([speech.features for speech in heard])
                pause, *words = (m.log_emissions(features) for m in [self.pause_, *self.models_])
                logs = _TEMPER * np.hstack([pause, *(x for own in words for x in (own, pause))])
                cuts = np.cumsum([speech.frames.size for speech in heard])[:-1]
                yield from zip(
                    (speech.frames for speech in heard), np.split(logs, cuts), strict=True
                )

    @property
    def posterior_(self) -> dict[str, Any]:
        """The probability of staying in each word's each state for another frame, (n_words,
        n_states).
        """
        self._require_fit()
        stays = np.array([model.chain_.transitions.diagonal() for model in self.models_])
        # Every recording leaves every state once, the last one by ending.
        return {
            "stay": dist.Beta(stays + 1, np.broadcast_to(self.counts_[:, None] + 1.0, stays.shape))
        }

    @in_memory
    def predict_proba(self, recordings: Any) -> Matrix:
        """For recordings of one word each, the posterior over `classes_`, all alike beforehand.

        Args:
            recordings: A folder, or a list of files, of `(samples, rate)` pairs, or of bare samples.

        Returns:
            An array with a row of probabilities for each row.
        """
        network = WordNetwork.join(self.posterior_["stay"].mean(), one_word(self.classes_.size))
        probabilities = np.array(
            [network.last_word(logs) for _, logs in self._evidence(recordings)]
        )
        return probabilities**_TEMPERING / (probabilities**_TEMPERING).sum(axis=1, keepdims=True)

    @in_memory
    def predict(self, recordings: Any) -> Array:
        """The likeliest word of each recording.

        Args:
            recordings: A folder, or a list of files, of `(samples, rate)` pairs, or of bare samples.

        Returns:
            One entry for each row.
        """
        best = self.predict_proba(recordings).argmax(axis=1)
        return self.classes_[best]

    @in_memory
    def score(self, recordings: Any, labels: Any = None) -> float:
        """The share of recordings whose likeliest word is right.

        Args:
            recordings: A folder, or a list of files, of `(samples, rate)` pairs, or of bare samples.
            labels: Each recording's word, or `"folder"` or `"name"` to take it from its file.

        Returns:
            One number; higher is better.
        """
        items = listed(recordings)
        return float(np.mean(self.predict(items) == np.array(words_of(items, labels))))

    def transcribe(self, recordings: Any, sentences: Iterable[str] = ()) -> pd.DataFrame:
        """Connected words: a row for each, with its `recording`, seconds and `probability`.

        `sentences` are examples of what may be said, from which a bigram prior is learned.

        Args:
            recordings: A folder, or a list of files, of `(samples, rate)` pairs, or of bare samples.
            sentences: Examples of what may be said.
        """
        stays = self.posterior_["stay"].mean()
        network = WordNetwork.join(stays, word_pairs(self._coded(sentences), self.classes_.size))
        rows = [
            (
                at,
                self.classes_[word].item(),
                frames[first] * STEP,
                (frames[last] + 2) * STEP,
                probability,
            )
            for at, (frames, logs) in enumerate(self._evidence(recordings))
            for word, first, last, probability in network.decode(
                logs, 1 + np.flatnonzero(np.diff(frames) > 1), _TEMPERING
            )
        ]
        table = pd.DataFrame(rows, columns=["recording", "word", "start", "end", "probability"])
        return table.round({"start": 2, "end": 2})

    def _coded(self, sentences: Iterable[str]) -> list[list[int]]:
        names = [str(word) for word in self.classes_]
        codes = {fold(name): at for fold in (str.casefold, str) for at, name in enumerate(names, 1)}
        coded = []
        for number, line in enumerate(
            sentences.splitlines() if isinstance(sentences, str) else sentences, 1
        ):
            words = [
                word if word in codes else word.casefold().strip(".,;:!?")
                for word in str(line).split()
            ]
            for word in words:
                if word not in codes:
                    raise PriorlyError(f"sentence {number}: {unknown('word', word, names)}")
            coded += [[codes[word] for word in words]] if words else []
        return coded

    def summary(self) -> pd.DataFrame:
        """`stay[word,state]`. The states' sounds are in each of `models_`."""
        figures = describe(self.posterior_["stay"])
        names = [f"stay[{word},{k}]" for word in self.classes_ for k in range(self._size)]
        return summary_table(names, figures)

    def plot(self) -> "Figure":
        """Each word's expected spectrum through its states."""
        from priorly.report.spectra import plot_spectra

        lengths, pictures = STEP / (1 - self.posterior_["stay"].mean()), []
        for model in self.models_:
            distributions, shares = model.posterior_, model.chain_.means(model.chain_.shares, 1.0)
            means = np.array([distributions[f"mean x{at}"].mode() for at in range(N_CEPSTRA)])
            pictures.append(spectra((means.reshape(-1, *shares.shape) * shares).sum(axis=2).T))
        return plot_spectra(self.classes_.tolist(), lengths, pictures)

    def check_state(self) -> None:
        require(all(isinstance(m, HiddenMarkovModel) for m in self.models_), "a word has no model")
        require(len({model.n_states_ for model in self.models_}) == 1, "words differ in size")
        require(self.pause_.n_states_ == 1, "a pause has several states")

    def heading(self) -> list[str]:
        words = f"{self.classes_.size} words: {listing(self.classes_.tolist(), 12)}"
        return [self._call(), f"{self.n_rows_:,} recordings of {words}"]

    def facts(self) -> dict[str, Any]:
        return {
            "rows": self.n_rows_,
            "words": dict(zip(self.classes_.tolist(), self.counts_, strict=True)),
        }

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        raise PriorlyError("a SpeechRecogniser takes recordings: use priorly speech recognise")
