"""Small cases with known answers, each of a kind that has gone wrong in other libraries."""

import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly import distributions as dist
from priorly.inference.forward_backward import forward_backward


def test_an_unused_parameter_leaves_the_evidence_and_its_error_is_honest():
    def level(m, y, unused):
        m.observe("y", dist.Normal(m.sample("mean", dist.Normal()), 1), y)
        if unused:
            m.sample("unused", dist.Normal())

    for unused in (False, True):
        fits = (pr.Model(level, draws=1000, random_state=s).fit([0, 1], unused) for s in range(20))
        scores = [
            (one.log_value + 2.720517) / one.std_error for one in map(pr.Model.evidence, fits)
        ]
        assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.6


def test_every_route_through_the_sprinkler_network_agrees():
    def variable(yes, *parents):
        table = np.stack([1 - np.array(yes), yes], axis=-1)
        return {"states": [0, 1], "parents": list(parents), "table": table}

    tables = {"C": variable(0.5), "S": variable([0.5, 0.1], "C"), "R": variable([0.2, 0.8], "C")}
    net = pr.BayesianNetwork.from_tables(
        tables | {"W": variable([[0, 0.9], [0.9, 0.99]], "S", "R")}
    )
    row = pd.DataFrame({"C": [None], "S": [None], "R": [None], "W": [1]})
    routes = net.query("W")[1], net.marginals()["W"][1], net.probability({"W": 1})
    routes += np.exp(net.score_samples(row)[0]), net.predict_proba(row, "W")[1][0]
    np.testing.assert_allclose(routes, 0.6471)

    either = {"A": variable(0.5), "B": variable(0.5), "C": variable([[0, 1], [1, 1]], "A", "B")}
    with pytest.raises(pr.PriorlyError, match=r"probability (0|zero)"):
        pr.BayesianNetwork.from_tables(either).marginals({"A": 0, "B": 0, "C": 1})


def test_a_missing_step_of_a_chain_still_takes_its_time():
    chain = np.array([0.5, 0.5]), np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([0, 3])
    passes = forward_backward(np.log([[0.8, 0.3], [1, 1], [0.2, 0.7]]), *chain)
    assert np.exp(passes.log_likelihood) == pytest.approx(0.1935)

    fit = pr.HiddenMarkovModel(2, random_state=0).fit(pd.DataFrame({"x": list("aaaabbbb" * 9)}))
    middles = ("a", "b", None)
    *known, gap = (np.exp(fit.score(pd.DataFrame({"x": ["a", x, "b"]}))) for x in middles)
    assert gap == pytest.approx(sum(known))


@pytest.mark.parametrize("inference", ["variational", "mle"])
@pytest.mark.parametrize(
    "X",
    [[0, 0.1, -0.1, 0.05, 0, 100], np.outer(np.arange(30) % 7 + 0.5, [1, 2])],
    ids=["spike", "line"],
)
def test_a_chain_on_degenerate_steps_stays_proper(X, inference):
    fit = pr.HiddenMarkovModel(2, inference=inference, random_state=0).fit(np.array(X))
    np.testing.assert_allclose(fit.transitions_.sum(axis=1), 1)
    assert np.isfinite(fit.score(np.array(X)))
    assert np.isfinite(fit.summary().to_numpy()).all()


def test_unlike_sequences_give_one_fit_in_either_order(rng):
    a, b = rng.normal(6 * (np.arange(60) // 10 % 2)), rng.normal(6, 1, 25)
    fits = [
        pr.HiddenMarkovModel(2, random_state=0).fit(np.concatenate(pair), list(map(len, pair)))
        for pair in ((a, b), (b, a))
    ]
    pd.testing.assert_frame_equal(*(fit.summary() for fit in fits), atol=1e-3)


def test_naive_bayes_on_one_value_is_even():
    fit = pr.NaiveBayes().fit([[1.0], [1.0]], [0, 1])
    np.testing.assert_allclose(fit.predict_proba([[1.0]]), 0.5)


def test_perplexity_ignores_repeats_and_an_empty_document_gets_the_prior(rng):
    counts = rng.multinomial(30, rng.dirichlet(np.full(20, 0.2), 2)[rng.integers(2, size=60)])
    fit = pr.TopicModel(2, random_state=0).fit(counts)
    assert fit.perplexity(np.tile(counts, (10, 1))) == pytest.approx(fit.perplexity(counts))
    np.testing.assert_allclose(fit.transform(0 * counts[:1])[0], fit.alpha_ / fit.alpha_.sum())
