"""Uplift and positive-unlabeled learning: models for outcomes that are only half seen."""

from __future__ import annotations

import importlib
import os
from typing import Any

from halfseen.version import VERSION

__version__ = VERSION
__all__ = ["__version__", "load"]

_MODULES = (
    "datasets",
    "display",
    "effects",
    "errors",
    "explain",
    "inference",
    "learners",
    "metrics",
    "plot",
    "policy",
    "pu",
    "survival",
    "underreported",
    "uplift",
)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model written by ``model.save(path)``. No code in the file is run.

    Raises
    ------
    halfseen.errors.ModelFileError
        If the file is damaged, is not a model, or comes from a newer halfseen.
    """
    from halfseen.loading import load_model

    return load_model(path)


def __getattr__(name: str) -> Any:
    # Submodules load on first use, so that the command starts quickly.
    if name in _MODULES:
        return importlib.import_module(f"halfseen.{name}")
    raise AttributeError(f"module 'halfseen' has no attribute {name!r}")
