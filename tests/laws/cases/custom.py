import copy

from priorly import distributions as dist
from tests.laws.case import Case


def groups(m, x, group, y):
    spread = m.sample("spread", dist.HalfNormal(1))
    effects = m.sample("effects", dist.Normal(0, spread), shape=4)
    slope = m.sample("slope", dist.Normal(0, 2))
    noise = m.sample("noise", dist.HalfNormal(2))
    m.observe("y", dist.Normal(slope * x + effects[group], noise), y)


def data(rng):
    x, group = rng.normal(size=120), rng.integers(4, size=120)
    return x, group, rng.normal(x + group - 1.5)


def predictive(model, x, group):
    """A loaded model has to be given its function again."""
    return copy.copy(model).set_params(function=groups).predictive(x, group)


CASES = [
    Case(
        "Model",
        "groups",
        data,
        {"function": groups},
        answer=lambda model, x, group, y: predictive(model, x, group).mean(),
        predictive=lambda model, x, group, y: (predictive(model, x, group), y),
        capped={"max_iter": 1},
        exempt={"a_loaded_model_is_the_same_model": "its function is not saved"},
    )
]
