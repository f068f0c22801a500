"""What is known about recording, checked: rates, their ratio, audited rows, or nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.labelled import read_audit
from halfseen._causal.trial import Trial, in_own_arm
from halfseen._data.tables.labels import Outcome, read_outcome
from halfseen._data.tables.vectors import read_probabilities
from halfseen.errors import InputError, listed, row_name
from halfseen.inference import SURE_ERRORS, effective_size
from halfseen.metrics.scores import by_arm

FOOTINGS = {
    "rates": "the recording rates given",
    "ratio": "the given ratio of recording rates and, for their level, the model's form",
    "audit": "the audited rows",
    "form": "the model's form alone",
}
FEWEST_AUDITS = 5  # in each arm, since their spread must show their own error


@dataclass(frozen=True)
class Footing:
    """At most one of the arrays is there.

    Attributes
    ----------
    columns : positions of the features on which recording depends
    rate : (n,) each row's recording rate in its own arm
    ceiling : (arms,) each arm's rate relative to that of the best-recorded arm
    audit : (n,) the true outcome of each audited unrecorded row, and NaN for all others
    """

    columns: list[int] = field(default_factory=list)
    rate: Array | None = None
    ceiling: Array | None = None
    audit: Array | None = None

    @property
    def name(self) -> str:
        known = {"rates": self.rate, "ratio": self.ceiling, "audit": self.audit}
        return next((name for name, facts in known.items() if facts is not None), "form")

    def take(self, rows: Any) -> Footing:
        rate, audit = (None if each is None else each[rows] for each in (self.rate, self.audit))
        return replace(self, rate=rate, audit=audit)


def read_records(recorded: Any, pos_label: Any) -> Outcome:
    outcome = read_outcome(recorded, pos_label)
    if not outcome.is_binary:
        raise InputError(
            "An under-recorded outcome must be binary, and this one is an amount.",
            "Give whether the outcome was recorded, or name its value with pos_label=.",
        )
    return outcome


def read_footing(trial: Trial, columns: list[int], rate: Any, ratio: Any, audited: Any) -> Footing:
    """``trial`` holds the outcome as recorded."""
    if sum(each is not None for each in (rate, ratio, audited)) > 1:
        raise InputError(
            "Recording is described in more than one way.",
            "Give only one of recording_rate, recording_ratio and audited.",
            "Give only one of --recording-rate, --recording-ratio and --audited.",
        )
    if rate is not None:
        return Footing(columns, rate=_read_rates(rate, trial))
    if ratio is not None:
        return Footing(columns, ceiling=_read_ceilings(ratio, trial))
    if audited is not None:
        return Footing(columns, audit=_read_audits(audited, trial))
    return Footing(columns)


def _read_rates(given: Any, trial: Trial) -> Array:
    if isinstance(given, Mapping):
        columns = by_arm(dict(given), len(trial), trial.arms, "recording rate")
        given = in_own_arm(np.column_stack(columns), trial.arm)
    rate = read_probabilities(given, len(trial), "recording rate")
    if rate.min() == 0:
        raise InputError(
            f"The recording rate is 0 in {row_name(int(rate.argmin()))}.",
            "Nothing can be learned of rows that are never recorded: leave them out.",
        )
    _require_possible(trial.outcome / rate, trial, "rates", "They are too small")
    return rate


def _read_ceilings(given: Any, trial: Trial) -> Array:
    if not (isinstance(given, Mapping) or np.isscalar(given)):
        raise InputError(
            "The recording ratio is not a single number.",
            "Give the treated arm's rate over the control's, or a dict of those by treated arm.",
        )
    ratios = np.append(1.0, by_arm(given, 1, trial.arms[1:], "recording ratio"))
    if ratios.min() <= 0:
        raise InputError(
            f"A recording ratio is {ratios.min():g}.",
            "Give the treated arm's rate over the control's, which is positive.",
        )
    ceiling = ratios / ratios.max()
    hint = "The ratio is the treated arm's rate over the control's, and is too far from 1"
    _require_possible(trial.outcome / ceiling[trial.arm], trial, "ratios", hint)
    return ceiling


def _read_audits(given: Any, trial: Trial) -> Array:
    audit = read_audit(given, trial.outcome, trial.positive)
    unrecorded, audited = (
        np.bincount(trial.arm, rows & (trial.weight > 0), len(trial.arms))
        for rows in (trial.outcome == 0, ~np.isnan(audit))
    )
    if (lacking := audited < np.minimum(FEWEST_AUDITS, unrecorded)).any():
        names = [arm for arm, lacks in zip(trial.arms, lacking, strict=True) if lacks]
        raise InputError(
            f"Fewer than {FEWEST_AUDITS} unrecorded rows were audited in {listed(names)}.",
            "Audit a random sample in each arm. For an arm whose records are known to be "
            "complete, copy the recorded outcome into the audit.",
        )
    return audit


def _require_possible(outcome: Array, trial: Trial, what: str, hint: str) -> None:
    for arm, name in enumerate(trial.arms):
        share, values = trial.share[trial.arm == arm], outcome[trial.arm == arm]
        mean = share @ values
        error = np.sqrt(share @ (values - mean) ** 2 / effective_size(share))
        if mean - SURE_ERRORS * error > 1 + 1e-9:
            raise InputError(
                f"By these recording {what}, at least {mean:.0%} of the arm {name!r} would have "
                "the outcome.",
                f"{hint}: a rate is the chance that an outcome which happened is recorded.",
            )
