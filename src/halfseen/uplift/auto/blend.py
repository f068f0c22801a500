"""The weighted sums of members that AutoUplift keeps: of one arm's effect, and of the outcome."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._data.design import Design, Layout
from halfseen._parallel.blocks import rowwise
from halfseen.inference import Estimate
from halfseen.uplift.auto.calibration import Calibration
from halfseen.uplift.auto.members import Member, Setting

# In units of the outcome's spread. Intervals need its square.
_LARGEST_CONSTANT = 1e100
# The record keeps the candidates' own names, which saved models and ``blend_`` have too.
_IN_WORDS = {
    "linear model of odds": "logistic regression of the outcome",
    "linear model of amounts": "linear regression of the outcome",
    "terms on odds": "curves and interactions for the outcome's log odds",
    "terms on amounts": "curves and interactions for the outcome",
    "terms on ratios": "curves and interactions for the outcome on a log scale",
    "terms on any amount and its size": "two-part model of whether the outcome is 0 and its size",
    "terms of the effect": "curves and interactions for the effect",
    "curve in the baseline": "effect as a curve in the predicted baseline outcome",
    "line through the outliers": "effect as a line that extends to a feature's outliers",
    "forest": "causal forest",
    "boosting": "boosted trees",
    "extra trees": "extremely randomised trees",
    "kernel": "Gaussian kernel regression",
    "clusters": "clusters of similar rows",
    "clusters of components": "clusters of rows with similar principal components",
}


@dataclass(frozen=True)
class Blend:
    """The effect is ``unit`` times the calibrated ``constant + weights @ the members' effects``."""

    unit: float
    constant: float
    weights: Array
    members: list[Member]
    setting: Setting
    record: list[dict[str, Any]]
    """Each candidate's name, weight and gain."""
    calibration: Calibration | None = None

    @rowwise
    def effect(self, design: Design) -> Array:
        return self.unit * self.combined(self.by_member(design))

    @rowwise
    def by_member(self, design: Design) -> Array:
        """The members' effects, (members, n)."""
        effects = [member.effect(design, self.setting) for member in self.members]
        return np.reshape(effects, (len(effects), len(design)))

    @rowwise
    def combined(self, effects: Array) -> Array:
        # Not a matrix product, whose rounding can differ between equal rows and so break ties.
        total = self.constant + (self.weights[:, None] * effects).sum(axis=0)
        return total if self.calibration is None else self.calibration.applied(total)

    def describe(self) -> str:
        if len(self.record) == 1:
            return "a constant effect, with too few rows, groups or events to try anything else."
        used = sorted((row for row in self.record if row["weight"]), key=lambda row: -row["weight"])
        used = [row | {"model": _IN_WORDS.get(row["model"], row["model"])} for row in used]
        parts = ", ".join(f"{row['weight']:.0%} {row['model']}" for row in used)
        best = max(used, key=lambda row: row["gain"].low)
        if best["gain"].is_positive:
            return f"{parts}. On unseen rows, {best['model']} beat a constant effect most clearly."
        return f"{parts}. On unseen rows none clearly beat a constant effect by itself."

    def state(self) -> State:
        return vars(self) | {
            "members": [member.state() for member in self.members],
            "setting": asdict(self.setting),
            "record": [row | {"gain": row["gain"].to_dict()} for row in self.record],
            "calibration": self.calibration and asdict(self.calibration),
        }

    @classmethod
    def from_state(cls, state: State, layout: Layout) -> Blend:
        members = [Member.from_state(each, layout) for each in state["members"]]
        setting = Setting.from_state(state["setting"])
        record = [
            entry(r["model"], r["weight"], Estimate.from_dict(r["gain"])) for r in state["record"]
        ]
        if not any(row["weight"] for row in record):
            raise ValueError("no candidate has a weight")
        weights = state["weights"].reshape(len(members))
        saved = state.get("calibration")
        calibration = None if saved is None else Calibration.from_state(saved)
        unit, constant = float(state["unit"]), float(state["constant"])
        if abs(constant) > _LARGEST_CONSTANT:
            raise ValueError("the constant effect is out of range")
        return cls(unit, constant, weights, members, setting, record, calibration)


@dataclass(frozen=True)
class ControlOutcome:
    """The outcome under control is ``origin + unit * weights @ the members' outcomes``."""

    origin: float
    unit: float
    weights: Array
    members: list[Member]
    setting: Setting

    @rowwise
    def expected(self, design: Design) -> Array:
        total = np.zeros(len(design))
        for weight, member in zip(self.weights, self.members, strict=True):
            total += weight * member.outcomes(design, self.setting)[0]
        return self.origin + self.unit * total

    def state(self) -> State:
        members = [member.state() for member in self.members]
        return vars(self) | {"members": members, "setting": asdict(self.setting)}

    @classmethod
    def from_state(cls, state: State, layout: Layout) -> ControlOutcome:
        members = [Member.from_state(each, layout) for each in state["members"]]
        if not all(member.links for member in members):
            raise ValueError("a model of the outcome has no link")
        weights, setting = state["weights"].reshape(len(members)), state["setting"]
        scale = float(state["origin"]), float(state["unit"])
        return cls(*scale, weights, members, Setting.from_state(setting))


def entry(name: Any, weight: Any, gain: Estimate) -> dict[str, Any]:
    """A row of a blend's record."""
    return {"model": str(name), "weight": float(weight), "gain": gain}
