"""What explains an uplift model, for the arms whose effect is shown to vary."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._base.results import ResultTable
from halfseen._causal.study import Study
from halfseen.analysis.evidence import UpliftEvidence
from halfseen.effects.average import effect_of
from halfseen.effects.cells import cell_of
from halfseen.explain.curves import curve_of, trial_evidence
from halfseen.explain.segments import Leaf, leaves_of
from halfseen.explain.shapley import OTHERS, importance_of
from halfseen.explain.subject import subjects
from halfseen.inference import ALPHA, Estimate, critical_value
from halfseen.uplift import UpliftTree

_MOST_CURVES = 3  # each takes a plot in the report
_LEAST_SHARE = 0.15  # of the importance, for a feature to get one
# Each rule's share of the 5%: half for rules of each length, and half of that for their opposites.
_ERROR_BUDGET = ALPHA / 4
_LEAST_ERROR = 1e-12  # a level still nearer to 1 would be lost to rounding


@dataclass(frozen=True)
class Segments:
    """Rules that sum up the scores, with the effects measured in them, best predicted first.

    The same rows choose and measure, so each interval holds for every rule that could have been
    chosen (Bonferroni's method, weighted towards short rules). So it is valid after any search.

    Attributes
    ----------
    table : each ``rule``, its ``share``, its mean score ``predicted``, and its ``effect`` or None
    rest : the effect outside the first segment, where that clearly differs from the effect in it
    """

    table: ResultTable
    rest: Estimate | None

    @classmethod
    def of(cls, study: Study, arm: int, scores: Array, sign: int, drivers: Any = None) -> Segments:
        encoder, design = study.features
        leaves = _pruned(leaves_of(scores, design, encoder, 2, drivers), study, arm)
        leaves.sort(key=lambda leaf: -sign * scores[leaf.inside].mean())
        rows = [
            {
                "rule": leaf.rule,
                "share": float(np.average(leaf.inside, weights=study.trial.weight)),
                "predicted": float(scores[leaf.inside].mean()),
                "effect": _measured(study, arm, leaf, leaf.inside),
            }
            for leaf in leaves
        ]
        best: Any = rows[0]["effect"]
        rest = best and _measured(study, arm, leaves[0], ~leaves[0].inside)
        if rest is not None and not sign * _z_score(best, rest) > critical_value(best.level):
            rest = None
        return cls(ResultTable(rows), rest)


@dataclass(frozen=True)
class Drivers:
    """By arm: ``segments`` and ``importance``. By feature and then by arm: ``curves``.

    Segments are a tree that measured them and the arm's place in it, or those of the scores.
    """

    segments: dict[str, tuple[UpliftTree, int] | Segments]
    importance: dict[str, ResultTable]
    curves: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, model: Any, study: Study, evidence: UpliftEvidence, scores: Array) -> Drivers:
        """``scores`` are the out-of-sample effects, (n, treated arms)."""
        encoder, design = study.features
        places = {name: place for place, name in enumerate(evidence.arms)}
        varying = {name: p for name, p in places.items() if evidence.arms[name].verdict.varies}
        names, predict = encoder.schema.names, list(subjects(model, None).values())
        tables = {name: importance_of(predict[p], design, names) for name, p in varying.items()}
        segments: dict[str, tuple[UpliftTree, int] | Segments]
        if isinstance(model, UpliftTree):
            segments = {name: (model, place) for name, place in places.items()}
        else:
            sign = evidence.goal.sign
            segments = {
                n: Segments.of(study, p + 1, scores[:, p], sign, tables[n])
                for n, p in varying.items()
            }
        seen = {name: trial_evidence(study, p + 1, scores[:, p]) for name, p in varying.items()}
        curves = {
            feature: {
                name: curve_of(each, design, encoder, names.index(feature))
                for name, each in seen.items()
            }
            for feature in leading_features(list(tables.values()))
        }
        return cls(segments, tables, curves)


def leading_features(tables: list[ResultTable], most: int = _MOST_CURVES) -> list[str]:
    rows = sorted((row for table in tables for row in table), key=lambda row: -row["share"])
    clear = [
        row["feature"] for row in rows if row["share"] >= _LEAST_SHARE and row["feature"] != OTHERS
    ]
    return list(dict.fromkeys(clear))[:most]


def _pruned(leaves: list[Leaf], study: Study, arm: int) -> list[Leaf]:
    """A second split goes unless the outcomes bear it out, since it may be the model's noise."""
    kept = []
    for _, group in groupby(leaves, lambda leaf: id(leaf.parent)):
        pair = list(group)
        if (parent := pair[0].parent) and parent.parent and len(pair) == 2:
            one, other = (_measured(study, arm, leaf, leaf.inside) for leaf in pair)
            pair = [parent] if one and other and abs(_z_score(one, other)) < 2 else pair
        kept += pair
    return kept


def _z_score(one: Estimate, other: Estimate) -> float:
    return (one.estimate - other.estimate) / (math.hypot(one.std_error, other.std_error) or TINY)


def _measured(study: Study, arm: int, leaf: Leaf, inside: Array) -> Estimate | None:
    cell, error = cell_of(study, arm, inside), _ERROR_BUDGET / leaf.n_alike
    if cell is None or error < _LEAST_ERROR:
        return None
    return effect_of(cell[0], arm, cell[1], 1 - error)
