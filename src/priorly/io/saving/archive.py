"""The container of a saved model: a zip of one JSON document, arrays, and their checksum."""

import hashlib
import io
import json
import math
import os
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.lib import format as npy

from priorly.errors import PriorlyError
from priorly.io.writing import replacing
from priorly.numerics.arrays import Array

FORMAT = 2
MOST_BYTES = 2**32
MOST_DOCUMENT_BYTES = 2**28
MOST_ARRAYS = 200_000
ARRAY_KINDS = "biufcmMUS"
_DOCUMENT, _CHECKSUM = "model.json", "sha256"


def _array_name(index: int) -> str:
    return f"arrays/{index}.npy"


def _check_sizes(document: int, total: int, arrays: int) -> None:
    if total > MOST_BYTES or document > MOST_DOCUMENT_BYTES or arrays > MOST_ARRAYS:
        raise PriorlyError(
            f"a model file may unpack to {MOST_BYTES:,} bytes, of which {MOST_DOCUMENT_BYTES:,} "
            f"are JSON, in {MOST_ARRAYS:,} arrays; this one is larger"
        )


def write_archive(path: str | os.PathLike[str], model: Any, arrays: list[Array]) -> None:
    text = json.dumps({"format": FORMAT, "model": model}, allow_nan=False).encode()
    _check_sizes(len(text), len(text) + sum(a.nbytes + 256 for a in arrays), len(arrays))
    digest = hashlib.sha256(text)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A `ZipInfo` has a fixed date, so one model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text, zipfile.ZIP_DEFLATED)
        for index, array in enumerate(arrays):
            npy.write_array(buffer := io.BytesIO(), array, (1, 0), allow_pickle=False)
            # Not a view: one that a traceback keeps past its buffer crashes Python on exit.
            digest.update(data := buffer.getvalue())
            archive.writestr(zipfile.ZipInfo(_array_name(index)), data)
        archive.writestr(zipfile.ZipInfo(_CHECKSUM), digest.hexdigest())


def read_archive(path: str | os.PathLike[str]) -> tuple[int, Any, list[Array]]:
    """The format's version, the document's model, and the arrays that it refers to by position."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_members(archive)
    except PriorlyError:
        raise
    except OSError as error:
        raise PriorlyError(error.strerror or "it is damaged") from None
    except zipfile.BadZipFile:
        raise PriorlyError("it is not a saved model, or it is cut short or damaged") from None
    except (KeyError, ValueError, TypeError, EOFError, RuntimeError, zlib.error) as error:
        raise PriorlyError(f"it is not a saved model, or it is damaged ({error})") from None


def _read_members(archive: zipfile.ZipFile) -> tuple[int, Any, list[Array]]:
    members = archive.infolist()
    sizes = sum(member.file_size for member in members)
    _check_sizes(archive.getinfo(_DOCUMENT).file_size, sizes, len(members) - 2)

    def read(name: str) -> bytes:
        member = archive.getinfo(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("unknown compression")
        with archive.open(member) as file:
            # Never more than it declares, whatever its stream would unpack to.
            return file.read(member.file_size)

    text = read(_DOCUMENT)
    document = json.loads(text)
    if document["format"] not in range(1, FORMAT + 1):
        raise PriorlyError(
            f"it has format {document['format']!r}, and this priorly reads up to format {FORMAT}; "
            "upgrade priorly"
        )
    digest, arrays = hashlib.sha256(text), []
    for index in range(len(members) - 2):
        data = read(_array_name(index))
        digest.update(data)
        arrays.append(_parse_array(data))
    if read(_CHECKSUM) != digest.hexdigest().encode():
        raise PriorlyError("it was altered after it was saved: its checksum does not match")
    return int(document["format"]), document["model"], arrays


def _parse_array(data: bytes) -> Array:
    """The shape is believed only as far as there are bytes to fill it."""
    file = io.BytesIO(data)
    npy.read_magic(file)
    shape, by_columns, dtype = npy.read_array_header_1_0(file)
    if dtype.kind not in ARRAY_KINDS or math.prod(max(n, 1) for n in shape) > MOST_BYTES:
        raise ValueError(f"an array of {dtype} with shape {shape}")
    flat = np.frombuffer(data, dtype, offset=file.tell()).astype(dtype.newbyteorder("="))
    return flat.reshape(shape, order="F" if by_columns else "C")
