"""The propensity-weighted risk of a classifier, from positive and unlabelled rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
from halfseen._base.docstrings import documented
from halfseen._base.parameters import PU
from halfseen._causal.labelled import read_known_labelling
from halfseen._data.tables.labels import read_labelled
from halfseen._data.tables.vectors import (
    positive_column,
    read_label_propensity,
    read_probabilities,
    read_weights,
    require_same_index,
)
from halfseen._parallel.dispatch import scalable
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.typing import Label, Numbers, VectorLike

LOSSES = ("absolute", "squared", "log")
_SMALLEST_PROBABILITY = 1e-15  # keeps the log loss finite


@documented()
@dataclass(frozen=True)
class RiskEstimate(Estimate):
    """An estimate of the population's risk, with a bound for these rows, from :func:`pu_risk`.

    Attributes
    ----------
    bound : float
        With probability ``level``, the estimate lies within this distance of the risk that the true
        classes of these same rows would show. It holds at any sample size and is loose. It is
        infinite where an unlabelled row has no positive propensity.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> risk = metrics.pu_risk(data.s, data.probability, data.propensity)
    >>> print(abs(risk.estimate - ((data.y - data.probability) ** 2).mean()) < risk.bound)
    True
    """

    bound: float


@documented(PU)
@scalable
def pu_risk(
    s: VectorLike,
    probability: VectorLike,
    propensity: Numbers,
    *,
    loss: str = "squared",
    n_models: int = 1,
    pos_label: Label | None = None,
    sample_weight: VectorLike | None = None,
    groups: VectorLike | None = None,
    level: float = 0.95,
) -> RiskEstimate:
    """The propensity-weighted risk: an unbiased estimate of the mean loss against the true classes.

    Labelled and unlabelled rows must come from one sample, and the predictions must have been made
    without them. Being unbiased, the estimate can fall below zero in a small sample.

    Parameters
    ----------
    n_models : int
        How many models were compared on these rows. ``bound`` then holds for all at once, taking
        the largest of their bounds, and so for the one that looks best.

    Returns
    -------
    RiskEstimate

    References
    ----------
    Bekker, Robberechts and Davis (2019). Beyond the selected completely at random assumption for
    learning from positive and unlabeled data.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> round(metrics.pu_risk(data.s, data.probability, data.propensity).estimate, 2)
    0.12
    """
    if not n_models >= 1:
        raise InputError(f"n_models is {n_models!r}.", "Give 1 or more.")
    rows = read_known_labelling(
        s, propensity, pos_label, sample_weight, groups, probability=probability
    )
    if_negative, change = _losses(probability, len(rows.labelled), loss)
    share = rows.units.share
    estimate = replace(
        rows.mean(if_negative + rows.positive * change, level), n_effective=rows.n_effective
    )
    # Hoeffding's inequality, with each independent unit's true range.
    reach = np.abs(share * change)
    known = rows.propensity > 0
    reach = np.divide(reach, rows.propensity, out=np.where(reach > 0, np.inf, 0), where=known)
    reach = reach if rows.groups is None else np.bincount(rows.groups, reach)
    bound = np.sqrt(0.5 * np.log(2 * n_models / (1 - level)) * np.square(reach).sum())
    return RiskEstimate(**estimate.to_dict(), bound=float(bound))


@documented(PU)
def pu_risk_bias(
    y: VectorLike,
    probability: VectorLike,
    propensity: Numbers,
    assumed_propensity: Numbers,
    *,
    loss: str = "squared",
    pos_label: Label | None = None,
    sample_weight: VectorLike | None = None,
) -> float:
    """The true risk minus the expected :func:`pu_risk`, when that uses wrong propensities.

    It is ``mean(y * (1 - e / assumed e) * (loss if positive - loss if negative))``, and needs the
    true classes ``y`` and propensities, so it serves simulations and what-if questions.

    Parameters
    ----------
    y
        Each row's true class.
    propensity
        The true chance of a label for a positive.
    assumed_propensity
        The one that is used in its place.

    Returns
    -------
    float

    References
    ----------
    Bekker, Robberechts and Davis (2019). Beyond the selected completely at random assumption for
    learning from positive and unlabeled data.

    Examples
    --------
    >>> from halfseen import datasets, metrics
    >>> data = datasets.make_pu(2000, 4)
    >>> print(round(metrics.pu_risk_bias(data.y, data.probability, data.propensity, 0.9), 2))
    -0.05
    """
    require_same_index(
        y=y,
        probability=probability,
        propensity=propensity,
        assumed_propensity=assumed_propensity,
        sample_weight=sample_weight,
    )
    positive = read_labelled(y, pos_label).values
    true, assumed = (read_label_propensity(e, positive) for e in (propensity, assumed_propensity))
    ratio = np.divide(true, assumed, out=np.ones(len(positive)), where=positive == 1)
    change = _losses(probability, len(positive), loss)[1]
    weight = read_weights(sample_weight, len(positive))
    return float(np.average((1 - ratio) * change, weights=weight))


def _losses(probability: Any, n_rows: int, loss: str) -> tuple[Array, Array]:
    """Each row's loss if it is negative, and how much more it is if it is positive."""
    require_choice("loss", loss, LOSSES)
    p = read_probabilities(positive_column(probability), n_rows, "probability")
    if loss == "log":
        if_positive, if_negative = (-np.log(q.clip(_SMALLEST_PROBABILITY)) for q in (p, 1 - p))
        return if_negative, if_positive - if_negative
    return p if loss == "absolute" else p * p, 1 - 2 * p
