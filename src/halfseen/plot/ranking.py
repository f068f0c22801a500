"""The plots of an uplift ranking, and of what it gains."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from halfseen._base.docstrings import documented
from halfseen._base.parameters import COMMON
from halfseen.plot.style import (
    COLOURS,
    GREY,
    GUIDE,
    by_arm,
    dodge,
    labelled_axes,
    points,
    useful_range,
    with_legend,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from halfseen._base.results import ResultTable
    from halfseen.metrics.bins import Calibration
    from halfseen.metrics.curves import UpliftCurve
    from halfseen.policy import ProfitCurve

# More bands than this hide each other and the curves.
_MOST_BANDS = 4


@documented(COMMON)
def uplift_curve(curve: UpliftCurve | Mapping[Any, UpliftCurve], ax: Axes | None = None) -> Axes:
    """Plot the gain by share treated, against random targeting.

    Parameters
    ----------
    curve
        From :func:`halfseen.metrics.uplift_curve`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, metrics, plot
    >>> trial = datasets.make_uplift(2000, 3)
    >>> plot.uplift_curve(metrics.uplift_curve(trial.y, trial.uplift, trial.treatment)).get_ylabel()
    'Gain per person'
    """
    ax = labelled_axes(ax, "Share treated, best-ranked first", "Gain per person")
    series = list(by_arm(curve))
    has_bands = len(series) <= _MOST_BANDS
    for place, (name, each, colour) in enumerate(series):
        shade: dict[str, Any] = {"color": colour, "linewidth": 0}
        dashes = ("-", "-.", ":")[place // len(COLOURS) % 3]
        ax.plot(each.fraction, each.gain, dashes, color=colour, label=name or "By score")
        ax.plot(each.fraction, each.random, color=colour, linestyle="--", linewidth=1)
        if has_bands:
            ax.fill_between(each.fraction, each.low, each.high, alpha=0.2, **shade)
            ax.fill_between(each.fraction, each.band_low, each.band_high, alpha=0.1, **shade)
    ax.plot([], [], **GUIDE, label="At random")
    for alpha, label in [(0.3, "Interval at one share"), (0.1, "Band for the whole curve")]:
        if has_bands:
            ax.fill_between([], [], color=GREY, alpha=alpha, linewidth=0, label=label)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return with_legend(ax)


@documented(COMMON)
def uplift_table(table: ResultTable | Mapping[Any, ResultTable], ax: Axes | None = None) -> Axes:
    """Plot the observed effect in each bin of a ranking.

    Parameters
    ----------
    table
        From :func:`halfseen.metrics.uplift_table`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, metrics, plot
    >>> trial = datasets.make_uplift(2000, 3)
    >>> plot.uplift_table(metrics.uplift_table(trial.y, trial.uplift, trial.treatment)).get_ylabel()
    'Observed effect'
    """
    ax, series = labelled_axes(ax, "Bin, best-ranked first", "Observed effect"), list(by_arm(table))
    for place, (name, each, colour) in enumerate(series):
        shift = dodge(place, len(series))
        points(ax, np.add(each["bin"], shift), each["observed"], colour, name, series=place)
        ax.set_xticks(each["bin"][:: 1 + len(each) // 21])
    ax.axhline(0, **GUIDE)
    ax.set_ylim(useful_range([e for _, each, _ in series for e in each["observed"]], 0))
    return with_legend(ax)


@documented(COMMON)
def calibration(
    result: Calibration | ResultTable | Mapping[Any, Calibration | ResultTable],
    ax: Axes | None = None,
) -> Axes:
    """Plot observed against predicted effects or probabilities.

    Parameters
    ----------
    result
        From :func:`halfseen.metrics.uplift_calibration` or :func:`halfseen.metrics.pu_calibration`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, metrics, plot
    >>> data = datasets.make_pu(2000, 4)
    >>> table = metrics.pu_calibration(data.s, data.probability, data.propensity)
    >>> plot.calibration(table).get_ylabel()
    'Observed'
    """
    ax = labelled_axes(ax, "Predicted", "Observed")
    observed = []
    for place, (name, each, colour) in enumerate(by_arm(result)):
        table = getattr(each, "table", each)
        points(ax, table["predicted"], table["observed"], colour, name, series=place)
        observed += table["observed"]
    ends = ax.get_xlim()
    ax.plot(ends, ends, **GUIDE, label="Perfect calibration")
    ax.set_ylim(useful_range(observed, *ends))
    return with_legend(ax)


@documented(COMMON)
def profit_curve(
    curve: ProfitCurve, ax: Axes | None = None, *, advised: float | None = None
) -> Axes:
    """Plot the net gain by budget.

    Parameters
    ----------
    curve
        The ``curve`` of :func:`halfseen.policy.target`.
    advised
        A budget to mark with a line, if it is above 0. By default the best one is marked, unless a
        trial shows no clear gain there.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, plot, policy
    >>> trial = datasets.make_uplift(2000, 3)
    >>> plot.profit_curve(policy.target(trial.uplift, value=20, cost=1).curve).get_ylabel()
    'Total net gain'
    """
    ax = labelled_axes(ax, "Money spent" if curve.is_money else "Number treated", "Total net gain")
    ax.plot(curve.budget, curve.predicted, color=COLOURS[1], linestyle=":", label="Predicted")
    if curve.gain is not None and curve.low is not None and curve.high is not None:
        ax.plot(curve.budget, curve.gain, color=COLOURS[0], label="Measured, with its interval")
        ax.fill_between(
            curve.budget, curve.low, curve.high, color=COLOURS[0], alpha=0.2, linewidth=0
        )
    ax.axhline(0, color=GREY, linewidth=0.6)
    if advised:
        ax.axvline(advised, **GUIDE, label="As advised")
    elif (
        advised is None
        and curve.best_budget
        and (curve.best_gain is None or curve.best_gain.is_positive)
    ):
        ax.axvline(curve.best_budget, **GUIDE, label="Best budget")
    return with_legend(ax)
