"""How an estimator joins the battery of laws.

Each file in `cases/` lists `CASES`. A public estimator on arrays that has none gets one made from
its scikit-learn tags; any other public estimator without a case fails the battery.
"""

import copy
import functools
import importlib
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import priorly as pr
from priorly.names import ESTIMATORS


@dataclass(frozen=True)
class Case:
    """`data(rng)` gives the positional arguments of `fit`, each with one entry for each row."""

    estimator: str
    label: str
    data: Callable
    arguments: dict = field(default_factory=dict)
    # Numbers with one row for each row of the data, from (model, *data).
    answer: Callable | None = None
    # The `predictive` for the data, and the responses that it scores, from (model, *data).
    predictive: Callable | None = None
    # From (factor, *data): the data in other units, and what that multiplies the answer by.
    in_units: Callable | None = None
    # From (*data): how many more of the modelled values `in_units` multiplies than it divides.
    rescaled: Callable = lambda *data: 0
    # From (offset, *data): the data measured from another origin, and what that adds to the answer.
    shifted: Callable | None = None
    # Whether the order of the rows means something.
    in_order: bool = False
    # Arguments under which the fit cannot converge.
    capped: dict | None = None
    # Laws that cannot apply, by test name without `test_`, each with the reason.
    exempt: dict = field(default_factory=dict)

    def __str__(self):
        return f"{self.estimator}-{self.label}"

    def make(self, **overrides):
        kind = getattr(pr, self.estimator)
        seed = {"random_state": 0} if "random_state" in inspect.signature(kind).parameters else {}
        return kind(**{**seed, **copy.deepcopy(self.arguments), **overrides})

    def sample(self):
        return self.data(np.random.default_rng(1))

    def ask(self, model, data):
        if self.answer is not None:
            return np.asarray(self.answer(model, *data), float)
        verb = next(v for v in ("predict_proba", "transform", "predict") if _works(model, v, data))
        return np.asarray(getattr(model, verb)(data[0]), float)

    @functools.cached_property
    def fitted(self):
        """One fit for the laws to share; none of them may change it."""
        return self.make().fit(*self.sample())


def _works(model, verb, data):
    try:
        return hasattr(model, verb) and getattr(model, verb)(data[0]) is not None
    except pr.PriorlyError:
        return False


def take(data, rows):
    def pick(part):
        if hasattr(part, "iloc"):
            return part.iloc[rows]
        return [part[row] for row in rows] if isinstance(part, list) else part[rows]

    return tuple(pick(part) for part in data)


def _array_case(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tags = getattr(pr, name)().__sklearn_tags__()

    def data(rng):
        X = rng.normal(size=(150, 3)) + np.repeat([[0, 0, 0], [2, 0, 1]], 75, axis=0)
        signal = X @ [0.5, -0.3, 0.0] + rng.normal(size=150)
        if tags.estimator_type == "classifier":
            return X, (signal > 0.5).astype(int)
        if tags.target_tags.positive_only:
            return X, rng.poisson(np.exp(0.3 * signal))
        return (X, signal) if tags.target_tags.required else (X,)

    supervised = tags.target_tags.required
    return Case(
        name,
        "arrays",
        data,
        predictive=(lambda model, X, y: (model.predictive(X), y)) if supervised else None,
        in_units=(lambda factor, X, y: ((X * factor, y), 1.0)) if supervised else None,
        shifted=(lambda offset, X, y: ((X + offset, y), 0.0)) if supervised else None,
        capped=None if name == "LinearRegression" else {"max_iter": 1},
    )


def takes_arrays(name):
    from priorly.models.sklearn_base import ArrayEstimator

    return issubclass(getattr(pr, name), ArrayEstimator)


@functools.cache
def all_cases():
    files = sorted(Path(__file__).with_name("cases").glob("*.py"))
    cases = [c for f in files for c in importlib.import_module(f"tests.laws.cases.{f.stem}").CASES]
    covered = {case.estimator for case in cases}
    return cases + [_array_case(n) for n in ESTIMATORS if n not in covered and takes_arrays(n)]


def first_of_its_estimator(case):
    return case is next(other for other in all_cases() if other.estimator == case.estimator)


def needs(condition):
    """Marks a law that applies only to the cases that meet a condition."""

    def mark(law):
        law.needs = condition
        return law

    return mark


def has(verb):
    return needs(lambda case: hasattr(getattr(pr, case.estimator), verb))
