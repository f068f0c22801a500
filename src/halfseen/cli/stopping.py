"""Stopping on a signal: by an exception, so that whatever is half done is undone."""

from __future__ import annotations

import _thread
import atexit
import os
import shutil
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from typing import Any, NoReturn, Self

_NAMES = {"SIGINT": "Ctrl-C", "SIGTERM": "SIGTERM", "SIGHUP": "SIGHUP"}
_SECONDS_TO_REPEAT = 0.05


class Signals:
    """Within the block, a signal to stop raises KeyboardInterrupt.

    A library may turn that into any error, so go by ``received``, which is the first signal.
    """

    def __init__(self, until_exit: bool) -> None:
        self.received: signal.Signals | None = None
        self._until_exit, self._is_over = until_exit, False
        self._handlers: dict[signal.Signals, Any] = {}
        self._hooks = sys.unraisablehook, sys.excepthook

    @property
    def message(self) -> str:
        assert self.received is not None
        return f"Stopped by {_NAMES[self.received.name]}."

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            sys.unraisablehook, sys.excepthook = self._unraisable, self._printed
            for number in (each for each in signal.Signals if each.name in _NAMES):
                # One that is ignored, as under nohup, or that a calling program handles, stays so.
                if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                    self._handlers[number] = signal.signal(number, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        if threading.current_thread() is threading.main_thread():
            sys.unraisablehook, sys.excepthook = self._hooks
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_IGN if self._until_exit else handler)

    def _interrupt(self, number: int, _: Any) -> None:
        # Clean-up runs with an exception in hand. Without one, the first signal was swallowed.
        if self._is_over or (self.received and sys.exception()):
            return
        self.received = self.received or signal.Signals(number)
        raise KeyboardInterrupt

    def _unraisable(self, event: Any) -> None:
        """Python prints and drops an exception in a finalizer or a callback, so raise it anew."""
        if not self.received:
            self._hooks[0](event)
        elif isinstance(event.exc_value, KeyboardInterrupt):
            threading.Timer(_SECONDS_TO_REPEAT, self._repeat).start()

    def _repeat(self) -> None:
        if self.received and not self._is_over:
            _thread.interrupt_main(self.received)

    def _printed(self, *error: Any) -> None:
        """Compiled modules print what interrupts their import."""
        if not self.received:
            self._hooks[1](*error)


def own_temporary_folder() -> str | None:
    """Put all temporary files in one folder, which goes when the process ends.

    Readers remove their copies of the input themselves, but a signal can cut that short.
    """
    with suppress(OSError):  # whatever needs such a folder will say so
        tempfile.tempdir = tempfile.mkdtemp(prefix="halfseen-")
        atexit.register(shutil.rmtree, tempfile.tempdir, ignore_errors=True)
        return tempfile.tempdir
    return None


def exit_at_once(status: int, temporary: str | None) -> NoReturn:
    """Python's own exit would wait for the other threads, each of which may be fitting a model."""
    if temporary:
        shutil.rmtree(temporary, ignore_errors=True)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
