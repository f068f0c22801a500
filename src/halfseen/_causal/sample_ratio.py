"""Sample-ratio mismatch: arms whose sizes contradict the stated chances."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from halfseen._base.arrays import TINY, Array
from halfseen._causal.trial import Trial
from halfseen._data.tables.columns import Column
from halfseen._parallel.blocks import look_up
from halfseen.errors import InputError

_LEVEL = 0.001  # strict, since a mismatch refuses the trial
# A chance of 0.5 is taken to be 0.50, and not anything from 0.45 to 0.55.
_DECIMALS = range(2, 7)


@dataclass(frozen=True)
class CountedArms(Column):
    """A treatment whose arms were counted before some rows were left out, and so not again."""


def require_sample_ratio(trial: Trial, chances: Array) -> None:
    """Refuse (n, arms) chances that the numbers of randomised units rule out."""
    count, units = _units(trial)
    n_arms, total = len(trial.arms), float(count.sum())
    found = []
    for arm in range(n_arms == 2, n_arms):
        chance, inside = chances[:, arm], trial.arm == arm
        observed, expected = float(count @ inside), float(count @ chance)
        gap = (observed - expected) / total
        if abs(gap) <= _rounding(chance) + 1e-12:
            continue
        # Weights may undo a sampling of the arms, such as of one control in ten.
        if np.ptp(trial.weight) and units == "rows":
            weighted = np.average(inside - chance, weights=trial.weight)
            if abs(weighted) < abs(gap) / 2:
                continue
        variance = float(count @ (chance * (1 - chance)))
        if trial.groups is not None and units == "rows":  # a group's rows may lean to one arm
            by_group = np.bincount(trial.groups, inside - chance - gap)
            inflation = max(float(by_group @ by_group) / max(variance, TINY), 1)
        else:
            inflation = 1
        p_value = _p_value(observed / inflation, expected / inflation, variance / inflation)
        found.append((p_value * (1 if n_arms == 2 else n_arms), arm, observed, expected))
    if not found or min(found)[0] >= _LEVEL:
        return
    _, arm, observed, expected = min(found)
    way_out = (
        "Find out whether rows were lost or repeated, which would bias the result. If the chance "
        "is wrong, correct it, or leave {} out to use the observed shares."
    )
    if trial.groups is None:
        way_out += " If whole sites or people were randomised, give them with {}."
    raise InputError(
        f"The propensity puts {expected / total:.1%} of the {total:,.0f} {units} in the arm "
        f"{trial.arms[arm]!r}, but {observed / total:.1%} are in it: a sample-ratio mismatch "
        f"(p < {_LEVEL}).",
        way_out.format("propensity=", "groups="),
        way_out.format("--propensity", "--groups"),
    )


def _units(trial: Trial) -> tuple[Array, str]:
    """Each row's share of a randomised unit: of its group, where every group has one arm."""
    if (groups := trial.groups) is not None:
        sizes = np.bincount(groups).clip(1)
        if (look_up(np.bincount(groups, trial.arm) / sizes, groups) == trial.arm).all():
            return look_up(1 / sizes, groups), "groups"
    return np.ones_like(trial.arm, float), "rows"


def _rounding(chance: Array) -> float:
    """Half a unit of the last digit that is given."""
    for scale in (10.0**decimals for decimals in _DECIMALS):
        if np.abs(chance * scale - np.rint(chance * scale)).max() < 1e-8 * scale:
            return 0.5 / scale
    return 0.0


def _p_value(observed: float, expected: float, variance: float) -> float:
    """Two-sided, from the binomial with this mean and variance; exact for equal chances."""
    chance = float(np.clip(1 - variance / max(expected, TINY), 1e-9, 1 - 1e-9))
    trials = expected / chance
    if observed > expected:
        return 2 * float(special.betainc(observed, max(trials - observed + 1, 1e-9), chance))
    return 2 * float(special.betainc(trials - observed, observed + 1, 1 - chance))
