"""A plot for each curve and table. Each takes a result and optional axes, and returns the axes.

Results by arm may be passed as the dict in which they come.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import cycle
from textwrap import shorten
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import FuncFormatter, PercentFormatter

from halfseen.errors import InputError, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from halfseen.effects import Balance
    from halfseen.inference import Estimate
    from halfseen.metrics import PUCurve
    from halfseen.policy import ProfitCurve
    from halfseen.pu import HiddenPositives
    from halfseen.results import ResultTable
    from halfseen.survival import SurvivalCurve
    from halfseen.uplift import UpliftTree

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_GUIDE: dict[str, Any] = {"color": "#666666", "linestyle": "--", "linewidth": 1}
_MOST_BALANCE_ROWS = 20
_MOST_STEPS = 1000


def uplift_curve(curve: Any, ax: Axes | None = None) -> Axes:
    """The gain by share treated, against random targeting, from ``metrics.uplift_curve``."""
    ax = _axes(ax, "Share treated, best-ranked first", "Gain per person")
    for name, each, colour in _by_arm(curve):
        shade: dict[str, Any] = {"color": colour, "linewidth": 0}
        ax.plot(each.fraction, each.gain, color=colour, label=name or "By score")
        ax.fill_between(each.fraction, each.low, each.high, alpha=0.2, **shade)
        ax.fill_between(each.fraction, each.band_low, each.band_high, alpha=0.1, **shade)
        ax.plot(each.fraction, each.random, color=colour, linestyle="--", linewidth=1)
    ax.plot([], [], **_GUIDE, label="At random")
    ax.fill_between([], [], color="#666666", alpha=0.3, linewidth=0, label="Interval at one share")
    ax.fill_between(
        [], [], color="#666666", alpha=0.1, linewidth=0, label="Band for the whole curve"
    )
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return _with_legend(ax)


def uplift_table(table: Any, ax: Axes | None = None) -> Axes:
    """The observed effect in each bin, from ``metrics.uplift_table``."""
    ax, series = _axes(ax, "Bin, best-ranked first", "Observed effect"), list(_by_arm(table))
    for place, (name, each, colour) in enumerate(series):
        shift = 0.5 * (place - (len(series) - 1) / 2) / len(series)
        _points(ax, np.add(each["bin"], shift), each["observed"], colour, name)
        ax.set_xticks(each["bin"][:: 1 + len(each) // 21])
    ax.axhline(0, **_GUIDE)
    return _with_legend(ax)


def calibration(result: Any, ax: Axes | None = None) -> Axes:
    """Observed against predicted, from ``metrics.uplift_calibration`` or ``pu_calibration``."""
    ax = _axes(ax, "Predicted", "Observed")
    for name, each, colour in _by_arm(result):
        table = getattr(each, "table", each)
        _points(ax, table["predicted"], table["observed"], colour, name)
    ends = ax.get_xlim()
    ax.plot(ends, ends, **_GUIDE, label="Perfect calibration")
    return _with_legend(ax, "lower right")


def profit_curve(curve: ProfitCurve, ax: Axes | None = None) -> Axes:
    """The net gain by budget, from the ``curve`` of ``policy.target``."""
    ax = _axes(ax, "Money spent" if curve.is_money else "Number treated", "Total gain after costs")
    ax.plot(curve.budget, curve.predicted, color=COLOURS[1], linestyle=":", label="Predicted")
    if curve.gain is not None and curve.low is not None and curve.high is not None:
        ax.plot(curve.budget, curve.gain, color=COLOURS[0], label="Measured, with its interval")
        ax.fill_between(
            curve.budget, curve.low, curve.high, color=COLOURS[0], alpha=0.2, linewidth=0
        )
    ax.axvline(curve.best_budget, **_GUIDE, label="Best budget")
    _group_thousands(ax)
    return _with_legend(ax)


def subgroup_effects(table: ResultTable, ax: Axes | None = None) -> Axes:
    """A forest plot, from ``effects.subgroup_effects``."""
    ax, arms = _axes(ax, "Effect", ""), list(dict.fromkeys(table["arm"]))
    names = [f"{row['column']}: {row['subgroup']}" for row in table]
    lines = list(dict.fromkeys(names))
    for place, (arm, colour) in enumerate(zip(arms, cycle(COLOURS))):
        own = [i for i, row in enumerate(table) if row["arm"] == arm]
        shift = 0.5 * (place - (len(arms) - 1) / 2) / len(arms)
        heights = [lines.index(names[i]) + shift for i in own]
        label = _literal(arm) if len(arms) > 1 else None
        _points(ax, heights, [table[i]["effect"] for i in own], colour, label, sideways=True)
    ax.axvline(0, **_GUIDE)
    return _with_legend(_name_lines(ax, lines))


def uplift_tree(model: UpliftTree, ax: Axes | None = None, arm: Any = None) -> Axes:
    """A fitted ``UpliftTree``: its branches on the left, and each node's effect beside them."""
    arms = model.arms_.tolist()
    if (arm is None and len(arms) > 1) or arm not in (None, *arms):
        raise InputError("Which arm's tree?", f"Give arm= as one of {listed(arms)}.")
    nodes = list(model.trees_[0 if arm is None else arms.index(arm)].walk())
    ax, labels = _axes(ax, "Effect, with its interval", ""), []
    for line, (path, node) in enumerate(nodes):
        later = [len(other) for other, _ in nodes[line + 1 :]]
        # A branch goes on down if another node hangs from it before anything higher does.
        goes_on = [
            next((d for d in later if d <= depth), 0) == depth for depth in range(1, len(path) + 1)
        ]
        stem = "".join("│ " if on else "  " for on in goes_on[:-1])
        stem += ("├ " if goes_on[-1] else "└ ") if path else ""
        labels.append(f"{stem}{shorten(node.condition, 34, placeholder=' …')} ({node.rows:,})")
        _points(ax, [line], [node.effect], "#999999" if node.children else COLOURS[0], None, True)
    ax.axvline(0, **_GUIDE)
    width = max(map(len, labels))
    _name_lines(ax, [label.ljust(width).replace(" ", "\u00a0") for label in labels])
    ax.tick_params(axis="y", length=0, labelsize="small", labelfontfamily="monospace")
    return ax


def balance(result: Balance, ax: Axes | None = None) -> Axes:
    """The largest gaps between arms, before and after weighting, from ``effects.balance``."""
    ax, rows = _axes(ax, "Difference from control, in standard deviations", ""), result.table.rows
    rows, is_several = rows[:_MOST_BALANCE_ROWS], len(result.overlap) > 2
    heights = np.arange(len(rows))
    ax.plot([row["observed"] for row in rows], heights, "o", color=COLOURS[1], label="Observed")
    if any(abs(row["observed"] - row["weighted"]) > 1e-9 for row in rows):
        ax.plot([row["weighted"] for row in rows], heights, "D", color=COLOURS[0], label="Weighted")
    ax.axvspan(-0.1, 0.1, color="#666666", alpha=0.12, linewidth=0, label="Balanced")
    names = [row["feature"] + (f" ({row['arm']})" if is_several else "") for row in rows]
    return _with_legend(_name_lines(ax, names))


def overlap(result: Balance, ax: Axes | None = None) -> Axes:
    """How the chance of being treated is spread in each arm, from ``effects.balance``."""
    ax = _axes(ax, "Chance of being in a treated arm", "Share of the arm")
    for code, (entry, colour) in enumerate(zip(result.overlap, cycle(COLOURS))):
        chances = 1 - result.propensity[result.arm == code, 0]
        counts, edges = np.histogram(chances, 40, (0, 1))
        ax.stairs(
            counts / len(chances), edges, color=colour, linewidth=1.5, label=_literal(entry.arm)
        )
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return _with_legend(ax)


def roc_curve(curve: PUCurve, ax: Axes | None = None) -> Axes:
    """Recall against the false positive rate, from ``metrics.pu_curve``."""
    ax = _axes(ax, "False positive rate", "Recall")
    ax.plot(np.append(0, curve.false_positive_rate), np.append(0, curve.recall), color=COLOURS[0])
    ax.plot([0, 1], [0, 1], **_GUIDE, label="At random")
    return _with_legend(ax)


def precision_recall_curve(curve: PUCurve, ax: Axes | None = None) -> Axes:
    """Precision against recall, from ``metrics.pu_curve``."""
    ax = _axes(ax, "Recall", "Precision")
    found = curve.recall > 0
    ax.plot(curve.recall[found], curve.precision[found], color=COLOURS[0])
    ax.axhline(curve.precision[-1], **_GUIDE, label="At random")
    ax.set_ylim(0, 1.03)
    return _with_legend(ax)


def hidden_positives(result: HiddenPositives, ax: Axes | None = None) -> Axes:
    """Positives found by checking the top of the list, from ``pu.hidden_positives``."""
    ax = _axes(ax, "Unlabelled rows checked, likeliest first", "Hidden positives found")
    count = len(result.rows)
    sizes = np.unique(np.linspace(1, count, 200).astype(int))
    ax.plot(sizes, result.expected[sizes - 1], color=COLOURS[0], label="Expected by the model")
    checks = np.unique(np.linspace(1, count, 11).astype(int)[1:])
    found = [result.found(int(size)) for size in checks]
    _points(ax, checks, found, COLOURS[1], "Implied by the labelled rows")
    ax.plot([0, count], [0, result.expected[-1]], **_GUIDE, label="At random")
    _group_thousands(ax)
    return _with_legend(ax, "lower right")


def prior_sensitivity(table: ResultTable, ax: Axes | None = None) -> Axes:
    """The share of positives under each assumption, from ``pu.prior_sensitivity``."""
    ax = _axes(ax, "Share of positives", "")
    _points(ax, np.arange(len(table)), table["prior"], COLOURS[0], None, sideways=True)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return _name_lines(ax, table["assumption"])


def survival_curves(curves: dict[Any, SurvivalCurve], ax: Axes | None = None) -> Axes:
    """Each arm's share with no event yet, from ``survival.survival_curves``."""
    ax = _axes(ax, "Time", "Share with no event yet")
    for name, each, colour in _by_arm(curves):
        shown = np.unique(np.linspace(0, len(each.time) - 1, _MOST_STEPS).astype(int))
        ax.step(each.time[shown], each.survival[shown], where="post", color=colour, label=name)
    ax.set_ylim(0, 1.03)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return _with_legend(ax, "lower left")


def recording_sensitivity(result: Any, ax: Axes | None = None) -> Axes:
    """The effect by ratio of recording rates, from ``underreported.recording_sensitivity``."""
    ax = _axes(ax, "Recording rate, treated over control", "Effect on the true outcome")
    for name, each, colour in _by_arm(result):
        table = each.table.columns()
        ratio, ends = table["ratio"], (table["effect_low"], table["effect_high"])
        ax.plot(ratio, table["effect"], color=colour, label=name or "Effect, with its interval")
        ax.fill_between(ratio, *ends, color=colour, alpha=0.2, linewidth=0)
        if ratio[0] <= each.flips_at <= ratio[-1]:
            ax.plot(each.flips_at, 0, "o", color=colour, label=f"Flips at {each.flips_at:.3g}")
    ax.axhline(0, color="#666666", linewidth=1)
    ax.axvline(1, **_GUIDE, label="Equal recording")
    return _with_legend(ax, "upper right")


def _axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _by_arm(result: Any) -> Iterator[tuple[str | None, Any, str]]:
    named = result if isinstance(result, dict) else {None: result}
    for (name, each), colour in zip(named.items(), cycle(COLOURS)):
        yield None if name is None else _literal(name), each, colour


def _points(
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


def _name_lines(ax: Axes, names: Sequence[str]) -> Axes:
    ax.set_yticks(range(len(names)), [_literal(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def _group_thousands(ax: Axes) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))


def _with_legend(ax: Axes, place: Any = "best") -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=place, edgecolor="none", fontsize="small")
    return ax


def _literal(name: Any) -> str:
    """Users' text, safe from Matplotlib's mathematics and its rule for hiding labels."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
