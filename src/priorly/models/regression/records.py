"""How a regression is saved, and what must hold of one that has been loaded."""

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.linear import LinearPosterior
from priorly.inference.results import Draws
from priorly.io.saving.schema import OPTIONAL, PublicRecord, Record, require
from priorly.models.regression.families.registry import FAMILIES
from priorly.models.regression.fit.exact import ExactPosterior
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.fit.settings import MOST_DRAWS
from priorly.models.regression.priors import GaussianSummary
from priorly.models.regression.structure import Predictor, Structure
from priorly.models.regression.terms.coefficients import CentredNormal

FIT_RECORDS = [
    PublicRecord(CentredNormal),
    Record("Predictor", Predictor, {"coefficients": "", "random_terms": "", "design": ""}),
    Record("Structure", Structure, {"predictors": "", "classes": ""}),
    Record(
        "LinearPosterior",
        LinearPosterior,
        {
            "prior_mean": "n",
            "prior_sd": "n",
            "directions": "rank n",
            "gains": "rank",
            "signals": "rank",
            "sigmas": "grid",
            "weights": "grid",
            "sigma_quantiles": "",
            "log_evidence": "",
        },
    ),
    Record(
        "ExactPosterior",
        ExactPosterior,
        {"names": "", "linear": "", "origin": "", "n_draws": "", "seed": ""},
    ),
    Record("GaussianSummary", GaussianSummary, {"mean": "n", "root": "n free"}),
    Record(
        "Fitted",
        Fitted,
        {
            "structure": "",
            "family_name": "",
            "priors": "",
            "defaults": "",
            "posterior": "",
            "diagnostics": "",
            "iterations": "",
            "seed": "",
            "errors": "",
            "scatter": "",
            "summary": "",
            "weight_kind": OPTIONAL,
        },
    ),
]


def check_fitted(fitted: Fitted) -> None:
    """Every array has the size that the model's names give it."""
    structure, posterior = fitted.structure, fitted.posterior
    if fitted.family_name not in FAMILIES:
        raise PriorlyError(
            f"its family {fitted.family_name!r} is not priorly's own; "
            "load it from Python, after importing the code that registers it"
        )
    require(
        fitted.family.suffixes == [own.suffix for own in structure.predictors],
        "its classes disagree",
    )
    require(len(structure.classes) > 1 or not fitted.family.has_classes, "it has no classes")
    count = len(structure.coefficient_names)
    sizes = []
    if isinstance(posterior, ExactPosterior):
        require(posterior.names == [*structure.coefficient_names, "sigma"], "its names disagree")
        require(posterior.n_draws <= MOST_DRAWS, "it asks for too many draws")
        sizes.append(posterior.linear.prior_mean.size)
        if posterior.origin is not None:
            sizes.append(posterior.origin.size + 1)
    else:
        _check_draws(structure, posterior)
    if fitted.summary is not None:
        sizes.append(fitted.summary.mean.size)
    if fitted.scatter is not None:
        sizes.append(fitted.scatter.mean.size - 1 + structure.fixed.has_intercept)
    require(all(size == count for size in sizes), "its arrays disagree in size")


def _check_draws(structure: Structure, draws: Draws) -> None:
    lengths = {len(values) for values in draws.values()}
    require(len(lengths) == 1 and min(lengths) > 0, "its draws differ in number")
    require(
        all(values.dtype == np.float64 for values in draws.values()), "its draws are not numbers"
    )
    for term in structure.terms:
        for name, shape in term.shapes.items():
            require(draws[name].shape[1:] == shape, f"the draws of {name} have the wrong shape")
