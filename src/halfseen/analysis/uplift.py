"""From a trial's table to a model, out-of-sample scores and a decision."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_choice
from halfseen._base.folds import folds_for_scores, sampled
from halfseen._causal.study import Study
from halfseen._causal.trial import Trial
from halfseen._parallel.forks import may_fork, run_forked
from halfseen._parallel.partitions import use_threads
from halfseen.analysis import later_rows
from halfseen.analysis.choices import ColumnChoice, Run, TrialChoice
from halfseen.analysis.decision import Decision
from halfseen.analysis.drivers import Drivers
from halfseen.analysis.evidence import UpliftEvidence, within_overlap
from halfseen.analysis.money import Prices
from halfseen.analysis.names import wording_for
from halfseen.analysis.notes import collected_notes
from halfseen.analysis.places import compiling_ahead, may_use_cluster, opened, worked_out
from halfseen.analysis.recording import Recording
from halfseen.analysis.results import Analysis, finished
from halfseen.analysis.saving import FIT_FILES, check_outputs
from halfseen.analysis.selection import Selection
from halfseen.analysis.supplement import Basis, Supplement
from halfseen.analysis.supplements import prepare_supplements
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.effects.diagnostics import Balance, balance_of
from halfseen.inference import Estimate, critical_value
from halfseen.learners import Boosting
from halfseen.metrics import CrossFitted
from halfseen.report import prepare_drawing
from halfseen.report.uplift import uplift_report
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


@dataclass(frozen=True)
class UpliftFindings:
    """``drivers`` is None where the effect cannot be told from a difference in recording."""

    method: str
    features: list[str]
    adjusters: list[str]
    design: str
    is_observational: bool
    n_rows: int
    n_sampled: int
    left_out: dict[str, int]
    evidence: UpliftEvidence
    decision: Decision
    drivers: Drivers | None
    balance: Balance
    blend: list[str]
    recording: Recording | None
    supplements: list[Supplement]

    def summary(self) -> State:
        return {
            "rows": self.n_rows,
            "rows_left_out": self.left_out,
            **self.evidence.summary(),
            "decision": self.decision.summary(),
            "method": self.method,
            "features": self.features,
            **({"adjust_for": self.adjusters} if self.adjusters else {}),
            **({} if self.recording is None else self.recording.summary()),
            **{name: part for each in self.supplements for name, part in each.summary().items()},
        }


@may_use_cluster
@use_threads(-1)
def run_uplift(run: Run, trial: TrialChoice, choice: ColumnChoice, method: str | None) -> Analysis:
    method, model = _model_for(trial, method, run.seed)
    check_outputs(run, FIT_FILES)
    needing_memory = trial.needing_memory or model._needing_memory()
    with compiling_ahead(method), collected_notes() as notes, opened(run, needing_memory) as data:
        selection = Selection(data, choice)
        columns = TrialColumns(selection, trial)
        prices, find_supplements = Prices.of(selection, trial.money), prepare_supplements(columns)
        validate = later_rows.prepare(columns)
        X, left_out, inputs = columns.features(), columns.left_out(), columns.inputs()
        adjusters = list(columns.adjusters)
        model.set_params(
            adjust_for=adjusters or None, baseline=selection.baseline, as_of=selection.as_of
        )
        with selection.naming_file_rows():
            as_read = model._read_study(X, **inputs, estimand=trial.estimand)
        model, study, scores = worked_out(run, data, partial(_fit_and_score, model, as_read))
        first, *repeats = [(columns.goal.sign * score, folds) for score, folds in scores.splits]
        benefit = replace(scores, score=first[0], repeats=tuple(repeats))
        evidence = UpliftEvidence.of(columns.goal, trial.estimand, study, benefit)
        basis, wording = Basis(study, evidence, benefit, model), wording_for(columns, evidence)
        effects, sample = scores.mean, study.sample
        judged, own = within_overlap(study, effects)

        def decide() -> tuple[Any, ...]:
            found = find_supplements(basis)
            return found, *Decision.of(basis, columns, prices, found, validate, wording)

        def explain() -> Drivers | None:
            if not getattr(model, "is_identified_", True):
                return None
            return Drivers.of(model, judged.sample, evidence, _by_arm(sampled(own)))

        (supplements, decision, advised), drivers, balance = run_forked(
            [decide, explain, partial(balance_of, sample, trial.estimand)]
        )
        model.notes_ = _model_notes(trial, evidence, judged, own) | {"id": choice.id}
        model.notes_ |= {} if choice.groups is None else {"groups": choice.groups}
        model.notes_ |= prices.notes() | columns.outcome.notes | decision.notes()
        model.notes_ |= {} if trial.guardrail is None else {"guardrail": trial.guardrail}
        if adjusters:  # a new trial is adjusted for them too
            model.notes_["categorical"] = choice.categorical
        found = UpliftFindings(
            method,
            [name for name in X if name not in (*model.identifiers_, model.as_of, *adjusters)],
            adjusters,
            columns.design,
            trial.observational,
            len(study.trial),
            len(sample.trial),
            left_out,
            evidence,
            decision,
            drivers,
            balance,
            model.describe().splitlines() if isinstance(model, AutoUplift) else [],
            Recording.of(model, as_read) if trial.recording.is_given else None,
            [*supplements, *filter(None, (decision.later, decision.rules))],
        )
        table = selection.identity() | model._named(effects) | {"advised_arm": advised}
        return finished(run, found, uplift_report(found, wording), notes(), model, table)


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

    def fit_whole() -> None:
        model._fit_study(study)
        # What the evidence and the report will need keeps this core as busy as the others.
        _ = study.expected
        if is_forked:
            prepare_drawing()

    n_folds, is_forked = folds_for_scores(len(study.trial)), may_fork()
    return model, study, cross_fit_study(model, study, n_folds, also=fit_whole)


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
    if choice.follow_up.is_given or choice.recording.is_given or choice.bands or choice.strata:
        notes["columns"] = {
            name: asdict(choice)[name]
            for name in ("outcome", "follow_up", "recording", "bands", "strata")
        }
    return notes


def _by_arm(effects: Array) -> Array:
    return effects[:, None] if effects.ndim == 1 else effects


def _even(found: Estimate, trial: Trial) -> State:
    """``target`` goes by the standard error, which must reach a lopsided interval's far end."""
    if trial.scenarios is None:
        return found.to_dict()
    reach = max(found.high - found.estimate, found.estimate - found.low)
    return found.to_dict() | {"std_error": reach / critical_value(found.level)}
