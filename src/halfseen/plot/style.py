"""The colours, axes and marks that all plots share."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle
from math import ceil, floor, log10
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import Formatter, FuncFormatter, MaxNLocator
from matplotlib.transforms import ScaledTranslation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

    from halfseen.inference import Estimate

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^"
_LONGEST_NAME, _ENDING = 40, 12
# A name is wrapped to lines of this many letters, and only cut if it would need more than four.
_LINE_LETTERS, _LONGEST_WRAPPED = 26, 100
_LEGEND_LETTERS = 66
_LINE_INCHES = 0.19
# An interval this many times as wide as the usual ones says next to nothing.
_TOO_WIDE = 4
GREY = "#666666"
GUIDE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
ELASTIC = "halfseen"
"""The ``gid`` of a figure that may grow to fit its labels. A user's own keeps its size."""


def labelled_axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained", gid=ELASTIC)[1]
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.spines[["top", "right"]].set_visible(False)
    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "linear":
            axis.set_major_formatter(plain_numbers())
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(_SpacedTicks(steps=[1, 2, 5, 10], min_n_ticks=1))
    return ax


class _SpacedTicks(MaxNLocator):
    """As many ticks as there is room for, given how long their labels are."""

    def __call__(self) -> Sequence[float]:
        axis: Any = self.axis
        (low, high), room = sorted(axis.get_view_interval()), 3 * axis.get_tick_space()  # in ems
        for n_gaps in range(7, 0, -1):
            self.set_params(nbins=n_gaps)
            ticks = super().__call__()
            letters = max(map(len, axis.get_major_formatter().format_ticks(ticks)))
            if len(ticks) < 2 or room * (ticks[1] - ticks[0]) > (0.6 * letters + 1) * (high - low):
                break
        return ticks


def plain_numbers(factor: float = 1, unit: str = "") -> Formatter:
    """No offset and no exponent."""

    def written(value: float, _: Any) -> str:
        places = 9 - floor(log10(abs(factor * value))) if abs(value) > 1e-15 else 1
        text = f"{factor * value:z,.{max(places, 1)}f}".rstrip("0").rstrip(".")
        return text.replace("-", "\N{MINUS SIGN}") + unit

    return FuncFormatter(written)


def in_units(axis: Axis, factor: float, label: str) -> None:
    """Show the values times the factor. A negative one turns the axis round."""
    axis.set_major_formatter(plain_numbers(factor))
    axis.set_label_text(literal(wrapped(label, 34 if axis is axis.axes.yaxis else 44)))
    if factor < 0:
        axis.set_inverted(True)


def by_arm(result: Any) -> Iterator[tuple[str | None, Any, str]]:
    named = result if isinstance(result, dict) else {None: result}
    for (name, each), colour in zip(named.items(), cycle(COLOURS)):
        yield None if name is None else literal(name), each, colour


def dodge(place: int, count: int, width: float = 0.5) -> float:
    """How far this one of several series moves aside, so that they share ``width`` of a slot."""
    return width * (place - (count - 1) / 2) / count


def points(
    ax: Axes,
    places: Any,
    estimates: Sequence[Estimate],
    colour: str,
    label: str | None,
    sideways: bool = False,
    series: int = 0,
) -> None:
    """``series`` counts the sets of points, which change shape when the colours run out."""
    values, low, high = np.array([(e.estimate, e.low, e.high) for e in estimates]).T
    shape = _MARKERS[series // len(COLOURS) % len(_MARKERS)]
    style: dict[str, Any] = {"fmt": shape, "color": colour, "markersize": 5, "label": label}
    if sideways:
        ax.errorbar(values, places, xerr=[values - low, high - values], **style)
    else:
        ax.errorbar(places, values, yerr=[values - low, high - values], **style)


def useful_range(estimates: Sequence[Estimate], *included: float) -> tuple[float, float]:
    """Limits for an axis, past which the intervals that say next to nothing run off."""
    low, high = np.array([(each.low, each.high) for each in estimates]).T
    widths = high - low
    usual = np.quantile(widths[widths > 0], 0.25, method="lower") if (widths > 0).any() else 0
    is_useful = np.isfinite(widths) & (widths <= _TOO_WIDE * usual)
    ends = np.array([*low[is_useful], *high[is_useful], *map(float, estimates), *included])
    ends = ends[np.isfinite(ends)]
    margin = 0.06 * (np.ptp(ends) or 1)
    return ends.min() - margin, ends.max() + margin


def name_lines(ax: Axes, names: Sequence[Any], is_ready: bool = False, least: float = 1) -> Axes:
    """A line of the plot for each name, at least ``least`` lines of text high."""
    labels = list(names) if is_ready else list(map(wrapped, shortened(names, _LONGEST_WRAPPED)))
    ax.set_yticks(range(len(labels)), list(map(literal, labels)), fontsize="small")
    ax.set_ylim(len(labels) - 0.5, -0.5)
    tallest = max([least + 0.6, *(1.3 + label.count("\n") for label in labels)])
    set_height(ax, 0.9 + max(len(labels), 3) * tallest * _LINE_INCHES * 0.9)
    return ax


def set_height(ax: Axes, inches: float) -> None:
    figure: Any = ax.figure
    if figure.get_gid() == ELASTIC:
        figure.set_figheight(inches)


def with_legend(ax: Axes) -> Axes:
    """The legend goes under the plot, where it covers nothing."""
    handles, labels = ax.get_legend_handles_labels()
    if not handles:
        return ax
    labels = [wrapped(label, _LEGEND_LETTERS - 12) for label in labels]
    n_columns = max(n for n in range(1, min(len(labels), 4) + 1) if n == 1 or _fits(labels, n))
    figure: Any = ax.figure
    drop = (3.2 + 1.2 * ax.get_xlabel().count("\n")) * ax.xaxis.label.get_fontsize() / 72  # type: ignore[operator]
    ax.legend(
        handles,
        labels,
        loc="upper right",
        bbox_to_anchor=(1, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -drop, figure.dpi_scale_trans),
        ncols=n_columns,
        frameon=False,
        fontsize="small",
        borderaxespad=0,
        columnspacing=1.2,
    )
    n_lines = ceil(sum(1 + label.count("\n") for label in labels) / n_columns)
    if figure.get_gid() == ELASTIC:
        set_height(ax, figure.get_figheight() + n_lines * 1.1 * _LINE_INCHES)
    return ax


def _fits(labels: list[str], n_columns: int) -> bool:
    """A legend fills column by column, and each key takes the room of five letters."""
    columns = np.array_split(list(map(len, labels)), n_columns)
    return sum(5 + column.max() for column in columns) <= _LEGEND_LETTERS


def wrapped(text: Any, width: int = _LINE_LETTERS) -> str:
    """Lines end after a space or an underscore, and within a word only if it is longer."""
    lines = [""]
    for word in re.findall(rf"[^\s_]{{1,{width}}}[\s_]*|[\s_]+", str(text)):
        if lines[-1] and len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return "\n".join(line.rstrip() for line in lines)


def shortened(names: Sequence[Any], longest: int = _LONGEST_NAME) -> list[str]:
    """A long name would squeeze the plot to nothing, but two names must never read alike."""
    short = {text: _without_middle(text, longest) for text in map(str, names)}
    counts = Counter(short.values())
    return [short[text] if counts[short[text]] == 1 else text for text in map(str, names)]


def _without_middle(text: str, longest: int) -> str:
    """Cut between words where there are any, since part of a word can be another word."""
    if len(text) <= longest:
        return text
    stop, start = longest - _ENDING - 1, len(text) - _ENDING
    gaps = [found.start() for found in re.finditer(r"[\W_]", text)]
    stop = max((gap for gap in gaps if stop // 2 <= gap <= stop), default=stop)
    # The ending grows back to the start of its first word, unless that is very long.
    start = max((gap + 1 for gap in gaps if start - _ENDING <= gap < start), default=start)
    return text if start <= stop + 1 else f"{text[:stop]}…{text[start:]}"


def literal(name: Any) -> str:
    """Users' text, safe from Matplotlib's mathematics and its rule for hiding labels."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
