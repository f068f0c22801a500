"""How good anyone's scores are."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from halfseen import metrics
from halfseen._base.arrays import Array, State
from halfseen._base.results import ResultTable
from halfseen._causal.labelled import read_known_labelling
from halfseen._causal.study import read_study
from halfseen._data.tables.labels import read_labels
from halfseen._parallel.partitions import use_threads
from halfseen.analysis.campaign import require_unrelated
from halfseen.analysis.choices import ColumnChoice, LabelChoice, Run, TrialChoice
from halfseen.analysis.evidence import UpliftEvidence
from halfseen.analysis.money import columns_in
from halfseen.analysis.names import wording_for
from halfseen.analysis.notes import collected_notes
from halfseen.analysis.places import may_use_cluster, opened, worked_out
from halfseen.analysis.pu import read_label_columns
from halfseen.analysis.recording import Recording
from halfseen.analysis.results import Analysis, finished
from halfseen.analysis.saving import EVALUATION_FILES, check_outputs
from halfseen.analysis.selection import Selection
from halfseen.analysis.supplement import Basis, Supplement
from halfseen.analysis.supplements import prepare_supplements
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.report.pu import score_report
from halfseen.report.uplift import evaluation_report


@dataclass(frozen=True)
class RankingFindings:
    n_rows: int
    left_out: dict[str, int]
    evidence: UpliftEvidence
    supplements: list[Supplement]
    recording: Recording | None
    names: tuple[str, str]
    """The columns of the score, and of any other to compare it with."""

    def summary(self) -> State:
        own = {"rows": self.n_rows, "rows_left_out": self.left_out, **self.evidence.summary()}
        own |= {} if self.recording is None else self.recording.summary()
        return own | {k: part for each in self.supplements for k, part in each.summary().items()}


@dataclass(frozen=True)
class ScoreFindings:
    """Of the score called ``name``, on positive-unlabeled rows."""

    name: str
    n_rows: int
    figures: dict[str, Estimate]
    curve: metrics.PUCurve
    calibration: ResultTable | None

    def summary(self) -> State:
        return {"rows": self.n_rows} | {name: e.to_dict() for name, e in self.figures.items()}


@may_use_cluster
@use_threads(-1)
def evaluate_uplift(
    run: Run, trial: TrialChoice, choice: ColumnChoice, score: str, folds: str | None
) -> Analysis:
    if not choice.has_features:
        # Adjusting and recording columns join whatever features are named.
        choice = replace(choice, features=trial.adjust_for or trial.recording.features)
    if trial.observational and not choice.has_features:
        raise InputError(
            "--observational needs the columns that decided the arm.", "Give --features."
        )
    check_outputs(run, EVALUATION_FILES)
    with collected_notes() as notes, opened(run, trial.needing_memory) as data:
        selection = Selection(data, choice)
        columns = TrialColumns(selection, trial)
        find_supplements = prepare_supplements(columns)
        given = [
            _scores(selection, score, "--score"),
            trial.compare and _scores(selection, trial.compare, "--compare"),
        ]
        fold = None
        if folds is not None:
            fold = read_labels(selection.data.column(selection.claim(folds, "--folds"))).codes
            selection.require(fold >= 0, folds)
        require_unrelated(columns, given[0], score)
        scores = [_as_benefit(selection.kept(each), columns.goal.sign) for each in given]
        if fold is not None:
            scores = [
                None if s is None else metrics.CrossFitted(s, selection.kept(fold)) for s in scores
            ]
        inputs: Any = columns.inputs() | {"control": trial.control, "random_state": run.seed}
        if choice.has_features:
            inputs |= {"X": columns.features(), "baseline": selection.baseline}
            inputs |= {"as_of": selection.as_of, "adjust_for": columns.adjusters}
        y = inputs.pop("y")
        with selection.naming_file_rows():
            study = read_study(y, inputs.pop("treatment"), inputs, estimand=trial.estimand)
        recording = Recording.without_model(y, study) if trial.recording.is_given else None
        evidence = worked_out(
            run, data, partial(UpliftEvidence.of, columns.goal, trial.estimand, study, *scores)
        )
        names = _called(score, selection), _called(trial.compare or "", selection)
        supplements = find_supplements(Basis(study, evidence, scores[0], None, scores[1], names))
        found = RankingFindings(
            len(study.trial), columns.left_out(), evidence, supplements, recording, names
        )
        made = "without these rows" if folds is None else "by cross-fitting"
        first = "lowest" if columns.goal.sign < 0 else "highest"
        basis = (
            f"The scores are taken to be effects on the outcome, predicted {made}, so the {first} "
            "are treated first."
        )
        wording = wording_for(columns, evidence)
        report = evaluation_report(found, wording, basis, columns.design, trial.observational)
        return finished(run, found, report, notes())


@may_use_cluster
@use_threads(-1)
def evaluate_pu(run: Run, labels: LabelChoice, choice: ColumnChoice, score: str) -> Analysis:
    if labels.propensity is None:
        raise InputError(
            "Judging scores without negatives needs each positive's chance of a label.",
            "Give --propensity as a column or a number; halfseen pu estimates it.",
        )
    check_outputs(run, EVALUATION_FILES)
    with collected_notes() as notes, opened(run) as data:
        selection = Selection(data, choice)
        given = _scores(selection, score, "--score")
        _, s, known = read_label_columns(selection, labels)
        values, options = selection.kept(given), selection.per_row
        found = worked_out(run, data, partial(_judged, score, s, values, known, options))
        return finished(run, found, score_report(found), notes())


def _judged(
    name: str, s: Array, score: Array, known: Array, options: dict[str, Any]
) -> ScoreFindings:
    def measured(metric: Any) -> Any:
        return metric(s, score, known, **options)

    rows, calibration = read_known_labelling(s, known, None, **options), None
    figures = {
        "auc": measured(metrics.pu_auc),
        "average_precision": measured(metrics.pu_average_precision),
        "prior": rows.mean(rows.positive).clipped(0, 1),
    }
    if score.min() >= 0 and score.max() <= 1:  # so they can be probabilities
        figures["squared_error"] = measured(metrics.pu_risk)
        calibration = measured(metrics.pu_calibration)
        for kind in ("precision", "recall", "f1") if score.max() > 0.5 else ():
            figures[f"{kind}_at_0.5"] = measured(getattr(metrics, f"pu_{kind}"))
    return ScoreFindings(name, len(s), figures, measured(metrics.pu_curve), calibration)


def _scores(selection: Selection, given: str, option: str) -> Any:
    """A column, or one for each arm; a number stands for a column of it."""

    def in_rows(each: Any) -> Any:
        return selection.data.constant(each) if isinstance(each, float) else each

    found = selection.numbers(given, option)
    return {a: in_rows(v) for a, v in found.items()} if isinstance(found, dict) else in_rows(found)


def _called(given: str, selection: Selection) -> str:
    return " / ".join(dict.fromkeys(columns_in(given, selection.data.names))) or given


def _as_benefit(score: Any, sign: int) -> Any:
    if isinstance(score, dict):
        return {arm: sign * each for arm, each in score.items()}
    return None if score is None else sign * score
