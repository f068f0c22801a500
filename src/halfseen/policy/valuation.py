"""What a policy is worth, judged on a trial."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeVar, Unpack

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.folds import generator
from halfseen._base.parameters import TRIAL
from halfseen._causal.scenarios import allowing_for, at_ends
from halfseen._causal.score import Score
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._causal.trial import Contrast, Trial
from halfseen._data.tables.columns import read_column, recode
from halfseen._data.tables.labels import label_key, read_labels
from halfseen._data.tables.vectors import require_length, require_no_gaps
from halfseen._parallel.blocks import aligned
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result
from halfseen.errors import InputError, listed
from halfseen.inference import Estimate, cross_fitting_factor
from halfseen.metrics.scores import CrossFitted, Scores, indexed_parts, read_scores
from halfseen.policy.planner import Planner
from halfseen.policy.terms import Forecast, Limits, Terms
from halfseen.typing import NumbersByArm, OneOrByArm, VectorLike

Found = TypeVar("Found")


@documented()
@dataclass(frozen=True)
class PolicyValue(Estimate):
    """The gain per person over treating no one, after costs, with two more comparisons.

    Attributes
    ----------
    versus_all : Estimate, or a dict of them by arm
        The gain over giving everyone that arm.
    versus_random : Estimate
        The gain over giving the same arms to as many people chosen at random.
    treated_share : float
        The share of the people whom it treats.

    Examples
    --------
    >>> from halfseen import datasets, policy
    >>> trial = datasets.make_uplift(2000, 3)
    >>> found = policy.policy_value(trial.y, trial.uplift > 0, trial.treatment, value=1)
    >>> round(found.treated_share, 2), found.versus_random.is_positive
    (0.68, True)
    """

    versus_all: OneOrByArm
    versus_random: Estimate
    treated_share: float


@dataclass(frozen=True)
class Totals(Result):
    """What a policy comes to, for all the people of a trial.

    Attributes
    ----------
    n_people, n_treated, spend : float
    gain : Estimate
        Over treating no one, after costs.
    return_on_spend : Estimate or None
        The value that each unit spent brings back, so that 1 breaks even. None with no spending.
    """

    n_people: float
    n_treated: float
    spend: float
    gain: Estimate
    return_on_spend: Estimate | None

    def summary(self) -> State:
        return {
            "people": self.n_people,
            "treated": self.n_treated,
            "spend": self.spend,
            "gain": self.gain.to_dict(),
            "return_on_spend": self.return_on_spend and self.return_on_spend.to_dict(),
        }


@dataclass(frozen=True)
class PolicyScores:
    """Scores for the gain from any policy, which is each row's chance of each treated arm.

    ``instability`` is that of the model behind the policies, where it was cross-fitted; else 0.
    """

    trial: Trial
    expected: Array | None
    terms: Terms
    instability: float

    @cached_property
    def contrasts(self) -> list[Contrast]:
        trial = self.trial
        return [Contrast(slice(None), trial, self.expected, arm) for arm in trial.treated_arms]

    @cached_property
    def gains(self) -> list[Array]:
        """For each treated arm, an unbiased and noisy estimate of each row's net gain from it."""
        parts = zip(self.terms.values, self.contrasts, self.spending, strict=True)
        return [value * contrast.effect - spend for value, contrast, spend in parts]

    @cached_property
    def spending(self) -> list[Array]:
        """The same of what it costs, which a conversion cost ties to the arm's outcome."""
        if (fees := self.terms.conversion_costs) is None:
            return self.terms.costs
        parts = zip(self.terms.costs, fees, self.contrasts, strict=True)
        return [cost + fee * _outcome_in_arm(contrast) for cost, fee, contrast in parts]

    def worth(self, arm: int) -> Array:
        """What a unit of each row's own outcome counts for: less in the arm that pays for it."""
        value, fees = self.terms.values[arm - 1], self.terms.conversion_costs
        return value if fees is None else value - fees[arm - 1] * (self.trial.arm == arm)

    def chances_of(self, arms: Array) -> list[Array]:
        """The policy that gives each row the arm with this code."""
        return [(arms == arm).astype(float) for arm in self.trial.treated_arms]

    def over_scenarios(self, compute: Callable[[PolicyScores], Found]) -> Found:
        others = at_ends(self.trial.versions(), lambda trial: replace(self, trial=trial))
        return allowing_for(others, self, compute)

    def gain(self, chances: list[Array], noise: float) -> Score:
        """The gain over treating no one. Differences of chances give that over another policy."""
        score = self._score(chances, self.gains, extra_variance=noise)
        if tails := self.contrasts[0].tails:
            shares = (self.worth(k) * self.trial.signed_share(k) for k in self.trial.treated_arms)
            least, skew = tails.corrections(_mixed(chances, shares))
            score = replace(score, least_variance=least, skew=skew)
        # An arm may go to rows of which few were in it, or in the control.
        trial, unknown, freedoms = self.trial, 0.0, []
        for arm, chance, value in zip(trial.treated_arms, chances, self.terms.values, strict=True):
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
        parts = (self.worth(each.arm) * each.weighted_residual for each in self.contrasts)
        b, part = _mixed(chances, gains), _mixed(chances, parts)
        return self.trial.score(b, weighted_residual=part, **fields)

    def training_noise(self, chances: list[Array]) -> float:
        """The variance that cross-fitting adds. It acts through who is picked, not how many."""
        added = cross_fitting_factor(self.instability) - 1
        return added and added * self.over_random(chances).spread[0]

    def value_of(self, chances: list[Array], level: float = 0.95) -> PolicyValue:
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

    def lead(self, chances: list[Array], others: list[Array], level: float = 0.95) -> Estimate:
        """What one policy gains per person over another. Rows on which they agree add no noise."""
        gap = [own - other for own, other in zip(chances, others, strict=True)]
        return self.over_scenarios(lambda each: each._measured(gap, level))

    def totals(self, chances: list[Array], n_people: float, level: float = 0.95) -> Totals:
        weight = self.trial.unit_weight
        gain = self.over_scenarios(lambda each: each._measured(chances, level))
        spend, returned = float(weight @ _mixed(chances, self.spending)), None
        if spend > 0:
            # The delta method: at the true ratio, costs that many times as high just break even.
            ratio = 1 + gain.estimate / spend
            even = replace(self, terms=self.terms.with_costs_times(ratio))
            error = even.over_scenarios(lambda each: each._measured(chances, level))
            returned = error.times(1 / spend).plus(ratio)
        share = float(sum(weight @ chance for chance in chances))
        return Totals(n_people, n_people * share, n_people * spend, gain.times(n_people), returned)

    def _measured(self, chances: list[Array], level: float) -> Estimate:
        return self.gain(chances, self.training_noise(chances)).estimate(level)


def _outcome_in_arm(contrast: Contrast) -> Array:
    """Each row's doubly robust score for its outcome under the contrast's arm."""
    trial, arm, expected = contrast.pair, contrast.arm, contrast.expected
    modelled = contrast.arm_means[arm] if expected is None else expected[:, arm]
    weight = np.where(trial.weight > 0, trial.unit_weight, 1.0)
    return modelled + contrast.weighted_residual * (trial.arm == arm) / weight


def _mixed(chances: list[Array], per_arm: Iterable[Array]) -> Array:
    return reduce(np.add, map(np.multiply, chances, per_arm))


@documented(TRIAL)
@use_threads(-1)
def policy_value(
    y: VectorLike,
    policy: VectorLike,
    treatment: VectorLike,
    *,
    value: NumbersByArm | None = None,
    cost: NumbersByArm = 0.0,
    conversion_cost: NumbersByArm | None = None,
    max_treated: float | Mapping[Any, float] | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> PolicyValue:
    """Off-policy evaluation: what a rule for whom to treat gains per person, by AIPW.

    Each price is a number, one a row, a dict of those by arm, or an (n, treated arms) array.

    Parameters
    ----------
    policy
        Each row's decision, made without these rows: an arm or, with two arms, true or false. With
        the result of :func:`~halfseen.uplift.cross_fit`, each row gets the arm with the best
        predicted net gain. For a budget, use :func:`target`.
    max_treated
        As in :func:`target`, where the policy is cross-fitted scores.

    Returns
    -------
    PolicyValue
        The gain over treating no one, everyone, and as many at random.

    References
    ----------
    Athey and Wager (2021). Policy learning with observational data.

    Examples
    --------
    >>> from halfseen import datasets, policy
    >>> trial = datasets.make_uplift(2000, 3)
    >>> pays = 20 * trial.uplift > 1
    >>> round(policy.policy_value(trial.y, pays, trial.treatment, value=20, cost=1).estimate, 1)
    1.0
    """
    money: dict[str, Any] = {"value": value, "cost": cost, "conversion_cost": conversion_cost}
    study = read_study(y, treatment, options, policy=indexed_parts(policy), **money)
    trial = study.trial
    terms = terms_for(trial, value, cost, conversion_cost)
    if isinstance(policy, CrossFitted):
        scores = read_scores(policy, len(trial), trial.arms[1:], trial)
        judge, limits = judge_of(study, terms, scores), caps_for(trial, max_treated)
        chances = chosen_arms(study, forecast_for(study, terms, scores), limits)[1]
    elif max_treated is not None:
        raise InputError("The policy already says who is treated.", "Leave out max_treated.")
    else:
        judge = judge_of(study, terms, [])
        chances = judge.chances_of(_read_decisions(policy, trial))
    return judge.over_scenarios(lambda each: each.value_of(chances, level))


def terms_for(trial: Trial, value: Any, cost: Any, conversion_cost: Any) -> Terms:
    terms = Terms.read(value, cost, conversion_cost, len(trial), trial.arms[1:])
    return terms.mapped(lambda each: aligned(each, trial.arm))


def caps_for(trial: Trial, max_treated: Any) -> Limits:
    return Limits.read(None, max_treated, float(trial.sizes.sum()), trial.arms[1:], False)


def judge_of(study: Study, terms: Terms, scores: list[Scores]) -> PolicyScores:
    """For policies that rest on these scores."""
    instability = max((each.instability or 0.0 for each in scores), default=0.0)
    return PolicyScores(study.trial, study.expected, terms, instability)


def forecast_for(study: Study, terms: Terms, scores: list[Scores]) -> Forecast:
    """Without features, everyone is taken to be as likely to convert untreated."""
    untreated: Any = None
    if terms.conversion_costs is not None and study.expected is not None:
        untreated = study.expected[:, 0]
    elif terms.conversion_costs is not None:
        untreated = study.trial.arm_means()[0]
    return terms.forecast([each.size for each in scores], untreated)


def chosen_arms(study: Study, forecast: Forecast, limits: Limits) -> tuple[Array, list[Array]]:
    """Each row's best arm within the limits, and its chance of each over the ways to break ties."""
    trial = study.trial
    if not limits.is_given:  # which needs no sorting, and so serves any number of rows
        arms = forecast.best_arms
        return arms, [(arms == arm).astype(float) for arm in trial.treated_arms]
    plan = Planner(forecast, trial.weight, limits, generator(study.random_state)).within(limits)
    return plan.arms, plan.chances()


def _read_decisions(policy: Any, trial: Trial) -> Array:
    labels = read_labels(read_column(policy, "policy"), trial.arms[0])
    require_length(len(labels.codes), len(trial), "policy")
    require_no_gaps(labels.codes < 0, "policy")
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
