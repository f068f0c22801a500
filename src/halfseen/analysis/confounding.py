"""How far an observational result rests on there being no hidden confounder."""

from __future__ import annotations

from dataclasses import dataclass

from halfseen._base.arrays import State
from halfseen.analysis.supplement import Basis, Finder, Supplement
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.effects.confounding import Sensitivity, sensitivity_of
from halfseen.effects.estimands import Effect
from halfseen.report import Passage
from halfseen.report.estimands import confounding_passage
from halfseen.report.wording import Wording

_FIGURES = "e_value", "e_value_limit", "robustness_value", "robustness_value_limit"


@dataclass(frozen=True)
class Confounding(Supplement):
    """By treated arm."""

    arms: dict[str, Sensitivity]

    def summary(self) -> State:
        names = *_FIGURES, "strongest", "withstands_strongest"
        arms = {arm: {n: getattr(found, n) for n in names} for arm, found in self.arms.items()}
        return {"sensitivity": arms}

    def passage(self, wording: Wording) -> Passage:
        return confounding_passage(self.arms, wording)


def prepare(columns: TrialColumns) -> Finder | None:
    return _find if columns.choice.observational else None


def _find(basis: Basis) -> Confounding:
    study, evidence, arms = basis.study, basis.evidence, {}
    for code, (name, benefit) in enumerate(evidence.benefits.items(), start=1):
        effect = Effect(**vars(benefit.times(evidence.goal.sign)), estimand=evidence.estimand)
        arms[name] = sensitivity_of(study, code, effect)
    return Confounding(arms)
