"""The co-training loop for one treated arm and the control."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen.learners import Learner, LinearLearner
from halfseen.learners.refits import Refits, TrackedRefits

# The four working sets, in the order in which a round adds to them.
CHOOSERS = ("M_U", "M_U", "M_T", "M_C")
WORKING_SETS = ("classifiers' treated", "classifiers' control", "M_U's treated", "M_U's control")
# With batch_size="auto", this many rounds move every row.
AUTO_ROUNDS = 10

_SETS = np.arange(4)
_CHOOSER_OF_SET = np.array([0, 0, 1, 2])
_SETS_OF_MODEL = np.array([[0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 0, 0]])
# Someone whom treatment helps would have failed without it.
_LABEL_IS_FLIPPED = np.array([False, True, False, False])
# For M_U, a control's failure is the positive class.
_TARGET_IS_FLIPPED = np.array([False, False, False, True])


class Loop:
    """The paper's four working sets and its three models, M_U, M_T and M_C.

    A working set is its own arm's rows plus rows of the other arm with made-up labels. No row is
    ever in a set twice, so a set is held as a weight for each row of one design, and every fit
    can start from the one before.

    Attributes
    ----------
    fits : Refits
    picks : for each round, arrays of the sets added to, the rows, their labels, and the margins
    """

    def __init__(
        self, learner: Learner, design: Design, pair: Trial, batch_size: Any, start: list[Any]
    ) -> None:
        treated, in_use = pair.arm == 1, pair.weight > 0
        is_member = np.array([treated, ~treated] * 2)
        self._row_weight = pair.weight
        self._entry_weight = np.array([pair.weight / pair.chance(arm) for arm in (1, 0)])
        self._weight = self._entry_weight[_SETS % 2] * is_member
        self._positive_weight = self._weight * ((pair.outcome > 0) != _TARGET_IS_FLIPPED[:, None])
        self._sizes = is_member @ pair.weight
        self._barred = np.where(in_use & ~is_member, np.float32(0), np.float32(-np.inf))
        self._waiting = (self._barred == 0).sum(axis=1)
        is_auto = batch_size == "auto"
        self._batches = -(-self._waiting // AUTO_ROUNDS) if is_auto else np.full(4, batch_size)
        self._is_single = batch_size == 1
        if isinstance(learner, LinearLearner):
            # A large batch hardly depends on the fits' last digits; a single row can.
            learner = replace(learner, warm_tolerance=1e-5 if is_auto else 1e-16)
        kind = TrackedRefits if self._is_single and TrackedRefits.suits(learner, design) else Refits
        self.fits = kind(learner, design, pair.groups, start)
        self.picks: list[tuple[Array, Array, Array, Array]] = []
        self.most_rounds = int((-(-self._waiting // self._batches)).max())
        self._refit()

    @property
    def margins(self) -> Array:
        """M_U's margin for every row."""
        return self.fits.margins[0]

    @property
    def has_rows_left(self) -> bool:
        return len(self.picks) < self.most_rounds

    def advance(self) -> None:
        """One round: each chooser adds its most confident rows to a set, then all are refitted."""
        sets, rows = self._choose_one_each() if self._is_single else self._choose_batches()
        margins = self.fits.margins[_CHOOSER_OF_SET[sets], rows]
        labels = (margins > 0) != _LABEL_IS_FLIPPED[sets]
        weight = self._weight[sets, rows] = self._entry_weight[sets % 2, rows]
        self._positive_weight[sets, rows] = weight * (labels != _TARGET_IS_FLIPPED[sets])
        self._barred[sets, rows] = -np.inf
        self._sizes += np.bincount(sets, self._row_weight[rows], 4)
        self.picks.append((sets.astype(np.int8), rows, labels, margins))
        self._refit()

    def _choose_one_each(self) -> tuple[Array, Array]:
        """The best row for each set, from fits just exact enough to tell it from the next."""
        sets = _SETS[self._waiting > len(self.picks)]
        while True:
            confidence = np.abs(self.fits.margins).take(_CHOOSER_OF_SET, axis=0)
            confidence += self._barred
            rows = confidence.argmax(axis=1)[sets]
            best = confidence[sets, rows]
            confidence[sets, rows] = 0
            if (best - confidence.max(axis=1)[sets]).min() >= self.fits.error:
                return sets, rows
            self.fits.refine()

    def _choose_batches(self) -> tuple[Array, Array]:
        counts = (self._waiting - len(self.picks) * self._batches).clip(0, self._batches)
        margins = (self.fits.margins[chooser] for chooser in _CHOOSER_OF_SET)
        chosen = map(_largest, map(np.add, map(np.abs, margins), self._barred), counts)
        return np.repeat(_SETS, counts), np.concatenate(list(chosen))

    def _refit(self) -> None:
        totals = self._sizes.copy()
        totals[2:] = (totals[2] + totals[3]) / 2  # M_U's arms weigh the same
        mixing = _SETS_OF_MODEL * (totals / self._weight.sum(axis=1))
        self.fits.refit(mixing @ self._weight, mixing @ self._positive_weight)


def _largest(values: Array, count: int) -> Array:
    """Positions of the largest values; of equal ones, the first."""
    if count == 0:
        return np.empty(0, np.intp)
    threshold = np.partition(values[values >= 0], -count)[-count]
    above = np.flatnonzero(values > threshold)
    return np.concatenate([above, np.flatnonzero(values == threshold)[: count - len(above)]])
