"""Clusters, factors, dictionaries and graphs against scikit-learn and graph-tool."""

import json
import os
import subprocess
import tempfile
import warnings

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn import decomposition, metrics, mixture

import priorly as pr
from benchmarks.harness import Timed, compare, timed

warnings.simplefilter("ignore")


def clustered(seed):
    rng = np.random.default_rng(seed)
    means, labels = rng.normal(0, 2, (8, 10)), rng.integers(8, size=100_000)
    roots = np.linalg.cholesky(stats.wishart(20, np.eye(10) / 20).rvs(8, random_state=rng))
    return means[labels] + np.einsum(
        "nij,nj->ni", roots[labels], rng.normal(size=(100_000, 10))
    ), labels


def mixtures(size, peer, options):
    X, labels = clustered(0)

    def quality(model):
        found = model.predict(X)
        return f"{np.unique(found).size} clusters, ARI {metrics.adjusted_rand_score(labels, found):.3f}"

    ours = timed(lambda seed: pr.GaussianMixture(size, random_state=seed).fit(X), options.repeats)
    slow = size == "auto"
    theirs = timed(lambda seed: peer(seed).fit(X), 1 if slow else 5, warm_up=not slow)
    yield compare(
        f"Mixture, 100,000 x 10, {size}", str(peer(0)).partition("(")[0], ours, theirs, quality
    )


def mixture_seeds(options):
    X, labels = clustered(0)
    fits = [pr.GaussianMixture(random_state=seed).fit(X) for seed in range(10)]
    scores = [metrics.adjusted_rand_score(labels, fit.predict(X)) for fit in fits]
    yield f"Ten seeds: {[fit.n_components_ for fit in fits]} clusters, least ARI {min(scores):.4f}"


def factored(rng, rows, columns, rank, uneven):
    noise = rng.uniform(0.5, 1.5, columns) if uneven else 1.0
    return rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns)) + noise * rng.normal(
        size=(rows, columns)
    )


def factors(options):
    peers = {pr.PCA: decomposition.PCA("mle"), pr.FactorAnalysis: decomposition.FactorAnalysis(10)}
    for kind, peer in peers.items():
        X, held = np.split(
            factored(np.random.default_rng(0), 120_000, 100, 10, kind is not pr.PCA), [100_000]
        )
        runs = [
            timed(lambda _, model=model, X=X: model.fit(X), options.repeats)
            for model in (kind(), peer)
        ]
        name = f"{kind.__name__}, 100,000 x 100"
        yield compare(
            name, "scikit-learn", *runs, lambda m, held=held: f"held-out score {m.score(held):.4f}"
        )


def ranks(options):
    for kind in (pr.PCA, pr.FactorAnalysis):
        for missing in (0, 0.3):
            right = 0
            for seed in range(40):
                rng, rank = np.random.default_rng(seed), 1 + seed % 6
                X = factored(rng, 300, 25, rank, kind is not pr.PCA)
                X[rng.random(X.shape) < missing] = np.nan
                right += kind().fit(X).n_components_ == rank
            yield f"{kind.__name__}, {missing:.0%} missing: the true rank in {right} of 40"


def dictionary(options):
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(60, 32))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    clean = (rng.normal(size=(7000, 60)) * (rng.random((7000, 60)).argsort(axis=1) < 3)) @ atoms
    X, held = np.split(clean + 0.05 * rng.normal(size=clean.shape), [6000])

    def quality(model):
        error = np.std(model.transform(held) @ model.components_ - clean[6000:])
        recovered = (np.abs(atoms @ model.components_.T).max(axis=1) > 0.98).mean()
        return f"{recovered:.0%} of atoms, held-out error {error:.4f}"

    ours = timed(lambda seed: pr.DictionaryLearning(random_state=seed).fit(X), options.repeats)
    # It is told the true numbers of atoms, and runs as by default and then without stopping early.
    for label, stopping in [
        ("default", {}),
        ("10 passes", {"max_iter": 10, "tol": 0, "max_no_improvement": None}),
    ]:
        peer = decomposition.MiniBatchDictionaryLearning(
            60, alpha=0.2, transform_n_nonzero_coefs=3, random_state=0, **stopping
        )
        theirs = timed(lambda _, peer=peer: peer.fit(X), 1, warm_up=False)
        yield compare(
            "Dictionary, 6,000 x 32, 60 atoms",
            f"MiniBatchDictionaryLearning, {label}",
            ours,
            theirs,
            quality,
        )


GRAPH_TOOL = """
import json, sys, time, numpy as np, graph_tool as gt, graph_tool.draw
from graph_tool.inference import minimize_blockmodel_dl
graph, size, runs = gt.Graph(np.load(sys.argv[1]), directed=False), int(sys.argv[2]), []
limits = dict(B_min=size, B_max=size) if size else {}
for seed in range(5):
    gt.seed_rng(seed); started = time.perf_counter()
    state = minimize_blockmodel_dl(graph, multilevel_mcmc_args=limits)
    runs.append((time.perf_counter() - started, state.get_blocks().a.tolist()))
print(json.dumps(sorted(runs)[2]))
"""


def graphs(options):
    """graph-tool comes from conda-forge: name its Python in GRAPH_TOOL_PYTHON."""
    for name, size in (("football", 0), ("polblogs", 2), ("email_eu_core", 0)):
        edges = pd.read_csv(options.data / "graphs" / f"{name}_edges.csv").to_numpy()
        truth = pd.read_csv(options.data / "graphs" / f"{name}_nodes.csv")["community"].to_numpy()
        matrix = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), (truth.size,) * 2)
        parts = sparse.csgraph.connected_components(matrix, directed=False)[1]
        kept = np.flatnonzero(parts == np.bincount(parts).argmax())
        edges = np.column_stack(sparse.triu((matrix + matrix.T)[kept][:, kept], 1).nonzero())
        ours = timed(
            lambda seed, e=edges, k=size: (
                pr.BlockModel(k or "auto", random_state=seed).fit(e).labels_
            ),
            5,
        )
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, edges)
            command = [
                os.environ["GRAPH_TOOL_PYTHON"],
                "-W",
                "ignore",
                "-c",
                GRAPH_TOOL,
                file.name,
                str(size),
            ]
            theirs = Timed(*json.loads(subprocess.check_output(command)))

        def quality(labels, truth=truth[kept]):
            score = metrics.normalized_mutual_info_score(truth, labels)
            return f"{np.unique(labels).size} groups, NMI {score:.3f}"

        yield compare(name, "graph-tool", ours, theirs, quality)


def large_graphs(options):
    for count in (100_000, 1_000_000):
        rng, nodes = np.random.default_rng(0), count // 10
        first = rng.integers(nodes, size=count)
        inside = rng.integers(nodes // 10, size=count) * 10 + first % 10
        edges = np.column_stack(
            [first, np.where(rng.random(count) < 0.7, inside, rng.integers(nodes, size=count))]
        )
        seconds, fit = timed(
            lambda seed, e=edges: pr.BlockModel(random_state=seed).fit(e), 1, count < 10**6
        )
        score = metrics.normalized_mutual_info_score(np.array(fit.nodes_) % 10, fit.labels_)
        yield f"{count:,} edges: {seconds:.1f} s, {fit.n_components_} of 10 groups, NMI {score:.3f}"


WORKLOADS = {
    "mixture-auto": lambda options: mixtures(
        "auto", lambda s: mixture.BayesianGaussianMixture(n_components=20, random_state=s), options
    ),
    "mixture-told": lambda options: mixtures(
        8, lambda s: mixture.GaussianMixture(8, random_state=s), options
    ),
    "mixture-seeds": mixture_seeds,
    "factors": factors,
    "ranks": ranks,
    "dictionary": dictionary,
    "graphs": graphs,
    "large-graphs": large_graphs,
}
