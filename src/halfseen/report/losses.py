"""What the report adds where outcomes were lost."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from halfseen.effects.losses import EffectBounds, LostInArm, LostOutcomes
from halfseen.errors import listed
from halfseen.report import Passage, Section
from halfseen.report.wording import Wording, count, in_words, percent

if TYPE_CHECKING:
    from halfseen.analysis.losses import Losses

_EXPLANATION = (
    "The estimate assumes that the lost fared like the others, which the data cannot check. "
    "Manski's bounds give the lost the worst and the best outcomes possible. Lee's bounds do that "
    "only for the people whom one arm lost beyond the other's share. The tipping point is the mean "
    "among an arm's lost at which the effect's interval would just reach zero."
)


def losses_passage(found: Losses, wording: Wording) -> Passage:
    answers = [
        f"{counts_in_words(found.counts, wording)} They are weighted for, as if they had fared "
        f"like those seen with the same {in_words(found.alike)}."
    ]
    answers += [_reach(name, each, found.seen, wording) for name, each in found.arms.items()]
    arms = found.arms.values()

    def row(title: str, cell: Callable[[LostOutcomes], str]) -> list[str]:
        return [title, *map(cell, arms)]

    table = [
        ["", *map(wording.arm, found.arms)],
        row("Lost in this arm", lambda each: percent(each.treated.share)),
        row("Lost in the control arm", lambda each: percent(each.control.share)),
        row(f"Effect on {wording.outcome}", lambda each: wording.effect(each.effect)),
        row("Manski's bounds", lambda each: _bounds(each.manski, wording)),
        row("Lee's bounds", lambda each: _bounds(each.lee, wording)),
        row("Tipping point in this arm", lambda each: _tipping(each.treated, wording)),
        row("Tipping point in the control arm", lambda each: _tipping(each.control, wording)),
    ]
    return Passage(answers, [Section("Lost outcomes", _EXPLANATION, table=table)])


def counts_in_words(counts: dict[str, tuple[int, int]], wording: Wording) -> str:
    parts = (
        f"{count(lost)} of {count(rows)} ({percent(lost / rows)}) given {wording.arm(name)}"
        for name, (lost, rows) in counts.items()
    )
    return f"Outcomes are lost for {' and '.join(parts)}."


def loss_objection(found: Losses, name: str, wording: Wording) -> str:
    bias, own, arm = found.biases[name], found.arms[name], wording.arm(name)
    if bias.columns:
        return (
            f"Loss could explain the result for {arm}: the arms lost different kinds of people, by "
            f"{listed(map(wording.column, bias.columns))}. Allowing for that, it changes "
            f"{wording.outcome} by {wording.effect(bias.effect)}. If that was known beforehand, "
            "make it a feature; if not, only the lost outcomes can settle this."
        )
    if bias.is_of_chosen:
        cause = "among those predicted to gain, the arms lost different shares of their outcomes"
    else:
        cause = (
            f"it lost {percent(own.treated.share)} of its outcomes, against "
            f"{percent(own.control.share)} given {wording.control}"
        )
    return (
        f"Unequal loss could explain the result for {arm}: {cause}. If those extra losses were "
        f"selective, it could change {wording.outcome} by {_bounds(bias.effect, wording)}. "
        "Tracing the lost outcomes would settle it."
    )


def attrition_in_words(name: str, found: LostOutcomes, wording: Wording) -> str:
    return (
        f"Do not rely on this gain, since unequal loss could explain it. Among the rows chosen for "
        f"{wording.arm(name)}, {percent(found.treated.share)} of its outcomes are lost, against "
        f"{percent(found.control.share)} given {wording.control}, so its effect could be "
        f"{_bounds(found.lee, wording)}."
    )


def _reach(name: str, found: LostOutcomes, seen: tuple[float, float], wording: Wording) -> str:
    arm = wording.arm(name)
    if found.manski is None:
        bounds, premise = found.lee, "If the arm moves loss one way only"
        whom = " among those who would be seen in either arm"
    else:
        bounds, premise, whom = found.manski, "Whatever the lost outcomes were", ""
    span = wording.span(bounds.least, bounds.most)
    text = f"{premise}, {arm} changes {wording.outcome} by {span}{whom}."
    sides = [(found.treated, arm), (found.control, wording.control)]
    tips = [side for side in sides if side[0].tipping_mean is not None]
    if not tips:
        return f"{text} No possible outcomes of either arm's lost would alone tip the conclusion."
    lost, where = max(tips, key=lambda side: side[0].share)
    what = wording.outcome if wording.is_chance else f"the mean of {wording.outcome}"
    point = _tipping(lost, wording)
    text += f" The conclusion tips if {what} among the lost given {where} is {point}."
    is_beyond = not seen[0] <= (lost.tipping_mean or 0) <= seen[1]
    return text + " No outcome seen goes that far." * is_beyond


def _bounds(bounds: EffectBounds | None, wording: Wording) -> str:
    if bounds is None:
        return "none, since the amount has no limits"
    interval = wording.span(bounds.low, bounds.high).removesuffix(wording.unit)
    return f"{wording.span(bounds.least, bounds.most)} (95% interval {interval})"


def _tipping(lost: LostInArm, wording: Wording) -> str:
    if lost.tipping_mean is None or lost.assumed_mean is None:
        return "no possible value" if lost.share else "none"
    return f"{wording.level(lost.tipping_mean)}, not the {wording.level(lost.assumed_mean)} assumed"
