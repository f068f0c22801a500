"""What a PU model's out-of-sample scores say: how many positives are hidden, and who they are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import sample_of
from halfseen._base.results import ResultTable
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._engines.objectives import hidden_probability
from halfseen.analysis.drivers import leading_features
from halfseen.explain.curves import curve_of, label_evidence
from halfseen.explain.segments import segments_of
from halfseen.explain.shapley import importance_of
from halfseen.explain.subject import subjects
from halfseen.inference import Estimate
from halfseen.pu import HiddenPositives, hidden_positives
from halfseen.pu.auto.prior import is_narrow

# Drivers that move a chance by less than this share of its mean are not worth a picture.
_LEAST_IMPORTANCE = 0.02


@dataclass(frozen=True)
class PUEvidence:
    """From the rows or, where they are very many, from a sample.

    Attributes
    ----------
    stands_for : how many of the table's rows each of the ``n_sampled`` is
    hidden_counts : the hidden positives among those: at the prior, and at its low and high end
    drivers : for "class" and "propensity", the features' importance and the first one's curve
    """

    prior: Estimate
    label_rate: float
    n_sampled: int
    stands_for: float
    is_weighted: bool
    is_audited: bool
    is_case_control: bool
    hidden: HiddenPositives
    hidden_counts: list[float]
    segments: ResultTable
    drivers: dict[str, tuple[ResultTable, dict[str, Any]]]
    calibration: ResultTable

    @property
    def is_identified(self) -> bool:
        return is_narrow(self.prior)

    @classmethod
    def of(
        cls,
        model: Any,
        design: Design,
        rows: Labelled,
        positive: Array,
        chance: Array,
        audit: Array | None,
    ) -> PUEvidence:
        """``positive`` and ``chance`` are the rows' class probabilities and propensities."""
        some, n_rows, encoder = sample_of(positive), len(rows), model._encoder
        design, rows, positive, chance = (
            design.take(some),
            rows.take(some),
            positive[some],
            chance[some],
        )
        # An audited row's class is known, as in scores.csv.
        known = (
            positive if audit is None else np.where(np.isnan(audit[some]), positive, audit[some])
        )
        hidden = hidden_positives(rows.labelled, known, chance.clip(max=1 - 1e-12))
        drivers, names = {}, encoder.schema.names
        for of, own in (("class", positive), ("propensity", chance)):
            table = importance_of(subjects(model, of)[of], design, names)
            if table[0]["importance"] >= _LEAST_IMPORTANCE * own.mean():
                seen, leading = (
                    label_evidence(rows, positive, chance, of),
                    leading_features([table], 1),
                )
                drivers[of] = (
                    table,
                    {n: curve_of(seen, design, encoder, names.index(n)) for n in leading},
                )
        return cls(
            model.prior_estimate_,
            float(rows.labelled.mean()),
            len(rows),
            n_rows / len(rows),
            bool(np.ptp(rows.weight)),
            audit is not None,
            getattr(model, "case_control", False),
            hidden,
            _hidden_counts(model, rows, positive, chance),
            segments_of(hidden.probability, design.take(hidden.rows), encoder),
            drivers,
            _calibration(rows, positive * chance),
        )


def _hidden_counts(model: Any, rows: Labelled, positive: Array, chance: Array) -> list[float]:
    prior, rate = model.prior_estimate_, model.label_rate_
    is_apart = getattr(model, "case_control", False)  # the prior is then of the unlabelled
    # Weights give shares of the population, and the count is of the rows in the table.
    hidden = hidden_probability(positive, chance, rows.labelled) - rows.labelled
    scale = hidden.sum() / (np.average(hidden, weights=rows.weight) or 1)
    return [
        scale * (share * (1 - rate) if is_apart else max(share - rate, 0))
        for share in (prior.estimate, prior.low, prior.high)
    ]


def _calibration(rows: Labelled, chance: Array) -> ResultTable:
    """The predicted and the observed share of labels, by tenth of the former."""
    edges = np.quantile(chance, np.linspace(0, 1, 2 + min(9, len(chance) // 100))[1:-1])
    cell, table = np.searchsorted(edges, chance), []
    for inside in (np.flatnonzero(cell == each) for each in np.unique(cell)):
        part = rows.take(inside)
        if len(np.unique(inside if part.groups is None else part.groups)) > 1 and part.weight.any():
            observed = part.mean(part.labelled).clipped(0, 1)
            table.append({"predicted": float(part.mean(chance[inside])), "observed": observed})
    return ResultTable(table)
