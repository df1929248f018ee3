"""`restore`: choose the likelihood, infer the noise, and work through the picture in tiles."""

import itertools
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorly.applications.images import inputs, likelihoods
from priorly.applications.images.files import check_size
from priorly.applications.images.inversion import Solved, remove_noise, undo
from priorly.applications.images.noise import LEAST_NOISE, infer_noise, sample_patches, unclipped
from priorly.applications.images.result import Restoration
from priorly.errors import CheckWarning, PriorlyError
from priorly.inference.results import Diagnostics
from priorly.numerics.arrays import Array
from priorly.numerics.threads import single_threaded_blas, slices
from priorly.progress import Progress

TILE = 720
_MARGIN = 24
_MOST_SCALE = 8
# Brightness and two planes of colour. The map is orthonormal, so white noise stays white.
_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])

Window = tuple[slice, slice]


@single_threaded_blas()
def restore(
    image: Any,
    *,
    noise: float | None = None,
    kernel: Any = None,
    mask: Any = None,
    scale: int | None = None,
    uncertainty: bool = False,
) -> Restoration:
    """Denoise a picture; or with `kernel`, `mask` or `scale`, deblur, inpaint or enlarge it.

    Args:
        image: A PNG, JPEG or TIFF file, or an array (height, width[, channels]). The last of
            two or four channels is alpha, and is carried over.
        noise: The noise's SD in the picture's units. By default it is inferred; with a mask,
            it is zero, so that the other pixels stay as they are.
        kernel: The blur, as `scipy.ndimage.convolve` would apply it: an array or a file.
        mask: White or true where pixels are to be filled: an array or a file.
        scale: A whole factor by which to enlarge.
        uncertainty: Whether to work out each pixel's posterior SD too.

    Returns:
        A `Restoration`, with `image`, `noise`, `sd`, `save` and `plot`.

    Examples:
        >>> noisy = 100 + np.random.default_rng(0).normal(0, 10, (64, 64))
        >>> print(pr.restore(noisy, noise=10).image.std() < 3)
        True
    """
    picture = inputs.as_picture(image)
    colours, alpha = inputs.split_alpha(picture.pixels)
    task = _Task.of(colours.shape, kernel, mask, scale)
    inputs.check_colours(colours, task.missing)
    if task.missing is not None:
        filled = [
            likelihoods.smooth_fill(plane, task.missing) for plane in np.moveaxis(colours, 2, 0)
        ]
        colours = np.stack([_as_type(plane, colours.dtype) for plane in filled], axis=2)
        del filled
    space = _Space.of(colours)
    noises = _noise_levels(colours, space, noise, task)
    level = math.sqrt(np.mean(np.square(noises))) * space.unit

    height, width = (side * task.scale for side in colours.shape[:2])
    out = np.empty((height, width, colours.shape[2] + alpha.shape[2]), picture.pixels.dtype)
    sd = np.zeros((height, width), np.float32) if uncertainty else None
    tiles, squared_residuals = list(task.tiles(colours.shape)), []
    with Progress("Restoring", len(tiles)) as progress:
        for window, inner, place in tiles:
            solved = task.solve(space.planes(colours[window]), window, noises, uncertainty)
            means = space.colours([mean[inner] for mean in solved.means])
            if task.name == "denoising" and space.limits:
                means = unclipped(means, level, space.limits)
            out[place][..., : colours.shape[2]] = _as_type(means, out.dtype)
            if sd is not None:
                sd[place] = space.unit * np.sqrt(np.mean(solved.variances, axis=0)[inner])
            squared_residuals.append(solved.squared_residual)
            progress.advance()
    if task.missing is not None and not level:
        given = inputs.split_alpha(picture.pixels)[0]
        np.copyto(out[..., : colours.shape[2]], given, where=~task.missing[..., None])
        sd = None if sd is None else sd * task.missing
    if alpha.size:
        grown = alpha[..., 0] if task.scale == 1 else likelihoods.resized(alpha[..., 0], out.shape)
        out[..., -1] = _as_type(grown, out.dtype)
    verdict = _judge(task.name, math.sqrt(np.mean(squared_residuals)), noises[0])
    if task.name == "denoising" and noise is None and noises[0] < 4 * LEAST_NOISE:
        advice = "Hardly any white noise was found; if the picture is grainy, give --noise."
        verdict = replace(verdict, advice=advice)
    if not verdict.ok:
        warnings.warn(verdict.computation, CheckWarning, stacklevel=3)
    out = out.reshape(height, width, *picture.pixels.shape[2:])
    return Restoration(out, sd, level, noise is None and task.missing is None, picture, verdict)


def _as_type(values: Array, kind: np.dtype[Any]) -> Array:
    if kind.kind == "f" or values.dtype == kind:
        return values.astype(kind, copy=False)
    return np.rint(values).clip(np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)


@dataclass(frozen=True)
class _Space:
    """The map from a picture's channels to the prior's planes, in which brightness spans 255."""

    basis: Array
    centre: float
    unit: float
    limits: tuple[float, float] | None

    @classmethod
    def of(cls, colours: Array) -> "_Space":
        step = max(round(math.sqrt(colours[..., 0].size) / 500), 1)
        grey = colours[::step, ::step].mean(axis=2, dtype=np.float64)
        centre = float(grey.mean())
        # Averaged in blocks, so that the noise does not count as contrast.
        small = likelihoods.resized(grey - centre, tuple(side // 3 + 1 for side in grey.shape))
        low, high = np.quantile(small, [0.002, 0.998])
        extent = float(colours.max()) - float(colours.min())
        span = max(1.15 * float(high - low), extent / 4) or abs(centre) or 1.0
        count, kind = colours.shape[2], colours.dtype
        limits = (0.0, float(np.iinfo(kind).max)) if kind in (np.uint8, np.uint16) else None
        return cls(_OPPONENT if count == 3 else np.eye(1), centre, span * count**0.5 / 255, limits)

    def planes(self, colours: Array) -> list[Array]:
        values = (colours.astype(np.float64) - self.centre) / self.unit
        return [(values @ row).astype(np.float32) for row in self.basis]

    def colours(self, planes: list[Array]) -> Array:
        return np.stack(planes, axis=2) @ (self.basis * self.unit) + self.centre


def _noise_levels(colours: Array, space: _Space, given: Any, task: "_Task") -> list[float]:
    """Of each plane. Colour is often much less noisy than brightness."""
    count = colours.shape[2]
    if given is None and task.missing is None:
        patches = sample_patches(colours, space.limits)
        return [infer_noise(plane) for plane in space.planes(patches.mT)]
    given = 0.0 if given is None else given
    if not (isinstance(given, int | float | np.number) and 0 <= given < math.inf):
        raise PriorlyError(f"noise must be a number, zero or more, not {given!r}")
    if task.missing is not None and not given:
        return [0.0] * count
    if given > 4 * 255 * space.unit and np.ptp(colours):
        raise PriorlyError(
            f"noise {given:g} dwarfs the picture, whose values run from {colours.min():g} to "
            f"{colours.max():g}; give it in the same units"
        )
    return [max(float(given) / space.unit, LEAST_NOISE)] * count


@dataclass(frozen=True)
class _Task:
    name: str
    kernel: Array | None = None
    missing: Array | None = None
    scale: int = 1

    @classmethod
    def of(cls, shape: tuple[int, ...], kernel: Any, mask: Any, scale: Any) -> "_Task":
        if sum(choice is not None for choice in (kernel, mask, scale)) > 1:
            raise PriorlyError("give only one of kernel, mask and scale; run the steps in turn")
        if kernel is not None:
            return cls("deblurring", kernel=inputs.as_kernel(kernel, shape))
        if mask is not None:
            return cls("inpainting", missing=inputs.as_gaps(mask, shape))
        if scale is None:
            return cls("denoising")
        if scale not in range(2, _MOST_SCALE + 1):
            raise PriorlyError(
                f"scale must be a whole number from 2 to {_MOST_SCALE}, not {scale!r}"
            )
        check_size(shape[0] * int(scale), shape[1] * int(scale))
        return cls("super-resolution", scale=int(scale))

    def tiles(self, shape: tuple[int, ...]) -> Iterator[tuple[Window, Window, Window]]:
        """What to read, with a margin; the part of its result to keep; and where that goes."""
        scale = self.scale
        margin = _MARGIN // min(scale, 3) + (0 if self.kernel is None else max(self.kernel.shape))

        def along(length: int) -> Iterator[tuple[slice, slice, slice]]:
            for own in slices(length, TILE // scale):
                start = max(own.start - margin, 0)
                inner = slice((own.start - start) * scale, (own.stop - start) * scale)
                yield (
                    slice(start, own.stop + margin),
                    inner,
                    slice(own.start * scale, own.stop * scale),
                )

        for down, across in itertools.product(along(shape[0]), along(shape[1])):
            yield (down[0], across[0]), (down[1], across[1]), (down[2], across[2])

    def solve(self, planes: list[Array], window: Window, noises: list[float], sd: bool) -> Solved:
        if self.kernel is not None:
            return undo([likelihoods.Blur(plane, self.kernel) for plane in planes], noises, sd)
        if self.scale > 1:
            return undo([likelihoods.Shrinking(plane, self.scale) for plane in planes], noises, sd)
        if self.missing is None:
            return remove_noise(planes, noises, sd)
        if not self.missing[window].any() and not noises[0]:
            return Solved(planes, [np.zeros_like(planes[0])], 0.0)
        return undo([likelihoods.Gaps(plane, self.missing[window]) for plane in planes], noises, sd)


def _judge(task: str, residual_sd: float, noise: float) -> Diagnostics:
    """What the restored picture leaves unexplained should be no more than the noise."""
    ok = residual_sd <= 1.25 * noise + LEAST_NOISE
    times = residual_sd / max(noise, LEAST_NOISE)
    advice = (
        f"The result misses the picture by {times:.1f} times the noise: "
        "check the noise level and any kernel."
    )
    return Diagnostics(ok, f"{task} under a mixture prior on patches", advice="" if ok else advice)
