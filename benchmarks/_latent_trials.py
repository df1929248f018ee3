"""Simulations for the models with hidden structure.

Their priors are learned, so the truth comes from a law of the study's own. Components are matched
to the true ones by distance, and loadings are turned to the axes that the model reports.
"""

from functools import partial

import numpy as np
import pandas as pd

import priorly as pr
from benchmarks._trials import HELD_OUT, Study, nearest_order
from priorly import distributions as dist

NEW = 10


def two_centres(apart, rng):
    angle = rng.uniform(0, 2 * np.pi)
    return np.outer([-0.5, 0.5], [np.cos(angle), np.sin(angle)]) * apart * rng.uniform(0.9, 1.1)


def matched_means(laws, centres):
    names = [name for name in laws if name.startswith("mean x")]
    order = nearest_order(np.column_stack([laws[name].quantile(0.5) for name in names]), centres)
    return order, {name: (laws[name], centres[order, j]) for j, name in enumerate(names)}


def clusters(apart, rng, rows=400, gaps=0.0, **options):
    centres, shares = two_centres(apart, rng), rng.dirichlet([10, 10])
    X = centres[rng.choice(2, rows + NEW, p=shares)] + rng.normal(size=(rows + NEW, 2))
    seen = np.where(rng.random((rows, 2)) < gaps, np.nan, X[:rows])
    fit = pr.GaussianMixture(**{"n_components": 2} | options, random_state=rng).fit(seen)
    pairs = {HELD_OUT: (fit.predictive(X[rows:], 0), X[rows:, 0])}
    if "n_components" not in options:
        order, means = matched_means(fit.posterior_, centres)
        pairs |= means | {"share": (fit.posterior_["share"], shares[order], 0)}
    return fit, pairs


def mixed_table(rng):
    shares, means = rng.dirichlet([10, 10]), rng.normal([0, 2], 0.2)
    rates, reds = rng.gamma(20, [0.1, 0.2]), rng.beta([6, 14], [14, 6])
    z = rng.choice(2, 400 + NEW, p=shares)
    columns = {"x": rng.normal(means[z]), "n": rng.poisson(rates[z])}
    table = pd.DataFrame(columns | {"hue": np.where(rng.random(z.size) < reds[z], "red", "blue")})
    fit = pr.Mixture(2, random_state=rng).fit(table[:400])
    laws = fit.posterior_
    order, pairs = matched_means(laws, means[:, None])
    return fit, pairs | {
        "share": (laws["share"], shares[order], 0),
        "rate": (laws["mean n (rate)"], rates[order]),
        "red": (laws["mean hue=red"], reds[order]),
        HELD_OUT: (fit.predictive(table[400:], "x"), columns["x"][400:]),
    }


def chain(apart, rng):
    leave, centres = rng.beta(4, 16, 2), two_centres(apart, rng)
    states = [rng.integers(2)]
    for level in rng.random(399 + NEW):
        states.append(states[-1] ^ (level < leave[states[-1]]))
    X = pd.DataFrame(centres[states] + rng.normal(size=(400 + NEW, 2)), columns=["x0", "x1"])
    fit = pr.HiddenMarkovModel(2, random_state=rng).fit(X[:400])
    order, pairs = matched_means(fit.posterior_, centres)
    return fit, pairs | {
        "leave": (fit.posterior_["transition"], leave[order, None], ([0, 1], [1, 0])),
        HELD_OUT: (fit.predictive(X), X["x0"].to_numpy(), slice(400, None)),
    }


def hide_one(X, rng):
    """New rows with one cell hidden in each, and the places of those cells."""
    places, shown = (np.arange(len(X)), rng.integers(X.shape[1], size=len(X))), X.copy()
    shown[places] = np.nan
    return shown, places


def factors(kind, rng, gaps=0.0):
    loadings, means = rng.normal(size=(8, 2)) * [1.5, 0.8], rng.normal(size=8)
    noise = np.exp(rng.normal(0, 0.3, 1 if kind == "PCA" else 8))
    X = means + rng.normal(size=(200 + NEW, 2)) @ loadings.T
    X += rng.normal(0, np.sqrt(noise), X.shape)
    fit = getattr(pr, kind)(2).fit(np.where(rng.random((200, 8)) < gaps, np.nan, X[:200]))
    loadings = loadings @ np.linalg.svd(loadings / fit.unit_[:, None])[2].T
    loadings *= np.sign((loadings * fit.components_.T).sum(axis=0))
    laws, (shown, places) = fit.posterior_, hide_one(X[200:], rng)
    return fit, {
        "loading": (laws["loading"], loadings, slice(3)),
        "mean": (laws["mean"], means, slice(3)),
        "noise": (laws["noise variance"], noise, slice(3)),
        HELD_OUT: (fit.predictive(shown), X[200:], places),
    }


def dictionary(rng):
    atoms, uses = rng.normal(size=(6, 12)), rng.uniform(0.15, 0.35, 6)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    X = rng.normal(size=(440, 6)) * (rng.random((440, 6)) < uses) @ atoms
    X += rng.normal(0, 0.1, X.shape)
    fit = pr.DictionaryLearning(random_state=rng).fit(X[:400])
    laws, shown = fit.posterior_, X[400:].copy()
    shown[:, :4] = np.nan
    nearest = np.abs(fit.components_ @ atoms.T).argmax(axis=1)
    return fit, {
        "noise": (laws["noise variance"], 0.01),
        "use": (laws["use"], uses[nearest], rng.integers(nearest.size, size=3)),
        HELD_OUT: (fit.predictive(shown), X[400:], (slice(None), 0)),
    }


def graph(rng):
    shares = rng.dirichlet([8, 8])
    z = rng.choice(2, 100, p=shares)
    chances = np.where(z[:, None] == z, 0.25, 0.05)
    first, again = np.triu(rng.random((2, 100, 100)) < chances, 1)
    fit = pr.BlockModel(2, random_state=rng).fit(np.argwhere(first))
    order = nearest_order(fit.memberships_.T, np.eye(2)[z[fit.nodes_]].T)
    pairs = np.sort(rng.permutation(100).reshape(50, 2))
    return fit, {
        "share": (fit.posterior_["share"], shares[order], order.index(0)),
        HELD_OUT: (dist.Bernoulli(fit.link_probability(pairs)), again[*pairs.T].astype(int)),
    }


def network(gaps, rng):
    """The chain a -> b -> c, with tables from the model's own prior."""
    tables = [rng.dirichlet([4, 4], 1), rng.dirichlet([2, 2], 2), rng.dirichlet([2, 2], 2)]
    columns, parent = {}, np.zeros(200, int)
    for name, table in zip("abc", tables, strict=True):
        columns[name] = parent = rng.binomial(1, table[parent, 1])
    rows = pd.DataFrame(columns).map("ny".__getitem__).mask(rng.random((200, 3)) < gaps)
    states = dict.fromkeys("abc", ("n", "y"))
    fit = pr.BayesianNetwork({"b": ["a"], "c": ["b"]}, states, concentration=8).fit(rows)
    masses = [np.atleast_2d(fit.posterior_[name].concentration) for name in "abc"]
    return fit, {"table": (dist.Beta(*np.vstack(masses).T), np.vstack(tables)[:, 0])}


def topics(rng):
    words, alpha = rng.dirichlet(np.full(60, 0.1), 3), rng.uniform(0.2, 0.6, 3)
    counts = rng.multinomial(40, rng.dirichlet(alpha, 150) @ words)
    fit = pr.TopicModel(3, random_state=rng).fit(counts)
    mean, sd = fit.summary()[["mean", "sd"]].to_numpy().T
    size = mean * (1 - mean) / sd**2 - 1
    true = (alpha / alpha.sum())[nearest_order(fit.components_, words)]
    return fit, {"share": (dist.Beta(size * mean, size * (1 - mean)), true)}


def ratings(rng):
    users, items = rng.normal(0, 0.5, (40, 3)), rng.normal(0, 0.5, (30, 3))
    signal = 3 + users[:, :1] + items[:, 0] + 2 * users[:, 1:] @ items[:, 1:].T
    pairs = np.column_stack([rng.integers(40, size=620), rng.integers(30, size=620)])
    y = rng.normal(signal[*pairs.T], sigma := rng.uniform(0.4, 0.8))
    fit = pr.Recommender(random_state=rng).fit(pairs[:600], y[:600])
    true = {"mean rating": signal.mean(), "sigma": sigma}
    true |= {"sd(user bias)": signal.mean(axis=1).std(), "sd(item bias)": signal.mean(axis=0).std()}
    found = {name: (fit.posterior_[name], value) for name, value in true.items()}
    return fit, found | {HELD_OUT: (fit.predictive(pairs[600:]), y[600:])}


def gaussians(title, apart, simulations=200, **options):
    return Study(f"`GaussianMixture`, {title} †", partial(clusters, apart, **options), simulations)


STUDIES = {
    "mixtures": [
        gaussians("6 SDs apart, 25% gaps", 6, gaps=0.25),
        gaussians("3 SDs apart", 3),
        gaussians("diagonal, 2.5 SDs apart", 2.5, covariance="diagonal"),
        gaussians("own size", 3, 50, n_components="auto"),
        gaussians("Gibbs", 4, 25, rows=40, n_components="auto", inference="gibbs"),
        Study("`Mixture`, overlapping †", mixed_table, 200),
    ],
    "markov": [
        Study(f"`HiddenMarkovModel`, {k} SDs apart †", partial(chain, k), 200) for k in (3, 2)
    ],
    "factors": [
        Study("`PCA` †", partial(factors, "PCA")),
        Study("`FactorAnalysis` †", partial(factors, "FactorAnalysis"), 200),
        Study("`FactorAnalysis`, 25% gaps †", partial(factors, "FactorAnalysis", gaps=0.25), 200),
    ],
    "dictionaries": [Study("`DictionaryLearning` †", dictionary, 200)],
    "graphs": [Study("`BlockModel` †", graph)],
    "networks": [
        Study("`BayesianNetwork`, exact", partial(network, 0.0)),
        Study("`BayesianNetwork`, 35% gaps", partial(network, 0.35)),
    ],
    "topics": [Study("`TopicModel` †", topics, 200)],
    "ratings": [Study("`Recommender` †", ratings, 200)],
}
