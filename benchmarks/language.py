"""The modelling language: twelve reference posteriors, and gradients on large data."""

import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import priorly as pr
from benchmarks import _posterior_peers, _posteriors
from benchmarks.harness import Row, in_new_process, timed
from priorly import distributions as dist
from priorly.inference.mcmc.convergence import measure
from priorly.language.tracer import Trace


def run_side(side, name, folder, seed=0):
    """Seconds from definition to draws, with imports done; the worst ESS and errors."""
    folder = Path(folder, "posteriors", _posteriors.FOLDERS[name])
    data, ok = _posteriors.read(folder), None
    model, peer = pr.Model, side != "priorly" and getattr(_posterior_peers, side)()
    started = time.perf_counter()
    if peer:
        draws = peer.fit(name, data)
    else:
        fit = model(getattr(_posteriors, name), random_state=seed).fit(**data)
        ok, chains = fit.diagnostics().ok, fit.posterior_.chains
        draws = {k: v.reshape(chains, -1, *v.shape[1:]) for k, v in fit.posterior_.items()}
    seconds = time.perf_counter() - started
    reference = pd.read_csv(folder / "reference.csv")
    names = dict.fromkeys(reference.parameter.str.partition("[")[0])
    table = np.concatenate([draws[k].reshape(*draws[k].shape[:2], -1) for k in names], axis=2)
    # Resampled draws repeat, which the chains' formula cannot see.
    ess = measure(table).bulk_ess.min() if len(table) > 1 else fit.diagnostics().ess
    mean = (abs(table.mean(axis=(0, 1)) - reference["mean"]) / reference.sd).max()
    sd = abs(table.std(axis=(0, 1)) / reference.sd - 1).max()
    return {"seconds": seconds, "ess": ess, "mean": mean, "sd": sd, "ok": ok}


def in_process(side, name, folder, seed=0, **options):
    call = f"run_side({side!r}, {name!r}, {str(folder)!r}, {seed})"
    program = f"import json; from benchmarks.language import run_side; print(json.dumps({call}))"
    return json.loads(in_new_process(program, **options)[0].splitlines()[-1])


def describe(run):
    text = "{seconds:.2f} s, ESS {ess:,.0f}, errors {mean:.2f} SD and {sd:.0%}".format(**run)
    return text + ", FAILED" * (run["ok"] is False)


def rate(run):
    return run["ess"] / run["seconds"]


def posterior(name):
    def workload(options):
        runs = [in_process("priorly", name, options.data, s) for s in range(options.repeats)]
        ours = sorted(runs, key=rate)[len(runs) // 2]
        # PyMC keeps compiled code on disk, so its first run only warms that cache.
        peers = {side: in_process(side, name, options.data) for side in ("NumPyro", "PyMC", "PyMC")}
        best = max(peers, key=lambda side: rate(peers[side]))
        yield Row(name, best, describe(ours), describe(peers[best]), rate(ours) / rate(peers[best]))

    return workload


def logistic(m, X, group, y):
    spread = m.sample("spread", dist.HalfNormal(1))
    effects = m.sample("effects", dist.Normal(0, spread), shape=1000)
    slopes = m.sample("slopes", dist.Normal(0, 1), shape=5)
    m.observe("y", dist.Bernoulli(logit=X @ slopes + effects[group]), y)


def curve(m, x, y):
    a, b, c, d = m.sample("shape", dist.Normal(0, 1), shape=4)
    mean = a * np.exp(-b * x) + c / (1 + (x - d) ** 2)
    m.observe("y", dist.Normal(mean, m.sample("noise", dist.HalfNormal(1))), y)


def gradients(options):
    """Ours is one gradient on one thread; JAX has both cores for each of its own."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def jax_logistic(p, X, group, y):
        spread, effects, slopes = jnp.exp(p[0]), p[1:1001], p[1001:]
        logits = X @ slopes + effects[group]
        prior = -0.5 * (spread**2 + ((effects / spread) ** 2).sum() + slopes @ slopes) - 999 * p[0]
        return prior + (y * logits - jax.nn.softplus(logits)).sum()

    def jax_curve(p, x, y):
        mean, noise = p[0] * jnp.exp(-p[1] * x) + p[2] / (1 + (x - p[3]) ** 2), jnp.exp(p[4])
        prior = -0.5 * (p[:4] @ p[:4] + noise**2) + p[4]
        return prior - 0.5 * (((y - mean) / noise) ** 2).sum() - y.size * p[4]

    rng = np.random.default_rng(0)
    for n in (100_000, 1_000_000):
        rows = {"X": rng.normal(size=(n, 5)), "group": rng.integers(1000, size=n)}
        for model, twin, data in [
            (logistic, jax_logistic, rows | {"y": rng.integers(2, size=n) * 1.0}),
            (curve, jax_curve, {"x": rng.uniform(0, 5, n), "y": rng.normal(size=n)}),
        ]:
            target = Trace(model, data).target()
            at = rng.normal(0, 0.3, (1, target.dimension))
            compiled, held = jax.jit(jax.value_and_grad(twin)), list(map(jnp.array, data.values()))
            ours = timed(lambda _, target=target, at=at: target.gradients(at)[1][0], 31)
            theirs = timed(lambda _, f=compiled, at=at, d=held: np.asarray(f(at[0], *d)[1]), 31)
            gap = abs(ours.result - theirs.result).max() / abs(theirs.result).max()
            texts = (
                f"{1e3 * ours.seconds:.2f} ms, off by {gap:.0e}",
                f"{1e3 * theirs.seconds:.2f} ms",
            )
            yield Row(f"{model.__name__}, {n:,} rows", "JAX", *texts, theirs.seconds / ours.seconds)


def first_use(options):
    with tempfile.TemporaryDirectory() as cache:
        cold = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}}
        seconds = in_process("priorly", "eight_schools", options.data, **cold)["seconds"]
    yield Row("first fit, with an empty cache", "limit", f"{seconds:.1f} s", "30 s", 30 / seconds)


WORKLOADS = {name: posterior(name) for name in _posteriors.FOLDERS}
WORKLOADS |= {"gradients": gradients, "first_use": first_use}
