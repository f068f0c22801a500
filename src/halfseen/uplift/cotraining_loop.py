"""The co-training loop for one treated arm and the control."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.learners import Learner
from halfseen.linear.design import Design
from halfseen.objectives import Logistic
from halfseen.trial.data import Trial

# The four working sets, in the order in which a round adds to them.
CHOOSERS = ("M_U", "M_U", "M_T", "M_C")
WORKING_SETS = ("classifiers' treated", "classifiers' control", "M_U's treated", "M_U's control")
# With batch_size="auto", this many rounds move every row.
AUTO_ROUNDS = 10


class Loop:
    """The paper's four working sets and three models.

    A working set is its own arm's rows plus rows of the other arm with made-up labels. No row is
    ever in a set twice, so a set is held as a weight and a label for each row of one design,
    and every fit can start from the one before.

    Attributes
    ----------
    models : M_U, M_T and M_C, fitted to the present sets
    margins : M_U's margin for every row
    labels : (4, n) array, each row's outcome in each set
    picks : for each round and set, the rows added and the chooser's margins for them
    """

    def __init__(
        self, learner: Learner, design: Design, pair: Trial, batch_size: Any, start: Any = None
    ) -> None:
        self._learner, self._design, self._groups = learner, design, pair.groups
        treated, in_use = pair.arm == 1, pair.weight > 0
        is_member = np.array([treated, ~treated] * 2) & in_use
        self._row_weight = pair.weight
        self._entry_weight = np.array([pair.weight / pair.chance(arm) for arm in (1, 0)] * 2)
        self._weights = self._entry_weight * is_member
        self.labels = np.array([pair.outcome] * 4)
        self._sizes = [float(pair.weight[members].sum()) for members in is_member]
        self._waiting = [np.flatnonzero(in_use & ~members) for members in is_member]
        self._batches = [
            math.ceil(len(rows) / AUTO_ROUNDS) if batch_size == "auto" else batch_size
            for rows in self._waiting
        ]
        self.picks: list[list[tuple[Array, Array]]] = []
        self.models: list[Any] = start or [None] * 3
        self._refit()

    @property
    def rounds_left(self) -> int:
        return max(map(lambda rows, size: -(-len(rows) // size), self._waiting, self._batches))

    def advance(self) -> None:
        """One round: each chooser adds its most confident rows to a set, then all are refitted."""
        with_treatment, without = (model.margins(self._design) for model in self.models[1:])
        verdicts = (self.margins, self.margins, with_treatment, without)
        picks = []
        for index, verdict in enumerate(verdicts):
            waiting = self._waiting[index]
            chosen = _largest(np.abs(verdict[waiting]), self._batches[index])
            rows = waiting[chosen]
            margins = verdict[rows]
            # Someone whom treatment helps would have failed without it.
            self.labels[index, rows] = (margins > 0) != (index == 1)
            self._weights[index, rows] = self._entry_weight[index, rows]
            self._sizes[index] += self._row_weight[rows].sum()
            self._waiting[index] = np.delete(waiting, chosen)
            picks.append((rows, margins))
        self.picks.append(picks)
        self._refit()

    def _refit(self) -> None:
        half = (self._sizes[2] + self._sizes[3]) / 2
        totals = np.array([self._sizes[0], self._sizes[1], half, half])
        weights = self._weights * (totals / self._weights.sum(axis=1))[:, None]
        labels, both = self.labels, weights[2] + weights[3]
        # A row in both of M_U's sets is one row with a soft z.
        z = (weights[2] * labels[2] + weights[3] * (1 - labels[3])) / np.maximum(both, 1e-300)
        objectives = [Logistic(z, both), *(Logistic(labels[i].copy(), weights[i]) for i in (0, 1))]
        self.models = [
            self._learner.fit(self._design, objective, self._groups, previous)
            for objective, previous in zip(objectives, self.models, strict=True)
        ]
        self.margins = self.models[0].margins(self._design)


def _largest(values: Array, count: int) -> Array:
    """Positions of the largest values; of equal ones, the first."""
    if count >= len(values):
        return np.arange(len(values))
    if count == 1:
        return values.argmax(keepdims=True)
    threshold = np.partition(values, -count)[-count]
    above = np.flatnonzero(values > threshold)
    return np.concatenate([above, np.flatnonzero(values == threshold)[: count - len(above)]])
