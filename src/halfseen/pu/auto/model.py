"""A fitted AutoPU: its candidates, and the plausible splits of a label's chance into f and e."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import wrightomega

from halfseen._base.arrays import TINY, Array, State
from halfseen._data.design import Design, Layout
from halfseen._engines.objectives import sigmoid
from halfseen._engines.terms.model import TermSum
from halfseen._parallel.blocks import rowwise
from halfseen.learners import models_from_state
from halfseen.pu.auto.drivers import DriverShapes

# No logit is moved further than this to meet a given prior.
_FARTHEST_TILT = 30.0
_TINY, UNBOUNDED = TINY, 1e300


@dataclass(frozen=True)
class Member:
    """A model whose values become a logit, which stays within ``reach`` of zero.

    A forest's values are ratios, which may be 0 or pass 1, and get a ``floor`` and a logarithm.
    """

    model: Any
    reach: float
    floor: float | None = None
    reads_drivers: bool = False

    def logits(self, design: Design, drivers: Design) -> Array:
        return self.as_logits(self.model.margins(drivers if self.reads_drivers else design))

    def as_logits(self, values: Array) -> Array:
        if self.floor is not None:
            values = np.log(np.maximum(values, 0) + self.floor) + values
        return values.clip(-self.reach, self.reach)

    def probabilities(self, logits: Array) -> Array:
        """What the model itself says, undoing a forest's logarithm."""
        if self.floor is None:
            return sigmoid(logits)
        return (wrightomega(logits + self.floor) - self.floor).clip(0, 1)

    def state(self) -> State:
        return vars(self) | {"model": self.model.state()}

    @classmethod
    def from_state(cls, state: State, layout: Layout, drivers: Layout) -> Member:
        reads_drivers, floor = bool(state["reads_drivers"]), state["floor"]
        if not (state["reach"] > 0 and (floor is None or floor > 0)):
            raise ValueError("a candidate's bounds are wrong")
        (model,) = models_from_state([state["model"]], drivers if reads_drivers else layout, 1)
        return cls(model, float(state["reach"]), floor and float(floor), reads_drivers)


@dataclass(frozen=True)
class Splits:
    """Each split's weight, the coefficients (splits, columns) of its two logits, and its tilt.

    The columns of a ``table`` are a constant, the members' logits, and the drivers' shapes.

    A tilt changes the split and not the chance of a label. Above zero it adds to the class's
    logit, so that less clear positives are labelled less. Below zero it is the logarithm of the
    highest that the class probability gets.
    """

    weights: Array
    of_class: Array
    of_propensity: Array
    tilts: Array

    def each(self, table: Array) -> tuple[Array, Array]:
        """The class probabilities and the propensities, (splits, n)."""
        logits, tilts = self.of_class @ table.T, self.tilts[:, None]
        chance, positive = sigmoid(self.of_propensity @ table.T), sigmoid(logits)
        if not self.tilts.any():
            return positive, chance
        tilted = sigmoid(logits + tilts.clip(0)) * np.maximum(np.exp(tilts.clip(max=0)), chance)
        return tilted, np.minimum(chance * (positive / tilted.clip(_TINY)), 1)

    def mean(self, table: Array) -> tuple[Array, Array]:
        """The posterior means. The propensity's is harmonic, which keeps the product f e."""
        positive, chance = self.each(table)
        inverse = self.weights @ (1 / chance.clip(_TINY))
        return (self.weights @ positive).clip(0, 1), np.minimum(1 / inverse, 1)

    def priors(self, table: Array, weight: Array) -> Array:
        return self.each(table)[0] @ weight / weight.sum()

    def held_within(self, low: float, high: float, table: Array, weight: Array) -> Splits:
        """With each split tilted as little as puts its prior in this range."""
        tilts = self.tilts.copy()
        for place, prior in enumerate(self.priors(table, weight)):
            if not low <= prior <= high:
                alone = replace(self.take([place]), weights=np.ones(1))
                (tilts[place],) = alone.moved_to(min(max(prior, low), high), table, weight).tilts
        return replace(self, tilts=tilts)

    def moved_to(
        self, prior: float, table: Array, weight: Array, change: Array | None = None
    ) -> Splits:
        """With all tilted alike, so that the mean class probability is ``prior`` or nearest it."""

        def excess(by: float) -> float:
            positive = chances_of(replace(self, tilts=self.tilts + by), table, change)[0]
            return float(np.average(positive, weights=weight)) - prior

        ends = -_FARTHEST_TILT, _FARTHEST_TILT
        below, above = map(excess, ends)
        by = ends[above <= 0] if below >= 0 or above <= 0 else brentq(excess, *ends, xtol=1e-9)
        return replace(self, tilts=self.tilts + by)

    def of_columns(self, columns: list[int]) -> Splits:
        of_class, of_propensity = self.of_class[:, columns], self.of_propensity[:, columns]
        return replace(self, of_class=of_class, of_propensity=of_propensity)

    def take(self, places: Any) -> Splits:
        return Splits(*(part[places] for part in vars(self).values()))

    @classmethod
    def from_state(cls, state: State, n_columns: int) -> Splits:
        (count,), weights = state["weights"].shape, state["weights"]
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            raise ValueError("the splits' weights are no shares")
        of_class, of_propensity = (
            state[name].reshape(count, n_columns) for name in ("of_class", "of_propensity")
        )
        return cls(weights, of_class, of_propensity, state["tilts"].reshape(count))


@dataclass(frozen=True)
class SplitModel:
    """``correction`` adds to an unlabelled row's logit of being positive what checked rows show."""

    members: list[Member]
    driver_columns: list[int]
    shapes: DriverShapes | None
    splits: Splits
    correction: TermSum | None = None

    @rowwise
    def table(self, design: Design) -> Array:
        """The columns that the splits read, (n, columns)."""
        drivers = design.of_features(self.driver_columns)
        logits = [member.logits(design, drivers) for member in self.members]
        shapes = [] if self.shapes is None else [self.shapes.values(drivers)]
        return np.column_stack([np.ones(len(design)), *logits, *shapes])

    def chances(self, design: Design) -> Array:
        """The class probability and the propensity, (2, n)."""
        design = design.without_frame()
        change = None if self.correction is None else self.correction.margins(design)
        return chances_of(self.splits, self.table(design), change)

    def propensity(self, design: Design) -> Array:
        """Unless it is tilted or corrected it needs no model of the class, which take the time."""
        model, own = self, slice(1, 1 + len(self.members))
        reads_members = self.splits.tilts.any() or self.splits.of_propensity[:, own].any()
        if self.correction is None and not reads_members:
            kept = np.delete(np.arange(self.splits.of_class.shape[1]), own).tolist()
            model = replace(self, members=[], splits=self.splits.of_columns(kept))
        return model.chances(design)[1]

    def state(self) -> State:
        return {
            "members": [member.state() for member in self.members],
            "shapes": None if self.shapes is None else self.shapes.state(),
            "splits": dict(vars(self.splits)),
            "correction": self.correction and self.correction.state(),
        }

    @classmethod
    def from_state(cls, state: State, layout: Layout, driver_columns: list[int]) -> SplitModel:
        drivers = layout.of_features(driver_columns)
        members = [Member.from_state(each, layout, drivers) for each in state["members"]]
        shapes = correction = None
        if state["shapes"] is not None:
            shapes = DriverShapes.from_state(state["shapes"], drivers)
        if state["correction"] is not None:
            correction = TermSum.from_state(state["correction"], layout)
        splits = Splits.from_state(state["splits"], 1 + len(members) + len(shapes or ()))
        return cls(members, driver_columns, shapes, splits, correction)


@rowwise
def chances_of(splits: Splits, table: Array, change: Array | None) -> Array:
    """The class probability and the propensity, (2, n), once ``change`` has corrected them."""
    positive, chance = splits.mean(table)
    if change is None:
        return np.array([positive, chance])
    labelled = positive * chance
    corrected = labelled + (1 - labelled) * sigmoid(hidden_logits(positive, chance) + change)
    return np.array([corrected, np.minimum(labelled / corrected.clip(_TINY), 1)])


def hidden_logits(positive: Array, chance: Array) -> Array:
    """Of an unlabelled row being positive."""
    return np.log((positive * (1 - chance)).clip(1e-12)) - np.log((1 - positive).clip(1e-12))
