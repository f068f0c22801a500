"""How much an effect hangs on the outcomes that were lost: bounds, and the tipping point."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.folds import sample_of
from halfseen._base.parameters import TRIAL
from halfseen._causal.score import Score
from halfseen._causal.study import StudyOptions, read_study
from halfseen._causal.trial import Trial
from halfseen._parallel.dispatch import scalable
from halfseen._parallel.partitions import use_threads
from halfseen.display import Figure, Result
from halfseen.effects.average import effect_of, effect_score
from halfseen.effects.estimands import arm_mean, tilted
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.typing import Label, OneOrByArm, VectorLike

Limits = tuple[float, float]


@dataclass(frozen=True)
class EffectBounds(Figure):
    """The least and the most that a partially identified effect can be.

    Attributes
    ----------
    least, most
        The estimated bounds.
    low, high
        A confidence interval that holds both.

    Examples
    --------
    >>> from halfseen import effects
    >>> y, arm = [0, 1, 0, 0, 1, 1, 1, None] * 50, [0, 0, 0, 0, 1, 1, 1, 1] * 50
    >>> bounds = effects.lost_outcome_bounds(y, arm).manski
    >>> round(bounds.least, 2), round(bounds.most, 2)
    (0.5, 0.75)
    """

    least: float
    most: float
    low: float
    high: float

    @classmethod
    def between(cls, *ends: Estimate) -> EffectBounds:
        """:meta private:"""
        least, most = sorted(ends, key=float)
        return cls(least.estimate, most.estimate, least.low, most.high)

    def __str__(self) -> str:
        return f"{self.least:.4g} to {self.most:.4g} (interval {self.low:.4g} to {self.high:.4g})"


@dataclass(frozen=True)
class LostInArm(Result):
    """One arm's loss to follow-up, and its tipping point.

    Attributes
    ----------
    share
        The share of the arm that was lost, weighted as the effect is.
    assumed_mean
        The mean outcome that the estimate takes them to have; None if none was lost.
    tipping_mean
        Their mean at which the effect's interval would just reach zero, if the other arm stays as
        assumed. None where no possible mean would do that. Without limits, an outcome that was
        never seen below zero is taken not to go there, on average.

    Examples
    --------
    >>> from halfseen import effects
    >>> y, arm = [0, 1, 0, 0, 1, 1, 0, None] * 50, [0, 0, 0, 0, 1, 1, 1, 1] * 50
    >>> lost = effects.lost_outcome_bounds(y, arm).treated
    >>> print(f"{lost.share:.2f} were lost, with a mean taken to be {lost.assumed_mean:.2f}")
    0.25 were lost, with a mean taken to be 0.67
    """

    share: float
    assumed_mean: float | None
    tipping_mean: float | None


@dataclass(frozen=True)
class LostOutcomes(Result):
    """An effect, and what missing outcomes could do to it, from :func:`lost_outcome_bounds`.

    Attributes
    ----------
    effect
        The effect if outcomes are missing at random, given the arm and the features.
    loss_difference
        The treated arm's effect on the chance of being lost.
    manski
        Bounds for any outcomes of the lost; None for a continuous outcome without limits.
    lee
        Bounds if only the difference in loss is selective, and it is wholly so.
    control, treated : LostInArm
        Each arm's losses.

    Examples
    --------
    >>> from halfseen import effects
    >>> y, arm = [0, 1, 0, 0, 1, 1, 0, None] * 50, [0, 0, 0, 0, 1, 1, 1, 1] * 50
    >>> round(effects.lost_outcome_bounds(y, arm).loss_difference.estimate, 2)
    0.25
    """

    effect: Estimate
    loss_difference: Estimate
    manski: EffectBounds | None
    lee: EffectBounds
    control: LostInArm
    treated: LostInArm


@documented(TRIAL)
@use_threads(-1)
@scalable
def lost_outcome_bounds(
    y: VectorLike,
    treatment: VectorLike,
    *,
    limits: Limits | None = None,
    estimand: str = "ate",
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """Manski and Lee bounds on the ATE where outcomes are missing, and its tipping points.

    Parameters
    ----------
    y
        Each row's outcome, missing where it was lost.
    limits
        The lowest and the highest possible value of a continuous outcome. Those of a binary outcome
        or a time are known.

    Returns
    -------
    LostOutcomes, or a dict of them by arm

    References
    ----------
    Manski (1990). Nonparametric bounds on treatment effects.

    Lee (2009). Training, wages, and sample selection: estimating sharp bounds on treatment effects.

    Examples
    --------
    >>> from halfseen import effects
    >>> y, arm = [0, 1, 0, 0, 1, 1, 0, None] * 50, [0, 0, 0, 0, 1, 1, 1, 1] * 50
    >>> found = effects.lost_outcome_bounds(y, arm)
    >>> [round(each, 2) for each in (found.manski.least, found.effect.estimate, found.manski.most)]
    [0.25, 0.42, 0.5]
    """
    options.setdefault("missing_outcome", "lost")
    study = read_study(y, treatment, options, estimand=estimand)
    trial = study.trial
    if trial.loss is None:
        trial = replace(trial, loss=study.nuisances.loss(np.ones_like(trial.arm, bool)))
    if limits is not None:
        _require_limits(limits, trial)
    return study.for_arms(
        arm, lambda code: losses_of(trial, code, study.expected, estimand, level, limits)
    )


def losses_of(
    trial: Trial,
    arm: int,
    expected: Array | None,
    estimand: str = "ate",
    level: float = 0.95,
    limits: Limits | None = None,
) -> LostOutcomes:
    """:func:`lost_outcome_bounds` for a trial that has been read."""
    assert trial.loss is not None
    if trial.is_bounded:
        limits = 0.0, trial.largest_effect

    def effect_in(trial: Trial, expected: Array | None) -> Estimate:
        return effect_of(trial, arm, expected, level, estimand=estimand)

    def trimmed(side: int) -> Estimate:
        score = trial.scored(lambda each: _trimmed(each, arm, expected, estimand, side))
        return trial.possible(score.estimate(level))

    effect, manski = effect_in(trial, expected), None
    if limits is not None:
        ends = (effect_in(*_filled(trial, expected, *each)) for each in (limits, limits[::-1]))
        manski = EffectBounds.between(*ends)
    contrast = trial.contrast(arm, expected)
    people = tilted(trial, contrast, estimand)[1]
    return LostOutcomes(
        effect,
        effect_in(_of_being_seen(trial), trial.loss.chance).times(-1),
        manski,
        EffectBounds.between(trimmed(1), trimmed(-1)),
        *(_lost_in_arm(people, contrast.expected, code, effect, limits) for code in (0, 1)),
    )


def _of_being_seen(trial: Trial) -> Trial:
    assert trial.loss is not None
    plain: Any = {"positive": 1, "measure": None, "scenarios": None, "loss": None}
    return replace(trial, outcome=1.0 * trial.loss.is_seen, **plain)


def _filled(
    trial: Trial, expected: Array | None, control: float, treated: float
) -> tuple[Trial, Array | None]:
    """The trial and its predictions, had the lost in each arm had these outcomes."""
    loss = trial.loss
    assert loss is not None
    fill = np.where(trial.arm == 0, float(control), float(treated))
    outcome = np.where(loss.is_seen, trial.outcome, fill)
    scenarios = None if trial.scenarios is None else np.where(loss.is_seen, trial.scenarios, fill)
    if expected is not None:
        by_arm = np.array([control, *[treated] * len(trial.treated_arms)])
        expected = by_arm + loss.chance * (expected - by_arm)
    return replace(trial, outcome=outcome, scenarios=scenarios, loss=None), expected


def _trimmed(trial: Trial, arm: int, expected: Array | None, estimand: str, side: int) -> Score:
    """The effect once the fuller arm loses its highest outcomes (or lowest, for side -1) too.

    With k the share kept and c the cut, the mean of those kept is c + E[min(y - c, 0)] / k. An
    error in the cut moves that by nothing to first order, so a sample of the rows can set it.
    """
    pair, people, a = tilted(trial, trial.contrast(arm, expected), estimand)
    assert pair.loss is not None
    whole = _of_being_seen(pair), _of_being_seen(people), a, pair.loss.chance
    rates = [arm_mean(*whole, code) for code in (0, 1)]
    fuller = int(rates[1].value > rates[0].value)
    more, fewer = rates[fuller], rates[1 - fuller]
    kept = max(fewer.value / more.value, 1e-6)
    share, y = people.share * (pair.arm == fuller), side * pair.outcome
    if trial.measure is None:
        rows = sample_of(y)
        cut = np.quantile(y[rows], kept, weights=share[rows], method="inverted_cdf")
        below = np.minimum(y - cut, 0)
    else:  # pseudo-outcomes spread more than true ones, of which only the limit is known
        cut = max(side, 0) * trial.largest_effect
        below = y - cut
    mean, depth = float(share @ y), float(share @ below)
    errors = share * ((below - depth) / kept - (y - mean))
    errors = errors - depth / kept * (fewer.errors / fewer.value - more.errors / more.value)
    sign, effect = side * (2 * fuller - 1), effect_score(trial, arm, expected, estimand=estimand)
    value = effect.value + sign * (cut + depth / kept - mean)
    b = value + (effect.errors + sign * errors) / effect.weight
    return replace(effect, b=b, a=None, weighted_residual=None)


def _lost_in_arm(
    people: Trial, expected: Array | None, arm: int, effect: Estimate, limits: Limits | None
) -> LostInArm:
    assert people.loss is not None
    inside = people.arm == arm
    lost = _of_being_seen(people).share * (inside & ~people.loss.is_seen)
    if (share := float(lost.sum())) == 0:
        return LostInArm(0.0, None, None)
    if expected is None:
        assumed = float((people.share * inside) @ people.outcome)
    else:
        assumed = float(lost @ expected[:, arm]) / share
    nearer = effect.low if effect.estimate > 0 else effect.high
    tipping = assumed - (2 * arm - 1) * nearer / share
    low, high = limits or (0 if people.outcome.min() >= 0 else -np.inf, np.inf)
    return LostInArm(share, assumed, tipping if low <= tipping <= high else None)


def _require_limits(limits: Any, trial: Trial) -> None:
    if trial.is_bounded:
        raise InputError("The limits of this outcome are known.", "Leave limits out.")
    least, most = trial.outcome.min(), trial.outcome.max()
    is_pair = np.shape(limits) == (2,) and np.asarray(limits).dtype.kind in "iuf"
    if not (is_pair and -np.inf < limits[0] <= least and most <= limits[1] < np.inf):
        raise InputError(
            f"limits is {limits!r}, and the outcomes seen run from {least:g} to {most:g}.",
            "Give two finite numbers: the lowest and the highest outcome possible.",
        )
