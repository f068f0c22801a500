"""Rank-weighted average effects: one number for how well a score finds those helped most."""

from __future__ import annotations

from typing import Unpack

import numpy as np
from scipy import special

from halfseen._base.arrays import TINY, Array
from halfseen._base.checks import require_choice
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._causal.score import Score
from halfseen._causal.study import StudyOptions, read_study
from halfseen._causal.trial import Trial
from halfseen._parallel.blocks import look_up
from halfseen._parallel.dispatch import scalable, whole_rows_for
from halfseen._parallel.partitions import use_threads
from halfseen.inference import Estimate
from halfseen.metrics.conventions import qini_by_convention
from halfseen.metrics.ranking import Ranking, judge_scores, rank_arms
from halfseen.metrics.scores import indexed_parts
from halfseen.typing import Label, OneOrByArm, VectorLike


@documented(TRIAL)
@use_threads(-1)
@scalable
@whole_rows_for("Another library's convention", lambda given: given.get("convention"))
def qini(
    y: VectorLike,
    score: VectorLike,
    treatment: VectorLike,
    *,
    arm: Label | None = None,
    level: float = 0.95,
    convention: str | None = None,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """The Qini: the gain from treating by score rather than at random, averaged over all budgets.

    It is a rank-weighted average treatment effect (RATE), estimated from AIPW scores. It is in
    outcome units per person, 0 for a constant score, and negative for a ranking that is worse than
    random.

    Parameters
    ----------
    convention : {"scikit-uplift", "causalml", "jaroszewicz"}
        Gives the number that goes by this name elsewhere, with a jackknife interval.

    Returns
    -------
    Estimate, or a dict of them by arm

    References
    ----------
    Yadlowsky, Fleming, Shah, Brunskill and Wager (2021). Evaluating treatment prioritization rules
    via rank-weighted average treatment effects.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3)
    >>> metrics.qini(trial.y, trial.uplift, trial.treatment).is_positive
    True
    >>> metrics.qini(trial.y, -trial.uplift, trial.treatment).is_positive
    False
    """
    if convention is not None:
        return qini_by_convention(convention, y, score, treatment, arm, level, options)
    return judge_scores(y, score, treatment, arm, options, lambda r: rank_effect(r, "qini", level))


@documented(TRIAL)
@use_threads(-1)
@scalable
def autoc(
    y: VectorLike,
    score: VectorLike,
    treatment: VectorLike,
    *,
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """The AUTOC: the effect in the top fraction less the ATE, averaged over all fractions.

    This is the area under the targeting operator characteristic. It weighs the top of the ranking
    more than :func:`qini` does, so it suits effects that only a few people have.

    Returns
    -------
    Estimate, or a dict of them by arm

    References
    ----------
    Yadlowsky, Fleming, Shah, Brunskill and Wager (2021). Evaluating treatment prioritization rules
    via rank-weighted average treatment effects.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3)
    >>> round(metrics.autoc(trial.y, trial.uplift, trial.treatment).estimate, 2)
    0.07
    """
    return judge_scores(y, score, treatment, arm, options, lambda r: rank_effect(r, "autoc", level))


@documented(TRIAL)
@use_threads(-1)
@scalable
def compare(
    y: VectorLike,
    score: VectorLike,
    other_score: VectorLike,
    treatment: VectorLike,
    *,
    metric: str = "qini",
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """Test whether one ranking is better than another.

    The test is paired, since both rankings are judged on the same rows.

    Parameters
    ----------
    other_score
        The scores to compare with, in the same form.
    metric : {"qini", "autoc"}
        What to compare them by.

    Returns
    -------
    Estimate, or a dict of them by arm
        The metric of ``score`` less that of ``other_score``.

    References
    ----------
    Yadlowsky, Fleming, Shah, Brunskill and Wager (2021). Evaluating treatment prioritization rules
    via rank-weighted average treatment effects.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> trial = datasets.make_uplift(2000, 3)
    >>> irrelevant = trial.X[:, 2]
    >>> metrics.compare(trial.y, trial.uplift, irrelevant, trial.treatment).is_positive
    True
    """
    require_choice("metric", metric, _TERMS)
    parts = {"score": indexed_parts(score), "other_score": indexed_parts(other_score)}
    study = read_study(y, treatment, options, **parts)
    first, second = rank_arms(study, score), rank_arms(study, other_score)
    return study.for_arms(arm, lambda code: difference(first(code), second(code), metric, level))


def rank_effect(ranking: Ranking, metric: str, level: float = 0.95) -> Estimate:
    return ranking.estimate(lambda each: each.contrast.covariance(*_TERMS[metric](each)), level)


def difference(
    first: Ranking, second: Ranking, metric: str = "qini", level: float = 0.95
) -> Estimate:
    # What two similar rankings differ by can be all training noise, however stable each is.
    instability = float(first.instability is not None or second.instability is not None)

    def paired(pair: Trial) -> Score:
        one, other = (_TERMS[metric](ranking.at(pair)) for ranking in (first, second))
        terms = map(np.subtract, one, other)
        return first.contrast.at(pair).covariance(*terms, instability=instability)

    return first.contrast.pair.scored(paired).estimate(level)


def qini_terms(ranking: Ranking) -> tuple[Array, Array]:
    """For :meth:`Contrast.covariance`: the Qini is that of effect and mid-rank."""
    edges, excess = ranking.edges, ranking.excess
    lead = look_up(0.5 - (edges[:-1] + edges[1:]) / 2, ranking.block)
    # A row also moves the ranks of the rows below it.
    return lead, _centred(ranking, (excess[:-1] + excess[1:]) / 2)


def autoc_terms(ranking: Ranking) -> tuple[Array, Array]:
    """The same for the AUTOC, in which the row at rank i weighs 1/i + ... + 1/n."""
    contrast, edges = ranking.contrast, ranking.edges
    if len(edges) == 2:
        return np.zeros_like(contrast.effect), np.zeros_like(contrast.effect)
    # The lightest row counts as one, so that whole-number weights act as repeated rows.
    count = min(1 / contrast.weight.min(), 1e3 * len(ranking.block))
    size, gathered = np.maximum(np.diff(edges), TINY), np.diff(ranking.excess)
    rank_weight = (
        special.digamma(count + 1) - np.diff(edges * special.digamma(count * edges + 1)) / size
    )
    # A row pushes every later block down the ranks, and stretches its own.
    log_ratio = np.append(0, np.diff(np.log(edges[1:])))
    pushed = gathered * log_ratio / size
    stretched = gathered * (1 - edges[:-1] * log_ratio / size) / size
    through_ranks = np.cumsum(pushed) - pushed.sum() - stretched
    return look_up(rank_weight, ranking.block), _centred(ranking, through_ranks)


def _centred(ranking: Ranking, by_block: Array) -> Array:
    return look_up(by_block - by_block @ np.diff(ranking.edges), ranking.block)


_TERMS = {"qini": qini_terms, "autoc": autoc_terms}
