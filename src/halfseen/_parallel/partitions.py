"""Sums over partitions of the rows, in an order that does not depend on the threads."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from halfseen._parallel.blas import limit_this_thread, one_blas_thread
from halfseen.errors import InputError

Part = TypeVar("Part")
Totals = tuple[Any, ...]

# A partition this size stays in cache between the two products that a pass makes of it.
_CELLS_PER_PARTITION = 500_000
# Partitions are added up within lanes, then lanes are added: the same order for any thread count.
_LANES = 32

_threads: ContextVar[int] = ContextVar("threads", default=1)


def split_rows(n_rows: int, cells_per_row: float, at_least: int = 256) -> list[slice]:
    """Consecutive partitions of nearly equal size that cover the rows."""
    size = max(at_least, min(32_768, int(_CELLS_PER_PARTITION / max(cells_per_row, 1))))
    count = max(1, -(-n_rows // size))
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def add_up(function: Callable[[Part], Totals], parts: Sequence[Part]) -> Totals:
    """Add the tuples that ``function`` gives for each part, entry by entry."""
    if len(parts) == 1:
        return function(parts[0])
    count = min(_LANES, len(parts))
    lanes = [parts[len(parts) * i // count : len(parts) * (i + 1) // count] for i in range(count)]
    return _total(iter(run_all(lambda lane: _total(map(function, lane)), lanes)))


def run_all(function: Callable[[Part], Any], parts: Sequence[Part]) -> list[Any]:
    """``function`` of each part, on the threads allowed by :func:`use_threads`."""
    count = min(_threads.get(), len(parts))
    if count <= 1:
        return [function(part) for part in parts]
    results: list[Any] = [None] * len(parts)
    waiting = iter(range(len(parts)))

    def work() -> None:
        try:
            for position in waiting:
                results[position] = function(parts[position])
        finally:
            deque(waiting, maxlen=0)  # after an error or Ctrl-C, the others start nothing new

    helpers = [_pool(os.getpid()).submit(work) for _ in range(count - 1)]
    token = _threads.set(1)
    try:
        work()
    finally:
        _threads.reset(token)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


def start_helpers(function: Callable[[], Any], most: int) -> None:
    """Start ``function`` on up to ``most`` of the other threads, without waiting for it."""
    for _ in range(min(most, _threads.get() - 1)):
        _pool(os.getpid()).submit(function)


def thread_count() -> int:
    """The threads allowed by :func:`use_threads`."""
    return _threads.get()


@contextmanager
def use_threads(n_jobs: int | None) -> Iterator[None]:
    """Run sums on ``n_jobs`` threads (None is 1, -1 is all), with BLAS held to one each.

    Threaded BLAS adds in an order that depends on its thread count, and would fight ours.
    """
    if n_jobs == 0 or not (n_jobs is None or hasattr(n_jobs, "__index__")):
        raise InputError(f"n_jobs is {n_jobs!r}.", "Give a number of threads, or -1 for all.")
    wanted = 1 if n_jobs is None else n_jobs
    token = _threads.set(wanted if wanted > 0 else max(1, _cores() + 1 + wanted))
    try:
        with one_blas_thread():
            yield
    finally:
        _threads.reset(token)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits no threads."""
    return ThreadPoolExecutor(max(_LANES, _cores()), f"halfseen-{process}", limit_this_thread)


def _cores() -> int:
    """Those that the process may use, within its affinity and its container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


def _total(terms: Iterator[Totals]) -> Totals:
    total = next(terms)
    for term in terms:
        total = tuple(a + b for a, b in zip(total, term, strict=True))
    return total
