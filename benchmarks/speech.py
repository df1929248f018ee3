"""Spoken digits: accuracy, unseen speakers, joined recordings, and training against hmmlearn."""

import io
import zipfile
from typing import NamedTuple

import numpy as np

import priorly as pr
from benchmarks.harness import compare, timed
from priorly.applications.speech.inputs import extract_features
from priorly.numerics.threads import map_threads

RATE = 8000


class Take(NamedTuple):
    word: str
    speaker: str
    number: int
    sound: tuple


def read_takes(data):
    import soundfile

    with zipfile.ZipFile(data / "speech" / "fsdd.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".wav"))
        sounds = [soundfile.read(io.BytesIO(archive.read(name))) for name in names]
    parts = [name.rpartition("/")[2][:-4].split("_") for name in names]
    return [Take(a, b, int(c), sound) for (a, b, c), sound in zip(parts, sounds, strict=True)]


def official(takes):
    return [t for t in takes if t.number >= 5], [t for t in takes if t.number < 5]


def columns(takes):
    return [take.sound for take in takes], [take.word for take in takes]


def learn(takes, seed=0, **settings):
    return pr.SpeechRecogniser(random_state=seed, **settings).fit(*columns(takes))


def scores(model, takes):
    """Whether each was right, and its log loss."""
    sounds, words = columns(takes)
    chances, truth = model.predict_proba(sounds), np.searchsorted(model.classes_, words)
    return chances.argmax(axis=1) == truth, -np.log(chances[np.arange(len(truth)), truth] + 1e-300)


def _text(right, losses):
    return f"accuracy {right.mean():.4f}, log loss {losses.mean():.3f}"


def training(options, covariance="full"):
    """One Gaussian a state. hmmlearn is handed the features, and starts and stops as we do."""
    from hmmlearn.hmm import GaussianHMM

    from priorly.applications.speech.estimator import TOLERANCE

    train, test = official(read_takes(options.data))
    words, size = sorted({take.word for take in train}), pr.SpeechRecogniser().n_states
    features = [
        [extract_features(t.sound, 0, None, size).features for t in train if t.word == w]
        for w in words
    ]

    def peer(seed):
        models = []
        for own in features:
            X, lengths = np.vstack(own), [len(x) for x in own]
            even = np.concatenate([np.arange(n) * size // n for n in lengths])
            settings = {"n_iter": 100, "tol": TOLERANCE * len(X), "implementation": "scaling"}
            model = GaussianHMM(size, covariance[:4], init_params="", params="tmc", **settings)
            moves = np.eye(size) + np.eye(size, k=1) * size * len(own) / len(X)
            model.startprob_, model.transmat_ = np.eye(size)[0], moves / moves.sum(axis=1)[:, None]
            model.means_ = np.array([X[even == k].mean(axis=0) for k in range(size)])
            spreads = np.array([np.cov(X[even == k].T) for k in range(size)])
            model.covars_ = spreads if covariance == "full" else spreads.diagonal(0, 1, 2)
            models.append(model.fit(X, lengths))
        return models

    def their_quality(models):
        for model in models:
            model.implementation = "log"
        heard = (extract_features(take.sound, 0, None, size).features for take in test)
        found = [words[np.argmax([model.score(x) for model in models])] for x in heard]
        return f"accuracy {np.mean(np.array(found) == columns(test)[1]):.4f}"

    def one_word(own):
        lengths = [len(x) for x in own]
        even = np.concatenate([np.arange(n) * size // n for n in lengths])
        model = pr.SpeechRecogniser(size, covariance, 1)._chain(size, even.size, 0)
        return model.fit(np.vstack(own), lengths, even)

    whole = timed(lambda seed: learn(train, covariance=covariance, n_components=1), options.repeats)
    alone = timed(lambda seed: list(map_threads(one_word, features)), options.repeats)
    theirs = timed(peer, options.repeats, warm_up=False)
    quality, other = _text(*scores(whole.result, test)), their_quality(theirs.result)
    for name, ours in {"from features": alone, "from recordings": whole}.items():
        label = f"Training, {covariance}, {name}"
        yield compare(label, "hmmlearn", ours, theirs, lambda _: quality, lambda _: other)


def defaults(options):
    train, test = official(read_takes(options.data))
    runs = [timed(lambda _, seed=seed: learn(train, seed), 1, seed == 0) for seed in range(5)]
    texts = "; ".join(_text(*scores(run.result, test)) for run in runs)
    yield f"| Defaults, five seeds | {np.median([run.seconds for run in runs]):.3g} s | {texts} |"


def unseen_speakers(options):
    takes, found = read_takes(options.data), {}
    for speaker in sorted({take.speaker for take in takes}):
        model = learn([take for take in takes if take.speaker != speaker])
        found[speaker] = scores(model, [take for take in takes if take.speaker == speaker])
    each = [right.mean() for right, _ in found.values()]
    overall = _text(*np.hstack(list(found.values())))
    yield f"| Unseen speaker | {overall}; {min(each):.3f} to {max(each):.3f} by speaker |"


def join(takes, rng, pause, noise):
    """Each speaker's takes in random strings of five, with pauses of up to `pause` seconds."""
    for speaker in sorted({take.speaker for take in takes}):
        own = [take for take in takes if take.speaker == speaker]
        for group in np.array_split(rng.permutation(len(own)), len(own) // 5):
            pieces = [
                x
                for at in group
                for x in (own[at].sound[0], np.zeros(int(rng.uniform(0, pause) * RATE)))
            ]
            level = np.concatenate(pieces[::2]).std()
            samples = np.concatenate(pieces)
            yield (
                (samples + noise * level * rng.normal(size=samples.size), RATE),
                [own[at].word for at in group],
            )


def word_error(model, joined):
    from nltk import edit_distance

    sounds, truths = zip(*joined, strict=True)
    heard = model.transcribe(list(sounds)).groupby("recording").word.agg(list)
    return sum(map(edit_distance, heard, truths)) / sum(map(len, truths))


JOINS = {"no pauses": (0, 0), "pauses": (0.5, 0), "pauses, white noise at 20 dB": (0.5, 0.1)}


def connected(options):
    train, test = official(read_takes(options.data))
    model = learn(train)
    for name, settings in JOINS.items():
        error = word_error(model, join(test, np.random.default_rng(0), *settings))
        yield f"| Joined, {name} | word error {error:.3f} |"


WORKLOADS = {
    "defaults": defaults,
    "training": training,
    "diagonal": lambda options: training(options, "diagonal"),
    "speakers": unseen_speakers,
    "connected": connected,
}
