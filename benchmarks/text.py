"""The classifier against scikit-learn, and topics against tomotopy."""

import gzip

import numpy as np
from scipy import sparse
from sklearn import metrics, naive_bayes, pipeline
from sklearn.feature_extraction.text import CountVectorizer

import priorly as pr
from benchmarks.harness import compare, timed


def _messages(options):
    (path,) = (p for p in (options.data / "spam").iterdir() if p.name != "TERMS.txt")
    rows = [line.split("\t", 1) for line in path.read_text("utf-8").splitlines()]
    return [text for _, text in rows], [label for label, _ in rows]


def _classifiers(name, X, y, test, repeats):
    def quality(fit):
        loss = metrics.log_loss(test[1], fit.predict_proba(test[0]))
        return f"accuracy {fit.score(*test):.4f}, log loss {loss:.4f}"

    peer = pipeline.make_pipeline(CountVectorizer(), naive_bayes.MultinomialNB())
    ours = timed(lambda _: pr.NaiveBayes().fit(X, y), repeats)
    return compare(
        name, "scikit-learn", ours, timed(lambda _: peer.fit(X, y), repeats, False), quality
    )


def sms(options):
    X, y = _messages(options)
    yield _classifiers("SMS", X[:4000], y[:4000], (X[4000:], y[4000:]), options.repeats)


def million(options):
    """Each message is half of one training message and half of another of its class."""
    X, y = _messages(options)
    rng, words = np.random.default_rng(0), [text.split() for text in X[:4000]]
    first, labels = rng.integers(4000, size=10**6), np.array(y[:4000])
    second = first.copy()
    for label in set(y):
        own = labels[first] == label
        second[own] = rng.permutation(first[own])
    texts = [" ".join(words[a][::2] + words[b][1::2]) for a, b in zip(first, second, strict=True)]
    yield _classifiers("1,000,000 messages", texts, labels[first], (X[4000:], y[4000:]), 1)


def _news(options):
    """The training documents as tokens and as counts, and the held-out ones as tokens."""
    with gzip.open(options.data / "topics" / "ap.dat.gz", "rt") as file:
        pairs = [np.array([x.split(":") for x in line.split()[1:]], int) for line in file]
    documents = [np.repeat(*own.T) for own in pairs]
    train = documents[:-246]
    rows, words = np.repeat(np.arange(len(train)), list(map(len, train))), np.concatenate(train)
    counts = sparse.csr_array((np.ones(words.size), (rows, words)), (len(train), 10_473))
    seen = counts.sum(axis=0) > 0
    return train, counts, [own[seen[own]] for own in documents[-246:]]


def _perplexity(topics, documents):
    """The same for every library: shares by EM on the even tokens, scored on the odd ones."""
    logs = []
    for tokens in documents:
        given, shares = topics[:, tokens[::2]], np.full(len(topics), 1 / len(topics))
        for _ in range(50):
            shares = shares * (given @ (1 / (shares @ given))) + 0.1
            shares /= shares.sum()
        logs.append(np.log(shares @ topics[:, tokens[1::2]]))
    return f"{len(topics)} topics, perplexity {np.exp(-np.concatenate(logs).mean()):,.0f}"


def _tomotopy(size, documents, seed):
    import tomotopy

    model = tomotopy.HDPModel(seed=seed) if size == "auto" else tomotopy.LDAModel(k=size, seed=seed)
    for tokens in documents:
        model.add_doc(list(map(str, tokens)))
    model.train(500, workers=2)
    live = [k for k in range(model.k) if size != "auto" or model.is_live_topic(k)]
    topics = np.zeros((len(live), 10_473))
    topics[:, list(map(int, model.used_vocabs))] = [model.get_topic_word_dist(k) for k in live]
    return topics


def news(size, options):
    train, counts, test = _news(options)
    pr.TopicModel(random_state=0).fit(counts[:20])
    ours = timed(lambda s: pr.TopicModel(size, random_state=s).fit(counts).components_, 1, False)
    theirs = timed(lambda seed: _tomotopy(size, train, seed), 1, False)
    yield compare(f"AP, {size} topics", "tomotopy", ours, theirs, lambda x: _perplexity(x, test))


def scaling(options):
    counts = _news(options)[1]
    for copies in (1, 10):
        X = sparse.vstack([counts] * copies)
        run = timed(lambda s, X=X: pr.TopicModel(50, random_state=s).fit(X), 1, copies == 1)
        yield f"{X.sum():,.0f} tokens: {run.seconds:.1f} s"


WORKLOADS = {
    "sms": sms,
    "million": million,
    "lda": lambda options: news(50, options),
    "hdp": lambda options: news("auto", options),
    "scaling": scaling,
}
