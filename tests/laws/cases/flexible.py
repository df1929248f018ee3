import numpy as np

from priorly import kernels
from tests.laws.case import Case


def smooth(rng):
    X = rng.uniform(-2, 2, (60, 2))
    return X, np.sin(2 * X[:, 0]) + 0.3 * X[:, 1] + 0.3 * rng.normal(size=60)


def classes(rng):
    X, y = smooth(rng)
    return X, (y > 0).astype(int)


def two_outputs(rng):
    X, y = smooth(rng)
    return X, np.column_stack([y, 5 - 2 * np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=60)])


def few_effects(rng):
    X = rng.normal(size=(120, 8))
    return X, 2 + X[:, 1] - 0.8 * X[:, 4] + 0.7 * rng.normal(size=120)


def few_effects_on_classes(rng):
    X, y = few_effects(rng)
    return X, (y + rng.normal(size=120) > 2).astype(int)


def case(estimator, label, data, **arguments):
    measured = data not in (classes, few_effects_on_classes)

    def in_units(factor, X, y):
        return ((X / factor, y * factor), factor) if measured else ((X / factor, y), 1.0)

    return Case(
        estimator,
        label,
        data,
        arguments,
        predictive=None if data is two_outputs else lambda model, X, y: (model.predictive(X), y),
        in_units=in_units,
        rescaled=lambda X, y: y.size * measured,
        shifted=lambda offset, X, y: ((X + offset, y + offset * measured), offset * measured),
        capped={"max_iter": 1},
    )


COMPOSED = kernels.RBF(columns=[0]) + kernels.Linear()
CASES = [
    case("GaussianProcessRegressor", "averaged", smooth),
    case(
        "GaussianProcessRegressor",
        "inducing",
        smooth,
        kernel=COMPOSED,
        inducing=30,
        hyperparameters="mode",
    ),
    case("GaussianProcessRegressor", "outputs", two_outputs, hyperparameters="mode"),
    case("GaussianProcessClassifier", "binary", classes),
    case("SparseRegression", "effects", few_effects, keep=[0]),
    case("SparseRegression", "binary", few_effects_on_classes),
    case("SparseRegression", "ard", few_effects, prior="ard"),
    case("SparseRegression", "horseshoe", few_effects, prior="horseshoe"),
]
