"""Reading a campaign that was only partly random, such as the list that ``target`` wrote."""

from __future__ import annotations

import shlex
import warnings
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._causal.by_arm import by_arm
from halfseen._causal.overlap_model import fit_overlap_model
from halfseen._data.tables.columns import Column
from halfseen._data.tables.labels import label_key
from halfseen.analysis.choices import option_text
from halfseen.analysis.money import columns_in
from halfseen.analysis.scoring import features_for
from halfseen.analysis.selection import Selection
from halfseen.analysis.supplement import Basis, Finder, Supplement
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.errors import DataWarning, InputError, listed, warn
from halfseen.report import Passage
from halfseen.report.targeting import reach_in_words
from halfseen.report.wording import Wording

PLANNED, _CHANCE = "planned_arm", "chance_"
NO_CHANCE = 1e-7  # all that rounding leaves of 1 less the other arms' chances


def chance_column(arm: str) -> str:
    """Without the signs that part an option's values."""
    return _CHANCE + arm.replace("=", "").replace(",", "_")


def propensity_option(arms: list[str]) -> str:
    """The value of --propensity for a list with these arms, the control first."""
    by_name = {arm: chance_column(arm) for arm in arms}
    return chance_column(arms[1]) if len(arms) == 2 else option_text(by_name, "propensity")


@dataclass(frozen=True)
class Reach(Supplement):
    """How many of the file's rows had a chance of every arm."""

    n_open: int
    n_rows: int

    def summary(self) -> State:
        return {"rows_with_no_chance": self.n_rows - self.n_open}

    def passage(self, wording: Wording) -> Passage:
        return Passage([reach_in_words(self.n_open, self.n_rows)])


def prepare(columns: TrialColumns) -> Finder | None:
    """Leave out the rows that had no chance of an arm, and the columns that ``target`` wrote."""
    selection, chances = columns.selection, given_chances(columns)
    _set_aside(selection)
    if chances is None:
        return None
    eligible, is_open = selection.is_complete, ~reduce(np.logical_or, map(_is_none, chances))
    if not (n_open := int((eligible & is_open).sum())):
        raise InputError(
            "No row had a chance of every arm, so the arms cannot be compared.",
            "Check --propensity. Where each row could only get its planned arm or the control, "
            "halfseen target measures the plan's gain, given --treatment. To compare the arms, "
            "have it explore in the next campaign.",
        )
    selection.require(is_open, "a chance of every arm")
    return partial(_reach, selection, eligible, Reach(n_open, int(eligible.sum())))


def given_chances(columns: TrialColumns) -> list[Array] | None:
    """Each row's chance of each of ``columns.arms``, where some have none of one; else None.

    It stops where the file holds chances that the options pass over.
    """
    selection, given = columns.selection, columns.choice.propensity
    if str(columns.choice.treatment).strip() == PLANNED in _written(selection.data.names):
        raise InputError(
            f"{PLANNED!r} is the plan before any row was left to chance.",
            "Give the column arm as --treatment.",
        )
    if given is None or not columns_in(given, selection.data.names):
        _require_no_chances(columns)
        for name in filter(_is_uplift, _written(selection.data.names)):
            require_unrelated(columns, selection.data.numbers(name), name)
        return None
    arms, numbers = columns.arms, selection.numbers(given, "--propensity")
    control = label_key(columns.choice.control or 0)
    parts = by_arm(numbers, arms) if isinstance(numbers, dict) else None
    parts = parts or [None if label_key(arm) == control else numbers for arm in arms]
    known = [part for part in parts if part is not None]
    if len(known) < len(arms) - 1 or (len(arms) > 2 and not isinstance(numbers, dict)):
        return None  # the library says what is wrong
    everywhere = selection.data.constant(0.0)
    chances = [everywhere + (1 - sum(known) if part is None else part) for part in parts]
    if not any((_is_none(each) & selection.is_complete).any() for each in chances):
        return None
    codes = selection.kept(columns.arm_codes)
    for code, (arm, chance) in enumerate(zip(arms, chances, strict=True)):
        if count := int((_is_none(selection.kept(chance)) & (codes == code)).sum()):
            raise InputError(
                f"{count:,} row(s) are in the arm {arm!r}, of which they had no chance.",
                "--propensity must give the chance of treatment, or each arm's by its name, and "
                "--treatment the arm that was assigned.",
            )
    return chances


def require_unrelated(columns: TrialColumns, scores: Any, given: str) -> None:
    """Stop where the scores decided who was treated, and the options do not allow for that."""
    selection, chance = columns.selection, columns.choice.propensity
    names = columns_in(given, selection.data.names)
    is_allowed_for = columns.choice.observational or columns_in(chance or "", selection.data.names)
    if is_allowed_for or not set(names) - set(selection.baseline):
        return
    parts = scores.values() if isinstance(scores, dict) else [scores]
    table = {str(i): Column(str(i), selection.kept(each)) for i, each in enumerate(parts)}
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        is_related = bool(columns.arm_predictors(table))
    if is_related:
        raise InputError(
            f"The arm can be predicted from the scores in {listed(names)}, although the design is "
            "given as randomised.",
            "If they decided who was treated, give each row's chance of treatment as a column, "
            "with --propensity; if no one was held out at random, the gain cannot be measured. If "
            "the difference is chance, declare them with --baseline.",
        )


def _is_none(chance: Array) -> Array:
    return np.abs(chance) < NO_CHANCE


def _is_uplift(name: str) -> bool:
    return name == "uplift" or name.startswith("uplift_")


def is_list_column(name: str) -> bool:
    """Whether ``target`` writes columns of such a name."""
    return name in ("row", "treat", "arm", PLANNED) or name.startswith(_CHANCE) or _is_uplift(name)


def _written(names: list[str]) -> list[str]:
    """The columns that ``target`` wrote, if the file is or holds its list."""
    has_scores = any(map(_is_uplift, names))
    has_draw = any(name.startswith(_CHANCE) for name in names) and {PLANNED, "treat"} & {*names}
    is_list = has_draw or (has_scores and ({"treat", "arm"} <= {*names} or PLANNED in names))
    return list(filter(is_list_column, names)) if is_list else []


def _require_no_chances(columns: TrialColumns) -> None:
    names, control = columns.selection.data.names, label_key(columns.choice.control or 0)
    arms = sorted(columns.arms, key=lambda arm: label_key(arm) != control)
    if len(arms) > 1 and all(chance_column(arm) in names for arm in arms):
        way_out = f"Add --propensity {shlex.quote(propensity_option(arms))}"
    elif any(name.startswith(_CHANCE) for name in _written(names)):
        way_out = "Give the column arm as --treatment, and the chances as --propensity."
    else:
        return
    held = listed(name for name in names if name.startswith(_CHANCE))
    raise InputError(
        f"The file holds each row's chance of each arm, in {held}, and without them the result "
        "would be wrong. If they are from an earlier campaign, delete them.",
        way_out + ", in place of --observational." * columns.choice.observational,
    )


def _set_aside(selection: Selection) -> None:
    choice = selection.choice
    free = [name for name in _written(selection.data.names) if name not in selection.roles]
    selection.roles |= dict.fromkeys(free, "target's list")
    free = [name for name in free if name not in selection.baseline]
    if free and choice.has_features and choice.features is None:
        warn(f"Left {listed(free)} out of the features, as columns that halfseen target wrote.")


def _reach(selection: Selection, eligible: Array, reach: Reach, basis: Basis) -> Reach:
    """A model learns whom it was fitted on, or it would advise on those whom no one tried."""
    if (model := basis.model) is not None:
        X, rows = features_for(model, selection), np.flatnonzero(eligible)
        warns, model._warns_of_drift = model._warns_of_drift, False
        inside = (selection.is_complete & model.in_overlap(X))[rows]
        with model._reading(X) as design:
            weight = selection.data.constant(1.0)[rows]
            trial = replace(basis.study.trial, weight=weight)
            everyone = replace(basis.study, trial=trial, design=design.take(rows), overlap=inside)
            model._overlap_model = fit_overlap_model(everyone)
        model._warns_of_drift = warns
    return reach
