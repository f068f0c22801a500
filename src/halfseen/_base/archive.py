"""The model file: a zip of one JSON document and the plain arrays that it points to."""

from __future__ import annotations

import io
import json
import math
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.outputs import atomic_path
from halfseen.errors import InputError, ModelFileError

FORMAT_VERSION = 3
MOST_BYTES = 2**31  # so that a small file cannot unpack to fill the memory
_FORMAT = "halfseen-model"
_DOCUMENT = "model.json"
_ARRAY_KEY = "$array"
# NumPy's own reader evaluates the header as Python, with errors and warnings of any kind.
_ARRAY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(<[fiu][48]|\|[ub]1)', 'fortran_order': False, "
    rb"'shape': \(([\d, ]{0,80})\), \} {0,200}\n",
    re.DOTALL,
)
# An empty array takes no bytes whatever its other axes, but what is built along them does.
_MOST_EMPTY_CELLS = 2**16
# A few bytes can unpack to a value that takes a hundred in memory.
_FREE_VALUES, _VALUES_PER_BYTE = 2_000_000, 10
_CHUNK_BYTES = 2**20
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
    try:
        text = json.dumps(document, default=store, indent=1).encode()
        _require_size(len(text) + sum(map(len, members.values())))
        with atomic_path(path) as temporary:
            with zipfile.ZipFile(temporary, "w") as archive:
                for name, content in {_DOCUMENT: text, **members}.items():
                    # A ZipInfo has a fixed date, so that the same model gives the same bytes.
                    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
            members.clear()
            _read_state(temporary)  # a file that would not open must not replace one that does
    except InputError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise ModelFileError(
            f"A model file cannot hold this model ({_detail(error)}).",
            "Keep its notes and settings to finite numbers, text, lists and dicts, or use pickle.",
        ) from error


def read_archive(path: str | os.PathLike[str], build: Callable[[State, int], Built]) -> Built:
    """Read the file and build a model from its state and version; any fault is one error."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # a pipe or a device may never end
        raise ModelFileError(f"{os.fspath(path)} is not a file.", "Give the saved model's path.")
    try:
        return build(*_read_state(path))
    except (ModelFileError, PermissionError):
        raise
    except _DAMAGE as error:
        raise ModelFileError(
            f"{os.fspath(path)} is damaged or is not a halfseen model file ({_detail(error)}).",
            "Copy it again from its source, or fit and save the model again.",
        ) from error


def _detail(error: Exception) -> str:
    """The cause, kept short since it may quote the file."""
    return f"{error!s:.200}" + " is missing or unknown" * isinstance(error, KeyError)


def _require_size(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MOST_BYTES >> 30} GiB")


def _read_state(path: str | os.PathLike[str]) -> tuple[State, int]:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        _require_size(sum(member.file_size for member in members))
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
            raise ValueError("it uses an unknown compression")
        text = _read_document(archive, _FREE_VALUES + _VALUES_PER_BYTE * os.path.getsize(path))
        _require_known_version(json.loads(text), os.fspath(path))
        unread = {member.filename for member in members}

        def fetch(entry: dict[str, Any]) -> Any:
            if _ARRAY_KEY not in entry:
                return entry
            unread.remove(entry[_ARRAY_KEY])  # once each, or the size limit would mean nothing
            return _read_array(archive, entry[_ARRAY_KEY])

        document = json.loads(text, object_hook=fetch, parse_float=_finite, parse_constant=_finite)
    return document["model"], document["version"]


def _require_known_version(header: State, path: str) -> None:
    if header["format"] != _FORMAT or type(header["version"]) is not int or header["version"] < 1:
        raise ValueError("its format or version is unknown")
    if header["version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {header['version']}, from a newer halfseen; "
            f"this one reads up to version {FORMAT_VERSION}.",
            "Upgrade halfseen.",
        )


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"it holds the number {text}")
    return number


def _chunks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Read whole, a member would be unpacked in full before its stated size cut it short."""
    with archive.open(name) as member:
        while chunk := member.read(_CHUNK_BYTES):
            yield chunk


def _read_document(archive: zipfile.ZipFile, most_values: int) -> bytearray:
    text, n_values = bytearray(), 0
    for chunk in _chunks(archive, _DOCUMENT):
        n_values += sum(map(chunk.count, (b",", b"[", b"{")))
        if n_values > most_values:
            raise ValueError(f"it holds over {most_values:,} values, the limit for its size")
        text += chunk
    return text


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """Check the header against the member's size before unpacking the rest."""
    chunks = _chunks(archive, name)
    first = next(chunks, b"")
    if (header := _ARRAY_HEADER.match(first)) is None:
        raise ValueError("an array's header or type is wrong")
    dtype = np.dtype(header[1].decode())
    shape = [int(length) for length in header[2].split(b",") if length]
    size = archive.getinfo(name).file_size - header.end()
    extent = math.prod(length or 1 for length in shape)
    if math.prod(shape) * dtype.itemsize != size or extent > max(size, _MOST_EMPTY_CELLS):
        raise ValueError("an array's size is wrong")
    content = bytearray(first[header.end() :])
    for chunk in chunks:
        content += chunk
    array = np.frombuffer(content, dtype).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError("an array holds values that are not finite")
    return array
