"""Uplift and positive-unlabeled learning: models for outcomes that are only half seen."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack

from halfseen._base.version import VERSION

if TYPE_CHECKING:
    from halfseen._data.files.table import FileTable
    from halfseen.analysis import analyze_pu, analyze_uplift, audit, evaluate, score, target
    from halfseen.typing import FileOptions, FilePath, FittedModel

__version__ = VERSION
__all__ = [
    "__version__",
    "analyze_pu",
    "analyze_uplift",
    "audit",
    "evaluate",
    "load",
    "open_table",
    "score",
    "target",
]

_MODULES = (
    "analysis",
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
    "spark",
    "survival",
    "typing",
    "underreported",
    "uplift",
)


def load(path: FilePath) -> FittedModel:
    """Open a model written by ``model.save(path)``. No code in the file is run.

    Parameters
    ----------
    path
        The model file.

    Returns
    -------
    estimator
        The fitted model.

    Raises
    ------
    halfseen.errors.ModelFileError
        If the file is damaged, is not a model, or comes from a newer halfseen.

    Examples
    --------
    >>> import halfseen
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> uplift.TwoModel().fit(trial.X, trial.y, trial.treatment).save("model.halfseen")
    >>> halfseen.load("model.halfseen").predict([[1, 1, 0]]).round(2)
    array([0.15])
    """
    from halfseen._base.loading import load_model

    return load_model(path)


def open_table(
    path: FilePath, categorical: Iterable[str] = (), **form: Unpack[FileOptions]
) -> FileTable:
    r"""Open a Parquet file or folder, a CSV or any other file of the command, in bounded memory.

    Its columns go to ``fit``, ``predict`` and the metrics in place of arrays and data frames.

    Parameters
    ----------
    path
        The file or folder.
    categorical
        Columns to read as categories, not numbers.
    **form
        How the file is written: see :class:`~halfseen.typing.FileOptions`.

    Returns
    -------
    FileTable
        ``table["name"]`` is a column, and ``table[["a", "b"]]`` is features.

    Examples
    --------
    >>> from pathlib import Path
    >>> import halfseen
    >>> _ = Path("trial.csv").write_text("offer,bought\n" + "0,0\n0,1\n1,1\n1,1\n" * 50)
    >>> table = halfseen.open_table("trial.csv")
    >>> round(halfseen.effects.average_effect(table["bought"], table["offer"]).estimate, 2)
    0.5
    """
    from halfseen._data.files.table import FileTable

    return FileTable(path, categorical, **form)


def __getattr__(name: str) -> Any:
    # Submodules load on first use, so that the command starts quickly.
    if name in _MODULES:
        return importlib.import_module(f"halfseen.{name}")
    if name in __all__:
        return getattr(importlib.import_module("halfseen.analysis"), name)
    raise AttributeError(f"module 'halfseen' has no attribute {name!r}")
