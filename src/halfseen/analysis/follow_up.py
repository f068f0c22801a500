"""A time to an event: its columns, and what an analysis adds for it."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_choice
from halfseen._data.files.spelling import split_list
from halfseen._data.tables.columns import Column, recode
from halfseen._data.tables.labels import YES, label_key, with_zeros
from halfseen._data.tables.text import level_text
from halfseen.analysis.blanks import require_clear_blanks, require_times_without_event
from halfseen.analysis.choices import FollowUpChoice
from halfseen.analysis.competing import STATUS, Cause, Hint, hinted_cause, read_causes, with_cause
from halfseen.analysis.competing_effects import CompetingEffect, competing_effects
from halfseen.analysis.evidence import Goal
from halfseen.analysis.outcome_columns import OutcomeColumns, code_of
from halfseen.analysis.selection import Selection
from halfseen.analysis.supplement import Basis, Finder, Supplement
from halfseen.effects.estimands import for_estimand
from halfseen.errors import InputError
from halfseen.report import Passage
from halfseen.report.survival import competing_objections, follow_up_passage
from halfseen.report.wording import Wording
from halfseen.survival import Censored, SurvivalCurve
from halfseen.survival.curves import curves_of
from halfseen.survival.endings import (
    CENSORED,
    COMPETING,
    EVENT,
    Endings,
    event_labels,
    gap_among,
    kinds_of,
    read_times,
)

if TYPE_CHECKING:
    from halfseen.analysis.trial_columns import TrialColumns

_MEASURES = ("survival", "risk", "restricted-mean", "time-lost")
_GOOD_COMPETING = COMPETING + 1


@dataclass(frozen=True)
class Endpoint:
    """How the file records the event: its columns, and what their values mean."""

    clock: str
    column: str
    value: str
    censored: list[str]
    causes: list[Cause]
    is_bad: bool

    @property
    def name(self) -> str:
        if label_key(self.value) in YES:
            has_codes = len(self.censored) > 1 or any(c.column == self.column for c in self.causes)
            is_named = not (has_codes or STATUS.search(self.column))
            return self.column if is_named else f"{self.column} = {self.value}"
        return self.value if any(map(str.isalpha, self.value)) else f"{self.column} = {self.value}"


@dataclass(frozen=True, eq=False, repr=False)
class _FromFile(Censored):
    """An outcome that remembers how it was read, for the report to say."""

    endpoint: Endpoint | None = None
    known: Any = None
    """(n,) NaN where the time or the event is blank. Such a row is lost, and holds a filler."""

    per_row = (*Censored.per_row, "known")  # type: ignore[assignment]

    def records(self) -> dict[str, Any]:
        return {"known": self.known}


def read_censored(
    selection: Selection, choice: FollowUpChoice, good: str | None, blank: str | None
) -> OutcomeColumns:
    if choice.time is None or choice.event is None or choice.horizon is None:
        raise InputError(
            "A time to an event needs all of --time, --event and --horizon.",
            "The horizon is the time at which the arms are compared, in the unit of --time.",
        )
    measure, horizon = (choice.measure or "survival").replace("_", "-"), choice.horizon
    require_choice("measure", measure, _MEASURES)
    direction = (good or "").strip().lower()
    direction = {"long": "high", "short": "low"}.get(direction, direction)
    if direction not in ("high", "low"):
        raise InputError(
            "Is a long time to the event good?",
            "Give --good high if so, as for death, or --good low if not, as for recovery.",
        )
    endpoint, endings, is_known = _read_endings(selection, choice, direction == "high", blank)
    goal, measure = _goal(endpoint, measure, horizon)
    whole = _FromFile(
        endings.time,
        endings.kind,
        horizon,
        measure,
        censored=[CENSORED, COMPETING, _GOOD_COMPETING],
        event_label=EVENT,
        competing_event=endings.kind >= COMPETING if endpoint.causes else None,
        endpoint=endpoint,
        known=np.where(is_known, 1.0, np.nan),
    )
    seen = whole.known * (endings.by(horizon).kind == EVENT)
    return OutcomeColumns(goal, seen, lambda _: whole[selection.rows])


def _read_endings(
    selection: Selection, choice: FollowUpChoice, is_bad: bool, blank: str | None
) -> tuple[Endpoint, Endings, Array]:
    assert choice.time and choice.event is not None and choice.horizon is not None
    data = selection.data
    is_named = "=" in choice.event and choice.event.strip() not in data.names
    event, _, label = choice.event.rpartition("=") if is_named else (choice.event, "", None)
    clock, event = selection.claim(choice.time, "--time"), selection.claim(event, "--event")
    censored = None if choice.censored is None else split_list(choice.censored)
    named = [label] if label is not None else censored or []
    column, named = data.labels(event, next(iter(named), None)), [*named, *(censored or [])]
    labels = event_labels(
        with_zeros(column, gap_among(named)) if blank == "zero" else column, named
    )
    times = data.as_trained(clock, None, None)
    read_times(Column(clock, np.nan_to_num(times.values), reading=times.reading))
    if blank is None:
        held = recode(labels.codes, range(len(labels.values)), np.nan)
        require_clear_blanks(event, held, selection.is_complete, is_amount=False)
    if label is not None:
        code_of(label, labels, event)
    causes = read_causes(data, choice.competing, event, labels)
    coded = [cause for cause in causes if cause.column == event]
    kinds = kinds_of(labels, label, [cause.value for cause in coded], censored, event)
    if EVENT not in kinds:
        raise InputError(
            f"No value of {event!r} marks an event.", "Name one with --event COL=VALUE."
        )
    good = {label_key(cause.value) for cause in coded if cause.is_good}
    kinds[[label_key(value) in good for value in labels.values]] = _GOOD_COMPETING
    is_censored = selection.is_complete & (labels.codes >= 0) & (kinds[labels.codes] == CENSORED)
    require_times_without_event(clock, times.values, is_censored)
    is_known = ~np.isnan(times.values) & (labels.codes >= 0)
    endings = Endings(
        np.where(is_known, times.values, choice.horizon),
        np.where(is_known, kinds[labels.codes], CENSORED),
    )
    for cause in (cause for cause in causes if cause.column != event):
        kind = _GOOD_COMPETING if cause.is_good else COMPETING
        endings = with_cause(endings, kind, cause, selection, clock, choice.horizon)
    values = np.array([*map(level_text, labels.values)])
    (value,), others = values[kinds == EVENT].tolist(), values[kinds == CENSORED].tolist()
    return Endpoint(clock, event, value, others, causes, is_bad), endings, is_known


def _goal(endpoint: Endpoint, measure: str, horizon: float) -> tuple[Goal, str]:
    """The goal, and the library's measure. Having died of something else is no good state."""
    clock, event, name, when = endpoint.clock, endpoint.column, endpoint.name, f"time {horizon:g}"
    option, of_events = ("high", "low") if endpoint.is_bad else ("low", "high")
    if measure == "time-lost" or (measure == "restricted-mean" and endpoint.causes):
        how = "lost to" if endpoint.is_bad else "gained by"
        outcome = f"mean {clock} {how} {name} up to {horizon:g}"
        return Goal(outcome, of_events, False, option), "time_lost"
    if measure == "restricted-mean":
        return Goal(f"mean {clock} up to {horizon:g}", option, False, option), "restricted_mean"
    if not endpoint.is_bad:
        return Goal(event, f"{endpoint.value} by {when}", True, option), "risk"
    if measure == "risk" or endpoint.causes:
        return Goal(f"risk of {name} by {when}", "low", False, option, True), "risk"
    without = endpoint.censored[0] if len(endpoint.censored) == 1 else "no event"
    return Goal(event, f"{without} at {when}", True, option), "survival"


@dataclass(frozen=True)
class FollowUp(Supplement):
    """Each arm's curve, how other events were counted, and the effects on them.

    Attributes
    ----------
    is_stated : whether the user said which values are competing or censored
    hint : what may be a competing event that was not declared
    judged, effects : the competing events whose effects are given, and those effects by arm
    """

    measure: str
    horizon: float
    n_rows: int
    curves: dict[str, SurvivalCurve]
    endpoint: Endpoint
    is_stated: bool
    hint: Hint | None
    judged: list[Cause]
    effects: dict[str, CompetingEffect]

    @classmethod
    def of(cls, columns: TrialColumns, basis: Basis) -> FollowUp:
        y, study, choice = columns.inputs()["y"], basis.study, columns.choice.follow_up
        trial, endpoint, estimand = study.for_everyone(), y.endpoint, basis.evidence.estimand
        if estimand != "ate" and len(trial.arms) == 2:
            trial = for_estimand(study.trial, estimand)[0]
        curves = {level_text(arm): curve for arm, curve in curves_of(y, trial).items()}
        bad = [cause for cause in endpoint.causes if not cause.is_good]
        effects, hint = {}, None
        if endpoint.causes:
            counted = y.event.values == (COMPETING if bad else _GOOD_COMPETING)
            effects = competing_effects(basis, y, counted, is_good=not bad)
        else:
            known = [] if study.encoder is None else study.encoder.schema.names
            hint = hinted_cause(columns.selection, known, y.endings(), y.horizon)
        is_stated = bool(endpoint.causes) or choice.censored is not None
        if (
            hint
            and hint.is_likely
            and not is_stated
            and y.hinges_on(hint.rows, study.for_everyone())
        ):
            raise _undeclared(hint, endpoint)
        other_events = is_stated, hint, bad or endpoint.causes, effects
        return cls(y.measure, y.horizon, len(trial), curves, endpoint, *other_events)

    def summary(self) -> State:
        own: State = {"measure": self.measure, "horizon": self.horizon}
        own["follow_up"] = {arm: _figures(curve) for arm, curve in self.curves.items()}
        own["other_events"] = {
            "censored": self.endpoint.censored,
            "competing": [cause.typed for cause in self.endpoint.causes],
            "may_compete": self.hint and self.hint.cause.typed,
        }
        if self.effects:
            own["competing_effects"] = {
                arm: {
                    "effect": found.effect.to_dict(),
                    "either_event": found.either and found.either.to_dict(),
                    "from_exposure": found.from_exposure,
                    "top_30_percent": found.top.to_dict(),
                    "concern": found.concern,
                }
                for arm, found in self.effects.items()
            }
        return own

    def passage(self, wording: Wording) -> Passage:
        return follow_up_passage(self, wording)

    def objections(self, wording: Wording) -> dict[str, str]:
        return competing_objections(self, wording)


def _undeclared(hint: Hint, endpoint: Endpoint) -> InputError:
    return InputError(
        f"Is {hint.cause} a competing event, such as a death? It is in {hint.rows.sum():,} row(s) "
        f"that end early without the event ({endpoint.name}), and counting such rows as censored "
        "overstates the risk and can hide or invent an effect.",
        f"If so, add --competing {shlex.quote(hint.cause.typed)} or, if the event could still "
        f"have come, --censored {shlex.quote(','.join(endpoint.censored))}",
    )


def _figures(curve: SurvivalCurve) -> State:
    parts = {"estimate": curve.measure, "std_error": "std_error", "low": "low", "high": "high"}
    at_horizon = {key: float(getattr(curve, name)[-1]) for key, name in parts.items()}
    own = {"events": curve.n_events, "lost": curve.n_lost, "followed": curve.n_followed}
    competing = {} if curve.competing is None else {"competing": curve.n_competing}
    return {**own, **competing, curve.measure: at_horizon}


def prepare(columns: TrialColumns) -> Finder | None:
    return partial(FollowUp.of, columns) if columns.choice.follow_up.is_given else None
