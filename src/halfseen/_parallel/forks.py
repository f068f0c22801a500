"""Sharing out jobs that are mostly Python, which threads cannot speed up, among forked processes.

A fork is safe only where no other thread may hold a lock, so only the command's own process does
it, and only on Linux. A fork is just a help: whatever it leaves undone, for an error or any other
reason, is done here.
"""

from __future__ import annotations

import gc
import io
import os
import pickle
import signal
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from threading import Timer
from typing import IO, Any

from halfseen._base.progress import QUIET_SECONDS, line_cleared
from halfseen._parallel.partitions import thread_count, use_threads

Job = Callable[[], Any]
_is_allowed: ContextVar[bool] = ContextVar("may_fork", default=False)
# A job's ticket is one byte, which a process takes from a pipe that all share.
_MOST_JOBS = 256
_turns: list[IO[bytes]] = []  # a file whose bytes our processes lock


def may_fork() -> bool:
    is_alone = _is_allowed.get() and "distributed" not in sys.modules  # Dask has busy threads
    return is_alone and sys.platform == "linux" and thread_count() > 1


@contextmanager
def forking(allowed: bool) -> Iterator[None]:
    token = _is_allowed.set(allowed)
    try:
        yield
    finally:
        _is_allowed.reset(token)


def run_here(jobs: Sequence[Job]) -> list[Any]:
    return [job() for job in jobs]


def run_forked(jobs: Sequence[Job]) -> list[Any]:
    """The jobs' results. Their warnings are given here, in the jobs' order.

    Only the first is sure to run in this process. The others must change nothing and leave open
    tables alone, and their results must pickle.
    """
    n_forks = min(thread_count(), len(jobs)) - 1
    if not (may_fork() and n_forks > 0 and len(jobs) <= _MOST_JOBS):
        return run_here(jobs)
    first, *jobs = jobs
    with ExitStack() as stack:
        tickets, forks = _start(jobs, n_forks, stack)
        stack.enter_context(use_threads(thread_count() - len(forks)))
        results = [first()]
        done = dict(_work(jobs, tickets))
        for outlet in forks:
            with suppress(EOFError, pickle.UnpicklingError):
                done |= pickle.load(outlet)
    for place, job in enumerate(jobs):
        result, caught = done.get(place) or (job(), [])
        results.append(result)
        for warning in caught:
            warnings.warn_explicit(*warning)
    return results


@contextmanager
def meanwhile(job: Job) -> Iterator[None]:
    """A fork does as much of the job as it can during the block, in which all may take turns."""
    with ExitStack() as stack:
        if may_fork():
            with suppress(OSError):
                _turns.append(stack.enter_context(tempfile.TemporaryFile()))
                stack.callback(_turns.pop)
                _start([job], 1, stack)
        yield


@contextmanager
def in_turn(name: str, explain_delay: Job = lambda: None) -> Iterator[None]:
    """Wait until no other of our processes is in a block of this name."""
    with ExitStack() as stack:
        if _turns and sys.platform == "linux":
            import fcntl

            place, timer = zlib.crc32(name.encode()), Timer(QUIET_SECONDS / 2, explain_delay)
            timer.start()
            stack.callback(timer.cancel)
            with suppress(OSError):  # without locks, some work is merely done twice
                fcntl.lockf(_turns[0], fcntl.LOCK_EX, 1, place)
                stack.callback(fcntl.lockf, _turns[0], fcntl.LOCK_UN, 1, place)
            timer.cancel()
        yield


def _start(jobs: Sequence[Job], n_forks: int, stack: ExitStack) -> tuple[int, list[IO[bytes]]]:
    """The pipe with the jobs' tickets, and one from each fork."""
    (tickets, inlet), forks = os.pipe(), []
    stack.callback(os.close, tickets)
    with open(inlet, "wb") as pipe:
        pipe.write(bytes(range(len(jobs))))
    with use_threads(1), line_cleared(), suppress(OSError):  # at a limit, fewer forks will do
        for _ in range(n_forks):
            forks.append(_fork(jobs, tickets, stack))
    return tickets, forks


def _fork(jobs: Sequence[Job], tickets: int, stack: ExitStack) -> IO[bytes]:
    """Start a process that ends with the stack. Returns the pipe by which its results come."""
    parent, (reading, writing) = os.getpid(), os.pipe()
    outlet = stack.enter_context(open(reading, "rb"))  # noqa: SIM115
    with open(writing, "wb") as inlet:
        try:
            if child := os.fork():
                stack.callback(_end, child)
                return outlet
            gc.freeze()  # the parent's garbage may have finalizers, which would remove its files
            outlet.close()
            sys.stdout = sys.stderr = io.StringIO()
            done = {}
            for place, outcome in _work(jobs, tickets):
                if os.getppid() != parent:
                    break
                done[place] = outcome
            pickle.dump(done, inlet)
            inlet.flush()
        finally:
            if os.getpid() != parent:
                os._exit(0)
    raise AssertionError


def _work(jobs: Sequence[Job], tickets: int) -> Iterator[tuple[int, Any]]:
    """Each job that this process gets: its place, and its result and warnings."""
    while ticket := os.read(tickets, 1):
        with warnings.catch_warnings(record=True) as caught:
            result = jobs[ticket[0]]()
        yield ticket[0], (result, [(w.message, w.category, w.filename, w.lineno) for w in caught])


def _end(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # where SIGCHLD is ignored
        if not os.waitpid(child, os.WNOHANG)[0]:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
