"""One number a row, whose mean is that of the outcome had everyone been followed."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._data.design import Design
from halfseen.survival.endings import COMPETING, EVENT, Endings
from halfseen.survival.hazards import Hazard, fit_hazard

# Forecasts are updated at so many times. More would only take a little noise away.
_UPDATES = 40
# A modelled chance of staying in follow-up that is far below the arm's is mostly error.
_MOST_RELATIVE_WEIGHT = 20.0
# So many rows may have such a chance in the tails of ordinary features.
_ORDINARY_SHARE = 0.02


def pseudo_outcomes(
    endings: Endings,
    horizon: float,
    is_time: bool,
    weight: Array,
    design: Design | None,
    groups: Array | None,
) -> tuple[Array, float, Array | None]:
    """For one arm's rows, sorted by time: of having the event, or of the time lost to it.

    The result has a second row, for the competing events, where there are any. With it comes the
    share of the rows that had next to no chance to be followed to the horizon, if that is unusual,
    and then how far one standard error of the extrapolated hazard moves each row against the rest.

    Each starts from a forecast of the outcome and adds every later correction that was seen,
    divided by the chance of still being followed then. That is unbiased if the model of
    censoring is right, and nearly so if only the forecast is.
    Without features, the mean is exactly Aalen and Johansen's, or one minus Kaplan and Meier's.
    """
    endings = endings.by(horizon)
    had_event, is_known = endings.kind == EVENT, ~endings.left_before(horizon)
    had_other = endings.kind == COMPETING
    had_each = np.array([had_event, had_other] if had_other.any() else [had_event])
    outcome = had_each * (horizon - endings.time if is_time else 1.0)
    if is_known.all():
        return outcome, 0.0, None
    times, slot = np.unique(endings.time, return_inverse=True)
    # At one time, events come first, then competing ones, and then losses.
    shared = len(times), weight, design, groups
    causes = _Causes(
        fit_hazard(had_event, slot + 1, *shared),
        fit_hazard(had_other, slot + ~had_event, *shared),
    )
    losses = fit_hazard(~is_known, slot + ~is_known, *shared)
    typical = fit_hazard(~is_known, slot + ~is_known, len(times), weight, None, None)

    def inverse_chance(slots: Any, rows: slice) -> Array:
        most = typical.cumulative[slots] + np.log(_MOST_RELATIVE_WEIGHT)
        return np.exp(np.minimum(losses.cumulative[slots] * losses.risk[rows], most))

    is_out = losses.cumulative[-1] * losses.risk > typical.cumulative[-1] + np.log(
        _MOST_RELATIVE_WEIGHT
    )
    share = float(np.average(is_out, weights=weight))
    calibration = _Calibration.of(np.log(losses.risk), weight) if share > _ORDINARY_SHARE else None
    edges = np.unique(np.linspace(0, len(times), _UPDATES + 1).astype(int))
    result, later = np.zeros((2, *outcome.shape))
    for start, stop in reversed(list(pairwise(edges))):
        first, last = np.searchsorted(slot, [start, stop])
        within, beyond = slice(first, last), slice(last, None)
        if_event = horizon - (times[start] + times[stop - 1]) / 2 if is_time else 1.0
        in_event, through = causes.chances(start, stop)
        ending = np.array([in_event, 1 - in_event - through]) if len(later) > 1 else in_event
        forecast = ending * if_event + through * later
        change, inverse = np.zeros_like(later), np.zeros(len(slot))
        change[:, beyond] = later[:, beyond] - forecast[:, beyond]
        change[:, within] = is_known[within] * (outcome[:, within] - forecast[:, within])
        inverse[beyond] = inverse_chance(stop, beyond)
        inverse[within] = is_known[within] * inverse_chance(slot[within], within)
        if calibration is not None:
            stake = (1 - through) * (if_event - later[0]).clip(0)
            inverse += calibration.top_up(stake, causes.spared(start), inverse, change)
        result += change * inverse
        later = forecast
    if calibration is None:
        return result + later, 0.0, None
    return result + later + calibration.along_trend(), share, calibration.shift()


@dataclass
class _Calibration:
    """Calibrates the weights, so that the rows followed also stand for those that cannot be.

    The forecasts of the latter rest on the fitted hazard, whose error would show in no row. With
    these weights the mean depends neither on its baseline at any time, nor on its slope in the
    log risk of ``leaving``, and so the rows' spread gives the mean's whole error. But that puts the
    error in the rows followed, so a comparison between rows needs ``shift`` as well.
    """

    leaving: Array
    weight: Array
    gap: float = 0.0
    information: float = 0.0
    scores: Any = 0.0
    by_trend: Any = 0.0
    """The slope of each row's extrapolated part in that of the hazard on ``leaving``."""
    covariance: Any = 0.0
    """Of each row's extrapolated part with the rows' total of it times ``leaving``."""

    @classmethod
    def of(cls, leaving: Array, weight: Array) -> _Calibration:
        return cls(leaving - np.average(leaving, weights=weight), weight)

    def top_up(self, stake: Array, due: Array, inverse: Array, change: Array) -> float:
        """What each weight gains at one time. A ``stake`` is a forecast's slope in the hazard."""
        seen, lacking = self.weight * stake * (inverse > 0), stake * (due - inverse)
        if not seen.sum() > 0:
            return 0.0
        centred = self.leaving - np.average(self.leaving, weights=seen)
        self.gap += self.weight * lacking @ centred
        self.information += seen @ centred**2
        self.scores += change * centred
        self.by_trend += lacking * centred
        self.covariance += self._covariance(lacking, change[0] / seen.sum())
        return float(self.weight @ lacking / seen.sum())

    def along_trend(self) -> Any:
        return self.scores * self.gap * self._inverse_information

    def shift(self) -> Array | None:
        """The hazard's error that most affects a slope in ``leaving``, less its mean over rows."""
        if not self._inverse_information:
            return None
        influence = self.scores[0] * self._inverse_information
        covariance = self.covariance + self._covariance(self.by_trend, influence)
        if not (variance := self.weight * covariance @ self.leaving) > 0:
            return None
        return (covariance - np.average(covariance, weights=self.weight)) / np.sqrt(variance)

    @property
    def _inverse_information(self) -> float:
        return 1 / self.information if self.information > 1e-9 else 0.0

    def _covariance(self, slopes: Array, influence: Array) -> Array:
        """From one parameter of the hazard: the rows' slopes in it, and their influence on it."""
        return (
            slopes
            * np.square(self.weight * influence).sum()
            * (self.weight * slopes @ self.leaving)
        )


@dataclass(frozen=True)
class _Causes:
    event: Hazard
    competing: Hazard

    def spared(self, start: int) -> Array:
        """The chance of neither kind before this time."""
        return np.exp(-sum(e.cumulative[start] * e.risk for e in (self.event, self.competing)))

    def chances(self, start: int, stop: int) -> tuple[Array, Array]:
        """For a row that has come so far: of the event within these times, and of neither kind."""
        own, other = (
            each.cumulative[start : stop + 1] - each.cumulative[start]
            for each in (self.event, self.competing)
        )
        spared = np.exp(-own[-1] * self.event.risk)
        if other[-1] == 0:
            return 1 - spared, spared
        # The competing hazard that has gone before the average event of these times.
        earlier = np.diff(own) @ other[:-1] / max(own[-1], TINY)
        reached, outlasted = (np.exp(-each * self.competing.risk) for each in (earlier, other[-1]))
        return (1 - spared) * reached, spared * outlasted
