"""Compiled loops. Importing a module here imports Numba, so others import them late.

Nothing is bounds-checked, and indexes are unsigned, which spares the check for negative ones.
Kernels release the GIL and start no threads of their own.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from halfseen._base.progress import line_cleared
from halfseen._engines.trees.kernels.shortcuts import AS_A_PART, keep_on_disk
from halfseen._engines.trees.kernels.sources import digest
from halfseen._parallel.forks import in_turn

_OPTIONS: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _Notice(event.Listener):
    """Explains the pause, once, if anything has to be compiled."""

    is_given = False

    def on_start(self, _: Any = None) -> None:
        if not _Notice.is_given:
            _Notice.is_given = True
            with line_cleared():
                print("halfseen: compiling an engine on its first use.", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


def fitted(kind: str, n_axes: int, layout: str = "C") -> Any:
    """The type of a model's own array, which is read-only where joblib has memory-mapped it."""
    return numba.types.Array(getattr(numba.types, kind), n_axes, layout, readonly=True)


class _Kernel:
    """A function that is compiled, or loaded from disk, when it is first called."""

    def __init__(self, function: Any, signature: Any, allocates: bool) -> None:
        self._function, self._signature, self._allocates = function, signature, allocates

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)

    @cached_property
    def dispatcher(self) -> Any:
        found = numba.njit(nogil=True, _nrt=self._allocates, **_OPTIONS)(self._function)
        if numba.config.DISABLE_JIT:
            return found
        turn: Any = nullcontext()
        with suppress(RuntimeError):  # no folder for the cache is writable
            keep_on_disk(found)
            # A fork may be about to put it there.
            turn = in_turn(self._function.__qualname__, _Notice().on_start)
        with global_compiler_lock, turn, event.install_listener("numba:compile", _Notice()):
            found.compile(self._signature)
        found.disable_compile()
        return found


def kernel(signature: Any, allocates: bool = False) -> Callable[[Any], Any]:
    """Compile for exactly these argument types, and keep the result on disk where possible."""

    def declare(function: Any) -> Any:
        # Numba notices a change in the kernel's own file only, but names its cache after this.
        function.__qualname__ = f"{function.__name__}_{digest(sys.modules[function.__module__])}"
        return _Kernel(function, signature, allocates)

    return declare


# Parts of kernels. Without the runtime a view costs no reference count, for threads to contend for.
compiled: Callable[[Any], Any] = register_jitable(_nrt=False, **_OPTIONS, **AS_A_PART)
inlined: Callable[[Any], Any] = register_jitable(
    _nrt=False, forceinline=True, **_OPTIONS, **AS_A_PART
)
