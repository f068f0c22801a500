"""Predicted against observed effects: by bin, and as a calibration line."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Unpack

import numpy as np

from halfseen._base.checks import require_count
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._base.results import ResultTable
from halfseen._causal.score import Score
from halfseen._causal.study import StudyOptions
from halfseen._causal.trial import Trial
from halfseen._parallel.dispatch import scalable
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.metrics.ranking import Ranking, judge_scores
from halfseen.typing import Label, OneOrByArm, VectorLike


@dataclass(frozen=True)
class Calibration(Result):
    """Whether predicted effects have the right size, from :func:`uplift_calibration`.

    Attributes
    ----------
    bias : Estimate
        The mean prediction minus the average effect; 0 is right.
    slope : Estimate
        The observed effect per unit of predicted effect; 1 is right, and below 1 means that the
        predictions vary too much.
    table : ResultTable
        As from :func:`uplift_table`.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3)
    >>> found = metrics.uplift_calibration(trial.y, trial.uplift + 0.2, trial.treatment)
    >>> print(found.bias.low < 0.2 < found.bias.high)
    True
    """

    bias: Estimate
    slope: Estimate
    table: ResultTable


@documented(TRIAL)
@use_threads(-1)
@scalable
def uplift_table(
    y: VectorLike,
    score: VectorLike,
    treatment: VectorLike,
    *,
    n_bins: int = 10,
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """The average effect in equal bins of a ranking (sorted group effects), best first.

    Tied scores share their effect.

    Parameters
    ----------
    n_bins
        The number of bins; deciles by default.

    Returns
    -------
    ResultTable, or a dict of them by arm
        Each row has ``bin``, the shares ``from`` and ``to``, the mean ``predicted`` score and the
        ``observed`` effect.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3)
    >>> table = metrics.uplift_table(trial.y, trial.uplift, trial.treatment, n_bins=2)
    >>> [round(effect.estimate, 2) for effect in table["observed"]]
    [0.15, -0.0]
    """
    return judge_scores(y, score, treatment, arm, options, lambda r: table_of(r, n_bins, level))


@documented(TRIAL)
@use_threads(-1)
@scalable
def uplift_calibration(
    y: VectorLike,
    score: VectorLike,
    treatment: VectorLike,
    *,
    n_bins: int = 10,
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """Check that scores which are predicted effects have the right mean and spread.

    Parameters
    ----------
    n_bins
        The number of bins in the result's table.

    Returns
    -------
    Calibration, or a dict of them by arm

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3)
    >>> overstated = 2 * trial.uplift
    >>> slope = metrics.uplift_calibration(trial.y, overstated, trial.treatment).slope
    >>> print(slope.low < 0.5 < slope.high < 1)
    True
    """

    def compute(ranking: Ranking) -> Calibration:
        if (slope := slope_of(ranking, level)) is None:
            raise InputError(
                "The scores are all equal, so they have no calibration slope.",
                "Compare their value with average_effect instead.",
            )
        return Calibration(_bias_of(ranking, level), slope, table_of(ranking, n_bins, level))

    return judge_scores(y, score, treatment, arm, options, compute)


def _bias_of(ranking: Ranking, level: float) -> Estimate:
    def score_of(pair: Trial) -> Score:
        found = ranking.contrast.at(pair)
        return pair.score(ranking.size - found.effect, weighted_residual=-found.weighted_residual)

    return ranking.contrast.pair.scored(score_of).estimate(level)


def slope_of(ranking: Ranking, level: float = 0.95) -> Estimate | None:
    """The least-squares slope of the effect on the score; None for a constant score."""
    return None if np.ptp(ranking.size) == 0 else ranking.estimate(_slope_score, level)


def _slope_score(ranking: Ranking) -> Score:
    contrast = ranking.contrast
    centred = ranking.size - contrast.weight @ ranking.size
    return contrast.covariance(centred, a=centred**2)


def table_of(ranking: Ranking, n_bins: int = 10, level: float = 0.95) -> ResultTable:
    require_count("n_bins", n_bins, 1, most=100)
    cuts = np.linspace(0, 1, n_bins + 1)
    by_block = np.bincount(ranking.block, ranking.contrast.weight * ranking.size)
    predicted = n_bins * np.diff(np.interp(cuts, ranking.edges, np.append(0, by_block.cumsum())))
    observed = ranking.effects(cuts[:-1], cuts[1:], level)
    return ResultTable(
        [
            {
                "bin": i + 1,
                "from": top,
                "to": bottom,
                "predicted": float(predicted[i]),
                "observed": observed[i],
            }
            for i, (top, bottom) in enumerate(pairwise(cuts.tolist()))
        ]
    )
