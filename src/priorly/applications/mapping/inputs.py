"""From a file or tables to a checked graph."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from priorly.applications.mapping.graph import Graph, Unplaceable
from priorly.errors import PriorlyError, listing
from priorly.io.formats.g2o import (
    INFORMATION,
    LARGEST,
    MEASURED,
    NOT_PROPER,
    GraphFile,
    improper,
    read_pose_graph,
    unpack_matrices,
)
from priorly.io.tables.columns import as_frame
from priorly.numerics.arrays import Integers, Matrix

COORDINATES = ["x", "y", "theta"]


def gather(edges: Any, start: Any, fixed: Iterable[int] | None) -> GraphFile:
    """What the arguments give takes the place of what a file says."""
    if isinstance(edges, str | os.PathLike):
        given = read_pose_graph(edges)
    elif isinstance(edges, GraphFile):
        given = edges
    else:
        given = GraphFile(as_frame(edges), pd.DataFrame(columns=COORDINATES), [])
    vertices = given.vertices if start is None else as_frame(start)
    vertices = vertices.set_index("id") if "id" in vertices else vertices
    return GraphFile(given.edges, vertices, given.fixed if fixed is None else list(fixed))


def _numbers(table: pd.DataFrame, names: list[str], what: str) -> Matrix:
    if absent := [name for name in names if name not in table]:
        raise PriorlyError(f"the table of {what} lacks the columns {listing(absent)}")
    try:
        return table[names].to_numpy(np.float64, copy=True, na_value=np.nan)
    except (TypeError, ValueError):
        raise PriorlyError(f"the columns {listing(names)} must hold numbers") from None


def ends_of(edges: pd.DataFrame) -> Integers:
    if edges.empty:
        raise PriorlyError("there are no measurements")
    ends = _numbers(edges, ["source", "target"], "edges")
    signed = all(edges[name].dtype.kind == "i" for name in ("source", "target"))
    if not ((ends == np.rint(ends)) & (signed | (abs(ends) < 2.0**63))).all():
        raise PriorlyError("source and target must be whole numbers")
    return edges[["source", "target"]].to_numpy(np.int64)


def _place(edges: pd.DataFrame, at: int) -> str:
    return f"{'line' if edges.index.name == 'line' else 'row'} {edges.index[at]}"


def located(error: Unplaceable, edges: pd.DataFrame) -> PriorlyError:
    """An error with the first line or row that mentions the vertex."""
    return PriorlyError(
        f"{_place(edges, int((ends_of(edges) == error.vertex).any(axis=1).argmax()))}: {error}"
    )


def find(ids: Integers, wanted: Any) -> Integers:
    places = pd.Index(ids).get_indexer(np.ravel(wanted))
    if (places < 0).any():
        raise PriorlyError(f"the graph has no vertex {np.ravel(wanted)[places < 0].tolist()[0]!r}")
    return places.reshape(np.shape(wanted)).astype(np.int64)


def build_graph(given: GraphFile, earlier: Graph | None) -> Graph:
    """The earlier graph's edges come first."""
    table = given.edges
    ends, measured = ends_of(table), _numbers(table, MEASURED, "edges")
    information = unpack_matrices(_numbers(table, INFORMATION, "edges"), measured[:, 2])
    sighting = np.isnan(measured[:, 2])
    measured[sighting, 2] = 0.0

    def refuse(bad: Any, cause: str) -> None:
        if bad.any():
            at = int(bad.argmax())
            raise PriorlyError(f"{_place(table, at)}: {cause.format(*ends[at])}")

    refuse(ends[:, 0] == ends[:, 1], "vertex {0} is measured from itself")
    refuse(~(abs(measured) <= LARGEST).all(axis=1), f"a measurement must be within ±{LARGEST:g}")
    refuse(improper(information), f"its information {NOT_PROPER}")
    poses, points = np.append(ends[:, 0], ends[~sighting, 1]), ends[sighting, 1]
    fixed = given.fixed
    if earlier is not None:
        refuse(np.isin(ends, earlier.ids[earlier.landmark])[:, 0], "{0} is a landmark, not a pose")
        refuse(np.isin(ends[:, 1], earlier.ids[earlier.landmark]) & ~sighting, "{1} is a landmark")
        poses = np.append(poses, earlier.ids[~earlier.landmark])
        points = np.append(points, earlier.ids[earlier.landmark])
        fixed = [*earlier.ids[earlier.fixed].tolist(), *fixed]
    refuse(sighting & np.isin(ends[:, 1], poses), "{1} is sighted as a landmark, but is a pose")
    ids = np.union1d(poses, points)
    held = np.zeros(ids.size, bool)
    held[find(ids, fixed or [poses.min()])] = True
    if earlier is not None:
        ends = np.vstack([earlier.ids[earlier.pairs], ends])
        measured = np.vstack([earlier.measured, measured])
        information = np.vstack([earlier.information, information])
    return Graph(ids, np.isin(ids, points), held, np.searchsorted(ids, ends), measured, information)


def starting_values(graph: Graph, vertices: pd.DataFrame) -> Matrix:
    """NaN for a node that has none."""
    values = np.full((graph.ids.size, 3), np.nan)
    given = _numbers(vertices, COORDINATES, "starting values")
    if (abs(given) > LARGEST).any():
        raise PriorlyError(f"a starting value must be within ±{LARGEST:g}")
    values[find(graph.ids, vertices.index)] = given
    values[graph.landmark, 2] = 0.0
    values[np.isnan(values).any(axis=1)] = np.nan
    return values
