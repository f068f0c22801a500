"""The joint model of a trial's records, P(s=1|x,t) = f_t(x) e_t(x).

The logits of f and of e are each a part that the arms share plus a part for how each treated arm
differs. Every part is a margin of its own, with its own penalty or trees, so the arms borrow from
each other as far as the data allow, and no column is copied.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from halfseen._base.arrays import Array, Rows
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._engines.linear.fitting import fit_linear
from halfseen._engines.linear.problem import Problem
from halfseen._engines.objectives import (
    AuditedLabelling,
    Labelling,
    Link,
    Logistic,
    Objective,
    logit,
)
from halfseen.learners import LinearLearner, LinearModel
from halfseen.underreported.footing import Footing

# Where the data cannot tell an effect from a gap in recording, these share it between the two:
# they expect gaps in the logits of about 0.5 and 0.7. No interval rests on them.
_EFFECT_PENALTY, _GAP_PENALTY = 4.0, 2.0
_SURE = 1 - 1e-12  # keeps the logit of a rate of 1 finite


def loadings(n_arms: int) -> Array:
    """(arms, parts): how much of each part is in each arm's logit. The first is the shared one."""
    result = np.eye(n_arms) - 1 / n_arms
    result[:, 0] = 1
    return result


def arm_logits(parts: Sequence[Array], n_arms: int) -> Array:
    """(n, arms) logits from the margins of the parts."""
    return np.column_stack(parts) @ loadings(n_arms)[:, : len(parts)].T


@dataclass(frozen=True)
class Recording(Objective):
    """Minus the log-likelihood of the records. The margins are the parts of f, then those of e.

    With known rates e has no parts. With a known ratio it has only the shared one, whose
    probability each arm's ceiling multiplies.
    """

    arm: Array
    n_arms: int
    footing: Footing

    @property
    def n_recording_parts(self) -> int:
        return {"rates": 0, "ratio": 1}.get(self.footing.name, self.n_arms)

    @property
    def intercept_penalties(self) -> tuple[float, ...]:  # type: ignore[override]
        outcome, recording = Labelling.intercept_penalties
        effects = [_EFFECT_PENALTY if self.footing.name == "form" else outcome] * (self.n_arms - 1)
        gaps = [_GAP_PENALTY] * (self.n_arms - 1)
        return (outcome, *effects, recording, *gaps)[: self.n_arms + self.n_recording_parts]

    def terms(self, margins: Sequence[Array]) -> tuple[float, Sequence[Array]]:
        logits, by_margin = self._logits(margins)
        loss, slopes = self._labelling().terms(logits)
        return loss, self._by_part(slopes[0], slopes[1] * by_margin)

    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        logits, by_margin = self._logits(margins)
        roots = self._labelling().information_roots(logits)
        return self._by_part(roots[0], roots[1] * by_margin)

    def intercepts(self) -> list[float]:
        gaps, (outcome, recording) = [0.0] * (self.n_arms - 1), self._labelling().intercepts()
        if self.footing.rate is not None:
            outcome = logit(min(self.mean_target() / self.footing.rate.mean(), 0.9))
        return [outcome, *gaps, recording, *gaps][: self.n_arms + self.n_recording_parts]

    def take(self, rows: Rows) -> Self:
        return replace(super().take(rows), arm=self.arm[rows], footing=self.footing.take(rows))

    def _labelling(self) -> Labelling:
        if self.footing.audit is None:
            return Labelling(self.target, self.weight)
        return AuditedLabelling(self.target, self.weight, self.footing.audit)

    def _logits(self, margins: Sequence[Array]) -> tuple[list[Array], Any]:
        """The logits of f and e in each row's own arm, and the latter's slope by its margin."""
        outcome, footing = self._own(margins[: self.n_arms]), self.footing
        if footing.rate is not None:
            return [outcome, np.log(footing.rate) - np.log1p(-_SURE * footing.rate)], 0.0
        recording = self._own(margins[self.n_arms :])
        if footing.ceiling is None:
            return [outcome, recording], 1.0
        ceiling, against = footing.ceiling.take(self.arm), np.exp(-recording.clip(-300, 300))
        missed = against + (1 - ceiling)
        return [outcome, np.log(ceiling / missed)], against / missed

    def _own(self, parts: Sequence[Array]) -> Array:
        gaps = (self._loading(part) * parts[part] for part in range(1, len(parts)))
        return sum(gaps, parts[0])

    def _by_part(self, outcome: Array, recording: Array) -> list[Array]:
        return [
            values * self._loading(part) if part else values
            for values, count in ((outcome, self.n_arms), (recording, self.n_recording_parts))
            for part in range(count)
        ]

    def _loading(self, part: int) -> Array:
        return (self.arm == part) - 1 / self.n_arms


@dataclass(frozen=True)
class JointFit:
    """The problem that was solved, and a linear model for each of its margins."""

    problem: Problem
    models: list[LinearModel]
    n_arms: int

    def logits(self, part: slice) -> Array:
        pairs = zip(self.models[part], self.problem.designs[part], strict=True)
        return arm_logits([model.margins(design) for model, design in pairs], self.n_arms)

    def outcome_logits(self) -> Array:
        return self.logits(slice(self.n_arms))

    def recording_logits(self) -> Array:
        """Before any ceiling."""
        return self.logits(slice(self.n_arms, None))


def fit_joint(design: Design, trial: Trial, footing: Footing, penalty: Any) -> JointFit:
    design, n_arms = design.without_frame(), len(trial.arms)
    objective = Recording(trial.outcome, arm_weights(trial), trial.arm, n_arms, footing)
    recording = [design.of_features(footing.columns)] * objective.n_recording_parts
    problem = Problem([design] * n_arms + recording, objective)
    solution = fit_linear(problem, penalty, trial.groups)
    models = [
        LinearModel(solution.parameters[s], solution.penalty[s], Link.LOGIT) for s in problem.spans
    ]
    return JointFit(problem, models, n_arms)


def models_of_rates(design: Design, trial: Trial, rate: Array) -> list[LinearModel]:
    """Parts that describe known rates, so that they can be predicted for new rows."""
    trial = replace(trial, weight=trial.weight / trial.weight.mean())  # the penalty is fixed
    objectives = (Logistic(rate, trial.arm_objective(a).weight) for a in range(len(trial.arms)))
    fits = [LinearLearner(1e-3).fit(design, each).parameters for each in objectives]
    parts = np.linalg.solve(loadings(len(fits)), fits)
    return [LinearModel(part, 0 * part, Link.LOGIT) for part in parts]


def arm_weights(trial: Trial) -> Array:
    """Weights by which each arm stands for everyone, and keeps its own total."""
    return trial.weight if trial.propensity is None else trial.share * trial.sizes.take(trial.arm)
