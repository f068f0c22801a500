"""The forest plot of a trial's subgroups."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import FixedLocator, NullLocator

from halfseen._base.docstrings import documented
from halfseen._base.parameters import COMMON
from halfseen.plot.numerals import amount, chance, count, signed, with_interval
from halfseen.plot.style import (
    COLOURS,
    GREY,
    GUIDE,
    labelled_axes,
    literal,
    name_lines,
    plain_numbers,
    points,
    useful_range,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from halfseen._base.results import ResultTable

_QUANTITIES = {"difference": "Effect", "ratio": "Ratio", "odds": "Odds ratio"}
_LETTERS = 24
# The share of a line's height that lines of one subgroup give up, which small text can spare.
_CLOSING = 0.3


@documented(COMMON)
def subgroup_effects(table: ResultTable, ax: Axes | None = None, *, scale: float = 1.0) -> Axes:
    """A forest plot of the effect in each subgroup.

    Each subgroup has its counts, treated first, and its estimate. Each column has its test of
    interaction, and each arm a dashed line at its overall effect.

    Parameters
    ----------
    table
        From :func:`halfseen.effects.subgroup_effects`.
    scale
        What differences are multiplied by, such as 100 for percentage points. Ratios get a
        logarithmic axis.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, effects, plot
    >>> trial = datasets.make_uplift(2000, 3)
    >>> high = {"high": trial.X[:, 0] > 0}
    >>> table = effects.subgroup_effects(trial.y, trial.treatment, high, scale="ratio")
    >>> plot.subgroup_effects(table).get_xscale()
    'log'
    """
    kind = getattr(table[0]["effect"], "scale", "difference")
    is_ratio, arms = kind != "difference", list(dict.fromkeys(table["arm"]))
    ax = labelled_axes(ax, _QUANTITIES[kind], "")
    left, right, headings, shown = list[str](), list[str](), list[int](), []

    blocks: list[tuple[int, int]] = []

    def add(name: str, figures: str = "", is_heading: bool = False) -> int:
        """One line of the plot for each line of text, so that long names cost only their own."""
        lines = wrapped(name, _LETTERS).split("\n")
        headings.extend(range(len(left), len(left) + len(lines) * is_heading))
        left.extend(lines)
        right.extend([figures, *[""] * (len(lines) - 1)])
        return len(left) - len(lines)

    def measured(name: str, effect: Any) -> tuple[int, Any]:
        shown.append(effect := effect if is_ratio else effect.times(scale))
        return add(name, with_interval(effect, amount if is_ratio else signed)), effect

    for place, arm in enumerate(arms):
        own, colour = [row for row in table if row["arm"] == arm], COLOURS[place % len(COLOURS)]
        first, marks = add(str(arm), is_heading=True) if len(arms) > 1 else 0, []
        for column, rows in groupby(own, lambda row: row["column"]):
            for index, row in enumerate(rows):
                if index == 0:
                    add(str(column), _test(row["interaction_p_value"]), is_heading=True)
                line, effect = measured(str(row["subgroup"]), row["effect"])
                blocks.append((line, len(left)))
                marks.append(((line + len(left)) / 2, effect))
                left.append(f"{_counts(row, 'treated')} vs {_counts(row, 'control')}")
                right.append("")
        points(ax, [line for line, _ in marks], [e for _, e in marks], colour, None, True)
        if (overall := own[0].get("overall")) is not None:
            line, overall = measured("Overall", overall)
            headings.append(line)
            points(ax, [line], [overall], "black", None, sideways=True)
            ax.vlines(overall.estimate, first - 0.5, line, **GUIDE)
    ax.axvline(int(is_ratio), color=GREY, linewidth=1)
    name_lines(ax, left, is_ready=True, least=0.6)
    # A subgroup's name and counts close up round its estimate, clear of the next one's.
    places, figures = np.arange(float(len(left))), np.arange(float(len(left)))
    for first, last in blocks:
        own_lines, figures[first] = slice(first, last + 1), (first + last) / 2
        places[own_lines] += _CLOSING * (figures[first] - places[own_lines])
    beside = ax.secondary_yaxis("right")
    beside.set_yticks(figures, list(map(literal, right)), fontsize="small")
    for each in (ax, beside):
        each.tick_params(axis="y", length=0)
        each.spines[["left", "right"]].set_visible(False)
    ax.set_yticks(places, list(map(literal, left)))
    labels = ax.get_yticklabels()
    for _, line in blocks:
        labels[line].set_color(GREY)
    for line in headings:
        labels[line].set_fontweight("bold")
    if is_ratio:
        _ratios_along(ax, shown)
    else:
        ax.set_xlim(useful_range(shown, 0))
    return ax


def _ratios_along(ax: Axes, shown: list[Any]) -> None:
    ends = np.clip([1, *(end for each in shown for end in (each.low, each.high))], 0.02, 50)
    low, high = np.nanmin(ends) / 1.1, np.nanmax(ends) * 1.1
    step = next((each for each in (1.1, 1.25, 2, 4) if high / low < each**4), 10)
    ax.set(xscale="log", xlim=(low, high))
    ax.xaxis.set_major_locator(FixedLocator([float(f"{step**k:.3g}") for k in range(-4, 5)]))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(plain_numbers())


def _counts(row: dict[str, Any], side: str) -> str:
    events, seen = row[f"{side}_events"], count(row[f"{side}_seen"])
    return seen if events is None else f"{count(events)}/{seen}"


def _test(p_value: float | None) -> str:
    return "" if p_value is None else f"interaction p {'= ' * (p_value >= 0.001)}{chance(p_value)}"
