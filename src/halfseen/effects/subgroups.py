"""Effects in subgroups, with the number of looks allowed for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_choice
from halfseen._base.docstrings import documented
from halfseen._base.folds import sampled
from halfseen._base.parameters import TRIAL
from halfseen._base.results import ResultTable
from halfseen._causal.score import Score
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._causal.trial import Trial
from halfseen._data.tables.columns import Column
from halfseen._data.tables.labels import read_labels
from halfseen._data.tables.parsing import as_numbers
from halfseen._data.tables.table import read_columns
from halfseen._data.tables.text import holds_numbers
from halfseen._data.tables.vectors import require_length
from halfseen._parallel.partitions import use_threads
from halfseen.effects.arms import counts_of
from halfseen.effects.average import as_effect, effect_of, scored_effect
from halfseen.effects.cells import TOO_SMALL, Cells, cell_of, shortfall
from halfseen.effects.estimands import SCALES, OutOfRange
from halfseen.errors import InputError, listed, warn
from halfseen.inference import holm
from halfseen.typing import Label, TableLike, VectorLike

MOST_SUBGROUPS = 1000  # of one column; each is estimated apart
_MOST_VALUES_KEPT = 8  # a number with more is cut at its quartiles


@dataclass(frozen=True)
class Factor:
    """A column's subgroups: each row's code into ``names``, or -1 where it is missing."""

    name: str
    codes: Array
    names: list[Any]

    @classmethod
    def of(cls, column: Column, most: int = MOST_SUBGROUPS) -> Factor:
        is_few = column.levels is not None and len(column.levels) <= _MOST_VALUES_KEPT
        if holds_numbers(column) and not is_few:
            values = as_numbers(column).astype(float)
            seen = sampled(values)
            if len(np.unique(seen := seen[~np.isnan(seen)])) > _MOST_VALUES_KEPT:
                cuts = np.unique(np.quantile(seen, [0.25, 0.5, 0.75], method="lower"))
                codes = np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
                middle = [f"over {low:g} to {high:g}" for low, high in pairwise(cuts)]
                return cls(
                    column.name, codes, [f"up to {cuts[0]:g}", *middle, f"over {cuts[-1]:g}"]
                )
        labels = read_labels(column)
        if (count := len(labels.values)) > most:
            cause = f"{column.name!r} has {count:,} values; the limit is {most:,}."
            raise InputError(cause, "Use coarser subgroups.")
        return cls(column.name, labels.codes, labels.values)

    def masks(self) -> Iterator[tuple[Any, Array]]:
        """Each subgroup that has rows, with its mask; the missing come last."""
        for code in sorted(np.unique(self.codes).tolist(), key=lambda c: c < 0):
            yield [*self.names, "missing"][code], self.codes == code


@documented(TRIAL)
@use_threads(-1)
def subgroup_effects(
    y: VectorLike,
    treatment: VectorLike,
    subgroups: TableLike,
    *,
    estimand: str = "ate",
    scale: str = "difference",
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> ResultTable:
    """The average treatment effect in each subgroup, with tests of interaction.

    Parameters
    ----------
    subgroups
        One column or a table, known before treatment. Numbers with more than eight values are cut
        at their quartiles. Missing values form a subgroup. One with fewer than five rows or groups
        in an arm is left out, with a warning, as is one that was not followed to the horizon, or
        whose ratio does not exist.

    Returns
    -------
    ResultTable
        With ``arm``, ``column``, ``subgroup`` and ``rows``; the ``control_rows``, ``_events`` and
        ``_crude`` mean, and the same for ``treated_``; and these:

        - ``effect``, whose intervals hold for the whole table at once (Bonferroni), and whose
          p-values are adjusted (Holm);
        - ``pointwise``, the same effect with neither adjustment;
        - ``differs_p_value``, that it differs from the column's other subgroups (Holm);
        - ``interaction_p_value``, the column's one test that its subgroups' effects are equal;
        - ``overall``, the arm's effect in all rows.

    References
    ----------
    Welch (1951). On the comparison of several mean values: an alternative approach.

    Holm (1979). A simple sequentially rejective multiple test procedure.

    Examples
    --------
    >>> from halfseen import datasets, effects
    >>> trial = datasets.make_uplift(2000, 3)
    >>> table = effects.subgroup_effects(trial.y, trial.treatment, {"high": trial.X[:, 0] > 0})
    >>> [round(effect.estimate, 2) for effect in table["effect"]]
    [0.0, 0.14]
    """
    require_choice("scale", scale, SCALES)
    study = read_study(y, treatment, options, estimand=estimand, subgroups=subgroups)
    columns = read_columns(subgroups, "subgroup")
    require_length(len(columns[0]), len(study.trial), "subgroups")
    return subgroups_of(study, list(map(Factor.of, columns)), estimand, scale, arm, level)


def subgroups_of(
    study: Study,
    factors: Sequence[Factor],
    estimand: str = "ate",
    scale: str = "difference",
    arm: Any = None,
    level: float = 0.95,
) -> ResultTable:
    """:func:`subgroup_effects` for a study that has been read."""
    trial, expected = study.trial, study.expected
    kept: list[tuple[State, Score, Trial]] = []
    left_out: dict[str, dict[str, None]] = {}
    differs = []
    asked: Any = {"estimand": estimand, "scale": scale}
    codes = study.chosen_arms(arm)
    overall = {code: effect_of(trial, code, expected, level, **asked) for code in codes}
    for factor in factors:
        for code in codes:
            cells: list[tuple[State, Score, Trial]] = []
            for name, inside in factor.masks():
                count = len(cells)
                if cell := cell_of(study, code, inside):
                    part, own = cell
                    with suppress(OutOfRange):
                        score = scored_effect(part, code, own, **asked)
                        row = {"arm": trial.arms[code], "column": factor.name, "subgroup": name}
                        cells.append((row | cell_counts(part, code), score, part))
                if len(cells) == count:
                    reason = shortfall(trial, code, inside) or TOO_SMALL
                    left_out.setdefault(reason, {})[f"{factor.name}: {name}"] = None
            if cells:
                joint = Cells.of([score for _, score, _ in cells])
                differs += joint.gap_p_values(np.array([part.weight.sum() for *_, part in cells]))
                test = {"interaction_p_value": joint.equality_p_value(), "overall": overall[code]}
                kept += [(row | test, score, part) for row, score, part in cells]
    if not kept:
        cause = f"Every subgroup is left out as {' or '.join(left_out)}."
        raise InputError(cause, "Use coarser subgroups.")
    for reason, names in left_out.items():
        warn(f"Subgroups left out as {reason}: {listed(names)}.")
    for row, score, part in kept:
        row["effect"] = as_effect(score, part, 1 - (1 - level) / len(kept), estimand, scale)
        row["pointwise"] = as_effect(score, part, level, estimand, scale)
    table = [row for row, *_ in kept]
    adjusted = holm([row["effect"].p_value for row in table])
    for row, p_value, different in zip(table, adjusted, holm(differs), strict=True):
        row["effect"] = replace(row["effect"], p_value=p_value, level=level)
        row["differs_p_value"] = different
    return ResultTable(table)


def cell_counts(part: Trial, arm: int) -> State:
    """The rows, events and crude means of a cell's two arms."""
    control, treated = counts_of(replace(part.pair(arm), weight=part.weight))
    sides = {"control": control, "treated": treated}
    counts = {f"{side}_{k}": v for side, each in sides.items() for k, v in vars(each).items()}
    return {"rows": control.rows + treated.rows} | counts
