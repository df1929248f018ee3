"""`GaussianProcessRegressor`."""

import functools
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from priorly import distributions as dist
from priorly.decisions.beliefs import ResponseMoments
from priorly.distributions.mixtures import Averaged
from priorly.distributions.predictive import Predictive
from priorly.errors import PriorlyError
from priorly.inference.approximate.importance import leave_out
from priorly.inference.residuals import Residuals
from priorly.inference.results import Evidence, Loo
from priorly.io.saving.schema import SavedState
from priorly.models.base import check_count, check_weights, digest_rows
from priorly.models.concerns import LEAST_ROWS, Findings, measurement_findings
from priorly.models.gaussian_process.base import GaussianProcess, merge, standardise
from priorly.models.gaussian_process.covariance import outputs_of
from priorly.models.gaussian_process.kernels import Survey
from priorly.models.gaussian_process.likelihoods import Measurements
from priorly.models.gaussian_process.process import EXACT_POINTS, Process
from priorly.models.lazy import in_memory
from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.random import generator

MOST_OUTPUTS = 12


class _Joint(Averaged):
    """Mixtures for a table of rows and outputs, whose draws keep what they share."""

    def __init__(self, components: dist.Normal, draw: Any) -> None:
        super().__init__(components)
        self._draw = draw

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self._draw(rng, size[0] if len(size) > 2 else 1).reshape(size)


class GaussianProcessRegressor(RegressorMixin, GaussianProcess):
    """A smooth function of the columns, plus Gaussian noise. Columns may be in any units.

    A `y` with several columns is fitted as related outputs, and may have missing values (NaN).

    Args:
        kernel: From `priorly.kernels`; by default Matern 5/2 with a length scale for each column,
            and axes that may bend towards a log scale for skewed columns.
        priors: A `LogNormal`, or a `PointMass` to fix it, by a hyperparameter's name in `summary`.
        fit_intercept: Whether the function varies about an unknown level, or about zero.
        inducing: The most inducing points, or None for an exact fit. `"auto"` is exact up to 5,000
            distinct rows, and beyond takes as many points as the kernel needs, up to 3,000.
        hyperparameters: `"average"` over them, or use their `"mode"`. `"auto"` averages up to 200
            distinct rows.
        max_iter: A cap on the steps of the search for the hyperparameters.
        random_state: The seed.

    Attributes:
        posterior_: Draws of the hyperparameters.
        jitter_: The share of the variance that was added to the noise, against rounding.

    Examples:
        >>> x = np.linspace(0, 6, 40)
        >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.02, 40)
        >>> pr.GaussianProcessRegressor(random_state=0).fit(x[:, None], y).predict([[1.57]]).round(1)
        array([1.])
    """

    _most_inducing, _exact_points = 3000, EXACT_POINTS
    levels_: Vector
    units_: Vector
    outputs_: list[str]
    point_indices_: Array
    responses_: Vector
    weights_: Vector
    tabular_: bool

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {"levels_": "t", "units_": "t", "outputs_": "t", "responses_": "n", "tabular_": ""}
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @in_memory
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the hyperparameters from the evidence, and condition the process on the rows.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: The response of each row.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, fitted.
        """
        labels = getattr(y, "columns", None)
        rules = {"dtype": np.float64}
        missing = {"ensure_2d": False, "ensure_all_finite": "allow-nan"}
        (X, y), state = self._validate_for_fit(X, y, validate_separately=(rules, rules | missing))
        if len(y) != len(X):
            raise PriorlyError(f"X has {len(X)} rows, but y has {len(y)}")
        table, given = y.reshape(len(y), -1), check_weights(sample_weight, len(y))
        if table.shape[1] == 1 and np.isnan(table).any():
            raise PriorlyError("Input y contains NaN. Gaps are allowed only among several outputs.")
        check_count(table.shape[1], "the number of outputs", most=MOST_OUTPUTS)
        names = (
            [f"y{at}" for at in range(table.shape[1])] if labels is None else [*map(str, labels)]
        )
        weights = np.ones(len(y)) if given is None else given
        rows, outputs = np.nonzero(~np.isnan(table) & (weights > 0)[:, None])
        for at in set(range(len(names))).difference(outputs):
            raise PriorlyError(f"the output {names[at]!r} has no values")
        values, weights = table[rows, outputs], weights[rows]
        # Merged first, so that weights and repeated rows give the same bits.
        pairs, places, shares = merge(np.column_stack([X[rows], outputs, values]), weights)
        points, owners, counts = merge(pairs[:, :-1], shares)
        centres, scales = standardise(points[:, :-1], counts)
        points[:, :-1] -= centres
        own = [pairs[:, -2] == at for at in range(len(names))]
        levels, units = np.hstack([standardise(pairs[k, -1:], shares[k]) for k in own])
        if not self.fit_intercept:
            levels, units = np.zeros(len(names)), np.hypot(levels, units)
        which = outputs_of(pairs[:, :-1])
        scores = (pairs[:, -1] - levels[which]) / units[which]
        means = np.bincount(owners, shares * scores) / counts
        varied = np.bincount(owners) > 1
        scatter = floats(np.bincount(owners, shares * (scores - means[owners]) ** 2) * varied)
        data = Measurements(points, means, counts, scatter, np.maximum(counts - 1, 1) * varied)
        fit = self._learn(data, Survey(self._names(state), scales, points, means), names, units)
        state |= {"centres_": centres, "scales_": scales, "levels_": levels, "units_": units}
        state |= {
            "point_indices_": owners[places],
            "responses_": scores[places],
            "weights_": weights,
        }
        state |= {"outputs_": names, "tabular_": y.ndim > 1, "n_rows_": len(y)}
        self._accept_processes([fit], [""], data_digest_=digest_rows(y, given), **state)
        return self._check_later(GaussianProcessRegressor._findings)

    @property
    def _process(self) -> Process:
        self._require_fit()
        return self.processes_[0]

    def _rows(self, X: Any) -> Matrix:
        return self._points(X, self._process.covariance.outputs)

    def _shaped(self, values: Array) -> Array:
        """The values with the last axis, of points, as rows and outputs if `y` had columns."""
        return values.reshape(*values.shape[:-1], -1, self.units_.size) if self.tabular_ else values

    def _normals(self, points: Matrix, noise: bool) -> tuple[Matrix, Matrix]:
        means, variances = self._process.marginals(points)
        variances = variances + (self._process.noise(points) if noise else 1e-300)
        units = self.units_[outputs_of(points), None]
        return self.levels_[outputs_of(points), None] + units * means, units * np.sqrt(variances)

    def _draw(self, points: Matrix, noise: bool, rng: np.random.Generator, count: int) -> Matrix:
        draws, chosen = self._process.draw(points, count, rng)
        if noise:
            draws += np.sqrt(self._process.noise(points).T[chosen]) * rng.normal(size=draws.shape)
        return self.levels_[outputs_of(points)] + self.units_[outputs_of(points)] * draws

    @in_memory
    def predictive(self, X: Any, noise: bool = True) -> Any:
        """The distribution of a new response in each row, or without `noise` of the function.

        With several outputs its shape is (n_rows, n_outputs). Its draws are joint.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            noise: Whether to include the noise of a new response.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        points = self._rows(X)
        means, sds = self._normals(points, noise)
        draw = functools.partial(self._draw, points, noise)
        if self.tabular_:
            shape = -1, self.units_.size, means.shape[1]
            return _Joint(dist.Normal(means.reshape(shape), sds.reshape(shape)), draw)
        return Predictive(
            len(points), means.shape[1], lambda k: Averaged(dist.Normal(means[k], sds[k])), draw
        )

    @in_memory
    def predict(self, X: Any) -> Array:
        """The predictive mean of each row.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            One entry for each row.
        """
        points = self._rows(X)
        which = outputs_of(points)
        return self._shaped(self.levels_[which] + self.units_[which] * self._process.mean(points))

    def sample_functions(self, X: Any, n: int = 1, random_state: Any = None) -> Array:
        """`n` joint draws of the function at the rows, without noise, along a new first axis.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            n: How many to give.
            random_state: The seed.
        """
        count = check_count(n, "n")
        return self._shaped(self._draw(self._rows(X), False, generator(random_state), count))

    def has_discrete_response(self) -> bool | None:
        return False

    def evidence(self) -> Evidence:
        """The log probability of the responses, with every unknown integrated out.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        data = self._process.data
        assert isinstance(data, Measurements)
        shift = (1 + data.dof) @ np.log(self.units_)[outputs_of(data.points)]
        return self._evidence(self._process, -float(shift))

    def loo(self) -> Loo:
        """The leave-one-out log score of each response that has weight, row by row.

        Returns:
            A `Loo`, with `log_score`, `std_error`, and `pointwise` and `pareto_k` for each row.
        """
        one, owners = self._process, self.point_indices_
        log_units = np.log(self.units_[outputs_of(one.data.points)[owners]])

        def scores(theta: Vector | None) -> Vector:
            return self._left_out(theta).log_prob(self.responses_) - log_units

        if len(one.components) == 1:
            method = "closed form, given the hyperparameters"
            return Loo(scores(None), np.zeros(owners.size), method, self.weights_)
        found = leave_out(np.column_stack([scores(theta) for theta in one.thetas]))
        return Loo(*found, "closed form, with the hyperparameters reweighted", self.weights_)

    def _left_out(self, theta: Vector | None) -> dist.Normal:
        """The distribution of each standardised response, given all the others."""
        one, owners = self._process, self.point_indices_
        counts, own = one.data.counts[owners], np.minimum(self.weights_, 1.0)
        (means, variances), sites = one.cavities(theta)
        means, variances = means[owners], variances[owners]
        noise = sites.variances[owners] * counts
        surplus = counts * (sites.means[owners] - means) - own * (self.responses_ - means)
        gain = variances / (noise + variances * (counts - own))
        return dist.Normal(means + gain * surplus, np.sqrt(noise * (1 + gain)))

    def _findings(self) -> Findings:
        """From the leave-one-out residuals."""
        if self.responses_.size < LEAST_ROWS or not self.diagnostics_.ok:
            return Findings([], [])
        others, inputs = self._left_out(None), self._process.data.points[self.point_indices_, :-1]
        scores = (self.responses_ - others.mean()) / others.std()
        columns = dict(zip(self._names(vars(self)), inputs.T, strict=True))
        remedy = "Transform the response, as with a logarithm."
        return measurement_findings(Residuals(scores[None]), columns, remedy)

    def response_moments(self, candidates: Any) -> ResponseMoments:
        one, points, count = self._process, self._rows(candidates), self.units_.size
        means, variances = one.marginals(points)

        def table(values: Vector, power: int) -> Matrix:
            return values.reshape(-1, count) * self.units_**power

        def covariance(row: int) -> Matrix:
            own = [(points[at::count], means[at::count]) for at in range(count)]
            return table(np.column_stack([one.covariance_with(*each, row) for each in own]), 2)

        return ResponseMoments(
            self.levels_ + table(means.mean(axis=1), 1),
            table(variances.mean(axis=1) + means.var(axis=1), 2),
            table(one.noise(points).mean(axis=1), 2),
            covariance,
            lambda: self.levels_[0] + self.units_[0] * one.mean(one.data.points),
        )

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        if not self.tabular_:
            return super().prediction_columns(frame, mass)
        predictive = self.predictive(self.as_input(frame))
        figures = predictive.mean(), *predictive.interval(mass)
        return {
            f"{title}({name})": values[:, at]
            for at, name in enumerate(self.outputs_)
            for title, values in zip(("mean", "low", "high"), figures, strict=True)
        }

    def _curves(self, inputs: Matrix) -> dict[str, tuple[Vector, Vector, Vector]]:
        count = self.units_.size
        distribution = Averaged(
            dist.Normal(*self._normals(self._centred(inputs, count), noise=False))
        )
        mean, (low, high) = distribution.mean(), distribution.interval(0.9)
        names = self.outputs_ if self.tabular_ else ["y"]
        return {n: (mean[k::count], low[k::count], high[k::count]) for k, n in enumerate(names)}

    def _observed(self) -> list[tuple[Matrix, Vector]]:
        points = self._process.data.points[self.point_indices_]
        which = outputs_of(points)
        inputs = points[:, :-1] + self.centres_
        heights = self.levels_[which] + self.units_[which] * self.responses_
        return [(inputs[which == at], heights[which == at]) for at in range(self.units_.size)]
