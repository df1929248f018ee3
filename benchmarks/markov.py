"""Hidden Markov models on 8 states and 200,000 x 4 steps, beside hmmlearn."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

import priorly as pr
from benchmarks.harness import compare, in_new_process, timed
from priorly.inference.forward_backward import best_path
from priorly.models.hidden_markov.engine import step
from priorly.numerics.threads import single_threaded_blas


def simulate(count=200_000):
    rng = np.random.default_rng(0)
    means = 1.5 * rng.normal(size=(8, 4))
    path = np.cumsum((rng.random(count) < 0.05) * rng.integers(1, 8, count)) % 8
    return means[path] + rng.normal(size=(count, 4)), path, means


def _steps(covariance, X, repeats):
    from hmmlearn.hmm import GaussianHMM

    fit = pr.HiddenMarkovModel(8, covariance=covariance, random_state=0).fit(X)
    data = fit._read(X, None)
    peer = GaussianHMM(8, covariance[:4], n_iter=1, implementation="scaling", random_state=0)
    peer.fit(X[:5000]).set_params(init_params="")
    theirs = timed(lambda _: peer.fit(X), repeats)
    with single_threaded_blas():
        ours = timed(lambda _: step(fit.chain_, *data), repeats)
    return compare(f"One step, {covariance}", "hmmlearn", ours, theirs)


def steps(options):
    for covariance in ("diagonal", "full"):
        yield _steps(covariance, simulate()[0], options.repeats)


def seeds(options):
    X, path, means = simulate()
    logs, moves = X @ means.T - (means**2).sum(axis=1) / 2, np.where(np.eye(8), 0.95, 0.05 / 7)
    best = adjusted_rand_score(path, best_path(logs, np.ones(8), moves, np.array([0, len(X)])))
    scores = []

    def fit(seed):
        found = pr.HiddenMarkovModel(8, random_state=seed).fit(X).predict(X)
        scores.append(adjusted_rand_score(path, found))

    seconds = timed(fit, 10, warm_up=False).seconds
    yield f"| Ten seeds | {seconds:.2g} s, least ARI {min(scores):.4f} | truth: {best:.4f} |"


def long(options):
    printed, peak = in_new_process(
        "import time, priorly as pr; from benchmarks.markov import simulate\n"
        "X, path, _ = simulate(10**7); fit = pr.HiddenMarkovModel(8).fit(X[:20000])\n"
        "t = time.time(); print(f'{fit.score(X) / 1e7:.4f} a step, {time.time() - t:.2g} s')"
    )
    yield f"| Log probability of ten million steps | {printed}, {peak:.1f} GB |"


WORKLOADS = {f.__name__: f for f in (steps, seeds, long)}
