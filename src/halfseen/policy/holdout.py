"""Randomising part of a plan, so that the campaign is also the next trial."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from halfseen._base.arrays import Array
from halfseen.errors import InputError
from halfseen.policy.allocation import at_arm, spread_evenly
from halfseen.policy.capped import use_of
from halfseen.policy.planner import Planner
from halfseen.policy.terms import Limits

# Drawing again until the limits are met would alter the chances. So the plan shrinks until many
# draws in a row meet them. Few are needed with many rows, among which a draw's luck is negligible.
_REHEARSED_ROWS, _REHEARSALS = 1_000_000, (2, 50)
_MOST_ROUNDS = 30  # of shrinking it, before the limits count as out of reach
# Units are drawn among those of a like cost, which keeps the spending steady.
_MOST_COST_CLASSES, _UNITS_PER_CLASS = 10, 200


@dataclass(frozen=True)
class Draw:
    """Arms are codes, the control being 0. ``chances`` is (n, arms)."""

    planned: Array
    arms: Array
    chances: Array
    is_explored: Array


@dataclass(frozen=True)
class Randomiser:
    """A share ``explore`` of the units get any arm, the control included, with equal chances.

    Of the others, a share ``holdout`` get the control, and the rest what is planned. A unit is a
    group, or else a row. Exploring gives the control in place of an arm that is ``barred``.
    """

    planner: Planner
    holdout: float
    explore: float
    groups: Array | None
    barred: list[Array]

    def draw(self) -> Draw:
        """The plan is the largest with which the draw keeps within the planner's limits."""
        limits, weight = self.planner.limits, self.planner.weight
        explored = self._each * np.sum([self._use(arms) for arms in self._explored], axis=0)
        count = int(np.clip(_REHEARSED_ROWS // len(weight), *_REHEARSALS)) if limits.is_given else 1
        margin = np.zeros(len(limits.most))
        for _ in range(0 if limits.excess(explored).any() else _MOST_ROUNDS):
            room = (limits.most - explored - margin).clip(0) / self._followed
            planned = self.planner.within(Limits(room)).arms
            kinds, excess = self._kinds(planned), np.zeros_like(margin)
            for _ in range(count):
                arms, is_explored = self._drawn(planned, kinds)
                excess = np.maximum(excess, limits.excess(self._use(arms)))
            if not excess.any():
                return Draw(planned, arms, self._chances(planned), is_explored)
            margin += np.maximum(excess, (excess > 0) * margin / 4)
        raise InputError(
            f"Exploring {100 * self.explore:g}% of the rows would alone pass the budget or a cap.",
            "Explore a smaller share, or raise the limit.",
        )

    @property
    def _followed(self) -> float:
        return (1 - self.explore) * (1 - self.holdout)

    @property
    def _each(self) -> float:
        return self.explore / (1 + len(self.barred))

    @cached_property
    def _explored(self) -> Array:
        """(arms, n): what each row gets where exploring draws that arm."""
        is_closed = self.planner.limits.most[2:] == 0
        pairs = enumerate(zip(self.barred, is_closed, strict=True), start=1)
        treated = [np.where(mask | closed, 0, arm) for arm, (mask, closed) in pairs]
        return np.array([np.zeros_like(treated[0]), *treated], np.int8)

    @cached_property
    def _unit(self) -> Array:
        if self.groups is None:
            return np.arange(len(self.planner.weight))
        return np.unique(self.groups, return_inverse=True)[1]

    def _use(self, arms: Array) -> Array:
        return use_of(arms, self.planner.forecast.spend, self.planner.weight)

    def _kinds(self, planned: Array) -> Array:
        """Units alike in their planned arm and in their cost, or their size where all is free."""
        unit, spend = self._unit, self.planner.forecast.spend
        np.maximum.at(arm := np.zeros(unit.max() + 1, int), unit, planned)
        each = (
            at_arm(spend, np.arange(len(unit)), planned) if self.planner.is_money else planned > 0
        )
        size = np.bincount(unit, each * self.planner.weight)
        n_classes = np.clip(np.count_nonzero(arm) // _UNITS_PER_CLASS, 1, _MOST_COST_CLASSES)
        edges = np.quantile(
            size[arm > 0] if arm.any() else size, np.arange(1, n_classes) / n_classes
        )
        kinds = arm * n_classes + np.searchsorted(edges, size)
        if self.explore and self.groups is None:  # and in the arms that exploring can give them
            for mask in filter(np.any, self.barred):
                kinds = np.unique(2 * kinds + mask, return_inverse=True)[1]
        return kinds

    def _drawn(self, planned: Array, kinds: Array) -> tuple[Array, Array]:
        lot = spread_evenly(kinds, self.planner.random)[self._unit]
        arms, is_explored = planned * (lot >= 1 - self._followed), lot < self.explore
        rows = np.flatnonzero(is_explored)
        drawn = (lot[rows] / self._each).astype(int).clip(max=len(self.barred))
        arms[rows] = self._explored[drawn, rows]
        return arms, is_explored

    def _chances(self, planned: Array) -> Array:
        chances, rows = np.zeros((len(planned), len(self._explored))), np.arange(len(planned))
        chances[:, 0] = (1 - self.explore) * self.holdout
        chances[rows, planned] += self._followed
        for arms in self._explored:
            chances[rows, arms] += self._each
        return chances.clip(max=1)
