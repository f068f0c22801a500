"""Choosing arms under several limits at once: a budget, and caps overall and by arm.

This is a linear programme with a row for each person, but only the limits tie people together.
Given a price for each limit, each person simply takes their best arm. The optimum is a mixture of a
few such policies, which column generation finds (Dantzig and Wolfe 1960).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from halfseen._base.arrays import Array
from halfseen.policy.allocation import MOST_FILLS, at_arm, spread_evenly
from halfseen.policy.terms import Forecast, Limits

_GAP = 1e-6  # as a share of the best possible gain
_MOST_POLICIES = 1000  # ends the search if the gap does not close
# Prices that stay near the best so far converge several times sooner (Wentges 1997).
_SMOOTHING = 0.7


@dataclass(frozen=True)
class CappedChoice:
    """A policy is each row's arm, as a code; the control is 0."""

    forecast: Forecast
    weight: Array
    limits: Limits

    def solve(self, random: np.random.Generator) -> tuple[Array, list[Array]]:
        """A policy within the limits, and each row's chance of each treated arm in the optimum."""
        policies, shares, prices = self._mixture()
        chances = [shares @ (policies == arm) for arm in range(1, len(self.forecast.net) + 1)]
        arms, disputed = policies[0].copy(), np.flatnonzero(np.ptp(policies, axis=0))
        # Rows on which the policies disagree in the same way are dealt out among them.
        kinds = np.unique(policies[:, disputed], axis=1, return_inverse=True)[1].ravel()
        dealt = np.searchsorted(shares.cumsum()[:-1], spread_evenly(kinds, random), side="right")
        arms[disputed] = policies[dealt, disputed]
        rows = random.permutation(len(arms))  # so that the file's order settles no tie
        self._trim(arms, rows)
        self._fill(arms, rows, prices)
        return arms, chances

    def _mixture(self) -> tuple[Array, Array, Array]:
        """The (policies, n) arms, the policies' shares, and the limits' prices."""
        most = self.limits.most
        binds = np.isfinite(most)
        # The solver's tolerances assume numbers near 1.
        unit = np.where(binds & (most > 0), most, 1.0)[binds]
        tried: list[Array | None] = [None]  # treating no one is within any limits
        gains, uses = [0.0], [np.zeros(len(unit))]
        prices = centre = np.zeros(len(most))
        bound, reached, pull = np.inf, 0.0, 0.0
        for _ in range(_MOST_POLICIES):
            tried.append(near := pull * centre + (1 - pull) * prices)
            arms = self._best_at(near)
            use = use_of(arms, self.forecast.spend, self.weight)
            gains.append(float(self.weight @ at_arm(self.forecast.net, np.arange(len(arms)), arms)))
            uses.append(use[binds] / unit)
            room = (most - use)[binds]
            if (own := gains[-1] + near[binds] @ room) < bound:
                bound, centre = own, near
            is_new = gains[-1] + prices[binds] @ room > reached + _GAP * bound
            scale = gains[1] or 1.0
            found = linprog(
                np.divide(gains, -scale),
                np.transpose(uses),
                most[binds] / unit,
                np.ones((1, len(gains))),
                [1],
            )
            reached, prices = -found.fun * scale, np.zeros(len(most))
            prices[binds] = (-found.ineqlin.marginals * scale / unit).clip(0)
            if bound - reached <= _GAP * bound or not (is_new or pull):
                break
            pull = _SMOOTHING * is_new
        used = np.flatnonzero(found.x > 1e-9)
        policies = np.array([self._best_at(tried[place]) for place in used])
        return policies, found.x[used] / found.x[used].sum(), centre

    def _surplus(self, prices: Array, arm: int) -> Array:
        net, spend = self.forecast.net[arm - 1], self.forecast.spend[arm - 1]
        return net - prices[0] * spend - (prices[1] + prices[1 + arm])

    def _best_at(self, prices: Array | None) -> Array:
        arms, best = np.zeros(len(self.weight), np.int8), np.zeros(len(self.weight))
        if prices is None:
            return arms
        for arm in range(1, len(self.forecast.net) + 1):
            surplus = self._surplus(prices, arm)
            arms[surplus > best] = arm
            np.maximum(best, surplus, out=best)
        return arms

    def _trim(self, arms: Array, rows: Array) -> None:
        """Where dealing overshot a limit, drop those who gain least for their use of it."""
        net, spend = self.forecast.net, self.forecast.spend
        for limit in reversed(range(len(self.limits.most))):
            if not (excess := self.limits.excess(use_of(arms, spend, self.weight))[limit]):
                continue
            each = self._uses(rows, arms[rows], limit)
            users, each = rows[each > 0], each[each > 0]
            order = np.argsort(at_arm(net, users, arms[users]) * self.weight[users] / each)
            arms[users[order[: np.searchsorted(each[order].cumsum(), excess) + 1]]] = 0

    def _fill(self, arms: Array, rows: Array, prices: Array) -> None:
        """Give what is left to the untreated rows that came nearest to an arm."""
        net, spend = self.forecast.net, self.forecast.spend
        for _ in range(MOST_FILLS):
            left = self.limits.most - use_of(arms, spend, self.weight)
            rows = rows[arms[rows] == 0]
            offer, best = np.zeros(len(rows), np.int8), np.full(len(rows), -np.inf)
            weight = self.weight[rows]
            for arm in range(1, len(net) + 1):
                fits = weight <= min(left[1], left[1 + arm])
                fits &= (weight * spend[arm - 1][rows] <= left[0]) & (net[arm - 1][rows] > 0)
                surplus = self._surplus(prices, arm)[rows]
                wins = fits & (surplus > best)
                offer[wins], best[wins] = arm, surplus[wins]
            order = np.argsort(-best[offer > 0], kind="stable")
            rows, offer = rows[offer > 0][order], offer[offer > 0][order]
            if len(rows) == 0:
                return
            count = min(
                np.searchsorted(self._uses(rows, offer, limit).cumsum(), room, side="right")
                for limit, room in enumerate(left.clip(0))
            )
            arms[rows[:count]] = offer[:count]

    def _uses(self, rows: Array, arms: Array, limit: int) -> Array:
        """How much of one limit each of these rows takes with its arm."""
        if limit == 0:
            return self.weight[rows] * at_arm(self.forecast.spend, rows, arms)
        return self.weight[rows] * (arms > 0 if limit == 1 else arms == limit - 1)


def use_of(arms: Array, spend: list[Array], weight: Array) -> Array:
    """What a policy takes of each of the :class:`Limits`."""
    people = np.bincount(arms, weight, len(spend) + 1)[1:]
    return np.array([weight @ at_arm(spend, np.arange(len(arms)), arms), people.sum(), *people])
