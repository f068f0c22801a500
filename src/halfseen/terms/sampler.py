"""Gibbs sampling of which terms are in the model, with their coefficients integrated out.

It sees only the terms' information matrix and scores, so its cost does not depend on the rows.
A move takes one term out, or none, and puts any term of that margin in, or none.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from halfseen.arrays import Array
from halfseen.trees.kernels import compiled, kernel

MOST_ACTIVE = 120


@compiled
def _add(state: Any, information: Array, count: int, term: int, precision: float) -> None:
    """Sweep a term into the first ``count``."""
    active, mean, covariance, slopes, unexplained, score = state
    row, size = slopes[count], uint64(len(score))
    for other in range(size):
        row[other] = information[term, other]
    for place in range(count):
        factor, source = information[term, active[place]], slopes[place]
        for other in range(size):
            row[other] -= factor * source[other]
    variance = 1 / (max(row[term], 0.0) + precision)
    value = score[term] * variance
    for other in range(size):
        score[other] -= row[other] * value
        unexplained[other] -= row[other] * row[other] * variance
        row[other] *= variance
    for place in range(count):
        covariance[count, place] = covariance[place, count] = -slopes[place, term] * variance
    covariance[count, count], mean[count], active[count] = variance, value, term
    _couple(state, count + 1, count, 1.0)


@compiled
def _drop(state: Any, count: int, place: int) -> None:
    """Undo :func:`_add` for the term in this place, and fill the place with the last."""
    active, mean, covariance, slopes, unexplained, score = state
    _couple(state, count, place, -1.0)
    row, last = slopes[place], count - 1
    for other in range(uint64(len(score))):
        score[other] += row[other] * mean[place] / covariance[place, place]
        unexplained[other] += row[other] * row[other] / covariance[place, place]
        row[other] = slopes[last, other]
    for other in range(count):
        covariance[place, other] = covariance[last, other]
    for other in range(count):
        covariance[other, place] = covariance[other, last]
    active[place], mean[place] = active[last], mean[last]


@compiled
def _couple(state: Any, count: int, place: int, sign: float) -> None:
    """Add to the other terms, or take from them, what they owe to the one in this place."""
    _, mean, covariance, slopes, _, score = state
    source = slopes[place]
    for each in range(count):
        if each != place:
            factor, row = sign * covariance[each, place] / covariance[place, place], slopes[each]
            mean[each] += factor * mean[place]
            for other in range(uint64(len(score))):
                row[other] += factor * source[other]
            for other in range(count):
                if other != place:
                    covariance[each, other] += factor * covariance[place, other]


@compiled
def _tally(uses: Array, sizes: Array, features: Array, size: int, change: float) -> None:
    """The last feature stands for no second factor."""
    uses[features[0]] += change
    uses[features[1]] += change
    sizes[size] += change


@kernel(
    "f8[:, ::1](f8[:, ::1], f8[::1], i8[::1], i8[:, ::1], f8[::1], f8[:, ::1], f8[:, ::1], "
    "f8[:, ::1], i8[::1], i8[::1], f8[:, ::1])",
    allocates=True,
)
def sample(
    information: Array,
    scores: Array,
    starts: Array,
    features: Array,
    odds: Array,
    feature_prior: Array,
    size_prior: Array,
    precisions: Array,
    size: Array,
    margins: Array,
    draws: Array,
) -> Array:
    """Each term's mean coefficient and its chance of being in the model, (2, terms).

    Parameters
    ----------
    starts : where each margin's terms begin
    odds : each term's prior odds, but for its features and size
    feature_prior, size_prior : (margins, choices) counts with which Polya urns start, so that
        a feature or a size of coefficient that is in use becomes likelier
    precisions : (margins, sizes), the prior precision of a coefficient of each size
    size : each term's size, or -1 where it is out; the chain starts and leaves its state here
    margins, draws : for each move, its margin and two uniform numbers
    """
    n_terms, n_sizes = len(scores), precisions.shape[1]
    room = min(n_terms, MOST_ACTIVE)
    active, mean = np.zeros(room, np.int64), np.zeros(room)
    covariance, slopes = np.zeros((room, room)), np.zeros((room, n_terms))
    unexplained, score, result = np.empty(n_terms), scores.copy(), np.zeros((2, n_terms))
    state = (active, mean, covariance, slopes, unexplained, score)
    uses, sizes, count = feature_prior.copy(), size_prior.copy(), 0
    chance, exponent = np.empty(n_terms * n_sizes), np.empty(n_terms * n_sizes)
    for term in range(n_terms):
        unexplained[term] = information[term, term]
    for margin in range(len(precisions)):
        for term in range(starts[margin], starts[margin + 1]):
            if size[term] >= 0:
                _add(state, information, count, term, precisions[margin, size[term]])
                _tally(uses[margin], sizes[margin], features[term], size[term], 1.0)
                count += 1
    n_warm = len(margins) // 5
    for move in range(len(margins)):
        margin, members, place, old, old_size = margins[move], 0, -1, -1, -1
        first, stop, used, sized = starts[margin], starts[margin + 1], uses[margin], sizes[margin]
        for each in range(count):
            members += first <= active[each] < stop
        wanted = int((2 * draws[move, 0] - 1) * members) if draws[move, 0] >= 0.5 else -1
        is_possible = members > 0 if wanted >= 0 else count < room
        for each in range(count):
            if first <= active[each] < stop:
                place = each if wanted == 0 else place
                wanted -= 1
        if place >= 0:
            old = active[place]
            old_size, size[old] = size[old], -1
            _tally(used, sized, features[old], old_size, -1.0)
        n_uses = n_sized = top = 0.0
        for each in range(len(used) - 1):
            n_uses += used[each]
        for each in range(n_sizes):
            n_sized += sized[each]
        n_choices = (stop - first) * n_sizes * is_possible
        for term in range(first, stop if is_possible else first):
            spare, pull = unexplained[term], score[term]
            if place >= 0:
                spare += slopes[place, term] ** 2 / covariance[place, place]
                pull += slopes[place, term] * mean[place] / covariance[place, place]
            prior = odds[term] * used[features[term, 0]] / (n_uses * n_sized) * (size[term] < 0)
            if features[term, 1] < len(used) - 1:
                prior *= used[features[term, 1]] / (n_uses + 1)
            for each in range(n_sizes):
                variance = 1 / (max(spare, 0.0) + precisions[margin, each])
                choice = (term - first) * n_sizes + each
                chance[choice] = prior * sized[each] * np.sqrt(precisions[margin, each] * variance)
                exponent[choice] = 0.5 * pull * pull * variance * (prior > 0)
                top = max(top, exponent[choice])
        total = np.exp(-top)
        for choice in range(n_choices):
            is_live = exponent[choice] > top - 30
            chance[choice] *= np.exp(exponent[choice] - top) if is_live else 0.0
            total += chance[choice]
        point, new, new_size = draws[move, 1] * total, -1, -1
        for choice in range(n_choices):
            point -= chance[choice]
            if point < 0:
                new, new_size = first + choice // n_sizes, choice % n_sizes
                break
        if new != old or new_size != old_size:
            if old >= 0:
                _drop(state, count, place)
                count -= 1
            if new >= 0:
                _add(state, information, count, new, precisions[margin, new_size])
                count += 1
        if new >= 0:
            size[new] = new_size
            _tally(used, sized, features[new], new_size, 1.0)
        for each in range(count if move >= n_warm else 0):
            result[0, active[each]] += mean[each] / (len(margins) - n_warm)
            result[1, active[each]] += 1 / (len(margins) - n_warm)
    return result
