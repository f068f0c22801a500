"""The plots of a trial: its design and its recording."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from halfseen._base.docstrings import documented
from halfseen._base.parameters import COMMON
from halfseen.plot.style import (
    COLOURS,
    GREY,
    GUIDE,
    by_arm,
    labelled_axes,
    literal,
    name_lines,
    plain_numbers,
    with_legend,
)
from halfseen.plot.survival import CONTROL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from halfseen import underreported
    from halfseen.effects import Balance

_MOST_BALANCE_ROWS = 12
_MOST_OUTLINES = 4


@documented(COMMON)
def balance(result: Balance, ax: Axes | None = None) -> Axes:
    """A Love plot: the largest standardised differences between arms, before and after weighting.

    Parameters
    ----------
    result
        From :func:`halfseen.effects.balance`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, effects, plot
    >>> trial = datasets.make_uplift(2000, 3)
    >>> plot.balance(effects.balance(trial.X, trial.treatment)).get_xlabel()
    'Standardised gap'
    """
    ax = labelled_axes(ax, "Standardised gap", "")
    rows = result.table.rows
    rows, is_several = rows[:_MOST_BALANCE_ROWS], len(result.overlap) > 2
    heights = np.arange(len(rows))
    ax.plot([row["observed"] for row in rows], heights, "o", color=COLOURS[1], label="Observed")
    if any(abs(row["observed"] - row["weighted"]) > 1e-9 for row in rows):
        ax.plot([row["weighted"] for row in rows], heights, "D", color=COLOURS[0], label="Weighted")
    ax.axvspan(-0.1, 0.1, color=GREY, alpha=0.12, linewidth=0, label="Balanced")
    names = [row["feature"] + f" ({row['arm']})" * is_several for row in rows]
    return with_legend(name_lines(ax, names))


@documented(COMMON)
def overlap(result: Balance, ax: Axes | None = None) -> Axes:
    """Plot the distribution of the propensity score in each arm.

    Parameters
    ----------
    result
        From :func:`halfseen.effects.balance`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, effects, plot
    >>> trial = datasets.make_uplift(2000, 3, confounding=1)
    >>> found = effects.balance(trial.X, trial.treatment, propensity=trial.propensity)
    >>> plot.overlap(found).get_xlabel()
    'Chance of being in a treated arm'
    """
    ax = labelled_axes(ax, "Chance of being in a treated arm", "Share of the arm")
    # Beyond a few arms, only the control can be told from the others.
    is_pooled = len(result.overlap) > _MOST_OUTLINES
    codes = result.arm.clip(max=1) if is_pooled else result.arm
    names = (
        [result.overlap[0].arm, "Treated arms"] if is_pooled else [e.arm for e in result.overlap]
    )
    chances = 1 - result.propensity[:, 0]
    edges = np.linspace(max(chances.min() - 0.02, 0), min(chances.max() + 0.02, 1), 26)
    shares = np.array(
        [
            np.histogram(chances[codes == k], edges)[0] / np.sum(codes == k)
            for k in range(len(names))
        ]
    )
    colours = (CONTROL, *COLOURS)
    for name, own, colour in zip(names, shares, colours, strict=False):
        ax.stairs(own, edges, color=colour, linewidth=1.5, label=literal(name))
    # One pile, such as the controls who had no chance, would flatten all the rest.
    rest, tallest = np.sort(shares, axis=None)[-2:]
    if tallest > 2 * rest > 0:
        ax.set_ylim(0, 1.3 * rest)
        code, place = np.unravel_index(shares.argmax(), shares.shape)
        middle, note = edges[place : place + 2].mean(), f"\N{UPWARDS ARROW} {tallest:.0%}"
        ax.text(middle, 1.3 * rest, note, color=colours[code], ha="center", va="bottom")
    ax.xaxis.set_major_formatter(plain_numbers(100, "%"))
    ax.yaxis.set_major_formatter(plain_numbers(100, "%"))
    return with_legend(ax)


@documented(COMMON)
def recording_sensitivity(
    result: underreported.Sensitivity | Mapping[Any, underreported.Sensitivity],
    ax: Axes | None = None,
) -> Axes:
    """Plot the effect against the ratio of the arms' recording rates.

    Parameters
    ----------
    result
        From :func:`halfseen.underreported.recording_sensitivity`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, plot, underreported
    >>> records = datasets.make_underreported(4000, 3)
    >>> found = underreported.recording_sensitivity(records.s, records.treatment)
    >>> plot.recording_sensitivity(found).get_ylabel()
    'Effect on the true outcome'
    """
    ax = labelled_axes(ax, "Recording rate, treated over control", "Effect on the true outcome")
    for name, each, colour in by_arm(result):
        table = each.table.columns()
        ratio, ends = table["ratio"], (table["effect_low"], table["effect_high"])
        ax.plot(ratio, table["effect"], color=colour, label=name or "Effect, with its interval")
        ax.fill_between(ratio, *ends, color=colour, alpha=0.2, linewidth=0)
        if ratio[0] <= each.flips_at <= ratio[-1]:
            ax.plot(each.flips_at, 0, "o", color=colour, label=f"Flips at {each.flips_at:.3g}")
    ax.axhline(0, color=GREY, linewidth=1)
    ax.axvline(1, **GUIDE, label="Equal recording")
    return with_legend(ax)
