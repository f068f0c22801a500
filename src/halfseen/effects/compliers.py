"""The effect on compliers (CACE, LATE): of receiving a treatment, with the arm as instrument."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._causal.score import Score
from halfseen._causal.study import Study
from halfseen._causal.trial import Trial
from halfseen._data.tables.columns import Column
from halfseen._data.tables.labels import Labels, label_key, read_labels
from halfseen._data.tables.vectors import require_length
from halfseen._parallel.blocks import aligned, constant_like, look_up
from halfseen.effects.estimands import Effect
from halfseen.errors import InputError, listed, row_name
from halfseen.inference import Estimate

_ANSWERS = {"0": 0, "no": 0, "n": 0, "1": 1, "yes": 1, "y": 1}
# Chance alone hardly ever makes an arm look so clearly less treated than the control.
_REVERSED_P_VALUE = 0.001


@documented()
@dataclass(frozen=True, kw_only=True)
class ComplierEffect(Effect):
    """The complier average causal effect (CACE): the effect on those treated only when assigned.

    Where ``uptake`` may be zero, the interval holds every effect that the outcome allows, which for
    a continuous one is from minus to plus infinity. The ``p_value`` is that of ``assignment``.

    Attributes
    ----------
    assignment : Effect
        That of being assigned, on everyone: the intention-to-treat effect.
    uptake : Effect
        How much assignment raises the chance of receiving it, which is the share of compliers.

    References
    ----------
    Angrist, Imbens and Rubin (1996). Identification of causal effects using instrumental variables.

    Examples
    --------
    >>> from halfseen import effects
    >>> y, assigned, received = [1, 2, 1, 8] * 50, [0, 0, 1, 1] * 50, [0, 0, 0, 1] * 50
    >>> effect = effects.average_effect(y, assigned, received=received)
    >>> [round(each.estimate, 1) for each in (effect.assignment, effect.uptake, effect)]
    [3.0, 0.5, 6.0]
    """

    assignment: Effect
    uptake: Effect

    @property
    def is_bounded(self) -> bool:
        """Whether enough comply for the data to bound their effect."""
        return self.uptake.is_positive

    def __str__(self) -> str:
        return f"{Estimate.__str__(self)} among compliers"


def read_received(column: Column, arms: list[Any], arm: Array) -> Array:
    """1 for each row that received a treatment, from yes or no, or from the arms' own labels."""
    labels = read_labels(column, arms[0])
    require_length(len(labels.codes), len(arm), "received")
    if (is_blank := labels.codes < 0).any():
        raise InputError(
            f"{column.name!r} is missing in {row_name(int(is_blank.argmax()))}; "
            f"{is_blank.sum():,} row(s) are like that.",
            "Say for every row what was received, such as 0 for controls who had no access.",
        )
    if len(labels.values) < 2:
        cause = f"{column.name!r} is {listed(labels.values)} in every row, so no one complies."
        raise InputError(cause, "Give the column that says who received the treatment.")
    codes = aligned(labels.codes, arm)
    answers = [_ANSWERS.get(label_key(value)) for value in labels.values]
    named = [Labels(arm, arms).find(value) for value in labels.values]
    if None not in answers and (None in named or len(arms) > 2):
        return look_up(np.array(answers, float), codes)
    if None in named:
        raise InputError(
            f"{column.name!r} holds {listed(labels.values)}, which is neither yes and no nor the "
            f"names of the arms, {listed(arms)}.",
            "Write 1 for those who received the treatment, and 0 for the others.",
        )
    got = look_up(np.array(named), codes)
    if len(arms) > 2 and (is_other := (got != 0) & (got != arm)).any():
        raise InputError(
            f"In {row_name(int(is_other.argmax()))}, someone received another arm's treatment. "
            "Among several treatments, the effect on compliers is then not identified.",
            "Give the rows of two arms, with 1 for those who received the treatment that is "
            "compared, if no one in them received a third.",
        )
    return 1.0 * (got != 0)


def taking_of(study: Study, received: Array) -> Study:
    """The study whose outcome is ``received``. The user's learner is for the real outcome."""
    taking = study.of_outcome(received)
    return replace(taking, nuisances=replace(taking.nuisances, estimator=None))


def exact_where_constant(taking: Trial, expected: Array | None) -> Array | None:
    """In an arm where all or none receive the treatment, any model would only add noise."""
    if expected is None:
        return None
    rates = taking.arm_totals(taking.weight * taking.outcome) / taking.sizes
    columns = [
        expected[:, arm] if 1e-12 < rate < 1 - 1e-12 else constant_like(taking.arm, rate)
        for arm, rate in enumerate(rates)
    ]
    return np.column_stack(columns)


def complier_effect(trial: Trial, arm: int, scores: list[Score], level: float) -> ComplierEffect:
    """From the scores of this arm's effect on the outcome, and on receiving the treatment."""
    assignment = Effect(**vars(trial.possible(scores[0].estimate(level))))
    uptake = Effect(**vars(scores[1].estimate(level).clipped(-1, 1)))
    if uptake.estimate < 0 and uptake.p_value < _REVERSED_P_VALUE:
        raise InputError(
            f"Fewer received the treatment in the arm {trial.arms[arm]!r} than in the control.",
            "The column must say who received it, not who followed their assignment. If the "
            "arm discourages the treatment, make it the control.",
        )
    ratio = trial.possible(_ratio(assignment, uptake, _covariance(*scores))).to_dict()
    return ComplierEffect(**ratio, estimand="compliers", assignment=assignment, uptake=uptake)


def _covariance(first: Score, second: Score) -> float:
    """Of two estimates from the same rows, each scaled to unit variance for the digits' sake."""
    sizes = np.sqrt([first.spread[0], second.spread[0]])
    if not sizes.all():
        return 0.0
    one, other = first.errors / sizes[0], second.errors / sizes[1]
    together, apart = (first.units.spread(one + sign * other)[0] for sign in (1, -1))
    return float((together - apart) / 4 * sizes.prod() * (1 + first.remainder))


def _ratio(top: Estimate, bottom: Estimate, covariance: float) -> Estimate:
    """Fieller's interval: the values θ at which ``top`` - θ ``bottom`` may be zero.

    Each end goes by the reach of the two intervals on the side that matters (Donner and Zou 2012),
    so it keeps their allowance for rare outcomes and for scenarios.
    """
    y, d, errors = top.estimate, bottom.estimate, top.std_error * bottom.std_error
    correlation = min(max(covariance / errors, -1.0), 1.0) if errors else 0.0
    unbounded = replace(top, estimate=math.nan, std_error=math.inf, low=-math.inf, high=math.inf)
    if abs(d) < 1e-12:
        return unbounded
    value = y / d
    moved = value * bottom.std_error
    error = math.hypot(top.std_error - correlation * moved, math.sqrt(1 - correlation**2) * moved)
    found = replace(unbounded, estimate=value, std_error=error / abs(d))
    if not bottom.is_positive:
        return found

    def end(side: int, own: float) -> float:
        reach, other = abs(own - y), d - bottom.low if side * own > 0 else bottom.high - d
        a, b, c = d**2 - other**2, y * d - correlation * reach * other, y**2 - reach**2
        root = b + side * math.sqrt(max(b**2 - a * c, 0))
        # The two forms agree, but each loses its digits where the other does not.
        return root / a if side * b >= 0 and a > 0 else c and c / (2 * b - root)

    return replace(found, low=end(-1, top.low), high=end(1, top.high))
