"""Rows sorted by score, with ties pooled: what every uplift metric is computed from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
from scipy import sparse

from halfseen.arrays import Array
from halfseen.errors import InputError, listed
from halfseen.tables.labels import label_key
from halfseen.tables.vectors import read_numbers
from halfseen.trial.data import Contrast, Trial
from halfseen.trial.study import StudyOptions, read_study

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
    """

    contrast: Contrast
    block: Array
    edges: Array
    excess: Array

    @classmethod
    def of(cls, contrast: Contrast, score: Array) -> Ranking:
        order = np.argsort(score)[::-1]
        ordered = score[order]
        is_last = np.append(ordered[1:] != ordered[:-1], True)
        block = np.empty(len(score), np.intp)
        block[order] = np.cumsum(is_last) - is_last
        terms = contrast.weight, contrast.weight * (contrast.effect - contrast.mean)
        edges, excess = (np.append(0, np.cumsum(term[order])[is_last]) for term in terms)
        excess[-1] = 0
        return cls(contrast, block, edges / edges[-1], excess)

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
        run = np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds))[self.block]
        moments = second_moments(contrast, run, len(bounds) - 1)
        return loading.T @ moments @ loading


def second_moments(contrast: Contrast, cell: Array, n_cells: int) -> Array:
    """Products of each unit's weighted effect and weight in each cell, summed over units.

    Returns a square matrix: the effects' cells first, then the weights'.
    """
    weight, weighted = contrast.weight, contrast.weight * contrast.effect
    if contrast.groups is None:
        pairs = ((weighted, weighted), (weighted, weight), (weight, weight))
        effects, mixed, weights = (np.diag(np.bincount(cell, a * b, n_cells)) for a, b in pairs)
        units, moments = len(cell), np.block([[effects, mixed], [mixed, weights]])
    else:
        shape = (contrast.groups.max() + 1, n_cells)
        parts = [sparse.csr_array((v, (contrast.groups, cell)), shape) for v in (weighted, weight)]
        by_unit = sparse.hstack(parts, format="csr")
        units, moments = len(np.unique(contrast.groups)), (by_unit.T @ by_unit).toarray()
    return moments * units / max(units - 1, 1)


def judge_scores(
    y: Any,
    score: Any,
    treatment: Any,
    arm: Any,
    options: StudyOptions,
    compute: Callable[[Ranking], Result],
) -> Any:
    """Check the inputs, and compute a result from the ranking of each arm asked for."""
    study = read_study(y, treatment, options, score=score)
    scores = read_scores(score, study.trial)

    def for_arm(code: int) -> Result:
        contrast = study.contrast(code)
        return compute(Ranking.of(contrast, scores[code - 1][contrast.rows]))

    return study.for_arms(arm, for_arm)


def read_scores(score: Any, trial: Trial, what: str = "score") -> list[Array]:
    """The scores for each treated arm, from one column for all or one column each."""
    treated = trial.arms[1:]
    frame = nw.from_native(score, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        named = {label_key(name): name for name in frame.columns}
        is_by_arm = set(named) == set(map(label_key, treated))
        names = [named[label_key(arm)] for arm in treated] if is_by_arm else frame.columns
        columns = [frame.get_column(name) for name in names]
    else:
        columns = list(np.asarray(score).T) if np.ndim(score) == 2 else [score]
    if len(columns) not in (1, len(treated)):
        raise InputError(
            f"The {what} has {len(columns)} columns.",
            f"Give one, or one for each treated arm in the order {listed(treated)}.",
        )
    scores = [read_numbers(column, len(trial), what) for column in columns]
    return scores * (len(treated) // len(scores))


def _near(top: Array, bottom: Array, fractions: Array) -> tuple[Array, Array]:
    """Around each cut-off: its own block where that is large, else a wider neighbourhood."""
    is_large = bottom - top >= _NEIGHBOURHOOD
    start = (fractions - _NEIGHBOURHOOD).clip(0)
    stop = (fractions + _NEIGHBOURHOOD).clip(max=1)
    return np.where(is_large, top, start), np.where(is_large, bottom, stop)
