"""Whom to treat, and with which arm, under a budget."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.folds import N_FOLDS, generator, random_folds
from halfseen._base.parameters import TRIAL
from halfseen._causal.by_arm import by_arm as parts_by_arm
from halfseen._causal.study import StudyOptions, read_study
from halfseen._data.tables.labels import label_array
from halfseen._data.tables.vectors import read_numbers, read_weights, require_same_index
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.metrics.scores import by_arm, indexed_parts, read_scores
from halfseen.policy.allocation import Steps, at_arm
from halfseen.policy.planner import Plan, Planner
from halfseen.policy.terms import Limits, Terms
from halfseen.policy.valuation import PolicyScores, PolicyValue, forecast_for, judge_of
from halfseen.typing import Label, NumbersByArm, VectorLike

_CURVE_POINTS = 21  # one for each 5% of the largest budget


@dataclass(frozen=True)
class ProfitCurve(Result):
    """The total net gain at each budget, from none to treating everyone, with no other limit.

    Attributes
    ----------
    budget : (points,) array
        The budgets.
    predicted : (points,) array
        The gain by the predicted effects.
    gain, low, high : (points,) arrays
        The gain as judged on the trial, with its interval; None without one.
    best_budget : float
        Where ``gain`` peaks or, without a trial, where no further step is predicted to pay.
    best_gain : Estimate or None
        The gain from choosing the budget in that way. The peak itself is too optimistic, so each
        fold of the rows is judged at the budget that the other folds chose.
    is_money : bool
        Whether the budgets are in money, rather than in rows treated.

    Examples
    --------
    >>> from halfseen import policy
    >>> curve = policy.target([0.3, 0.2, 0.0, -0.1], value=10, cost=1).curve
    >>> print(curve.best_budget, curve.times(1000).best_budget)
    2.0 2000.0
    """

    budget: Array
    is_money: bool
    predicted: Array
    best_budget: float
    gain: Array | None = None
    low: Array | None = None
    high: Array | None = None
    best_gain: Estimate | None = None

    def times(self, factor: float) -> ProfitCurve:
        """Scale the curve to a larger or smaller population.

        Parameters
        ----------
        factor
            How many people each row stands for.

        Returns
        -------
        ProfitCurve
        """
        names = ("budget", "predicted", "best_budget", "gain", "low", "high")
        totals = {
            name: factor * value for name in names if (value := getattr(self, name)) is not None
        }
        return replace(self, **totals, best_gain=self.best_gain and self.best_gain.times(factor))


@dataclass(frozen=True)
class Targeting(Result):
    """Whom to treat, and what that gains in total over treating no one, from :func:`target`.

    Attributes
    ----------
    treat : (n,) array
        Whether each row is treated.
    arm : (n,) array
        Each row's arm; the control where it is not treated.
    n_treated, cost, predicted_gain : float
        The totals, weighted by ``sample_weight``. The gain is after costs.
    gain : Estimate or None
        Judged on the trial, where one was given.
    per_person : PolicyValue or None
        The same per person, beside treating everyone and treating at random.
    curve : ProfitCurve
        The gain at other budgets.
    return_on_spend : Estimate or None
        The value that each unit spent brings back, judged on the trial; 1 breaks even.

    Examples
    --------
    >>> from halfseen import policy
    >>> plan = policy.target([0.3, 0.2, 0.0, -0.1], value=10, cost=1)
    >>> print(plan.n_treated, plan.cost, round(plan.predicted_gain, 1))
    2.0 2.0 3.0
    """

    treat: Array
    arm: Array
    n_treated: float
    cost: float
    predicted_gain: float
    gain: Estimate | None
    per_person: PolicyValue | None
    curve: ProfitCurve
    return_on_spend: Estimate | None = None


@documented(TRIAL)
@use_threads(-1)
def target(
    uplift: VectorLike,
    *,
    value: NumbersByArm | None = None,
    cost: NumbersByArm | None = None,
    conversion_cost: NumbersByArm | None = None,
    budget: float | None = None,
    max_treated: float | Mapping[Any, float] | None = None,
    arms: Iterable[Label] | None = None,
    y: VectorLike | None = None,
    treatment: VectorLike | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> Targeting:
    """Choose whom to treat: where ``value * uplift - cost`` is positive and best for the budget.

    Rows with equal scores are taken in an order drawn from ``random_state``.

    Parameters
    ----------
    uplift
        Predicted effects (CATE), (n,) or (n, treated arms), or cross-fitted ones.
    conversion_cost
        What is paid for each unit of a treated row's outcome, as a discount is. It needs each row's
        expected outcome under control: give ``outcome_predictions=model.predict_outcomes(X)``, or
        else a trial.
    budget
        The most to spend: money where there is a cost, else a number of rows.
    max_treated
        The most rows to treat; a float up to 1 is a share. A dict caps each arm that it names, and
        its key None caps them all together. With ``sample_weight`` a row stands for that many
        people, in both limits and all totals.
    arms
        The treated arms' names, such as ``model.arms_``; they name the columns of ``uplift``.
    y, treatment
        The outcomes and arms of these rows, if they come from a trial. The gain is then measured,
        with an interval. The effects must have been predicted without these rows, or be
        cross-fitted.

    Returns
    -------
    Targeting

    Examples
    --------
    >>> from halfseen import policy
    >>> policy.target([0.2, 0.0, 0.4, 0.3], value=10, cost=1, budget=2).treat
    array([False, False,  True,  True])
    """
    inputs: dict[str, Any] = {"uplift": indexed_parts(uplift), "value": value, "cost": cost}
    inputs["conversion_cost"] = conversion_cost
    given: list[Any] = [uplift, value, cost, conversion_cost]
    study = None
    if y is None and treatment is None:
        outcomes = options.get("outcome_predictions")
        require_same_index(sample_weight=options.get("sample_weight"), outcomes=outcomes, **inputs)
        names, n_rows = _arm_names(indexed_parts(uplift), arms, options.get("control"))
    else:
        study = read_study(y, treatment, options, **inputs)
        names, n_rows = study.trial.arms, len(study.trial)
        if arms is not None:
            given = [_named(each, arms) for each in given]
    uplift, value, cost, conversion_cost = given
    # A trial may give some rows no weight as evidence, yet treating them still costs.
    weight = read_weights(options.get("sample_weight"), n_rows)
    scores = read_scores(uplift, n_rows, names[1:], None if study is None else study.trial)
    terms = Terms.read(value, cost, conversion_cost, n_rows, names[1:])
    limits = Limits.read(budget, max_treated, weight.sum(), names[1:], terms.has_costs)
    if study is None:
        untreated = terms.conversion_costs and _untreated(outcomes, names, n_rows)
        forecast = terms.forecast([each.size for each in scores], untreated)
    else:
        forecast = forecast_for(study, terms, scores)
    planner = Planner(forecast, weight, limits, generator(options.get("random_state", 0)))
    judge = None if study is None else judge_of(study, terms, scores)
    return targeting_of(planner, planner.within(limits), names, judge, level)


def targeting_of(
    planner: Planner, plan: Plan, names: list[Any], judge: PolicyScores | None, level: float = 0.95
) -> Targeting:
    """The plan with its totals and its curve, measured if there is a trial to ``judge`` by."""
    weight, forecast, treat = planner.weight, planner.forecast, plan.arms > 0
    cost, predicted = (
        float(weight @ at_arm(per_arm, np.arange(len(weight)), plan.arms))
        for per_arm in (forecast.spend, forecast.net)
    )
    curve = profit_curve(planner, judge, level)
    gain = per_person = returned = None
    if judge is not None:
        chances = plan.chances()
        per_person = judge.over_scenarios(lambda each: each.value_of(chances, level))
        gain = per_person.times(weight.sum())
        if judge.terms.has_costs:
            returned = judge.totals(chances, weight.sum(), level).return_on_spend
    arms, n_treated = label_array(names)[plan.arms], float(weight @ treat)
    return Targeting(treat, arms, n_treated, cost, predicted, gain, per_person, curve, returned)


def profit_curve(planner: Planner, judge: PolicyScores | None, level: float = 0.95) -> ProfitCurve:
    steps = planner.steps
    budgets = np.linspace(0, steps.spent[-1], _CURVE_POINTS)
    gains = _step_gains(steps, planner.forecast.net) * planner.weight[steps.row]
    predicted = np.interp(budgets, steps.spent, np.append(0, np.cumsum(gains)))
    del gains  # at ten million rows, it is 80 MB
    best = float(steps.spent[steps.n_worthwhile])
    curve = ProfitCurve(budgets, planner.is_money, predicted, best)
    return curve if judge is None else _measured(curve, planner, judge, level)


def _untreated(outcomes: Any, names: list[Any], n_rows: int) -> Array:
    control = (parts_by_arm(outcomes, names) or [outcomes])[0]
    if control is None:
        raise InputError(
            "A conversion cost is also paid for those who would have converted anyway.",
            "Say how likely that is, with outcome_predictions=model.predict_outcomes(X).",
        )
    return read_numbers(control, n_rows, "outcome_predictions")


def _named(values: Any, arms: Any) -> Any:
    """Columns given in the order of ``arms`` as a dict, to be matched to the trial's by name."""
    if not isinstance(values, np.ndarray | list) or np.ndim(values) < 2:
        return values
    names = np.asarray(arms, dtype=object).ravel().tolist()
    return dict(zip(names, by_arm(values, len(values), names, "input"), strict=True))


def _arm_names(uplift: Any, arms: Any, control: Any) -> tuple[list[Any], int]:
    """The arms, control first, and the number of rows."""
    if isinstance(uplift, dict):
        treated, shape = list(uplift), np.shape(next(iter(uplift.values())))
    else:
        shape = getattr(uplift, "shape", None) or np.shape(uplift)
        treated = list(range(1, 2 if len(shape) < 2 else 1 + shape[1]))
        if len(treated) > 1 and isinstance(getattr(uplift, "columns", [0])[0], str):
            treated = [name.removeprefix("uplift_") for name in uplift.columns]
    if len(shape) == 0 or shape[0] == 0:
        raise InputError("There are no predicted effects.", "Give one for each row.")
    treated = treated if arms is None else np.asarray(arms, dtype=object).ravel().tolist()
    if control is None:
        control = 0 if 0 not in treated and not isinstance(treated[0], str) else "control"
    return [control, *treated], shape[0]


def _step_gains(steps: Steps, per_arm: list[Array]) -> Array:
    return at_arm(per_arm, steps.row, steps.after) - at_arm(per_arm, steps.row, steps.before)


def _measured(
    curve: ProfitCurve, planner: Planner, judge: PolicyScores, level: float
) -> ProfitCurve:
    trial, total = judge.trial, planner.weight.sum()
    folds = random_folds(trial.fold_strata(), trial.groups, N_FOLDS, planner.random)

    def chances_at(budget: Any) -> list[Array]:
        return planner.chances_after(planner.steps.affordable(budget))

    by_fold: list[Array] = []
    noises: list[float] = []

    def gains_by_budget(version: PolicyScores) -> list[Estimate]:
        found = []
        for chances in map(chances_at, curve.budget):
            score = version.gain(chances, version.training_noise(chances))
            found.append(score.estimate(level).times(total))
            if version is judge:
                by_fold.append(np.bincount(folds, score.weight * score.b, N_FOLDS))
                noises.append(score.extra_variance)
        return found

    points = judge.over_scenarios(gains_by_budget)
    choices = (np.sum(by_fold, axis=1, keepdims=True) - by_fold).argmax(axis=0)
    honest = [np.zeros(len(trial)) for _ in trial.treated_arms]
    for choice in np.unique(choices):
        for kept, chance in zip(honest, chances_at(curve.budget[choice]), strict=True):
            np.copyto(kept, chance, where=(choices == choice)[folds])

    # Folds that disagree on the budget are driven by each other's noise, as in cross-fitting.
    noise, disagreement = np.take(noises, choices).mean(), np.ptp(choices) / max(choices.max(), 1)

    def honest_gain(version: PolicyScores) -> Estimate:
        return replace(version.gain(honest, noise), instability=disagreement).estimate(level)

    best_gain = judge.over_scenarios(honest_gain)
    gain, low, high = np.array([(p.estimate, p.low, p.high) for p in points]).T
    best = float(curve.budget[gain.argmax()])
    return replace(
        curve, gain=gain, low=low, high=high, best_budget=best, best_gain=best_gain.times(total)
    )
