"""Whether the forest and boosting, which take most of the time on many rows, are worth fitting.

Each has a pilot of a few trees. The candidate is fitted in full if its pilot adds to the blend of
the others, on rows that it has not seen.
"""

from __future__ import annotations

import math
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from halfseen._base.arrays import Array
from halfseen._base.folds import N_FOLDS
from halfseen._engines.trees.forest import grow_forest
from halfseen.learners.boosted import BoostedLearner, Boosting
from halfseen.uplift.auto.candidates import BOOSTING, forest_shape
from halfseen.uplift.auto.judge import Judge
from halfseen.uplift.residuals import Residuals

# With fewer rows the forest always passes, since its pilot would miss patterns worth having.
_ROWS_TO_RACE = 20_000
# A pilot takes whole folds until it has this many rows, so always a fifth of them or more.
_PILOT_ROWS = 300_000
_PILOT_PAIRS = 6
# Long steps, so that ten trees come near the whole fit.
_PILOT_STEPS = {"n_estimators": 10, "learning_rate": 0.3, "early_stopping": False}
# How often a useless candidate passes, up to those rows. The chance then falls as the rows grow, so
# that needless fits take no more time on average. Boosting seldom adds to the terms and the forest.
_FOREST_CHANCE, _BOOSTING_CHANCE = 0.1, 0.025


@dataclass(frozen=True)
class Race:
    """``blend`` is each row's centred effect from the candidates so far, out of fold."""

    rows: Residuals
    judge: Judge
    blend: Array
    random: np.random.Generator
    """Pilots draw from copies, so a candidate that passes is what it would be with no race."""

    def forest_adds(self) -> bool:
        if len(self.blend) < _ROWS_TO_RACE:
            return True
        own, random = self._taken(rows := self._first_folds(N_FOLDS)), deepcopy(self.random)
        terms = own.arm_terms((shape := forest_shape(own.pair)).max_bins, random)
        unseen = grow_forest(terms, shape, _PILOT_PAIRS, random)[1]
        effect = np.where(np.isnan(unseen), self.blend[rows] + terms.effect, unseen)
        return self._adds(effect, rows, _FOREST_CHANCE)

    def boosting_adds(self) -> bool:
        own = self._taken(self._first_folds(N_FOLDS - 1))
        learner = BoostedLearner(Boosting(**vars(BOOSTING) | _PILOT_STEPS), deepcopy(self.random))
        model = learner.fit(own.design, own.objective(), own.pair.groups)
        unseen = np.flatnonzero(self.judge.folds == N_FOLDS - 1)
        return self._adds(model.predict(self.rows.design.take(unseen)), unseen, _BOOSTING_CHANCE)

    def _first_folds(self, most: int) -> Array:
        folds = self.judge.folds
        return np.flatnonzero(folds < min(most, math.ceil(N_FOLDS * _PILOT_ROWS / len(folds))))

    def _taken(self, rows: Array) -> Residuals:
        whole = self.rows
        if len(rows) == len(whole.design):
            return whole
        by_row = whole.residual[rows], whole.arm_residual[rows]
        return Residuals(whole.design.take(rows), whole.pair.take(rows), *by_row)

    def _adds(self, effect: Array, rows: Array, chance: float) -> bool:
        """Whether the target rises with these rows' effects, once the blend is out of both."""
        judge, blend = self.judge, self.blend[rows]
        weight, groups = judge.loss.weight[rows], judge.pair.groups
        weighted = weight * blend / ((weight * blend) @ blend + 1e-300)
        centred = effect - np.average(effect, weights=weight), judge.target[rows]
        new, left = (each - float(weighted @ each) * blend for each in centred)
        terms = weight * new * left
        terms = terms if groups is None else np.bincount(groups[rows], terms)
        chance *= min(_ROWS_TO_RACE / len(judge.folds), 1)
        return bool(terms.sum() > -ndtri(chance) * np.sqrt(terms @ terms))
