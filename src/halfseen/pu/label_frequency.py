"""Estimates of the share of positives that are labelled, where that is the same for all.

"likelihood" follows the chance of a label to where it levels off. The others take the rows where
labels are densest to be wholly positive, so where classes overlap they find too many positives.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._base.folds import N_FOLDS, cross_fit, generator, random_folds, shared_draws
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._engines.objectives import Logistic
from halfseen._engines.trees.binning import learn_bins
from halfseen._engines.trees.growing import Grower, Shape
from halfseen.inference import Estimate, critical_value, effective_size, from_std_error
from halfseen.learners import Learner
from halfseen.pu.auto.anchors import Anchors
from halfseen.pu.auto.fitting import fit_auto, sample_rows
from halfseen.pu.auto.prior import prior_of
from halfseen.pu.kernel_prior import kernel_frequency
from halfseen.pu.likelihood import LEVEL

METHODS = ("auto", "likelihood", "best-bin", "tice", "kernel", "elkan-noto")
# Garg and others' slack and chance of failure.
_BEST_BIN_SLACK, _BEST_BIN_RISK = 1.01, 0.1
# This quantile of the labelled rows counts as sure. The very highest would be one row's noise.
_TOP = 0.99
# Bekker and Davis's chance of failure is at least the first, and falls with the rows by the second.
_TICE_RISK, _TICE_RISK_PER_ROW = 0.025, 0.004
# Trees deep enough to isolate a pure node, from cuts coarse enough to leave rows in it.
_TICE_SHAPE = Shape(10, 10, 1.0, 32)


def label_frequency(
    method: str, design: Design, rows: Labelled, scores: Any, random_state: Any
) -> Estimate:
    """The estimate, with its sampling error. ``scores()`` gives held-out chances of a label."""
    if method == "likelihood":
        return _by_likelihood(design.without_frame(), rows, generator(random_state))
    if method == "tice":
        return _tice(design, rows, generator(random_state))
    if method == "kernel":
        return kernel_frequency(design, rows, generator(random_state))
    if method == "best-bin":
        return _best_bin(scores(), rows)
    is_labelled = np.flatnonzero(rows.labelled)
    return rows.take(is_labelled).mean(scores()[is_labelled], LEVEL)


def held_out_chances(learner: Learner, design: Design, rows: Labelled, random_state: Any) -> Array:
    """Each row's chance of a label, from a model that did not see it."""

    def fit_predict(training: Array, held_out: Array) -> Array:
        seen = rows.take(training)
        model = learner.fit(
            design.take(training), Logistic(seen.labelled, seen.weight), seen.groups
        )
        return model.predict(design.take(held_out))

    return cross_fit(random_folds(rows.labelled, rows.groups, N_FOLDS, random_state), fit_predict)


def _by_likelihood(design: Design, rows: Labelled, random: np.random.Generator) -> Estimate:
    """The frequency and its range that AutoPU's prior implies, with a constant propensity."""
    sample, rows = sample_rows(rows, random)  # the other rows would serve only to predict
    fitted = fit_auto(sample.of(design), [], rows, anchors := Anchors(is_form_trusted=True), random)
    prior, rate = prior_of(fitted, rows, anchors)[1], float((rows.weight * rows.labelled).mean())
    # AutoPU only leans towards a sure top. This method assumes one, as the others do.
    weight = fitted.rows.weight * fitted.rows.labelled
    top = np.quantile(fitted.sampled_chances[0], _TOP, weights=weight, method="inverted_cdf")
    share = min(prior.estimate / float(top), 1.0)
    value, low, high = (rate / max(end, rate) for end in (share, max(share, prior.high), prior.low))
    error = (high - low) / (2 * critical_value(LEVEL))
    return replace(prior, estimate=value, std_error=error, low=low, high=high)


def _best_bin(scores: Array, rows: Labelled) -> Estimate:
    """The labelled share above the threshold whose bound on the unlabelled is lowest (2021)."""
    thresholds, rank = np.unique(-scores, return_inverse=True)
    sides = [rows.weight * side for side in (rows.labelled, 1 - rows.labelled)]
    labelled, unlabelled = (np.bincount(rank, side).cumsum() / side.sum() for side in sides)
    slack = sum(np.sqrt(np.log(4 / _BEST_BIN_RISK) / (2 * effective_size(side))) for side in sides)
    bound = (unlabelled + _BEST_BIN_SLACK * slack) / np.maximum(labelled, TINY)
    top = np.flatnonzero(-scores <= thresholds[bound.argmin()])
    return rows.take(top).mean(rows.labelled[top], LEVEL)


def _tice(design: Design, rows: Labelled, random: np.random.Generator) -> Estimate:
    """Bekker and Davis (2018): each fold grows a tree, in whose nodes the others count labels.

    Their lower bound picks the node, and the estimate is that node's labelled share.
    """
    weight = rows.weight / rows.weight.mean()
    draws = shared_draws(weight, rows.groups, random)
    grower = Grower(
        *learn_bins(design, _TICE_SHAPE.max_bins, lambda: (rows.labelled, weight, draws)),
        _TICE_SHAPE,
        "gradient",
    )
    excess = rows.labelled - np.average(rows.labelled, weights=weight)
    terms = np.column_stack([weight * excess, weight, weight > 0, 0 * weight]).astype(np.float32)
    folds, found = random_folds(rows.labelled, rows.groups, N_FOLDS, random), []
    for fold in range(N_FOLDS):
        tree = grower.grow(terms, (folds == fold).view(np.uint8), float(excess.var()), 0)
        judged = weight * (folds != fold)
        per_row = (judged * rows.labelled, judged, judged**2)
        sums = np.column_stack([np.bincount(grower.node, each, len(tree.left)) for each in per_row])
        for node in np.flatnonzero(tree.left != np.arange(len(tree.left)))[::-1]:
            sums[node] = sums[tree.left[node]] + sums[tree.left[node] + 1]
        labelled, total, squares = sums[sums[:, 1] > 0].T
        share, size = labelled / total, total**2 / squares
        risk, guess = max(_TICE_RISK, 1 / (1 + _TICE_RISK_PER_ROW * size[0])), 0.5
        for _ in range(2):
            best = np.argmax(share - np.sqrt(guess * (1 - guess) * (1 - risk) / (risk * size)))
            guess = float(share[best].clip(0.02, 0.98))
        found.append((share[best], guess * (1 - guess) / size[best], size[best]))
    share, variance, size = np.array(found).T
    return from_std_error(share.mean(), np.sqrt(variance.mean() + share.var()), LEVEL, size.mean())
