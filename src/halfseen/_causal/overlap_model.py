"""A model of who is in the overlap, which carries that knowledge over to new rows."""

from __future__ import annotations

import numpy as np

from halfseen._causal.study import Study
from halfseen._engines.objectives import Logistic
from halfseen._engines.trees.binning import can_bin
from halfseen.learners import Boosting, Learner, LinearLearner, Model
from halfseen.learners.boosted import BoostedLearner

# The mask has next to no noise, so fine bins and long steps suit it, and nothing is held out.
_BOUNDARY = Boosting(40, learning_rate=0.4, max_bins=256, min_samples_leaf=10, early_stopping=False)


def fit_overlap_model(study: Study) -> Model | None:
    """A classifier of ``study.in_overlap``, or None where all are in it.

    It learns the mask and not the arm, so it can be saved wherever the propensities came from.
    """
    if study.in_overlap is None or study.design is None:
        return None
    design, weight = study.design.without_frame(), study.trial.weight
    learner: Learner = BoostedLearner(_BOUNDARY, 0) if can_bin(design) else LinearLearner(1.0)
    return learner.fit(design, Logistic(study.in_overlap.astype(np.float64), 1.0 * (weight > 0)))
