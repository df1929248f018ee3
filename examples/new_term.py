"""A new kind of regression term: `drift(t)`, an effect that is correlated from one time to the next."""

import math
from typing import ClassVar

import numpy as np

import priorly as pr
from priorly import distributions as dist
from priorly.models.regression.terms.precision import LEVEL_PRECISION, LevelPrecision
from priorly.models.regression.terms.random import RandomTerm
from priorly.models.regression.terms.registry import register_term


@LEVEL_PRECISION.implement
def autoregression(links, parameters, out):
    """The tridiagonal precision of a process whose correlation is rho to the power of the gap."""
    rho, count = parameters[0], links.size // 3 + 1
    entries, by_rho = out[0], out[1]
    for at in range(entries.size):
        entries[at], by_rho[at] = 1.0 if at < count else 0.0, 0.0
    for pair in range(count - 1):
        gap = links[3 * pair + 2]
        r = rho**gap
        spare, r_by_rho = 1.0 - r * r, gap * r / rho
        for end in range(2):
            level = int(links[3 * pair + end])
            entries[level] += r * r / spare
            by_rho[level] += 2.0 * r / spare**2 * r_by_rho
        entries[count + pair] = -r / spare
        by_rho[count + pair] = -(1.0 + r * r) / spare**2 * r_by_rho
        entries[-1] -= math.log(spare)
        by_rho[-1] += 2.0 * r / spare * r_by_rho
    return 0.0


@register_term("drift")
class Drift(RandomTerm):
    parameters: ClassVar = {"rho": dist.Beta(2, 1)}

    def level_precision(self):
        times = np.array(self.levels, float)
        order = np.argsort(times)
        pairs = np.column_stack([order[:-1], order[1:]])
        links = np.column_stack([pairs, np.diff(times[order])])
        return LevelPrecision(pairs, links.ravel(), autoregression)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    level = np.zeros(120)
    for week in range(1, 120):
        level[week] = 0.9 * level[week - 1] + 0.25 * rng.normal()
    weeks = np.repeat(np.arange(120), 3)
    table = {"week": weeks, "calls": rng.poisson(np.exp(2 + level[weeks]))}
    fit = pr.Regression("calls ~ drift(week)", "poisson", random_state=0).fit(table)
    print(fit)
    print(fit.predictions({"week": [119, 120, 125, 160]}))
