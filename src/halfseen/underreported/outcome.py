"""An under-recorded outcome, with what is known about its recording."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

from halfseen._causal.partly_seen import PartlySeen
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._data.tables.labels import Outcome
from halfseen._data.tables.schema import positions_of
from halfseen.errors import InputError
from halfseen.typing import Columns, NumbersByArm, VectorLike
from halfseen.underreported.correction import corrected
from halfseen.underreported.footing import Footing, read_footing, read_records
from halfseen.underreported.joint import fit_joint


@dataclass(frozen=True, eq=False, repr=False)
class Underreported(PartlySeen):
    """An under-recorded binary outcome, to be given as ``y`` to any uplift model, effect or metric.

    Results are then about the true outcome, and their intervals include the uncertainty of the
    recording rates. A record is taken to be true, and a missing record to mean nothing sure. Give
    at most one of the last three parameters. With none, the rates are read from the features ``X``
    through the logistic form of the outcome, which the data cannot check.

    Parameters
    ----------
    recorded
        Whether each row has a record; ``pos_label`` names the value that marks one.
    recording_features
        The columns of ``X`` on which recording depends, besides the arm.
    recording_rate
        The known chance that an outcome which happened is recorded (the sensitivity): a number, one
        a row for its own arm, or a dict of those by arm.
    recording_ratio
        The known ratio of the treated arm's recording rate to the control's, or a dict of them by
        treated arm.
    audited
        The true outcome where it was checked, and missing elsewhere. The checked rows must be a
        random sample of each arm's unrecorded ones.

    Examples
    --------
    >>> from halfseen import effects, underreported
    >>> s, arm = [0, 1, 0, 0, 1, 1, 0, 0] * 50, [0, 0, 0, 0, 1, 1, 1, 1] * 50
    >>> y = underreported.Underreported(s, recording_rate={0: 0.5, 1: 1.0})
    >>> [abs(round(effects.average_effect(each, arm).estimate, 2)) for each in (s, y)]
    [0.25, 0.0]
    """

    recorded: VectorLike
    recording_features: Columns | None = None
    _: KW_ONLY
    recording_rate: NumbersByArm | None = None
    recording_ratio: NumbersByArm | None = None
    audited: VectorLike | None = None

    per_row = ("recorded", "recording_rate", "audited")

    def fold_strata(self) -> Any:
        return self.recorded

    def seen(self, pos_label: Any) -> Outcome:
        return read_records(self.recorded, pos_label)

    def completed(self, trial: Trial, design: Design | None, names: list[str]) -> Trial:
        footing = self.footing(trial, names)
        if design is None and footing.name == "form":
            raise InputError(
                "Nothing here tells an effect from a difference in recording.",
                "Give recording_rate, recording_ratio or audited rows, or the features X. "
                "recording_sensitivity shows the effect over a range of ratios.",
                "Give --recording-rate, --recording-ratio or --audited, or else --features.",
            )
        if design is None or footing.name == "rates":
            return corrected(trial, footing, None)
        return corrected(trial, footing, fit_joint(design, trial, footing, "auto"))

    def footing(self, trial: Trial, names: list[str]) -> Footing:
        # Known rates and audits need no model of the recording.
        """:meta private:"""
        needs_model = self.recording_rate is None and self.audited is None
        if self.recording_features is not None and needs_model and not names:
            raise InputError("There are recording_features, but no features.", "Give them as X.")
        columns = (
            positions_of(self.recording_features, names, "recording_features") if names else []
        )
        return read_footing(trial, columns, self.recording_rate, self.recording_ratio, self.audited)
