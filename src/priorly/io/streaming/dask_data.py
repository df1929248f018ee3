"""From Dask's frames and arrays to partitions, and from a function of partitions to a Dask frame."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from priorly.errors import PriorlyError
from priorly.io.streaming.partitions import Partitions, is_lazy
from priorly.io.tables.containers import standard


def as_partitions(*arguments: Any) -> Partitions:
    """Dask frames, series and arrays, cut at the same rows. Single values go to every partition."""
    from dask.base import tokenize

    lead = next(value for value in arguments if is_lazy(value))
    frames = {at: value for at, value in enumerate(arguments) if hasattr(value, "map_partitions")}
    cut = dict(zip(frames, _cut_frames(list(frames.values())), strict=True)) if frames else {}
    columns = [cut.get(at) or _cut(value, lead) for at, value in enumerate(arguments)]
    _check_counts({len(column) for column in columns if isinstance(column, list)})
    first = arguments[0]
    meta = first.meta if isinstance(first, Partitions) else standard(getattr(first, "_meta", first))
    token = tokenize(*(x.token if isinstance(x, Partitions) else x for x in arguments))
    return Partitions(list(zip(*columns, strict=False)), meta, token)


def _check_counts(counts: set[int]) -> None:
    if len(counts) > 1:
        found = " and ".join(map(str, sorted(counts)))
        raise PriorlyError(f"the arguments have {found} partitions; cut them all at the same rows")


def _cut_frames(frames: list[Any]) -> list[list[Any]]:
    """Cut frames into partitions as one query, since Dask joins small files by how many of their
    columns a query reads.
    """
    first, *others = frames
    if not hasattr(first, "_meta"):
        raise PriorlyError(f"expected a Dask DataFrame or array, not {type(first).__name__}")
    if not others:
        return [list(first.to_delayed())]
    _check_counts({frame.npartitions for frame in frames})
    options = {"meta": first._meta, "enforce_metadata": False, "transform_divisions": False}
    pieces = first.map_partitions(_together, *others, **options).to_delayed()
    return [[piece[at] for piece in pieces] for at in range(len(frames))]


def _together(*tables: Any) -> tuple[Any, ...]:
    return tables


def _cut(value: Any, lead: Any) -> Any:
    if isinstance(value, Partitions):
        return [piece for (piece,) in value.pieces]
    if not is_lazy(value) and np.ndim(value) == 0:
        return itertools.repeat(value)
    if is_lazy(value) and not hasattr(value, "chunks"):
        raise PriorlyError(f"expected a Dask DataFrame or array, not {type(value).__name__}")
    import dask.array as da

    rows = getattr(lead, "chunks", [[np.nan]])[0]
    known = not np.isnan(sum(rows))
    if not is_lazy(value):
        if not known:
            raise PriorlyError("beside a lazy table, every argument with rows must be lazy too")
        value = da.from_array(np.asarray(value), -1)
    if value.ndim == 0:
        raise PriorlyError("a Dask array needs an axis of rows")
    chunks: dict[int, Any] = dict.fromkeys(range(1, value.ndim), -1)
    if known and not np.isnan(value.shape[0]):
        if value.shape[0] != sum(rows):
            raise PriorlyError(f"the arguments have {sum(rows):,} and {value.shape[0]:,} rows")
        chunks[0] = rows
    # Not optimised, so that arrays made from one source still share each of its chunks.
    return list(value.rechunk(chunks).to_delayed(optimize_graph=False).ravel())


def map_tables(function: Callable[[Any], Any], rows: Any, blank: Any) -> Any:
    """A lazy Dask table of what `function` makes of each partition that has rows."""
    if hasattr(rows, "chunks"):
        raise PriorlyError("this takes a Dask DataFrame; dask.dataframe.from_dask_array makes one")
    if not isinstance(rows, Partitions):
        return rows.map_partitions(lambda x: function(x) if len(x) else blank, meta=blank)
    import dask.dataframe as dd
    from dask import delayed

    filled = delayed(lambda found: blank if found is None else found)
    return dd.from_delayed(
        [filled(task) for task in rows.tasks(function)], blank, verify_meta=False
    )
