"""Learning a dictionary under a beta process: EM on the atoms, with births and deaths.

The objective is the log probability of the rows with each one's chosen atoms, the weights
integrated out, less each atom's Occam factor by Laplace's method.
"""

import math
import operator
from typing import NamedTuple

import numpy as np

from priorly.inference.optimise.ascent import AscentResult, ascend
from priorly.inference.optimise.size_search import SizeScores
from priorly.models.dictionary_learning.pursuit import (
    MOST_ATOMS_IN_A_ROW,
    Codes,
    Dictionary,
    add_moments,
    encode,
)
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.progress import Progress

MOST_ATOMS = 512
_STEPS_A_ROUND = 4
_PATIENCE = 3
_LEAST_NOISE = 1e-8


class CodeMoments(NamedTuple):
    """Sums over rows: how many, known cells, their squares, each atom's uses, the weights' second
    moments (for all columns, or for each), and the weights times the rows."""

    rows: float
    cells: float
    squares: float
    counts: Vector
    second: Array
    cross: Matrix

    def __add__(self, other: "CodeMoments") -> "CodeMoments":  # type: ignore[override]
        return CodeMoments(*(operator.add(a, b) for a, b in zip(self, other, strict=True)))

    def keep(self, atoms: Array, extra: int = 0) -> "CodeMoments":
        second = np.pad(self.second[:, atoms][:, :, atoms], ((0, 0), (0, extra), (0, extra)))
        cross = np.pad(self.cross[atoms], ((0, extra), (0, 0)))
        return self._replace(
            counts=np.pad(self.counts[atoms], (0, extra)), second=second, cross=cross
        )

    def scaled(self, factors: Vector) -> "CodeMoments":
        """The moments as they are once each atom is divided by its factor."""
        return self._replace(
            second=self.second * np.outer(factors, factors), cross=self.cross * factors[:, None]
        )


class LearnerState(NamedTuple):
    """`earlier` is the part of `moments` from rows that are no longer at hand."""

    dictionary: Dictionary
    moments: CodeMoments
    earlier: CodeMoments

    def keep(self, atoms: Array) -> "LearnerState":
        return LearnerState(*(part.keep(atoms) for part in self))  # type: ignore[arg-type]


def depth_for(columns: int) -> int:
    return max(min(MOST_ATOMS_IN_A_ROW, columns // 2), 1)


def blank(columns: int) -> LearnerState:
    nothing = CodeMoments(0.0, 0.0, 0.0, np.empty(0), np.empty((1, 0, 0)), np.empty((0, columns)))
    return LearnerState(
        Dictionary(np.empty((0, columns)), np.empty(0), np.empty(0), 0.5), nothing, nothing
    )


class Learner:
    """For rows with a mean square of about 1. `bounds` collects the best objective at each size."""

    def __init__(
        self, x: Matrix, wanted: int | None, rng: np.random.Generator, progress: Progress
    ) -> None:
        missing = np.isnan(x)
        self._x, self._seen = (
            np.nan_to_num(x),
            (~missing).astype(np.float64) if missing.any() else None,
        )
        self._cells, self._squares = float((~missing).sum()), float(np.vdot(self._x, self._x))
        self._wanted, self._rng, self._progress = wanted, rng, progress
        self._depth = min(8, depth_for(x.shape[1]))
        self.scores = SizeScores(wanted, MOST_ATOMS, "atoms")

    def run(self, state: LearnerState, max_iter: int) -> AscentResult[LearnerState]:
        """Greedy coding makes the objective jitter, so it ends when several rounds gain nothing."""
        tolerance, rounds = 1e-3 * self._cells + 1, max(max_iter // _STEPS_A_ROUND, 1)
        best: tuple[LearnerState, float] = state, -math.inf
        codes = self._encode(state.dictionary)

        def advance(state: LearnerState) -> tuple[LearnerState, float]:
            nonlocal best, codes, rounds
            bound_to_beat = best[1] + tolerance
            for _ in range(_PATIENCE):
                state, codes, value = self._round(state, codes)
                size, rounds = len(state.dictionary.atoms), rounds - 1
                self.scores.note(size, value)
                best = max(best, (state, value), key=lambda pair: pair[1])
                if value > bound_to_beat or rounds <= 0:
                    break
            return state, best[1] if rounds > 0 else math.nan

        found = ascend(advance, state, tolerance, max_iter)
        return AscentResult(best[0], best[1], found.converged, found.iterations * _STEPS_A_ROUND)

    def _round(self, state: LearnerState, codes: Codes) -> tuple[LearnerState, Codes, float]:
        state = self._with_births(state, codes)
        for _ in range(_STEPS_A_ROUND - 1):
            state = self._update(state, self._encode(state.dictionary))
        codes = self._encode(state.dictionary, losses=True)
        state = self._update(state, codes)
        state = state.keep(self._survivors(state, codes))
        codes = self._encode(state.dictionary)
        state = self._update(state, codes)
        costs = self._costs(state).sum() - self._remembered(state)
        return state, codes, float(codes.scores.sum() - costs)

    def _encode(self, dictionary: Dictionary, losses: bool = False) -> Codes:
        self._progress.advance()
        codes = encode(dictionary, self._x, self._seen, self._depth, losses)
        # Room for nearly every row's atoms and a few more, since time goes with its square.
        needed = int(np.quantile((codes.atoms >= 0).sum(axis=1), 0.95)) + 3
        self._depth = min(needed, depth_for(self._x.shape[1]))
        return codes

    def _update(self, state: LearnerState, codes: Codes) -> LearnerState:
        count, columns = state.dictionary.atoms.shape
        seen = np.empty((0, 0)) if self._seen is None else self._seen
        whole, lacking = np.zeros((count, count)), np.zeros((count, count, seen.shape[1]))
        add_moments(*codes[:3], seen, whole, lacking)
        second = whole[None] if self._seen is None else whole - lacking.transpose(2, 0, 1)
        inclusion = np.bincount(codes.atoms.ravel() + 1, minlength=count + 1)[1:].astype(float)
        moments = state.earlier + CodeMoments(
            len(self._x),
            self._cells,
            self._squares,
            inclusion,
            second,
            codes.dense(count).T @ self._x,
        )
        # An atom that the rows say nothing of stays as it is.
        ridge, old = state.dictionary.noise * 1e-3, state.dictionary.atoms
        products = moments.cross + ridge * old
        products = products[None] if len(moments.second) == 1 else products.T[:, :, None]
        solved = np.linalg.solve(moments.second + ridge * np.eye(count), products)
        atoms = solved[0] if len(moments.second) == 1 else solved[:, :, 0].T
        noise = max(
            _residual_squares(moments, atoms)
            / max(moments.cells - count * columns, 0.1 * moments.cells, 1.0),
            _LEAST_NOISE,
        )
        norms = np.maximum(np.linalg.norm(atoms, axis=1), 1e-100)
        moments, earlier = moments.scaled(norms), state.earlier.scaled(norms)
        slab_variances = (moments.second.diagonal(0, 1, 2).max(axis=0) + 1.0) / (
            moments.counts + 1.0 / columns
        )
        dictionary = Dictionary(
            atoms / norms[:, None],
            (moments.counts + 0.1) / (moments.rows + 1.1),
            slab_variances,
            noise,
        )
        return LearnerState(dictionary, moments, earlier)

    def _remembered(self, state: LearnerState) -> float:
        """The expected log-likelihood of the earlier rows."""
        atoms, _, _, noise = state.dictionary
        return -0.5 * (
            _residual_squares(state.earlier, atoms) / noise
            + state.earlier.cells * math.log(2 * math.pi * noise)
        )

    def _costs(self, state: LearnerState) -> Vector:
        columns = self._x.shape[1]
        signal = state.moments.second.diagonal(0, 1, 2).mean(axis=0) / (
            state.dictionary.noise * columns
        )
        return 0.5 * columns * (np.log1p(signal) + 1) + np.log1p(state.moments.counts)

    def _survivors(self, state: LearnerState, codes: Codes) -> Array:
        """An atom dies if the rows lose less without it than it costs; of two alike, only one does."""
        atoms = state.dictionary.atoms
        worth = np.bincount(codes.atoms.ravel() + 1, codes.losses.ravel(), len(atoms) + 1)[
            1:
        ] - self._costs(state)
        worth[state.earlier.counts > 0] = math.inf
        if self._wanted:
            return np.sort(np.argsort(-worth)[: self._wanted])
        alive, spared = np.ones(len(atoms), bool), np.zeros(len(atoms), bool)
        for k in np.argsort(worth)[: (worth < 0).sum()]:
            if not spared[k]:
                alive[k] = False
                likeness = np.abs(atoms @ atoms[k]) * alive
                spared[likeness.argmax()] |= likeness.max() > 0.7
        return np.flatnonzero(alive)

    def _blends(self, codes: Codes, atoms: Matrix, count: int) -> Matrix:
        """Two atoms that are each a mix of the true two leave no residual, but are used together."""
        weights = codes.dense(len(atoms))
        used = (weights != 0).astype(np.float32)
        together = used.T @ used
        expected = np.outer(together.diagonal(), together.diagonal()) / len(used)
        excess = np.triu((together - expected) / np.sqrt(expected + 1), 1).ravel()
        blends = []
        for at in np.argsort(-excess)[: min(count, (excess > 5).sum())]:
            pair = list(divmod(at, len(atoms)))
            row = self._rng.choice(np.flatnonzero(used[:, pair].all(axis=1)))
            blends.append(weights[row, pair] @ atoms[pair])
        return np.reshape(blends, (-1, atoms.shape[1]))

    def _with_births(self, state: LearnerState, codes: Codes) -> LearnerState:
        """New atoms are what is left of badly fitted rows, and blends of atoms that go together."""
        atoms, inclusion, slab_variances, noise = state.dictionary
        size, columns = atoms.shape
        count = max(size // 5, 4) if size else min(columns, len(self._x))
        count = (
            max(count if size else 0, self._wanted - size)
            if self._wanted
            else min(count, MOST_ATOMS - size)
        )
        residuals = self._x - codes.dense(size) @ atoms
        residuals *= 1.0 if self._seen is None else self._seen
        residual_squares = np.einsum("ij,ij->i", residuals, residuals) ** 2 + 1e-100
        born = residuals[
            self._rng.choice(
                len(residual_squares), count, p=residual_squares / residual_squares.sum()
            )
        ]
        blends = self._blends(codes, atoms, count // 2) if size >= (self._wanted or 2) else born[:0]
        born[: len(blends)] = blends
        born += 1e-3 * math.sqrt(noise) * self._rng.standard_normal(born.shape)
        norms = np.linalg.norm(born, axis=1)
        probability = np.full(count, np.mean(inclusion) if size else 0.1)
        dictionary = Dictionary(
            np.vstack([atoms, born / norms[:, None]]),
            np.append(inclusion, probability),
            np.append(slab_variances, norms**2 / 2 + noise),
            noise,
        )
        return LearnerState(dictionary, *(part.keep(np.arange(size), count) for part in state[1:]))


def _residual_squares(moments: CodeMoments, atoms: Array) -> float:
    """The expected sum of squared residuals."""
    fitted = np.vdot(atoms.T, (moments.second @ atoms.T[:, :, None])[:, :, 0])
    return float(moments.squares - 2 * np.vdot(atoms, moments.cross) + fitted)
