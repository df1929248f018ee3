import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import priorly as pr
from priorly.cli.main import main


def random_network(seed, size=7, **arguments):
    """With its joint distribution as one array."""
    rng, variables, operands = np.random.default_rng(seed), {}, []
    sizes = rng.integers(1, 4, size) + (np.arange(size) < 3)
    for at in range(size):
        parents = rng.permutation(at)[: rng.integers(4)].tolist()
        table = rng.dirichlet(np.ones(sizes[at]), tuple(sizes[parents]))
        states = [f"s {k}" for k in range(sizes[at])]
        variables[f"v{at}"] = {
            "states": states,
            "parents": [f"v{p}" for p in parents],
            "table": table,
        }
        operands += [table, [*parents, at]]
    return pr.BayesianNetwork.from_tables(variables, **arguments), np.einsum(*operands, range(size))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_answers_equal_enumeration(seed):
    net, joint = random_network(seed)
    known = {"v6": "s 0", "v1": {"s 0": 0.2, "s 1": 0.7}}
    joint[..., 1:] = 0
    joint = np.einsum("ab...,b->ab...", joint, [0.2, 0.7, 0, 0][: joint.shape[1]])
    assert net.probability(known) == pytest.approx(joint.sum())
    joint /= joint.sum()
    for at, found in enumerate(net.marginals(known).values()):
        np.testing.assert_allclose(found, np.einsum(joint, range(7), [at]), atol=1e-12)
    pair = np.einsum(joint, range(7), [4, 0])
    np.testing.assert_allclose(net.query(["v4", "v0"], known), pair.ravel(), atol=1e-12)
    assert joint[tuple(int(s[-1]) for s in net.explain(known).values())] == joint.max()
    bits = (pair * np.log2(pair / np.outer(pair.sum(1), pair.sum(0)))).sum()
    assert net.informative("v0", known)["v4"] == pytest.approx(bits, abs=1e-9)
    if net.independent("v0", "v4", ["v6"]):
        assert net.informative("v0", {"v6": "s 0"})["v4"] < 1e-9


def test_draws_and_the_sampled_answer_agree_with_the_exact_one(capsys):
    known, net = {"v6": "s 0", "v2": "s 1"}, random_network(3, random_state=0)[0]
    exact = net.query(["v0", "v5"], known)
    drawn = net.sample(20_000, known).value_counts(["v0", "v5"], normalize=True)
    assert (drawn - exact).abs().max() < 0.015
    rough = net.set_params(memory_limit=1e-9).query(["v0", "v5"], known)
    assert rough.attrs["method"] == "likelihood weighting"
    assert 0 < (rough - exact).abs().max() < 4 * rough.attrs["std_error"] < 0.02


def test_thousands_of_observations_do_not_underflow():
    sensor = {"states": "ab", "parents": "x", "table": [[0.1, 0.9], [0.1, 0.9]]}
    sensors = {f"y{at}": sensor for at in range(1500)}
    net = pr.BayesianNetwork.from_tables({"x": {"states": "ab", "table": [0.3, 0.7]}} | sensors)
    np.testing.assert_allclose(net.query("x", dict.fromkeys(sensors, "a")), [0.3, 0.7])


def test_a_collider_is_learned_through_gaps():
    rng = np.random.default_rng(0)
    a, b, d = rng.random((3, 4000)) < 0.4
    table = pd.DataFrame({"c": (a | b) ^ (rng.random(4000) < 0.1), "a": a, "b": b, "d": d})
    net = pr.BayesianNetwork().fit(table.mask(rng.random(table.shape) < 0.15))
    assert [v["parents"] for v in net.variables_.values()] == [["a", "b"], [], [], []]
    assert net.independent("a", "b")
    assert not net.independent("a", "b", "c")
    assert net.probability({"c": True}, {"a": True}) == pytest.approx(0.9, abs=0.02)


def test_evidence_is_the_product_of_predictions():
    rows = random_network(1, 3)[0].sample(12, random_state=0)
    states = {name: sorted(set(rows[name])) for name in rows}
    net = pr.BayesianNetwork({"v1": "v0", "v2": ["v0", "v1"]}, states).fit(rows[:1])
    expected = -np.log([len(own) for own in states.values()]).sum()
    for at in range(1, 12):
        expected += net.score_samples(rows[at : at + 1])[0]
        net.partial_fit(rows[at : at + 1])
    assert net.evidence().log_value == pytest.approx(expected)


BIF = """variable a { type discrete [ 2 ] { x, y }; }
variable b { type discrete [ 2 ] { x, y }; } // a comment
probability ( a ) { table 1, 0; }
probability ( b | a ) { (x) 0.2, 0.8;
  (y) 0.5, 0.5; }
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(y)", "(z)", "line 5: unknown state 'z'"),
        ("0.2, 0.8", "0.2", "line 4: expected 2"),
        ("0.2,", "0.3,", r"P\(b \| a=x\) sums to 1.1"),
        ("(y) 0.5, 0.5;", "", "lacks a row"),
        ("( a ) { table", "( a | b ) { default", "cycle"),
        ("", "", "impossible"),
    ],
)
def test_faults_are_named(tmp_path, old, new, message):
    (tmp_path / "n.bif").write_text(BIF.replace(old, new))
    with pytest.raises(pr.PriorlyError, match=message):
        pr.BayesianNetwork.read(tmp_path / "n.bif").query("b", {"a": "y"})


def test_the_command_reads_what_was_written(tmp_path, capsys):
    net, path = random_network(5)[0], str(tmp_path / "n.bif")
    net.write(path)
    assert main(["query", path, "V0", "--given", "v2=S 1", "--json"]) == 0
    found = [row["probability"] for row in json.loads(capsys.readouterr().out)["answer"]]
    np.testing.assert_allclose(found, net.query("v0", {"v2": "s 1"}))
    assert main(["query", path, "--given", "v2=nine"]) == 2
