"""Opening a saved model for a command that works with one kind."""

from pathlib import Path
from typing import Any

from priorly.errors import PriorlyError


def load_model(path: Path, kind: str) -> Any:
    import priorly as pr

    model = pr.load(path)
    if type(model).__name__ != kind:
        raise PriorlyError(f"{path} holds a {type(model).__name__}, but this needs a {kind}")
    return model
