"""What is read off a conjugate posterior: named marginals, and leave-one-out scores."""

from typing import Any

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.base import Scalar
from priorly.distributions.families import Family, Statistics
from priorly.distributions.mixtures import Averaged
from priorly.errors import PriorlyError
from priorly.models.conjugate.batch import Rows
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.threads import slices
from priorly.report.export import ObservedDraws
from priorly.report.tables import describe, summary_table


def check_possible(family: Family, prior: Any, data: Statistics) -> None:
    if isinstance(prior, dist.PointMass | dist.Mixture):
        if np.any(family.log_evidence(prior, data) == -np.inf):
            raise PriorlyError(f"these data have probability zero under the prior {prior!r}")
    elif prior.shape:
        raise PriorlyError(
            f"the prior must be one distribution, not an array {prior.shape} of them"
        )


class _Blended(Averaged):
    """Draws of a prior can be so vague as to have no mean, or to pile up at a limit."""

    def var(self) -> Any:
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(super().var(), nan=np.inf, posinf=np.inf)

    def _quantile(self, q: Array) -> Array:
        low, high = self.components.support
        return np.clip(super()._quantile(q), np.min(low), np.max(high))


def average(distributions: list[Any]) -> Any:
    """The equal mixture of like distributions, side by side if they are of single numbers."""
    first = distributions[0]
    if not isinstance(first, Scalar) or first.event_shape:
        return dist.Mixture(distributions)
    stacks: dict[str, Any] = {
        name: np.stack(
            [
                np.broadcast_to(distribution.parameters[name], first.shape)
                for distribution in distributions
            ],
            -1,
        )
        for name in first.parameters
    }
    return _Blended(type(first)(**stacks))


def marginals(family: Family, belief: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    """The distribution of each named part of the parameter, led by the groups' `shape`.

    A list stands for equally likely beliefs.
    """
    if isinstance(belief, list):
        found = [family.marginals(one) for one in belief]
        return {name: average([one[name] for one in found]) for name in found[0]}
    if isinstance(belief, dist.PointMass):
        parts = family.named(belief.value).items()
        return {name: dist.PointMass(np.broadcast_to(v, shape + np.shape(v))) for name, v in parts}
    if not isinstance(belief, dist.Mixture):
        return family.marginals(belief)
    each = [marginals(family, part, shape) for part in belief.components]
    mixed = {}
    for name, first in each[0].items():
        padding = (None,) * (len(first.shape) - len(shape)) if shape else ()
        weights = belief.weights[(..., *padding, slice(None))]
        mixed[name] = dist.Mixture([found[name] for found in each], weights)
    return mixed


def summarise(
    family: Family, posterior: Any, data: Statistics, groups: Any, categories: Any
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The summary table, and the distributions of its rows."""
    leading = [] if groups is None else [groups.tolist()]
    parts = marginals(family, posterior, np.shape(data.count))
    names = []
    for name, part in parts.items():
        axes = list(leading)
        if len(part.shape) > len(leading):
            axes.append(list(range(part.shape[-1])) if categories is None else categories.tolist())
        texts = [str(label) for label in axes[0]] if axes else []
        texts = [f"{a},{b}" for a in texts for b in axes[1]] if len(axes) > 1 else texts
        names += [f"{name}[{text}]" for text in texts] or [name]
    table = summary_table(names, np.vstack([describe(part) for part in parts.values()]))
    if type(family).estimate is not Family.estimate:
        with np.errstate(divide="ignore", invalid="ignore"):
            estimates = family.named(np.asarray(family.estimate(data))).values()
        table["mle"] = np.concatenate([np.ravel(value) for value in estimates])
    return table, parts


def leave_one_out(family: Family, prior: Any, data: Statistics, rows: Rows) -> Vector:
    """Each row's predictive score, after taking one copy of it back out of the statistics."""
    scores = np.empty(len(rows.x))
    each = data if rows.groups is not None else data[None]
    width = np.size(each.total[0] if each.scatter is None else each.scatter[0])
    for block in slices(scores.size, 2**17 // width):
        part = rows.take(block)
        count, x = len(part.x), part.x.astype(np.float64)
        removed = None if part.weights is None else np.minimum(part.weights, 1.0)
        own = family.statistics(x, removed, np.arange(count), count, part.size)
        whole = each[np.zeros(count, np.intp) if part.groups is None else part.groups]
        rest = whole + own * -1.0
        # Rounding must not leave a group of one row with a trace of it.
        rest = rest * (rest.count > 1e-12 * whole.count).astype(float)
        if rest.scatter is not None and rest.scatter.ndim == 1:
            rest = Statistics(rest.count, rest.total, np.maximum(rest.scatter, 0.0), rest.log_base)
        size = x.sum(axis=1) if family.vector else 1.0 if part.size is None else part.size
        scores[block] = family.predictive(family.posterior(prior, rest), size).log_prob(x)
    return scores


def observed_draws(
    family: Family, values: Array, rows: Rows, rng: np.random.Generator
) -> ObservedDraws:
    """The rows under each draw of the parameter, whose `values` have the draws on their first axis."""
    by_row = (
        values[:, rows.groups]
        if rows.groups is not None
        else values[:, None].repeat(len(rows.x), 1)
    )
    x = rows.x.astype(np.float64)
    size = x.sum(axis=1) if family.vector else 1.0 if rows.size is None else rows.size
    conditionals = family.model(by_row, size)
    return ObservedDraws(rows.x, conditionals.log_prob(x), conditionals.sample(random_state=rng))
