"""Whom an effect describes and on which scale: each is a few lines of scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._causal.overlap import ESTIMANDS
from halfseen._causal.score import Score
from halfseen._causal.trial import Contrast, Trial
from halfseen.errors import InputError
from halfseen.inference import Estimate

# From a row's chance of treatment and its arm: how much rows like it count, and the score a.
_TILTS: dict[str, Callable[[Array, Array], tuple[Array, Array]]] = {
    "att": lambda p, t: (p, t),
    "atc": lambda p, t: (1 - p, 1 - t),
    "overlap": lambda p, t: (p * (1 - p), (t - p) ** 2),
}
SCALES = {"difference": "", "ratio": "ratio ", "odds": "odds ratio "}


class OutOfRange(InputError):
    """An arm's mean has no logarithm, or no odds."""


@documented()
@dataclass(frozen=True)
class Effect(Estimate):
    """An estimate of an average treatment effect, which says whom it describes and on what scale.

    Attributes
    ----------
    estimand : {"ate", "att", "atc", "overlap"}
        Whom the effect is for.
    scale : {"difference", "ratio", "odds"}
        The ``p_value`` and ``is_positive`` of a ratio compare it with 1.

    Examples
    --------
    >>> from halfseen import datasets, effects
    >>> trial = datasets.make_uplift(2000, 3)
    >>> effect = effects.average_effect(trial.y, trial.treatment, scale="ratio")
    >>> effect.estimand, effect.scale, round(effect.estimate, 2)
    ('ate', 'ratio', 1.24)
    """

    estimand: str = "ate"
    scale: str = "difference"

    @property
    def is_positive(self) -> bool:
        """Whether the whole interval lies above no effect."""
        return self.low > (self.scale != "difference")

    def __str__(self) -> str:
        whom = "" if self.estimand == "ate" else f" among {ESTIMANDS[self.estimand]}"
        return f"{SCALES[self.scale]}{super().__str__()}{whom}"


def tilted(trial: Trial, contrast: Contrast, estimand: str) -> tuple[Trial, Trial, Any]:
    """The contrast's rows; the same, weighted to stand for the estimand's people; and ``a``."""
    if estimand == "ate":
        return contrast.pair, contrast.pair, None
    # These people are defined by the two arms alone, so the pair need not stand for the others.
    pair = replace(contrast.pair, weight=trial.weight[contrast.rows])
    return pair, *for_estimand(pair, estimand)


def for_estimand(pair: Trial, estimand: str) -> tuple[Trial, Any]:
    """Two arms, weighted to stand for the people of an estimand other than "ate"; and ``a``."""
    tilt, a = _TILTS[estimand](pair.chance(1), pair.arm)
    return replace(pair, weight=pair.weight * tilt), a


def tilt_of(chance: Array, estimand: str) -> Any:
    """How much people with this chance of treatment count for the estimand."""
    return 1.0 if estimand == "ate" else _TILTS[estimand](chance, chance)[0]


def arm_mean(pair: Trial, people: Trial, a: Any, expected: Array | None, arm: int) -> Score:
    """The doubly robust mean outcome of the estimand's people in this arm; see :func:`tilted`."""
    share = people.share * (pair.arm == arm)
    modelled = share @ pair.outcome if expected is None else expected[:, arm]
    portion: Any = 1.0 if a is None else a / (pair.unit_weight @ a)
    part = share * (pair.outcome - modelled)
    score = people.score(portion * modelled + part / pair.unit_weight, weighted_residual=part)
    return replace(score, a=None if a is None else portion, weight=pair.unit_weight)


def log_ratio(means: list[Score], people: Trial, scale: str) -> tuple[Score, Array]:
    """The log of the treated arm's mean or odds over the control's, and its slope in each mean."""
    is_odds = scale == "odds"
    if is_odds and not people.is_chance:
        raise InputError("Only a binary outcome or a chance has odds.", 'Give scale="ratio".')
    values = np.array([mean.value for mean in means])
    seen = people.arm_means()
    for name, *both in zip(people.arms, values, seen, strict=True):
        if wrong := [
            m for m in both if m <= 1e-12 * people.is_chance or (is_odds and m > 1 - 1e-9)
        ]:
            raise OutOfRange(
                f"The mean outcome in the arm {name!r} is {wrong[0]:.3g}, and this scale needs "
                f"means {'between 0 and 1' if is_odds else 'above 0'}.",
                'Give scale="difference".',
            )
    rest = 1 - is_odds * values
    slopes, logs = 1 / (values * rest), np.log(values / rest)
    errors = slopes[1] * means[1].errors - slopes[0] * means[0].errors
    b = logs[1] - logs[0] + errors / means[0].weight
    return replace(means[0], b=b, a=None, weighted_residual=None), slopes


def unlogged(found: Estimate) -> Estimate:
    # Beyond this a bound says nothing more, and it must stay finite.
    ratio, low, high = np.exp(np.clip([found.estimate, found.low, found.high], -700, 700)).tolist()
    return replace(found, estimate=ratio, std_error=ratio * found.std_error, low=low, high=high)
