"""How a model of the earlier rows holds up on the later ones."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import clone

from halfseen._base.arrays import Array, State
from halfseen._causal.trial import Trial
from halfseen._data.tables.columns import Column
from halfseen._data.tables.dates import date_text, read_option_date
from halfseen._data.tables.reading import DATE
from halfseen._data.tables.text import level_text
from halfseen.analysis.appraisal import Appraisal
from halfseen.analysis.evidence import within_overlap
from halfseen.analysis.money import Prices
from halfseen.analysis.supplement import Basis, Supplement
from halfseen.analysis.trial_columns import TrialColumns
from halfseen.effects.average import effect_of
from halfseen.errors import InputError
from halfseen.inference import Estimate, from_std_error
from halfseen.metrics.rank_effects import rank_effect
from halfseen.metrics.ranking import rank_arms
from halfseen.policy import PolicyValue
from halfseen.report import Passage
from halfseen.report.later_rows import later_objection, later_passage
from halfseen.report.wording import Wording

_LATER_SHARE = 0.3  # of the rows, unless the user says where they start
_FEWEST_IN_AN_ARM = 20  # in each period, to fit or judge a model by


@dataclass(frozen=True)
class LaterArm:
    """The benefit in each period, and the Qini of the earlier rows' model on the later rows."""

    earlier: Estimate
    later: Estimate
    qini: Estimate

    @property
    def change(self) -> Estimate:
        error = float(np.hypot(self.earlier.std_error, self.later.std_error))
        gap = self.later.estimate - self.earlier.estimate
        return from_std_error(gap, error, self.later.level, self.later.n_effective)


@dataclass(frozen=True)
class LaterRows(Supplement):
    """``policy`` and ``everyone`` are net gains on the rows from ``start`` on.

    Both leave out what is ruled out, so ``policy`` may be None. ``has_lost`` names the arms that
    paid earlier and, after a clear fall, no longer do. ``leads`` holds what the policy gains over
    giving everyone each arm that the caps allow.
    """

    column: str
    start: str
    n_earlier: int
    n_later: int
    arms: dict[str, LaterArm]
    policy: PolicyValue | None
    leads: dict[str, Estimate]
    everyone: dict[str, Estimate]
    has_money: bool
    has_lost: list[str]

    @property
    def reversed(self) -> list[str]:
        """The arms in use whose best-ranked clearly gained less than the others."""
        return [arm for arm in self.everyone if self._is_loss(self.arms[arm].qini)]

    @property
    def has_failed(self) -> bool:
        """Whether a ranking reversed, or going by it clearly lost to a plan with no scores."""
        if self.policy is None:
            return False
        return bool(self.reversed) or any(map(self._is_loss, [self.policy, *self.leads.values()]))

    def _is_loss(self, found: Estimate) -> bool:
        return found.high < 0 and found.p_value * len(self.everyone) < 1 - found.level

    def summary(self) -> State:
        arms, policy = self.arms.items(), self.policy
        own = {"column": self.column, "from": self.start, "rows": self.n_later}
        return {
            "later_rows": own
            | {"qini": {name: arm.qini.to_dict() for name, arm in arms}}
            | {"benefit": {name: arm.later.to_dict() for name, arm in arms}}
            | {"earlier_benefit": {name: arm.earlier.to_dict() for name, arm in arms}}
            | {"everyone": {name: gain.to_dict() for name, gain in self.everyone.items()}}
            | {"by_score": policy and policy.to_dict() | {"treated_share": policy.treated_share}}
            | {"scores_failed": self.has_failed}
        }

    def passage(self, wording: Wording) -> Passage:
        return later_passage(self, wording)

    def objections(self, wording: Wording) -> dict[str, str]:
        return {name: later_objection(self, name, wording) for name in self.has_lost}


Validator = Callable[[Basis, Collection[str]], LaterRows]
"""It takes the arms that other findings have ruled out."""


def prepare(columns: TrialColumns) -> Validator | None:
    selection, given = columns.selection, columns.choice.split_by
    if given is None:
        return None
    if columns.choice.recording.is_given:
        raise InputError(
            "--split-by does not take an under-recorded outcome.",
            "Fit on a file of the earlier rows, and give the later ones to halfseen target.",
        )
    is_named = "=" in given and given.strip() not in selection.data.names
    name, _, start = given.rpartition("=") if is_named else (given, "", None)
    times = selection.data.as_trained(selection.claim(name, "--split-by"), None, None)
    first = None if start is None else _moment(start, times)
    prices = Prices.of(selection, columns.choice.money)
    return lambda basis, barred: _validated(
        basis, barred, prices, times.take(selection.rows), first
    )


def _moment(text: str, times: Column) -> float:
    is_date = times.reading.kind == DATE
    try:
        return float(read_option_date(text.strip()) if is_date else text)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        kind = "a date such as 2024-12-31" if is_date else "a number"
        raise InputError(
            f"--split-by starts the later rows at {text!r}.", f"Give {kind}."
        ) from None


def _validated(
    basis: Basis, barred: Collection[str], prices: Prices, times: Column, first: float | None
) -> LaterRows:
    sign, whole = basis.evidence.goal.sign, basis.study
    first = _default_start(times) if first is None else first
    is_later, is_earlier = times.values >= first, times.values < first
    start = _written(first, times)
    taught = is_earlier & ~_share_a_cluster(whole.trial, is_later)
    for side, rows in (("before", taught), ("from", is_later)):
        if (
            np.bincount(whole.trial.arm[rows], None, len(whole.trial.arms)).min()
            < _FEWEST_IN_AN_ARM
        ):
            raise InputError(
                f"An arm has under {_FEWEST_IN_AN_ARM} rows {side} {times.name} = {start}"
                + ", outside the clusters that go on later" * bool((taught != is_earlier).any())
                + ".",
                "Give another start, as in --split-by COL=2024-12-31, or leave the option out.",
            )
    model = clone(basis.model)._fit_study(whole.take(np.flatnonzero(taught)), False)
    scores = sign * model._outputs(whole.features[1])
    appraisal = prices.appraise(basis, scores=scores)
    _, *periods = within_overlap(whole, is_earlier, is_later)
    earlier, later = (appraisal.take(np.flatnonzero(rows)) for rows in periods)
    later = _without(later, barred)
    ranking, arms, everyone, has_lost = rank_arms(later.study, later.benefit), {}, {}, []
    for code, name in enumerate(later.names[1:], start=1):
        before, after = (effect_of(p.study.trial, code, p.study.expected) for p in (earlier, later))
        arms[name] = LaterArm(before, after, rank_effect(ranking(code), "qini"))
        if name in barred:
            continue
        everyone[name] = later.lead(later.giving(code), later.giving(0))
        given = [chance * (arm == code) for arm, chance in enumerate(later.by_score, start=1)]
        pays = later.lead(given, later.giving(0)).is_positive or everyone[name].is_positive
        has_lost += [name] * (arms[name].change.high < 0 and not pays)
    sizes = len(earlier.study.trial), len(later.study.trial)
    everyone = {name: gain for name, gain in everyone.items() if name not in has_lost}
    later = _without(later, has_lost)
    leads = {
        name: later.lead(later.by_score, later.giving(later.names.index(name)))
        for name in everyone
        if later.allowed_share[name] == 1
    }
    policy, has_money = later.targeted if everyone else None, prices.value is not None
    return LaterRows(times.name, start, *sizes, arms, policy, leads, everyone, has_money, has_lost)


def _without(found: Appraisal, arms: Collection[str]) -> Appraisal:
    pairs = zip(found.names[1:], found.barred, strict=True)
    return replace(found, barred=[mask | (name in arms) for name, mask in pairs])


def _default_start(times: Column) -> float:
    """The value that leaves the nearest to the wanted share of the rows on the later side."""
    values, counts = np.unique(times.values[~np.isnan(times.values)], return_counts=True)
    if len(values) < 2:
        raise InputError(f"{times.name!r} has no later rows.", "Give --split-by a column of dates.")
    from_here = counts[::-1].cumsum()[::-1] / counts.sum()
    return float(values[1 + np.abs(from_here[1:] - _LATER_SHARE).argmin()])


def _share_a_cluster(trial: Trial, is_later: Array) -> Array:
    """A model could recall the outcomes of a cluster that stays in its arm throughout."""
    if (groups := trial.groups) is None:
        return np.zeros_like(is_later)
    has_one_arm = len(np.unique(groups * len(trial.arms) + trial.arm)) == len(np.unique(groups))
    return np.isin(groups, groups[is_later]) & has_one_arm


def _written(value: float, times: Column) -> str:
    return date_text(value) if times.reading.kind == DATE else level_text(value)
