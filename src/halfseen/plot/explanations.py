"""The plots that explain a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from halfseen._base.docstrings import documented
from halfseen._base.parameters import COMMON
from halfseen.errors import InputError, listed
from halfseen.plot.numerals import with_interval
from halfseen.plot.style import (
    COLOURS,
    GREY,
    GUIDE,
    by_arm,
    dodge,
    labelled_axes,
    literal,
    name_lines,
    plain_numbers,
    points,
    useful_range,
    with_legend,
    wrapped,
)
from halfseen.typing import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from halfseen._base.results import ResultTable
    from halfseen.explain.curves import FeatureCurve
    from halfseen.uplift import UpliftTree

_MOST_BARS = 10
_LAST_MOMENT = datetime.max.replace(microsecond=0)  # as days, a later one rounds up to 10000

_PRIOR_RANGE: dict[str, Any] = {"color": "#DDDDDD", "zorder": 0, "label": "Over the prior's range"}


@documented(COMMON)
def uplift_tree(
    model: UpliftTree,
    ax: Axes | None = None,
    arm: Label | None = None,
    *,
    say: Callable[[str], str] = str,
) -> Axes:
    """Draw an uplift tree: its branches on the left, and each node's effect beside them.

    Parameters
    ----------
    model
        The fitted tree.
    arm
        The treated arm whose tree to draw, where there are several.
    say
        Rewords each condition.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, plot, uplift
    >>> trial = datasets.make_uplift(2000, 3, variation=2)
    >>> plot.uplift_tree(uplift.UpliftTree().fit(trial.X, trial.y, trial.treatment)).get_xlabel()
    'Effect, with its interval'
    """
    arms = model.arms_.tolist()
    if (arm is None and len(arms) > 1) or arm not in (None, *arms):
        raise InputError("Which arm's tree?", f"Give arm= as one of {listed(arms)}.")
    nodes = list(model.trees_[0 if arm is None else arms.index(arm)].walk())
    ax, labels = labelled_axes(ax, "Effect, with its interval", ""), []
    for line, (path, node) in enumerate(nodes):
        later = [len(other) for other, _ in nodes[line + 1 :]]
        # A branch goes on down if another node hangs from it before anything higher does.
        goes_on = [
            next((d for d in later if d <= depth), 0) == depth for depth in range(1, len(path) + 1)
        ]
        stem = "".join("│ " if on else "  " for on in goes_on[:-1])
        stem += ("├ " if goes_on[-1] else "└ ") if path else ""
        first, *more = wrapped(f"{say(node.condition)} ({node.rows:,})", 34 - len(stem)).split("\n")
        below = stem.replace("├", "│").replace("└", " ")
        labels.append([stem + first, *(below + each for each in more)])
        points(ax, [line], [node.effect], "#999999" if node.children else COLOURS[0], None, True)
    ax.axvline(0, **GUIDE)
    width = max(len(line) for label in labels for line in label)
    padded = ["\n".join(line.ljust(width) for line in label) for label in labels]
    name_lines(ax, [label.replace(" ", "\u00a0") for label in padded], is_ready=True)
    ax.tick_params(axis="y", length=0, labelsize="small", labelfontfamily="monospace")
    return ax


@documented(COMMON)
def importance(table: ResultTable | Mapping[Any, ResultTable], ax: Axes | None = None) -> Axes:
    """Plot the most important features.

    Parameters
    ----------
    table
        From :func:`halfseen.explain.importance`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, explain, plot, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit(trial.X, trial.y, trial.treatment)
    >>> plot.importance(explain.importance(model, trial.X)).get_xlabel()
    'Mean absolute contribution'
    """
    ax, series = labelled_axes(ax, "Mean absolute contribution", ""), list(by_arm(table))
    rows = sorted(
        (row for _, each, _ in series for row in each), key=lambda row: -row["importance"]
    )
    names = list(dict.fromkeys(row["feature"] for row in rows))[:_MOST_BARS]
    height = 0.7 / len(series)
    for place, (arm, each, colour) in enumerate(series):
        sizes = dict(zip(each["feature"], each["importance"], strict=True))
        lines = np.arange(len(names)) + height * (place - (len(series) - 1) / 2)
        ax.barh(lines, [sizes.get(name, 0) for name in names], height, color=colour, label=arm)
    return with_legend(name_lines(ax, names, least=0.4 * len(series)))


@documented(COMMON)
def effect_by_feature(
    curve: FeatureCurve | Mapping[Any, FeatureCurve],
    ax: Axes | None = None,
    *,
    scale: float = 1.0,
    say: Callable[[str], str] = str,
) -> Axes:
    """Plot the observed and the predicted effect along one feature.

    Parameters
    ----------
    curve
        From :func:`halfseen.explain.effect_by_feature`.
    scale
        What the figures are multiplied by, such as 100 for percentage points.
    say
        Rewords the feature's name and its levels, such as "site is north".

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, explain, plot, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit(trial.X, trial.y, trial.treatment)
    >>> curve = explain.effect_by_feature(model, trial.X, trial.y, trial.treatment, feature=0)
    >>> plot.effect_by_feature(curve, say=str.upper).get_xlabel()
    'X0'
    """
    series = list(by_arm(curve))
    first = series[0][1]
    ax = labelled_axes(ax, literal(wrapped(say(first.feature), 44)), literal(first.quantity))
    levels = list(dict.fromkeys(v for _, each, _ in series for v in each["value"][each.n_joined :]))
    for place, (arm, each, colour) in enumerate(series):
        table, joined, shift = each.columns(), each.n_joined, dodge(place, len(series))
        keys = ("value", "observed", "observed_low", "observed_high", "predicted")
        x, observed, low, high, predicted = (table[name][:joined] for name in keys)
        if _is_line(each):
            ax.plot(x, observed, color=colour, label=f"{arm}, observed" if arm else "Observed")
            ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
            ax.plot(x, predicted, ":", color=colour)
            if "lowest" in table:
                ends = table["lowest"][:joined], table["highest"][:joined]
                ax.fill_between(x, *ends, linewidth=0, **_PRIOR_RANGE)
            for apart in range(joined, len(each)):  # gaps and outliers lie off the axis
                value, gap = (each[apart][key] for key in ("value", "observed"))
                figures = with_interval(gap.times(scale))
                ax.plot([], [], " ", label=f"{arm or 'Where'} {value}: {figures}")
            continue
        shown = [
            *dict.fromkeys(v for _, other, _ in series for v in other["value"][: other.n_joined]),
            *levels,
        ]
        lines = np.add([shown.index(value) for value in table["value"]], shift)
        points(
            ax,
            lines,
            each["observed"],
            colour,
            f"{arm}, observed" if arm else "Observed",
            sideways=True,
        )
        ax.plot(table["predicted"], lines, "x", color="black")
        if "lowest" in table:
            ax.hlines(lines, table["lowest"], table["highest"], linewidth=10, **_PRIOR_RANGE)
        names = [f"{v:g}" if isinstance(v, float) else v for v in shown]
        name_lines(
            ax, [say(f"{first.feature} is {v}") for v in names], least=0.6 + 0.5 * len(series)
        )
        ax.set(xlabel=literal(first.quantity), ylabel="")
    is_line = _is_line(first)
    if is_line and not isinstance(first["value"][0], Real):
        _dates_along(ax)
    axis = ax.yaxis if is_line else ax.xaxis
    axis.set_major_formatter(plain_numbers(scale))
    if not is_line:
        others = (x for _, each, _ in series for x in each["predicted"])
        ax.set_xlim(
            useful_range([e for _, each, _ in series for e in each["observed"]], 0, *others)
        )
    axis.set_inverted(scale < 0)
    (ax.axhline if is_line else ax.axvline)(0, color=GREY, linewidth=1)
    ax.plot([], [], ":" if is_line else "x", color="black", label="Predicted")
    return with_legend(ax)


def _dates_along(ax: Axes) -> None:
    """Matplotlib raises an error where a margin passes the end of the calendar."""
    ax.set_xlim(tuple(np.clip(ax.get_xlim(), *date2num([datetime.min, _LAST_MOMENT]))))
    ticks = AutoDateLocator(maxticks=6)
    ax.xaxis.set_major_locator(ticks)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks))


def _is_line(curve: Any) -> bool:
    """Two knots are the ends of a fitted line, unless they are a flag's 0 and 1."""
    return curve.n_joined > 1 and curve["value"][: curve.n_joined] != [0, 1]
