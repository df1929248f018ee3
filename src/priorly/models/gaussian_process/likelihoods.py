"""How observations bear on the function: through Gaussian noise, or as classes through a probit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from priorly.models.gaussian_process.conditioning import Sites
from priorly.models.gaussian_process.covariance import outputs_of
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.special import special
from priorly.numerics.vector import LOG_2PI

_MOST_SWEEPS = 60
_SETTLED = 3e-3
_LEAST_PRECISION = 1e-8


@dataclass(frozen=True, eq=False)
class Measurements:
    """Responses merged by point: their mean, total weight, scatter and its degrees of freedom.

    Exact copies of a response sharpen the mean but have no degrees of freedom. Counted as
    agreeing measurements, they would prove that there is no noise at all.
    """

    points: Matrix
    means: Vector
    counts: Vector
    scatter: Vector
    dof: Vector

    def take(self, rows: Array) -> "Measurements":
        return Measurements(*(values[rows] for values in vars(self).values()))

    def noise(self, log_sigmas: Vector) -> Vector:
        return np.exp(2 * log_sigmas)[outputs_of(self.points)]

    def sites(self, log_sigmas: Vector) -> Sites:
        return Sites(self.means, self.noise(log_sigmas) / self.counts)

    def within(self, log_sigmas: Vector) -> float:
        """What the scatter among repeats adds to the log evidence of the means."""
        if not (repeated := self.dof > 0).any():
            return 0.0
        noise = self.noise(log_sigmas)
        terms = self.dof * (np.log(noise) + LOG_2PI) + self.scatter / noise
        return -0.5 * float((terms + np.log(self.counts))[repeated].sum())


@dataclass(frozen=True, eq=False)
class BinaryLabels:
    """Each point's class as a sign, and how often that pair was seen."""

    points: Matrix
    signs: Vector
    counts: Vector

    def take(self, rows: Array) -> "BinaryLabels":
        return BinaryLabels(self.points[rows], self.signs[rows], self.counts[rows])

    def first_sites(self) -> Sites:
        return Sites(1.25 * self.signs, 2.0 / self.counts)

    def without_one(self, cavities: Sites, sites: Sites) -> Sites:
        """The cavity distribution at each point: with all of its copies but one."""
        others = np.maximum(1 - 1 / self.counts, 0.0) / sites.variances
        variances = cavities.variances / (1 + cavities.variances * others)
        return Sites(
            cavities.means + variances * others * (sites.means - cavities.means), variances
        )

    def log_probabilities(self, marginals: Sites) -> Vector:
        return special.log_ndtr(self.signs * marginals.means / np.sqrt(1 + marginals.variances))

    def propagate(
        self, cavities_of: Callable[[Sites], Sites], sites: Sites
    ) -> tuple[Sites, float, bool]:
        """Expectation propagation, with all sites updated at once and copies of a row tied.

        Gives the sites last passed to `cavities_of`, what turns their Gaussian evidence into that
        of the labels, and whether they settled.
        """
        damping, before = 0.9, np.inf
        for sweep in range(_MOST_SWEEPS):
            cavities = cavities_of(sites)
            means, variances = marginals = self.without_one(cavities, sites)
            scale, log_probabilities = np.sqrt(1 + variances), self.log_probabilities(marginals)
            scores = self.signs * means / scale
            ratios = np.exp(-0.5 * (scores**2 + LOG_2PI) - log_probabilities)
            curvatures = ratios * (scores + ratios) / scale**2
            single = np.maximum(curvatures / (1 - curvatures * variances), _LEAST_PRECISION)
            targets = means + self.signs * ratios / scale * (1 / single + variances)
            precisions, wanted = 1 / sites.variances, single * self.counts
            natural_means = sites.means * precisions
            precision_step, shift = wanted - precisions, wanted * targets - natural_means
            # How far the update would move each point's belief, in its own SDs.
            known = 1 / (1 / cavities.variances + precisions)
            centre = cavities.means + known * precisions * (sites.means - cavities.means)
            change = np.sqrt(
                np.mean(
                    known * (shift - precision_step * centre) ** 2 + (known * precision_step) ** 2
                )
            )
            if change < _SETTLED or sweep == _MOST_SWEEPS - 1:
                break
            damping, before = max(damping * (0.6 if change > 0.8 * before else 1.0), 0.2), change
            precisions = precisions + damping * precision_step
            sites = Sites((natural_means + damping * shift) / precisions, 1 / precisions)
        one = sites.variances * self.counts
        gap = (sites.means - means) ** 2 / (one + variances) + np.log1p(variances / one)
        constant = self.counts @ (log_probabilities + 0.5 * gap)
        constant += 0.5 * (np.log(sites.variances) + LOG_2PI).sum()
        return sites, float(constant), bool(change < _SETTLED)
