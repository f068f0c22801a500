"""The outcome of a trial from the command's options: seen in full, under-recorded or censored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
from halfseen._data.files.spelling import split_list
from halfseen._data.tables.columns import Column, recode
from halfseen._data.tables.labels import (
    Labels,
    is_continuous,
    label_key,
    read_labels,
    require_no_dash,
)
from halfseen._data.tables.text import holds_numbers, level_text
from halfseen.analysis.choices import FollowUpChoice, RecordingChoice, TrialChoice
from halfseen.analysis.evidence import Goal
from halfseen.analysis.selection import Selection
from halfseen.errors import InputError, listed, nearest, warn
from halfseen.survival import Censored
from halfseen.survival.censored import read_times
from halfseen.underreported import Underreported


@dataclass(frozen=True)
class OutcomeColumns:
    """``seen`` has a number for each row of the file; ``as_y`` takes its used rows."""

    goal: Goal
    seen: Array
    as_y: Callable[[Array], Any] = lambda used: used
    features: tuple[str, ...] = ()
    """The columns that must be among the features."""


def read_outcome_columns(selection: Selection, choice: TrialChoice) -> OutcomeColumns:
    if choice.follow_up.is_given:
        if choice.outcome is not None or choice.recording.is_given:
            raise InputError(
                "--time and --event are the outcome, so they go with neither --outcome nor the "
                "options for recording.",
                "Give one kind of outcome.",
            )
        return _read_censored(selection, choice.follow_up, choice.good)
    assert choice.outcome is not None
    goal, seen = _read_plain(selection, choice.outcome, choice.good)
    selection.require(~np.isnan(seen), goal.outcome)
    if choice.recording.is_given:
        return _read_underreported(selection, choice.recording, goal, seen)
    return OutcomeColumns(goal, seen)


def _read_censored(
    selection: Selection, choice: FollowUpChoice, good: str | None
) -> OutcomeColumns:
    if choice.time is None or choice.event is None or choice.horizon is None:
        raise InputError(
            "A time to an event needs all of --time, --event and --horizon.",
            "The horizon is the time at which the arms are compared, in the unit of --time.",
        )
    measure, horizon, data = choice.measure or "survival", choice.horizon, selection.data
    require_choice("measure", measure, ("survival", "restricted-mean"))
    direction = (good or "").strip().lower()
    direction = {"long": "high", "short": "low"}.get(direction, direction)
    if direction not in ("high", "low"):
        raise InputError(
            "Is a long time to the event good?",
            "Give --good high if so, as for death, or --good low if not, as for recovery.",
        )
    is_named = "=" in choice.event and choice.event.strip() not in data.names
    event, _, label = choice.event.rpartition("=") if is_named else (choice.event, "", None)
    clock, event = selection.claim(choice.time, "--time"), selection.claim(event, "--event")
    times, labels = (
        data.as_trained(clock, None, None),
        read_labels(data.labels(event, label), label),
    )
    time = times.values
    read_times(Column(clock, np.nan_to_num(time), reading=times.reading))
    selection.require(~np.isnan(time), clock)
    selection.require(labels.codes >= 0, event)
    if len(labels.values) > 2 and label is not None:
        raise InputError(
            f"{event!r} has the values {listed(map(level_text, labels.values))}.",
            "Recode it to two: the event, and the end of follow-up. Competing events are not "
            "supported; count them as the event to study the time to any of them.",
        )
    code = _marked(labels, label, event, "marks an event", f"--event {event}=VALUE")
    when, values = f"time {horizon:g}", list(map(level_text, labels.values))
    if measure == "restricted-mean":
        goal = Goal(f"mean {clock} up to {horizon:g}", direction, False, direction)
    elif direction == "low":
        goal, measure = Goal(event, f"{values[code]} by {when}", True, direction), "risk"
    else:
        without = values[1 - code] if len(values) == 2 else "no event"
        goal = Goal(event, f"{without} at {when}", True, direction)
    whole = Censored(time, labels.codes == code, horizon, measure.replace("-", "_"))
    return OutcomeColumns(
        goal, whole.event * (time <= horizon) * 1.0, lambda _: whole[selection.rows]
    )


def _read_underreported(
    selection: Selection, choice: RecordingChoice, goal: Goal, is_good: Array
) -> OutcomeColumns:
    data, name = selection.data, goal.outcome
    labels = read_labels(data.labels(name, choice.recorded or goal.option), choice.recorded)
    if not goal.is_binary or len(labels.values) != 2:
        raise InputError(
            f"An under-recorded outcome has two values, and {name!r} has {len(labels.values):,}.",
            "Give a column that says whether the outcome was recorded.",
        )
    code = _marked(labels, choice.recorded, name, "is sometimes missed", "--recorded VALUE")
    if not is_good[labels.codes == code].all():
        goal = Goal(
            f"chance of {name} = {level_text(labels.values[code])}", "low", False, goal.option, True
        )
    features = data.find_all(choice.features, "--recording-features")
    rate = choice.rate and selection.numbers(choice.rate, "--recording-rate")
    ratio = choice.ratio and selection.numbers(choice.ratio, "--recording-ratio")
    audited = choice.audited and _read_audited(selection, choice.audited, labels, code)

    def as_y(used: Array) -> Underreported:
        return Underreported(
            used,
            features or None,
            recording_rate=selection.kept(rate),
            recording_ratio=ratio,
            audited=selection.kept(audited),
        )

    return OutcomeColumns(goal, 1.0 * (labels.codes == code), as_y, tuple(features))


def _read_audited(selection: Selection, name: str, outcome: Labels, recorded: int) -> Array:
    name = selection.claim(name, "--audited")
    found = read_labels(selection.data.labels(name, level_text(outcome.values[recorded])))
    codes = [outcome.find(value) for value in found.values]
    if None in codes:
        raise InputError(
            f"{name!r} holds {listed(map(level_text, found.values))}, but the outcome's values "
            f"are {listed(map(level_text, outcome.values))}.",
            "Write each audited row's true outcome in those values, and leave the others empty.",
        )
    return recode(found.codes, [code == recorded for code in codes], np.nan)


def _marked(labels: Labels, given: str | None, name: str, role: str, option: str) -> int:
    """The code of the value given or, where that is clear, of the one that reads as yes."""
    if given is not None:
        return _code_of(given, labels, name)
    keys = [label_key(value) for value in labels.values]
    for no, yes in (("0", "1"), ("no", "yes"), ("n", "y")):
        if yes in keys and set(keys) <= {no, yes}:
            return keys.index(yes)
    raise InputError(
        f"Which value of {name!r} {role}? Its values are {listed(map(level_text, labels.values))}.",
        f"Say so with {option}.",
    )


def _read_plain(selection: Selection, name: str, good: str | None) -> tuple[Goal, Array]:
    """The goal, and the outcome as amounts or as 1 for good; NaN where missing."""
    name = selection.claim(name, "--outcome")
    column = selection.data.labels(name, good)
    direction = (good or "").strip().lower()
    is_direction = direction in ("high", "low") and holds_numbers(column)
    if is_direction and is_continuous(column):
        require_no_dash(column)
        return Goal(name, direction, False, direction), selection.data.numbers(name)
    labels = read_labels(column, good)
    values = [level_text(value) for value in labels.values]
    if holds_numbers(column) and labels.find(0) is None:
        require_no_dash(column, good)
    if good is None or not direction or not values:
        raise InputError(
            f"Which value of {name!r} is good? Its values are {listed(values) or 'all missing'}.",
            "Say so with --good VALUE or, for an amount, with --good high or --good low.",
        )
    if is_direction:
        codes = [len(values) - 1 if direction == "high" else 0]
    else:
        codes = [
            _code_of(each, labels, name)
            for each in ([good] if labels.find(good) is not None else split_list(good))
        ]
    goal = Goal(name, " or ".join(values[code] for code in codes), True, good)
    if len(set(codes)) == len(values) > 1:
        raise InputError(f"Every value of {name!r} is given as good.", "Leave the bad ones out.")
    if len(values) > 2:
        others = [value for code, value in enumerate(values) if code not in codes]
        warn(f"Good means {goal}; these values count as not good: {listed(others)}.")
    return goal, np.where(labels.codes < 0, np.nan, np.isin(labels.codes, codes))


def _code_of(value: str, labels: Labels, name: str) -> int:
    if (code := labels.find(value)) is None:
        raise InputError(
            f"No row has {name} = {value!r}.", nearest(value, map(level_text, labels.values))
        )
    return code
