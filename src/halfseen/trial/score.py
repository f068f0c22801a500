"""Per-row scores, and the one solver that turns them into an estimate with its interval."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from halfseen.arrays import Array
from halfseen.inference import Estimate, cross_fitting_factor, from_std_error
from halfseen.trial.doubts import allowing_for
from halfseen.trial.units import Units


@dataclass(frozen=True)
class Score:
    """The estimand sum(weight * b) / sum(weight * a), from a value of each for every row.

    Attributes
    ----------
    weight : (n,) array that sums to 1
    units : the rows' clusters and strata
    a : (n,) array; None stands for 1, which makes the estimand a mean
    extra_variance : what the rows' own spread leaves out, such as events too rare to be seen
    instability : that of the cross-fitted model behind the scores; see :class:`CrossFitted`
    tests_model : whether the estimand is zero where that model knows nothing
    scenarios : gives, for each sensitivity scenario, the score at its two ends
    """

    b: Array
    weight: Array
    units: Units
    n_effective: float
    a: Array | None = None
    extra_variance: float = 0.0
    instability: float = 0.0
    tests_model: bool = False
    scenarios: Callable[[], Iterable[Sequence[Score]]] = tuple

    @cached_property
    def value(self) -> float:
        return float(self.weight @ self.b / (1 if self.a is None else self.weight @ self.a))

    @property
    def influence(self) -> Array:
        """To first order, the estimate's error is the weighted sum of this."""
        if self.a is None:
            return self.b - self.value
        return (self.b - self.value * self.a) / (self.weight @ self.a)

    @cached_property
    def spread(self) -> tuple[float, float]:
        """The sampling variance, and its degrees of freedom."""
        return self.units.spread(self.weight * self.influence)

    def estimate(self, level: float = 0.95) -> Estimate:
        return allowing_for(self.scenarios(), self, lambda score: score._solve(level))

    def _solve(self, level: float) -> Estimate:
        def at(instability: float) -> Estimate:
            variance = (self.spread[0] + self.extra_variance) * cross_fitting_factor(instability)
            error = float(np.sqrt(variance))
            return from_std_error(self.value, error, level, self.n_effective, self.spread[1])

        found = at(self.instability)
        if not self.tests_model:
            return found
        # A model that knows nothing is all noise, however stable it happens to look.
        if_null = at(1.0)
        reach = if_null if if_null.low <= 0 <= if_null.high else found
        return replace(found, low=reach.low, high=reach.high, p_value=if_null.p_value)
