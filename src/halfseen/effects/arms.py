"""Each arm's mean outcome, the contrast of any two arms, and the number needed to treat."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Unpack

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_choice
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._base.results import ResultTable
from halfseen._causal.score import Score
from halfseen._causal.study import StudyOptions, read_study
from halfseen._causal.tails import Tails
from halfseen._causal.trial import Trial
from halfseen._parallel.blocks import look_up
from halfseen._parallel.dispatch import scalable
from halfseen._parallel.partitions import use_threads
from halfseen.display import ByArm, Figure
from halfseen.effects.average import effect_of
from halfseen.effects.estimands import SCALES, Effect, arm_mean, tilted
from halfseen.errors import InputError
from halfseen.inference import Estimate, finite
from halfseen.typing import VectorLike


@dataclass(frozen=True)
class Counts:
    """What an arm holds; see :class:`ArmMean`."""

    rows: int
    seen: int
    events: int | None
    crude: float


@documented()
@dataclass(frozen=True)
class ArmMean(Counts, Estimate):
    """The mean outcome had everyone been in one arm, from :func:`arm_means`.

    Attributes
    ----------
    rows, seen
        How many rows the arm has, and how many of them have an outcome.
    events
        How many of those count as 1; None for a continuous, censored or under-recorded outcome.
    crude
        Their mean under any sampling weights, with no other adjustment.

    Examples
    --------
    >>> from halfseen import effects
    >>> means = effects.arm_means([0, 1, 0, 0, 1, 1, 1, 0] * 25, [0, 0, 0, 0, 1, 1, 1, 1] * 25)
    >>> means[1].rows, means[1].events, round(means[1].estimate, 2)
    (100, 75, 0.75)
    """


@dataclass(frozen=True)
class NumberNeeded(Figure):
    """The number needed to treat (NNT) for one more event; a negative number is for one fewer.

    Attributes
    ----------
    estimate
        One over the difference in risk.
    low, high
        One over the upper end of its interval, and one over the lower end.
    passes_infinity : bool
        Whether the difference may be zero. The interval then runs from ``low`` up to infinity, and
        on from minus infinity to ``high``.

    Examples
    --------
    >>> from halfseen import effects
    >>> effect = effects.average_effect([0, 1, 1, 0] * 50, [0, 0, 1, 1] * 50)
    >>> effects.number_needed(effect).passes_infinity  # the arms do equally well
    True
    """

    estimate: float
    low: float
    high: float
    passes_infinity: bool

    def summary(self) -> State:
        """The fields as JSON can hold them.

        Returns
        -------
        dict
            Each field by name, with None for infinity.
        """
        return {name: finite(value) for name, value in vars(self).items()}

    def __str__(self) -> str:
        way = "to infinity to" if self.passes_infinity else "to"
        return f"{self.estimate:.4g} ({self.low:.4g} {way} {self.high:.4g})"


@documented(TRIAL)
@use_threads(-1)
@scalable
def arm_means(
    y: VectorLike,
    treatment: VectorLike,
    *,
    estimand: str = "ate",
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> dict[Any, ArmMean]:
    """Each arm's risk or mean outcome had everyone been in it, by AIPW.

    The estimate of :func:`average_effect` is the difference of two of these means. An ``estimand``
    other than "ate" needs two arms.

    Returns
    -------
    dict
        An :class:`ArmMean` for each arm, the control first.

    References
    ----------
    Robins, Rotnitzky and Zhao (1994). Estimation of regression coefficients when some regressors
    are not always observed.

    Examples
    --------
    >>> from halfseen import datasets, effects
    >>> trial = datasets.make_uplift(2000, 3)
    >>> means = effects.arm_means(trial.y, trial.treatment)
    >>> {arm: round(mean.estimate, 2) for arm, mean in means.items()}
    {0: 0.3, 1: 0.38}
    """
    study = read_study(y, treatment, options, estimand=estimand)
    trial, expected = study.trial, study.expected
    if estimand != "ate" and len(trial.arms) > 2:
        raise InputError(
            f"With estimand={estimand!r}, each treated arm is compared among other people.",
            "Give the rows of two arms at a time, or leave the estimand out.",
        )
    pairs = zip(means_of(trial, expected, estimand, level=level), counts_of(trial), strict=True)
    means = (ArmMean(**vars(mean), **vars(counts)) for mean, counts in pairs)
    return ByArm(zip(trial.arms, means, strict=True))


@documented(TRIAL)
@use_threads(-1)
@scalable
def arm_contrasts(
    y: VectorLike,
    treatment: VectorLike,
    *,
    scale: str = "difference",
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> ResultTable:
    """The average treatment effect of each arm against each other one.

    Returns
    -------
    ResultTable
        With ``arm``, ``versus`` and ``effect``. Each interval holds on its own.

    Examples
    --------
    >>> from halfseen import effects
    >>> y, arm = [1, 2, 3, 4, 7, 8] * 20, ["a", "a", "b", "b", "c", "c"] * 20
    >>> for row in effects.arm_contrasts(y, arm, control="a"):
    ...     print(row["arm"], row["versus"], round(row["effect"].estimate, 1))
    b a 2.0
    c a 6.0
    c b 4.0
    """
    require_choice("scale", scale, SCALES)
    study = read_study(y, treatment, options, estimand="ate")
    arms, effects = study.trial.arms, contrasts_of(study.trial, study.expected, scale, level)
    return ResultTable(
        [{"arm": arms[a], "versus": arms[b], "effect": each} for (a, b), each in effects.items()]
    )


def number_needed(difference: Estimate) -> NumberNeeded:
    """The number needed to treat (NNT): one over a difference in risk.

    Parameters
    ----------
    difference
        An effect on a binary outcome, such as that of :func:`average_effect`.

    Returns
    -------
    NumberNeeded

    References
    ----------
    Altman (1998). Confidence intervals for the number needed to treat.

    Examples
    --------
    >>> from halfseen import effects
    >>> y, arm = [0, 1, 0, 0, 1, 1, 0, 0] * 50, [0, 0, 0, 0, 1, 1, 1, 1] * 50
    >>> effect = effects.average_effect(y, arm)
    >>> print(round(effects.number_needed(effect).estimate))  # the risk rises from 25% to 50%
    4
    """
    if getattr(difference, "scale", "difference") != "difference":
        raise InputError("The number needed to treat rests on a difference.", "Leave scale out.")
    ends = difference.estimate, difference.high, difference.low
    value, low, high = (1 / end if end else np.inf for end in ends)
    return NumberNeeded(value, low, high, bool(difference.low <= 0 <= difference.high))


def counts_of(trial: Trial) -> list[Counts]:
    weight = trial.weight if trial.loss is None else trial.weight * trial.loss.is_seen
    rows, seen = (trial.arm_totals(1.0 * (each > 0)).tolist() for each in (trial.weight, weight))
    crude = trial.arm_totals(weight * trial.outcome) / trial.arm_totals(weight)
    events = trial.arm_totals((weight > 0) * trial.outcome) if trial.is_binary else None
    return [
        Counts(int(rows[arm]), int(seen[arm]), None if events is None else int(events[arm]), mean)
        for arm, mean in enumerate(crude.tolist())
    ]


def means_of(
    trial: Trial, expected: Array | None, estimand: str = "ate", arm: int = 1, level: float = 0.95
) -> list[Estimate]:
    """Every arm's mean; for another estimand than "ate", the control's and this ``arm``'s."""
    if trial.weight.min() == 0:
        rows = np.flatnonzero(trial.weight)
        trial, expected = trial.take(rows), None if expected is None else expected[rows]
    is_pair = estimand != "ate" or len(trial.arms) == 2

    def score_of(version: Trial, code: int) -> Score:
        if is_pair:
            contrast = version.contrast(arm, expected)
            return _mean_score(*tilted(version, contrast, estimand), contrast.expected, code)
        score = _mean_score(version, version, None, expected, code)
        if code == 0 or expected is None:
            return score
        # An effect averages the predictions over its own two arms. Follow it, so that they agree.
        control = arm_mean(version, version, None, expected, 0).value
        shift = control + version.contrast(code, expected).mean - score.value
        return replace(score, b=score.b + shift, extra_variance=shift**2)

    means = [
        trial.scored(lambda version, code=code: score_of(version, code)).estimate(level)  # type: ignore[misc]
        for code in range(2 if is_pair else len(trial.arms))
    ]
    return [mean.clipped(0, trial.largest_effect) for mean in means] if trial.is_bounded else means


def contrasts_of(
    trial: Trial,
    expected: Array | None,
    scale: str = "difference",
    level: float = 0.95,
    first: int = 0,
) -> dict[tuple[int, int], Effect]:
    """By the codes of an arm and of an earlier one, from ``first`` on, the effect between them."""
    codes, found = range(len(trial.arms)), {}
    effects = [0.0, *(trial.contrast(arm, expected).mean for arm in trial.treated_arms)]
    for versus, arm in combinations(codes[first:], 2):
        order = [versus, *(code for code in codes if code != versus)]
        turned = replace(
            trial,
            arm=look_up(np.argsort(order).astype(np.int8), trial.arm),
            arms=[trial.arms[code] for code in order],
            propensity=None if trial.propensity is None else trial.propensity[:, order],
            loss=trial.loss and replace(trial.loss, chance=trial.loss.chance[:, order]),
        )
        predicted = None if expected is None else expected[:, order]
        effect = effect_of(turned, arm, predicted, level, scale=scale)
        if scale == "difference" and versus and expected is not None:  # as in means_of
            shift = effects[arm] - effects[versus] - effect.estimate
            effect = Effect(**vars(trial.possible(effect.plus(shift))))
        found[arm, versus] = effect
    return found


def _mean_score(pair: Trial, people: Trial, a: Any, expected: Array | None, arm: int) -> Score:
    score, loading = arm_mean(pair, people, a, expected, arm), people.share * (pair.arm == arm)
    score = replace(score, n_effective=float(1 / (loading @ loading)))
    if pair.is_chance:
        # As in Wilson's interval, each risk is judged by the variance that it would have.
        risk = min(max(score.value, 0.0), 1.0)
        spread = risk * (1 - risk)
        size = spread / score.spread[0] if spread * score.spread[0] > 1e-18 else None
        return replace(score, skew=(1 - 2 * risk) / float(size or pair.units.sizes[arm]))
    own = score.value if expected is None else expected[:, arm]
    tails = Tails.of((pair.outcome - own)[np.flatnonzero(loading)])
    least, skew = (0.0, 0.0) if tails is None else tails.corrections(loading)
    return replace(score, least_variance=least, skew=skew)
