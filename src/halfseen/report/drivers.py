"""The sections that explain an uplift model, for the arms whose effect is shown to vary."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from halfseen import plot
from halfseen.explain.curves import curve_of, trial_evidence
from halfseen.explain.segments import segments_of
from halfseen.explain.shapley import OTHERS, importance_of
from halfseen.explain.subject import subjects
from halfseen.report import Section
from halfseen.report.uplift import UpliftEvidence
from halfseen.report.wording import count, percent, signed, with_interval
from halfseen.results import ResultTable
from halfseen.trial.study import Study
from halfseen.uplift import AutoUplift, Segment, UpliftTree

_MOST_CURVES = 3
_LEAST_SHARE = 0.15


def driver_sections(
    model: Any, study: Study, evidence: UpliftEvidence, scores: Any
) -> list[Section]:
    """``scores`` are the out-of-sample effects, (n, treated arms)."""
    design, encoder = study.design, study.encoder
    assert design is not None and encoder is not None
    arms = enumerate(
        zip(evidence.arms.items(), subjects(model, None).values(), strict=True), start=1
    )
    varying = {name: (code, predict) for code, ((name, arm), predict) in arms if arm.verdict.varies}
    shown = list(evidence.arms) if isinstance(model, UpliftTree) else list(varying)
    if not shown:
        text = "None are shown: with no evidence that the effect varies, they would describe noise."
        return [Section("Segments and drivers", text)]
    tree = model
    if not isinstance(model, UpliftTree):
        tree = UpliftTree(2, random_state=model.random_state)._fit_study(study)
    sections = []
    for name in shown:
        place = list(evidence.arms).index(name)
        if tree is model or _leaves_differ(tree.trees_[place]):
            sections.append(_measured_segments(tree, place, name))
        else:
            sections.append(
                _predicted_segments(segments_of(scores[:, place], design, encoder), name)
            )
    if not varying:
        return sections
    names = encoder.schema.names
    tables = {name: importance_of(predict, design, names) for name, (_, predict) in varying.items()}
    text = "How far each feature moves the predicted effect, on average. "
    text += "These drive who responds, not who does well anyway."
    sections.append(Section("Drivers of the effect", text, partial(plot.importance, tables)))
    seen = {
        name: trial_evidence(study, code, scores[:, code - 1])
        for name, (code, _) in varying.items()
    }
    for feature in leading_features(list(tables.values())):
        curves = {
            name: curve_of(each, design, encoder, names.index(feature))
            for name, each in seen.items()
        }
        text = "The observed effects come from the data alone, so they check the model."
        sections.append(
            Section(f"Effect by {feature}", text, partial(plot.effect_by_feature, curves))
        )
    return sections


def leading_features(tables: list[ResultTable], most: int = _MOST_CURVES) -> list[str]:
    rows = sorted((row for table in tables for row in table), key=lambda row: -row["share"])
    clear = [
        row["feature"] for row in rows if row["share"] >= _LEAST_SHARE and row["feature"] != OTHERS
    ]
    return list(dict.fromkeys(clear))[:most]


def model_sections(model: Any) -> list[Section]:
    if not isinstance(model, AutoUplift):
        return []
    return [
        Section(
            "The model",
            "A blend of models, weighed on rows that they had not seen.",
            items=model.describe().splitlines(),
        )
    ]


def _leaves_differ(root: Segment) -> bool:
    effects = [node.effect for _, node in root.walk() if not node.children]
    low, high = (end(effects, key=float) for end in (min, max))
    return high.estimate - low.estimate > 2 * math.hypot(low.std_error, high.std_error)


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
