"""How a regression is saved, and what must hold of one that has been loaded."""

import numpy as np

from priorly.inference.linear import LinearPosterior
from priorly.inference.results import Draws
from priorly.io.saving.schema import Part, require
from priorly.models.regression.exact import ExactPosterior
from priorly.models.regression.family_table import FAMILIES
from priorly.models.regression.fitted import Fitted
from priorly.models.regression.fitting import MOST_DRAWS
from priorly.models.regression.priors import CentredNormal, GaussianSummary
from priorly.models.regression.problem import Grouping, Structure

_LINEAR_SHAPES = {
    "prior_mean": "n",
    "prior_sd": "n",
    "directions": "rank n",
    "gains": "rank",
    "signals": "rank",
    "sigmas": "grid",
    "weights": "grid",
}
PARTS = {
    "CentredNormal": CentredNormal,
    "ExactPosterior": ExactPosterior,
    "Fitted": Part(Fitted, omit=("data",)),
    "GaussianSummary": Part(GaussianSummary, shapes={"mean": "n", "root": "n free"}),
    "Grouping": Grouping,
    "LinearPosterior": Part(LinearPosterior, shapes=_LINEAR_SHAPES),
    "Structure": Structure,
}


def check_fitted(fitted: Fitted) -> None:
    """Every array has the size that the model's names give it."""
    structure, posterior = fitted.structure, fitted.posterior
    require(fitted.family_name in FAMILIES, f"it has the unknown family {fitted.family_name!r}")
    require(list(fitted.family.outcomes) == structure.outcomes, "its classes disagree")
    require(len(structure.classes) > 1 or not fitted.family.has_classes, "it has no classes")
    count = len(structure.coefficients)
    sizes = []
    if isinstance(posterior, ExactPosterior):
        require(posterior.names == [*structure.coefficients, "sigma"], "its names disagree")
        require(posterior.n_draws <= MOST_DRAWS, "it asks for too many draws")
        sizes.append(posterior.linear.prior_mean.size)
        if posterior.origin is not None:
            sizes.append(posterior.origin.size + 1)
    else:
        _check_draws(structure, posterior)
    if fitted.summary is not None:
        sizes.append(fitted.summary.mean.size)
    if fitted.scatter is not None:
        sizes.append(fitted.scatter.mean.size - 1 + structure.has_intercept)
    require(all(size == count for size in sizes), "its arrays disagree in size")


def _check_draws(structure: Structure, draws: Draws) -> None:
    lengths = {len(values) for values in draws.values()}
    require(len(lengths) == 1 and min(lengths) > 0, "its draws differ in number")
    require(
        all(values.dtype == np.float64 for values in draws.values()), "its draws are not numbers"
    )
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(structure.coefficients, ())
    for grouping in structure.all_groupings:
        shapes |= dict.fromkeys(grouping.sd_names + grouping.cor_names, ())
        shapes |= dict.fromkeys(grouping.effect_names, (len(grouping.levels),))
    for name, shape in shapes.items():
        require(draws[name].shape[1:] == shape, f"the draws of {name} have the wrong shape")
