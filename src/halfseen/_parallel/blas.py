"""Holding BLAS to one thread, from any thread and through overlapping fits."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

_lock = threading.Lock()
_holders: set[object] = set()
_shared_limits: dict[Any, int] = {}


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A limit for the process is restored by the last to leave, and a thread's own by itself."""
    holder = object()
    own_limits: dict[Any, int] = {}
    try:
        with _lock:
            _holders.add(holder)
            for library in _libraries():
                if (limit := library.num_threads) not in (None, 1):
                    saved = own_limits if _is_per_thread(library) else _shared_limits
                    saved.setdefault(library, limit)
                    _set_limit(library, 1)
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            while own_limits:
                _set_limit(*own_limits.popitem())
            while _shared_limits and not _holders:
                _set_limit(*_shared_limits.popitem())


def limit_this_thread() -> None:
    """For a thread of our own, which another thread's limit may not reach."""
    for library in filter(_is_per_thread, _libraries()):
        library.set_num_threads(1)


def _is_per_thread(library: Any) -> bool:
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp" and sys.platform != "win32"
    return library.internal_api == "mkl"


def _set_limit(library: Any, limit: int) -> None:
    # threadpoolctl ignores all threads but the first to set a limit: neither obey nor become it.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(limit)
    OpenBLASController.clear_controlling_thread()


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be found)

    return ThreadpoolController().select(user_api="blas").lib_controllers
