"""Simulators that return the truth beside the data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.folds import generator
from halfseen._base.parameters import COMMON
from halfseen._data.encoder import learn_encoder
from halfseen._data.tables.labels import read_labelled
from halfseen._data.tables.vectors import require_same_index
from halfseen._engines.objectives import logit, sigmoid
from halfseen.errors import InputError
from halfseen.typing import Label, Seed, TableLike, VectorLike

__all__ = [
    "PUData",
    "SurvivalData",
    "UnderreportedData",
    "UpliftData",
    "make_pu",
    "make_survival",
    "make_underreported",
    "make_uplift",
    "simulate_labelling",
]


@dataclass(frozen=True)
class UpliftData:
    """A simulated study with its truth, from :func:`make_uplift`.

    Attributes
    ----------
    X : (n, features) array
        The features.
    y, treatment : (n,) array
        The outcomes and the arms, each 0 or 1.
    uplift, propensity : (n,) array
        The true CATE, and the true chance of treatment.

    Examples
    --------
    >>> from halfseen import datasets
    >>> trial = datasets.make_uplift(2000, 3)
    >>> trial.X.shape, trial.propensity[:2]
    ((2000, 3), array([0.5, 0.5]))
    """

    X: Array
    y: Array
    treatment: Array
    uplift: Array
    propensity: Array


@dataclass(frozen=True)
class PUData:
    """Positive and unlabelled rows with their truth, from :func:`make_pu`.

    Attributes
    ----------
    X : (n, features) array
        The features.
    s, y : (n,) array
        Labels and true classes.
    propensity : (n,) array
        True chance of a label for a positive.
    propensity_features : list of int
        The positions of the columns on which that depends.
    probability : (n,) array
        True P(y=1|x), or None where the classes are real.

    Examples
    --------
    >>> from halfseen import datasets
    >>> data = datasets.make_pu(2000, 4)
    >>> print((data.s <= data.y).all(), data.propensity_features)  # only positives are labelled
    True [2, 3]
    """

    X: Array
    s: Array
    y: Array
    propensity: Array
    propensity_features: list[int]
    probability: Array | None = None


@documented()
@dataclass(frozen=True)
class UnderreportedData(UpliftData):
    """A simulated trial in which ``y`` is the true outcome and only ``s`` is recorded.

    Attributes
    ----------
    s : (n,) array
        Records.
    recording : (n, 2) array
        True recording rates in the control and the treated arm.
    recording_features : list of int
        The positions of the columns on which they depend.
    audited : (n,) array
        The true outcome of the audited unrecorded rows, and NaN for all others.

    Examples
    --------
    >>> from halfseen import datasets
    >>> records = datasets.make_underreported(4000, 3)
    >>> print(records.y.mean().round(2), records.s.mean().round(2))
    0.39 0.25
    """

    s: Array
    recording: Array
    recording_features: list[int]
    audited: Array


@dataclass(frozen=True)
class SurvivalData:
    """A simulated trial that ends in a time, from :func:`make_survival`.

    Attributes
    ----------
    X : (n, features) array
        The features.
    time, event, treatment : (n,) array
        The times, 1 for an event or 0 for censoring, and the arms.
    horizon : float
        The time at which the arms are compared.
    survival_uplift, mean_uplift : (n,) array
        The true CATE on surviving to the horizon, and on the RMST.

    Examples
    --------
    >>> from halfseen import datasets
    >>> study = datasets.make_survival(2000, 3)
    >>> print(study.horizon, study.survival_uplift.mean().round(2))
    1.0 0.06
    """

    X: Array
    time: Array
    event: Array
    treatment: Array
    horizon: float
    survival_uplift: Array
    mean_uplift: Array


def make_uplift(
    n_samples: int = 5000,
    n_features: int = 10,
    *,
    base_rate: float = 0.3,
    effect: float = 0.3,
    variation: float = 0.6,
    treated_share: float = 0.5,
    confounding: float = 0.0,
    random_state: Seed = 0,
) -> UpliftData:
    """Simulate a study with standard normal features and a binary outcome, logistic in each arm.

    Parameters
    ----------
    n_samples, n_features
        The numbers of rows and of columns.
    base_rate
        The control arm's outcome rate for the average row.
    effect, variation
        The mean and standard deviation of the treatment's log odds ratio, which depends on the
        first two features.
    treated_share
        The chance of treatment for the average row.
    confounding
        How strongly a good prognosis raises the log odds of treatment.
    random_state
        The seed.

    Returns
    -------
    UpliftData

    Examples
    --------
    >>> from halfseen import datasets
    >>> print(datasets.make_uplift().uplift.mean().round(2))  # the true ATE
    0.07
    """
    random = generator(random_state)
    X = random.standard_normal((n_samples, n_features))
    prognosis = X @ _direction(n_features, random)
    margin = logit(base_rate) + prognosis
    without, with_treatment = sigmoid(margin), sigmoid(margin + effect + variation * _deciding(X))
    propensity = sigmoid(logit(treated_share) + confounding * prognosis)
    treatment = random.random(n_samples) < propensity
    y = random.random(n_samples) < np.where(treatment, with_treatment, without)
    return UpliftData(X, y.astype(int), treatment.astype(int), with_treatment - without, propensity)


def make_underreported(
    n_samples: int = 20_000,
    n_features: int = 10,
    *,
    base_rate: float = 0.3,
    separation: float = 2.0,
    effect: float = 0.3,
    variation: float = 0.6,
    control_rates: tuple[float, float] = (0.4, 0.6),
    treated_rates: tuple[float, float] = (0.7, 0.8),
    audited_share: float = 0.0,
    link: Callable[[Array], Array] = sigmoid,
    random_state: Seed = 0,
) -> UnderreportedData:
    """Simulate a trial whose outcome is recorded at a rate that depends on the arm and a flag.

    The flag is the last feature, and the others are standard normal.

    Parameters
    ----------
    n_samples, n_features, base_rate, effect, variation, random_state
        As in :func:`make_uplift`.
    separation
        The standard deviation of the control arm's log odds.
    control_rates, treated_rates
        The recording rates where the flag is 0 and 1.
    audited_share
        The chance that an unrecorded row is audited.
    link
        Turns those log odds into a probability; give another to break the logistic form.

    Returns
    -------
    UnderreportedData

    Examples
    --------
    >>> from halfseen import datasets
    >>> datasets.make_underreported(control_rates=(0.2, 0.2), treated_rates=(1, 1)).recording[0]
    array([0.2, 1. ])
    """
    rates = np.array([control_rates, treated_rates]).T
    if n_features < 2 or rates.shape != (2, 2) or not ((rates > 0) & (rates <= 1)).all():
        raise InputError("It needs two features or more, and two rates in (0, 1] for each arm.")
    random = generator(random_state)
    X = random.standard_normal((n_samples, n_features))
    margin = logit(base_rate) + separation * (X[:, :-1] @ _direction(n_features - 1, random))
    without, with_treatment = link(margin), link(margin + effect + variation * _deciding(X[:, :-1]))
    X[:, -1] = X[:, -1] > 0
    recording, treatment = rates[X[:, -1].astype(int)], random.integers(0, 2, n_samples)
    y = (random.random(n_samples) < np.where(treatment, with_treatment, without)).astype(int)
    s = y * (random.random(n_samples) < recording[np.arange(n_samples), treatment])
    audited = np.where((s == 0) & (random.random(n_samples) < audited_share), y, np.nan)
    trial = X, y, treatment, with_treatment - without, np.full(n_samples, 0.5)
    return UnderreportedData(*trial, s, recording, [n_features - 1], audited)


def make_survival(
    n_samples: int = 5000,
    n_features: int = 10,
    *,
    effect: float = 0.3,
    variation: float = 0.5,
    censoring: float = 0.5,
    informative: float = 0.0,
    random_state: Seed = 0,
) -> SurvivalData:
    """Simulate a trial with standard normal features, exponential times and a horizon of 1.

    Parameters
    ----------
    n_samples, n_features, random_state
        As in :func:`make_uplift`.
    effect, variation
        The mean and standard deviation of the fall in the log hazard that treatment brings, which
        depends on the first two features.
    censoring
        The average control row's rate of leaving follow-up; its rate of events is 0.7.
    informative
        How strongly a poor prognosis makes treated rows leave, and control rows stay.

    Returns
    -------
    SurvivalData

    Examples
    --------
    >>> from halfseen import datasets
    >>> print(datasets.make_survival(censoring=2).event.mean().round(2))  # the share not censored
    0.26
    """
    random = generator(random_state)
    X = random.standard_normal((n_samples, n_features))
    prognosis, treatment = X @ _direction(n_features, random), random.integers(0, 2, n_samples)
    without = 0.7 * np.exp(0.7 * prognosis)
    hazards = np.array([without, without * np.exp(-effect - variation * _deciding(X))])
    time = random.exponential(1 / hazards[treatment, np.arange(n_samples)])
    leaving = censoring * np.exp(informative * prognosis * (2 * treatment - 1))
    end = np.minimum(random.exponential(size=n_samples) / np.maximum(leaving, 1e-9), 2)
    survival, mean = np.exp(-hazards), -np.expm1(-hazards) / hazards
    seen = np.minimum(time, end), (time <= end).astype(int)
    return SurvivalData(X, *seen, treatment, 1.0, survival[1] - survival[0], mean[1] - mean[0])


def make_pu(
    n_samples: int = 5000,
    n_features: int = 10,
    *,
    n_propensity_features: int = 2,
    separation: float = 3.0,
    offset: float = -1.0,
    label_rate: float = 0.5,
    random_state: Seed = 0,
) -> PUData:
    """Simulate SAR labelling: standard normal features, and a logistic class and propensity.

    Parameters
    ----------
    n_samples, n_features, random_state
        As in :func:`make_uplift`.
    n_propensity_features
        Labelling depends on so many of the last features.
    separation, offset
        The standard deviation and mean of the class's log odds.
    label_rate
        The propensity of the average row.

    Returns
    -------
    PUData

    Examples
    --------
    >>> from halfseen import datasets
    >>> data = datasets.make_pu(label_rate=0.2, n_propensity_features=0)
    >>> print(data.s[data.y == 1].mean().round(2))
    0.2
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


@documented(COMMON)
def simulate_labelling(
    X: TableLike,
    y: VectorLike,
    n_propensity_features: int = 4,
    *,
    pos_label: Label | None = None,
    low: float = 0.2,
    high: float = 0.8,
    random_state: Seed = 0,
) -> PUData:
    """Turn a classification table into PU data with SAR labelling, by hiding labels.

    The table is one-hot encoded and scaled to [-1, 1], and its rows are put into five clusters.
    Each added feature is +1 with a chance drawn for each cluster, else -1. The propensity is the
    geometric mean over those features of ``high`` for +1 and ``low`` for -1.

    Parameters
    ----------
    y
        Each row's true class.
    n_propensity_features
        How many features to add, on which labelling will depend.
    pos_label
        The positive class; needed unless that is clear.
    low, high
        The lowest and the highest propensity.

    Returns
    -------
    PUData

    References
    ----------
    Bekker, Robberechts and Davis (2019). Beyond the selected completely at random assumption for
    learning from positive and unlabeled data.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from halfseen import datasets
    >>> data = datasets.simulate_labelling(*load_breast_cancer(return_X_y=True))
    >>> data.X.shape, data.propensity_features
    ((569, 34), [30, 31, 32, 33])
    """
    from sklearn.cluster import KMeans

    if n_propensity_features < 1 or not 0 < low <= high <= 1:
        raise InputError("Labelling needs one feature or more, and 0 < low <= high <= 1.")
    require_same_index(X=X, y=y)
    random = generator(random_state)
    classes = read_labelled(y, pos_label).values.astype(int)
    design = learn_encoder(X, np.ones(len(classes)))[1]
    marks = design.marks()
    table = np.hstack([design.numbers(), *([] if marks is None else [marks.toarray()])])
    table = table[:, np.ptp(table, axis=0) > 0]
    table = 2 * (table - table.min(axis=0)) / np.ptp(table, axis=0) - 1
    cluster = KMeans(5, n_init=1, random_state=random.integers(2**31)).fit_predict(table)
    chance = random.random((5, n_propensity_features))[cluster]
    added = np.where(random.random(chance.shape) < chance, 1.0, -1.0)
    propensity = np.where(added > 0, high, low).prod(axis=1) ** (1 / n_propensity_features)
    s = classes * (random.random(len(classes)) < propensity)
    columns = list(range(table.shape[1], table.shape[1] + n_propensity_features))
    return PUData(np.hstack([table, added]), s, classes, propensity, columns)


def _deciding(X: Array) -> Array:
    """A standard normal score from the first two features."""
    return X[:, :2].sum(axis=1) / np.sqrt(min(2, X.shape[1]))


def _direction(size: int, random: np.random.Generator) -> Array:
    direction = random.standard_normal(size)
    return direction / (np.linalg.norm(direction) or 1.0)
