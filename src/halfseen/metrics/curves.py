"""The uplift curve: what treating only the top of a ranking gains."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Integral, Real
from typing import Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_count
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._causal.scenarios import stretched_bounds
from halfseen._causal.study import StudyOptions
from halfseen._parallel.dispatch import scalable
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result
from halfseen.errors import InputError
from halfseen.inference import Estimate, critical_value
from halfseen.metrics.ranking import Ranking, judge_scores
from halfseen.typing import Label, OneOrByArm, VectorLike

MOST_POINTS = 1001  # the band takes their covariance, which grows with their square
_BAND_DRAWS = 4000  # leave a 95% band's coverage a standard error of a third of a point


@dataclass(frozen=True)
class UpliftCurve(Result):
    """The gain at each fraction treated, from :func:`uplift_curve`.

    Attributes
    ----------
    fraction : (points,) array
        The share of the rows that are treated, from 0 to 1.
    gain : (points,) array
        The effect of treating only that top fraction, per person in the whole population. It ends
        at the average effect.
    std_error, low, high : (points,) arrays
        Pointwise standard errors and intervals.
    band_low, band_high : (points,) arrays
        A simultaneous band, which holds the whole curve with probability ``level``.
    level : float
        The confidence level.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3)
    >>> curve = metrics.uplift_curve(trial.y, trial.uplift, trial.treatment, n_points=3)
    >>> curve.fraction, (curve.gain - curve.random).round(2)
    (array([0. , 0.5, 1. ]), array([0.  , 0.04, 0.  ]))
    """

    fraction: Array
    gain: Array
    std_error: Array
    low: Array
    high: Array
    band_low: Array
    band_high: Array
    level: float

    @property
    def random(self) -> Array:
        """The gain from treating the same fractions at random."""
        return self.fraction * self.gain[-1]

    def stretched(self, others: list[list[UpliftCurve]]) -> UpliftCurve:
        """See :func:`halfseen._causal.scenarios.stretched`.

        :meta private:
        """
        (low, high), band = (
            stretched_bounds(self, others, ("gain", f"{kind}low", f"{kind}high"), self.level)
            for kind in ("", "band_")
        )
        error = np.maximum(self.std_error, (high - low) / (2 * critical_value(self.level)))
        return replace(
            self, std_error=error, low=low, high=high, band_low=band[0], band_high=band[1]
        )


@documented(TRIAL)
@use_threads(-1)
@scalable
def uplift_curve(
    y: VectorLike,
    score: VectorLike,
    treatment: VectorLike,
    *,
    n_points: int = 101,
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """The uplift (Qini) curve: the gain from treating the top fraction of the rows by score.

    The area between this curve and the straight line of random targeting is the :func:`qini`. Tied
    scores share their effect.

    Parameters
    ----------
    n_points
        The number of fractions, evenly spaced from 0 to 1.

    Returns
    -------
    UpliftCurve, or a dict of them by arm

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3)
    >>> metrics.uplift_curve(trial.y, trial.uplift, trial.treatment, n_points=3).gain.round(2)
    array([0.  , 0.08, 0.07])
    """
    require_count("n_points", n_points, 2, most=MOST_POINTS)
    return judge_scores(y, score, treatment, arm, options, lambda r: curve_of(r, n_points, level))


@documented(TRIAL)
@use_threads(-1)
@scalable
def uplift_at_k(
    y: VectorLike,
    score: VectorLike,
    treatment: VectorLike,
    k: float = 0.3,
    *,
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """The average treatment effect among the top ``k`` by score.

    Parameters
    ----------
    k
        A share if it is a float, and a number of rows of the arm and the control if an int.

    Returns
    -------
    Estimate, or a dict of them by arm

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3)
    >>> round(metrics.uplift_at_k(trial.y, trial.uplift, trial.treatment, k=0.2).estimate, 2)
    0.19
    """

    def compute(ranking: Ranking) -> Estimate:
        count = len(ranking.block)
        share = k / count if isinstance(k, Integral) else k
        if not (isinstance(share, Real) and 0 < share <= 1):
            raise InputError(f"k is {k!r}.", f"Give a share up to 1.0, or 1 to {count:,} rows.")
        return top_effect(ranking, float(share), level)

    return judge_scores(y, score, treatment, arm, options, compute)


def top_effect(ranking: Ranking, share: float, level: float = 0.95) -> Estimate:
    return ranking.effects(np.zeros(1), np.array([share]), level)[0]


def curve_of(ranking: Ranking, n_points: int = 101, level: float = 0.95) -> UpliftCurve:
    return ranking.over_scenarios(lambda each: _curve(each, np.linspace(0, 1, n_points), level))


def _curve(ranking: Ranking, fraction: Array, level: float) -> UpliftCurve:
    points, covariance = ranking.slices(np.zeros_like(fraction), fraction, level)
    gain, std_error, low, high = np.array(
        [(p.estimate, p.std_error, p.low, p.high) for p in points]
    ).T
    units = ranking.contrast.pair.units
    few_units = critical_value(level, units.freedom(units.sizes)) / critical_value(level)
    band = _band(covariance, level) * few_units * (fraction > 0)
    widest = np.minimum(gain - band, low), np.maximum(gain + band, high)
    return UpliftCurve(fraction, gain, std_error, low, high, *widest, level)


def _band(covariance: Array, level: float) -> Array:
    """Half-widths within which a normal curve with this covariance stays everywhere."""
    variance = np.diag(covariance).clip(0)
    if variance.max() == 0:
        return variance
    # The top of the curve rests on a few rows, whose variance is no guide: keep it wide there.
    shape = np.sqrt(variance + variance.max() / 4)
    values, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    draws = (root / shape).T @ _normal_draws(len(shape))
    return shape * np.quantile(np.abs(draws, out=draws).max(axis=0), level)


@lru_cache(maxsize=1)
def _normal_draws(n_points: int) -> Array:
    """(points, draws), the same for every curve; drawing them takes longer than a small curve."""
    return np.random.default_rng(0).standard_normal((_BAND_DRAWS, n_points)).T
