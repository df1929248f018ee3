import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

import priorly as pr
from priorly.models.text.words import count_words
from tests.laws.cases.text import messages, rows


@given(st.lists(st.text("abÄя7 \n,'-", max_size=12), min_size=1, max_size=5))
def test_words_match_a_regular_expression(texts):
    counts, words = count_words(texts)
    for text, row in zip(texts, counts.toarray(), strict=True):
        expected = Counter(re.findall(r"\w+|\S", text.lower().replace("7", "0")))
        assert {w: n for w, n in zip(words, row, strict=True) if n} == expected


def test_marks_stay_in_their_words_and_currency_stands_alone():
    assert count_words(["हिन्दी cafe\u0301 CAFÉ £5", None])[1] == ["0", "café", "£", "हिन्दी"]


def test_counts_match_the_dirichlet_multinomial_and_smoothing_is_recovered():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = rng.multinomial(12, rng.dirichlet(np.full(200, 0.4), 3)[y])
    fit = pr.NaiveBayes(calibrate=False).fit(sparse.csr_array(X), y)
    smoothing = fit.features_[0].smoothing
    logs = [
        stats.dirichlet_multinomial.logpmf(X[:5], X[y == k].sum(axis=0) + smoothing, 12)
        + np.log((y == k).sum() + 1)
        for k in range(3)
    ]
    np.testing.assert_allclose(fit.predict_proba(X[:5]), special.softmax(logs, axis=0).T, 1e-8)
    assert smoothing == pytest.approx(0.4, rel=0.25)


def test_held_out_scores_are_those_of_a_fit_without_the_row():
    texts, y = messages(np.random.default_rng(0))
    texts[0] += " unique"
    whole, rest = pr.NaiveBayes().fit(texts, y), pr.NaiveBayes().fit(texts[1:], y[1:])
    feature = rest.features_[0]
    object.__setattr__(feature, "smoothing", whole.features_[0].smoothing)
    feature, counts = feature.read(texts[:1], True)
    np.testing.assert_allclose(whole.held_out_.scores[0], feature.score(counts)[0][0])


def test_calibration_undoes_copied_columns():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    x = y + rng.normal(size=3000)
    X, best = np.tile(x[:, None], 6), log_loss(y, special.expit(x - 0.5))
    assert log_loss(y, pr.NaiveBayes().fit(X, y).predict_proba(X)) < best + 0.005
    assert log_loss(y, pr.NaiveBayes(calibrate=False).fit(X, y).predict_proba(X)) > best + 0.3


def test_message_by_message_equals_one_fit():
    texts, y = messages(np.random.default_rng(0))
    plain, tempered = pr.NaiveBayes(calibrate=False), pr.NaiveBayes()
    for text, label in zip(texts[:40], y, strict=False):
        plain.partial_fit([text], [label])
        tempered.partial_fit([text], [label])
    whole = pr.NaiveBayes(calibrate=False).fit(texts[:40], y[:40])
    np.testing.assert_allclose(plain.predict_proba(texts), whole.predict_proba(texts), atol=1e-6)
    assert tempered.score(texts[40:], y[40:]) > 0.9


def test_reasons_add_up_to_the_log_odds():
    fit = pr.NaiveBayes().fit(["win cash now", "cash prize", "see you", "you ok"], list("sshh"))
    blank, chances = fit.predict_proba(["", "cash cash you zebra"])
    odds = np.log(chances[1] / chances[0]) - np.log(blank[1] / blank[0])
    reasons = fit.explain("cash cash you zebra")
    assert reasons.sum() == pytest.approx(odds)
    assert list(reasons.index) == ["cash", "you"]


def test_gaps_and_unseen_categories_count_for_nothing():
    fit = pr.NaiveBayes(calibrate=False).fit(*rows(np.random.default_rng(0)))
    found = fit.predict_proba(pd.DataFrame({"x": [None, None], "hue": ["green", None]}))
    np.testing.assert_allclose(found, [(fit.class_counts_ + 1) / 152] * 2)


def test_odd_input():
    assert pr.NaiveBayes().fit(["a", ""], ["x", "x"]).predict(["b"]).tolist() == ["x"]
    assert pr.NaiveBayes().fit(["", ""], [0, 1]).predict_proba(["b"])[0, 0] == pytest.approx(0.5)
    for X, y, words in [("ab", [1, 2], "one text"), (["a", "b"], [1, None], "row 2 has no label")]:
        with pytest.raises(pr.PriorlyError, match=words):
            pr.NaiveBayes().fit(X, y)


def test_cross_validation():
    assert cross_val_score(pr.NaiveBayes(), *messages(np.random.default_rng(0)), cv=3).mean() > 0.9
