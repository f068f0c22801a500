"""A saved model's decisions for new rows, under a budget."""

from __future__ import annotations

import os
import secrets
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import generator
from halfseen._data.tables.columns import Column
from halfseen.analysis.choices import ColumnChoice, Money, Run, TrialChoice
from halfseen.analysis.evidence import Goal
from halfseen.analysis.money import Prices, remembered
from halfseen.analysis.new_trial import NewTrial, arm_names, as_trained, with_outcome_as_trained
from halfseen.analysis.notes import collected_notes
from halfseen.analysis.results import Targets
from halfseen.analysis.saved_advice import SavedAdvice
from halfseen.analysis.saved_guardrails import SavedGuardrail
from halfseen.analysis.saved_notes import reading_notes
from halfseen.analysis.saving import write_rows
from halfseen.analysis.scoring import features_for, file_for, id_for, model_for, require_no_drift
from halfseen.analysis.selection import Selection
from halfseen.analysis.sending import PRICES, Sending, share_of
from halfseen.errors import InputError, warn
from halfseen.inference import Estimate, from_std_error
from halfseen.metrics.scores import read_scores
from halfseen.policy import Targeting
from halfseen.policy.capped import use_of
from halfseen.policy.holdout import Randomiser
from halfseen.policy.planner import Plan, Planner
from halfseen.policy.targeting import targeting_of
from halfseen.policy.terms import ORDER_ONLY, Limits, Terms, flattened
from halfseen.policy.valuation import PolicyScores
from halfseen.report import targeting as words
from halfseen.report.guardrails import under_advice, worsening
from halfseen.report.wording import Wording

_SLOPE_SPREAD = 0.5  # of the prior for a calibration slope, which is centred on 1/2
_SEEDS = 10**9  # a drawn seed is short enough to type again
Stance = tuple[list[str], bool]
"""What to say of how a plan stands to the trial's advice, and whether the scores made it."""


def run_target(
    run: Run,
    given: Any,
    typed: Money,
    choice: ColumnChoice,
    design: TrialChoice,
    allow_drift: bool,
    has_seed: bool = True,
) -> Targets:
    """Unless the run ``has_seed`` of the user's own, a holdout is drawn from a new one."""
    model = model_for(run, given)
    if not hasattr(model, "arms_"):
        raise InputError("That is not an uplift model.", "Use halfseen score for it.")
    goal, kept = _saved_evidence(model)[0], _still_remembered(model, typed)
    money: Money = replace(typed, **kept)  # type: ignore[arg-type]
    shares = share_of(money.holdout, "--holdout"), share_of(money.explore, "--explore")
    _require_sound(goal, money, design, any(shares))
    if any(shares) and not has_seed:
        run = replace(run, seed=secrets.randbelow(_SEEDS))
    with (
        collected_notes() as notes,
        with_outcome_as_trained(),
        file_for(model, run, "Ranking for a budget") as data,
    ):
        _note_unused(choice, design, any(shares))
        if not getattr(model, "is_identified_", True):
            warn("The trial left the recording rates wide open, and these decisions rest on them.")
        choice = replace(choice, id=id_for(model, data, choice.id))
        if any(shares) and choice.groups is None and model.notes_.get("groups") in data.names:
            choice = replace(choice, groups=model.notes_["groups"])
        selection = Selection(data, choice)
        prices, X = _prices(selection, money, kept, goal), features_for(model, selection)
        has_drifted = require_no_drift(model, X, allow_drift)
        is_known = model.in_overlap(X)
        if money.explore is None:  # exploring is how such rows come to have counterparts
            selection.require(is_known, "counterparts in every arm of the training data")
        trial = None
        if goal is not None and design.treatment is not None:
            trial = NewTrial.read(model, goal, design, X, prices, run.seed)
        elif note := selection.left_out_note():
            warn(note)
        job = Job(model, X, prices, selection.kept(is_known), run.seed, has_drifted)
        if trial is not None:
            found = job.measured(trial, typed.budget is None and typed.max_treated is None)
        elif any(shares):
            found = job.randomised(*shares, run, given, typed, has_seed)
        else:
            found = job.forecast(job.planner.within(job.planner.limits))
        if run.out is not None:
            write_rows(run, found.table)
        cautions = job.saved.cautions
        first = words.remembered_in_words(replace(Money(), **kept), job.wording)  # type: ignore[arg-type]
        return replace(found, notes=notes(), paragraphs=[*cautions, *first, *found.paragraphs])


@dataclass(frozen=True)
class Job:
    """The used rows of a file. ``is_known`` marks those with counterparts in the training data."""

    model: Any
    X: dict[str, Column]
    prices: Prices
    is_known: Array
    seed: int
    has_drifted: bool
    is_exploring: bool = False

    @cached_property
    def goal(self) -> Goal | None:
        return _saved_evidence(self.model)[0]

    @cached_property
    def saved(self) -> SavedAdvice:
        return SavedAdvice.of(self.model.notes_)

    @cached_property
    def wording(self) -> Wording:
        """For names alone, so a model with no goal has one too."""
        arms, goal = arm_names(self.model), self.goal or Goal("", "high", False, "high")
        shown = {arm: arm for arm in arms} | self.saved.arm_names
        return Wording(goal, arms[0], self.saved.column_names, shown)

    @property
    def is_repriced(self) -> bool:
        fitted, now = remembered(self.model.notes_), self.prices.given
        return any(fitted.get(name) != getattr(now, name) for name in PRICES)

    @cached_property
    def trusted(self) -> Array:
        """The effects to plan by. Scores that failed, or showed nothing, give way to averages."""
        if self.saved.trusts_scores:
            return self.effects.reshape(len(self.effects), -1)
        averages = [line[1] for line in _saved_evidence(self.model)[1]]
        return flattened(self.effects, averages, 0 if self.saved.is_stale else ORDER_ONLY)

    @cached_property
    def effects(self) -> Array:
        return self.prices.selection.kept(self.model.predict(self.X))

    @cached_property
    def terms(self) -> Terms:
        """The values are those of a unit of the outcome, be that good or bad."""
        value, cost, fee = self.prices.for_used_rows(self.goal)
        terms = Terms.read(value, cost, fee, len(self.effects), self.model.arms_.tolist())
        sign = 1 if self.goal is None else self.goal.sign
        return replace(terms, values=[sign * each for each in terms.values])

    @cached_property
    def barred(self) -> list[Array]:
        """For each treated arm, the rows for which the fit advised against it."""
        selection = self.prices.selection
        found = self.saved.barred(selection.data, self.is_exploring)
        nobody = selection.data.constant(False)
        return [selection.kept(found.get(arm, nobody)) for arm in arm_names(self.model)[1:]]

    @cached_property
    def planner(self) -> Planner:
        n_rows, arms, terms = len(self.effects), self.model.arms_.tolist(), self.terms
        untreated = None
        if terms.conversion_costs is not None:
            untreated = self.prices.selection.kept(self.model.predict_outcomes(self.X))[:, 0]
        scores = read_scores(self.trusted, n_rows, arms, None)
        forecast = terms.forecast([each.size for each in scores], untreated)
        budget, caps = self.prices.given.budget, self.prices.caps
        barred, advised = [each | ~self.is_known for each in self.barred], None
        if self.saved.arms and not self.is_repriced:
            is_used = [arm in self.saved.arms for arm in arm_names(self.model)[1:]]
            if self.saved.choice == "some":
                barred = [mask | (not used) for mask, used in zip(barred, is_used, strict=True)]
            elif any(is_used):
                advised = self._advised(is_used.index(True), barred)
        return Planner(
            forecast.without(barred),
            np.broadcast_to(1.0, n_rows),
            Limits.read(budget, caps, n_rows, arms, terms.has_costs),
            generator(self.seed),
            advised,
        )

    def _advised(self, place: int, barred: list[Array]) -> Array:
        """One arm for all but those whom it may harm."""
        is_spared = barred[place]
        if self.saved.choice == "by score":
            is_spared = is_spared | (self.wording.goal.sign * self.trusted[:, place] < 0)
        return (place + 1) * ~is_spared

    def _stance(self, planned: Array) -> Stance:
        advised = self.planner.advised
        is_followed = advised is not None and np.array_equal(planned, advised)
        text = words.advice_in_words(self.saved, is_followed, self.is_repriced, self.wording)
        text *= bool(planned.any() or self.saved.arms)
        if planned.any() and not is_followed:
            text += self._require_guardrails(planned)
        return text, self.saved.trusts_scores and not is_followed

    def _require_guardrails(self, planned: Array) -> list[str]:
        """The fit checked only its own advice. Returns what the trial says of this list."""
        notes = self.model.notes_
        if not (rails := SavedGuardrail.all_in(notes, len(self.model.arms_))):
            unchecked = "Fit this model again to have lists checked against its guardrails."
            return [unchecked] * ("guardrail" in notes)
        scores = self.wording.goal.sign * self.effects.reshape(len(planned), -1)
        readings = [rail.among(planned, scores) for rail in rails]
        if worse := [each for each in readings if each.finding == "worse"]:
            raise InputError(
                worsening("this list, by the trial's people with like scores", worse, self.wording),
                "Another --budget or --max-treated, or other prices, may give a list that passes. "
                "If that much is acceptable, fit the model again without that guardrail.",
            )
        return [f"For those chosen, by the trial: {under_advice(readings, self.wording)}"]

    def forecast(self, plan: Plan, stance: Stance | None = None) -> Targets:
        """The gain by what the training trial showed. A draw has the ``stance`` of its plan."""
        found = self._targeting(plan)
        gain = None if self.has_drifted else self._calibrated_gain(plan.arms, found)
        if gain is not None and found.cost > 0:
            found = replace(found, return_on_spend=gain.times(1 / found.cost).plus(1))
        return self._told(plan.arms, found, gain, stance)

    def measured(self, trial: NewTrial, may_be_as_sent: bool) -> Targets:
        """The gain on a new trial: of the plan that it holds, or else of a new one."""
        planned = trial.planned(self.model._named(self.effects)) if may_be_as_sent else None
        if planned is not None:
            return self._of_plan(trial, planned, planned * (trial.arms == planned), True)
        plan = self.planner.within(self.planner.limits)
        if trial.has_every_chance:
            measurement = trial.of_any_plan(self.terms)
            found = self._targeting(plan, measurement.judge)
            assert found.gain is not None
            told = self._told(plan.arms, found, found.gain)
            cautions = measurement.cautions(plan.arms, found.gain, len(plan.arms))
            return replace(told, paragraphs=[*told.paragraphs, *cautions])
        return self._of_plan(trial, plan.arms, plan.arms, False)

    def randomised(
        self, holdout: float, explore: float, run: Run, source: Any, typed: Money, has_seed: bool
    ) -> Targets:
        selection = self.prices.selection
        selection._group_by_repeated_id()
        groups = selection.per_row["groups"]
        # Rows that no plan may choose are explored too, and must be priced.
        job = (
            replace(self, is_known=np.ones_like(self.is_known), is_exploring=True)
            if explore
            else self
        )
        draw = Randomiser(self.planner, holdout, explore, groups, job.barred).draw()
        by = None if groups is None else str(selection.choice.groups or selection.choice.id).strip()
        sent = job.forecast(Plan(draw.arms, list), self._stance(draw.planned))
        sending = Sending(self.model, draw, self.prices, list(self.X), by)
        table = {**sent.table, **sending.columns(list(sent.table))}
        text = words.draw_in_words(draw, self.wording.control, groups, by, run.seed, has_seed)
        lines = []
        if self.goal is not None:
            path = source if isinstance(source, str | os.PathLike) else "MODEL"
            trained = as_trained(self.model, self.goal, TrialChoice())
            lines = sending.commands(run, path, trained, typed)
        after = words.next_steps_in_words(lines, sending.guardrails * (len(lines) > 1))
        return replace(sent, table=table, paragraphs=[*sent.paragraphs, *text, *after])

    def _of_plan(self, trial: NewTrial, planned: Array, arms: Array, is_sent: bool) -> Targets:
        """The gain of the rows that get ``arms``, measured among those for whom it is planned."""
        found, table = self._targeting(Plan(arms, list)), self._table(arms)
        sent, first = None, [] if is_sent else self._stance(planned)[0]
        if is_sent:
            others = trial.arms * (arms == 0)
            cost, n_others = use_of(others, self.planner.forecast.spend, self.planner.weight)[:2]
            sent = int(np.count_nonzero(planned)), int(n_others), float(cost)
        measurement, is_open = trial.of_plan(planned, self.terms)
        judge, n_measured = measurement.judge, int(np.count_nonzero(arms[is_open]))
        everyone = np.ones(len(judge.trial), int)
        totals = judge.totals(judge.chances_of(everyone), n_measured)
        is_whole = n_measured == found.n_treated
        if is_whole:
            returned = totals.return_on_spend
            found = replace(found, cost=totals.spend, gain=totals.gain, return_on_spend=returned)
        arms_given = self.model.arms_.tolist()
        text = first + words.measured_in_words(
            found, arms_given, totals, self._unit, sent, self.wording
        )
        text += measurement.cautions(everyone, totals.gain, n_measured)
        return Targets(table, len(arms), [], plan=found, gain=totals.gain, paragraphs=text)

    def _targeting(self, plan: Plan, judge: PolicyScores | None = None) -> Targeting:
        names = [self.model.control_, *self.model.arms_.tolist()]
        return targeting_of(self.planner, plan, names, judge)

    def _table(self, arms: Array) -> dict[str, Array]:
        decided = {"treat": 1 * (arms > 0), "arm": np.array(arm_names(self.model))[arms]}
        return self.prices.selection.identity() | decided | self.model._named(self.effects)

    @property
    def _unit(self) -> str:
        if self.prices.value is not None or self.goal is None:
            return ""
        counted = "good outcomes" if self.goal.is_binary else self.wording.phrase(str(self.goal))
        return f" in {counted}"

    def _told(
        self, arms: Array, found: Targeting, gain: Estimate | None, stance: Stance | None = None
    ) -> Targets:
        first, is_ranked = stance or self._stance(arms)
        has_forecast = not self.has_drifted or gain is not None
        has_caps = not self.planner.limits.is_single
        text = first + words.targeting_in_words(
            found,
            self.model.arms_.tolist(),
            gain,
            self._unit,
            has_forecast,
            has_caps,
            is_ranked,
            self.wording,
        )
        if len(self.saved.withheld) == len(self.model.arms_) and not arms.any():
            text = text[: len(first) + 1]  # a gain of 0 would read as a finding
        return Targets(self._table(arms), len(arms), [], plan=found, gain=gain, paragraphs=text)

    def _calibrated_gain(self, arms: Array, found: Targeting) -> Estimate | None:
        """The gain by the line that held-out rows showed between predicted and real effects."""
        if not (calibration := _saved_evidence(self.model)[1]):
            return None
        gain, std_error = 0.0 - found.cost, 0.0
        for i, (mean, effect, effect_error, slope, slope_error) in enumerate(calibration):
            slope, slope_error = _believable(slope, slope_error)
            worth = self.terms.values[i] * (arms == i + 1)
            excess = worth @ (self.effects.reshape(len(worth), -1)[:, i] - mean)
            excess *= self.saved.trusts_scores
            gain += worth.sum() * effect + excess * slope
            # The arms share the control, so their errors are added as if they moved together.
            std_error += np.hypot(worth.sum() * effect_error, excess * slope_error)
        return from_std_error(gain, float(std_error), 0.95, found.n_treated)


def _still_remembered(model: Any, typed: Money) -> dict[str, str]:
    """The fit's terms that no option overrides."""
    saved = remembered(model.notes_)
    kept = {name: text for name, text in saved.items() if getattr(typed, name) is None}
    has_costs = typed.cost or typed.conversion_cost or {"cost", "conversion_cost"} & {*kept}
    if typed.budget is not None and not has_costs and "=" not in kept.get("max_treated", "="):
        del kept["max_treated"]  # the budget counts people too
    return kept


def _prices(selection: Selection, money: Money, kept: dict[str, str], goal: Goal | None) -> Prices:
    try:
        return Prices.of(selection, money, may_be_negative=goal is None)
    except InputError as error:
        if not any(error.cause.startswith(f"--{name.replace('_', '-')} names") for name in kept):
            raise
        way_out = "The model remembers that from its fit. Add the column, or give the option anew."
        raise InputError(error.cause, way_out) from None


def _require_sound(goal: Goal | None, money: Money, design: TrialChoice, is_drawn: bool) -> None:
    if money.value is None and goal is None:
        raise InputError(
            "What is one unit of the outcome worth?",
            "Give --value, in the money of --cost: negative if the outcome is a bad one.",
        )
    if design.treatment is not None and goal is None:
        raise InputError(
            "This model does not say which column its outcome was.",
            "Use one from halfseen uplift, or policy.target in Python.",
        )
    if design.treatment is not None and is_drawn:
        raise InputError(
            "--holdout and --explore draw the arms of a campaign yet to be sent, and --treatment "
            "measures one that was.",
            "Give one or the other.",
        )


def _note_unused(choice: ColumnChoice, design: TrialChoice, is_drawn: bool) -> None:
    options = {
        "--propensity": design.propensity,
        "--observational": design.observational,
        "--strata": design.strata,
        "--missing-outcome": design.missing_outcome,
        "--exclude": choice.exclude,
        "--baseline": choice.baseline,
        "--groups": not is_drawn and choice.groups,
    }
    if design.treatment is None and (unused := [name for name, its in options.items() if its]):
        warn(f"There is no --treatment to measure by, so nothing uses {' or '.join(unused)}.")


def _saved_evidence(model: Any) -> tuple[Goal | None, list[tuple[float, ...]]]:
    """The goal and, for each arm: the mean score, the effect and the slope, with their errors."""
    if "goal" not in model.notes_:
        return None, []
    with reading_notes():
        lines = []
        for _, saved in zip(model.arms_, model.notes_["calibration"], strict=True):
            estimates = (saved["effect"], saved["slope"] or {"estimate": 0, "std_error": 0})
            parts = [
                saved["mean"],
                *(e[key] for e in estimates for key in ("estimate", "std_error")),
            ]
            lines.append(tuple(map(float, parts)))
        return Goal(**model.notes_["goal"]), lines


def _believable(slope: float, error: float) -> tuple[float, float]:
    """Nearly equal scores have an erratic slope; it is drawn towards the range from 0 to 1."""
    trust = _SLOPE_SPREAD**2 / (_SLOPE_SPREAD**2 + error**2)
    return max(0.5 + trust * (slope - 0.5), 0.0), error * trust**0.5
