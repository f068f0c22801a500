"""Per-row scores, and the one solver that turns them into an estimate with its interval."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.scenarios import allowing_for
from halfseen._causal.units import Units
from halfseen.inference import Estimate, cross_fitting_factor, from_std_error


@dataclass(frozen=True, kw_only=True)
class Corrections:
    """What the rows' own spread leaves out of an interval. Each is applied here and nowhere else.

    Attributes
    ----------
    extra_variance : added to the sampling variance
    remainder : the squared bias that the nuisance models may leave, over the sampling variance
    least_variance : the least that the sum can be, where rare outcomes may have gone unseen
    skew : how fast the variance grows with the true value
    most_freedom : the degrees of freedom of the rows that the estimate rests on
    unknown : the largest possible effect of those slices that have too few rows of an arm
    instability : that of the cross-fitted model behind the scores; see :class:`CrossFitted`
    tests_model : whether the estimand is zero where that model knows nothing
    """

    extra_variance: float = 0.0
    remainder: float = 0.0
    least_variance: float = 0.0
    skew: float = 0.0
    most_freedom: float = np.inf
    unknown: float = 0.0
    instability: float = 0.0
    tests_model: bool = False

    def solve(
        self, value: float, variance: float, freedom: float, n_effective: float, level: float
    ) -> Estimate:
        variance = max(variance * (1 + self.remainder) + self.extra_variance, self.least_variance)
        freedom = min(freedom, self.most_freedom)

        def at(instability: float) -> Estimate:
            total = variance * cross_fitting_factor(instability)
            # As an error it reaches twice as far: the estimate may lie at the other extreme.
            error = float(np.sqrt(total + self.unknown**2))
            return from_std_error(value, error, level, n_effective, freedom, self.skew)

        found = at(self.instability)
        if not self.tests_model:
            return found
        # A model that knows nothing is all noise, however stable it happens to look.
        if_null = at(1.0)
        reach = if_null if if_null.low <= 0 <= if_null.high else found
        return replace(found, low=reach.low, high=reach.high, p_value=if_null.p_value)


@dataclass(frozen=True)
class Score(Corrections):
    """The estimand sum(weight * b) / sum(weight * a), from a value of each for every row.

    Attributes
    ----------
    weight : (n,) array that sums to 1
    units : the rows' clusters and strata
    a : (n,) array; None stands for 1, which makes the estimand a mean
    weighted_residual : (n,) array, or None
        The part of weight * b that is a multiple of the row's residual times its arm's share.
        The shares sum to 1 in each arm, so the arm's total of this part is free of their noise.
    scenarios : gives, for each sensitivity scenario, the score at its two ends
    """

    b: Array
    weight: Array
    units: Units
    n_effective: float
    a: Array | None = None
    weighted_residual: Array | None = None
    scenarios: Callable[[], Iterable[Sequence[Score]]] = tuple

    @cached_property
    def denominator(self) -> float:
        return 1.0 if self.a is None else float(self.weight @ self.a)

    @cached_property
    def value(self) -> float:
        return float(self.weight @ self.b) / self.denominator

    @property
    def errors(self) -> Array:
        """To first order, the estimate's error is the sum of these influence values."""
        units, centre = self.units, self.value if self.a is None else self.value * self.a
        if self.weighted_residual is None:
            errors = self.weight * (self.b - centre)
        else:
            by_arm = units.totals(self.weighted_residual)
            errors = self.weight * (self.b - (centre - by_arm.sum()))
            errors -= units.share * units.of_stratum(by_arm)
        return errors if self.a is None else errors / self.denominator

    @cached_property
    def spread(self) -> tuple[float, float]:
        """The sampling variance, and its degrees of freedom."""
        return self.units.spread(self.errors)

    def minus(self, other: Score) -> Score:
        """The score of this estimand less another, on the same rows and ``a``."""
        parts: Any = self.weighted_residual, other.weighted_residual
        return replace(self, b=self.b - other.b, weighted_residual=parts[0] - parts[1])

    def estimate(self, level: float = 0.95) -> Estimate:
        def solved(score: Score) -> Estimate:
            return score.solve(score.value, *score.spread, score.n_effective, level)

        return allowing_for(self.scenarios(), self, solved)
