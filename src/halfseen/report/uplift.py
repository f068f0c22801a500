"""The report on a trial: of anyone's scores, and of a fitted model."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from halfseen import plot
from halfseen._causal.overlap import ESTIMANDS
from halfseen._data.tables.text import level_text
from halfseen.inference import ALPHA, Estimate, holm
from halfseen.report import Report, Section
from halfseen.report.arms import arm_picture, arm_table, number_needed
from halfseen.report.decision import decision_section, details
from halfseen.report.design import design_sections
from halfseen.report.drivers import driver_answers, driver_sections, model_sections
from halfseen.report.figures import by_display_name, relabelled
from halfseen.report.recording import with_recording
from halfseen.report.targeting import contest_in_words
from halfseen.report.wording import (
    Wording,
    chance,
    count,
    in_words,
    percent,
    sample_note,
    with_interval,
)

if TYPE_CHECKING:
    from halfseen.analysis.evaluation import RankingFindings
    from halfseen.analysis.evidence import ArmEvidence, UpliftEvidence
    from halfseen.analysis.supplement import Supplement
    from halfseen.analysis.uplift import UpliftFindings

_AMONG = {name: f" among {people}" for name, people in ESTIMANDS.items()}
_AMONG |= {"ate": "", "att": " among those who had it"}
# With more treated arms, sentences name them together, and plots show those that rank best.
_MOST_ARMS_APART = 3
# The verdict's tests know nothing of the subgroups that were named.
_NO_VARIATION, _NO_OTHER = "No evidence that the effect", "No other evidence that the effect"


def uplift_report(found: UpliftFindings, wording: Wording) -> Report:
    evidence, decision = found.evidence, found.decision
    basis = f"Each row was scored by models ({found.method}) that did not see it."
    if found.adjusters:
        adjusters = in_words(map(wording.column, found.adjusters))
        basis += f" They are adjusted for {adjusters}, which no score depends on."
    if wording.is_opposite:
        basis += " A score is the fall in risk, so the highest rank best."
    elif evidence.goal.sign < 0:
        basis += f" A score is the change in {wording.outcome}, so the lowest rank best."
    described = "The plot of whom to treat, the segments, the drivers and the balance"
    basis += sample_note(found.n_sampled, found.n_sampled < found.n_rows, described)
    is_by_score, varies = decision.choice == "by score", _varies(evidence)
    whom = replace(decision_section(decision), is_diagnostic=not (varies or decision.money.value))
    report = _trial_report(found, wording, basis, found.is_observational)
    if any(harm.source == "named" for harm in decision.harms):
        report.answers[:] = (a.replace(_NO_VARIATION, _NO_OTHER) for a in report.answers)
    report.answers[:0] = details(decision)
    own = [whom]
    if found.drivers is not None:
        report.answers.extend(driver_answers(found.drivers, wording))
        own += driver_sections(found.drivers, wording, decision.follows_risk)
    report.sections.extend(design_sections(found.balance, wording))
    report.sections.extend(model_sections(found.blend, evidence.arms, wording))
    headline, support = decision.headline, " ".join(decision.support)
    report = replace(report, headline=headline, decision=support, basis=found.design)
    report = _with_supplements(report, found, wording, own)
    if report.picture is None and is_by_score:
        report = report.leading_with(whom)
    if report.picture is None and (arms := _arms_of(found.supplements)):
        report = replace(report, picture=arm_picture(arms, wording, found.is_observational))
    return report if report.picture or not whom.draw else report.leading_with(whom)


def evaluation_report(
    found: RankingFindings, wording: Wording, basis: str, design: str, is_observational: bool
) -> Report:
    """``basis`` says where the scores come from. Any objections are told, though no advice is."""
    arms = found.evidence.arms
    headline = "The scores are not shown to find those who respond better."
    if ranked := [wording.arm(name) for name, arm in arms.items() if arm.verdict.ranks]:
        headline = f"The scores find those who respond better to {in_words(ranked)}."
    if leads := {name: arm.lead for name, arm in arms.items() if arm.lead is not None}:
        contest = next((each for each in found.supplements if hasattr(each, "rival")), None)
        headline = _comparison(found.names, leads, contest, wording)
    objections = (text for each in found.supplements for text in each.objections(wording).values())
    report = _trial_report(found, wording, basis, is_observational)
    curve = report.sections[0]
    if leads and (by_qini := _by_qini(found.names, leads, wording)) != headline:
        report.answers.append(by_qini)
    support = " ".join(dict.fromkeys(objections))
    report = replace(report, headline=headline, decision=support, basis=design)
    report = _with_supplements(report, found, wording, [])
    return report if report.picture else report.leading_with(curve)


def _comparison(
    names: tuple[str, str], leads: dict[str, Estimate], contest: Any, wording: Wording
) -> str:
    """By the gain where prices or caps make policies of the scores, and else by the ranking."""
    own, other = map(wording.phrase, names)
    if contest is not None and contest.n_disputed:
        return contest_in_words(contest, wording)
    clear = {name: lead for name, lead in leads.items() if lead.p_value * len(leads) < ALPHA}
    if not clear and len(leads) > 1:
        return f"Neither of the scores {own} and {other} is shown to rank better for any arm."
    return _by_qini(names, clear or leads, wording)


def _by_qini(names: tuple[str, str], leads: dict[str, Estimate], wording: Wording) -> str:
    sentences = []
    for arm, lead in leads.items():
        first, second = map(wording.phrase, names if lead.estimate >= 0 else names[::-1])
        ranks = "ranks" if lead.p_value < ALPHA else "is not shown to rank"
        gap = wording.gain(lead.times(1 if lead.estimate >= 0 else -1))
        sentences.append(
            f"For {wording.arm(arm)}, the score {first} {ranks} better than {second}: its Qini "
            f"leads by {gap}."
        )
    return " ".join(sentences)


def _trial_report(
    found: UpliftFindings | RankingFindings, wording: Wording, basis: str, is_observational: bool
) -> Report:
    evidence, arms = found.evidence, _arms_of(found.supplements)
    doubted = {name for each in found.supplements for name in each.objections(wording)}
    answers = _answers(evidence, wording, evidence.arms if is_observational else doubted, arms)
    if found.recording is not None and not found.recording.is_identified:
        answers = []
    if evidence.overlap_share < 1:
        answers.append(
            f"{percent(evidence.overlap_share)} of these people had a fair chance of every arm. "
            "What is said of the ranking holds for them alone."
        )
    table = arms and arm_table(arms, wording, _AMONG[evidence.estimand])
    sections = _ranking_sections(evidence, wording, basis)
    return Report(f"Effect on {wording.outcome}", answers, sections, table=table)


def _with_supplements(
    report: Report, found: UpliftFindings | RankingFindings, wording: Wording, first: list[Section]
) -> Report:
    passages = [each.passage(wording) for each in found.supplements]
    added = [part for each in passages for part in each.sections]
    report = replace(
        report,
        answers=[*report.answers, *(text for each in passages for text in each.answers)],
        sections=[*first, *added, *report.sections],
    )
    if found.recording is not None:
        report = with_recording(report, found.evidence, found.recording, wording)
    leading = next((each.picture for each in passages if each.picture), None)
    return report.leading_with(leading) if leading else report


def _arms_of(supplements: list[Supplement]) -> Any:
    """The table of the arms, which alone has their contrasts."""
    return next((each for each in supplements if hasattr(each, "contrasts")), None)


def _varies(evidence: UpliftEvidence) -> bool:
    return any(arm.verdict.varies for arm in evidence.arms.values())


def _answers(
    evidence: UpliftEvidence, wording: Wording, doubted: Collection[str], table: Any
) -> list[str]:
    adjusted = holm([each.p_value for each in evidence.benefits.values()])
    findings = {
        name: _finding(evidence, name, p_value, name in doubted)
        for name, p_value in zip(evidence.arms, adjusted, strict=True)
    }
    is_many, answers = len(findings) > _MOST_ARMS_APART, []
    for name, arm in evidence.arms.items():
        if is_many and not arm.verdict.varies:
            continue
        text = f"{wording.arm(name)} {findings.pop(name)}."
        text = text.replace("the ", "The ", text.startswith("the "))
        is_clinical = wording.is_chance and wording.is_lower_better
        if table and is_clinical and name not in doubted and not arm.verdict.is_thin:
            text += number_needed(table.arms[name])
        answers.append(f"{text} {_ranking(evidence, arm, wording)}")
    for finding in dict.fromkeys(findings.values()):
        names = [wording.arm(name) for name, own in findings.items() if own == finding]
        answers.append(f"{'Each of ' * (len(names) > 1)}{in_words(names)} {finding}.")
    if findings:
        which = "the other arms" if len(findings) < len(evidence.arms) else "any arm"
        answers.append(f"No evidence that the effect varies between people for {which}.")
    return answers


def _finding(evidence: UpliftEvidence, name: str, adjusted: float, is_doubted: bool) -> str:
    benefit, where = evidence.benefits[name], f"on average{_AMONG[evidence.estimand]}"
    verb = "help" if benefit.estimate > 0 else "harm"
    if not benefit.p_value < ALPHA:
        return f"shows no evidence of an effect {where}"
    if adjusted >= ALPHA:
        return f"seems to {verb} {where}, but among {len(evidence.arms)} arms that may be chance"
    is_doubted = is_doubted or evidence.arms[name].verdict.is_thin
    return f"seems to {verb} {where}" if is_doubted else f"{verb}s {where}"


def _ranking(evidence: UpliftEvidence, arm: ArmEvidence, wording: Wording) -> str:
    text = arm.verdict.text
    if arm.verdict.ranks:
        top = wording.effect(arm.top.times(evidence.goal.sign))
        text += f" In the best-ranked {evidence.top_share:.0%} the change is {top}."
    return text


def _ranking_sections(evidence: UpliftEvidence, wording: Wording, basis: str) -> list[Section]:
    arms, scale, some = evidence.arms, abs(wording.scale), ""
    if len(arms) > _MOST_ARMS_APART:
        best = sorted(arms, key=lambda name: arms[name].verdict.qini.low)[-_MOST_ARMS_APART:]
        arms = {name: arm for name, arm in arms.items() if name in best}
        some = f" The plot has the {len(arms)} arms that rank best."
    arms, benefit = by_display_name(arms, wording), wording.headed("Benefit")
    curves = partial(plot.uplift_curve, {name: arm.curve for name, arm in arms.items()})
    deciles = partial(plot.uplift_table, {name: arm.deciles for name, arm in arms.items()})
    return [
        Section(
            "Gain from treating by score",
            "Treating the best-ranked first gains this much per person in the whole "
            f"{'population' if evidence.overlap_share == 1 else 'overlap'}. "
            f"A curve clearly above its dashed line beats chance.{some} {basis}",
            relabelled(curves, scale, y=wording.headed("Gain per person")),
            is_diagnostic=not _varies(evidence),
        ),
        Section(
            "Figures of the ranking",
            "The Qini is the area between a curve and its dashed line, and the AUTOC weighs the "
            f"top of the ranking more. Effects are changes in {wording.outcome}"
            f"{', in points' * wording.is_chance}.",
            table=_figures(evidence, wording),
            is_diagnostic=True,
        ),
        Section(
            "Benefit by tenth of the ranking",
            f"If the ranking works, the points fall from left to right.{some}",
            relabelled(deciles, scale, y=benefit),
            is_diagnostic=True,
        ),
        *_calibration(arms, wording),
        Section("Chances of the arms", table=_chances(evidence, wording), is_diagnostic=True),
    ]


def _calibration(arms: dict[str, ArmEvidence], wording: Wording) -> list[Section]:
    """Only where the ranking works; otherwise the slope is noise over next to nothing."""
    arms = {name: arm for name, arm in arms.items() if arm.verdict.ranks}
    slopes = [f"{with_interval(arm.slope)} for {name}" for name, arm in arms.items() if arm.slope]
    text = (
        "Scores that are the right size lie on the dashed line, and have a slope of 1. "
        f"The slope is {in_words(slopes)}."
    )
    draw = partial(plot.calibration, {name: arm.deciles for name, arm in arms.items()})
    labels = map(wording.headed, ("Predicted benefit", "Observed benefit"))
    draw = relabelled(draw, abs(wording.scale), *labels)  # type: ignore[assignment]
    return [Section("Calibration", text, draw, is_diagnostic=True)] * bool(slopes)


def _figures(evidence: UpliftEvidence, wording: Wording) -> list[list[str]]:
    rows = [["Arm", f"Effect in the top {evidence.top_share:.0%}", "Qini", "AUTOC", "p, varies"]]
    return rows + [
        [
            wording.arm(name),
            wording.cell(arm.top.times(evidence.goal.sign)),
            *map(wording.gain_cell, (arm.verdict.qini, arm.autoc)),
            chance(arm.verdict.p_value),
        ]
        for name, arm in evidence.arms.items()
    ]


def _chances(evidence: UpliftEvidence, wording: Wording) -> list[list[str]]:
    rows = [["Arm", "Rows", "Effective rows", "Chance of the arm"]]
    for entry in evidence.overlap:
        chances = " to ".join(dict.fromkeys(map(percent, (entry.lowest, entry.highest))))
        name = wording.arm(level_text(entry.arm))
        rows.append([name, count(entry.rows), count(entry.n_effective), chances])
    return rows
