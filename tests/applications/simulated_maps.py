"""A robot that laps a ring among some trees."""

import numpy as np
import pandas as pd

SD = np.array([0.05, 0.03, 0.01])


def matrix(pose):
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    return np.array([[cos, -sin, pose[0]], [sin, cos, pose[1]], [0, 0, 1]])


def between(a, b):
    found = np.linalg.solve(matrix(a), matrix(b))
    return np.array([found[0, 2], found[1, 2], np.arctan2(found[1, 0], found[0, 0])])


def laps(rng, steps=60, lap=20, trees=4):
    """The edges in order of time, and the true vertices. Trees have ids from 1000."""
    angles = 2 * np.pi * np.arange(steps) / lap
    radius = lap / 5 * (1 + np.arange(steps) / (6 * lap))
    poses = np.column_stack([radius * np.sin(angles), lap / 5 - radius * np.cos(angles), angles])
    points = np.column_stack([rng.normal([0, lap / 5], lap / 8, (trees, 2)), np.zeros(trees)])
    rows = []
    for j in range(1, steps):
        for i in [j - 1, *([j - lap] if j >= lap and j % 2 else [])]:
            # The error, which is the truth as seen from the measurement, is the noise.
            seen = between(between(poses[j], poses[i]), between(SD * rng.normal(size=3), [0, 0, 0]))
            rows.append([i, j, *seen, SD[0] ** -2, 0, 0, SD[1] ** -2, 0, SD[2] ** -2])
        if trees and j % 3 == 0:
            seen = between(poses[j], points[k := j // 3 % trees])[:2] + 0.1 * rng.normal(size=2)
            rows.append([j, 1000 + k, *seen, np.nan, 100, 0, np.nan, 100, np.nan, np.nan])
    names = ["source", "target", "dx", "dy", "dtheta", "I11", "I12", "I13", "I22", "I23", "I33"]
    return pd.DataFrame(rows, columns=names), np.vstack([poses, points])
