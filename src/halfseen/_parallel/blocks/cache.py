"""The blocks that one process holds, and its part in each pass over them."""

from __future__ import annotations

import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from halfseen._parallel.blocks.plan import (
    Call,
    Partial,
    Plan,
    Slot,
    is_steering,
    leaves,
    merge_siblings,
    replaced,
)
from halfseen._parallel.blocks.spill import Spilled, SpillFile
from halfseen._parallel.partitions import run_all, thread_count

# So many blocks' results wait at a time to be combined.
_BLOCKS_PER_THREAD = 16
_BYTES_PER_OBJECT = 80


@dataclass(eq=False)
class _Entry:
    """``size`` is the memory that it takes, and 0 once it is spilled."""

    value: Any
    size: int
    is_mapped: bool

    def load(self) -> Any:
        return self.value.load() if isinstance(self.value, Spilled) else self.value


class BlockCache:
    """Holds values by key and block: in memory up to ``budget`` bytes, and then on disk."""

    def __init__(self, blocks: Sequence[int], budget: float = np.inf) -> None:
        self._blocks, self._budget, self._held = blocks, budget, 0
        self._entries: defaultdict[int, dict[int, _Entry]] = defaultdict(dict)
        self._lock = threading.Lock()

    def put(self, block: int, values: dict[int, Any]) -> None:
        for key, value in values.items():
            self._keep(key, block, _entry(value, False), set(values))

    def run(self, plan: Plan) -> list[Partial]:
        for key in plan.dropped:
            self._entries.pop(key, None)
        if plan.dropped and self._budget < np.inf:
            entries = {entry for each in self._entries.values() for entry in each.values()}
            self._held = sum(entry.size for entry in entries)
        blocks = [block for block in self._blocks if plan.blocks is None or block in plan.blocks]
        calls = [*plan.steps, plan.query]
        last_use = {key: call for call in calls for key in call.inputs}
        done: list[Partial] = []
        wave, token = _BLOCKS_PER_THREAD * thread_count(), is_steering.set(False)
        try:
            for first in range(0, len(blocks), wave):
                found = run_all(partial(self._visit, plan, last_use), blocks[first : first + wave])
                merge_siblings(done, found, plan.combine)
        finally:
            is_steering.reset(token)
        return done

    def _visit(self, plan: Plan, last_use: dict[int, Call], block: int) -> Partial:
        values: dict[int, Any] = {}
        origins: dict[int, _Entry] = {}

        def fill(slot: Slot) -> Any:
            if slot.key is None:
                return slot.by_block[block]
            if slot.key not in values:
                values[slot.key] = self._entries[slot.key][block].load()
                origins[slot.key] = self._entries[slot.key][block]
            return values[slot.key]

        def result_of(call: Call) -> Any:
            positional, named = replaced(call.arguments, Slot, fill)
            return call.function(*positional, **named)

        for step in plan.steps:
            for key, value in zip(step.outputs, leaves(result_of(step)), strict=True):
                if key is not None and (key in last_use or key in plan.stored):
                    values[key] = value
                    # An input that is handed on unchanged need not be kept twice.
                    same = [k for k in step.inputs if values.get(k) is value and k in origins]
                    if same:
                        origins[key] = origins[same[0]]
            for key in step.inputs:
                if last_use[key] is step and key not in plan.stored:
                    values.pop(key, None)
        result = result_of(plan.query)
        for key, is_mutable in plan.stored.items():
            if key in origins:
                self._entries[key][block] = origins[key]
            else:
                self._keep(key, block, _entry(values[key], is_mutable), {*last_use, *plan.stored})
        return block, 1, result

    def _keep(self, key: int, block: int, entry: _Entry, in_use: set[int]) -> None:
        """Make room by spilling the oldest values that are not in use, or else this one."""
        with self._lock:
            self._entries[key][block] = entry
            self._held += entry.size
            if self._held <= self._budget:
                return
            idle = [each for name, each in list(self._entries.items()) if name not in in_use]
            for victim in (*(found for each in idle for found in list(each.values())), entry):
                if victim.size and self._held > self._budget:
                    victim.value = Spilled(self._spill, victim.value, victim.is_mapped)
                    self._held, victim.size = self._held - victim.size, 0

    @cached_property
    def _spill(self) -> SpillFile:
        return SpillFile()


def _entry(value: Any, is_mutable: bool) -> _Entry:
    # A pass often needs only some columns of a matrix.
    return _Entry(value, _size(value), is_mutable or getattr(value, "ndim", 1) > 1)


def _size(value: Any) -> int:
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return _BYTES_PER_OBJECT * value.size
        return 0 if value.strides == (0,) else value.nbytes
    if isinstance(value, list):
        return _BYTES_PER_OBJECT * len(value)
    parts = getattr(value, "__dict__", value)
    return sum(map(_size, parts.values())) if isinstance(parts, dict) else sys.getsizeof(value)
