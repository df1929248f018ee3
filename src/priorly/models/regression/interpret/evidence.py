"""The evidence of a fitted regression."""

import math
from dataclasses import replace

import numpy as np

from priorly import distributions as dist
from priorly.errors import PriorlyError
from priorly.inference.approximate.bridge import bridge_evidence
from priorly.inference.mcmc.proposal import Proposal
from priorly.inference.results import Evidence
from priorly.inference.transforms import constrain
from priorly.models.regression.fit.exact import ExactPosterior, exact_posterior
from priorly.models.regression.fit.expansion import Expander
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.fit.fitting import build_joint, fit_regression
from priorly.models.regression.fit.settings import Settings
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.threads import single_threaded_blas, slices
from priorly.numerics.vector import LOG_2PI
from priorly.progress import Progress

_BATCH_ENTRIES = 2**22


def evidence(fitted: Fitted, widen: float = 1.0) -> Evidence:
    """The log evidence, exactly or by bridge sampling, with the default priors `widen` times as
    wide.
    """
    fitted.require_posterior("evidence")
    if fitted.weight_kind == "precision":
        # The two kinds of weight differ by a constant in the likelihood, once their mean is 1.
        found = evidence(replace(fitted, weight_kind="frequency"), widen)
        constant = 0.5 * np.log(fitted.rows_for("evidence").row_weights).sum()
        return replace(found, log_value=found.log_value + constant)
    fitted.require_counted_rows("evidence")
    wider = {name: dist.Normal(0.0, widen * fitted.priors[name].sd) for name in fitted.defaults}
    priors = fitted.priors | wider
    if isinstance(fitted.posterior, ExactPosterior):
        assert fitted.scatter is not None
        exact = exact_posterior(fitted.structure, priors, fitted.scatter, 1, 0)
        return Evidence(exact.linear.log_evidence, 0.0, "exact")
    data = fitted.rows_for("evidence")
    if widen != 1 and wider:
        settings = Settings(priors, random_state=fitted.seed)
        fitted = fit_regression(fitted.structure, fitted.family, data, settings)
    if not fitted.diagnostics.ok:
        verdict = fitted.diagnostics.computation
        raise PriorlyError(f"the evidence needs a fit that passed its check. {verdict}")
    with (
        single_threaded_blas(),
        Progress("Finding the evidence") as progress,
        np.errstate(all="ignore"),
    ):
        found = _Bridge(fitted, progress).run()
    return replace(found, log_value=found.log_value + fitted.family.log_constant(data))


class _Bridge:
    """The proposal is the one that whitened MCMC ends with: a t distribution for θ, and a normal for z.

    Where the expansion is exact, x is integrated out and the bridge is over θ alone.
    """

    def __init__(self, fitted: Fitted, progress: Progress) -> None:
        data = fitted.rows_for("evidence").merged()
        joint = build_joint(fitted.structure, fitted.family, data, fitted.priors, "auto")
        self._draws, self._parameters, self._progress = fitted.draws, joint.parameters, progress
        self._rng = np.random.default_rng(fitted.seed)
        self._count = len(next(iter(self._draws.values())))
        some = self._rng.permutation(self._count)[
            : _BATCH_ENTRIES // self._parameters.dimension + 16
        ]
        positions = self._positions(some)
        self._model = Expander(joint).over(positions)
        self._proposal = Proposal.of_draws(positions[:, self._model.n_latent :])

    def run(self) -> Evidence:
        return bridge_evidence(
            self._at_posterior, self._at_proposal, self._count, self._draws.chains
        )

    def _positions(self, chosen: Integers) -> Matrix:
        """Positions with the coefficients as values, since the expansion knows nothing of their
        bounds.
        """
        return self._parameters.encode(
            self._parameters.values_of(self._draws, chosen), hypers_only=True
        )

    def _batches(self, count: int) -> list[slice]:
        cost = self._model.factor_cost + self._model.target.cost
        return slices(count, int(min(_BATCH_ENTRIES / self._parameters.dimension, 1e9 / cost)) + 2)

    def _at_posterior(self, chosen: Integers) -> Vector:
        size = self._model.n_latent
        ratios = []
        for batch in self._batches(chosen.size):
            positions = self._positions(chosen[batch])
            found = self._model.condition(positions[:, size:], positions[:, :size], inverse=True)
            ratios.append(self._log_ratios(positions, found.latents, *found[:2]))
        return np.concatenate(ratios)

    def _at_proposal(self, count: int) -> Vector:
        ratios = []
        for batch in self._batches(count):
            hypers = self._proposal.sample(batch.stop - batch.start, self._rng)
            z = self._rng.standard_normal((len(hypers), self._model.n_latent))
            found = self._model.condition(hypers, z)
            ratios.append(self._log_ratios(np.hstack([found.latents, hypers]), z, *found[:2]))
        return np.concatenate(ratios)

    def _log_ratios(
        self, positions: Matrix, z: Matrix, marginals: Vector, determinants: Vector
    ) -> Vector:
        self._progress.advance()
        log_proposal = self._proposal.log_prob(positions[:, self._model.n_latent :])
        if self._model.exact:
            return marginals - log_proposal
        log_proposal += determinants - 0.5 * (np.einsum("ij,ij->i", z, z) + z.shape[1] * LOG_2PI)
        return self._log_density(positions) - log_proposal

    def _log_density(self, positions: Matrix) -> Vector:
        parameters = self._parameters
        if not parameters.has_bounded_coefficients:
            return self._model.target.values(positions)
        free = parameters.with_bounds(positions)
        values = self._model.target.values(free)
        for k, (low, high) in enumerate(
            parameters.bounds[: parameters.n_coefficients], parameters.n_effects
        ):
            inside = (positions[:, k] > low) & (positions[:, k] < high)
            values = np.where(inside, values - constrain(free[:, k], low, high)[1], -math.inf)
        return values
