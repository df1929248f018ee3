"""Bayesian machine learning: full posteriors, checked automatically, fast."""

from typing import TYPE_CHECKING, Any

from priorly import names
from priorly.errors import CheckWarning as CheckWarning
from priorly.errors import PriorlyError as PriorlyError

if TYPE_CHECKING:
    from priorly import distributions as distributions
    from priorly import information as information
    from priorly import kernels as kernels
    from priorly.applications.genetics.finemapping import finemap as finemap
    from priorly.applications.images.restoration import restore as restore
    from priorly.applications.mapping.estimator import PoseGraph as PoseGraph
    from priorly.applications.speech.estimator import SpeechRecogniser as SpeechRecogniser
    from priorly.applications.translation.estimator import Translator as Translator
    from priorly.decisions.actions import decide as decide
    from priorly.decisions.coherence import dutch_book as dutch_book
    from priorly.decisions.comparison import compare as compare
    from priorly.decisions.suggestions import suggest as suggest
    from priorly.io.saving.codec import load as load
    from priorly.io.streaming.checkpoints import checkpoint as checkpoint
    from priorly.io.streaming.scanning import scan_table as scan_table
    from priorly.io.tables.reader import read_table as read_table
    from priorly.models.bayesian_network.estimator import BayesianNetwork as BayesianNetwork
    from priorly.models.block_model.estimator import BlockModel as BlockModel
    from priorly.models.conjugate.estimator import Conjugate as Conjugate
    from priorly.models.custom.calibration import calibrate as calibrate
    from priorly.models.custom.estimator import Model as Model
    from priorly.models.dictionary_learning.estimator import (
        DictionaryLearning as DictionaryLearning,
    )
    from priorly.models.factor_analysis.estimators import PCA as PCA
    from priorly.models.factor_analysis.estimators import FactorAnalysis as FactorAnalysis
    from priorly.models.gaussian_process.classifier import (
        GaussianProcessClassifier as GaussianProcessClassifier,
    )
    from priorly.models.gaussian_process.regressor import (
        GaussianProcessRegressor as GaussianProcessRegressor,
    )
    from priorly.models.hidden_markov.estimator import HiddenMarkovModel as HiddenMarkovModel
    from priorly.models.mixture.arrays import GaussianMixture as GaussianMixture
    from priorly.models.mixture.tables import Mixture as Mixture
    from priorly.models.recommender.estimator import Recommender as Recommender
    from priorly.models.regression.arrays import LinearRegression as LinearRegression
    from priorly.models.regression.arrays import LogisticRegression as LogisticRegression
    from priorly.models.regression.arrays import PoissonRegression as PoissonRegression
    from priorly.models.regression.estimator import Regression as Regression
    from priorly.models.sparse_regression.estimator import SparseRegression as SparseRegression
    from priorly.models.state_space.estimator import StateSpaceModel as StateSpaceModel
    from priorly.models.text.naive_bayes import NaiveBayes as NaiveBayes
    from priorly.models.text.topics import TopicModel as TopicModel

__version__ = "0.1.0"
__all__ = ["CheckWarning", "PriorlyError", *names.PUBLIC]


def __getattr__(name: str) -> Any:
    if name not in names.PUBLIC:
        raise AttributeError(f"module 'priorly' has no attribute {name!r}")
    value = globals()[name] = names.resolve(name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
