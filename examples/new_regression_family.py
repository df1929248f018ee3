"""A new regression family with two predictors: a log-normal response whose spread has a formula too."""

import math

import numpy as np

import priorly as pr
from priorly import distributions as dist
from priorly.distributions import densities
from priorly.distributions.base import POSITIVE
from priorly.models.regression.families.base import FAMILY, Family, ResponseScale, capped_exp
from priorly.models.regression.families.registry import register_family


@FAMILY.implement
def log_likelihood(eta, y, w, auxiliary, gradient, curvature, by_auxiliary):
    """`eta` holds the rows' log medians, and then the logs of their log-scale SDs."""
    size, total = y.size, 0.0
    for i in range(size):
        sd = math.exp(eta[size + i])
        value, _, by_mean, by_sd, _ = densities.log_normal(y[i], eta[i], sd, 0.0)
        total += w[i] * value
        if gradient.size:
            gradient[i], gradient[size + i] = w[i] * by_mean, w[i] * by_sd * sd
            # The expected curvature, under which the two predictors are not coupled.
            curvature[i], curvature[size + i] = w[i] / (sd * sd), 2.0 * w[i]
    return total


@register_family
class VaryingLogNormal(Family):
    name, link, kernel = "varying-lognormal", "log", log_likelihood
    further = ("spread",)
    discrete, domain, row_cost = False, POSITIVE, 10.0

    def measures(self, data):
        return [np.log(data.response) - data.rows.offset]

    def scale(self, moments, first):
        (logs,) = moments
        return ResponseScale(logs.mean, 1.0, further_centres=(math.log(logs.sd or 1.0),))

    def distribution(self, eta, auxiliary, trials):
        return dist.LogNormal(eta[0], capped_exp(eta[1]))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    age, shop = rng.normal(size=600), rng.integers(12, size=600)
    log_spent = 3 + 0.5 * age + 0.3 * rng.normal(size=12)[shop]
    spent = rng.lognormal(log_spent, np.exp(-1 + 0.4 * age))
    table = {"age": age, "shop": shop, "spent": spent}
    formula = "spent ~ age + (1 | shop); spread ~ age"
    fit = pr.Regression(formula, "varying-lognormal", random_state=0).fit(table)
    print(fit)
    print(fit.predictions({"age": [-1, 1], "shop": [0, 0]}))
