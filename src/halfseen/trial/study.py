"""Reading a trial from the user's inputs, with every check that estimators and metrics share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict, TypeVar

import numpy as np

from halfseen.arrays import Array
from halfseen.blocks import aligned
from halfseen.display import ByArm
from halfseen.errors import InputError, nearest
from halfseen.folds import N_FOLDS, random_folds, sample_of
from halfseen.learners import make_learner
from halfseen.linear.design import Design
from halfseen.linear.encoder import Encoder, learn_encoder
from halfseen.tables.labels import Labels, read_arms, read_outcome
from halfseen.tables.schema import positions_of
from halfseen.tables.vectors import read_groups, read_weights, require_length, require_same_index
from halfseen.trial.data import Contrast, Trial
from halfseen.trial.outcomes import expected_outcomes
from halfseen.trial.overlap import check_overlap, thin_chances
from halfseen.trial.partly_seen import PartlySeen
from halfseen.trial.propensity import estimate_propensity, read_propensity
from halfseen.trial.randomisation import require_randomised

Result = TypeVar("Result")


class StudyOptions(TypedDict, total=False):
    """The keywords that every effect, metric and policy takes.

    Attributes
    ----------
    control : the control arm; needed unless the arms are 0/1 or false/true
    pos_label : the outcome that counts as 1; needed unless that is clear
    sample_weight : (n,) sampling weights, whose scale does not matter
    groups : (n,) clusters, or people who have several rows
    propensity : None, a number, an array, a mapping by arm, or "estimate"
        None means a randomised design with the observed shares. With two arms, a number or
        (n,) array is the chance of treatment. Otherwise give each arm's chance.
    X : features known beforehand
        They tighten the interval, through a cross-fitted model of the outcome.
    estimator : a scikit-learn learner for that model, in place of ours
    baseline : columns of ``X`` vouched for as real features known beforehand
    as_of : a column of ``X`` with dates; its other dates count days before that
    random_state : seeds the cross-fitting; 0 by default
    """

    control: Any
    pos_label: Any
    sample_weight: Any
    groups: Any
    propensity: Any
    X: Any
    estimator: Any
    baseline: Any
    as_of: Any
    random_state: Any


@dataclass(frozen=True)
class Study:
    """A checked trial, with its features where the user gave some."""

    trial: Trial
    encoder: Encoder | None
    design: Design | None
    estimator: Any
    random_state: Any

    @cached_property
    def expected(self) -> Array | None:
        """Cross-fitted outcomes in each arm, (n, arms); None where there are no features."""
        trial, design = self.trial, self.design
        if design is None:
            return None
        learner = make_learner(self.estimator, "auto", self.random_state)
        return expected_outcomes(design, trial, learner, _folds(trial, self.random_state))

    def contrast(self, arm: int) -> Contrast:
        return self.trial.contrast(arm, self.expected)

    def times(self, sign: int) -> Study:
        """The study with its outcome multiplied."""
        study = replace(self, trial=self.trial.times(sign))
        vars(study)["expected"] = None if self.expected is None else sign * self.expected
        return study

    def take(self, rows: Array) -> Study:
        design = None if self.design is None else self.design.take(rows)
        return replace(self, trial=self.trial.take(rows), design=design)

    @cached_property
    def sample(self) -> Study:
        """The study itself or, where its rows lie in blocks, an even sample of them in memory."""
        if isinstance(rows := sample_of(self.trial.arm), slice):
            return self
        study = self.take(rows)
        vars(study)["expected"] = None if self.expected is None else self.expected[rows]
        return study

    def chosen_arms(self, arm: Any) -> list[int]:
        """The code of this treated arm, or of all where it is None."""
        if arm is None:
            return list(self.trial.treated_arms)
        if not (code := Labels(self.trial.arm, self.trial.arms).find(arm)):
            raise InputError(f"{arm!r} is not a treated arm.", nearest(arm, self.trial.arms[1:]))
        return [code]

    def for_arms(self, arm: Any, compute: Callable[[int], Result]) -> Result | dict[Any, Result]:
        """The result for the chosen or only treated arm; otherwise a result for each, by arm."""
        results = {self.trial.arms[code]: compute(code) for code in self.chosen_arms(arm)}
        return ByArm(results) if len(results) > 1 else results.popitem()[1]


def read_study(
    y: Any, treatment: Any, options: StudyOptions, is_checked: bool = True, **other_inputs: Any
) -> Study:
    """Check the inputs against each other and, if ``is_checked``, against the stated design."""
    if unknown := sorted(set(options) - set(StudyOptions.__annotations__)):
        hint = nearest(unknown[0], StudyOptions.__annotations__)
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}. {hint}")
    X, propensity = options.get("X"), options.get("propensity")
    random_state = options.get("random_state", 0)
    per_row = {name: options.get(name) for name in ("X", "sample_weight", "groups", "propensity")}
    per_row |= y.inputs() if isinstance(y, PartlySeen) else {}
    require_same_index(y=y, treatment=treatment, **per_row, **other_inputs)
    trial = _read_trial(y, treatment, options)
    encoder = design = None
    if X is not None:
        reading = {"groups": trial.groups, "as_of": options.get("as_of")}
        encoder, design = learn_encoder(X, trial.weight, options.get("baseline"), **reading)
    if isinstance(propensity, str):
        if propensity != "estimate" or design is None:
            raise InputError(
                f"propensity is {propensity!r}" + (", with no features." if X is None else "."),
                'Give None, numbers, or "estimate" together with the features X.',
            )
        chances = estimate_propensity(design, trial, _folds(trial, random_state))
        if is_checked:
            check_overlap(replace(trial, propensity=chances))
        # An estimate this near zero is mostly error, and its inverse would swamp the other rows.
        chances = np.maximum(chances, thin_chances(trial) * 0.999)
        trial = replace(trial, propensity=chances)
    else:
        if propensity is not None:
            trial = replace(trial, propensity=read_propensity(propensity, trial))
            if is_checked:
                check_overlap(trial)
        if is_checked and encoder is not None and design is not None:
            names = encoder.schema.names
            vouched = positions_of(options.get("baseline"), names, "baseline")
            require_randomised(design, trial, names, vouched)
    if isinstance(y, PartlySeen):
        trial = y.completed(trial, design, [] if encoder is None else encoder.schema.names)
    return Study(trial, encoder, design, options.get("estimator"), random_state)


def _read_trial(y: Any, treatment: Any, options: StudyOptions) -> Trial:
    if treatment is None:
        raise InputError("The treatment is missing.", "Give each row's arm as treatment=.")
    pos_label = options.get("pos_label")
    outcome = y.seen(pos_label) if isinstance(y, PartlySeen) else read_outcome(y, pos_label)
    arms = read_arms(treatment, options.get("control"))
    n_rows = len(outcome.values)
    require_length(len(arms.codes), n_rows, "treatment")
    weight = aligned(read_weights(options.get("sample_weight"), n_rows), arms.codes)
    groups = read_groups(options.get("groups"), n_rows)
    return Trial(outcome.values, outcome.positive, arms.codes, arms.values, weight, groups)


def _folds(trial: Trial, random_state: Any) -> Array:
    return random_folds(trial.strata(), trial.groups, N_FOLDS, random_state)
