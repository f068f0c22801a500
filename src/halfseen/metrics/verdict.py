"""Does the effect vary at all? Tests of the ranking and of the features, in plain words."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._causal.detectable import detectable_by_ranking, detectable_in_errors
from halfseen._causal.events import FEWEST_EVENTS, counts_by_arm
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._parallel.dispatch import scalable
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result, significant
from halfseen.inference import Estimate, cross_fitting_factor, holm
from halfseen.metrics.modifiers import features_p_value
from halfseen.metrics.rank_effects import qini_terms, rank_effect
from halfseen.metrics.ranking import Ranking, rank_arms
from halfseen.metrics.scores import indexed_parts
from halfseen.typing import Label, OneOrByArm, VectorLike

# The ranking test's share of the chance of a false finding, where the features are tested too.
_RANKING_SHARE = 0.15
# An arm with fewer events than the first shows nothing of who has them, so the other arm must have
# enough, the second, to carry a finding alone.
_FEWEST_IN_AN_ARM, _ENOUGH_ALONE = 5, 50


@dataclass(frozen=True)
class Verdict(Result):
    """Whether the data show treatment-effect heterogeneity, from :func:`effect_varies`.

    Attributes
    ----------
    varies : bool
        Whether the effect is shown to differ between people.
    p_value : float
        Of the ranking test, which is one-sided since a ranking worse than random is no success. For
        cross-fitted scores with ``X``, it is combined with a direct test of the features. It is
        adjusted by Holm's method for the number of treated arms.
    qini : Estimate
        The Qini of the scores.
    detectable : float
        The standard deviation of the effect that these tests had an 80% chance to detect. For
        cross-fitted scores with ``X``, that is of an effect spread evenly over the features.
        Otherwise it is of normal effects ranked perfectly, and a real ranking needs more.
    text : str
        The same in plain words.
    ranks : bool
        Whether the scores themselves are shown to find those who respond better. In a small trial,
        the effect can be shown to vary before any model can rank by it.
    is_thin : bool
        Whether there are too few events to judge. No test is then made, and ``p_value`` is 1.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3, effect=0, variation=0)
    >>> verdict = metrics.effect_varies(trial.y, trial.X[:, 0], trial.treatment)
    >>> verdict.varies, verdict.ranks
    (False, False)
    """

    varies: bool
    p_value: float
    qini: Estimate
    detectable: float
    text: str
    ranks: bool
    is_thin: bool = False

    def __str__(self) -> str:
        return self.text


@documented(TRIAL)
@use_threads(-1)
@scalable
def effect_varies(
    y: VectorLike,
    score: VectorLike,
    treatment: VectorLike,
    *,
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """Test for treatment-effect heterogeneity: whether the effect differs between people.

    To judge a model on the data it learns from, take the scores from
    :func:`halfseen.uplift.cross_fit`, which repeats the split in small trials. Give ``X`` too: the
    features are then tested directly as well, which has far more power.

    Returns
    -------
    Verdict, or a dict of them by arm

    References
    ----------
    Yadlowsky, Fleming, Shah, Brunskill and Wager (2021). Evaluating treatment prioritization rules
    via rank-weighted average treatment effects.

    Examples
    --------
    >>> from halfseen import datasets, metrics, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> scores = uplift.cross_fit(uplift.TwoModel(), trial.X, trial.y, trial.treatment, n_repeats=1)
    >>> metrics.effect_varies(trial.y, scores, trial.treatment, X=trial.X).varies
    True
    """
    study = read_study(y, treatment, options, score=indexed_parts(score))
    codes = study.chosen_arms(arm)
    found = verdicts_of(
        study, dict(zip(codes, map(rank_arms(study, score), codes), strict=True)), level
    )
    return study.for_arms(arm, dict(zip(codes, found, strict=True)).__getitem__)


def verdicts_of(study: Study, rankings: dict[int, Ranking], level: float = 0.95) -> list[Verdict]:
    """``rankings`` holds one for each treated arm to be judged, by its code."""
    estimates = [rank_effect(ranking, "qini", level) for ranking in rankings.values()]
    one_sided = [e.p_value / 2 if e.estimate > 0 else 1 - e.p_value / 2 for e in estimates]
    by_arm = counts_by_arm(study)[1]
    events = [by_arm[[code, 0]] for code in rankings]
    # Scores from other data need no allowance for having been learned, and are judged alone.
    direct = [
        None if ranking.instability is None or _is_thin(own) else features_p_value(study, code)
        for (code, ranking), own in zip(rankings.items(), events, strict=True)
    ]
    one_sided = [1.0 if _is_thin(own) else p for p, own in zip(one_sided, events, strict=True)]
    p_values, of_ranking = holm(list(map(_combined, one_sided, direct))), holm(one_sided)
    verdicts, size = [], (1 - level) / len(rankings)
    for i, (ranking, estimate) in enumerate(zip(rankings.values(), estimates, strict=True)):
        is_learned = ranking.instability is not None and study.design is not None
        detectable = _detectable(study, ranking, size, is_learned, direct[i] is not None)
        varies = p_values[i] < 1 - level
        ranks = varies and of_ranking[i] < 1 - level
        # Cross-fitting on data with no pattern tends to rank backwards, so that says nothing.
        is_backwards = estimate.high < 0 and ranking.instability is None
        verdict = Verdict(varies, p_values[i], estimate, detectable, "", ranks, _is_thin(events[i]))
        text = _in_words(verdict, study.trial.is_chance, is_backwards, is_learned, events[i])
        verdicts.append(replace(verdict, text=text))
    return verdicts


def _is_thin(events: Array) -> bool:
    return bool(
        events.sum() < (_ENOUGH_ALONE if events.min() < _FEWEST_IN_AN_ARM else 2 * FEWEST_EVENTS)
    )


def _combined(ranking: float, features: float | None) -> float:
    """Simes's test with weights, which holds its level for tests that tend to agree."""
    if features is None:
        return ranking
    return min(ranking / _RANKING_SHARE, features / (1 - _RANKING_SHARE), max(ranking, features))


def _detectable(
    study: Study, ranking: Ranking, size: float, is_learned: bool, is_direct: bool
) -> float:
    score, scale = ranking.contrast.average, 1.0
    if score.units.groups is not None and len(ranking.edges) > 2:
        # Variation within clusters is seen better than their average. Ranks have variance 1/12.
        score, scale = ranking.contrast.covariance(*qini_terms(ranking)), np.sqrt(12)
    error = scale * score.estimate().std_error
    width = int(np.count_nonzero(study.features[1].layout.spread)) if is_learned else 0
    needed = detectable_by_ranking(width, size * (_RANKING_SHARE if is_direct else 1))
    needed *= np.sqrt(cross_fitting_factor(ranking.instability is not None))
    if is_direct:
        unused = len(study.trial) / len(study.sample.trial)
        needed = min(needed, detectable_in_errors(width, size) * np.sqrt(unused))
    return float(needed * error)


def _in_words(
    verdict: Verdict, is_binary: bool, is_backwards: bool, is_learned: bool, events: Array
) -> str:
    if verdict.is_thin:
        counted = "too few have the rarer outcome" if is_binary else "there are too few events"
        return (
            f"No evidence that the effect varies: {counted} to tell "
            f"({events[0]:.0f} in this arm and {events[1]:.0f} in the control)."
        )
    p_value, detectable = verdict.p_value, verdict.detectable
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    if verdict.ranks:
        is_clear = verdict.qini.is_positive
        strength = "The effect varies" if is_clear else "Weak evidence that the effect varies"
        return f"{strength}: the best-ranked people respond better ({chance})."
    if verdict.varies:
        return (
            f"The effect varies with the features ({chance}), but these scores are not shown to "
            "find the people who respond better."
        )
    size = significant(100 * min(detectable, 1) if is_binary else detectable, 2)
    size += " points" * is_binary
    finding = "the scores rank people worse than chance" if is_backwards else chance
    limit = " These data could miss variation in the effect from person to person, if its "
    limit += f"standard deviation is below {size}"
    limit += "." if is_learned else ", even if the scores ranked them perfectly."
    return f"No evidence that the effect varies ({finding}).{limit if detectable > 0 else ''}"
