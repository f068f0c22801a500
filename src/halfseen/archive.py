"""The model file: a zip of one JSON document and the plain arrays that it points to."""

from __future__ import annotations

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from halfseen.arrays import Array, State
from halfseen.errors import ModelFileError
from halfseen.outputs import atomic_path

FORMAT_VERSION = 1
MOST_BYTES = 2**31
_FORMAT = "halfseen-model"
_DOCUMENT = "model.json"
_ARRAY_KEY = "$array"
_DTYPES = {"<f8", "<f4", "<i8", "<i4", "<u8", "<u4", "|u1", "|b1"}
# What reading, or building a model from, a damaged file can raise.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)

Built = TypeVar("Built")


def write_archive(path: str | os.PathLike[str], model: State) -> None:
    """Write the model's state; an earlier file is replaced only by a complete one."""
    members: dict[str, bytes] = {}

    def store(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value.item() if isinstance(value, np.generic) else str(value)
        name, buffer = f"arrays/{len(members)}.npy", io.BytesIO()
        np.lib.format.write_array(buffer, np.ascontiguousarray(value), (1, 0), allow_pickle=False)
        members[name] = buffer.getvalue()
        return {_ARRAY_KEY: name}

    document = {"format": _FORMAT, "version": FORMAT_VERSION, "model": model}
    text = json.dumps(document, default=store, indent=1, allow_nan=False)
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, content in {_DOCUMENT: text.encode(), **members}.items():
            # A ZipInfo has a fixed date, so that the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def read_archive(path: str | os.PathLike[str], build: Callable[[State], Built]) -> Built:
    """Read the file and build a model from its state, reporting any fault as one clear error."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return build(_read_state(archive, os.fspath(path)))
        except ModelFileError:
            raise
        except _DAMAGE as error:
            detail = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            raise ModelFileError(
                f"{os.fspath(path)} is damaged or is not a halfseen model file ({detail}).",
                "Copy it again from its source, or fit and save the model again.",
            ) from error


def _read_state(archive: zipfile.ZipFile, path: str) -> State:
    members = archive.infolist()
    if sum(member.file_size for member in members) > MOST_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MOST_BYTES >> 30} GiB")
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("it uses an unknown compression")
    text = archive.read(_DOCUMENT)
    header = json.loads(text)
    if header["format"] != _FORMAT or type(header["version"]) is not int or header["version"] < 1:
        raise ValueError("its format or version is unknown")
    if header["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {header['version']}, from a newer halfseen; "
            f"this one reads up to version {FORMAT_VERSION}.",
            "Upgrade halfseen.",
        )
    unread = {member.filename for member in members}

    def fetch(entry: dict[str, Any]) -> Any:
        if _ARRAY_KEY not in entry:
            return entry
        unread.remove(entry[_ARRAY_KEY])  # once each, or the size limit would mean nothing
        return _read_array(archive.read(entry[_ARRAY_KEY]))

    def refuse(constant: str) -> None:
        raise ValueError(f"it holds the number {constant}")

    return json.loads(text, object_hook=fetch, parse_constant=refuse)["model"]


def _read_array(content: bytes) -> Array:
    """Check the header against the bytes before allocating anything."""
    buffer = io.BytesIO(content)
    if np.lib.format.read_magic(buffer) != (1, 0):
        raise ValueError("an array has an unknown version")
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(buffer)
    size = len(content) - buffer.tell()
    if dtype.str not in _DTYPES or is_fortran or math.prod(shape) * dtype.itemsize != size:
        raise ValueError("an array's type or size is wrong")
    array = np.frombuffer(content, dtype, offset=buffer.tell()).reshape(shape).copy()
    if not np.isfinite(array).all():
        raise ValueError("an array holds values that are not finite")
    return array
