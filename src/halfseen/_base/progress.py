"""A progress line for long work, shown only on a terminal."""

from __future__ import annotations

import shutil
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_DRAWS = 0.2


@dataclass(eq=False)
class _Stage:
    text: str


class _Line:
    """The stages under way, outermost first. A thread keeps the clock going between steps."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._stages: list[_Stage] = []
        self._finished = threading.Event()
        self._start = self._due = 0.0
        self._width = 0

    def add(self, stage: _Stage) -> None:
        with self.lock:
            self._stages.append(stage)
            if len(self._stages) == 1:
                self._start = time.monotonic()
                self._due = self._start + QUIET_SECONDS
                self._finished = threading.Event()
                threading.Thread(target=self._tick, args=[self._finished], daemon=True).start()

    def remove(self, stage: _Stage) -> None:
        with self.lock:
            self._stages.remove(stage)
            if not self._stages:
                self._finished.set()
                self.erase()

    def erase(self) -> None:
        if self._width:
            print("\r" + " " * self._width + "\r", end="", file=sys.stderr, flush=True)
            self._width = 0

    def refresh(self) -> None:
        if not self._stages or (now := time.monotonic()) < self._due:
            return
        with self.lock:
            self._due = now + _SECONDS_BETWEEN_DRAWS
            names = "".join(filter(str.isprintable, " > ".join(s.text for s in self._stages)))
            # A line that wrapped could not be drawn over.
            text = f"{now - self._start:.0f} s  {names}"[: shutil.get_terminal_size().columns - 1]
            if self._stages:
                print("\r" + text.ljust(self._width), end="", file=sys.stderr, flush=True)
                self._width = len(text)

    def _tick(self, finished: threading.Event) -> None:
        with suppress(OSError, MemoryError):  # the work itself reports these, if it meets them
            while not finished.wait(_SECONDS_BETWEEN_DRAWS):
                self.refresh()


_line = _Line()


@contextmanager
def stage(what: str) -> Iterator[_Stage]:
    """Name the block's work on standard error, once the work has taken a while."""
    current = _Stage(what)
    if sys.stderr is None or not sys.stderr.isatty():
        yield current
        return
    _line.add(current)
    try:
        yield current
    finally:
        _line.remove(current)


def with_progress(items: Sequence[Item], what: str) -> Iterator[Item]:
    """The items, as a :func:`stage` that shows the share done."""
    with stage(what) as current:
        for done, item in enumerate(items):
            current.text = f"{what}: {done / len(items):.0%}"
            _line.refresh()
            yield item


@contextmanager
def line_cleared() -> Iterator[None]:
    """Keep the progress line out of the way of what the block prints."""
    with _line.lock:
        _line.erase()
        yield
