"""Maximum likelihood and the posterior mode. Group effects are integrated out as lme4 does it."""

import math

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.mcmc.chains import Plan
from priorly.inference.optimise.newton import Local, Mode, from_gradients, from_values, maximise
from priorly.inference.results import Diagnostics, Draws
from priorly.models.regression.fit.answer import NOT_CONVERGED, Answer
from priorly.models.regression.fit.expansion import Expander
from priorly.models.regression.fit.joint import Joint
from priorly.models.regression.fit.mode import HYPER_STEP, find_mode, newton_step
from priorly.numerics.arrays import Matrix, Vector
from priorly.numerics.vector import LOG_2PI

METHOD_NAMES = {"mle": "maximum likelihood", "map": "posterior mode"}
PLUG_IN = "A point estimate: predictions leave out the uncertainty of the parameters."
NO_ESTIMATE = (
    "the maximum likelihood estimate does not exist: {}; "
    "the default inference gives a finite answer"
)
# Scaled coefficients with a standard error past this are not pinned down by the data at all.
_WIDEST_ERROR = 1e3


def estimate(expander: Expander, plan: Plan) -> Answer:
    joint, parameters = expander.joint, expander.joint.parameters
    start = find_mode(expander, plan, tolerance=1e-3 if parameters.layouts else 1e-12)
    if not np.isfinite(start.model.condition(start.position[None, parameters.n_latent :])[0]).all():
        raise PriorlyError(NO_ESTIMATE.format("columns are collinear, or separate the responses"))
    if parameters.layouts:
        if parameters.has_bounded_coefficients:
            raise PriorlyError(
                "with groups, inference='map' needs unbounded priors on the coefficients"
            )
        mode = _Marginal(expander, start.position).maximise(plan.max_iter or 100)
    elif parameters.dimension == parameters.n_latent and expander.normal_priors:
        covariance_root = start.model.trailing_covariance_root(
            start.hyper.position, parameters.n_coefficients
        )
        mode = Mode(start.position, 0.0, covariance_root, start.converged, start.iterations)
    else:
        position = parameters.with_bounds(start.position[None, :])[0]
        mode = maximise(from_gradients(joint.target()), position, plan.max_iter or 200, 1e-10, 2.0)
    return answer_at(joint, mode)


def answer_at(joint: Joint, mode: Mode) -> Answer:
    parameters = joint.parameters
    widest = np.abs(mode.covariance_root[: parameters.n_coefficients]).max(initial=0.0)
    if joint.goal == "mle" and joint.family.link != "identity" and widest > _WIDEST_ERROR:
        raise PriorlyError(NO_ESTIMATE.format("columns are collinear, or separate the responses"))

    # The delta method, by differences along each direction of the spread.
    steps = np.zeros((mode.covariance_root.shape[1], parameters.dimension))
    shrink = 1e-4 / np.maximum(np.abs(mode.covariance_root).max(axis=0, initial=0.0), 1.0)[:, None]
    steps[:, parameters.n_effects :] = shrink * mode.covariance_root.T
    above, below = (parameters.name(parameters.report(mode.position + s)) for s in (steps, -steps))
    errors = {
        name: np.full((1, own.shape[1]), math.nan)
        if name in above.labels
        else np.linalg.norm((own - below[name])[:, None] / (2 * shrink), axis=0)
        for name, own in above.items()
    }
    verdict = Diagnostics(
        mode.converged,
        METHOD_NAMES[joint.goal],
        advice=PLUG_IN if mode.converged else NOT_CONVERGED,
    )
    draws = parameters.name(parameters.report(mode.position[None, :]))
    return Answer(draws, verdict, max(mode.iterations, 1), Draws(errors, labels=above.labels))


class _Marginal:
    """The objective with the group effects integrated out by Laplace's method at their mode."""

    def __init__(self, expander: Expander, position: Vector) -> None:
        self._expander, self._position = expander, position
        self._parameters = parameters = expander.joint.parameters
        self._model = expander.at(parameters.decode(position[None, :]))
        self._coefficients = slice(parameters.n_effects, parameters.n_latent)

    def maximise(self, max_iter: int) -> Mode:
        """Its `covariance_root` covers the coefficients and θ, and its position the effects as well."""
        size, count = self._parameters.n_latent, self._parameters.n_coefficients
        profile = from_values(lambda hypers: np.array([self._at(h) for h in hypers]), HYPER_STEP)
        mode = maximise(profile, self._position[size:], max_iter, 1e-7, longest_step=1.0)
        self._at(mode.position)
        covariance_root = np.zeros((count + mode.position.size,) * 2)
        covariance_root[:count, :count] = self._model.trailing_covariance_root(mode.position, count)
        covariance_root[count:, count:] = mode.covariance_root
        basis = covariance_root / np.maximum(np.linalg.norm(covariance_root, axis=0), 1.0)
        if self._parameters.family.further:
            mode = self._refine(basis, max_iter, knows_curvature=False)
            covariance_root = basis @ mode.covariance_root
        elif not self._model.exact and mode.converged:
            mode = self._refine(basis, max_iter, knows_curvature=True)
        return mode._replace(position=self._position, covariance_root=covariance_root)

    def _refine(self, basis: Matrix, max_iter: int, knows_curvature: bool) -> Mode:
        """The coefficients also move the log-determinant, which their joint mode ignores.

        With one predictor the curvature is about the identity in `basis`, so only the gradient needs
        differences. A further predictor moves the log-determinant enough to change it.
        """
        origin, count = self._position[self._coefficients.start :], self._parameters.n_coefficients

        def value(point: Vector) -> float:
            moved = origin + basis @ point
            return self._at(moved[count:], moved[:count])

        def local(point: Vector) -> Local:
            axes = 0.01 * np.eye(point.size)
            gradient = np.array([value(point + axis) - value(point - axis) for axis in axes]) / 0.02
            return Local(value(point), gradient, np.eye(point.size))

        full = from_values(lambda points: np.array([value(point) for point in points]), 0.05)
        mode = maximise(local if knows_curvature else full, np.zeros(origin.size), max_iter, 1e-6)
        value(mode.position)
        return mode

    def _at(self, hyper: Vector, pinned: Vector | None = None) -> float:
        """The objective, with the coefficients `pinned`, or else at their joint mode with the
        effects.
        """
        parameters = self._parameters
        position = np.append(self._position[: parameters.n_latent], hyper)
        if pinned is not None:
            position[self._coefficients] = pinned
        gain = math.inf
        for _ in range(50):
            if not self._model.exact:
                self._model = self._expander.at(parameters.decode(position[None, :]), pinned)
            if gain < 1e-10:
                break
            gain, position = newton_step(self._expander, self._model, position)
            gain = 0.0 if self._model.exact else gain
            if math.isnan(gain):
                return math.nan
        self._position = position
        system = self._model.new_system()
        (log_determinant,) = self._model.condition(hyper[None, :], system=system).log_determinants
        own = self._model.pattern.trailing_factor(system, parameters.n_coefficients).diagonal()
        (value,) = self._model.target.values(position[None, :])
        return value - log_determinant + np.log(own).sum() + 0.5 * parameters.n_effects * LOG_2PI
