"""Each arm's survival curve."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.study import StudyOptions, read_study
from halfseen._causal.trial import Trial
from halfseen.display import Result
from halfseen.errors import InputError
from halfseen.survival.censored import Censored, read_times
from halfseen.survival.hazards import fit_hazard


@dataclass(frozen=True)
class SurvivalCurve(Result):
    """Kaplan and Meier's curve of one arm.

    Attributes
    ----------
    time, survival : (steps,) arrays from time 0 to the horizon
    n_events, n_lost, n_followed : int
        The rows that had the event by the horizon, left before it, and got there without one.
    """

    time: Array
    survival: Array
    n_events: int
    n_lost: int
    n_followed: int


def survival_curves(
    y: Censored, treatment: Any, **options: Unpack[StudyOptions]
) -> dict[Any, SurvivalCurve]:
    """The curves by arm, the control first, weighted by any weights and propensities.

    They take censoring to depend on the arm alone.
    """
    if not isinstance(y, Censored):
        raise InputError(
            "A survival curve needs times.", "Give y as Censored(time, event, horizon)."
        )
    return curves_of(y, read_study(y, treatment, options).trial)


def curves_of(y: Censored, trial: Trial) -> dict[Any, SurvivalCurve]:
    until, had_event = np.minimum(read_times(y.time), y.horizon), y.seen(None).values > 0
    curves = {}
    for arm, name in enumerate(trial.arms):
        rows = np.flatnonzero((trial.arm == arm) & (trial.weight > 0))
        times, slot = np.unique(until[rows], return_inverse=True)
        hazard = fit_hazard(had_event[rows], slot + 1, len(times), trial.share[rows], None, None)
        events, lost = had_event[rows].sum(), (~had_event & (until < y.horizon))[rows].sum()
        counts = map(int, (events, lost, len(rows) - events - lost))
        curves[name] = SurvivalCurve(np.append(0, times), np.exp(-hazard.cumulative), *counts)
    return curves
