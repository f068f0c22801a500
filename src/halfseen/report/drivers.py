"""The sections that explain an uplift model, for the arms whose effect is shown to vary."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from halfseen import plot
from halfseen._base.results import ResultTable
from halfseen.report import Section
from halfseen.report.wording import count, percent, signed, with_interval
from halfseen.uplift import UpliftTree

if TYPE_CHECKING:
    from halfseen.analysis.drivers import Drivers


def driver_sections(drivers: Drivers) -> list[Section]:
    if not drivers.segments:
        text = "None are shown: with no evidence that the effect varies, they would describe noise."
        return [Section("Segments and drivers", text)]
    sections = [
        _predicted_segments(found, name)
        if isinstance(found, ResultTable)
        else _measured_segments(*found, name)
        for name, found in drivers.segments.items()
    ]
    if drivers.importance:
        text = "How far each feature moves the predicted effect, on average. "
        text += "These drive who responds, not who does well anyway."
        sections.append(
            Section("Drivers of the effect", text, partial(plot.importance, drivers.importance))
        )
    text = "The observed effects come from the data alone, so they check the model."
    return sections + [
        Section(f"Effect by {feature}", text, partial(plot.effect_by_feature, curves))
        for feature, curves in drivers.curves.items()
    ]


def model_sections(blend: list[str]) -> list[Section]:
    text = "A blend of models, weighed on rows that they had not seen."
    return [Section("The model", text, items=blend)] if blend else []


def _measured_segments(tree: UpliftTree, place: int, name: str) -> Section:
    arm = tree.arms_.tolist()[place]
    leaves = [row for row in tree.rules() if row["arm"] == arm]
    rows = [
        [row["rule"], count(row["rows"]), with_interval(row["effect"], signed)] for row in leaves
    ]
    return Section(
        f"Segments: {name}",
        "Half of the rows chose these segments, and the other half measured them.",
        partial(plot.uplift_tree, tree, arm=arm) if len(leaves) > 1 else None,
        [["Segment", "Rows measured", "Effect"], *rows],
        height=0.9 + 0.55 * len(leaves),
    )


def _predicted_segments(table: ResultTable, name: str) -> Section:
    rows = [[row["rule"], percent(row["share"]), signed(row["predicted"])] for row in table]
    text = "No split is clear enough to be measured on its own, so these sum up the model's scores."
    return Section(
        f"Segments: {name}", text, table=[["Segment", "Share of rows", "Predicted effect"], *rows]
    )
