"""Checking that no feature predicts the arm, as none does where the design is as stated."""

from __future__ import annotations

import numpy as np
from scipy import special

from halfseen._base.arrays import Array
from halfseen._base.folds import spread_rows
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen.errors import InputError, listed

# The chance that a truly randomised design is refused, over all columns and arms together.
_FALSE_ALARM = 1e-4
# Standard deviations between the arms' means, below which a difference is not material.
_MATERIAL = 0.05
_MATERIAL_OVER_LEVELS = 0.2
_Z_OVER_LEVELS = 8.0
_SAMPLE_ROWS = 80_000


def arm_predictors(design: Design, trial: Trial) -> list[int]:
    """Positions of the input columns that differ between arms, clearly and materially."""
    layout, variance = design.layout, design.layout.spread**2
    critical = -special.ndtri(_FALSE_ALARM / (2 * max(design.width, 1) * (len(trial.arms) - 1)))
    found: set[int] = set()
    for arm in _arms_in_doubt(design, trial):
        signed = trial.signed_share(arm)
        gap = design.products(signed)[1:]
        is_material = gap**2 > _MATERIAL**2 * variance
        columns = np.flatnonzero((is_material | (layout.family > 0)) & (variance > 0))
        if len(columns) == 0:
            continue
        observed, noise = _noise(design.of_columns(columns), trial, arm, signed)
        gap, source = gap[columns], layout.source[columns]
        found.update(source[is_material[columns] & (gap**2 > critical**2 * noise)].tolist())
        # A category with many small levels can decide the arm although no one level stands out.
        for position in np.unique(source[layout.family[columns] > 0]):
            levels = source == position
            spread = variance[columns][levels]
            excess = ((gap**2 - observed)[levels] / spread).sum()
            error = np.sqrt(2 * np.square(noise[levels] / spread).sum())
            if excess > max(_MATERIAL_OVER_LEVELS**2, _Z_OVER_LEVELS * error):
                found.add(int(position))
    return sorted(found)


def require_randomised(design: Design, trial: Trial, names: list[str], baseline: list[int]) -> None:
    suspects = [names[p] for p in arm_predictors(design, trial) if p not in baseline]
    if suspects:
        stated = "randomised" if trial.propensity is None else "described by the propensities"
        raise InputError(
            f"The arm can be predicted from {listed(suspects)}, although the design is given as "
            f"{stated}.",
            "Exclude a column that was measured after treatment. If it affected who was treated, "
            'give propensity= or use propensity="estimate". If it was known beforehand and the '
            "difference is chance, declare it with baseline=[...].",
            "If it was measured after treatment, leave it out with --exclude. If it affected who "
            "was treated, give --propensity or use --observational. If it was known beforehand "
            "and the difference is chance, declare it with --baseline.",
        )


def _arms_in_doubt(design: Design, trial: Trial) -> list[int]:
    """The treated arms, less those for which a sample rules out any material gap."""
    if len(trial) < 3 * _SAMPLE_ROWS or (design.layout.family > 0).any():
        return list(trial.treated_arms)
    rows = spread_rows(len(trial), _SAMPLE_ROWS)
    sample, columns = trial.take(rows), design.without_frame().take(rows)
    if not sample.arm_totals(sample.weight).all():
        return list(trial.treated_arms)

    def is_in_doubt(arm: int) -> bool:
        signed = sample.signed_share(arm)
        room = _MATERIAL - 3 * np.linalg.norm(signed)
        return bool((np.abs(columns.products(signed)[1:]) > room * design.layout.spread).any())

    return list(filter(is_in_doubt, trial.treated_arms))


def _noise(design: Design, trial: Trial, arm: int, signed: Array) -> tuple[Array, Array]:
    """The variance of each column's gap as observed, and the larger of that and the design's.

    Either alone is too small for rare values in a small arm.
    """
    observed = design.group_squares(signed, trial.groups)
    typical = (
        trial.weight / trial.weight.sum() * np.sqrt(1 / trial.chance(arm) + 1 / trial.chance(0))
    )
    return observed, np.maximum(observed, design.group_squares(typical, None))
