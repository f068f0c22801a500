"""The reports on positive-unlabeled data: of a fitted model, and of anyone's scores."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from halfseen import plot
from halfseen.arrays import Array
from halfseen.explain.curves import curve_of, label_evidence
from halfseen.explain.segments import segments_of
from halfseen.explain.shapley import importance_of
from halfseen.explain.subject import subjects
from halfseen.folds import sample_of
from halfseen.inference import Estimate
from halfseen.labelled import Labelled
from halfseen.linear.design import Design
from halfseen.metrics import PUCurve
from halfseen.objectives import hidden_probability
from halfseen.pu import HiddenPositives, hidden_positives
from halfseen.pu.auto.prior import is_narrow
from halfseen.report import Report, Section
from halfseen.report.drivers import leading_features
from halfseen.report.wording import count, in_sentence, percent, sample_note, with_interval
from halfseen.results import ResultTable

# Drivers that move a chance by less than this share of its mean are not worth a picture.
_LEAST_IMPORTANCE = 0.02


@dataclass(frozen=True)
class PUEvidence:
    """A fitted model, its rows, and their out-of-sample class probabilities and propensities."""

    label: str
    model: Any
    design: Design
    rows: Labelled
    positive: Array
    chance: Array
    audit: Array | None
    stands_for: float
    """How many of the file's rows each of these is; above 1 where they are a sample."""

    @classmethod
    def of(
        cls,
        label: str,
        model: Any,
        design: Design,
        rows: Labelled,
        positive: Array,
        chance: Array,
        audit: Array | None,
    ) -> PUEvidence:
        some = sample_of(positive)
        scores = positive[some], chance[some], None if audit is None else audit[some]
        return cls(
            label, model, design.take(some), rows.take(some), *scores, len(rows) / len(scores[0])
        )

    def report(self, assumption: str, sensitivity: ResultTable | None) -> Report:
        """``sensitivity`` is None where the prior has an anchor, and ``assumption`` says so."""
        # An audited row's class is known, as in scores.csv.
        audit = np.nan if self.audit is None else self.audit
        known = np.where(np.isnan(audit), self.positive, audit)
        hidden = hidden_positives(self.rows.labelled, known, self.chance.clip(max=1 - 1e-12))
        top, (who, segments) = max(1, len(hidden.rows) // 10), self._segments(hidden)
        found = f" should find about {self._total(hidden.expected[top - 1])}"
        if not is_narrow(self.model.prior_estimate_):
            found = (
                f" should find about {hidden.expected[top - 1] / hidden.expected[-1]:.0%} of them"
            )
        answers = [
            f"{percent(self.rows.labelled.mean())} of the {self._total(len(self.rows))} rows are "
            f"labelled ({self.label}). {assumption}",
            f"{who}Checking the {self._total(top)} likeliest unlabelled rows{found}. To list them, "
            "sort scores.csv by hidden, and keep the rows with labelled = 0."
            + (
                " Those that the audit found positive come first." if self.audit is not None else ""
            ),
        ]
        sections = [
            Section(
                "Finding the hidden positives",
                "Each row is scored by a model that did not see it. The points check that model "
                "against the labelled rows, taking the propensities as right."
                + sample_note(len(self.rows), self.stands_for > 1, "The plots and the segments"),
                partial(plot.hidden_positives, hidden),
            ),
            *segments,
            *_sensitivity_sections(sensitivity),
            *self._drivers("class", "being positive"),
            *self._drivers("propensity", "a positive being labelled"),
            self._calibration(),
        ]
        return Report(f"Hidden positives: {self.label}", answers, sections, decision=self._count())

    def _total(self, rows: float) -> str:
        return count(rows * self.stands_for)

    def _count(self) -> str:
        prior, rate = self.model.prior_estimate_, self.model.label_rate_
        is_apart = getattr(self.model, "case_control", False)  # the prior is then of the unlabelled
        # Weights give shares of the population, and the count is of the rows in the file.
        hidden = (
            hidden_probability(self.positive, self.chance, self.rows.labelled) - self.rows.labelled
        )
        scale = hidden.sum() / (np.average(hidden, weights=self.rows.weight) or 1)
        best, least, most = (
            self._total(scale * (share * (1 - rate) if is_apart else max(share - rate, 0)))
            for share in (prior.estimate, prior.low, prior.high)
        )
        share = "weighted share" if np.ptp(self.rows.weight) else "share"
        share += " of positives" + " among the unlabelled" * is_apart
        sample = "a random sample" if self.audit is None else "more"
        if prior.low == prior.high:
            return f"At the given {share}, {percent(prior.estimate)}, {best} positives are hidden."
        if is_narrow(prior):
            return (
                f"About {best} positives are hidden ({least} to {most}). The {share} "
                f"is {in_sentence(prior, percent)}."
            )
        return (
            f"Between {least} and {most} positives are hidden: the {share} may be "
            f"anywhere from {percent(prior.low)} to {percent(prior.high)}. These data cannot "
            f"narrow that down; checking {sample} of the unlabelled rows would (--audited)."
        )

    def _segments(self, hidden: HiddenPositives) -> tuple[str, list[Section]]:
        """A sentence on the richest segment, and the table of all."""
        table = segments_of(hidden.probability, self.design.take(hidden.rows), self.model._encoder)
        if len(table) < 2:
            return "", []
        held = [row["rows"] * row["predicted"] / hidden.expected[-1] for row in table]
        rows = [
            [row["rule"], self._total(row["rows"]), percent(row["predicted"]), f"{share:.0%}"]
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

    def _drivers(self, of: str, event: str) -> list[Section]:
        encoder = self.model._encoder
        table = importance_of(subjects(self.model, of)[of], self.design, encoder.schema.names)
        if (
            table[0]["importance"]
            < _LEAST_IMPORTANCE * (self.positive if of == "class" else self.chance).mean()
        ):
            return []
        text = f"How far each feature moves the chance of {event}, on average."
        sections = [
            Section(
                f"Drivers of {event}",
                text,
                partial(plot.importance, table),
                height=1.2 + 0.25 * len(table),
            )
        ]
        seen = label_evidence(self.rows, self.positive, self.chance, of)
        for feature in leading_features([table], most=1):
            curve = curve_of(seen, self.design, encoder, encoder.schema.names.index(feature))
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

    def _calibration(self) -> Section:
        chance = self.positive * self.chance
        edges = np.quantile(chance, np.linspace(0, 1, 2 + min(9, len(chance) // 100))[1:-1])
        cell, rows = np.searchsorted(edges, chance), []
        for inside in (np.flatnonzero(cell == each) for each in np.unique(cell)):
            part = self.rows.take(inside)
            if (
                len(np.unique(inside if part.groups is None else part.groups)) > 1
                and part.weight.any()
            ):
                rows.append(
                    {
                        "predicted": float(part.mean(chance[inside])),
                        "observed": part.mean(part.labelled).clipped(0, 1),
                    }
                )
        text = (
            "The predicted and the observed share of labelled rows. The labels can check this "
            "product, but not its split into class and propensity."
        )
        return Section("Calibration", text, partial(plot.calibration, ResultTable(rows)))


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
