"""Out-of-fold uplift scores, in the form that the metrics can judge without bias."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from halfseen import folds as folding
from halfseen.arrays import Array
from halfseen.blocks import is_large
from halfseen.errors import InputError
from halfseen.metrics.scores import CrossFitted, ranks_within
from halfseen.partitions import run_all, use_threads
from halfseen.settings import require_count
from halfseen.trial.study import Study
from halfseen.uplift.base import UpliftEstimator

_MOST_REPEATS = 10
_CELLS_FOR_FITS_AT_ONCE = 5_000_000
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
    model: UpliftEstimator,
    study: Study,
    n_folds: int = 5,
    n_repeats: Any = "auto",
    also: Sequence[Callable[[], Any]] = (),
) -> CrossFitted:
    """``also`` holds other work to run beside the folds, such as the fit of all rows."""
    trial, design = study.trial, study.design
    assert design is not None
    require_count("n_folds", n_folds, 2)
    if len(trial) < 2 * n_folds:
        cause = f"{len(trial)} rows are too few to score out of sample in {n_folds} folds."
        raise InputError(cause, f"At least {2 * n_folds} are needed.")
    require_count("n_repeats", n_repeats, 1, "auto")
    if n_repeats == "auto":
        most = 1 if is_large(len(trial)) else _MOST_REPEATS
        n_repeats = min(most, -(-model._rows_for_one_split // len(trial)))
    probe = design.take(np.linspace(0, len(trial) - 1, min(_PROBE_ROWS, len(trial))).astype(int))
    random = folding.generator(model.random_state)
    dealt = [
        folding.random_folds(trial.strata(), trial.groups, n_folds, random)
        for _ in range(n_repeats)
    ]

    def fit_predict(is_held_out: Array) -> tuple[Array, Array]:
        fitted = clone(model)._fit_study(study.take(np.flatnonzero(~is_held_out)))
        unseen = design.take(np.flatnonzero(is_held_out))
        return fitted._outputs(unseen), fitted._predict(probe)

    parts = [folds == fold for folds in dealt for fold in range(n_folds)]
    # Whole fits share the threads best, but each needs its own memory.
    is_light = (
        not is_large(len(design)) and len(design) * design.cells_per_row <= _CELLS_FOR_FITS_AT_ONCE
    )
    may_overlap = is_light and not model._foreign_learners()
    jobs: list[Any] = [*also, *(partial(fit_predict, part) for part in parts)]
    found = run_all(lambda job: job(), jobs) if may_overlap else [job() for job in jobs]
    del found[: len(also)]
    scores = [folding.blank_rows(trial.arm, (len(trial.arms) - 1,)) for _ in dealt]
    for place, (is_held_out, (predicted, _)) in enumerate(zip(parts, found, strict=True)):
        scores[place // n_folds][is_held_out] = predicted
    splits = list(
        zip([each[:, 0] if len(trial.arms) == 2 else each for each in scores], dealt, strict=True)
    )
    probed = [each for _, each in found]
    return CrossFitted(*splits[0], tuple(splits[1:]), _instability(probed, n_folds))


def _instability(predictions: list[Array], n_folds: int) -> Array:
    """For each arm, the jackknife variance of a row's rank over the variance between rows."""
    together = np.zeros(len(predictions[0]), int)
    ranks = np.array([[ranks_within(arm, together) for arm in each.T] for each in predictions])
    noise = n_folds * ranks.var(axis=0).mean(axis=1)
    return (noise / np.maximum(ranks.var(axis=2).mean(axis=0), 1e-300)).clip(max=1)
