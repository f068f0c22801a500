"""The reports on positive-unlabeled data: of a fitted model, and of anyone's scores."""

from __future__ import annotations

from functools import partial

from halfseen import plot
from halfseen.inference import Estimate
from halfseen.metrics import PUCurve
from halfseen.pu import HiddenPositives
from halfseen.report import Report, Section
from halfseen.report.wording import count, in_sentence, percent, with_interval
from halfseen.results import ResultTable


def model_report(
    label: str,
    n_rows: int,
    label_rate: float,
    prior: Estimate,
    hidden: HiddenPositives,
    assumption: str,
    sensitivity: ResultTable | None,
) -> Report:
    """``sensitivity`` is None where the propensities are known, and ``assumption`` says so."""
    missed = [
        n_rows * max(share - label_rate, 0) for share in (prior.estimate, prior.low, prior.high)
    ]
    top = max(1, len(hidden.rows) // 10)
    answers = [
        f"{percent(label_rate)} of the {count(n_rows)} rows are labelled ({label}). The share of "
        f"positives is estimated at {in_sentence(prior, percent)}, which means about "
        f"{count(missed[0])} hidden positives ({count(missed[1])} to {count(missed[2])}).",
        f"Checking the {count(top)} likeliest unlabelled rows should find about "
        f"{count(hidden.expected[top - 1])}. To list them, sort scores.csv by "
        "hidden, and keep the rows with labelled = 0.",
        assumption,
    ]
    sections = [
        Section(
            "Finding the hidden positives",
            "Each row is scored by a model that did not see it. The points check that model "
            "against the labelled rows, taking the propensities as right.",
            partial(plot.hidden_positives, hidden),
        )
    ]
    if sensitivity is not None:
        rows = [
            [row["assumption"].capitalize(), with_interval(row["prior"], percent)]
            for row in sensitivity
        ]
        sections.append(
            Section(
                "If the assumptions are wrong",
                "The labels cannot tell these cases apart. Only knowledge from outside can, such "
                "as a random sample of rows whose true class has been checked.",
                table=[["Assumption", "Share of positives"], *rows],
            )
        )
    return Report(f"Hidden positives: {label}", answers, sections)


def score_report(
    score: str, figures: dict[str, Estimate], curve: PUCurve, calibration: ResultTable | None
) -> Report:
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
