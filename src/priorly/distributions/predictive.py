"""One distribution for each of many rows, worked out a block at a time so that memory stays small."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from priorly.distributions.base import PROBABILITY, Distribution
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array
from priorly.numerics.threads import run_threads, slices
from priorly.progress import Progress

_BLOCK_ENTRIES = 2**17
_MOST_KEPT_ENTRIES = 3e7
# A density this many nats below a typical one belongs to an outlier.
_FAR = 9.0


class Predictive(Distribution):
    """A distribution for each row. Arguments are one number, or one for each row on the last axis.

    `block(rows)` gives the distributions of a slice of the rows, using about `width` numbers a
    row. `draw(rng, count)` gives joint draws (count, n_rows), which keep what the rows share.
    Blocks that say how many numbers they hold, as `entries`, are kept for later calls while few.
    """

    def __init__(
        self,
        n_rows: int,
        width: int,
        block: Callable[[slice], Distribution],
        draw: Callable[[np.random.Generator, int], Array],
        discrete: bool = False,
    ) -> None:
        self._n_rows, self._width, self._block, self._draw = n_rows, width, block, draw
        self.discrete = discrete
        self._kept: dict[tuple[int, int], Distribution] = {}
        self._room = _MOST_KEPT_ENTRIES

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._n_rows,)

    def __len__(self) -> int:
        return self._n_rows

    def __repr__(self) -> str:
        return f"Predictive({self._n_rows:,} rows)"

    def mean(self) -> Array:
        return self._collect(lambda block, _: block.mean())

    def var(self) -> Array:
        return self._collect(lambda block, _: block.var())

    def cdf(self, x: Any) -> Array:
        return self._collect(lambda block, values: block.cdf(values), x)

    def log_prob(self, x: Any) -> Array:
        return self._collect(lambda block, values: block.log_prob(values), x)

    def interval(self, mass: Any = 0.9) -> tuple[Array, Array]:
        # Both ends in one pass, since making a block costs as much as asking it.
        outside = self._per_row((1 - PROBABILITY.check(mass, "an interval's mass")) / 2)
        low, high = self._quantile(np.stack([outside, 1 - outside]))
        return low, high

    def _quantile(self, q: Array) -> Array:
        return self._collect(lambda block, levels: block.quantile(levels), q)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self._draw(rng, size[0] if len(size) > 1 else 1).reshape(size)

    def _kept_block(self, rows: slice) -> Distribution:
        if (block := self._kept.get((rows.start, rows.stop))) is None:
            block = self._block(rows)
            if (entries := getattr(block, "entries", math.inf)) <= self._room:
                self._kept[rows.start, rows.stop] = block
                self._room -= entries
        return block

    def _per_row(self, argument: Any) -> Array:
        try:
            given = np.asarray(argument, np.float64)
            return np.broadcast_to(given, np.broadcast_shapes(given.shape, self.shape))
        except (TypeError, ValueError):
            raise PriorlyError(
                f"expected a number, or one for each of the {self._n_rows} rows on the last axis; "
                f"got {type(argument).__name__} of shape {np.shape(argument)}"
            ) from None

    def _collect(self, ask: Callable[[Distribution, Array], Array], argument: Any = 0.0) -> Array:
        given = self._per_row(argument)
        out = np.empty(given.shape)

        def work(rows: slice) -> None:
            out[..., rows] = ask(self._kept_block(rows), given[..., rows])

        # A mean and an interval cut the rows alike, so that they share their blocks.
        depth = max(out.size // max(self._n_rows, 1), 2)
        blocks = slices(self._n_rows, _BLOCK_ENTRIES // (self._width * depth))
        with Progress("Predicting", len(blocks)) as progress:
            run_threads(work, blocks, progress)
        return out


class Piecewise(Distribution):
    """Rows whose distributions come in `pieces`, each with the positions of its rows.

    The pieces may be approximations that are poor far out in the tails. There `log_prob` asks
    `exact(rows)` instead, so that an outlier is scored rightly.
    """

    def __init__(
        self,
        n_rows: int,
        pieces: Sequence[tuple[Array, Distribution]],
        exact: Callable[[Array], Distribution],
    ) -> None:
        self._n_rows, self._pieces, self._exact = n_rows, pieces, exact
        self.entries = sum(
            8 * rows.size + 2 * np.size(getattr(p, "weights", ())) for rows, p in pieces
        )
        self.discrete = any(piece.discrete for _, piece in pieces)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._n_rows,)

    def mean(self) -> Array:
        return self._gather(lambda piece, _: piece.mean())

    def var(self) -> Array:
        return self._gather(lambda piece, _: piece.var())

    def cdf(self, x: Any) -> Array:
        return self._gather(lambda piece, values: piece.cdf(values), x)

    def _quantile(self, q: Array) -> Array:
        return self._gather(lambda piece, levels: piece.quantile(levels), q)

    def log_prob(self, x: Any) -> Array:
        found = self._gather(lambda piece, values: piece.log_prob(values), x)
        far = found + np.log(np.maximum(self.std(), 1.0 if self.discrete else 1e-300)) < -_FAR
        if far.any():
            values = np.broadcast_to(x, found.shape)[far]
            found[far] = self._exact(np.nonzero(far)[-1]).log_prob(values)
        return found

    def _gather(self, ask: Callable[[Distribution, Array], Array], argument: Any = 0.0) -> Array:
        given = np.broadcast_to(argument, np.broadcast_shapes(np.shape(argument), self.shape))
        out = np.empty(given.shape)
        for rows, piece in self._pieces:
            out[..., rows] = ask(piece, given[..., rows])
        return out
