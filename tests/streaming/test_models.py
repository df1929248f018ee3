import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import priorly as pr
from priorly import distributions as dist
from priorly.models.mixture import streaming
from priorly.models.text import shards, topics
from priorly.names import ESTIMATORS

CONJUGATES = [
    ({"likelihood": dist.Normal}, {"x": "z"}),
    ({"likelihood": dist.Normal}, {"x": "x", "groups": "f", "sample_weight": "w"}),
    ({"likelihood": dist.Poisson, "prior": "empirical"}, {"x": "count", "groups": "g"}),
    ({"likelihood": dist.Poisson}, {"x": "count", "exposure": "positive"}),
    ({"likelihood": dist.Categorical}, {"x": "f"}),
    ({"likelihood": dist.MultivariateNormal}, {"x": ["x", "y"]}),
]


@pytest.mark.parametrize(("arguments", "columns"), CONJUGATES)
def test_conjugate_models_stream_and_merge_exactly(table, cut, arguments, columns):
    def fit(rows):
        return pr.Conjugate(**arguments).fit(**{name: rows[c] for name, c in columns.items()})

    whole = fit(table)
    tolerance = 1e-6 if "prior" in arguments else 1e-9
    shards = (table[::2], table[1::2]) if columns["x"] == "f" else (table[:2000], table[2000:])
    for other in (fit(cut(table)), fit(shards[0]).merge(fit(shards[1]))):
        pd.testing.assert_frame_equal(other.summary(), whole.summary(), rtol=tolerance, atol=0)
        assert other.evidence().log_value == pytest.approx(whole.evidence().log_value, rel=1e-10)
        assert (other.n_rows_, other.n_missing_) == (whole.n_rows_, whole.n_missing_)


def texts(rng, count):
    words = np.array([[f"{a}{b}{c}" for b in "aeiou" for c in "klmnp"] for a in "bcd"])
    labels = np.sort(rng.integers(0, 3, count))
    own = np.where(rng.random((count, 20)) < 0.9, labels[:, None], rng.integers(0, 3, (count, 20)))
    lines = [" ".join(row) for row in words[own, rng.integers(0, 25, own.shape)]]
    return pd.DataFrame({"text": lines, "label": labels})


def test_naive_bayes_is_the_same_streamed(table, cut, monkeypatch):
    monkeypatch.setattr(shards, "MOST_ROWS", 1000)
    mail = texts(np.random.default_rng(0), 6000)
    for rows, X, y in ((table, ["x", "z", "f", "h"], "hit"), (mail, "text", "label")):
        lazy = cut(rows)
        streamed, whole = (pr.NaiveBayes().fit(t[X], t[y]) for t in (lazy, rows))
        assert streamed.evidence().log_value == pytest.approx(whole.evidence().log_value, 1e-10)
        found = streamed.predict_proba(lazy[X]).compute()
        np.testing.assert_allclose(found, whole.predict_proba(rows[X]), atol=1e-8)


def test_naive_bayes_merges_shards_with_other_words_and_classes():
    mail = texts(np.random.default_rng(0), 600)
    a, b, whole = (
        pr.NaiveBayes(calibrate=False).fit(t.text, t.label) for t in (mail[:250], mail[250:], mail)
    )
    mixed = ["bak cak dak", "bak cak"]
    np.testing.assert_allclose(b.merge(a).predict_proba(mixed), whole.predict_proba(mixed), 1e-9)


@pytest.mark.parametrize("kind", [pr.PCA, pr.FactorAnalysis])
@pytest.mark.parametrize(("gaps", "patterns"), [(0, 1000), (30, 1000), (30, 2)])
def test_factors_are_the_same_streamed(kind, gaps, patterns, monkeypatch):
    monkeypatch.setattr("priorly.models.factor_analysis.rows.MOST_PATTERNS", patterns)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2)) @ rng.normal(size=(2, 7)) + 50 + 0.5 * rng.normal(size=(900, 7))
    X[rng.integers(0, 400, gaps), rng.integers(0, 7, gaps)] = np.nan
    lazy = da.from_array(X, ((0, 1, 499, 400), 7))
    size = 2 if gaps else "auto"
    streamed, whole = kind(size).fit(lazy), kind(size).fit(X)
    assert streamed.n_components_ == 2
    np.testing.assert_allclose(streamed.components_, whole.components_, atol=1e-9)
    np.testing.assert_allclose(streamed.transform(lazy).compute(), whole.transform(X), atol=1e-8)
    assert streamed.evidence().log_value == pytest.approx(whole.evidence().log_value, 1e-10)


@pytest.fixture
def blobs(monkeypatch):
    monkeypatch.setattr(streaming, "MOST_SAMPLED_ROWS", 600)
    rng = np.random.default_rng(0)
    labels = np.sort(rng.choice(3, 6000, p=[0.5, 0.3, 0.2]))
    return np.array([[0, 0], [7, 0], [0, 7]])[labels] + rng.normal(size=(6000, 2)), labels


def test_a_gaussian_mixture_is_fitted_to_every_row(blobs):
    X, labels = blobs
    lazy = da.from_array(X, 1000)
    streamed, whole = (pr.GaussianMixture(random_state=0).fit(rows) for rows in (lazy, X))
    np.testing.assert_allclose(streamed.means_, whole.means_, atol=1e-3)
    assert streamed.evidence().log_value == pytest.approx(whole.evidence().log_value, abs=0.1)
    assert adjusted_rand_score(streamed.predict(lazy).compute(), labels) > 0.99
    assert streamed.shown_ is None


def test_a_mixture_of_a_table_knows_levels_that_its_sample_lacks(blobs, cut):
    X, labels = blobs
    rows = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.array(list("pqr"))[labels]})
    rows["n"] = np.random.default_rng(1).poisson(1 + 3 * labels)
    rows.loc[5999, "kind"] = "rare"
    streamed, whole = (pr.Mixture(3, random_state=0).fit(t) for t in (cut(rows), rows))
    pd.testing.assert_frame_equal(streamed.summary(), whole.summary(), atol=1e-3)


def test_topics_are_refined_on_every_document(cut, monkeypatch):
    monkeypatch.setattr(topics, "MOST_SAMPLED_ENTRIES", 5000)
    rows = texts(np.random.default_rng(0), 4500)
    streamed = pr.TopicModel(3, random_state=0).fit(cut(rows)["text"])
    whole = pr.TopicModel(3, random_state=0).fit(rows.text)
    assert "refined" in streamed.diagnostics().method
    assert streamed.vocabulary_ == whole.vocabulary_
    assert streamed.counts_.sum() == pytest.approx(whole.counts_.sum(), rel=1e-4)
    new = texts(np.random.default_rng(1), 300).text
    assert streamed.perplexity(new) == pytest.approx(whole.perplexity(new), rel=0.02)
    assert streamed.transform(cut(rows)["text"]).compute().shape == (4500, 3)


STREAMED = {
    *("Conjugate", "Regression", "LinearRegression", "LogisticRegression", "PoissonRegression"),
    *("NaiveBayes", "GaussianMixture", "Mixture", "PCA", "FactorAnalysis", "TopicModel"),
}


@pytest.mark.parametrize("name", sorted(set(ESTIMATORS) - STREAMED))
def test_any_other_model_says_that_it_needs_memory_and_reads_nothing(name):
    kind, poisoned = (
        getattr(pr, name),
        da.ones((10, 2)).map_blocks(lambda _: 1 / 0, meta=np.ones(0)),
    )
    with pytest.raises(pr.PriorlyError, match=f"{name} needs the data in memory"):
        kind.__new__(kind).fit(poisoned)


def test_arguments_must_be_cut_alike(table, cut):
    lazy = cut(table.dropna())
    for y, cause in [
        (cut(table.dropna(), [10])["y"], "2 and 8 partitions"),
        (cut(table)["y"], "rows in different arguments"),
        (table.y, "must be lazy too"),
    ]:
        with pytest.raises(pr.PriorlyError, match=cause):
            pr.LinearRegression().fit(lazy[["x", "z"]], y)


def test_sparse_counts_in_a_dask_array(rng):
    from scipy import sparse

    labels = np.arange(200) % 2
    counts = sparse.csr_matrix(rng.poisson(np.array([[3, 1, 0.2], [0.2, 1, 3]])[labels]))
    lazy = da.from_array(counts, (60, -1), asarray=False)
    found = pr.NaiveBayes().fit(lazy, labels).predict_proba(lazy).compute()
    np.testing.assert_allclose(
        found, pr.NaiveBayes().fit(counts, labels).predict_proba(counts), 1e-7
    )
