"""A quick, seeded subset of `python -m benchmarks calibration`."""

import pytest

from benchmarks.calibration import STUDIES
from priorly.inference.calibration import coverage

QUICK = [
    ("conjugate", 0, 100),
    ("regression", 0, 40),
    ("regression", 3, 30),
    ("groups", 2, 20),
    ("mixtures", 2, 40),
    ("markov", 0, 25),
    ("factors", 0, 40),
    ("dictionaries", 0, 20),
    ("networks", 1, 100),
    ("topics", 0, 40),
    ("ratings", 0, 20),
    ("sparse", 0, 60),
]


@pytest.mark.parametrize(("models", "at", "simulations"), QUICK)
def test_intervals_cover_the_truth(models, at, simulations):
    found = STUDIES[models][at].run(simulations)
    assert found.ok, str(found)
    share, error = coverage(found.ranks.filter(regex="^(?!held out)").to_numpy())
    assert share == pytest.approx(0.9, abs=3.3 * error)
