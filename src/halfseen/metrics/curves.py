"""The uplift curve: what treating only the top of a ranking gains."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from halfseen.arrays import Array
from halfseen.errors import InputError
from halfseen.inference import critical_value
from halfseen.metrics.ranking import Ranking, judge_scores
from halfseen.partitions import use_threads
from halfseen.trial.study import StudyOptions

MOST_POINTS = 1001


@dataclass(frozen=True)
class UpliftCurve:
    """The gain at each fraction treated.

    Attributes
    ----------
    fraction : (points,) array from 0 to 1
    gain : (points,) array
        The effect of treating only that top fraction, per person in the whole population. It
        ends at the average effect.
    std_error, low, high : (points,) arrays
        Pointwise standard errors and intervals.
    level : float
    """

    fraction: Array
    gain: Array
    std_error: Array
    low: Array
    high: Array
    level: float

    @property
    def random(self) -> Array:
        """The gain from treating the same fractions at random."""
        return self.fraction * self.gain[-1]


@use_threads(-1)
def uplift_curve(
    y: Any,
    score: Any,
    treatment: Any,
    *,
    n_points: int = 101,
    arm: Any = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> Any:
    """The gain from treating the top fraction by score, at ``n_points`` fractions.

    The area between this curve and the straight line of random targeting is the Qini. Tied
    scores share their effect. The other parameters are those of :func:`qini`.

    Returns
    -------
    UpliftCurve, or a dict of them by arm where there are several and none is chosen
    """
    if not (isinstance(n_points, int | np.integer) and 2 <= n_points <= MOST_POINTS):
        raise InputError(f"n_points is {n_points!r}.", f"Give a number from 2 to {MOST_POINTS}.")
    return judge_scores(y, score, treatment, arm, options, lambda r: curve_of(r, n_points, level))


def curve_of(ranking: Ranking, n_points: int = 101, level: float = 0.95) -> UpliftCurve:
    fraction = np.linspace(0, 1, n_points)
    gain = ranking.gain(fraction)
    std_error = np.sqrt(np.diag(ranking.gain_covariance(fraction)).clip(0))
    margin = critical_value(level, ranking.contrast.freedom) * std_error
    return UpliftCurve(fraction, gain, std_error, gain - margin, gain + margin, level)
