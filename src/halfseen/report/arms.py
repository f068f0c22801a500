"""The table and the picture of a trial's arms."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from halfseen.inference import Estimate
from halfseen.plot.numerals import places_for
from halfseen.plot.style import (
    COLOURS,
    labelled_axes,
    literal,
    name_lines,
    plain_numbers,
    points,
    useful_range,
    with_legend,
    wrapped,
)
from halfseen.report import Section
from halfseen.report.wording import (
    Wording,
    amount,
    capitalised,
    count,
    percent,
    signed,
    with_interval,
)

if TYPE_CHECKING:
    from halfseen.analysis.arm_table import ArmRow, ArmTable

_CONTROL = "#888888"
_FEW_ARMS = 4  # more are sorted by their effect, and named in small type


def arm_table(found: ArmTable, wording: Wording, among: str) -> Section:
    """``among`` says whose effect it is, where that is not everyone's."""
    arms = _in_order(found, wording)
    rows = arms.values()
    level = ("Risk" if wording.is_lower_better else "Rate") if wording.is_chance else "Mean"
    is_risk = level == "Risk"
    columns = {
        "Arm": list(map(wording.arm, arms)),
        "Rows" if found.groups else "People": [count(row.rows) for row in rows],
        "Groups": [count(n) if (n := found.groups.get(name)) else "" for name in arms],
        "Seen": [count(row.seen) * any(e.seen != e.rows for e in rows) for row in rows],
        "Events": [_events(row, wording) for row in rows],
        level: _levels([row.mean for row in rows], wording),
        wording.headed("Difference"): [
            wording.cell(row.difference) if row.difference else "control" for row in rows
        ],
        "Risk ratio" if is_risk else "Lift": [_relative(row, wording, is_risk) for row in rows],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    text = f"95% intervals are in brackets. Each arm is compared with {wording.control}{among}."
    if found.is_adjusted:
        text += f" The {level.lower()}s are adjusted, so they differ from the crude ones."
    name = capitalised(wording.outcome) if wording.is_chance else wording.outcome
    return Section(
        f"{name}: {'lower' if wording.is_lower_better else 'higher'} is better",
        text,
        table=[list(columns), *map(list, zip(*columns.values(), strict=True))],
    )


def number_needed(row: ArmRow) -> str:
    """Only where the interval is on one side of no effect, and so is a plain range."""
    if (needed := row.number_needed) is None or needed.passes_infinity:
        return ""
    low, high = sorted(map(abs, (needed.low, needed.high)))
    return (
        f" One more person {'benefits' if needed.low > 0 else 'is harmed'} for every "
        f"{count(abs(needed.estimate))} treated ({count(low)} to {count(high)})."
    )


def arm_picture(found: ArmTable, wording: Wording, shows_crude: bool) -> Section | None:
    if any(row.mean is None for row in found.arms.values()):
        return None
    text = "The lines are 95% intervals. They can overlap although two arms clearly differ."
    return Section("The arms", text, partial(_draw, found, wording, shows_crude))


def _draw(found: ArmTable, wording: Wording, shows_crude: bool, ax: Any) -> None:
    arms = _in_order(found, wording)
    rows, lines = list(arms.values()), range(len(arms))
    means = [wording.shown_level(row.mean) for row in rows if row.mean]
    label = capitalised(wording.outcome) if wording.is_chance else f"Average of {wording.outcome}"
    labelled_axes(ax, literal(wrapped(label, 40)), "")
    colours = [_CONTROL, *[COLOURS[0]] * (len(rows) - 1)]
    ax.barh(lines, list(map(float, means)), 0.62, color=colours, alpha=0.45)
    points(ax, lines, means, "black", "Adjusted" if shows_crude else None, sideways=True)
    crude = [1 - row.crude if wording.is_opposite else row.crude for row in rows] * shows_crude
    if crude:
        ax.plot(crude, lines, "x", color=COLOURS[1], markersize=8, mew=2, label="As observed")
    low, high = useful_range(means, 0, *crude)
    ax.set_xlim(low if min([each.low for each in means] + crude) < 0 else 0, high)
    ax.xaxis.set_major_formatter(plain_numbers(100, "%") if wording.is_chance else plain_numbers())
    names = list(map(wording.arm, arms))
    with_legend(name_lines(ax, names, least=max(1, 9 / max(len(rows), 3) - 0.6)))
    ax.tick_params(axis="y", labelsize="medium" if len(rows) <= _FEW_ARMS else "small")


def _in_order(found: ArmTable, wording: Wording) -> dict[str, ArmRow]:
    """The control first. Of many arms the best come next, since few fit on the first screen."""
    control, *others = found.arms.items()
    if len(others) > _FEW_ARMS:
        others.sort(key=lambda each: -wording.goal.sign * float(each[1].difference or 0))
    return dict([control, *others])


def _levels(means: list[Estimate | None], wording: Wording) -> list[str]:
    """All with the same decimals, so that they line up."""
    write = percent if wording.is_chance else amount
    widths = [abs(wording.scale) * (mean.high - mean.low) for mean in means if mean]
    places = places_for(max(widths, default=0))
    return [write(wording.shown_level(mean).estimate, places) if mean else "" for mean in means]


def _events(row: ArmRow, wording: Wording) -> str:
    if row.events is None:
        return ""
    return count(row.seen - row.events if wording.is_opposite else row.events)


def _relative(row: ArmRow, wording: Wording, is_risk: bool) -> str:
    ratio: Estimate | None = row.opposite_ratio if wording.is_opposite else row.ratio
    # A lift over a mean that may be close to nothing could be of any size.
    base = None if wording.is_chance else row.control_mean
    if ratio is None or (base is not None and base.low < base.estimate / 3):
        return ""
    if is_risk:
        return with_interval(ratio, lambda value: amount(value, 2 if value < 10 else 0))
    places = int(ratio.high - ratio.low < 0.1)
    return with_interval(ratio, lambda value: f"{signed(100 * (value - 1), places)}%")
