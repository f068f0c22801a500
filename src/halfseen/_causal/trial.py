"""The checked per-row facts of a trial, and the comparison of one arm with the control."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.reach import Reach
from halfseen._causal.scenarios import Bounds, at_ends
from halfseen._causal.score import Score
from halfseen._causal.tails import Tails, pooling, unseen_variance
from halfseen._causal.units import Units
from halfseen._engines.objectives import Logistic, Objective, Squared
from halfseen._parallel.blocks import constant_like, look_up, rowwise
from halfseen.errors import InputError
from halfseen.inference import Estimate, effective_size

# The largest few amounts set a pooled variance. Half of it holds a test's level; all costs power.
_TRUST_IN_POOLED_AMOUNTS = 0.5


@dataclass(frozen=True)
class Measure:
    """What a partly seen outcome's pseudo-outcome estimates: a chance, or a restricted mean."""

    name: str
    horizon: float | None = None

    @property
    def is_chance(self) -> bool:
        return self.name != "restricted_mean"

    @property
    def largest_effect(self) -> float:
        return 1.0 if self.is_chance or self.horizon is None else self.horizon


@dataclass(frozen=True)
class Loss:
    """Which outcomes were seen, and each row's chance of that in each arm.

    Attributes
    ----------
    is_seen : (n,) mask
    chance : (n, arms) array
    freedom : that of the model of the chances, or None where they are just the arms' shares
    """

    is_seen: Array
    chance: Array
    freedom: float | None = None

    def take(self, rows: Any) -> Loss:
        return replace(self, is_seen=self.is_seen[rows], chance=self.chance[rows])


@dataclass(frozen=True)
class Trial:
    """Everything but the features.

    Attributes
    ----------
    outcome, weight : (n,) arrays
    positive : the outcome value that counts as 1, or None where the outcome is continuous
    arm : (n,) array
        Codes into ``arms``; the control is 0.
    groups : (n,) array of codes, or None
    propensity : (n, arms) array, or None
        Each row's chance of each arm. None stands for the observed shares.
    measure : Measure, or None where the outcome was seen in full
    scenarios : (scenarios, 2, n) array, or None
        Other versions of the outcome; see :mod:`halfseen._causal.scenarios`.
    n_bounds : the first so many scenarios are bounds, on whose very end the truth may well lie
    remainder : see :class:`halfseen._causal.score.Corrections`
    loss : Loss, or None where no outcome was lost
        A lost row's ``outcome`` is a filler. Weight the outcome by ``share``, or by ``seen``.
    reach : Reach, or None where the outcome is no time to an event
    """

    outcome: Array
    positive: Any
    arm: Array
    arms: list[Any]
    weight: Array
    groups: Array | None
    propensity: Array | None = None
    measure: Measure | None = None
    scenarios: Array | None = None
    n_bounds: int = 0
    remainder: float = 0.0
    loss: Loss | None = None
    reach: Reach | None = None

    def __len__(self) -> int:
        return len(self.arm)

    @property
    def is_binary(self) -> bool:
        return self.positive is not None

    @property
    def is_chance(self) -> bool:
        """Whether the outcome's mean is a probability, as it can be for more than binary ones."""
        return self.is_binary or (self.measure is not None and self.measure.is_chance)

    @property
    def is_bounded(self) -> bool:
        """Whether the outcome is a chance or a time, which lies from 0 to ``largest_effect``."""
        return self.is_binary or self.measure is not None

    @property
    def treated_arms(self) -> range:
        return range(1, len(self.arms))

    @cached_property
    def sizes(self) -> Array:
        """The total weight of each arm."""
        sizes = self.arm_totals(self.weight)
        if not sizes.all():
            raise InputError(
                f"The arm {self.arms[int(sizes.argmin())]!r} has too few rows to hold some out, "
                "or no rows of positive weight.",
                "If it is a slip or a row of totals, correct it; else give more rows of it.",
            )
        return sizes

    @cached_property
    def share(self) -> Array:
        """Each row's share of its arm, once the arm is weighted to resemble everyone."""
        trial = self.as_seen
        if self.propensity is None:
            return trial.weight * look_up(1 / trial.sizes, self.arm)
        inverse = trial.weight / in_own_arm(self.propensity, self.arm)
        return inverse / look_up(self.arm_totals(inverse), self.arm)

    @cached_property
    def seen(self) -> Any:
        """How many rows each outcome stands for: 0 if lost, else 1 over its chance to be seen."""
        loss = self.loss
        return 1.0 if loss is None else loss.is_seen / in_own_arm(loss.chance, self.arm)

    @property
    def as_seen(self) -> Trial:
        """A trial with no losses, in which the rows seen take over the weight of those lost."""
        if self.loss is None:
            return self
        return replace(self, weight=self.weight * self.seen, loss=None)

    @cached_property
    def unit_weight(self) -> Array:
        """The weights, scaled to sum to 1."""
        return self.weight / self.sizes.sum()

    @cached_property
    def n_effective(self) -> float:
        return effective_size(self.share)

    @cached_property
    def units(self) -> Units:
        return Units(self.share, self.groups, self.arm)

    def chance(self, arm: int) -> Array:
        """Each row's chance of being in this arm."""
        if self.propensity is None:
            return constant_like(self.arm, self.sizes[arm] / self.sizes.sum())
        return self.propensity[:, arm]

    def arm_totals(self, per_row: Array) -> Array:
        if per_row.strides == (0,):  # the same value in every row
            return per_row[0] * np.array(
                [np.count_nonzero(self.arm == a) for a in range(len(self.arms))]
            )
        return np.bincount(self.arm, per_row, len(self.arms))

    def arm_means(self, per_row: Array | None = None) -> Array:
        """Each arm's weighted mean of these values, or else of the outcome."""
        return self.arm_totals(self.share * (self.outcome if per_row is None else per_row))

    def arm_objective(self, arm: int) -> Objective:
        """The loss of a model of this arm's outcome."""
        weight = self.share * (self.arm == arm)
        weight *= self.sizes[arm]
        return (Logistic if self.is_binary else Squared)(self.outcome, weight)

    def pair_rows(self, arm: int) -> Any:
        """The rows of this arm and of the control that carry weight."""
        if len(self.arms) == 2 and self.weight.min() > 0:
            return slice(None)
        return np.flatnonzero(((self.arm == arm) | (self.arm == 0)) & (self.weight > 0))

    def pair(self, arm: int) -> Trial:
        """The two-arm trial of :meth:`pair_rows`, weighted so that it stands for everyone."""
        rows = self.pair_rows(arm)
        if isinstance(rows, slice):
            return self
        part = self.take(rows)
        weight, chances = part.weight, None
        if part.propensity is not None:
            either = part.propensity[:, 0] + part.propensity[:, arm]
            weight, chances = weight / either, part.propensity[:, [0, arm]] / either[:, None]
            weight *= part.weight.sum() / weight.sum()
        codes, arms = (part.arm == arm).view(np.int8), [self.arms[0], self.arms[arm]]
        loss = part.loss and replace(part.loss, chance=part.loss.chance[:, [0, arm]])
        return replace(part, arm=codes, arms=arms, weight=weight, propensity=chances, loss=loss)

    def take(self, rows: Any) -> Trial:
        return replace(
            self,
            outcome=self.outcome[rows],
            arm=self.arm[rows],
            weight=self.weight[rows],
            groups=None if self.groups is None else self.groups[rows],
            propensity=None if self.propensity is None else self.propensity[rows],
            scenarios=None if self.scenarios is None else self.scenarios[:, :, rows],
            loss=self.loss and self.loss.take(rows),
            reach=self.reach and self.reach.take(rows),
        )

    def times(self, sign: int) -> Trial:
        """The trial with its outcome multiplied."""
        scenarios = None if self.scenarios is None else sign * self.scenarios
        return replace(self, outcome=sign * self.outcome, scenarios=scenarios)

    def versions(self) -> Iterator[list[Trial]]:
        """For each sensitivity scenario, the trial at its two ends."""
        for place, ends in enumerate([] if self.scenarios is None else self.scenarios):
            trials = (replace(self, outcome=end.astype(float), scenarios=None) for end in ends)
            yield Bounds(trials) if place < self.n_bounds else list(trials)

    def score(self, b: Array, **fields: Any) -> Score:
        """The score of these rows with this ``b``."""
        fields |= {"remainder": self.remainder}
        return Score(b, self.unit_weight, self.units, self.n_effective, **fields)

    def scored(self, make: Callable[[Trial], Score]) -> Score:
        """The score that ``make`` gives for this trial, with those of its scenarios."""
        return replace(make(self), scenarios=lambda: at_ends(self.versions(), make))

    @cached_property
    def largest_effect(self) -> float:
        """The most that an effect can be; for an amount, the range of those seen."""
        if self.measure is not None:
            return self.measure.largest_effect
        return 1.0 if self.is_binary else float(np.ptp(self.outcome))

    def possible(self, effect: Estimate) -> Estimate:
        """An effect on a chance lies between -1 and 1, and one on a time within the horizon."""
        most = self.largest_effect if self.is_bounded else None
        return effect if most is None else effect.clipped(-most, most)

    def fold_strata(self) -> Array:
        """What folds should balance: the arms, any losses and a binary outcome."""
        kind = self.is_binary & (self.outcome > 0)
        if self.loss is None:
            return 2 * self.arm.astype(np.int16) + kind
        return 3 * self.arm.astype(np.int16) + np.where(self.loss.is_seen, kind, 2)

    def signed_share(self, arm: int) -> Array:
        """Weights that give this arm's mean minus the control's."""
        return self.share * ((self.arm == arm).view(np.int8) - (self.arm == 0).view(np.int8))

    def effects_for_all(self, arm: int, expected: Array | None = None) -> Array:
        """Every row's doubly robust score for this arm; see :meth:`contrast`."""
        return Contrast(slice(None), self, expected, arm).effect

    def contrast(self, arm: int, expected: Array | None = None) -> Contrast:
        """This arm against the control.

        ``expected`` is (n, arms): each row's predicted outcome in each arm, made without that
        row. The arms' means stand in for it by default.
        """
        rows = self.pair_rows(arm)
        return Contrast(
            rows, self.pair(arm), None if expected is None else expected[rows][:, [0, arm]]
        )


@rowwise
def in_own_arm(by_arm: Array, arm: Array) -> Array:
    """From (n, arms), each row's entry for the arm that it is in."""
    return by_arm[np.arange(len(arm)), arm]


@dataclass(frozen=True)
class Contrast:
    """The rows of one arm and the control, each with an unbiased, noisy estimate of its effect.

    Attributes
    ----------
    rows : where they lie in the trial
    pair : the trial of those rows; or the whole trial, to give every row a score for ``arm``
    expected : (rows, arms) predicted outcomes, or None
    """

    rows: Any
    pair: Trial
    expected: Array | None
    arm: int = 1

    @property
    def weight(self) -> Array:
        return self.pair.unit_weight

    @cached_property
    def arm_means(self) -> Array:
        return self.pair.arm_means()

    @property
    def residual(self) -> Array:
        pair, expected = self.pair, self.expected
        own = (
            look_up(self.arm_means, pair.arm)
            if expected is None
            else in_own_arm(expected, pair.arm)
        )
        return pair.outcome - own if pair.loss is None else (pair.outcome - own) * pair.loss.is_seen

    @cached_property
    def weighted_residual(self) -> Array:
        return self.pair.signed_share(self.arm) * self.residual

    @cached_property
    def effect(self) -> Array:
        """The doubly robust score, written as Gamma in the docs."""
        expected, arm = self.expected, self.arm
        modelled = (
            self.arm_means[arm] - self.arm_means[0]
            if expected is None
            else expected[:, arm] - expected[:, 0]
        )
        effect = np.zeros_like(self.weighted_residual)
        np.divide(self.weighted_residual, self.weight, out=effect, where=self.pair.weight > 0)
        return effect + modelled

    @cached_property
    def mean(self) -> float:
        return float(self.weight @ self.effect)

    @cached_property
    def tails(self) -> Tails | None:
        loss = self.pair.loss
        return Tails.of(self.residual if loss is None else self.residual[loss.is_seen])

    @cached_property
    def pooling(self) -> Array | None:
        trust = 1.0 if self.pair.is_chance else _TRUST_IN_POOLED_AMOUNTS
        return pooling(self.pair.outcome, self.residual, self.pair.arm, trust)

    def rare_outcomes(self, people: Trial, by_arm: Array | None = None) -> tuple[float, float]:
        """:meth:`Tails.corrections` for the difference of these people's means, each multiplied."""
        if self.tails is None:
            return 0.0, 0.0
        factor = 1 if by_arm is None else look_up(by_arm, people.arm)
        return self.tails.corrections(factor * people.signed_share(1))

    def covariance(self, centred: Array, rest: Any = 0.0, **fields: Any) -> Score:
        """The score of the effect's covariance with these values, with ``rest`` added to its b."""
        b, part = (self.effect - self.mean) * centred + rest, self.weighted_residual * centred
        units = self.pair.units
        support = units.support(np.square(centred))
        # An arm may lack the few rows that set the values apart: then count those it should have.
        due = units.sizes * (support.sizes / units.sizes)[support.total.argmax()]
        freedom = float(units.freedom(np.minimum(support.sizes, due)))
        fields["extra_variance"] = unseen_variance(part, self.pooling)
        return self.pair.score(b, weighted_residual=part, most_freedom=freedom, **fields)

    @cached_property
    def average(self) -> Score:
        # Residuals from the arms' own means already sum to zero.
        part = None if self.expected is None else self.weighted_residual
        return self.pair.score(self.effect, weighted_residual=part)

    def at(self, pair: Trial) -> Contrast:
        """The same in a scenario. Predictions only take noise away, so one fit serves all."""
        return self if pair is self.pair else replace(self, pair=pair)
