"""The doubt about hidden values, against enumeration and against the complete rows."""

import itertools

import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly.models.bayesian_network import missing_information
from priorly.models.hidden_markov.missing_information import _covariance


def test_the_covariance_over_paths_equals_enumeration(rng):
    steps, links = 5, rng.random((4, 2, 2))
    emitted, moves = rng.normal(size=(steps, 2, 3)), rng.normal(size=(2, 2, 4))
    paths, at = np.array(list(itertools.product([0, 1], repeat=steps))), np.arange(steps)
    chances = links[at[:-1], paths[:, :-1], paths[:, 1:]].prod(axis=1)
    chances, visits = chances / chances.sum(), np.eye(2)[paths]
    linked = np.array([True, True, False, True])
    moved = moves[paths[:, :-1], paths[:, 1:]][:, linked]
    sums = np.hstack([emitted[at, paths].sum(axis=1), moved.sum(axis=1)])
    members = np.einsum("p,ptk->tk", chances, visits)
    pairs = np.einsum("p,pti,ptj->tij", chances, visits[:, :-1], visits[:, 1:])
    squares = np.einsum("tk,tka,tkb->ab", members, emitted, emitted)
    found = _covariance(members, pairs, linked, emitted, squares, moves)
    np.testing.assert_allclose(found, np.cov(sums.T, aweights=chances, ddof=0), atol=1e-12)


@pytest.mark.parametrize("most_joint", [300, 0])
def test_rows_whose_child_is_missing_add_nothing_to_its_table(most_joint, monkeypatch, rng):
    monkeypatch.setattr(missing_information, "_MOST_JOINT_CELLS", most_joint)
    a = rng.random(900) < 0.4
    table = pd.DataFrame({"a": a, "b": a ^ (rng.random(900) < 0.2)}).astype(str)
    table.loc[300:, "b"] = None
    gappy, complete = (pr.BayesianNetwork({"b": ["a"]}).fit(t) for t in (table, table[:300]))
    streamed = pr.BayesianNetwork({"b": ["a"]}).fit(table[::2]).partial_fit(table[1::2])
    expected = complete.summary()["sd"][2:]
    np.testing.assert_allclose(gappy.summary()["sd"][2:], expected, 0.02)
    np.testing.assert_allclose(streamed.summary()["sd"][2:], expected, 0.2)
