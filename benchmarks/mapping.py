"""Pose graphs: the mode and all covariances against GTSAM, and maps with false closures."""

import time

import numpy as np
import pandas as pd

import priorly as pr
from benchmarks.harness import compare, timed
from priorly.io.formats.g2o import INFORMATION, read_pose_graph, unpack_matrices

GRAPHS = ("intel", "manhattan", "CSAIL")


def _gtsam_problem(edges, vertices):
    import gtsam

    graph, start = gtsam.NonlinearFactorGraph(), gtsam.Values()
    graph.addPriorPose2(0, gtsam.Pose2(), gtsam.noiseModel.Isotropic.Sigma(3, 1e-6))
    poses = {0: gtsam.Pose2()} | {i: gtsam.Pose2(*row) for i, row in vertices.iterrows()}
    matrices = unpack_matrices(edges[INFORMATION].to_numpy(), edges.dtheta.to_numpy())
    for row, matrix in zip(edges.itertuples(), matrices, strict=True):
        step = gtsam.Pose2(row.dx, row.dy, row.dtheta)
        noise = gtsam.noiseModel.Gaussian.Information(matrix)
        graph.add(gtsam.BetweenFactorPose2(row.source, row.target, step, noise))
        if row.target == row.source + 1:
            poses.setdefault(row.target, poses[row.source].compose(step))
    for name, pose in poses.items():
        start.insert(name, pose)
    return graph, start


def speed(options):
    """Each side starts with the graph in memory, and is scored by its own objective."""
    import gtsam

    for name in GRAPHS:
        edges, vertices, _ = read_pose_graph(options.data / "slam" / f"{name}.g2o")
        graph, start = _gtsam_problem(edges, vertices)

        def peer(seed, graph=graph, start=start):
            mode = gtsam.GaussNewtonOptimizer(graph, start).optimize()
            marginals = gtsam.Marginals(graph, mode)
            spread = [marginals.marginalCovariance(key) for key in mode.keys()]  # noqa: SIM118
            return 2 * graph.error(mode), np.array(spread)

        def ours(seed, edges=edges, vertices=vertices):
            fit = pr.PoseGraph().fit(edges, vertices)
            return fit.chi_square_, fit.covariances_

        def quality(result):
            # The trace is the same in GTSAM's frame, the robot's, as in the map's.
            sd = np.sqrt(result[1][:, 0, 0] + result[1][:, 1, 1]).mean()
            return f"chi-square {result[0]:.7g}, mean SD {sd:.3f}"

        runs = (timed(side, max(options.repeats, 7)) for side in (ours, peer))
        yield compare(name, "GTSAM", *runs, quality)


def with_false_closures(edges, share, rng):
    """`share` as many again as the true closures: each a true one's reading, between random poses."""
    closures = edges[(edges.target - edges.source).abs() > 1]
    false = closures.sample(round(share * len(closures)), replace=True, random_state=rng)
    ends = np.sort(rng.integers(edges.target.max() - 1, size=(len(false), 2)), axis=1)
    return pd.concat([edges, false.assign(source=ends[:, 0], target=ends[:, 1] + 2)])


def false_closures(options, shares=(0.05,), seeds=range(10)):
    for name in GRAPHS:
        edges = read_pose_graph(options.data / "slam" / f"{name}.g2o").edges
        clean = pr.PoseGraph().fit(edges).mode_[:, :2]
        for share in shares:
            figures = []
            for seed in seeds:
                spoilt = with_false_closures(edges, share, np.random.default_rng(seed))
                started = time.perf_counter()
                fit = pr.PoseGraph().fit(spoilt)
                seconds = time.perf_counter() - started
                shift = np.sqrt(np.square(fit.mode_[:, :2] - clean).sum(axis=1).mean())
                true, false = np.split(fit.inliers_, [len(edges)])
                figures.append([seconds, shift, false.sum(), false.size, (~true).sum()])
            seconds, shift, kept, added, lost = np.array(figures).T
            yield (
                f"| {name}, {share:.0%} false | {np.median(seconds):.2f} s | RMS shift: median "
                f"{np.median(shift):.3f} m, worst {shift.max():.3f} m | {kept.sum():.0f} of "
                f"{added.sum():.0f} false kept, {lost.sum():.0f} true lost |"
            )


def victoria_park(options):
    edges = read_pose_graph(options.data / "slam" / "victoria_park.txt").edges
    seconds, fit = timed(lambda seed: pr.PoseGraph().fit(edges), options.repeats)
    doubted = (~fit.inliers_).sum()
    yield f"| Victoria Park | {seconds:.2f} s, chi-square {fit.chi_square_:.1f}, {doubted} doubted |"


WORKLOADS = {"speed": speed, "false": false_closures, "victoria": victoria_park}
