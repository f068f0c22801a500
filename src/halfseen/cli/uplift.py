"""``halfseen uplift``: from a trial's file to a model, out-of-sample scores and a report."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

from halfseen.cli import results
from halfseen.cli.datafile import DataFile
from halfseen.cli.options import ColumnChoice, Run, TrialChoice
from halfseen.cli.score import uplift_columns
from halfseen.cli.selection import Selection
from halfseen.cli.trial_columns import TrialColumns
from halfseen.partitions import use_threads
from halfseen.report.uplift import UpliftEvidence, tree_sections
from halfseen.settings import require_choice
from halfseen.uplift import (
    ClassTransform,
    CoTraining,
    TwoModel,
    UpliftBoost,
    UpliftForest,
    UpliftTree,
)
from halfseen.uplift.cross_fitting import cross_fit_study

METHODS: dict[str, Any] = {
    "two-model": TwoModel,
    "class-transform": ClassTransform,
    "co-training": CoTraining,
    "tree": UpliftTree,
    "forest": UpliftForest,
    "boost": UpliftBoost,
}


@use_threads(-1)
def run_uplift(run: Run, trial: TrialChoice, choice: ColumnChoice, method: str) -> None:
    require_choice("method", method, METHODS)
    results.check_outputs(run, results.FIT_FILES)
    with results.collected_notes() as notes:
        selection = Selection(DataFile(run.file, run.form), choice)
        columns = TrialColumns(selection, trial)
        X, left_out, goal = columns.features(), columns.left_out(), columns.goal
        model = METHODS[method](
            control=trial.control, baseline=selection.baseline, random_state=run.seed
        )
        study = model._read_study(X, **columns.inputs())
        model._fit_study(study)
        scores = cross_fit_study(model, study)
        first, *repeats = [(goal.sign * score, folds) for score, folds in scores.splits]
        benefit = replace(scores, score=first[0], repeats=tuple(repeats))
        evidence = UpliftEvidence.of(goal, study, benefit)
        means = (
            scores.mean.reshape(len(study.trial), -1).T
            @ study.trial.weight
            / study.trial.weight.sum()
        )
        held_up = [
            {
                "mean": mean,
                "effect": arm.benefit.times(goal.sign).to_dict(),
                "slope": arm.slope and arm.slope.to_dict(),
            }
            for mean, arm in zip(means, evidence.arms.values(), strict=True)
        ]
        model.notes_ = {"goal": asdict(goal), "id": choice.id, "calibration": held_up}
        summary = {
            "rows": len(study.trial),
            "rows_left_out": left_out,
            **evidence.summary(),
            "method": method,
            "features": [name for name in X if name not in model.identifiers_],
        }
        basis = f"Each row was scored by models ({method}) that did not see it. {columns.design}"
        table = selection.identity() | uplift_columns(model, scores.mean)
        report = evidence.report(basis)
        if isinstance(model, UpliftTree):
            report.sections[1:1] = tree_sections(model)
        results.publish(run, report, summary, notes(), model=model, scores=table)
