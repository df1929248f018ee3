"""Gibbs sampling for matrix factorisation with learned priors (Salakhutdinov and Mnih, 2008).

A user or an item is a row: its bias, then its factors. The rows of a side are normal about a line in
the logarithm of their number of ratings. Each user has a noise precision of their own.
"""

import math
from itertools import pairwise

import numpy as np

from priorly.numerics import random
from priorly.numerics.arrays import Array, Integers, Matrix, Vector
from priorly.numerics.compile.jit import kernel
from priorly.numerics.special import special
from priorly.numerics.threads import run_threads

_PIECE_WORK = 200_000
_ROW_WORK = 20  # a row costs about as much as this many ratings
_PRIOR_ROWS, _PRIOR_VARIANCE = 10, 0.1
_SHAPES = np.geomspace(3, 300, 200)


@kernel
def _draw_rows(
    starts: Integers,
    partners: Array,
    ratings: Vector,
    rows: Matrix,
    precisions: Vector,
    others: Matrix,
    other_roots: Vector,
    centres: Matrix,
    prior: Matrix,
    squares: Vector,
    block: Matrix,
    stream: Integers,
) -> None:
    """Redraw each row, one entry at a time. `squares` gets the weighted squares of its residuals."""
    width = rows.shape[1]
    residuals, shift, noise = block[width], block[width + 1], block[width + 2, :width]
    for r in range(starts.size - 1):
        first, count = starts[r], starts[r + 1] - starts[r]
        for i in range(count):
            j = partners[first + i]
            root = other_roots[j]
            left = ratings[first + i] - others[j, 0] - rows[r, 0]
            block[0, i] = root
            for k in range(1, width):
                block[k, i] = root * others[j, k]
                left -= rows[r, k] * others[j, k]
            residuals[i] = root * left
        for k in range(width):
            shift[k] = rows[r, k] - centres[r, k]
        random.fill_normal(noise, stream)
        for k in range(width):
            curvature = slope = prior_gradient = 0.0
            for i in range(count):
                curvature += block[k, i] * block[k, i]
                slope += block[k, i] * residuals[i]
            for m in range(width):
                prior_gradient += prior[k, m] * shift[m]
            variance = 1.0 / (precisions[r] * curvature + prior[k, k])
            step = (precisions[r] * slope - prior_gradient) * variance + noise[k] * math.sqrt(
                variance
            )
            rows[r, k] += step
            shift[k] += step
            for i in range(count):
                residuals[i] -= step * block[k, i]
        total = 0.0
        for i in range(count):
            total += residuals[i] * residuals[i]
        squares[r] = total


def popularity(counts: Array) -> Matrix:
    return np.column_stack([np.ones(len(counts)), np.log1p(counts)])


class Side:
    """The users or the items, each with its ratings, and the current draw of their rows and prior."""

    def __init__(
        self, own: Integers, partners: Integers, ratings: Vector, size: int, width: int
    ) -> None:
        order = np.argsort(own, kind="stable")
        self.partners, self.ratings = partners.astype(np.int32)[order], ratings[order]
        self.counts = np.bincount(own, minlength=size)
        self.starts = np.r_[0, self.counts.cumsum()]
        self.rows, self.precisions = np.zeros((size, width)), np.ones(size)
        self.squares, self.design = np.zeros(size), popularity(self.counts)
        self.line, self.prior = np.zeros((2, width)), np.eye(width) / _PRIOR_VARIANCE
        work = self.starts + _ROW_WORK * np.arange(size + 1)
        pieces = 1 if work[-1] < 20_000 else 2 * math.ceil(work[-1] / _PIECE_WORK / 2)
        cuts = np.searchsorted(work, np.arange(pieces + 1) * work[-1] // pieces).tolist()
        self.pieces = [slice(*ends) for ends in pairwise(cuts)]

    def draw_rows(self, others: Matrix, other_precisions: Vector, rng: np.random.Generator) -> None:
        roots, width = np.sqrt(other_precisions), self.rows.shape[1]

        def work(task: tuple[slice, Integers]) -> None:
            at, stream = task
            block = np.empty((width + 3, self.counts[at].max(initial=width)))
            _draw_rows(
                self.starts[at.start : at.stop + 1], self.partners, self.ratings, self.rows[at],
                self.precisions[at], others, roots, self.design[at] @ self.line, self.prior,
                self.squares[at], block, stream,
            )  # fmt: skip

        run_threads(work, [(at, random.new_stream(rng)) for at in self.pieces])

    def draw_prior(self, rng: np.random.Generator) -> None:
        """Draw the side's prior from its matrix-normal-Wishart conditional."""
        size, width = self.rows.shape
        covariance = np.linalg.inv(self.design.T @ self.design + np.diag([1.0, _PRIOR_ROWS]))
        crossed = self.design.T @ self.rows
        scatter = self.rows.T @ self.rows - crossed.T @ covariance @ crossed
        scatter += _PRIOR_ROWS * _PRIOR_VARIANCE * np.eye(width)
        # Bartlett's decomposition.
        lower = np.tril(rng.normal(size=(width, width)), -1)
        lower += np.diag(np.sqrt(rng.chisquare(size + width + _PRIOR_ROWS - np.arange(width))))
        root = np.linalg.cholesky(np.linalg.inv(scatter)) @ lower
        self.prior = root @ root.T
        noise = np.linalg.cholesky(covariance) @ rng.normal(size=(2, width)) @ np.linalg.inv(root)
        self.line = covariance @ crossed + noise

    def draw_precisions(self, shape: float, rate: float, rng: np.random.Generator) -> None:
        self.precisions = rng.gamma(shape + self.counts / 2, 1 / (rate + self.squares / 2))

    def with_new_row(self, rng: np.random.Generator) -> Matrix:
        """The rows, then the prior mean of one without ratings, and then a draw of such a one."""
        noise = np.linalg.solve(np.linalg.cholesky(self.prior).T, rng.normal(size=len(self.prior)))
        return np.vstack([self.rows, self.line[0], self.line[0] + noise])


class GibbsChain:
    """On standardised ratings. The users' precisions are Gamma(`shape`, `rate`)."""

    def __init__(self, users: Side, items: Side, rng: np.random.Generator) -> None:
        self.users, self.items, self.rng = users, items, rng
        self.shape, self.rate, self.sweeps = 10.0, 5.0, 0
        users.precisions *= 2

    def sweep(self) -> None:
        users, items, rng = self.users, self.items, self.rng
        items.draw_rows(users.rows, users.precisions, rng)
        users.draw_rows(items.rows, items.precisions, rng)
        items.draw_prior(rng)
        users.draw_prior(rng)
        users.draw_precisions(self.shape, self.rate, rng)
        # The rate is Gamma(1, 1), and is integrated out to draw the shape from its grid.
        shapes, total = users.precisions.size * _SHAPES + 1, users.precisions.sum() + 1
        logs = _SHAPES * np.log(users.precisions).sum() - shapes * np.log(total)
        logs += special.gammaln(shapes) - users.precisions.size * special.gammaln(_SHAPES)
        at = np.argmax(logs + rng.gumbel(size=logs.size))
        self.shape, self.rate = float(_SHAPES[at]), float(rng.gamma(shapes[at], 1 / total))
        self.sweeps += 1


def rate_pairs(users: Array, items: Array) -> Array:
    """The noiseless ratings of rows, which lie along the last axis and broadcast."""
    return users[..., 0] + items[..., 0] + np.einsum("...k,...k", users[..., 1:], items[..., 1:])
