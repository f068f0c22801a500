"""Splitting rows into folds, and predictions made without a row's own fold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.errors import InputError
from halfseen.progress import with_progress

N_FOLDS = 5


def assign_folds(strata: Array, groups: Array | None, n_folds: int, order: Array) -> Array:
    """A fold for each row: strata spread evenly, each group whole.

    ``order`` holds a key for each row. Within a stratum, rows are dealt out in that order.
    """
    if groups is None:
        folds = np.empty(len(strata), np.int16)
        by_key = np.argsort(order)
        dealt = by_key[np.argsort(strata[by_key], kind="stable")]
        folds[dealt] = np.arange(len(strata)) % n_folds
        return folds
    _, first, member, size = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    if len(size) < n_folds:
        raise InputError(
            f"Holding rows out needs at least {n_folds} groups, and there are {len(size)}.",
            "Give finer groups, or use a column with so few values as a feature.",
        )
    return assign_folds(np.bincount(member, strata) / size, None, n_folds, order[first])[member]


def random_folds(strata: Array, groups: Array | None, n_folds: int, random_state: Any) -> Array:
    """Folds dealt at random; see :func:`assign_folds`."""
    return assign_folds(strata, groups, n_folds, generator(random_state).random(len(strata)))


def shared_draws(n_rows: int, groups: Array | None, random: np.random.Generator) -> Array:
    """A uniform number for each row, the same within a group."""
    if groups is None:
        return random.random(n_rows, np.float32)
    # Evenly spaced, so that even a few groups split in the shares asked for.
    is_present = np.bincount(groups) > 0
    draws = (random.permutation(is_present.sum()) + 0.5) / is_present.sum()
    return draws[is_present.cumsum()[groups] - 1]


def spread_rows(n_rows: int, count: int) -> Array:
    """One row from each of ``count`` equal stretches: an even sample that no period can fool."""
    edges = np.arange(count + 1) * n_rows // count
    return edges[:-1] + (np.random.default_rng(0).random(count) * np.diff(edges)).astype(int)


def cross_fit(folds: Array, fit_predict: Callable[[Array, Array], Array]) -> Array:
    """Gather ``fit_predict(training rows, held-out rows)`` over the folds, in row order."""
    held_out = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    parts = [
        fit_predict(np.flatnonzero(folds != folds[rows[0]]), rows)
        for rows in with_progress(held_out, "Cross-fitting")
    ]
    stacked = np.concatenate(parts)
    result = np.empty_like(stacked)
    result[np.concatenate(held_out)] = stacked
    return result


def less_fold_means(values: Array, weight: Array, folds: Array) -> Array:
    """The values, each less the weighted mean of its fold."""
    totals = np.bincount(folds, weight).clip(1e-300)
    return values - (np.bincount(folds, weight * values) / totals)[folds]


def generator(random_state: Any) -> np.random.Generator:
    """A generator from None, a seed, a ``RandomState`` or a generator."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        way_out = "Give a whole number from 0 up, a generator, or None."
        raise InputError(f"random_state is {random_state!r}.", way_out) from None
