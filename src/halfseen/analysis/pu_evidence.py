"""What a PU model's out-of-sample scores say: how many positives are hidden, and who they are."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.folds import sample_of
from halfseen._base.results import ResultTable
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._engines.objectives import hidden_probability
from halfseen.analysis.drivers import leading_features
from halfseen.analysis.pu_scores import HeldOut
from halfseen.explain.curves import curve_of, label_evidence
from halfseen.explain.segments import segments_of
from halfseen.explain.shapley import importance_of
from halfseen.explain.subject import subjects
from halfseen.inference import Estimate
from halfseen.pu import HiddenPositives
from halfseen.pu.assumptions import ANCHORS, footing_of, is_unbounded
from halfseen.pu.auto.prior import is_narrow
from halfseen.pu.hidden import hidden_list, is_open, n_found, shift_to, shifted, with_known

# Drivers that move a chance by less than this share of its mean are not worth a picture.
_LEAST_IMPORTANCE = 0.02
# The shortest list whose stability means anything, and how many lengths are looked at.
_SHORTEST, _N_LENGTHS = 10, 25


@dataclass(frozen=True)
class Cut:
    """The list for a wanted precision: its length in the sample, and its size in the table."""

    precision: float
    length: int
    lowest: float
    n_rows: int
    expected: float

    def summary(self) -> State:
        return {"precision": self.precision, "rows": self.n_rows, "expected": self.expected}


@dataclass(frozen=True)
class PUEvidence:
    """The counts are of all the rows. The rest is from a sample, where they are very many.

    Attributes
    ----------
    n_hidden : the positives among the unlabelled rows, with the ``n_found`` by checks
    n_open : the rows that are neither labelled nor checked
    hidden, naive : the sample's open rows, by our ranking and by the chance of a label
    length : of the list that the text speaks of
    stability : by ``length``, the share of the list that other rankings keep
    drivers : for "class" and "propensity", the features' importance and the first one's curve
    """

    prior: Estimate
    footing: str
    n_hidden: Estimate
    n_rows: int
    n_labelled: int
    n_open: int
    n_found: int
    n_sampled: int
    is_weighted: bool
    is_case_control: bool
    is_increasing: bool
    is_unbounded: bool
    hidden: HiddenPositives
    naive: HiddenPositives
    cut: Cut | None
    length: int
    stability: ResultTable
    segments: ResultTable
    drivers: dict[str, tuple[ResultTable, dict[str, Any]]]
    calibration: ResultTable

    @property
    def is_identified(self) -> bool:
        return is_narrow(self.prior) and not self.is_unbounded

    @property
    def is_assumed(self) -> bool:
        """Whether the count rests on the model's assumptions, as it still does after a review."""
        return self.footing not in ANCHORS and self.n_open > 0

    @property
    def n_checked(self) -> int:
        return self.n_rows - self.n_labelled - self.n_open

    @property
    def stands_for(self) -> float:
        """How many of the table's open rows each of the list's is."""
        return self.n_open / max(len(self.hidden.rows), 1)

    @classmethod
    def of(cls, held: HeldOut, precision: float | None) -> PUEvidence:
        model, some, footing = held.model, sample_of(held.positive), footing_of(held.model)
        design, rows = model._encoder.design(held.X).take(some), held.rows.take(some)
        positive, chance = held.positive[some], held.chance[some]
        n_hidden = getattr(model, "n_hidden_", None) or _hidden_count(held)
        n_open, found = int(np.count_nonzero(is_open(held.rows))), n_found(held.rows)
        total = n_hidden.plus(-found).times(np.count_nonzero(is_open(rows)) / max(n_open, 1))
        hidden = hidden_list(rows, positive, chance, total, footing in ANCHORS)
        cut = None if precision is None else _cut(held, hidden, precision)
        length = (cut and cut.length) or max(1, len(hidden.rows) // 10)
        refitted = model._chances(design)
        rivals = {
            "refitted": [
                hidden_probability(refitted[0], with_known(rows, refitted[1]), 0 * chance)
            ],
            "splits": held.under_splits,
            "naive": [positive * chance],
        }
        segments, drivers = ResultTable([]), _drivers(model, design, rows, hidden, positive, chance)
        if len(hidden.rows):
            likely = np.diff(hidden.expected, prepend=0)
            table = drivers["class"][0] if "class" in drivers else None
            segments = segments_of(likely, design.take(hidden.rows), model._encoder, 2, table)
        return cls(
            model.prior_estimate_,
            footing,
            n_hidden,
            len(held.rows),
            int(held.rows.labelled.sum()),
            n_open,
            int(found),
            len(rows),
            bool(np.ptp(rows.weight)),
            bool(model.case_control),
            getattr(model, "labelling", None) == "increasing",
            is_unbounded(model),
            hidden,
            hidden._ranked_by(positive * chance),
            cut,
            length,
            _stability(hidden, rivals, length),
            segments,
            drivers,
            _calibration(rows, positive * chance),
        )


def _hidden_count(held: HeldOut) -> Estimate:
    """For a model that gives only its prior."""
    prior, rate, rows = held.model.prior_estimate_, held.model.label_rate_, held.rows
    # Weights give shares of the population, and the count is of the rows in the table.
    hidden = hidden_probability(held.positive, held.chance, rows.labelled) - rows.labelled
    scale = hidden.sum() / (np.average(hidden, weights=rows.weight) or 1)
    # In a case-control sample the prior is of the unlabelled rows.
    share = prior.times(1 - rate) if held.model.case_control else prior.plus(-rate)
    return share.times(scale).clipped(0, float(len(rows) - rows.labelled.sum()))


def _cut(held: HeldOut, hidden: HiddenPositives, precision: float) -> Cut:
    length = len(hidden.select(precision))
    lowest = float(hidden.probability[length - 1]) if length else np.inf
    n_rows = int(np.count_nonzero(held.is_listed(lowest)))
    expected = n_rows * float(hidden.expected[length - 1]) / length if length else 0.0
    return Cut(precision, length, lowest, n_rows, expected)


def _stability(hidden: HiddenPositives, rivals: dict[str, list[Array]], length: int) -> ResultTable:
    """Of several rankings under one name, the least like ours counts."""
    count = len(hidden.rows)
    if count < 4 * _SHORTEST:
        return ResultTable([])
    lengths = np.union1d(np.geomspace(_SHORTEST, count // 2, _N_LENGTHS).astype(int), length)

    def kept(score: Array) -> Array:
        # A row is in both lists from the later of its two places on.
        later = np.maximum(np.argsort(-score[hidden.rows], kind="stable"), np.arange(count))
        return np.searchsorted(np.sort(later), lengths) / lengths

    shares = {name: np.min([*map(kept, each)], axis=0) for name, each in rivals.items() if each}
    return ResultTable(
        [
            {"length": int(size)} | {name: float(each[place]) for name, each in shares.items()}
            for place, size in enumerate(lengths)
        ]
    )


def _drivers(
    model: Any,
    design: Design,
    rows: Labelled,
    hidden: HiddenPositives,
    positive: Array,
    chance: Array,
) -> dict[str, tuple[ResultTable, dict[str, Any]]]:
    """A curve also has what the model predicts at the two ends of the count's range."""
    found, encoder, labelled = {}, model._encoder, positive * chance
    names, total, ends = encoder.schema.names, hidden.total, []
    if total is not None and total.low < total.high:
        score = hidden_probability(positive, chance, 0 * chance)
        shifts = (shift_to(hidden.probability, end) for end in (total.low, total.high))
        ends = [labelled + (1 - labelled) * shifted(score, shift) for shift in shifts]
    for of, own in (("class", positive), ("propensity", chance)):
        table = importance_of(subjects(model, of)[of], design, names)
        if table[0]["importance"] < _LEAST_IMPORTANCE * own.mean():
            continue
        seen, curves = label_evidence(rows, positive, chance, of), {}
        at_ends = ends if of == "class" else [labelled / end for end in ends]
        for name in leading_features([table], 1):
            curves[name], *others = (
                curve_of(replace(seen, predicted=each), design, encoder, names.index(name))
                for each in (own, *at_ends)
            )
            for line, *ends_of_line in zip(curves[name], *others, strict=True) if others else ():
                line["lowest"], line["highest"] = sorted(e["predicted"] for e in ends_of_line)
        found[of] = table, curves
    return found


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
