"""Our terms engine as a base learner."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.folds import generator
from halfseen._data.design import Design
from halfseen._engines.objectives import Link, Objective
from halfseen._engines.terms.basis import Basis
from halfseen._engines.terms.fitting import fit_terms
from halfseen._engines.terms.model import TermSum
from halfseen._engines.terms.pool import TermPrior
from halfseen._engines.trees.binning import can_bin
from halfseen.learners.linear import LinearLearner, LinearModel, screened

OUTCOME_PRIOR = TermPrior(persistence=0.9, largest=2.0, room=120)
EFFECT_PRIOR = TermPrior(persistence=0.6, largest=0.5, room=80)


@dataclass(frozen=True)
class TermsModel:
    """Terms, added to the margin of a linear model if there is one."""

    terms: TermSum
    link: Link = Link.IDENTITY
    start: LinearModel | None = None

    def margins(self, design: Design) -> Array:
        return self.terms.margins(design) + (
            0 if self.start is None else self.start.margins(design)
        )

    def predict(self, design: Design) -> Array:
        return self.link.mean(self.margins(design))

    def state(self) -> State:
        own = {"kind": self.link.value, "terms": self.terms.state()}
        return own if self.start is None else self.start.state() | own


class TermsLearner:
    """A sparse sum of lines, bends, steps and their pairs; linear for a wide sparse matrix."""

    def __init__(self, random_state: Any, prior: TermPrior = OUTCOME_PRIOR) -> None:
        self._seed, self._prior = int(generator(random_state).integers(2**63)), prior

    def fit(
        self,
        design: Design,
        objective: Objective,
        groups: Array | None = None,
        previous: Any = None,
    ) -> TermsModel | LinearModel:
        if not can_bin(design):
            return LinearLearner().fit(design, objective, groups)
        objective = screened(design, objective)
        if not objective.weight.all():
            rows = np.flatnonzero(objective.weight)
            design, objective = design.without_frame().take(rows), objective.take(rows)
            groups = None if groups is None else groups[rows]
        random = np.random.default_rng(self._seed)
        basis = Basis.of(
            design, objective, np.zeros_like(objective.target, np.int8), groups, random
        )
        is_curved, start = objective.link is not Link.IDENTITY, None
        if not is_curved and self._prior is OUTCOME_PRIOR:
            # Bins cannot follow a line far into a long tail, as from last year's spend to this.
            start = LinearLearner().fit(design, objective, groups)
            objective = replace(objective, target=objective.target - start.margins(design))
        (terms,) = fit_terms(basis, objective, [self._prior], random, 4 + 2 * is_curved).models
        return TermsModel(terms, objective.link, start)
