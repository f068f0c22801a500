"""Two ways to spare Numba work that these kernels do not need.

Both reach into Numba, so releases after the last that they were checked on take its usual way.
"""

from __future__ import annotations

from typing import Any

import numba
from numba.core import caching, compiler
from numba.core.runtime import rtsys

_IS_CHECKED = numba.version_info.short <= (0, 68)


class _PartCompiler(compiler.Compiler):
    """Leaves a part of a kernel unoptimised, and makes no machine code of it.

    The kernel does both for all its parts. Numba would do them again at each depth of call.
    """

    def __init__(self, typing: Any, target: Any, _: Any, *others: Any) -> None:
        library = target.codegen().create_library("part")
        library.finalize = lambda: _link(library)
        super().__init__(typing, target, library, *others)
        # Numba knows a part by its entry point, which must be a built-in but is never called.
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=lambda *_: [].copy)


def _link(library: Any) -> None:
    for part in dict.fromkeys(library._linking_libraries):
        library._final_module.link_in(part._get_module_for_linking(), preserve=True)
    library._finalized = True


class _Cache(caching.FunctionCache):
    """Loads machine code without first importing all that Numba could compile."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


AS_A_PART: Any = {"pipeline_class": _PartCompiler} if _IS_CHECKED else {}


def keep_on_disk(dispatcher: Any) -> None:
    dispatcher.enable_caching()
    if _IS_CHECKED:
        dispatcher._cache = _Cache(dispatcher.py_func)
