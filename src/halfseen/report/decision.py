"""Whom to treat and what that gains, judged on scores that did not see their rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from halfseen import plot
from halfseen.arrays import Array, State
from halfseen.blocks import constant_like, look_up
from halfseen.folds import sample_of
from halfseen.inference import Estimate
from halfseen.metrics import CrossFitted
from halfseen.policy import PolicyValue
from halfseen.policy.targeting import ProfitCurve, target_of
from halfseen.policy.valuation import decide_and_value
from halfseen.report import Section
from halfseen.report.uplift import UpliftEvidence
from halfseen.report.wording import amount, arm_name, count, in_sentence, signed, with_interval
from halfseen.tables.text import level_text
from halfseen.trial.study import Study


@dataclass(frozen=True)
class Decision:
    """``value`` is the worth of one good outcome, or None to count the outcomes themselves."""

    evidence: UpliftEvidence
    chosen: Array
    """The code of each row's best arm by its scores."""
    targeted: PolicyValue
    curve: ProfitCurve
    value: float | None
    cost: float

    @classmethod
    def of(
        cls,
        evidence: UpliftEvidence,
        study: Study,
        benefit: CrossFitted,
        value: float | None,
        cost: float,
    ) -> Decision:
        """``benefit`` is higher for those who gain more."""
        study = study.times(evidence.goal.sign)
        chosen, targeted = decide_and_value(study, benefit, value or 1.0, cost)
        some = benefit.take(sample_of(chosen))
        curve = target_of(study.sample, some, value or 1.0, cost).curve
        scale = study.trial.sizes.sum() / study.sample.trial.sizes.sum()
        return cls(evidence, chosen, targeted, curve.times(scale), value, cost)

    @property
    def everyone(self) -> dict[str, Estimate]:
        """The net gain per person from giving everyone each arm."""
        arms = self.evidence.arms.items()
        return {name: arm.benefit.times(self.value or 1.0).plus(-self.cost) for name, arm in arms}

    @property
    def best_arm(self) -> str:
        return max(self.everyone, key=lambda name: self.everyone[name].estimate)

    @property
    def lead(self) -> Estimate:
        """What going by the scores gains over giving everyone the best arm."""
        leads = self.targeted.versus_all
        by_name = (
            {level_text(arm): each for arm, each in leads.items()}
            if isinstance(leads, dict)
            else {}
        )
        return by_name.get(self.best_arm, leads)

    @cached_property
    def choice(self) -> str:
        """The simpler policy stands unless the scores clearly beat it."""
        varies = any(arm.verdict.varies for arm in self.evidence.arms.values())
        best = self.everyone[self.best_arm]  # the best of several must clear a higher bar
        is_good_for_all = best.is_positive and len(self.everyone) * best.p_value < 0.05
        if varies and self.targeted.is_positive and (self.lead.is_positive or not is_good_for_all):
            return "by score"
        return "everyone" if is_good_for_all else "no one"

    def arms(self) -> Array:
        """The name of each row's arm under the advice."""
        names, codes = self._arm_names, self.chosen
        if self.choice != "by score":
            codes = constant_like(codes, names.index(self.best_arm) * (self.choice == "everyone"))
        return look_up(np.array(names), codes)

    def text(self) -> str:
        best = self.best_arm
        name, to_all = arm_name(best), self._gain(self.everyone[best])
        if self.choice == "by score":
            arms = [
                self._arm_names[code] for code in np.flatnonzero(np.bincount(self.chosen)) if code
            ]
            given = arm_name(arms[0]) if len(arms) == 1 else "their best-scoring arm"
            return (
                f"Give {given} to the {self.targeted.treated_share:.0%} predicted to gain"
                f"{' more than it costs' * bool(self.cost)}; see advised_arm in scores.csv. "
                f"Against treating no one, that brings {self._gain(self.targeted)}. Against "
                f"giving everyone {name}, it brings {self._gain(self.lead, has_unit=False)}."
            )
        if self.choice == "no one":
            finding = "a loss" if self.everyone[best].high < 0 else "no clear gain"
            if self.everyone[best].is_positive:
                finding += f" for the best of {len(self.everyone)} arms"
            return (
                f"These data give no grounds to treat anyone. Giving everyone {name} shows "
                f"{finding}: {to_all}. Choosing people by score shows no clear gain either."
            )
        advice = "Choosing people by score shows no clear gain over that."
        if self.evidence.arms[best].verdict.varies:
            advice += " If only some can be treated, start with the best-ranked."
        return f"Give everyone {name}. Against treating no one, that brings {to_all}. {advice}"

    def section(self) -> Section:
        policies = {f"Everyone gets {arm_name(name)}": gain for name, gain in self.everyone.items()}
        policies[f"By score: {self.targeted.treated_share:.0%} are treated"] = self.targeted
        rows = [
            [name, with_interval(gain.times(self._scale), signed)]
            for name, gain in policies.items()
        ]
        money = "Gains are counted in the outcome itself; --value and --cost count money instead."
        if self.value is not None:
            money = (
                f"One good outcome, or unit, is worth {amount(self.value)}, and treating one "
                f"person costs {amount(self.cost)}."
            )
        return Section(
            "Whom to treat",
            f"The total gain in these {count(len(self.chosen))} rows as more are treated, "
            f"best-ranked first. {money}",
            partial(plot.profit_curve, self.curve),
            [["Policy", f"Gain {self._per}"], *rows],
        )

    def summary(self) -> State:
        return {
            "treat": self.choice,
            "best_arm": self.best_arm,
            "text": self.text(),
            "everyone": {name: gain.to_dict() for name, gain in self.everyone.items()},
            "by_score": self.targeted.to_dict() | {"treated_share": self.targeted.treated_share},
            "by_score_minus_everyone": self.lead.to_dict(),
        }

    @property
    def _arm_names(self) -> list[str]:
        return [level_text(entry.arm) for entry in self.evidence.overlap]

    @property
    def _scale(self) -> int:
        return 1000 if self.evidence.goal.is_binary else 1

    @property
    def _per(self) -> str:
        return "per 1,000 people" if self.evidence.goal.is_binary else "per person"

    def _gain(self, gain: Estimate, has_unit: bool = True) -> str:
        goal = self.evidence.goal
        if self.value is not None:
            unit = f" in net value {self._per}"
        elif goal.is_binary:
            unit = f" people with {goal} per 1,000"
        else:
            unit = f" in {'lower ' * (goal.sign < 0)}{goal.outcome} per person"
        return in_sentence(gain.times(self._scale), signed, unit * has_unit)
