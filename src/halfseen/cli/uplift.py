"""``halfseen uplift``: from a trial's file to a model, out-of-sample scores and a report."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from halfseen.arrays import State
from halfseen.cli import results
from halfseen.cli.datafile import DataFile
from halfseen.cli.options import ColumnChoice, Run, TrialChoice
from halfseen.cli.score import uplift_columns
from halfseen.cli.selection import Selection
from halfseen.cli.trial_columns import TrialColumns
from halfseen.errors import InputError
from halfseen.inference import Estimate, critical_value
from halfseen.learners import Boosting
from halfseen.partitions import use_threads
from halfseen.report.decision import Decision
from halfseen.report.design import design_sections
from halfseen.report.drivers import driver_sections, model_sections
from halfseen.report.recording import with_recording
from halfseen.report.survival import with_follow_up
from halfseen.report.uplift import UpliftEvidence
from halfseen.settings import require_choice
from halfseen.tables.text import level_text
from halfseen.trial.data import Trial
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
    if trial.recording.is_given:
        method, methods = method or "linear", RECORDING_METHODS
        require_choice("method for an under-recorded outcome called", method, methods)
    else:
        method, methods = method or "auto", METHODS
        require_choice("method", method, methods)
    results.check_outputs(run, results.FIT_FILES)
    with results.collected_notes() as notes:
        selection = Selection(DataFile(run.file, run.form), choice)
        columns = TrialColumns(selection, trial)
        X, left_out, goal = columns.features(), columns.left_out(), columns.goal
        model = methods[method](
            control=trial.control, baseline=selection.baseline, random_state=run.seed
        )
        inputs = columns.inputs()
        study = as_read = model._read_study(X, **inputs)
        if isinstance(model, UnderreportedUplift):
            study, scores = model._fit_and_correct(as_read), cross_fit_study(model, as_read)
        else:
            scores = cross_fit_study(model, study, also=[partial(model._fit_study, study)])
        first, *repeats = [(goal.sign * score, folds) for score, folds in scores.splits]
        benefit = replace(scores, score=first[0], repeats=tuple(repeats))
        evidence = UpliftEvidence.of(goal, study, benefit)
        effects = scores.mean.reshape(len(study.trial), -1)
        means = np.average(effects, axis=0, weights=study.trial.weight)
        decision = Decision.of(evidence, study, benefit, value, cost)
        held_up = [
            {
                "mean": mean,
                "effect": _even(arm.benefit.times(goal.sign), study.trial),
                "slope": arm.slope and _even(arm.slope, study.trial),
            }
            for mean, arm in zip(means, evidence.arms.values(), strict=True)
        ]
        model.notes_ = {"goal": asdict(goal), "id": choice.id, "calibration": held_up}
        model.notes_["observational"] = trial.observational
        if trial.follow_up.is_given or trial.recording.is_given:
            kept = ("outcome", "follow_up", "recording")
            model.notes_["columns"] = {name: asdict(trial)[name] for name in kept}
        summary: State = {
            "rows": len(study.trial),
            "rows_left_out": left_out,
            **evidence.summary(),
            "decision": decision.summary(),
            "method": method,
            "features": [name for name in X if name not in model.identifiers_],
        }
        basis = f"Each row was scored by models ({method}) that did not see it. {columns.design}"
        table = selection.identity() | uplift_columns(model, scores.mean)
        table["advised_arm"] = np.array([*map(level_text, decision.arms())])
        caveat = f" {columns.design}" if trial.observational else ""
        report = replace(evidence.report(basis), decision=decision.text() + caveat)
        report.sections.insert(2, decision.section())
        if getattr(model, "is_identified_", True):
            report.sections[3:3] = driver_sections(model, study, evidence, effects)
        elif decision.choice == "no one":
            report = replace(report, decision=_UNDECIDED)
            summary["decision"] |= {"treat": "undecided", "text": _UNDECIDED}
        report.sections.extend([*design_sections(study), *model_sections(model)])
        added: State = {}
        if isinstance(model, UnderreportedUplift):
            report, added = with_recording(report, evidence, model, as_read)
        elif trial.follow_up.is_given:
            report, added = with_follow_up(report, inputs["y"], study.trial)
        results.publish(run, report, summary | added, notes(), model=model, scores=table)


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
