"""Out-of-fold uplift scores, in the form that the metrics can judge without bias."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import clone

from halfseen import folds as folding
from halfseen.arrays import Array
from halfseen.errors import InputError
from halfseen.metrics.scores import CrossFitted, ranks_within
from halfseen.partitions import use_threads
from halfseen.settings import require_count
from halfseen.trial.study import Study
from halfseen.uplift.base import UpliftEstimator

_MOST_REPEATS = 10
_PROBE_ROWS = 2000


def cross_fit(
    model: UpliftEstimator,
    X: Any,
    y: Any,
    treatment: Any,
    *,
    n_folds: int = 5,
    n_repeats: int | str = "auto",
    sample_weight: Any = None,
    groups: Any = None,
    propensity: Any = None,
) -> CrossFitted:
    """Score every row with copies of ``model`` that did not see it, or its group.

    Pass the result as the score to any uplift metric or policy; ``.mean`` holds the scores
    themselves. By default a small trial is split up to ten times, so that no conclusion hangs
    on one lucky split. The splits follow the model's ``random_state``.
    """
    if not isinstance(model, UpliftEstimator):
        raise InputError(
            f"{type(model).__name__} is not a halfseen uplift estimator.",
            "Cross-fit it yourself, and wrap its scores in metrics.CrossFitted(score, folds).",
        )
    with use_threads(model.n_jobs):
        study = model._read_study(X, y, treatment, sample_weight, groups, propensity)
        return cross_fit_study(model, study, n_folds, n_repeats)


def cross_fit_study(
    model: UpliftEstimator, study: Study, n_folds: int = 5, n_repeats: Any = "auto"
) -> CrossFitted:
    trial, design = study.trial, study.design
    assert design is not None
    require_count("n_folds", n_folds, 2)
    if len(trial) < 2 * n_folds:
        cause = f"{len(trial)} rows are too few to score out of sample in {n_folds} folds."
        raise InputError(cause, f"At least {2 * n_folds} are needed.")
    require_count("n_repeats", n_repeats, 1, "auto")
    if n_repeats == "auto":
        n_repeats = min(_MOST_REPEATS, -(-model._rows_for_one_split // len(trial)))
    probe = design.take(np.linspace(0, len(trial) - 1, min(_PROBE_ROWS, len(trial))).astype(int))
    probed: list[Array] = []

    def fit_predict(training: Array, held_out: Array) -> Array:
        fitted = clone(model)._fit_study(study.take(training))
        probed.append(fitted._predict(probe))
        return fitted._possible(fitted._predict(design.take(held_out)))

    random, splits = folding.generator(model.random_state), []
    for _ in range(n_repeats):
        folds = folding.random_folds(trial.strata(), trial.groups, n_folds, random)
        scores = folding.cross_fit(folds, fit_predict)
        splits.append((scores[:, 0] if len(trial.arms) == 2 else scores, folds))
    return CrossFitted(*splits[0], tuple(splits[1:]), _instability(probed, n_folds))


def _instability(predictions: list[Array], n_folds: int) -> Array:
    """For each arm, the jackknife variance of a row's rank over the variance between rows."""
    together = np.zeros(len(predictions[0]), int)
    ranks = np.array([[ranks_within(arm, together) for arm in each.T] for each in predictions])
    noise = n_folds * ranks.var(axis=0).mean(axis=1)
    return (noise / np.maximum(ranks.var(axis=2).mean(axis=0), 1e-300)).clip(max=1)
