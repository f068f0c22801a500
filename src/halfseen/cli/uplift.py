"""``halfseen uplift``: from a trial's file to a model, out-of-sample scores and a report."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from halfseen.arrays import Array, State
from halfseen.cli import results
from halfseen.cli.options import ColumnChoice, Run, TrialChoice
from halfseen.cli.places import may_use_cluster, opened, worked_out
from halfseen.cli.selection import Selection
from halfseen.cli.trial_columns import TrialColumns
from halfseen.errors import InputError
from halfseen.folds import folds_for_scores, sampled
from halfseen.inference import Estimate, critical_value
from halfseen.learners import Boosting
from halfseen.metrics import CrossFitted
from halfseen.partitions import use_threads
from halfseen.report import Report
from halfseen.report.decision import Decision
from halfseen.report.design import design_sections
from halfseen.report.drivers import driver_sections, model_sections
from halfseen.report.recording import with_recording
from halfseen.report.survival import with_follow_up
from halfseen.report.uplift import UpliftEvidence
from halfseen.report.wording import sample_note
from halfseen.settings import require_choice
from halfseen.trial.data import Trial
from halfseen.trial.study import Study
from halfseen.underreported import UnderreportedUplift
from halfseen.uplift import (
    AutoUplift,
    ClassTransform,
    CoTraining,
    DRLearner,
    RLearner,
    SLearner,
    TwoModel,
    UpliftBoost,
    UpliftForest,
    UpliftTree,
    XLearner,
)
from halfseen.uplift.cross_fitting import cross_fit_study

METHODS: dict[str, Any] = {
    "auto": AutoUplift,
    "two-model": TwoModel,
    "class-transform": ClassTransform,
    "co-training": CoTraining,
    "s-learner": SLearner,
    "x-learner": XLearner,
    "r-learner": RLearner,
    "dr-learner": DRLearner,
    "tree": UpliftTree,
    "forest": UpliftForest,
    "boost": UpliftBoost,
}
RECORDING_METHODS: dict[str, Any] = {
    "linear": UnderreportedUplift,
    "boost": partial(UnderreportedUplift, estimator=Boosting(min_gain=6.0)),
}
_UNDECIDED = (
    "These data cannot say whom to treat, since the effect cannot be told from a difference in "
    "recording. Checking the true outcome of a random sample would settle it (--audited)."
)


@may_use_cluster
@use_threads(-1)
def run_uplift(
    run: Run,
    trial: TrialChoice,
    choice: ColumnChoice,
    method: str | None,
    value: float | None,
    cost: float,
) -> None:
    _check_money(value, cost)
    method, model = _model_for(trial, method, run.seed)
    results.check_outputs(run, results.FIT_FILES)
    needing_memory = "A time to an event" if trial.follow_up.is_given else model._needing_memory()
    with results.collected_notes() as notes, opened(run, needing_memory) as data:
        selection = Selection(data, choice)
        columns = TrialColumns(selection, trial)
        X, left_out, inputs = columns.features(), columns.left_out(), columns.inputs()
        model.set_params(baseline=selection.baseline, as_of=selection.as_of)
        as_read = model._read_study(X, **inputs)
        model, study, scores = worked_out(run, data, partial(_fit_and_score, model, as_read))
        first, *repeats = [(columns.goal.sign * score, folds) for score, folds in scores.splits]
        benefit = replace(scores, score=first[0], repeats=tuple(repeats))
        evidence = UpliftEvidence.of(columns.goal, study, benefit)
        decision = Decision.of(evidence, study, benefit, value, cost)
        effects = scores.mean
        model.notes_ = _model_notes(trial, evidence, study, effects) | {"id": choice.id}
        summary: State = {
            "rows": len(study.trial),
            "rows_left_out": left_out,
            **evidence.summary(),
            "decision": decision.summary(),
            "method": method,
            "features": [name for name in X if name not in (*model.identifiers_, model.as_of)],
        }
        report = _report(method, model, columns, study, decision, effects)
        if report.decision == _UNDECIDED:
            summary["decision"] |= {"treat": "undecided", "text": _UNDECIDED}
        added: State = {}
        if trial.recording.is_given:
            report, added = with_recording(report, evidence, model, as_read)
        elif trial.follow_up.is_given:
            report, added = with_follow_up(report, inputs["y"], study.trial)
        table = selection.identity() | model._named(effects) | {"advised_arm": decision.arms()}
        results.publish(run, report, summary | added, notes(), model=model, scores=table)


def _model_for(trial: TrialChoice, method: str | None, seed: int) -> tuple[str, Any]:
    if trial.recording.is_given:
        method, methods = method or "linear", RECORDING_METHODS
        require_choice("method for an under-recorded outcome called", method, methods)
    else:
        method, methods = method or "auto", METHODS
        require_choice("method", method, methods)
    return method, methods[method](control=trial.control, random_state=seed)


def _fit_and_score(model: Any, study: Study) -> tuple[Any, Study, CrossFitted]:
    """The fitted model, the study on which to judge it, and the rows' scores out of sample."""
    if isinstance(model, UnderreportedUplift):
        return model, model._fit_and_correct(study), cross_fit_study(model, study)
    n_folds, whole = folds_for_scores(len(study.trial)), partial(model._fit_study, study)
    return model, study, cross_fit_study(model, study, n_folds, also=[whole])


def _model_notes(
    choice: TrialChoice, evidence: UpliftEvidence, study: Study, effects: Array
) -> State:
    """What ``halfseen target`` needs to know of the outcome, and of how the model held up."""
    goal, trial = evidence.goal, study.trial
    held_up = [
        {
            "mean": float(np.average(effect, weights=trial.weight)),
            "effect": _even(arm.benefit.times(goal.sign), trial),
            "slope": arm.slope and _even(arm.slope, trial),
        }
        for effect, arm in zip(_by_arm(effects).T, evidence.arms.values(), strict=True)
    ]
    notes = {"goal": asdict(goal), "calibration": held_up, "observational": choice.observational}
    if choice.follow_up.is_given or choice.recording.is_given:
        notes["columns"] = {
            name: asdict(choice)[name] for name in ("outcome", "follow_up", "recording")
        }
    return notes


def _report(
    method: str, model: Any, columns: TrialColumns, study: Study, decision: Decision, effects: Array
) -> Report:
    evidence, sample = decision.evidence, study.sample
    basis = f"Each row was scored by models ({method}) that did not see it. {columns.design}"
    described = "The plot of whom to treat, the segments, the drivers and the balance"
    basis += sample_note(len(sample.trial), sample is not study, described)
    caveat = f" {columns.design}" if columns.choice.observational else ""
    report = replace(evidence.report(basis), decision=decision.text() + caveat)
    report.sections.insert(2, decision.section())
    if getattr(model, "is_identified_", True):
        report.sections[3:3] = driver_sections(model, sample, evidence, _by_arm(sampled(effects)))
    elif decision.choice == "no one":
        report = replace(report, decision=_UNDECIDED)
    report.sections.extend([*design_sections(sample), *model_sections(model)])
    return report


def _by_arm(effects: Array) -> Array:
    return effects[:, None] if effects.ndim == 1 else effects


def _check_money(value: float | None, cost: float) -> None:
    if not 0 <= cost < np.inf:
        raise InputError(f"--cost is {cost:g}.", "Give what treating one person costs: 0 or more.")
    if (value is None and cost) or not (value is None or 0 < value < np.inf):
        raise InputError(
            "What is one good outcome, or one unit in the good direction, worth?",
            "Give --value as a positive number, in the money of --cost.",
        )


def _even(found: Estimate, trial: Trial) -> State:
    """``target`` goes by the standard error, which must reach a lopsided interval's far end."""
    if trial.doubts is None:
        return found.to_dict()
    reach = max(found.high - found.estimate, found.estimate - found.low)
    return found.to_dict() | {"std_error": reach / critical_value(found.level)}
