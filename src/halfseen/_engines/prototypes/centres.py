"""Centres of clusters, and how near each row is to them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.folds import spread_rows
from halfseen._data.tables.levels import FEWEST_PEOPLE

# The centres need only cover the rows, so a few of Lloyd's steps on a sample are enough.
_STEPS, _SAMPLE_ROWS = 4, 4000
# A centre one typical squared distance farther than the nearest gets about a fifth of its weight.
_MEMBERSHIP_SHARPNESS = 1.5
# Over the median squared distance. Broad and narrow kernels are added, so none must be chosen.
_KERNEL_SHARPNESS = (1.0, 4.0, 16.0)
# Where most rows repeat, a median distance is only rounding.
_LEAST_DISTANCE = 1e-6


@dataclass(frozen=True)
class Centres:
    """Nearness is the mean over ``sharpness`` of exp(-sharpness * squared distance).

    With ``is_shared`` a row's nearnesses are scaled to add up to 1: its soft memberships.
    """

    places: Array
    sharpness: Array
    is_shared: bool

    @classmethod
    def of(
        cls,
        points: Array,
        people: Array,
        size: int,
        is_shared: bool,
        random: np.random.Generator,
    ) -> Centres:
        """Up to ``size`` centres by k-means. Each is the mean of at least five people."""
        some = spread_rows(len(points), min(len(points), _SAMPLE_ROWS))
        points, people = points[some], people[some]
        places = points[random.permutation(len(points))[:size]]
        repeats = np.bincount(people).max() > 1
        for step in range(_STEPS):
            nearest = _squared_distances(points, places).argmin(axis=1)
            held = np.bincount(np.unique(people * size + nearest) % size if repeats else nearest)
            members = nearest == np.flatnonzero(held >= (FEWEST_PEOPLE if step else 1))[:, None]
            places = members @ points / members.sum(axis=1)[:, None]
            if len(places) == 0:
                return cls(places, np.ones(1), is_shared)
        distances = _squared_distances(points, places)
        typical = np.median(distances.min(axis=1) if is_shared else distances[::8])
        sharpness = np.array([_MEMBERSHIP_SHARPNESS] if is_shared else _KERNEL_SHARPNESS)
        return cls(places, sharpness / max(float(typical), _LEAST_DISTANCE), is_shared)

    def __len__(self) -> int:
        return len(self.places)

    def nearness(self, points: Array) -> Array:
        """(points, centres)."""
        distances = _squared_distances(points, self.places)
        if self.is_shared:
            distances -= distances.min(axis=1, keepdims=True, initial=np.inf)
        near, kernel, last = np.zeros_like(distances), distances, 0.0
        for each in self.sharpness.astype(distances.dtype):
            # Squaring twice takes a fraction of the time of an exponential.
            kernel = np.square(np.square(kernel)) if each == 4 * last else np.exp(-each * distances)
            near += kernel
            last = each
        near /= near.sum(axis=1, keepdims=True) if self.is_shared else len(self.sharpness)
        return near

    @classmethod
    def from_state(cls, state: State, n_dimensions: int) -> Centres:
        (_,), (_, width) = state["sharpness"].shape, state["places"].shape
        if width != n_dimensions or not state["sharpness"].min() > 0:
            raise ValueError("the centres do not fit the features")
        return cls(state["places"], state["sharpness"], bool(state["is_shared"]))


def _squared_distances(points: Array, places: Array) -> Array:
    distances = points @ (-2 * places.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.square(places).sum(axis=1)
    return np.maximum(distances, 0, out=distances)
