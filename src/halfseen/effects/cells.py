"""Effects in disjoint sets of rows, such as subgroups, and the tests that they are equal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from halfseen._base.arrays import Array
from halfseen._causal.scenarios import SCENARIO_LEVEL, Bounds
from halfseen._causal.score import Score
from halfseen._causal.study import Study
from halfseen._causal.trial import Trial
from halfseen._causal.units import FEWEST_ROWS
from halfseen.inference import MOST_FREEDOM, critical_value

TOO_SMALL = "too small"
Cell = tuple[Trial, Array | None]
"""Some rows, and their outcome regressions."""


def cell_of(study: Study, arm: int, inside: Array, must_reach: bool = True) -> Cell | None:
    """The rows ``inside`` of this arm and the control; None if they cannot give an effect.

    An effect that is shown ``must_reach`` the horizon; a search for harm may extrapolate.
    """
    trial, expected = study.trial, study.expected
    if shortfall(
        replace(trial, reach=None) if trial.reach and not must_reach else trial, arm, inside
    ):
        return None
    rows = np.flatnonzero(inside & (trial.weight > 0) & ((trial.arm == 0) | (trial.arm == arm)))
    return trial.take(rows), None if expected is None else expected[rows]


def shortfall(trial: Trial, arm: int, inside: Array) -> str | None:
    """Why the rows ``inside`` cannot compare this arm with the control, if they cannot."""

    def are_few(sides: list[Array]) -> bool:
        groups = trial.groups
        units = sides if groups is None else [np.bincount(groups, 1.0 * s) for s in sides]
        return bool(min(map(np.count_nonzero, units)) < FEWEST_ROWS)

    dealt = [inside & (trial.weight > 0) & (trial.arm == code) for code in (0, arm)]
    if are_few(seen := [side & (trial.share > 0) for side in dealt]):
        return TOO_SMALL if are_few(dealt) else "having lost too many of an arm's outcomes"
    if trial.reach is not None and any(trial.reach.take(side).falls_short for side in seen):
        return "not followed to the horizon"
    return None


@dataclass(frozen=True)
class Cells:
    """Estimates from disjoint rows, which only shared clusters and scenarios correlate.

    Attributes
    ----------
    values, freedom : (k,) arrays
    covariance : (k, k) array
    share_clusters : whether some cluster lies in two cells
    """

    values: Array
    covariance: Array
    freedom: Array
    share_clusters: bool

    @classmethod
    def of(cls, scores: Sequence[Score]) -> Cells:
        values = np.array([score.value for score in scores])
        errors = np.array([replace(s, scenarios=tuple).estimate().std_error for s in scores])
        sums = _cluster_sums(scores)
        covariance = sums @ sums.T
        share_clusters = np.count_nonzero(covariance) > len(scores)
        np.fill_diagonal(covariance, errors**2)
        for ends in zip(*(score.scenarios() for score in scores), strict=True):
            shifts = np.array([[end.value for end in each] for each in ends]).T - values
            # The truth may lie on the very end of a bound.
            shifts /= 1 if isinstance(ends[0], Bounds) else critical_value(SCENARIO_LEVEL)
            farthest = max(shifts, key=np.ptp)
            covariance += np.outer(farthest, farthest)
        freedom = np.array([min(score.spread[1], MOST_FREEDOM) for score in scores])
        return cls(values, covariance, freedom, bool(share_clusters))

    def equality_p_value(self) -> float | None:
        """Wald's test that all are equal, referred to Welch's (1951) F; None for a single cell."""
        if (k := len(self.values)) < 2:
            return None
        covariance, gaps = self._regular, np.diff(np.eye(k), axis=0)
        wald = gaps @ self.values @ np.linalg.solve(gaps @ covariance @ gaps.T, gaps @ self.values)
        precision = 1 / covariance.diagonal()
        # Welch's lambda, over k squared less 1.
        lam = np.sum((1 - precision / precision.sum()) ** 2 / self.freedom) / (k**2 - 1)
        p_value = special.fdtrc(k - 1, 1 / (3 * lam), wald / (k - 1) / (1 + 2 * (k - 2) * lam))
        if self.share_clusters:  # the covariances are estimated too, as in Hotelling's test
            left = max(self.freedom.max() - k + 2, 1)
            p_value = max(
                p_value, special.fdtrc(k - 1, left, wald * left / (left + k - 2) / (k - 1))
            )
        return float(p_value)

    def gap_p_values(self, sizes: Array) -> list[float]:
        """For each cell, the test that it equals the others' mean, weighted by their ``sizes``."""
        if (k := len(sizes)) < 2:
            return [1.0]
        covariance, others = self._regular, sizes * (1 - np.eye(k))
        gaps = np.eye(k) - others / others.sum(axis=1, keepdims=True)
        parts = gaps**2 * covariance.diagonal()
        freedom = 1 / ((parts / parts.sum(axis=1, keepdims=True)) ** 2 @ (1 / self.freedom))
        freedom = freedom.clip(max=self.freedom.max() if self.share_clusters else None)
        sizes = np.abs(gaps @ self.values) / np.sqrt((gaps @ covariance * gaps).sum(axis=1))
        return (2 * special.stdtr(freedom, -sizes)).tolist()

    @property
    def _regular(self) -> Array:
        """The covariance with a floor at rounding error, for outcomes without noise."""
        size = max(np.square(self.values).max(), self.covariance.max()) or 1.0
        return self.covariance + 1e-12 * size * np.eye(len(self.values))


def _cluster_sums(scores: Sequence[Score]) -> Array:
    """(cells, clusters) sums of the rows' errors."""
    units = [score.units for score in scores]
    count = max(0 if each.groups is None else int(each.groups.max()) + 1 for each in units)
    if count == 0:
        return np.empty((len(scores), 0))
    errors = (score.errors * score.units.inflation() for score in scores)
    return np.array([np.bincount(u.groups, e, count) for u, e in zip(units, errors, strict=True)])  # type: ignore[arg-type]
