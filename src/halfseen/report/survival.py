"""What the report adds for a censored outcome."""

from __future__ import annotations

import shlex
from functools import partial
from typing import TYPE_CHECKING

from halfseen.plot.survival import height_for, survival_curves
from halfseen.report import Passage, Section
from halfseen.report.wording import Wording, count, percent

if TYPE_CHECKING:
    from halfseen.analysis.competing import Cause
    from halfseen.analysis.competing_effects import CompetingEffect
    from halfseen.analysis.follow_up import FollowUp
    from halfseen.survival import SurvivalCurve


def follow_up_passage(found: FollowUp, wording: Wording) -> Passage:
    answers = [_counting(found, wording), *_competing_answers(found, wording)]
    sections = [_curves(found, wording), *_competing_sections(found, wording)]
    return Passage([text for text in answers if text], sections, sections[0])


def competing_objections(found: FollowUp, wording: Wording) -> dict[str, str]:
    return {
        arm: _objection(found, wording, arm, each)
        for arm, each in found.effects.items()
        if each.concern
    }


def _counting(found: FollowUp, wording: Wording) -> str:
    """Who left early, and what was made of other events."""
    endpoint, curves = found.endpoint, found.curves.values()
    event, clock, parts = _event(found, wording), wording.column(endpoint.clock), []
    if endpoint.causes:
        parts.append(
            f"{count(sum(curve.n_competing for curve in curves))} rows had a competing event "
            f"({_named(endpoint.causes, wording)}) first, and count as never having {event}."
        )
        if endpoint.is_bad and not all(cause.is_good for cause in endpoint.causes):
            parts.append(f"A fall in {event} is good only if that event does not take its place.")
        parts += [
            f"The time of {_named([cause], wording)} is taken to be {clock}; "
            f"if it has its own time, give --competing {shlex.quote(f'{cause.typed}@COL')}."
            for cause in endpoint.causes
            if cause.column != endpoint.column and cause.clock is None
        ]
    if not (lost := sum(curve.n_lost for curve in curves)):
        return " ".join(parts)
    parts.append(
        f"{percent(lost / found.n_rows)} of the rows left follow-up before the horizon, "
        f"{found.horizon:g}. The figures take them to have fared like those of the same arm and "
        "features who stayed."
    )
    if found.hint is not None:
        cause, rows = found.hint.cause, int(found.hint.rows.sum())
        parts.append(
            f"But {count(rows)} of those {count(lost)} have {_named([cause], wording)}. If that "
            "is a competing event, such as a death, these figures overstate the risk and the "
            f"effect may be wrong: add --competing {shlex.quote(cause.typed)}"
        )
    elif not found.is_stated:
        parts.append(
            "That counts any other event as censoring. Name any competing event, such as a death "
            "from another cause, with --competing COL."
        )
    elif len(endpoint.censored) > 1:
        values = " or ".join(endpoint.censored)
        parts.append(f"They are those with {wording.column(endpoint.column)} = {values}.")
    return " ".join(parts)


def _competing_answers(found: FollowUp, wording: Wording) -> list[str]:
    answers = []
    for arm, each in found.effects.items():
        text = f"With {wording.arm(arm)}, {_quantity(found, wording)} changes by "
        text += wording.effect(each.effect)
        if each.either is not None:
            text += f", and that for either event by {wording.effect(each.either)}"
        if each.effect.is_positive and each.effect.low <= each.from_exposure:
            text += (
                f". Being spared {_event(found, wording)}, and so longer at risk, would alone "
                f"bring {wording.change(each.from_exposure)}"
            )
        answers.append(f"{text}.")
    # With many arms, the table has them all.
    is_brief = len(answers) <= 3
    return [
        t for t, e in zip(answers, found.effects.values(), strict=True) if is_brief or e.concern
    ]


def _objection(found: FollowUp, wording: Wording, arm: str, each: CompetingEffect) -> str:
    event, quantity = _event(found, wording), _quantity(found, wording)
    if each.concern == "displaced":
        text = (
            f"With {wording.arm(arm)}, {quantity} changes by {wording.effect(each.effect)}, which "
            f"could account for the fall in {event}."
        )
    elif each.concern == "worse":
        text = f"With {wording.arm(arm)}, {quantity} rises: {wording.effect(each.effect)}."
    else:
        text = (
            f"Among those who score best for {wording.arm(arm)}, {quantity} rises: "
            f"{wording.effect(each.top)}."
        )
    weigh = "Study the time to either event" if each.either else f"Weigh that against {event}"
    return f"{text} {weigh} or, if the competing event is welcome, add :good to it in --competing."


def _curves(found: FollowUp, wording: Wording) -> Section:
    event, has_competing = _event(found, wording), bool(found.endpoint.causes)
    is_risk = next(iter(found.curves.values())).measure == "risk"
    share = f"{'With' if is_risk else 'Without'} {event} by then"
    competing = ["Competing events"] * has_competing
    table = [["Arm", "Events", *competing, "Left earlier", "Followed to the horizon", share]]
    for arm, curve in found.curves.items():
        counts = (
            curve.n_events,
            *[curve.n_competing] * has_competing,
            curve.n_lost,
            curve.n_followed,
        )
        table.append([wording.arm(arm), *map(count, counts), _at_horizon(curve)])
    text = (
        f"{'Cumulative incidence (Aalen-Johansen)' if has_competing else 'Kaplan-Meier curves'}, "
        "with 95% bands at each time. An effect that adjusts for the features differs a little "
        "from the gap between the curves."
    )
    return _drawn("Follow-up", text, found.curves, event, table, found, wording)


def _competing_sections(found: FollowUp, wording: Wording) -> list[Section]:
    curves = {arm: curve.competing for arm, curve in found.curves.items() if curve.competing}
    if not curves:
        return []
    unit = f",{wording.unit}" * bool(wording.unit)
    has_either = any(each.either for each in found.effects.values())
    table = [["Arm", "With a competing event", f"Effect on {_quantity(found, wording)}{unit}"]]
    table[0] += [f"Effect for either event{unit}"] * has_either
    for arm, curve in curves.items():
        cells = [""] * (1 + has_either)
        if (each := found.effects.get(arm)) is not None:
            cells = [wording.cell(effect) for effect in (each.effect, each.either) if effect]
        table.append([wording.arm(arm), _at_horizon(curve), *cells])
    text = (
        f"The cumulative incidence of {_named(found.endpoint.causes, wording)} before "
        f"{_event(found, wording)}. Later ones are not counted, so this is not its whole risk."
    )
    return [_drawn("Competing events", text, curves, "a competing event", table, found, wording)]


def _drawn(
    title: str,
    text: str,
    curves: dict[str, SurvivalCurve],
    event: str,
    table: list[list[str]],
    found: FollowUp,
    wording: Wording,
) -> Section:
    named = {wording.arm(arm): curve for arm, curve in curves.items()}
    named = named if len(named) == len(curves) else curves
    clock = wording.column(found.endpoint.clock)
    draw = partial(survival_curves, named, time_label=clock, event_label=event)
    return Section(title, text, draw, table, height=height_for(named))


def _at_horizon(curve: SurvivalCurve) -> str:
    share, low, high = (
        percent(e[-1]) for e in (getattr(curve, curve.measure), curve.low, curve.high)
    )
    return f"{share} ({low} to {high})"


def _event(found: FollowUp, wording: Wording) -> str:
    return wording.phrase(found.endpoint.name)


def _quantity(found: FollowUp, wording: Wording) -> str:
    measure = "the mean time after" if found.measure == "time_lost" else "the risk of"
    return f"{measure} {_named(found.judged, wording)}"


def _named(causes: list[Cause], wording: Wording) -> str:
    return " or ".join(f"{wording.column(cause.column)} = {cause.value}" for cause in causes)
