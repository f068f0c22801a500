"""Whom to treat and what that gains, judged on scores that did not see their rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._causal.events import FEWEST_EVENTS, FEWEST_PEOPLE, counts_by_arm, is_handful
from halfseen._causal.study import Study
from halfseen._parallel.blocks import constant_like, look_up
from halfseen.analysis.choices import Money
from halfseen.analysis.confounding import Confounding
from halfseen.analysis.evidence import UpliftEvidence, within_overlap
from halfseen.analysis.guardrails import Guardrail, Guardrails, Reading
from halfseen.analysis.harms import Harm, HarmFinder
from halfseen.analysis.later_rows import LaterRows, Validator
from halfseen.analysis.money import Prices
from halfseen.analysis.policies import Policies, Policy
from halfseen.analysis.policy_rules import PolicyRules
from halfseen.analysis.risk_strata import Variation
from halfseen.analysis.saved_advice import SavedAdvice
from halfseen.analysis.saved_guardrails import SavedGuardrail
from halfseen.analysis.subgroups import Subgroups
from halfseen.analysis.supplement import Basis, Supplement
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.analysis.winner import Winner
from halfseen.effects.confounding import Sensitivity
from halfseen.inference import Estimate
from halfseen.policy import PolicyValue
from halfseen.policy.targeting import ProfitCurve
from halfseen.policy.valuation import Totals
from halfseen.report import decision as words
from halfseen.report.guardrails import worsening
from halfseen.report.later_rows import later_failure
from halfseen.report.wording import Wording

Kind = TypeVar("Kind", bound=Supplement)


@dataclass(frozen=True)
class Advice:
    """The policy that is advised. Gains are per person, after costs, over the control."""

    gain: Estimate
    totals: Totals | None
    arms: dict[str, float]
    """The share of the people who get each, the largest first."""
    guardrails: list[Reading]
    is_simple: bool
    """Whether it is the winner for all whom it does not harm, rather than each one's best arm."""

    @property
    def share(self) -> float:
        return sum(self.arms.values())


@dataclass(frozen=True)
class Shortfall:
    """So many more people would have an 80% chance to show a gain or a loss of this size."""

    people: int
    size: float | None
    """None where the events are too few to say, and the number is only what would bring enough."""
    groups: int | None
    """The same number in whole groups, where the rows come in groups."""


@dataclass(frozen=True)
class Decision:
    """What a trial says to do.

    Attributes
    ----------
    choice : "everyone", "by group", "by score", "some", "no one" or "undecided"
    advice : None for the last two
    winner, ties : the best arm, and those that it does not clearly beat
    everyone : the net gain per person from giving everyone each arm, uncorrected
    targeted, lead : the same from going by the scores, and that less the winner's for everyone
    objections : by arm, why it is advised to no one
    breach : why a policy with a clear gain was ruled out, if one was
    later, failure : the test on later rows; and why it forbids going by the scores, if it does
    rules : the scores' choice as a few rules, where that choice is advised
    follows_risk : the arms whose effect varies with the baseline risk as one ratio would make it
    sensitivity : by arm, for observational data; else None
    is_identified : False where the effect cannot be told from a difference in recording
    """

    choice: str
    advice: Advice | None
    winner: Winner
    ties: list[str]
    everyone: dict[str, Estimate]
    targeted: PolicyValue
    lead: Estimate
    harms: list[Harm]
    objections: dict[str, str]
    breach: str
    guardrails: list[SavedGuardrail]
    later: LaterRows | None
    failure: str
    shortfall: Shortfall | None
    rules: PolicyRules | None
    follows_risk: list[str]
    sensitivity: dict[str, Sensitivity] | None
    is_identified: bool
    is_capped: bool
    evidence: UpliftEvidence
    curve: ProfitCurve
    money: Money
    n_rows: int
    wording: Wording

    @classmethod
    def of(
        cls,
        basis: Basis,
        columns: TrialColumns,
        prices: Prices,
        supplements: list[Supplement],
        validate: Validator | None,
        wording: Wording,
    ) -> tuple[Decision, Array]:
        """The decision, and each row's arm under it: "" for a row outside the overlap."""
        evidence, whole = basis.evidence, basis.study
        judged = within_overlap(whole)[0]
        counts, names = counts_by_arm(judged), list(evidence.arms)
        thin = {
            arm: words.too_few(arm, code, *counts, _are_most_events(judged, wording), wording)
            for code, arm in enumerate(names, start=1)
            if is_handful(*counts, code)
        }
        raised = [*(each.objections(wording) for each in supplements), thin]
        later = None if validate is None else validate(basis, _joined(raised, names))
        objections = _joined([*raised, later.objections(wording) if later else {}], names)
        failure = later_failure(later, wording) if later and later.has_failed else ""
        arms = [arm for arm in evidence.arms if arm not in objections]
        plain = prices.appraise(
            basis, dict.fromkeys(objections, np.ones_like(whole.trial.arm, bool))
        )
        finder = HarmFinder(basis, columns.selection, plain.study, plain.benefit)
        policies = Policies.of(plain, arms, finder, _among(supplements, Subgroups), bool(failure))
        guardrails = _among(supplements, Guardrails)
        rails = guardrails.each if guardrails else []
        policy, readings, breach = _first_safe(policies, rails, wording)
        is_identified = getattr(basis.model, "is_identified_", True)
        if policy is not None:
            choice = policy.choice
        else:
            ruled_out = guardrails.objections(wording) if guardrails else {}
            is_settled = bool(breach) or (is_identified and _cannot_gain(policies, ruled_out))
            choice = "no one" if is_settled else "undecided"
        if later and breach and choice != "by score" and not failure:
            later = replace(later, policy=None)
        variation, confounding = _among(supplements, Variation), _among(supplements, Confounding)
        strata = variation.strata if variation else {}
        risks = {arm: each for arm, each in strata.items() if evidence.arms[arm].verdict.varies}
        # More people narrow neither a bound nor a doubt about the design.
        can_settle = is_identified and not (whole.trial.n_bounds or confounding)
        needs_people = choice == "undecided" and can_settle
        has_groups = columns.selection.per_row["groups"] is not None  # small strata are none
        decision = cls(
            choice=choice,
            advice=None if policy is None else _advice(policies, policy, readings, prices),
            winner=policies.winner,
            ties=policies.ties,
            everyone=plain.everyone,
            targeted=policies.targeted,
            lead=policies.lead,
            harms=[each.harm for each in policies.marked],
            objections=objections,
            breach=breach,
            guardrails=[SavedGuardrail.of(rail, plain.benefit.mean) for rail in rails],
            later=later,
            failure=failure,
            shortfall=_shortfall(policies, *counts, has_groups) if needs_people else None,
            rules=_rules(policies, choice, prices, rails),
            follows_risk=[arm for arm, each in risks.items() if each.follows_risk],
            sensitivity=confounding.arms if confounding else None,
            is_identified=is_identified,
            is_capped=min(plain.allowed_share.values()) < 1,
            evidence=evidence,
            curve=plain.curve,
            money=prices.given,
            n_rows=len(plain.study.trial),
            wording=wording,
        )
        labels = [*plain.names, "undecided", ""]
        otherwise = constant_like(plain.study.trial.arm, decision.is_open * len(plain.names))
        chosen = otherwise if policy is None else policy.arms
        if whole.in_overlap is not None:
            advised, chosen = chosen, np.zeros_like(whole.trial.arm, int) + len(labels) - 1
            chosen[np.flatnonzero(whole.in_overlap)] = advised
        return decision, look_up(np.array(labels), chosen)

    @property
    def is_open(self) -> bool:
        return self.choice == "undecided"

    @property
    def best_arm(self) -> str:
        return self.winner.arm

    @property
    def gain(self) -> Estimate:
        """The one that the text quotes: the advised policy's, or else the best arm's."""
        return self.winner.gain if self.advice is None else self.advice.gain

    @cached_property
    def headline(self) -> str:
        return words.headline(self)

    @cached_property
    def support(self) -> list[str]:
        return words.support(self)

    def notes(self) -> State:
        """For the model's ``notes_``."""
        spared = [(harm.arm, harm.group) for harm in self.harms if harm.group]
        harmed = [(harm.arm, harm.group) for harm in self.harms if harm.group and harm.is_clear]
        rails = [each.state() for each in self.guardrails]
        return ({"guardrail_effects": rails} if rails else {}) | SavedAdvice(
            words.cautions(self),
            list(self.objections),
            spared,
            harmed,
            self.choice,
            list(self.advice.arms) if self.advice and self.advice.is_simple else [],
            bool(self.failure),
            {arm: self.wording.arm(arm) for arm in (self.wording.control_arm, *self.everyone)},
            dict(self.wording.names),
            dict(self.wording.values),
        ).notes()

    def summary(self) -> State:
        advice, targeted = self.advice, self.targeted
        readings = advice.guardrails if advice else []
        return {
            "treat": self.choice,
            "best_arm": self.best_arm,
            "tied_with": self.ties,
            "headline": self.headline,
            "text": words.decision_text(self),
            "gain": self.gain.to_dict(),
            "totals": advice and advice.totals and advice.totals.summary(),
            "more_people": self.shortfall and self.shortfall.people,
            "more_groups": self.shortfall and self.shortfall.groups,
            "harms": [harm.summary(self.wording) for harm in self.harms],
            "objections": self.objections,
            "guardrails": {each.goal.outcome: each.summary() for each in readings},
            "follows_risk": self.follows_risk,
            "is_observational": self.sensitivity is not None,
            "everyone": {name: gain.to_dict() for name, gain in self.everyone.items()},
            "by_score": targeted.to_dict() | {"treated_share": targeted.treated_share},
            "by_score_minus_everyone": self.lead.to_dict(),
        }


def _among(supplements: list[Supplement], kind: type[Kind]) -> Kind | None:
    return next((each for each in supplements if isinstance(each, kind)), None)


def _are_most_events(study: Study, wording: Wording) -> bool:
    """Whether the rarer value of a yes or no, which is the one counted, is having no event."""
    is_one_free = wording.is_opposite or " at time " in wording.goal.good
    mean = study.sign * (study.trial.unit_weight @ study.trial.outcome)
    return bool(study.trial.is_chance and (mean < 0.5) == is_one_free)


def _joined(raised: list[dict[str, str]], arms: list[str]) -> dict[str, str]:
    joined = {arm: " ".join(each[arm] for each in raised if arm in each) for arm in arms}
    return {arm: text for arm, text in joined.items() if text}


def _first_safe(
    policies: Policies, rails: list[Guardrail], wording: Wording
) -> tuple[Policy | None, list[Reading], str]:
    """The best policy that worsens no guardrail, its readings, and why a better one was dropped."""
    breach = ""
    for policy in policies.advisable():
        readings = [
            rail.under(policy.chances, 1.0) if policy.is_learned else rail.arms[policies.winner.arm]
            for rail in rails
        ]
        if not (worse := [each for each in readings if each.finding == "worse"]):
            return policy, readings, breach
        breach = breach or worsening(words.policy_name(policy.choice), worse, wording)
    return None, [], breach


def _cannot_gain(policies: Policies, ruled_out: dict[str, str]) -> bool:
    """Whether every arm clearly loses or is ruled out, and no choice of people looks promising."""
    if (
        policies.can_choose
        and max(policies.by_score.gain.estimate, policies.winner.gain.estimate) > 0
    ):
        return False
    return all(
        arm in ruled_out or (arm in policies.arms and gain.high < 0)
        for arm, gain in policies.plain.everyone.items()
    )


def _advice(policies: Policies, policy: Policy, readings: list[Reading], prices: Prices) -> Advice:
    plain = policies.plain
    shares = np.bincount(policy.arms, plain.study.trial.unit_weight, len(plain.names))[1:]
    arms = {plain.names[k + 1]: float(shares[k]) for k in np.argsort(-shares) if shares[k] > 0}
    totals = None if prices.value is None else policies.totals(policy)
    is_simple = policy is not policies.by_score
    return Advice(policy.gain, totals, arms, readings, is_simple)


def _rules(
    policies: Policies, choice: str, prices: Prices, rails: list[Guardrail]
) -> PolicyRules | None:
    """Rules over the features could not spare a named group, which need not be among them."""
    if choice != "by score" or any(each.harm.source == "named" for each in policies.marked):
        return None
    found = replace(policies.plain, barred=policies.barred) if policies.marked else policies.plain

    def is_safe(arms: Array) -> bool:
        chances = [1.0 * (arms == code) for code in found.study.trial.treated_arms]
        return all(rail.under(chances, 1.0).finding != "worse" for rail in rails)

    return PolicyRules.of(found, prices.value is not None, is_safe)


def _shortfall(
    policies: Policies, people: Array, events: Array, has_groups: bool
) -> Shortfall | None:
    """None where it is an objection, and not the trial's size, that stands in the way."""
    n_rows, winner = len(policies.plain.study.trial), policies.winner
    groups = policies.plain.study.trial.groups if has_groups else None

    def more(rows: int, size: float | None) -> Shortfall:
        in_groups = None if groups is None else -(-rows * len(np.unique(groups)) // n_rows)
        return Shortfall(rows, size, in_groups)

    pair = [0, code := policies.plain.names.index(winner.arm)]
    if is_handful(people, events, code):
        lack = (
            FEWEST_EVENTS / max(events[pair].sum(), 1),
            FEWEST_PEOPLE / max(people[pair].min(), 1),
        )
        return more(int(np.ceil(n_rows * (max(lack) - 1))), None)
    if policies.can_choose and (winner.gain.high < 0 or winner.is_clear):
        winner = replace(winner, gain=policies.by_score.gain)
    elif not policies.arms or winner.gain.high < 0:
        return None
    total, size = winner.people_to_settle(n_rows)
    return more(total - n_rows, size) if total > n_rows else None
