"""The colours, axes and marks that all plots share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import FuncFormatter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from halfseen.inference import Estimate

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_LONGEST_NAME = 40
GUIDE: dict[str, Any] = {"color": "#666666", "linestyle": "--", "linewidth": 1}


def labelled_axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def by_arm(result: Any) -> Iterator[tuple[str | None, Any, str]]:
    named = result if isinstance(result, dict) else {None: result}
    for (name, each), colour in zip(named.items(), cycle(COLOURS)):
        yield None if name is None else literal(name), each, colour


def points(
    ax: Axes,
    places: Any,
    estimates: Sequence[Estimate],
    colour: str,
    label: str | None,
    sideways: bool = False,
) -> None:
    values, low, high = np.array([(e.estimate, e.low, e.high) for e in estimates]).T
    style: dict[str, Any] = {"fmt": "o", "color": colour, "markersize": 5, "label": label}
    if sideways:
        ax.errorbar(values, places, xerr=[values - low, high - values], **style)
    else:
        ax.errorbar(places, values, yerr=[values - low, high - values], **style)


def name_lines(ax: Axes, names: Sequence[str], may_shorten: bool = True) -> Axes:
    ax.set_yticks(
        range(len(names)), [literal(_shortened(name) if may_shorten else name) for name in names]
    )
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def group_thousands(ax: Axes) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    if max(map(abs, ax.get_xlim())) >= 100_000:  # such labels would run into each other
        ax.locator_params(axis="x", nbins=4)


def with_legend(ax: Axes, place: Any = "best") -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=place, edgecolor="none", fontsize="small")
    return ax


def _shortened(name: Any) -> str:
    """A long name would squeeze the plot to nothing."""
    text = str(name)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 13]}…{text[-12:]}"


def literal(name: Any) -> str:
    """Users' text, safe from Matplotlib's mathematics and its rule for hiding labels."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
