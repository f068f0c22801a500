"""Fitting AutoPU: the candidates and the split take turns, each given the other's last result."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.folds import N_FOLDS, random_folds
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._engines.objectives import (
    Shares,
    label_log_likelihoods,
    sigmoid,
)
from halfseen._engines.trees.sample import Sample
from halfseen._parallel.blocks import look_up, rowwise
from halfseen.learners.terms import TermsLearner
from halfseen.pu.auto.anchors import Anchors
from halfseen.pu.auto.candidates import (
    BOOSTING,
    FIRST,
    FOREST,
    KERNEL,
    LAST,
    LINEAR,
    SECOND,
    TERMS,
    Candidate,
    Candidates,
)
from halfseen.pu.auto.correction import fit_correction
from halfseen.pu.auto.drivers import DriverShapes
from halfseen.pu.auto.fitted import Fitted
from halfseen.pu.auto.model import UNBOUNDED, Member, SplitModel, Splits
from halfseen.pu.auto.posterior import OF_CLASS, OF_LABELS, Blending, SmallModel

# The candidates of each turn. Of the last turn's, two learn from all the rows.
_NAIVE, _SECOND = [FOREST, KERNEL], [LINEAR, TERMS, FOREST, KERNEL]
_ALL, _ON_ALL = [*_SECOND, BOOSTING], [LINEAR, TERMS]
# Each one's expected weight in the blend. On real tables the forest is most often the best alone.
_TRUST = {LINEAR: 1.0, TERMS: 1.0, FOREST: 2.0, KERNEL: 1.0, BOOSTING: 1.0}
# The sample's labelled, checked and other rows, at most. They fix the prior to about 1% of itself,
# and would hardly improve models with a bounded number of leaves or centres.
_SAMPLE_ROWS = np.array([20_000, 10_000, 40_000])
# The same for the pilot, on which the first two turns run. It finds the propensity to within about
# _LOWERED, and the last turn's split corrects the rest.
_PILOT_ROWS = np.array([3_000, 2_000, 7_000])
# The candidates race on a pilot that holds less than this share of the sample. Otherwise the race
# would cost more than dropping its losers saves.
_RACED_BELOW = 0.5
# A blend gains up to so much log-likelihood over the terms by chance, from its four free shares.
_LEAST_GAIN = 3.0
# The first turn takes every positive to be labelled, as a naive classifier does.
_ALWAYS = 12.0
# Candidates for too low a propensity lose little, and for too high a one they hide the mistake.
_LOWERED = 0.15
# Given propensities that a model of the features gets this close to depend on nothing else.
_EXPLAINED = 0.025


def fit_auto(
    design: Design,
    driver_columns: list[int],
    rows: Labelled,
    anchors: Anchors,
    random: np.random.Generator,
) -> Fitted:
    """The rows' weights average 1."""
    folds = random_folds(rows.labelled, rows.groups, N_FOLDS, random)
    sample, checked = sample_rows(rows, random)
    some, names = checked, _ALL
    if anchors.is_increasing and rows.audit_chance is not None:
        # The splits hold e constant before their tilt, which an audit of all rows would contradict.
        rows, some = (replace(each, audit=None, audit_chance=None) for each in (rows, some))
    maker = Candidates(sample.of(design), some, sample.of(folds), random)
    known = _known_propensities(design, driver_columns, rows, random)
    if known is None:
        propensity, names = _first_turns(maker, driver_columns, anchors)
    else:
        propensity = _Propensity(None, sample.of(known.held_out)[:, None], np.array([0, 1.0]), True)
    given, on_all = propensity.logits, list[Candidate]()
    if sample.is_in is None:
        candidates = maker.fit(names, given, LAST)
    else:
        logits = (
            known.held_out
            if known
            else _logits_of(design, driver_columns, propensity.line, propensity.shapes)
        )
        whole_maker = Candidates(design, rows, folds, random)
        on_all = whole_maker.fit([name for name in names if name in _ON_ALL], logits, LAST)
        candidates = [replace(each, held_out=sample.of(each.held_out)) for each in on_all]
        if maker.is_flexible and (others := [name for name in names if name not in _ON_ALL]):
            candidates += [c for c in maker.fit(others, given, LAST) if c.name != LINEAR]
    small = propensity.small_model(some, candidates, OF_CLASS)
    fits = small.fits(is_last=True)
    splits = anchors.weighed(fits, small.table, some)
    record = _record(candidates, splits, some, given)
    used = [candidates[column - 1] for column in small.used] + ([known] if known else [])
    kept = [0, *small.used, *range(1 + len(candidates), small.table.shape[1])]
    table, splits = small.table[:, kept], splits.of_columns(kept)
    correction, change = fit_correction(replace(maker, rows=checked), splits, table, anchors)
    model = SplitModel(
        [c.member for c in used], driver_columns, propensity.shapes, splits, correction
    )
    whole = {each.name: each.held_out for each in [*on_all, *([known] if known else [])]}
    of_all_rows = {1 + place: whole[c.name] for place, c in enumerate(used) if c.name in whole}
    return Fitted(model, design, sample, checked, table, change, small, fits, record, of_all_rows)


@dataclass(frozen=True)
class _Propensity:
    """What the candidates take as given: the logit ``line[0] + values @ line[1:]``."""

    shapes: DriverShapes | None
    values: Array
    line: Array
    is_known: bool = False

    @property
    def logits(self) -> Array:
        return self.line[0] + self.values @ self.line[1:]

    def small_model(
        self, rows: Labelled, candidates: list[Candidate], blending: Blending
    ) -> SmallModel:
        count, undoing = len(candidates), np.empty(0)
        if self.shapes is not None:
            columns, surplus = self.values - self.values.mean(axis=0), np.logaddexp(0, -self.logits)
            undoing = np.linalg.solve(
                columns.T @ columns + np.eye(len(self.shapes)), surplus @ columns
            )
        table = np.column_stack(
            [np.ones(len(rows)), *(c.held_out for c in candidates), self.values]
        )
        used = list(range(1, 1 + count))
        model = SmallModel(
            rows,
            table,
            np.array([_TRUST[c.name] for c in candidates]),
            used,
            blending,
            undoing,
            self.is_known,
            0.0 if blending is OF_LABELS else self.line[0],
        )
        return model.pruned()


def _first_turns(
    maker: Candidates, driver_columns: list[int], anchors: Anchors
) -> tuple[_Propensity, list[str]]:
    """From a naive classifier of the labels, to the last turn's propensity and candidates."""
    drivers, random = maker.design.of_features(driver_columns), maker.random
    shapes, values = None, np.empty((len(drivers), 0))
    if drivers.layout.spread.any():
        shapes, values = DriverShapes.of(drivers, maker.rows.objective(), maker.rows.groups, random)
    pilot, rows = sample_rows(maker.rows, random, is_pilot=True)
    is_race = len(rows) < _RACED_BELOW * len(drivers)
    if pilot.is_in is not None:
        maker = Candidates(pilot.of(maker.design), rows, pilot.of(maker.folds), random)
    found = _Propensity(shapes, pilot.of(values), np.append(_ALWAYS, np.zeros(values.shape[1])))
    second = _ALL if is_race else _SECOND
    for turn, names, blending in ((FIRST, _NAIVE, OF_LABELS), (SECOND, second, OF_CLASS)):
        candidates = maker.fit(names, found.logits, turn)
        small = found.small_model(rows, candidates, blending)
        splits = anchors.weighed(small.fits(is_last=False), small.table, rows)
        line = np.delete(splits.weights @ splits.of_propensity, range(1, 1 + len(candidates)))
        line[0] -= _LOWERED
        found = replace(found, line=line)
    names = _winners(small, [c.name for c in candidates]) if is_race else _ALL
    return replace(found, values=values), names


def _winners(small: SmallModel, names: list[str]) -> list[str]:
    """The candidates in the blend. Terms always go on, since they gain most from more rows."""
    if TERMS not in names:
        return _ALL
    if small.gain_over(1 + names.index(TERMS)) < _LEAST_GAIN:
        return [TERMS]
    return [name for place, name in enumerate(names, 1) if place in small.used or name == TERMS]


def sample_rows(
    rows: Labelled, random: np.random.Generator, is_pilot: bool = False
) -> tuple[Sample, Labelled]:
    """Enough labelled, checked and other rows, weighted to stand for all."""
    kind = np.where(rows.labelled == 1, 0, 2 if rows.audit is None else 1 + np.isnan(rows.audit))
    chances = (_PILOT_ROWS if is_pilot else _SAMPLE_ROWS) / np.bincount(kind, minlength=3).clip(1)
    # Row by row, or a few large clusters would be all in or all out.
    sample = Sample.drawn(look_up(chances, kind), rows.labelled, None, random)
    some = rows if sample.is_in is None else rows.mapped(sample.of)
    weight = some.weight / sample.chance
    return sample, replace(some, weight=weight / weight.mean())


def _known_propensities(
    design: Design, driver_columns: list[int], rows: Labelled, random: np.random.Generator
) -> Candidate | None:
    """Where propensities were given: a model of them, and the logit to use for each row."""
    is_given = ~np.isnan(rows.propensity)
    if not is_given.any():
        return None
    drivers, learner = design.of_features(driver_columns), TermsLearner(random)
    given, chance = np.nan_to_num(rows.propensity), None
    if is_given.all():
        model = learner.fit(drivers, Shares(given, rows.weight))
        if (
            np.average(np.square(given - model.predict(drivers)), weights=rows.weight)
            < _EXPLAINED**2
        ):
            chance = given
    if chance is None:
        # What else e depends on may bear on the class too. Weighted by 1 / e, the labelled rows
        # stand for all positives, and give the mean e of those with these features.
        model = learner.fit(drivers, Shares(given, rows.weight * rows.positive))
        chance = model.predict(drivers)
    chance = chance.clip(1e-9, 1 - 1e-9)
    member = Member(model, UNBOUNDED, reads_drivers=True)
    return Candidate("propensity", member, np.log(chance / (1 - chance)))


def _record(
    candidates: list[Candidate], splits: Splits, rows: Labelled, given: Array
) -> list[State]:
    """Each candidate's share of the blend, and its own likelihood and prior."""
    shares = (splits.weights @ splits.of_class)[1 : 1 + len(candidates)]
    shares = shares / shares.sum() if shares.sum() > 0 else 0 * shares
    record = []
    for each, share in zip(candidates, shares, strict=True):
        positive = each.member.probabilities(each.held_out)
        fits = label_log_likelihoods(positive * sigmoid(given), rows.labelled)
        likelihood, prior = np.average([fits, positive], axis=1, weights=rows.weight).tolist()
        record.append(
            {
                "model": each.name,
                "weight": float(share),
                "log_likelihood": likelihood,
                "prior": prior,
            }
        )
    return record


@rowwise
def _logits_of(
    design: Design, columns: list[int], line: Array, shapes: DriverShapes | None
) -> Array:
    if shapes is None:
        return np.full(len(design), line[0])
    return line[0] + shapes.values(design.of_features(columns)) @ line[1:]
