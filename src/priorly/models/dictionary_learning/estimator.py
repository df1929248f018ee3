"""`DictionaryLearning`."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.io.saving.schema import Record, SavedState, require
from priorly.models.codes import LinearCodes
from priorly.models.dictionary_learning.learning import (
    MOST_ATOMS,
    CodeMoments,
    Learner,
    LearnerState,
    blank,
    depth_for,
)
from priorly.models.dictionary_learning.pursuit import Codes, Dictionary, encode
from priorly.models.dictionary_learning.sampling import (
    MOST_ROWS,
    InclusionPosterior,
    sample_rates,
    squared_errors,
)
from priorly.models.lazy import in_memory
from priorly.models.sizing import column_names
from priorly.numerics.arrays import Matrix
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas, slices
from priorly.progress import Progress
from priorly.report.tables import describe, summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHUNK_ROWS = 4096


class DictionaryLearning(LinearCodes):
    """Each row as a few atoms from a shared dictionary, plus noise. NaN marks a missing value.

    The number of atoms, how often each is used and the noise are all learned. Rows are not centred.

    Args:
        n_components: The number of atoms, or `"auto"`.
        max_iter: A cap on the passes over the rows.
        random_state: The seed.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> atoms = rng.normal(size=(4, 10))
        >>> X = atoms[rng.integers(4, size=500)] * rng.normal(size=(500, 1))
        >>> fit = pr.DictionaryLearning(4, random_state=0).fit(X + rng.normal(0, 0.05, X.shape))
        >>> fit.components_.shape
        (4, 10)
    """

    _noun = "atom"
    dictionary_: Dictionary
    rates_: InclusionPosterior
    moments_: CodeMoments
    unit_: float
    seed_: int
    n_rows_: int

    def __init__(
        self, n_components: int | str = "auto", max_iter: int = 1000, random_state: Any = None
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.random_state = random_state

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "dictionary_": "",
                "moments_": "",
                "rates_": "",
                "unit_": "",
                "seed_": "",
                "n_iter_": "",
            },
            [
                Record(
                    "Dictionary",
                    Dictionary,
                    {"atoms": "k p", "inclusion": "k", "slab_variances": "k", "noise": ""},
                ),
                Record(
                    "CodeMoments",
                    CodeMoments,
                    {
                        "rows": "",
                        "cells": "",
                        "squares": "",
                        "counts": "k",
                        "second": "sets k k",
                        "cross": "k p",
                    },
                ),
                Record(
                    "InclusionPosterior",
                    InclusionPosterior,
                    {"means": "n", "sds": "n", "slab_variances": "k", "rows": ""},
                ),
            ],
        )

    @in_memory
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the atoms by EM, with births and deaths.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: Not used; scikit-learn passes it.

        Returns:
            The model itself, fitted.
        """
        X, state = self._validate_for_fit(X)
        known = X[~np.isnan(X)]
        unit = float(np.sqrt(known @ known / max(known.size, 1))) or 1.0
        return self._learn(
            X, blank(X.shape[1]), self.random_state, state | {"unit_": unit, "n_rows_": len(X)}
        )

    @in_memory
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from more rows, which may bring new atoms. Earlier rows keep their codes.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: Not used; scikit-learn passes it.

        Returns:
            The model itself, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        X = self._validate(X)
        state = {name: value for name, value in vars(self).items() if name.endswith("_")}
        start = LearnerState(self.dictionary_, self.moments_, self.moments_)
        return self._learn(X, start, self.seed_, state | {"n_rows_": self.n_rows_ + len(X)})

    def _learn(self, X: Matrix, start: LearnerState, seed: Any, state: dict[str, Any]) -> Self:
        wanted, rng = self._wanted(MOST_ATOMS), generator(seed)
        with single_threaded_blas(), Progress("Finding atoms") as progress:
            learner = Learner(X / state["unit_"], wanted, rng, progress)
            found = learner.run(start, self.max_iter)
        inclusion, first = found.state.dictionary.inclusion, not start.earlier.rows
        dictionary, moments, _ = found.state.keep(np.argsort(-inclusion * first, kind="stable"))
        state |= {"dictionary_": dictionary, "moments_": moments, "n_components_": inclusion.size}
        old = state.get("rates_")
        if old is None or old.slab_variances.size != inclusion.size or old.rows <= len(X):
            some = X[rng.permutation(len(X))[:MOST_ROWS]] / state["unit_"]
            with single_threaded_blas():
                weights = _codes(dictionary, some).dense(inclusion.size)
                state["rates_"] = sample_rates(dictionary, some, weights, rng)
        state |= {
            "size_probabilities_": learner.scores.probabilities(inclusion.size),
            "n_iter_": found.iterations,
        }
        verdict = learner.scores.judge(
            "EM on greedily chosen atoms", found.converged, inclusion.size
        )
        return self._accept(verdict, **state | {"seed_": int(rng.integers(2**63))})

    def check_state(self) -> None:
        atoms = self.dictionary_.atoms
        require(
            atoms.shape == self.moments_.cross.shape == (self.n_components_, self.n_features_in_),
            "its arrays disagree",
        )
        sizes = self.rates_.means.size - 1, self.rates_.slab_variances.size
        require(sizes == (len(atoms),) * 2, "its rates disagree with its atoms")

    @property
    def components_(self) -> Matrix:
        """The atoms, as rows of length 1, the most used first."""
        self._require_fit()
        return self.dictionary_.atoms

    @property
    def noise_variance_(self) -> float:
        self._require_fit()
        return float(self.rates_.means[-1] * self.unit_**2)

    def _codes(self, X: Matrix) -> Codes:
        return _codes(self.dictionary_, X / self.unit_)

    @in_memory
    def transform(self, X: Any) -> Matrix:
        """Each row's weight on each atom; most are zero.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            An array (n_rows, n_components).
        """
        X = self._validate(X)
        parts = [
            self._codes(X[rows]).dense(self.n_components_) for rows in slices(len(X), _CHUNK_ROWS)
        ]
        return self.unit_ * np.vstack(parts)

    @in_memory
    def predictive(self, X: Any) -> dist.Normal:
        """Each cell's distribution given its row's known cells, centred on the row's likeliest code.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        X = self._validate(X)
        atoms = np.vstack([self.components_, np.zeros(X.shape[1])])
        means, variances = np.empty((2, *X.shape))
        for rows in slices(len(X), _CHUNK_ROWS // 8):
            codes = self._codes(X[rows])
            own = atoms[codes.atoms]
            means[rows] = (codes.means[:, None, :] @ own)[:, 0]
            given = X[rows] / self.unit_, codes.dense(self.n_components_)
            sampled = squared_errors(self.components_, self.rates_, *given)
            # The sampler moves one atom at a time, which is slow where the chosen ones are alike.
            variances[rows] = np.maximum((codes.covariances @ own * own).sum(axis=1), sampled)
        sds = np.sqrt(self.unit_**2 * variances + self.noise_variance_)
        return dist.Normal(self.unit_ * means, sds)

    @property
    def posterior_(self) -> dict[str, Any]:
        """Given the atoms: the distribution of the noise variance, and of each atom's probability
        of use.
        """
        variance, (means, sds, *_) = self.noise_variance_, self.rates_
        shape, shares = 2 + (means[-1] / sds[-1]) ** 2, means[:-1]
        masses = np.maximum(shares * (1 - shares) / (sds[:-1] ** 2 + 1e-18) - 1, 1.0)
        inclusion = dist.Beta(masses * shares, masses * (1 - shares))
        return {
            "noise variance": dist.InverseGamma(shape, (shape - 1) * variance),
            "use": inclusion,
        }

    def summary(self) -> pd.DataFrame:
        """The noise variance, and the share of rows that use each atom."""
        figures = np.vstack([describe(distribution) for distribution in self.posterior_.values()])
        return summary_table(
            ["noise variance", *(f"use[{k}]" for k in range(self.n_components_))], figures
        )

    def plot(self) -> "Figure":
        """The atoms, and how often each is used."""
        from priorly.report.plots import INK, new_figure
        from priorly.report.structure import draw_table

        figure, (left, right) = new_figure(1, 2, (5.0, 4.2))
        draw_table(
            left, self.components_.T, column_names(vars(self)), range(self.n_components_), "Atoms"
        )
        right.bar(range(self.n_components_), 100 * self.rates_.means[:-1], color=INK)
        right.set_title("Rows that use each atom, %", fontsize=10)
        left.set_xlabel("atom")
        right.set_xlabel("atom")
        return figure


def _codes(dictionary: Dictionary, x: Matrix) -> Codes:
    missing = np.isnan(x)
    seen = (~missing).astype(np.float64) if missing.any() else None
    return encode(dictionary, np.nan_to_num(x), seen, depth_for(x.shape[1]))
