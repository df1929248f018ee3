import numpy as np
import pytest
from scipy import special, stats

from priorly import distributions as dist
from priorly.inference.calibration import rank_among, rank_under, uniformity


def test_uniform_ranks_raise_no_more_alarms_than_stated(rng):
    alarms = (uniformity(rng.random((30, 20_000)))[0] < 0.05).mean()
    assert 0.025 < alarms < 0.055


@pytest.mark.parametrize(
    ("shift", "sd", "fault"),
    [(0.5, 1, "too low"), (-0.5, 1, "too high"), (0, 1.4, "too narrow"), (0, 0.6, "too wide")],
)
def test_each_fault_is_named(shift, sd, fault, rng):
    (chance,), (found,) = uniformity(special.ndtr(rng.normal(shift, sd, (200, 1))))
    assert chance < 1e-3
    assert found == fault


def test_ranks_of_counts_are_uniform_despite_ties(rng):
    truth, *draws = rng.poisson(0.7, (4, 5000))
    for ranks in rank_among(np.array(draws), truth, rng), rank_under(dist.Poisson(0.7), truth, rng):
        assert stats.kstest(ranks, "uniform").pvalue > 1e-3
