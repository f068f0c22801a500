"""Outcome regressions that include the stratum."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._causal.mixing import Mix
from halfseen._causal.nuisances import Nuisances
from halfseen._causal.strata import Strata, count_units
from halfseen._causal.trial import Loss, Trial, in_own_arm
from halfseen._parallel.blocks import constant_like, look_up

# An arm's level in a stratum is half its own and half the stratum's where it has so many units.
_UNITS_FOR_OWN_LEVEL = 20


@dataclass(frozen=True)
class StratifiedNuisances(Nuisances):
    """Adds each stratum's level to the regressions on the features, or to the arms' means."""

    strata: Strata = field(kw_only=True)

    def loss(self, is_seen: Array, is_checked: bool = True, given: str = "features") -> Loss:
        design = self.strata.beside(self.design, self.trial.weight)
        given = "strata" if self.design is None else f"{given} and strata"
        return Nuisances.loss(replace(self, design=design), is_seen, is_checked, given)

    def _fit_outcomes(self) -> Mix:
        trial, strata = self.trial, self.strata
        if self.design is None or self.predictions is not None or trial.is_binary:
            found = super()._fit_outcomes()
        else:  # the levels would be noise to the regressions
            residual = trial.outcome - in_own_arm(_means(trial), trial.arm)
            levels = _levels(trial.as_seen, strata, residual)[0]
            outcome = trial.outcome - look_up(levels.mean(axis=1), strata.codes)
            found = Nuisances._fit_outcomes(replace(self, trial=replace(trial, outcome=outcome)))
        return replace(found, values=with_levels(trial, strata, found.values))


def with_levels(trial: Trial, strata: Strata, expected: Array | None = None) -> Array:
    """``expected``, or else the arms' means, plus each stratum's level in each arm: (n, arms).

    A row's own pull on the levels is taken back, since it would hide part of the row's noise. Those
    pulls sum to zero in each arm of each stratum, so the average effect stays exactly as it is.
    """
    trial, expected = trial.as_seen, _means(trial) if expected is None else expected
    n_arms, weight = len(trial.arms), trial.weight
    cells = strata.cells(trial.arm, n_arms)
    sizes = strata.table(trial.arm, n_arms, weight).ravel().clip(1e-100)

    def centred(values: Array) -> Array:
        return values - look_up(np.bincount(cells, weight * values, len(sizes)) / sizes, cells)

    residual = trial.outcome - in_own_arm(expected, trial.arm)
    levels, own = _levels(trial, strata, residual)
    pull, mass = weight * centred(residual), weight
    if (groups := trial.groups) is not None:
        pull, mass = (look_up(np.bincount(groups, each), groups) for each in (pull, mass))
    # What a unit of weight adds to the level of its own arm, and to those of all arms.
    has_level, totals = ~strata.is_small[:, None], sizes.reshape(-1, n_arms).sum(1, keepdims=True)
    to_own = look_up((has_level * own).ravel() / sizes, cells)
    to_all = has_level * (1 - own) / totals
    leverage = mass * (to_own + look_up(to_all.ravel(), cells))
    pull = centred(pull / (1 - leverage.clip(max=0.5)))
    pulls = [
        pull * (to_own * (trial.arm == arm) + look_up(to_all[:, arm], strata.codes))
        for arm in range(n_arms)
    ]
    return expected + strata.for_rows(levels) - np.column_stack(pulls)


def _means(trial: Trial) -> Array:
    means = trial.arm_means()
    return np.column_stack([constant_like(trial.arm, mean) for mean in means])


def _levels(trial: Trial, strata: Strata, residual: Array) -> tuple[Array, Array]:
    """The shrunken mean residuals, (strata, arms), and the share of each that is its arm's own."""
    sizes, sums = (
        strata.table(trial.arm, len(trial.arms), each)
        for each in (trial.weight, trial.weight * residual)
    )
    total, units = sizes.sum(axis=1, keepdims=True).clip(TINY), count_units(trial, strata)
    own, has_level = units / (units + _UNITS_FOR_OWN_LEVEL), ~strata.is_small[:, None]
    levels = own * sums / sizes.clip(TINY) + (1 - own) * sums.sum(axis=1, keepdims=True) / total
    return has_level * levels, own
