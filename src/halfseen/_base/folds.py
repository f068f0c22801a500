"""Splitting rows into folds, and predictions made without a row's own fold."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._base.progress import with_progress
from halfseen._parallel.blocks import Blocked, look_up, record, rowwise
from halfseen.errors import InputError

N_FOLDS = 5
_ROWS_FOR_TWO_FOLDS = 5_000_000
SAMPLE_ROWS = 400_000  # held in memory to stand for rows that lie in blocks


def folds_for_scores(n_rows: int) -> int:
    """With very many rows, half of them teach a model nearly all, at a quarter of the work."""
    return 2 if n_rows > _ROWS_FOR_TWO_FOLDS else N_FOLDS


def assign_folds(strata: Array, groups: Array | None, n_folds: int, order: Array) -> Array:
    """A fold for each row: strata spread evenly, each group whole.

    ``order`` holds a key for each row. Within a stratum, rows are dealt out in that order.
    """
    if groups is None:
        return _dealt(strata, n_folds, order)
    if isinstance(groups, Blocked):  # the sum of a group's keys stands in for its first
        present = np.flatnonzero(size := np.bincount(groups))
        member, size = look_up((size > 0).cumsum() - 1, groups), size[present]
        keys = np.bincount(member, order) % 1
    else:
        _, first, member, size = np.unique(
            groups, return_index=True, return_inverse=True, return_counts=True
        )
        keys = order[first]
    if len(size) < n_folds:
        raise InputError(
            f"Holding rows out needs at least {n_folds} groups, and there are {len(size)}.",
            "Give finer groups, or use a column with so few values as a feature.",
        )
    return look_up(_dealt(np.bincount(member, strata) / size, n_folds, keys), member)


@rowwise
def _dealt(strata: Array, n_folds: int, order: Array) -> Array:
    folds = np.empty(len(strata), np.int16)
    by_key = np.argsort(order)
    folds[by_key[np.argsort(strata[by_key], kind="stable")]] = np.arange(len(strata)) % n_folds
    return folds


def random_folds(strata: Array, groups: Array | None, n_folds: int, random_state: Any) -> Array:
    """Folds dealt at random; see :func:`assign_folds`."""
    order = draw_for_rows(np.random.Generator.random, strata, generator(random_state))
    return assign_folds(strata, groups, n_folds, order)


def folds_of_splits(splits: Any, n_rows: int, groups: Array | None) -> list[Array]:
    """For each repeat among the user's (training, held-out) rows, every row's fold."""
    dealt, fold, is_sound = [np.full(n_rows, -1)], 0, isinstance(splits, Iterable)
    for training, held_out in splits if is_sound else ():
        if dealt[-1].min() >= 0:
            dealt, fold = [*dealt, np.full(n_rows, -1)], 0
        sides = np.zeros((2, n_rows), bool)
        sides[0, training], sides[1, held_out] = True, True
        is_sound &= bool((sides[0] != sides[1]).all() and (dealt[-1][sides[1]] < 0).all())
        if groups is not None and np.isin(groups[sides[1]], groups[sides[0]]).any():
            raise InputError("cv parts the rows of a group.", "Use GroupKFold, or leave cv out.")
        dealt[-1][sides[1]], fold = fold, fold + 1
    if (
        not is_sound
        or dealt[-1].min() < 0
        or {int(each.max()) for each in dealt} != {max(fold - 1, 1)}
    ):
        raise InputError(
            "cv does not hold each row out once and train on all the others.",
            "Use a splitter such as KFold, GroupKFold or RepeatedKFold.",
        )
    return dealt


def draw_for_rows(
    draw: Callable[[np.random.Generator, int], Array], rows: Any, random: np.random.Generator
) -> Array:
    """``draw(generator, count)`` for these rows. Each block has a stream of its own."""
    if not isinstance(rows, Blocked):
        return draw(random, len(rows))
    store, seed = rows.value.store, int(random.integers(2**63))
    seeds = store.by_block([seed, block] for block in range(len(store.lengths)))
    return record(_drawn, [rows, draw, seeds], is_cheap=True)


def _drawn(rows: Array, draw: Any, seed: list[int]) -> Array:
    return draw(np.random.default_rng(seed), len(rows))


def shared_draws(rows: Array, groups: Array | None, random: np.random.Generator) -> Array:
    """A uniform number for each of these rows, the same within a group."""
    if groups is None:
        return draw_for_rows(lambda each, count: each.random(count, np.float32), rows, random)
    # Evenly spaced, so that even a few groups split in the shares asked for.
    is_present = np.bincount(groups) > 0
    draws = (random.permutation(is_present.sum()) + 0.5) / is_present.sum()
    return look_up(draws[is_present.cumsum() - 1], groups)


def spread_rows(n_rows: int, most: int) -> Array:
    """One row from each of up to ``most`` equal stretches: a sample that no period can fool."""
    count = min(n_rows, most)
    edges = np.arange(count + 1) * n_rows // count
    return edges[:-1] + (np.random.default_rng(0).random(count) * np.diff(edges)).astype(int)


def sampled(values: Array) -> Array:
    """The values or, where they lie in blocks, an even sample: for medians and the like."""
    return values[sample_of(values)]


def sample_of(values: Array) -> Any:
    """The rows that :func:`sampled` takes."""
    if not isinstance(values, Blocked):
        return slice(None)
    return spread_rows(len(values), SAMPLE_ROWS)


def cross_fit(folds: Array, fit_predict: Callable[[Array, Array], Array]) -> Array:
    """Gather ``fit_predict(training rows, held-out rows)`` over the folds, in row order."""
    result = None
    for fold in with_progress(np.unique(folds).tolist(), "Cross-fitting"):
        held_out = np.flatnonzero(folds == fold)
        part = fit_predict(np.flatnonzero(folds != fold), held_out)
        result = blank_rows(folds, part.shape[1:], part.dtype) if result is None else result
        result[held_out] = part
    assert result is not None
    return result


@rowwise
def blank_rows(rows: Array, shape: tuple[int, ...], dtype: Any = float) -> Array:
    """Zeros of this shape for each of the rows."""
    return np.zeros((len(rows), *shape), dtype)


def less_fold_means(values: Array, weight: Array, folds: Array) -> Array:
    """The values, each less the weighted mean of its fold."""
    totals = np.bincount(folds, weight).clip(TINY)
    return values - look_up(np.bincount(folds, weight * values) / totals, folds)


def generator(random_state: Any) -> np.random.Generator:
    """A generator from None, a seed, a ``RandomState`` or a generator."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        way_out = "Give a whole number from 0 up, a generator, or None."
        raise InputError(f"random_state is {random_state!r}.", way_out) from None
