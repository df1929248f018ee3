"""Densities against scipy.stats, and conjugate updates against one NumPy pass."""

import timeit

import numpy as np
from scipy import optimize, stats

import priorly as pr
from benchmarks.harness import Row, compare, timed
from priorly import distributions as dist

LAWS = [
    (dist.Normal(1, 2), stats.norm(1, 2).logpdf),
    (dist.StudentT(4, 1, 2), stats.t(4, 1, 2).logpdf),
    (dist.Exponential(2), stats.expon(0, 0.5).logpdf),
    (dist.Gamma(3, 2), stats.gamma(3, 0, 0.5).logpdf),
    (dist.Beta(3, 5), stats.beta(3, 5).logpdf),
    (dist.Poisson(7), stats.poisson(7).logpmf),
    (dist.Binomial(40, 0.3), stats.binom(40, 0.3).logpmf),
    (dist.NegativeBinomial(6, 2), stats.nbinom(2, 0.25).logpmf),
    (dist.BetaBinomial(40, 2, 3), stats.betabinom(40, 2, 3).logpmf),
]
PAIRS = [
    (dist.Bernoulli(0.3), dist.Beta(1, 1)),
    (dist.Poisson(7), dist.Gamma(1, 1)),
    (dist.Exponential(2), dist.Gamma(1, 1)),
    (dist.Normal(1, 2), dist.NormalInverseGamma(0, 1, 1, 1)),
    (dist.Categorical([0.2, 0.5, 0.3]), dist.Dirichlet([1, 1, 1])),
    (dist.Binomial(40, 0.3), dist.Beta(1, 1)),
]


def each_call(function, *arguments, number=1):
    function(*arguments)
    return np.median(timeit.repeat(lambda: function(*arguments), number=number, repeat=5)) / number


def densities(options):
    for law, peer in LAWS:
        values = law.sample(10**6, 0).astype(float)
        error = np.abs(law.log_prob(values) - peer(values)).max()
        for label, x, number in [("one value", values[0], 300), ("1,000,000", values, 1)]:
            ours, theirs = (each_call(f, x, number=number) for f in (law.log_prob, peer))
            texts = f"{ours * 1e6:,.1f} µs, differs by {error:.0e}", f"{theirs * 1e6:,.1f} µs"
            yield Row(f"{type(law).__name__}, {label}", "scipy.stats", *texts, theirs / ours)


def _model(law, prior):
    known = {"trials": law.trials} if isinstance(law, dist.Binomial) else None
    return pr.Conjugate(type(law), prior, known)


def updates(options):
    for law, prior in PAIRS:
        model, values = _model(law, prior), law.sample(10**7, 0)
        for rows in (10**6, 10**7):
            ours, theirs = (each_call(f, values[:rows]) for f in (model.fit, np.sum))
            texts = f"{ours * 1e3:.2f} ms", f"{theirs * 1e3:.2f} ms"
            yield Row(f"{type(law).__name__}, {rows:,} rows", "np.sum", *texts, theirs / ours)
        ours = each_call(model.partial_fit, values[0].item(), number=1000)
        name = f"{type(law).__name__}, one row"
        yield Row(name, "target", f"{ours * 1e6:.1f} µs", "20 µs", 20e-6 / ours)


def empirical(options):
    rng, items = np.random.default_rng(0), np.arange(10**6)
    trials, rates = np.ceil(rng.lognormal(4, 1.5, items.size)), rng.beta(3, 40, items.size)
    hits = rng.binomial(trials.astype(int), rates)

    def ours(seed):
        model = pr.Conjugate(dist.Binomial, "empirical").fit(hits, items, trials=trials)
        return model.posterior_.mean()

    def theirs(seed):
        def cost(logs):
            return -stats.betabinom.logpmf(hits, trials, *np.exp(logs)).mean()

        a, b = np.exp(optimize.minimize(cost, [0.0, 0.0], method="L-BFGS-B").x)
        return (a + hits) / (a + b + trials)

    def quality(shrunk):
        return f"RMSE {np.sqrt(np.mean((shrunk - rates) ** 2)):.5f}"

    runs = timed(ours, options.repeats), timed(theirs, 1, warm_up=False)
    yield compare("Rates of 1,000,000 items, shrunk", "SciPy's L-BFGS-B", *runs, quality)


WORKLOADS = {"densities": densities, "updates": updates, "empirical": empirical}
