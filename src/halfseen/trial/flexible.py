"""halfseen's own learner of nuisance models, for confounding of unknown form.

The terms engine finds a few strong curves, steps and pairs, but drops many slight slopes, whose
bias adds up. A ridge model keeps those and misses the curves. So both are cross-fitted, and mixed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from halfseen.arrays import Array, Rows
from halfseen.learners.terms import EFFECT_PRIOR, OUTCOME_PRIOR
from halfseen.linear.design import Design
from halfseen.linear.fitting import fit_linear
from halfseen.linear.problem import Problem
from halfseen.objectives import Objective
from halfseen.terms.basis import MOST_FEATURES, Basis
from halfseen.terms.fitting import fit_terms
from halfseen.trees.binning import can_bin

JOINT_PRIORS = (OUTCOME_PRIOR, replace(EFFECT_PRIOR, largest=1.0))
# The engine adds rounds of its own while they clearly gain.
_ROUNDS = 4
# The held-out loss is flat near its least, so finer steps would gain nothing.
_SHARES = np.linspace(0, 1, 11)


@dataclass(frozen=True)
class _Beyond(Objective):
    """The loss of margins that are added to ``offsets``."""

    whole: Objective
    offsets: list[Array]

    @property
    def is_likelihood(self) -> bool:  # type: ignore[override]
        return self.whole.is_likelihood

    @property
    def intercept_penalties(self) -> tuple[float, ...]:  # type: ignore[override]
        return self.whole.intercept_penalties

    def terms(self, margins: Sequence[Array]) -> tuple[float, Sequence[Array]]:
        return replace(self.whole, weight=self.weight).terms(self._added(margins))

    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        return replace(self.whole, weight=self.weight).information_roots(self._added(margins))

    def intercepts(self) -> list[float]:
        return [0.0] * len(self.offsets)

    def margin_unit(self) -> float:
        return self.whole.margin_unit()

    def take(self, rows: Rows) -> Self:
        offsets = [offset[rows] for offset in self.offsets]
        return replace(super().take(rows), whole=self.whole.take(rows), offsets=offsets)

    def _added(self, margins: Sequence[Array]) -> list[Array]:
        return [margin + offset for margin, offset in zip(margins, self.offsets, strict=True)]


def can_bend(design: Design) -> bool:
    """Whether the terms engine takes these features."""
    layout = design.layout
    return can_bin(design) and layout.spread.any() and layout.feature.max() < MOST_FEATURES


def linear_margins(
    design: Design, objective: Objective, groups: Array | None, unseen: Design
) -> list[Array]:
    """The unseen rows' margins, from a ridge model of each."""
    problem = Problem([design] * len(objective.intercepts()), objective)
    parameters = fit_linear(problem, "auto", groups).parameters
    return [unseen.margins(parameters[span]) for span in problem.spans]


def flexible_margins(
    design: Design, objective: Objective, groups: Array | None, unseen: Design, seed: int
) -> list[Array]:
    """The same from terms, plus a ridge model of what they leave, such as a line's long tail.

    The other order fits worse: the terms then have to undo lines drawn through curves.
    """
    random, priors = np.random.default_rng(seed), JOINT_PRIORS[: len(objective.intercepts())]
    basis = Basis.of(design, objective, np.zeros_like(objective.target, np.int8), groups, random)
    models = fit_terms(basis, objective, priors, random, _ROUNDS).models
    offsets = [model.margins(design) for model in models]
    rest = _Beyond(objective.target, objective.weight, objective, offsets)
    lines = linear_margins(design, rest, groups, unseen)
    return [model.margins(unseen) + line for model, line in zip(models, lines, strict=True)]


def flexible_share(objective: Objective, linear: Array, flexible: Array) -> float:
    """The share of the flexible margins in the mix with the least loss; both are held out."""
    losses = [objective.terms([linear + share * (flexible - linear)])[0] for share in _SHARES]
    return float(_SHARES[np.argmin(losses)])
