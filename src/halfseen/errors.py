"""Errors and warnings, and the wording that their messages share."""

from __future__ import annotations

import contextlib
import difflib
import errno
import os
import tempfile
import warnings
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

__all__ = ["DataWarning", "InputError", "ModelFileError"]

_OWN_FRAMES = os.path.dirname(__file__), contextlib.__file__


class InputError(ValueError):
    """The input cannot give a right answer. The message names the cause and the way out.

    Parameters
    ----------
    cause, way_out
        The two parts of the message.
    command
        The way out for users of the command, where that differs.

    Examples
    --------
    >>> from halfseen.errors import InputError
    >>> from halfseen import effects
    >>> try:
    ...     effects.average_effect([0, 1, 1, 0], [1, 1, 1, 1])
    ... except InputError as error:
    ...     print(error.cause)
    Every row is in the same arm, 1.
    """

    def __init__(self, cause: str, way_out: str = "", command: str = "") -> None:
        super().__init__(f"{cause} {way_out}".strip())
        self.cause = cause
        self.command_message = f"{cause} {command or way_out}".strip()


class ModelFileError(InputError):
    """A model cannot be written to, or read from, a model file."""


class DataWarning(UserWarning):
    """Something in the data that the user should know of, such as a column left out."""


def full_disk(code: int | None = errno.ENOSPC) -> OSError:
    """The error for temporary data that could not be written."""
    cause = f"{os.strerror(code or errno.EIO)}. Set TMPDIR to a folder with room for temporary data"
    return OSError(code, cause, tempfile.gettempdir())


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the first caller outside this package."""
    import inspect

    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_OWN_FRAMES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted and separated by commas."""
    items = list(values)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def nearest(wanted: object, choices: Iterable[object]) -> str:
    """A sentence that offers the closest of the choices, or lists them."""
    options = list(choices)
    by_text = {str(option).casefold(): option for option in options}
    close = difflib.get_close_matches(str(wanted).casefold(), by_text, n=1)
    return f"Did you mean {by_text[close[0]]!r}?" if close else f"There are: {listed(options, 20)}."


places_in_file: ContextVar[Any] = ContextVar("places_in_file", default=None)
"""Where a command has left rows out, the position in its file of each row that it kept."""


def row_name(position: int) -> str:
    """Name a row so that readers who count from 1 and from 0 both find it."""
    if (places := places_in_file.get()) is not None:
        position = int(places[position])
    return f"row {position + 1} (position {position})"
