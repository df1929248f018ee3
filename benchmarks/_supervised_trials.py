"""Simulations for the models whose parameters are identified."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import priorly as pr
from benchmarks._trials import HELD_OUT, Study
from priorly import distributions as dist

NEW = 10
EXTRAS = {
    "gaussian": {"sigma": dist.LogNormal(0, 0.5)},
    "student-t": {"sigma": dist.LogNormal(0, 0.5), "dof": dist.Gamma(4, 0.5)},
    "negative-binomial": {"dispersion": dist.LogNormal(1, 0.5)},
    "gamma": {"shape": dist.LogNormal(1, 0.5)},
    "beta": {"precision": dist.LogNormal(3, 0.3)},
    "ordinal": {"gap[1]": dist.LogNormal(0.3, 0.3)},
}


def respond(family, eta, true, rng):
    match family:
        case "gaussian":
            return rng.normal(eta, true["sigma"])
        case "student-t":
            return eta + true["sigma"] * rng.standard_t(true["dof"], eta.size)
        case "bernoulli":
            return rng.binomial(1, expit(eta))
        case "binomial":
            return rng.binomial(5, expit(eta))
        case "poisson":
            return rng.poisson(np.exp(eta))
        case "negative-binomial":
            return rng.poisson(rng.gamma(true["dispersion"], np.exp(eta) / true["dispersion"]))
        case "gamma":
            return rng.gamma(true["shape"], np.exp(eta) / true["shape"])
        case "beta":
            shares = rng.beta(true["precision"] * expit(eta), true["precision"] * expit(-eta))
            return shares.clip(1e-15, 1 - 1e-15)
        case "ordinal":
            return np.digitize(eta + rng.logistic(size=eta.size), [0, true["gap[1]"]])


def regression(family, rng, rows=60, groups=(), streamed=False, **options):
    priors = {"Intercept": dist.Normal(0, 0.7), "x": dist.Normal(0, 0.7)} | EXTRAS.get(family, {})
    priors |= {f"sd(Intercept|g{at})": dist.HalfNormal(1) for at in range(len(groups))}
    true = {name: prior.sample(None, rng) for name, prior in priors.items()}
    table = pd.DataFrame({"x": rng.uniform(-1.5, 1.5, rows + NEW)})
    eta, formula = true["Intercept"] + true["x"] * table["x"].to_numpy(), "y ~ x"
    for at, levels in enumerate(groups):
        table[f"g{at}"] = codes = rng.integers(levels, size=len(table))
        eta = eta + rng.normal(0, true[f"sd(Intercept|g{at})"], levels)[codes]
        formula += f" + (1 | g{at})"
    table["y"] = respond(family, eta, true, rng)
    if family == "binomial":
        table["misses"], formula = 5 - table["y"], formula.replace("y", "cbind(y, misses)")
    seen, new = table[:rows], table[rows:]
    if streamed:
        import dask.dataframe as dd

        seen = dd.from_pandas(seen, npartitions=2)
    fit = pr.Regression(formula, family, priors, random_state=rng, **options).fit(seen)
    draws = fit.named_draws()
    pairs = {name: (draws[name], value) for name, value in true.items()}
    return fit, pairs | {HELD_OUT: (fit.predictive(new), new["y"].to_numpy())}


def slopes(rng):
    priors = {"Intercept": dist.Normal(), "x": dist.Normal(), "sigma": dist.LogNormal(0, 0.5)}
    priors |= dict.fromkeys(["sd(Intercept|g)", "sd(x|g)"], dist.HalfNormal(1))
    true = {name: prior.sample(None, rng) for name, prior in priors.items()}
    true["cor(Intercept,x|g)"] = cor = 2 * rng.beta(2, 2) - 1
    sds = np.array([true["sd(Intercept|g)"], true["sd(x|g)"]])
    effects = sds * rng.multivariate_normal([0, 0], [[1, cor], [cor, 1]], 8)
    x, g = rng.normal(size=64 + NEW), np.arange(64 + NEW) % 8
    eta = true["Intercept"] + effects[g, 0] + (true["x"] + effects[g, 1]) * x
    table = pd.DataFrame({"x": x, "g": g, "y": rng.normal(eta, true["sigma"])})
    fit = pr.Regression("y ~ x + (x | g)", priors=priors, random_state=rng).fit(table[:64])
    pairs = {name: (fit.posterior_[name], value) for name, value in true.items()}
    return fit, pairs | {HELD_OUT: (fit.predictive(table[64:]), table["y"].to_numpy()[64:])}


def classes(rng):
    x, true = rng.normal(size=100), rng.normal(0, 0.5, (2, 2))
    logits = np.column_stack([0 * x, true[0] + x[:, None] * true[1]])
    table = pd.DataFrame({"x": x, "y": (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)})
    priors = dict.fromkeys(["Intercept", "x"], dist.Normal(0, 0.5))
    fit = pr.Regression("y ~ x", "categorical", priors, random_state=rng).fit(table)
    names = [f"{name}@{k}" for name in priors for k in (1, 2)]
    return fit, {n: (fit.posterior_[n], v) for n, v in zip(names, true.ravel(), strict=True)}


def arrays(kind, family, rng):
    """Under the default priors, which are wider than the truth's law."""
    X, true = rng.normal(size=(200 + NEW, 3)), rng.normal(0, 0.5, 3)
    y = respond(family, X @ true, {"sigma": 1.0}, rng)
    fit = getattr(pr, kind)(random_state=rng).fit(X[:200], y[:200])
    draws = np.column_stack([fit.named_draws()[f"x{at}"] for at in range(3)])
    return fit, {"slope": (draws, true), HELD_OUT: (fit.predictive(X[200:]), y[200:])}


def schools(m, y=None):
    mean, spread = m.sample("mean", dist.Normal(0, 2)), m.sample("spread", dist.HalfNormal(2))
    m.observe("y", dist.Normal(m.sample("effects", dist.Normal(mean, spread), shape=5), 1), y)


def skewed(m, y=None):
    shape, rate = m.sample("shape", dist.Gamma(6, 2)), m.sample("rate", dist.LogNormal(0, 0.5))
    m.observe("y", dist.Gamma(shape * np.ones(20), rate), y)


def custom(function, inference, rng):
    true = {k: v[0] for k, v in pr.Model(function, random_state=rng).simulate(1).items()}
    fit = pr.Model(function, inference, 1000, random_state=rng).fit(true.pop("y"))
    return fit, {name: (fit.posterior_[name], value) for name, value in true.items()}


def conjugate(rng):
    pairs, chances = {}, dist.Mixture([dist.Beta(8, 2), dist.Beta(1, 3)])
    for kind, prior, draw in [
        (dist.Bernoulli, chances, lambda p: rng.binomial(1, p, 6)),
        (dist.Poisson, dist.Gamma(2, 1), lambda rate: rng.poisson(rate, 6)),
        (dist.Exponential, dist.Gamma(2, 1), lambda rate: rng.exponential(1 / rate, 6)),
    ]:
        x = draw(true := prior.sample(None, rng))
        fit, name = pr.Conjugate(kind, prior).fit(x[:5]), kind.__name__
        pairs |= {name: (fit.posterior_, true), f"{HELD_OUT} {name}": (fit.predictive(), x[5])}
    variance = 2 / rng.gamma(3)
    x = rng.normal(mean := rng.normal(0, variance**0.5), variance**0.5, 6)
    fit = pr.Conjugate(dist.Normal, dist.NormalInverseGamma(0, 1, 3, 2)).fit(x[:5])
    return fit, pairs | {
        "mean": (fit.posterior_.of_mean(), mean),
        HELD_OUT: (fit.predictive(), x[5]),
    }


def empirical(groups, rng):
    strength, mean = np.exp(rng.normal(3, 1)), rng.uniform(0.1, 0.5)
    rates = rng.beta(strength * mean, strength * (1 - mean), groups + 1)
    hits, again = rng.binomial(30, rates, (2, groups + 1))
    fit = pr.Conjugate(dist.Binomial, "empirical").fit(hits[:-1], np.arange(groups), trials=30)
    return fit, {
        "rate": (fit.posterior_, rates[:-1], slice(8)),
        HELD_OUT: (fit.predictive([0, groups], trials=30), again[[0, -1]]),
    }


def sparse(prior, rng, binary=False):
    """Three of 30 correlated columns matter. `signal` is the linear predictor at new rows."""
    rows, lags = 200 if binary else 80, np.arange(30)
    root = np.linalg.cholesky(0.6 ** np.abs(lags[:, None] - lags))
    X, true = rng.normal(size=(rows + NEW, 30)) @ root.T, np.zeros(30)
    true[rng.choice(30, 3, replace=False)] = rng.normal(0, 1.0 if binary else 0.6, 3)
    y = respond("bernoulli" if binary else "gaussian", X @ true, {"sigma": 1.0}, rng)
    fit = pr.SparseRegression(prior=prior, random_state=rng).fit(X[:rows], y[:rows])
    draws = fit.posterior_
    signal = np.column_stack([draws[f"x{at}"] for at in lags]) @ X[rows:].T
    pairs = {"signal": (signal + draws["Intercept"][:, None], X[rows:] @ true)}
    return fit, pairs | {HELD_OUT: (fit.predictive(X[rows:]), y[rows:])}


def process(rng, rows=25, labels=False, **options):
    priors = {
        "amplitude": dist.LogNormal(0.7 * labels, 0.5),
        "length_scale": dist.LogNormal(0, 0.5),
    }
    priors |= {} if labels else {"sigma": dist.LogNormal(-1.2, 0.5)}
    true = {name: prior.sample(None, rng) for name, prior in priors.items()}
    X = rng.uniform(-3, 3, (rows + NEW, 1))
    cov = true["amplitude"] ** 2 * np.exp(-0.5 * ((X - X.T) / true["length_scale"]) ** 2)
    f = np.linalg.cholesky(cov + 1e-9 * np.eye(len(X))) @ rng.normal(size=len(X))
    y = rng.normal(f, true.get("sigma", 1.0))
    y = (y > 0).astype(int) if labels else y
    if not np.ptp(y[:rows]):
        return process(rng, rows, labels, **options)
    kind = pr.GaussianProcessClassifier if labels else pr.GaussianProcessRegressor
    fit = kind(pr.kernels.RBF(), priors, False, random_state=rng, **options).fit(X[:rows], y[:rows])
    pairs = {name: (draws, true[name.partition("[")[0]]) for name, draws in fit.posterior_.items()}
    if not labels:
        pairs["function"] = fit.predictive(X[rows:], noise=False), f[rows:]
    return fit, pairs | {HELD_OUT: (fit.predictive(X[rows:]), y[rows:])}


def series(rng):
    noise, level = np.abs(rng.normal(size=2)) + 0.05
    y = rng.normal(rng.normal(0, level, 63).cumsum(), noise)
    fit = pr.StateSpaceModel(random_state=rng).fit(y[:60])
    draws = fit.posterior_
    pairs = {"noise": (draws["sd(noise)"], noise), "level": (draws["sd(level)"], level)}
    return fit, pairs | {HELD_OUT: (fit.predictive(3), y[60:])}


def naive(copies, rng):
    """Each word is said twice, against the model's independence. A copy loses a tenth of its words."""
    rates = softmax(rng.normal(size=300) + 0.35 * rng.normal(size=(2, 300)), axis=1)
    y = rng.integers(2, size=250)
    counts = 2 * rng.poisson(20 * rates[y])
    seen = np.tile(counts[:200], (copies, 1))
    seen = seen * (rng.random(seen.shape) < 0.9) if copies > 1 else seen
    fit = pr.NaiveBayes("counts").fit(seen, np.tile(y[:200], copies))
    return fit, {HELD_OUT: (dist.Bernoulli(fit.predict_proba(counts[200:])[:, 1]), y[200:])}


def ring(rng):
    """Twenty poses round a circle, with three loop closures. A place is a complex number."""
    angles = np.arange(20) * np.pi / 10
    places, sds = 5j * (1 - np.exp(1j * angles)), np.array([0.1, 0.1, 0.02])
    a, b = np.array([*((i, i + 1) for i in range(19)), (0, 19), (2, 12), (6, 15)]).T
    errors = rng.normal(0, sds, (a.size, 3))
    turns = angles[b] - angles[a] - errors[:, 2]
    steps = (places[b] - places[a]) * np.exp(-1j * angles[a])
    steps -= errors[:, :2] @ [1, 1j] * np.exp(1j * turns)
    edges = {"source": a, "target": b, "dx": steps.real, "dy": steps.imag, "dtheta": turns}
    edges |= dict(zip(["I11", "I22", "I33"], sds**-2, strict=True)) | {"I12": 0, "I13": 0, "I23": 0}
    fit, chosen = pr.PoseGraph().fit(pd.DataFrame(edges)), [4, 8]
    law = dist.Normal(fit.mode_[chosen], np.sqrt(fit.covariances_[chosen].diagonal(0, 1, 2)))
    return fit, {"pose": (law, np.column_stack([places.real, places.imag, angles])[chosen])}


def glm(title, family, simulations=200, method="", **options):
    return Study(title, partial(regression, family, **options), simulations, method)


FAMILIES = ["bernoulli", "binomial", "poisson", "negative-binomial", "gamma", "beta", "student-t"]
STUDIES = {
    "conjugate": [
        Study("`Conjugate`, exact", conjugate, 500),
        Study("`Conjugate`, empirical, 6 groups †", partial(empirical, 6), 200),
        Study("`Conjugate`, empirical, 600 groups †", partial(empirical, 600), 300),
    ],
    "regression": [
        glm("`Regression`, gaussian, exact", "gaussian", method="exact", rows=12),
        *(glm(f"`Regression`, {family}", family, 300) for family in FAMILIES),
        glm("`Regression`, ordinal", "ordinal", 300, rows=150),
        Study("`Regression`, categorical", classes, 300),
    ],
    "groups": [
        Study("`Regression`, gaussian, correlated group slopes", slopes, 300),
        glm(
            "`Regression`, crossed, by blocks",
            "gaussian",
            50,
            "blocks",
            rows=2000,
            groups=(450, 450),
        ),
        glm("`Regression`, bernoulli, whitened MCMC", "bernoulli", 300, "whitened", groups=(8,)),
    ],
    "engines": [
        glm("`Regression`, poisson groups, NUTS", "poisson", 200, groups=(6,), inference="nuts"),
        glm("`Regression`, bernoulli, Laplace", "bernoulli", 300, inference="laplace"),
        glm("`Regression`, poisson, variational", "poisson", 300, inference="variational"),
    ],
    "streamed": [
        glm("`Regression`, gaussian, streamed", "gaussian", 200, streamed=True),
        glm("`Regression`, bernoulli, streamed", "bernoulli", 200, rows=200, streamed=True),
        glm("`Regression`, poisson, streamed", "poisson", 200, rows=3000, streamed=True),
    ],
    "arrays": [
        Study("`LinearRegression` †", partial(arrays, "LinearRegression", "gaussian"), 300),
        Study("`LogisticRegression` †", partial(arrays, "LogisticRegression", "bernoulli"), 300),
        Study("`PoissonRegression` †", partial(arrays, "PoissonRegression", "poisson"), 300),
    ],
    "custom": [
        Study("`Model`, hierarchical, NUTS", partial(custom, schools, "auto"), 200),
        Study("`Model`, Laplace", partial(custom, skewed, "laplace"), 300),
        Study("`Model`, full-rank", partial(custom, skewed, "full-rank"), 300),
        Study("`Model`, mean-field", partial(custom, skewed, "mean-field"), 300),
    ],
    "sparse": [
        Study("`SparseRegression`, spike and slab †", partial(sparse, "spike-and-slab")),
        Study("`SparseRegression`, binary †", partial(sparse, "spike-and-slab", binary=True), 300),
        Study("`SparseRegression`, `ard` †", partial(sparse, "ard")),
        Study("`SparseRegression`, horseshoe †", partial(sparse, "horseshoe"), 40),
    ],
    "processes": [
        Study("`GaussianProcessRegressor`, 128 draws", process, 200),
        Study("`GaussianProcessRegressor`, mode, 210 rows", partial(process, rows=210), 200),
        Study("`GaussianProcessRegressor`, inducing", partial(process, rows=210, inducing=20), 200),
        Study("`GaussianProcessClassifier`", partial(process, rows=40, labels=True), 200),
    ],
    "series": [Study("`StateSpaceModel` †", series, 200)],
    "maps": [Study("`PoseGraph` †", ring)],
    "classifier": [
        Study("`NaiveBayes`, dependent words †", partial(naive, 1), 300),
        Study("`NaiveBayes`, five near copies of each row †", partial(naive, 5), 300),
    ],
}
