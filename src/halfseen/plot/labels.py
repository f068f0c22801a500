"""The plots of positive-unlabeled data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from halfseen._base.docstrings import documented
from halfseen._base.parameters import COMMON
from halfseen.plot.style import COLOURS, GUIDE, labelled_axes, name_lines, points, with_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from halfseen._base.arrays import Array
    from halfseen._base.results import ResultTable
    from halfseen.metrics import PUCurve
    from halfseen.pu import HiddenPositives

_LENGTH = "Length of the list, likeliest rows first"
_RIVALS = {
    "refitted": ("Saved model", COLOURS[0]),
    "splits": ("Least similar split", COLOURS[2]),
    "naive": ("Naive ranking", "black"),
}


@documented(COMMON)
def roc_curve(curve: PUCurve, ax: Axes | None = None) -> Axes:
    """Plot the ROC curve: recall against the false positive rate.

    Parameters
    ----------
    curve
        From :func:`halfseen.metrics.pu_curve`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, metrics, plot
    >>> data = datasets.make_pu(2000, 4)
    >>> plot.roc_curve(metrics.pu_curve(data.s, data.probability, data.propensity)).get_xlabel()
    'False positive rate'
    """
    ax = labelled_axes(ax, "False positive rate", "Recall")
    ax.plot(np.append(0, curve.false_positive_rate), np.append(0, curve.recall), color=COLOURS[0])
    ax.plot([0, 1], [0, 1], **GUIDE, label="At random")
    return with_legend(ax)


@documented(COMMON)
def precision_recall_curve(curve: PUCurve, ax: Axes | None = None) -> Axes:
    """Plot precision against recall.

    Parameters
    ----------
    curve
        From :func:`halfseen.metrics.pu_curve`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, metrics, plot
    >>> data = datasets.make_pu(2000, 4)
    >>> curve = metrics.pu_curve(data.s, data.probability, data.propensity)
    >>> plot.precision_recall_curve(curve).get_ylabel()
    'Precision'
    """
    ax = labelled_axes(ax, "Recall", "Precision")
    found = curve.recall > 0
    ax.plot(curve.recall[found], curve.precision[found], color=COLOURS[0])
    ax.axhline(curve.precision[-1], **GUIDE, label="At random")
    ax.set_ylim(0, 1.03)
    return with_legend(ax)


@documented(COMMON)
def hidden_positives(
    result: HiddenPositives,
    ax: Axes | None = None,
    *,
    naive: HiddenPositives | None = None,
    scale: float = 1.0,
) -> Axes:
    """Plot how many positives are found by checking the top of a list.

    Parameters
    ----------
    result
        From :func:`halfseen.pu.hidden_positives`.
    naive
        Another ranking to draw beside it.
    scale
        How many rows each one stands for.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, plot, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> found = pu.hidden_positives(data.s, data.probability, data.propensity)
    >>> plot.hidden_positives(found).get_ylabel()
    'Hidden positives found'
    """
    ax = labelled_axes(ax, _LENGTH, "Hidden positives found")
    count = len(result.rows)
    sizes = np.unique(np.linspace(1, count, 200).astype(int))
    _expected(ax, result, naive, sizes, scale, scale)
    checks = np.unique(np.linspace(1, count, 11).astype(int)[1:])
    found = [result.found(int(size)).times(scale) for size in checks]
    if not _is_unbounded(result):  # they would only repeat a guess at the propensities
        points(ax, scale * checks, found, COLOURS[1], "Implied by the labelled rows")
    ax.plot([0, scale * count], [0, scale * result.expected[-1]], **GUIDE, label="At random")
    ax.set_ylim(0, None)
    if _is_unbounded(result):  # the whole of such a range would flatten the rest
        ax.set_ylim(0, min(ax.get_ylim()[1], 1.6 * max(1, *(each.high for each in found))))
    return with_legend(ax)


@documented(COMMON)
def list_precision(
    result: HiddenPositives,
    ax: Axes | None = None,
    *,
    precision: float | None = None,
    naive: HiddenPositives | None = None,
    scale: float = 1.0,
) -> Axes:
    """Plot the share of positives by length of list.

    Parameters
    ----------
    result, naive, scale
        As in :func:`hidden_positives`.
    precision
        Marks where ``result.select(precision)`` cuts the list.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, plot, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> found = pu.hidden_positives(data.s, data.probability, data.propensity)
    >>> plot.list_precision(found, precision=0.8).get_ylabel()
    'Precision'
    """
    ax = labelled_axes(ax, _LENGTH, "Precision")
    count, cautious = len(result.rows), result.cautious_precision()
    length = 0 if precision is None else len(result.select(precision))
    sizes = np.geomspace(min(10, length or 10, (count + 1) // 2), count, 200).round().astype(int)
    sizes = np.unique(sizes)
    _expected(ax, result, naive, sizes, scale, 1 / sizes)
    ax.plot(scale * sizes, cautious[sizes - 1], color=COLOURS[1], label="Cautious")
    ax.axhline(result.expected[-1] / count, **GUIDE, label="At random")
    if length:
        label = f"Cut for {precision:.0%}"
        ax.plot(scale * length, cautious[length - 1], "o", color=COLOURS[1], label=label)
    return _shares_by_length(ax)


def list_stability(table: ResultTable, ax: Axes | None = None, *, scale: float = 1.0) -> Axes:
    """The share of the top rows that other rankings keep there, by length of list."""
    ax = labelled_axes(ax, _LENGTH, "Share that stays")
    for name, (label, colour) in _RIVALS.items():
        if name in table[0]:
            style = ":" if name == "naive" else "-"
            ax.plot(
                np.multiply(scale, table["length"]), table[name], style, color=colour, label=label
            )
    return _shares_by_length(ax)


def _expected(
    ax: Axes,
    result: HiddenPositives,
    naive: HiddenPositives | None,
    sizes: Array,
    scale: float,
    factor: Array | float,
) -> None:
    """The expected positives in lists of these sizes, times the factor."""
    x, (low, high) = scale * sizes, (factor * each[sizes - 1] for each in result.expected_range())
    ax.plot(x, factor * result.expected[sizes - 1], color=COLOURS[0], label="Expected by the model")
    if (low < high).any():
        label = "Range, with no upper limit" if _is_unbounded(result) else "Range"
        ax.fill_between(x, low, high, color=COLOURS[0], alpha=0.15, linewidth=0, label=label)
    if naive is not None:
        label, colour = _RIVALS["naive"]
        ax.plot(x, factor * naive.expected[sizes - 1], ":", color=colour, label=label)


def _is_unbounded(result: HiddenPositives) -> bool:
    return result.total is not None and result.total.high > len(result.rows) - 0.5


def _shares_by_length(ax: Axes) -> Axes:
    ax.set(xscale="log", ylim=(0, 1.03))
    is_long = np.divide(*ax.get_xlim()[::-1]) > 2000  # where more labels would collide
    ax.xaxis.set_major_locator(LogLocator(subs=(1,) if is_long else (1, 3)))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return with_legend(ax)


@documented(COMMON)
def prior_sensitivity(table: ResultTable, ax: Axes | None = None) -> Axes:
    """Plot the class prior under each assumption.

    Parameters
    ----------
    table
        From :func:`halfseen.pu.prior_sensitivity`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, plot, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> model = pu.LinearSAR([2, 3]).fit(data.X, data.s)
    >>> plot.prior_sensitivity(pu.prior_sensitivity(model)).get_xlabel()
    'Share of positives'
    """
    ax = labelled_axes(ax, "Share of positives", "")
    points(ax, np.arange(len(table)), table["prior"], COLOURS[0], None, sideways=True)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return name_lines(ax, table["assumption"])
