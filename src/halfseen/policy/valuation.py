"""What a policy is worth, judged on a trial."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeVar, Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.scenarios import allowing_for, at_ends
from halfseen._causal.score import Score
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._causal.trial import Contrast, Trial
from halfseen._data.tables.columns import read_column, recode
from halfseen._data.tables.labels import label_key, read_labels
from halfseen._data.tables.vectors import require_finite, require_length
from halfseen._parallel.blocks import aligned
from halfseen._parallel.partitions import use_threads
from halfseen.errors import InputError, listed
from halfseen.inference import Estimate, cross_fitting_factor
from halfseen.metrics.scores import CrossFitted, by_arm, indexed_parts, read_scores

Result = TypeVar("Result")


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
class PolicyScores:
    """Scores for the gain from any policy, which is each row's chance of each treated arm.

    ``instability`` is that of the model behind the policies, where it was cross-fitted; else 0.
    """

    trial: Trial
    expected: Array | None
    values: list[Array]
    costs: list[Array]
    instability: float

    @cached_property
    def contrasts(self) -> list[Contrast]:
        trial = self.trial
        return [Contrast(slice(None), trial, self.expected, arm) for arm in trial.treated_arms]

    @cached_property
    def gains(self) -> list[Array]:
        """For each treated arm, an unbiased and noisy estimate of each row's net gain from it."""
        effects = (contrast.effect for contrast in self.contrasts)
        return [v * e - c for e, v, c in zip(effects, self.values, self.costs, strict=True)]

    def over_scenarios(self, compute: Callable[[PolicyScores], Result]) -> Result:
        others = at_ends(self.trial.versions(), lambda trial: replace(self, trial=trial))
        return allowing_for(others, self, compute)

    def gain(self, chances: list[Array], noise: float) -> Score:
        """The gain over treating no one. Differences of chances give that over another policy."""
        score = self._score(chances, self.gains, extra_variance=noise)
        if tails := self.contrasts[0].tails:
            shares = (v * self.trial.signed_share(k) for k, v in enumerate(self.values, start=1))
            least, skew = tails.corrections(_mixed(chances, shares))
            score = replace(score, least_variance=least, skew=skew)
        # An arm may go to rows of which few were in it, or in the control.
        trial, unknown, freedoms = self.trial, 0.0, []
        for arm, chance, value in zip(trial.treated_arms, chances, self.values, strict=True):
            support = trial.units.support(np.abs(chance))
            if support.is_thin[[0, arm]].any():
                unknown += trial.largest_effect * (trial.unit_weight @ np.abs(chance * value))
            else:
                freedoms.append(trial.units.freedom(support.sizes[[0, arm]], strata=[0, arm]))
        return replace(score, unknown=unknown, most_freedom=max(freedoms, default=np.inf))

    def over_random(self, chances: list[Array]) -> Score:
        # A covariance, so the influence of a row is the product of its two deviations.
        weight = self.trial.unit_weight
        deviations = ([each - weight @ each for each in kind] for kind in (chances, self.gains))
        return self._score(*deviations, instability=self.instability)

    def _score(self, chances: list[Array], gains: list[Array], **fields: Any) -> Score:
        parts = (
            v * each.weighted_residual for v, each in zip(self.values, self.contrasts, strict=True)
        )
        b, part = _mixed(chances, gains), _mixed(chances, parts)
        return self.trial.score(b, weighted_residual=part, **fields)

    def training_noise(self, chances: list[Array]) -> float:
        """The variance that cross-fitting adds. It acts through who is picked, not how many."""
        added = cross_fitting_factor(self.instability) - 1
        return added and added * self.over_random(chances).spread[0]

    def value_of(self, chances: list[Array], level: float) -> PolicyValue:
        noise, arms = self.training_noise(chances), self.trial.arms[1:]
        gaps = ([c - (k == arm) for k, c in enumerate(chances)] for arm in range(len(arms)))
        own, *leads = (self.gain(each, noise) for each in (chances, *gaps))
        # Picking a few, or all but a few, rests on those few.
        targeted = replace(
            self.over_random(chances),
            unknown=max(each.unknown for each in (own, *leads)),
            most_freedom=min(each.most_freedom for each in (own, *leads)),
        )
        everyone = {arm: lead.estimate(level) for arm, lead in zip(arms, leads, strict=True)}
        return PolicyValue(
            **own.estimate(level).to_dict(),
            versus_all=everyone if len(arms) > 1 else everyone[arms[0]],
            versus_random=targeted.estimate(level),
            treated_share=float(sum(self.trial.unit_weight @ chance for chance in chances)),
        )


def _mixed(chances: list[Array], per_arm: Iterable[Array]) -> Array:
    return reduce(np.add, map(np.multiply, chances, per_arm))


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
    **options : see :class:`halfseen.effects.StudyOptions`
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
        scores = read_scores(policy, len(trial), trial.arms[1:], trial)
        net = [v * each.size - c for each, v, c in zip(scores, values, costs, strict=True)]
        decided = np.stack([np.zeros_like(net[0]), *net]).argmax(axis=0)
        instability = max(each.instability or 0 for each in scores)
    else:
        decided, instability = _read_decisions(policy, trial), 0.0
    chances = [(decided == arm).astype(float) for arm in trial.treated_arms]
    judge = PolicyScores(trial, study.expected, values, costs, instability)
    return decided, judge.over_scenarios(lambda each: each.value_of(chances, level))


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
