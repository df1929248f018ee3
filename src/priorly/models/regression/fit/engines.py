"""The engines that can fit a regression with no closed form. `inference.methods` chooses among them."""

import functools
from dataclasses import replace

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.approximate import variational
from priorly.inference.mcmc.blocked import sample_blocked
from priorly.inference.mcmc.chains import Plan, Sampled
from priorly.inference.mcmc.nuts import Parameterisation, sample_nuts
from priorly.inference.mcmc.whitened import sample_whitened
from priorly.inference.methods import Engines
from priorly.inference.results import CHAINS, Draws
from priorly.models.regression.fit import laplace, point
from priorly.models.regression.fit.answer import NOT_CONVERGED, Answer
from priorly.models.regression.fit.crossed import crossed_blocks
from priorly.models.regression.fit.expansion import Expander
from priorly.models.regression.fit.mode import LaplaceMode, find_mode
from priorly.models.regression.priors import GaussianSummary
from priorly.numerics.arrays import Matrix

# Past this, a factorisation for each move costs more than the gradients that it saves NUTS.
_MOST_FACTOR_NANOSECONDS = 1e9
_GUESSES = 64


class RegressionEngines(Engines[Answer]):
    """`method` is the one that the user asked for."""

    def __init__(
        self, expander: Expander, method: str, plan: Plan, rng: np.random.Generator
    ) -> None:
        self._expander, self._method, self._plan, self._rng = expander, method, plan, rng
        self._joint, self._parameters = expander.joint, expander.joint.parameters
        self._grouped = bool(self._parameters.layouts)
        self._bounded = self._parameters.has_bounded_coefficients
        self._too_dense = self._grouped and expander.pattern.cost > _MOST_FACTOR_NANOSECONDS

    @functools.cached_property
    def _mode(self) -> LaplaceMode:
        only_a_start = (self._grouped and self._method != "laplace") or self._joint.thinned
        return find_mode(self._expander, self._plan, tolerance=0.5 if only_a_start else 0.01)

    def point_estimate(self) -> Answer:
        return point.estimate(self._expander, self._plan)

    def blocked_gibbs(self) -> Answer | None:
        if not (blocks := crossed_blocks(self._expander)):
            return None
        return self._named(sample_blocked(blocks, self._parameters.start(), self._plan, self._rng))

    def laplace(self, has_sampler: bool) -> Answer | None:
        if has_sampler and (self._bounded or self._grouped or not self._mode.converged):
            return None
        if self._bounded:
            raise PriorlyError("inference='laplace' needs unbounded priors on the coefficients")
        found = laplace.correct_laplace(
            self._expander, self._mode, self._plan, self._rng, has_sampler
        )
        if found is None:
            return None
        verdict = found.diagnostics
        if not self._mode.converged:
            verdict = replace(verdict, ok=False, advice=NOT_CONVERGED)
        draws = self._parameters.name(self._parameters.report(found.positions))
        return Answer(draws, verdict, self._mode.iterations)

    def whitened_mcmc(self) -> Answer | None:
        if self._too_dense or self._bounded or not np.isfinite(self._mode.hyper.value):
            return None
        model, hyper = self._mode.model, self._mode.hyper
        return self._named(
            sample_whitened(model, hyper, self._expander.over, self._plan, self._rng)
        )

    def variational(self, method: str) -> Answer:
        parameters, plan, guesses = self._parameters, self._plan, self._guesses()
        centred = self._well_measured(guesses)
        target, start = self._joint.target(centred), parameters.encode(guesses, centred)
        positions, verdict, iterations = variational.fit_variational(
            target, start, method, plan.draws, plan.max_iter, self._rng, plan.progress
        )
        return Answer(parameters.name(parameters.report(positions, centred)), verdict, iterations)

    def nuts(self) -> Answer:
        parameters, guesses = self._parameters, self._guesses()
        first = self._well_measured(guesses)
        choices = [first, [not centred for centred in first]] if first else [first]
        parameterisations = [
            Parameterisation(
                self._joint.target(centred),
                parameters.encode(guesses, centred),
                functools.partial(parameters.report, centred=centred),
            )
            for centred in choices
        ]
        return self._named(sample_nuts(parameterisations, self._plan, self._rng))

    def _guesses(self) -> Matrix:
        """Rough draws of the values: from the Laplace approximation, if its factor is affordable."""
        parameters, rng = self._parameters, self._rng
        if self._too_dense:
            guesses = parameters.start() + 0.1 * rng.standard_normal(
                (_GUESSES, parameters.dimension)
            )
        else:
            guesses = laplace.draw(self._mode, _GUESSES, rng)[0]
            jittered = self._mode.position + 0.01 * rng.standard_normal(guesses.shape)
            guesses = np.where(np.isfinite(guesses).all(axis=1, keepdims=True), guesses, jittered)
        return parameters.decode(guesses, hypers_only=True)

    def _well_measured(self, guesses: Matrix) -> list[bool]:
        """Whether the data pin down each term's effects, which makes the centred form the better."""
        values = np.median(guesses, axis=0)
        curvatures = self._joint.likelihood.expand(values[None, :]).curvature.diagonal.sum(axis=1)
        verdicts = []
        for layout in self._parameters.layouts:
            levels = len(layout.term.levels)
            smallest_sd = values[layout.hyper : layout.hyper + layout.size].min()
            information = curvatures[layout.predictor] / levels
            verdicts.append(bool(information * smallest_sd**2 > 10 and levels > 2))
        return verdicts

    def _named(self, sampled: Sampled) -> Answer:
        draws = self._parameters.name(sampled.draws.reshape(-1, sampled.draws.shape[2]), CHAINS)
        return Answer(draws, sampled.diagnostics, sampled.iterations)


def gaussian_summary(expander: Expander, draws: Draws) -> GaussianSummary:
    """The mean, and a root of the covariance, of the coefficients of a model without groups.

    They come from the expansion averaged over the draws, which has far less Monte Carlo error than
    the draws' own moments: over many updates that error would pile up.
    """
    parameters = expander.joint.parameters
    size, some = parameters.n_latent, np.arange(len(next(iter(draws.values()))))[::8]
    positions = parameters.encode(parameters.values_of(draws, some))
    # With many rows the posterior is narrow, and averaging adds nothing to the last expansion.
    model = (
        expander.latest if expander.joint.thinned and expander.latest else expander.over(positions)
    )
    hyper = positions[:, size:].mean(axis=0)
    centre = model.condition(hyper[None, :], np.zeros((1, size))).latents[0]
    points = centre + np.vstack([np.zeros(size), model.trailing_covariance_root(hyper, size).T])
    named = parameters.name(parameters.report(np.hstack([points, np.tile(hyper, (size + 1, 1))])))
    reported = np.array([named[name] for name in parameters.structure.coefficient_names])
    return GaussianSummary(reported[:, 0], reported[:, 1:] - reported[:, :1])
