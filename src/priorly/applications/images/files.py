"""Picture files. Pillow reads and writes them, but for 16-bit colour and the rarer kinds of TIFF."""

import io
import os
import warnings
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from priorly.applications.images import tiff
from priorly.errors import PriorlyError, require
from priorly.io.writing import replacing
from priorly.numerics.arrays import Array
from priorly.progress import notice

MOST_PIXELS = 120_000_000
FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I;16", "I;16B", "I;16L", "I", "F")
_TAGS = ExifTags.Base
# The tags that describe a photograph, as against the layout of the file that held it.
_DESCRIPTIVE = (
    _TAGS.ImageDescription, _TAGS.Make, _TAGS.Model, _TAGS.Software, _TAGS.DateTime,
    _TAGS.Artist, _TAGS.Copyright,
)  # fmt: skip
# For each EXIF orientation: whether to mirror, then the quarter turns anticlockwise.
_TURNS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}
_PNG_HEADER_BYTES = 33


class Picture(NamedTuple):
    """Upright pixels, and the colour profile, EXIF data and such, named as Pillow saves them."""

    pixels: Array
    details: dict[str, Any]


def check_size(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise PriorlyError(
            f"{width:,} x {height:,} pixels is over the limit of {MOST_PIXELS // 10**6} million"
        )


def read_picture(path: str | os.PathLike[str]) -> Picture:
    try:
        with warnings.catch_warnings(action="ignore"), open(path, "rb") as file:
            return _read(file, Path(path))
    except UnidentifiedImageError:
        cause = "it is damaged, or is not a PNG, JPEG or TIFF picture of a supported kind"
    except Image.DecompressionBombError:
        cause = f"it is over the limit of {MOST_PIXELS // 10**6} million pixels"
    except (OSError, ValueError, SyntaxError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise PriorlyError(f"cannot read {path}: {cause}")


def _read(file: io.BufferedReader, path: Path) -> Picture:
    is_tiff = file.peek(4).startswith(tiff.SIGNATURES)
    try:
        with Image.open(file, formats=sorted(set(FORMATS.values()))) as image:
            return _decode(image, path)
    except UnidentifiedImageError:
        if not is_tiff:
            raise
    pixels, orientation, details = tiff.read_tiff(path, MOST_PIXELS)
    return Picture(_upright(pixels, orientation), details)


def _decode(image: Any, path: Path) -> Picture:
    check_size(image.height, image.width)
    if (frames := getattr(image, "n_frames", 1)) > 1:
        if image.format != "MPO":
            raise PriorlyError(f"it holds {frames} pictures; save the one to restore by itself")
        notice(f"{path.name}: the previews or maps that follow the main picture are left out")
    if image.mode not in (*_PLAIN_MODES, "P", "PA", "1", "La"):
        raise PriorlyError(f"its colours are {image.mode}; convert it to RGB or grey")
    # Asked before the details are, since reading those empties the list of tiles.
    deep = image.format == "PNG" and any(";16" in str(tile[3]) for tile in image.tile)
    details, orientation = _details(image), image.getexif().get(_TAGS.Orientation)
    if image.format == "TIFF" and tiff.is_beyond_pillow(image):
        return Picture(_upright(tiff.read_tiff(path, MOST_PIXELS).pixels, orientation), details)
    if deep and len(image.getbands()) > 1:
        pixels = require("imagecodecs", "images").png_decode(path.read_bytes())
        return Picture(_upright(pixels, orientation), details)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("P", "PA", "1", "L", "RGB"):
        colours = "L" if image.mode in ("1", "L") else "RGB"
        image = image.convert(colours + "A" * image.has_transparency_data)
    pixels = np.asarray(image)
    return Picture(pixels.astype(pixels.dtype.newbyteorder("="), copy=False), details)


def _upright(pixels: Array, orientation: int) -> Array:
    mirrored, turns = _TURNS.get(orientation, (0, 0))
    return np.rot90(pixels[:, ::-1] if mirrored else pixels, turns)


def _details(image: Any) -> dict[str, Any]:
    found, kept = image.getexif(), Image.Exif()
    kept.update({tag: found[tag] for tag in _DESCRIPTIVE if tag in found})
    for group in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo):
        if tags := found.get_ifd(group):
            kept[group] = {tag: x for tag, x in tags.items() if tag != ExifTags.IFD.Interop}
    details = {key: image.info[key] for key in ("icc_profile", "dpi") if image.info.get(key)}
    if image.format == "PNG" and (image.text or "gamma" in image.info):
        details["pnginfo"] = chunks = PngImagePlugin.PngInfo()
        for key, text in image.text.items():
            # These repeat the EXIF data, with an orientation that no longer holds.
            if not key.startswith(("XML:", "Raw profile")):
                chunks.add_text(key, text)
        if "gamma" in image.info:
            chunks.add(b"gAMA", round(1e5 * image.info["gamma"]).to_bytes(4))
    return details | ({"exif": kept.tobytes()} if kept else {})


def format_for(path: str | os.PathLike[str], pixels: Array) -> str:
    """The format that a file's name asks for, if it can hold such pixels whole."""
    name, channels = Path(path).name, pixels.shape[2] if pixels.ndim == 3 else 1
    if (kind := FORMATS.get(Path(path).suffix.lower())) is None:
        raise PriorlyError(f"cannot write {name}: the name must end in {', '.join(FORMATS)}")
    if kind != "TIFF" and pixels.dtype not in (np.uint8, np.uint16):
        raise PriorlyError(f"{name} cannot hold {pixels.dtype} values; write a .tif file")
    if kind == "JPEG" and (pixels.dtype != np.uint8 or channels % 2 == 0):
        lost = "16 bits" if channels % 2 else "transparency"
        raise PriorlyError(f"a JPEG file would lose the picture's {lost}; write .png or .tif")
    return kind


def write_picture(path: str | os.PathLike[str], picture: Picture) -> None:
    pixels, details = picture
    kind = format_for(path, pixels)
    pixels = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    with replacing(path) as file:
        plain_grey = pixels.ndim == 2 and pixels.dtype.kind != "i" and pixels.dtype != np.uint32
        if pixels.dtype != np.uint8 and not plain_grey:
            _encode_deep(file, kind, pixels, details)
        else:
            quality = {"quality": 95, "subsampling": 0} if kind == "JPEG" else {}
            # Encoded in memory, since the TIFF writer reads back what it wrote.
            Image.fromarray(pixels).save(encoded := io.BytesIO(), kind, **details, **quality)
            file.write(encoded.getvalue())


def _encode_deep(file: IO[bytes], kind: str, pixels: Array, details: dict[str, Any]) -> None:
    if kind == "PNG":
        # Pillow writes the chunks of details for a one-pixel picture, and they are spliced in.
        Image.new("L", (1, 1)).save(sample := io.BytesIO(), "PNG", **details)
        chunks = sample.getvalue()[_PNG_HEADER_BYTES : sample.getvalue().rindex(b"IDAT") - 4]
        encoded = require("imagecodecs", "images").png_encode(pixels)
        file.writelines([encoded[:_PNG_HEADER_BYTES], chunks, encoded[_PNG_HEADER_BYTES:]])
        return
    if "exif" in details:
        notice(f"EXIF data is not copied to this TIFF of {pixels.dtype} values")
    channels, dpi = np.atleast_3d(pixels).shape[2], details.get("dpi")
    require("tifffile", "images").imwrite(
        file,
        pixels,
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        extrasamples=["unassalpha"] if channels % 2 == 0 else None,
        iccprofile=details.get("icc_profile"),
        resolution=dpi and tuple(map(float, dpi)),
        metadata=None,
    )
