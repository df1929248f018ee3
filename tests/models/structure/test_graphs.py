import networkx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import metrics

import priorly as pr
from priorly.models.block_model.edges import EdgeList
from priorly.models.block_model.engine import Adjacency, Groups


def planted(rng, rates, nodes=240):
    groups, activity = rng.integers(len(rates), size=nodes), rng.uniform(0.4, 1.6, nodes)
    chances = np.outer(activity, activity) * np.asarray(rates)[groups][:, groups]
    return sparse.csr_array(rng.random(chances.shape) < chances), groups


@pytest.mark.parametrize(
    ("rates", "directed"),
    [
        (0.01 + 0.2 * np.eye(4), False),
        ([[0.005, 0.1], [0.1, 0.005]], False),
        (0.005 + 0.2 * np.roll(np.eye(3), 1, axis=1), True),
        ([[0.03]], False),
        ([[0.03]], True),
    ],
)
def test_planted_groups_are_found(rng, rates, directed):
    matrix, groups = planted(rng, rates)
    model = pr.BlockModel(directed=directed, random_state=0).fit(matrix)
    assert model.n_components_ == len(rates)
    assert metrics.adjusted_rand_score(groups, model.labels_) > 0.95


@pytest.mark.parametrize("directed", [False, True])
def test_the_bound_of_a_hard_partition_is_its_probability(rng, directed):
    graph = EdgeList.of(list(range(8)), rng.integers(8, size=(25, 2)), directed)
    network, labels = Adjacency(graph.matrix(), directed), np.repeat([0, 1], [3, 5])
    state = Groups.of(network, np.eye(2)[labels])
    expected, edges = np.log(6 * 120 / 362880), network.matrix.toarray()
    means, pairs = np.outer(network.activity[0], network.activity[-1]), ~np.eye(8, dtype=bool)
    for r, s in [(0, 0), (1, 1), (0, 1), (1, 0)][: 4 if directed else 3]:
        cells = np.outer(labels == r, labels == s) & (pairs if directed else np.triu(pairs))
        shape, rate = (part[r, s] for part in state.statistics.prior)
        grid = stats.gamma.ppf((np.arange(20_000) + 0.5) / 20_000, shape, scale=1 / rate)
        expected += np.log(
            stats.poisson.pmf(edges[cells], grid[:, None] * means[cells]).prod(axis=1).mean()
        )
    assert state.bound == pytest.approx(expected, abs=0.01)


def test_every_form_of_a_graph_gives_one_answer_and_isolated_nodes_stay(rng):
    matrix, _ = planted(rng, 0.01 + 0.3 * np.eye(2), 60)
    graph = networkx.from_scipy_sparse_array(matrix + matrix.T)
    table = pd.DataFrame(graph.edges, columns=["Source", "Target"]).assign(note="x")
    bounds = [
        pr.BlockModel(random_state=0).fit(g).bound_
        for g in (graph, matrix + matrix.T, table, list(graph.edges))
    ]
    np.testing.assert_allclose(bounds, bounds[0], atol=0.01)
    graph.add_node("alone")
    model = pr.BlockModel(random_state=0).fit(graph)
    np.testing.assert_allclose(*model.predict_proba(["alone", "unseen"]), atol=0.02)


def test_links_are_predicted_and_new_edges_bring_a_new_group(rng):
    matrix, groups = planted(rng, 0.01 + 0.25 * np.eye(3))
    edges = rng.permutation(np.column_stack(sparse.triu(matrix, 1).nonzero()))
    held, edges = edges[:200], edges[200:]
    early = (groups[edges] < 2).all(axis=1)
    model = pr.BlockModel(random_state=0).fit(edges[early])
    assert model.n_components_ == 2
    assert model.partial_fit(edges[~early]).n_components_ == 3
    scores = model.link_probability(np.vstack([held, rng.integers(240, size=(200, 2))]))
    assert metrics.roc_auc_score(np.arange(400) < 200, scores) > 0.8
