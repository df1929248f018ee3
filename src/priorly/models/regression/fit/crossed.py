"""A Gaussian model with several large crossed groupings, cut into blocks that are each sparse.

A block has one large grouping, with all the small ones and the coefficients.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from priorly.inference.latent import LatentModel
from priorly.inference.mcmc.blocked import GibbsBlock
from priorly.models.regression.fit.expansion import Expander
from priorly.models.regression.fit.joint import Joint
from priorly.models.regression.fit.likelihood import Likelihood
from priorly.numerics.arrays import Integers, Vector

_LARGE = 100
# Below this, one exact factor of the whole is quick, and mixes better.
_LEAST_FACTOR_NANOSECONDS = 1e6


def crossed_blocks(expander: Expander) -> list[GibbsBlock]:
    """No blocks, unless they would save much."""
    groupings = expander.joint.parameters.structure.random_terms
    large = dict.fromkeys(g.name for g in groupings if len(g.levels) > _LARGE)
    if not expander.exact or len(large) < 2 or expander.pattern.cost < _LEAST_FACTOR_NANOSECONDS:
        return []
    members = [
        [at for at, g in enumerate(groupings) if g.name == name or g.name not in large]
        for name in large
    ]
    parts = [Expander(expander.joint.with_terms(chosen)) for chosen in members]
    if 4 * sum(part.pattern.cost for part in parts) > expander.pattern.cost:
        return []
    products = _whole_products(expander.joint.likelihood)
    pairs = zip(parts, members, strict=True)
    return [
        _block(part, _places(expander.joint, part.joint, chosen), *products)
        for part, chosen in pairs
    ]


def _whole_products(likelihood: Likelihood) -> tuple[Any, Vector]:
    """The design's weighted cross-products with its effects' columns, and theirs with the response."""
    from scipy import sparse

    (design,) = likelihood.designs
    values = np.ones(design.effects.shape)
    values[: len(design.multipliers)] = design.multipliers
    rows = np.broadcast_to(np.arange(likelihood.n_rows), values.shape)
    shape = design.coefficients.start, likelihood.n_rows
    effects = sparse.csr_array((values.ravel(), (design.effects.ravel(), rows.ravel())), shape)
    weighted = sparse.csr_array(effects * likelihood.weights)
    fixed = sparse.csr_array((weighted @ design.columns.lines.T).T)
    products = sparse.vstack([effects @ weighted.T, fixed], format="csc")
    return products, weighted @ (likelihood.response - design.offset)


def _places(whole: Joint, part: Joint, chosen: list[int]) -> Integers:
    """Where each entry of the part's position stands in the whole's."""
    own, full = part.parameters, whole.parameters
    places = np.empty(own.dimension, np.int64)
    for block, at in zip(own.layouts, chosen, strict=True):
        places[block.effects] = np.arange(full.n_effects)[full.layouts[at].effects]
    by_name = {full.numbers[at].name: k for k, at in enumerate(full.free, full.n_effects)}
    places[own.n_effects :] = [by_name[own.numbers[at].name] for at in own.free]
    return places


def _block(
    part: Expander, places: Integers, products: Any, response_products: Vector
) -> GibbsBlock:
    parameters = part.joint.parameters
    size, others = parameters.n_latent, np.setdiff1d(np.arange(response_products.size), places)
    with_others = products[:, others].tocsr()
    across, within = with_others[places[:size]], with_others[others]
    values = parameters.decode(parameters.start()[None, :])
    model, terms = part.at(values), part.latest_terms
    precision = values[0, -1] ** -2

    def conditional() -> tuple[LatentModel, Callable[[Vector], None]]:
        data = terms["data"].copy()

        def condition(position: Vector) -> None:
            """The other groupings' effects act as an offset."""
            held = position[others]
            data[-size - 1 : -1] = terms["data"][-size - 1 : -1] - precision * (across @ held)
            data[-1] = terms["data"][-1] + precision * held @ (
                response_products[others] - within @ held / 2
            )

        return replace(model, expansion=part.context_of(terms | {"data": data})), condition

    return GibbsBlock(places, conditional)
