"""The table of a regression's parameters."""

import math
from statistics import NormalDist

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.models.regression.fit.exact import ExactPosterior
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.priors import prior_keys
from priorly.report.tables import LEVELS, describe, summarise_draws, summary_table


def summarise_fit(fitted: Fitted, with_effects: bool) -> pd.DataFrame:
    """Posterior means, SDs and quantiles; for a point estimate, standard errors and Wald limits."""
    posterior = fitted.posterior
    if isinstance(posterior, ExactPosterior):
        return summary_table(posterior.names, describe(posterior))
    names = [name for name in posterior if with_effects or name not in posterior.labels]
    table = summarise_draws(posterior, names)
    if fitted.errors is None:
        return table
    keys = prior_keys(fitted.structure, fitted.family)
    fixed = [isinstance(fitted.priors.get(keys.get(n, n)), dist.PointMass) for n in table.index]
    errors = np.where(fixed, 0.0, summarise_draws(fitted.errors, names)["mean"])
    limits = table[["mean"]].to_numpy() + errors[:, None] * [
        NormalDist().inv_cdf(q) for q in LEVELS
    ]
    limits[:, 1] = table["mean"]
    bounds = dict.fromkeys(fitted.family.auxiliaries, (0.0, math.inf))
    for term in fitted.structure.random_terms:
        bounds |= term.bounds
    for row, name in zip(limits, table.index, strict=True):
        row.clip(*bounds.get(name, (-math.inf, math.inf)), out=row)
    return summary_table(list(table.index), np.column_stack([table["mean"], errors, limits]))
