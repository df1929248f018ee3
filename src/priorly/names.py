"""The table of public names. Each imports its module when first used."""

from importlib import import_module
from typing import Any

ESTIMATORS = {
    "BlockModel": "models.graphs.estimator",
    "Conjugate": "models.conjugate.estimator",
    "DictionaryLearning": "models.dictionaries.estimator",
    "FactorAnalysis": "models.factors.estimators",
    "GaussianMixture": "models.mixtures.arrays",
    "LinearRegression": "models.regression.arrays",
    "LogisticRegression": "models.regression.arrays",
    "Mixture": "models.mixtures.tables",
    "PCA": "models.factors.estimators",
    "Model": "models.custom.estimator",
    "PoissonRegression": "models.regression.arrays",
    "Regression": "models.regression.estimator",
}
FUNCTIONS = {
    "compare": "decisions.comparison",
    "decide": "decisions.actions",
    "dutch_book": "decisions.coherence",
    "load": "io.saving",
    "read_table": "io.tables",
}
MODULES = ("distributions", "information")

PUBLIC = (*ESTIMATORS, *FUNCTIONS, *MODULES)


def resolve(name: str) -> Any:
    """The object behind a public name."""
    if name in MODULES:
        return import_module(f"priorly.{name}")
    return getattr(import_module(f"priorly.{(ESTIMATORS | FUNCTIONS)[name]}"), name)
