"""A direct test of whether the effect goes with the features, which needs no model of the effect.

Under a constant effect θ, a row's score (t - p)(y - m - θ(t - p)) has mean zero whatever its
features. So its products with lines, curves and pairs of them, and with m, are summed. Those sums
are compared with what they are once the units' signs are flipped at random (a wild bootstrap).
Flips cannot show the large outcomes that a small arm happened to miss, so the sums are first shrunk
by the noise that those would have added.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from halfseen._base.arrays import TINY, Array
from halfseen._base.ranks import ranks_within
from halfseen._causal.study import Study
from halfseen._causal.trial import Contrast
from halfseen._data.design import Design
from halfseen._engines.trees.binning import can_bin

_N_FLIPS = 1999  # with the data themselves, p-values come in steps of 0.0005
# More units than this are pooled, which leaves the sums as they are and the flips as good.
_MOST_UNITS = 256
# With fewer units in an arm, or rows off the usual outcome, the flips cannot show the noise.
_FEWEST_UNITS = 5
# Past these, a single column could hardly stand out, and the ranking test is the better one.
_MOST_COLUMNS, _MOST_CURVED, _MOST_PAIRED = 2000, 200, 24
_CUTS = special.ndtri([0.1, 0.3, 0.5, 0.7, 0.9])  # the percentiles at which steps are tried
# How likely it is beforehand that what stands out is a line, a curve, a pair or the baseline risk.
_PRIORS = (0.5, 0.22, 0.13, 0.15)
# A column's Bayes factor is exp(this times z squared), if its true z is about 2 in size.
_SHARPNESS = 0.4


def features_p_value(study: Study, arm: int) -> float | None:
    """The p-value of a constant effect of this arm; None where the test cannot be made.

    An outcome that rests on estimated rates is not tested: their errors would pass for effects.
    """
    if study.design is None or study.trial.scenarios is not None:
        return None
    study = study.sample
    contrast = study.contrast(arm)
    design = study.features[1].without_frame().take(contrast.rows)
    if not (design.layout.spread.any() and _has_enough(contrast)):
        return None
    scores = _Scores.of(contrast)
    lines, marks = _lines(design)
    # An outcome regression that holds the adjusting columns would test those too.
    risks = [] if study.predictors else [_normal(scores.baseline)[:, None]]
    kinds = [lines, marks], _curves(lines), _pairs(lines, marks), risks
    families, shown = zip(*map(scores.by_unit, kinds), strict=True)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (1 + _N_FLIPS, len(families[0])))
    signs[0] = 1 / np.sqrt(1 + contrast.pair.remainder)  # the data as they are
    squares = [np.square(signs @ each) for each in families]
    for each, share in zip(squares, shown, strict=True):
        each[0] *= share
    factor = np.zeros(len(signs))
    for prior, each in zip(_PRIORS, squares, strict=True):
        factor += np.exp(_SHARPNESS * each).sum(axis=1) * (prior / max(each.shape[1], 1))
    # A few strong columns and many slight slopes get an even chance to show.
    combined = 1 / _tail_shares(factor) + 1 / _tail_shares(squares[0].sum(axis=1))
    return float(_tail_shares(combined)[0])


@dataclass(frozen=True)
class _Scores:
    """Each row's score, its share of the information, its unit and its expected outcome m.

    ``unseen`` is what pooling the arms' noise adds to its squared score.
    """

    score: Array
    share: Array
    unit: Array
    baseline: Array
    unseen: Array

    @classmethod
    def of(cls, contrast: Contrast) -> _Scores:
        pair, expected = contrast.pair, contrast.expected
        assert expected is not None
        chance = pair.chance(1)
        lead, baseline = pair.arm - chance, (1 - chance) * expected[:, 0] + chance * expected[:, 1]
        weight = contrast.weight * pair.seen
        share, score = weight * lead**2, weight * lead * (pair.outcome - baseline)
        score = score - share * (score.sum() / share.sum())
        unit = np.arange(len(pair)) if pair.groups is None else pair.groups
        codes = np.unique(unit, return_inverse=True)[1]
        pooled = np.random.default_rng(0).permutation(codes.max() + 1) % _MOST_UNITS
        # Rounding is all that is left of an outcome without noise.
        size = np.abs(score).max()
        is_real = size > 1e-9 * np.abs(contrast.weight * pair.outcome).max()
        score = score / size if is_real else 0 * score
        unseen = score**2 * (0 if contrast.pooling is None else contrast.pooling)
        return cls(score, share / share.sum(), pooled[codes], baseline, unseen)

    def by_unit(self, blocks: Iterable[Any]) -> tuple[Array, Array]:
        """Each unit's part of each varying column's z-score, and the share of its noise shown."""
        adder = sparse.csr_array((self.score, (self.unit, np.arange(len(self.unit)))))
        parts, shown = [np.empty((adder.shape[0], 0))], [np.empty(0)]
        for columns in blocks:
            mean, sums = self.share @ columns, adder @ columns
            spread = self.share @ columns**2 - mean**2
            sums = sums.toarray() if sparse.issparse(sums) else sums
            sums -= np.outer(adder.sum(axis=1), mean)
            seen = np.square(sums).sum(axis=0)
            unseen = self.unseen @ columns**2 - 2 * mean * (self.unseen @ columns)
            unseen = (unseen + mean**2 * self.unseen.sum()).clip(0)
            # A rare level that happens to have no event looks far less noisy than it is.
            variance = np.maximum(seen, spread * (self.score @ self.score))
            varies = (spread > 1e-9) & (variance > 0)
            parts.append(sums[:, varies] / np.sqrt(variance[varies]))
            # For a level, that floor already stands for the events that it missed.
            counted = variance if sparse.issparse(columns) else seen
            shown.append(((counted + TINY) / (seen + unseen + TINY))[varies].clip(max=1))
        return np.hstack(parts), np.concatenate(shown)


def _has_enough(contrast: Contrast) -> bool:
    pair = contrast.pair
    n_unusual = np.count_nonzero(pair.outcome != np.median(pair.outcome))
    return bool(min(pair.units.sizes.min().round(), n_unusual) >= _FEWEST_UNITS)


def _normal(values: Array) -> Array:
    """The normal scores of their ranks, among which nothing is an outlier."""
    return special.ndtri(ranks_within(values))


def _lines(design: Design) -> tuple[Array, Any]:
    """The numbers' normal scores; and the flags and levels, commonest first, as a sparse matrix."""
    nothing = np.empty((len(design), 0))
    numbers, marks = (
        (design.numbers(), design.marks()) if can_bin(design) else (nothing, design.sparse)
    )
    marks = sparse.csc_array(nothing if marks is None else marks != 0, dtype=float)
    commonest = np.argsort(-np.diff(marks.indptr), kind="stable")[:_MOST_COLUMNS]
    return np.column_stack([nothing, *map(_normal, numbers.T[:_MOST_COLUMNS])]), marks[:, commonest]


def _curves(lines: Array) -> Iterator[Array]:
    """Steps and U shapes, of the numbers that have three values or more."""
    for line in lines.T if lines.shape[1] <= _MOST_CURVED else ():
        if np.any((line > line.min()) & (line < line.max())):
            yield np.column_stack([line[:, None] > _CUTS, np.abs(line), line**2])


def _pairs(lines: Array, marks: Any) -> Iterator[Array]:
    if (room := _MOST_PAIRED - lines.shape[1]) >= 0:
        both = np.column_stack([lines, marks[:, :room].toarray()])
        both -= both.mean(axis=0)
        yield from (both[:, :place] * both[:, [place]] for place in range(1, both.shape[1]))


def _tail_shares(values: Array) -> Array:
    """For each value, the share of all that are at least as large."""
    return 1 - np.searchsorted(np.sort(values), values) / len(values)
