"""The sections on how alike the arms are."""

from __future__ import annotations

from functools import partial

from halfseen import plot
from halfseen.effects.diagnostics import balance_of
from halfseen.report import Section
from halfseen.trial.study import Study


def design_sections(study: Study) -> list[Section]:
    found, is_weighted = balance_of(study), study.trial.propensity is not None
    if not len(found.table):
        return []
    largest = max(abs(gap) for gap in found.table["weighted"])
    by_chance = 2 * sum(1 / entry.n_effective for entry in found.overlap[:2]) ** 0.5
    text = (
        f"The largest gap between an arm and the control{', once weighted,' * is_weighted} is "
        f"{largest:.2g} standard deviations. With arms of this size, chance alone puts one "
        f"feature in twenty beyond {by_chance:.2g}."
    )
    sections = [
        Section(
            "Balance",
            text,
            partial(plot.balance, found),
            height=1.5 + 0.22 * min(len(found.table), 12),
        )
    ]
    if any(entry.highest > entry.lowest for entry in found.overlap):
        text = "Effects can be measured only where both arms have rows with like chances."
        sections.append(Section("Overlap", text, partial(plot.overlap, found)))
    return sections
