"""Simulators that return the truth beside the data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from halfseen.arrays import Array
from halfseen.errors import InputError
from halfseen.folds import generator
from halfseen.linear.encoder import learn_encoder
from halfseen.objectives import logit, sigmoid
from halfseen.tables.labels import read_labelled
from halfseen.tables.vectors import require_same_index


@dataclass(frozen=True)
class UpliftData:
    """A simulated trial: ``X`` (n, features), and (n,) ``y``, ``treatment``, the true
    ``uplift`` and the chance of treatment, ``propensity``."""

    X: Array
    y: Array
    treatment: Array
    uplift: Array
    propensity: Array


@dataclass(frozen=True)
class PUData:
    """Simulated labelling.

    Attributes
    ----------
    X : (n, features) array
    s, y : (n,) labels and true classes
    propensity : (n,) true chance of a label for a positive
    propensity_features : positions of the columns on which that depends
    probability : (n,) true P(y=1|x), or None where the classes are real
    """

    X: Array
    s: Array
    y: Array
    propensity: Array
    propensity_features: list[int]
    probability: Array | None = None


def make_uplift(
    n_samples: int = 5000,
    n_features: int = 10,
    *,
    base_rate: float = 0.3,
    effect: float = 0.3,
    variation: float = 0.6,
    treated_share: float = 0.5,
    confounding: float = 0.0,
    random_state: Any = 0,
) -> UpliftData:
    """A trial with standard normal features and a binary outcome that is logistic in each arm.

    Parameters
    ----------
    base_rate : the control arm's outcome rate for the average row
    effect, variation : the mean and standard deviation of the treatment's log odds ratio,
        which depends on the first two features
    treated_share : the chance of treatment for the average row
    confounding : how strongly a good prognosis raises the log odds of treatment
    """
    random = generator(random_state)
    X = random.standard_normal((n_samples, n_features))
    prognosis = X @ _direction(n_features, random)
    deciding = X[:, :2].sum(axis=1) / np.sqrt(min(2, n_features))
    margin = logit(base_rate) + prognosis
    without, with_treatment = sigmoid(margin), sigmoid(margin + effect + variation * deciding)
    propensity = sigmoid(logit(treated_share) + confounding * prognosis)
    treatment = random.random(n_samples) < propensity
    y = random.random(n_samples) < np.where(treatment, with_treatment, without)
    return UpliftData(X, y.astype(int), treatment.astype(int), with_treatment - without, propensity)


def make_pu(
    n_samples: int = 5000,
    n_features: int = 10,
    *,
    n_propensity_features: int = 2,
    separation: float = 3.0,
    offset: float = -1.0,
    label_rate: float = 0.5,
    random_state: Any = 0,
) -> PUData:
    """Standard normal features, with a logistic class and a logistic propensity.

    Parameters
    ----------
    n_propensity_features : labelling depends on so many of the last features
    separation, offset : the standard deviation and mean of the class's log odds
    label_rate : the propensity of the average row
    """
    if not 0 <= n_propensity_features <= n_features:
        raise InputError("n_propensity_features must lie between 0 and n_features.")
    random = generator(random_state)
    X = random.standard_normal((n_samples, n_features))
    columns = list(range(n_features - n_propensity_features, n_features))
    probability = sigmoid(offset + separation * (X @ _direction(n_features, random)))
    propensity = sigmoid(logit(label_rate) + X[:, columns] @ _direction(len(columns), random))
    y = (random.random(n_samples) < probability).astype(int)
    s = y * (random.random(n_samples) < propensity)
    return PUData(X, s, y, propensity, columns, probability)


def simulate_labelling(
    X: Any,
    y: Any,
    n_propensity_features: int = 4,
    *,
    pos_label: Any = None,
    low: float = 0.2,
    high: float = 0.8,
    random_state: Any = 0,
) -> PUData:
    """Hide the labels of a classification table as Bekker, Robberechts and Davis (2019) do.

    The table is one-hot encoded and scaled to [-1, 1], and its rows are put into five clusters.
    Each added feature is +1 with a chance drawn for each cluster, else -1. The propensity is the
    geometric mean over those features of ``high`` for +1 and ``low`` for -1.
    """
    from sklearn.cluster import KMeans

    if n_propensity_features < 1 or not 0 < low <= high <= 1:
        raise InputError("Labelling needs one feature or more, and 0 < low <= high <= 1.")
    require_same_index(X=X, y=y)
    random = generator(random_state)
    classes = read_labelled(y, pos_label).values.astype(int)
    design = learn_encoder(X, np.ones(len(classes)))[1]
    table = np.hstack([design.dense, *([] if design.sparse is None else [design.sparse.toarray()])])
    table = table[:, np.ptp(table, axis=0) > 0]
    table = 2 * (table - table.min(axis=0)) / np.ptp(table, axis=0) - 1
    cluster = KMeans(5, n_init=1, random_state=random.integers(2**31)).fit_predict(table)
    chance = random.random((5, n_propensity_features))[cluster]
    added = np.where(random.random(chance.shape) < chance, 1.0, -1.0)
    propensity = np.where(added > 0, high, low).prod(axis=1) ** (1 / n_propensity_features)
    s = classes * (random.random(len(classes)) < propensity)
    columns = list(range(table.shape[1], table.shape[1] + n_propensity_features))
    return PUData(np.hstack([table, added]), s, classes, propensity, columns)


def _direction(size: int, random: np.random.Generator) -> Array:
    direction = random.standard_normal(size)
    return direction / (np.linalg.norm(direction) or 1.0)
