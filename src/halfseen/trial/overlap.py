"""Overlap: whether each kind of row had a real chance of each arm."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.display import Result
from halfseen.errors import InputError, warn
from halfseen.inference import effective_size
from halfseen.trial.data import Trial

# A chance this small, relative to the arm's size, leaves rows with next to no counterparts in it.
_THIN = 0.02
_SHARE_TO_WARN = 0.01
_SHARE_TO_REFUSE = 0.9


@dataclass(frozen=True)
class Overlap(Result):
    """How well one arm stands for everyone.

    Attributes
    ----------
    rows : int
    n_effective : float
        The number of equally weighted rows that the arm is worth.
    lowest, highest : float
        The range of the rows' chances of this arm.
    thin_share : float
        The share of all rows whose chance of this arm is below a fiftieth of the arm's share.
    """

    arm: Any
    rows: int
    n_effective: float
    lowest: float
    highest: float
    thin_share: float


def overlap_of(trial: Trial) -> list[Overlap]:
    """One entry an arm, the control first."""
    entries = []
    for arm, name in enumerate(trial.arms):
        inside = trial.arm == arm
        count = int(np.count_nonzero(inside))
        if trial.propensity is None:
            chance = float(trial.chance(arm)[0])
            size = count if trial.weight.strides == (0,) else effective_size(trial.weight[inside])
            entries.append(Overlap(name, count, float(size), chance, chance, 0.0))
            continue
        chances = trial.chance(arm)
        thin = float(np.average(chances < thin_chances(trial)[arm], weights=trial.weight))
        size = effective_size(trial.share[inside])
        entries.append(Overlap(name, count, size, float(chances.min()), float(chances.max()), thin))
    return entries


def thin_chances(trial: Trial) -> Array:
    """For each arm, the chance below which overlap counts as poor."""
    return _THIN * trial.sizes / trial.sizes.sum()


def check_overlap(trial: Trial) -> None:
    """Warn of poor overlap, and refuse where there is next to none."""
    assert trial.propensity is not None
    is_thin = (trial.propensity < thin_chances(trial)).any(axis=1)
    thin = float(np.average(is_thin, weights=trial.weight))
    entries = overlap_of(trial)
    sizes = ", ".join(f"{e.n_effective:,.0f} of {e.rows:,} rows in {e.arm!r}" for e in entries)
    finding = (
        f"{thin:.1%} of the rows have a propensity near 0 or 1. "
        f"The effective sample sizes are {sizes}."
    )
    if thin > _SHARE_TO_REFUSE or any(e.n_effective < 2 <= e.rows / 5 for e in entries):
        raise InputError(
            f"The arms have too little overlap to estimate an effect: {finding}",
            "Leave out features that were measured after treatment or that decide it, or keep "
            "only the rows that could have been in any arm.",
        )
    if thin > _SHARE_TO_WARN or any(e.n_effective < 0.1 * e.rows for e in entries):
        warn(f"Poor overlap: {finding} Effects for such rows rest on very few counterparts.")
