"""Matching on the propensity, written as weights so that it shares the usual interval."""

from __future__ import annotations

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.score import Score
from halfseen._causal.trial import Trial
from halfseen._causal.units import Units
from halfseen.errors import InputError, warn
from halfseen.inference import effective_size

_SHARE_TO_WARN = 0.05  # with more unmatched, the effect is for other people than were asked for
_ROWS_A_DEGREE = 30  # a small arm gets a lower polynomial than the cubic


def matched_score(pair: Trial, expected: Array | None, caliper: float, a: Array | None) -> Score:
    """Match every row, or those with an ``a`` of 1, to the nearest rows of the other arm.

    Matches are made with replacement, by the logit of the propensity. Rows with no match within
    ``caliper`` standard deviations are left out. What is left of each distance is corrected by a
    model of the outcome (Abadie and Imbens 2011): the cross-fitted one, or else a cubic in the
    propensity.
    """
    if not caliper > 0:
        raise InputError(f"caliper is {caliper!r}.", "Give a positive number, such as 0.2.")
    treated, chance = pair.arm == 1, pair.chance(1).clip(1e-12, 1 - 1e-12)
    position = np.log(chance / (1 - chance))
    reach = caliper * float(np.cov(position, aweights=pair.weight, ddof=0)) ** 0.5 + 1e-12
    seeks = np.ones(len(pair), bool) if a is None else a == 1
    is_kept, stands_for = ~seeks, pair.weight * seeks
    for side in (treated, ~treated) if a is None else (seeks,):
        is_kept[side], lent = _match(
            position[side], pair.weight[side], position[~side], pair.weight[~side], reach
        )
        stands_for[~side] += lent
    if min(is_kept[treated].sum(), is_kept[~treated].sum()) < 2:
        raise InputError("Hardly any row has a match within the caliper.", "Widen it.")
    if (lost := 1 - is_kept[seeks].mean()) > _SHARE_TO_WARN:
        warn(
            f"{lost:.0%} of the rows have no match within the caliper; the effect is for the rest."
        )
    if expected is None:
        without, with_arm = (_smooth(chance, pair, side) for side in (~treated, treated))
    else:
        without, with_arm = expected.T
    residual = np.where(treated, pair.outcome - with_arm, without - pair.outcome)
    effect = seeks * (with_arm - without) + pair.seen * residual * stands_for / pair.weight
    kept, counted = pair.take(is_kept), stands_for[is_kept]
    units = Units.of(counted, kept.groups, kept.arm)
    return Score(effect[is_kept], kept.unit_weight, units, effective_size(counted), seeks[is_kept])


def _match(
    position: Array, weight: Array, pool: Array, pool_weight: Array, reach: float
) -> tuple[Array, Array]:
    """Which rows find a match, and the weight that each row of the pool takes over from them.

    Equally near matches share a row's weight, so that the order of the rows does not matter.
    """
    values, tie = np.unique(pool, return_inverse=True)
    after = np.searchsorted(values, position)
    candidates = np.array([after - 1, after]).clip(0, len(values) - 1)
    distance = np.abs(values[candidates] - position)
    is_nearest = (distance == distance.min(axis=0)) & (distance <= reach)
    shares = weight * is_nearest / np.maximum(is_nearest.sum(axis=0), 1)
    lent = np.bincount(candidates.ravel(), shares.ravel(), len(values))
    return is_nearest.any(axis=0), (lent / np.bincount(tie, pool_weight))[tie] * pool_weight


def _smooth(chance: Array, pair: Trial, side: Array) -> Array:
    degree = min(3, side.sum() // _ROWS_A_DEGREE, len(np.unique(chance[side])) - 1)
    powers = np.vander((chance - chance.mean()) / (chance.std() or 1.0), degree + 1)
    root = np.sqrt((pair.weight * pair.seen)[side])
    return powers @ np.linalg.lstsq(powers[side] * root[:, None], pair.outcome[side] * root)[0]
