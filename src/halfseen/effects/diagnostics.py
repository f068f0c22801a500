"""Balance and overlap: how alike the arms are, before and after weighting."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._base.results import ResultTable
from halfseen._causal.overlap import Overlap, overlap_of
from halfseen._causal.study import Study, read_study
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._data.tables.columns import read_column
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result
from halfseen.effects.estimands import for_estimand
from halfseen.inference import effective_size
from halfseen.typing import TableLike, VectorLike

_LEAST_VARIANCE = 1e-6  # keeps a ratio of spreads finite where an arm has one value only


@dataclass(frozen=True)
class Balance(Result):
    """Covariate balance and overlap between the arms, from :func:`balance`.

    Attributes
    ----------
    table : ResultTable
        For each treated ``arm`` and each number, level or missing-value flag (``feature``), the
        difference from the control in standard deviations: as ``observed``, and ``weighted`` by the
        inverse propensities. The largest come first. Above 0.1 is commonly called imbalance. Equal
        means can hide unequal spreads and shapes, so there are two more pairs of columns:
        ``spread_observed`` and ``spread_weighted``, the ratio of the standard deviations, and
        ``ks_observed`` and ``ks_weighted``, the largest gap between the cumulative distributions
        (Kolmogorov and Smirnov's distance). A missing number counts as the mean.
    overlap : list of Overlap
        For each arm, the control first.
    arm, propensity : array
        Each row's position in ``overlap``, (n,), and its chance of each arm, (n, arms).
    in_overlap : (n,) array
        Whether each row could have been in every arm.

    Examples
    --------
    >>> from halfseen import datasets, effects
    >>> trial = datasets.make_uplift(2000, 3)
    >>> found = effects.balance(trial.X, trial.treatment)
    >>> [each.rows for each in found.overlap]
    [991, 1009]
    """

    table: ResultTable
    overlap: list[Overlap]
    arm: Array
    propensity: Array
    in_overlap: Array


@documented(TRIAL)
@use_threads(-1)
def balance(
    X: TableLike, treatment: VectorLike, *, estimand: str = "ate", **options: object
) -> Balance:
    """Check covariate balance: how far the arms' features differ, before and after weighting.

    The weights make each arm stand for the people of the ``estimand``. Unlike the estimators, this
    reports a flawed design rather than refuse it.

    Returns
    -------
    Balance
        Standardised mean differences, and each arm's overlap.

    Examples
    --------
    >>> from halfseen import datasets, effects
    >>> trial = datasets.make_uplift(4000, 3, confounding=1)
    >>> worst = effects.balance(trial.X, trial.treatment, propensity=trial.propensity).table[0]
    >>> print(f"{abs(worst['observed']):.2f} falls to {abs(worst['weighted']):.2f}")
    0.70 falls to 0.03
    """
    no_outcome = np.zeros(len(read_column(treatment, "treatment")))
    given: Any = options | {"X": X}
    return balance_of(read_study(no_outcome, treatment, given, False, estimand), estimand)


def balance_of(study: Study, estimand: str = "ate") -> Balance:
    study = replace(study, trial=replace(study.trial, loss=None))  # all who were assigned count
    trial = study.for_everyone() if estimand == "ate" else study.trial
    rows = [row for arm in trial.treated_arms for row in _gaps(study, trial, arm, estimand)]
    rows.sort(key=lambda row: -max(abs(row["observed"]), abs(row["weighted"])))
    chances = np.column_stack([trial.chance(arm) for arm in range(len(trial.arms))])
    inside = np.ones(len(trial), bool) if study.in_overlap is None else study.in_overlap
    return Balance(ResultTable(rows), overlap_for(trial, estimand), trial.arm, chances, inside)


def overlap_for(trial: Trial, estimand: str) -> list[Overlap]:
    """Each arm's overlap, with the effective size that it has under the estimand's weights."""
    entries = overlap_of(trial)
    if estimand == "ate":
        return entries
    sizes: list[Any] = [np.inf]
    for arm in trial.treated_arms:
        people = _weighted_pair(trial, arm, estimand)
        control, treated = (effective_size(people.share[people.arm == code]) for code in (0, 1))
        sizes = [min(sizes[0], control), *sizes[1:], treated]
    return [replace(entry, n_effective=size) for entry, size in zip(entries, sizes, strict=True)]


def _weighted_pair(trial: Trial, arm: int, estimand: str) -> Trial:
    pair = replace(trial.pair(arm), weight=trial.weight[trial.pair_rows(arm)])
    return for_estimand(pair, estimand)[0]


def _gaps(study: Study, trial: Trial, arm: int, estimand: str) -> list[dict[str, Any]]:
    if (design := study.design) is None or study.encoder is None:
        return []
    columns = np.flatnonzero(design.layout.spread > 0)
    weighted = observed = _compared(design, replace(trial, propensity=None), arm, columns)
    if estimand != "ate":
        rows = design.take(trial.pair_rows(arm))
        weighted = _compared(rows, _weighted_pair(trial, arm, estimand), 1, columns)
    elif trial.propensity is not None:
        weighted = _compared(design, trial, arm, columns)
    found = {"observed": observed, "weighted": weighted}
    names = study.encoder.column_names()
    return [
        {"arm": trial.arms[arm], "feature": names[column]}
        | {
            prefix + name: float(measures[measure][place])
            for measure, prefix in enumerate(("", "spread_", "ks_"))
            for name, measures in found.items()
        }
        for place, column in enumerate(columns)
    ]


def _compared(design: Design, trial: Trial, arm: int, columns: Array) -> list[Array]:
    """The columns' standardised differences, ratios of spreads, and distances."""
    shares = [trial.share * (trial.arm == code) for code in (0, arm)]
    means = np.array([design.products(share)[1:] for share in shares])
    squares = np.array([design.group_squares(np.sqrt(share), None) for share in shares])
    control, treated = np.sqrt((squares - means**2).clip(_LEAST_VARIANCE))[:, columns]
    gap = (means[1] - means[0])[columns] / design.layout.spread[columns]
    return [gap, treated / control, _distances(design, shares[1] - shares[0])[columns]]


def _distances(design: Design, signed: Array) -> Array:
    """For each column, the largest sum of ``signed``, whose total is 0, up to any value."""
    distances = [_distance(column, signed) for column in design.dense.T]
    if design.sparse is not None:
        by_column = design.sparse.tocsc()
        for start, stop in pairwise(by_column.indptr):
            values, own = by_column.data[start:stop], signed[by_column.indices[start:stop]]
            distances.append(_distance(np.append(values, 0), np.append(own, -own.sum())))
    return np.array(distances)


def _distance(values: Array, signed: Array) -> float:
    by_value = np.bincount(np.unique(values, return_inverse=True)[1], signed)
    return float(np.abs(by_value.cumsum()).max())
