"""Rank-weighted average effects: one number for how well a score finds those helped most."""

from __future__ import annotations

from typing import Any, Unpack

from halfseen.arrays import Array
from halfseen.metrics.ranking import Ranking, judge_scores
from halfseen.partitions import use_threads
from halfseen.trial.study import StudyOptions


@use_threads(-1)
def qini(
    y: Any,
    score: Any,
    treatment: Any,
    *,
    arm: Any = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> Any:
    """The gain from treating by score rather than at random, averaged over all budgets.

    It is in outcome units per person, 0 for a constant score, and negative for a ranking that
    is worse than random. The scores must have been made without these rows.

    Parameters
    ----------
    y, treatment : (n,) outcomes and arms
    score : (n,) or (n, treated arms); higher means treat first
    arm : the treated arm to judge, where there are several
    level : the confidence level
    **options : see :class:`halfseen.trial.study.StudyOptions`

    Returns
    -------
    Estimate, or a dict of them by arm where there are several and none is chosen
    """
    return judge_scores(
        y, score, treatment, arm, options, lambda r: r.contrast.estimate(*qini_terms(r), level)
    )


def qini_terms(ranking: Ranking) -> tuple[float, Array]:
    """The Qini, which is the covariance of effect and mid-rank, and each row's influence."""
    contrast, edges, excess = ranking.contrast, ranking.edges, ranking.excess
    lead = (0.5 - (edges[:-1] + edges[1:]) / 2)[ranking.block]
    own = (contrast.effect - contrast.mean) * lead
    value = float(contrast.weight @ own)
    # A row also moves the ranks of the rows above it.
    through_ranks = ((excess[:-1] + excess[1:]) / 2)[ranking.block]
    return value, own + through_ranks - 2 * value
