"""Checking what `restore` is given: a picture, and a kernel or a mask."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from priorly.applications.images.files import FORMATS, Picture, check_size, read_picture
from priorly.applications.images.prior import SIDE
from priorly.errors import PriorlyError
from priorly.io.formats.matrices import read_matrix
from priorly.numerics.arrays import Array

_WIDEST_KERNEL = 255


def as_picture(source: Any, name: str = "the picture") -> Picture:
    if isinstance(source, Picture):
        picture = source
    elif isinstance(source, str | os.PathLike):
        picture = read_picture(source)
    else:
        if getattr(source, "mode", None) in ("P", "PA", "CMYK", "YCbCr", "HSV", "LAB"):
            source = source.convert("RGBA" if source.has_transparency_data else "RGB")
        picture = Picture(np.asarray(source), {})
    pixels = picture.pixels
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.dtype.kind not in "buif" or pixels.ndim not in (2, 3) or not 0 < channels <= 4:
        raise PriorlyError(
            f"{name} must be numbers of shape (height, width) or (height, width, 1 to 4 channels), "
            f"not {pixels.dtype} of shape {pixels.shape}"
        )
    check_size(*pixels.shape[:2])
    return picture


def split_alpha(pixels: Array) -> tuple[Array, Array]:
    """The colours and the alpha channel, each with three axes. The second may be empty."""
    layers = np.atleast_3d(pixels)
    count = 3 if layers.shape[2] > 2 else 1
    return layers[..., :count], layers[..., count:]


def check_colours(colours: Array, missing: Array | None) -> None:
    height, width = colours.shape[:2]
    if min(height, width) < SIDE:
        raise PriorlyError(f"a picture of {width} x {height} is too small; the least is 8 x 8")
    if colours.dtype == bool:
        raise PriorlyError("the picture holds only true and false; is it the mask?")
    if colours.dtype.kind == "f":
        faulty = ~np.isfinite(colours).all(axis=2)
        if (faulty if missing is None else faulty & ~missing).any():
            raise PriorlyError("the picture has NaN or infinite pixels; cover them with a mask")


def as_gaps(mask: Any, shape: tuple[int, ...]) -> Array:
    """True where the mask is not black, or for a mask with transparency, where it is painted."""
    colours, alpha = split_alpha(as_picture(mask, "the mask").pixels)
    if colours.shape[:2] != shape[:2]:
        raise PriorlyError(
            f"the mask is {colours.shape[1]} x {colours.shape[0]} pixels, "
            f"and the picture {shape[1]} x {shape[0]}"
        )
    levels = (alpha if alpha.size and alpha.min() != alpha.max() else colours).max(axis=2)
    # An eighth of the way up is past a JPEG's ripples, and takes in a soft brush's edge.
    missing = levels > levels.max() / 8
    if missing.all() or not missing.any():
        raise PriorlyError(
            f"the mask covers {'every' if missing.any() else 'no'} pixel; "
            "it must be white where pixels are to be filled and black elsewhere"
        )
    return missing


def as_kernel(source: Any, shape: tuple[int, ...]) -> Array:
    """Scaled to sum to 1."""
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() not in FORMATS:
        source = read_matrix(source)
    colours, _ = split_alpha(as_picture(source, "the kernel").pixels)
    kernel = colours.mean(axis=2, dtype=np.float64)
    if not np.isfinite(kernel).all() or not kernel.sum() > 1e-3 * np.abs(kernel).sum():
        raise PriorlyError("the kernel must be finite, with a positive sum")
    if len(kernel) > shape[0] or kernel.shape[1] > shape[1] or max(kernel.shape) > _WIDEST_KERNEL:
        raise PriorlyError(
            f"the kernel is {kernel.shape[1]} x {len(kernel)}; it must be no larger than the "
            f"picture, and at most {_WIDEST_KERNEL} pixels on a side"
        )
    return kernel / kernel.sum()
