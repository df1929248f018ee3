"""TIFF files whose samples Pillow would cut, misread or refuse. tifffile reads them as stored."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags

from priorly.errors import PriorlyError, require
from priorly.numerics.arrays import Array

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TAGS = ExifTags.Base
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_SIGNED, _PREMULTIPLIED = 2, 1
_INCHES_PER_UNIT = {2: 1.0, 3: 1 / 2.54}


class Tiff(NamedTuple):
    """Pixels with black at zero and plain alpha, their EXIF orientation, and details for saving."""

    pixels: Array
    orientation: int
    details: dict[str, Any]


def is_beyond_pillow(image: Any) -> bool:
    """Whether a TIFF that Pillow has opened is one whose values it would change."""
    tags = image.tag_v2
    bits, signed = (
        max(tags.get(_TAGS.BitsPerSample, (1,))),
        _SIGNED in tags.get(_TAGS.SampleFormat, ()),
    )
    inverted = tags.get(_TAGS.PhotometricInterpretation) == _WHITE_IS_ZERO
    return (
        signed
        or image.mode == "La"
        or (bits > 8 and (inverted or image.mode == "I" or len(image.getbands()) > 1))
    )


def read_tiff(path: Path, most_pixels: int) -> Tiff:
    require("imagecodecs", "images")
    with require("tifffile", "images").TiffFile(path) as file:
        if len(file.pages) != 1:
            raise PriorlyError(f"it holds {len(file.pages)} pictures, and must hold one")
        page = file.pages.first
        colours = 3 if page.photometric == _RGB else 1
        known = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) and page.imagedepth == 1
        if not known or page.samplesperpixel - colours not in (0, 1):
            raise PriorlyError("its channels are not grey or RGB, with or without alpha")
        if page.imagelength * page.imagewidth > most_pixels:
            raise PriorlyError(f"it is over the limit of {most_pixels // 10**6} million pixels")
        pixels = page.asarray()
        if "S" in page.axes:
            pixels = np.moveaxis(pixels, page.axes.index("S"), -1)
        _make_plain(np.atleast_3d(pixels), colours, page)
        return Tiff(pixels, page.tags.valueof(_TAGS.Orientation, 1), _details(page))


def _make_plain(layers: Array, colours: int, page: Any) -> None:
    """Undo, in place, any multiplying by alpha and any counting from white."""
    inverted, premultiplied = (
        page.photometric == _WHITE_IS_ZERO,
        _PREMULTIPLIED in page.extrasamples,
    )
    if (inverted or premultiplied) and layers.dtype.kind != "u":
        kind = "counted from white" if inverted else "premultiplied by alpha"
        raise PriorlyError(f"its {layers.dtype} values are {kind}; save it as unsigned integers")
    white = 2**page.bitspersample - 1 if inverted or premultiplied else 0
    if premultiplied:
        opacity = np.maximum(layers[..., colours:], 1) / white
        layers[..., :colours] = np.minimum(np.rint(layers[..., :colours] / opacity), white)
    if inverted:
        layers[..., :colours] = white - layers[..., :colours]


def _details(page: Any) -> dict[str, Any]:
    details = {"icc_profile": page.iccprofile} if page.iccprofile else {}
    if "XResolution" in page.tags and (inches := _INCHES_PER_UNIT.get(page.resolutionunit)):
        details["dpi"] = tuple(dots / inches for dots in page.resolution)
    return details
