"""``halfseen pu``: from partly labelled rows to a model, the hidden positives and a report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from halfseen import metrics, pu
from halfseen.arrays import Array
from halfseen.cli import results
from halfseen.cli.datafile import DataFile
from halfseen.cli.options import ColumnChoice, Run
from halfseen.cli.selection import Selection
from halfseen.errors import InputError, listed, warn
from halfseen.folds import cross_fit, random_folds
from halfseen.objectives import hidden_probability
from halfseen.report.pu import model_report
from halfseen.settings import require_choice
from halfseen.tables.columns import Column
from halfseen.tables.labels import read_labelled, read_labels
from halfseen.tables.text import level_text
from halfseen.tables.vectors import read_label_propensity
from halfseen.trial.study import N_FOLDS

METHODS: dict[str, Any] = {
    "linear-sar": pu.LinearSAR,
    "sar-em": pu.SAREM,
    "stratified-scar": pu.StratifiedSCAR,
    "boosted-sar": pu.BoostedSAR,
}
_KNOWN = "propensity-weighted"


@dataclass(frozen=True)
class LabelChoice:
    label: str
    positive: str | None
    propensity_features: str | None = None
    propensity: str | None = None
    scar: bool = False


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
        everywhere = np.zeros(selection.data.n_rows)
        everywhere[selection.rows] = labelled.values
        known = selection.kept(read_label_propensity(known, everywhere))
    if note := selection.left_out_note():
        warn(note)
    return f"{name} = {level_text(labelled.positive)}", labelled.values, known


def run_pu(run: Run, labels: LabelChoice, choice: ColumnChoice, method: str | None) -> None:
    if sum([bool(labels.propensity_features), labels.propensity is not None, labels.scar]) != 1:
        raise InputError(
            "What does a positive's chance of being labelled depend on?",
            "Give one of --propensity-features A,B (the columns), --propensity COL (the chance "
            "itself), or --scar (nothing).",
        )
    methods = list(METHODS) if labels.propensity is None else [_KNOWN]
    method = method or methods[0]
    require_choice("method", method, methods)
    results.check_outputs(run, results.FIT_FILES)
    with results.collected_notes() as notes:
        selection = Selection(DataFile(run.file, run.form), choice)
        label, s, known = read_label_columns(selection, labels)
        drivers = selection.data.find_all(labels.propensity_features, "--propensity-features")
        X = selection.features(s, "label", needed=tuple(drivers))
        settings: dict[str, Any] = {"baseline": selection.baseline, "random_state": run.seed}
        per_row = selection.per_row | ({} if known is None else {"propensity": known})
        model = (
            METHODS[method](drivers, **settings)
            if known is None
            else pu.PropensityWeighted(**settings)
        )
        model.fit(X, s, **per_row).notes_["id"] = choice.id
        X = {
            name: column
            for name, column in X.items()
            if name not in model.identifiers_ or name in drivers
        }
        positive, chance = _out_of_sample(model, X, s, per_row)
        chance = chance if known is None else np.where(np.isnan(known), chance, known)
        sensitivity = pu.prior_sensitivity(model) if known is None else None
        assumption = (
            _assumption(drivers) if known is None else "This takes the given propensities as right."
        )
        summary = {
            "rows": len(s),
            "rows_left_out": selection.data.n_rows - len(s),
            "labelled": int(s.sum()),
            "prior": model.prior_estimate_.to_dict(),
            "assumption": assumption,
            "sensitivity": sensitivity and sensitivity.columns(),
            "log_likelihood": metrics.label_log_likelihood(
                s, positive, chance, **selection.per_row
            ).to_dict(),
            "method": method,
            "features": list(X),
        }
        hidden = pu.hidden_positives(s, positive, chance)
        report = model_report(
            label, len(s), model.label_rate_, model.prior_estimate_, hidden, assumption, sensitivity
        )
        scores = selection.identity() | {
            "labelled": s.astype(int),
            "probability": positive,
            "propensity": chance,
            "hidden": hidden_probability(positive, chance, s),
        }
        results.publish(run, report, summary, notes(), model=model, scores=scores)


def _out_of_sample(model: Any, X: dict[str, Column], s: Array, per_row: dict[str, Any]) -> Array:
    """Each row's class probability and propensity, from a model that did not see it."""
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
        fitted = clone(model).set_params(baseline=kept).fit(seen, s[training], **extras)
        return np.column_stack(
            [fitted.predict_proba(unseen)[:, 1], fitted.predict_propensity(unseen)]
        )

    return cross_fit(random_folds(s, per_row["groups"], N_FOLDS, model.random_state), fit_predict).T


def _assumption(drivers: list[str]) -> str:
    labelling = f"depends only on {listed(drivers)}" if drivers else "is the same for all"
    return (
        f"This assumes that a positive's chance of a label {labelling}, and that the class has the "
        "model's form, in which the most typical rows are surely positive. The labels "
        "cannot confirm that, and the interval does not allow for it being wrong."
    )
