"""Blending AutoPU's candidates, and boosting what they leave."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import brentq, minimize

from halfseen._base.arrays import Array, State
from halfseen._data.design import Design, Layout
from halfseen._engines.objectives import Objective, sigmoid
from halfseen._engines.stacking import weights_by_loss
from halfseen._engines.terms.model import TermSum
from halfseen._engines.trees.boosting import boost
from halfseen._parallel.blocks import summed
from halfseen.learners import Boosting, LinearModel, models_from_state
from halfseen.learners.boosted import BoostedModel, boosting_plan
from halfseen.pu.auto.candidates import Candidate, Candidates

_BOOSTING = Boosting(300, min_gain=6)
_RECALIBRATION_PENALTY = np.array([1.0, 20.0])


@dataclass(frozen=True)
class Margin:
    """A logit: a model of its own columns, plus terms of all the features if there are any."""

    own: Any
    terms: TermSum | None = None

    def margins(self, design: Design, columns: Design | None = None) -> Array:
        margins = self.own.margins(design if columns is None else columns)
        return margins if self.terms is None else margins + self.terms.margins(design)

    def predict(self, design: Design, columns: Design | None = None) -> Array:
        return sigmoid(self.margins(design, columns))

    def shifted(self, by: float) -> Margin:
        linear = getattr(self.own, "start", self.own)
        moved = replace(
            linear, parameters=np.append(linear.parameters[0] + by, linear.parameters[1:])
        )
        return replace(self, own=moved if linear is self.own else replace(self.own, start=moved))

    def state(self) -> State:
        return {"own": self.own.state(), "terms": self.terms and self.terms.state()}

    @classmethod
    def from_state(cls, state: State, layout: Layout, own: Layout) -> Margin:
        terms = None if state["terms"] is None else TermSum.from_state(state["terms"], layout)
        return cls(models_from_state([state["own"]], own, 1)[0], terms)


@dataclass(frozen=True)
class Blend:
    """The class and the propensity, with the candidates and their blended out-of-fold margins."""

    models: list[Margin]
    candidates: list[Candidate]
    held_out: Array
    record: list[dict[str, Any]]


def fit_blend(maker: Candidates) -> Blend:
    candidates, objective = maker.fit_all(), maker.objective
    weights = weights_by_loss([each.loss / objective.weight_noise() for each in candidates])
    fitted, held_out = (
        np.tensordot(weights, np.stack([getattr(each, name) for each in candidates]), 1)
        for name in ("fitted", "held_out")
    )
    shift, stretch = _recalibration(maker, held_out)
    for margins in (fitted, held_out):
        margins[0] = shift + stretch * margins[0]
    models = [
        _blended(candidates, weights * by, m) for m, by in enumerate([stretch, 1][: len(fitted)])
    ]
    models[0] = models[0].shifted(shift)
    if maker.is_flexible:
        plan = *boosting_plan(_BOOSTING), maker.random
        trees = boost(maker.designs, objective, list(fitted), maker.rows.groups, *plan)
        if len(trees[0]):
            pairs = zip(models, trees, strict=True)
            models = [replace(model, own=BoostedModel(model.own, each)) for model, each in pairs]
    if maker.known is not None:
        models.append(Margin(maker.known[0]))
    record = [
        {
            "model": c.name,
            "weight": float(w),
            "log_likelihood": -c.loss / len(maker.rows),
            "prior": c.prior,
        }
        for c, w in zip(candidates, weights, strict=True)
    ]
    return Blend(models, candidates, held_out, record)


def _recalibration(maker: Candidates, held_out: Array) -> tuple[float, float]:
    """What to add to the class's logit and to multiply it by, since penalties flatten it."""
    centre = maker.mean(held_out[0])

    def loss(change: Array) -> tuple[float, Array]:
        value, slope = _recalibrated(maker.objective, held_out, centre, change)
        pull = _RECALIBRATION_PENALTY * change
        return value + pull @ change / 2, pull + slope

    shift, more = minimize(loss, np.zeros(2), jac=True, bounds=[(-5, 5), (-0.5, 1)]).x
    return shift - more * centre, 1 + more


@summed
def _recalibrated(
    objective: Objective, held_out: Array, centre: float, change: Array
) -> tuple[float, Array]:
    """The loss after a shift and a stretch of the class's logit, and its gradient by those."""
    centred = held_out[0] - centre
    value, slopes = objective.terms([held_out[0] + change[0] + change[1] * centred, *held_out[1:]])
    return value, np.array([slopes[0].sum(), slopes[0] @ centred])


def _blended(candidates: list[Candidate], weights: Array, margin: int) -> Margin:
    parts = [
        (each.models[margin], weight) for each, weight in zip(candidates, weights, strict=True)
    ]
    linear = [(model, weight) for model, weight in parts if isinstance(model, LinearModel)]
    terms = [(model, weight) for model, weight in parts if isinstance(model, TermSum) and weight]
    parameters = np.sum([weight * model.parameters for model, weight in linear], axis=0)
    return Margin(
        replace(linear[0][0], parameters=parameters),
        TermSum.weighted(*zip(*terms, strict=True)) if terms else None,
    )


def moved_to_prior(maker: Candidates, models: list[Margin], prior: float) -> list[Margin]:
    """The models shifted to give this share of positives, and the seen share of labels."""
    margins = [m.margins(maker.design, own) for m, own in zip(models, maker.designs, strict=True)]

    def shift(margin: Array, among: Any, wanted: float) -> float:
        reach = 40 + np.abs(margin).max()
        return brentq(lambda by: maker.mean(among * sigmoid(margin + by)) - wanted, -reach, reach)

    first = shift(margins[0], 1.0, prior)
    labelled = min(maker.mean(maker.rows.labelled), 0.999 * prior)
    second = shift(margins[1], sigmoid(margins[0] + first), labelled)
    return [models[0].shifted(first), models[1].shifted(second)]
