"""Rows sorted by score, with ties pooled: what every uplift metric is computed from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from halfseen._base.arrays import TINY, Array
from halfseen._base.ranks import narrow_classes
from halfseen._causal.scenarios import allowing_for
from halfseen._causal.score import Corrections, Score
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._causal.trial import Contrast, Trial
from halfseen._causal.units import Support
from halfseen._parallel.blocks import Blocked, look_up, summed
from halfseen.inference import Estimate, cross_fitting_factor
from halfseen.metrics.scores import Scores, indexed_parts, read_scores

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
        terms = contrast.weight, contrast.weight * (contrast.effect - contrast.mean)
        if isinstance(score, Blocked):
            block = block_of_rows(score)
            edges, excess = (np.append(0, np.bincount(block, term).cumsum()) for term in terms)
        else:
            block, order, is_last = tie_blocks(score)
            # Gathering by the order is slow, and equal weights need none.
            in_order = terms[0][order] if np.ptp(terms[0]) else terms[0], terms[1][order]
            edges, excess = (np.append(0, np.cumsum(term)[is_last]) for term in in_order)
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
        gathered = np.bincount(self.block, contrast.weight * (contrast.effect - contrast.mean))
        excess = np.concatenate([[0], gathered.cumsum()[:-1], [0]])
        return replace(self, contrast=contrast, excess=excess)

    def over_scenarios(self, compute: Callable[[Ranking], Result]) -> Result:
        pair = self.contrast.pair
        return allowing_for(pair.versions(), pair, lambda version: compute(self.at(version)))

    def estimate(self, make: Callable[[Ranking], Score], level: float) -> Estimate:
        """The estimate of something that is zero where the scores know nothing."""
        noise, is_fitted = self.instability or 0, self.instability is not None

        def score_of(pair: Trial) -> Score:
            return replace(make(self.at(pair)), instability=noise, tests_model=is_fitted)

        return self.contrast.pair.scored(score_of).estimate(level)

    def effects(self, top: Array, bottom: Array, level: float) -> list[Estimate]:
        """The average effect in each slice of the ranking, from one fraction to another."""
        gains = self.over_scenarios(lambda each: each.slices(top, bottom, level)[0])
        sized = zip(gains, (bottom - top).tolist(), strict=True)
        return [self.contrast.pair.possible(gain.times(1 / share)) for gain, share in sized]

    def slices(self, top: Array, bottom: Array, level: float) -> tuple[list[Estimate], Array]:
        """The effect per person of treating only each slice, and the covariance of these gains."""
        pair = self.contrast.pair
        covariance, support = self._covariance(top, bottom)
        values, variances = self.gain(bottom) - self.gain(top), np.diag(covariance).clip(0)
        least, skew = self.contrast.rare_outcomes(pair)
        freedoms, lacking, found = pair.units.freedom(support.sizes), support.is_thin, []
        for i, share in enumerate(bottom - top):
            is_thin = lacking[i].any()
            unknown = share * pair.largest_effect if is_thin else 0.0
            gain = Corrections(
                remainder=pair.remainder,
                least_variance=least * (share > 0),
                skew=skew * (share > 0),
                unknown=unknown,
                instability=self.instability or 0,
            ).solve(values[i], variances[i], freedoms[i], share * pair.n_effective, level)
            if is_thin:  # whatever the estimate, all that is known is what is possible
                reach = float(max(unknown, abs(gain.estimate)))
                gain = replace(gain, low=-reach, high=reach, p_value=1.0)
            found.append(gain)
        return found, cross_fitting_factor(self.instability or 0) * covariance

    def gain(self, fractions: Array) -> Array:
        """The effect per person of treating only these top fractions."""
        return np.interp(fractions, self.edges, self.excess) + fractions * self.contrast.mean

    def _covariance(self, top: Array, bottom: Array) -> tuple[Array, Support]:
        """The covariance of the slices' gains, and what each rests on.

        A row's influence is ``included * (effect - effect at the cut-off)``, centred as in
        :attr:`Score.errors`. It is linear in the row's effect, weight and share within each arm of
        each run of blocks that no cut-off divides, so the rows are first summed into those cells.
        """
        contrast, edges, units = self.contrast, self.edges, self.contrast.pair.units
        fractions = np.stack([top, bottom])
        cut = (np.searchsorted(edges, fractions) - 1).clip(0, len(edges) - 2)
        bounds = np.unique(np.append([0, len(edges) - 1], [cut, cut + 1]))
        start, size = edges[bounds[:-1]], np.maximum(np.diff(edges[bounds]), TINY)
        above = ((fractions[..., None] - start) / size).clip(0, 1)
        near = _near(edges[cut], edges[cut + 1], fractions)
        at_cut = (self.gain(near[1]) - self.gain(near[0])) / (near[1] - near[0])
        centre = at_cut[..., None] * (above - fractions[..., None])
        centre += self.gain(fractions)[..., None]
        included, centre = (np.repeat(each[1] - each[0], 2, axis=1) for each in (above, centre))
        run = np.repeat(np.arange(0, 2 * len(size), 2), np.diff(bounds))
        cell, n_cells = look_up(run, self.block) + contrast.pair.arm, 2 * len(size)
        in_arm = included[:, None] * (np.arange(n_cells) % 2 == [[0], [1]])  # slice, arm, cell
        by_arm = in_arm @ np.bincount(cell, contrast.weighted_residual, n_cells)
        on_weight = by_arm.sum(axis=1, keepdims=True) - centre
        loadings = [included, on_weight, -np.tile(by_arm, len(size))]
        inflation = units.inflation()
        weight = contrast.weight * inflation
        terms = [weight * contrast.effect, weight, units.share * inflation]
        total, by_row = (np.bincount(cell, each, n_cells) for each in (units.share, units.share**2))
        by_unit = by_row = in_arm**2 @ by_row
        if units.groups is not None:
            shared = _gram([units.share], [in_arm.reshape(-1, n_cells)], cell, units.groups)
            by_unit = np.diag(shared).reshape(-1, 2)
        return _gram(terms, loadings, cell, units.groups), Support(in_arm @ total, by_row, by_unit)


def _gram(terms: list[Array], loadings: list[Array], cell: Array, groups: Array | None) -> Array:
    """Each unit's vector times itself, added up over the units.

    A unit's vector is the sum over its rows of each term times that loading's column for the cell.
    """
    n_cells = loadings[0].shape[1]
    if groups is None:
        gram = np.zeros((len(loadings[0]),) * 2)
        for i, j in combinations_with_replacement(range(len(terms)), 2):
            part = loadings[i] * np.bincount(cell, terms[i] * terms[j], n_cells) @ loadings[j].T
            gram += part if i == j else part + part.T
        return gram
    shape, loading = (groups.max() + 1, n_cells), np.hstack(loadings)
    sums = sparse.hstack([_by_unit_and_cell(t, groups, cell, shape) for t in terms], format="csr")
    if shape[0] * len(loading) > 4 * sums.nnz:  # many small clusters: their vectors would not fit
        return loading @ (sums.T @ sums @ loading.T)
    vectors = sums @ loading.T
    return vectors.T @ vectors


@summed
def _by_unit_and_cell(values: Array, unit: Array, cell: Array, shape: tuple[int, int]) -> Any:
    if shape[0] * shape[1] > len(values):
        return sparse.csr_array((values, (unit, cell)), shape)
    # Counting spares the sort.
    return sparse.csr_array(
        np.bincount(unit * shape[1] + cell, values, np.prod(shape)).reshape(shape)
    )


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
    scores = read_scores(score, len(study.trial), study.trial.arms[1:], study.trial)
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
