"""The ``halfseen`` command."""

from __future__ import annotations

import atexit
import gc
import io
import signal
import sys
from collections.abc import Sequence

from halfseen.cli.app import app
from halfseen.errors import InputError


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. Bad input gives one plain message and exit status 2."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:  # the process is ours, and collecting the libraries' objects is slow
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # Being told to stop must remove temporary files too, as Ctrl-C does.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # users' names may not fit the console's encoding
            stream.reconfigure(errors="backslashreplace")
    try:
        app(words, prog_name="halfseen", obj=words)
    except (InputError, OSError) as error:
        if isinstance(error, OSError):
            message = f"{error.filename or 'Output'}: {error.strerror or error}."
        else:
            message = error.command_message
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2)
