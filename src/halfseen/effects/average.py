"""The average effect, by inverse weighting or doubly robust scores."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from halfseen.errors import InputError, nearest
from halfseen.inference import Estimate, critical_value, effective_size, from_std_error
from halfseen.partitions import use_threads
from halfseen.trial.data import Contrast, Trial
from halfseen.trial.study import Study, StudyOptions, read_study

METHODS = ("aipw", "hajek", "horvitz-thompson")
_FEW_EVENTS = 5


@use_threads(-1)
def average_effect(
    y: Any,
    treatment: Any,
    *,
    method: str = "aipw",
    arm: Any = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> Any:
    """The mean outcome if everyone were treated, minus that if no one were.

    Parameters
    ----------
    y, treatment : (n,) outcomes and arms
    method : {"aipw", "hajek", "horvitz-thompson"}
        AIPW corrects a cross-fitted model of the outcome on ``X``; without ``X`` it equals
        Hajek, the difference of the weighted means. Horvitz-Thompson divides by n instead of
        by the summed weights: exactly unbiased with known propensities, but noisier.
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
    name = str(method).lower().replace("_", "-").replace("á", "a")
    name = "horvitz-thompson" if name == "ht" else name
    if name not in METHODS:
        raise InputError(f"There is no method {method!r}.", nearest(method, METHODS))
    study = read_study(y, treatment, options)
    return study.for_arms(arm, lambda code: effect_of(study, code, level, name))


def effect_of(study: Study, arm: int, level: float = 0.95, method: str = "aipw") -> Estimate:
    trial = study.trial
    contrast = study.contrast(arm) if method == "aipw" else trial.contrast(arm)
    # With the observed shares as propensities, Horvitz-Thompson is Hajek, variance included.
    if method == "horvitz-thompson" and trial.propensity is not None:
        contrast = _unnormalised(contrast, trial, arm)
    estimate = contrast.estimate(contrast.mean, contrast.effect - contrast.mean, level)
    return _allow_for_few_events(estimate, trial, arm) if trial.is_binary else estimate


def _unnormalised(contrast: Contrast, trial: Trial, arm: int) -> Contrast:
    """Horvitz-Thompson's terms, over all rows that carry weight."""
    rows = np.flatnonzero(trial.weight)
    sign = (trial.arm == arm) / trial.chance(arm) - (trial.arm == 0) / trial.chance(0)
    return replace(
        contrast,
        rows=rows,
        effect=(sign * trial.outcome)[rows],
        weight=trial.weight[rows] / trial.weight.sum(),
        treated=trial.arm[rows] == arm,
        groups=None if trial.groups is None else trial.groups[rows],
    )


def _allow_for_few_events(estimate: Estimate, trial: Trial, arm: int) -> Estimate:
    """An arm with hardly any events shows too little variance: add Agresti and Caffo's."""
    extra = 0.0
    for code in (0, arm):
        inside = trial.arm == code
        size, rate = effective_size(trial.share[inside]), trial.share[inside] @ trial.outcome[inside]
        if size * min(rate, 1 - rate) < _FEW_EVENTS:
            smoothed = (size * rate + 1) / (size + 2)
            extra += (smoothed * (1 - smoothed) - rate * (1 - rate)) / size
    if extra <= 0:
        return estimate
    # Starting from the interval's own width keeps its allowance for few degrees of freedom.
    reach = (estimate.high - estimate.estimate) / critical_value(estimate.level)
    std_error = float(np.sqrt(reach**2 + extra))
    return from_std_error(estimate.estimate, std_error, estimate.level, estimate.n_effective)
