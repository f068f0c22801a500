"""The outcome of a trial from the command's options: seen in full, under-recorded or censored."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_choice
from halfseen._causal.lost import MEANINGS
from halfseen._data.files.spelling import split_list
from halfseen._data.tables.columns import Column, recode
from halfseen._data.tables.labels import (
    Labels,
    is_continuous,
    read_labels,
    require_no_dash,
    with_zeros,
)
from halfseen._data.tables.text import holds_numbers, level_text
from halfseen.analysis.blanks import require_clear_blanks
from halfseen.analysis.caps import Cap
from halfseen.analysis.choices import RecordingChoice, TrialChoice
from halfseen.analysis.evidence import Goal
from halfseen.analysis.follow_up import read_censored
from halfseen.analysis.outcome_columns import Capped, OutcomeColumns, code_of, marked
from halfseen.analysis.saved_notes import saved_options
from halfseen.analysis.selection import Selection
from halfseen.errors import InputError, listed, warn
from halfseen.underreported import Underreported


def read_outcome_columns(selection: Selection, choice: TrialChoice) -> OutcomeColumns:
    if choice.missing_outcome is not None:
        require_choice("--missing-outcome", choice.missing_outcome, MEANINGS)
    found = _read_any(selection, choice)
    if choice.cap is not None:
        found = _capped(selection, choice, found)
    options = {"missing_outcome": choice.missing_outcome} if choice.missing_outcome else {}
    if found.capped is not None:
        options |= {"outcome": found.capped.column, "cap": found.capped.cap.option}
    return replace(found, notes={"outcome_options": options}) if options else found


def as_remembered(choice: TrialChoice, notes: State) -> TrialChoice:
    """The choice with a model's :attr:`OutcomeColumns.notes`. A blank may now mean otherwise."""
    saved = saved_options(notes, "outcome_options")
    return replace(
        choice,
        outcome=saved.get("outcome", choice.outcome),
        cap=saved.get("cap"),
        missing_outcome=choice.missing_outcome or saved.get("missing_outcome"),
    )


def _read_any(selection: Selection, choice: TrialChoice) -> OutcomeColumns:
    if choice.follow_up.is_given:
        if choice.outcome is not None or choice.recording.is_given:
            raise InputError(
                "--time and --event are the outcome, so they go with neither --outcome nor the "
                "options for recording.",
                "Give one kind of outcome.",
            )
        return read_censored(selection, choice.follow_up, choice.good, choice.missing_outcome)
    assert choice.outcome is not None
    goal, seen = _read_plain(selection, choice.outcome, choice.good, choice.missing_outcome)
    if choice.recording.is_given:
        return _read_underreported(selection, choice.recording, goal, seen, choice.missing_outcome)
    return OutcomeColumns(goal, seen)


def _capped(selection: Selection, choice: TrialChoice, found: OutcomeColumns) -> OutcomeColumns:
    assert choice.cap is not None
    goal, amounts = found.goal, found.seen
    if goal.is_binary or choice.follow_up.is_given or choice.recording.is_given:
        raise InputError("Only an amount can be capped.", "Leave out --cap.")
    cap = Cap.read(choice.cap, amounts[selection.is_complete & ~np.isnan(amounts)])
    named, capped = cap.named(goal.outcome), cap.applied(amounts)
    if not is_continuous(Column(named, capped[selection.is_complete])):
        raise InputError(f"At most two values are left of {named}.", "Give a wider --cap.")
    return OutcomeColumns(
        replace(goal, outcome=named), capped, capped=Capped(goal.outcome, cap, amounts)
    )


def _column(selection: Selection, name: str, named: str | None, blank: str | None) -> Column:
    column = selection.data.labels(name, named)
    return with_zeros(column, named) if blank == "zero" else column


def _read_underreported(
    selection: Selection, choice: RecordingChoice, goal: Goal, is_good: Array, blank: str | None
) -> OutcomeColumns:
    data, name = selection.data, goal.outcome
    labels = read_labels(
        _column(selection, name, choice.recorded or goal.option, blank), choice.recorded
    )
    if not goal.is_binary or len(labels.values) != 2:
        raise InputError(
            f"An under-recorded outcome has two values, and {name!r} has {len(labels.values):,}.",
            "Give a column that says whether the outcome was recorded.",
        )
    code = marked(labels, choice.recorded, name, "is sometimes missed", "--recorded VALUE")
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
            recording_ratio=ratio,  # type: ignore[arg-type]
            audited=selection.kept(audited),
        )

    seen = np.where(labels.codes < 0, np.nan, labels.codes == code)
    return OutcomeColumns(goal, seen, as_y, tuple(features))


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


def _read_plain(
    selection: Selection, name: str, good: str | None, blank: str | None
) -> tuple[Goal, Array]:
    """The goal, and the outcome as amounts or as 1 for good; NaN where it is lost."""
    name = selection.claim(name, "--outcome")
    column = _column(selection, name, good, blank)
    if blank == "zero" and column.reading.missing:
        warn(f"In {name!r}, the values {listed(column.reading.missing)} count as zero too.")
    direction = (good or "").strip().lower()
    is_direction = direction in ("high", "low") and holds_numbers(column)
    if is_direction and is_continuous(column):
        require_no_dash(column)
        amounts = selection.data.numbers(name)
        if blank is None:
            require_clear_blanks(name, amounts, selection.is_complete, is_amount=True)
        goal = Goal(name, direction, False, direction)
        return goal, np.nan_to_num(amounts) if blank == "zero" else amounts
    labels = read_labels(column, good)
    values = [level_text(value) for value in labels.values]
    if holds_numbers(column) and labels.find(0) is None:
        require_no_dash(column, good)
    if blank is None:
        is_amount = is_direction and labels.find(0) is None
        held = (
            selection.data.numbers(name)
            if is_amount
            else recode(labels.codes, range(len(values)), np.nan)
        )
        require_clear_blanks(name, held, selection.is_complete, is_amount=is_amount)
    if good is None or not direction or not values:
        raise InputError(
            f"Which value of {name!r} is good? Its values are {listed(values) or 'all missing'}.",
            "Say so with --good VALUE or, for an amount, with --good high or --good low.",
        )
    if is_direction:
        codes = [len(values) - 1 if direction == "high" else 0]
    else:
        codes = [
            code_of(each, labels, name)
            for each in ([good] if labels.find(good) is not None else split_list(good))
        ]
    goal = Goal(name, " or ".join(values[code] for code in codes), True, good)
    if len(set(codes)) == len(values) > 1:
        raise InputError(f"Every value of {name!r} is given as good.", "Leave the bad ones out.")
    if len(values) > 2:
        others = [value for code, value in enumerate(values) if code not in codes]
        warn(f"Good means {goal}; these values count as not good: {listed(others)}.")
    return goal, np.where(labels.codes < 0, np.nan, np.isin(labels.codes, codes))
