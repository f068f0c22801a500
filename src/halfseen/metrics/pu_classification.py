"""Classification metrics without negatives: a row counts s/e as a positive, 1 - s/e as a negative.

All assume one sample, predictions made without these rows, and known propensities. With
estimated ones, the intervals leave out the uncertainty of that estimate.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict, Unpack

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._base.checks import require_count
from halfseen._base.docstrings import documented
from halfseen._base.parameters import PU
from halfseen._base.results import ResultTable
from halfseen._causal.labelled import read_known_labelling, read_labelling
from halfseen._causal.score import Score
from halfseen._causal.units import Units
from halfseen._data.tables.vectors import positive_column, read_numbers, read_probabilities
from halfseen._engines.objectives import label_log_likelihoods
from halfseen._parallel.blocks import Blocked, aligned, each_block, look_up
from halfseen._parallel.dispatch import scalable
from halfseen.display import Result
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.metrics.ranking import block_of_rows
from halfseen.metrics.ties import without_rounding
from halfseen.typing import Label, Numbers, VectorLike


@documented(PU)
class PUOptions(TypedDict, total=False):
    """The keywords that every PU metric takes.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> metrics.pu_auc(data.s, data.probability, data.propensity, level=0.9).level
    0.9
    """

    pos_label: Label | None
    sample_weight: VectorLike | None
    groups: VectorLike | None
    level: float


@dataclass(frozen=True)
class PUCurve(Result):
    """The ROC and precision-recall curves against the true classes, from :func:`pu_curve`.

    Attributes
    ----------
    threshold
        The thresholds, highest first.
    recall, precision, false_positive_rate
        Their values at each threshold.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> curve = metrics.pu_curve(data.s, data.probability, data.propensity)
    >>> print(curve.recall[-1].round(2), curve.precision[-1].round(2))  # with every row flagged
    1.0 0.38
    """

    threshold: Array
    recall: Array
    precision: Array
    false_positive_rate: Array


@documented(PU)
@scalable
def pu_auc(
    s: VectorLike, score: VectorLike, propensity: Numbers, **options: Unpack[PUOptions]
) -> Estimate:
    """The area under the ROC curve against the true classes, from positive and unlabelled rows.

    It is the chance that a positive scores higher than a negative; ties count half. Labelled rows
    are weighted by their inverse propensities.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> round(metrics.pu_auc(data.s, data.probability, data.propensity).estimate, 2)
    0.9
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


@documented(PU)
@scalable
def pu_average_precision(
    s: VectorLike, score: VectorLike, propensity: Numbers, **options: Unpack[PUOptions]
) -> Estimate:
    """The average precision against the true classes: the mean precision at each positive's score.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> round(metrics.pu_average_precision(data.s, data.probability, data.propensity).estimate, 2)
    0.84
    """
    scored, block = _Scored.read(s, score, propensity, **options).ranked()
    positive, share = scored.positive, scored.share
    positives = np.bincount(block, share * positive)
    flagged = np.maximum(np.bincount(block, share).cumsum(), TINY)
    precision, prior = positives.cumsum() / flagged, positives.sum()
    # At its own score a labelled row is one positive, not 1/e of them.
    own = look_up(precision, block) - share * (positive - 1) / look_up(flagged, block)
    value = float(share @ (positive * own) / prior)
    later, later_precision = (
        (x * positives / flagged)[::-1].cumsum()[::-1] for x in (1, precision)
    )
    influence = positive * (own - value + look_up(later, block)) - look_up(later_precision, block)
    return scored.ratio(value + (influence - share @ influence) / prior)


@documented(PU)
@scalable
def pu_precision(
    s: VectorLike,
    score: VectorLike,
    propensity: Numbers,
    *,
    threshold: float = 0.5,
    **options: Unpack[PUOptions],
) -> Estimate:
    """The share of true positives among the rows that score above ``threshold``.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> round(metrics.pu_precision(data.s, data.probability, data.propensity).estimate, 2)
    0.76
    """
    scored = _Scored.read(s, score, propensity, **options)
    flagged = scored.above(threshold)
    if not scored.share @ flagged > 0:
        raise InputError(f"No score is above {threshold}, so there is no precision.", "Lower it.")
    return scored.ratio(scored.positive * flagged, flagged)


@documented(PU)
@scalable
def pu_recall(
    s: VectorLike,
    score: VectorLike,
    propensity: Numbers,
    *,
    threshold: float = 0.5,
    **options: Unpack[PUOptions],
) -> Estimate:
    """The share of the true positives that score above ``threshold``.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> round(metrics.pu_recall(data.s, data.probability, data.propensity).estimate, 2)
    0.77
    """
    scored = _Scored.read(s, score, propensity, **options)
    return scored.ratio(scored.positive * scored.above(threshold), scored.positive)


@documented(PU)
@scalable
def pu_f1(
    s: VectorLike,
    score: VectorLike,
    propensity: Numbers,
    *,
    threshold: float = 0.5,
    **options: Unpack[PUOptions],
) -> Estimate:
    """The F1 score: the harmonic mean of :func:`pu_precision` and :func:`pu_recall`.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> round(metrics.pu_f1(data.s, data.probability, data.propensity).estimate, 2)
    0.76
    """
    scored = _Scored.read(s, score, propensity, **options)
    positive, flagged = scored.positive, scored.above(threshold)
    return scored.ratio(2 * positive * flagged, positive + flagged)


@documented(PU)
@scalable
def pu_calibration(
    s: VectorLike,
    probability: VectorLike,
    propensity: Numbers,
    *,
    n_bins: int = 10,
    **options: Unpack[PUOptions],
) -> ResultTable:
    """Check that probabilities match the true share of positives, in equal bins.

    Parameters
    ----------
    n_bins
        The number of bins. Equal probabilities stay in one bin, so there can be fewer.

    Returns
    -------
    ResultTable
        The ``predicted`` and the ``observed`` share of positives in each bin, highest first.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> top = metrics.pu_calibration(data.s, data.probability, data.propensity, n_bins=4)[0]
    >>> print(top["observed"].low < top["predicted"] < top["observed"].high)
    True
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


@documented(PU)
@scalable
def pu_curve(
    s: VectorLike, score: VectorLike, propensity: Numbers, **options: Unpack[PUOptions]
) -> PUCurve:
    """The ROC and precision-recall curves against the true classes, at up to 1,000 thresholds.

    Returns
    -------
    PUCurve

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> curve = metrics.pu_curve(data.s, data.probability, data.propensity)
    >>> print(curve.recall[curve.false_positive_rate < 0.2].max().round(2))
    0.86
    """
    scored, block = _Scored.read(s, score, propensity, **options).ranked()
    flagged, found = (np.bincount(block, scored.share * x).cumsum() for x in (1, scored.positive))
    at = np.unique(np.searchsorted(flagged, np.linspace(0, 1, 1001)[1:]).clip(max=len(flagged) - 1))
    false_rate = (flagged - found)[at] / max(1 - found[-1], TINY)
    rates = (found[at] / found[-1], found[at] / flagged[at], false_rate)
    return PUCurve(
        _lowest_by_block(scored.score, block, len(flagged))[at],
        *(rate.clip(0, 1) for rate in rates),
    )


@documented(PU)
@scalable
def label_log_likelihood(
    s: VectorLike, probability: VectorLike, propensity: Numbers, **options: Unpack[PUOptions]
) -> Estimate:
    """The mean log-likelihood of the labels under P(s=1|x) = probability * propensity.

    Here the propensity is the model's own. This compares models with no known propensity, but it
    cannot check how a model splits that product into class and propensity.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> fit = metrics.label_log_likelihood(data.s, data.probability, data.propensity)
    >>> round(fit.estimate, 2)
    -0.34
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
