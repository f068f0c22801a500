"""Weighing one arm's candidates, and the blend that results."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import nnls

from halfseen._base.arrays import Array, State
from halfseen._base.folds import N_FOLDS, less_fold_means, random_folds, sampled
from halfseen._causal.score import Score
from halfseen._causal.trial import Trial
from halfseen._causal.units import Units
from halfseen._data.design import Design, Layout
from halfseen._engines.objectives import Squared
from halfseen._engines.stacking import posterior_weights, squared_losses
from halfseen._parallel.blocks import rowwise
from halfseen.errors import warn
from halfseen.inference import Estimate, cluster_inflation, effective_size, from_std_error
from halfseen.uplift.auto.candidates import Candidate, Candidates
from halfseen.uplift.auto.members import Member, Setting
from halfseen.uplift.residuals import Residuals

_CONSTANT, _CONSTANT_PRIOR = "constant effect", 0.3
# An amount whose mean is this many standard deviations has much the same ratios as differences.
_FAR_FROM_ZERO = 4.0
_ROWS_TO_EXPECT_MORE = 30
# Added to each row's relative variance, so that no kind of row is left with too little say.
_VARIANCE_FLOOR = 0.3


@dataclass(frozen=True)
class Blend:
    """The effect is ``unit * (constant + weights @ the members' effects)``."""

    unit: float
    constant: float
    weights: Array
    members: list[Member]
    setting: Setting
    record: list[dict[str, Any]]
    """Each candidate's name, weight and gain."""

    @rowwise
    def effect(self, design: Design) -> Array:
        total = np.full(len(design), self.constant)
        for weight, member in zip(self.weights, self.members, strict=True):
            total += weight * member.effect(design, self.setting)
        return self.unit * total

    def describe(self) -> str:
        if len(self.record) == 1:
            return "a constant effect, with too few rows, groups or events to try anything else."
        used = sorted((row for row in self.record if row["weight"]), key=lambda row: -row["weight"])
        parts = ", ".join(f"{row['weight']:.0%} {row['model']}" for row in used)
        best = max(used, key=lambda row: row["gain"].low)
        if best["gain"].is_positive:
            return f"{parts}. On unseen rows, {best['model']} beat a constant effect most clearly."
        return f"{parts}. On unseen rows none clearly beat a constant effect by itself."

    def state(self) -> State:
        return vars(self) | {
            "members": [member.state() for member in self.members],
            "setting": asdict(self.setting),
            "record": [row | {"gain": row["gain"].to_dict()} for row in self.record],
        }

    @classmethod
    def from_state(cls, state: State, layout: Layout) -> Blend:
        members = [Member.from_state(each, layout) for each in state["members"]]
        setting = Setting(**{name: float(value) for name, value in state["setting"].items()})
        record = [
            _entry(r["model"], r["weight"], Estimate.from_dict(r["gain"])) for r in state["record"]
        ]
        if not any(row["weight"] for row in record):
            raise ValueError("no candidate has a weight")
        weights = state["weights"].reshape(len(members))
        return cls(
            float(state["unit"]), float(state["constant"]), weights, members, setting, record
        )


def fit_blend(design: Design, pair: Trial, random: np.random.Generator) -> Blend:
    """Models of the outcome come first. Their blend is the baseline that the others take out."""
    design, pair = _screened(design, pair)
    unit, pair, setting = _standardised(pair)
    if not _can_hold_out(design, pair):
        record = [_entry(_CONSTANT, 1.0, from_std_error(0.0, 0.0, 0.95, len(pair)))]
        return Blend(
            unit, float(pair.signed_share(1) @ pair.outcome), np.empty(0), [], setting, record
        )
    folds = random_folds(pair.fold_strata(), pair.groups, N_FOLDS, random)
    maker = Candidates(design, pair, setting, folds, random)
    candidates = list(maker.of_outcome())
    expected, best = _expected_outcomes(candidates, pair)
    chance = pair.chance(1)
    baseline = expected[0] + chance * (expected[1] - expected[0])
    rows = Residuals(design, pair, pair.outcome - baseline, pair.arm - chance)
    noise = pair.outcome - np.where(pair.arm, expected[1], expected[0])
    weight = pair.weight * rows.arm_residual**2 * _precision(pair, expected, noise)
    loss = Squared(rows.residual / rows.arm_residual, weight / weight.mean())
    candidates += maker.of_effect(rows, loss, best)
    effects = np.stack([candidate.effect for candidate in candidates])
    # Each fold's level is taken out, since it errs the opposite way from the fold's own rows.
    centred = np.stack([less_fold_means(effect, loss.weight, folds) for effect in effects])
    variance = _noise_variance(
        loss.weight * noise / rows.arm_residual, loss.weight, centred.var(axis=0), pair.groups
    )
    target = less_fold_means(loss.target, loss.weight, folds)
    losses = squared_losses(np.vstack([0 * target, centred]), target, loss.weight / variance)
    weights = posterior_weights(losses, [_CONSTANT_PRIOR, *(c.prior for c in candidates)])
    constant = float(np.average(loss.target - weights[1:] @ effects, weights=loss.weight))
    names = [_CONSTANT, *(candidate.name for candidate in candidates)]
    gains = [
        _gain(effect, target, loss.weight, pair).times(unit * unit)
        for effect in (0 * target, *centred)
    ]
    used = np.flatnonzero(weights[1:])
    members = [candidates[place].member() for place in used]
    return Blend(
        unit,
        constant,
        weights[1:][used],
        members,
        setting,
        list(map(_entry, names, weights, gains)),
    )


def _screened(design: Design, pair: Trial) -> tuple[Design, Trial]:
    """Without the rows that :meth:`Design.screened` leaves out, which would decide the blend."""
    if pair.is_binary or not design.layout.outlying:
        return design, pair
    weight = sum(design.screened(pair.outcome, pair.weight * (pair.arm == arm)) for arm in (0, 1))
    if np.count_nonzero(weight) == np.count_nonzero(pair.weight):
        return design, pair
    rows = np.flatnonzero(weight)
    return design.take(rows), pair.take(rows)


def _standardised(pair: Trial) -> tuple[float, Trial, Setting]:
    """The outcome's unit, and the trial in that unit, with weights that average 1."""
    share, y = float(pair.sizes[1] / pair.sizes.sum()), pair.outcome
    pair = replace(pair, weight=pair.weight / pair.weight.mean())
    if pair.is_binary:
        return 1.0, pair, Setting(share, 0.0, 1.0)
    reach = float(np.ptp(y)) or 1.0
    unit = reach * float(np.std((y - y[0]) / reach)) or 1.0
    y = y / unit
    if y.min() < 0 or y.mean() > _FAR_FROM_ZERO:
        y = y - y.mean()
    slack = 0.5 * reach / unit  # an outlying feature extrapolates far
    return (
        unit,
        replace(pair, outcome=y),
        Setting(share, float(y.min() - slack), float(y.max() + slack)),
    )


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


def _expected_outcomes(candidates: list[Candidate], pair: Trial) -> tuple[Array, Candidate]:
    """The blend of the candidates' (2, n) outcomes, and the best that has a single factor."""
    outcomes = np.stack([each.outcomes for each in candidates if each.outcomes is not None])
    own = np.where(pair.arm, outcomes[:, 1], outcomes[:, 0])
    errors = np.square(own - pair.outcome) @ pair.weight
    losses = squared_losses(own, pair.outcome, pair.weight * len(pair) / (errors.min() + 1e-300))
    weights = posterior_weights(losses, np.ones(len(own)))
    is_single = [len(candidate.member().links) == 1 for candidate in candidates]
    return np.tensordot(weights, outcomes, 1), candidates[
        np.where(is_single, errors, np.inf).argmin()
    ]


def _precision(pair: Trial, expected: Array, noise: Array) -> Array | float:
    """How much each row's outcome can be trusted, where its variance follows its mean."""
    if pair.outcome.min() < 0:
        return 1.0
    # The rarer arm's noise is the one that counts.
    mean = (expected[1] + pair.chance(1) * (expected[0] - expected[1])).clip(0)
    if pair.is_binary:
        variance = mean * (1 - mean)
    else:
        powers = np.vander(mean, 3)
        variance = powers @ nnls(sampled(powers), sampled(noise) ** 2)[0]
    return 1 / (variance / (variance.mean() + 1e-300) + _VARIANCE_FLOOR)


def _noise_variance(
    errors: Array, weight: Array, disagreement: Array, groups: Array | None
) -> float:
    """The weighted errors' variance for a weight of 1, at least that where candidates disagree."""
    variance = max(
        (by * errors**2).sum() / ((by * weight).sum() + 1e-300) for by in (1.0, disagreement)
    )
    return float(variance * cluster_inflation(errors, groups)) + 1e-12


def _gain(effect: Array, target: Array, weight: Array, pair: Trial) -> Estimate:
    """How much lower the squared error is than that of a constant."""
    saved, share = effect * (2 * target - effect), weight / weight.sum()
    units = Units(share, pair.groups)
    return Score(saved, share, units, effective_size(weight), instability=1.0).estimate()


def _entry(name: Any, weight: Any, gain: Estimate) -> dict[str, Any]:
    return {"model": str(name), "weight": float(weight), "gain": gain}
