"""Reading a trial from the user's inputs, with every check that estimators and metrics share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict, TypeVar

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
from halfseen._base.docstrings import documented
from halfseen._base.folds import sample_of
from halfseen._base.parameters import TRIAL
from halfseen._causal.lost import without_gaps
from halfseen._causal.nuisances import Nuisances
from halfseen._causal.outcomes import read_outcome_predictions
from halfseen._causal.overlap import ESTIMANDS, Purpose, check_overlap, floored, rows_in_overlap
from halfseen._causal.partly_seen import PartlySeen
from halfseen._causal.propensity import read_chances, read_propensity
from halfseen._causal.randomisation import require_randomised
from halfseen._causal.sample_ratio import CountedArms, require_sample_ratio
from halfseen._causal.strata import Strata, has_outcomes, read_strata, stratified
from halfseen._causal.stratum_levels import StratifiedNuisances
from halfseen._causal.trial import Contrast, Trial
from halfseen._data.design import Design
from halfseen._data.encoder import Encoder, learn_encoder
from halfseen._data.tables.bands import require_few_amounts
from halfseen._data.tables.columns import read_column
from halfseen._data.tables.labels import Labels, read_arms, read_labels, read_outcome
from halfseen._data.tables.schema import positions_of
from halfseen._data.tables.vectors import (
    read_groups,
    read_weights,
    require_length,
    require_same_index,
)
from halfseen._parallel.blocks import aligned, look_up
from halfseen.display import one_or_all
from halfseen.errors import InputError, nearest
from halfseen.learners.base import is_learner
from halfseen.typing import (
    Columns,
    EstimatorLike,
    Label,
    NumbersByArm,
    Propensity,
    Seed,
    TableLike,
    VectorLike,
)

Result = TypeVar("Result")
_PER_ROW = ("X", "sample_weight", "groups", "propensity", "strata", "outcome_predictions")


@documented(TRIAL)
class StudyOptions(TypedDict, total=False):
    """The keywords that every effect, uplift metric and policy takes.

    Parameters
    ----------
    X
        Features known before treatment. They tighten the interval and, for observational data,
        remove confounding, through cross-fitted nuisance models.
    estimator
        A scikit-learn learner for the outcome regression, in place of halfseen's own.
    outcome_predictions
        That regression's predictions, ready made, each without the row's own outcome: an (n, arms)
        array, a dict by arm, or (n,) for all arms.
    adjust_for
        Columns of ``X`` that only adjust, and by which no heterogeneity is tested.
    random_state
        Seeds the cross-fitting; 0 by default.

    Examples
    --------
    >>> from halfseen import effects
    >>> design = effects.StudyOptions(control="placebo", pos_label="well")
    >>> y, arm = ["ill", "well", "well", "well"] * 50, ["placebo", "placebo", "drug", "drug"] * 50
    >>> round(effects.average_effect(y, arm, **design).estimate, 2)
    0.5
    """

    control: Label | None
    pos_label: Label | None
    sample_weight: VectorLike | None
    groups: VectorLike | None
    propensity: Propensity | None
    strata: TableLike | None
    missing_outcome: str | None
    X: TableLike | None
    estimator: EstimatorLike | None
    outcome_predictions: NumbersByArm | None
    adjust_for: Columns | None
    baseline: Columns | None
    as_of: str | int | None
    random_state: Seed


@dataclass(frozen=True)
class Study:
    """A checked trial, with its features where the user gave some.

    Attributes
    ----------
    nuisances : those of the rows as they were read, which every part of the study shares
    overlap : (n,) mask, or None; see :attr:`in_overlap`
    taken, sign : the rows taken from those, one choice after another, and the outcome's factor
    predictors : the encoder and design without the columns that only adjust; None if none does
        Strata only adjust, too.
    strata : those of these rows, or None
    """

    trial: Trial
    encoder: Encoder | None
    design: Design | None
    nuisances: Nuisances
    overlap: Array | None = None
    taken: tuple[Array, ...] = ()
    sign: int = 1
    predictors: tuple[Encoder, Design] | None = None
    strata: Strata | None = None

    @property
    def features(self) -> tuple[Encoder, Design]:
        """The encoder and design of the columns that a model of the effect may use."""
        assert self.encoder is not None and self.design is not None
        return self.predictors or (self.encoder, self.design)

    @property
    def random_state(self) -> Any:
        return self.nuisances.random_state

    @cached_property
    def expected(self) -> Array | None:
        """Cross-fitted outcomes in each arm, (n, arms); None without features or strata."""
        if (expected := self.nuisances.outcomes.values) is None:
            return None
        for rows in self.taken:
            expected = expected[rows]
        return expected if self.sign == 1 else self.sign * expected

    def expected_for_fitting(self) -> Array | None:
        """:attr:`expected`, but fitted anew for a part, whose model the other rows may judge."""
        if not self.taken or self.design is None:
            return self.expected
        return self._own_nuisances().outcomes_within(self.trial, self.design).values

    @cached_property
    def in_overlap(self) -> Array | None:
        """A mask of the people who could have been in every arm, or None where all could."""
        return None if self.overlap is None or self.overlap.all() else self.overlap

    def contrast(self, arm: int) -> Contrast:
        return self.trial.contrast(arm, self.expected)

    def times(self, sign: int) -> Study:
        """The study with its outcome multiplied."""
        return replace(self, trial=self.trial.times(sign), sign=sign * self.sign)

    def take(self, rows: Array) -> Study:
        """These rows, with the nuisances that were fitted to all."""
        design, predictors = None if self.design is None else self.design.take(rows), None
        if self.predictors is not None:
            encoder, own = self.predictors
            predictors = (
                encoder,
                own.take(rows) if design is None or own is not self.design else design,
            )
        return replace(
            self,
            trial=self.trial.take(rows),
            design=design,
            overlap=None if self.overlap is None else self.overlap[rows],
            taken=(*self.taken, rows),
            predictors=predictors,
            strata=self.strata and self.strata.take(rows),
        )

    def with_outcome(self, trial: Trial) -> Study:
        """The study of another outcome of the same rows, with outcome regressions of its own."""
        nuisances = replace(self._own_nuisances(), trial=trial, design=self.design)
        return replace(self, trial=trial, nuisances=nuisances, taken=(), sign=1)

    def of_outcome(self, y: Any, pos_label: Any = None) -> Study:
        """The same for a column that is seen in full, such as the treatment received."""
        outcome = read_outcome(y, pos_label)
        require_length(len(outcome.values), len(self.trial), "The other outcome")
        trial = replace(
            self.trial,
            outcome=aligned(outcome.values, self.trial.arm),
            positive=outcome.positive,
            measure=None,
            scenarios=None,
            n_bounds=0,
            loss=None,
            reach=None,
        )
        other = self.with_outcome(trial)
        return replace(other, nuisances=replace(other.nuisances, predictions=None))

    def for_everyone(self) -> Trial:
        """The rows seen, with no estimated chance too small to divide by, whatever the estimand."""
        if self.nuisances.is_observational and self.in_overlap is not None:
            return floored(self.trial, "ate").as_seen
        return self.trial.as_seen

    @cached_property
    def sample(self) -> Study:
        """The study itself or, where its rows lie in blocks, an even sample of them in memory."""
        rows = sample_of(self.trial.arm)
        return self if isinstance(rows, slice) else self.take(rows)

    def chosen_arms(self, arm: Any) -> list[int]:
        """The code of this treated arm, or of all where it is None."""
        if arm is None:
            return list(self.trial.treated_arms)
        if not (code := Labels(self.trial.arm, self.trial.arms).find(arm)):
            raise InputError(f"{arm!r} is not a treated arm.", nearest(arm, self.trial.arms[1:]))
        return [code]

    def for_arms(self, arm: Any, compute: Callable[[int], Result]) -> Result | dict[Any, Result]:
        """The result for the chosen or only treated arm; otherwise a result for each, by arm."""
        return one_or_all({self.trial.arms[code]: compute(code) for code in self.chosen_arms(arm)})

    def _own_nuisances(self) -> Nuisances:
        """Ready to be fitted to these rows, which may be only some."""
        changes: Any = {} if self.strata is None else {"strata": self.strata}
        return replace(self.nuisances, **changes)


def read_study(
    y: Any,
    treatment: Any,
    options: StudyOptions,
    is_checked: bool = True,
    estimand: str | Purpose = Purpose.RANKING,
    **other_inputs: Any,
) -> Study:
    """Check the inputs against each other and, if ``is_checked``, against the stated design.

    The overlap must then support the ``estimand``: "ate", "att", "atc" or "overlap".
    """
    if unknown := sorted(set(options) - set(StudyOptions.__annotations__)):
        hint = nearest(unknown[0], StudyOptions.__annotations__)
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}. {hint}")
    if not isinstance(estimand, Purpose):
        require_choice("estimand", estimand, ESTIMANDS)
    per_row = {name: options.get(name) for name in _PER_ROW}
    per_row |= y.inputs() if isinstance(y, PartlySeen) else {}
    require_same_index(y=y, treatment=treatment, **per_row, **other_inputs)
    y, is_seen = without_gaps(y, options.get("missing_outcome"), options.get("pos_label"))
    trial = _read_trial(y, treatment, options)
    encoder = design = predictors = None
    if (X := options.get("X")) is not None:
        reading: dict[str, Any] = {"groups": trial.groups, "as_of": options.get("as_of")}
        encoder, design = learn_encoder(X, trial.weight, options.get("baseline"), **reading)
    names = [] if encoder is None else encoder.schema.names
    if adjusters := positions_of(options.get("adjust_for"), names, "adjust_for"):
        reading["adjusters"] = adjusters
        predictors = learn_encoder(X, trial.weight, options.get("baseline"), **reading)
    is_counted = not is_checked or isinstance(treatment, CountedArms)
    trial, strata = _read_assignment(trial, options, is_counted, is_seen)
    if strata is not None and encoder is not None and design is not None:
        predictors = predictors or (encoder, design)
    nuisances = _read_nuisances(trial, design, strata, options, isinstance(y, PartlySeen))
    trial = replace(trial, propensity=nuisances.propensity.values)
    inside = rows_in_overlap(trial)
    if is_checked and trial.propensity is not None:
        try:
            check_overlap(trial, inside, estimand)
        except InputError as error:
            if nuisances.classifier is None:
                raise
            cause = "The classifier's probabilities may be too extreme."
            way_out = 'Try propensity="estimate", or calibrate the classifier. By its account:'
            raise InputError(cause, f"{way_out} {error}") from None
    if is_checked and design is not None and not nuisances.is_observational:
        assert encoder is not None
        vouched = positions_of(options.get("baseline"), names, "baseline")
        require_randomised(X, encoder, design, trial, vouched, strata)
    if is_seen is not None:  # after the checks, which concern all who were randomised
        trial = replace(trial, loss=nuisances.loss(is_seen, is_checked))
    study = Study(trial, encoder, design, nuisances, inside, predictors=predictors, strata=strata)
    if isinstance(y, PartlySeen):
        # Follow-up and recording may differ by stratum.
        known = design if strata is None else strata.beside(design, trial.weight)
        y.require_support(seen := study.for_everyone(), strata)
        completed = y.completed(seen, known, names)
        trial = replace(
            completed, propensity=trial.propensity, weight=trial.weight, loss=trial.loss
        )
    if nuisances.is_observational:
        # Where all are in the overlap a floor harms no estimand, and rankings then need it.
        trial = floored(trial, "ate" if inside is None else estimand)
    study = study.with_outcome(trial)
    if is_checked and estimand is not Purpose.FITTING:  # a model alone needs no intervals
        trial = replace(trial, remainder=study.nuisances.remainder(nuisances.propensity))
    return replace(study, trial=trial)


def count_arms(treatment: Any, options: StudyOptions) -> None:
    """Check the arms' sizes against the ``propensity``, among rows with a chance of every arm."""
    no_outcome = np.zeros_like(read_column(treatment, "treatment").values, float)
    trial = _read_trial(no_outcome, treatment, options)
    chances = read_chances(options.get("propensity"), trial)
    if (is_open := chances.min(axis=1) > 0).any():
        rows = np.flatnonzero(is_open)
        require_sample_ratio(trial.take(rows), chances[rows])


def _read_assignment(
    trial: Trial, options: StudyOptions, is_counted: bool, is_seen: Array | None
) -> tuple[Trial, Strata | None]:
    """The trial with any chances that are given, or that follow from its strata."""
    propensity, given = options.get("propensity"), options.get("strata")
    is_estimated = is_learner(propensity) or isinstance(propensity, str)
    if propensity is not None and not is_estimated:
        trial = replace(trial, propensity=(chances := read_propensity(propensity, trial)))
        if not is_counted:
            require_sample_ratio(trial, chances)
    if given is None:
        return trial, None
    if is_estimated:
        raise InputError(
            "Strata are for arms that were randomised within them, and these are observational.",
            "Put those columns in X instead, and name them in adjust_for.",
            "Leave out one of --strata and --observational. To adjust observational data for a "
            "site or a wave, halfseen uplift takes it with --adjust-for.",
        )
    strata = read_strata(given, trial.arm)
    if is_seen is not None:
        is_kept = has_outcomes(strata, trial.arm, trial.weight > 0, aligned(is_seen, trial.arm))
        if not is_kept.all():
            trial = replace(trial, weight=trial.weight * look_up(is_kept, strata.codes))
    return stratified(trial, strata)


def _read_nuisances(
    trial: Trial,
    design: Design | None,
    strata: Strata | None,
    options: StudyOptions,
    is_partly_seen: bool,
) -> Nuisances:
    propensity, estimator = options.get("propensity"), options.get("estimator")
    classifier = propensity if is_learner(propensity) else None
    is_observational = classifier is not None or isinstance(propensity, str)
    if is_observational and (design is None or (classifier is None and propensity != "estimate")):
        raise InputError(
            f"propensity is {propensity!r}" + (", with no features." if design is None else "."),
            'Give None, numbers, or "estimate" or a classifier together with the features X.',
        )
    if (predictions := options.get("outcome_predictions")) is not None:
        if estimator is not None:
            raise InputError("There are both an estimator and outcome_predictions.", "Give one.")
        are_chances = trial.is_binary and not is_partly_seen
        predictions = read_outcome_predictions(predictions, trial, are_chances)
    seed = options.get("random_state", 0)
    parts = trial, design, seed, is_observational, classifier, estimator, predictions
    return Nuisances(*parts) if strata is None else StratifiedNuisances(*parts, strata=strata)


def _read_trial(y: Any, treatment: Any, options: StudyOptions) -> Trial:
    if treatment is None:
        raise InputError("The treatment is missing.", "Give each row's arm as treatment=.")
    pos_label = options.get("pos_label")
    outcome = y.seen(pos_label) if isinstance(y, PartlySeen) else read_outcome(y, pos_label)
    arms = _read_arms(treatment, options.get("control"))
    n_rows = len(outcome.values)
    require_length(len(arms.codes), n_rows, "treatment")
    weight = aligned(read_weights(options.get("sample_weight"), n_rows), arms.codes)
    groups = read_groups(options.get("groups"), n_rows)
    return Trial(outcome.values, outcome.positive, arms.codes, arms.values, weight, groups)


def _read_arms(treatment: Any, control: Any) -> Labels:
    column = read_column(treatment, "treatment")
    try:
        arms = read_arms(column, control)
    except InputError:  # many amounts are the deeper fault
        require_few_amounts(read_labels(column, control), control)
        raise
    require_few_amounts(arms, control)
    return arms
