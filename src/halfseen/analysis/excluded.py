"""Columns that are left out, and yet may be part of the design."""

from __future__ import annotations

import shlex
import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.folds import sample_of, sampled
from halfseen._causal.strata import read_strata, stratified
from halfseen._causal.stratum_levels import with_levels
from halfseen._causal.study import Study
from halfseen._causal.suspects import (
    PERSON,
    STRATUM,
    Role,
    as_typed,
    is_named_like_design,
    level_codes,
    levels_predict_arm,
    looks_like,
    stepped_wedge,
)
from halfseen._causal.trial import Trial, in_own_arm
from halfseen._data.tables.columns import Column
from halfseen._data.tables.identifiers import numbers_identify
from halfseen._data.tables.reading import DATE
from halfseen._data.tables.text import is_present, level_text
from halfseen.analysis.leaks import gives_away
from halfseen.analysis.supplement import Basis, Finder, Supplement
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.effects.average import effect_of
from halfseen.errors import DataWarning, InputError, warn
from halfseen.inference import Estimate
from halfseen.report import Passage
from halfseen.report.strata import if_known_objection, if_known_text
from halfseen.report.wording import Wording

# Beyond so many cells, the columns that no option names are read only if their names suggest it.
_MOST_CELLS = 2_000_000
# Ten classes of a measurement remove some 95% of its bias.
_N_CLASSES = 10
_FEWEST_ROWS_A_VALUE = 10  # on average, for its values to serve as strata as they are
_MOST_TOLD = 3  # in the answer; the summary has them all


@dataclass(frozen=True)
class IfKnown:
    """By arm, the average effect among rows that are alike in a column, where it is another."""

    column: str
    effects: dict[str, Estimate]
    is_design: bool
    """Whether it looks like a wave or a site."""
    as_strata: str | None
    """The option that declares it, where its values can serve as they are."""

    @property
    def typed(self) -> str:
        return as_typed([self.column])


@dataclass(frozen=True)
class LeftOut(Supplement):
    columns: list[IfKnown]

    def summary(self) -> State:
        found = {
            each.column: {arm: effect.to_dict() for arm, effect in each.effects.items()}
            for each in self.columns
        }
        return {"if_known_beforehand": found}

    def passage(self, wording: Wording) -> Passage:
        return Passage([if_known_text(each, wording) for each in self.columns[:_MOST_TOLD]])

    def objections(self, wording: Wording) -> dict[str, str]:
        return {
            arm: if_known_objection(each, wording)
            for each in reversed(self.columns)
            if each.is_design
            for arm in each.effects
        }


def prepare(columns: TrialColumns) -> Finder | None:
    selection = columns.selection
    for name in selection.data.find_all(columns.choice.afterwards, "--afterwards"):
        selection.claim(name, "--afterwards")
    unused = _unused(columns)
    wedge = _group_clusters(columns, unused)
    is_checked = unused and not columns.choice.observational
    return partial(_left_out, columns, unused, wedge) if is_checked else None


def _unused(columns: TrialColumns) -> dict[str, Column]:
    """The columns with no role that are no features either, for every row of the file."""
    selection = columns.selection
    choice, data = selection.choice, selection.data
    names = data.find_all(choice.exclude, "--exclude")
    if choice.exclude is None and not choice.all_features:
        used = {*data.find_all(choice.features, "--features"), *selection.baseline}
        used |= {*columns.adjusters, *columns.outcome.features}
        names = [name for name in data.names if name not in used]
        if data.n_rows * len(names) > _MOST_CELLS:
            names = list(filter(is_named_like_design, names))
    found = {}
    for name in (name for name in names if name not in selection.roles):
        try:
            found[name] = data.feature(name)
        except InputError:  # it may have been left out for that very reason
            continue
    return found


def _group_clusters(columns: TrialColumns, unused: dict[str, Column]) -> Role | None:
    """Rows of one person would score each other, and grouping harms nothing if they are not.

    Returns the stepped wedge that the columns suggest, if any.
    """
    arm, selection = columns.arm_codes, columns.selection
    rows = np.arange(len(arm)) if isinstance(rows := sample_of(arm), slice) else rows
    rows = rows[arm[rows] >= 0]
    kinds = {name: looks_like(column.take(rows), arm[rows]) for name, column in unused.items()}
    found = [unused[name] for name in kinds if kinds[name] == PERSON]
    design = {name: unused[name] for name in kinds if kinds[name] == STRATUM}
    design = {name: selection.data.labels(name, None) for name in columns.strata} | design
    wedge = stepped_wedge({name: each.take(rows) for name, each in design.items()}, arm[rows])
    found += [design[wedge.name]] if wedge else []
    if found and not selection.has_groups:
        coarsest = min(found, key=lambda column: len(np.unique(column.values[rows])))
        selection.group_by(coarsest)
        warn(
            f"{coarsest.name!r} marks repeated people or clusters, so rows that share a value are "
            f"treated as one group, as with --groups {shlex.quote(coarsest.name)}"
        )
    return wedge


def _left_out(
    columns: TrialColumns, unused: dict[str, Column], wedge: Role | None, basis: Basis
) -> LeftOut | None:
    selection, study = columns.selection, basis.study
    excluded = selection.data.find_all(selection.choice.exclude, "--exclude")
    sample, found = replace(study.sample.trial, loss=None), []
    seen = np.where(study.sample.trial.seen > 0, sample.outcome, np.nan)
    for name in unused:
        if name in selection.roles or (wedge and name == wedge.name):
            continue
        column = unused[name].take(selection.rows)
        for rows in study.taken:
            column = column.take(rows)
        some = replace(column, values=sampled(column.values))
        is_time = some.reading.kind == DATE and is_present(some).all()
        is_stratum = is_time or looks_like(some, sample.arm) == STRATUM
        is_stratum = is_stratum and not gives_away(some, seen)
        if not (is_stratum or name in excluded) or (classes := _classes(column, some)) is None:
            continue
        codes = level_codes(replace(classes, values=sampled(classes.values)))
        if codes is None or not levels_predict_arm(codes, sample, len(unused)):
            continue
        is_period = wedge is not None and name == wedge.names[0]
        replaces = is_period and bool(columns.strata)
        if effects := _changed_effects(study, classes, replaces):
            role = wedge if wedge and is_period else Role(STRATUM, [*columns.strata, name])
            typed = role.typed + f" in place of --strata {as_typed(columns.strata)}," * replaces
            offered = typed if is_stratum and classes is column else None
            found.append(IfKnown(name, effects, bool(is_stratum), offered))
    found.sort(key=lambda each: (not each.is_design, not is_named_like_design(each.column)))
    return LeftOut(found) if found else None


def _classes(column: Column, sample: Column) -> Column | None:
    """The column's own values or, where few rows share each, ranges; None for an identifier."""
    codes = level_codes(sample)
    is_named = is_named_like_design(column.name) and column.reading.kind != DATE
    if codes is not None and codes.max() < len(codes) / (1.5 if is_named else _FEWEST_ROWS_A_VALUE):
        return None if column.is_hashed else column
    if (
        column.levels is not None
        or column.is_hashed
        or numbers_identify(column.name, sample.values)
    ):
        return None
    # Values that many rows share, such as a spend of 0, must not use up the cuts.
    distinct = np.unique(sample.values[~np.isnan(sample.values)])
    cuts = np.quantile(distinct, np.arange(_N_CLASSES) / _N_CLASSES, method="lower")
    return Column(column.name, np.searchsorted(cuts, np.nan_to_num(column.values, nan=-np.inf)))


def _changed_effects(study: Study, classes: Column, replaces: bool) -> dict[str, Estimate]:
    """The effects within these classes, for the arms where that is another answer.

    The classes split any strata that are large enough, unless they are to replace them.
    """
    trial, expected = study.trial, study.expected
    by = {"classes": Column("classes", _filled(classes))}
    even = _evened(trial)
    if replaces:  # the strata's levels have taken up some of the trend, too
        even, expected = replace(trial, propensity=None), None
    elif study.strata is not None and not study.strata.is_small.any():
        by["strata"] = Column("strata", study.strata.codes)
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            within, strata = stratified(even, read_strata(by, trial.arm))
        # A column that all but repeats the arm leaves nothing to compare.
        if np.count_nonzero(within.weight) < np.count_nonzero(trial.weight) / 4:
            return {}
        expected = with_levels(within, strata, expected)
        pairs = [
            (effect_of(trial, arm, study.expected), effect_of(within, arm, expected))
            for arm in trial.treated_arms
        ]
    except InputError:
        return {}
    arms = map(level_text, trial.arms[1:])
    return {arm: pair[1] for arm, pair in zip(arms, pairs, strict=True) if _differ(*pair)}


def _filled(column: Column) -> Array:
    """Its values, of which a gap is one more."""
    return column.values if column.levels is not None else np.nan_to_num(column.values, nan=-np.inf)


def _evened(trial: Trial) -> Trial:
    """The trial with its chances folded into the weights, so that strata can add their own."""
    if trial.propensity is None:
        return trial
    weight = trial.weight / in_own_arm(trial.propensity, trial.arm)
    return replace(trial, weight=weight, propensity=None)


def _differ(first: Estimate, second: Estimate) -> bool:
    """Whether the second is outside the first's interval, or far off with another conclusion."""
    signs = [(each.low > 0, each.high < 0) for each in (first, second)]
    is_off = abs(second.estimate - first.estimate) > first.std_error
    return not first.low <= second.estimate <= first.high or (is_off and signs[0] != signs[1])
