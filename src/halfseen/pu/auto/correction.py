"""What checked rows show that the assumptions about labelling do not."""

from __future__ import annotations

from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import N_FOLDS, random_folds
from halfseen._engines.objectives import (
    Logistic,
    Offset,
    loss_at,
)
from halfseen._engines.terms.basis import Basis
from halfseen._engines.terms.fitting import Hold, fit_terms
from halfseen._engines.terms.model import TermSum
from halfseen._engines.terms.pool import TermPrior
from halfseen.errors import warn
from halfseen.pu.auto.anchors import Anchors
from halfseen.pu.auto.candidates import (
    Candidates,
)
from halfseen.pu.auto.model import Splits, hidden_logits

# Fewer checks cannot support a term. Past that logit one surprise would outweigh all the others.
_FEWEST_TO_CORRECT, _FARTHEST_OFFSET = 50, 12.0
# A correction should need few terms, but may have to reverse a verdict.
_CORRECTION_PRIOR = TermPrior(persistence=0.7, largest=4.0, room=60)
# Rows from the top of a list cannot move the level of all the others far.
_CORRECTION_LEVEL = Hold(0, 0.0, 4.0)
# In held-out log-likelihood: what a correction must gain to be kept, and to be worth a warning.
_SLIGHT_GAIN, _CLEAR_GAIN = 2.0, 10.0


def fit_correction(
    maker: Candidates, splits: Splits, table: Array, anchors: Anchors
) -> tuple[TermSum | None, Any]:
    """Terms for what the checked rows show beyond the assumptions, and their held-out values."""
    rows, random = maker.rows, maker.random
    if rows.audit is None or not maker.is_flexible:
        return None, None
    checked = np.flatnonzero(~np.isnan(rows.audit) & (rows.weight > 0))
    groups = None if rows.groups is None else rows.groups[checked]
    if len(checked if groups is None else np.unique(groups)) < _FEWEST_TO_CORRECT:
        return None, None
    truth = Logistic(rows.audit[checked], rows.weight[checked] / rows.weight[checked].mean())
    offset = hidden_logits(*splits.mean(table[checked])).clip(-_FARTHEST_OFFSET, _FARTHEST_OFFSET)
    objective = Offset(truth.target, truth.weight, truth, [offset])
    folds = random_folds(truth.target, groups, N_FOLDS, random)
    basis = Basis.of(maker.design.take(checked), truth, folds, groups, random)
    fit = fit_terms(basis, objective, [_CORRECTION_PRIOR], random, hold=_CORRECTION_LEVEL)
    held_out = fit.held_out()
    gain = (loss_at(objective, 0 * held_out) - loss_at(objective, held_out)) / truth.weight_noise()
    if gain < _SLIGHT_GAIN:
        return None, None
    if gain > _CLEAR_GAIN and not anchors.is_increasing:
        warn(
            "The audit finds positives where the model did not expect them, or too few where it "
            "did, so labelling may depend on more than the features named. The probabilities are "
            "corrected by what the checked rows show."
        )
    change = fit.models[0].margins(maker.design)
    change[checked] = held_out[0]
    return fit.models[0], change
