"""From partly labelled rows to a model, out-of-sample scores and the hidden positives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from halfseen import metrics, pu
from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_choice
from halfseen._base.folds import N_FOLDS, cross_fit, folds_for_scores, random_folds
from halfseen._base.results import ResultTable
from halfseen._causal.labelled import read_audit, read_labelling
from halfseen._data.tables.columns import Column
from halfseen._data.tables.labels import read_labelled, read_labels
from halfseen._data.tables.text import level_text
from halfseen._data.tables.vectors import read_label_propensity
from halfseen._engines.objectives import hidden_probability
from halfseen._parallel.partitions import use_threads
from halfseen.analysis.choices import ColumnChoice, LabelChoice, Run
from halfseen.analysis.notes import collected_notes
from halfseen.analysis.places import may_use_cluster, opened, worked_out
from halfseen.analysis.pu_evidence import PUEvidence
from halfseen.analysis.results import Analysis, finished
from halfseen.analysis.saving import FIT_FILES, check_outputs
from halfseen.analysis.selection import Selection
from halfseen.errors import InputError, listed, warn
from halfseen.inference import Estimate
from halfseen.report.pu import pu_report

METHODS: dict[str, Any] = {
    "auto": pu.AutoPU,
    "linear-sar": pu.LinearSAR,
    "sar-em": pu.SAREM,
    "stratified-scar": pu.StratifiedSCAR,
    "boosted-sar": pu.BoostedSAR,
}
SCAR_METHODS: dict[str, Any] = {
    "elkan-noto": pu.ElkanNoto,
    "non-negative": pu.NonNegativePU,
    "bagging": pu.BaggingPU,
}
KNOWN_METHODS: dict[str, Any] = {"auto": pu.AutoPU, "propensity-weighted": pu.PropensityWeighted}


@dataclass(frozen=True)
class PUFindings:
    """``sensitivity`` is None where the prior has an anchor, and ``assumption`` says so."""

    method: str
    features: list[str]
    n_rows: int
    n_left_out: int
    n_labelled: int
    assumption: str
    sensitivity: ResultTable | None
    log_likelihood: Estimate
    evidence: PUEvidence

    def summary(self) -> State:
        return {
            "rows": self.n_rows,
            "rows_left_out": self.n_left_out,
            "labelled": self.n_labelled,
            "prior": self.evidence.prior.to_dict(),
            "is_identified": self.evidence.is_identified,
            "assumption": self.assumption,
            "sensitivity": self.sensitivity and self.sensitivity.columns(),
            "log_likelihood": self.log_likelihood.to_dict(),
            "method": self.method,
            "features": self.features,
        }


def read_label_columns(selection: Selection, choice: LabelChoice) -> tuple[str, Array, Any]:
    """A name for being labelled, and the used rows' labels and known propensities."""
    name = selection.claim(choice.label, "--label")
    column = selection.data.labels(name, choice.positive)
    labels = read_labels(column, choice.positive)
    is_present = labels.codes >= 0
    if len(labels.values) == 1 and not is_present.all():
        raise InputError(
            f"{name!r} holds only {level_text(labels.values[0])!r} and empty cells.",
            "An empty label counts as unknown, not as unlabelled: fill those cells with 0.",
        )
    selection.require(is_present, name)
    known = None
    if choice.propensity is not None:
        known = selection.numbers(choice.propensity, "--propensity", may_be_missing=True)
    labelled = read_labelled(column.take(selection.rows), choice.positive)
    if known is not None:  # on the whole file, so that a message names the file's own row
        everywhere = selection.data.constant(0.0).copy()
        everywhere[selection.rows] = labelled.values
        known = selection.kept(read_label_propensity(known, everywhere))
    if note := selection.left_out_note():
        warn(note)
    return f"{name} = {level_text(labelled.positive)}", labelled.values, known


@may_use_cluster
@use_threads(-1)
def run_pu(run: Run, labels: LabelChoice, choice: ColumnChoice, method: str | None) -> Analysis:
    if sum([bool(labels.propensity_features), labels.propensity is not None, labels.scar]) != 1:
        raise InputError(
            "What does a positive's chance of being labelled depend on?",
            "Give one of --propensity-features A,B (the columns), --propensity COL (the chance "
            "itself), or --scar (nothing).",
        )
    method, kind = _method_for(labels, method)
    check_outputs(run, FIT_FILES)
    with collected_notes() as notes, opened(run, kind()._needing_memory()) as data:
        selection = Selection(data, choice)
        label, s, known = read_label_columns(selection, labels)
        audit = _read_audit_column(selection, labels, s)
        drivers = selection.data.find_all(labels.propensity_features, "--propensity-features")
        X = selection.features(s, "label", needed=tuple(drivers))
        per_row = selection.per_row | {
            name: given
            for name, given in (("propensity", known), ("audited", audit))
            if given is not None
        }
        settings = {
            "propensity_features": drivers,
            "prior": labels.prior,
            "case_control": labels.case_control,
        }
        model = kind(baseline=selection.baseline, as_of=selection.as_of, random_state=run.seed)
        model.set_params(
            **{k: v for k, v in settings.items() if v is not None and hasattr(model, k)}
        )
        model, X, (probability, positive, chance) = worked_out(
            run, data, partial(_fit_and_score, model, X, s, per_row)
        )
        model.notes_["id"] = choice.id
        chance = chance if known is None else np.where(np.isnan(known), chance, known)
        is_anchored = not (known is None and audit is None and labels.prior is None)
        sensitivity = None if is_anchored or labels.case_control else pu.prior_sensitivity(model)
        assumption = _assumption(labels, drivers)
        rows = read_labelling(s, None, per_row["sample_weight"], per_row["groups"])
        found = PUFindings(
            method,
            [name for name in X if name != model.as_of],
            len(s),
            data.n_rows - len(s),
            int(s.sum()),
            assumption,
            sensitivity,
            metrics.label_log_likelihood(s, positive, chance, **selection.per_row),
            PUEvidence.of(model, model._encoder.design(X), rows, positive, chance, audit),
        )
        report = pu_report(found.evidence, label, assumption, sensitivity)
        hidden = hidden_probability(positive, chance, s)
        scores = selection.identity() | {
            "labelled": s.astype(int),
            "probability": probability,
            "propensity": chance,
            "hidden": hidden if audit is None else np.where(np.isnan(audit), hidden, audit),
        }
        return finished(run, found, report, notes(), model, scores)


def _method_for(labels: LabelChoice, method: str | None) -> tuple[str, Any]:
    """The method's name and estimator, which must be able to use all that was given."""
    methods = KNOWN_METHODS if labels.propensity is not None else METHODS | SCAR_METHODS
    method = method or ("elkan-noto" if labels.case_control else "auto")
    require_choice("method", method, methods)
    needs = [
        ("--audited", labels.audited, ["auto"]),
        ("--prior", labels.prior, ["auto", *SCAR_METHODS]),
        ("--case-control", labels.case_control or None, list(SCAR_METHODS)),
        ("--propensity-features", labels.propensity_features, list(METHODS)),
    ]
    for option, given, able in needs:
        if given is not None and method not in able:
            way_out = f"Leave that out, or use one of {listed(able)}."
            raise InputError(f"The method {method} cannot take {option}.", way_out)
    return method, methods[method]


def _read_audit_column(selection: Selection, labels: LabelChoice, s: Array) -> Array | None:
    """The used rows' checked classes as 0 and 1, read on the whole file for its row numbers."""
    if labels.audited is None:
        return None
    everywhere = selection.data.constant(0.0).copy()
    everywhere[selection.rows] = s
    column = selection.data.column(selection.claim(labels.audited, "--audited"))
    return selection.kept(read_audit(column, everywhere, labels.positive or 1))


def _fit_and_score(
    model: Any, X: dict[str, Column], s: Array, per_row: dict[str, Any]
) -> tuple[Any, dict[str, Column], Array]:
    """The fitted model, the features that it uses, and the rows' scores out of sample."""
    model.fit(X, s, **per_row)
    unused = set(model.identifiers_) - set(getattr(model, "propensity_features", ()))
    X = {name: column for name, column in X.items() if name not in unused}
    return model, X, _out_of_sample(model, X, s, per_row)


def _out_of_sample(model: Any, X: dict[str, Column], s: Array, per_row: dict[str, Any]) -> Array:
    """Each row's class probability in the population and among the rows, and its propensity."""
    if min(s.sum(), len(s) - s.sum()) < N_FOLDS:
        raise InputError(
            f"{s.sum():,.0f} of {len(s):,} rows are labelled.",
            f"Scoring out of sample needs {N_FOLDS} labelled and {N_FOLDS} unlabelled rows.",
        )

    def fit_predict(training: Array, held_out: Array) -> Array:
        seen, unseen = (
            {name: c.take(rows) for name, c in X.items()} for rows in (training, held_out)
        )
        extras = {name: None if v is None else v[training] for name, v in per_row.items()}
        kept = [name for name in X if name not in model.identifiers_]
        fitted = clone(model).set_params(baseline=kept)
        if getattr(model, "footing_", None) in ("form", "audit"):
            extras.pop("audited", None)
            # With a prior each, the folds' scores would be on different scales.
            fitted.set_params(prior=float(np.clip(model.prior_, s[training].mean(), 0.999)))
        fitted.fit(seen, s[training], **extras)
        design = fitted._encoder.design(unseen)
        parts = fitted._class_probability, fitted._positive, fitted._propensity
        return np.column_stack([part(design) for part in parts])

    folds = random_folds(s, per_row["groups"], folds_for_scores(len(s)), model.random_state)
    return cross_fit(folds, fit_predict).T


def _assumption(labels: LabelChoice, drivers: list[str]) -> str:
    if labels.propensity is not None:
        return "The figures take the given propensities as right."
    if labels.audited is not None:
        return "The count rests on the audit, which must be a random sample of the unlabelled rows."
    labelling = f"depends only on {listed(drivers)}" if drivers else "is the same for all"
    text = f"The figures assume that a positive's chance of a label {labelling}"
    if labels.prior is not None:
        return f"{text}, and take the given prior as right."
    return (
        f"{text}, and that the most typical rows are surely positive. The labels cannot confirm "
        "either, and the interval does not allow for them being wrong."
    )
