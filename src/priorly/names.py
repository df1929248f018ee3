"""The table of public names. Each imports its module when first used."""

from importlib import import_module
from typing import Any

ESTIMATORS = {
    "LinearRegression": "models.regression.arrays",
    "LogisticRegression": "models.regression.arrays",
    "PoissonRegression": "models.regression.arrays",
    "Regression": "models.regression.estimator",
}
FUNCTIONS = {
    "load": "io.saving",
    "read_table": "io.tables",
}
MODULES = ("distributions",)

PUBLIC = (*ESTIMATORS, *FUNCTIONS, *MODULES)


def resolve(name: str) -> Any:
    """The object behind a public name."""
    if name in MODULES:
        return import_module(f"priorly.{name}")
    return getattr(import_module(f"priorly.{(ESTIMATORS | FUNCTIONS)[name]}"), name)
