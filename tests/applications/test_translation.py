import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import priorly as pr
from priorly.applications.translation import alignment
from priorly.applications.translation.decoder import WEIGHTS, Decoder
from priorly.applications.translation.phrases import SCORES, extract_phrases
from priorly.applications.translation.text import Corpus, Tokens, split_word
from priorly.cli.main import main
from tests.applications.simulated_words import sentence_pairs


@pytest.fixture(scope="module")
def corpus():
    return sentence_pairs(np.random.default_rng(0))


@pytest.fixture(scope="module")
def model(corpus):
    return pr.Translator().fit(*corpus[:2])


def as_written(lines):
    return [line.capitalize().replace(" .", ".") for line in lines]


def test_new_sentences_are_linked_and_translated(model):
    source, target, links = sentence_pairs(np.random.default_rng(1), 40)
    assert model.align(source, target) == links
    assert model.predict(source) == target


def test_raw_text_works_on_either_side_of_training(corpus, model):
    source, target, _ = sentence_pairs(np.random.default_rng(1), 10)
    raw = pr.Translator().fit(*map(as_written, corpus[:2]))
    for translator, given_text in [
        (raw, source),
        (raw, as_written(source)),
        (model, as_written(source)),
    ]:
        assert translator.predict(given_text) == as_written(target)
    assert raw.align(["Le loup voit un chat noir."], ["The wolf sees a black cat."]) == [
        "0-0 1-1 2-2 3-3 4-5 5-4"
    ]


def test_unknown_words_are_copied_and_empty_lines_kept(model):
    assert model.predict(["le chat voit Zoé .", " ", "Zoé"]) == ["the cat sees Zoé .", "", "Zoé"]


@pytest.mark.parametrize(
    "pieces",
    [
        "l' eau ,",
        "l&apos;",
        "&apos;s",
        "kid 's",
        "( 3.5 % )",
        "U.S.",
        "« qu’ il »",
        "bien-être ...",
        "हिंदी ।",
    ],
)
def test_words_split_where_a_tokeniser_would(pieces):
    assert split_word(pieces.replace(" ", "")) == pieces.split()


@given(
    st.lists(st.text(st.sampled_from("al'.,\"-é1 &;") | st.characters(), max_size=12), max_size=4)
)
def test_tokens_lose_no_character(lines):
    tokens = Tokens.of(lines)
    for line, start, stop in zip(lines, tokens.bounds, tokens.bounds[1:], strict=False):
        words = [""] * len(line.split())
        for code, at in zip(tokens.codes[start:stop], tokens.words[start:stop], strict=True):
            assert tokens.spellings[code]
            words[at] += tokens.spellings[code]
        assert words == line.split()


def test_link_probabilities_equal_a_sum_over_all_alignments(model):
    lexicon, lines = model.lexicon_, ("le chat le chien", "the dog the")
    words = model.source_words_, model.target_words_
    codes = [side.encode(Tokens.of([line])).codes for side, line in zip(words, lines, strict=True)]
    weights = lexicon.weights(np.array(list(itertools.product(*codes))).T).reshape(4, 3)
    posteriors = []
    for side, table in enumerate([weights, weights.T]):
        m, n = table.shape
        linked = (1 - alignment._FROM_NONE) * table / lexicon.totals(side)[codes[side], None]
        emitted = linked + alignment._FROM_NONE * lexicon.unaligned(1 - side)[codes[1 - side]]
        jumps, found = np.roll(lexicon.jumps[side] + 1, -alignment._FAR), np.zeros((m, n))
        for path in itertools.product(range(m), repeat=n):
            moves = [
                jumps[b - a] / jumps[np.arange(m) - a].sum()
                for a, b in itertools.pairwise([-1, *path])
            ]
            found[path, range(n)] += (
                np.prod(moves) * jumps[m - path[-1]] * emitted[path, range(n)].prod()
            )
        posteriors.append(found / found.sum(axis=0) * linked / emitted)
    expected, links = np.sqrt(posteriors[0] * posteriors[1].T), model.links(lines[:1], lines[1:])
    assert len(links) == (expected > 0.01).sum() > 2
    np.testing.assert_allclose(links.probability, expected[links.source, links.target], 1e-5)


@given(st.sets(st.tuples(st.integers(0, 4), st.integers(0, 5)), max_size=6), st.integers(1, 3))
def test_phrases_are_the_spans_that_no_link_leaves(model, links, longest):
    source, target = (Corpus(np.arange(n) + 2, np.array([0, n])) for n in (5, 6))
    places = np.array(sorted(links), int).reshape(-1, 2).T
    table = extract_phrases(source, target, alignment.Links(*places, None), model.lexicon_, longest)
    found = [
        tuple(tuple(x[x > 0] - 2) for x in pair)
        for pair in zip(table.source_words(), table.targets, strict=True)
    ]
    spans = (
        [tuple(range(a, b)) for a in range(n) for b in range(a + 1, min(a + longest, n) + 1)]
        for n in (5, 6)
    )
    expected = [
        (a, b)
        for a, b in itertools.product(*spans)
        if any(i in a for i, _ in links) and all((i in a) == (j in b) for i, j in links)
    ]
    assert sorted(found) == sorted(expected)


def test_the_search_finds_the_best_of_all_derivations(model):
    tokens, table, best = Tokens.of(["chat noir voit un"]), model.phrases_, {}
    codes = model.source_words_.encode(tokens).codes

    def grow(left, end, words, score):
        if not left:
            fluency = model.language_.log_prob(np.array(words), np.array([0, len(words)])).sum()
            best[words] = max(best.get(words, -np.inf), score + WEIGHTS["language"] * fluency)
        for start, length, row in zip(*table.matches(codes), strict=True):
            if (span := set(range(start, start + length))) <= left:
                more = tuple(int(word) for word in table.targets[row] if word)
                gain = table.scores[row] @ [WEIGHTS[name] for name in SCORES] + WEIGHTS["phrase"]
                gain += WEIGHTS["word"] * len(more) - WEIGHTS["jump"] * abs(start - end)
                grow(left - span, start + length, words + more, score + gain)

    grow(set(range(4)), 0, (), 0.0)
    found = Decoder(table, model.language_, WEIGHTS, 500, 6).translate(codes, [], 10)
    assert list(found.values()) == pytest.approx(sorted(best.values(), reverse=True)[:10])
    assert found == pytest.approx({words: best[words] for words in found})


def test_n_best_are_distinct_and_in_order(model):
    table = model.n_best(["un loup vert mord le chat ."], 4)
    assert table.translation[0] == "a green wolf bites the cat ."
    assert table.translation.nunique() == 4
    assert table.probability.is_monotonic_decreasing
    assert 0.5 < table.probability.sum() <= 1


def test_a_long_line_keeps_every_word(model, corpus):
    found = model.predict([" ".join(corpus[0][:30])])[0]
    assert sorted(found.split()) == sorted(" ".join(corpus[1][:30]).split())


def test_pairs_that_cannot_be_used_are_counted(corpus):
    fit = pr.Translator().fit([*corpus[0], "", "le " * 500], [*corpus[1], "a dog", "the", "", ""])
    assert (fit.n_rows_, fit.n_left_out_) == (300, 2)


def test_the_commands_train_run_and_align(corpus, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, lines in {
        "fr": corpus[0],
        "en": corpus[1],
        "short": corpus[1][:-1],
        "new": ["Le loup suit un chat."],
    }.items():
        (tmp_path / name).write_text("\r\n".join(lines), "utf-8-sig")

    def run(line, status=0):
        assert main(["translate", *line.split()]) == status
        return capsys.readouterr()[bool(status)]

    run("train fr en --save m --alignments links --output phrases.csv")
    assert (tmp_path / "links").read_text().splitlines() == corpus[2]
    assert pd.read_csv("phrases.csv").query("source == 'chat noir'").target.iloc[0] == "black cat"
    assert run("align m fr en").splitlines() == corpus[2]
    assert run("run m new") == "The wolf follows a cat.\n"
    assert len(json.loads(run("run m new --n-best 3 --json"))["sentences"][0]["n_best"]) == 3
    assert "300 lines but the target has 299" in run("train fr short", 2)
    assert "overwrite" in run("train fr en --alignments en", 2)
    assert "overwrite" in run("run m new --output new", 2)
