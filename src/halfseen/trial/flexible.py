"""halfseen's own learners of nuisance models, for confounding of unknown form.

The terms engine finds a few strong curves, steps and pairs, but drops many slight slopes, whose
bias adds up. A ridge model keeps those and misses the curves. So the nuisance models mix them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from halfseen.arrays import Array, Rows
from halfseen.blocks import constant_like
from halfseen.folds import generator
from halfseen.learners.boosted import Boosting, boosting_plan
from halfseen.linear.design import Design
from halfseen.linear.fitting import fit_linear
from halfseen.linear.problem import Problem
from halfseen.linear.solver import minimise, scale_penalty
from halfseen.objectives import Objective
from halfseen.terms.basis import MOST_FEATURES, Basis
from halfseen.terms.fitting import fit_terms
from halfseen.trees.binning import can_bin
from halfseen.trees.boosting import boost
from halfseen.trial.joint import JOINT_PRIORS
from halfseen.trial.memberships import Memberships, may_cluster

# The engine adds rounds of its own while they clearly gain.
_ROUNDS = 3
# A step that is placed a bin off errs alike in both nuisance models, and that is bias.
_BINS = 128
_TREES = Boosting(200, learning_rate=0.2, max_bins=_BINS)
# Two models that both shrink a pattern leave it in the estimate as bias, whereas one model's noise
# averages out. So the penalty that predicts best is divided by this; with no pattern it stays huge.
_UNDERSMOOTHING = 50

Fit = Callable[[Design, Any, Any, Design], list[Array]]
"""From training rows, their objective and their groups, the margins of the unseen rows."""
_Margins = list[list[Array]]
"""Those of the training rows, and those of the unseen rows."""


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
        return replace(self.whole, weight=self.weight).terms(self.added(margins))

    def information_roots(self, margins: Sequence[Array]) -> Sequence[Array]:
        return replace(self.whole, weight=self.weight).information_roots(self.added(margins))

    def intercepts(self) -> list[float]:
        return [0.0] * len(self.offsets)

    def margin_unit(self) -> float:
        return self.whole.margin_unit()

    def take(self, rows: Rows) -> Self:
        offsets = [offset[rows] for offset in self.offsets]
        return replace(super().take(rows), whole=self.whole.take(rows), offsets=offsets)

    def added(self, margins: Sequence[Array]) -> list[Array]:
        return [margin + offset for margin, offset in zip(margins, self.offsets, strict=True)]


def can_bend(design: Design) -> bool:
    """Whether the terms engine takes these features."""
    layout = design.layout
    return bool(can_bin(design) and layout.spread.any() and layout.feature.max() < MOST_FEATURES)


def linear_margins(
    design: Design, objective: Objective, groups: Array | None, unseen: Design
) -> list[Array]:
    """The unseen rows' margins, from a ridge model of each."""
    return _lines(design, objective, groups, unseen, None)[1]


def flexible_margins(
    design: Design,
    objective: Objective,
    groups: Array | None,
    unseen: Design,
    seed: int,
    undersmooths: bool = False,
) -> list[Array]:
    """The same from terms, and then from further models of what is left, each in turn.

    Terms come first because they fit worse when they must undo lines drawn through curves.
    """
    random, stages = generator(seed), [_terms, _lines]
    if undersmooths and may_cluster(design):
        stages.append(_kinds)
    rest, total = objective, list[Array]()
    for stage in stages:
        own, found = stage(design, rest, groups, unseen, random)
        if isinstance(rest, _Beyond):
            own, found = rest.added(own), [a + b for a, b in zip(total, found, strict=True)]
        rest, total = _Beyond(objective.target, objective.weight, objective, own), found
    return total


def tree_margins(
    design: Design, objective: Objective, groups: Array | None, unseen: Design, seed: int
) -> list[Array]:
    """The same from boosted trees."""
    levels, plan = objective.intercepts(), boosting_plan(_TREES)
    starts = [constant_like(objective.target, level) for level in levels]
    fits = boost([design] * len(starts), objective, starts, groups, *plan, generator(seed))
    return [level + trees.total(unseen) for level, trees in zip(levels, fits, strict=True)]


def _terms(
    design: Design, objective: Objective, groups: Any, unseen: Design, random: np.random.Generator
) -> _Margins:
    one_fold, priors = np.zeros_like(objective.target, np.int8), JOINT_PRIORS
    basis = Basis.of(design, objective, one_fold, groups, random, _BINS)
    fit = fit_terms(basis, objective, priors[: len(objective.intercepts())], random, _ROUNDS)
    return [[model.margins(rows) for model in fit.models] for rows in (design, unseen)]


def _lines(design: Design, objective: Objective, groups: Any, unseen: Design, _: Any) -> _Margins:
    """Slight slopes, the levels of large categories, and the long tails where bins are flat."""
    problem = Problem([design] * len(objective.intercepts()), objective)
    parameters = fit_linear(problem, "auto", groups).parameters
    return [[rows.margins(parameters[span]) for span in problem.spans] for rows in (design, unseen)]


def _kinds(
    design: Design, objective: Objective, groups: Any, unseen: Design, random: np.random.Generator
) -> _Margins:
    """Clusters that many features mark together, in the first margin alone."""
    memberships = Memberships.of(design, random)
    seen, new = memberships.design(design), memberships.design(unseen)
    others = [seen.of_columns(np.arange(0))] * (len(objective.intercepts()) - 1)
    problem = Problem([seen, *others], objective)
    best = fit_linear(problem, "auto", groups)
    penalty = scale_penalty(best.penalty, 1 / _UNDERSMOOTHING)
    parameters = minimise(problem, penalty, best.parameters).parameters
    own, *levels = (parameters[span] for span in problem.spans)
    return [[rows.margins(own), *levels] for rows in (seen, new)]
