"""How a picture was damaged: what is seen is a linear map of a hidden plane, plus white noise."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from priorly.applications.images.prior import SIDE
from priorly.numerics.arrays import Array

_SOLVER_STEPS = 12
# The frequency of each of a patch's cosines along one axis, in radians a pixel.
_FREQUENCIES = np.pi / SIDE * np.arange(SIDE)


def resized(plane: Array, shape: tuple[int, ...]) -> Array:
    """Bicubic, and smoothed first where it shrinks."""
    picture = Image.fromarray(np.ascontiguousarray(plane, np.float32))
    return np.array(picture.resize((shape[1], shape[0]), Image.Resampling.BICUBIC))


class Schedule(NamedTuple):
    """The prior is applied in turn at each of some falling noise levels, the `noise_sds`."""

    noise_sds: list[float]
    momentum: float
    grouped_steps: int  # the last ones, which also use groups of like patches
    prior_weight: float = 1.0


def _falling(first: float, last: float, steps: int) -> list[float]:
    return np.geomspace(max(first, last), last, steps).tolist()


class Damage(ABC):
    """A restored plane is smoother than the truth, so its patches' posterior SDs are too small.

    `sd_inflation` is the factor that gives 90% intervals their coverage on the Berkeley training
    pictures.
    """

    sd_inflation: float

    def __init__(self, seen: Array) -> None:
        self.seen = seen

    @abstractmethod
    def schedule(self, noise: float) -> Schedule: ...

    @abstractmethod
    def start(self) -> Array: ...

    @abstractmethod
    def reconcile(self, guess: Array, ratio: float) -> Array:
        """The hidden plane x with the least |seen - map(x)|² + ratio |x - guess|²."""

    @abstractmethod
    def residuals(self, hidden: Array) -> Array: ...

    def framed(self, hidden: Array) -> Array:
        """The part of the hidden plane that lies within the picture."""
        return hidden

    def transfer(self) -> Array:
        """The share of the power of each of a patch's cosines that is seen."""
        return np.ones(SIDE * SIDE)


class Blur(Damage):
    """The hidden plane is larger than the picture, since light came in from beyond its edges."""

    sd_inflation = 2.9

    def __init__(self, seen: Array, kernel: Array) -> None:
        from scipy import fft

        super().__init__(seen)
        self._kernel, self._fft = kernel, fft
        self._margins = [((side - 1) // 2, side // 2) for side in kernel.shape]
        self._shape = tuple(a + b - 1 for a, b in zip(seen.shape, kernel.shape, strict=True))
        self._grid = [fft.next_fast_len(side, real=True) for side in self._shape]
        self._response = fft.rfft2(kernel.astype(np.float32), self._grid)
        self._weights = np.zeros(seen.size, np.float32)

    def schedule(self, noise: float) -> Schedule:
        return Schedule(_falling(40, 5 * noise**0.5, 8), 0.5, 1, 0.5)

    def start(self) -> Array:
        return np.pad(self.seen, self._margins, "edge")

    def _filtered(self, plane: Array, response: Array) -> Array:
        return self._fft.irfft2(self._fft.rfft2(plane, self._grid) * response, self._grid)

    def residuals(self, hidden: Array) -> Array:
        (top, left), (bottom, right) = self._kernel.shape, self._shape
        return (
            self.seen - self._filtered(hidden, self._response)[top - 1 : bottom, left - 1 : right]
        )

    def reconcile(self, guess: Array, ratio: float) -> Array:
        """Solve the regularised least squares by conjugate gradients, helped by the exact answer
        for a picture that wraps round.
        """
        from scipy.sparse.linalg import LinearOperator, cg

        height, width = self.seen.shape
        power = np.square(np.abs(self._response)) + np.float32(ratio)

        def operator(response: Array) -> Any:
            def apply(values: Array) -> Array:
                return self._filtered(values.reshape(height, width), response)[
                    :height, :width
                ].ravel()

            return LinearOperator((self.seen.size,) * 2, apply, dtype=np.float32)

        wanted = self.residuals(guess).ravel()
        self._weights, _ = cg(
            operator(power), wanted, self._weights, rtol=1e-3, maxiter=_SOLVER_STEPS,
            M=operator(1 / power),
        )  # fmt: skip
        placed = np.pad(
            self._weights.reshape(height, width), [(s - 1, 0) for s in self._kernel.shape]
        )
        return guess + self._filtered(placed, self._response.conj())[: len(guess), : guess.shape[1]]

    def framed(self, hidden: Array) -> Array:
        (top, _), (left, _) = self._margins
        return hidden[top : top + len(self.seen), left : left + self.seen.shape[1]]

    def transfer(self) -> Array:
        down, across = (np.exp(1j * np.outer(_FREQUENCIES, range(s))) for s in self._kernel.shape)
        both = [np.abs(down @ self._kernel @ waves.T) ** 2 for waves in (across, across.conj())]
        return np.mean(both, axis=0).ravel()


class Gaps(Damage):
    """`seen` already holds a smooth first guess in its gaps."""

    sd_inflation = 1.55

    def __init__(self, seen: Array, missing: Array) -> None:
        super().__init__(seen)
        self.missing = missing

    def schedule(self, noise: float) -> Schedule:
        return Schedule(_falling(35, max(noise, 3), 16), 0.75, 5)

    def start(self) -> Array:
        return self.seen

    def residuals(self, hidden: Array) -> Array:
        return np.where(self.missing, 0, self.seen - hidden)

    def reconcile(self, guess: Array, ratio: float) -> Array:
        return guess + self.residuals(guess) / np.float32(1 + ratio)


def smooth_fill(plane: Array, missing: Array) -> Array:
    """Fill each missing pixel from the next coarser scale, at which its hole is half as wide."""
    if not missing.any():
        return plane.astype(np.float32)
    padding = [(0, side % 2) for side in plane.shape]
    known, values = np.pad(~missing, padding), np.pad(np.where(missing, 0, plane), padding)
    counts, sums = (
        part.reshape(len(part) // 2, 2, -1, 2).sum(axis=(1, 3), dtype=np.float32)
        for part in (known, values)
    )
    coarse = resized(smooth_fill(sums / np.maximum(counts, 1), counts == 0), known.shape)
    return np.where(missing, coarse[: len(plane), : plane.shape[1]], plane).astype(np.float32)


class Shrinking(Damage):
    """Bicubic reduction by a whole factor, which acts on rows and on columns apart."""

    sd_inflation = 2.5

    def __init__(self, seen: Array, factor: int) -> None:
        super().__init__(seen)
        self._factor = factor
        self._maps = [resized(np.eye(n * factor), (n, n * factor)) for n in seen.shape]
        self._spectra = [np.linalg.eigh(matrix @ matrix.T) for matrix in self._maps]

    def schedule(self, noise: float) -> Schedule:
        return Schedule(_falling(30, max(noise * 2, 4) * self._factor, 7), 0.5, 1)

    def start(self) -> Array:
        return resized(self.seen, tuple(side * self._factor for side in self.seen.shape))

    def residuals(self, hidden: Array) -> Array:
        return self.seen - self._maps[0] @ hidden @ self._maps[1].T

    def reconcile(self, guess: Array, ratio: float) -> Array:
        (down, rows), (across, columns) = self._spectra
        weights = rows.T @ self.residuals(guess) @ columns / (np.outer(down, across) + ratio)
        return guess + self._maps[0].T @ (rows @ weights @ columns.T) @ self._maps[1]

    def transfer(self) -> Array:
        passed = (np.pi / self._factor > _FREQUENCIES) / self._factor
        return np.outer(passed, passed).ravel()
