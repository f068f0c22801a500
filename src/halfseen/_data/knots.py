"""The linear spline that stands for a number with outliers: a line for the bulk, then ramps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from halfseen._base.arrays import Array, State

# A parameter or a bin that rested on fewer rows would give their outcomes away.
FEWEST_OUTLIERS = 5
# Every outlier lies at least this many times as far out as the bulk's end.
_LONE_RATIO = 1.5
# Values this large can still be added and subtracted.
_LARGEST = np.finfo(float).max / 4


@dataclass(frozen=True)
class Knots:
    """Rising ``edges``: ``n_below`` among low outliers, the bulk's two ends, and any among high.

    From each edge to the next one out, a ramp climbs from 0 to 1. The first on a side crosses
    the empty stretch, so in the training rows it is a step. Past the last edge all is flat.
    """

    edges: Array
    n_below: int
    name: str

    @property
    def bulk(self) -> tuple[float, float]:
        return self.edges[self.n_below], self.edges[self.n_below + 1]

    @property
    def sides(self) -> tuple[Array, Array]:
        """The edges from the bulk's end outwards, downwards and upwards."""
        return self.edges[self.n_below :: -1], self.edges[self.n_below + 1 :]

    @property
    def n_ramps(self) -> int:
        return len(self.edges) - 2

    def line(self, values: Array, mean: float, is_training: bool) -> Array:
        """The bulk's own values. Outliers take its mean, so that they have no pull on its slope.

        Where they were too few for a step, they are predicted like the bulk's end.
        """
        if is_training:
            values = np.where(self.is_lone(values), mean, values)
        heights = np.full(len(self.edges), mean)
        heights[self.n_below : self.n_below + 2] = self.bulk
        return np.where(self._is_outside(values), np.interp(values, self.edges, heights), values)

    def ramps(self, values: Array) -> Any:
        """CSR columns, in the order of ``sides``. The bulk and the gaps have no entries."""
        rows = np.flatnonzero(self._is_outside(values))
        starts = np.concatenate([side[:-1] for side in self.sides])
        ends = np.concatenate([side[1:] for side in self.sides])
        held = values[rows, None].clip(np.minimum(starts, ends), np.maximum(starts, ends))
        heights = (held - starts) / (ends - starts)
        row, ramp = np.nonzero(heights)
        return sparse.csr_array((heights[row, ramp], (rows[row], ramp)), (len(values), len(ends)))

    def ramp_names(self) -> list[str]:
        return [
            f"{self.name} is a {word} outlier" + (f", part {part}" if part > 1 else "")
            for word, side in zip(("low", "high"), self.sides, strict=True)
            for part in range(1, len(side))
        ]

    def is_lone(self, values: Array) -> Array:
        """Whether each value lies far past the last edge, among too few rows for a ramp."""
        low, high = self.bulk
        middle = low / 2 + high / 2
        drawn_in = middle + (stored(values) - middle) / _LONE_RATIO
        return (drawn_in < self.edges[0]) | (drawn_in > self.edges[-1])

    def _is_outside(self, values: Array) -> Array:
        low, high = self.bulk
        return (values < low) | (values > high)

    def stored(self, shift: float, divisor: float) -> Knots:
        return replace(self, edges=stored(self.edges, shift, divisor))

    def state(self) -> State:
        return {"edges": self.edges, "n_below": self.n_below}

    @classmethod
    def from_state(cls, state: State, name: str) -> Knots:
        edges, n_below = state["edges"].astype(float, casting="safe"), state["n_below"]
        is_rising = edges.ndim == 1 and (edges[1:] > edges[:-1]).all()
        if not (is_rising and n_below in range(len(edges) - 1) and np.abs(edges).max() <= _LARGEST):
            raise ValueError("the knots of a column are out of order")
        return cls(edges, int(n_below), name)


def stored(values: Array, shift: float = 0.0, divisor: float = 1.0) -> Array:
    """Values in a design's units, where an outlier such as 1e300 must not overflow."""
    with np.errstate(over="ignore"):
        return ((values - shift) / divisor).clip(-_LARGEST, _LARGEST)
