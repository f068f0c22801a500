"""Letting a Dask worker reuse freed memory while it holds blocks.

Dask starts its workers with ``MALLOC_TRIM_THRESHOLD_``, under which glibc asks the system anew for
every array over 128 kB. That halves the speed of a pass.
"""

from __future__ import annotations

import ctypes
import os
import platform
import weakref

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's names for them
_FIRST_MMAP_THRESHOLD = 2**17
# The sizes that glibc would reach by itself, without that variable.
_MOST_TRIM_THRESHOLD, _MOST_MMAP_THRESHOLD = 2**26, 2**25

_owners: set[int] = set()


def reuse_memory_for(owner: object) -> None:
    """Until the owner, and any other, is gone."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if trim.isdigit() and platform.libc_ver()[0] == "glibc":
        _owners.add(id(owner))
        _set(_MOST_TRIM_THRESHOLD, _MOST_MMAP_THRESHOLD)
        weakref.finalize(owner, _release, id(owner), int(trim))


def _release(owner: int, trim: int) -> None:
    _owners.discard(owner)
    if not _owners:
        _set(trim, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", _FIRST_MMAP_THRESHOLD)))
        ctypes.CDLL(None).malloc_trim(0)


def _set(trim: int, mmap: int) -> None:
    library = ctypes.CDLL(None)
    library.mallopt(_TRIM_THRESHOLD, trim)
    library.mallopt(_MMAP_THRESHOLD, mmap)
