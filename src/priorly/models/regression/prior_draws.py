"""Draws of a regression's parameters from its priors, in the form that a fit has them."""

import numpy as np

from priorly import distributions as dist
from priorly.inference.results import Draws
from priorly.models.regression.priors import CentredNormal, Priors, correlation_key
from priorly.models.regression.problem import Structure
from priorly.numerics.arrays import Array


def prior_draws(
    structure: Structure, priors: Priors, count: int, rng: np.random.Generator
) -> Draws:
    keys = {correlation_key(grouping) for grouping in structure.all_groupings}
    draws = {name: prior.sample(count, rng) for name, prior in priors.items() if name not in keys}
    for outcome in structure.outcomes:
        if isinstance(intercept := priors.get("Intercept" + outcome), CentredNormal):
            moved = (draws[name + outcome] * centre for name, centre in intercept.at.items())
            draws["Intercept" + outcome] -= sum(moved)
    for grouping in structure.all_groupings:
        size = len(grouping.columns)
        root = _correlation_root(priors.get(correlation_key(grouping)), size, count, rng)
        pairs = (root @ root.mT)[:, *np.tril_indices(size, -1)]
        draws |= zip(grouping.cor_names, pairs.T, strict=True)
        effects = root @ rng.standard_normal((count, size, len(grouping.levels)))
        for at, name in enumerate(grouping.effect_names):
            draws[name] = draws[grouping.sd_names[at]][:, None] * effects[:, at]
    return Draws(draws)


def _correlation_root(prior: object, size: int, count: int, rng: np.random.Generator) -> Array:
    if not isinstance(prior, dist.LKJ):
        fixed = prior.value if isinstance(prior, dist.PointMass) else 0.0
        return np.tile(np.linalg.cholesky(fixed + (1 - fixed) * np.eye(size)), (count, 1, 1))
    # LKJ(c) is the correlation of a Wishart matrix with 2c + size - 1 degrees of freedom.
    root = np.tril(rng.standard_normal((count, size, size)), -1)
    diagonal = np.arange(size)
    dof = 2 * prior.concentration + size - 1 - diagonal
    root[:, diagonal, diagonal] = np.sqrt(rng.chisquare(dof, (count, size)))
    return root / np.linalg.norm(root, axis=2, keepdims=True)
