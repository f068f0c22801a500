"""Whether the forest and boosting, which take most of the time on many rows, are worth fitting.

Each has a pilot of a few trees, which is set beside the blend of the others on rows that it has not
seen. The forest often helps, so it must be shown useless. Boosting must instead show a gain.
"""

from __future__ import annotations

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._base.folds import N_FOLDS
from halfseen._engines.trees.forest import grow_forest
from halfseen.learners.boosted import BoostedLearner, Boosting
from halfseen.uplift.auto.candidates import BOOSTING, forest_shape
from halfseen.uplift.auto.judge import Judge
from halfseen.uplift.residuals import Residuals

# With fewer rows the forest's pilot can seldom rule it out, and so would only add to the time.
ROWS_TO_RACE = 100_000
# A pilot takes whole folds until it has this many rows, so always a fifth of them or more.
_PILOT_ROWS = 300_000
# In each of two small forests.
_PILOT_PAIRS = 5
# Long steps, so that ten trees come near the whole fit.
_PILOT_STEPS: dict[str, Any] = {"n_estimators": 10, "learning_rate": 0.3, "early_stopping": False}
# The forest is left out if its best weight is clearly below this. Where it has mattered in the
# benchmarks, that weight could have been higher.
_RULED_OUT = 0.4
# In standard errors.
_CLEARLY = 2.0


@dataclass(frozen=True)
class Race:
    """``blend`` is each row's centred effect from the candidates so far, out of fold."""

    rows: Residuals
    judge: Judge
    blend: Array
    random: np.random.Generator
    """Pilots draw from copies, so a candidate that passes is what it would be with no race."""

    def forest_may_add(self) -> bool:
        own, random = self._taken(rows := self._first_folds(N_FOLDS)), deepcopy(self.random)
        terms = own.arm_terms((shape := forest_shape(own.pair)).max_bins, random)
        halves = (grow_forest(terms, shape, _PILOT_PAIRS, random)[1] for _ in range(2))
        first, second = (
            self._beside_blend(
                np.where(np.isnan(each), self.blend[rows] + terms.effect, each), rows
            )
            for each in halves
        )
        gain, error = self._covariance((first + second) / 2, rows)
        # The halves' product is the whole forest's square, without the noise of having few trees.
        square = float((self.judge.loss.weight[rows] * first) @ second)
        return gain + _CLEARLY * error > _RULED_OUT * square

    def boosting_adds(self) -> bool:
        own = self._taken(self._first_folds(N_FOLDS - 1))
        learner = BoostedLearner(Boosting(**vars(BOOSTING) | _PILOT_STEPS), deepcopy(self.random))
        model = learner.fit(own.design, own.objective(), own.pair.groups)
        unseen = np.flatnonzero(self.judge.folds == N_FOLDS - 1)
        effect = self._beside_blend(model.predict(self.rows.design.take(unseen)), unseen)
        gain, error = self._covariance(effect, unseen)
        return gain > _CLEARLY * error

    def _first_folds(self, most: int) -> Array:
        folds = self.judge.folds
        return np.flatnonzero(folds < min(most, math.ceil(N_FOLDS * _PILOT_ROWS / len(folds))))

    def _taken(self, rows: Array) -> Residuals:
        whole = self.rows
        if len(rows) == len(whole.design):
            return whole
        by_row = whole.residual[rows], whole.arm_residual[rows]
        return Residuals(whole.design.take(rows), whole.pair.take(rows), *by_row)

    def _beside_blend(self, values: Array, rows: Array) -> Array:
        """These rows' values, less their mean and their line in the blend."""
        blend, weight = self.blend[rows], self.judge.loss.weight[rows]
        values, weighted = values - np.average(values, weights=weight), weight * blend
        return values - float(weighted @ values / (weighted @ blend + TINY)) * blend

    def _covariance(self, effect: Array, rows: Array) -> tuple[float, float]:
        """The sum of these rows' effects times what the blend leaves, and its standard error."""
        judge, groups = self.judge, self.judge.pair.groups
        terms = judge.loss.weight[rows] * effect * self._beside_blend(judge.target[rows], rows)
        terms = terms if groups is None else np.bincount(groups[rows], terms)
        return float(terms.sum()), float(np.sqrt(terms @ terms))
