"""Assignment probabilities: given by the user, or estimated from the features."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from halfseen.arrays import Array
from halfseen.blocks import aligned
from halfseen.errors import InputError, listed, row_name
from halfseen.folds import blank_rows, cross_fit
from halfseen.learners import LinearLearner
from halfseen.linear.design import Design
from halfseen.objectives import Logistic
from halfseen.tables.labels import label_key
from halfseen.tables.vectors import read_probabilities
from halfseen.trial.data import Trial

_SURPRISING_Z = 5.0


def read_propensity(propensity: Any, trial: Trial) -> Array:
    """Each row's chance of each arm, (n, arms) with the control first."""
    given = [
        None
        if part is None
        else aligned(read_probabilities(part, len(trial), "propensity"), trial.arm)
        for part in _by_arm(propensity, trial.arms)
    ]
    known = [part for part in given if part is not None]
    total = np.stack(known).sum(axis=0)
    if len(known) == len(given) and (off := np.abs(total - 1) > 0.02).any():
        raise InputError(
            f"The arms' propensities add up to {total[off.argmax()]:g} in "
            f"{row_name(int(off.argmax()))}.",
            "They must add up to 1 in every row.",
        )
    chances = np.column_stack([1 - total if part is None else part for part in given])
    impossible = chances.min(axis=1) <= 0
    if impossible.any():
        raise InputError(
            f"There is no overlap in {impossible.sum():,} row(s), first in "
            f"{row_name(int(impossible.argmax()))}: a propensity of 0 or 1 rules an arm out, so "
            "no effect can be estimated for them.",
            "Leave those rows out; the result then holds for the others.",
        )
    _require_plausible(chances, trial)
    return chances


def estimate_propensity(design: Design, trial: Trial, folds: Array) -> Array:
    """Cross-fitted chances, from a logistic model of each arm against the control."""

    def fit_predict(training: Array, held_out: Array) -> Array:
        in_training, unseen = np.zeros_like(trial.arm, bool), design.take(held_out)
        in_training[training] = True
        margins = blank_rows(held_out, (len(trial.arms),))
        for arm in trial.treated_arms:
            in_pair = in_training & ((trial.arm == arm) | (trial.arm == 0))
            objective = Logistic((trial.arm == arm).astype(float), trial.weight * in_pair)
            margins[:, arm] = LinearLearner().fit(design, objective, trial.groups).margins(unseen)
        odds = np.exp((margins - margins.max(axis=1, keepdims=True)).clip(-30))
        return odds / odds.sum(axis=1, keepdims=True)

    return cross_fit(folds, fit_predict)


def _by_arm(propensity: Any, arms: list[Any]) -> list[Any]:
    """What the user gave for each arm; None for the one arm that takes the remainder."""
    frame = nw.from_native(propensity, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and frame.shape[1] > 1:
        propensity = {name: frame.get_column(name) for name in frame.columns}
    if isinstance(propensity, Mapping):
        by_key = {label_key(arm): part for arm, part in propensity.items()}
        parts = [by_key.pop(label_key(arm), None) for arm in arms]
        if not by_key and sum(part is None for part in parts) <= 1:
            return parts
    elif np.ndim(propensity) == 2 and np.shape(propensity)[1] == len(arms):
        return list(np.transpose(propensity))
    elif len(arms) == 2:
        return [None, propensity]
    raise InputError(
        f"The propensity does not give a chance for each of the arms {listed(arms)}.",
        "Give a mapping from arm to a number or array, or an array with a column for each arm "
        "in that order.",
        "Write it as ARM=COLUMN or ARM=NUMBER for each arm, separated by commas.",
    )


def _require_plausible(chances: Array, trial: Trial) -> None:
    """Catch propensities that the arms' sizes rule out, such as the control's chance."""
    for arm in trial.treated_arms:
        chance, inside = chances[:, arm], trial.arm == arm
        excess = trial.weight * (inside - chance)
        variance = float(trial.weight**2 @ (chance * (1 - chance)))
        if trial.groups is not None:
            variance = max(variance, np.square(np.bincount(trial.groups, excess)).sum())
        expected, observed = (np.average(x, weights=trial.weight) for x in (chance, inside))
        is_material = abs(observed - expected) > 0.1 * min(expected, 1 - expected)
        if (
            is_material
            and abs(excess.sum()) > _SURPRISING_Z * np.sqrt(variance) + trial.weight.max()
        ):
            raise InputError(
                f"The propensity puts {expected:.1%} of the rows in the arm "
                f"{trial.arms[arm]!r}, but {observed:.1%} are in it.",
                "It must be each row's chance of that arm. Correct it, or leave it out to use "
                "the observed shares.",
            )
