"""Effects in subgroups, with the number of looks allowed for."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.results import ResultTable
from halfseen._causal.score import Score
from halfseen._causal.study import StudyOptions, read_study
from halfseen._causal.trial import Contrast, Trial
from halfseen._causal.units import FEWEST_ROWS, Units
from halfseen._data.tables.columns import Column, read_column
from halfseen._data.tables.labels import read_labels
from halfseen._data.tables.parsing import as_numbers
from halfseen._data.tables.table import read_table
from halfseen._data.tables.text import holds_numbers
from halfseen._data.tables.vectors import require_length
from halfseen._parallel.partitions import use_threads
from halfseen.effects.average import effect_of
from halfseen.errors import InputError, listed, warn
from halfseen.inference import holm

MOST_SUBGROUPS = 1000
_MOST_VALUES_KEPT = 8


@use_threads(-1)
def subgroup_effects(
    y: Any,
    treatment: Any,
    subgroups: Any,
    *,
    arm: Any = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> ResultTable:
    """The average effect within each value of each column of ``subgroups``.

    Parameters
    ----------
    subgroups : one column or a table, known before treatment
        Numbers with more than eight values are cut at their quartiles. Missing values form a
        subgroup. One with fewer than five rows or groups in an arm is left out, with a warning.

    The other parameters are those of :func:`average_effect`.

    Returns
    -------
    ResultTable
        With ``arm``, ``column``, ``subgroup``, ``rows``, ``effect`` and ``differs_p_value``,
        the test that the effect differs from that in all other rows. The intervals hold for the
        whole table at once (Bonferroni), and both kinds of p-value are adjusted (Holm).
    """
    study = read_study(y, treatment, options, subgroups=subgroups)
    trial, expected = study.trial, study.expected
    candidates = [
        (code, column.name, name, inside)
        for column in _columns(subgroups, len(trial))
        for name, inside in _subgroups(column)
        for code in study.chosen_arms(arm)
    ]
    kept = [each for each in candidates if _is_large(trial, each[0], each[3])]
    if not kept:
        raise InputError("Every subgroup is too small for an effect.", "Use coarser subgroups.")
    if small := [f"{c}: {n}" for a, c, n, inside in candidates if not _is_large(trial, a, inside)]:
        warn(f"Subgroups left out as too small: {listed(dict.fromkeys(small))}.")
    rows, effects, differs = [], [], []
    for code, column, name, inside in kept:
        contrast = trial.contrast(code, expected)
        within = replace(contrast.pair, weight=contrast.pair.weight * inside[contrast.rows])
        effects.append(effect_of(within, 1, contrast.expected, 1 - (1 - level) / len(kept)))
        is_comparable = _is_large(trial, code, ~inside)
        differs.append(_gap(contrast, within.weight).estimate().p_value if is_comparable else 1.0)
        count = int(np.count_nonzero(within.weight))
        rows.append({"arm": trial.arms[code], "column": column, "subgroup": name, "rows": count})
    adjusted = holm([effect.p_value for effect in effects])
    for row, effect, own, different in zip(rows, effects, adjusted, holm(differs), strict=True):
        row |= {"effect": replace(effect, p_value=own, level=level), "differs_p_value": different}
    return ResultTable(rows)


def _gap(whole: Contrast, within: Array) -> Score:
    """The effect in the subgroup with the weights ``within``, minus that in the rest."""

    def score_of(pair: Trial) -> Score:
        b = np.zeros(len(pair))
        for sign, weight in ((1, within), (-1, pair.weight - within)):
            part = replace(pair, weight=weight).contrast(1, whole.expected)
            b += sign * part.mean
            b[part.rows] += sign * part.average.errors / pair.unit_weight[part.rows]
        cells = 2 * (within > 0) + pair.arm
        return replace(pair.score(b), units=Units.of(pair.share, pair.groups, cells))

    return whole.pair.scored(score_of)


def _is_large(trial: Trial, arm: int, inside: Array) -> bool:
    units = np.arange(len(trial)) if trial.groups is None else trial.groups
    cells = (units[inside & (trial.arm == code) & (trial.weight > 0)] for code in (0, arm))
    return all(np.count_nonzero(np.bincount(cell)) >= FEWEST_ROWS for cell in cells)


def _columns(subgroups: Any, n_rows: int) -> list[Column]:
    if isinstance(subgroups, dict) or len(getattr(subgroups, "shape", ())) == 2:
        table = read_table(subgroups)
        columns = [table.column(position) for position in range(len(table.names))]
    else:
        columns = [read_column(subgroups, str(getattr(subgroups, "name", None) or "subgroup"))]
    require_length(len(columns[0]), n_rows, "subgroups")
    return columns


def _subgroups(column: Column) -> list[tuple[Any, Array]]:
    labels = read_labels(column)
    codes, names = labels.codes, labels.values
    if len(names) > _MOST_VALUES_KEPT and holds_numbers(column):
        values = as_numbers(column).astype(float)
        cuts = np.unique(np.nanquantile(values, [0.25, 0.5, 0.75], method="lower"))
        codes = np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
        middle = [f"over {low:g} to {high:g}" for low, high in pairwise(cuts)]
        names = [f"up to {cuts[0]:g}", *middle, f"over {cuts[-1]:g}"]
    if len(names) > MOST_SUBGROUPS:
        cause = f"{column.name!r} has {len(names):,} values; the limit is {MOST_SUBGROUPS:,}."
        raise InputError(cause, "Use coarser subgroups.")
    return [
        ([*names, "missing"][code], codes == code)
        for code in sorted(np.unique(codes), key=lambda c: c < 0)
    ]
