import numpy as np
import pytest

import priorly as pr
from priorly.models.text import collapsed
from tests.laws.cases.text import messages


def planted(size, documents=500):
    rng = np.random.default_rng(size)
    topics = rng.dirichlet(np.full(500, 0.05), size)
    shares = rng.dirichlet(np.full(size, 0.2), documents)
    return rng.multinomial(80, shares @ topics), topics, shares


@pytest.mark.parametrize("size", [1, 3, 8])
def test_planted_topics_are_recovered_in_number_and_content(size):
    X, topics, shares = planted(size)
    fit = pr.TopicModel(random_state=0).fit(X)
    overlap = np.sqrt(topics) @ np.sqrt(fit.components_).T
    assert fit.n_components_ == size
    assert overlap.max(axis=1).min() > 0.97
    assert np.abs(fit.transform(X)[:, overlap.argmax(axis=1)] - shares).mean() < 0.04
    assert fit.beta_ == pytest.approx(0.05, rel=0.5)


def test_threads_change_nothing(monkeypatch):
    X = planted(8, 600)[0]
    assert np.count_nonzero(X) > 20_000
    expected = pr.TopicModel(8, random_state=0).fit(X).components_
    monkeypatch.setattr(collapsed, "map_threads", map)
    np.testing.assert_array_equal(pr.TopicModel(8, random_state=0).fit(X).components_, expected)


def test_perplexity_and_coherence_match_sums_by_hand():
    X = planted(3, 60)[0]
    fit = pr.TopicModel(1).fit(X)
    odd = np.concatenate([np.repeat(np.arange(500), row)[1::2] for row in X])
    assert fit.perplexity(X) == pytest.approx(np.exp(-np.log(fit.components_[0, odd]).mean()))
    a, b = (X[:, fit.top_words(2)[0]] > 0).T
    both = (a & b).mean()
    assert fit.coherence(X, 2)[0] == pytest.approx(np.log(a.mean() * b.mean()) / np.log(both) - 1)


def test_a_stream_comes_close_to_one_fit():
    X, stream = planted(3)[0], pr.TopicModel(3, random_state=0)
    for batch in np.split(X[:400], 4):
        stream.partial_fit(batch)
    whole = pr.TopicModel(3, random_state=0).fit(X[:400])
    assert stream.perplexity(X[400:]) == pytest.approx(whole.perplexity(X[400:]), rel=0.02)


def test_texts_empty_documents_and_new_words():
    fit = pr.TopicModel(random_state=0).fit(messages(np.random.default_rng(0))[0])
    assert sorted("".join({word[0] for word in top}) for top in fit.top_words()) == list("bcd")
    np.testing.assert_allclose(fit.transform(["", "the"]), [fit.alpha_ / fit.alpha_.sum()] * 2)
    assert fit.partial_fit(["bax zebra the"]).vocabulary_[-1] == "zebra"
    with pytest.raises(pr.PriorlyError, match="no words"):
        pr.TopicModel().fit(["", "the 12"])


@pytest.mark.parametrize("size", [4, 8, 12, 17, 40])
def test_a_sweep_rounds_alike_wherever_its_scratch_lies(size):
    from priorly.models.text.collapsed import _sweep

    def swept(gap):
        rng, single, count = np.random.default_rng(0), np.float32, 50
        memory = np.full(2000, 0.1, single)
        beliefs = rng.dirichlet(np.ones(size), count).astype(single)
        topics, inverse = (rng.random(shape, single) + 1 for shape in ((count, size), size))
        _sweep(
            np.array([0, count]), np.arange(count), np.ones(count, single), beliefs,
            beliefs.sum(axis=0, keepdims=True), topics, inverse, memory[:size], single(0.1),
            single(1), np.zeros_like(topics), memory[size + gap :],
        )  # fmt: skip
        return beliefs.tobytes()

    assert len({swept(gap) for gap in (0, 4, 16, 300)}) == 1
