"""What the report says of a model's test on later rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from halfseen.report import Passage, Section
from halfseen.report.wording import Wording, count, in_words

if TYPE_CHECKING:
    from halfseen.analysis.later_rows import LaterRows


def later_passage(found: LaterRows, wording: Wording) -> Passage:
    sign, arms = wording.goal.sign, found.arms
    table = [["Arm", wording.headed("Earlier effect"), "Later effect", "Change", "Later Qini"]]
    for name, arm in arms.items():
        effects = (wording.cell(each.times(sign)) for each in (arm.earlier, arm.later, arm.change))
        table.append([wording.arm(name), *effects, wording.gain_cell(arm.qini, False)])
    text = (
        f"The model for this test saw none of the rows with {_period(found, wording)}. The saved "
        "model and the other figures use all rows."
    )
    return Passage(
        [_tried(found, wording)] * (found.policy is not None),
        [Section("Later rows", text, table=table)],
    )


def later_failure(found: LaterRows, wording: Wording) -> str:
    """Why the scores are not to be used."""
    what = "going by its scores clearly lost"
    if found.reversed:
        what = f"its ranking for {in_words(map(wording.arm, found.reversed))} clearly reversed"
    return f"A model of the earlier rows failed with {_period(found, wording)}: {what}."


def _tried(found: LaterRows, wording: Wording) -> str:
    if found.policy is None:
        return ""
    findings = {
        "held up": [name for name in found.everyone if found.arms[name].qini.is_positive],
        "reversed": found.reversed,
    }
    ranking = ", and ".join(
        f"{finding} for {in_words(map(wording.arm, arms))}"
        for finding, arms in findings.items()
        if arms
    )
    gains = [f"{wording.gain(found.policy, found.has_money)} over {wording.control}"]
    if found.leads:
        best = min(found.leads, key=lambda name: found.leads[name].estimate)
        lead = wording.gain(found.leads[best], found.has_money)
        gains.append(f"{lead} over giving everyone {wording.arm(best)}")
    return (
        f"A model of the earlier rows was tried on the {count(found.n_later)} with "
        f"{_period(found, wording)}. Its ranking {ranking or 'is not shown to work there'}. "
        f"Going by it gained {', and '.join(gains)}."
    )


def later_objection(found: LaterRows, name: str, wording: Wording) -> str:
    arm, sign = found.arms[name], wording.goal.sign
    return (
        f"The effect of {wording.arm(name)} has not lasted: it was "
        f"{wording.change(sign * arm.earlier.estimate)}, and is "
        f"{wording.effect(arm.later.times(sign))} with {_period(found, wording)}. "
        "Analyse the later rows alone, or run a new trial."
    )


def _period(found: LaterRows, wording: Wording) -> str:
    return f"{wording.column(found.column)} from {found.start} on"
