"""A regression's data and priors together, as a target for the engines."""

import functools
import math

import numpy as np

from priorly.distributions.densities import as_prior
from priorly.inference.target import Target
from priorly.models.regression.columns import DenseColumns, SparseColumns
from priorly.models.regression.density import CENTRED, DENSITY, Density, log_density
from priorly.models.regression.families import Family
from priorly.models.regression.likelihood import Likelihood
from priorly.models.regression.parameters import Parameters
from priorly.models.regression.priors import GaussianSummary
from priorly.models.regression.problem import Data
from priorly.numerics.arrays import IndexMatrix, Indices, Integers, Matrix, floats, indices


class Joint:
    """`goal` is "posterior" for a density over positions, "map" for one over the reported
    parameters, and "mle" for the likelihood with the group effects' own law and no other prior.

    `earlier` replaces the coefficients' priors by a Gaussian summary of an earlier posterior.
    """

    def __init__(
        self,
        parameters: Parameters,
        family: Family,
        data: Data,
        goal: str = "posterior",
        earlier: GaussianSummary | None = None,
    ) -> None:
        self.parameters, self.family, self.goal = parameters, family, goal
        given, chosen = data.rows.columns, parameters.chosen
        offset = data.rows.offset + parameters.shift
        if parameters.known.any():
            offset = offset + given @ parameters.known - parameters.centres @ parameters.known
        response, weights = family.kernel_rows(data)
        kind = DenseColumns if isinstance(given, np.ndarray) else SparseColumns
        scaling = parameters.centres[chosen], parameters.units[chosen]
        self.likelihood = Likelihood(
            family,
            (response / parameters.unit, weights, offset / parameters.unit),
            kind(given, chosen, *scaling, parameters.free_intercept),
            _effect_slots(parameters, data),
            parameters.n_effects,
        )
        free = [parameters.numbers[at] for at in parameters.free]
        rows = [(*n.bounds, n.location, n.scale, *n.prior.density_arguments) for n in free]
        self._scalars = floats(rows).reshape(len(free), 7)
        addresses = [0 if goal == "mle" else as_prior(n.prior.density).address for n in free]
        self._priors = np.array(addresses, np.int64)
        self._summary, self.earlier = earlier, np.empty((0, 0))
        if earlier is not None:
            self._priors[: parameters.n_coefficients] = 0
            self.earlier = floats(parameters.whitening(*earlier))
        self.constant = -float(weights.sum()) * math.log(parameters.unit)
        """What scaling does to the densities of the responses and of the parameters."""
        self.constant += sum(math.log(number.scale) for number in free) * (goal == "posterior")
        rows = [(b.start, len(b.grouping.levels), b.size, b.hyper, 1) for b in parameters.blocks]
        self._groupings = indices(rows).reshape(len(rows), 5)
        self._data = data

    @functools.cached_property
    def thinned(self) -> "Joint | None":
        """For many rows and no groups: the same model on an eighth of them, to find the mode."""
        parameters, data = self.parameters, self._data
        if parameters.blocks or data.response.size < 20_000 + 400 * parameters.dimension:
            return None
        # At random, since every eighth row may follow a pattern in the table.
        rows = np.flatnonzero(np.random.default_rng(0).random(data.response.size) < 1 / 8)
        some = data.take(rows)
        return Joint(
            parameters, self.family, some._replace(weights=8 * some.shares), earlier=self._summary
        )

    def with_groupings(self, chosen: list[int]) -> "Joint":
        """The same model, in the same units, without its other groupings."""
        rows = self._data.rows._replace(groups=[self._data.rows.groups[at] for at in chosen])
        return Joint(
            self.parameters.with_groupings(chosen), self.family, self._data._replace(rows=rows)
        )

    def target(self, centred: list[bool] | None = None, with_data: bool = True) -> Target:
        groupings = self._groupings.copy()
        groupings[:, CENTRED] = True if centred is None else centred
        dimension = self.parameters.dimension
        cost = with_data * self.likelihood.cost + 3 * dimension + 30 * self._priors.size + 100
        return Target(dimension, functools.partial(self._context, groupings, with_data), cost)

    def _context(self, groupings: IndexMatrix, with_data: bool) -> Integers:
        parameters = self.parameters
        size = max((block.size for block in parameters.blocks), default=0)
        density = Density(
            log_density.address,
            self.likelihood.context() if with_data else np.empty(0, np.int64),
            self.constant,
            float(self.goal == "posterior"),
            parameters.n_effects,
            parameters.n_coefficients,
            self._scalars,
            self._priors,
            indices(parameters.slots),
            parameters.shear,
            self.earlier,
            groupings,
            parameters.template.copy(),
            np.zeros(parameters.template.size),
            np.empty(self._priors.size),
            np.empty(self._priors.size),
            np.empty(2 * parameters.n_effects + 1),
            *np.zeros((3, size, size)),
        )
        return DENSITY.pack(density)


def _effect_slots(parameters: Parameters, data: Data) -> tuple[IndexMatrix, Matrix, Indices]:
    """For each column of each grouping: the effect that each row takes, its multiplier, and the
    outcome that it serves. Columns with multipliers come first."""
    groups, slots = data.rows.groups, []
    for at, block in enumerate(parameters.blocks):
        outcome, index = divmod(at, len(groups))
        for column, name in enumerate(block.grouping.columns):
            effects = block.start + groups[index].codes * block.size + column
            slopes = (
                None
                if name == "Intercept"
                else groups[index].values[:, column] / block.units[column]
            )
            slots.append((effects, slopes, outcome))
    slots.sort(key=lambda slot: slot[1] is None)
    count = data.response.size
    return (
        indices([effects for effects, _, _ in slots]).reshape(-1, count),
        floats([slopes for _, slopes, _ in slots if slopes is not None]).reshape(-1, count),
        indices([outcome for _, _, outcome in slots]),
    )
