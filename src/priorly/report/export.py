"""A fit in ArviZ's form."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from priorly.errors import require
from priorly.inference.results import Diagnostics, Draws
from priorly.numerics.arrays import Array, Integers, Vector
from priorly.progress import notice

MOST_ENTRIES = 10**8
_AXES = ("chain", "draw")
_FIGURES = ("method", "ess", "rhat", "pareto_k", "divergences")


class ObservedDraws(NamedTuple):
    """Observed values; and for each posterior draw, their log-likelihoods and a replicate of them.

    The last two have the draws on their first axis.
    """

    values: Array
    log_likelihood: Array
    replicates: Array


def exported_rows(n_rows: int, weights: Vector | None, n_draws: int) -> Integers | None:
    """Each row as often as it was seen, as ArviZ has no weights; or None, with a notice of why."""
    counts = np.ones(n_rows) if weights is None else weights
    if (counts % 1).any():
        cause = "ArviZ cannot weigh rows, and these weights are not whole numbers"
    elif counts.sum() * n_draws > MOST_ENTRIES:
        cause = f"the rows under each draw would be over {MOST_ENTRIES:,} numbers"
    else:
        return np.repeat(np.arange(n_rows), counts.astype(np.int64))
    notice(f"only the parameters are exported: {cause}; loo() needs no export")
    return None


def to_arviz(
    draws: Draws,
    diagnostics: Diagnostics,
    observed: Mapping[str, ObservedDraws] | None = None,
    log_density: Vector | None = None,
) -> Any:
    """`log_density` is the unnormalised log posterior of each draw."""
    arviz = require("arviz", "arviz")
    is_tree, observed = not arviz.__version__.startswith("0."), observed or {}
    names = _variable_names([*draws, *observed], is_tree)

    def by_chain(arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {
            names.get(name, name): values.reshape(draws.chains, -1, *values.shape[1:])
            for name, values in arrays.items()
        }

    statistics = {} if log_density is None else {"lp": log_density}
    # The samplers count their divergences, and do not keep where they were.
    if diagnostics.divergences == 0:
        statistics["diverging"] = np.zeros(len(next(iter(draws.values()))), bool)
    groups: dict[str, Any] = {
        "posterior": by_chain({name: values.copy() for name, values in draws.items()}),
        "observed_data": {names[name]: own.values for name, own in observed.items()},
        "log_likelihood": by_chain({name: own.log_likelihood for name, own in observed.items()}),
        "posterior_predictive": by_chain({name: own.replicates for name, own in observed.items()}),
        "sample_stats": {name: own.reshape(draws.chains, -1) for name, own in statistics.items()},
    }
    groups = {name: group for name, group in groups.items() if group}
    levels = {name: _unused(f"{names[name]} level", names.values()) for name in draws.labels}
    axes = {
        "dims": {names[name]: [axis] for name, axis in levels.items()},
        "coords": {axis: draws.labels[name] for name, axis in levels.items()},
    }
    found = arviz.from_dict(groups, **axes) if is_tree else arviz.from_dict(**groups, **axes)
    figures = {name: getattr(diagnostics, name) for name in _FIGURES}
    found.posterior.attrs.update({name: x for name, x in figures.items() if x is not None})
    return found


def _variable_names(names: list[str], is_tree: bool) -> dict[str, str]:
    """Each name as xarray allows it: not that of an axis, and in a tree with no slash."""
    allowed = {name: name.replace("/", "\N{DIVISION SLASH}") if is_tree else name for name in names}
    return {
        name: _unused(own, [*names, *_AXES]) if own in _AXES else own
        for name, own in allowed.items()
    }


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
