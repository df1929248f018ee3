from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorly.models.ngrams.model import NGrams, _discounts

WORDS = 6
SENTENCES = st.lists(st.lists(st.integers(1, WORDS - 1), max_size=7), max_size=12)


def coded(sentences):
    return np.array([w for s in sentences for w in s], int), np.cumsum([0, *map(len, sentences)])


def kneser_ney(sentences, order, history, word):
    """The textbook recursion, on tuples."""
    framed = [("<s>", *s, 0) for s in sentences]
    raw = Counter(
        s[at - n : at]
        for s in framed
        for n in range(1, order + 1)
        for at in range(max(n, 2), len(s) + 1)
    )
    chance, history = 1 / WORDS, ("<s>", *history)
    for n in range(1, min(order, len(history) + 1) + 1):
        counts = {
            gram: count
            if n == order or gram[0] == "<s>"
            else sum(other[1:] == gram for other in raw)
            for gram, count in raw.items()
            if len(gram) == n
        }
        taken = _discounts(np.array(list(counts.values()), int))
        own = {g[-1]: c for g, c in counts.items() if g[:-1] == history[len(history) - n + 1 :]}
        if own:
            count, spare = own.get(word, 0), sum(taken[min(c, 3)] for c in own.values())
            chance = (count - taken[min(count, 3)] + spare * chance) / sum(own.values())
    return chance


@given(SENTENCES, st.integers(1, 4), st.lists(st.integers(1, WORDS - 1), max_size=4))
def test_chances_follow_the_recursion_and_sum_to_one(sentences, order, history):
    model = NGrams.learn(*coded(sentences), WORDS, order)
    endings = [[], *([word] for word in range(1, WORDS))]
    chances = [np.exp(model.log_prob(*coded([history + last]))[len(history)]) for last in endings]
    assert sum(chances) == pytest.approx(1)
    assert chances == pytest.approx(
        [kneser_ney(sentences, order, history, w) for w in range(WORDS)]
    )
    if order == 2:
        assert np.exp(model.following()[([0, *history])[-1]]) == pytest.approx(chances)


def test_a_model_that_backs_off_in_a_circle_is_refused():
    fields = vars(NGrams.learn(*coded([[1, 2]]), WORDS, 2))
    with pytest.raises(ValueError, match="circle"):
        NGrams(**fields | {"shorter": np.arange(fields["words"].size)})
