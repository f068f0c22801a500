"""Compressed files."""

from __future__ import annotations

import bz2
import gzip
import lzma
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

from halfseen.errors import InputError, listed


def _open_zstandard(path: Path) -> Any:
    import pyarrow

    return pyarrow.input_stream(path, compression="zstd")


_OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstandard,
}
_PACKED = {*_OPENERS, ".zip"}
# The last is what zipfile raises for a password, or a method that it lacks.
DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, RuntimeError)


def inner_suffix(path: Path) -> str:
    """The ending that tells the format: ".csv" for trial.csv.gz."""
    return (Path(path.stem) if path.suffix.lower() in _PACKED else path).suffix.lower()


def unpacked(path: Path, folder: Path) -> Path:
    """An unpacked copy in the folder, or the file itself if it is plain."""
    packing = path.suffix.lower()
    if packing not in _PACKED:
        return path
    try:
        if packing != ".zip":
            return _copy(_OPENERS[packing](path), folder, inner_suffix(path))
        with zipfile.ZipFile(path) as archive:
            member = _only_member(archive, path)
            return _copy(archive.open(member), folder, PurePosixPath(member).suffix)
    except DAMAGE as error:
        raise InputError(f"{path} cannot be unpacked: {error}.", "Check the file.") from None


def _only_member(archive: zipfile.ZipFile, path: Path) -> str:
    # macOS adds hidden files of its own to an archive.
    members = [
        entry.filename
        for entry in archive.infolist()
        if not (entry.is_dir() or PurePosixPath(entry.filename).name.startswith("."))
    ]
    if len(members) != 1:
        cause = f"{path} holds {listed(members) or 'no file'}."
        raise InputError(cause, "Unpack it, and give the one file with the data.")
    return members[0]


def _copy(source: Any, folder: Path, suffix: str) -> Path:
    copy = folder / f"unpacked{suffix}"
    with source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return copy
