"""`StateSpaceModel`."""

import itertools
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.mixtures import Averaged
from priorly.errors import PriorlyError
from priorly.inference.results import Draws, Evidence
from priorly.io.saving.schema import Record, SavedState, require
from priorly.models.base import Estimator, check_count, digest_rows
from priorly.models.lazy import in_memory
from priorly.models.state_space.calendar import MOST_STEPS, Calendar
from priorly.models.state_space.components import Components
from priorly.models.state_space.kalman import System
from priorly.models.state_space.learning import Problem, laplace_evidence
from priorly.numerics.arrays import Matrix, Vector, floats
from priorly.numerics.random import generator
from priorly.progress import Progress
from priorly.report.tables import summarise_draws

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORECAST_DRAWS, _SMOOTHED_DRAWS, _SPARSEST = 400, 50, 20


class StateSpaceModel(Estimator):
    """A series as the sum of parts that drift. `fit(y, X)` takes regressors in `X`.

    `y` is an array, or a Series indexed by dates or whole numbers. Missing values are integrated out.

    Args:
        level: Whether the level wanders.
        trend: Whether there is a slope, which also wanders; `"auto"` asks the evidence.
        seasons: Their lengths in steps; `"auto"` tries those that the dates suggest.
        autoregression: The order of a stationary autoregressive part.
        max_iter: A cap on the draws of the variances.
        random_state: The seed.

    Examples:
        >>> y = 10 + np.random.default_rng(0).normal(0, 0.5, 60)
        >>> pr.StateSpaceModel(random_state=0).fit(y).forecast(2)["mean"].round().tolist()
        [10.0, 10.0]
    """

    system = staticmethod(System.checked)
    structure_: Components
    calendar_: Calendar
    y_: Vector
    X_: Matrix
    centres_: Vector
    units_: Vector
    parameter_draws_: Matrix
    posterior_: Draws
    evidence_: Evidence
    n_rows_: int
    seed_: int

    def __init__(
        self,
        level: bool = True,
        trend: bool | str = "auto",
        seasons: Any = "auto",
        autoregression: int = 0,
        max_iter: int = 20_000,
        random_state: Any = None,
    ) -> None:
        self.level = level
        self.trend = trend
        self.seasons = seasons
        self.autoregression = autoregression
        self.max_iter = max_iter
        self.random_state = random_state

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "structure_": "",
                "calendar_": "",
                "parameter_draws_": "",
                "posterior_": "",
                "evidence_": "",
                "y_": "n",
                "X_": "n k",
                "centres_": "c",
                "units_": "c",
                "seed_": "",
                "n_rows_": "",
                "data_digest_": "",
            },
            [
                Record(
                    "Components",
                    Components,
                    {
                        "level": "",
                        "trend": "",
                        "seasons": "",
                        "order": "",
                        "regressors": "",
                        "step": "",
                    },
                ),
                Record(
                    "Calendar",
                    Calendar,
                    {"unit": "", "first": "", "stride": "", "day": "", "zone": ""},
                ),
            ],
            rows="the whole series",
        )

    @in_memory
    def fit(self, y: Any, X: Any = None) -> Self:
        """Learn the variances by importance sampling, with the states integrated out by the Kalman
        filter.

        Args:
            y: The series: an array, or a Series indexed by dates or whole numbers.
            X: The regressors, with a row for each step.

        Returns:
            The model itself, fitted.
        """
        series = _series(y)
        calendar, names = Calendar.of(series.index), _regressors(X, len(series)).columns
        values, known = _on_grid(series, _regressors(X, len(series)), calendar.places(series.index))
        seen = np.column_stack([values, known])[~np.isnan(values)]
        if len(seen) < 4:
            raise PriorlyError(f"a series needs at least 4 known values, not {len(seen)}")
        centres, units = seen.mean(axis=0), seen.std(axis=0)
        if not units[0] > 1e-13 * abs(centres[0]):
            raise PriorlyError("the series never changes, so it says nothing of its variances")
        units = np.where(units > 1e-13 * abs(centres), units, 1.0)
        step = float(np.sqrt(np.mean(np.diff(seen[:, 0] / units[0]) ** 2)))
        order = check_count(self.autoregression, "autoregression", 0, 12)
        choices = [
            Components(bool(self.level), trend, seasons, order, list(names), step)
            for trend, seasons in itertools.product(*self._choices(calendar, values.size))
        ]
        state = {"calendar_": calendar, "centres_": centres, "units_": units}
        return self._learn(choices, values, known, generator(self.random_state), state)

    def _choices(self, calendar: Calendar, count: int) -> tuple[list[bool], list[list[float]]]:
        if self.trend not in (True, False, "auto"):
            raise PriorlyError(f"trend must be True, False or 'auto', not {self.trend!r}")
        trends = [False, True] if self.trend == "auto" else [bool(self.trend)]
        if isinstance(self.seasons, str) and self.seasons == "auto":
            periods = [period for period in calendar.seasons if 2 * period <= count]
            sets = (itertools.combinations(periods, size) for size in range(len(periods) + 1))
            return trends, [list(own) for own in itertools.chain(*sets)]
        given = np.ravel([] if self.seasons is None else self.seasons)
        if given.dtype.kind not in "fiu" or not ((given >= 2) & (given < math.inf)).all():
            raise PriorlyError(f"seasons must be 'auto' or lengths from 2 up, not {self.seasons!r}")
        return trends, [np.unique(given).astype(float).tolist()]

    @in_memory
    def partial_fit(self, y: Any, X: Any = None) -> Self:
        """Take later steps. The parts and priors stay, and the variances are learned from all steps.

        Values without dates follow straight on.

        Args:
            y: The series: an array, or a Series indexed by dates or whole numbers.
            X: The regressors, with a row for each step.

        Returns:
            The model itself, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(y, X)
        series = _series(y)
        places = np.arange(len(series))
        if isinstance(y, pd.Series) and not series.index.equals(pd.RangeIndex(len(series))):
            places = self.calendar_.places(series.index) - self.y_.size
        if places.min() < 0:
            raise PriorlyError(f"{series.index[places.argmin()]} is not after the last step")
        values, known = _on_grid(
            series, _regressors(X, len(series), self.structure_.regressors), places
        )
        state = {name: getattr(self, name) for name in ("calendar_", "centres_", "units_")}
        both = np.append(self.y_, values), np.vstack([self.X_, known])
        return self._learn([self.structure_], *both, generator(self.seed_), state)

    def _learn(
        self, choices: list[Components], y: Vector, X: Matrix, rng: np.random.Generator, state: Any
    ) -> Self:
        most, units = check_count(self.max_iter, "max_iter", 50), state["units_"]
        scaled = _standardised(y, X, state["centres_"], units)
        with Progress("Learning variances") as progress:
            problems = [Problem(parts, *scaled, progress) for parts in choices]
            modes = [(problem, problem.mode()) for problem in problems]
            problem, mode = max(modes, key=lambda pair: laplace_evidence(pair[1]))
            points, verdict, evidence = problem.sample(mode, most, rng)
        parts, count = problem.parts, int((~np.isnan(y)).sum())
        sds = zip(parts.scales, units[0] * parts.sds(points).T, strict=True)
        draws = {f"sd({name})": values for name, values in sds}
        if parts.order:
            lags = np.array([parts.autoregression(point)[0] for point in points])
            draws |= {f"ar{lag}": values for lag, values in enumerate(lags.T, 1)}
        if size := len(parts.regressors):
            design, slopes = parts.design(scaled[1]), []
            for point in points:
                found = parts.system(point, design).filter(scaled[0])
                moments = found.mean[-1, -size:], found.cov[-1, -size:, -size:]
                slopes.append(rng.multivariate_normal(*moments, check_valid="ignore"))
            draws |= zip(parts.regressors, (units[0] * np.array(slopes) / units[1:]).T, strict=True)
        advice = "" if verdict.ok else "Too few draws count: raise max_iter, or use fewer parts."
        return self._accept(
            replace(verdict, advice=advice),
            **state,
            structure_=parts,
            y_=y,
            X_=X,
            parameter_draws_=points[:_FORECAST_DRAWS],
            posterior_=Draws(draws),
            evidence_=replace(evidence, log_value=evidence.log_value - count * math.log(units[0])),
            n_rows_=count,
            data_digest_=digest_rows(y),
            seed_=int(rng.integers(2**63)),
        )

    @in_memory
    def predictive(self, steps: int = 1, X: Any = None) -> Any:
        """The distribution of each of the next steps. `X` has the regressors for them.

        Args:
            steps: How many steps ahead.
            X: The regressors, with a row for each step.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        self._require_fit()
        count, parts = check_count(steps, "steps", 1, 10_000), self.structure_
        future = _regressors(X, count, parts.regressors).to_numpy(float)
        if np.isnan(future).any():
            raise PriorlyError("a regressor is missing in a step to forecast")
        both = np.append(self.y_, np.full(count, np.nan)), np.vstack([self.X_, future])
        y, known = _standardised(*both, self.centres_, self.units_)
        design, moments = parts.design(known), np.empty((2, count, len(self.parameter_draws_)))
        for at, point in enumerate(self.parameter_draws_):
            found = parts.system(point, design).predict(y)
            moments[:, :, at] = found.predicted[-count:, 0], found.variance[-count:, 0]
        centre, unit = self.centres_[0], self.units_[0]
        return Averaged(dist.Normal(centre + unit * moments[0], unit * np.sqrt(moments[1])))

    def forecast(self, steps: int = 1, X: Any = None, mass: float = 0.9) -> pd.DataFrame:
        """The `mean`, `sd`, `low` and `high` of each of the next steps, by time.

        Args:
            steps: How many steps ahead.
            X: The regressors, with a row for each step.
            mass: The probability that the central interval holds.
        """
        distribution = self.predictive(steps, X)
        low, high = distribution.interval(mass)
        times = self.calendar_.times(self.y_.size, self.y_.size + steps)
        return pd.DataFrame(
            {"mean": distribution.mean(), "sd": distribution.std(), "low": low, "high": high}, times
        )

    def components(self) -> pd.DataFrame:
        """The smoothed mean of each part at each step, their sum as `signal`, and its `sd`."""
        self._require_fit()
        y, known = _standardised(self.y_, self.X_, self.centres_, self.units_)
        design, points = self.structure_.design(known), self.parameter_draws_[:_SMOOTHED_DRAWS]
        terms, squares, z = np.zeros((y.size, design.shape[2])), np.zeros(y.size), design[:, 0]
        for point in points:
            found = self.structure_.system(point, design).smooth(y)
            terms += found.mean * z / len(points)
            variance = np.einsum("...i,...ij,...j->...", z, found.cov, z)
            squares += (variance + (found.mean * z).sum(axis=1) ** 2) / len(points)
        owners = self.structure_.owners
        names = [name for name in dict.fromkeys(owners.tolist()) if name != "trend"]
        columns = {name: terms[:, owners == name].sum(axis=1) for name in names}
        columns["signal"] = terms.sum(axis=1)
        columns["sd"] = np.sqrt(np.maximum(squares - columns["signal"] ** 2, 0))
        table = self.units_[0] * pd.DataFrame(columns, self.calendar_.times(0, y.size))
        table[["level", "signal"]] += self.centres_[0]
        return table

    def summary(self) -> pd.DataFrame:
        """The SD of each part's steps, then any coefficients."""
        self._require_fit()
        return summarise_draws(self.posterior_, list(self.posterior_))

    def has_discrete_response(self) -> bool | None:
        return False

    def evidence(self) -> Evidence:
        """The log evidence given the parts and the priors' scales.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        self._require_fit()
        return self.evidence_

    def to_arviz(self) -> Any:
        """The draws, as ArviZ holds them."""
        from priorly.report.export import to_arviz

        return to_arviz(self.named_draws(), self.diagnostics_)

    def plot(self, steps: int | None = None, X: Any = None) -> "Figure":
        """A fan chart. With regressors it goes past the data only if `X` is given.

        Args:
            steps: How many steps ahead.
            X: The regressors, with a row for each step.

        Returns:
            A Matplotlib figure.
        """
        from priorly.report.sequences import plot_fan

        signal, n = self.components()["signal"], self.y_.size
        if self.structure_.regressors and X is None:
            return plot_fan(signal, self.y_)
        steps = steps or (min(n // 5 + 1, 100) if X is None else len(X))
        shown = slice(-max(8 * steps, 200), None)
        future = self.calendar_.times(n, n + steps), self.predictive(steps, X)
        return plot_fan(signal.iloc[shown], self.y_[shown], *future)

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        found = self.forecast(len(frame), frame if self.structure_.regressors else None, mass)
        return {name: found[name].to_numpy() for name in ("mean", "low", "high")}

    def check_state(self) -> None:
        parts = self.structure_
        require(
            0 <= parts.order <= 12 and self.parameter_draws_.shape[1:] == parts.start.shape,
            "bad points",
        )
        require(len(parts.regressors) == self.X_.shape[1] == self.units_.size - 1, "bad regressors")

    def heading(self) -> list[str]:
        missing = self.y_.size - self.n_rows_
        names = ", ".join([*self.structure_.scales, *self.structure_.regressors])
        return [self._call(), f"{self.y_.size:,} steps, {missing:,} missing; {names}"]


def _series(y: Any) -> pd.Series:
    try:
        series = (y if isinstance(y, pd.Series) else pd.Series(np.asarray(y))).astype(float)
    except (TypeError, ValueError):
        raise PriorlyError("y must be one column of numbers") from None
    if series.empty or np.isinf(series).any():
        raise PriorlyError("y must have values, and none that is infinite")
    return series


def _regressors(X: Any, count: int, names: list[str] | None = None) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(np.empty((count, 0)) if X is None else X)
        frame = frame.rename(columns=lambda name: name if isinstance(name, str) else f"x{name}")
        frame = (frame if names is None or (X is not None and not names) else frame[names]).astype(
            float
        )
    except KeyError:
        raise PriorlyError(f"X must have the regressors {names}") from None
    except (TypeError, ValueError):
        raise PriorlyError("X must be a table of numbers") from None
    if names == [] and frame.shape[1]:
        raise PriorlyError("the model was fitted without regressors")
    if len(frame) != count or frame.shape[1] > 50 or np.isinf(frame.to_numpy()).any():
        raise PriorlyError(f"X needs {count:,} rows of finite numbers, in up to 50 columns")
    return frame


def _on_grid(series: pd.Series, X: pd.DataFrame, places: Any) -> tuple[Vector, Matrix]:
    count = int(places.max()) + 1
    if count > min(_SPARSEST * len(series) + 1000, MOST_STEPS):
        raise PriorlyError(
            f"an even grid for these times has {count:,} steps: round them, or check for a stray one"
        )
    if (X.isna().any(axis=1).to_numpy() & series.notna().to_numpy()).any():
        raise PriorlyError("a regressor is missing in a step whose value is known")
    y, known = np.full(count, np.nan), np.full((count, X.shape[1]), np.nan)
    y[places], known[places] = series, X
    return y, known


def _standardised(y: Vector, X: Matrix, centres: Vector, units: Vector) -> tuple[Vector, Matrix]:
    return floats((y - centres[0]) / units[0]), np.nan_to_num((X - centres[1:]) / units[1:])
