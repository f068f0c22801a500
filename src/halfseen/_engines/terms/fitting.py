"""Fitting sums of terms to any objective, in a few rounds of three passes over the rows.

A round takes the objective's quadratic model at the present margins, screens terms for a pool,
adds up the pool's information, and averages over its subsets with the sampler.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._engines.objectives import Objective
from halfseen._engines.terms.basis import Basis
from halfseen._engines.terms.expansion import Expansion
from halfseen._engines.terms.model import TermSum
from halfseen._engines.terms.pool import Pool, TermPrior
from halfseen._parallel.blocks import constant_like, rowwise, summed
from halfseen._parallel.partitions import add_up, run_all

_MOVES_PER_TERM = {"round": 12, "fold": 30, "last": 100}
# So many more rounds may follow, while each still gains this much log-likelihood.
_EXTRA_ROUNDS, _CLEAR_GAIN = 4, 6.0
# A fold with this many rows shows the information well enough for the rounds before the last.
_ROWS_TO_SKETCH = 40_000
# A term that the fold has missed is taken to have about this many of its rows.
_MISSED_ROWS = 2.0
# A pin counts for this many times the information in all the rows.
_PIN_STRENGTH = 300.0


@dataclass(frozen=True)
class Hold:
    """A normal prior on the mean of one margin. An infinite precision pins it."""

    margin: int
    level: float
    precision: float


@dataclass(frozen=True)
class TermFit:
    """The posterior mean of each margin, and the last pool with its sums in all and by fold."""

    models: list[TermSum]
    pool: Pool
    by_fold: list[tuple[Array, Array]]
    total: tuple[Array, Array]
    seed: int
    shortfall: Array | float
    """What the models lack of the last posterior, where the step towards it was cut short."""

    def held_out(self) -> Array:
        """Each row's margins, (margins, n), from the posterior without its fold."""
        information, score = self.total

        def without(fold: int) -> list[TermSum]:
            own, random = self.by_fold[fold], np.random.default_rng([self.seed, fold])
            moves = _MOVES_PER_TERM["fold"]
            return self.pool.sampled(information - own[0], score - own[1], moves, random).models()

        models = run_all(without, range(len(self.by_fold)))
        return _margins_by_fold(self.pool.basis, models, self.shortfall)


def fit_terms(
    basis: Basis,
    objective: Objective,
    priors: Sequence[TermPrior],
    random: np.random.Generator,
    n_rounds: int = 5,
    start: Sequence[float] | None = None,
    hold: Hold | None = None,
) -> TermFit:
    """Fit from constant margins: ``start``, or else the objective's own."""
    objective = objective.take(basis.order)
    levels = np.array(objective.intercepts() if start is None else start)
    pool = Pool.empty(basis, priors, levels)
    models = pool.models()
    point = fitted = np.stack([constant_like(basis.order, level) for level in pool.intercepts])
    last_loss, is_plain = np.inf, basis.groups is None and basis.distinct is None
    may_sketch = is_plain and 1 < basis.n_folds <= len(basis.order) / _ROWS_TO_SKETCH
    for done in range(1, n_rounds + _EXTRA_ROUNDS + 1):
        local = Expansion.at(point, objective, basis.groups, pool.freedom)
        is_settled = last_loss - local.loss < _CLEAR_GAIN * local.noise
        is_last, last_loss = done >= n_rounds + (0 if is_settled else _EXTRA_ROUNDS), local.loss
        pool = pool.renewed(local.scores(fitted), local.roots**2, local.unit, random)
        if may_sketch and not is_last:
            information, score = _sketched_sums(pool, local, fitted)
        else:
            scores = local.scores(pool.intercepts[:, None])
            by_fold = _sums_by_fold(pool, local, scores, basis.n_folds)
            information, score = (np.sum(each, axis=0) for each in zip(*by_fold, strict=True))
        if hold is not None:
            held = _hold_sums(pool, local, hold, objective.weight)
            information, score = information + held[0], score + held[1]
        pool = pool.sampled(
            information, score, _MOVES_PER_TERM["last" if is_last else "round"], random
        )
        goals = pool.models()
        fitted = np.stack([basis.margins(goal) for goal in goals])
        share = local.safe_share(objective, fitted, pool.freedom)
        point = point + share * (fitted - point)
        models = [
            TermSum.weighted(ends, (1 - share, share)) for ends in zip(models, goals, strict=True)
        ]
        if is_last:
            break
    seed, shortfall = int(random.integers(2**63)), 0.0 if share == 1 else fitted - point
    return TermFit(models, pool, by_fold, (information, score), seed, shortfall)


@rowwise
def _margins_by_fold(basis: Basis, models: list[list[TermSum]], shortfall: Any) -> Array:
    """Each fold's rows by its own models, back in the order in which the rows came."""
    few = basis if basis.distinct is None else basis.distinct.basis
    found = np.empty((len(models[0]), len(few.order)))
    for rows, own in zip(few.folds, models, strict=True):
        bins = np.ascontiguousarray(few.bins[:, rows])
        found[:, rows] = [model.of_bins(bins) for model in own]
    found = (found if basis.distinct is None else found[:, basis.distinct.place]) - shortfall
    margins = np.empty_like(found)
    for line, values in zip(margins, found, strict=True):
        line[basis.order] = values
    return margins


def _sketched_sums(pool: Pool, local: Expansion, fitted: Array) -> tuple[Array, Array]:
    """The sums of a quadratic model with the true slope at ``fitted``, and one fold's curvature.

    The information is most of a round's work, and only steers the search until the last.
    """
    n_folds, at_fit = pool.basis.n_folds, local.scores(fitted)
    beyond = n_folds * (pool.basis.fold == 0) * (local.scores(pool.intercepts[:, None]) - at_fit)
    by_fold = _sums_by_fold(pool, local, at_fit + beyond, 1)
    information = n_folds * by_fold[0][0]
    by_row = information.diagonal()[pool.starts[:-1]] * n_folds / len(pool.basis.order)
    information += np.diag(_MISSED_ROWS * by_row.repeat(np.diff(pool.starts)))
    return information, np.sum([score for _, score in by_fold], axis=0)


@summed
def _sums_by_fold(
    pool: Pool, local: Expansion, scores: Array, n_whole: int
) -> list[tuple[Array, Array]]:
    """The information of the pool's terms, and their scores. Later folds give only the scores."""
    scores, roots = ((local.unit * each).astype(np.float32) for each in (scores, local.roots))
    margin = np.repeat(np.arange(len(roots)), np.diff(pool.starts))
    if (distinct := pool.basis.distinct) is not None:
        pool, scores = replace(pool, basis=distinct.basis), np.stack([*map(distinct.sums, scores)])
        weights = np.array([[distinct.sums(a * b) for b in roots] for a in roots])

    def sums(rows: slice, is_whole: bool) -> tuple[Array, Array]:
        values, spans = pool.values(rows), list(enumerate(pairwise(pool.starts)))
        score = pool.products(values, scores[:, rows])
        if not is_whole:
            return np.zeros(()), score
        if distinct is not None:  # a sum of rows' information is no longer one outer product
            lines = [values[a:b] @ (values * weights[m][margin, rows]).T for m, (a, b) in spans]
            return np.vstack(lines, dtype=float), score
        for each, (first, stop) in spans:
            values[first:stop] *= roots[each, rows]
        return (values @ values.T).astype(float), score

    def of_fold(fold: int) -> Any:
        return add_up(partial(sums, is_whole=fold < n_whole), pool.basis.fold_parts[fold])

    folds = range(pool.basis.n_folds)
    return [*map(of_fold, folds)] if len(pool.basis.fold_parts[0]) > 1 else run_all(of_fold, folds)


def _hold_sums(pool: Pool, local: Expansion, hold: Hold, weight: Array) -> tuple[Array, Array]:
    """The prior's information and scores, as those of one more observation."""
    margin, level = hold.margin, hold.level
    means = local.unit * _term_sums(pool, margin, weight / weight.sum())
    precision = min(hold.precision, _PIN_STRENGTH * np.square(local.roots).sum())
    return precision * np.outer(means, means), precision * (level - pool.intercepts[margin]) * means


@summed
def _term_sums(pool: Pool, margin: int, per_row: Array) -> Array:
    """The products of one margin's terms with ``per_row``; zero for the other margins' terms."""
    lines = np.zeros((len(pool.priors), len(per_row)), np.float32)
    lines[margin] = per_row
    parts = pool.basis.parts
    return add_up(lambda rows: (pool.products(pool.values(rows), lines[:, rows]),), parts)[0]
