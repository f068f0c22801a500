"""Overlap: whether each kind of row had a real chance of each arm."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._causal.trial import Trial
from halfseen.display import Result
from halfseen.errors import InputError, warn
from halfseen.inference import UNEVEN_WEIGHTS, effective_size
from halfseen.typing import Label

ESTIMANDS = {
    "ate": "everyone",
    "att": "the treated",
    "atc": "the controls",
    "overlap": "those who could have been in either arm",
}

# A chance is thin where one row would weigh over the root of its arm's size divided by this: in
# an arm of 1,000, as much as 50 others. Weights cut there lose little (Ionides 2008).
_THIN = 0.63
# As shares of the arm's: tiny arms are not all thin, and a fitted chance of nothing always is.
_THIN_RANGE = (0.002, 0.1)
# Ordinary confounding leaves up to about this share of thin rows, in the tails of its features.
_ORDINARY_SHARE = 0.02
# The effects of thin rows are extrapolated. Beyond this share, that could decide the estimate.
SHARE_TO_REFUSE = 0.05
# The overlap keeps this far clear of thin chances, so that it passes when they are fitted anew.
_CLEARANCE = 2.0
_FEWEST_IN_OVERLAP = 10  # rows of each arm, or a fifth of a small arm; fewer compare nothing
# In a small study, thin rows are noise unless an even deal would put so many in the arm they lack.
_FEWEST_MISSED = 10
_PEOPLE = {
    "ate": ("the average effect", "the rows"),
    "att": ("the effect on the treated", "the treated rows"),
    "atc": ("the effect on the controls", "the control rows"),
    "overlap": ("the effect on those who could have been in any arm", ""),
}


class Purpose(Enum):
    """What stands in for the estimand where the user chooses none."""

    RANKING = "A ranking or a policy concerns everyone."
    FITTING = "A model needs only some overlap, and says where it lies."


@dataclass(frozen=True)
class Overlap(Result):
    """Overlap (positivity) in one arm: how well its rows can stand for everyone.

    Attributes
    ----------
    rows : int
        How many rows it has.
    n_effective : float
        The number of equally weighted rows that the arm is worth.
    lowest, highest : float
        The range of the rows' chances of this arm.
    thin_share : float
        The share of all rows whose chance of this arm is too small to measure an effect by: a
        fiftieth of the arm's share where it has 1,000 rows, and less where it has more.
    arm
        The arm.

    Examples
    --------
    >>> from halfseen import datasets, effects
    >>> trial = datasets.make_uplift(2000, 3)
    >>> control, treated = effects.balance(trial.X, trial.treatment).overlap
    >>> treated.arm, round(treated.lowest, 2), treated.thin_share
    (1, 0.5, 0.0)
    """

    arm: Label
    rows: int
    n_effective: float
    lowest: float
    highest: float
    thin_share: float


def overlap_of(trial: Trial) -> list[Overlap]:
    """One entry an arm, the control first."""
    entries = []
    for arm, name in enumerate(trial.arms):
        inside = trial.arm == arm
        count = int(np.count_nonzero(inside))
        if trial.propensity is None:
            chance = float(trial.chance(arm)[0])
            size = count if trial.weight.strides == (0,) else effective_size(trial.weight[inside])
            entries.append(Overlap(name, count, float(size), chance, chance, 0.0))
            continue
        chances = trial.chance(arm)
        thin = float(np.average(chances < thin_chances(trial)[arm], weights=trial.weight))
        size = effective_size(trial.share[inside])
        entries.append(Overlap(name, count, size, float(chances.min()), float(chances.max()), thin))
    return entries


def thin_chances(trial: Trial, weight: Array | None = None) -> Array:
    """For each arm, the chance below which overlap counts as poor, among rows of this weight."""
    weight = trial.weight if weight is None else weight
    sizes, counts = trial.arm_totals(weight), trial.arm_totals(1.0 * (weight > 0))
    return (_THIN / np.sqrt(counts.clip(1))).clip(*_THIN_RANGE) * sizes / (sizes.sum() or 1)


def rows_in_overlap(trial: Trial) -> Array | None:
    """A mask of those who could have been in every arm, or None where next to all could."""
    if trial.propensity is None or _thin_share(trial, "ate") <= _ORDINARY_SHARE:
        return None
    least = thin_chances(trial)
    missed = (trial.propensity < least).sum(axis=0) @ trial.sizes / trial.sizes.sum()
    if missed < _FEWEST_MISSED:
        return None
    # Leaving rows out changes the arms' shares, and with them what is thin.
    while True:
        inside: Any = (trial.propensity >= _CLEARANCE * least).all(axis=1)
        among = thin_chances(trial, trial.weight * inside)
        if (among <= 1.01 * least).all():  # settled, to within 1%
            return inside
        least = np.maximum(least, among)


def floored(trial: Trial, estimand: str | Purpose) -> Trial:
    """With a floor under the estimated chances by which this estimand divides.

    An estimate that near zero is mostly error, and its inverse would swamp the other rows. A floor
    under any other chance would give weight to people whom the estimand leaves out.
    """
    assert trial.propensity is not None
    chances = np.maximum(trial.propensity, _least_chances(trial, estimand))
    return replace(trial, propensity=chances / chances.sum(axis=1, keepdims=True))


def check_overlap(trial: Trial, inside: Array | None, estimand: str | Purpose) -> None:
    """Refuse an estimand that the rows cannot support, and warn of one that they barely do."""
    entries = overlap_of(trial)
    counts = [entry.rows for entry in entries]
    shared = counts if inside is None else trial.arm_totals(1.0 * (inside & (trial.weight > 0)))
    if (shared < np.minimum(_FEWEST_IN_OVERLAP, np.divide(counts, 5))).any():
        raise InputError(
            f"The arms have too little overlap to estimate an effect: {_finding(trial, 'ate')}",
            "Leave out features that were measured after treatment or that decide it.",
        )
    if estimand == "overlap":
        return
    named = estimand if isinstance(estimand, str) else "ate"
    share = _thin_share(trial, named)
    if share > SHARE_TO_REFUSE and inside is not None and estimand is not Purpose.FITTING:
        raise _refusal(trial, estimand)
    is_uneven = named == "ate" and any(e.n_effective < UNEVEN_WEIGHTS * e.rows for e in entries)
    if share > _ORDINARY_SHARE or is_uneven:
        warn(
            f"Poor overlap: {_finding(trial, named)} Effects for such rows rest on very few "
            "counterparts."
        )


def _least_chances(trial: Trial, estimand: str | Purpose) -> Array:
    """The thin chance of each arm that must stand in for the estimand's people; else 0."""
    is_control = np.arange(len(trial.arms)) == 0
    needs: dict[Any, Any] = {"att": is_control, "atc": ~is_control, "overlap": False}
    return thin_chances(trial) * needs.get(estimand, True)


def _thin_share(trial: Trial, estimand: str) -> float:
    """The share of the estimand's people who have next to no counterparts in an arm."""
    is_thin, weight = (trial.propensity < _least_chances(trial, estimand)).any(axis=1), trial.weight
    shares = trial.arm_totals(weight * is_thin) / trial.sizes
    if estimand == "ate":
        return float(np.average(shares, weights=trial.sizes))
    return float(shares[1:].max() if estimand == "att" else shares[0])


def _finding(trial: Trial, estimand: str) -> str:
    share, people = _thin_share(trial, estimand), _PEOPLE[estimand][1]
    entries = overlap_of(trial)
    sizes = ", ".join(f"{e.n_effective:,.0f} of {e.rows:,} rows in {e.arm!r}" for e in entries)
    people += ", by weight," * bool(trial.weight.min() < trial.weight.max())
    finding = f"{share:.1%} of {people} had next to no chance of being in one of the arms."
    return f"{finding} The effective sample sizes are {sizes}." if estimand == "ate" else finding


def _refusal(trial: Trial, estimand: str | Purpose) -> InputError:
    others = [each for each in ("att", "atc") if _thin_share(trial, each) <= SHARE_TO_REFUSE]

    def advice(spelling: str) -> str:
        ways = (f"{spelling.format(each)} for {_PEOPLE[each][0]}" for each in (*others, "overlap"))
        return f"Use {', or '.join(ways)}."

    if isinstance(estimand, str):
        what, way_out = f"estimate {_PEOPLE[estimand][0]}", advice('estimand="{}"')
    else:
        what, estimand = "judge effects for everyone", "ate"
        way_out = (
            "Keep only the rows marked by effects.balance(X, treatment, propensity=...)"
            ".in_overlap; the result then holds for people like them."
        )
    cause = f"The arms have too little overlap to {what}: {_finding(trial, estimand)}"
    return InputError(cause, way_out, advice("--estimand {}"))
