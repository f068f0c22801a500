"""What the report adds for an under-recorded outcome."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from halfseen import plot
from halfseen.arrays import State
from halfseen.effects.average import effect_of
from halfseen.report import Report, Section
from halfseen.report.uplift import UpliftEvidence
from halfseen.report.wording import count, in_sentence, percent, signed
from halfseen.tables.text import level_text
from halfseen.trial.data import Trial
from halfseen.trial.study import Study
from halfseen.underreported import Sensitivity, UnderreportedUplift
from halfseen.underreported.audits import audit_plan
from halfseen.underreported.footing import FOOTINGS
from halfseen.underreported.sensitivity import sensitivity_of


def with_recording(
    report: Report, evidence: UpliftEvidence, model: UnderreportedUplift, recorded: Study
) -> tuple[Report, State]:
    """The report with its footing and sensitivity, and the same for the summary."""
    trial, is_firm = recorded.trial, model.is_identified_
    rates = {level_text(arm): rate for arm, rate in model.recording_rates_.items()}
    shares, known = trial.arm_totals(trial.share * trial.outcome), list(rates.values())
    plain, ranges = {}, {}
    for code, name in enumerate(evidence.arms, start=1):
        plain[name] = effect_of(trial, code, recorded.expected)
        best = max(known[0], known[code]) if is_firm else 1.0
        ranges[name] = sensitivity_of(recorded, code, best_rate=best)
    answers = list(report.answers)
    if not is_firm:
        answers[1:] = [_range_answer(name, evidence, model.footing_) for name in evidence.arms]
    answers.insert(1, _footing_answer(model, rates))
    answers += [
        f"As recorded, {name} seems to change the chance by "
        f"{in_sentence(plain[name].times(100), signed, ' percentage points')}. {ranges[name]}"
        for name in evidence.arms
    ]
    table = [["Arm", "Rows with a record", "Outcomes recorded"]]
    table += [
        [arm, percent(share), percent(rate) if is_firm else "unknown"]
        for (arm, rate), share in zip(rates.items(), shares, strict=True)
    ]
    scale = (
        "The better-recorded arm is held at its rate in the table."
        if is_firm
        else "The better-recorded arm is taken to be complete; if it is not, effects are larger."
    )
    plan = "" if model.footing_ in ("rates", "audit") else _audit_advice(trial)
    section = Section(
        "How much hangs on recording",
        f"The average effect at each ratio of recording rates needs no model. {scale} {plan}",
        partial(plot.recording_sensitivity, ranges),
        table,
    )
    summary = {
        "footing": model.footing_,
        "is_identified": is_firm,
        "rates": rates,
        "recorded_effects": {name: effect.to_dict() for name, effect in plain.items()},
        "sensitivity": {name: _plain_values(each) for name, each in ranges.items()},
    }
    changed = replace(report, answers=answers, sections=[section, *report.sections])
    return changed, {"recording": summary}


def _footing_answer(model: UnderreportedUplift, rates: dict[str, float]) -> str:
    text = f"The figures are for the true outcome, and rest on {FOOTINGS[model.footing_]}."
    if model.footing_ == "form":
        text += " The data cannot check that form; an audit would replace it."
    if model.is_identified_:
        by_arm = ", ".join(f"{rate:.0%} in {arm}" for arm, rate in rates.items())
        text += f" The share of outcomes recorded is about {by_arm}."
    return text


def _range_answer(name: str, evidence: UpliftEvidence, footing: str) -> str:
    effect = evidence.arms[name].benefit.times(100 * evidence.goal.sign)
    unknown = (
        f"tell the effect of {name} from a difference in recording"
        if footing == "form"
        else f"tell how much goes unrecorded, and so how large the effect of {name} is"
    )
    return (
        f"These data cannot {unknown}. It may be anywhere from {signed(effect.low)} to "
        f"{signed(effect.high)} percentage points, and the sizes of the scores are as uncertain."
    )


def _audit_advice(trial: Trial) -> str:
    if trial.groups is not None or np.ptp(trial.share * trial.sizes[trial.arm]) > 1e-9:
        return ""  # the plan is for independent rows of equal weight
    # Twice the widest margin that complete records could leave.
    margin = float(f"{2 * np.sqrt(2 / np.bincount(trial.arm).min()):.2g}")
    plan = audit_plan(trial, margin)
    counts = ", ".join(f"{count(rows)} in {level_text(arm)}" for arm, rows in plan.items())
    return (
        f"Auditing unrecorded rows at random ({counts}) would give the effect to within "
        f"{100 * margin:.2g} percentage points, whatever the rates are."
    )


def _plain_values(result: Sensitivity) -> State:
    marks = {
        name: getattr(result, name) for name in ("flips_at", "positive_below", "negative_above")
    }
    table = [{"ratio": row["ratio"], "effect": row["effect"].to_dict()} for row in result.table]
    finite = {name: value if np.isfinite(value) else None for name, value in marks.items()}
    return finite | {"best_rate": result.best_rate, "text": result.text, "table": table}
