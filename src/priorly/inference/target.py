"""What an engine sees of a model: a dimension, and a compiled log-density with its gradient."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from priorly.numerics.arrays import Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.compile.records import INTEGERS, VECTOR, Signature
from priorly.numerics.threads import run_threads, slices

TARGET = Signature(INTEGERS, VECTOR, VECTOR)
"""(context, position, gradient) to the log-density. An empty gradient asks for the value alone."""

DIVERGENT_ENERGY = 1000.0
"""A trajectory whose energy error passes this has left the posterior."""

_call = TARGET.call
_PIECE_NANOSECONDS = 2e7


@dataclass(frozen=True)
class Target:
    """A log-density on unconstrained values.

    `context()` makes a packed record for one thread, whose first field is the address of a
    `TARGET` callback. `cost` is roughly the nanoseconds that one gradient takes.
    """

    dimension: int
    context: Callable[[], Integers]
    cost: float

    def values(self, positions: Matrix) -> Vector:
        return self.run(positions, 0)[0]

    def gradients(self, positions: Matrix) -> tuple[Vector, Matrix]:
        """The log-density and its gradient at each row."""
        return self.run(positions, self.dimension)

    def run(self, positions: Matrix, width: int) -> tuple[Vector, Matrix]:
        """At each row, what the callback returns and the `width` numbers that it writes."""
        positions = floats(positions)
        values, gradients = np.empty(len(positions)), np.empty((len(positions), width))

        def work(rows: slice) -> None:
            _evaluate_rows(self.context(), positions[rows], gradients[rows], values[rows])

        run_threads(work, pieces(len(positions), self.cost))
        return values, gradients


def pieces(count: int, cost: float) -> list[slice]:
    """`count` jobs of `cost` nanoseconds each, in pieces that are worth handing to a thread."""
    most = _PIECE_NANOSECONDS / cost
    return slices(count, int(min(most, (count + 1) // 2) if count * cost > 5e5 else count))


@inner
def evaluate(context: Integers, position: Vector, gradient: Vector) -> float:
    return _call(context[0], (context, position, gradient))


@kernel
def _evaluate_rows(context: Integers, positions: Matrix, gradients: Matrix, values: Vector) -> None:
    for row in range(values.size):
        values[row] = evaluate(context, positions[row], gradients[row])
