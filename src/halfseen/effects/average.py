"""The average effect, by inverse weighting or doubly robust scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._causal.overlap import ESTIMANDS
from halfseen._causal.score import Score
from halfseen._causal.stratum_levels import with_levels
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._causal.trial import Trial
from halfseen._data.tables.columns import read_column
from halfseen._parallel.dispatch import scalable, whole_rows_for
from halfseen._parallel.partitions import use_threads
from halfseen.effects.compliers import (
    ComplierEffect,
    complier_effect,
    exact_where_constant,
    read_received,
    taking_of,
)
from halfseen.effects.estimands import (
    SCALES,
    Effect,
    OutOfRange,
    arm_mean,
    log_ratio,
    tilted,
    unlogged,
)
from halfseen.effects.matching import matched_score
from halfseen.errors import InputError, listed
from halfseen.typing import Label, OneOrByArm, VectorLike

METHODS = ("aipw", "hajek", "horvitz-thompson", "matching")
_LIMITED = {"horvitz-thompson": ["ate"], "matching": ["ate", "att", "atc"]}
_FEW_EVENTS = 5  # the usual least for a proportion's normal approximation


@documented(TRIAL)
@use_threads(-1)
@scalable
@whole_rows_for("Matching", lambda given: given.get("method") == "matching")
def average_effect(
    y: VectorLike,
    treatment: VectorLike,
    *,
    estimand: str = "ate",
    scale: str = "difference",
    method: str = "aipw",
    caliper: float = 0.2,
    arm: Label | None = None,
    received: VectorLike | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """The average treatment effect (ATE): the mean outcome with everyone treated, versus no one.

    Parameters
    ----------
    method : {"aipw", "hajek", "horvitz-thompson", "matching"}
        AIPW (augmented inverse propensity weighting) is doubly robust, and cross-fits its nuisance
        models on ``X``. Without ``X`` it equals Hajek, the difference of the weighted means.
        Horvitz-Thompson divides by n instead of by the summed weights: exactly unbiased with known
        propensities, but noisier. Matching pairs each row with the nearest of the other arm by
        propensity. These last two give differences only.
    caliper
        For matching, the farthest match in standard deviations of the propensity's logit.
    received
        Who received the treatment, as yes or no or by the arms' labels. The result is then the
        complier average causal effect (CACE), as a difference.

    Returns
    -------
    Effect, or a dict of them by arm
        With ``received`` it is a :class:`ComplierEffect`.

    Notes
    -----
    With ``propensity="estimate"`` this assumes that ``X`` holds everything that affected both
    the treatment and the outcome. With ``received`` it assumes that the arm acts only through
    what is received, and that no one does the opposite of their assignment (Angrist, Imbens and
    Rubin 1996). The interval is Fieller's, which holds however few comply.

    References
    ----------
    Robins, Rotnitzky and Zhao (1994). Estimation of regression coefficients when some regressors
    are not always observed.

    Li, Morgan and Zaslavsky (2018). Balancing covariates via propensity score weighting.

    Angrist, Imbens and Rubin (1996). Identification of causal effects using instrumental variables.

    Examples
    --------
    >>> from halfseen import datasets, effects
    >>> trial = datasets.make_uplift(4000, 3, effect=0, variation=0, confounding=1)
    >>> naive = effects.average_effect(trial.y, trial.treatment)
    >>> aipw = effects.average_effect(trial.y, trial.treatment, X=trial.X, propensity="estimate")
    >>> print(f"{naive.estimate:.2f} falls to {abs(aipw.estimate):.2f}")  # the true ATE is 0
    0.16 falls to 0.00
    """
    require_choice("method", method, METHODS)
    require_choice("estimand", estimand, ESTIMANDS)
    require_choice("scale", scale, SCALES)
    asked = {"estimand": estimand, "scale": scale}
    if method in _LIMITED and (estimand not in _LIMITED[method] or scale != "difference"):
        raise InputError(
            f"The method {method!r} gives only differences, for {listed(_LIMITED[method])}.",
            'For another estimand or scale, give method="aipw" or "hajek".',
        )
    if received is not None and (method in _LIMITED or (estimand, scale) != ("ate", "difference")):
        raise InputError(
            "With received, the effect is a difference among compliers.",
            'Leave out estimand and scale, and give method="aipw" or "hajek".',
        )
    study = read_study(y, treatment, options, estimand=estimand, received=received)
    if received is not None:
        taken = read_received(read_column(received, "received"), study.trial.arms, study.trial.arm)
        return study.for_arms(arm, compliers_of(study, taken, method, level))
    expected = _expected_for(study, method)
    # Within strata the weights already sum to the arms' sizes.
    method = "hajek" if study.strata and method == "horvitz-thompson" else method
    return study.for_arms(
        arm, lambda code: effect_of(study.trial, code, expected, level, method, caliper, **asked)
    )


def compliers_of(
    study: Study, received: Array, method: str = "aipw", level: float = 0.95
) -> Callable[[int], ComplierEffect]:
    """The function that gives, from a treated arm's code, its effect on compliers."""
    taking = taking_of(study, received)
    both = [
        (study.trial, _expected_for(study, method)),
        (taking.trial, exact_where_constant(taking.trial, _expected_for(taking, method))),
    ]
    return lambda arm: complier_effect(
        study.trial, arm, [scored_effect(trial, arm, expected) for trial, expected in both], level
    )


def _expected_for(study: Study, method: str) -> Array | None:
    """A method with no outcome regression still needs the strata's levels, or it runs wide."""
    if method in ("aipw", "matching"):
        return study.expected
    return None if study.strata is None else with_levels(study.trial, study.strata)


def effect_of(
    trial: Trial,
    arm: int,
    expected: Array | None,
    level: float = 0.95,
    method: str = "aipw",
    caliper: float = 0.2,
    *,
    estimand: str = "ate",
    scale: str = "difference",
) -> Effect:
    """:func:`average_effect` for a trial that has been read."""
    score = scored_effect(trial, arm, expected, method, caliper, estimand, scale)
    return as_effect(score, trial, level, estimand, scale)


def scored_effect(trial: Trial, *settings: Any, **named: Any) -> Score:
    """:func:`effect_score` with its scenarios, which are worked out once."""
    score = trial.scored(lambda version: effect_score(version, *settings, **named))
    ends = list(score.scenarios())
    return replace(score, scenarios=lambda: ends)


def as_effect(
    score: Score,
    trial: Trial,
    level: float = 0.95,
    estimand: str = "ate",
    scale: str = "difference",
) -> Effect:
    found = score.estimate(level)
    found = trial.possible(found) if scale == "difference" else unlogged(found)
    return Effect(**found.to_dict(), estimand=estimand, scale=scale)


def ratio_of(
    trial: Trial,
    expected: Array | None,
    arm: int,
    estimand: str = "ate",
    scale: str = "ratio",
    level: float = 0.95,
) -> Effect | None:
    """The effect on this scale, or None where a mean is out of its range, as with no events."""
    try:
        return effect_of(trial, arm, expected, level, estimand=estimand, scale=scale)
    except OutOfRange:
        return None


def is_common(trial: Trial) -> bool:
    """Whether the outcome is a chance that most controls have, whose ratio says little."""
    return bool(trial.is_chance and trial.arm_means()[0] > 0.5)


def opposite(trial: Trial, expected: Array | None) -> tuple[Trial, Array | None]:
    """The trial and predictions of a chance's complement, such as death for survival."""
    scenarios = None if trial.scenarios is None else 1 - trial.scenarios
    turned = replace(trial, outcome=1 - trial.outcome, scenarios=scenarios)
    return turned, None if expected is None else 1 - expected


def effect_score(
    trial: Trial,
    arm: int,
    expected: Array | None,
    method: str = "aipw",
    caliper: float = 0.2,
    estimand: str = "ate",
    scale: str = "difference",
) -> Score:
    contrast = trial.contrast(arm, expected)
    pair, people, a = tilted(trial, contrast, estimand)
    slopes = np.ones(2)
    if method == "matching":
        score = matched_score(pair, contrast.expected, caliper, a)
    # With the observed shares as propensities, Horvitz-Thompson is Hajek, variance included.
    elif method == "horvitz-thompson" and trial.propensity is not None:
        score = replace(_unnormalised(trial, arm), n_effective=pair.n_effective)
    elif a is None and scale == "difference":
        score = contrast.average
    else:
        means = [arm_mean(pair, people, a, contrast.expected, code) for code in (0, 1)]
        score = means[1].minus(means[0])
        if scale != "difference":
            score, slopes = log_ratio(means, people, scale)
    least, skew = contrast.rare_outcomes(people, slopes)
    extra = float(_few_events_variance(people) @ slopes**2)
    # A logarithm already takes the skew out.
    return replace(
        score, extra_variance=extra, least_variance=least, skew=skew * (scale == "difference")
    )


def _unnormalised(trial: Trial, arm: int) -> Score:
    """Horvitz-Thompson's terms, over all rows that carry weight."""
    used = trial.take(np.flatnonzero(trial.weight))
    sign = (used.arm == arm) / used.chance(arm) - (used.arm == 0) / used.chance(0)
    return used.score(sign * used.seen * used.outcome)


def _few_events_variance(pair: Trial) -> Array:
    """An arm with hardly any events shows too little variance: add Agresti and Caffo's."""
    if not pair.is_chance:
        return np.zeros(2)
    rate = np.abs(pair.arm_means()).clip(max=1)
    size = 1 / pair.arm_totals(pair.share**2)
    smoothed = (size * rate + 1) / (size + 2)
    is_few = size * np.minimum(rate, 1 - rate) < _FEW_EVENTS
    return is_few * (smoothed * (1 - smoothed) - rate * (1 - rate)) / size
