"""Importing scikit-learn without the libraries that it imports and we seldom use."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# These are two thirds of the time that it takes.
_SELDOM_USED = ("scipy.stats", "pandas")


class _StandIn(ModuleType):
    """Imports the module of its name as soon as anything is asked of it."""

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_sklearn() -> None:
    """Any later import of those libraries gets the real ones."""
    absent = [_StandIn(n) for n in _SELDOM_USED if n not in sys.modules and find_spec(n)]
    try:
        sys.modules.update({each.__name__: each for each in absent})
        import_module("sklearn.base")
    finally:
        for each in absent:
            each.withdraw()
