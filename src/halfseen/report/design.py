"""The sections on how alike the arms are."""

from __future__ import annotations

from functools import partial

from halfseen import plot
from halfseen.effects.diagnostics import Balance
from halfseen.report import Section


def design_sections(found: Balance) -> list[Section]:
    is_weighted = any(entry.highest > entry.lowest for entry in found.overlap)
    if not len(found.table):
        return []
    largest = max(abs(gap) for gap in found.table["weighted"])
    by_chance = 2 * sum(1 / entry.n_effective for entry in found.overlap[:2]) ** 0.5
    text = (
        f"The largest gap between an arm and the control{', once weighted,' * is_weighted} is "
        f"{largest:.2g} standard deviations. With arms of this size, chance alone puts one "
        f"feature in twenty beyond {by_chance:.2g}."
    )
    if is_weighted:
        worst = max(found.table, key=lambda row: row["ks_weighted"])
        text += (
            f" Whole distributions differ most in {worst['feature']}: the arms' shares below some "
            f"value are {100 * worst['ks_weighted']:.2g} percentage points apart, and its spread "
            f"is {worst['spread_weighted']:.2f} times the control's."
        )
    sections = [
        Section(
            "Balance",
            text,
            partial(plot.balance, found),
            height=1.5 + 0.22 * min(len(found.table), 12),
        )
    ]
    if is_weighted:
        text = "Effects can be measured only where both arms have rows with like chances."
        sections.append(Section("Overlap", text, partial(plot.overlap, found)))
    return sections
