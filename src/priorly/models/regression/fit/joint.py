"""A regression's data and priors together, as a target for the engines."""

import functools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from priorly.distributions.densities import as_prior
from priorly.inference.target import Target
from priorly.models.regression.data import Data, Rows
from priorly.models.regression.fit.columns import DenseColumns, SparseColumns
from priorly.models.regression.fit.density import DENSITY, Density, log_density
from priorly.models.regression.fit.likelihood import Likelihood, ScaledDesign
from priorly.models.regression.fit.parameters import Parameters
from priorly.models.regression.priors import GaussianSummary
from priorly.models.regression.terms.precision import (
    TERM_PRIOR,
    WORKSPACE,
    TermPrior,
    Workspace,
    level_fields,
)
from priorly.numerics.arrays import Integers, Records, floats, indices

Goal = Literal["posterior", "map", "mle"]


class Joint:
    """The joint density of the parameters and the responses.

    Args:
        goal: "posterior" for a density over positions, "map" for one over the reported parameters,
            and "mle" for the likelihood with the random effects' own distribution and no other prior.
        earlier: Replaces the coefficients' priors by a Gaussian summary of an earlier posterior.
    """

    def __init__(
        self,
        parameters: Parameters,
        data: Data,
        goal: Goal = "posterior",
        earlier: GaussianSummary | None = None,
    ) -> None:
        self.parameters, self.family, self.goal = parameters, parameters.family, goal
        response, weights = self.family.kernel_rows(data)
        designs = _scaled_designs(parameters, data.rows)
        self.likelihood = Likelihood(self.family, response / parameters.unit, weights, designs)
        free = [parameters.numbers[at] for at in parameters.free]
        rows = [(*n.bounds, n.location, n.scale, *n.untruncated[0].density_arguments) for n in free]
        self._scalars = floats(rows).reshape(len(free), 7)
        addresses = [
            0 if goal == "mle" else as_prior(n.untruncated[0].density).address for n in free
        ]
        self._priors = np.array(addresses, np.int64)
        self._summary, self.earlier = earlier, np.empty((0, 0))
        if earlier is not None:
            self._priors[: parameters.n_coefficients] = 0
            self.earlier = floats(parameters.whitening(*earlier))
        self.constant = -float(weights.sum()) * math.log(parameters.unit)
        """What scaling does to the densities of the responses and of the parameters."""
        if goal == "posterior":
            self.constant += sum(math.log(n.scale) - n.untruncated[1] for n in free)
        self.level_precisions = [layout.term.checked_precision for layout in parameters.layouts]
        self._data = data
        self._shared_terms: dict[tuple[bool, ...], Records] = {}

    @functools.cached_property
    def thinned(self) -> "Joint | None":
        """For many rows and no random terms: the same model on an eighth of them, to find the mode."""
        parameters, data = self.parameters, self._data
        if parameters.layouts or data.response.size < 20_000 + 400 * parameters.dimension:
            return None
        # At random, since every eighth row may follow a pattern in the table.
        some = data.take(
            np.flatnonzero(np.random.default_rng(0).random(data.response.size) < 1 / 8)
        )
        return Joint(parameters, some._replace(weights=8 * some.row_weights), earlier=self._summary)

    def with_terms(self, chosen: list[int]) -> "Joint":
        """The same model of one predictor, in the same units, without its other random terms."""
        (design,) = self._data.rows.designs
        rows = Rows([design._replace(terms=[design.terms[at] for at in chosen])])
        return Joint(self.parameters.with_terms(chosen), self._data._replace(rows=rows))

    def target(self, centred: Sequence[bool] | None = None, with_data: bool = True) -> Target:
        """`centred` says of each random term whether a position holds its effects as they are."""
        flags = (True,) * len(self.parameters.layouts) if centred is None else tuple(centred)
        dimension = self.parameters.dimension
        cost = (self.likelihood.cost if with_data else 0) + 3 * dimension + 30 * self._priors.size
        return Target(dimension, functools.partial(self._context, flags, with_data), cost + 100)

    def _terms(self, centred: tuple[bool, ...]) -> Records:
        if centred in self._shared_terms:
            return self._shared_terms[centred]
        priors = []
        for layout, flag, precision in zip(
            self.parameters.layouts, centred, self.level_precisions, strict=True
        ):
            count = len(layout.term.levels)
            levels = level_fields(precision, count, len(layout.term.parameters))
            priors.append(TermPrior(layout.start, count, layout.size, layout.hyper, flag, *levels))
        packed = TERM_PRIOR.pack_all(priors)
        # A precision that depends on parameters is scratch, which each thread needs for itself.
        if not any(prior.kernel for prior in priors):
            self._shared_terms[centred] = packed
        return packed

    def _context(self, centred: tuple[bool, ...], with_data: bool) -> Integers:
        parameters = self.parameters
        size = max((layout.size for layout in parameters.layouts), default=0)
        standard = np.empty(parameters.n_effects)
        workspace = Workspace(
            parameters.template.copy(),
            np.zeros(parameters.template.size),
            standard,
            np.empty(parameters.n_effects) if any(self.level_precisions) else standard,
            np.empty(parameters.n_effects + 1),
            *np.zeros((3, size, size)),
        )
        density = Density(
            log_density.address,
            self.likelihood.context() if with_data else np.empty(0, np.int64),
            WORKSPACE.pack(workspace),
            self._terms(centred),
            self.constant,
            float(self.goal == "posterior"),
            parameters.n_effects,
            parameters.n_coefficients,
            self._scalars,
            self._priors,
            indices(parameters.slots),
            *parameters.shear,
            self.earlier,
            *np.empty((2, self._priors.size)),
        )
        return DENSITY.pack(density)


def _scaled_designs(parameters: Parameters, rows: Rows) -> list[ScaledDesign]:
    shared: dict[tuple[int, bytes], DenseColumns | SparseColumns] = {}
    designs, family = [], parameters.family
    for at, predictor in enumerate(parameters.structure.predictors):
        own, scaling = rows.designs[predictor.design], parameters.scalings[at]
        if (key := (predictor.design, scaling.columns_key)) not in shared:
            shared[key] = scaling.columns(own.columns)
        scaled, plain, multipliers = [], [], []
        layouts = [layout for layout in parameters.layouts if layout.predictor == at]
        for layout, term_rows in zip(layouts, own.terms, strict=True):
            for k, slot in enumerate(layout.term.slots(term_rows)):
                if slot.multipliers is None:
                    plain.append(layout.start + slot.effects)
                else:
                    scaled.append(layout.start + slot.effects)
                    multipliers.append(slot.multipliers / layout.units[k % layout.size])
        effects = indices(scaled + plain).reshape(-1, rows.size)
        factors = floats(multipliers).reshape(-1, rows.size)
        offset = scaling.offset(own)
        if predictor.suffix[1:] in set(family.further) & set(family.in_response_units):
            offset = offset - math.log(parameters.unit)
        designs.append(ScaledDesign(shared[key], scaling.span, offset, effects, factors))
    return designs
