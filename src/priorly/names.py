"""The table of public names. Each imports its module when first used."""

from importlib import import_module
from typing import Any

ESTIMATORS = {
    "BayesianNetwork": "models.networks.estimator",
    "BlockModel": "models.graphs.estimator",
    "Conjugate": "models.conjugate.estimator",
    "DictionaryLearning": "models.dictionaries.estimator",
    "FactorAnalysis": "models.factors.estimators",
    "GaussianMixture": "models.mixtures.arrays",
    "GaussianProcessClassifier": "models.processes.classifier",
    "GaussianProcessRegressor": "models.processes.regressor",
    "HiddenMarkovModel": "models.markov.estimator",
    "LinearRegression": "models.regression.arrays",
    "LogisticRegression": "models.regression.arrays",
    "Mixture": "models.mixtures.tables",
    "Model": "models.custom.estimator",
    "NaiveBayes": "models.text.naive_bayes",
    "PCA": "models.factors.estimators",
    "PoissonRegression": "models.regression.arrays",
    "PoseGraph": "applications.mapping.estimator",
    "Recommender": "models.ratings.estimator",
    "Regression": "models.regression.estimator",
    "SparseRegression": "models.sparse.estimator",
    "SpeechRecogniser": "applications.speech.estimator",
    "StateSpaceModel": "models.state_space.estimator",
    "TopicModel": "models.text.topics",
    "Translator": "applications.translation.estimator",
}
FUNCTIONS = {
    "calibrate": "models.custom.calibration",
    "checkpoint": "io.checkpoints",
    "compare": "decisions.comparison",
    "decide": "decisions.actions",
    "dutch_book": "decisions.coherence",
    "finemap": "applications.genetics.finemapping",
    "load": "io.saving",
    "read_table": "io.tables",
    "restore": "applications.images.restoration",
    "scan_table": "io.scanning",
    "suggest": "decisions.suggestions",
}
MODULES = ("distributions", "information", "kernels")

PUBLIC = (*ESTIMATORS, *FUNCTIONS, *MODULES)


def resolve(name: str) -> Any:
    """The object behind a public name."""
    if name in MODULES:
        return import_module(f"priorly.{name}")
    return getattr(import_module(f"priorly.{(ESTIMATORS | FUNCTIONS)[name]}"), name)
