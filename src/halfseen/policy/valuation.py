"""What a policy is worth, judged on a trial."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from halfseen.arrays import Array
from halfseen.blocks import aligned
from halfseen.errors import InputError, listed
from halfseen.inference import Estimate, effective_size, from_influence
from halfseen.metrics.scores import CrossFitted, by_arm, indexed_parts, read_scores
from halfseen.partitions import use_threads
from halfseen.tables.columns import read_column, recode
from halfseen.tables.labels import label_key, read_labels
from halfseen.tables.vectors import require_finite, require_length
from halfseen.trial.data import Trial
from halfseen.trial.doubts import allowing_for_doubts
from halfseen.trial.study import Study, StudyOptions, read_study


@dataclass(frozen=True)
class PolicyValue(Estimate):
    """The gain per person over treating no one, after costs, with two more comparisons.

    Attributes
    ----------
    versus_all : Estimate, or a dict of them by arm where there are several
        The gain over giving everyone that arm.
    versus_random : Estimate
        The gain over giving the same arms to as many people chosen at random.
    treated_share : float
    """

    versus_all: Any
    versus_random: Estimate
    treated_share: float


@dataclass(frozen=True)
class Ledger:
    """For each treated arm, an unbiased and noisy estimate of each row's net gain from it."""

    trial: Trial
    gains: list[Array]
    share: Array
    level: float
    instability: float
    """That of the scores behind the policies, where they were cross-fitted; else 0."""
    unseen: float
    """See :meth:`Trial.unseen_variance`; in units of value."""
    doubts: Callable[[], Iterable[list[Ledger]]] = tuple

    @property
    def is_bound(self) -> bool:
        return self.trial.is_bound

    def versions(self) -> Iterable[list[Ledger]]:
        return self.doubts()

    @cached_property
    def n_effective(self) -> float:
        return effective_size(self.trial.share)

    def mean(self, per_row: Array, noise: float = 0.0) -> Estimate:
        value = float(self.share @ per_row)
        trial, influence = self.trial, self.share * (per_row - value)
        found = from_influence(
            value, influence, trial.groups, self.level, self.n_effective, trial.arm
        )
        return found.widened(1.0, noise)

    def gain_of(self, chances: list[Array]) -> Array:
        """Each row's gain from getting each treated arm with these chances."""
        return sum(chance * gain for chance, gain in zip(chances, self.gains, strict=True))  # type: ignore[return-value]

    def over_random(self, chances: list[Array]) -> Estimate:
        # A covariance, so the influence of a row is the product of its two deviations.
        pairs = zip(chances, self.gains, strict=True)
        return self.mean(sum((c - self.share @ c) * (g - self.share @ g) for c, g in pairs))  # type: ignore[arg-type]

    def extra_variance(self, chances: list[Array], over_random: Estimate | None = None) -> float:
        """All that the rows' own spread leaves out of the variance of a policy's gain.

        What cross-fitting adds acts through who is picked, not how many.
        """
        noise = 0.0
        if self.instability:
            noise = self.instability * (over_random or self.over_random(chances)).std_error ** 2
        return noise + self.unseen * any(c.any() for c in chances)

    @allowing_for_doubts
    def value_of(self, chances: list[Array]) -> PolicyValue:
        own, targeted, arms = self.gain_of(chances), self.over_random(chances), self.trial.arms[1:]
        noise = self.instability * targeted.std_error**2
        everyone = {
            a: self.mean(own - g, noise + self.unseen * bool((own != g).any()))
            for a, g in zip(arms, self.gains, strict=True)
        }
        return PolicyValue(
            **self.mean(own, self.extra_variance(chances, targeted)).to_dict(),
            versus_all=everyone if len(arms) > 1 else everyone[arms[0]],
            versus_random=targeted.widened(1.0, noise),
            treated_share=float(sum(self.share @ chance for chance in chances)),
        )


@use_threads(-1)
def policy_value(
    y: Any,
    policy: Any,
    treatment: Any,
    *,
    value: Any = None,
    cost: Any = 0.0,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> PolicyValue:
    """The gain per person from a policy, against treating no one, everyone and at random.

    Parameters
    ----------
    y, treatment : (n,) outcomes and arms of a trial
    policy : (n,) decisions made without these rows, or CrossFitted predicted effects
        A decision is an arm or, with two arms, true or false. With the result of
        :func:`halfseen.uplift.cross_fit`, each row gets the arm with the best predicted net
        gain. For a budget, use :func:`target`.
    value : what one unit of the outcome is worth; negative where the outcome is bad
    cost : what treating one row costs
        Each is a number, one a row, a dict of those by arm, or an (n, treated arms) array.
    **options : see :class:`halfseen.trial.study.StudyOptions`
    """
    study = read_study(y, treatment, options, policy=indexed_parts(policy), value=value, cost=cost)
    return decide_and_value(study, policy, value, cost, level)[1]


def decide_and_value(
    study: Study, policy: Any, value: Any, cost: Any, level: float = 0.95
) -> tuple[Array, PolicyValue]:
    """The code of each row's arm under the policy, and what that is worth."""
    trial = study.trial
    money = read_money(value, cost, len(trial), trial.arms[1:])
    values, costs = ([aligned(each, trial.arm) for each in kind] for kind in money)
    if isinstance(policy, CrossFitted):
        scores = read_scores(policy, len(trial), trial.arms[1:])
        net = [v * each.size - c for each, v, c in zip(scores, values, costs, strict=True)]
        decided = np.stack([np.zeros_like(net[0]), *net]).argmax(axis=0)
        instability = max(each.instability or 0 for each in scores)
    else:
        decided, instability = _read_decisions(policy, trial), 0.0
    ledger = ledger_of(study, values, costs, level, instability)
    return decided, ledger.value_of([(decided == arm).astype(float) for arm in trial.treated_arms])


def read_money(
    value: Any, cost: Any, n_rows: int, arms: list[Any]
) -> tuple[list[Array], list[Array]]:
    """The value and the cost for each treated arm and row."""
    if value is None:
        raise InputError(
            "What is one unit of the outcome worth?",
            "Give value=: 1 for a good outcome, -1 for a bad one, or its worth in money.",
            "Give --value: 1 for a good outcome, -1 for a bad one, or its worth in money.",
        )
    costs = by_arm(cost, n_rows, arms, "cost")
    if min(each.min() for each in costs) < 0:
        raise InputError("A cost is negative.", "Costs are zero or more; count savings as value.")
    return by_arm(value, n_rows, arms, "value"), costs


def ledger_of(
    study: Study, values: list[Array], costs: list[Array], level: float, instability: float
) -> Ledger:
    trial = study.trial
    effects = (trial.effects_for_all(arm, study.expected) for arm in trial.treated_arms)
    gains = [v * effect - c for effect, v, c in zip(effects, values, costs, strict=True)]
    by_arm_unseen, worth = trial.unseen_variance(), max(np.square(v).mean() for v in values)
    unseen = float(worth * (by_arm_unseen[0] + by_arm_unseen[1:].max()))

    def doubts() -> Iterable[list[Ledger]]:
        for ends in study.versions():
            yield [ledger_of(end, values, costs, level, instability) for end in ends]

    share = trial.weight / trial.weight.sum()
    return Ledger(trial, gains, share, level, instability, unseen, doubts)


def _read_decisions(policy: Any, trial: Trial) -> Array:
    labels = read_labels(read_column(policy, "policy"), trial.arms[0])
    require_length(len(labels.codes), len(trial), "policy")
    require_finite(np.where(labels.codes < 0, np.nan, 0), "policy")
    known = {label_key(arm): code for code, arm in enumerate(trial.arms)}
    is_flag = all(isinstance(value, bool) for value in labels.values)
    if len(known) == 2 and (is_flag or not known.keys() & {"0", "1"}):
        known |= {"0": 0, "1": 1}
    if strays := [value for value in labels.values if label_key(value) not in known]:
        raise InputError(
            f"The policy holds {listed(strays, 3)}, but the arms are {listed(trial.arms)}.",
            "Give each row's arm. To turn scores into decisions, use policy.target.",
        )
    return recode(labels.codes, [known[label_key(value)] for value in labels.values])
