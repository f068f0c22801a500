"""Survival and incidence curves, with their bands and numbers at risk."""

from __future__ import annotations

from math import ceil
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from halfseen._base.docstrings import documented
from halfseen._base.parameters import COMMON
from halfseen.plot.style import COLOURS, labelled_axes, literal, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from halfseen._base.arrays import Array
    from halfseen.survival import SurvivalCurve

_MOST_STEPS = 400
# With more arms, the bands hide each other. Each arm has its own dashes, for grey paper.
_DASHES = ("--", "-", "-.", ":")
CONTROL = "#555555"
_PANELS_ACROSS, _PANEL_INCHES, _PANEL_LETTERS = 3, 1.6, 21
# A longer name would squeeze the plot, and gets a line of its own in the table.
_SHORT_NAME = 12
_LINE_POINTS = 13


@documented(COMMON)
def survival_curves(
    curves: dict[Any, SurvivalCurve],
    ax: Axes | None = None,
    *,
    time_label: str = "Time",
    event_label: str = "the event",
) -> Axes:
    """Plot each arm's survival or incidence curve, with its band and numbers at risk.

    More than four arms get a panel each, with the control's curve behind.

    Parameters
    ----------
    curves
        From :func:`halfseen.survival.survival_curves`.
    time_label, event_label
        What to call the time and the event.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from halfseen import datasets, plot, survival
    >>> study = datasets.make_survival(2000, 3)
    >>> y = survival.Censored(study.time, study.event, horizon=1)
    >>> curves = survival.survival_curves(y, study.treatment)
    >>> plot.survival_curves(curves, event_label="relapse").get_ylabel()
    'Share still without relapse'
    """
    is_risk = next(iter(curves.values())).measure == "risk"
    quantity = f"Share {'with' if is_risk else 'still without'} {event_label}"
    is_new = ax is None
    ax = labelled_axes(ax, literal(time_label), literal(fill(quantity, 32)))
    if is_new:
        ax.figure.set_figheight(height_for(curves))  # type: ignore[union-attr]
    (_overlaid if len(curves) <= len(_DASHES) else _in_panels)(ax, curves)
    return ax


def height_for(curves: dict[Any, SurvivalCurve]) -> float:
    """The inches that :func:`survival_curves` needs."""
    if len(curves) > len(_DASHES):
        return 0.6 + _PANEL_INCHES * ceil(len(curves) / _PANELS_ACROSS)
    return 3.7 + len(curves) * (1 if _are_short(curves) else 3) * _LINE_POINTS / 72


def _overlaid(ax: Axes, curves: dict[Any, SurvivalCurve]) -> None:
    ticks, names = _set_scales(ax, curves, 6), list(map(literal, shortened(list(curves))))
    are_short, line = _are_short(curves), 3.4
    _write(ax, "Number at risk", 0, line, ha="left", weight="bold")
    for name, curve, colour, dashes in zip(
        names, curves.values(), (CONTROL, *COLOURS), _DASHES, strict=False
    ):
        _draw(ax, curve, colour, dashes, name)
        line += 1
        if are_short:
            gap = 8 + 3 * len(f"{max(each.at_risk[0] for each in curves.values()):,}")
            _write(ax, name, 0, line, -gap, ha="right", color=colour)
        else:
            _write(ax, name, 0, line, ha="left", color=colour)
            line += 1
        _write_counts(ax, curve, ticks, line, colour)
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=len(curves) if are_short and len(curves) < 4 else 1 + are_short,
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
    )


def _in_panels(ax: Axes, curves: dict[Any, SurvivalCurve]) -> None:
    control, n_rows = next(iter(curves.values())), ceil(len(curves) / _PANELS_ACROSS)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    ax.yaxis.labelpad = 32
    ax.set_xlabel(f"{ax.get_xlabel()}, with the number at risk below it")
    names = shortened(list(curves))
    for place, (name, curve) in enumerate(zip(names, curves.values(), strict=True)):
        row, column = divmod(place, _PANELS_ACROSS)
        corner = (column + 0.04) / _PANELS_ACROSS, (n_rows - row - 0.73) / n_rows
        panel = ax.inset_axes((*corner, 0.76 / _PANELS_ACROSS, 0.46 / n_rows))
        panel.spines[["top", "right"]].set_visible(False)
        ticks = _set_scales(panel, curves, 2)
        panel.tick_params(labelsize="small", labelleft=column == 0, pad=2)
        title = fill(name if place else f"{name} (control)", _PANEL_LETTERS)
        panel.set_title(literal(title), fontsize="small", loc="left", pad=3)
        colour = COLOURS[0] if place else CONTROL
        if place:
            _draw(panel, control, CONTROL, _DASHES[0], has_band=False)
        _draw(panel, curve, colour, _DASHES[place > 0])
        _write_counts(panel, curve, ticks, 1.4, colour)


def _draw(
    ax: Axes,
    curve: SurvivalCurve,
    colour: str,
    dashes: str,
    label: str | None = None,
    has_band: bool = True,
) -> None:
    shown = np.arange(len(curve.time))
    if len(shown) > _MOST_STEPS:  # evenly in time, which keeps every step within a pixel or two
        moments = np.linspace(0, curve.time[-1], _MOST_STEPS)
        shown = np.unique(np.append(0, np.searchsorted(curve.time, moments, "right") - 1))
        time = np.append(0, moments[np.searchsorted(moments, curve.time[shown[1:]])])
    else:
        time = curve.time
    share = getattr(curve, curve.measure)[shown]
    ax.step(time, share, where="post", color=colour, linestyle=dashes, label=label)
    if has_band:
        band = curve.low[shown], curve.high[shown]
        ax.fill_between(time, *band, step="post", color=colour, alpha=0.16, linewidth=0)


def _set_scales(ax: Axes, curves: dict[Any, SurvivalCurve], n_gaps: int) -> Array:
    """Returns the times of the ticks, the horizon last. A rare event gets a closer view."""
    every = list(curves.values())
    horizon = max(curve.time[-1] for curve in every)
    ticks = np.asarray(MaxNLocator(n_gaps, steps=[1, 2, 3, 5, 6, 10]).tick_values(0, horizon))
    if n_gaps == 2:
        ticks = np.array([0, float(f"{horizon / 2:.2g}")])
    ticks = np.append(ticks[ticks < horizon * (1 - 0.7 / n_gaps)], horizon)
    ax.set_xticks(ticks, [f"{tick:,.10g}" for tick in ticks])
    ax.set_xlim(0, horizon * 1.01)
    if every[0].measure == "risk":
        top = min(1.05 * max(curve.high.max() for curve in every), 1.02)
        ax.set_ylim(-0.01 * top, top)
    else:
        fall = min(1.05 * (1 - min(curve.low.min() for curve in every)), 1)
        ax.set_ylim(1 - fall if fall < 0.5 else 0, 1 + 0.02 * fall)
    ax.yaxis.set_major_locator(MaxNLocator(n_gaps + (n_gaps == 2), steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if np.ptp(ax.get_ylim()) < 0.07:
        ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%")
    return ticks


def _are_short(curves: dict[Any, SurvivalCurve]) -> bool:
    return max(len(str(name)) for name in curves) <= _SHORT_NAME


def _write_counts(ax: Axes, curve: SurvivalCurve, ticks: Array, line: float, colour: str) -> None:
    for tick, count in zip(ticks, curve.number_at_risk(ticks), strict=True):
        _write(ax, f"{count:,}", tick, line, ha="center", color=colour)


def _write(ax: Axes, text: str, time: float, line: float, shift: float = 0, **style: Any) -> None:
    """So many lines below the time axis."""
    ax.annotate(
        text,
        (time, 0),
        (shift, -line * _LINE_POINTS),
        xycoords=("data", "axes fraction"),
        textcoords="offset points",
        annotation_clip=False,
        va="top",
        fontsize="small",
        **style,
    )
