import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import priorly as pr
from priorly import distributions as dist
from priorly.distributions.mixtures import Averaged

COSTS = {"umbrella": {"rain": 1, "dry": 2}, "none": {"dry": 0, "rain": 10}}


def test_named_losses_match_closed_forms():
    belief = dist.Normal(3, 2)
    for law in (belief, Averaged(dist.Normal([3, 3], 2))):
        for loss, action, cost in [
            ("squared", 3, 4),
            ("absolute", 3, 2 * math.sqrt(2 / math.pi)),
            ("zero-one", 3, 1),
            (
                ("quantile", 0.9),
                3 + 2 * stats.norm.ppf(0.9),
                2 * stats.norm.pdf(stats.norm.ppf(0.9)),
            ),
        ]:
            found = pr.decide(law, loss)
            assert (found.action, found.expected_loss) == pytest.approx((action, cost), 1e-5)
            assert found.value_of_information == found.expected_loss
    found = pr.decide(dist.Poisson([2.5, 7.2]), "zero-one")
    np.testing.assert_allclose(found.expected_loss, 1 - stats.poisson.pmf([2, 7], [2.5, 7.2]))


@given(st.lists(st.integers(-20, 20), min_size=1, max_size=15))
def test_no_action_beats_the_chosen_one_on_draws(draws):
    best = min(np.abs(np.subtract(draws, action)).mean() for action in draws)
    assert pr.decide(draws, "absolute").expected_loss == pytest.approx(best)
    assert pr.decide(draws, lambda a, x: abs(a - x)).expected_loss == pytest.approx(best, abs=1e-5)


def test_cost_tables_follow_labels():
    for belief in ({"dry": 0.7, "rain": 0.3}, pd.Series({"rain": 0.3, "dry": 0.7})):
        found = pr.decide(belief, COSTS)
        assert found.action == "umbrella"
        assert (found.expected_loss, found.value_of_information) == pytest.approx((1.7, 1.4))
        assert found.losses["none"] == pytest.approx(3)
    assert pr.decide(dist.Bernoulli([0.1, 0.3]), [[0, 5], [1, 0]]).action.tolist() == [0, 1]


def test_functions_may_be_scalar_and_their_optimum_far_away():
    found = pr.decide(dist.Normal(1, 2), lambda a, x: math.pow(a - x - 500, 2) + 7)
    assert (found.action, found.expected_loss) == pytest.approx((501, 11))
    assert found.value_of_information == pytest.approx(4)
    found = pr.decide(dist.Normal(), lambda a, x: -x if a == "go" else 0.1, actions=["stay", "go"])
    assert found.action == "go"
    assert found.value_of_information == pytest.approx(
        stats.norm.pdf(0.1) - 0.1 * stats.norm.sf(0.1), 1e-4
    )


@pytest.mark.parametrize(
    ("belief", "loss", "message"),
    [
        (dist.Normal(), "square", "did you mean 'squared'"),
        (dist.Cauchy(), "squared", "no finite mean"),
        (dist.Normal(), ("quantile", 90), "not 90"),
        (dist.Normal(), lambda a, x: -a, "without end"),
        ([0.3, 0.7], [[0, 1], [1, 0]], "Categorical"),
        ({"rain": 0.5, "snow": 0.5}, COSTS, "probability 0.5"),
        (np.linspace(0, 1, 100), "zero-one", "repeat"),
    ],
)
def test_bad_input_is_named(belief, loss, message):
    with pytest.raises(pr.PriorlyError, match=message):
        pr.decide(belief, loss)
