"""Regression against Bambi with nutpie, lme4 and scikit-learn."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn import linear_model, metrics

import priorly as pr
from benchmarks._tables import FAMILIES, LARGE, REAL, logistic_arrays
from benchmarks.harness import Row, Timed, compare, in_new_process, timed

# The best by ESS per second of those tried, among both metrics, dense and sparse group terms, and
# centred and non-centred effects. Only one was tried for "logistic" and for each further family.
BAMBI_SETTINGS = {
    "Contraception": {},
    "sleepstudy": {"metric": "low_rank", "centred": True},
    "VerbAgg": {"sparse": True, "centred": True},
    "grouseticks": {},
    "logistic": {"tune": 150, "draws": 500},
    "InstEval": {"sparse": True, "centred": True, "tune": 300},
} | {name: {"metric": "low_rank"} for name in FAMILIES}


def fit(workload, table, seed):
    model = pr.Regression(workload.formula, workload.family, random_state=seed).fit(table)
    assert model.diagnostics().ok
    return model


def headline_ess(model):
    """The worst bulk ESS over the summary's rows; importance sampling states its own."""
    import arviz

    if model.diagnostics().rhat is None:
        return model.diagnostics().ess
    draws = (model.posterior_[name].reshape(4, -1) for name in model.summary().index)
    return min(float(arviz.ess(values)) for values in draws)


def against_bambi(name, options):
    from benchmarks import _bambi

    workload, slow = (REAL | LARGE | FAMILIES)[name], name in LARGE
    table = workload.table()
    ours = timed(functools.partial(fit, workload, table), 3 if slow else 9)
    priors = ours.result.priors_
    if name == "Contraception":
        # With age in years nutpie takes over a minute, so it gets decades, and matching priors.
        table = table.assign(age=table.age / 10)
        priors = fit(workload, table, 0).priors_
    given = workload.formula, workload.family, table, _bambi.translate(priors, workload.family)
    settings = _bambi.Settings(**BAMBI_SETTINGS[name])
    if slow:
        _bambi.fit(*given, settings._replace(tune=2, draws=2), 0)
    theirs = timed(
        functools.partial(_bambi.fit, *given, settings), 1 if slow else options.repeats, not slow
    )
    ess, run = headline_ess(ours.result), _bambi.judge(theirs.result)
    ours_text = f"{ours.seconds:.3g} s, ESS {ess:,.0f}"
    for label, seconds in [("whole fit", theirs.seconds), ("sampling alone", run.sampling_seconds)]:
        their_text = f"{seconds:.3g} s, ESS {run.ess:,.0f}, {run.divergences} divergences"
        yield Row(
            name, f"Bambi, {label}", ours_text, their_text, ess / ours.seconds * seconds / run.ess
        )


LME4 = """
suppressMessages(library(lme4)); table <- read.csv("{path}")
if ("YEAR" %in% names(table)) table$YEAR <- factor(table$YEAR)
table[] <- lapply(table, function(x) if (is.character(x)) factor(x) else x)
run <- function(i) system.time(suppressWarnings(glmer({formula}, table, {family})))[["elapsed"]]
cat(median(sapply(0:{repeats}, run)[-1]))
"""


def against_lme4(options):
    """Needs `Rscript` with lme4 on the PATH."""
    for name in ("Contraception", "VerbAgg", "grouseticks"):
        workload = REAL[name]
        table = workload.table()
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(path := Path(folder) / "table.csv", index=False)
            family = workload.family.replace("bernoulli", "binomial")
            script = LME4.format(
                path=path, formula=workload.formula, family=family, repeats=options.repeats
            )
            seconds = float(subprocess.check_output(["Rscript", "-e", script], text=True))
        ours = timed(functools.partial(fit, workload, table), 9)
        yield compare(name, "lme4, a point estimate", ours, Timed(seconds, None))


def against_scikit_learn(options):
    X, y = logistic_arrays(100_000, 50)

    def loss(model):
        return f"log loss {metrics.log_loss(y[:5000], model.predict_proba(X[:5000])):.4f}"

    ours = timed(lambda seed: pr.LogisticRegression(random_state=seed).fit(X, y), 9)
    for solver in ("lbfgs", "newton-cholesky"):
        theirs = timed(lambda _, s=solver: linear_model.LogisticRegression(solver=s).fit(X, y), 9)
        yield compare("Logistic, 100,000 x 50", f"scikit-learn {solver}", ours, theirs, loss)
    rng = np.random.default_rng(0)
    wide, truth = rng.normal(size=(1_000_000, 50)), rng.normal(size=50)
    target = wide @ truth + rng.normal(size=len(wide))
    runs = [
        timed(lambda _, kind=kind: kind().fit(wide, target), options.repeats)
        for kind in (pr.LinearRegression, linear_model.BayesianRidge)
    ]
    yield compare(
        "Linear, 1,000,000 x 50",
        "BayesianRidge",
        *runs,
        lambda m: f"error {np.std(m.coef_ - truth):.5f}",
    )


GROUPED = """
import time, numpy as np, priorly as pr
rng = np.random.default_rng(0)
def run(rows):
    g, x = rng.integers(rows // 20, size=rows), rng.normal(size=rows)
    y = rng.logistic(size=rows) < 0.5 * x - 0.3 + rng.normal(size=rows // 20)[g]
    started = time.perf_counter()
    fit = pr.Regression("y ~ x + (1 | g)", random_state=0).fit(dict(y=y, x=x, g=g))
    return f"{{time.perf_counter() - started:.1f}} s, {{fit.diagnostics()}}"
run(1000)
print(run({rows}))
"""
INSTEVAL = """
from benchmarks.regression import FAMILIES, LARGE, fit
fit(LARGE["InstEval"], LARGE["InstEval"].table(), 0)
"""
LINEAR = """
import numpy as np, priorly as pr
X = np.random.default_rng(0).normal(size=(1_000_000, 50))
pr.LinearRegression().fit(X[:{rows}], X[:{rows}, 0] + X[:{rows}, 1] ** 2)
"""


def scaling(options):
    for rows in (100_000, 1_000_000):
        printed, peak = in_new_process(GROUPED.format(rows=rows))
        yield f"Bernoulli, {rows:,} rows in {rows // 20:,} groups: {printed} Peak {peak:.2f} GB"


def memory(options):
    yield f"InstEval: peak {in_new_process(INSTEVAL)[1]:.2f} GB"
    small, whole = (in_new_process(LINEAR.format(rows=rows))[1] for rows in (100, 1_000_000))
    yield f"Linear, 1,000,000 x 50: {whole - small:.2f} GB beyond X, which takes 0.4 GB"


BAMBI_SCRIPT = """
import arviz, bambi, pandas
table = pandas.read_csv("table.csv")
model = bambi.Model("{formula}", table.assign(age=table.age / 10), family="bernoulli")
print(arviz.summary(model.fit(inference_method="nutpie", chains=2, cores=2, progressbar=False)))
"""


def start_up(options):
    workload, command = (
        REAL["Contraception"],
        shutil.which("priorly", path=Path(sys.executable).parent),
    )
    with tempfile.TemporaryDirectory() as folder:
        workload.table().to_csv(Path(folder) / "table.csv", index=False)

        def time_of(*arguments, repeats=options.repeats, **variables):
            run = functools.partial(
                subprocess.run, arguments, cwd=folder, check=True, capture_output=True
            )
            return timed(lambda _: run(env=os.environ | variables), repeats, warm_up=not variables)

        bare = time_of(sys.executable, "-c", "").seconds
        yield f"import priorly: {time_of(sys.executable, '-c', 'import priorly').seconds - bare:.3f} s"
        yield f"priorly --help: {time_of(command, '--help').seconds:.2f} s"
        job = command, "fit", "table.csv", workload.formula, "--family", "bernoulli"
        script = time_of(sys.executable, "-c", BAMBI_SCRIPT.format(formula=workload.formula))
        yield compare("The whole command, Contraception", "a Bambi script", time_of(*job), script)
        first = time_of(*job, repeats=1, NUMBA_CACHE_DIR=folder)
        yield f"The first fit on a machine: {first.seconds:.1f} s"


WORKLOADS = {name: functools.partial(against_bambi, name) for name in BAMBI_SETTINGS} | {
    "lme4": against_lme4,
    "scikit-learn": against_scikit_learn,
    "scaling": scaling,
    "memory": memory,
    "start-up": start_up,
}
