"""From partly labelled rows to a model, out-of-sample scores and the hidden positives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from halfseen import metrics, pu
from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_choice
from halfseen._base.results import ResultTable
from halfseen._data.tables.labels import read_labelled, read_labels
from halfseen._data.tables.text import level_text
from halfseen._data.tables.vectors import read_label_propensity
from halfseen._parallel.partitions import use_threads
from halfseen.analysis.choices import ColumnChoice, LabelChoice, Run
from halfseen.analysis.notes import collected_notes
from halfseen.analysis.places import compiling_ahead, may_use_cluster, opened, worked_out
from halfseen.analysis.pu_checks import read_checks, sheets_of
from halfseen.analysis.pu_evidence import PUEvidence
from halfseen.analysis.pu_scores import HeldOut, fit_and_score
from halfseen.analysis.results import Analysis, finished
from halfseen.analysis.saving import FIT_FILES, check_outputs
from halfseen.analysis.selection import Selection
from halfseen.errors import InputError, listed, warn
from halfseen.inference import Estimate
from halfseen.pu.auto.anchors import LABELLINGS
from halfseen.pu.hidden import is_open, require_precision
from halfseen.report.pu import pu_assumption, pu_report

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
    for_audit: State
    """What ``halfseen audit`` needs besides the scores."""

    def summary(self) -> State:
        evidence = self.evidence
        return {
            "rows": self.n_rows,
            "rows_left_out": self.n_left_out,
            "labelled": self.n_labelled,
            "checked": evidence.n_checked,
            "found": evidence.n_found,
            "n_hidden": evidence.n_hidden.to_dict(),
            "prior": evidence.prior.to_dict(),
            "footing": evidence.footing,
            "is_identified": evidence.is_identified,
            "selection": evidence.cut and evidence.cut.summary(),
            "assumption": self.assumption,
            "sensitivity": self.sensitivity and self.sensitivity.columns(),
            "log_likelihood": self.log_likelihood.to_dict(),
            "method": self.method,
            "features": self.features,
            "audit": self.for_audit,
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
    settings = {
        "prior": _read_prior(labels.prior, method),
        "labelling": labels.labelling,
        "case_control": labels.case_control,
    }
    if labels.precision is not None:
        require_precision(labels.precision)
    check_outputs(run, FIT_FILES, sheets_of(labels))
    needing_memory = kind()._needing_memory()
    with compiling_ahead(method), collected_notes() as notes, opened(run, needing_memory) as data:
        selection = Selection(data, choice)
        label, s, known = read_label_columns(selection, labels)
        checks = read_checks(selection, labels, s)
        drivers = selection.data.find_all(labels.propensity_features, "--propensity-features")
        X = selection.features(s, "label", needed=tuple(drivers))
        per_row = selection.per_row | checks | ({} if known is None else {"propensity": known})
        settings["propensity_features"] = drivers
        model = kind(baseline=selection.baseline, as_of=selection.as_of, random_state=run.seed)
        model.set_params(
            **{k: v for k, v in settings.items() if v is not None and k in model.get_params()}
        )
        with selection.naming_file_rows():
            held = worked_out(run, data, partial(fit_and_score, model, X, s, per_row))
        model, scores = held.model, held.columns()
        marker = label.removeprefix(f"{labels.label.strip()} = ")
        model.notes_ |= {"id": choice.id, "positive": marker}
        evidence = PUEvidence.of(held, labels.precision)
        if evidence.cut is not None:
            scores["selected"] = held.is_listed(evidence.cut.lowest).astype(int)
        found = PUFindings(
            method,
            [name for name in held.X if name != model.as_of],
            len(s),
            data.n_rows - len(s),
            int(s.sum()),
            pu_assumption(evidence, drivers),
            pu.prior_sensitivity(model) if evidence.is_assumed else None,
            metrics.label_log_likelihood(s, held.positive, held.chance, **selection.per_row),
            evidence,
            _for_audit(held, scores["hidden"], selection),
        )
        report = pu_report(evidence, label, found.assumption, found.sensitivity)
        return finished(run, found, report, notes(), model, selection.identity() | scores)


def _method_for(labels: LabelChoice, method: str | None) -> tuple[str, Any]:
    """The method's name and estimator, which must be able to use all that was given."""
    methods = KNOWN_METHODS if labels.propensity is not None else METHODS | SCAR_METHODS
    require_choice("method", method := method or "auto", methods)
    require_choice("--labelling", labels.labelling, LABELLINGS)
    needs = [
        ("--audited", labels.audited, ["auto"]),
        ("--audit-probability", labels.audit_probability, ["auto"]),
        ("--reviewed", labels.reviewed, ["auto"]),
        ("--labelling", labels.labelling != "constant" or None, ["auto"]),
        ("--prior", labels.prior, ["auto", *SCAR_METHODS]),
        ("--case-control", labels.case_control or None, ["auto", *SCAR_METHODS]),
        ("--propensity-features", labels.propensity_features, list(METHODS)),
    ]
    for option, given, able in needs:
        if given is not None and method not in able:
            way_out = f"Leave that out, or use one of {listed(able)}."
            raise InputError(f"The method {method} cannot take {option}.", way_out)
    return method, methods[method]


def _read_prior(given: Any, method: str) -> Any:
    """A share or its two ends, from either of those or from the text LOW:HIGH."""
    if isinstance(given, str):
        try:
            ends = tuple(map(float, given.split(":")))
        except ValueError:
            raise InputError(
                f"The prior is {given!r}.", "Give a share, as 0.2, or its range, as 0.15:0.25."
            ) from None
        given = ends if len(ends) > 1 else ends[0]
    if np.ndim(given) and method != "auto":
        raise InputError(
            f"The method {method} cannot take a range for --prior.",
            "Give one share, or use 'auto'.",
        )
    return given


def _for_audit(held: HeldOut, hidden: Array, selection: Selection) -> State:
    """How the share's error follows from the count's, and the columns that an audit fills."""
    rows, is_apart = held.rows, bool(held.model.case_control)
    share, noise = rows.weight / rows.weight.sum(), hidden * (1 - hidden) + 1e-12 * is_open(rows)
    scale, variance = 1 / (1 - is_apart * held.model.label_rate_), np.square(share) @ noise
    roles = "--audited", "--audit-probability"
    return {
        "share": {
            "per_row": float(scale * np.sqrt(variance / (noise.sum() or 1))),
            "least_error": float(scale * np.sqrt(rows.mean(hidden).std_error ** 2 + variance)),
        },
        "case_control": is_apart,
        "columns": [name for name, role in selection.roles.items() if role in roles],
    }
