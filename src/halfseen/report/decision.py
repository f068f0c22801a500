"""Whom to treat and what that gains, judged on scores that did not see their rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from halfseen import plot
from halfseen.arrays import State
from halfseen.inference import Estimate
from halfseen.metrics import CrossFitted
from halfseen.policy import PolicyValue, Targeting
from halfseen.policy.targeting import target_of
from halfseen.report import Section
from halfseen.report.uplift import TOP_SHARE, UpliftEvidence
from halfseen.report.wording import amount, count, in_sentence, signed, with_interval
from halfseen.tables.text import level_text
from halfseen.trial.study import Study


@dataclass(frozen=True)
class Decision:
    """``value`` is the worth of one good outcome, or None to count the outcomes themselves."""

    evidence: UpliftEvidence
    plan: Targeting
    value: float | None
    cost: float

    @classmethod
    def of(cls, evidence: UpliftEvidence, study: Study, benefit: CrossFitted, value: float | None, cost: float) -> Decision:
        """``benefit`` is higher for those who gain more."""
        study = study.times(evidence.goal.sign)
        return cls(evidence, target_of(study, benefit, value or 1.0, cost), value, cost)

    @property
    def targeted(self) -> PolicyValue:
        assert self.plan.per_person is not None
        return self.plan.per_person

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
        by_name = {level_text(arm): each for arm, each in leads.items()} if isinstance(leads, dict) else {}
        return by_name.get(self.best_arm, leads)

    @property
    def choice(self) -> str:
        """The simpler policy stands unless the scores clearly beat it."""
        varies = any(arm.verdict.varies for arm in self.evidence.arms.values())
        is_good_for_all = self.everyone[self.best_arm].is_positive
        if varies and self.targeted.is_positive and (self.lead.is_positive or not is_good_for_all):
            return "by score"
        return "everyone" if is_good_for_all else "no one"

    def text(self) -> str:
        name, plan = self.best_arm, self.plan
        if self.choice == "by score":
            arms = [level_text(arm) for arm in dict.fromkeys(plan.arm[plan.treat].tolist())]
            given = arms[0] if len(arms) == 1 else "the arm with their best score"
            return (
                f"Give {given} to the {self.targeted.treated_share:.0%} whom it is predicted to "
                f"{'repay' if self.cost else 'help'}; scores.csv marks them. That gains "
                f"{self._gain(self.targeted)} over treating no one, and "
                f"{self._gain(self.lead, False)} over giving everyone {name}."
            )
        if self.choice == "no one":
            finding = "does harm" if self.everyone[name].high < 0 and not self.cost else "shows no clear gain"
            return (
                f"These data give no grounds to treat anyone. Giving everyone {name} {finding}"
                f"{' after costs' * bool(self.cost)}: {self._gain(self.everyone[name])}. Nor does choosing people by score show a clear gain."
            )
        advice = "Choosing people by score shows no clear gain over that."
        if self.evidence.arms[name].verdict.varies:
            advice += f" If only some can be treated, start with the best-ranked {TOP_SHARE:.0%} or so."
        return f"Give everyone {name}. That gains {self._gain(self.everyone[name])} over treating no one. {advice}"

    def section(self) -> Section:
        policies = {f"Everyone gets {name}": gain for name, gain in self.everyone.items()}
        policies[f"By score: {self.targeted.treated_share:.0%} are treated"] = self.targeted
        rows = [[name, with_interval(gain.times(self._scale), signed)] for name, gain in policies.items()]
        money = (
            "Gains are counted in the outcome itself; give --value and --cost to count money."
            if self.value is None
            else f"One good outcome, or unit, is worth {amount(self.value)}, and treating one person costs {amount(self.cost)}."
        )
        return Section(
            "Whom to treat",
            f"The total gain in these {count(len(self.plan.arm))} rows as more are treated, best-ranked first. {money}",
            partial(plot.profit_curve, self.plan.curve),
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
    def _scale(self) -> int:
        return 1000 if self.evidence.goal.is_binary else 1

    @property
    def _per(self) -> str:
        return "per 1,000 people" if self.evidence.goal.is_binary else "per person"

    def _gain(self, gain: Estimate, has_unit: bool = True) -> str:
        goal = self.evidence.goal
        counted = f"with {goal}" if goal.is_binary else f"{'less' if goal.sign < 0 else 'more'} {goal.outcome}"
        unit = f" {'in net value' if self.value else counted} {self._per}"
        return in_sentence(gain.times(self._scale), amount, unit * has_unit)
