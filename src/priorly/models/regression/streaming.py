"""From a regression's partitions to its fitted state."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions.scatter import Scatter
from priorly.errors import NeedsMemoryError, PriorlyError
from priorly.io.streaming.partitions import Partitions
from priorly.models.base import stamp_rows
from priorly.models.population import Moments, Population
from priorly.models.regression.equivalent import Cells, rows_of_scatter
from priorly.models.regression.families import Family
from priorly.models.regression.fitted import Fitted
from priorly.models.regression.fitting import (
    Settings,
    fit_regression,
    fitted_from,
    gaussian_statistics,
    goal_of,
)
from priorly.models.regression.parameters import Parameters
from priorly.models.regression.passes import fit_by_passes
from priorly.models.regression.priors import GaussianSummary, Spread, resolve
from priorly.models.regression.problem import Data, Structure
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas

NO_ROWS = "no rows are left to fit: there are none, or each has a gap or no weight"


class Streamed(NamedTuple):
    fitted: Fitted
    n_rows: int
    n_missing: int
    digest: str


def check_streamable(family: Family | None, grouped: bool, settings: Settings) -> None:
    """Before any row is read, as far as the family is known."""
    settings.check()
    if settings.forgetting != 1:
        raise NeedsMemoryError("forgetting", "partial_fit takes a batch at a time")
    if family is None or family.name == "gaussian":
        return
    if grouped:
        raise NeedsMemoryError(f"a {family.name} regression with groups")
    if settings.inference not in ("auto", "laplace", "mle", "map"):
        raise NeedsMemoryError(f"inference={settings.inference!r}")
    settings.require_plain()


@single_threaded_blas()
def fit_streamed(
    structure: Structure, family: Family, parts: Partitions, settings: Settings
) -> Streamed:
    """`parts` give `Data`, or None for no rows, and the number of rows left out for gaps."""
    check_streamable(family, bool(structure.groupings), settings)
    gaussian, rng = family.name == "gaussian", parts.generator(settings.random_state)

    def summarise(data: Data | None, missing: int) -> dict[str, Any]:
        if data is None:
            return {"missing": missing}
        found = {"missing": missing, "rows": data.response.size}
        found["stamp"] = stamp_rows(data.response, data.trials, data.weights)
        if structure.groupings:
            return found | {"cells": Cells.of(structure, data)}
        measures = () if gaussian else family.measures(data)
        moments = tuple(Moments.of(values, data.weights) for values in measures)
        return found | {"scatter": gaussian_statistics(data, 1.0), "moments": moments}

    found = parts.reduce(summarise, "Reading") or {}
    if "rows" not in found:
        raise PriorlyError(NO_ROWS)
    if gaussian:
        scatter = found.get("scatter")
        rows = rows_of_scatter(scatter) if scatter else found["cells"].rows(structure)
        fitted = fit_regression(
            structure, family, rows, settings._replace(random_state=rng), scatter
        )
        fitted = replace(fitted, data=fitted.data and fitted.data._replace(equivalent=True))
    else:
        parts = parts.map(lambda data, missing: None if data is None else (data,))
        fitted = _fit_generalised(
            structure, family, parts, settings, found["scatter"], found["moments"], rng
        )
    return Streamed(fitted, found["rows"], found["missing"], f"{found['stamp'] % 2**64:016x}")


def _fit_generalised(
    structure: Structure,
    family: Family,
    parts: Partitions,
    settings: Settings,
    scatter: Scatter,
    moments: tuple[Moments, ...],
    rng: np.random.Generator,
) -> Fitted:
    responses = Population(parts.map(lambda data: (family.measures(data)[0], data.shares)))
    scales = family.scale(moments, responses), Spread.of_scatter(structure, scatter)
    priors = resolve(settings.priors, structure, family, *scales, [])
    parameters = Parameters(structure, family, priors, *scales, [])
    seed, limits = int(rng.integers(2**63)), (settings.draws, settings.max_iter)
    goal = goal_of(parameters, settings.inference)
    with np.errstate(all="ignore"):
        answer = fit_by_passes(parameters, parts, scatter.count, goal, *limits, generator(seed))
    fitted = fitted_from(parameters, answer, settings, seed)
    if goal != "posterior" or not answer.diagnostics.ok or family.name == "ordinal":
        return fitted
    return replace(fitted, summary=GaussianSummary.of_draws(structure, answer.draws))
