"""The table of public names. Each imports its module when first used."""

from importlib import import_module
from typing import Any

ESTIMATORS = {
    "BayesianNetwork": "models.bayesian_network.estimator",
    "BlockModel": "models.block_model.estimator",
    "Conjugate": "models.conjugate.estimator",
    "DictionaryLearning": "models.dictionary_learning.estimator",
    "FactorAnalysis": "models.factor_analysis.estimators",
    "GaussianMixture": "models.mixture.arrays",
    "GaussianProcessClassifier": "models.gaussian_process.classifier",
    "GaussianProcessRegressor": "models.gaussian_process.regressor",
    "HiddenMarkovModel": "models.hidden_markov.estimator",
    "LinearRegression": "models.regression.arrays",
    "LogisticRegression": "models.regression.arrays",
    "Mixture": "models.mixture.tables",
    "Model": "models.custom.estimator",
    "NaiveBayes": "models.text.naive_bayes",
    "PCA": "models.factor_analysis.estimators",
    "PoissonRegression": "models.regression.arrays",
    "PoseGraph": "applications.mapping.estimator",
    "Recommender": "models.recommender.estimator",
    "Regression": "models.regression.estimator",
    "SparseRegression": "models.sparse_regression.estimator",
    "SpeechRecogniser": "applications.speech.estimator",
    "StateSpaceModel": "models.state_space.estimator",
    "TopicModel": "models.text.topics",
    "Translator": "applications.translation.estimator",
}
FUNCTIONS = {
    "calibrate": "models.custom.calibration",
    "checkpoint": "io.streaming.checkpoints",
    "compare": "decisions.comparison",
    "decide": "decisions.actions",
    "dutch_book": "decisions.coherence",
    "finemap": "applications.genetics.finemapping",
    "load": "io.saving.codec",
    "read_table": "io.tables.reader",
    "restore": "applications.images.restoration",
    "scan_table": "io.streaming.scanning",
    "suggest": "decisions.suggestions",
}
MODULES = ("distributions", "information", "kernels")

PUBLIC = (*ESTIMATORS, *FUNCTIONS, *MODULES)


def resolve(name: str) -> Any:
    """The object behind a public name."""
    if name in MODULES:
        return import_module(f"priorly.{name}")
    return getattr(import_module(f"priorly.{(ESTIMATORS | FUNCTIONS)[name]}"), name)
