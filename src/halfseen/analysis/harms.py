"""Groups that an arm is likely to harm: they clearly differ, and their estimate is harmful."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._causal.events import counts_by_arm, is_handful
from halfseen._causal.study import Study
from halfseen._data.tables.text import level_text
from halfseen._data.tables.vectors import read_groups
from halfseen.analysis.groups import Group
from halfseen.analysis.harm_search import Search
from halfseen.analysis.selection import Selection
from halfseen.analysis.subgroups import Subgroups
from halfseen.analysis.supplement import Basis
from halfseen.effects.average import as_effect, scored_effect
from halfseen.effects.cells import Cells, cell_of
from halfseen.inference import ALPHA, Estimate
from halfseen.report.wording import Wording


@dataclass(frozen=True)
class Harm:
    """One arm's likely harm to some people.

    Attributes
    ----------
    source : "named" in --subgroups, "found" by a search, or predicted by the "scores"
    group : None for those whom the scores predict to be harmed
    share : of the people
    benefit : the arm's effect on them, higher being better
    p_value : of their differing from the rest, adjusted for all the groups looked at
    """

    arm: str
    source: str
    group: Group | None
    share: float
    benefit: Estimate
    p_value: float

    @property
    def is_clear(self) -> bool:
        """Otherwise the arm may just do nothing for them."""
        return self.benefit.high < 0

    def who(self, wording: Wording) -> str:
        return self.group.in_words(wording) if self.group else "the worst-ranked people"

    def summary(self, wording: Wording) -> State:
        return {
            "arm": self.arm,
            "source": self.source,
            "who": self.who(wording),
            "column": self.group and self.group.column,
            "share": self.share,
            "is_clear": self.is_clear,
            "effect": self.benefit.times(wording.goal.sign).summary(),
            "differs_p_value": self.p_value,
        }


@dataclass(frozen=True)
class Marked:
    """A harm with its rows. ``held_out`` marks them by choices made without their own fold."""

    harm: Harm
    rows: Array
    held_out: Array


@dataclass(frozen=True)
class HarmFinder:
    """``study`` holds the rows in the overlap, with the outcome as a benefit. So do all masks."""

    basis: Basis
    selection: Selection
    study: Study
    benefit: Any

    def named(self, subgroups: Subgroups) -> list[Marked]:
        """Only of a column by which the effect clearly differs, as the findings then say."""
        evidence, found = self.basis.evidence, []
        tests = (each for each in subgroups.interactions if each["adjusted_p_value"] < ALPHA)
        columns = {(each["arm"], each["column"]) for each in tests}
        for row in (row for row in subgroups.table if (row["arm"], row["column"]) in columns):
            benefit = row["effect"].times(evidence.goal.sign)
            overall, mask = evidence.benefits[row["arm"]].estimate, subgroups.mask(row)
            stands_out = row["differs_p_value"] < ALPHA or benefit.high < 0 < overall
            if not (stands_out and benefit.estimate < min(overall, 0)):
                continue
            inside = self._in_overlap(mask)
            if is_handful(*counts_by_arm(self.study, inside), self._code(row["arm"])):
                continue
            column = self.selection.data.column(row["column"]).take(self.selection.rows)
            group = Group.marked(column, mask, row["subgroup"])
            own = group, self._share(inside), benefit, row["differs_p_value"]
            found.append(Marked(Harm(row["arm"], "named", *own), inside, inside))
        return found

    def found(self, arm: str) -> Marked | None:
        """The search is run again without each fold, and that fold measures what it picks."""
        code, folds = self._code(arm), read_groups(self.benefit.folds, len(self.study.trial))
        assert folds is not None
        search = Search.of(self.study, code, folds)
        if (best := search.best()) is None:
            return None

        @cache
        def mask(place: int) -> Array:
            rows = search.groups[place].mask(self.selection.data)
            return self._in_overlap(self.selection.kept(rows))

        tested = self._against_rest(code, mask(best))
        if tested is None or (p_value := tested[1] * search.looks[best]) >= ALPHA:
            return None
        held_out = np.zeros_like(folds, bool)
        for fold in range(len(search.totals)):
            if (place := search.best(without=fold)) is not None:
                held_out = held_out | (mask(place) & (folds == fold))
        measured = self._against_rest(code, held_out)
        if measured is None or max(measured[0].estimate, tested[0].estimate) >= 0:
            return None
        own = search.groups[best], self._share(mask(best)), measured[0], float(p_value)
        return Marked(Harm(arm, "found", *own), mask(best), held_out)

    def predicted(self, arm: str) -> Marked | None:
        code, scores = self._code(arm), self.benefit.mean
        inside = (scores if scores.ndim == 1 else scores[:, code - 1]) < 0
        tested = self._against_rest(code, inside)
        if tested is None or tested[0].estimate >= 0 or tested[1] >= ALPHA:
            return None
        return Marked(Harm(arm, "scores", None, self._share(inside), *tested), inside, inside)

    def _against_rest(self, arm: int, inside: Array) -> tuple[Estimate, float] | None:
        """These people's benefit, and the p-value of its being lower than that of the others."""
        if is_handful(*counts_by_arm(self.study, inside), arm):
            return None
        own, rest = (cell_of(self.study, arm, side, must_reach=False) for side in (inside, ~inside))
        if own is None or rest is None:
            return None
        scores = [scored_effect(part, arm, expected) for part, expected in (own, rest)]
        p_value = Cells.of(scores).gap_p_values(np.ones(2))[0]
        is_lower = scores[0].value < scores[1].value
        return as_effect(scores[0], own[0]), p_value if is_lower else 1.0

    def _in_overlap(self, mask: Array) -> Array:
        inside = self.basis.study.in_overlap
        return mask if inside is None else mask[np.flatnonzero(inside)]

    def _share(self, inside: Array) -> float:
        return float(self.study.trial.unit_weight @ (1.0 * inside))

    def _code(self, arm: str) -> int:
        return list(map(level_text, self.study.trial.arms)).index(arm)
