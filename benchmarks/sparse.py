"""Sparse regression against scikit-learn and susieR, and choosing among many candidates.

susieR runs under the `Rscript` on the path, or the one that `RSCRIPT` names.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import priorly as pr
from benchmarks.harness import Timed, compare, in_new_process, timed

_SUSIE = """
suppressMessages(library(susieR))
a <- commandArgs(TRUE); n <- as.integer(a[2]); p <- as.integer(a[3])
d <- matrix(readBin(a[1], "double", n * (p + 1)), n); X <- d[, 1:p]; y <- d[, p + 1]
invisible(susie(X[, 1:20], y))
times <- c()
for (i in 1:as.integer(a[4])) times[i] <- system.time(fit <- susie(X, y))[["elapsed"]]
cat(median(times), "\\n")
for (s in fit$sets$cs) cat(s - 1, "\\n")
"""


def _susie(X, y, repeats):
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data"), Path(folder, "fit.R")
        np.vstack([X.T, y]).tofile(data)
        script.write_text(_SUSIE)
        command = [os.environ.get("RSCRIPT", "Rscript"), script, data, *X.shape, repeats]
        done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=True)
    seconds, *sets = done.stdout.splitlines()
    return Timed(float(seconds), [list(map(int, line.split())) for line in sets])


def _simulate(rows, columns, effects=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    for at in range(1, columns):
        X[:, at] = 0.9 * X[:, at - 1] + 0.436 * X[:, at]
    causal = rng.choice(columns, effects, replace=False)
    return X, X[:, causal] @ rng.choice([-0.25, 0.25], effects) + rng.normal(size=rows), causal


def _genotypes(options):
    return np.load(options.data / "genetics" / "n3finemapping.npz")


def susie(options):
    real = _genotypes(options)
    for name, (X, y, causal) in {
        "n3finemapping": (real["X"].astype(float), real["Y"][:, 0], [402, 652, 772]),
        "Simulated, 2,000 x 10,000": _simulate(2000, 10_000),
    }.items():

        def found(sets, causal=causal):
            hits = sum(bool(set(members) & set(causal)) for members in sets)
            return f"{hits} of {len(causal)} effects in {len(sets)} sets"

        ours = timed(lambda _, X=X, y=y: pr.SparseRegression().fit(X, y).credible_sets_, 3)
        yield compare(name, "susieR", ours, _susie(X, y, options.repeats), found)


def ard(options):
    from sklearn.linear_model import ARDRegression

    X, y, _ = _simulate(3000, 500, 10)

    def error(fit):
        return f"test RMSE {np.sqrt(np.mean((fit.predict(X[1000:]) - y[1000:]) ** 2)):.3f}"

    theirs = timed(lambda _: ARDRegression().fit(X[:1000], y[:1000]), options.repeats, False)
    for prior in ("spike-and-slab", "ard"):
        ours = timed(lambda _, p=prior: pr.SparseRegression(p).fit(X[:1000], y[:1000]), 3)
        yield compare(f"1,000 x 500, {prior}", "ARDRegression", ours, theirs, error)


def coverage(options):
    X, rng = _genotypes(options)["X"].astype(float), np.random.default_rng(0)
    for family in ("gaussian", "bernoulli"):
        held = []
        for _ in range(300):
            causal = rng.choice(X.shape[1], rng.integers(1, 6), replace=False)
            signal = X[:, causal] / X[:, causal].std(axis=0) @ rng.normal(size=causal.size)
            share = rng.choice([0.05, 0.1, 0.2, 0.4])
            y = signal / signal.std() * np.sqrt(share / (1 - share)) + rng.normal(size=len(X))
            fit = pr.SparseRegression(family=family).fit(X, y if family == "gaussian" else y > 0)
            held += [bool(set(members) & set(causal)) for members in fit.credible_sets_]
        yield f"| Real genotypes, {family} | {np.mean(held):.1%} of {len(held)} sets hold an effect |"


_WIDE = """
import time, numpy as np, priorly as pr
rng = np.random.default_rng(0)
X = rng.random((5000, 50_000))
y = 0.5 * X[:, ::5000].sum(axis=1) + rng.normal(size=5000)
pr.SparseRegression().fit(X[:99, :99].copy(), y[:99])
started = time.perf_counter()
sets = pr.SparseRegression().fit(X, y).credible_sets_
hits = sum(members[0] % 5000 == 0 for members in sets)
print(f"{time.perf_counter() - started:.3g} s, {hits} of 10 effects in {len(sets)} sets")
"""


def wide(options):
    printed, peak = in_new_process(_WIDE)
    yield f"| 5,000 x 50,000, which is 2.00 GB | {printed}, peak {peak:.2f} GB |"


def suggestions(options):
    rng = np.random.default_rng(0)
    X, candidates = rng.normal(size=(200, 20)), rng.normal(size=(100_000, 20))
    fit = pr.LinearRegression().fit(X, X[:, 0] + rng.normal(size=200))
    run = timed(lambda _: pr.suggest(fit, candidates, n=10), options.repeats)
    yield f"| Ten of 100,000 x 20 candidates, linear model | {run.seconds:.2g} s |"


WORKLOADS = {f.__name__: f for f in (susie, ard, coverage, wide, suggestions)}
