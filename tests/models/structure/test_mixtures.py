import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from sklearn import metrics, mixture

import priorly as pr
from priorly import distributions as dist
from priorly.cli.main import main
from tests.cli.test_fit import PENGUINS


def blobs(rng, count, rows=400, spread=6.0):
    labels = rng.integers(count, size=rows)
    return spread * np.eye(count)[labels] + rng.normal(size=(rows, count)), labels


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_one_clusters_bound_is_its_exact_evidence(covariance):
    model = pr.GaussianMixture(1, covariance, prior=dist.NormalInverseGamma(0, 1, 1, 1))
    assert model.fit([[-1], [0], [1], [2]]).evidence().log_value == pytest.approx(-7.630127)


@pytest.mark.parametrize("inference", ["auto", "mle"])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_finds_the_number_whatever_the_seed(rng, count, inference):
    X, labels = blobs(rng, count)
    for seed in range(3):
        model = pr.GaussianMixture(inference=inference, random_state=seed).fit(X)
        assert model.n_components_probabilities_.idxmax() == model.n_components_ == count
        assert metrics.adjusted_rand_score(labels, model.predict(X)) > 0.98


def test_em_agrees_with_scikit_learn(rng):
    X, _ = blobs(rng, 3, spread=3.5)
    ours = pr.GaussianMixture(3, inference="mle", random_state=0).fit(X)
    theirs = mixture.GaussianMixture(3, tol=1e-9, random_state=0).fit(X)
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=0.01)


@pytest.mark.parametrize(
    "options", [{}, {"covariance": "diagonal"}, {"inference": "gibbs", "n_components": 2}]
)
def test_the_density_is_normalised_and_a_gap_is_integrated_out(rng, options):
    model = pr.GaussianMixture(random_state=0, **options).fit(blobs(rng, 2, 40)[0] * [1, 30])
    grid = np.sinh(np.linspace(-9, 9, 4001))
    marginal = np.exp(model.score_samples(np.column_stack([grid, np.nan * grid])))
    assert integrate.trapezoid(marginal, grid) == pytest.approx(1, abs=1e-3)
    joint = np.exp(model.score_samples(np.column_stack([0 * grid, 30 * grid])))
    assert integrate.trapezoid(joint, 30 * grid) == pytest.approx(marginal[2000], rel=1e-3)


def partitions(count):
    for labels in itertools.product(*(range(at + 1) for at in range(count))):
        if all(label <= max(labels[:at], default=-1) + 1 for at, label in enumerate(labels)):
            yield np.array(labels)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_gibbs_matches_enumeration_and_the_bound_lies_below(rng, covariance):
    X = rng.normal(size=(7, 2)) + 3 * (np.arange(7) < 3)[:, None]
    full = covariance == "full"
    prior = (
        dist.NormalInverseWishart([1, 1], 0.3, 4, 2 * np.eye(2))
        if full
        else dist.NormalInverseGamma(1, 0.3, 2, 1)
    )

    def log_evidence(rows):
        """Each row's Student-t predictive given those before it."""
        total, strength, dof, mean, scale = 0.0, 0.3, 4.0, np.ones(2), 2 * np.eye(2)
        for x in rows:
            shape = scale * (strength + 1) / strength / (dof - full)
            each = stats.t.logpdf(x, dof, mean, np.sqrt(shape.diagonal())).sum()
            total += stats.multivariate_t.logpdf(x, mean, shape, dof - 1) if full else each
            scale = scale + strength / (strength + 1) * np.outer(x - mean, x - mean)
            mean, strength, dof = mean + (x - mean) / (strength + 1), strength + 1, dof + 1
        return total + special.gammaln(len(rows))

    subsets = {
        s: log_evidence(X[list(s)]) for s in itertools.product([False, True], repeat=7) if any(s)
    }
    every = np.array(list(partitions(7)))
    logs = np.array([sum(subsets[tuple(p == k)] for k in set(p)) for p in every]) - special.gammaln(
        8
    )
    chances = special.softmax(logs)
    model = pr.GaussianMixture("auto", covariance, "gibbs", prior, random_state=0).fit(X)
    sizes = model.n_components_probabilities_.reindex(range(1, 8), fill_value=0)
    np.testing.assert_allclose(sizes, np.bincount(every.max(axis=1), chances), atol=0.03)
    together = np.einsum("p,pij->ij", chances, every[:, :, None] == every[:, None, :])
    np.testing.assert_allclose(model.coclustering(), together, atol=0.04)
    assert special.logsumexp(logs) - 4 < model.evidence().log_value < special.logsumexp(logs)


def test_a_stream_grows_and_keeps_its_numbering(rng):
    X, labels = blobs(rng, 4, 800)
    model = pr.GaussianMixture(random_state=0).fit(X[labels < 2][:200])
    before = model.predict(X[labels < 2])
    for rows in np.split(np.arange(400, 800), 4):
        model.partial_fit(X[rows])
    assert model.n_components_ == 4
    assert (model.predict(X[labels < 2]) == before).mean() > 0.99
    assert metrics.adjusted_rand_score(labels, model.predict(X)) > 0.98


def test_a_mixed_table_clusters_and_its_gaps_are_filled(rng):
    kind = rng.integers(2, size=400)
    x = 5 * kind + rng.normal(size=400)
    columns = {
        "x": x,
        "twice": 2 * x + 0.3 * rng.normal(size=400),
        "visits": rng.poisson(1 + 7 * kind),
    }
    table = pd.DataFrame(
        columns | {"colour": np.where(kind, "red", "blue"), "wait": rng.exponential(1 + kind)}
    )
    gappy = table.mask(rng.random(table.shape) < 0.15)
    model = pr.Mixture(families={"wait": dist.Exponential}, random_state=0).fit(gappy)
    assert model.n_components_ == 2
    filled = model.impute(gappy)
    assert (filled.colour == table.colour).mean() > 0.99
    assert np.std((filled.x - x)[gappy.x.isna() & gappy.twice.notna()]) < 0.2
    low, high = model.predictive(gappy, "x").interval(0.9)
    assert 0.85 < ((low < x) & (x < high)).mean() < 0.95
    assert model.sample(4000)[0].visits.mean() == pytest.approx(table.visits.mean(), rel=0.1)


@pytest.mark.parametrize(
    "kind", [pr.GaussianMixture, pr.PCA, pr.FactorAnalysis, pr.DictionaryLearning]
)
def test_degenerate_data_give_finite_answers(rng, kind):
    plain = rng.normal(size=(30, 2))
    with_column = (np.column_stack([plain, np.full(30, value)]) for value in (7.0, np.nan))
    for X in (
        np.ones((20, 3)),
        np.repeat(plain[:3], 10, axis=0),
        plain[:1],
        rng.normal(size=(5, 40)),
        *with_column,
    ):
        model = kind().fit(X)
        assert np.isfinite(model.summary()).all(axis=None)
        assert np.isfinite(model.impute(X)).all()


def test_the_commands(capsys, tmp_path):
    output = tmp_path / "rows.csv"
    columns = [
        "--column",
        "bill_depth_mm",
        "--column",
        "flipper_length_mm",
        "--column",
        "bill_length_mm",
    ]
    assert (
        main(
            [
                "cluster",
                PENGUINS,
                *columns,
                "--clusters",
                "3",
                "--output",
                str(output),
                "--seed",
                "0",
            ]
        )
        == 0
    )
    assert "Unusual rows" in capsys.readouterr().out
    assert (
        metrics.adjusted_rand_score(pd.read_csv(PENGUINS).species, pd.read_csv(output).cluster)
        > 0.9
    )
    assert main(["reduce", PENGUINS, "--json", "--output", str(output)]) == 0
    assert (
        json.loads(capsys.readouterr().out)["n_components"]
        == pd.read_csv(output).filter(like="factor").shape[1]
        > 0
    )
    output.write_text(
        "a,b\n" + "".join(f"{k}{i},{k}{j}\n" for k in "pq" for i in range(9) for j in range(i))
    )
    assert main(["cluster", "--graph", str(output), "--json"]) == 0
    labels = json.loads(capsys.readouterr().out)["labels"]
    assert labels["p0"] == labels["p8"] != labels["q3"]
