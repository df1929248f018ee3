"""Draws in ArviZ's form."""

from typing import Any

from priorly.errors import require
from priorly.inference.results import Draws


def to_arviz(draws: Draws) -> Any:
    arviz = require("arviz", "arviz")
    posterior = {
        name: values.reshape(draws.chains, -1, *values.shape[1:]).copy()
        for name, values in draws.items()
    }
    axes = {
        "dims": {name: [f"{name} level"] for name in draws.labels},
        "coords": {f"{name} level": labels for name, labels in draws.labels.items()},
    }
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(posterior=posterior, **axes)
    return arviz.from_dict({"posterior": posterior}, **axes)
