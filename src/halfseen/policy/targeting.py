"""Whom to treat, and with which arm, under a budget."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import N_FOLDS, generator, random_folds
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._data.tables.vectors import read_weights, require_same_index
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.metrics.scores import by_arm, indexed_parts, read_scores
from halfseen.policy.allocation import Steps, at_arm, plan_steps
from halfseen.policy.valuation import PolicyScores, PolicyValue, read_money

_CURVE_POINTS = 21


@dataclass(frozen=True)
class ProfitCurve(Result):
    """The total net gain at each budget, from none to treating everyone.

    Attributes
    ----------
    budget : (points,) array, in money where ``is_money``, else in rows treated
    predicted : (points,) array, by the predicted effects
    gain, low, high : (points,) arrays, judged on the trial; None without one
    best_budget : float
        Where ``gain`` peaks or, without a trial, where no further step is predicted to pay.
    best_gain : Estimate or None
        The gain from choosing the budget in that way. The peak itself is too optimistic, so
        each fold of the rows is judged at the budget that the other folds chose.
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
        """The curve of so many times these rows."""
        names = ("budget", "predicted", "best_budget", "gain", "low", "high")
        totals = {
            name: factor * value for name in names if (value := getattr(self, name)) is not None
        }
        return replace(self, **totals, best_gain=self.best_gain and self.best_gain.times(factor))


@dataclass(frozen=True)
class Targeting(Result):
    """The decisions, and what they gain in total over treating no one, after costs.

    Attributes
    ----------
    treat : (n,) array of bool
    arm : (n,) array, each row's arm; the control where it is not treated
    n_treated, cost, predicted_gain : float, weighted by ``sample_weight``
    gain : Estimate or None
        Judged on the trial, where one was given.
    per_person : PolicyValue or None
        The same per person, beside treating everyone and treating at random.
    curve : ProfitCurve
    """

    treat: Array
    arm: Array
    n_treated: float
    cost: float
    predicted_gain: float
    gain: Estimate | None
    per_person: PolicyValue | None
    curve: ProfitCurve


@use_threads(-1)
def target(
    uplift: Any,
    *,
    value: Any = None,
    cost: Any = None,
    budget: float | None = None,
    max_treated: float | None = None,
    arms: Any = None,
    y: Any = None,
    treatment: Any = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> Targeting:
    """Treat where ``value * uplift - cost`` is highest for the budget, and only where it pays.

    Parameters
    ----------
    uplift : (n,) or (n, treated arms) predicted effects, or CrossFitted ones
    value, cost : as in :func:`policy_value`
    budget : the most to spend: money where there is a ``cost``, else a number of rows
    max_treated : the most rows to treat, in place of ``budget``; a float up to 1 is a share
        With ``sample_weight`` a row stands for that many people, in both limits and all totals.
    arms : the treated arms' names, such as ``model.arms_``; they name the columns of ``uplift``
    y, treatment : (n,) outcomes and arms of these rows, if they come from a trial
        The gain is then measured, with an interval. The effects must have been predicted
        without these rows, or be CrossFitted.
    **options : see :class:`halfseen.effects.StudyOptions`
        Rows with equal scores are taken in an order drawn from ``random_state``.
    """
    inputs = {"uplift": indexed_parts(uplift), "value": value, "cost": cost}
    study = None
    if y is None and treatment is None:
        require_same_index(sample_weight=options.get("sample_weight"), **inputs)
        names, n_rows = _arm_names(indexed_parts(uplift), arms, options.get("control"))
        weight = read_weights(options.get("sample_weight"), n_rows)
    else:
        study = read_study(y, treatment, options, **inputs)
        names, n_rows, weight = study.trial.arms, len(study.trial), study.trial.weight
        if arms is not None:
            uplift, value, cost = (_named(each, arms) for each in (uplift, value, cost))
    limit = _limit(budget, max_treated, weight.sum())
    random = generator(options.get("random_state", 0))
    return _plan(
        uplift, value, cost, names, weight, study, random, limit, max_treated is None, level
    )


def target_of(study: Study, uplift: Any, value: Any, cost: Any) -> Targeting:
    """The plan with no budget, for the rows of a trial that has been read."""
    trial = study.trial
    return _plan(
        uplift, value, cost, trial.arms, trial.weight, study, generator(study.random_state)
    )


def _plan(
    uplift: Any,
    value: Any,
    cost: Any,
    names: list[Any],
    weight: Array,
    study: Study | None,
    random: np.random.Generator,
    limit: float = np.inf,
    may_be_money: bool = True,
    level: float = 0.95,
) -> Targeting:
    n_rows = len(weight)
    scores = read_scores(uplift, n_rows, names[1:], None if study is None else study.trial)
    values, costs = read_money(value, 0.0 if cost is None else cost, n_rows, names[1:])
    net = [v * each.size - c for each, v, c in zip(scores, values, costs, strict=True)]
    is_money = may_be_money and any(each.any() for each in costs)
    steps = plan_steps(
        net, costs if is_money else [np.broadcast_to(1.0, n_rows)] * len(net), weight, random
    )
    count = min(steps.n_worthwhile, steps.affordable(limit))
    chosen, everyone = steps.arms_after(count, n_rows), np.arange(n_rows)
    fillers = steps.fill(chosen, count, limit)
    totals = [float(weight @ at_arm(per_arm, everyone, chosen)) for per_arm in (costs, net)]
    budgets = np.linspace(0, steps.spent[-1], _CURVE_POINTS)
    predicted = np.append(0, np.cumsum(_step_gains(steps, net) * weight[steps.row]))
    best = float(steps.spent[steps.n_worthwhile])
    curve = ProfitCurve(budgets, is_money, np.interp(budgets, steps.spent, predicted), best)
    del net, predicted, everyone  # at ten million rows, each is 80 MB
    gain = per_person = None
    if study is not None:
        instability = max(each.instability or 0 for each in scores)
        judge = PolicyScores(study.trial, study.expected, values, costs, instability)
        taken = steps.taken(count)
        taken[fillers] = 1
        chances = _chances(steps, taken, len(names), n_rows)
        per_person = judge.over_scenarios(lambda each: each.value_of(chances, level))
        gain = per_person.times(weight.sum())
        curve = _measured(curve, steps, judge, random, level)
    labels = np.array(names, dtype=object if any(isinstance(n, str) for n in names) else None)
    treat = chosen > 0
    return Targeting(
        treat, labels[chosen], float(weight @ treat), totals[0], totals[1], gain, per_person, curve
    )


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


def _limit(budget: Any, max_treated: Any, n_rows: float) -> float:
    if budget is not None and max_treated is not None:
        raise InputError("There are two limits, on spending and on rows.", "Give only one.")
    limit = max_treated if budget is None else budget
    if limit is None:
        return np.inf
    if not (isinstance(limit, Real) and float(limit) >= 0):
        raise InputError(f"The budget is {limit!r}.", "Give a number that is zero or more.")
    is_share = budget is None and not isinstance(limit, Integral) and float(limit) <= 1
    return float(limit) * (n_rows if is_share else 1)


def _step_gains(steps: Steps, per_arm: list[Array]) -> Array:
    return at_arm(per_arm, steps.row, steps.after) - at_arm(per_arm, steps.row, steps.before)


def _chances(steps: Steps, taken: Array, n_arms: int, n_rows: int) -> list[Array]:
    """Each row's chance of each treated arm, over the ways of breaking ties."""
    signs = ((steps.after == arm) * 1.0 - (steps.before == arm) for arm in range(1, n_arms))
    return [np.bincount(steps.row, taken * sign, n_rows) for sign in signs]


def _measured(
    curve: ProfitCurve, steps: Steps, judge: PolicyScores, random: np.random.Generator, level: float
) -> ProfitCurve:
    trial = judge.trial
    total, folds = (
        trial.weight.sum(),
        random_folds(trial.fold_strata(), trial.groups, N_FOLDS, random),
    )

    def chances_at(budget: Any) -> list[Array]:
        return _chances(steps, steps.taken(steps.affordable(budget)), len(trial.arms), len(trial))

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
