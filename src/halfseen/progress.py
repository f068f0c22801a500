"""A progress line for long fits, shown only on a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
QUIET_SECONDS = 2.0


def with_progress(items: Sequence[Item], what: str) -> Iterator[Item]:
    """The items, with a count on standard error once they have taken a while."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    due, line = time.monotonic() + QUIET_SECONDS, ""
    try:
        for done, item in enumerate(items):
            if is_terminal and time.monotonic() >= due:
                due, line = time.monotonic() + 0.2, f"{what}: {done / len(items):.0%}"
                print(f"\r{line}", end="", file=sys.stderr, flush=True)
            yield item
    finally:
        if line:
            print("\r" + " " * len(line) + "\r", end="", file=sys.stderr, flush=True)
