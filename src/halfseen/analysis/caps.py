"""Caps on an amount: the one that the user gives, and the one that a few outcomes call for."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import sampled
from halfseen._causal.trial import Trial
from halfseen._parallel.blocks import each_block
from halfseen.errors import InputError

# "A few" is one for every so many outcomes that differ from the usual one, and ten at most.
_OUTCOMES_FOR_EACH, _MOST_FEW = 20, 10
# They dominate where capping them takes away this share of an effect's variance.
_DOMINANT = 0.5
# No more are capped than do this much of what all the few would.
_ENOUGH = 0.9


@dataclass(frozen=True)
class Cap:
    """Outcomes beyond these ends count as the end. An open end is infinite."""

    low: float
    high: float

    @classmethod
    def read(cls, given: str, amounts: Array) -> Cap:
        """From HIGH or LOW:HIGH, each a number or a percentile of these amounts."""
        low, _, high = (part.strip() for part in given.rpartition(":"))
        try:
            cap = cls(_end(low, amounts, -np.inf), _end(high, amounts, np.inf))
        except ValueError:
            cap = cls(np.nan, np.nan)
        if not (cap.low < cap.high and cap.ends):
            raise InputError(
                f"--cap is {given!r}.",
                "Give a plain number such as 500, a percentile such as 99.9%, or LOW:HIGH.",
            )
        return cap

    @classmethod
    def of_the_few(cls, trial: Trial) -> Cap | None:
        """Just beyond all the other outcomes, if a few carry most of an effect's noise."""
        if trial.is_bounded:
            return None
        centre = float(np.median(sampled(trial.outcome)))
        distance = np.abs(trial.outcome - centre)
        few = int(np.clip(np.count_nonzero(distance) // _OUTCOMES_FOR_EACH, 1, _MOST_FEW))
        top = _largest(np.concatenate(each_block(_largest, distance, few + 1)), few + 1)
        if not top[-1]:
            return None
        squares = np.square(top / top[0])
        removed = squares.cumsum() - squares * np.arange(1, len(top) + 1)
        reach = top[np.argmax(removed >= _ENOUGH * removed[-1])]
        before, after = (
            trial.arm_totals(np.square(trial.share * (each / top[0])))
            for each in (distance, distance.clip(max=reach))
        )
        if not (after[0] + after[1:] < (1 - _DOMINANT) * (before[0] + before[1:])).any():
            return None
        digits = 1 - math.floor(math.log10(reach))  # two of them, rounded outwards
        low, high = (
            round(side * math.ceil((side * centre + reach) * 10**digits) / 10**digits, digits)
            for side in (-1, 1)
        )
        return cls(
            low if trial.outcome.min() < low else -np.inf,
            high if trial.outcome.max() > high else np.inf,
        )

    @property
    def ends(self) -> list[float]:
        return [end for end in (self.low, self.high) if np.isfinite(end)]

    @property
    def option(self) -> str:
        """As --cap takes it."""
        low, high = (f"{end:.15g}" * (end in self.ends) for end in (self.low, self.high))
        return f"{low}:{high}" if low else high

    def applied(self, amounts: Array) -> Array:
        return amounts.clip(self.low, self.high)

    def count(self, amounts: Array) -> int:
        return int(np.count_nonzero((amounts < self.low) | (amounts > self.high)))

    def named(self, outcome: str) -> str:
        ends = " and ".join(f"{end:,.10g}" for end in self.ends)
        return f"{outcome} capped {'from below ' * (self.high == np.inf)}at {ends}"


def _end(text: str, amounts: Array, if_open: float) -> float:
    if not text.endswith("%"):
        return float(text) if text else if_open
    return float(np.percentile(sampled(amounts), float(text[:-1]), method="inverted_cdf"))


def _largest(values: Array, count: int) -> Array:
    start = max(len(values) - count, 0)
    return np.sort(np.partition(values, start)[start:])[::-1]
