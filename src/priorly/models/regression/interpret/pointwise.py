"""Each fitted row's log-likelihood, and a replicate of its response, under every posterior draw."""

import numpy as np

from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.predict.predictions import draw_predictions
from priorly.numerics.threads import slices
from priorly.report.export import ObservedDraws, exported_rows

_BLOCK_ENTRIES = 2**20


def observed_draws(fitted: Fitted, response: str) -> dict[str, ObservedDraws]:
    """By the name of the `response`. Empty for a point estimate, or a fit without its rows."""
    if fitted.errors is not None or fitted.data is None or fitted.data.equivalent:
        return {}
    if fitted.weight_kind != "frequency":
        return {}
    data, predictions = fitted.rows_for("to_arviz"), draw_predictions(fitted)
    rows = exported_rows(data.response.size, data.weights, predictions.n_draws)
    if rows is None:
        return {}
    rng = np.random.default_rng(fitted.seed)
    log_likelihood, replicates = np.empty((2, predictions.n_draws, rows.size))
    for block in slices(rows.size, _BLOCK_ENTRIES // predictions.n_draws + 1):
        part = data.take(rows[block])
        conditionals = predictions.conditionals(part.rows, part.trials)
        log_likelihood[:, block] = conditionals.log_prob(part.response[:, None]).T
        replicates[:, block] = conditionals.sample(random_state=rng).T
    kind = np.int64 if fitted.family.discrete else np.float64
    values = data.response[rows].astype(kind)
    return {response: ObservedDraws(values, log_likelihood, replicates.astype(kind, copy=False))}
