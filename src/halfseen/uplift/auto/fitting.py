"""Fitting one arm against the control: its candidates, their weights, and the blend's error."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from halfseen._base.arrays import TINY, Array
from halfseen._base.folds import N_FOLDS, random_folds, sampled
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._engines.stacking import posterior_weights, squared_losses
from halfseen._engines.trees.binning import can_bin
from halfseen.errors import warn
from halfseen.inference import from_std_error
from halfseen.uplift.auto.blend import Blend, ControlOutcome, entry
from halfseen.uplift.auto.calibration import Calibration
from halfseen.uplift.auto.candidates import DENSE, Candidate, Candidates
from halfseen.uplift.auto.dense import Dense
from halfseen.uplift.auto.judge import Judge
from halfseen.uplift.auto.members import Setting
from halfseen.uplift.auto.race import ROWS_TO_RACE, Race
from halfseen.uplift.auto.spread import Spread
from halfseen.uplift.residuals import Residuals

_CONSTANT, _CONSTANT_PRIOR = "constant effect", 0.3
# An amount whose mean is this many standard deviations has much the same ratios as differences.
_FAR_FROM_ZERO = 4.0
_ROWS_TO_EXPECT_MORE = 30
# A forest is most of a model's size and time to predict, so it must earn this much.
_LEAST_FOREST_WEIGHT = 0.1
# From so many rows on, boosting can add to a forest that has earned its place.
_ROWS_TO_BOOST = 10_000
# As models of the outcome, the dense candidates together have about the prior of one other.
_DENSE_OUTCOME_PRIOR = 0.4
# Clusters win a share this small of the outcome's blend by chance.
_SHARE_WORTH_FOLLOWING = 0.15


@dataclass(frozen=True)
class ArmFit:
    """``held_out`` is each row's effect from fits without its fold, in the ``judge``'s unit."""

    blend: Blend
    control: ControlOutcome
    spread: Spread
    judge: Judge
    held_out: Array

    @property
    def average(self) -> tuple[float, float]:
        """The average effect by the R-loss and its variance, in the outcome's own units."""
        judge, unit = self.judge, self.blend.unit
        variance = judge.variance(judge.errors) / judge.loss.weight.sum()
        if len(self.blend.record) == 1:  # too few rows to measure their noise
            variance = self.spread.even
        return unit * judge.loss.mean_target(), unit**2 * float(variance)


def fit_arm(design: Design, pair: Trial, random: np.random.Generator) -> ArmFit:
    """Models of the outcome come first. Their blend is the baseline that the others take out."""
    origin, unit, pair, setting = _standardised(pair)
    if not _can_hold_out(design, pair):
        return _constant_fit(pair, origin, unit, setting)
    folds = random_folds(pair.fold_strata(), pair.groups, N_FOLDS, random)
    maker = Candidates(design, pair, setting, folds, random)
    candidates = list(maker.of_outcome())
    best = _best_single(candidates, pair)
    shares, judge = _blended_outcomes(candidates, pair, folds)
    if (dense := Dense.of(maker, judge)) and (clusters := dense.clusters()):
        candidates += clusters
        shares, judge = _blended_outcomes(candidates, pair, folds)
        if shares[-1] > _SHARE_WORTH_FOLLOWING:
            candidates += dense.others(clusters[0])
            shares, judge = _blended_outcomes(candidates, pair, folds)
    used = np.flatnonzero(shares)
    members = [member for place in used if (member := candidates[place].of_outcome)]
    control = ControlOutcome(origin, unit, shares[used], members, setting)
    candidates += maker.of_effect(judge.loss, best)
    weighed = _Weighed.of(candidates, shares, judge)
    if can_bin(design):
        weighed = _with_trees(weighed, maker)
    blend, held_out = _blended_effects(weighed, unit, setting)
    return ArmFit(
        blend, control, Spread.of(design, blend, judge, held_out, random), judge, held_out
    )


def screened(design: Design, trial: Trial) -> tuple[Design, Trial]:
    """Without the rows that :meth:`Design.screened` leaves out, which would decide the blend."""
    if trial.is_binary or not design.layout.outlying:
        return design, trial
    by_arm = (trial.weight * (trial.arm == arm) for arm in range(len(trial.arms)))
    weight = sum(design.screened(trial.outcome, each) for each in by_arm)
    if np.count_nonzero(weight) == np.count_nonzero(trial.weight):
        return design, trial
    rows = np.flatnonzero(weight)
    return design.take(rows), trial.take(rows)


@dataclass(frozen=True)
class _Weighed:
    """Candidates and their ``centred`` effects, after the constant's, which is 0.

    ``shares`` is the outcome's blend.
    """

    candidates: list[Candidate]
    centred: Array
    shares: Array
    judge: Judge

    @classmethod
    def of(cls, candidates: list[Candidate], shares: Array, judge: Judge) -> _Weighed:
        return cls([], np.stack([0 * judge.target]), shares, judge).joined(*candidates)

    def joined(self, *added: Candidate) -> _Weighed:
        known = [self.centred[place] for place in range(1 + len(self.candidates))]
        centred = np.stack([*known, *(self.judge.centred(each.effect) for each in added)])
        return replace(self, candidates=[*self.candidates, *added], centred=centred)

    @cached_property
    def precision(self) -> Array:
        return self.judge.precision(self.centred[1:])

    @cached_property
    def weights(self) -> Array:
        candidates, shares = self.candidates, self.shares
        families = np.array([candidate.family for candidate in candidates[: len(shares)]])
        priors = [c.prior + c.bonus * (shares @ (families == c.family)) for c in candidates]
        return self.judge.weights(self.centred, self.precision, [_CONSTANT_PRIOR, *priors])


def _with_trees(weighed: _Weighed, maker: Candidates) -> _Weighed:
    """With the forest and boosting, unless they lose their race."""
    judge = weighed.judge
    residual = judge.loss.target * judge.arm_residual
    rows = Residuals(maker.design, maker.pair, residual, judge.arm_residual)

    def race() -> Race:
        return Race(rows, judge, weighed.weights @ weighed.centred, maker.random)

    suits_trees = False
    if len(maker.design) < ROWS_TO_RACE or race().forest_may_add():
        weighed = weighed.joined(maker.forest(rows))
        suits_trees = weighed.weights[-1] >= _LEAST_FOREST_WEIGHT
    if (suits_trees and len(maker.design) >= _ROWS_TO_BOOST) or race().boosting_adds():
        weighed = weighed.joined(maker.boosting(judge.loss))
    return weighed


def _blended_effects(weighed: _Weighed, unit: float, setting: Setting) -> tuple[Blend, Array]:
    """The blend, and its effects out of fold."""
    candidates, centred, judge = weighed.candidates, weighed.centred, weighed.judge
    weights, precision = weighed.weights.copy(), weighed.precision
    is_forest = np.array([False, *(each.is_forest for each in candidates)])
    weights *= ~is_forest | (weights >= min(_LEAST_FOREST_WEIGHT, weights.max()))
    weights /= weights.sum()
    level, score = judge.loss.mean_target(), weights @ centred
    used = np.flatnonzero(weights[1:])
    means = [np.average(candidates[place].effect, weights=judge.loss.weight) for place in used]
    constant = level - float(weights[1:][used] @ means)
    calibration = Calibration.of(level + score, judge.target - score, precision)
    names = [_CONSTANT, *(candidate.name for candidate in candidates)]
    record = list(map(entry, names, weights, (judge.gain(each, unit) for each in centred)))
    members = [candidates[place].member() for place in used]
    blend = Blend(unit, constant, weights[1:][used], members, setting, record, calibration)
    return blend, level + score if calibration is None else calibration.applied(level + score)


def _constant_fit(pair: Trial, origin: float, unit: float, setting: Setting) -> ArmFit:
    without, treated = pair.arm_totals(pair.share * pair.outcome).tolist()
    record = [entry(_CONSTANT, 1.0, from_std_error(0.0, 0.0, 0.95, len(pair)))]
    blend = Blend(unit, treated - without, np.empty(0), [], setting, record)
    control = ControlOutcome(origin + unit * without, unit, np.empty(0), [], setting)
    level = np.zeros_like(pair.outcome, float)
    judge = Judge.of(pair, np.stack([level + without, level + treated]), 0 * pair.arm)
    return ArmFit(blend, control, Spread.of_constant(pair), judge, level + blend.constant)


def _standardised(pair: Trial) -> tuple[float, float, Trial, Setting]:
    """The outcome's origin and unit, and the trial in those, with weights that average 1."""
    share, y = float(pair.sizes[1] / pair.sizes.sum()), pair.outcome
    pair = replace(pair, weight=pair.weight / pair.weight.mean())
    if pair.is_binary:
        return 0.0, 1.0, pair, Setting(share, 0.0, 1.0)
    reach = float(np.ptp(y)) or 1.0
    unit = reach * float(np.std((y - y[0]) / reach)) or 1.0
    y = y / unit
    origin = float(y.mean()) if y.min() < 0 or y.mean() > _FAR_FROM_ZERO else 0.0
    y = y - origin
    slack = 0.5 * reach / unit  # an outlying feature extrapolates far
    setting = Setting(share, float(y.min() - slack), float(y.max() + slack))
    return origin * unit, unit, replace(pair, outcome=y), setting


def _can_hold_out(design: Design, pair: Trial) -> bool:
    """Whether something varies, with enough rows or groups in each arm for every fold."""
    units = sizes = np.bincount(pair.arm)
    if (groups := pair.groups) is not None:
        units = np.array([np.count_nonzero(np.bincount(groups[pair.arm == arm])) for arm in (0, 1)])
    is_large = units.min() >= N_FOLDS
    if not is_large and sizes.min() >= _ROWS_TO_EXPECT_MORE:
        warn(
            f"An arm has under {N_FOLDS} groups, too few to hold some out, so the effect is fitted "
            "as a constant. If rows were randomised singly, use the groups as a feature instead."
        )
    n_unusual = np.count_nonzero(pair.outcome != np.median(sampled(pair.outcome)))
    return bool(is_large and n_unusual >= N_FOLDS and design.layout.spread.any())


def _own_outcomes(candidates: list[Candidate], pair: Trial) -> tuple[Array, Array, Array]:
    """The candidates' outcomes in both arms and in each row's own, and their squared errors."""
    outcomes = np.stack([each.outcomes for each in candidates if each.outcomes is not None])
    own = np.where(pair.arm, outcomes[:, 1], outcomes[:, 0])
    return outcomes, own, np.square(own - pair.outcome) @ pair.weight


def _best_single(candidates: list[Candidate], pair: Trial) -> Candidate:
    """The best model of the outcome that has a single factor."""
    is_single = [len(candidate.member().links) == 1 for candidate in candidates]
    return candidates[np.where(is_single, _own_outcomes(candidates, pair)[2], np.inf).argmin()]


def _blended_outcomes(
    candidates: list[Candidate], pair: Trial, folds: Array
) -> tuple[Array, Judge]:
    """The weights of the first candidates, which model the outcome, and the R-loss about those."""
    outcomes, own, errors = _own_outcomes(candidates, pair)
    losses = squared_losses(own, pair.outcome, pair.weight * len(pair) / (errors.min() + TINY))
    prior = [_DENSE_OUTCOME_PRIOR if each.family == DENSE else 1.0 for each in candidates]
    weights = posterior_weights(losses, prior[: len(own)])
    return weights, Judge.of(pair, np.tensordot(weights, outcomes, 1), folds)
