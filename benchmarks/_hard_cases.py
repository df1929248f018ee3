"""Simulated regressions of the kinds that break samplers. Each gives (formula, family, table)."""

import numpy as np
import pandas as pd


def _table(rng, family, eta, **columns):
    responses = {
        "gaussian": lambda: eta + rng.normal(size=eta.size),
        "bernoulli": lambda: (rng.logistic(size=eta.size) < eta).astype(int),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative-binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, eta.size)),
    }
    return pd.DataFrame({"y": responses[family](), **columns})


def _grouped(rng, family, sizes, sd):
    g = np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(size=g.size)
    eta = 0.3 + 0.5 * x + sd * rng.normal(size=len(sizes))[g]
    return "y ~ x + (1 | g)", family, _table(rng, family, eta, x=x, g=g)


def three_groups(rng, family):
    return _grouped(rng, family, [20] * 3, 1.0)


def zero_sd(rng, family):
    return _grouped(rng, family, [8] * 25, 0.0)


def tiny_binary_groups(rng, family):
    return _grouped(rng, "bernoulli", rng.integers(2, 5, 100), 3.0)


def separation(rng, family):
    x, z = rng.normal(size=(2, 60))
    return "y ~ x + z", "bernoulli", pd.DataFrame({"y": (x > 0).astype(int), "x": x, "z": z})


def collinear(rng, family):
    x, z = rng.normal(size=(2, 100))
    near = x + 1e-4 * rng.normal(size=100)
    return "y ~ .", family, _table(rng, family, 0.5 * x, x=x, z=z, both=x + z, near=near)


def wide(rng, family):
    X = rng.normal(size=(30, 60))
    return "y ~ .", family, _table(rng, family, X[:, 0], **{f"x{j}": x for j, x in enumerate(X.T)})


def years_and_billions(rng, family):
    year, size, g = (
        rng.integers(1990, 2021, 200),
        rng.uniform(1e9, 9e9, 200),
        rng.integers(10, size=200),
    )
    eta = 0.04 * (year - 2005) + (size - 5e9) / 8e9 + 0.5 * rng.normal(size=10)[g]
    return "y ~ year + size + (1 | g)", family, _table(rng, family, eta, year=year, size=size, g=g)


def crossed_slopes(rng, family):
    x, z = rng.normal(size=(2, 300))
    g, h = rng.integers(15, size=300), rng.integers(6, size=300)
    by_g, by_h = 0.5 * rng.normal(size=(15, 3)) * [1, 0.6, 0], 0.4 * rng.normal(size=(6, 2))
    eta = by_g[g, 0] + by_h[h, 0] + (0.4 + by_g[g, 1] + by_h[h, 1]) * x
    return "y ~ x + z + (x + z | g) + (x | h)", family, _table(rng, family, eta, x=x, z=z, g=g, h=h)


CASES = [
    three_groups,
    zero_sd,
    tiny_binary_groups,
    separation,
    collinear,
    wide,
    years_and_billions,
    crossed_slopes,
]
FAMILIES = ["gaussian", "bernoulli", "poisson", "negative-binomial"]


def simulate(case, seed):
    """The families take turns as the seed goes up."""
    return case(np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)])
