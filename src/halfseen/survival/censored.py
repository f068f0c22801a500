"""A censored time as an outcome: survival at a horizon, or the mean time up to it."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
from halfseen._causal.partly_seen import PartlySeen
from halfseen._causal.trial import Measure, Trial
from halfseen._data.design import Design
from halfseen._data.tables.columns import read_column
from halfseen._data.tables.labels import Outcome, read_labels, read_outcome
from halfseen._data.tables.parsing import holds_dates
from halfseen._data.tables.vectors import read_numbers, require_finite, require_length
from halfseen.errors import InputError, listed, row_name, warn
from halfseen.survival.hazards import fit_hazard

_MEASURES = ("survival", "risk", "restricted_mean")
# Forecasts are updated at so many times. More would only take a little noise away.
_UPDATES = 40
# A modelled chance of staying in follow-up that is far below the arm's is mostly error.
_MOST_RELATIVE_WEIGHT = 20.0
_FEW_FOLLOWED = 10


@dataclass(frozen=True, eq=False, repr=False)
class Censored(PartlySeen):
    """A time to an event, to be given as ``y`` to any uplift estimator, effect, metric or policy.

    It assumes that, within an arm and given the features ``X`` where there are some, those who
    leave follow-up are no more or less likely to have the event than those who stay.

    Parameters
    ----------
    time : (n,) times from the start to the event, or to the end of follow-up
    event : (n,) whether that time ended in the event
    horizon : the time at which outcomes are compared; every arm must be followed that long
    measure : {"survival", "risk", "restricted_mean"}
        Effects are on the chance of no event by the horizon, on the chance of one, or on the
        mean time without one up to the horizon.
    event_label : the value of ``event`` that marks an event; needed unless that is clear
    """

    time: Any
    event: Any
    horizon: float
    measure: str = "survival"
    _: KW_ONLY
    event_label: Any = None

    per_row = ("time", "event")

    def __post_init__(self) -> None:
        require_choice("measure", self.measure, _MEASURES)
        if not (isinstance(self.horizon, Real) and 0 < float(self.horizon) < np.inf):
            raise InputError(
                f"The horizon is {self.horizon!r}.", "Give a positive number, in the time's unit."
            )

    def seen(self, pos_label: Any) -> Outcome:
        if pos_label is not None:
            raise InputError(
                "A censored outcome has no pos_label.", "Name the event with its event_label=."
            )
        time, happened = read_times(self.time), self._events()
        require_length(len(happened), len(time), "event")
        return Outcome((happened & (time <= self.horizon)).astype(float), True, 1)

    def completed(self, trial: Trial, design: Design | None, names: list[str]) -> Trial:
        time, horizon, outcome = read_times(self.time), float(self.horizon), np.empty(len(trial))
        _check_follow_up(time, horizon, trial)
        if len(ends := time[self._events() > 0]) and ends.min() > horizon:
            raise InputError(
                f"No event comes by the horizon, {horizon:g}: they run from {ends.min():g} to "
                f"{ends.max():g}.",
                "Give the horizon in the unit of the times.",
            )
        for arm in range(len(trial.arms)):
            rows = np.flatnonzero(trial.arm == arm)
            rows = rows[np.argsort(time[rows], kind="stable")]
            outcome[rows] = pseudo_outcomes(
                time[rows],
                trial.outcome[rows] > 0,
                horizon,
                self.measure == "restricted_mean",
                trial.share[rows] * len(rows),
                None if design is None else design.without_frame().take(rows),
                None if trial.groups is None else trial.groups[rows],
            )
        outcome = 1 - outcome if self.measure == "risk" else outcome
        return replace(
            trial, outcome=outcome, positive=None, measure=Measure(self.measure, horizon)
        )

    def _events(self) -> Array:
        column = read_column(self.event, "event")
        labels = read_labels(column, self.event_label)
        require_finite(np.where(labels.codes < 0, np.nan, 0), "event")
        if len(labels.values) > 2:
            raise InputError(
                f"The event has the values {listed(labels.values)}.",
                "Give two: the event, and the end of follow-up. Competing events are not "
                "supported; count them as the event to study the time to any of them.",
            )
        try:
            return read_outcome(column, self.event_label, "event", True).values > 0
        except InputError:
            if self.event_label is not None or not labels.values:
                raise
            raise InputError(
                f"Which value marks an event? The values are {listed(labels.values)}.",
                "Name it with event_label=.",
            ) from None


def read_times(values: Any) -> Array:
    column = read_column(values, "time")
    if holds_dates(column):
        raise InputError("The time holds dates.", "Give the time since each row's start.")
    time = read_numbers(column, len(column), "time")
    if (time < 0).any():
        raise InputError(
            f"The time is negative in {row_name(int(time.argmin()))}.",
            "Give the time since each row's start.",
        )
    return time


def pseudo_outcomes(
    time: Array,
    had_event: Array,
    horizon: float,
    is_mean: bool,
    weight: Array,
    design: Design | None,
    groups: Array | None,
) -> Array:
    """For one arm's rows, sorted by time: pseudo-outcomes for surviving, or for the time survived.

    Each starts from a forecast of the outcome and adds every later correction that was seen,
    divided by the chance of still being followed then. That is unbiased if the model of
    censoring is right, and nearly so if only the forecast is.
    Without features, the mean is exactly Kaplan and Meier's.
    """
    is_known, until = had_event | (time >= horizon), np.minimum(time, horizon)
    outcome = until if is_mean else 1.0 - had_event
    if is_known.all():
        return outcome
    times, slot = np.unique(until, return_inverse=True)
    # Where an event and a loss share a time, the event comes first.
    leaving = (~is_known, slot + ~is_known, len(times), weight)
    events = fit_hazard(had_event, slot + 1, len(times), weight, design, groups)
    losses, typical = fit_hazard(*leaving, design, groups), fit_hazard(*leaving, None, None)

    def inverse_chance(slots: Any, rows: slice) -> Array:
        most = typical.cumulative[slots] + np.log(_MOST_RELATIVE_WEIGHT)
        return np.exp(np.minimum(losses.cumulative[slots] * losses.risk[rows], most))

    edges = np.unique(np.linspace(0, len(times), _UPDATES + 1).astype(int))
    result, later = np.zeros(len(time)), np.full(len(time), horizon if is_mean else 1.0)
    for start, stop in reversed(list(pairwise(edges))):
        first, last = np.searchsorted(slot, [start, stop])
        within, beyond = slice(first, last), slice(last, None)
        if_event = (times[start] + times[stop - 1]) / 2 if is_mean else 0.0
        through = np.exp((events.cumulative[start] - events.cumulative[stop]) * events.risk)
        forecast = if_event + through * (later - if_event)
        result[beyond] += (later[beyond] - forecast[beyond]) * inverse_chance(stop, beyond)
        residual = is_known[within] * (outcome[within] - forecast[within])
        result[within] += residual * inverse_chance(slot[within], within)
        later = forecast
    return result + later


def _check_follow_up(time: Array, horizon: float, trial: Trial) -> None:
    arms = [(trial.arm == arm) & (trial.weight > 0) for arm in range(len(trial.sizes))]
    longest = [float(time[inside].max()) for inside in arms]
    if horizon > min(longest):
        raise InputError(
            f"The horizon, {horizon:g}, is past the end of follow-up: no one in the arm "
            f"{trial.arms[int(np.argmin(longest))]!r} was followed beyond {min(longest):g}.",
            "Choose an earlier horizon, in the same unit as the time.",
        )
    for name, inside in zip(trial.arms, arms, strict=True):
        followed = int(np.count_nonzero(time[inside] >= horizon))
        lost = int(np.count_nonzero((time < horizon) & (trial.outcome == 0) & inside))
        if followed < min(_FEW_FOLLOWED, lost):
            warn(
                f"Only {followed} row(s) of the arm {name!r} were followed to the horizon, so "
                "its intervals may be too narrow. An earlier horizon is safer."
            )
