"""How strong a hidden confounder would have to be to explain an observational effect away."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from scipy import special

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.folds import spread_rows
from halfseen._base.parameters import TRIAL
from halfseen._base.results import ResultTable
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._causal.trial import Contrast, in_own_arm
from halfseen._parallel.dispatch import scalable
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result
from halfseen.effects.average import effect_of, is_common, opposite, ratio_of
from halfseen.effects.estimands import Effect, tilt_of, tilted
from halfseen.effects.surrogate import unique_parts
from halfseen.inference import Estimate
from halfseen.typing import Label, OneOrByArm, VectorLike

# The log risk ratio of a difference of one standard deviation (VanderWeele and Ding 2017).
_LOG_RATIO_PER_DEVIATION = 0.91
# The surrogate is fitted to predictions, which have no noise, so more rows would add little.
_SURROGATE_ROWS = 10_000
# Chances beyond these log-odds are all but certain, and their differences mean nothing.
_FARTHEST_LOG_ODDS = 7.0
# Averaging over noise of variance v divides log-odds by the root of 1 plus this times v.
_ATTENUATION = 0.346
_MOST_SHARE = 0.99  # at a share of 1 the bound on the bias is infinite


@dataclass(frozen=True)
class Sensitivity(Result):
    """How strong an unmeasured confounder would have to be to erase an effect.

    Each ``_limit`` is the same for the end of the interval nearer to no effect: 1 or 0 where the
    interval already holds it.

    Attributes
    ----------
    effect : Effect
        The effect, if there is no such confounder.
    e_value, e_value_limit : float
        The least risk ratio that it would need with both the treatment and the outcome. Of a
        binary outcome, that is for the value that is rarer among the controls.
    robustness_value, robustness_value_limit : float
        The least share that it would have to explain of both the outcome's residual variance and
        the variance of the weights that balance the arms.
    benchmarks : ResultTable
        For each ``feature``, strongest first: those two shares for a confounder as strong as it,
        ``outcome_share`` and ``treatment_share``, and the largest ``bias`` that they allow.

    Examples
    --------
    >>> from halfseen import datasets, effects
    >>> trial = datasets.make_uplift(2000, 3)
    >>> found = effects.sensitivity(trial.y, trial.treatment, X=trial.X)
    >>> print(1 <= found.e_value_limit < found.e_value, len(found.benchmarks))
    True 3
    """

    effect: Effect
    e_value: float
    e_value_limit: float
    robustness_value: float
    robustness_value_limit: float
    benchmarks: ResultTable

    @property
    def strongest(self) -> dict[str, Any] | None:
        """The first row of ``benchmarks``, if there is one."""
        return next(iter(self.benchmarks), None)

    @property
    def withstands_strongest(self) -> bool | None:
        """Whether the interval would still exclude zero after that row's bias."""
        return None if self.strongest is None else _clearance(self.effect) > self.strongest["bias"]


@documented(TRIAL)
@use_threads(-1)
@scalable
def sensitivity(
    y: VectorLike,
    treatment: VectorLike,
    *,
    estimand: str = "ate",
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """Sensitivity to unmeasured confounding: an effect's E-value and robustness value.

    Each feature's own strength is given as a benchmark. With ``X``, the ``propensity`` is
    "estimate" unless it is given.

    Returns
    -------
    Sensitivity, or a dict of them by arm

    References
    ----------
    VanderWeele and Ding (2017). Sensitivity analysis in observational research: introducing the
    E-value.

    Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022). Long story short.

    Examples
    --------
    >>> from halfseen import effects
    >>> y, arm = [0, 1, 0, 0, 1, 1, 0, 0] * 50, [0, 0, 0, 0, 1, 1, 1, 1] * 50
    >>> print(round(effects.sensitivity(y, arm).e_value, 2))  # of a risk ratio of 2
    3.41
    """
    if options.get("X") is not None:
        options.setdefault("propensity", "estimate")
    study = read_study(y, treatment, options, estimand=estimand)

    def compute(code: int) -> Sensitivity:
        effect = effect_of(study.trial, code, study.expected, level, estimand=estimand)
        return sensitivity_of(study, code, effect)

    return study.for_arms(arm, compute)


def sensitivity_of(study: Study, arm: int, effect: Effect) -> Sensitivity:
    """The E-value goes by the ratio of a chance's rarer value, or else in standard deviations."""
    rarer, ratio = (study.trial, study.expected), None
    if study.trial.is_chance:
        rarer = opposite(*rarer) if is_common(study.trial) else rarer
        ratio = ratio_of(*rarer, arm, effect.estimand, level=effect.level)
    contrast = study.contrast(arm)
    pair = tilted(study.trial, contrast, effect.estimand)[0]
    seen = pair.as_seen.unit_weight
    noise = float(seen @ contrast.residual**2)
    # The squared weights, less the first-order effect of the propensities' errors on their mean.
    chance = pair.chance(1)
    due = _weight_variance(chance, pair.unit_weight, effect.estimand)
    observed = _weight_variance(chance, pair.unit_weight, effect.estimand, pair.arm)
    scale = math.sqrt(noise * max(2 * due - observed, min(due, observed) / 2))
    sizes = abs(effect.estimate), _clearance(effect)
    if ratio is None:
        within = replace(contrast, expected=None).residual
        deviation = math.sqrt(seen @ within**2)
        logs = [_LOG_RATIO_PER_DEVIATION * size / (deviation or math.inf) for size in sizes]
    else:
        low, high = math.log(ratio.low), math.log(ratio.high)
        logs = [abs(math.log(ratio.estimate)), max(low, -high, 0) * (sizes[1] > 0)]
    e_value, e_value_limit = map(_e_value, logs)
    value, limit = (_robustness(size, scale) for size in sizes)
    rows = _benchmarks(study, contrast, effect.estimand, noise, scale)
    return Sensitivity(effect, e_value, e_value_limit, value, limit, ResultTable(rows))


def _clearance(effect: Estimate) -> float:
    return max(effect.low, -effect.high, 0.0)


def _e_value(log_ratio: float) -> float:
    ratio = math.exp(min(log_ratio, 300))
    return ratio + math.sqrt(ratio * (ratio - 1))


def _robustness(size: float, scale: float) -> float:
    """The share r at which the largest bias, scale * r / sqrt(1 - r), has this size."""
    return 2 * size / (size + math.hypot(size, 2 * scale)) if size else 0.0


def _weight_variance(
    chance: Array, weight: Array, estimand: str, arm: Array | None = None
) -> float:
    """The mean square of the weights that balance the arms: as expected, or in these arms."""
    tilt = tilt_of(chance, estimand)
    divisor = chance * (1 - chance) if arm is None else np.where(arm == 1, chance, 1 - chance) ** 2
    return float(weight @ (tilt**2 / divisor) / np.sum(weight * tilt) ** 2)


def _benchmarks(
    study: Study, contrast: Contrast, estimand: str, noise: float, scale: float
) -> list[dict[str, Any]]:
    """What each model would lose without each feature, worked out with no new fit of either."""
    if study.design is None or study.encoder is None or contrast.expected is None or noise == 0:
        return []
    rows = spread_rows(len(contrast.pair), _SURROGATE_ROWS)
    design = study.design.without_frame().take(contrast.rows).take(rows)
    pair, expected = contrast.pair.take(rows), contrast.expected[rows]
    weight = pair.weight / pair.weight.sum()
    log_odds = special.logit(pair.chance(1)).clip(-_FARTHEST_LOG_ODDS, _FARTHEST_LOG_ODDS)
    whole = _weight_variance(special.expit(log_odds), weight, estimand)
    found = []
    for position, parts in unique_parts(design, np.column_stack([expected, log_odds]), weight):
        spread = weight @ parts[:, 2] ** 2
        rest = (log_odds - parts[:, 2]) / math.sqrt(1 + _ATTENUATION * spread)
        without = special.expit(rest.clip(log_odds.min(), log_odds.max()))
        treatment = min(
            max(whole / _weight_variance(without, weight, estimand) - 1, 0), _MOST_SHARE
        )
        # Without the feature, the arm would stand in for part of it.
        lost = replace(pair, outcome=in_own_arm(parts, pair.arm), propensity=None, loss=None)
        outcome = min(float(weight @ lost.contrast(1).residual ** 2) / noise, 1.0)
        found.append(
            {
                "feature": study.encoder.schema.names[position],
                "outcome_share": outcome,
                "treatment_share": treatment,
                "bias": scale * math.sqrt(outcome * treatment / (1 - treatment)),
            }
        )
    return sorted(found, key=lambda row: -row["bias"])
