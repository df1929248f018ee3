import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn.metrics import mutual_info_score

import priorly as pr
from priorly import distributions as dist
from priorly import information as info


@given(st.lists(st.integers(0, 50), min_size=6, max_size=6).filter(any))
def test_tables_agree_with_peers_and_the_chain_rule(cells):
    counts = np.reshape(cells, (2, 3))
    joint = counts / counts.sum()
    shared = info.mutual_information(joint)
    assert shared == pytest.approx(mutual_info_score(None, None, contingency=counts), abs=1e-12)
    assert info.entropy(joint, 2) == pytest.approx(stats.entropy(cells, base=2))
    left = info.conditional_entropy(joint)
    assert left + shared == pytest.approx(info.entropy(joint.sum(axis=0)), abs=1e-12)


def test_surprise_and_labels():
    assert info.surprise(0.125, base=2) == pytest.approx(3)
    assert info.surprise({"a": 0.25, "b": 0.75}, "a", base=2) == pytest.approx(2)
    assert info.surprise(dist.Poisson(2), 0) == 2
    assert info.kl_divergence(pd.Series({"a": 0.2, "b": 0.8}), {"b": 0.8, "a": 0.2}) == 0
    assert info.kl_divergence([0.5, 0.5], [1, 0]) == math.inf
    with pytest.raises(pr.PriorlyError, match="counts="):
        info.entropy([3, 4])


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (dist.Normal(1, 2), dist.StudentT(3)),
        (dist.Beta(2, 5), dist.Beta(3, 1.5)),
        (dist.Gamma(3, 2), dist.Gamma(1.5, 0.3)),
    ],
)
def test_divergence_matches_quadrature(p, q):
    expected = integrate.quad(
        lambda x: np.exp(p.log_prob(x)) * (p.log_prob(x) - q.log_prob(x)), *p.interval(1 - 1e-12)
    )[0]
    assert info.kl_divergence(p, q) == pytest.approx(expected, 1e-6)


def test_closed_forms():
    assert info.kl_divergence(dist.Poisson(3), dist.Poisson(5)) == pytest.approx(
        3 * math.log(0.6) + 2
    )
    assert info.kl_divergence(dist.Normal(), dist.Uniform(-50, 50)) == math.inf
    pair = dist.MultivariateNormal([0, 0], [[1, 0.6], [0.6, 1]])
    apart = dist.MultivariateNormal([1, 0], np.eye(2))
    assert info.mutual_information(pair) == pytest.approx(-0.5 * math.log(1 - 0.36))
    assert info.kl_divergence(pair, apart) == pytest.approx(0.5 - 0.5 * math.log(1 - 0.36))


def test_posteriors_from_sparse_counts_remove_the_plug_in_bias(rng):
    truth = rng.dirichlet(np.ones(300))
    counts = rng.multinomial(200, truth)
    low, high = info.entropy(counts=counts).interval(0.99)
    assert stats.entropy(counts) < low < stats.entropy(truth) < high
    table = rng.multinomial(200, np.full(100, 0.01)).reshape(10, 10)
    assert info.mutual_information(counts=table).mean() < 0.2 * info.mutual_information(table / 200)
    linked = np.array([[0.4, 0.1], [0.1, 0.4]])
    for measure in (info.mutual_information, info.conditional_entropy):
        low, high = measure(counts=linked * 2000).interval(0.5)
        assert low < measure(linked) < high
    found = info.kl_divergence(counts=[8000, 2000], q=[0.5, 0.5]).mean()
    assert found == pytest.approx(stats.entropy([0.8, 0.2], [0.5, 0.5]), abs=0.002)
