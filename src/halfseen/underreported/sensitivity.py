"""The effect over a range of recording ratios, which needs no model of the recording."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
from scipy import optimize

from halfseen._base.arrays import Array
from halfseen._base.checks import require_share
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._base.results import ResultTable
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._data.tables.vectors import read_numbers
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result
from halfseen.effects.average import effect_score
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.typing import Label, OneOrByArm, VectorLike
from halfseen.underreported.footing import read_records

_POINTS, _BEYOND = 21, 1.5  # the default ratios reach this factor past those that matter
_FARTHEST_RATIO = 1000.0  # a sign that holds so far out is taken never to change


@dataclass(frozen=True)
class Sensitivity(Result):
    """How the average effect depends on the treated arm's recording rate over the control's.

    Attributes
    ----------
    table : ResultTable
        The ``effect`` on the true outcome at each ``ratio``.
    flips_at : float
        The ratio at which the estimate changes sign.
    positive_below, negative_above : float
        Between these ratios the interval includes zero. They are 0 and infinity where no ratio
        gives evidence of an increase, or of a decrease. None of the three depends on ``best_rate``.
    best_rate : float
        The recording rate assumed for the better-recorded arm.
    text : str
        The same in plain words.

    Examples
    --------
    >>> from halfseen import datasets, underreported
    >>> records = datasets.make_underreported(4000, 3)
    >>> found = underreported.recording_sensitivity(records.s, records.treatment)
    >>> print(found.positive_below < found.flips_at < found.negative_above)
    True
    """

    table: ResultTable
    flips_at: float
    positive_below: float
    negative_above: float
    best_rate: float

    @property
    def text(self) -> str:
        low, high = self.positive_below, self.negative_above
        findings = [f"raises the outcome if that ratio is below {low:.3g}"] * (low > 0)
        findings += [
            f"lowers {'it' if low else 'the outcome'} if the ratio is above {high:.3g}"
        ] * (high < np.inf)
        if not findings:
            return "There are too few records to show an effect at any ratio of recording rates."
        often = f"{self.flips_at:.3g} times as often as in the control"
        start = f"The effect would be nil if the treated arm's outcomes were recorded {often}."
        if not 0 < self.flips_at < np.inf:
            start = "One arm has no records, so take the treated arm's rate over the control's."
        return f"{start} The evidence is that treatment {', and '.join(findings)}."

    def __str__(self) -> str:
        return self.text


@documented(TRIAL)
@use_threads(-1)
def recording_sensitivity(
    y: VectorLike,
    treatment: VectorLike,
    ratios: VectorLike | None = None,
    *,
    best_rate: float = 1.0,
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """Sensitivity to differential under-recording: the ATE at each ratio of the recording rates.

    Parameters
    ----------
    y
        Each row's recorded outcome.
    ratios
        The treated arm's rate over the control's; by default, around 1 and the flip. Ratios that
        would need more outcomes than there are rows are left out.
    best_rate
        The recording rate of the better-recorded arm. It scales every effect, and changes no sign.
        The default gives the smallest effects.

    Returns
    -------
    Sensitivity, or a dict of them by arm

    Examples
    --------
    >>> from halfseen import underreported
    >>> y, arm = [0, 1, 0, 0, 1, 1, 0, 0] * 50, [0, 0, 0, 0, 1, 1, 1, 1] * 50
    >>> print(round(underreported.recording_sensitivity(y, arm).flips_at, 1))  # 25% against 50%
    2.0
    """
    require_share("best_rate", best_rate)
    if ratios is not None:
        ratios = np.unique(read_numbers(ratios, np.asarray(ratios).size, "ratio"))
        if len(ratios) == 0 or ratios[0] <= 0:
            raise InputError("The ratios are not all positive.", "Give some such as 0.8 and 1.25.")
    read_records(y, options.get("pos_label"))
    study = read_study(y, treatment, options)
    return study.for_arms(arm, lambda code: sensitivity_of(study, code, ratios, best_rate, level))


def sensitivity_of(
    study: Study, arm: int, ratios: Array | None = None, best_rate: float = 1.0, level: float = 0.95
) -> Sensitivity:
    """``study`` holds the outcome as recorded."""
    contrast = study.contrast(arm)
    pair, expected = contrast.pair, contrast.expected
    recorded = pair.arm_means()
    # An arm with no record shows no variance, yet hides the more the lower its rate is.
    one_more = (recorded == 0) * pair.arm_totals(pair.share**2)

    def rates_at(ratio: float) -> Array:
        return np.array([1, ratio]) / max(1, ratio)

    def effect_at(ratio: float) -> Estimate:
        rates = rates_at(ratio)
        trial = replace(pair, outcome=pair.outcome / rates[pair.arm], positive=None)
        score = effect_score(trial, 1, None if expected is None else expected / rates)
        extra = score.extra_variance + np.square(one_more / rates).sum()
        least, skew = contrast.rare_outcomes(pair, 1 / rates)  # a record's size differs by arm
        return replace(score, extra_variance=extra, least_variance=least, skew=skew).estimate(level)

    flip, low, high = (
        _crossing(lambda ratio, end=end: getattr(effect_at(ratio), end))  # type: ignore[misc]
        for end in ("estimate", "low", "high")
    )
    if ratios is None:
        marks = [mark for mark in (low, flip, high, 1.0) if 0 < mark < np.inf]
        ratios = np.geomspace(min(marks) / _BEYOND, max(marks) * _BEYOND, _POINTS)
        ratios[np.abs(np.log(ratios)).argmin()] = 1
    possible = [r for r in ratios.tolist() if (recorded <= best_rate * rates_at(r) + 1e-12).all()]
    if not possible:
        raise InputError(
            f"{recorded[0]:.0%} of the control and {recorded[1]:.0%} of the treated arm have a "
            "record, and no recording rate can be below that.",
            "Give a higher best_rate, or ratios nearer to 1.",
        )
    rows = [
        {"ratio": r, "effect": effect_at(r).times(1 / best_rate).clipped(-1, 1)} for r in possible
    ]
    return Sensitivity(ResultTable(rows), flip, low, high, float(best_rate))


def _crossing(falling: Callable[[float], float]) -> float:
    """The ratio at which this passes zero: 0 if it starts below, infinity if it stays above."""
    if falling(1 / _FARTHEST_RATIO) <= 0:
        return 0.0
    if falling(_FARTHEST_RATIO) >= 0:
        return np.inf
    reach = np.log(_FARTHEST_RATIO)
    return float(np.exp(optimize.brentq(lambda x: falling(np.exp(x)), -reach, reach, xtol=1e-6)))
