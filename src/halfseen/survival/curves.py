"""Each arm's curve, with its pointwise band and its numbers at risk."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._causal.study import StudyOptions, read_study
from halfseen._causal.trial import Trial
from halfseen.display import ByArm, Result
from halfseen.errors import InputError
from halfseen.inference import critical_value, effective_size
from halfseen.survival.censored import Censored
from halfseen.survival.endings import CENSORED, COMPETING, EVENT, Endings
from halfseen.typing import Numbers, VectorLike

_ROUNDING = 1e-12


@dataclass(frozen=True)
class SurvivalCurve(Result):
    """One arm's Kaplan-Meier curve or, with competing events, its Aalen-Johansen curve.

    Attributes
    ----------
    time : (steps,) array
        The times, from 0 to the horizon.
    survival, risk : (steps,) array
        The chances of no event of any kind yet, and of the event by then.
    std_error, low, high : (steps,) array
        The error and pointwise band of the one that ``measure`` names.
    at_risk : (steps,) array
        The number of rows still followed, with no event before then.
    measure : {"survival", "risk"}
        Which of the two the band is for.
    n_events, n_competing, n_lost, n_followed : int
        The rows that had the event by the horizon, had a competing one, left before it, and got
        there with neither.
    competing
        The same curve for the competing events, or None.

    Examples
    --------
    >>> from halfseen import datasets, survival
    >>> study = datasets.make_survival(2000, 3)
    >>> y = survival.Censored(study.time, study.event, horizon=1)
    >>> survival.survival_curves(y, study.treatment)[0].number_at_risk([0, 0.5, 1])
    array([1016,  548,  301])
    """

    time: Array
    survival: Array
    risk: Array
    std_error: Array
    low: Array
    high: Array
    at_risk: Array
    measure: str
    n_events: int
    n_competing: int
    n_lost: int
    n_followed: int
    competing: SurvivalCurve | None = None

    def number_at_risk(self, times: Numbers) -> Array:
        """How many rows were still followed, with no event yet.

        Parameters
        ----------
        times
            One time or several, up to the horizon.

        Returns
        -------
        array
        """
        return np.append(self.at_risk, 0)[np.searchsorted(self.time, np.asarray(times))]


@documented(TRIAL)
def survival_curves(
    y: Censored, treatment: VectorLike, *, level: float = 0.95, **options: Unpack[StudyOptions]
) -> dict[Any, SurvivalCurve]:
    """Each arm's Kaplan-Meier or Aalen-Johansen curve, weighted by any weights and propensities.

    They take censoring to depend on the arm alone. The bands allow for the weights and for any
    groups, and take estimated propensities as known. The numbers at risk count rows.

    Parameters
    ----------
    y
        The times and events.

    Returns
    -------
    dict
        A :class:`SurvivalCurve` for each arm, the control first.

    References
    ----------
    Kaplan and Meier (1958). Nonparametric estimation from incomplete observations.

    Aalen and Johansen (1978). An empirical transition matrix for non-homogeneous Markov chains
    based on censored observations.

    Examples
    --------
    >>> from halfseen import datasets, survival
    >>> study = datasets.make_survival(2000, 3)
    >>> y = survival.Censored(study.time, study.event, horizon=1)
    >>> curves = survival.survival_curves(y, study.treatment)
    >>> print(curves[0].survival[-1].round(2), curves[1].survival[-1].round(2))
    0.48 0.56
    """
    if not isinstance(y, Censored):
        raise InputError(
            "A survival curve needs times.", "Give y as Censored(time, event, horizon)."
        )
    return curves_of(y, read_study(y, treatment, options).trial, level)


def curves_of(y: Censored, trial: Trial, level: float = 0.95) -> dict[Any, SurvivalCurve]:
    endings, curves = y.endings().by(y.horizon), ByArm()
    for code, name in enumerate(trial.arms):
        rows = np.flatnonzero((trial.arm == code) & (trial.weight > 0))
        groups = None if trial.groups is None else trial.groups[rows]
        arm = _Arm(endings.take(rows), y.horizon, trial.share[rows], groups)
        curve = arm.curve(EVENT, level)
        if y.has_competing:
            curve = replace(curve, competing=arm.curve(COMPETING, level))
        if not y.counts_events:
            curve = replace(curve, measure="survival", low=1 - curve.high, high=1 - curve.low)
        curves[name] = curve
    return curves


class _Arm:
    """What the curves of each kind of event share. The weights sum to 1."""

    def __init__(self, endings: Endings, horizon: float, weight: Array, groups: Array | None):
        self.kind, self.weight, self.is_lost = endings.kind, weight, endings.left_before(horizon)
        self.times, self.slot = np.unique(endings.time, return_inverse=True)
        self.groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        self.unit_weight = weight if self.groups is None else np.bincount(self.groups, weight)
        self.exposed = self._by_time(weight)[::-1].cumsum()[::-1]
        self.hazard = (self._by_time(weight * (self.kind != CENSORED)) / self.exposed).clip(max=1)
        self.survival = np.append(1, np.cumprod(1 - self.hazard))

    def curve(self, kind: int, level: float) -> SurvivalCurve:
        happened, n_rows = self.kind == kind, len(self.kind)
        hazard = self._by_time(self.weight * happened) / self.exposed
        risk = np.cumsum(self.survival[:-1] * hazard).clip(max=1)
        error = np.sqrt(self._variance(happened, hazard, risk).clip(0))
        low, high = self._band(risk, error, level)
        n_events, n_ended = int(happened.sum()), int(np.count_nonzero(self.kind))
        n_lost = int(self.is_lost.sum())
        return SurvivalCurve(
            np.append(0, self.times),
            self.survival,
            np.append(0, risk),
            np.append(0, error),
            np.append(0, low),
            np.append(0, high),
            at_risk=np.append(n_rows, np.bincount(self.slot)[::-1].cumsum()[::-1]),
            measure="risk",
            n_events=n_events,
            n_competing=n_ended - n_events,
            n_lost=n_lost,
            n_followed=n_rows - n_ended - n_lost,
        )

    def _by_time(self, per_row: Array) -> Array:
        return np.bincount(self.slot, per_row, len(self.times))

    def _variance(self, happened: Array, hazard: Array, risk: Array) -> Array:
        """The infinitesimal jackknife's, which for plain rows and one kind of event is Greenwood's.

        A row's influence is a - risk * b. While it is followed those are the same for every row,
        and afterwards they stay as they were. So each unit's influence is linear in three sums that
        change only when one of its rows ends, and one pass gives the variance at every time.
        """
        slot, left = self.slot, 1 - self.hazard
        own = self.survival[:-1] / self.exposed
        either = np.divide(1, left * self.exposed, out=np.zeros(len(left)), where=left > _ROUNDING)
        a = -np.cumsum(own * hazard + risk * either * self.hazard)
        b = -np.cumsum(either * self.hazard)
        jump = either[slot] * (self.kind != CENSORED)
        final = a[slot] + own[slot] * happened + risk[slot] * jump, b[slot] + jump
        steps = np.array([*final, np.full(len(slot), -1.0)]) * self.weight
        before = np.zeros_like(steps)
        before[2] = start = self.weight
        if self.groups is not None:
            # As in Units: a heavy cluster draws the curve towards itself, which hides its error.
            inflation = np.sqrt(1 - 1 / len(self.unit_weight)) / (1 - self.unit_weight).clip(1e-9)
            steps, start = steps * inflation[self.groups], self.unit_weight * inflation
            before = _earlier_in_group(steps, self.groups, slot)
            before[2] += start[self.groups]
        after, loadings = before + steps, (1, -risk, a - risk * b)
        variance = (start @ start) * np.square(loadings[2])
        for i, j in combinations_with_replacement(range(3), 2):
            change = self._by_time(after[i] * after[j] - before[i] * before[j]).cumsum()
            variance += (1 + (i != j)) * loadings[i] * loadings[j] * change
        return variance

    def _band(self, risk: Array, error: Array, level: float) -> tuple[Array, Array]:
        """On the log-log scale; Clopper and Pearson's where the risk is 0 or 1."""
        size = effective_size(self.unit_weight)
        critical = critical_value(level, np.inf if self.groups is None else max(size - 1, 1))
        if len(self.unit_weight) < 2:
            return np.zeros(len(risk)), np.ones(len(risk))
        rest = (1 - risk).clip(_ROUNDING, 1 - _ROUNDING)
        reach = (critical * error / (rest * -np.log(rest))).clip(max=30)
        low, high = (1 - rest ** np.exp(side * reach) for side in (-1, 1))
        lost = self._by_time(self.weight * self.is_lost)
        unseen = ((1 - level) / 2) ** (1 / (size * (1 - lost.cumsum() + lost)).clip(1e-3))
        ends = [risk < _ROUNDING, risk > 1 - _ROUNDING]
        return np.select(ends, [0, unseen], low), np.select(ends, [1 - unseen, 1], high)


def _earlier_in_group(values: Array, groups: Array, slot: Array) -> Array:
    """For each row, the sums of the (k, n) values over the rows of its group that ended earlier."""
    order = np.lexsort((slot, groups))
    running = values[:, order].cumsum(axis=1) - values[:, order]
    earlier = np.empty_like(values)
    earlier[:, order] = running - running[:, np.searchsorted(groups[order], groups[order])]
    return earlier


def rise_from_exposure(control: SurvivalCurve, treated: SurvivalCurve, is_time: bool) -> float:
    """How far the risk would differ between the arms if only the competing events' hazard did.

    Whoever is spared one kind of event stays at risk of the other. With ``is_time``, it is the
    difference in the time lost.
    """
    assert treated.competing is not None
    times = np.union1d(control.time, treated.time)

    def hazard(curve: SurvivalCurve) -> Array:
        steps = np.diff(curve.risk) / curve.survival[:-1].clip(_ROUNDING)
        return np.bincount(np.searchsorted(times, curve.time[1:]), steps, len(times))

    own, worth = hazard(control), times[-1] - times if is_time else 1.0
    reached = np.append(1, np.cumprod((1 - own - hazard(treated.competing)).clip(0)))[:-1]
    actual = np.diff(control.risk) * (times[-1] - control.time[1:] if is_time else 1.0)
    return float(np.sum(reached * own * worth) - actual.sum())
