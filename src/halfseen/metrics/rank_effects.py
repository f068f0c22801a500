"""Rank-weighted average effects: one number for how well a score finds those helped most."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from scipy import special

from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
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


@use_threads(-1)
@scalable
@whole_rows_for("Another library's convention", lambda given: given.get("convention"))
def qini(
    y: Any,
    score: Any,
    treatment: Any,
    *,
    arm: Any = None,
    level: float = 0.95,
    convention: str | None = None,
    **options: Unpack[StudyOptions],
) -> Any:
    """The gain from treating by score rather than at random, averaged over all budgets.

    It is in outcome units per person, 0 for a constant score, and negative for a ranking that
    is worse than random.

    Parameters
    ----------
    y, treatment : (n,) outcomes and arms
    score : (n,) or (n, treated arms); higher means treat first
        Made without these rows, or wrapped in :class:`CrossFitted`.
    arm : the treated arm to judge, where there are several
    level : the confidence level
    convention : {"scikit-uplift", "causalml", "jaroszewicz"}, optional
        Gives the number that goes by this name elsewhere, with a jackknife interval.
    **options : see :class:`halfseen.effects.StudyOptions`

    Returns
    -------
    Estimate, or a dict of them by arm where there are several and none is chosen
    """
    if convention is not None:
        return qini_by_convention(convention, y, score, treatment, arm, level, options)
    return judge_scores(y, score, treatment, arm, options, lambda r: rank_effect(r, "qini", level))


@use_threads(-1)
@scalable
def autoc(
    y: Any,
    score: Any,
    treatment: Any,
    *,
    arm: Any = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> Any:
    """The effect in the top k minus the average effect, averaged over k; see :func:`qini`.

    It weighs the top of the ranking more than the Qini does, so it suits effects that only a
    few people have.
    """
    return judge_scores(y, score, treatment, arm, options, lambda r: rank_effect(r, "autoc", level))


@use_threads(-1)
@scalable
def compare(
    y: Any,
    score: Any,
    other_score: Any,
    treatment: Any,
    *,
    metric: str = "qini",
    arm: Any = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> Any:
    """The "qini" or "autoc" of ``score`` minus that of ``other_score``; see :func:`qini`.

    The test is paired, since both rankings are judged on the same rows.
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
    size, gathered = np.maximum(np.diff(edges), 1e-300), np.diff(ranking.excess)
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
