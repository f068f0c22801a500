"""Assignment probabilities: given by the user, or estimated from the features."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import sampled
from halfseen._causal.by_arm import by_arm
from halfseen._causal.flexible import can_bend, flexible_margins, linear_margins
from halfseen._causal.mixing import Mix, Mixer
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._data.tables.vectors import read_probabilities
from halfseen._engines.objectives import Logistic
from halfseen._parallel.blocks import Blocked, aligned
from halfseen.errors import InputError, listed, row_name
from halfseen.learners import Learner

# Minus the logarithm of the chance that a random deal leaves a group with none of an arm. It is 72
# rows between equal arms.
_EVIDENCE_OF_NONE = 50.0
# The tail of ordinary confounding has none either. But there the model expects fewer rows of the
# arm than this, and the group is a smaller share of all people.
_MISSED_ROWS, _LARGE_SHARE = 4.0, 0.1
# The shares of the rows, at either end, whose log-odds may be flattened.
_TAILS = np.array([0, 0.005, 0.01, 0.02, 0.04, 0.08])
_SUM_TOLERANCE = 0.02  # chances that were rounded, such as 0.33 thrice, need not add up to 1


def read_chances(propensity: Any, trial: Trial) -> Array:
    """Each row's chance of each arm, (n, arms) with the control first."""
    given = [
        None
        if part is None
        else aligned(read_probabilities(part, len(trial), "propensity"), trial.arm)
        for part in _by_arm(propensity, trial.arms)
    ]
    known = [part for part in given if part is not None]
    total = np.stack(known).sum(axis=0)
    if len(known) == len(given) and (off := np.abs(total - 1) > _SUM_TOLERANCE).any():
        raise InputError(
            f"The arms' propensities add up to {total[off.argmax()]:g} in "
            f"{row_name(int(off.argmax()))}.",
            "They must add up to 1 in every row.",
        )
    return np.column_stack([1 - total if part is None else part for part in given])


def read_propensity(propensity: Any, trial: Trial) -> Array:
    """The same, where every row must have a chance of every arm."""
    chances = read_chances(propensity, trial)
    impossible = chances.min(axis=1) <= 0
    if impossible.any():
        raise InputError(
            f"There is no overlap in {impossible.sum():,} row(s), first in "
            f"{row_name(int(impossible.argmax()))}: a propensity of 0 or 1 rules an arm out, so "
            "no effect can be estimated for them.",
            "Leave those rows out; the result then holds for the others.",
        )
    return chances


def estimate_propensity(
    design: Design, trial: Trial, learner: Learner | None, folds: Array, seed: int
) -> Mix:
    """Cross-fitted chances, from a model of each arm's odds against the control."""
    logits = [_log_odds(design, trial, arm, learner, folds, seed) for arm in trial.treated_arms]
    margins = np.column_stack([np.zeros_like(trial.weight), *(each.values for each in logits)])
    if not isinstance(design.dense, Blocked):  # among so many rows the models find such a group
        for arm, chance in enumerate(_chances(margins).T):
            margins[_lacking(design, trial, arm, chance), arm] = -np.inf
        margins[np.isneginf(margins).all(axis=1)] = 0
    return Mix(_chances(margins), max(each.freedom for each in logits))


def _chances(margins: Array) -> Array:
    odds = np.exp((margins - margins.max(axis=1, keepdims=True)).clip(-30))
    return odds / odds.sum(axis=1, keepdims=True)


def _lacking(design: Design, trial: Trial, arm: int, chance: Array) -> Array:
    """The rows of any level, or end of a number's range, that is sizeable and never has this arm.

    A penalised model gives such people a fair chance of it, and their effect would be made up.
    """
    is_used = trial.weight > 0
    has_arm, found = is_used & (trial.arm == arm), np.zeros(len(trial), bool)
    fewest = _EVIDENCE_OF_NONE / -np.log1p(-has_arm.sum() / is_used.sum())
    if trial.groups is not None:  # the arms are dealt to whole clusters
        fewest *= len(trial) / np.count_nonzero(np.bincount(trial.groups))
    per_row = np.column_stack([is_used, is_used * chance, trial.weight / trial.weight.sum()])

    def is_clear(sums: Array) -> Array:
        count, expected, share = sums.T
        return (count >= fewest) & ((expected >= _MISSED_ROWS) | (share > _LARGE_SHARE))

    for numbers in design.numbers().T if design.dense.shape[1] else ():
        own = numbers[has_arm]
        for beyond in (numbers < own.min(), numbers > own.max()):
            found |= beyond & is_clear(per_row[beyond].sum(axis=0))
    if design.sparse is not None:
        marks = design.sparse != 0
        is_lacking = (marks.T @ (1.0 * has_arm) == 0) & is_clear(marks.T @ per_row)
        found |= marks @ (1.0 * is_lacking) > 0
    return found


def _log_odds(
    design: Design, trial: Trial, arm: int, learner: Learner | None, folds: Array, seed: int
) -> Mix:
    weight = trial.weight * ((trial.arm == arm) | (trial.arm == 0))
    objective = Logistic((trial.arm == arm).astype(float), weight)
    objective = Logistic(objective.target, weight / objective.mean_weight())
    design = design.without_frame() if learner is None else design

    def fit_predict(fit: Any, training: Array, held_out: Array) -> Array:
        rows = training[weight[training] > 0]
        groups = None if trial.groups is None else trial.groups[rows]
        return fit(design.take(rows), objective.take(rows), groups, design.take(held_out))[0]

    def learned(seen: Design, own: Logistic, groups: Array | None, unseen: Design) -> list[Array]:
        assert learner is not None
        return [learner.fit(seen, own, groups).margins(unseen)]

    mixer = Mixer(objective, trial.arm, folds, fit_predict)
    if learner is not None:
        return mixer.alone(learned)
    mix = mixer.alone(linear_margins)
    if can_bend(design):
        mix = mixer.with_trees(mixer.mixed(mix, partial(flexible_margins, seed=seed)), seed)
    return Mix(_winsorised(mix.values, objective), mix.freedom)


def _winsorised(margins: Array, objective: Logistic) -> Array:
    """Flat in a tail where held-out rows do not bear the margins out.

    Lines and curves overshoot among the few most extreme rows, where errors weigh the most.
    """
    ends = np.quantile(sampled(margins), [_TAILS, 1 - _TAILS])
    low = min(ends[0], key=lambda end: objective.terms([np.maximum(margins, end)])[0])
    high = min(ends[1], key=lambda end: objective.terms([np.minimum(margins, end)])[0])
    return margins.clip(low, high)


def _by_arm(propensity: Any, arms: list[Any]) -> list[Any]:
    """What the user gave for each arm; None for the one arm that takes the remainder."""
    parts = by_arm(propensity, arms) or [None, propensity]
    if len(parts) == len(arms) and sum(part is None for part in parts) <= 1:
        return parts
    raise InputError(
        f"The propensity does not give a chance for each of the arms {listed(arms)}.",
        "Give a mapping from arm to a number or array, or an array with a column for each arm "
        "in that order.",
        "Write it as ARM=COLUMN or ARM=NUMBER for each arm, separated by commas.",
    )
