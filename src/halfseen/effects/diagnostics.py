"""Balance and overlap: how alike the arms are, before and after weighting."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.display import Result
from halfseen.partitions import use_threads
from halfseen.results import ResultTable
from halfseen.tables.columns import read_column
from halfseen.trial.overlap import Overlap, overlap_of
from halfseen.trial.study import Study, read_study


@dataclass(frozen=True)
class Balance(Result):
    """How alike the arms are.

    Attributes
    ----------
    table : ResultTable
        For each treated ``arm`` and each number, level or missing-value flag (``feature``), the
        difference from the control in standard deviations: as ``observed``, and ``weighted`` by
        the inverse propensities. The largest come first. Above 0.1 is commonly called imbalance.
    overlap : list of Overlap
        For each arm, the control first.
    arm, propensity : (n,) codes into ``overlap``, and (n, arms) chances
    """

    table: ResultTable
    overlap: list[Overlap]
    arm: Array
    propensity: Array


@use_threads(-1)
def balance(X: Any, treatment: Any, **options: Any) -> Balance:
    """Compare the arms' features. Unlike the estimators, it reports a flawed design, not refuses.

    The options are those of :class:`halfseen.trial.study.StudyOptions`.
    """
    no_outcome = np.zeros(len(read_column(treatment, "treatment")))
    given: Any = options | {"X": X}
    return balance_of(read_study(no_outcome, treatment, given, is_checked=False))


def balance_of(study: Study) -> Balance:
    trial, design, encoder = study.trial, study.design, study.encoder
    assert design is not None and encoder is not None
    spread, names = design.layout.spread, encoder.column_names()
    rows = []
    for arm in trial.treated_arms:
        versions = (replace(trial, propensity=None), trial)
        observed, weighted = (design.products(each.signed_share(arm))[1:] for each in versions)
        rows += [
            {
                "arm": trial.arms[arm],
                "feature": names[column],
                "observed": float(observed[column] / spread[column]),
                "weighted": float(weighted[column] / spread[column]),
            }
            for column in np.flatnonzero(spread > 0)
        ]
    rows.sort(key=lambda row: -max(abs(row["observed"]), abs(row["weighted"])))
    chances = np.column_stack([trial.chance(arm) for arm in range(len(trial.arms))])
    return Balance(ResultTable(rows), overlap_of(trial), trial.arm, chances)
