"""Both outcome regressions of a two-arm trial, out of fold, for the price of one fit."""

from __future__ import annotations

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.joint import JOINT_PRIORS, JointOutcome
from halfseen._causal.outcomes import learned_outcomes
from halfseen._causal.trial import Trial, in_own_arm
from halfseen._data.design import Design
from halfseen._engines.objectives import Logistic, Squared
from halfseen._engines.terms.basis import Basis
from halfseen._engines.terms.fitting import fit_terms
from halfseen.learners import LinearLearner

# The engine adds rounds of its own while they clearly gain.
_ROUNDS = 5


def pair_outcomes(design: Design, pair: Trial, folds: Array, random: np.random.Generator) -> Array:
    """(n, 2). The folds share a pool of terms; each fold's coefficients come from the others."""
    weight, share = pair.weight / pair.weight.mean(), pair.sizes[1] / pair.sizes.sum()
    kind = Logistic if pair.is_binary else Squared
    lines, target, unit = np.zeros(2), pair.outcome, 1.0
    if not pair.is_binary:
        # Bins cannot follow a line far into a long tail, as from last year's spend to this.
        lines = learned_outcomes(design, pair, LinearLearner(), folds)
        target, weight = pair.outcome - in_own_arm(lines, pair.arm), design.screened(target, weight)
        unit = float(np.abs(target).mean()) or 1.0
    objective = JointOutcome(target / unit, weight, pair.arm - share, kind)
    basis = Basis.of(design, objective, folds, pair.groups, random)
    baseline, effect = fit_terms(basis, objective, JOINT_PRIORS, random, _ROUNDS).held_out()
    margins = np.column_stack([baseline - share * effect, baseline + (1 - share) * effect])
    return (lines + unit * kind.link.mean(margins)).clip(pair.outcome.min(), pair.outcome.max())
