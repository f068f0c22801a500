"""The strata of a trial."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._data.tables.text import level_text
from halfseen.analysis.supplement import Basis, Finder, Supplement
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.report import Passage
from halfseen.report.strata import strata_passage
from halfseen.report.wording import Wording

_MOST_LISTED = 30  # the largest; pairs or sites by the hundred would fill the report


@dataclass(frozen=True)
class StrataFindings(Supplement):
    """``rows`` and ``shares`` are for the largest strata, ``names``; ``shares`` is by arm too."""

    columns: list[str]
    count: int
    arms: list[str]
    names: list[str]
    rows: Array
    shares: Array

    def summary(self) -> State:
        listed = {
            name: {"rows": int(rows), "shares": dict(zip(self.arms, shares.tolist(), strict=True))}
            for name, rows, shares in zip(self.names, self.rows, self.shares, strict=True)
        }
        return {"strata": {"columns": self.columns, "count": self.count, "largest": listed}}

    def passage(self, wording: Wording) -> Passage:
        return strata_passage(self, wording)


def prepare(columns: TrialColumns) -> Finder | None:
    return _found if columns.strata else None


def _found(basis: Basis) -> StrataFindings:
    strata, trial = basis.study.strata, basis.study.trial
    assert strata is not None
    sizes = strata.table(trial.arm, len(trial.arms), trial.weight)
    rows = strata.totals(1.0 * (trial.weight > 0))
    count = int(np.count_nonzero(rows))
    shown = np.sort(np.argsort(-rows, kind="stable")[: min(count, _MOST_LISTED)])
    return StrataFindings(
        strata.columns,
        count,
        [*map(level_text, trial.arms)],
        [strata.names[code] for code in shown],
        rows[shown],
        sizes[shown] / sizes[shown].sum(axis=1, keepdims=True),
    )
