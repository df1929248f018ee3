"""A regression in Bambi with nutpie, under the priors of a priorly fit."""

import logging
import re
import warnings
from typing import NamedTuple

import arviz
import bambi
import numpy as np

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")


class Settings(NamedTuple):
    metric: str = "diag"
    sparse: bool = False
    centred: bool = False
    tune: int = 1000
    draws: int = 1000


class Run(NamedTuple):
    ess: float
    sampling_seconds: float
    divergences: int


def translate(priors, family):
    """Bambi, like priorly, puts the intercept's prior on centred predictors."""
    by_term, out = {}, {}
    for name, prior in priors.items():
        if name.startswith("sd("):
            column, group = re.sub("@[^|]*", "", name[3:-1]).split("|")
            spread = bambi.Prior("Exponential", lam=prior.rate)
            key = f"{'1' if column == 'Intercept' else column}|{group}"
            out[key] = bambi.Prior("Normal", mu=0, sigma=spread)
        elif name == "sigma":
            out[name] = bambi.Prior("Exponential", lam=prior.rate)
        elif name in ("shape", "precision"):
            law = bambi.Prior("LogNormal", mu=prior.log_mean, sigma=prior.log_sd)
            out["alpha" if name == "shape" else "kappa"] = law
        elif name == "dof":
            out["nu"] = bambi.Prior("Gamma", alpha=2, beta=0.1)
        elif family == "ordinal" and name.startswith(("Intercept", "gap")):
            continue  # Bambi's own weak prior on the thresholds stays.
        elif "@" in name:
            by_term[re.split(r"[\[@]", name)[0]] = [prior]
        elif not name.startswith("cor("):
            by_term.setdefault(name.split("[")[0].replace("**", " ** "), []).append(prior)
    for term, laws in by_term.items():
        mu, sigma = (np.squeeze([getattr(law, verb)() for law in laws]) for verb in ("mean", "std"))
        out[term] = bambi.Prior("Normal", mu=mu, sigma=sigma)
    return out


def fit(formula, family, table, priors, settings, seed):
    bambi.config["SPARSE_DOT"] = settings.sparse
    named = {"student-t": "t", "ordinal": "cumulative"}.get(family, family)
    options = {"link": "log"} if family == "gamma" else {}
    model = bambi.Model(formula, table, named, priors, noncentered=not settings.centred, **options)
    return model.fit(
        settings.draws,
        settings.tune,
        inference_method="nutpie",
        chains=2,
        cores=2,
        random_seed=seed,
        nuts={"adaptation": settings.metric},
        progressbar=False,
        compute_convergence_checks=False,
    )


def judge(trace):
    """The worst bulk ESS over the coefficients and the variance parameters."""
    names = [n for n in trace.posterior.data_vars if "|" not in n or n.endswith("_sigma")]
    sizes = arviz.ess(trace, var_names=names)
    ess = min(float(sizes[name].min()) for name in names)
    return Run(
        ess, trace.posterior.attrs["sampling_time"], int(trace.sample_stats["diverging"].sum())
    )
