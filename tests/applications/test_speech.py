import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import signal

import priorly as pr
from priorly.applications.speech.inputs import extract_features
from priorly.applications.speech.network import WordNetwork, one_word, word_pairs
from priorly.cli.main import main
from priorly.io.formats.audio import spoken_words
from tests.applications.simulated_words import GLIDES, recordings, say


@pytest.fixture(scope="module")
def model():
    return pr.SpeechRecogniser(5, sample_rate=8000).fit(*recordings(np.random.default_rng(0), 30))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "takes").mkdir()
    for (at, rate), word in itertools.product(enumerate([8000, 16000, 22050, 44100]), GLIDES):
        sound = say(word, at, rate)
        soundfile.write(f"takes/{word}_{at}.WAV", np.column_stack([sound, sound / 2]), rate)
    return tmp_path


def test_new_recordings_are_recognised(model, rng):
    assert model.score(*recordings(np.random.default_rng(9), 30)) == 1


@pytest.mark.parametrize("rate", [11025, 16000, 48000])
def test_features_do_not_depend_on_the_rate_or_the_gain(rate):
    sound = say("up", 0)[:2240]
    versions = (sound, 8000), (100 * signal.resample(sound, round(0.28 * rate)), rate)
    low, high = (extract_features(version, 0, None, 5).features[3:22] for version in versions)
    assert np.abs(low - high).mean() < 0.03 * low.std(axis=0).mean()


def test_the_posterior_over_words_equals_a_sum_over_all_paths(rng):
    network, logs = (
        WordNetwork.join(rng.uniform(0.3, 0.8, (2, 2)), one_word(2)),
        rng.normal(size=(5, 7)),
    )
    np.testing.assert_allclose(network.transitions.sum(axis=1) + network.last, 1)
    paths = np.array(list(itertools.product(range(7), repeat=5)))
    weights = network.first[paths[:, 0]] * network.last[paths[:, -1]]
    weights *= network.transitions[paths[:, :-1], paths[:, 1:]].prod(axis=1) * np.exp(
        logs[range(5), paths].sum(axis=1)
    )
    sums = np.array([weights[(paths == state).any(axis=1)].sum() for state in (1, 4)])
    np.testing.assert_allclose(network.last_word(logs), sums / sums.sum())


@pytest.mark.parametrize("pause", [0.0, 0.1, 0.6])
def test_connected_words_come_with_their_times(model, rng, pause):
    words = ["up", "stop", "stop", "down", "up"]
    pieces = [
        x
        for at, word in enumerate(words)
        for x in (8e-4 * rng.normal(size=int(8000 * pause)), say(word, at))
    ]
    heard = model.transcribe([np.concatenate(pieces)])
    assert heard.word.tolist() == words
    edges = np.cumsum([len(piece) for piece in pieces]).reshape(-1, 2) / 8000
    np.testing.assert_allclose(heard[["start", "end"]], edges, atol=0.09)
    assert (heard.probability > 0.5).all()


def test_silence_around_a_word_changes_nothing(model):
    assert model.predict([np.pad(say(word, 5), 12_000) for word in GLIDES]).tolist() == list(GLIDES)


@pytest.mark.parametrize("second", [1, 2])
def test_the_sequence_prior_settles_what_the_sound_cannot(second):
    logs = np.full((4, 10), -20.0)
    logs[0, 1] = logs[1, 2] = logs[2, [4, 7]] = logs[3, [5, 8]] = 0.0
    network = WordNetwork.join(np.full((3, 2), 0.5), word_pairs([[1, second + 1]] * 5, 3))
    assert [heard.word for heard in network.decode(logs, np.empty(0, int), 1.0)] == [0, second]


def test_only_a_word_with_many_takes_gets_a_mixture(rng):
    sounds = [say("up", seed) for seed in range(35)] + [say("down", seed) for seed in range(3)]
    model = pr.SpeechRecogniser(2, sample_rate=8000, random_state=0)
    model.fit(sounds, ["up"] * 35 + ["down"] * 3).plot()
    assert [word.n_components for word in model.models_] == [1, 2]
    assert model.score(*recordings(rng, 6, ("up", "down"))) == 1


def test_an_update_adds_takes_and_words(rng):
    model = pr.SpeechRecogniser(5, sample_rate=8000).fit(*recordings(rng, 10, ("up", "down")))
    model.partial_fit(*recordings(rng, 10, ("up", "stop")))
    assert dict(zip(model.classes_, model.counts_, strict=True)) == {"down": 5, "stop": 5, "up": 10}
    assert model.score(*recordings(rng)) == 1


@pytest.mark.parametrize(
    ("sound", "cause"),
    [
        (np.zeros(8000), "silence"),
        (np.full(8000, 0.3), "silence"),
        (np.random.default_rng(0).normal(0, 0.1, 8000), "steady noise"),
        (np.ones(50), "too short"),
        (np.full(8000, np.nan), "finite"),
        ((np.ones(8000), 8), "sample rate"),
    ],
)
def test_what_is_not_speech_is_refused(model, sound, cause):
    with pytest.raises(pr.PriorlyError, match=f"recording 1: .*{cause}"):
        model.predict([say("up", 0), sound])


def test_the_commands_train_and_recognise(folder, capsys):
    assert main(["speech", "train", "takes", "--save", "m", "--states", "4", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["words"] == dict.fromkeys(GLIDES, 4)
    soundfile.write("one.wav", say("stop", 77, 32000), 32000, "PCM_24")
    assert main(["speech", "recognise", "m", "one.wav", "--output", "out.csv"]) == 0
    assert pd.read_csv("out.csv").word.tolist() == ["stop"]
    soundfile.write("two.wav", np.append(say("down", 78), say("up", 79)), 8000)
    (folder / "said.txt").write_text("Down up.\n\nstop\n")
    assert main(["speech", "recognise", "m", "two.wav", "--sentences", "said.txt", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["recordings"][0]["text"] == "down up"
    assert main(["speech", "recognise", "m", "takes", "--output", "takes/up_0.WAV"]) == 2


def test_words_may_be_folders(folder):
    for path in list(folder.glob("takes/*")):
        word, name = path.name.split("_")
        (folder / "words" / word).mkdir(parents=True, exist_ok=True)
        path.rename(folder / "words" / word / name)
    assert pr.SpeechRecogniser(3).fit("words").classes_.tolist() == sorted(GLIDES)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("a/ann_1 a/bo_1 b/ann_1 b/bo_1", "a a b b"),
        ("a/1 a/2 a/3 b/1 b/2 b/3", "a a a b b b"),
        ("x/a-1 x/b_1 x/c", "a b c"),
    ],
)
def test_the_layout_says_which_word_a_file_holds(names, words):
    assert spoken_words([Path(f"{name}.wav") for name in names.split()]) == words.split()


def test_a_layout_that_could_be_by_speaker_is_refused():
    with pytest.raises(pr.PriorlyError, match="--label"):
        spoken_words([Path(f"{who}/{word}_1.wav") for who in ("ann", "bo") for word in "abc"])


@pytest.mark.parametrize(
    ("kept", "cause"), [(3000, "cut short"), (20, "not a whole"), (0, "not a whole")]
)
def test_a_damaged_file_is_named(folder, capsys, kept, cause):
    path = folder / "takes" / "up_1.WAV"
    path.write_bytes(path.read_bytes()[:kept])
    assert main(["speech", "train", "takes"]) == 2
    assert f"up_1.WAV is {cause}" in capsys.readouterr().err
