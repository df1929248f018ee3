"""The evidence by bridge sampling, between posterior draws and a proposal whose density is known.

The estimator is Meng and Wong's (1996); its error is Frühwirth-Schnatter's (2004), which allows
for autocorrelation in the posterior draws.
"""

import math
from collections.abc import Callable

import numpy as np

from priorly.inference.mcmc.convergence import measure
from priorly.inference.results import Evidence
from priorly.numerics.arrays import Array, Integers, Vector

_WANTED_ERROR = 0.02
_FIRST_DRAWS = 256
# With fewer draws than this in the overlap of the two, the error's own estimate is unsound.
_LEAST_OVERLAP = 10


def bridge_evidence(
    at_posterior: Callable[[Integers], Vector],
    at_proposal: Callable[[int], Vector],
    n_draws: int,
    chains: int,
) -> Evidence:
    """Both functions give the log of the unnormalised posterior over the proposal's density: at
    the posterior draws with the given indices, and at so many new draws from the proposal.

    It uses only as many draws as a small error needs.
    """
    indices = np.arange(n_draws).reshape(chains, -1)
    known, proposed = np.full(n_draws, math.nan), np.empty(0)
    stride = 4 ** max(int(math.log(max(n_draws / _FIRST_DRAWS, 1), 4)), 0)
    while True:
        used = indices[:, ::stride]
        new = used[np.isnan(known[used])]
        known[new] = at_posterior(new)
        proposed = np.append(proposed, at_proposal(used.size * (1 + (stride == 1)) - proposed.size))
        log_value, error = _bridge(
            known[used], np.nan_to_num(proposed, nan=-math.inf, neginf=-math.inf)
        )
        if error < _WANTED_ERROR or stride == 1:
            return Evidence(log_value, error, "bridge sampling")
        stride //= 4


def _bridge(posterior: Array, proposal: Vector) -> tuple[float, float]:
    ess = min(measure(posterior[:, :, None]).bulk_ess[0] or posterior.size, posterior.size)
    log_odds = math.log(ess / proposal.size)

    def shares(log_value: float) -> tuple[Array, Vector]:
        """Each draw's probability of having come from the other side."""
        return (
            np.exp(-np.logaddexp(0.0, posterior - log_value + log_odds)),
            np.exp(-np.logaddexp(0.0, log_value - proposal - log_odds)),
        )

    low, high = min(proposal.max(), posterior.min()) - 50, max(proposal.max(), posterior.max()) + 50
    if not math.isfinite(low + high):
        return float(np.median(posterior)), math.inf
    for _ in range(60):
        log_value = (low + high) / 2
        from_posterior, from_proposal = shares(log_value)
        too_high = ess * from_posterior.mean() > from_proposal.sum()
        low, high = (low, log_value) if too_high else (log_value, high)
    if from_proposal.sum() < _LEAST_OVERLAP:
        # The truth lies between the two sides' mean log ratios, and nothing tighter is known.
        finite = proposal[np.isfinite(proposal)]
        return float(log_value), float(posterior.mean() - finite.mean()) / 4
    variance = from_posterior.var() / from_posterior.mean() ** 2 / ess
    variance += from_proposal.var() / from_proposal.mean() ** 2 / proposal.size
    return float(log_value), math.sqrt(variance)
