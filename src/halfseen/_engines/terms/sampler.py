"""Gibbs sampling of which terms are in the model, with their coefficients integrated out.

It sees only the terms' information matrix and scores, so its cost does not depend on the rows.
A move takes one term out, or none, and puts any term of that margin in, or none.

The state holds the terms that are in, their coefficients' mean and covariance, every term's slopes
on them, and the information and score that every term has left beside them.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import int64, uint64

from halfseen._base.arrays import Array
from halfseen._engines.trees.kernels import compiled, kernel

_MOST_ACTIVE = 120
_NEW, _STAY = -1, -2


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


@compiled
def _choose_place(active: Array, count: int, first: int, stop: int, draw: float) -> int:
    """With even chances, a new place or that of any one of the margin's terms."""
    if draw < 0.5:
        return _NEW if count < len(active) else _STAY
    members = 0
    for place in range(count):
        members += first <= active[place] < stop
    wanted = int((2 * draw - 1) * members)
    for place in range(count):
        wanted -= first <= active[place] < stop
        if wanted < 0:
            return place
    return _STAY


@compiled
def _weigh(
    state: Any, prior: Any, place: int, first: int, stop: int, chance: Array, exponent: Array
) -> None:
    """Each term's and size's odds against an empty place, as chance * exp(exponent)."""
    _, mean, covariance, slopes, unexplained, score = state
    odds, features, used, sized, precisions, size = prior
    n_uses = n_sized = 0.0
    for each in range(len(used) - 1):
        n_uses += used[each]
    for each in range(len(sized)):
        n_sized += sized[each]
    for term in range(first, stop):
        spare, pull = unexplained[term], score[term]
        if place >= 0:  # as if its term had been dropped
            spare += slopes[place, term] ** 2 / covariance[place, place]
            pull += slopes[place, term] * mean[place] / covariance[place, place]
        base = odds[term] * used[features[term, 0]] / (n_uses * n_sized) * (size[term] < 0)
        if features[term, 1] < len(used) - 1:
            base *= used[features[term, 1]] / (n_uses + 1)
        for each in range(len(sized)):
            variance = 1 / (max(spare, 0.0) + precisions[each])
            choice = (term - first) * len(sized) + each
            chance[choice] = base * sized[each] * math.sqrt(precisions[each] * variance)
            exponent[choice] = 0.5 * pull * pull * variance * (base > 0)


@compiled
def _draw(chance: Array, exponent: Array, n_choices: int, draw: float) -> int:
    """One of the choices, or -1 for none."""
    top = 0.0
    for choice in range(n_choices):
        top = max(top, exponent[choice])
    total = math.exp(-top)
    for choice in range(n_choices):
        chance[choice] *= math.exp(exponent[choice] - top) if exponent[choice] > top - 30 else 0.0
        total += chance[choice]
    point = draw * total
    for choice in range(n_choices):
        point -= chance[choice]
        if point < 0:
            return choice
    return -1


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
    n_terms, room = len(scores), min(len(scores), _MOST_ACTIVE)
    own = np.zeros(room, np.int64), np.zeros(room), np.zeros((room, room))
    state = *own, np.zeros((room, n_terms)), information.diagonal().copy(), scores.copy()
    prior = odds, features, feature_prior.copy(), size_prior.copy(), precisions, size
    choices, result = np.empty((2, n_terms * precisions.shape[1])), np.zeros((2, n_terms))
    _run(state, prior, information, starts, margins, draws, *choices, result)
    return result


@kernel(
    "void(Tuple((i8[::1], f8[::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[::1])), "
    "Tuple((f8[::1], i8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], i8[::1])), "
    "f8[:, ::1], i8[::1], i8[::1], f8[:, ::1], f8[::1], f8[::1], f8[:, ::1])"
)
def _run(
    state: Any,
    priors: Any,
    information: Array,
    starts: Array,
    margins: Array,
    draws: Array,
    chance: Array,
    exponent: Array,
    result: Array,
) -> None:
    """The chain. It is given its arrays, since making them here would be slow to compile."""
    odds, features, uses, sizes, precisions, size = priors
    active, mean, n_sizes, count = state[0], state[1], precisions.shape[1], int64(0)
    for margin in range(len(precisions)):
        for term in range(starts[margin], starts[margin + 1]):
            if size[term] >= 0:
                _add(state, information, count, term, precisions[margin, size[term]])
                _tally(uses[margin], sizes[margin], features[term], size[term], 1.0)
                count += 1
    n_warm = len(margins) // 5
    for move in range(len(margins)):
        margin, old, old_size = margins[move], -1, -1
        first, stop, used, sized = starts[margin], starts[margin + 1], uses[margin], sizes[margin]
        place = _choose_place(active, count, first, stop, draws[move, 0])
        if place >= 0:
            old = active[place]
            old_size, size[old] = size[old], -1
            _tally(used, sized, features[old], old_size, -1.0)
        choice = -1
        if place != _STAY:
            prior = (odds, features, used, sized, precisions[margin], size)
            _weigh(state, prior, place, first, stop, chance, exponent)
            choice = _draw(chance, exponent, (stop - first) * n_sizes, draws[move, 1])
        new, new_size = (first + choice // n_sizes, choice % n_sizes) if choice >= 0 else (-1, -1)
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
