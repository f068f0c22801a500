"""A progress line for long work, shown only on a terminal."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.live import Live

Item = TypeVar("Item")
# For shorter work the line would only flicker.
QUIET_SECONDS = 2.0


@dataclass(eq=False)
class _Stage:
    text: str
    start: float = field(default_factory=time.monotonic)


_stages: list[_Stage] = []  # outermost first
_shown: list[Live] = []
_lock = threading.RLock()


def _words() -> str:
    stages = _stages.copy()
    if not stages or (seconds := time.monotonic() - stages[0].start) < QUIET_SECONDS:
        return ""
    names = " > ".join(each.text for each in stages)
    return f"{seconds:.0f} s  " + "".join(filter(str.isprintable, names))


def _show() -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    line = Live(
        console=Console(stderr=True),
        get_renderable=lambda: Text(_words(), no_wrap=True, overflow="ellipsis"),
        transient=True,
        redirect_stdout=False,  # which may be a file
        redirect_stderr=False,
    )
    line.start()
    line.console.show_cursor()  # a killed process could not bring it back
    _shown.append(line)


@contextmanager
def stage(what: str) -> Iterator[_Stage]:
    """Name the block's work on standard error, once the work has taken a while."""
    current = _Stage(what)
    if sys.stderr is None or not sys.stderr.isatty():
        yield current
        return
    with _lock:
        if not _shown:
            _show()
        _stages.append(current)
    try:
        yield current
    finally:
        with _lock:
            if _stages == [current] and _shown:
                _shown.pop().stop()
            _stages.remove(current)


def with_progress(items: Sequence[Item], what: str) -> Iterator[Item]:
    """The items, as a :func:`stage` that shows the share done."""
    with stage(what) as current:
        for done, item in enumerate(items):
            current.text = f"{what}: {done / len(items):.0%}"
            yield item


@contextmanager
def line_cleared() -> Iterator[None]:
    """Keep the progress line out of the way of what the block prints."""
    with _lock:
        if _shown:
            _shown.pop().stop()
        yield
        if _stages:
            _show()
