"""The ``halfseen`` command."""

from __future__ import annotations

import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from halfseen.cli.stopping import Signals, exit_at_once, own_temporary_folder
from halfseen.errors import InputError

_NO_MEMORY = (
    "There is not enough memory. Use fewer columns or a sample of the rows, or allow more memory."
)
# How a lack of memory is reported by Python's threads, the loader of libraries and C++.
_SIGNS_OF_NO_MEMORY = ("can't start new thread", "failed to map segment", "bad_alloc")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. Bad input, a lack of memory or a signal gives one plain line."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # users' names may not fit the console's encoding
            stream.reconfigure(errors="backslashreplace")
    is_our_process = arguments is None
    signals, temporary = Signals(until_exit=is_our_process), None
    try:
        with signals:
            if is_our_process:
                temporary = own_temporary_folder()
                gc.set_threshold(100_000)  # collecting the libraries' objects is slow
                atexit.register(gc.freeze)
            from halfseen._parallel.forks import forking
            from halfseen.cli.app import app

            with forking(is_our_process):
                app(words, prog_name="halfseen", obj=words)
    except BaseException as error:
        if signals.received:
            line, status = signals.message, 128 + signals.received
        elif message := _explained(error, temporary):
            line, status = f"Error: {message}", 2
        else:
            raise
        with suppress(OSError):  # the terminal may have gone
            print(line, file=sys.stderr)
        if signals.received and is_our_process:
            exit_at_once(status, temporary)
        sys.exit(status)


def _explained(error: BaseException, temporary: str | None) -> str | None:
    """The message for an error that is no fault of ours."""
    if isinstance(error, InputError):
        return error.command_message
    if _lacks_memory(error):
        return _NO_MEMORY
    if not isinstance(error, OSError):
        return None
    place = error.filename or "Output"
    if place == temporary:  # which is about to be removed
        place = os.path.dirname(place)
    return f"{place}: {error.strerror or error}."


def _lacks_memory(error: BaseException | None) -> bool:
    """Libraries wrap one error in another, so its causes count too."""
    seen = set()
    while isinstance(error, Exception) and id(error) not in seen:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            return True
        if any(sign in str(error) for sign in _SIGNS_OF_NO_MEMORY):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False
