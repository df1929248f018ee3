"""The table of a regression's parameters."""

import math
from statistics import NormalDist

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.models.regression.fit.exact import ExactPosterior
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.priors import prior_keys
from priorly.report.tables import (
    NotedTable,
    describe,
    interval_levels,
    summarise_draws,
    summary_table,
)


def summarise_fit(
    fitted: Fitted, with_effects: bool, mass: float = 0.9, exp: bool = False
) -> pd.DataFrame:
    """Posterior means, SDs and quantiles; for a point estimate, standard errors and Wald limits."""
    table = _summarise(fitted, with_effects, mass)
    if not exp:
        return table
    names = fitted.structure.coefficient_names
    with np.errstate(over="ignore", invalid="ignore"):
        moved = np.exp(table.loc[names])
        if fitted.errors is None:
            values = np.exp([fitted.draws[name] for name in names])
            moved["mean"], moved["sd"] = values.mean(axis=1), values.std(axis=1, ddof=1)
        else:
            moved["sd"] = moved["mean"] * table.loc[names, "sd"]
    table.loc[names] = moved
    return NotedTable.of(table, ["The coefficients are exponentiated; any other rows are not."])


def _summarise(fitted: Fitted, with_effects: bool, mass: float) -> pd.DataFrame:
    posterior = fitted.posterior
    if isinstance(posterior, ExactPosterior):
        return summary_table(posterior.names, describe(posterior, mass), mass)
    names = [name for name in posterior if with_effects or name not in posterior.labels]
    table = summarise_draws(posterior, names, mass)
    if fitted.errors is None:
        return table
    keys = prior_keys(fitted.structure, fitted.family)
    fixed = [isinstance(fitted.priors.get(keys.get(n, n)), dist.PointMass) for n in table.index]
    errors = np.where(fixed, 0.0, summarise_draws(fitted.errors, names)["mean"])
    limits = table[["mean"]].to_numpy() + errors[:, None] * [
        NormalDist().inv_cdf(q) for q in interval_levels(mass)
    ]
    limits[:, 1] = table["mean"]
    bounds = dict.fromkeys(fitted.family.auxiliaries, (0.0, math.inf))
    for term in fitted.structure.random_terms:
        bounds |= term.bounds
    for row, name in zip(limits, table.index, strict=True):
        row.clip(*bounds.get(name, (-math.inf, math.inf)), out=row)
    return summary_table(list(table.index), np.column_stack([table["mean"], errors, limits]), mass)
