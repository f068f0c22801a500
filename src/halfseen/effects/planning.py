"""How many people a trial needs."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy import optimize, special

from halfseen._base.arrays import Array
from halfseen._base.checks import require_count
from halfseen._causal.detectable import detectable_in_errors
from halfseen._causal.tails import Tails
from halfseen.display import Result
from halfseen.errors import InputError
from halfseen.inference import critical_value, from_std_error

# With fewer units in an arm, no estimate here claims anything.
_FEWEST_UNITS = 5
_MOST_PEOPLE = 1e10  # more than there are, so the search for a size ends here
_ROWS_FOR_TAILS = 10_000  # of a made-up outcome, which gives its rate to four decimals


@dataclass(frozen=True)
class SampleSize(Result):
    """The size of a trial, from :func:`sample_size`.

    Attributes
    ----------
    total, control, treated : int
        The people to randomise in all, to the control, and to each treated arm.
    effect : float
        The difference from the control, or the effect's standard deviation, that they can detect.
    power : float
        The chance of detecting it.
    text : str
        The same in words, as ``str`` gives it.

    Examples
    --------
    >>> from halfseen import effects
    >>> size = effects.sample_size(people=1000, rate=0.1)
    >>> size.control, size.treated, round(size.effect, 2)
    (500, 500, 0.06)
    """

    total: int
    control: int
    treated: int
    effect: float
    power: float
    text: str

    def __str__(self) -> str:
        return self.text


def sample_size(
    effect: float | None = None,
    *,
    rate: float | None = None,
    sd: float | None = None,
    variation: float | None = None,
    n_features: int | None = None,
    people: int | None = None,
    arms: int = 2,
    control_share: float | None = None,
    power: float = 0.8,
    level: float = 0.95,
    explained: float = 0.0,
    lost: float = 0.0,
    cluster_size: float = 1.0,
    icc: float = 0.0,
) -> SampleSize:
    """Power analysis: the people needed to detect an effect, or the minimum detectable effect.

    Parameters
    ----------
    effect
        The difference to detect, such as 0.02 for a rise of two percentage points.
    rate, sd
        The control's chance of a binary outcome, or else a continuous outcome's spread.
    variation, n_features
        In place of ``effect``, to detect heterogeneity: the CATE's standard deviation, taken to be
        linear in so many features and spread evenly over them. Each level of a category counts as
        one.
    people
        The people at hand; ``effect`` is then solved for, or ``variation`` with ``n_features``.
    arms
        Their number, with the control. Each comparison is made at the ``level`` that Bonferroni's
        correction gives.
    control_share
        The control's share of the people; equal arms by default.
    power, level
        The chance of detecting the effect, and the confidence level.
    explained
        The share of the outcome's variance that the features explain.
    lost
        The share of outcomes that will be lost.
    cluster_size, icc
        Where whole clusters are randomised, their size and intraclass correlation.

    Returns
    -------
    SampleSize

    Examples
    --------
    >>> from halfseen import effects
    >>> effects.sample_size(0.5, sd=1).total
    128
    """
    design = _Design(rate, sd, arms, control_share, explained, lost, cluster_size, icc)
    _require_within("level", level, 0.5, 1)
    _require_within("power", power, 0.5, 1, may_be_low=True)
    _require_one_aim(effect, variation, n_features, people)
    size = (1 - level) / (arms - 1)

    def surplus(aim: float, total: float) -> float:
        if n_features is None:
            return design.power(aim, total, 1 - size) - power
        return aim - detectable_in_errors(n_features, size, power) * design.error(total)

    if (aim := variation if effect is None else effect) is not None:
        design.require_possible(aim, n_features is not None)
        needed = _least(partial(surplus, aim), design.fewest, _MOST_PEOPLE)
        control, treated = design.split(needed, math.ceil)
    else:
        require_count("people", people, math.ceil(design.fewest))
        control, treated = design.split(people or 0, math.floor)
        aim = _least(partial(surplus, total=people or 0), 0.0, design.largest_effect)
    total = control + (arms - 1) * treated
    text = (
        f"With {total:,} people, {control:,} in the control and {treated:,} in "
        f"{'each' if arms > 2 else 'the'} treated arm, a trial has {100 * power:g}% power to "
        f"detect {design.in_words(aim, n_features)}, at the {100 * (1 - level):g}% level (two-sided"
        f"{f', shared among {arms - 1} comparisons' * (arms > 2)})."
    )
    return SampleSize(total, control, treated, float(aim), power, text)


def _require_one_aim(effect: Any, variation: Any, n_features: Any, people: Any) -> None:
    if sum(each is not None for each in (effect, variation, people)) != 1:
        raise InputError(
            "What is the trial to detect?",
            "Give one of effect and variation, or else people, to learn what so many can detect.",
            "Give one of --effect and --variation, or else --people for what so many can detect.",
        )
    if people is None and (variation is None) != (n_features is None):
        raise InputError(
            "Variation is the harder to find, the more features are searched.",
            "Give variation and n_features together.",
            "Give --variation and --n-features together.",
        )
    require_count("n_features", n_features, 1, None)


def people_for(
    effect: float, std_error: float, n_people: float, power: float = 0.8, level: float = 0.95
) -> int:
    """The total size at which a trial like one with this standard error detects the effect."""
    errors = critical_value(level) + special.ndtri(power)
    return math.ceil(min(n_people * (errors * std_error / max(abs(effect), 1e-100)) ** 2, 1e18))


@dataclass(frozen=True)
class _Design:
    rate: float | None
    sd: float | None
    arms: int
    control_share: float | None
    explained: float
    lost: float
    cluster_size: float
    icc: float

    def __post_init__(self) -> None:
        if (self.rate is None) == (self.sd is None):
            raise InputError(
                "How much does the outcome vary?",
                "Give either the control's rate of a binary outcome, or an amount's sd.",
                "Give either --rate, the control's chance of a binary outcome, or --sd.",
            )
        require_count("arms", self.arms, 2)
        for name, high in (("rate", 1), ("sd", 1e100), ("control_share", 1)):
            if getattr(self, name) is not None:
                _require_within(name, getattr(self, name), 0, high)
        for name in ("explained", "lost", "icc"):
            _require_within(name, getattr(self, name), 0, 1, may_be_low=True)
        _require_within("cluster_size", self.cluster_size, 1, _MOST_PEOPLE, may_be_low=True)
        if (self.cluster_size > 1) != (self.icc > 0):
            raise InputError(
                "A trial of clusters needs both their size and their intraclass correlation.",
                "Give cluster_size and icc, or neither.",
                "Give --cluster-size and --icc, or neither.",
            )

    @property
    def shares(self) -> tuple[float, float]:
        control = self.control_share or 1 / self.arms
        return control, (1 - control) / (self.arms - 1)

    @property
    def fewest(self) -> float:
        return _FEWEST_UNITS * self.cluster_size / min(self.shares)

    @property
    def largest_effect(self) -> float:
        return 100 * (self.sd or 0) if self.rate is None else 1 - self.rate

    def require_possible(self, effect: float, is_spread: bool) -> None:
        _require_within("The size to detect", effect if is_spread else abs(effect), 0, math.inf)
        if self.rate is None:
            return
        if not (
            effect**2 < self.rate * (1 - self.rate) if is_spread else 0 <= self.rate + effect <= 1
        ):
            raise InputError(
                f"A rate of {self.rate:g} cannot change by {effect:g}.",
                "Give the effect as a difference of chances: 0.02 for two percentage points.",
            )

    def split(self, total: float, whole: Callable[[float], int]) -> tuple[int, int]:
        """The people in the control and in each treated arm, in whole clusters."""
        size = self.cluster_size
        control, treated = (whole(round(total * share / size, 6)) for share in self.shares)
        return round(control * size), round(treated * size)

    def error(self, total: float) -> float:
        """The standard error of an average effect of zero."""
        return math.sqrt(self._noise(total) @ self._variances(np.full(2, self.rate or 0)))

    def power(self, effect: float, total: float, level: float) -> float:
        """That of ``average_effect``, whose units are the people seen or their clusters."""
        size, seen = self.cluster_size, 1 - self.lost
        units = total * np.array(self.shares) / size
        means, per_unit = (self.rate or 0) + np.array([0, effect]), self._noise(total)
        parts = per_unit * self._variances(means)
        counted = (units * (seen if size == 1 else 1) - 1).clip(1)
        freedom, skew = 1 / ((parts / parts.sum()) ** 2 / counted).sum(), 0.0
        if self.rate is not None and (tails := _tails_at(means @ units / units.sum())):
            skew = tails.lean * (per_unit[1] - per_unit[0])

        def clearance(found: Array) -> float:
            """How far the interval stays from zero, where the arms show these means."""
            error = math.sqrt(per_unit @ self._variances(found))
            ends = from_std_error(found[1] - found[0], error, level, total, freedom, skew)
            return ends.low if effect > 0 else -ends.high

        # The delta method: a rate's error moves the interval's width as well as its middle.
        steps = np.diag(np.sqrt(parts))
        spread = math.hypot(*((clearance(means + s) - clearance(means - s)) / 2 for s in steps))
        return float(special.ndtr(clearance(means) / spread))

    def in_words(self, effect: float, n_features: int | None) -> str:
        if n_features is not None:
            spread = _plain(effect) if self.rate is None else f"{_plain(100 * effect)} points"
            return (
                f"an effect that varies with a standard deviation of {spread}, evenly over "
                f"{n_features:,} feature{'s' * (n_features > 1)}"
            )
        if self.rate is None:
            return f"a difference of {_plain(abs(effect))} in the mean"
        return f"a change from {_plain(100 * self.rate)}% to {_plain(100 * (self.rate + effect))}%"

    def _noise(self, total: float) -> Array:
        """The variance of the control's mean and of a treated arm's, over that of one outcome."""
        per_person = self.cluster_size * self.icc + (1 - self.icc) / (1 - self.lost)
        return (1 - self.explained) * per_person / (total * np.array(self.shares))

    def _variances(self, means: Array) -> Array:
        if self.rate is None:
            return np.full(2, (self.sd or 0) ** 2)
        return (means * (1 - means)).clip(1e-12)


def _tails_at(rate: float) -> Tails | None:
    """Those of a binary outcome with this rate."""
    events = np.arange(_ROWS_FOR_TAILS) < np.clip(rate * _ROWS_FOR_TAILS, 1, _ROWS_FOR_TAILS - 1)
    return Tails.of(events - events.mean())


def _least(surplus: Callable[[float], float], low: float, high: float) -> float:
    """The least value at which a rising surplus of power reaches zero."""
    if surplus(low) >= 0:
        return low
    if surplus(high) < 0:
        raise InputError(
            "No trial of a possible size has that power.", "Allow a larger effect or more people."
        )
    return float(optimize.brentq(surplus, low, high, xtol=1e-300, rtol=1e-10, maxiter=500))


def _plain(value: float) -> str:
    decimals = max(0, 3 - math.floor(math.log10(value))) if value else 0
    return f"{value:,.{decimals}f}".rstrip("0").rstrip(".") if decimals else f"{value:,.0f}"


def _require_within(
    name: str, value: object, low: float, high: float, may_be_low: bool = False
) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and (low < value < high or (may_be_low and value == low))):  # type: ignore[operator]
        start = f"of at least {low:g}" if may_be_low else f"above {low:g}"
        raise InputError(
            f"{name} is {value!r}.", f"Give a number {start}{' and below 1' * (high == 1)}."
        )
