"""Classification metrics without negatives: a row counts s/e as a positive, 1 - s/e as a negative.

All assume one sample, predictions made without these rows, and known propensities. With
estimated ones, the intervals leave out the uncertainty of that estimate.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict, Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_count
from halfseen._base.results import ResultTable
from halfseen._causal.labelled import read_known_labelling, read_labelling
from halfseen._causal.score import Score
from halfseen._causal.units import Units
from halfseen._data.tables.vectors import (
    positive_column,
    read_numbers,
    read_probabilities,
)
from halfseen._engines.objectives import label_log_likelihoods
from halfseen._parallel.blocks import Blocked, aligned, each_block, look_up
from halfseen._parallel.dispatch import scalable
from halfseen.display import Result
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.metrics.ranking import block_of_rows
from halfseen.metrics.ties import without_rounding


class PUOptions(TypedDict, total=False):
    """The keywords that every PU metric takes.

    Attributes
    ----------
    pos_label : the value of ``s`` that marks a labelled row; needed unless that is clear
    sample_weight : (n,) sampling weights, whose scale does not matter
    groups : (n,) clusters, or people who have several rows
    level : the confidence level, 0.95 by default
    """

    pos_label: Any
    sample_weight: Any
    groups: Any
    level: float


@dataclass(frozen=True)
class PUCurve(Result):
    """For each threshold, highest first: ``recall``, ``precision`` and ``false_positive_rate``."""

    threshold: Array
    recall: Array
    precision: Array
    false_positive_rate: Array


@scalable
def pu_auc(s: Any, score: Any, propensity: Any, **options: Unpack[PUOptions]) -> Estimate:
    """The chance that a true positive scores higher than a true negative; ties count half.

    Parameters
    ----------
    s : (n,) labels; 1 marks a labelled positive
    score : (n,) scores, or the (n, 2) result of ``predict_proba``
    propensity : number or (n,), each row's chance of a label if it is positive
    **options : see :class:`PUOptions`
    """
    scored, block = _Scored.read(s, score, propensity, **options).ranked()
    positive = scored.positive
    positives, negatives = (np.bincount(block, scored.share * x) for x in (positive, 1 - positive))
    prior = positives.sum()
    if prior >= 1:
        raise InputError("By these propensities no row is negative.", "Check that they are right.")
    above = look_up((positives.cumsum() - positives / 2) / prior, block)
    below = look_up(1 - (negatives.cumsum() - negatives / 2) / (1 - prior), block)
    auc = float(scored.share @ (positive * below) / prior)
    influence = positive * (below - auc) / prior + (1 - positive) * (above - auc) / (1 - prior)
    return scored.ratio(auc + influence)


@scalable
def pu_average_precision(
    s: Any, score: Any, propensity: Any, **options: Unpack[PUOptions]
) -> Estimate:
    """The precision at each true positive's score, averaged; see :func:`pu_auc`."""
    scored, block = _Scored.read(s, score, propensity, **options).ranked()
    positive, share = scored.positive, scored.share
    positives = np.bincount(block, share * positive)
    flagged = np.maximum(np.bincount(block, share).cumsum(), 1e-300)
    precision, prior = positives.cumsum() / flagged, positives.sum()
    # At its own score a labelled row is one positive, not 1/e of them.
    own = look_up(precision, block) - share * (positive - 1) / look_up(flagged, block)
    value = float(share @ (positive * own) / prior)
    later, later_precision = (
        (x * positives / flagged)[::-1].cumsum()[::-1] for x in (1, precision)
    )
    influence = positive * (own - value + look_up(later, block)) - look_up(later_precision, block)
    return scored.ratio(value + (influence - share @ influence) / prior)


@scalable
def pu_precision(
    s: Any, score: Any, propensity: Any, *, threshold: float = 0.5, **options: Unpack[PUOptions]
) -> Estimate:
    """The share of true positives among rows scoring above ``threshold``; see :func:`pu_auc`."""
    scored = _Scored.read(s, score, propensity, **options)
    flagged = scored.above(threshold)
    if not scored.share @ flagged > 0:
        raise InputError(f"No score is above {threshold}, so there is no precision.", "Lower it.")
    return scored.ratio(scored.positive * flagged, flagged)


@scalable
def pu_recall(
    s: Any, score: Any, propensity: Any, *, threshold: float = 0.5, **options: Unpack[PUOptions]
) -> Estimate:
    """The share of true positives that score above ``threshold``; see :func:`pu_auc`."""
    scored = _Scored.read(s, score, propensity, **options)
    return scored.ratio(scored.positive * scored.above(threshold), scored.positive)


@scalable
def pu_f1(
    s: Any, score: Any, propensity: Any, *, threshold: float = 0.5, **options: Unpack[PUOptions]
) -> Estimate:
    """The harmonic mean of :func:`pu_precision` and :func:`pu_recall`."""
    scored = _Scored.read(s, score, propensity, **options)
    positive, flagged = scored.positive, scored.above(threshold)
    return scored.ratio(2 * positive * flagged, positive + flagged)


@scalable
def pu_calibration(
    s: Any, probability: Any, propensity: Any, *, n_bins: int = 10, **options: Unpack[PUOptions]
) -> ResultTable:
    """The ``predicted`` and ``observed`` share of positives in equal bins, highest first.

    Equal probabilities stay in one bin, so there can be fewer bins. See :func:`pu_auc`.
    """
    require_count("n_bins", n_bins, 1, most=100)
    scored = _Scored.read(s, probability, propensity, **options)
    read_probabilities(scored.score, len(scored.score), "probability")
    scored, block = scored.ranked()
    sizes = np.bincount(block, scored.share)
    bins = look_up(((sizes.cumsum() - sizes / 2) * n_bins).astype(int).clip(max=n_bins - 1), block)
    table: list[dict[str, Any]] = []
    for number in np.flatnonzero(np.bincount(bins, scored.share)):
        inside = bins == number
        own = scored.share * inside
        share = float(own.sum())
        predicted = float(own @ scored.score) / share
        observed = scored.ratio(inside * scored.positive, inside)
        table.append(
            {"bin": len(table) + 1, "share": share, "predicted": predicted, "observed": observed}
        )
    return ResultTable(table)


@scalable
def pu_curve(s: Any, score: Any, propensity: Any, **options: Unpack[PUOptions]) -> PUCurve:
    """The ROC and precision-recall curves, at up to 1,000 thresholds; see :func:`pu_auc`."""
    scored, block = _Scored.read(s, score, propensity, **options).ranked()
    flagged, found = (np.bincount(block, scored.share * x).cumsum() for x in (1, scored.positive))
    at = np.unique(np.searchsorted(flagged, np.linspace(0, 1, 1001)[1:]).clip(max=len(flagged) - 1))
    false_rate = (flagged - found)[at] / max(1 - found[-1], 1e-300)
    rates = (found[at] / found[-1], found[at] / flagged[at], false_rate)
    return PUCurve(
        _lowest_by_block(scored.score, block, len(flagged))[at],
        *(rate.clip(0, 1) for rate in rates),
    )


@scalable
def label_log_likelihood(
    s: Any, probability: Any, propensity: Any, **options: Unpack[PUOptions]
) -> Estimate:
    """The mean log-likelihood of the labels under P(s=1|x) = probability * propensity.

    Here the propensity is the model's own. This compares models with no known propensity, but
    it cannot check how a model splits that product into class and propensity.
    """
    weight, groups = options.get("sample_weight"), options.get("groups")
    rows = read_labelling(
        s, options.get("pos_label"), weight, groups, probability=probability, propensity=propensity
    )
    positive = read_probabilities(positive_column(probability), len(rows), "probability")
    chance = positive * aligned(read_probabilities(propensity, len(rows), "propensity"), positive)
    return rows.mean(label_log_likelihoods(chance, rows.labelled), options.get("level", 0.95))


def _lowest_by_block(score: Array, block: Array, n_blocks: int) -> Array:
    return np.min(each_block(_lowest, score, block, n_blocks), axis=0)


def _lowest(score: Array, block: Array, n_blocks: int) -> Array:
    lowest = np.full(n_blocks, np.inf)
    np.minimum.at(lowest, block, score)
    return lowest


@dataclass(frozen=True)
class _Scored:
    positive: Array
    score: Array
    share: Array
    groups: Array | None
    n_effective: float
    level: float

    @classmethod
    def read(
        cls,
        s: Any,
        score: Any,
        propensity: Any,
        pos_label: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        level: float = 0.95,
    ) -> _Scored:
        rows = read_known_labelling(s, propensity, pos_label, sample_weight, groups, score=score)
        values = read_numbers(positive_column(score), len(rows), "score")
        share = rows.weight / rows.weight.sum()
        return cls(rows.positive, values, share, rows.groups, rows.n_effective, level)

    def ranked(self) -> tuple[_Scored, Array]:
        """The rows by falling score, and their blocks of ties. Later passes then run in order."""
        score = without_rounding(self.score)
        if isinstance(score, Blocked):
            return self, block_of_rows(score)
        order = np.argsort(score)[::-1]
        score, groups = score[order], None if self.groups is None else self.groups[order]
        share = self.share[order] if np.ptp(self.share) else self.share
        rows = replace(self, positive=self.positive[order], score=score, share=share, groups=groups)
        return rows, np.append(0, np.cumsum(score[1:] != score[:-1]))

    @cached_property
    def units(self) -> Units:
        return Units(self.share, self.groups)

    def above(self, threshold: float) -> Array:
        return self.score > aligned(
            read_numbers(threshold, len(self.score), "threshold"), self.score
        )

    def ratio(self, numerator: Array, denominator: Array | None = None) -> Estimate:
        """An estimate of something that lies between 0 and 1."""
        score = Score(numerator, self.share, self.units, self.n_effective, denominator)
        return score.estimate(self.level).clipped(0, 1)
