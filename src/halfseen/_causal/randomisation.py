"""Checking that no feature predicts the arm, as none does where the design is as stated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from halfseen._base.arrays import Array
from halfseen._base.folds import sample_of, spread_rows
from halfseen._causal.strata import Strata
from halfseen._causal.suspects import (
    FALSE_ALARM,
    MATERIAL,
    PERIOD,
    STEPPED,
    STRATUM,
    design_role,
    differ_over_levels,
    levels_predict_arm,
    looks_like,
    stepped_wedge,
    typical_share,
)
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._data.encoder import Encoder
from halfseen._data.tables.columns import Column
from halfseen._data.tables.table import read_table
from halfseen.errors import InputError, listed

_FIRST_ROWS = 200  # enough to pass over the columns that are not whole numbers
_SAMPLE_ROWS = 80_000  # between equal arms, a material gap is then seven standard errors


def arm_predictors(design: Design, trial: Trial) -> list[int]:
    """Positions of the input columns that differ between arms, clearly and materially."""
    layout, variance = design.layout, design.layout.spread**2
    critical = -special.ndtri(FALSE_ALARM / (2 * max(design.width, 1) * (len(trial.arms) - 1)))
    found: set[int] = set()
    for arm in _arms_in_doubt(design, trial):
        signed = trial.signed_share(arm)
        gap = design.products(signed)[1:]
        is_material = gap**2 > MATERIAL**2 * variance
        columns = np.flatnonzero((is_material | (layout.family > 0)) & (variance > 0))
        if len(columns) == 0:
            continue
        observed, noise = _noise(design.of_columns(columns), trial, arm, signed)
        gap, source = gap[columns], layout.source[columns]
        found.update(source[is_material[columns] & (gap**2 > critical**2 * noise)].tolist())
        # A category with many small levels can decide the arm although no one level stands out.
        for position in np.unique(source[layout.family[columns] > 0]):
            levels = source == position
            parts = gap**2, observed, noise, variance[columns]
            if differ_over_levels(*(each[levels] for each in parts)):
                found.add(int(position))
    return sorted(found)


def coded_predictors(encoder: Encoder, design: Design, trial: Trial) -> list[int]:
    """Positions of the whole numbers that predict the arm as categories, as sites' codes can."""
    if encoder.is_sparse or not encoder.schema.numeric:
        return []

    def whole(rows: Array, slots: Any) -> tuple[Array, Array]:
        """These rows' numbers with one code for gaps, and which of the columns are whole."""
        numbers = design.numbers_in(rows)[:, slots].astype(float)
        numbers = numbers * encoder.divisor[slots] + encoder.shift[slots]
        nearest, fill = np.rint(numbers), encoder.fill[slots]
        is_whole = np.abs(numbers - nearest) < 1e-3
        is_gap = ~is_whole & np.isclose(numbers, fill, rtol=1e-6, atol=0)
        return np.where(is_gap, -np.inf, nearest), (is_whole | is_gap).all(axis=0)

    first, is_whole = whole(spread_rows(len(trial), _FIRST_ROWS), slice(None))
    # For two values, a line says it all.
    slots = np.flatnonzero(is_whole & ((first > first.min(0)) & (first < first.max(0))).any(axis=0))
    if len(slots) == 0:
        return []
    rows = spread_rows(len(trial), _SAMPLE_ROWS)
    sample, numbers = trial.take(rows), whole(rows, slots)[0]
    if not sample.arm_totals(sample.weight).all():
        return []
    return [
        encoder.schema.numeric[slot]
        for slot, values in zip(slots, numbers.T, strict=True)
        if levels_predict_arm(np.searchsorted(np.unique(values), values), sample, len(slots))
    ]


def suspects_in(
    X: Any,
    encoder: Encoder,
    design: Design,
    trial: Trial,
    vouched: Sequence[int] = (),
    strata: Strata | None = None,
) -> dict[str, str | None]:
    """By name, the columns that predict the arm, and what each looks like."""
    found = {*arm_predictors(design, trial), *coded_predictors(encoder, design, trial)}
    if not (positions := sorted(found - set(vouched))):
        return {}
    table, rows = read_table(X), sample_of(trial.arm)
    columns, arm = {table.names[p]: table.column(p).take(rows) for p in positions}, trial.arm[rows]
    kinds = {name: looks_like(column, arm) for name, column in columns.items()}
    design_columns = {name: columns[name] for name in kinds if kinds[name] == STRATUM}
    if strata is not None and len(strata.columns) == 1:
        design_columns[strata.columns[0]] = Column("strata", strata.codes[rows])
    wedge = stepped_wedge(design_columns, arm)
    return kinds | (dict(zip(wedge.names, (PERIOD, STEPPED), strict=True)) if wedge else {})


def require_randomised(
    X: Any,
    encoder: Encoder,
    design: Design,
    trial: Trial,
    vouched: list[int],
    strata: Strata | None,
) -> None:
    if not (suspects := suspects_in(X, encoder, design, trial, vouched, strata)):
        return
    stated = "randomised" if trial.propensity is None else "described by the propensities"
    stated = stated if strata is None else "randomised within the strata"
    if role := design_role(suspects, [] if strata is None else strata.columns):
        opening = f"{role.name!r} looks like {role.kind}. If so, give"
        rest = (
            f", and {role.names[0]!r} as strata=" if role.kind == STEPPED else ", with the others"
        )
        in_python = f"{opening} it as {role.option}={rest * (len(role.names) > 1)}. "
        typed = f"{opening}: {role.typed}\n"
    else:
        opening = "If the arms were dealt within its values, or to each whole, give it"
        in_python = f"{opening} as strata= or groups=. "
        typed = f"{opening} with --strata or --groups. "
    raise InputError(
        f"The arm can be predicted from {listed(suspects)}, although the design is given as "
        f"{stated}. Was that known before the treatment?",
        f"{in_python}If it affected who was treated, give propensity= or use "
        'propensity="estimate". If the difference is chance, declare it with baseline=[...]. '
        "Exclude it only if it was measured after treatment.",
        f"{typed}If it affected who was treated, give --propensity or use --observational. If the "
        "difference is chance, declare it with --baseline. Only if it was measured after "
        "treatment, leave it out with --exclude.",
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
        room = MATERIAL - 3 * np.linalg.norm(signed)
        return bool((np.abs(columns.products(signed)[1:]) > room * design.layout.spread).any())

    return list(filter(is_in_doubt, trial.treated_arms))


def _noise(design: Design, trial: Trial, arm: int, signed: Array) -> tuple[Array, Array]:
    """The variance of each column's gap as observed, and the larger of that and the design's.

    Either alone is too small for rare values in a small arm.
    """
    observed = design.group_squares(signed, trial.groups)
    return observed, np.maximum(observed, design.group_squares(typical_share(trial, arm), None))
