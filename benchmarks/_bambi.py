"""A regression in Bambi with nutpie, under the priors of a priorly fit."""

import logging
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


def translate(priors):
    """Bambi, like priorly, puts the intercept's prior on centred predictors."""
    by_term, out = {}, {}
    for name, prior in priors.items():
        if name.startswith("sd("):
            column, group = name[3:-1].split("|")
            spread = bambi.Prior("Exponential", lam=prior.rate)
            key = f"{'1' if column == 'Intercept' else column}|{group}"
            out[key] = bambi.Prior("Normal", mu=0, sigma=spread)
        elif name == "sigma":
            out[name] = bambi.Prior("Exponential", lam=prior.rate)
        elif not name.startswith("cor("):
            by_term.setdefault(name.split("[")[0].replace("**", " ** "), []).append(prior)
    for term, laws in by_term.items():
        mu, sigma = (np.squeeze([getattr(law, verb)() for law in laws]) for verb in ("mean", "std"))
        out[term] = bambi.Prior("Normal", mu=mu, sigma=sigma)
    return out


def fit(formula, family, table, priors, settings, seed):
    bambi.config["SPARSE_DOT"] = settings.sparse
    model = bambi.Model(formula, table, family, priors=priors, noncentered=not settings.centred)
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
