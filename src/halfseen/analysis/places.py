"""Where a job works on its file: in memory, in blocks on disk, or on a cluster."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar

from halfseen._data.files.datafile import DataFile
from halfseen._parallel.blocks import Store, block_lengths, blockwise, is_large, local_store
from halfseen._parallel.forks import forking, meanwhile
from halfseen.analysis.choices import Run
from halfseen.errors import InputError

Job = TypeVar("Job", bound=Callable[..., Any])
Result = TypeVar("Result")
# What the methods that hold every row take at the least.
_BYTES_PER_CELL, _BYTES_PER_ROW = 16, 100
_BLOCK_METHODS = (
    "Use a sample of the rows. What takes any number is score, evaluate, uplift with "
    "the methods auto, two-model, class-transform, forest and boost, and pu with auto, "
    "linear-sar and boosted-sar."
)


def may_use_cluster(job: Job) -> Job:
    """Connect to any ``--scheduler``, and start the job again if a worker is lost."""

    @wraps(job)
    def wrapped(run: Run, *args: Any) -> Any:
        if run.scheduler is None:
            return job(run, *args)
        try:
            from halfseen._parallel.dispatch.workers import connect, despite_losses
        except ImportError:
            raise InputError("--scheduler needs Dask.", 'Install "halfseen[dask]".') from None
        with connect(run.scheduler) as client:
            attempt = partial(job, replace(run, client=client), *args)
            return despite_losses(attempt, logging.getLogger("halfseen").warning)

    return wrapped  # type: ignore[return-value]


def compiling_ahead(method: str) -> AbstractContextManager[None]:
    """On a first run, another core compiles the slowest kernels before the model comes to them."""

    def compile_them() -> None:
        from halfseen._engines.trees.kernels.random_cuts import grow_randomly
        from halfseen._engines.trees.kernels.team import grow_tree

        _ = grow_tree.dispatcher, grow_randomly.dispatcher

    return meanwhile(compile_them) if method == "auto" else nullcontext()


@contextmanager
def opened(run: Run, needing_memory: str | None = None) -> Iterator[DataFile]:
    """The run's file; in blocks if it is large, unless something is named that rules that out."""
    if needing_memory and run.client:
        raise InputError(f"{needing_memory} cannot run on a cluster.", _BLOCK_METHODS)
    with ExitStack() as stack:
        data = DataFile(run.table, run.form)
        stack.callback(data.close)
        if is_large(data.n_rows) and needing_memory:
            _require_room(data, needing_memory)
        elif is_large(data.n_rows):
            store = local_store(data.n_rows)
            if run.client:
                from halfseen._parallel.dispatch.workers import hosts_for

                lengths = block_lengths(data.n_rows)
                store = Store(
                    lengths, executor=stack.enter_context(hosts_for(run.client, len(lengths)))
                )
            data.read_into(store)
            stack.enter_context(blockwise())
            stack.enter_context(forking(False))  # forks would share a position in the blocks' file
        yield data


def worked_out(run: Run, data: DataFile, job: Callable[[], Result]) -> Result:
    """The job's result. With a cluster, a file too small to share out goes to one worker."""
    if run.client is None or is_large(data.n_rows):
        return job()
    from halfseen._parallel.dispatch.workers import on_worker

    return on_worker(run.client, job)


def _require_room(data: DataFile, what: str) -> None:
    needed = data.n_rows * (_BYTES_PER_ROW + _BYTES_PER_CELL * len(data.names))
    if needed > (room := _memory()):
        raise InputError(
            f"{what} needs all {data.n_rows:,} rows in memory, which takes some "
            f"{needed / 1e9:.1f} GB, and there are {room / 1e9:.1f} GB.",
            _BLOCK_METHODS,
        )


def _memory() -> float:
    """The machine's, or the container's if that is less."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)
