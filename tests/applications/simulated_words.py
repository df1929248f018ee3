"""Made-up speech, and a made-up pair of languages."""

import numpy as np

# Each word is two resonances that glide, in hertz.
GLIDES = {
    "up": ([300, 700], [1000, 2400]),
    "down": ([750, 300], [2300, 900]),
    "stop": ([500, 300, 700], [1500, 2600, 1200]),
}


def say(word, seed, rate=8000):
    """The same seed gives the same sound at any rate, but for a faint hiss."""
    rng = np.random.default_rng(seed)
    seconds, pitch, size = rng.uniform([0.3, 100, 0.93], [0.45, 160, 1.07])
    times = np.arange(int(seconds * rate)) / rate
    harmonics = pitch * np.arange(1, int(3700 / pitch))[:, None]
    paths = [size * np.interp(times, np.linspace(0, seconds, len(x)), x) for x in GLIDES[word]]
    gains = sum(1 / (1 + ((harmonics - path) / 120) ** 2) for path in paths)
    wave = (gains * np.sin(2 * np.pi * harmonics * times + rng.uniform(0, 6, harmonics.shape))).sum(
        axis=0
    )
    return 0.05 * wave * np.sin(np.pi * times / seconds) ** 0.5 + 1e-5 * rate**0.5 * rng.normal(
        size=times.size
    )


def recordings(rng, count=18, words=tuple(GLIDES)):
    labels = [words[at % len(words)] for at in range(count)]
    return [say(word, rng.integers(2**32)) for word in labels], labels


NOUNS = {"chat": "cat", "chien": "dog", "cheval": "horse", "oiseau": "bird", "loup": "wolf"}
COLOURS = {"noir": "black", "blanc": "white", "rouge": "red", "vert": "green"}
VERBS = {"voit": "sees", "suit": "follows", "mord": "bites"}
ARTICLES = {"le": "the", "un": "a"}


def sentence_pairs(rng, count=300):
    """Tokenised French and English, with the true links. A colour changes sides with its noun."""
    found = []
    for _ in range(count):
        pairs, order = [], []
        for ending in (VERBS, {".": "."}):
            kinds = [ARTICLES, NOUNS, *[COLOURS] * (rng.random() < 0.5), ending]
            order += [len(pairs) + at for at in ([0, 2, 1, 3] if len(kinds) == 4 else range(3))]
            pairs += [list(kind.items())[rng.integers(len(kind))] for kind in kinds]
        links = " ".join(f"{i}-{j}" for i, j in enumerate(order))
        found.append((" ".join(a for a, _ in pairs), " ".join(pairs[at][1] for at in order), links))
    return [list(column) for column in zip(*found, strict=True)]
