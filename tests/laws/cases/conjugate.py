import numpy as np

from priorly import distributions as dist
from tests.laws.case import Case


def centre(law):
    return law.mean() if law.discrete else law.quantile(0.5)


def case(label, likelihood, draw, prior=None, **options):
    def data(rng):
        groups = rng.integers(8, size=160)
        return draw(rng, 1.0 + groups), np.array(list("abcdefgh"))[groups]

    return Case(
        "Conjugate",
        label,
        data,
        {"likelihood": likelihood, "prior": prior},
        # A new group's prior predictive may have no mean.
        answer=lambda model, x, groups: centre(model.predictive(groups)),
        predictive=lambda model, x, groups: (model.predictive(groups), x),
        **options,
    )


def in_units(factor, x, groups):
    return (x * factor, groups), factor


def shifted(offset, x, groups):
    return (x + offset, groups), offset


MEASURED = {"in_units": in_units, "rescaled": lambda x, groups: x.size}
CASES = [
    case("normal", dist.Normal, lambda rng, means: rng.normal(means), shifted=shifted, **MEASURED),
    case("waits", dist.Exponential, lambda rng, means: rng.exponential(means), **MEASURED),
    case("empirical", dist.Poisson, lambda rng, means: rng.poisson(means), "empirical"),
    case(
        "mixture",
        dist.Bernoulli,
        lambda rng, means: rng.binomial(1, means / 9),
        dist.Mixture([dist.PointMass(0.5), dist.Beta(1, 1)]),
    ),
]
