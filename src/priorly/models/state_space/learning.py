"""The posterior of a few parameters, with the states integrated out by the filter."""

import math
from typing import NamedTuple

import numpy as np

from priorly.inference.approximate.importance import weigh
from priorly.inference.mcmc.proposal import Proposal
from priorly.inference.optimise import newton
from priorly.inference.results import Diagnostics, Evidence, judge_weights
from priorly.models.state_space.components import Components
from priorly.numerics.arrays import Matrix, Vector
from priorly.numerics.threads import run_threads, slices
from priorly.progress import Progress

KEPT = 1000
_LONG, _STEPS_A_PIECE = 1000, 20_000
_ADAPTING, _BATCH = (300, 400, 500), 1000


class Problem(NamedTuple):
    parts: Components
    y: Vector
    X: Matrix
    progress: Progress

    def values(self, points: Matrix) -> Vector:
        design, found = self.parts.design(self.X), self.parts.log_prior(points)
        possible = np.flatnonzero(found > -1e6)

        def work(some: slice) -> None:
            for at in possible[some]:
                found[at] += self.parts.system(points[at], design).log_likelihood(self.y)

        # A short series spends its time in Python, where threads would only contend.
        most = possible.size if self.y.size < _LONG else max(_STEPS_A_PIECE // self.y.size, 1)
        run_threads(work, slices(possible.size, min(most, 2000)), self.progress)
        return np.nan_to_num(found, nan=-math.inf, neginf=-math.inf)

    def mode(self) -> newton.Mode:
        local = newton.from_values(self.values, 1e-2)
        return newton.maximise(local, self.parts.start, 60, 1e-3, 2.0)

    def sample(
        self, mode: newton.Mode, most: int, rng: np.random.Generator
    ) -> tuple[Matrix, Diagnostics, Evidence]:
        """Importance sampling from a proposal that adapts, in batches until the check passes."""
        proposal = Proposal.around(mode.position, mode.covariance_root)
        for count in _ADAPTING:
            points = proposal.sample(count, rng)
            chosen, ess = weigh(self.values(points) - proposal.log_prob(points)).resample(rng)
            proposal = proposal.refit(points[chosen], ess)
        # Each point is weighed against the blend of all the proposals, so none is thrown away.
        proposals, points, values = [], points[:0], np.empty(0)
        while True:
            proposals.append(proposal)
            more = proposal.sample(min(_BATCH, most), rng)
            points, values = np.vstack([points, more]), np.append(values, self.values(more))
            blend = np.logaddexp.reduce([own.log_prob(points) for own in proposals], axis=0)
            ratios = values - blend + math.log(len(proposals))
            weights = weigh(ratios)
            chosen = weights.resample(rng)[0]
            ess = 1 / (1 / weights.ess + 1 / min(KEPT, len(points)) - 1 / len(points))
            verdict = judge_weights("Kalman filter and importance sampling", ess, weights.pareto_k)
            if verdict.ok or len(points) >= most:
                break
            proposal = proposal.refit(points[chosen], weights.ess)
        error = math.sqrt(max(1 / weights.ess - 1 / len(points), 0))
        log_value = float(np.logaddexp.reduce(ratios)) - math.log(len(points))
        return points[chosen[:KEPT]], verdict, Evidence(log_value, error, "importance sampling")


def laplace_evidence(mode: newton.Mode) -> float:
    volume = np.log(np.minimum(np.linalg.svd(mode.covariance_root, compute_uv=False), 2.0)).sum()
    return float(mode.value + volume + mode.position.size * math.log(2 * math.pi) / 2)
