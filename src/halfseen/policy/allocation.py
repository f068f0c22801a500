"""Spending a budget: steps from one arm to a better one, in order of gain per unit spent."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from halfseen._base.arrays import Array

MOST_FILLS = 20  # passes over what is left of a budget; a bound on the time


@dataclass(frozen=True)
class Steps:
    """Every step, best first. Following them solves the budgeted choice, but for the last step.

    A row's first step leaves the control, and later ones move it to dearer arms that gain more.
    A row that no arm helps has one step, at the end, so that the path goes on to everyone.

    Attributes
    ----------
    row, before, after : (steps,) arrays; arms are codes, the control being 0
    spent : (steps + 1,) array, the spending so far
    ratio : (steps,) array, the predicted gain per unit spent
    """

    row: Array
    before: Array
    after: Array
    spent: Array
    ratio: Array

    @property
    def n_worthwhile(self) -> int:
        return int(np.count_nonzero(self.ratio > 0))

    def affordable(self, budget: float) -> int:
        """How many steps the budget pays for."""
        return int(np.searchsorted(self.spent, budget * (1 + 1e-12), side="right")) - 1

    def taken(self, count: int) -> Array:
        """The share of each step taken by the first ``count``, with tied steps sharing evenly."""
        share = np.zeros(len(self.row))
        if count > 0:
            rising = self.ratio[::-1]
            stop, start = (
                len(share) - np.searchsorted(rising, rising[-count], s) for s in ("left", "right")
            )
            share[:start] = 1
            cost = self.spent[stop] - self.spent[start]
            paid = (self.spent[count] - self.spent[start]) / cost if cost > 0 else 1.0
            share[start:stop] = paid
        return share

    def arms_after(self, count: int, n_rows: int) -> Array:
        """Each row's arm once the first ``count`` steps are taken."""
        latest = np.full(n_rows, -1)
        np.maximum.at(latest, self.row[:count], np.arange(count))
        return np.where(latest < 0, 0, self.after[latest]).astype(np.int8)

    def fill(self, arms: Array, count: int, budget: float) -> Array:
        """Spend what one dear step has left on later, cheaper ones; updates ``arms``."""
        left, price = budget - self.spent[count], np.diff(self.spent)
        waiting, added = np.arange(count, self.n_worthwhile), [np.empty(0, int)]
        for _ in range(MOST_FILLS):
            waiting = waiting[price[waiting] <= left]
            ready = waiting[self.before[waiting] == arms[self.row[waiting]]]
            if len(ready := ready[price[ready].cumsum() <= left]) == 0:
                break
            arms[self.row[ready]] = self.after[ready]
            left -= price[ready].sum()
            added.append(ready)
        return np.concatenate(added)


def plan_steps(
    gain: list[Array], price: list[Array], weight: Array, random: np.random.Generator
) -> Steps:
    """The steps along each row's upper convex hull of (price, gain), one array a treated arm."""
    n_rows = len(weight)
    rows = random.permutation(n_rows)  # so that equal scores are not settled by the file's order
    parts = [_next_steps(gain, price, rows, np.zeros(n_rows, np.int8), np.full(n_rows, np.inf))]
    for _ in range(len(gain) - 1):
        row, _, after, _, ratio = (part[parts[-1][4] > 0] for part in parts[-1])
        step = _next_steps(gain, price, row, after, ratio)
        parts.append(tuple(part[step[4] > 0] for part in step))
    row, before, after, extra, ratio = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    )
    order = np.argsort(-ratio, kind="stable")  # stable: a row's steps stay in their own order
    spent = np.append(0, np.cumsum((extra * weight[row])[order]))
    return Steps(row[order], before[order], after[order], spent, ratio[order])


def at_arm(per_arm: list[Array], rows: Array, arm: Array) -> Array:
    """For each row, its entry for its arm; 0 for the control."""
    result = np.zeros(len(rows))
    for code, values in enumerate(per_arm, start=1):
        inside = arm == code
        result[inside] = values[rows[inside]]
    return result


def spread_evenly(kinds: Array, random: np.random.Generator) -> Array:
    """A uniform number from 0 to 1 for each item; those of one kind are evenly spaced."""
    order = random.permutation(len(kinds))
    order = order[np.argsort(kinds[order], kind="stable")]
    sizes, own = np.bincount(kinds), kinds[order]
    place = np.arange(len(kinds)) - (sizes.cumsum() - sizes)[own]
    numbers = np.empty(len(kinds))
    numbers[order] = (place + random.random(len(sizes))[own]) / sizes[own]
    return numbers


def _next_steps(
    gain: list[Array], price: list[Array], rows: Array, current: Array, last_ratio: Array
) -> tuple[Array, ...]:
    """Each row's step with the best ratio; where none gains, the one that loses least."""
    have, paid = at_arm(gain, rows, current), at_arm(price, rows, current)
    best, ratio = np.zeros(len(rows), np.int8), np.full(len(rows), -np.inf)
    best_gain, extra = np.full(len(rows), -np.inf), np.zeros(len(rows))
    for code, (arm_gain, arm_price) in enumerate(zip(gain, price, strict=True), start=1):
        more, dearer = arm_gain[rows] - have, (arm_price[rows] - paid).clip(0)
        with np.errstate(all="ignore"):
            slope = np.where(more == 0, 0, more / dearer)
        by_ratio = (more > 0) & (best_gain > 0) & (slope != ratio)
        wins = np.where(by_ratio, slope > ratio, more > best_gain)
        for kept, new in ((best, code), (ratio, slope), (best_gain, more), (extra, dearer)):
            np.copyto(kept, new, where=wins, casting="unsafe")
    return rows, current, best, extra, np.minimum(ratio, last_ratio, out=ratio)
