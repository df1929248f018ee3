"""What the regressor and the classifier share: arguments, priors, summaries and saving."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.errors import PriorlyError, unknown
from priorly.inference.results import Diagnostics, Draws, Evidence
from priorly.io.saving.schema import SavedState, require
from priorly.models.base import check_count
from priorly.models.gaussian_process import kernels, process
from priorly.models.gaussian_process.covariance import Covariance
from priorly.models.gaussian_process.kernels import Parameter, Survey
from priorly.models.gaussian_process.learning import Hyperprior
from priorly.models.gaussian_process.likelihoods import BinaryLabels, Measurements
from priorly.models.gaussian_process.process import Process, Settings
from priorly.models.gaussian_process.records import RECORDS
from priorly.models.gaussian_process.warping import default_kernel
from priorly.models.sklearn_base import ArrayEstimator
from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.random import generator
from priorly.report import export
from priorly.report.tables import summarise_draws

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_JITTER = 1e-9
_HYPERPARAMETERS = ("auto", "average", "mode")


def standardise(values: Matrix, weights: Vector) -> tuple[Vector, Vector]:
    """Each column's mean and SD. A constant column's scale is its size, or else 1."""
    centres = values[0] + np.average(values - values[0], axis=0, weights=weights)
    scales = np.sqrt(np.average((values - centres) ** 2, axis=0, weights=weights))
    return centres, np.where(scales > 0, scales, np.where(centres != 0, np.abs(centres), 1.0))


def merge(rows: Matrix, weights: Vector) -> tuple[Matrix, Array, Vector]:
    """The distinct rows in sorted order, the place of each row among them, and their weights."""
    distinct, owners = np.unique(rows + 0.0, axis=0, return_inverse=True)
    return distinct, owners.ravel(), floats(np.bincount(owners.ravel(), weights))


class GaussianProcess(ArrayEstimator):
    """Subclasses turn responses into `Measurements` or `BinaryLabels`, and posteriors into
    predictions.
    """

    processes_: list[Process]
    posterior_: Draws
    centres_: Vector
    scales_: Vector
    n_rows_: int
    _most_inducing: int
    _exact_points: int

    def __init__(
        self,
        kernel: kernels.Kernel | None = None,
        priors: Mapping[str, Any] | None = None,
        fit_intercept: bool = True,
        inducing: int | str | None = "auto",
        hyperparameters: str = "auto",
        max_iter: int = 100,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.priors = priors
        self.fit_intercept = fit_intercept
        self.inducing = inducing
        self.hyperparameters = hyperparameters
        self.max_iter = max_iter
        self.random_state = random_state

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "processes_": "",
                "posterior_": "",
                "centres_": "d",
                "scales_": "d",
                "jitter_": "",
                "point_indices_": "n",
                "weights_": "n",
                "n_iter_": "",
                "n_rows_": "",
                "data_digest_": "",
            },
            RECORDS,
            rows="the training rows",
        )

    def _settings(self, count: int) -> Settings:
        if self.hyperparameters not in _HYPERPARAMETERS:
            raise unknown("hyperparameters", self.hyperparameters, _HYPERPARAMETERS)
        inducing = None
        if self.inducing == "auto":
            inducing = self._most_inducing if count > self._exact_points else None
        elif self.inducing is not None:
            inducing = check_count(self.inducing, "inducing", most=process.MOST_POINTS)
        elif count > process.MOST_POINTS:
            raise PriorlyError(
                f"an exact fit takes at most {process.MOST_POINTS:,} distinct rows, not {count:,}; "
                "use inducing='auto'"
            )
        if self.hyperparameters == "average" and count > 2000:
            raise PriorlyError(f"hyperparameters='average' takes up to 2,000 rows, not {count:,}")
        average = self.hyperparameters == "average" or (
            self.hyperparameters == "auto" and count <= process.FEW_POINTS
        )
        return Settings(inducing, average, check_count(self.max_iter, "max_iter"))

    def _learn(
        self,
        data: Measurements | BinaryLabels,
        survey: Survey,
        outputs: Sequence[str],
        units: Vector,
    ) -> tuple[Process, Diagnostics, int, dict[str, Array]]:
        """A process for outputs with the SDs `units`, and its hyperparameters' draws as reported."""
        settings, noisy = self._settings(len(data.points)), isinstance(data, Measurements)
        kernel = default_kernel(survey) if self.kernel is None else self.kernel
        level = float(bool(self.fit_intercept))
        covariance, own = Covariance.bind(kernel, survey, len(outputs), level, _JITTER)
        terms = covariance.amplitude_names()
        amplitude = Parameter("", 1.0) if noisy else Parameter("", 2.0, 1.0)
        parameters = [amplitude._replace(name=name) for name in terms] + own
        for row, column in list(zip(*np.tril_indices(len(outputs)), strict=True))[1:]:
            parameters.append(Parameter("", 0.7 if row == column else 1.0, 1.0))
        sigmas = [f"sigma[{name}]" for name in outputs] if len(outputs) > 1 else ["sigma"] * noisy
        parameters += [Parameter(name, 0.3) for name in sigmas]
        shifts = np.zeros(len(parameters))
        shifts[: len(terms)] = math.log(units[0])
        shifts[covariance.size :] = np.log(units)[: len(sigmas)]
        prior = _prior(parameters, shifts, self.priors)
        # Half of the variance starts as noise, so that no start gains by chasing it.
        start = np.zeros(len(parameters))
        if noisy and not self.priors:
            start[: len(terms)] = 0.5 * math.log(0.5 / len(terms))
            start[covariance.size :] = math.log(0.7 / 0.3)
        rough = np.array([parameter.rough for parameter in parameters])
        beginning = start[prior.free], rough[prior.free]
        # Noise that is fixed is taken at its word, if the factorisation allows.
        jitters = [0.0] * (noisy and not prior.free[covariance.size :].any()) + [_JITTER, 1e-6]
        for jitter in jitters:
            covariance = dataclasses.replace(covariance, jitter=jitter)
            rng = generator(self.random_state)
            try:
                found = process.learn(
                    covariance, prior, data, beginning, survey.scales, settings, rng
                )
            except np.linalg.LinAlgError:
                continue
            if found[1].ok or jitter:
                return *found, _reported(found[0], shifts, outputs, units)
        raise PriorlyError(f"the kernel {kernel!r} gives no valid covariance for these rows")

    def _accept_processes(self, fits: Sequence[Any], prefixes: Sequence[str], **state: Any) -> Self:
        processes, verdicts, steps, draws = zip(*fits, strict=True)
        named = {
            prefix + name: values
            for prefix, some in zip(prefixes, draws, strict=True)
            for name, values in some.items()
        }
        count = min(map(len, named.values()))
        posterior = Draws({name: values[:count] for name, values in named.items()})
        return self._accept(
            min(verdicts, key=lambda verdict: (verdict.ok, not verdict.advice)),
            processes_=list(processes),
            posterior_=posterior,
            n_iter_=max(*steps, 1),
            jitter_=max(one.covariance.jitter for one in processes),
            **state,
        )

    def _names(self, state: Mapping[str, Any]) -> list[str]:
        usual = [f"x{at}" for at in range(state["n_features_in_"])]
        return list(state.get("feature_names_in_", usual))

    def _points(self, X: Any, outputs: int = 1) -> Matrix:
        """One point for each row and output, with a row's outputs side by side."""
        return self._centred(self._validate(X, dtype=np.float64), outputs)

    def _centred(self, inputs: Matrix, outputs: int = 1) -> Matrix:
        repeated = np.repeat(inputs - self.centres_, outputs, axis=0)
        return np.column_stack([repeated, np.tile(np.arange(outputs), len(inputs))])

    def summary(self) -> pd.DataFrame:
        """One row for each hyperparameter, in the units of the data."""
        self._require_fit()
        return summarise_draws(self.posterior_, self.posterior_)

    def to_arviz(self) -> Any:
        """The draws of the hyperparameters, as ArviZ holds them."""
        return export.to_arviz(self.named_draws(), self.diagnostics_)

    def _evidence(self, one: Process, shift: float = 0.0) -> Evidence:
        value, error = one.evidence()
        method = self.diagnostics_.method.partition(", hyper")[0]
        sampled = ", importance sampling of the hyperparameters" * bool(one.mode.size)
        return Evidence(value + shift, error, method + sampled)

    def _curves(self, inputs: Matrix) -> dict[str, tuple[Vector, Vector, Vector]]:
        """For `plot`: the mean and the 90% limits of each curve at some rows."""
        raise NotImplementedError

    def _observed(self) -> list[tuple[Matrix, Vector]]:
        """For `plot`: the inputs and heights of the data behind each curve."""
        raise NotImplementedError

    def plot(self) -> "Figure":
        """The function along each column that moves it most, with the others at their medians."""
        from priorly.report.curves import plot_slices

        self._require_fit()
        return plot_slices(self._curves, self._observed(), self._names(vars(self)))

    def check_state(self) -> None:
        width = self.n_features_in_ + 1
        for one in self.processes_:
            shapes = [one.data.points.shape, *(found.basis.shape for found in one.components)]
            require(one.components and all(d == width for _, d in shapes), "its points disagree")
            sizes = {one.prior.centres.size, *(found.theta.size for found in one.components)}
            require(len(sizes) == 1 and sizes.pop() >= one.covariance.size, "its sizes disagree")

    def update_from_table(self, frame: Any, weights: str | None) -> None:
        raise PriorlyError("a Gaussian process cannot be updated: fit it again to all the rows")

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"jitter": self.processes_[0].covariance.jitter}

    def heading(self) -> list[str]:
        covariance = self.processes_[0].covariance
        return [
            self._call(),
            f"{self.n_rows_:,} rows, {self.n_features_in_:,} columns; kernel {covariance.kernel!r}"
            f"; jitter {covariance.jitter:g} of the variance",
        ]


def _prior(parameters: list[Parameter], shifts: Vector, given: Any) -> Hyperprior:
    """`shifts` turn each entry of theta into the log of the parameter as reported."""
    names = [parameter.name for parameter in parameters]
    centres = np.log([parameter.guess for parameter in parameters])
    log_sds = np.array([parameter.spread for parameter in parameters], float)
    if given is not None and not isinstance(given, Mapping):
        raise PriorlyError(f"priors must map names to distributions, not be {given!r}")
    # A name without its brackets covers every entry, and a full name then overrides it.
    given = given or {}
    for key in sorted(given, key=lambda key: "[" in str(key)):
        covered = [at for at, n in enumerate(names) if n and key in (n, n.partition("[")[0])]
        if not covered:
            raise unknown("hyperparameter", key, filter(None, names))
        given_prior = given[key]
        point = (
            isinstance(given_prior, dist.PointMass)
            and given_prior.shape == ()
            and given_prior.mean() > 0
        )
        if not point and not (isinstance(given_prior, dist.LogNormal) and given_prior.shape == ()):
            raise PriorlyError(
                f"the prior of {key} must be a LogNormal or a positive PointMass, not {given_prior!r}"
            )
        centre, spread = (
            (math.log(given_prior.mean()), 0.0) if point else given_prior.parameters.values()
        )
        centres[covered], log_sds[covered] = centre - shifts[covered], spread
    return Hyperprior(names, centres, log_sds)


def _reported(
    one: Process, shifts: Vector, outputs: Sequence[str], units: Vector
) -> dict[str, Any]:
    values = np.exp(one.thetas + shifts).T
    draws = {name: row for name, row in zip(one.prior.names, values, strict=True) if name}
    if len(outputs) > 1:
        roots = np.array([one.covariance.mixing(theta) for theta in one.thetas])
        sizes = np.linalg.norm(roots, axis=2)
        for row in range(1, len(outputs)):
            draws[f"scale[{outputs[row]}/{outputs[0]}]"] = sizes[:, row] * units[row] / units[0]
            for column in range(row):
                shared = np.vecdot(roots[:, row], roots[:, column])
                name = f"cor({outputs[column]},{outputs[row]})"
                draws[name] = shared / (sizes[:, row] * sizes[:, column])
    return draws
