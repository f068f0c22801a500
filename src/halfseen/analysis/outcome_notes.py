"""Cautions on a gain that was measured on a new trial: its lost outcomes, and its extreme ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.study import Study, read_study
from halfseen._data.tables.labels import label_key
from halfseen._data.tables.text import level_text
from halfseen.analysis.caps import Cap
from halfseen.analysis.heavy_tails import Extremes, differ
from halfseen.analysis.losses import could_explain, losses_among, lost_counts
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.inference import Estimate
from halfseen.report.heavy_tails import capped_gain_in_words
from halfseen.report.losses import attrition_in_words, counts_in_words
from halfseen.report.wording import Wording

_OF_THE_DESIGN = ("sample_weight", "groups", "propensity", "strata", "missing_outcome")


def gain_cautions(
    columns: TrialColumns,
    inputs: dict[str, Any],
    chosen: Array,
    gain: Estimate,
    gain_with: Callable[[Any], Any],
) -> list[str]:
    """``chosen`` is each row's arm, and ``gain_with`` measures the gain on another outcome."""
    goal, y = columns.goal, inputs["y"]
    is_amount = isinstance(y, np.ndarray) and not goal.is_binary
    has_losses = bool(np.isnan(columns.selection.kept(columns.outcome.seen)).any())
    if not (is_amount or has_losses):
        return []
    study = _study(columns, inputs, has_losses)
    wording, cautions = Wording(goal, level_text(study.trial.arms[0])), []
    if has_losses:
        cautions.append(
            f"{counts_in_words(lost_counts(study.trial), wording)} They are weighted for."
        )
        arms, codes = np.unique(np.array([*map(label_key, chosen)]), return_inverse=True)
        for code, arm in list(enumerate(study.trial.arms))[1:]:
            found = losses_among(study, code, (arms == label_key(arm))[codes])
            if found is not None and could_explain(found, goal.sign):
                cautions.append(attrition_in_words(level_text(arm), found, wording))
    if is_amount and (cap := Cap.of_the_few(study.trial)) is not None:
        capped = gain_with(cap.applied(y))
        if differ(gain, capped):
            cautions.append(capped_gain_in_words(Extremes.of(goal.outcome, cap, y), capped))
    return cautions


def _study(columns: TrialColumns, inputs: dict[str, Any], has_losses: bool) -> Study:
    """Fitting the features again is worth its time only where they confound the losses."""
    options: Any = {name: inputs.get(name) for name in _OF_THE_DESIGN}
    if columns.choice.observational and has_losses:
        options |= {name: inputs.get(name) for name in ("X", "baseline", "as_of")}
    elif columns.choice.observational:
        options["propensity"] = None
    options["control"] = columns.choice.control
    return read_study(inputs["y"], inputs["treatment"], options, is_checked=False)
