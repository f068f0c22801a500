"""What an analysis adds for an under-recorded outcome."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._causal.study import Study
from halfseen._causal.trial import Trial
from halfseen._data.tables.text import level_text
from halfseen.effects.average import effect_of
from halfseen.effects.estimands import Effect
from halfseen.inference import finite
from halfseen.underreported import Sensitivity, Underreported, UnderreportedUplift
from halfseen.underreported.audits import audit_plan
from halfseen.underreported.correction import is_weak, recording_rates
from halfseen.underreported.sensitivity import sensitivity_of


@dataclass(frozen=True)
class Recording:
    """The recording rates, what they rest on, and how much hangs on them."""

    footing: str
    is_identified: bool
    rates: dict[str, float]
    recorded_shares: Array
    recorded_effects: dict[str, Effect]
    sensitivity: dict[str, Sensitivity]
    audit: tuple[float, dict[str, int]] | None
    """A margin for the effect, and the rows of each arm whose audit would reach it."""

    @classmethod
    def of(cls, model: UnderreportedUplift, recorded: Study) -> Recording:
        rates = {level_text(arm): rate for arm, rate in model.recording_rates_.items()}
        return cls._resting_on(model.footing_, model.is_identified_, rates, recorded)

    @classmethod
    def without_model(cls, y: Underreported, study: Study) -> Recording:
        """Where someone else's scores are judged. ``study`` is that of the true outcome."""
        true, seen = study.for_everyone(), y.seen(None)
        as_seen: State = {"outcome": seen.values, "positive": seen.positive, "measure": None}
        recorded = study.with_outcome(replace(study.trial, **as_seen, scenarios=None, n_bounds=0))
        names = [] if study.encoder is None else study.encoder.schema.names
        footing = y.footing(recorded.trial, names).name
        rates = recording_rates(true, seen.values)
        by_arm = dict(zip(map(level_text, true.arms), rates, strict=True))
        return cls._resting_on(footing, footing == "audit" or not is_weak(true), by_arm, recorded)

    @classmethod
    def _resting_on(
        cls, footing: str, is_firm: bool, rates: dict[str, float], recorded: Study
    ) -> Recording:
        trial = recorded.trial
        known, plain, ranges = list(rates.values()), {}, {}
        for code, name in list(enumerate(rates))[1:]:
            plain[name] = effect_of(trial, code, recorded.expected)
            best = max(known[0], known[code]) if is_firm else 1.0
            ranges[name] = sensitivity_of(recorded, code, best_rate=best)
        audit = None if footing in ("rates", "audit") else _audit(trial)
        shares = trial.arm_means()
        return cls(footing, is_firm, rates, shares, plain, ranges, audit)

    def summary(self) -> State:
        own = {name: getattr(self, name) for name in ("footing", "is_identified", "rates")}
        own["recorded_effects"] = {name: e.to_dict() for name, e in self.recorded_effects.items()}
        own["sensitivity"] = {name: _plain_values(e) for name, e in self.sensitivity.items()}
        return {"recording": own}


def _audit(trial: Trial) -> tuple[float, dict[str, int]] | None:
    if trial.groups is not None or np.ptp(trial.share * trial.sizes[trial.arm]) > 1e-9:
        return None  # the plan is for independent rows of equal weight
    # Twice the widest margin that complete records could leave.
    margin = float(f"{2 * np.sqrt(2 / np.bincount(trial.arm).min()):.2g}")
    return margin, {level_text(arm): rows for arm, rows in audit_plan(trial, margin).items()}


def _plain_values(result: Sensitivity) -> State:
    names = "flips_at", "positive_below", "negative_above"
    table = [{"ratio": row["ratio"], "effect": row["effect"].to_dict()} for row in result.table]
    marks: State = {name: finite(getattr(result, name)) for name in names}
    return marks | {"best_rate": result.best_rate, "text": result.text, "table": table}
