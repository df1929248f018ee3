"""What commands share in opening their inputs."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from priorly.errors import PriorlyError

Encoding = Annotated[str | None, Parameter(help="If not UTF-8, UTF-16 or Windows-1252.")]


def load_model(path: Path, kind: str) -> Any:
    import priorly as pr

    model = pr.load(path)
    if type(model).__name__ != kind:
        raise PriorlyError(f"{path} holds a {type(model).__name__}, but this needs a {kind}")
    return model
