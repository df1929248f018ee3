"""What the weights of rows stand for: repeats, precisions, or inverse probabilities of sampling."""

from dataclasses import replace

import numpy as np

from priorly import distributions as dist
from priorly.errors import PriorlyError, unknown
from priorly.inference.results import Draws
from priorly.models.regression.data import Data
from priorly.models.regression.families.base import Family
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.fit.fitting import fit_regression
from priorly.models.regression.fit.settings import Settings
from priorly.models.regression.predict.predictions import DrawPredictions, draw_predictions
from priorly.models.regression.priors import prior_keys
from priorly.models.regression.structure import Structure
from priorly.numerics.arrays import Matrix, Vector
from priorly.numerics.random import generator
from priorly.numerics.threads import slices

WEIGHT_KINDS = {
    "frequency": "weights count repeated rows",
    "precision": "weights are precisions, and sigma is for a row of average weight",
    "sampling": "sampling weights, with sandwich intervals",
}
_STEP, _REPLICATES = 1e-3, 16
# The sandwich has the draws' covariance on both sides, which doubles its Monte Carlo error.
_SANDWICH_DRAWS = 8000


def check_weight_kind(kind: str | None, weights: Vector | None) -> None:
    if kind is not None and kind not in WEIGHT_KINDS:
        raise unknown("weight_kind", kind, WEIGHT_KINDS)
    if kind not in (None, "frequency") and weights is None:
        raise PriorlyError(f"weight_kind={kind!r} needs weights, and none were given")
    if kind is None and weights is not None and (odd := weights[weights % 1 != 0]).size:
        raise PriorlyError(
            f"a weight of {odd[0]:.4g} is no count of rows, so say what the weights stand for: "
            "weight_kind='sampling' for survey or inverse-probability weights, 'precision' for "
            "inverse variances, or 'frequency' (--weight-kind on the command line)"
        )


def fit_weighted(
    structure: Structure, family: Family, data: Data, settings: Settings, kind: str | None
) -> Fitted:
    """Precision and sampling weights are scaled to a mean of 1, so that each row counts once."""
    if kind is None or kind == "frequency":
        return fit_regression(structure, family, data, settings)
    if kind == "precision" and not family.conditionally_gaussian:
        raise PriorlyError(f"precision weights need the gaussian family, not {family.name}")
    if kind == "sampling" and structure.random_terms:
        raise PriorlyError("sampling weights cannot be combined with group terms")
    if settings.forgetting != 1:
        raise PriorlyError(f"forgetting cannot be combined with {kind} weights")
    data = data._replace(weights=data.row_weights / data.row_weights.mean())
    if kind == "sampling":
        settings.check()
        settings = settings._replace(draws=max(settings.draws, _SANDWICH_DRAWS))
    fitted = replace(fit_regression(structure, family, data, settings), weight_kind=kind)
    return _with_sandwich(fitted, data) if kind == "sampling" else fitted


def _with_sandwich(fitted: Fitted, data: Data) -> Fitted:
    """Give the weighted pseudo-posterior the sandwich covariance (Williams and Savitsky, 2021)."""
    fitted.require_posterior("weight_kind='sampling'")
    draws, family = fitted.draws, fitted.family
    keys = prior_keys(fitted.structure, family)
    free = [name for name in keys if not isinstance(fitted.priors[name], dist.PointMass)]
    positive = np.isin(free, family.auxiliaries)
    values = np.column_stack([draws[name] for name in free])
    values[:, positive] = np.log(values[:, positive])
    centre = values.mean(axis=0)
    scores, root = np.linalg.qr((values - centre) / np.sqrt(len(values)))

    def named(points: Matrix) -> Draws:
        points[:, positive] = np.exp(points[:, positive])
        arrays = {name: np.full(len(points), draws[name][0]) for name in keys}
        arrays |= zip(free, points.T.copy(), strict=True)
        return Draws(arrays | family.derived(arrays), draws.chains)

    # The rows' weighted gradients, in coordinates where the pseudo-posterior's covariance is I.
    nearby = draw_predictions(
        replace(fitted, posterior=named(centre + _STEP * np.vstack([root, -root])))
    )
    middle = _gradient_covariance(nearby, data, generator(fitted.seed))
    slopes = np.isin(free, fitted.structure.slope_names)
    priors = root[:, slopes] / [fitted.priors[name].std() for name in np.array(free)[slopes]]
    variances, axes = np.linalg.eigh(middle + priors @ priors.T)
    stretch = axes * np.sqrt(np.maximum(variances, 0.0)) @ axes.T
    posterior = named(centre + np.sqrt(len(values)) * scores @ stretch @ root)
    for name in free:
        low, high = fitted.priors[name].support
        if posterior[name].min() < low or posterior[name].max() > high:
            raise PriorlyError(f"sampling weights need an unbounded prior on {name}")
    method = f"{fitted.diagnostics.method}, adjusted for the sampling weights"
    diagnostics = replace(fitted.diagnostics, method=method)
    return replace(fitted, posterior=posterior, diagnostics=diagnostics, scatter=None, summary=None)


def _gradient_covariance(nearby: DrawPredictions, data: Data, rng: np.random.Generator) -> Matrix:
    """Of the weighted log-likelihood. `nearby` has a step up and a step down along each axis.

    A row of leverage h has a gradient that is too small by that share, which the model makes up.
    """
    size = nearby.n_draws // 2
    total, products = np.zeros(size), np.zeros((size, size))
    for rows in slices(data.response.size, 2**16 // size):
        part = data.take(rows)
        responses, weights = nearby.conditionals(part.rows, part.trials), part.row_weights[:, None]
        simulated = (responses.sample(random_state=rng)[:, 0] for _ in range(_REPLICATES))
        seen, *drawn = (
            np.subtract(*np.hsplit(responses.log_prob(y[:, None]), 2)) * weights / (2 * _STEP)
            for y in (part.response, *simulated)
        )
        leverages = np.minimum(
            np.square(drawn).sum(axis=2, keepdims=True).mean(axis=0) / weights, 1
        )
        products += seen.T @ seen + sum((leverages * own).T @ own for own in drawn) / _REPLICATES
        total += seen.sum(axis=0)
    return products - np.outer(total, total) / data.response.size
