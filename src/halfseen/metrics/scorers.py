"""Scorers and a splitter for scikit-learn's searches and cross-validation.

They need the treatment or the propensity, which scikit-learn passes on only after
``sklearn.set_config(enable_metadata_routing=True)``.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from halfseen._base.arrays import Array
from halfseen._base.checks import require_count
from halfseen._base.docstrings import documented
from halfseen._base.folds import random_folds
from halfseen._base.parameters import COMMON, TRIAL
from halfseen._causal.partly_seen import PartlySeen
from halfseen._data.tables.columns import read_column
from halfseen._data.tables.labels import is_continuous, label_key, read_arms, read_labels
from halfseen._data.tables.vectors import read_groups, require_length, require_same_index
from halfseen.errors import InputError, listed
from halfseen.metrics.pu_classification import pu_auc
from halfseen.metrics.rank_effects import autoc, qini
from halfseen.metrics.risk import pu_risk
from halfseen.typing import Seed, TableLike, VectorLike


@dataclass(frozen=True)
class _Scorer:
    metric: Callable[..., Any]
    settings: dict[str, Any] = field(default_factory=dict)
    sign: int = 1

    requests: ClassVar[tuple[str, ...]] = ("propensity", "sample_weight")

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner=type(self).__name__)
        for name in self.requests:
            request.score.add_request(param=name, alias=True)
        return request


class _UpliftScorer(_Scorer):
    requests = ("treatment", *_Scorer.requests, "strata", "missing_outcome")

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        treatment: Any = None,
        propensity: Any = None,
        sample_weight: Any = None,
        strata: Any = None,
        missing_outcome: str | None = None,
    ) -> float:
        if treatment is None:
            return _refuse("treatment")
        require_same_index(X=X, y=y)
        model = _final_step(estimator)
        options = {"propensity": propensity, "sample_weight": sample_weight}
        options |= {"strata": strata, "missing_outcome": missing_outcome}
        options |= {key: getattr(model, f"{key}_", None) for key in ("control", "pos_label")}
        if isinstance(propensity, str) or isinstance(y, PartlySeen):
            options["X"] = X
            options |= {name: getattr(estimator, name, None) for name in ("baseline", "as_of")}
        if isinstance(y, PartlySeen):  # what the model predicts for it has no label of its own
            options["pos_label"] = getattr(model, "pos_label", None)
        effects = np.asarray(estimator.predict(X))
        if hasattr(model, "arms_"):
            known = [label_key(arm) for arm in model.arms_.tolist()]
            arms = read_arms(treatment, model.control_).values[1:]
            if unseen := [arm for arm in arms if label_key(arm) not in known]:
                raise InputError(
                    f"The model has not seen {listed(unseen)}.", "Leave those rows out."
                )
            columns = [known.index(label_key(arm)) for arm in arms]
            effects = effects.reshape(len(effects), -1)[:, columns]
        found = self.metric(y, effects, treatment=treatment, **options | self.settings)
        return float(
            np.mean([float(e) for e in (found.values() if isinstance(found, dict) else [found])])
        )


class _PUScorer(_Scorer):
    def __call__(
        self, estimator: Any, X: Any, y: Any, propensity: Any = None, sample_weight: Any = None
    ) -> float:
        if propensity is None:
            return _refuse("propensity")
        require_same_index(X=X, y=y)
        label = getattr(_final_step(estimator), "pos_label_", None)
        options = {"pos_label": label, "sample_weight": sample_weight} | self.settings
        return self.sign * float(self.metric(y, estimator.predict_proba(X), propensity, **options))


def uplift_scorer(metric: Callable[..., Any], **settings: object) -> Callable[..., float]:
    """Make a scorer for scikit-learn's searches from an uplift metric.

    With several treated arms it averages over them. A search passes it the ``treatment`` only after
    ``sklearn.set_config(enable_metadata_routing=True)``. ``qini_scorer`` and ``autoc_scorer`` are
    ready made.

    Parameters
    ----------
    metric
        A function such as :func:`uplift_at_k`.
    **settings
        Its further keywords.

    Returns
    -------
    callable
        It takes a fitted model, ``X``, ``y`` and ``treatment``.

    Examples
    --------
    >>> from halfseen import datasets, metrics, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit(trial.X[:1000], trial.y[:1000], trial.treatment[:1000])
    >>> scorer = metrics.uplift_scorer(metrics.uplift_at_k, k=0.2)
    >>> round(scorer(model, trial.X[1000:], trial.y[1000:], trial.treatment[1000:]), 2)
    0.11
    """
    return _UpliftScorer(metric, settings)


def pu_scorer(
    metric: Callable[..., Any], *, greater_is_better: bool = True, **settings: object
) -> Callable[..., float]:
    """Make a scorer for scikit-learn's searches from a PU metric.

    A search passes it the ``propensity`` only with metadata routing, as for :func:`uplift_scorer`.
    ``pu_auc_scorer`` and ``pu_risk_scorer`` are ready made.

    Parameters
    ----------
    metric
        A function such as :func:`pu_f1`.
    greater_is_better
        False for a loss, which is then negated.
    **settings
        The metric's further keywords.

    Returns
    -------
    callable
        It takes a fitted model, ``X``, the labels and ``propensity``.

    Examples
    --------
    >>> from halfseen import datasets, metrics, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> model = pu.LinearSAR([2, 3]).fit(data.X[:1000], data.s[:1000])
    >>> scorer = metrics.pu_scorer(metrics.pu_recall, threshold=0.3)
    >>> round(scorer(model, data.X[1000:], data.s[1000:], data.propensity[1000:]), 2)
    0.86
    """
    return _PUScorer(metric, settings, 1 if greater_is_better else -1)


qini_scorer = uplift_scorer(qini)
autoc_scorer = uplift_scorer(autoc)
pu_auc_scorer = pu_scorer(pu_auc)
pu_risk_scorer = pu_scorer(pu_risk, greater_is_better=False)


@documented(COMMON)
class TrialKFold(BaseEstimator):
    """Shuffled folds that keep the shares of the arms and of a binary outcome or label.

    Groups stay whole. It serves PU data too, with no treatment.

    Parameters
    ----------
    n_splits
        The number of folds.

    Examples
    --------
    >>> import numpy as np
    >>> from halfseen import metrics
    >>> folds, arm = metrics.TrialKFold(2), np.array([0] * 6 + [1] * 2)
    >>> splits = folds.split(np.zeros((8, 1)), np.zeros(8), treatment=arm)
    >>> [arm[held_out].tolist() for _, held_out in splits]
    [[0, 0, 0, 1], [0, 0, 0, 1]]
    """

    __metadata_request__split: ClassVar = {"treatment": True, "groups": True}

    def __init__(self, n_splits: int = 5, *, random_state: Seed = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(
        self,
        X: TableLike | None = None,
        y: VectorLike | None = None,
        groups: VectorLike | None = None,
        treatment: VectorLike | None = None,
    ) -> int:
        """The number of folds.

        Parameters
        ----------
        X, y, groups, treatment
            Ignored; scikit-learn passes them.

        Returns
        -------
        int
        """
        return self.n_splits

    @documented(TRIAL)
    def split(
        self,
        X: TableLike,
        y: VectorLike,
        groups: VectorLike | None = None,
        treatment: VectorLike | None = None,
    ) -> Iterator[tuple[Array, Array]]:
        """Split the rows into folds.

        Parameters
        ----------
        y
            Each row's outcome or label.

        Yields
        ------
        training, held_out : array
            The rows' positions, for each fold.
        """
        require_same_index(X=X, y=y, groups=groups, treatment=treatment)
        outcome = read_column(y.fold_strata() if isinstance(y, PartlySeen) else y, "y")
        require_count("n_splits", self.n_splits, 2, most=len(outcome))
        strata = np.zeros(len(outcome), int)
        if not is_continuous(outcome):
            strata += read_labels(outcome).codes + 1
        if treatment is not None:
            arm = read_labels(read_column(treatment, "treatment")).codes.astype(int)
            require_length(len(arm), len(outcome), "treatment")
            strata += (arm + 1) * (strata.max() + 1)
        clusters = read_groups(groups, len(outcome))
        folds = random_folds(strata, clusters, self.n_splits, self.random_state)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


@dataclass(frozen=True, repr=False)
class _NoScore:
    """Not a number, so that scikit-learn stops and shows the message."""

    message: str

    def __repr__(self) -> str:
        return f"no score. {self.message}"


def _refuse(needed: str) -> Any:
    message = (
        f"Scoring needs the {needed}. In a search or cross-validation, first call "
        "sklearn.set_config(enable_metadata_routing=True) so that scikit-learn passes it on."
    )
    # A search turns any error raised in scoring into NaN and picks the first candidate. The one
    # thing that it does not swallow is a score that is not a number.
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith("sklearn.model_selection"):
            return _NoScore(message)
        frame = frame.f_back
    raise InputError(message)


def _final_step(estimator: Any) -> Any:
    return _final_step(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator
