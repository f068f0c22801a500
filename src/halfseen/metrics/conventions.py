"""What other libraries call the Qini, so that their users can see their old number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
from halfseen._base.folds import random_folds
from halfseen._causal.score import Score
from halfseen._causal.study import StudyOptions, read_study
from halfseen._causal.units import Units
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.metrics.scores import indexed_parts, read_scores

_JACKKNIFE_GROUPS = 20  # each costs one more pass over the rows


def qini_by_convention(
    name: str, y: Any, score: Any, treatment: Any, arm: Any, level: float, options: StudyOptions
) -> Any:
    require_choice("convention", name, CONVENTIONS)
    if unknown := [
        key for key in ("sample_weight", "propensity", "X") if options.get(key) is not None
    ]:
        raise InputError(
            f"The {name} convention has no place for {unknown[0]}.",
            "Leave that out, or leave the convention out.",
        )
    study = read_study(y, treatment, options, score=indexed_parts(score))
    trial = study.trial
    if trial.measure is not None or trial.loss is not None:
        raise InputError(
            f"The {name} convention has no place for lost, censored or under-recorded outcomes.",
            "Leave the convention out.",
        )
    scores = read_scores(score, len(trial), trial.arms[1:], trial)

    def for_arm(code: int) -> Estimate:
        pair, values = trial.pair(code), scores[code - 1].order[trial.pair_rows(code)]
        order = np.argsort(-values, kind="stable")
        columns = pair.outcome[order], pair.arm[order] == 1, values[order]
        units = len(pair) if pair.groups is None else len(np.unique(pair.groups))
        count = min(_JACKKNIFE_GROUPS, units)
        folds = random_folds(pair.arm, pair.groups, count, study.random_state)[order]
        with np.errstate(all="ignore"):
            value = CONVENTIONS[name](*columns)
            others = [CONVENTIONS[name](*(c[folds != k] for c in columns)) for k in range(count)]
        others = [other for other in others if np.isfinite(other)]
        if not np.isfinite(value) or len(others) < 2:
            raise InputError(
                f"The {name} convention divides by zero on these data.",
                "Leave the convention out: halfseen's own Qini is always defined.",
            )
        pseudo_values = value + (count - 1) * (np.mean(others) - np.array(others))
        weight = np.full(len(others), 1 / len(others))
        is_fitted = scores[code - 1].instability is not None
        return Score(
            pseudo_values, weight, Units(weight, None), len(pair), instability=is_fitted
        ).estimate(level)

    return study.for_arms(arm, for_arm)


def _incremental(y: Array, treated: Array, score: Array) -> tuple[Array, Array, Array]:
    """At 0 and at the end of each run of ties: the rank, Q there, and whether both arms are in."""
    ends = np.flatnonzero(np.append(score[1:] != score[:-1], True))
    n_treated = np.cumsum(treated)[ends]
    n_control = ends + 1 - n_treated
    scaled = np.cumsum(y * ~treated)[ends] * n_treated / np.maximum(n_control, 1)
    gain = np.cumsum(y * treated)[ends] - scaled
    return np.append(0, ends + 1), np.append(0, gain), np.append(True, n_control > 0)


def _scikit_uplift(y: Array, treated: Array, score: Array) -> float:
    """The area between Q and its diagonal, over the same area for the score y(2t - 1)."""
    perfect = np.where(treated, y, -y)
    order = np.argsort(-perfect, kind="stable")
    curves = _incremental(y, treated, score), _incremental(y[order], treated[order], perfect[order])
    actual, best = (np.trapezoid(gain, rank) - gain[-1] * rank[-1] / 2 for rank, gain, _ in curves)
    return float(actual / best)


def _causalml(y: Array, treated: Array, score: Array) -> float:
    """The mean of Q(k) / |Q(n)| over k = 0..n, less that of the diagonal."""
    rank, gain, is_defined = _incremental(y, treated, score)
    curve = np.interp(np.arange(len(y) + 1), rank[is_defined], gain[is_defined])
    return float(curve.mean() / abs(gain[-1]) - np.sign(gain[-1]) / 2)


def _jaroszewicz(y: Array, treated: Array, score: Array) -> float:
    """The area between the uplift curve, with each arm sorted apart, and its diagonal."""
    areas = []
    for inside in (treated, ~treated):
        rank, gain, _ = _incremental(y[inside], treated[inside] | True, score[inside])
        areas.append((np.trapezoid(gain, rank) / rank[-1] - gain[-1] / 2) / rank[-1])
    return float(areas[0] - areas[1])


CONVENTIONS: dict[str, Callable[[Array, Array, Array], float]] = {
    "scikit-uplift": _scikit_uplift,
    "causalml": _causalml,
    "jaroszewicz": _jaroszewicz,
}
