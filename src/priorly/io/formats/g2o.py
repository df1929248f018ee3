"""Two-dimensional pose graphs as text: g2o's format, and that of the Victoria Park data."""

import math
import re
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError
from priorly.io.formats.lines import read_lines
from priorly.numerics.arrays import Array, Matrix

MEASURED = ["dx", "dy", "dtheta"]
INFORMATION = ["I11", "I12", "I13", "I22", "I23", "I33"]
LARGEST = 1e12
"""For a coordinate. Information may reach its square, and fall to the square's reciprocal."""

# How many ids each kind of line has, and how many numbers after them.
_FIELDS = {
    "VERTEX_SE2": (1, 3),
    "VERTEX_XY": (1, 2),
    "EDGE_SE2": (2, 9),
    "EDGE_SE2_XY": (2, 5),
    "ODOMETRY": (2, 9),
    "LANDMARK": (2, 5),
}
_ID = re.compile(r"[+-]?[0-9]{1,19}")
_UPPER = np.triu_indices(3)


class GraphFile(NamedTuple):
    """`edges` is indexed by line, and `vertices` by id. A landmark's angles are NaN."""

    edges: pd.DataFrame
    vertices: pd.DataFrame
    fixed: list[int]


def read_pose_graph(source: Any, encoding: str | None = None) -> GraphFile:
    edges, inverted = {}, []
    vertices: dict[int, list[float]] = {}
    declared: dict[int, int] = {}
    fixed: dict[int, int] = {}
    for number, line in enumerate(read_lines(source, encoding), 1):
        if not (fields := line.partition("#")[0].split()):
            continue
        try:
            tag, ids, values = _parse(fields)
            if tag == "FIX":
                fixed |= dict.fromkeys(ids, number)
            elif len(ids) == 2:
                edges[number] = ids, values if len(values) == 9 else _widen(*values)
                inverted.append(tag in ("ODOMETRY", "LANDMARK"))
            elif ids[0] in vertices:
                raise PriorlyError(f"vertex {ids[0]} is already on line {declared[ids[0]]}")
            else:
                vertices[ids[0]], declared[ids[0]] = [*values, np.nan][:3], number
        except PriorlyError as error:
            raise PriorlyError(f"line {number} of {source}: {error}") from None
    if not edges:
        raise PriorlyError(f"{source} has no measurements: no EDGE_SE2 or ODOMETRY line")
    lines, (ends, numbers) = np.array(list(edges)), map(np.array, zip(*edges.values(), strict=True))
    for at in np.flatnonzero(improper(matrices := unpack_matrices(numbers[:, 3:], numbers[:, 2]))):
        kind = "covariance" if inverted[at] else "information"
        raise PriorlyError(f"line {lines[at]} of {source}: its {kind} {NOT_PROPER}")
    numbers[inverted, 3:] = np.linalg.inv(matrices[inverted])[:, *_UPPER]
    table = pd.DataFrame(numbers, pd.Index(lines, name="line"), MEASURED + INFORMATION)
    table.insert(0, "source", ends[:, 0])
    table.insert(1, "target", ends[:, 1])
    known = set(ends.ravel().tolist())
    for name, number in (declared | fixed).items():
        if name not in known:
            raise PriorlyError(
                f"line {number} of {source}: no measurement mentions vertex {name}, so the graph "
                "is disconnected; is the file cut short?"
            )
    points = set(ends[np.isnan(numbers[:, 2]), 1].tolist())
    for name, number in declared.items():
        if (name in points) != math.isnan(vertices[name][2]):
            kind = "landmark" if name in points else "pose"
            raise PriorlyError(
                f"line {number} of {source}: by its edges, vertex {name} is a {kind}"
            )
    places = np.reshape(list(vertices.values()), (-1, 3))
    index = pd.Index(list(vertices), np.int64, name="id")
    return GraphFile(table, pd.DataFrame(places, index, ["x", "y", "theta"]), list(fixed))


def _parse(fields: list[str]) -> tuple[str, list[int], list[float]]:
    tag, rest = fields[0].upper(), fields[1:]
    if tag != "FIX" and tag not in _FIELDS:
        solid = "only 2-D graphs are read; " * any(x in tag for x in ("SE3", "XYZ", "EDGE3"))
        raise PriorlyError(
            f"unknown record {fields[0][:30]!r}; {solid}the records are {', '.join(_FIELDS)} and FIX"
        )
    n_ids, n_values = _FIELDS.get(tag, (max(len(rest), 1), 0))
    if len(rest) != n_ids + n_values:
        raise PriorlyError(f"{tag} needs {n_ids + n_values} values, but there are {len(rest)}")
    for text in rest[:n_ids]:
        if not _ID.fullmatch(text) or abs(int(text)) >= 2**63:
            raise PriorlyError(f"{text[:30]!r} is not an id: a whole number below 2**63")
    values = [_number(text, LARGEST if at < 3 - (n_values == 5) else LARGEST**2)
              for at, text in enumerate(rest[n_ids:])]  # fmt: skip
    return tag, [int(text) for text in rest[:n_ids]], values


def _number(text: str, largest: float) -> float:
    try:
        value = float(text)
    except ValueError:
        hint = "; the decimal mark must be a point" * ("," in text)
        raise PriorlyError(f"{text[:30]!r} is not a number{hint}") from None
    if not abs(value) <= largest:
        raise PriorlyError(f"{text[:30]!r} is not a finite number within ±{largest:g}")
    return value


def _widen(dx: float, dy: float, xx: float, xy: float, yy: float) -> list[float]:
    return [dx, dy, np.nan, xx, xy, 0.0, yy, 0.0, 1.0]


def unpack_matrices(upper: Matrix, angles: Array) -> Array:
    """From the six upper entries of each. Where the angle is NaN, its part is the identity's."""
    matrices = upper[:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]]
    matrices[np.isnan(angles), 2] = matrices[np.isnan(angles), :, 2] = 0.0, 0.0, 1.0
    return matrices


NOT_PROPER = (
    f"matrix must be positive definite, with a diagonal from {LARGEST**-2:g} to {LARGEST**2:g}"
)


def improper(matrices: Array) -> Array:
    """Which of the matrices are not safely positive definite."""
    diagonal = matrices.diagonal(0, 1, 2)
    with np.errstate(all="ignore"):
        shape = matrices / np.sqrt(diagonal[:, :, None] * diagonal[:, None, :])
    a, b, c = shape[:, 0, 1], shape[:, 0, 2], shape[:, 1, 2]
    good = ((diagonal >= LARGEST**-2) & (diagonal <= LARGEST**2)).all(axis=1)
    with np.errstate(all="ignore"):
        return ~(good & (abs(a) < 1) & (1 + 2 * a * b * c - a * a - b * b - c * c > 1e-14))


def write_pose_graph(graph: GraphFile, file: IO[bytes]) -> None:
    """Write a graph in g2o's format, with every digit."""
    lines: list[tuple[Any, ...]] = []
    for name, x, y, theta in graph.vertices[["x", "y", "theta"]].itertuples(name=None):
        point = np.isnan(theta)
        lines.append(("VERTEX_XY", name, x, y) if point else ("VERTEX_SE2", name, x, y, theta))
    lines += [("FIX", name) for name in graph.fixed]
    columns = ["source", "target", *MEASURED, *INFORMATION]
    for row in graph.edges[columns].itertuples(index=False, name=None):
        seen = ("EDGE_SE2_XY", *row[:4], *row[5:7], row[8])
        lines.append(seen if np.isnan(row[4]) else ("EDGE_SE2", *row))
    file.write("".join(" ".join(map(str, line)) + "\n" for line in lines).encode())
