"""What a trial says about a ranking: the figures, and the report that tells them."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from halfseen import plot
from halfseen.arrays import State
from halfseen.effects.average import effect_of
from halfseen.inference import Estimate
from halfseen.metrics.bins import slope_of, table_of
from halfseen.metrics.curves import UpliftCurve, curve_of, top_effect
from halfseen.metrics.rank_effects import difference, rank_effect
from halfseen.metrics.ranking import rank_arms
from halfseen.metrics.verdict import Verdict, verdicts_of
from halfseen.report import Report, Section
from halfseen.report.wording import (
    amount,
    arm_name,
    chance,
    count,
    in_sentence,
    signed,
    with_interval,
)
from halfseen.results import ResultTable
from halfseen.tables.text import level_text
from halfseen.trial.overlap import Overlap, overlap_of
from halfseen.trial.study import Study

TOP_SHARE = 0.3


@dataclass(frozen=True)
class Goal:
    """The outcome, and which way is good: a value of it, or "high" or "low" for an amount."""

    outcome: str
    good: str
    is_binary: bool
    option: str
    """The value of --good that says so."""
    is_chance: bool = False
    """Whether it is a chance although it is handled as an amount."""

    @property
    def sign(self) -> int:
        """What turns an effect on the outcome into a benefit."""
        return -1 if not self.is_binary and self.good == "low" else 1

    def __str__(self) -> str:
        return f"{self.outcome} = {self.good}" if self.is_binary else f"{self.good} {self.outcome}"


@dataclass(frozen=True)
class ArmEvidence:
    """One treated arm against the control, in terms of benefit: higher is better throughout."""

    benefit: Estimate
    verdict: Verdict
    autoc: Estimate
    top: Estimate
    slope: Estimate | None
    curve: UpliftCurve
    deciles: ResultTable
    lead: Estimate | None
    """The Qini minus that of a second score."""


@dataclass(frozen=True)
class UpliftEvidence:
    goal: Goal
    arms: dict[str, ArmEvidence]
    overlap: list[Overlap]

    @classmethod
    def of(cls, goal: Goal, study: Study, score: Any, other_score: Any = None) -> UpliftEvidence:
        """Judge scores for which higher means more benefit."""
        study = study.times(goal.sign)
        trial = study.trial
        rankings = list(map(rank_arms(study, score), trial.treated_arms))
        rival = None if other_score is None else rank_arms(study, other_score)
        verdicts, arms = verdicts_of(rankings, trial.is_chance), {}
        for code, ranking, verdict in zip(trial.treated_arms, rankings, verdicts, strict=True):
            arms[level_text(trial.arms[code])] = ArmEvidence(
                effect_of(trial, code, study.expected),
                verdict,
                rank_effect(ranking, "autoc"),
                top_effect(ranking, TOP_SHARE),
                slope_of(ranking),
                curve_of(ranking),
                table_of(ranking),
                None if rival is None else difference(ranking, rival(code)),
            )
        return cls(goal, arms, overlap_of(trial))

    def summary(self) -> State:
        arms = self.arms.items()
        verdict_parts = ("varies", "p_value", "detectable", "text")
        leads = {name: arm.lead.to_dict() for name, arm in arms if arm.lead is not None}
        return {
            "outcome": self.goal.outcome,
            "good": self.goal.good,
            "control": level_text(self.overlap[0].arm),
            "effects": {name: arm.benefit.times(self.goal.sign).to_dict() for name, arm in arms},
            "qini": {name: arm.verdict.qini.to_dict() for name, arm in arms},
            "autoc": {name: arm.autoc.to_dict() for name, arm in arms},
            "top_30_percent": {name: arm.top.times(self.goal.sign).to_dict() for name, arm in arms},
            "verdict": {
                name: {k: getattr(arm.verdict, k) for k in verdict_parts} for name, arm in arms
            },
            "overlap": [asdict(entry) for entry in self.overlap],
        } | ({"qini_minus_other": leads} if leads else {})

    def report(self, basis: str) -> Report:
        """``basis`` says where the scores come from and what the design is."""
        control = level_text(self.overlap[0].arm)
        answers = [
            f"Good means {self.goal}. Each arm is compared with the control, {arm_name(control)}."
        ]
        if self.goal.sign < 0:
            answers[0] += f" Scores are changes in {self.goal.outcome}, so the lowest rank best."
        answers += [self._answer(name, arm) for name, arm in self.arms.items()]
        curves = {name: arm.curve for name, arm in self.arms.items()}
        deciles = {name: arm.deciles for name, arm in self.arms.items()}
        sections = [
            Section(
                "Gain from treating by score",
                "Treating the best-ranked first gains this much per person in the whole "
                f"population. A curve clearly above its dashed line beats chance. {basis}",
                partial(plot.uplift_curve, curves),
            ),
            Section(
                "Figures",
                "The Qini is the area between a curve and its dashed line. Effects are changes in "
                + (
                    f"the chance of {self.goal}."
                    if self.goal.is_binary
                    else f"{self.goal.outcome}."
                ),
                table=self._figures(),
            ),
            Section(
                "Benefit by tenth of the ranking",
                "If the ranking works, the points fall from left to right.",
                partial(plot.uplift_table, deciles),
            ),
            *self._calibration(),
            Section("Arms", table=self._arm_table()),
        ]
        return Report(f"Effect on {self.goal.outcome}", answers, sections)

    def _answer(self, name: str, arm: ArmEvidence) -> str:
        goal = self.goal
        scale, unit = (100, " percentage points") if goal.is_binary or goal.is_chance else (1, "")
        finding = "helps" if arm.benefit.is_positive else "harms"
        finding = finding if arm.benefit.p_value < 0.05 else "shows no evidence of an effect"
        changed = f"the chance of {goal}" if goal.is_binary else goal.outcome
        size, top = (
            in_sentence(e.times(scale * goal.sign), signed, unit) for e in (arm.benefit, arm.top)
        )
        text = f"{arm_name(name)} {finding} on average: it changes {changed} by {size}. "
        text += arm.verdict.text
        if arm.verdict.varies:
            text += f" In the best-ranked {TOP_SHARE:.0%} the change is {top}."
        if arm.lead is not None:
            better = "better" if arm.lead.is_positive else "worse"
            ranks = f"ranks {better} than" if arm.lead.p_value < 0.05 else "cannot be told from"
            lead = in_sentence(arm.lead, signed)
            text += f" The score {ranks} the other one: their Qinis differ by {lead}."
        return text

    def _calibration(self) -> list[Section]:
        """Only where the ranking works; otherwise the slope is noise over next to nothing."""
        arms = {name: arm for name, arm in self.arms.items() if arm.verdict.varies}
        slopes = [f"{name}: {with_interval(arm.slope)}" for name, arm in arms.items() if arm.slope]
        text = (
            "Scores that are the right size lie on the dashed line, and have a slope of 1. "
            f"The slope is, for {'; '.join(slopes)}."
        )
        deciles = {name: arm.deciles for name, arm in arms.items()}
        return [Section("Calibration", text, partial(plot.calibration, deciles))] * bool(slopes)

    def _figures(self) -> list[list[str]]:
        sign, arms = self.goal.sign, self.arms.values()
        return [
            ["", *self.arms],
            ["Average effect", *(with_interval(arm.benefit.times(sign), signed) for arm in arms)],
            [
                f"Effect in the top {TOP_SHARE:.0%}",
                *(with_interval(a.top.times(sign), signed) for a in arms),
            ],
            ["Qini", *(with_interval(arm.verdict.qini) for arm in arms)],
            ["AUTOC", *(with_interval(arm.autoc) for arm in arms)],
            ["p-value, effect varies", *(chance(arm.verdict.p_value) for arm in arms)],
        ]

    def _arm_table(self) -> list[list[str]]:
        rows = [["Arm", "Rows", "Effective rows", "Chance of the arm"]]
        for entry in self.overlap:
            chances = " to ".join(dict.fromkeys(map(amount, (entry.lowest, entry.highest))))
            rows.append(
                [level_text(entry.arm), count(entry.rows), count(entry.n_effective), chances]
            )
        return rows
