"""Out-of-fold uplift scores, in the form that the metrics can judge without bias."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from operator import call
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from halfseen._base import folds as folding
from halfseen._base.arrays import TINY, Array
from halfseen._base.checks import require_count
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._base.ranks import ranks_within
from halfseen._causal.partly_seen import PartlySeen
from halfseen._causal.study import Study, read_study
from halfseen._data.tables.labels import read_arms
from halfseen._data.tables.vectors import read_groups, require_same_index
from halfseen._parallel.blocks import is_large
from halfseen._parallel.forks import Job, may_fork, run_forked, run_here
from halfseen._parallel.partitions import run_all, thread_count, use_threads
from halfseen.errors import InputError
from halfseen.metrics.scores import CrossFitted
from halfseen.typing import EstimatorLike, Propensity, Splitter, TableLike, VectorLike
from halfseen.uplift.base import UpliftEstimator

# More splits would hardly steady a conclusion further.
_MOST_REPEATS = 10
# Whole fits share the cores best, but each takes some 40 bytes a cell.
_MOST_CELLS_AT_ONCE = 40_000_000
# These rows are scored by every fold's model, to measure how far the models disagree.
_PROBE_ROWS = 2000


@documented(TRIAL)
def cross_fit(
    model: EstimatorLike,
    X: TableLike,
    y: VectorLike,
    treatment: VectorLike,
    *,
    n_folds: int = 5,
    n_repeats: int | str = "auto",
    cv: int | Splitter | Iterable[tuple[VectorLike, VectorLike]] | None = None,
    sample_weight: VectorLike | None = None,
    groups: VectorLike | None = None,
    propensity: Propensity | None = None,
    strata: TableLike | None = None,
    missing_outcome: str | None = None,
) -> CrossFitted:
    """Cross-fit a model: score every row with copies of it that did not see that row, or its group.

    Pass the result as the score to any uplift metric or policy; in a data frame, or as ``.mean``,
    it is the scores themselves. By default a small trial is split up to ten times, so that no
    conclusion hangs on one lucky split. The splits follow the model's ``random_state``.

    Parameters
    ----------
    model
        An uplift estimator, or a pipeline that ends in one.
    n_repeats
        How many times to split the rows; "auto" is more for a small trial.
    cv
        A number of folds, a scikit-learn splitter, or a list of (training, held-out) rows. In place
        of ``n_folds`` and ``n_repeats``. A splitter is given the arms as its ``y``. Its splits must
        hold each row out once, or once in each repeat, and train on all the others.

    Returns
    -------
    CrossFitted
        The out-of-fold predictions of the CATE, with their folds.

    Examples
    --------
    >>> from halfseen import datasets, metrics, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> scores = uplift.cross_fit(uplift.TwoModel(), trial.X, trial.y, trial.treatment, n_repeats=1)
    >>> metrics.qini(trial.y, scores, trial.treatment).is_positive
    True
    """
    from sklearn.pipeline import Pipeline  # slow to import, and the command has no use for it

    last = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(last, UpliftEstimator):
        raise InputError(
            f"{type(last).__name__} is not a halfseen uplift estimator.",
            "Cross-fit it yourself, and wrap its scores in metrics.CrossFitted(score, folds).",
        )
    if isinstance(cv, Integral):
        n_folds, cv = int(cv), None
    per_row: dict[str, Any] = {"sample_weight": sample_weight, "groups": groups}
    per_row |= {"propensity": propensity, "strata": strata, "missing_outcome": missing_outcome}
    with use_threads(last.n_jobs):
        if last is not model and len(model) > 1:  # type: ignore[arg-type]
            found = _cross_fit_pipeline(model, X, y, treatment, per_row, (n_folds, n_repeats, cv))
        else:
            study = last._read_study(X, y, treatment, **per_row)
            found = cross_fit_study(last, study, n_folds, n_repeats, cv)
    chances = propensity.values() if isinstance(propensity, Mapping) else [propensity]
    is_even = strata is None and all(isinstance(each, Real | None) for each in chances)
    return replace(found, is_confounded=not is_even)


def cross_fit_study(
    model: UpliftEstimator,
    study: Study,
    n_folds: int = 5,
    n_repeats: Any = "auto",
    cv: Any = None,
    also: Job = lambda: None,
) -> CrossFitted:
    """``also`` is other work to run beside the folds, such as the fit of all rows."""
    trial, (_, design) = study.trial, study.features
    dealt = _dealt(model, trial.arm, trial.fold_strata(), trial.groups, n_folds, n_repeats, cv)
    probe = design.take(_probe_rows(len(trial)))

    def fit_predict(is_held_out: Array) -> tuple[Array, Array]:
        fitted = clone(model)._fit_study(study.take(np.flatnonzero(~is_held_out)), False)
        return fitted._outputs(design.take(np.flatnonzero(is_held_out))), fitted._predict(probe)

    def run(jobs: list[Job]) -> list[Any]:
        cells = len(design) * design.cells_per_row * min(thread_count(), len(jobs) + 1)
        if is_large(len(design)) or cells > _MOST_CELLS_AT_ONCE or model._foreign_learners():
            return run_here([also, *jobs])[1:]
        return (run_forked if may_fork() else partial(run_all, call))([also, *jobs])[1:]

    return _gathered(fit_predict, dealt, run)


def _cross_fit_pipeline(
    pipeline: Any, X: Any, y: Any, treatment: Any, per_row: dict[str, Any], splitting: Any
) -> CrossFitted:
    """The earlier steps are fitted in each fold too, since they may learn from the outcome."""
    require_same_index(X=X, y=y, treatment=treatment, **per_row)
    arms = read_arms(treatment, pipeline[-1].control).codes
    groups = read_groups(per_row["groups"], len(arms))
    if per_row["strata"] is not None:  # a small stratum stays whole
        design: Any = {name: per_row[name] for name in ("sample_weight", "groups", "strata")}
        groups = read_study(np.zeros(len(arms)), arms, design | {"control": 0}, False).trial.groups
    dealt = _dealt(pipeline[-1], arms, arms, groups, *splitting)

    def fit_predict(is_held_out: Array) -> tuple[Array, Array]:
        fitted, rows = clone(pipeline), np.flatnonzero(~is_held_out)
        seen = fitted[:-1].fit_transform(_rows_of(X, rows), _rows_of(y, rows))
        extras = {name: _rows_of(each, rows) for name, each in per_row.items()}
        fitted[-1].fit(seen, _rows_of(y, rows), _rows_of(treatment, rows), **extras)
        fitted[-1]._warns_of_drift = False  # another fold is no new population
        unseen, probe = (
            fitted.predict(_rows_of(X, some)).reshape(len(some), -1)
            for some in (np.flatnonzero(is_held_out), _probe_rows(len(arms)))
        )
        return unseen, probe

    return _gathered(fit_predict, dealt, run_here)


def _rows_of(values: Any, rows: Array) -> Any:
    if isinstance(values, Mapping):
        return {name: _rows_of(each, rows) for name, each in values.items()}
    if isinstance(values, PartlySeen):
        return values[rows]  # type: ignore[index]
    is_per_row = hasattr(values, "shape") or isinstance(values, list | tuple)
    return _safe_indexing(values, rows) if is_per_row and not np.isscalar(values) else values


def _probe_rows(n_rows: int) -> Array:
    return np.linspace(0, n_rows - 1, min(_PROBE_ROWS, n_rows)).astype(int)


def _dealt(
    model: UpliftEstimator,
    arms: Array,
    strata: Array,
    groups: Array | None,
    n_folds: int,
    n_repeats: Any,
    cv: Any,
) -> list[Array]:
    """For each repeat, the rows' folds."""
    if cv is not None:
        splits = cv.split(arms[:, None], arms, groups) if hasattr(cv, "split") else cv
        return folding.folds_of_splits(splits, len(arms), groups)
    require_count("n_folds", n_folds, 2)
    if len(arms) < 2 * n_folds:
        cause = f"{len(arms)} rows are too few to score out of sample in {n_folds} folds."
        raise InputError(cause, f"At least {2 * n_folds} are needed.")
    require_count("n_repeats", n_repeats, 1, "auto")
    if n_repeats == "auto":
        most = 1 if is_large(len(arms)) else _MOST_REPEATS
        n_repeats = min(most, -(-model._rows_for_one_split // len(arms)))
    random = folding.generator(model.random_state)
    return [folding.random_folds(strata, groups, n_folds, random) for _ in range(n_repeats)]


def _gathered(
    fit_predict: Callable[[Array], tuple[Array, Array]],
    dealt: list[Array],
    run: Callable[[list[Job]], list[Any]],
) -> CrossFitted:
    """``fit_predict`` gives the scores of the rows that are held out, and of the probe's."""
    n_folds = int(dealt[0].max()) + 1
    parts = [folds == fold for folds in dealt for fold in range(n_folds)]
    found = run([partial(fit_predict, part) for part in parts])
    probed = [each for _, each in found]
    scores = [folding.blank_rows(folds, probed[0].shape[1:]) for folds in dealt]
    for place, (is_held_out, (predicted, _)) in enumerate(zip(parts, found, strict=True)):
        scores[place // n_folds][is_held_out] = predicted
    shaped = [each[:, 0] if probed[0].shape[1] == 1 else each for each in scores]
    first, *repeats = zip(shaped, dealt, strict=True)
    return CrossFitted(*first, tuple(repeats), _instability(probed, n_folds))


def _instability(predictions: list[Array], n_folds: int) -> Array:
    """For each arm, the jackknife variance of a row's rank over the variance between rows."""
    together = np.zeros(len(predictions[0]), int)
    ranks = np.array([[ranks_within(arm, together) for arm in each.T] for each in predictions])
    noise = n_folds * ranks.var(axis=0).mean(axis=1)
    return (noise / np.maximum(ranks.var(axis=2).mean(axis=0), TINY)).clip(max=1)
