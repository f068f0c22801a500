"""Compiled loops. Importing a module here compiles it or loads it, so others import them late.

Nothing is bounds-checked, and indexes are unsigned, which spares the check for negative ones.
Kernels release the GIL and start no threads of their own.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from halfseen._base.progress import line_cleared
from halfseen._engines.trees.kernels.sources import digest


class _Notice(event.Listener):
    """Explains the pause, once, if anything has to be compiled."""

    is_given = False

    def on_start(self, _: Any) -> None:
        if not _Notice.is_given:
            _Notice.is_given = True
            with line_cleared():
                print("halfseen: compiling its engines; this happens once.", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


def fitted(kind: str, n_axes: int) -> Any:
    """The type of a model's own array, which is read-only where joblib has memory-mapped it."""
    return numba.types.Array(getattr(numba.types, kind), n_axes, "C", readonly=True)


def kernel(*signatures: Any, allocates: bool = False) -> Callable[[Any], Any]:
    """Compile for exactly these argument types, and keep the result on disk where possible."""

    def compile_it(function: Any) -> Any:
        # Numba notices a change in the kernel's own file only, but names its cache after this.
        function.__qualname__ += f"_{digest(sys.modules[function.__module__])}"
        options: Any = {"nogil": True, "error_model": "numpy", "_nrt": allocates}
        with event.install_listener("numba:compile", _Notice()):
            try:
                return numba.njit(list(signatures), cache=True, **options)(function)
            except RuntimeError:  # no folder for the cache is writable
                return numba.njit(list(signatures), **options)(function)

    return compile_it


# Without the runtime a view of an array costs no reference count, for threads to contend for.
compiled: Callable[[Any], Any] = numba.njit(error_model="numpy", _nrt=False)
inlined: Callable[[Any], Any] = numba.njit(error_model="numpy", _nrt=False, forceinline=True)
