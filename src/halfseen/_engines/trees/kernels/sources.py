"""The sources on which a kernel's machine code depends."""

from __future__ import annotations

import hashlib
import re
import sys
from functools import cache
from typing import Any

# Imports inside functions are left out: compiled code cannot use them.
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def digest(module: Any) -> str:
    """A short hash of the :func:`sources`."""
    return hashlib.sha256(repr(sorted(sources(module).items())).encode()).hexdigest()[:12]


def sources(module: Any) -> dict[str, str]:
    """By name, the text of a module and of all that it imports from its package, however far."""
    package = module.__name__.partition(".")[0]
    found: dict[str, str] = {}
    waiting = [module.__name__]
    while waiting:
        name = waiting.pop()
        if name in found or name not in sys.modules or name.partition(".")[0] != package:
            continue
        loader: Any = sys.modules[name].__loader__  # which also reads from a zip file
        found[name] = loader.get_source(name) or ""
        for origin, imported in _IMPORT.findall(found[name]):
            names = re.findall(r"[\w.]+", imported)
            waiting += [origin, *(f"{origin}.{each}" for each in names)] if origin else names
    return found
