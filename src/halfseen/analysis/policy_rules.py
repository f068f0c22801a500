"""A policy as a few rules that a person can apply."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from halfseen._base.arrays import Array, State
from halfseen._data.tables.text import level_text
from halfseen._engines.trees.binning import can_bin
from halfseen.analysis.appraisal import Appraisal
from halfseen.analysis.supplement import Supplement
from halfseen.inference import Estimate
from halfseen.policy.tree import Grower
from halfseen.report import Passage
from halfseen.report.policy_rules import rules_passage
from halfseen.report.wording import Wording

_DEPTH = 2  # up to four rules, which a person can apply
# Rules that keep this share of the scores' gain are worth stating in the answer.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class PolicyRules(Supplement):
    """The leaves of a policy tree. Gains are per person, on rows that had no part in the rules."""

    leaves: list[dict[str, Any]]
    gain: Estimate
    full_gain: Estimate
    versus_scores: Estimate
    has_money: bool

    @classmethod
    def of(
        cls, found: Appraisal, has_money: bool, is_safe: Callable[[Array], bool]
    ) -> PolicyRules | None:
        """None where no rule is needed, where caps apply, or where the rules' arms are not safe."""
        if found.caps is not None or not can_bin(found.study.features[1]):
            return None
        grower = Grower(found.study, _DEPTH)
        leaves = [
            row | {"arm": level_text(row["arm"])} for row in grower.tree(found.forecast.net).table
        ]
        if len(leaves) == 1:
            return None
        once = replace(found, benefit=replace(found.benefit, repeats=()))
        arms = grower.held_out(once.forecast.net, found.benefit.folds)
        if not is_safe(arms):
            return None
        lead = found.lead(arms, found.by_score, is_learned=True)
        return cls(leaves, found.value_of(arms, is_learned=True), found.targeted, lead, has_money)

    @property
    def are_as_good(self) -> bool:
        return self.gain.is_positive and self.gain.estimate >= _NEARLY_ALL * self.full_gain.estimate

    def summary(self) -> State:
        gains = {"gain": self.gain.to_dict(), "minus_by_score": self.versus_scores.to_dict()}
        return {"rules": {"leaves": self.leaves} | gains}

    def passage(self, wording: Wording) -> Passage:
        return rules_passage(self, wording)
