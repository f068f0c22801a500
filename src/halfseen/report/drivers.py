"""The sections that explain an uplift model, for the arms whose effect is shown to vary."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from halfseen import plot
from halfseen.plot.numerals import places_for
from halfseen.report import Section
from halfseen.report.figures import by_display_name, relabelled, with_cells
from halfseen.report.wording import Wording, count, in_words, percent, signed
from halfseen.uplift import UpliftTree

if TYPE_CHECKING:
    from halfseen.analysis.drivers import Drivers, Segments


def driver_answers(drivers: Drivers, wording: Wording) -> list[str]:
    """The segment that clearly responds best, for each arm that has one."""
    answers = []
    for name, found in drivers.segments.items():
        if not isinstance(found, tuple) and found.rest is not None:
            best = found.table[0]
            answers.append(
                f"The best segment for {wording.arm(name)} is “{wording.rule(best['rule'])}” "
                f"({best['share']:.0%} of people): {wording.effect(best['effect'])}, against "
                f"{wording.effect(found.rest)} for the rest."
            )
    return answers


def driver_sections(
    drivers: Drivers, wording: Wording, follow_risk: Collection[str]
) -> list[Section]:
    """``follow_risk`` are the arms whose effect varies only as the baseline does."""
    if not drivers.segments:
        text = "None are shown: with no evidence that the effect varies, they would describe noise."
        return [Section("Segments and drivers", text, is_diagnostic=True)]
    sections = [
        _tree_segments(*found, name, wording)
        if isinstance(found, tuple)
        else _score_segments(found, name, wording)
        for name, found in drivers.segments.items()
    ]
    if drivers.importance:
        sections.append(_importance(drivers, wording, follow_risk))
    return sections + [_curves(name, each, wording) for name, each in drivers.curves.items()]


def model_sections(blend: list[str], arms: Collection[str], wording: Wording) -> list[Section]:
    for arm in arms:
        own = f"{arm} against {wording.control_arm}"
        shown = f"{wording.arm(arm)} against {wording.control}"
        blend = [line.replace(own, shown, line.startswith(f"{own}:")) for line in blend]
    text = "A blend of models, weighed on rows that they had not seen."
    return [Section("The model", text, items=blend, is_diagnostic=True)] if blend else []


def _importance(drivers: Drivers, wording: Wording, follow_risk: Collection[str]) -> Section:
    text = "How far each feature moves the predicted effect, on average."
    if arms := [wording.arm(name) for name in drivers.importance if name in follow_risk]:
        text += (
            f" For {in_words(arms)}, they may only mark people's baseline: the same relative "
            "effect makes a larger difference where there is more to change."
        )
    tables = {
        name: with_cells(table, feature=wording.column)
        for name, table in by_display_name(drivers.importance, wording).items()
    }
    label = wording.headed("Average contribution")
    draw = relabelled(partial(plot.importance, tables), abs(wording.scale), x=label)
    return Section("Drivers of the effect", text, draw)


def _curves(feature: str, curves: dict[str, Any], wording: Wording) -> Section:
    quantity = wording.headed("Effect")
    shown = {wording.arm(arm): replace(each, quantity=quantity) for arm, each in curves.items()}
    return Section(
        f"Effect by {wording.column(feature)}",
        "The observed effects come from the data alone, so they check the model.",
        partial(plot.effect_by_feature, shown, scale=wording.scale, say=wording.rule),
    )


def _tree_segments(tree: UpliftTree, place: int, name: str, wording: Wording) -> Section:
    arm, header = tree.arms_.tolist()[place], wording.headed("Effect")
    leaves = [row for row in tree.rules() if row["arm"] == arm]
    rows = [[wording.rule(r["rule"]), count(r["rows"]), wording.cell(r["effect"])] for r in leaves]
    draw = partial(plot.uplift_tree, tree, arm=arm, say=wording.rule)
    return Section(
        f"Segments: {wording.arm(name)}",
        "Half of the rows chose these segments, and the other half measured them.",
        relabelled(draw, wording.scale, x=header) if len(leaves) > 1 else None,
        [["Segment", "Rows measured", header], *rows],
    )


def _score_segments(found: Segments, name: str, wording: Wording) -> Section:
    errors = [row["effect"].high - row["effect"].low for row in found.table if row["effect"]]
    places = places_for(abs(wording.scale) * min(errors, default=0))
    rows = [
        [
            wording.rule(row["rule"]),
            percent(row["share"], 0),
            signed(wording.scale * row["predicted"], places),
            wording.cell(row["effect"]) if row["effect"] else "not measurable",
        ]
        for row in found.table
    ]
    text = (
        "These rules sum up the model's scores. The same rows chose and measured them, so the "
        "intervals are widened to hold for every rule that was searched, and the extreme "
        "estimates may be a little too extreme."
    )
    header = ["Segment", "Share", *map(wording.headed, ("Predicted", "Measured"))]
    return Section(f"Segments: {wording.arm(name)}", text, table=[header, *rows])
