"""Models whose many unknowns x are nearly Gaussian once a few hyperparameters θ are known.

Such a model offers its true log-density at (x, θ), and a second-order expansion of it in x:
c(θ) + b(θ)ᵀx - xᵀQ(θ)x / 2. With Q = L Lᵀ, the expansion makes x = L⁻ᵀ(L⁻¹b + z) for standard
normal z, and integrates x out in closed form.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorly.inference.target import Target, evaluate, pieces
from priorly.numerics.arrays import Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.sparse_cholesky import (
    SparseCholesky,
    factor,
    multiply_transposed,
    solve,
    solve_transposed,
)
from priorly.numerics.threads import run_threads
from priorly.numerics.vector import LOG_2PI, add_scaled, dot


class Conditional(NamedTuple):
    """For each θ: the expansion's integral over x, log det L, and the x of a given z."""

    log_marginals: Vector
    log_determinants: Vector
    latents: Matrix


@dataclass(frozen=True)
class LatentModel:
    """`target` is over x then θ. `exact` says that the expansion is the true density.

    `expansion()` makes a context like a target's, whose callback takes θ, writes the values of Q
    and then b where a gradient would go, and returns c.
    """

    target: Target
    expansion: Callable[[], Integers]
    pattern: SparseCholesky
    exact: bool

    @property
    def n_latent(self) -> int:
        return self.pattern.size

    @property
    def n_hyper(self) -> int:
        return self.target.dimension - self.n_latent

    @property
    def factor_cost(self) -> float:
        return self.pattern.cost + self.pattern.length + 300

    def new_system(self) -> Vector:
        """Room for L and then L⁻¹b."""
        return np.empty(self.pattern.length + self.n_latent)

    def trailing_covariance_root(self, hyper: Vector, count: int) -> Matrix:
        """A square root of the covariance, given θ, of the last `count` entries of x."""
        system = self.new_system()
        self.condition(hyper[None, :], system=system)
        return np.linalg.inv(self.pattern.trailing_factor(system, count)).T

    def condition(
        self,
        hypers: Matrix,
        whitened: Matrix | None = None,
        system: Vector | None = None,
        inverse: bool = False,
    ) -> Conditional:
        """At each row of `hypers`, and of `whitened` if x is wanted. `system` gets the last L.

        With `inverse`, `whitened` holds values of x, and their z comes back.
        """
        hypers = floats(hypers)
        latents = np.empty((len(hypers), 0)) if whitened is None else np.array(whitened, order="C")
        figures = np.empty((len(hypers), 2))

        def work(rows: slice) -> None:
            room = self.new_system() if system is None else system
            given = self.expansion(), self.pattern.pack(), room, self.n_latent, inverse
            _condition_rows(*given, hypers[rows], latents[rows], figures[rows])

        whole = [slice(None)]
        run_threads(work, pieces(len(hypers), self.factor_cost) if system is None else whole)
        return Conditional(figures[:, 0], figures[:, 1], latents)


@inner
def factor_at(
    expansion: Integers, pattern: Integers, hyper: Vector, system: Vector, size: int
) -> tuple[float, float]:
    """Fill `system` for θ. Gives the log of the expansion's integral over x, and log det L."""
    constant = evaluate(expansion, hyper, system)
    log_determinant = factor(pattern, system)
    centre = system[system.size - size :]
    solve(pattern, system, centre)
    return constant + 0.5 * (
        dot(centre, centre) + size * LOG_2PI
    ) - log_determinant, log_determinant


@inner
def place(pattern: Integers, system: Vector, whitened: Vector, out: Vector) -> None:
    """The x of a z, in the first entries of `out`."""
    centre = system[system.size - whitened.size :]
    for i in range(whitened.size):
        out[i] = centre[i] + whitened[i]
    solve_transposed(pattern, system, out)


@inner
def whiten(pattern: Integers, system: Vector, x: Vector) -> None:
    """x becomes its z."""
    multiply_transposed(pattern, system, x)
    add_scaled(x, -1.0, system[system.size - x.size :])


@kernel
def _condition_rows(
    expansion: Integers,
    pattern: Integers,
    system: Vector,
    size: int,
    inverse: bool,
    hypers: Matrix,
    latents: Matrix,
    figures: Matrix,
) -> None:
    log_marginal = log_determinant = 0.0
    for row in range(hypers.shape[0]):
        changed = row == 0
        for j in range(hypers.shape[1]):
            changed |= hypers[row, j] != hypers[row - 1, j]
        if changed:
            log_marginal, log_determinant = factor_at(expansion, pattern, hypers[row], system, size)
        figures[row, 0], figures[row, 1] = log_marginal, log_determinant
        if inverse:
            whiten(pattern, system, latents[row])
        elif latents.shape[1]:
            place(pattern, system, latents[row], latents[row])
