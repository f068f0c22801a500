"""Does the effect vary at all? A test of the ranking, put in plain words."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from scipy import special

from halfseen._causal.study import StudyOptions, read_study
from halfseen._parallel.dispatch import scalable
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result
from halfseen.inference import Estimate, holm
from halfseen.metrics.rank_effects import qini_terms, rank_effect
from halfseen.metrics.ranking import Ranking, rank_arms
from halfseen.metrics.scores import indexed_parts

_POWER = 0.8


@dataclass(frozen=True)
class Verdict(Result):
    """Whether the scores show that the effect differs between people.

    Attributes
    ----------
    varies : bool
    p_value : float
        One-sided, since a ranking worse than random is no success, and adjusted by Holm's
        method for the number of treated arms.
    qini : Estimate
    detectable : float
        The smallest standard deviation of the effect that these data had an 80% chance to
        detect, if the effects were normal and ranked perfectly. A learned ranking needs more.
    text : str
        The same in plain words.
    """

    varies: bool
    p_value: float
    qini: Estimate
    detectable: float
    text: str

    def __str__(self) -> str:
        return self.text


@use_threads(-1)
@scalable
def effect_varies(
    y: Any,
    score: Any,
    treatment: Any,
    *,
    arm: Any = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> Any:
    """The :class:`Verdict` on whether the effect varies; the parameters are those of :func:`qini`.

    To judge a model on the data it learns from, take the scores from
    :func:`halfseen.uplift.cross_fit`, which repeats the split in small trials.
    """
    study = read_study(y, treatment, options, score=indexed_parts(score))
    codes = study.chosen_arms(arm)
    found = verdicts_of(list(map(rank_arms(study, score), codes)), study.trial.is_chance, level)
    return study.for_arms(arm, dict(zip(codes, found, strict=True)).__getitem__)


def verdicts_of(rankings: list[Ranking], is_binary: bool, level: float = 0.95) -> list[Verdict]:
    estimates = [rank_effect(ranking, "qini", level) for ranking in rankings]
    one_sided = [e.p_value / 2 if e.estimate > 0 else 1 - e.p_value / 2 for e in estimates]
    verdicts = []
    for ranking, estimate, p_value in zip(rankings, estimates, holm(one_sided), strict=True):
        detectable = _detectable(ranking, (1 - level) / len(rankings))
        varies = p_value < 1 - level
        # Cross-fitting on data with no pattern tends to rank backwards, so that says nothing.
        is_backwards = estimate.high < 0 and ranking.instability is None
        text = _in_words(varies, p_value, estimate, detectable, is_binary, is_backwards)
        verdicts.append(Verdict(varies, p_value, estimate, detectable, text))
    return verdicts


def _detectable(ranking: Ranking, size: float) -> float:
    # Uniform ranks have variance 1/12. This stands in where the scores' own ranks are tied.
    score, scale = ranking.contrast.average, np.sqrt(12)
    if score.units.groups is not None and len(ranking.edges) > 2:
        score, scale = ranking.contrast.covariance(*qini_terms(ranking)), 1
    error = replace(score, instability=ranking.instability is not None).estimate().std_error / scale
    # Normal effects, ranked perfectly, have a Qini of their standard deviation over 2 sqrt(pi).
    return float(2 * np.sqrt(np.pi) * (special.ndtri(1 - size) + special.ndtri(_POWER)) * error)


def _rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.12g}"


def _in_words(
    varies: bool,
    p_value: float,
    qini: Estimate,
    detectable: float,
    is_binary: bool,
    is_backwards: bool,
) -> str:
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    if varies:
        strength = (
            "The effect varies" if qini.is_positive else "Weak evidence that the effect varies"
        )
        return f"{strength}: the best-ranked people respond better ({chance})."
    size = (
        _rounded(100 * min(detectable, 1)) + " percentage points"
        if is_binary
        else _rounded(detectable)
    )
    finding = "the scores rank people worse than chance" if is_backwards else chance
    limit = f" These data could miss effects with a standard deviation below {size}."
    return f"No evidence that the effect varies ({finding}).{limit if detectable > 0 else ''}"
