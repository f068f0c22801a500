"""The reports on positive-unlabeled data: of a fitted model, and of anyone's scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from halfseen import plot
from halfseen._base.results import ResultTable
from halfseen.errors import listed
from halfseen.inference import Estimate
from halfseen.plot.labels import list_stability
from halfseen.report import Report, Section
from halfseen.report.figures import relabelled
from halfseen.report.wording import (
    capitalised,
    count,
    in_sentence,
    percent,
    sample_note,
    with_interval,
)

if TYPE_CHECKING:
    from halfseen.analysis.evaluation import ScoreFindings
    from halfseen.analysis.pu_evidence import PUEvidence

_METRICS = {"auc": "AUC", "prior": "Share of positives"}


def pu_report(
    evidence: PUEvidence, label: str, assumption: str, sensitivity: ResultTable | None
) -> Report:
    """``sensitivity`` is None where the prior has an anchor, and ``assumption`` says so."""
    answers, sections, action = [assumption], [], ""
    if evidence.n_checked:
        answers.append(
            f"Of the {count(evidence.n_checked)} unlabelled rows whose true class was checked, "
            f"{count(evidence.n_found)} were positive. The count of hidden positives includes them."
        )
    if len(evidence.hidden.rows):
        who, segments = _segments(evidence)
        answers, action = [*filter(None, [who]), *answers], _list(evidence)
        sections = [_finding(evidence), _precision(evidence), *_stability(evidence), *segments]
    sections += [
        *_sensitivity_sections(sensitivity),
        *_drivers(evidence, "class", "being positive"),
        *_drivers(evidence, "propensity", "a positive being labelled"),
        _calibration(evidence),
    ]
    headline, _, support = _count(evidence).partition(". ")
    report = Report(
        f"Hidden positives: {label}",
        answers,
        sections,
        headline=headline + "." * bool(support),
        decision=f"{support} {action}".strip(),
        basis=f"A labelled row is one with {label}.",
        table=_table(evidence),
    )
    return report.leading_with(sections[0]) if action else report


def _table(evidence: PUEvidence) -> Section:
    def figure(found: Estimate, write: Callable[..., str]) -> str:
        """No more is claimed than in the headline."""
        if evidence.is_unbounded:
            return f"at least {write(found.low)}"
        if write(found.low) == write(found.high):
            return write(found.estimate)
        if evidence.is_identified and evidence.footing != "prior":
            return with_interval(found, write)
        return f"{write(found.low)} to {write(found.high)}"

    among = " among the unlabelled" * evidence.is_case_control
    rows = [
        ["Labelled positives", count(evidence.n_labelled)],
        ["Unlabelled rows", count(evidence.n_rows - evidence.n_labelled)],
        ["Positives hidden among them", figure(evidence.n_hidden, count)],
        [f"Share of positives{among or ' in all'}", figure(evidence.prior, percent)],
    ]
    if evidence.n_checked:
        rows.append(["Unlabelled rows that were checked", count(evidence.n_checked)])
        rows.append(["Hidden positives that the checks found", count(evidence.n_found)])
    text = "The count rests on assumptions that the labels cannot confirm: see below."
    text *= evidence.is_assumed
    share = percent(evidence.n_labelled / evidence.n_rows)
    title = f"{share} of the {count(evidence.n_rows)} rows are labelled"
    return Section(title, text, table=[["Rows", "Number"], *rows])


def pu_assumption(evidence: PUEvidence, drivers: list[str]) -> str:
    """What the figures rest on, which is the anchor that the model used."""
    if evidence.n_open == 0:
        return "Every unlabelled row has been checked, so the count rests on those checks alone."
    if evidence.footing == "propensity":
        return "The figures take the given propensities as right."
    if evidence.footing == "audit":
        return (
            "The count rests on the audit, whose rows must have been drawn at random from the "
            "unlabelled ones, with equal chances unless others were given."
        )
    if evidence.is_increasing:
        labelling = "is no lower for clearer positives"
        labelling += f", and otherwise depends only on {listed(drivers)}" * bool(drivers)
    else:
        labelling = f"depends only on {listed(drivers)}" if drivers else "is the same for all"
    labelling = f"a positive's chance of a label {labelling}"
    if evidence.footing == "prior":
        return f"The count takes the given prior as right. The list assumes that {labelling}."
    text = (
        f"The figures assume that {labelling}, and that the most typical rows are surely positive. "
    )
    if evidence.footing == "review":
        text += "The reviewed rows test that only for rows like them."
    else:
        text += "The labels cannot confirm either, and the range may not cover their being wrong."
    if evidence.is_increasing:
        return text
    return (
        f"{text} The first fails if clearer positives are labelled more often, and more are then "
        "hidden: in that case use --labelling increasing, or check a random sample with "
        "halfseen audit. The second fails if the features leave even the likeliest rows in doubt, "
        "and fewer are then hidden."
    )


def _count(evidence: PUEvidence) -> str:
    prior, hidden = evidence.prior, evidence.n_hidden
    best, least, most = map(count, (hidden.estimate, hidden.low, hidden.high))
    share = "weighted share" if evidence.is_weighted else "share"
    share += " of positives" + " among the unlabelled" * evidence.is_case_control
    span = f"{percent(prior.low)} to {percent(prior.high)}"
    audit = f"checking {'more' if evidence.footing == 'audit' else 'a random sample'} of the "
    audit += "unlabelled rows would (halfseen audit)."
    if evidence.n_open == 0:
        return f"Exactly {best} positives are hidden. The {share} is {in_sentence(prior, percent)}."
    if prior.low == prior.high:
        return f"At the given {share}, {percent(prior.estimate)}, {best} positives are hidden."
    if evidence.footing == "prior":
        return f"At the given {share}, {span}, between {least} and {most} positives are hidden."
    if evidence.is_unbounded:
        return (
            f"At least {least} positives are hidden: the {share} is at least "
            f"{percent(prior.low)}. These data set no upper limit; {audit}"
        )
    if evidence.is_identified:
        doubt = f" These data cannot confirm that; {audit}"
        return (
            f"About {best} positives are hidden ({least} to {most}). The {share} "
            f"is {in_sentence(prior, percent)}.{doubt * evidence.is_assumed}"
        )
    return (
        f"Between {least} and {most} positives are hidden: the {share} may be anywhere from "
        f"{span}. These data cannot narrow that down; {audit}"
    )


def _total(evidence: PUEvidence, rows: float) -> str:
    return count(rows * evidence.stands_for)


def _yield(evidence: PUEvidence) -> str:
    """The positives in the list, worded like the headline."""
    hidden, last = evidence.hidden, evidence.length - 1
    low, high = (_total(evidence, each[last]) for each in hidden.expected_range())
    if evidence.is_unbounded:
        return f"at least {low}"
    if low == high or (evidence.is_identified and evidence.footing != "prior"):
        return f"about {_total(evidence, hidden.expected[last])}"
    return f"between {low} and {high}"


def _list(evidence: PUEvidence) -> str:
    cut, kind = evidence.cut, "unchecked" if evidence.n_checked else "unlabelled"
    if cut and cut.length:
        text = (
            f"The aim is that {percent(cut.precision)} of the {count(cut.n_rows)} likeliest {kind} "
            "rows are positive; they have selected = 1 in scores.csv. About nine such lists in ten "
            "reach their aim, if the assumptions hold."
        )
        if (
            low := evidence.hidden.expected_range()[0][cut.length - 1] / cut.length
        ) < cut.precision:
            text += f" At the low end of the count's range, only {low:.0%} would be positive."
        return text
    text = (
        f"Checking the {_total(evidence, evidence.length)} likeliest {kind} rows should find "
        f"{_yield(evidence)}. To list them, sort scores.csv by hidden, and keep the rows with "
        f"labelled = 0{' and checked = 0' * bool(evidence.n_checked)}."
    )
    if cut:
        text += (
            f" No list can be trusted to be {percent(cut.precision)} positive, so none is selected."
        )
        lower = (each / 20 for each in range(19, 0, -1) if each / 20 < cut.precision)
        if within_reach := next((p for p in lower if len(evidence.hidden.select(p))), None):
            text += f" --precision {within_reach:g} would select one."
    return text


def _finding(evidence: PUEvidence) -> Section:
    hidden, naive, length = evidence.hidden, evidence.naive, evidence.length
    text = "Each row is scored by a model that did not see it."
    if not evidence.is_unbounded:
        text += (
            " The points check the ranking against the labelled rows. They take the model's "
            "propensities as right, so they cannot confirm the total."
        )
    if evidence.n_found:
        text += f" The {count(evidence.n_found)} positives already found are left out."
    ours, theirs = (_total(evidence, each.found(length).estimate) for each in (hidden, naive))
    if np.isin(hidden.rows[:length], naive.rows[:length]).all():
        text += " A naive ranking, by the chance of a label, gives the same list here."
    elif not evidence.is_unbounded:
        text += (
            " The naive ranking goes by the chance of a label. Its line is this model's opinion; "
            f"by the labelled rows, its top {_total(evidence, length)} hold {theirs} positives, "
            f"and this list's {ours}."
        )
    text += sample_note(
        evidence.n_sampled, evidence.n_sampled < evidence.n_rows, "The plots and the segments"
    )
    draw = partial(plot.hidden_positives, hidden, naive=naive, scale=evidence.stands_for)
    return Section("Finding the hidden positives", text, draw)


def _precision(evidence: PUEvidence) -> Section:
    text = (
        "The share of positives among the likeliest rows. The cautious line allows for chance and "
        "for an overconfident model. --precision cuts the list by it, or earlier where the rows "
        "become unlikely."
    )
    if evidence.is_assumed:
        text += (
            " The low end of the range would mean that even the most typical rows are "
            "often negative."
        )
    options: dict[str, Any] = {"naive": evidence.naive, "scale": evidence.stands_for}
    options["precision"] = evidence.cut and evidence.cut.precision
    return Section(
        "Precision by length of list",
        text,
        partial(plot.list_precision, evidence.hidden, **options),
    )


def _stability(evidence: PUEvidence) -> list[Section]:
    row = next((row for row in evidence.stability if row["length"] == evidence.length), None)
    if row is None:
        return []
    text = (
        f"Of the top {_total(evidence, evidence.length)} rows, {row['refitted']:.0%} stay in the "
        "list under the saved model, which was fitted on all the rows."
    )
    if "splits" in row:
        most = "All" if row["splits"] == 1 else f"At least {row['splits']:.0%}"
        text += f" {most} stay under each plausible split of the labels into class and propensity."
    text += " Rows that are about equally likely swap places easily, at no loss of precision."
    draw = partial(list_stability, evidence.stability, scale=evidence.stands_for)
    return [Section("How stable the list is", text, draw, is_diagnostic=True)]


def _segments(evidence: PUEvidence) -> tuple[str, list[Section]]:
    """A sentence on the richest segment, and the table of all."""
    table, total = evidence.segments, evidence.hidden.expected[-1]
    if len(table) < 2:
        return "", []
    held = [row["rows"] * row["predicted"] / total for row in table]
    kind = "unchecked" if evidence.n_checked else "unlabelled"
    lines = [["Segment", f"{kind.capitalize()} rows", "Share of the hidden", "Expected positive"]]
    lines += [
        [row["rule"], _total(evidence, row["rows"]), f"{share:.0%}", percent(row["predicted"])]
        for row, share in zip(table, held, strict=True)
    ]
    who = (
        f"Hidden positives are likeliest where {table[0]['rule']}: that is "
        f"{table[0]['share']:.0%} of the {kind} rows, and about {held[0]:.0%} of the positives "
        "among those."
    )
    # One figure for the level would belie a headline that gives only a range.
    lines = lines if evidence.is_identified else [line[:-1] for line in lines]
    text = "The model's scores, summed up in a few rules."
    return who, [Section("Who they are likely to be", text, table=lines)]


def _drivers(evidence: PUEvidence, of: str, event: str) -> list[Section]:
    if of not in evidence.drivers:
        return []
    table, curves = evidence.drivers[of]
    text = f"How far each feature moves the chance of {event}, on average."
    sections = [
        Section(
            f"Drivers of {event}",
            text,
            relabelled(partial(plot.importance, table), 100, x="Average contribution, points"),
            is_diagnostic=of != "class",
        )
    ]
    for feature, curve in curves.items():
        other = "propensities" if of == "class" else "class probabilities"
        text = f"The observed chances come from the labels, taking the {other} as right."
        text += " They are of all the rows, with the labelled sample." * evidence.is_case_control
        sections.append(
            Section(
                f"The chance of {event}, by {feature}",
                text,
                partial(
                    plot.effect_by_feature,
                    replace(curve, quantity=f"{curve.quantity}, %"),
                    scale=100,
                ),
                is_diagnostic=True,
            )
        )
    return sections[len(table) <= 2 :]


def _calibration(evidence: PUEvidence) -> Section:
    text = (
        "The predicted and the observed share of labelled rows. The labels can check this "
        "product, but not its split into class and propensity."
    )
    draw = partial(plot.calibration, evidence.calibration)
    shown = relabelled(draw, 100, "Predicted, %", "Observed, %")
    return Section("Calibration", text, shown, is_diagnostic=True)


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
        f"The share of positives is {in_sentence(figures['prior'], percent)}. "
        "All the figures take the given propensities as right.",
    ]
    rows = [
        [_METRICS.get(name) or capitalised(name.replace("_", " ")), with_interval(value)]
        for name, value in figures.items()
    ]
    sections = [Section("Precision and recall", draw=partial(plot.precision_recall_curve, curve))]
    if calibration is not None:
        draw = partial(plot.calibration, calibration)
        sections.append(Section("Calibration", draw=draw, is_diagnostic=True))
    text = "The ROC curve. The further above the dashed line, the better the ranking."
    return Report(
        f"How good is {score}?",
        answers,
        sections,
        headline=f"{score} {finding}: its AUC is {in_sentence(auc)}, where chance is 0.5.",
        table=Section("Figures", table=[["Metric", "Estimate"], *rows]),
        picture=Section("ROC curve", text, partial(plot.roc_curve, curve)),
    )
