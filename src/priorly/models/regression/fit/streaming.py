"""From a regression's partitions to its fitted state."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions.scatter import Scatter
from priorly.errors import NeedsMemoryError, PriorlyError
from priorly.io.streaming.partitions import Partitions
from priorly.models.base import stamp_rows
from priorly.models.population import Moments, Population
from priorly.models.regression.data import Data
from priorly.models.regression.families.base import Family
from priorly.models.regression.fit.equivalent_rows import Cells, rows_of_scatter
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.fit.fitting import (
    can_summarise,
    fit_regression,
    fitted_from,
    gaussian_statistics,
    goal_of,
)
from priorly.models.regression.fit.parameters import Parameters
from priorly.models.regression.fit.passes import fit_by_passes
from priorly.models.regression.fit.settings import Settings
from priorly.models.regression.formula.reading import NO_ROWS
from priorly.models.regression.priors import GaussianSummary, Scales, resolve_priors
from priorly.models.regression.structure import Structure
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas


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
    if family is None or family.conditionally_gaussian:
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
    """`parts` give `Data`, or None for no rows, and the number of rows left out for missing values."""
    check_streamable(family, bool(structure.random_terms), settings)
    gaussian, rng = family.conditionally_gaussian, parts.generator(settings.random_state)

    def summarise(data: Data | None, missing: int) -> dict[str, Any]:
        if data is None:
            return {"missing": missing}
        found: dict[str, Any] = {"missing": missing, "rows": data.response.size}
        found["stamp"] = stamp_rows(data.response, data.trials, data.weights)
        if structure.random_terms:
            return found | {"cells": Cells.of(structure, data)}
        measures = () if gaussian else family.measures(data)
        moments = tuple(Moments.of(values, data.weights) for values in measures)
        further = data.rows.designs[1:]
        found["further"] = tuple(
            Scatter.of(own.columns, own.offset, data.weights) for own in further
        )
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
        scatters = [found["scatter"], *found.get("further", ())]
        fitted = _fit_generalised(
            structure, family, parts, settings, scatters, found["moments"], rng
        )
    return Streamed(fitted, found["rows"], found["missing"], f"{found['stamp'] % 2**64:016x}")


def _fit_generalised(
    structure: Structure,
    family: Family,
    parts: Partitions,
    settings: Settings,
    scatters: list[Scatter],
    moments: tuple[Moments, ...],
    rng: np.random.Generator,
) -> Fitted:
    responses = Population(parts.map(lambda data: (family.measures(data)[0], data.row_weights)))
    scales = Scales.of_scatters(structure, family.scale(moments, responses), scatters)
    priors = resolve_priors(settings.priors, structure, family, scales)
    parameters = Parameters(structure, family, priors, scales)
    seed, limits = int(rng.integers(2**63)), (settings.draws, settings.max_iter)
    goal = goal_of(parameters, settings.inference)
    with np.errstate(all="ignore"):
        answer = fit_by_passes(parameters, parts, scatters[0].count, goal, *limits, generator(seed))
    fitted = fitted_from(structure, family, priors, answer, settings, seed)
    if can_summarise(parameters, answer):
        return replace(fitted, summary=GaussianSummary.of_draws(structure, answer.draws))
    return fitted
