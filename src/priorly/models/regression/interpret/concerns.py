"""Where a regression does not suit its data. docs/understanding.md lists the checks."""

import functools

import numpy as np

from priorly import distributions as dist
from priorly.errors import listing
from priorly.inference.residuals import is_rare
from priorly.io.tables.columns import Labels, is_missing, select
from priorly.models.concerns import (
    LEAST_ROWS,
    Findings,
)
from priorly.models.regression.data import Data
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.formula.design import Design
from priorly.models.regression.formula.syntax import quoted
from priorly.models.regression.interpret.identification import Uninformed
from priorly.models.regression.interpret.kept_table import KeptTable
from priorly.models.regression.interpret.residual_checks import CheckedRows, SampledResiduals
from priorly.models.regression.priors import prior_keys
from priorly.numerics.threads import single_threaded_blas

# How far, in posterior SDs for each unit of the prior's log power, a posterior mean may move.
_MOST_SLOPE_SHIFT, _MOST_OTHER_SHIFT = 0.5, 2.0


def find_concerns(fitted: Fitted, rows: CheckedRows | None) -> Findings:
    """Without `rows`, only what the posterior alone can show."""
    findings = Findings([], [])
    if not fitted.diagnostics.ok:
        return findings
    with single_threaded_blas(), np.errstate(all="ignore"):
        # Under informative sampling, a model of the population need not suit the sample.
        usable = rows is not None and fitted.weight_kind != "sampling"
        if rows is not None and usable and rows.data.row_weights.sum() >= LEAST_ROWS:
            SampledResiduals(fitted, rows).check(findings)
        if fitted.errors is None:
            aliased = Uninformed(fitted).names
            findings.add("aliased columns", _aliasing_concern(aliased))
            findings.add("reliance on the priors", _prior_concern(fitted, aliased))
    return findings


def table_concerns(
    fitted: Fitted, design: Design, kept: KeptTable | None, data: Data | None
) -> Findings:
    """`find_concerns` for a fit to a table, whose `data` are those of the `kept` rows."""
    if not kept or data is None:
        return find_concerns(fitted, None)
    findings = find_concerns(fitted, CheckedRows.of_table(design, kept, data))
    if fitted.diagnostics.ok and kept.row_weights.size < len(kept.frame):
        findings.add("rows left out", _left_out_concern(design, kept))
    return findings


def _aliasing_concern(names: list[str]) -> str | None:
    if not names:
        return None
    if len(names) == 1:
        return (
            f"The data say next to nothing about {names[0]}, as for an empty cell, "
            "so its estimate is the prior's. Drop the term, or join levels."
        )
    return (
        f"The data cannot tell these apart (aliased columns): {listing(names)}. Their estimates are "
        "largely the prior's. Drop one of the terms, or join levels."
    )


def _prior_concern(fitted: Fitted, aliased: list[str]) -> str | None:
    """Power-scaling (Kallioinen, Paananen, Bürkner and Vehtari, 2024), by its derivative.

    Raising a parameter's prior to a power moves its mean by its covariance with the log prior.
    """
    draws, structure, shifts = fitted.draws, fitted.structure, {}
    intercepts = {own.coefficients.intercept_name: own.coefficients for own in structure.predictors}
    slopes = set(structure.slope_names)
    for name, key in prior_keys(structure, fitted.family).items():
        prior, values = fitted.priors[key], draws[name]
        if name in aliased or isinstance(prior, dist.PointMass | dist.LKJ) or name != key:
            continue
        if name in intercepts:
            origin = zip(
                intercepts[name].slope_names,
                intercepts[name].prior_origin(fitted.priors),
                strict=True,
            )
            values = values + sum(draws[slope] * at for slope, at in origin)
        elif name in fitted.family.auxiliaries and name not in fitted.family.in_response_units:
            # Data near a limiting family, such as the Poisson, rightly leave these to the prior.
            continue
        shift = np.cov(values, prior.log_prob(values))[0, 1] / values.std()
        if abs(shift) > (_MOST_SLOPE_SHIFT if name in slopes else _MOST_OTHER_SHIFT):
            shifts[name] = abs(shift)
    if not shifts:
        return None
    names = sorted(shifts, key=shifts.__getitem__, reverse=True)
    return (
        f"The estimate of {listing(names, 4)} hangs on its prior: the data bound it on one side, "
        f"or conflict with the prior. State one that you believe, as in priors={{{names[0]!r}: ...}}."
    )


def _left_out_concern(design: Design, kept: KeptTable) -> str | None:
    """Whether the rows that lack a predictor differ in their response from those that were fitted."""
    frame = kept.frame.rename(columns=str)
    gaps = {n: is_missing(x) for n, x in select(frame, design.predictor_columns).items()}
    responses = list(select(frame, design.response.columns()).values())
    incomplete = functools.reduce(np.logical_or, gaps.values(), np.zeros(len(frame), bool))
    incomplete[kept.rows] = False
    left_out = np.flatnonzero(incomplete & ~is_missing(responses[0]))
    if left_out.size < max(5, 0.02 * kept.rows.size):
        return None
    worst = max(gaps, key=lambda name: gaps[name][left_out].sum())
    name = quoted(worst)
    if isinstance(select(frame, [worst])[worst], Labels):
        filled = f'ifelse(is.na({name}), "missing", {name})'
    else:
        filled = f"is.na({name}) + ifelse(is.na({name}), 0, {name})"
    remedy = f"Most lack {worst}: drop that column, or keep them by writing it as {filled}."
    if left_out.size > kept.rows.size:
        share = left_out.size / (left_out.size + kept.rows.size)
        return f"{share:.0%} of the rows with a response were left out for missing values. {remedy}"
    if isinstance(values := responses[0], Labels):
        measures = {f"the share of {x}": values.codes == at for at, x in enumerate(values.levels)}
    else:
        measures = {f"the mean of {design.response.columns()[0]}": values}
    for subject, y in measures.items():
        out, used = (np.asarray(y[rows], np.float64) for rows in (left_out, kept.rows))
        gap, sd = out.mean() - used.mean(), np.append(out, used).std()
        error = max(sd, out.std()) * np.sqrt(1 / out.size + 1 / used.size)
        if abs(gap) > 0.2 * sd and is_rare(gap / error, len(measures)):
            return (
                f"The {left_out.size:,} rows left out for missing values differ from the rest: "
                f"{subject} is {out.mean():.3g} against {used.mean():.3g}. {remedy}"
            )
    return None
