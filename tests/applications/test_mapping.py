import gzip
import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import priorly as pr
from priorly.cli.main import main
from tests.applications.simulated_maps import between, laps

STEP = "EDGE_SE2 {} {} 1 0 0 100 0 0 100 0 100\n"


@pytest.fixture(scope="module")
def world():
    edges, truth = laps(np.random.default_rng(0))
    return edges, truth, pr.PoseGraph().fit(edges)


def fit_text(folder, text):
    (folder / "graph.g2o").write_text(text)
    return pr.PoseGraph().fit(folder / "graph.g2o")


def test_mode_and_covariances_equal_a_general_optimisers(rng):
    edges, truth = laps(rng, 14, 8, 1)
    edges.loc[edges.dtheta.notna(), ["I12", "I13", "I23"]] = 150.0, -400.0, 900.0

    def residuals(x):
        places = dict(enumerate([np.zeros(3), *x[:-2].reshape(-1, 3)])) | {1000: [*x[-2:], 0]}
        found = []
        for e in edges.itertuples():
            size = 2 if np.isnan(e.dtheta) else 3
            seen = between(places[e.source], places[e.target])
            error = between([e.dx, e.dy, np.nan_to_num(e.dtheta)], seen)[:size]
            weight = np.array([[e.I11, e.I12, e.I13], [e.I12, e.I22, e.I23], [e.I13, e.I23, e.I33]])
            found += list(error @ np.linalg.cholesky(weight[:size, :size]))
        return found

    best = optimize.least_squares(residuals, truth.ravel()[3:-1], xtol=1e-12, ftol=1e-12)
    fit, covariance = pr.PoseGraph().fit(edges), np.linalg.inv(best.jac.T @ best.jac)
    assert fit.chi_square_ == pytest.approx(2 * best.cost)
    np.testing.assert_allclose(np.sin(fit.summary()["mean"][3:]), np.sin(best.x), atol=1e-5)
    np.testing.assert_allclose(fit.summary().sd[3:], np.sqrt(covariance.diagonal()), 1e-4)
    places = [6, 7, 8, -2, -1]
    np.testing.assert_allclose(fit.covariance(3, 1000), covariance[np.ix_(places, places)], 0, 1e-6)


def test_ellipses_cover_the_truth():
    distances = []
    for seed in range(60):
        edges, truth = laps(np.random.default_rng(seed), 30, 12, 2)
        fit = pr.PoseGraph().fit(edges)
        error = fit.mode_[20, :2] - truth[20, :2]
        distances.append(error @ np.linalg.solve(fit.covariances_[20, :2, :2], error))
    assert 1.3 < np.mean(distances) < 2.8


def test_draws_have_the_joint_covariance(world):
    fit = world[2]
    draws = fit.sample(20_000, random_state=0)[:, [10, 45]].reshape(-1, 6)
    expected = fit.covariance(10, 45)
    np.testing.assert_allclose(np.cov(draws.T), expected, atol=0.04 * expected.max())
    np.testing.assert_allclose(fit.posterior_["poses"].cov[10], expected[:3, :3], 1e-6)
    assert fit.probability(f"x[10] > {fit.mode_[10, 0]}") == pytest.approx(0.5, abs=0.06)


def spoil(edges, rng, count):
    false = edges[edges.dtheta.notna()].sample(count, random_state=rng)
    sources = rng.integers(25, size=count)
    return pd.concat(
        [edges, false.assign(source=sources, target=sources + rng.integers(25, 35, count))]
    )


@pytest.mark.parametrize("seed", range(4))
def test_false_closures_leave_the_map_as_it_was(world, seed):
    edges, _, clean = world
    spoilt = spoil(edges, np.random.default_rng(seed), 5)
    fit = pr.PoseGraph().fit(spoilt)
    np.testing.assert_allclose(fit.mode_[:, :2], clean.mode_[:, :2], atol=1e-4)
    assert (fit.edges_.p_false > 0.5).tolist() == [False] * len(edges) + [True] * 5
    with pytest.warns(pr.CheckWarning, match="Chi-square"):
        pr.PoseGraph(robust=False).fit(spoilt)


def test_a_false_first_sighting_is_outvoted(world):
    edges = world[0].copy()
    first = edges.index[edges.target == 1001][0]
    edges.loc[first, "dx"] += 6
    assert pr.PoseGraph().fit(edges).edges_.query("not believed").index.tolist() == [first]


def test_understated_noise_is_reported_and_no_closure_is_blamed(world):
    edges = world[0].copy()
    edges[["I11", "I22", "I33"]] *= 400
    with pytest.warns(pr.CheckWarning, match="stated noise"):
        fit = pr.PoseGraph().fit(edges)
    np.testing.assert_allclose(fit.mode_[:, :2], world[2].mode_[:, :2], atol=1e-3)


def test_steps_as_they_arrive_give_the_whole_fit(world, rng):
    spoilt = spoil(world[0], rng, 3)
    time = np.where(spoilt.dtheta.isna(), spoilt.source, spoilt.target)
    model = pr.PoseGraph()
    for _, arrived in spoilt.groupby(time // 4):
        model.partial_fit(arrived)
    np.testing.assert_allclose(model.mode_[:, :2], world[2].mode_[:, :2], atol=1e-4)
    np.testing.assert_allclose(model.covariances_, world[2].covariances_, atol=1e-6)


def test_order_and_poor_starting_values_do_not_matter(world):
    edges, _, clean = world
    fit = pr.PoseGraph().fit(edges.sample(frac=1, random_state=0), clean.vertices_.iloc[:, 1:4] * 0)
    assert fit.chi_square_ == pytest.approx(clean.chi_square_)


def test_fixed_vertices_stay(tmp_path):
    vertices = "VERTEX_SE2 0 5 5 0\nVERTEX_SE2 2 7.2 5 0\nFIX 0 2\n"
    fit = fit_text(tmp_path, vertices + STEP.format(0, 1) + STEP.format(1, 2))
    assert fit.poses_.x.tolist() == pytest.approx([5, 6.1, 7.2])
    assert fit.poses_.cov_x_x.tolist() == pytest.approx([0, 0.005, 0])


def test_victoria_park_lines_hold_covariances(tmp_path):
    fit = fit_text(
        tmp_path, "ODOMETRY 0 1 1 0 0 0.04 0 0 0.01 0 0.01\nLANDMARK 1 2 0 3 0.5 0 0.25\n"
    )
    assert fit.landmarks_.loc[2].tolist() == pytest.approx([1, 3, 0.04 + 0.09 + 0.5, 0, 0.26])


def test_files_as_people_save_them(world, tmp_path):
    world[2].to_g2o(path := tmp_path / "map.g2o")
    text = "# a map\n\n" + path.read_text().lower().replace(" ", "\t ").replace("\n", " # .\r\n")
    path.write_bytes(gzip.compress(text.encode("utf-16")))
    assert pr.PoseGraph().fit(path).chi_square_ == pytest.approx(world[2].chi_square_)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("EDGE_SE2 1 2 1 0 0 100 0", "line 2 .* needs 11 values"),
        ("EDGE_SE3:QUAT 1 2", "line 2 .* only 2-D"),
        ("EDGE_SE2 1 2 1,5 0 0 1 0 0 1 0 1", "line 2 .* decimal mark"),
        ("EDGE_SE2 1 2 nan 0 0 1 0 0 1 0 1", "line 2 .* finite"),
        ("EDGE_SE2 1 2 1 0 0 1 2 0 1 0 1", "line 2 .* positive definite"),
        (STEP.format(1, 2**63), "line 2 .* not an id"),
        (STEP.format(1, 1), "line 2: vertex 1 is measured from itself"),
        ("EDGE_SE2_XY 0 1 1 0 1 0 1", "line 2: 1 is sighted as a landmark"),
        (STEP.format(5, 6), "line 2: the graph is disconnected.* 5, 6"),
        ("VERTEX_SE2 9 0 0 0", "line 2 .* disconnected"),
        ("VERTEX_XY 1 0 0", "line 2 .* is a pose"),
        (
            "EDGE_SE2_XY 0 9 1 0 1 0 1\nEDGE_SE2_XY 2 9 1 0 1 0 1",
            "line 3: .* not determine vertex 2",
        ),
    ],
)
def test_bad_files_name_the_cause(tmp_path, rest, cause):
    with pytest.raises(pr.PriorlyError, match=cause):
        fit_text(tmp_path, STEP.format(0, 1) + rest)


WILD = [
    "",
    "0",
    "-1",
    "3",
    "1e12",
    "1e24",
    "1e-24",
    "1e-320",
    "inf",
    "x",
    "FIX",
    "\n",
    str(2**63 - 1),
]
SEED = (
    "VERTEX_SE2 0 0 0 0 \n VERTEX_SE2 1 1 0 0 \n VERTEX_XY 9 1 1 \n FIX 0 \n "
    + " ".join(STEP.format(*pair).replace("\n", " \n") for pair in [(0, 1), (1, 2), (2, 3), (1, 3)])
    + " LANDMARK 1 9 0 1 1 0 1 \n EDGE_SE2_XY 3 9 -2 1 1 0 1"
).split(" ")


@settings(max_examples=150)
@given(st.dictionaries(st.integers(0, len(SEED) - 1), st.sampled_from(WILD), max_size=4))
def test_any_file_works_or_names_its_line(tmp_path_factory, edits):
    text = " ".join(edits.get(at, word) for at, word in enumerate(SEED))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pr.CheckWarning)
        try:
            outcome = np.isfinite(fit_text(tmp_path_factory.getbasetemp(), text).summary()).all(
                axis=None
            )
        except pr.PriorlyError as error:
            outcome = re.match(r"line \d+", str(error)) or print(error)
    assert outcome


def test_the_command_maps_resumes_and_spares_its_input(world, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world[2].to_g2o("map.g2o")
    assert main(["slam", "map.g2o", "--json", "--save", "m", "--output", "poses.csv"]) == 0
    assert json.loads(capsys.readouterr().out)["chi_square"] == pytest.approx(world[2].chi_square_)
    assert len(pd.read_csv("poses.csv")) == 64
    (tmp_path / "more").write_text(STEP.format(59, 60))
    assert main(["slam", "more", "--resume", "m", "--output", "out.g2o", "--plot", "m.png"]) == 0
    assert len(pr.PoseGraph().fit("out.g2o").poses_) == 61
    assert main(["slam", "map.g2o", "--output", "map.g2o"]) == 2
    assert "overwrite" in capsys.readouterr().err
