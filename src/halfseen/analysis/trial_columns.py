"""The arm, the outcome and the design of a trial, from the command's options."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import sample_of
from halfseen._causal.randomisation import suspects_in
from halfseen._causal.sample_ratio import CountedArms
from halfseen._causal.strata import has_every_arm, has_outcomes, read_strata, stratum_labels
from halfseen._causal.study import count_arms, read_study
from halfseen._causal.suspects import PERSON, STRATUM, design_role, looks_like, stepped_wedge
from halfseen._data.files.spelling import split_list
from halfseen._data.tables.bands import are_bands, banded, require_few_amounts
from halfseen._data.tables.columns import Column
from halfseen._data.tables.labels import Labels, read_labels
from halfseen._data.tables.text import level_text
from halfseen._parallel.blocks import look_up
from halfseen.analysis.choices import TrialChoice
from halfseen.analysis.leaks import gives_away
from halfseen.analysis.outcomes import read_outcome_columns
from halfseen.analysis.selection import Selection, Suspects
from halfseen.errors import DataWarning, InputError, listed, warn


@dataclass
class TrialColumns:
    """Reads the columns at once; the used rows are settled when :meth:`inputs` is called."""

    selection: Selection
    choice: TrialChoice

    def __post_init__(self) -> None:
        selection, choice = self.selection, self.choice
        if choice.treatment is None or (choice.outcome is None and not choice.follow_up.is_given):
            raise InputError(
                "Give --treatment and --outcome.",
                "For a time to an event, halfseen uplift takes --time, --event and --horizon. "
                "For positive-unlabeled data, halfseen pu and evaluate take --label.",
            )
        if choice.propensity is not None and choice.observational:
            raise InputError("Give only one of --propensity and --observational.")
        treatment = selection.claim(choice.treatment, "--treatment")
        self._arms = self._read_arms(treatment)
        selection.require(self._arms.codes >= 0, treatment)
        self.outcome = read_outcome_columns(selection, choice)
        self.goal = self.outcome.goal
        self._propensity: Any = "estimate" if choice.observational else None
        if choice.propensity is not None:
            self._propensity = selection.numbers(choice.propensity, "--propensity")
        self._is_counted = choice.propensity is None
        self._strata = {
            name: selection.data.column(selection.claim(name, "--strata"), is_category=True)
            for name in selection.data.find_all(choice.strata, "--strata")
        }
        for name, column in self._strata.items():
            selection.require(stratum_labels(column).codes >= 0, name)
        if self._strata and not choice.observational:
            self._set_aside_strata()

    @property
    def arm_codes(self) -> Array:
        """For every row of the file, a code into :attr:`arms`; -1 for none."""
        return self._arms.codes

    @property
    def strata(self) -> list[str]:
        return list(self._strata)

    @property
    def arms(self) -> list[str]:
        return [level_text(arm) for arm in self._arms.values]

    @property
    def adjusters(self) -> tuple[str, ...]:
        return tuple(self.selection.data.find_all(self.choice.adjust_for, "--adjust-for"))

    @property
    def design(self) -> str:
        if self.choice.observational:
            return (
                "The data are observational: the figures assume that the features hold everything "
                "that affected both the treatment and the outcome."
            )
        known = (
            "randomised" if self.choice.propensity is None else "assigned with the given chances"
        )
        within = f" within each {' and '.join(self._strata)}" * bool(self._strata)
        return f"The arms are taken to have been {known}{within}."

    def inputs(self) -> dict[str, Any]:
        """The library's per-row arguments, for the used rows."""
        if not self._is_counted:
            self._count_arms()
            self._is_counted = True
        y, meaning = self.outcome.as_y(self._seen()), self.choice.missing_outcome or "lost"
        return {"y": y, "missing_outcome": meaning} | self.assignment()

    def assignment(self) -> dict[str, Any]:
        """Those of them that say how the arms were dealt."""
        selection = self.selection
        return {
            "treatment": CountedArms("treatment", selection.kept(self._arms.codes), self.arms),
            "propensity": selection.kept(self._propensity),
            "strata": self._used_strata(),
            **selection.per_row,
        }

    def left_out(self) -> dict[str, int]:
        """Count the rows left out by arm, and tell the user."""
        codes = self._arms.codes[~self.selection.is_complete].astype(int)
        names = ["(no arm)", *self.arms]
        counts = {names[code]: int(n) for code, n in enumerate(np.bincount(codes + 1)) if n}
        by_arm = ", ".join(f"{count:,} in {arm}" for arm, count in counts.items())
        if note := self.selection.left_out_note(f": {by_arm}"):
            warn(note)
        return counts

    def features(self) -> dict[str, Column]:
        table = self.selection.features(
            self._seen(), "outcome", self._suspects, self.outcome.features, self.adjusters
        )
        # A date is just where a ramp-up shows.
        roles = self.selection.roles
        self.require_no_strata([name for name in roles if roles[name] == "--split-by"], True)
        return table

    def require_no_feature(self, name: str, role: str, reason: str) -> None:
        """Refuse a column of this later ``role`` that is also given as known beforehand."""
        beforehand = {
            "--features": self.selection.choice.features,
            "--baseline": self.selection.choice.baseline,
            "--adjust-for": self.choice.adjust_for,
            "--strata": self.choice.strata,
        }
        for option, names in beforehand.items():
            if name in self.selection.data.find_all(names, option):
                cause = f"{name!r} is given for both {role} and {option}."
                raise InputError(cause, f"{reason}, so take it out of {option}.")

    def require_no_strata(self, names: list[str], are_times: bool = False) -> None:
        """Stop where one of these columns, which are no features, looks like an undeclared one."""
        data, rows, table = self.selection.data, self.selection.rows, {}
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            for name in names:
                with suppress(InputError):
                    table[name] = data.feature(name).take(rows)
            kinds = self.arm_predictors(table) if table else {}
        if role := design_role(kinds, self.strata):
            way_out = f"If it was known before the treatment, add: {role.typed}"
            raise InputError(
                f"{role.name!r} predicts the arm, and looks like {role.kind}.", way_out
            )
        if kinds and are_times:
            raise InputError(
                f"The arms' shares change with {listed(kinds)}.",
                "Add a column of the weeks or waves in which they were steady, as --strata.",
            )

    def _seen(self) -> Array:
        return self.selection.kept(self.outcome.seen)

    def arm_predictors(self, table: dict[str, Column]) -> dict[str, str | None]:
        """Which of these columns of the used rows predict the arm, and what each looks like."""
        if self.choice.observational:
            return {}
        inputs: Any = self.assignment() | {"X": table, "control": self.choice.control}
        treatment = inputs.pop("treatment")
        study = read_study(np.zeros_like(treatment.values, float), treatment, inputs, False)
        assert study.encoder is not None and study.design is not None
        return suspects_in(table, study.encoder, study.design, study.trial)

    def _suspects(self, table: dict[str, Column]) -> Suspects:
        kinds = self.arm_predictors(table)
        kinds |= {name: None for name in kinds if gives_away(table[name], self._seen())}
        reasons = {
            name: "predicts the arm" + f", and looks like {kind}" * bool(kind)
            for name, kind in kinds.items()
        }
        arm = self.selection.kept(self._arms.codes)
        rows = sample_of(arm)
        design = {}
        for name, column in table.items() if self.selection.choice.groups is None else ():
            if (kind := looks_like(some := column.take(rows), arm[rows])) == PERSON:
                kinds[name], reasons[name] = PERSON, "marks repeated people, or clusters"
            elif kind == STRATUM:
                design[name] = some
        if wedge := stepped_wedge(design, arm[rows]):
            reasons[wedge.name] = f"looks like {wedge.kind}"
        return Suspects(reasons, wedge or design_role(kinds, self.strata))

    def _read_arms(self, name: str) -> Labels:
        data, control = self.selection.data, self.choice.control
        arms = read_labels(data.labels(name, control), control)
        if self.choice.bands is None or are_bands(arms):
            require_few_amounts(arms, control, f"The treatment {name!r}")
            return arms
        return banded(data.numbers(name), split_list(self.choice.bands), control, name)

    def _used_strata(self) -> dict[str, Column] | None:
        rows = self.selection.rows
        return {name: column.take(rows) for name, column in self._strata.items()} or None

    def _set_aside_strata(self) -> None:
        """Rows whose stratum cannot compare the arms get no advice, so they are left out."""
        selection, arm = self.selection, self.selection.kept(self._arms.codes)
        strata = read_strata(columns := self._used_strata(), arm)
        if wedge := stepped_wedge(columns or {}, arm):
            raise InputError(
                f"{wedge.name!r} looks like {wedge.kind}, as in a stepped wedge, so hardly any "
                f"stratum of {strata.by} has rows of every arm.",
                f"In place of these strata, give: {wedge.typed}",
            )
        rows = strata.table(arm, len(self.arms), np.ones_like(arm, float))
        is_whole, used = np.ones(len(rows), bool), np.flatnonzero(selection.is_complete)
        if self._propensity is None:
            is_whole = has_every_arm(strata, rows[:, rows.any(axis=0)], rows.sum(axis=1))
        is_told = has_outcomes(
            strata, arm, look_up(is_whole, strata.codes), ~np.isnan(self._seen())
        )
        for has, what in (is_whole, "an arm"), (is_told, "an arm's outcomes"):
            if not has.all():
                is_kept = np.ones_like(selection.is_complete)
                is_kept[used] = look_up(has, strata.codes)
                selection.require(is_kept, f"{what} in their stratum")

    def _count_arms(self) -> None:
        """Check the stated chances against all who were randomised, be they used or not."""
        given, codes = self._propensity, self._arms.codes
        parts = given if isinstance(given, dict) else {None: given}
        is_known = codes >= 0
        for part in filter(np.ndim, parts.values()):
            is_known = is_known & ~np.isnan(part)
        rows = np.flatnonzero(is_known)

        def known(values: Any) -> Any:
            return values[rows] if np.ndim(values) else values

        options: Any = {name: known(each) for name, each in self.selection.whole_design.items()}
        chances = {arm: known(part) for arm, part in parts.items()}
        options |= {"propensity": chances.get(None, chances), "control": self.choice.control}
        count_arms(Column("treatment", codes[rows], self.arms), options)
