"""The record of what has been computed of each block, and what to compute in the next pass."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from halfseen._parallel.blocks.cache import BlockCache
from halfseen._parallel.blocks.plan import Call, Combine, Partial, Plan, Slot, combined

MOST_WHOLE_ROWS = 1_000_000
MOST_BLOCK_ROWS = 400_000
MOST_HELD_BYTES = 2**29


def is_large(n_rows: int) -> bool:
    """Whether so many rows are worked on in blocks."""
    return n_rows > MOST_WHOLE_ROWS


def block_lengths(n_rows: int) -> list[int]:
    """Nearly equal blocks, and an even number of them so that two threads finish together."""
    count = 2 * -(-n_rows // (2 * MOST_BLOCK_ROWS)) if is_large(n_rows) else 1
    return [n_rows * (i + 1) // count - n_rows * i // count for i in range(count)]


class Executor(Protocol):
    """Where the blocks lie: a :class:`BlockCache`, or the caches of a cluster's workers."""

    def put(self, block: int, values: dict[int, Any]) -> None: ...

    def run(self, plan: Plan) -> list[Partial]: ...


class Step:
    """A call that has been recorded, and lives for as long as some output of it is not stored."""

    def __init__(self, store: Store, function: Any, arguments: Any, inputs: list[Value]) -> None:
        self._store, self._function, self._arguments = store, function, arguments
        self.number, self.inputs = store.next_number(), inputs
        self._outputs: list[weakref.ref[Value]] = []
        for value in inputs:
            value.consumers.add(self)

    def new_output(self, is_cheap: bool) -> Value:
        value = Value(self._store, self)
        value.is_passing = is_cheap
        self._outputs.append(weakref.ref(value))
        return value

    def pending(self) -> list[Value]:
        return [value for output in self._outputs if (value := output()) and value.step]

    def call(self) -> Call:
        keys = [
            value.key if (value := output()) and value.step else None for output in self._outputs
        ]
        return Call(self._function, self._arguments, [value.key for value in self.inputs], keys)


class Value:
    """Something that each block has; ``step`` makes it, and is None once it is stored."""

    def __init__(self, store: Store, step: Step | None = None, key: int | None = None) -> None:
        self.store, self.step = store, step
        self.key = store.next_number() if key is None else key
        self.consumers: weakref.WeakSet[Step] = weakref.WeakSet()
        self.holder: Callable[[], Any] = lambda: None
        self.is_mutable = False
        self.is_passing = False
        """Cheap to make and not yet used. Most such values are summed once and never stored."""

    def __del__(self) -> None:
        if self.step is None:
            self.store.dropped.append(self.key)


class Store:
    """The blocks of one table. By default they lie in this process, within ``budget`` bytes."""

    def __init__(
        self,
        lengths: list[int],
        budget: float = np.inf,
        executor: Executor | None = None,
        first_number: int = 0,
    ) -> None:
        self.lengths, self.dropped = lengths, list[int]()
        self.executor = executor or BlockCache(range(len(lengths)), budget)
        self.next_number = itertools.count(first_number).__next__
        self._lock = threading.RLock()

    @property
    def starts(self) -> list[int]:
        """The row with which each block starts."""
        return [0, *itertools.accumulate(self.lengths[:-1])]

    def by_block(self, values: Iterable[Any]) -> Any:
        """An argument that has one of these values in each block."""
        return Slot(by_block=list(values))

    def total(
        self, query: Call, inputs: list[Value], combine: Combine, blocks: set[int] | None = None
    ) -> Any:
        """Make what the query needs, store what may be needed again, and combine its results.

        ``blocks`` are the only ones that have a result.
        """
        with self._lock:
            # The query may change these inputs, so what was recorded of them cannot wait.
            readers = [step for value in inputs if value.is_mutable for step in value.consumers]
            due = [value for step in readers for value in step.pending()]
            steps = _steps_behind([*inputs, *due])
            stored = [
                value
                for step in steps
                for value in step.pending()
                if value.is_mutable
                or value in due
                or not steps.issuperset(value.consumers)
                or (value.holder() is not None and not (value.is_passing and value in inputs))
            ]
            dropped = [self.dropped.pop() for _ in range(len(self.dropped))]
            calls = [step.call() for step in sorted(steps, key=lambda step: step.number)]
            keys = {value.key: value.is_mutable for value in stored}
            plan = Plan(calls, query, combine, keys, dropped, None if stored else blocks)
            result = combined(self.executor.run(plan), combine)
            for value in stored:
                value.step = None
            for value in inputs:
                value.is_passing = False
            return result


def local_store(n_rows: int) -> Store:
    """For rows from a file: what is past ``MOST_HELD_BYTES`` goes to disk."""
    return Store(block_lengths(n_rows), MOST_HELD_BYTES)


def _steps_behind(values: Iterable[Value]) -> set[Step]:
    waiting, steps = list(values), set()
    while waiting:
        if (step := waiting.pop().step) and step not in steps:
            steps.add(step)
            waiting += step.inputs
    return steps
