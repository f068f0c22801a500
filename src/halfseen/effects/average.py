"""The average effect, by inverse weighting or doubly robust scores."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from halfseen.arrays import Array
from halfseen.effects.matching import matched_score
from halfseen.inference import Estimate
from halfseen.partitions import use_threads
from halfseen.scale import scalable
from halfseen.settings import require_choice
from halfseen.trial.data import Trial
from halfseen.trial.score import Score
from halfseen.trial.study import StudyOptions, read_study

METHODS = ("aipw", "hajek", "horvitz-thompson", "matching")
_FEW_EVENTS = 5


@use_threads(-1)
@scalable
def average_effect(
    y: Any,
    treatment: Any,
    *,
    method: str = "aipw",
    caliper: float = 0.2,
    arm: Any = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> Any:
    """The mean outcome if everyone were treated, minus that if no one were.

    Parameters
    ----------
    y, treatment : (n,) outcomes and arms
    method : {"aipw", "hajek", "horvitz-thompson", "matching"}
        AIPW corrects a cross-fitted model of the outcome on ``X``; without ``X`` it equals
        Hajek, the difference of the weighted means. Horvitz-Thompson divides by n instead of
        by the summed weights: exactly unbiased with known propensities, but noisier.
        Matching pairs each row with the nearest of the other arm by propensity.
    caliper : for matching, the farthest match in standard deviations of the propensity's logit
    arm : the treated arm to compare, where there are several
    level : the confidence level
    **options : see :class:`halfseen.trial.study.StudyOptions`

    Returns
    -------
    Estimate, or a dict of them by arm where there are several and none is chosen

    Notes
    -----
    With ``propensity="estimate"`` this assumes that ``X`` holds everything that affected both
    the treatment and the outcome.
    """
    require_choice("method", method, METHODS)
    study = read_study(y, treatment, options)
    expected = study.expected if method in ("aipw", "matching") else None
    return study.for_arms(
        arm, lambda code: effect_of(study.trial, code, expected, level, method, caliper)
    )


def effect_of(
    trial: Trial,
    arm: int,
    expected: Array | None,
    level: float = 0.95,
    method: str = "aipw",
    caliper: float = 0.2,
) -> Estimate:
    """The mean of a contrast, by default the doubly robust one."""
    score = trial.scored(lambda version: effect_score(version, arm, expected, method, caliper))
    return trial.possible(score.estimate(level))


def effect_score(
    trial: Trial, arm: int, expected: Array | None, method: str = "aipw", caliper: float = 0.2
) -> Score:
    contrast = trial.contrast(arm, expected)
    if method == "matching":
        score = matched_score(contrast.pair, contrast.expected, caliper)
    # With the observed shares as propensities, Horvitz-Thompson is Hajek, variance included.
    elif method == "horvitz-thompson" and trial.propensity is not None:
        score = replace(_unnormalised(trial, arm), n_effective=contrast.pair.n_effective)
    else:
        score = contrast.average
    extra = _few_events_variance(trial, arm) if trial.is_chance else 0.0
    return replace(score, extra_variance=max(extra, contrast.pair.unseen_variance.sum()))


def _unnormalised(trial: Trial, arm: int) -> Score:
    """Horvitz-Thompson's terms, over all rows that carry weight."""
    used = trial.take(np.flatnonzero(trial.weight))
    sign = (used.arm == arm) / used.chance(arm) - (used.arm == 0) / used.chance(0)
    return replace(used.score(sign * used.outcome), strata=used.arm == arm)


def _few_events_variance(trial: Trial, arm: int) -> float:
    """An arm with hardly any events shows too little variance: add Agresti and Caffo's."""
    extra, rates = 0.0, np.abs(trial.arm_totals(trial.share * trial.outcome)).clip(max=1)
    sizes = 1 / trial.arm_totals(trial.share**2)
    for size, rate in zip(sizes[[0, arm]].tolist(), rates[[0, arm]].tolist(), strict=True):
        if size * min(rate, 1 - rate) < _FEW_EVENTS:
            smoothed = (size * rate + 1) / (size + 2)
            extra += (smoothed * (1 - smoothed) - rate * (1 - rate)) / size
    return extra
