import numpy as np

from tests.applications.simulated_maps import laps
from tests.applications.simulated_words import recordings, sentence_pairs
from tests.laws.case import Case


def takes(rng):
    sounds, words = recordings(rng, 12, ("up", "down"))
    return [sound[:2400] for sound in sounds], words


CASES = [
    Case(
        "PoseGraph",
        "laps",
        lambda rng: laps(rng)[:1],
        answer=lambda model, edges: np.column_stack(
            [model.predict(edges)[:, :2], model.predictive(edges).std()[:, :2]]
        ),
        in_units=lambda c, edges: (
            (
                edges.assign(
                    dx=edges.dx * c, dy=edges.dy * c, I11=edges.I11 / c**2, I22=edges.I22 / c**2
                ),
            ),
            c,
        ),
        capped={"max_iter": 1},
        exempt={"updates_agree_with_one_fit": "alternate edges are disconnected; see its tests"},
    ),
    Case(
        "SpeechRecogniser",
        "glides",
        takes,
        {"n_states": 3, "sample_rate": 8000},
        answer=lambda model, sounds, _: np.log(model.predict_proba(sounds) + 1e-30),
        in_units=lambda factor, sounds, words: (([factor * x for x in sounds], words), 1.0),
        capped={"max_iter": 1},
        exempt={"updates_agree_with_one_fit": "earlier recordings keep their paths; see its tests"},
    ),
    Case(
        "Translator",
        "animals",
        lambda rng: tuple(sentence_pairs(rng, 40)[:2]),
        answer=lambda model, source, target: np.column_stack(
            [
                model.n_best(source, 1).probability,
                model.links(source, target).groupby("sentence").probability.sum(),
            ]
        ),
        capped={"max_iter": 1},
    ),
]
