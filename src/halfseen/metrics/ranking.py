"""Rows sorted by score, with ties pooled: what every uplift metric is computed from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from halfseen.arrays import Array
from halfseen.blocks import Blocked, look_up, summed
from halfseen.inference import Estimate, cross_fitting_factor, from_std_error
from halfseen.metrics.scores import Scores, indexed_parts, narrow_classes, read_scores
from halfseen.trial.data import Contrast, Trial
from halfseen.trial.doubts import allowing_for
from halfseen.trial.score import Score
from halfseen.trial.study import Study, StudyOptions, read_study

Result = TypeVar("Result")

# The effect at a cut-off is read from the rows within this share of it.
_NEIGHBOURHOOD = 0.1


@dataclass(frozen=True)
class Ranking:
    """Blocks of equal score, highest first.

    Attributes
    ----------
    block : (n,) array
        Each row's block.
    edges : (blocks + 1,) array
        The share of the weight that lies above each block, ending in 1.
    excess : (blocks + 1,) array
        At each edge, the effect gathered so far beyond the average effect.
    size : (n,) array, the scores themselves
    instability : see :class:`CrossFitted`; None for scores made on other data
    """

    contrast: Contrast
    block: Array
    edges: Array
    excess: Array
    size: Array
    instability: float | None

    @classmethod
    def of(cls, contrast: Contrast, scores: Scores) -> Ranking:
        score = scores.order[contrast.rows]
        terms = contrast.weight, contrast.weight * contrast.average.influence
        if isinstance(score, Blocked):
            block = block_of_rows(score)
            edges, excess = (np.append(0, np.bincount(block, term).cumsum()) for term in terms)
        else:
            block, order, is_last = tie_blocks(score)
            edges, excess = (np.append(0, np.cumsum(term[order])[is_last]) for term in terms)
        excess[-1] = 0
        return cls(
            contrast,
            block,
            edges / edges[-1],
            excess,
            scores.size[contrast.rows],
            scores.instability,
        )

    def at(self, pair: Trial) -> Ranking:
        """The same ranking in a sensitivity scenario."""
        if (contrast := self.contrast.at(pair)) is self.contrast:
            return self
        gathered = np.bincount(self.block, contrast.weight * contrast.average.influence)
        excess = np.concatenate([[0], gathered.cumsum()[:-1], [0]])
        return replace(self, contrast=contrast, excess=excess)

    def over_scenarios(self, compute: Callable[[Ranking], Result]) -> Result:
        pair = self.contrast.pair
        return allowing_for(pair.versions(), pair, lambda version: compute(self.at(version)))

    def estimate(self, make: Callable[[Ranking], Score], level: float) -> Estimate:
        """The estimate of something that is zero where the scores know nothing."""
        fitted: Any = {
            "instability": self.instability or 0,
            "tests_model": self.instability is not None,
        }
        score = self.contrast.pair.scored(lambda pair: replace(make(self.at(pair)), **fitted))
        return score.estimate(level)

    def combinations(
        self, fractions: Array, loadings: Array, shares: Array, level: float
    ) -> list[Estimate]:
        """The effects ``loadings @ gain(fractions)``, each resting on a share of the rows."""
        found = self.over_scenarios(lambda r: r._combinations(fractions, loadings, shares, level))
        return list(map(self.contrast.pair.possible, found))

    def _combinations(
        self, fractions: Array, loadings: Array, shares: Array, level: float
    ) -> list[Estimate]:
        values = loadings @ self.gain(fractions)
        variances = ((loadings @ self.gain_covariance(fractions)) * loadings).sum(axis=1).clip(0)
        pair = self.contrast.pair
        errors = np.sqrt(variances + pair.unseen_variance.sum() / shares**2).tolist()
        return [
            from_std_error(value, error, level, share * pair.n_effective, self.freedom(share))
            for value, error, share in zip(values, errors, shares, strict=True)
        ]

    def freedom(self, share: float) -> float:
        """The degrees of freedom of an estimate from this share of the rows."""
        average = self.contrast.average
        return max(
            2.0, min(average.spread[1], 1e9) * (share if average.units.groups is None else 1)
        )

    def gain(self, fractions: Array) -> Array:
        """The effect per person of treating only these top fractions."""
        return np.interp(fractions, self.edges, self.excess) + fractions * self.contrast.mean

    def gain_covariance(self, fractions: Array) -> Array:
        """The covariance of :meth:`gain` over the fractions.

        A row's influence is ``included * (effect - effect at the cut-off)`` less its mean. It is
        linear in the row's effect and weight within each run of blocks that no cut-off divides,
        so the rows are first summed into those runs.
        """
        contrast, edges = self.contrast, self.edges
        cut = (np.searchsorted(edges, fractions) - 1).clip(0, len(edges) - 2)
        bounds = np.unique(np.concatenate([[0, len(edges) - 1], cut, cut + 1]))
        top, size = edges[bounds[:-1], None], np.diff(edges[bounds])[:, None]
        included = ((fractions - top) / np.maximum(size, 1e-300)).clip(0, 1)
        near = _near(edges[cut], edges[cut + 1], fractions)
        at_cut = (self.gain(near[1]) - self.gain(near[0])) / (near[1] - near[0])
        mean = self.gain(fractions) - at_cut * fractions
        loading = np.vstack([included, -at_cut * included - mean])
        run = np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds))
        moments = second_moments(contrast, look_up(run, self.block), len(bounds) - 1)
        return cross_fitting_factor(self.instability or 0) * loading.T @ moments @ loading


def second_moments(contrast: Contrast, cell: Array, n_cells: int) -> Array:
    """Products of each unit's weighted effect and weight in each cell, summed over units.

    Returns a square matrix: the effects' cells first, then the weights'.
    """
    weight = contrast.weight * contrast.pair.units.inflation
    weighted = weight * contrast.effect
    if contrast.pair.groups is None:
        pairs = ((weighted, weighted), (weighted, weight), (weight, weight))
        effects, mixed, weights = (np.diag(np.bincount(cell, a * b, n_cells)) for a, b in pairs)
        moments = np.block([[effects, mixed], [mixed, weights]])
    else:
        shape = (contrast.pair.groups.max() + 1, n_cells)
        parts = [
            _by_unit_and_cell(each, contrast.pair.groups, cell, shape)
            for each in (weighted, weight)
        ]
        by_unit = sparse.hstack(parts, format="csr")
        moments = (by_unit.T @ by_unit).toarray()
    return moments


@summed
def _by_unit_and_cell(values: Array, unit: Array, cell: Array, shape: tuple[int, int]) -> Any:
    return sparse.csr_array((values, (unit, cell)), shape)


def block_of_rows(score: Any) -> Array:
    """Each row's block of scores that count as equal, highest first."""
    return narrow_classes(-score) if isinstance(score, Blocked) else tie_blocks(score)[0]


def tie_blocks(score: Array) -> tuple[Array, Array, Array]:
    """Each row's block of equal scores, highest first; the rows in order; and where blocks end."""
    order = np.argsort(score)[::-1]
    ordered = score[order]
    is_last = np.append(ordered[1:] != ordered[:-1], True)
    block = np.empty(len(score), np.intp)
    block[order] = np.cumsum(is_last) - is_last
    return block, order, is_last


def rank_arms(study: Study, score: Any) -> Callable[[int], Ranking]:
    """Check the scores, and give a function from a treated arm to its ranking."""
    scores = read_scores(score, len(study.trial), study.trial.arms[1:])
    return lambda code: Ranking.of(study.contrast(code), scores[code - 1])


def judge_scores(
    y: Any,
    score: Any,
    treatment: Any,
    arm: Any,
    options: StudyOptions,
    compute: Callable[[Ranking], Result],
) -> Any:
    """Check the inputs, and compute a result from the ranking of each arm asked for."""
    study = read_study(y, treatment, options, score=indexed_parts(score))
    ranking = rank_arms(study, score)
    return study.for_arms(arm, lambda code: compute(ranking(code)))


def _near(top: Array, bottom: Array, fractions: Array) -> tuple[Array, Array]:
    """Around each cut-off: its own block where that is large, else a wider neighbourhood."""
    is_large = bottom - top >= _NEIGHBOURHOOD
    start = (fractions - _NEIGHBOURHOOD).clip(0)
    stop = (fractions + _NEIGHBOURHOOD).clip(max=1)
    return np.where(is_large, top, start), np.where(is_large, bottom, stop)
