"""`priorly slam`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from priorly.cli.opening import Encoding, load_model
from priorly.cli.options import OUTPUTS, Outputs, Source
from priorly.cli.output import check_outputs

_SHOWN_ROWS = 16


def slam(
    graph: Source,
    /,
    *,
    resume: Path | None = None,
    trust_all: bool = False,
    encoding: Encoding = None,
    outputs: Outputs = OUTPUTS,
) -> int:
    """Make a map from a 2-D pose graph. --output gives poses and covariances, or a .g2o file.

    Args:
        graph: A g2o or Victoria Park file, or - for standard input.
        resume: A saved map, to which these measurements are added.
        trust_all: Believe every loop closure and sighting.
    """
    import priorly as pr
    from priorly.io.formats.g2o import read_pose_graph

    inputs = [graph] if resume is None else [graph, resume]
    files = {name: getattr(outputs, name) for name in ("save", "plot", "report", "output")}
    check_outputs(inputs, **files)
    as_graph = outputs.output if str(outputs.output).lower().endswith(".g2o") else None

    def work() -> Any:
        model = pr.PoseGraph() if resume is None else load_model(resume, "PoseGraph")
        model.set_params(robust=not trust_all).partial_fit(read_pose_graph(graph, encoding))
        if as_graph is not None:
            model.to_g2o(as_graph)
        return model

    rest = replace(outputs, output=None) if as_graph else outputs
    return rest.run(inputs, work, lambda model: model.vertices_.reset_index(), most=_SHOWN_ROWS)
