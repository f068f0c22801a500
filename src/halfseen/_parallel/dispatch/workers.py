"""Blocks that lie on a Dask cluster's workers, each of which holds a run of them on a cache."""

from __future__ import annotations

import pickle
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import cloudpickle
import distributed
import numpy as np

from halfseen._parallel.blocks import BlockCache
from halfseen._parallel.blocks.plan import Partial, Plan
from halfseen._parallel.dispatch.allocator import reuse_memory_for
from halfseen._parallel.partitions import use_threads
from halfseen.errors import InputError, warn

Result = TypeVar("Result")
MOST_ATTEMPTS = 3
_SECONDS_BETWEEN_CHECKS = 0.5
_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 10, 60
# Dask itself starts to spill, and then to pause a worker, above 60% of its limit.
_MEMORY_SHARE = 0.35

caches: weakref.WeakValueDictionary[str, BlockCache] = weakref.WeakValueDictionary()
"""This process's caches, by the name of their host."""


class WorkerLost(Exception):
    """A worker has gone, and its blocks with it."""


class Host:
    """A Dask actor. Calls reach it without passing the scheduler, and it keeps its state."""

    def __init__(self, name: str, blocks: list[int], memory_limit: int, n_threads: int) -> None:
        self._cache = caches[name] = BlockCache(blocks, _MEMORY_SHARE * memory_limit or np.inf)
        self._n_threads = n_threads
        reuse_memory_for(self._cache)

    def put(self, block: int, values: bytes) -> bytes:
        return self._reply(lambda: self._cache.put(block, pickle.loads(values)))

    def run(self, plan: bytes) -> bytes:
        return self._reply(lambda: self._cache.run(pickle.loads(plan)))

    def _reply(self, work: Callable[[], Any]) -> bytes:
        """Errors are returned, so that any that is raised is a failure to get through."""
        try:
            with use_threads(self._n_threads):
                return pickle.dumps(work(), protocol=5)
        except Exception as error:
            return cloudpickle.dumps(error)


@dataclass
class Workers:
    """The executor. ``owner`` is each block's place in the other lists."""

    addresses: list[str]
    names: list[str]
    hosts: list[Any]
    owner: list[int]

    def put(self, block: int, values: dict[int, Any]) -> None:
        with _reaching():
            reply = self.hosts[self.owner[block]].put(block, pickle.dumps(values, protocol=5))
        self._awaited(reply)

    def run(self, plan: Plan) -> list[Partial]:
        sent = cloudpickle.dumps(plan)
        with _reaching():
            replies = [host.run(sent) for host in self.hosts]
        return [partial for reply in replies for partial in self._awaited(reply)]

    def _awaited(self, reply: Any) -> Any:
        with _reaching():
            while not reply.done():
                with suppress(TimeoutError):
                    reply.result(timeout=_SECONDS_BETWEEN_CHECKS)
                    break
                _require_present(distributed.get_client(), self.addresses)
            content = reply.result()
        if isinstance(found := pickle.loads(content), Exception):
            raise found
        return found


@contextmanager
def hosts_for(client: Any, n_blocks: int) -> Iterator[Workers]:
    """Shelves on the present workers, which are cleared when the block ends."""
    present = workers_of(client)
    addresses = sorted(present)[:n_blocks]
    threads = np.cumsum([present[address]["nthreads"] for address in addresses])
    owner = np.searchsorted(threads / threads[-1], (np.arange(n_blocks) + 0.5) / n_blocks)
    names, futures = [f"halfseen-{uuid.uuid4().hex}" for _ in addresses], []
    try:
        for place, (name, address) in enumerate(zip(names, addresses, strict=True)):
            limits = present[address]["memory_limit"] or 0, present[address]["nthreads"]
            arguments = name, np.flatnonzero(owner == place).tolist(), *limits
            futures.append(client.submit(Host, *arguments, actor=True, key=name, workers=[address]))
        yield Workers(addresses, names, results_of(client, futures, addresses), owner.tolist())
    finally:
        client.cancel(futures, force=True)


def workers_of(client: Any) -> dict[str, Any]:
    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
    except TimeoutError:
        raise InputError("The Dask cluster has no workers.", "Start some.") from None
    return client.scheduler_info(n_workers=-1)["workers"]


def results_of(client: Any, futures: list[Any], addresses: list[str]) -> list[Any]:
    """Wait for tasks, which would wait for ever for a worker that has gone."""
    while True:
        with _reaching(), suppress(TimeoutError):
            distributed.wait(futures, timeout=_SECONDS_BETWEEN_CHECKS)
        if all(future.done() for future in futures):
            with suppress(distributed.KilledWorker, CancelledError):
                return client.gather(futures)
            raise WorkerLost
        _require_present(client, addresses)


def on_worker(client: Any, job: Callable[[], Result], addresses: list[str] | None = None) -> Result:
    """The job's result and warnings, from the first of these workers, all of which it needs."""
    addresses = addresses or sorted(workers_of(client))[:1]
    content = cloudpickle.dumps(job)
    with _reaching():
        sent = client.scatter(content, workers=addresses[:1], hash=False)
    task = client.submit(_with_warnings, sent, workers=addresses[:1], pure=False)
    try:
        result, notes = pickle.loads(results_of(client, [task], addresses)[0])
    finally:
        task.cancel()
    for message, category in notes:
        warn(message, category)
    return result


def _with_warnings(job: bytes) -> bytes:
    distributed.secede()  # it may wait for long on the others
    with warnings.catch_warnings(record=True) as caught, use_threads(-1):
        warnings.simplefilter("always", UserWarning)
        result = pickle.loads(job)()
    notes = [(str(w.message), w.category) for w in caught if issubclass(w.category, UserWarning)]
    return cloudpickle.dumps((result, notes))


def _require_present(client: Any, addresses: list[str]) -> None:
    if not set(addresses) <= set(client.nthreads()):
        raise WorkerLost


def connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        cause = f"No Dask scheduler answers at {address}: {error}."
        raise InputError(cause, "Give its address, such as tcp://host:8786.") from None


def despite_losses(attempt: Callable[[], Result], tell: Callable[[str], Any]) -> Result:
    """Start again when a worker is lost. The same rows and seed give the same result."""
    for _ in range(MOST_ATTEMPTS):
        with suppress(WorkerLost):
            return attempt()
        tell("A worker was lost, and the work starts again on the others.")
    raise InputError(
        f"A worker was lost in each of {MOST_ATTEMPTS} attempts.",
        "See the workers' logs; they may need more memory.",
    )


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise WorkerLost from error
