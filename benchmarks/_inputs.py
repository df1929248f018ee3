"""Simulated inputs of any size for every model, unlike those of the other benchmarks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import priorly as pr
from priorly import distributions as dist


class Job(NamedTuple):
    """`data(rng, rows)` gives the arguments of `fit`. `command` names the words after the file."""

    make: Callable
    data: Callable
    usual: int
    ask: Callable = lambda fit, X, *rest: fit.predict(X)
    command: str = ""
    # For a model that reads no table: writes (folder, *data), and gives the commands' words.
    files: Callable | None = None


def _columns(rng, rows, width):
    shared = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, width))
    return (0.4 * shared + rng.standard_t(8, (rows, width))) * rng.lognormal(size=width)


def _signal(X):
    return X[:, :4] / X[:, :4].std(axis=0) @ [0.6, -0.4, 0.3, 0.2]


def survey(rng, rows):
    X, site = _columns(rng, rows, 4), (rng.random(rows) ** 2 * (rows // 30 + 2)).astype(int)
    eta = _signal(X) + 0.6 * rng.normal(size=site.max() + 1)[site]
    table = pd.DataFrame(X, columns=list("abcd")).assign(site=site, f=rng.choice(list("pqr"), rows))
    return (table.assign(y=eta + rng.normal(size=rows), hit=eta + rng.logistic(size=rows) > 0),)


def supervised(width, draw):
    def data(rng, rows):
        X = _columns(rng, rows, width)
        return X, draw(rng, _signal(X))

    return data


def _gaussian(rng, eta):
    return eta + np.sin(2 * eta) + 0.5 * rng.normal(size=eta.size)


def _binary(rng, eta):
    return (2 * eta + rng.logistic(size=eta.size) > 0) * 1


def blobs(rng, rows):
    labels = rng.choice(5, rows, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    return (2.5 * rng.normal(size=(5, 6))[labels] + rng.normal(size=(rows, 6)),)


def mixed(rng, rows):
    (X,) = blobs(rng, rows)
    table = pd.DataFrame(X[:, :4], columns=list("abcd")).mask(rng.random((rows, 4)) < 0.02)
    return (table.assign(kind=rng.choice(list("uvw"), rows), count=rng.poisson(2, rows)),)


def factors(rng, rows):
    return (rng.normal(size=(rows, 4)) @ rng.normal(size=(4, 30)) + rng.normal(size=(rows, 30)),)


def signals(rng, rows):
    codes = rng.normal(size=(rows, 20)) * (rng.random((rows, 20)) < 0.12)
    return (codes @ rng.normal(size=(20, 24)) + 0.1 * rng.normal(size=(rows, 24)),)


def edges(rng, rows):
    size = rows // 40 + 3
    start, group = rng.integers(size, size=(2, rows)), rng.integers(4, size=rows)
    other = np.where(rng.random(rows) < 0.8, group, rng.integers(4, size=rows))
    return (pd.DataFrame({"a": 4 * start[0] + group, "b": 4 * start[1] + other}),)


def texts(rng, rows):
    words = np.array(["".join(w) for w in rng.choice(list("bdfgkmpqxz"), (3000, 6))])
    topic = rng.integers(6, size=rows)
    own = np.where(rng.random((rows, 30)) < 0.7, topic[:, None], rng.integers(6, size=(rows, 30)))
    picked = words[500 * own + (500 * rng.random(own.shape) ** 3).astype(int)]
    return pd.Series([" ".join(row) for row in picked], name="text"), topic % 2


def ratings(rng, rows):
    users, items = (rng.integers(rows // each + 3, size=rows) for each in (40, 100))
    taste, style = rng.normal(size=(2, rows // 40 + 3, 3))
    value = 3 + 0.5 * (taste[users] * style[items]).sum(axis=1) + 0.7 * rng.normal(size=rows)
    return pd.DataFrame({"user": users, "item": items}), value


def categories(rng, rows):
    columns = [rng.integers(3, size=rows)]
    for _ in range(14):
        parent = columns[rng.integers(len(columns))]
        columns.append(np.where(rng.random(rows) < 0.7, parent, rng.integers(3, size=rows)))
    return (pd.DataFrame({f"v{at}": column for at, column in enumerate(columns)}),)


def regimes(rng, rows):
    state = np.cumsum(rng.random(rows) < 0.05) % 3
    return (2 * rng.normal(size=(3, 3))[state] + rng.normal(size=(rows, 3)),)


def series(rng, rows):
    weekly = np.sin(2 * np.pi * np.arange(rows) / 7)
    values = 0.1 * rng.normal(size=rows).cumsum() + weekly + rng.normal(size=rows)
    return (pd.Series(values, pd.date_range("1980", periods=rows, name="date"), name="y"),)


def laps(rng, rows):
    """A ring of 50 poses, driven again and again, with a closure at every fifth."""
    source, turn = np.arange(rows), 2 * np.pi / 50
    steps = pd.DataFrame(
        {"source": source, "target": source + 1, "dx": 1.0, "dy": 0.0, "dtheta": turn}
    )
    closures = steps[50::5].assign(target=lambda t: t.source - 50, dx=0.0, dtheta=0.0)
    table = pd.concat([steps, closures], ignore_index=True)
    table[["dx", "dy", "dtheta"]] += rng.normal(0, [0.05, 0.05, 0.01], (len(table), 3))
    return (table.assign(I11=400.0, I12=0.0, I13=0.0, I22=400.0, I23=0.0, I33=1e4),)


def _graph_files(folder, table):
    table.rename(index=lambda _: "EDGE_SE2").to_csv(folder / "in.g2o", sep=" ", header=False)
    return ["slam", folder / "in.g2o"], None


def whistles(rng, rows):
    words, tunes = np.arange(rows) % 10, np.random.default_rng(0).uniform(300, 3000, (10, 4))
    steps = (np.linspace(0, 3, rng.integers(3000, 5000)) for _ in words)
    pitches = (
        np.interp(own, range(4), tunes[word]) for own, word in zip(steps, words, strict=True)
    )
    takes = [np.sin(2 * np.pi * x.cumsum() / 8000) + rng.normal(0, 0.05, x.size) for x in pitches]
    return [(take / 2, 8000) for take in takes], [f"w{word}" for word in words]


def _sound_files(folder, takes, words):
    import soundfile

    (folder / "takes").mkdir(exist_ok=True)
    for at, (take, word) in enumerate(zip(takes, words, strict=True)):
        soundfile.write(folder / "takes" / f"{word}_{at}.wav", *take)
    return ["speech", "train", folder / "takes"], [
        "speech",
        "recognise",
        folder / "saved",
        folder / "takes",
    ]


def parallel(rng, rows):
    """The other language spells each word backwards, and swaps the first two."""
    lines = [line.split()[: rng.integers(6, 15)] for line in texts(rng, rows)[0]]
    other = [[word[::-1] for word in [b, a, *rest]] for a, b, *rest in lines]
    return [" ".join(line) for line in lines], [" ".join(line) for line in other]


def _text_files(folder, *sides):
    paths = folder / "a.txt", folder / "b.txt"
    for path, lines in zip(paths, sides, strict=True):
        path.write_text("\n".join(lines))
    return ["translate", "train", *paths], ["translate", "run", folder / "saved", paths[0]]


def saturating(m, X, y):
    top, slopes = m.sample("top", dist.HalfNormal(3)), m.sample("b", dist.Normal(0, 2), shape=4)
    m.observe("y", dist.Normal(top * np.tanh(X @ slopes), m.sample("sd", dist.HalfNormal(2))), y)


def _intervals(fit, X, *rest):
    return fit.predictive(X).interval(0.9)


def _transform(fit, X, *rest):
    return fit.transform(X)


def _seeded(name, *arguments):
    return lambda: getattr(pr, name)(*arguments, random_state=0)


def _regression(formula):
    return Job(_seeded("Regression", formula), survey, 10_000, _intervals, f"fit;{formula}")


JOBS = {
    "Conjugate": Job(
        lambda: pr.Conjugate(dist.Poisson, "empirical"),
        lambda rng, rows: (rng.poisson(1 + (g := rng.integers(rows // 5, size=rows)) % 7), g),
        100_000,
        lambda fit, x, groups: fit.predictive(groups).interval(0.9),
    ),
    "Regression, Gaussian with groups": _regression("y ~ a + b + c + d + f + (a | site)"),
    "Regression, Bernoulli with groups": _regression("hit ~ a + b + c + d + f + (1 | site)"),
    "LinearRegression": Job(pr.LinearRegression, supervised(30, _gaussian), 100_000, _intervals),
    "LogisticRegression": Job(_seeded("LogisticRegression"), supervised(30, _binary), 30_000),
    "PoissonRegression": Job(
        _seeded("PoissonRegression"),
        supervised(30, lambda rng, eta: rng.poisson(np.exp(eta / 2))),
        30_000,
    ),
    "Model": Job(
        _seeded("Model", saturating),
        supervised(4, _gaussian),
        2000,
        lambda fit, X, y: fit.predictive(X).interval(0.9),
    ),
    "GaussianProcessRegressor": Job(
        _seeded("GaussianProcessRegressor"), supervised(4, _gaussian), 500, _intervals
    ),
    "GaussianProcessClassifier": Job(
        _seeded("GaussianProcessClassifier"), supervised(4, _binary), 500
    ),
    "SparseRegression": Job(
        _seeded("SparseRegression"),
        supervised(500, _gaussian),
        1000,
        _intervals,
        "fit;y ~ .;--sparse",
    ),
    "GaussianMixture": Job(_seeded("GaussianMixture"), blobs, 20_000),
    "Mixture": Job(_seeded("Mixture"), mixed, 10_000, command="cluster"),
    "PCA": Job(pr.PCA, factors, 20_000, _transform, "reduce;--pca"),
    "FactorAnalysis": Job(pr.FactorAnalysis, factors, 20_000, _transform, "reduce"),
    "DictionaryLearning": Job(_seeded("DictionaryLearning"), signals, 3000, _transform),
    "BlockModel": Job(
        _seeded("BlockModel"), edges, 20_000, lambda fit, X: fit.predict(X["a"]), "cluster;--graph"
    ),
    "NaiveBayes": Job(pr.NaiveBayes, texts, 10_000, command="classify train;--label;y"),
    "TopicModel": Job(
        _seeded("TopicModel"), lambda rng, rows: texts(rng, rows)[:1], 2000, _transform, "topics"
    ),
    "Recommender": Job(_seeded("Recommender"), ratings, 50_000, _intervals, "recommend;--user;1"),
    "BayesianNetwork": Job(
        pr.BayesianNetwork, categories, 10_000, lambda fit, X: fit.predict_proba(X, "v3")
    ),
    "HiddenMarkovModel": Job(_seeded("HiddenMarkovModel"), regimes, 10_000),
    "StateSpaceModel": Job(
        _seeded("StateSpaceModel"), series, 500, lambda fit, y: fit.forecast(30), "forecast"
    ),
    "PoseGraph": Job(pr.PoseGraph, laps, 2000, lambda fit, table: fit.poses_, files=_graph_files),
    "SpeechRecogniser": Job(pr.SpeechRecogniser, whistles, 200, files=_sound_files),
    "Translator": Job(pr.Translator, parallel, 2000, files=_text_files),
}
