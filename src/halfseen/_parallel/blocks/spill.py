"""Values written to a temporary file that has no name, so that nothing can be left behind."""

from __future__ import annotations

import mmap
import pickle
import tempfile
import threading
import weakref
from collections import defaultdict
from itertools import accumulate
from typing import Any

import numpy as np

from halfseen.errors import full_disk

_ALIGNMENT = 64


class SpillFile:
    """Hands out stretches of the file, and reuses those of values that are gone."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0, prefix="halfseen-")  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.lock = threading.Lock()
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self._end = 0

    def reserve(self, owner: object, size: int) -> int:
        """Where ``size`` bytes may go for as long as the owner lives."""
        step = max(mmap.ALLOCATIONGRANULARITY, 1 << max(size.bit_length() - 3, 0))
        room = -(-size // step) * step  # a few sizes only, so that stretches fit again
        if self._free[room]:
            start = self._free[room].pop()
        else:
            start, self._end = self._end, self._end + room
        weakref.finalize(owner, self._free[room].append, start)
        return start


class _Mapping(mmap.mmap):
    owner: object


class Spilled:
    """One value in the file. A mapped one is read where it lies, and can be changed there."""

    def __init__(self, spill: SpillFile, value: Any, is_mapped: bool) -> None:
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        parts = [*(buffer.raw() for buffer in buffers), memoryview(outline)]
        padded = (-(-len(part) // _ALIGNMENT) * _ALIGNMENT for part in parts)
        starts = accumulate(padded, initial=0)
        self._spans = [slice(at, at + len(part)) for part, at in zip(parts, starts, strict=False)]
        self._spill, self._is_mapped, self._size = spill, is_mapped, self._spans[-1].stop
        try:
            with spill.lock:
                self._start = spill.reserve(self, self._size)
                for part, span in zip(parts, self._spans, strict=True):
                    spill.file.seek(self._start + span.start)
                    while len(part):
                        part = part[spill.file.write(part) :]
        except OSError as error:
            raise full_disk(error.errno) from None

    def load(self) -> Any:
        file = self._spill.file
        if self._is_mapped:
            mapping = _Mapping(file.fileno(), self._size, offset=self._start)
            mapping.owner = self  # the stretch must not be reused under a view of it
            content = memoryview(mapping)
        else:
            content = np.empty(self._size, np.uint8).data
            with self._spill.lock:
                file.seek(self._start)
                file.readinto(content)
        *buffers, outline = (content[span] for span in self._spans)
        return pickle.loads(outline, buffers=buffers)
