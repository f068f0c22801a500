"""Rare, large outcomes, such as purchases: a sample that met few of them looks too certain."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from halfseen._base.arrays import Array

_HEAVY = 6.0  # kurtosis
_PLAUSIBLY_UNSEEN = 2  # large outcomes, whose variance reaches to about the rule of three


@dataclass(frozen=True)
class Tails:
    """The typical ``size`` of the large residuals, and their ``lean``: the same, with its sign.

    Both are near 1 for a rare event. The size divides the third moment by the first, since a
    ratio of higher moments is set by the largest outcome alone.
    """

    size: float
    lean: float

    @classmethod
    def of(cls, residual: Array) -> Tails | None:
        """None where the tails are light. They fade in from there."""
        squares = np.square(residual)
        if (variance := squares.mean()) == 0:
            return None
        squares /= variance
        if (kurtosis := squares @ squares / len(squares)) <= _HEAVY:
            return None
        distance = np.abs(residual)
        cubes = squares @ distance
        size = (1 - _HEAVY / kurtosis) * np.sqrt(2 * variance * (cubes / distance.sum()))
        return cls(size, size * (squares @ residual) / cubes)

    def corrections(self, loading: Array) -> tuple[float, float]:
        """The ``least_variance`` and ``skew`` of an estimate that is ``loading @ outcome``."""
        if (largest := np.abs(loading).max()) == 0:
            return 0.0, 0.0
        relative = loading / largest
        squares = np.square(relative)
        least = _PLAUSIBLY_UNSEEN * (self.size * largest) ** 2 * (squares @ squares)
        return least / squares.sum(), self.lean * largest * (squares @ relative) / squares.sum()
