"""The modes of a target, by limited-memory BFGS from many starts and Newton's method to finish."""

import math

import numpy as np

from priorly.inference.optimise.newton import Local, Mode, maximise
from priorly.inference.target import Target, evaluate, pieces
from priorly.numerics.arrays import Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel
from priorly.numerics.threads import run_threads
from priorly.numerics.vector import add_scaled, copy, dot

MOST_DENSE = 400
"""The most dimensions for which a matrix of second derivatives is worked out unasked."""
_HISTORY = 16
_ROUND_NANOSECONDS = 5e8
# A mode that holds less than exp(-7) of the mass of the best can be left out.
_NEGLIGIBLE = 7.0
_MOST_POLISHED = 6


def lbfgs(target: Target, starts: Matrix, iterations: int = 300) -> tuple[Matrix, Vector]:
    """Maximise by L-BFGS from each start. Gives the end points and their log-densities, best first."""
    ends, values = floats(starts).copy(), np.empty(len(starts))
    # Short rounds keep Ctrl-C prompt.
    each = int(np.clip(_ROUND_NANOSECONDS / target.cost, 30, max(iterations, 30)))
    moving = np.arange(len(starts))

    def work(rows: slice) -> None:
        context, scratch = target.context(), np.empty((2 * _HISTORY + 4, target.dimension))
        for row in moving[rows]:
            values[row], settled[row] = _lbfgs(
                context, ends[row], min(each, left), scratch, np.empty((2, _HISTORY))
            )

    settled = np.zeros(len(starts), bool)
    for left in range(iterations, 0, -each):  # noqa: B007
        run_threads(work, pieces(moving.size, each * target.cost))
        moving = np.flatnonzero(~settled)
    order = np.argsort(-values, kind="stable")
    return ends[order], values[order]


@kernel
def _lbfgs(
    context: Integers, x: Vector, iterations: int, scratch: Matrix, numbers: Matrix
) -> tuple[float, bool]:
    """The two-loop recursion with backtracking. Gives the log-density at x, and whether it
    converged.
    """
    gradient, direction, trial, trial_gradient = scratch[-1], scratch[-2], scratch[-3], scratch[-4]
    inverse, alphas = numbers[0], numbers[1]
    value = evaluate(context, x, gradient)
    if not math.isfinite(value + dot(gradient, gradient)):
        return -math.inf, True
    kept, scale = 0, 1.0 / (1.0 + math.sqrt(dot(gradient, gradient)))
    for _ in range(iterations):
        copy(direction, gradient)
        oldest = kept - _HISTORY if kept > _HISTORY else 0
        for age in range(kept - 1, oldest - 1, -1):
            k = age % _HISTORY
            alphas[k] = inverse[k] * dot(scratch[2 * k], direction)
            add_scaled(direction, -alphas[k], scratch[2 * k + 1])
        for i in range(direction.size):
            direction[i] *= scale
        for age in range(oldest, kept):
            k = age % _HISTORY
            add_scaled(
                direction,
                alphas[k] - inverse[k] * dot(scratch[2 * k + 1], direction),
                scratch[2 * k],
            )
        slope, step = dot(direction, gradient), 1.0
        if not slope > 1e-9 and (kept > 2 or slope == 0.0):
            return value, True
        while True:
            copy(trial, x)
            add_scaled(trial, step, direction)
            there = evaluate(context, trial, trial_gradient)
            if there >= value + 1e-4 * step * slope and math.isfinite(
                there + dot(trial_gradient, trial_gradient)
            ):
                break
            step *= 0.3
            if step < 1e-12:
                return value, True
        curvature = step * (slope - dot(direction, trial_gradient))
        if curvature > 1e-10 * step * slope:
            k = kept % _HISTORY
            for i in range(x.size):
                scratch[2 * k, i], scratch[2 * k + 1, i] = (
                    step * direction[i],
                    gradient[i] - trial_gradient[i],
                )
            inverse[k], scale = (
                1.0 / curvature,
                curvature / dot(scratch[2 * k + 1], scratch[2 * k + 1]),
            )
            kept += 1
        else:
            kept, scale = 0, 3.0 * step * slope / dot(gradient, gradient)
        value = there
        copy(x, trial)
        copy(gradient, trial_gradient)
    return value, False


def polish(target: Target, start: Vector, max_iter: int = 30) -> Mode:
    """Newton's method, with differences whose steps follow each coordinate's own scale."""
    steps = np.full(start.size, 1e-5)

    def local(position: Vector) -> Local:
        for _ in range(3):
            axes = np.diag(steps)
            values, gradients = target.gradients(
                np.vstack([position, position + axes, position - axes])
            )
            up, down = np.split(gradients[1:], 2)
            second = (up - down) / (2 * steps[:, None])
            wanted = np.nan_to_num(1e-3 / np.sqrt(np.abs(second.diagonal())), nan=1e-5, posinf=1e-5)
            wanted = np.clip(wanted, 1e-11 * np.abs(position), 1e-3 * (1 + np.abs(position)))
            near = (np.abs(np.log10(wanted / steps)) < 2).all()
            if not math.isfinite(values[0]):
                break
            steps[:] = wanted
            if near:
                break
        return Local(float(values[0]), gradients[0], -(second + second.T) / 2)

    with np.errstate(all="ignore"):
        return maximise(local, start, max_iter, tolerance=1e-7)


def distinct_modes(target: Target, ends: Matrix, values: Vector, max_iter: int = 30) -> list[Mode]:
    """The modes near the results of `lbfgs` that hold a real share of the mass, largest first."""
    modes = [polish(target, ends[0], max_iter)]

    def is_new(position: Vector) -> bool:
        offsets = (
            np.linalg.solve(mode.covariance_root, position - mode.position) for mode in modes
        )
        return all(np.linalg.norm(offset) > 3 for offset in offsets)

    def log_mass(mode: Mode) -> float:
        return mode.value + np.linalg.slogdet(mode.covariance_root)[1]

    tries = 0
    for end, value in zip(ends[1:], values[1:], strict=True):
        # A lower peak can still hold more mass, if it is wider.
        low = value < values[0] - 3 * _NEGLIGIBLE - 2 * target.dimension
        if low or tries == _MOST_POLISHED or not modes[0].converged:
            break
        if is_new(end):
            tries += 1
            mode = polish(target, end, min(max_iter, 8))
            modes += [mode] if mode.converged and is_new(mode.position) else []
    modes.sort(key=log_mass, reverse=True)
    return [mode for mode in modes if not log_mass(mode) < log_mass(modes[0]) - _NEGLIGIBLE]
