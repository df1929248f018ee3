"""Each slip gets an error that names the variable and the user's own line."""

import math

import numpy as np
import pytest

import priorly as pr
from priorly import distributions as dist

SLIPS = {
    "`if`.*'rate'": lambda m, rate: 1 if rate > 0 else 2,
    "'floor' is not supported.*'rate'": lambda m, rate: np.floor(rate),
    "'rate' cannot become a plain number": lambda m, rate: math.exp(rate),
    "'rate' cannot become.*np.stack": lambda m, rate: np.array([rate, rate]),
    r"shapes do not match.*\(2,\).*'rate'.*\(3,\)": lambda m, rate: rate * np.ones(2) + np.ones(3),
    "matrix product.*'rate'": lambda m, rate: np.ones((2, 2)) @ (rate * np.ones(3)),
    "cannot index.*'rate'": lambda m, rate: (rate * np.ones(2))[2],
    "'rate' is used twice": lambda m, rate: m.track("rate", rate),
    r"'y'.*-1 at \[1\] is impossible": lambda m, rate: m.observe("y", dist.Poisson(rate), [2, -1]),
    "'y'.*1.5 is impossible": lambda m, rate: m.observe("y", dist.Poisson(rate), 1.5),
    r"'y' at \[0\] is impossible": lambda m, rate: m.observe("y", dist.Normal(0, -rate), [0, 1]),
    r"'y'.*\(2,\).*\(2, 1\)": lambda m, rate: m.observe("y", dist.Normal([[0], [1]], rate), [0, 1]),
    "'y': sd of Normal must be positive": lambda m, rate: m.observe("y", dist.Normal(rate, -1), 0),
    "'y': the data must be numbers": lambda m, rate: m.observe("y", dist.Normal(rate), ["a"]),
    "'y': p of Categorical must sum": lambda m, rate: m.observe(
        "y", dist.Categorical([rate, 1]), 0
    ),
    "'y' is impossible": lambda m, rate: m.observe("y", dist.Bernoulli(2 + rate), 1),
    "'k': a discrete unknown": lambda m, rate: m.sample("k", dist.Poisson(rate)),
    "'z' is inside a scan": lambda m, rate: m.scan(lambda s, x: m.track("z", s), rate, [1, 2]),
    "scan's state": lambda m, rate: m.scan(lambda s, x: s * x, rate, np.eye(2)),
}


@pytest.mark.parametrize("message", SLIPS)
def test_slips(message):
    def model(m):
        SLIPS[message](m, m.sample("rate", dist.HalfNormal(1)))

    line = SLIPS[message].__code__.co_firstlineno
    with pytest.raises(pr.PriorlyError, match=rf"{message}.*test_errors.py, line {line}\)"):
        pr.Model(model).fit()


def test_wrong_arguments():
    with pytest.raises(pr.PriorlyError, match="missing a required argument: 'y'"):
        pr.Model(lambda m, y: None).fit()
    with pytest.raises(pr.PriorlyError, match="no unknowns"):
        pr.Model(lambda m: None).fit()
    with pytest.raises(pr.PriorlyError, match="did you mean 'nuts'"):
        pr.Model(lambda m: None, inference="nut").fit()
