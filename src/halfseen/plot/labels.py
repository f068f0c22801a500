"""The plots of positive-unlabeled data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import PercentFormatter

from halfseen.plot.style import (
    COLOURS,
    GUIDE,
    group_thousands,
    labelled_axes,
    name_lines,
    points,
    with_legend,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from halfseen._base.results import ResultTable
    from halfseen.metrics import PUCurve
    from halfseen.pu import HiddenPositives


def roc_curve(curve: PUCurve, ax: Axes | None = None) -> Axes:
    """Recall against the false positive rate, from ``metrics.pu_curve``."""
    ax = labelled_axes(ax, "False positive rate", "Recall")
    ax.plot(np.append(0, curve.false_positive_rate), np.append(0, curve.recall), color=COLOURS[0])
    ax.plot([0, 1], [0, 1], **GUIDE, label="At random")
    return with_legend(ax)


def precision_recall_curve(curve: PUCurve, ax: Axes | None = None) -> Axes:
    """Precision against recall, from ``metrics.pu_curve``."""
    ax = labelled_axes(ax, "Recall", "Precision")
    found = curve.recall > 0
    ax.plot(curve.recall[found], curve.precision[found], color=COLOURS[0])
    ax.axhline(curve.precision[-1], **GUIDE, label="At random")
    ax.set_ylim(0, 1.03)
    return with_legend(ax)


def hidden_positives(result: HiddenPositives, ax: Axes | None = None) -> Axes:
    """Positives found by checking the top of the list, from ``pu.hidden_positives``."""
    ax = labelled_axes(ax, "Unlabelled rows checked, likeliest first", "Hidden positives found")
    count = len(result.rows)
    sizes = np.unique(np.linspace(1, count, 200).astype(int))
    ax.plot(sizes, result.expected[sizes - 1], color=COLOURS[0], label="Expected by the model")
    checks = np.unique(np.linspace(1, count, 11).astype(int)[1:])
    found = [result.found(int(size)) for size in checks]
    points(ax, checks, found, COLOURS[1], "Implied by the labelled rows")
    ax.plot([0, count], [0, result.expected[-1]], **GUIDE, label="At random")
    group_thousands(ax)
    return with_legend(ax, "lower right")


def prior_sensitivity(table: ResultTable, ax: Axes | None = None) -> Axes:
    """The share of positives under each assumption, from ``pu.prior_sensitivity``."""
    ax = labelled_axes(ax, "Share of positives", "")
    points(ax, np.arange(len(table)), table["prior"], COLOURS[0], None, sideways=True)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return name_lines(ax, table["assumption"])
