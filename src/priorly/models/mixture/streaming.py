"""A mixture of rows in partitions: the search runs on a sample, and then every row refines it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from priorly.inference.optimise.ascent import ascend, judge_ascent
from priorly.io.streaming.partitions import Partitions, sampled_rows
from priorly.models.base import stamp_rows
from priorly.models.mixture.engine import Clusters, Rows, expect, update
from priorly.numerics.threads import single_threaded_blas

MOST_SAMPLED_ROWS = 100_000
_MOST_SAMPLED_ENTRIES = 10**7
_TOLERANCE = 0.01


def count_rows(rows: Rows) -> dict[str, int]:
    """What `search_streamed` needs of a first pass."""
    stamp = stamp_rows(rows.weights, *(part[:, 0] for part in rows.parts))
    return {"rows": rows.weights.size, "stamp": stamp}


@single_threaded_blas()
def search_streamed(
    parts: Partitions,
    counted: dict[str, int],
    width: int,
    search: Callable[[Rows, int], dict[str, Any]],
    max_iter: int,
    random_state: Any,
) -> dict[str, Any]:
    """The learned state. `parts` give `Rows`, and `search(rows, seed)` fits some of them."""
    seed = int(parts.generator(random_state).integers(2**63))
    most = min(MOST_SAMPLED_ROWS, _MOST_SAMPLED_ENTRIES // width)
    share = most / counted["rows"]

    def take(at: int, rows: Rows) -> list[Rows]:
        return [rows.take(sampled_rows(seed, at, rows.weights.size, share))]

    def start(taken: list[Rows]) -> dict[str, Any]:
        blocks = zip(*(rows.parts for rows in taken), strict=True)
        weights = np.concatenate([rows.weights for rows in taken])
        return search(Rows([np.vstack(own) for own in blocks], weights), seed) | {"shown_": None}

    def step(state: Clusters) -> tuple[Clusters, float]:
        found = parts.reduce(lambda rows: expect(state, rows), "Refining", state.totals.counts)
        following = update(state, *found)
        return following, following.bound

    state = parts.reduce(take, "Finding clusters", numbered=True, finish=start)
    state |= {"n_rows_": counted["rows"], "data_digest_": f"{counted['stamp'] % 2**64:032x}"}
    if share >= 1:
        return state
    found, first = ascend(step, state["clusters_"], _TOLERANCE, max_iter), state["diagnostics_"]
    verdict = judge_ascent(first.method, found.converged) if first.ok else first
    advice = f"The clusters were found in a sample of about {most:,} rows, and fitted to all."
    order = np.argsort(-found.state.totals.counts.round(6), kind="stable")
    return state | {
        "clusters_": found.state.keep(order),
        "variance_inflation_": state["variance_inflation_"][order],
        "n_iter_": found.iterations,
        "diagnostics_": replace(verdict, advice=verdict.advice or advice),
    }
