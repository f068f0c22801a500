"""What policies gain in a trial, on the user's terms."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import generator, sample_of
from halfseen._causal.study import Study
from halfseen._data.tables.text import level_text
from halfseen.analysis.evidence import UpliftEvidence
from halfseen.inference import Estimate
from halfseen.metrics.scores import CrossFitted, Scores, read_scores
from halfseen.policy.planner import Planner
from halfseen.policy.targeting import ProfitCurve, profit_curve
from halfseen.policy.terms import Forecast, Limits, Terms
from halfseen.policy.valuation import (
    PolicyScores,
    PolicyValue,
    Totals,
    caps_for,
    chosen_arms,
    forecast_for,
    judge_of,
)

Policy = Array | list[Array]
"""Each row's arm as a code, the control being 0; or else its chance of each treated arm."""


@dataclass(frozen=True)
class Appraisal:
    """Policies on the rows of ``study``: those in the overlap, with the outcome as a benefit.

    Gains are per person, after costs, over giving everyone the control, unless they are totals.
    """

    study: Study
    evidence: UpliftEvidence
    terms: Terms
    benefit: Any
    barred: list[Array]
    caps: dict[str | None, float] | None
    is_flat: bool
    """Whether the prices are the same for all rows."""

    def take(self, rows: Any) -> Appraisal:
        def taken(each: Any) -> Any:
            is_by_arm = isinstance(each, dict)
            return {arm: part[rows] for arm, part in each.items()} if is_by_arm else each[rows]

        return replace(
            self,
            study=self.study.take(rows),
            terms=self.terms.mapped(taken),
            benefit=taken(self.benefit),
            barred=list(map(taken, self.barred)),
        )

    @property
    def names(self) -> list[str]:
        """Of the arms, by code."""
        return list(map(level_text, self.study.trial.arms))

    @property
    def n_people(self) -> float:
        return float(self.study.trial.sizes.sum())

    @property
    def arms(self) -> Array:
        """Each row's arm by score, within the caps."""
        return self._chosen[0]

    @property
    def by_score(self) -> list[Array]:
        """The same as chances, over the ways of breaking ties."""
        return self._chosen[1]

    @cached_property
    def targeted(self) -> PolicyValue:
        return self.value_of(self.by_score, is_learned=True)

    @cached_property
    def everyone(self) -> dict[str, Estimate]:
        """The gain from giving everyone each arm, whatever the caps."""
        found = {}
        for code, name in enumerate(self.names[1:], start=1):
            if self.is_flat and self.terms.conversion_costs is None:
                value, cost = (
                    float(p[code - 1].max()) for p in (self.terms.values, self.terms.costs)
                )
                found[name] = self.evidence.arms[name].benefit.times(value).plus(-cost)
            else:
                found[name] = self.lead(self.giving(code), self.giving(0))
        return found

    @property
    def allowed_share(self) -> dict[str, float]:
        """The share of the people whom the caps allow each arm, were it the only one given."""
        most = self._limits.most / self.n_people
        return {name: float(min(1, most[1], most[2 + i])) for i, name in enumerate(self.names[1:])}

    @property
    def gains(self) -> list[Array]:
        """For each treated arm, an unbiased and noisy estimate of each row's net gain from it."""
        return self._judge.gains

    @cached_property
    def curve(self) -> ProfitCurve:
        """The total gain as more are treated, best first, whatever the caps."""
        rows = sample_of(self.study.trial.arm)
        some = self if isinstance(rows, slice) else self.take(rows)
        trial, random = some.study.trial, generator(self.study.random_state)
        planner = Planner(some.forecast, trial.weight, caps_for(trial, None), random)
        return profit_curve(planner, some._judge).times(self.n_people / some.n_people)

    def giving(self, code: int) -> Array:
        """The policy that gives everyone this arm."""
        return np.full_like(self.study.trial.arm, code)

    def value_of(self, policy: Policy, is_learned: bool = False) -> PolicyValue:
        """``is_learned`` says that the policy was cross-fitted on these rows."""
        chances = self._chances(policy)
        judge = self._judge_for(is_learned)
        return judge.over_scenarios(lambda each: each.value_of(chances))

    def lead(self, policy: Policy, other: Policy, is_learned: bool = False) -> Estimate:
        """What one policy gains over another, paired by row."""
        return self._judge_for(is_learned).lead(self._chances(policy), self._chances(other))

    def totals(self, policy: Policy, is_learned: bool = False) -> Totals:
        return self._judge_for(is_learned).totals(self._chances(policy), self.n_people)

    def _chances(self, policy: Policy) -> list[Array]:
        return policy if isinstance(policy, list) else self._judge.chances_of(policy)

    def _judge_for(self, is_learned: bool) -> PolicyScores:
        return self._judge if is_learned else self._plain_judge

    @cached_property
    def _scores(self) -> list[Scores]:
        trial = self.study.trial
        return read_scores(self.benefit, len(trial), trial.arms[1:], trial)

    @cached_property
    def _judge(self) -> PolicyScores:
        return judge_of(self.study, self.terms, self._scores)

    @cached_property
    def _plain_judge(self) -> PolicyScores:
        is_same = not isinstance(self.benefit, CrossFitted)
        return self._judge if is_same else judge_of(self.study, self.terms, [])

    @cached_property
    def _limits(self) -> Limits:
        return caps_for(self.study.trial, self.caps)

    @cached_property
    def forecast(self) -> Forecast:
        """Each row's net gain and spending as the scores predict them."""
        return forecast_for(self.study, self.terms, self._scores).without(self.barred)

    @cached_property
    def _chosen(self) -> tuple[Array, list[Array]]:
        return chosen_arms(self.study, self.forecast, self._limits)
