"""What the calibration studies share."""

import itertools
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from priorly.inference.calibration import Trial, rank_among, rank_under
from priorly.report.calibration import Calibration

FALSE_ALARM = 0.001
HELD_OUT = "held out"


class Study(NamedTuple):
    """`simulate(rng)` gives a fit, and by name a belief with its truth. A belief is a distribution
    or an array of draws; an index may follow the truth, to pick entries. `method` must be in the
    name of what ran."""

    title: str
    simulate: Callable
    simulations: int = 200
    method: str = ""

    def run(self, simulations):
        methods = []

        def trial(rng):
            fit, pairs = self.simulate(rng)
            methods.append(fit.diagnostics().method)
            ranks = {}
            for name, (belief, truth, *chosen) in pairs.items():
                rank = rank_among if isinstance(belief, np.ndarray) else rank_under
                found = np.ravel(np.asarray(rank(belief, truth, rng))[chosen[0] if chosen else ...])
                ranks |= {f"{name}[{at}]": value for at, value in enumerate(found)}
            return Trial(ranks, fit.diagnostics().ok)

        rng = np.random.default_rng(zlib.crc32(self.title.encode()))
        found = Calibration.of(trial, simulations, FALSE_ALARM, rng)
        if not any(self.method.lower() in method.lower() for method in methods):
            raise AssertionError(f"{self.title} ran {set(methods)}")
        return found


def nearest_order(found, truth):
    """The order of the true components that puts each nearest to a fitted one."""
    orders = map(list, itertools.permutations(range(len(truth))))
    return min(orders, key=lambda order: np.square(truth[order] - found).sum())
