"""The reports on positive-unlabeled data: of a fitted model, and of anyone's scores."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from halfseen import plot
from halfseen._base.results import ResultTable
from halfseen.report import Report, Section
from halfseen.report.wording import count, in_sentence, percent, sample_note, with_interval

if TYPE_CHECKING:
    from halfseen.analysis.evaluation import ScoreFindings
    from halfseen.analysis.pu_evidence import PUEvidence


def pu_report(
    evidence: PUEvidence, label: str, assumption: str, sensitivity: ResultTable | None
) -> Report:
    """``sensitivity`` is None where the prior has an anchor, and ``assumption`` says so."""
    hidden = evidence.hidden
    top, (who, segments) = max(1, len(hidden.rows) // 10), _segments(evidence)
    found = f" should find about {_total(evidence, hidden.expected[top - 1])}"
    if not evidence.is_identified:
        found = f" should find about {hidden.expected[top - 1] / hidden.expected[-1]:.0%} of them"
    answers = [
        f"{percent(evidence.label_rate)} of the {_total(evidence, evidence.n_sampled)} rows are "
        f"labelled ({label}). {assumption}",
        f"{who}Checking the {_total(evidence, top)} likeliest unlabelled rows{found}. "
        "To list them, sort scores.csv by hidden, and keep the rows with labelled = 0."
        + (" Those that the audit found positive come first." if evidence.is_audited else ""),
    ]
    sections = [
        Section(
            "Finding the hidden positives",
            "Each row is scored by a model that did not see it. The points check that model "
            "against the labelled rows, taking the propensities as right."
            + sample_note(
                evidence.n_sampled, evidence.stands_for > 1, "The plots and the segments"
            ),
            partial(plot.hidden_positives, hidden),
        ),
        *segments,
        *_sensitivity_sections(sensitivity),
        *_drivers(evidence, "class", "being positive"),
        *_drivers(evidence, "propensity", "a positive being labelled"),
        _calibration(evidence),
    ]
    return Report(f"Hidden positives: {label}", answers, sections, decision=_count(evidence))


def _total(evidence: PUEvidence, rows: float) -> str:
    return count(rows * evidence.stands_for)


def _count(evidence: PUEvidence) -> str:
    prior, best, least, most = (
        evidence.prior,
        *(_total(evidence, n) for n in evidence.hidden_counts),
    )
    share = "weighted share" if evidence.is_weighted else "share"
    share += " of positives" + " among the unlabelled" * evidence.is_case_control
    sample = "more" if evidence.is_audited else "a random sample"
    if prior.low == prior.high:
        return f"At the given {share}, {percent(prior.estimate)}, {best} positives are hidden."
    if evidence.is_identified:
        return (
            f"About {best} positives are hidden ({least} to {most}). The {share} "
            f"is {in_sentence(prior, percent)}."
        )
    return (
        f"Between {least} and {most} positives are hidden: the {share} may be "
        f"anywhere from {percent(prior.low)} to {percent(prior.high)}. These data cannot "
        f"narrow that down; checking {sample} of the unlabelled rows would (--audited)."
    )


def _segments(evidence: PUEvidence) -> tuple[str, list[Section]]:
    """A sentence on the richest segment, and the table of all."""
    table, hidden = evidence.segments, evidence.hidden
    if len(table) < 2:
        return "", []
    held = [row["rows"] * row["predicted"] / hidden.expected[-1] for row in table]
    rows = [
        [row["rule"], _total(evidence, row["rows"]), percent(row["predicted"]), f"{share:.0%}"]
        for row, share in zip(table, held, strict=True)
    ]
    who = (
        f"They are likeliest where {table[0]['rule']}: that is {table[0]['share']:.0%} of the "
        f"unlabelled rows, and about {held[0]:.0%} of the hidden positives. "
    )
    header = ["Segment", "Unlabelled rows", "Expected to be positive", "Share of the hidden"]
    return who, [
        Section(
            "Who they are likely to be",
            "The model's scores, summed up in a few rules.",
            table=[header, *rows],
        )
    ]


def _drivers(evidence: PUEvidence, of: str, event: str) -> list[Section]:
    if of not in evidence.drivers:
        return []
    table, curves = evidence.drivers[of]
    text = f"How far each feature moves the chance of {event}, on average."
    sections = [
        Section(
            f"Drivers of {event}",
            text,
            partial(plot.importance, table),
            height=1.2 + 0.25 * len(table),
        )
    ]
    for feature, curve in curves.items():
        other = "propensities" if of == "class" else "class probabilities"
        text = f"The observed chances come from the labels, taking the {other} as right."
        sections.append(
            Section(
                f"The chance of {event}, by {feature}",
                text,
                partial(plot.effect_by_feature, curve),
            )
        )
    return sections[len(table) <= 2 :]


def _calibration(evidence: PUEvidence) -> Section:
    text = (
        "The predicted and the observed share of labelled rows. The labels can check this "
        "product, but not its split into class and propensity."
    )
    return Section("Calibration", text, partial(plot.calibration, evidence.calibration))


def _sensitivity_sections(sensitivity: ResultTable | None) -> list[Section]:
    if sensitivity is None:
        return []
    rows = [
        [row["assumption"].capitalize(), with_interval(row["prior"], percent)]
        for row in sensitivity
    ]
    text = (
        "The labels cannot tell these cases apart. Only knowledge from outside can, such as a "
        "random sample of rows whose true class has been checked."
    )
    return [
        Section(
            "If the assumptions are wrong",
            text,
            table=[["Assumption", "Share of positives"], *rows],
        )
    ]


def score_report(found: ScoreFindings) -> Report:
    score, figures, curve, calibration = found.name, found.figures, found.curve, found.calibration
    auc = figures["auc"]
    finding = "ranks positives above negatives" if auc.low > 0.5 else "shows no evidence of skill"
    answers = [
        f"{score} {finding}: its AUC is {in_sentence(auc)}, where chance is 0.5.",
        f"The share of positives is {in_sentence(figures['prior'], percent)}. "
        "Both figures take the given propensities as right.",
    ]
    rows = [[name.replace("_", " "), with_interval(value)] for name, value in figures.items()]
    sections = [
        Section("ROC curve", draw=partial(plot.roc_curve, curve)),
        Section("Precision and recall", draw=partial(plot.precision_recall_curve, curve)),
        Section("Figures", table=[["Metric", "Estimate"], *rows]),
    ]
    if calibration is not None:
        sections.append(Section("Calibration", draw=partial(plot.calibration, calibration)))
    return Report(f"How good is {score}?", answers, sections)
