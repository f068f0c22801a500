"""Any scikit-learn classifier or regressor as a base learner."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.utils.validation import has_fit_parameter

from halfseen.arrays import Array
from halfseen.errors import InputError
from halfseen.folds import generator
from halfseen.linear.design import Design
from halfseen.linear.encoder import MOST_EXACT_SPARSE
from halfseen.objectives import Link, Objective

_PROBE_ROWS = 150
_MOST_BAGS = 10


@dataclass(frozen=True)
class ForeignModel:
    """The mean of fitted estimators. A number stands in for one whose target never varied."""

    members: list[Any]
    is_probability: bool

    def predict(self, design: Design) -> Array:
        fitted = [member for member in self.members if not isinstance(member, float)]
        total = np.full(
            len(design), sum(m for m in self.members if isinstance(m, float)), dtype=float
        )
        X = _input_for(fitted[0], design) if fitted else None
        mean = (total + sum(_predict_mean(member, X) for member in fitted)) / len(self.members)
        return mean.clip(0, 1) if self.is_probability else mean

    def margins(self, design: Design) -> Array:
        probability = self.predict(design).clip(1e-12, 1 - 1e-12)
        return np.log(probability / (1 - probability))


class ForeignLearner:
    """Gives an estimator soft targets and weights in a form that it handles correctly.

    Whether it honours weights, and negative ones, is tried out rather than assumed: some
    estimators accept weights and ignore them, or drop negative ones without a word.
    """

    def __init__(self, estimator: Any, random_state: Any, balances: bool = False) -> None:
        self._balances = balances
        self._name = type(estimator).__name__
        if isinstance(estimator, type | str) or not hasattr(estimator, "get_params"):
            raise InputError(
                f"The base learner {estimator!r} is not an estimator.",
                "Give an instance such as LogisticRegression(), or None for halfseen's own.",
            )
        if not hasattr(estimator, "__sklearn_tags__"):
            raise InputError(
                f"{self._name} does not tell scikit-learn whether it is a classifier.",
                "Derive it from BaseEstimator, with ClassifierMixin or RegressorMixin.",
            )
        if not (is_regressor(estimator) or hasattr(estimator, "predict_proba")):
            raise InputError(
                f"{self._name} gives no probabilities (predict_proba).",
                "Wrap it in CalibratedClassifierCV, or choose another learner.",
            )
        settings = estimator.get_params()
        if any(key.endswith("class_weight") and value for key, value in settings.items()):
            raise InputError(
                f"{self._name} has class_weight set, which distorts its probabilities.",
                "Leave class_weight at None.",
            )
        self._random = generator(random_state)
        seed = int(self._random.integers(2**31))
        unseeded = [
            k for k, value in settings.items() if k.endswith("random_state") and value is None
        ]
        self._estimator = clone(estimator).set_params(**dict.fromkeys(unseeded, seed))
        self._honours: dict[bool, bool] = {}
        self._has_coefficients = False

    def fit(
        self,
        design: Design,
        objective: Objective,
        groups: Array | None = None,
        previous: Any = None,
    ) -> ForeignModel:
        is_probability = objective.link is Link.LOGIT
        rows = np.flatnonzero(objective.weight)
        target, weight = objective.target[rows], objective.weight[rows]
        if target.min() == target.max():
            return ForeignModel([float(target[0])], is_probability)
        if not is_regressor(self._estimator):
            if not is_probability:
                raise InputError(
                    f"The outcome is continuous, but {self._name} is a classifier.",
                    "Give a regressor, or name the positive value with pos_label=.",
                )
            rows, target, weight = _as_hard_labels(rows, target, weight)
        if weight.min() < 0 and not self._honours_weights(design, signed=True):
            raise InputError(
                f"This method needs negative weights, which {self._name} drops or refuses.",
                "Use halfseen's own learner, a regressor, or a classifier that honours them.",
            )
        count, heaviest = int(np.count_nonzero(objective.weight)), np.quantile(weight, 0.995)
        if np.allclose(weight, 1, rtol=1e-12, atol=0):
            members = [self._fit(design.take(rows), target, None)]
        elif self._balances and heaviest > 1.1 * weight.mean() and not self._is_linear(design):
            # Weights do nothing in a leaf or neighbourhood that holds one arm, so each member
            # gets arms that really are equal, and together they see the rows.
            size = max(2, round(weight.sum() / heaviest))
            bags = min(_MOST_BAGS, math.ceil(2 * count / size))
            members = [self._fit_drawn(design, rows, target, weight, size) for _ in range(bags)]
        elif weight.min() > 0 and not self._honours_weights(design, signed=False):
            members = [self._fit_drawn(design, rows, target, weight, count)]
        else:
            members = [self._fit(design.take(rows), target, weight)]
        return ForeignModel(members, is_probability)

    def _fit_drawn(
        self, design: Design, rows: Array, target: Array, weight: Array, size: int
    ) -> Any:
        drawn = _resample(weight, size, self._random)
        if np.ptp(target[drawn]) == 0:
            return float(np.average(target, weights=weight))
        return self._fit(design.take(rows[drawn]), target[drawn], None)

    def _is_linear(self, design: Design) -> bool:
        return self._honours_weights(design, signed=False) and self._has_coefficients

    def _fit(self, design: Design, target: Array, weight: Array | None) -> Any:
        estimator = clone(self._estimator)
        X, keyword = _input_for(estimator, design), _weight_keyword(estimator)
        if weight is None or keyword is None:
            estimator.fit(X, target)
        else:
            # With routing on, as a search needs it, a pipeline refuses weights given by step.
            with config_context(enable_metadata_routing=False):
                estimator.fit(X, target, **{keyword: weight})
        return estimator

    def _honours_weights(self, design: Design, signed: bool) -> bool:
        """Show it the same rows as positives and negatives, and see where its answer lands."""
        if signed not in self._honours:
            targets, weights = ([1, 0, 0], [2.0, 2.0, -1.0]) if signed else ([1, 0], [3.0, 1.0])
            some = np.linspace(0, len(design) - 1, _PROBE_ROWS).astype(int)
            probe = design.take(np.repeat(some, len(targets)))
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    tiled = (np.tile(part, _PROBE_ROWS) for part in (targets, weights))
                    fitted = self._fit(probe, *tiled)
                    self._has_coefficients = hasattr(
                        fitted[-1] if hasattr(fitted, "steps") else fitted, "coef_"
                    )
                    answer = _predict_mean(fitted, _input_for(fitted, probe)).mean()
            except Exception:  # each library refuses weights in its own way
                answer = np.nan
            # Weights that are ignored or dropped give one half or less.
            self._honours[signed] = bool(abs(answer - (2 / 3 if signed else 3 / 4)) < 0.1)
        return self._honours[signed]


def _as_hard_labels(rows: Array, target: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Each row once as a positive and once as a negative, its weight shared between them."""
    shares = np.column_stack([weight * (1 - target), weight * target])
    kept, label = np.nonzero(shares)
    return rows[kept], label, shares[kept, label]


def _resample(weight: Array, count: int, random: np.random.Generator) -> Array:
    """Systematic resampling: every row is drawn its expected number of times, give or take one."""
    order = random.permutation(len(weight))
    edges = np.cumsum(weight[order])
    points = (np.arange(count) + random.random()) * (edges[-1] / count)
    return order[np.searchsorted(edges, points).clip(max=len(weight) - 1)]


def _weight_keyword(estimator: Any) -> str | None:
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        inner = _weight_keyword(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _predict_mean(estimator: Any, X: Any) -> Array:
    if is_regressor(estimator):
        return np.asarray(estimator.predict(X), dtype=float).reshape(-1)
    return np.asarray(estimator.predict_proba(X)[:, list(estimator.classes_).index(1)], dtype=float)


def picks_columns(estimator: Any) -> bool:
    return any(hasattr(part, "transformers") for part in estimator.get_params().values())


def _input_for(estimator: Any, design: Design) -> Any:
    """The user's own columns for an estimator that picks columns itself; else plain numbers."""
    if design.frame is not None and picks_columns(estimator):
        return design.frame.to_native()
    if design.sparse is None:
        return design.dense
    if design.layout.is_wide and design.dense.shape[1] == 0:
        return sparse.csr_matrix(design.sparse)
    # Many estimators take dense input only, so the rarest levels of large categories are dropped.
    shares = design.layout.centre[design.dense.shape[1] :]
    commonest = np.sort(np.argsort(-np.abs(shares), kind="stable")[: 2 * MOST_EXACT_SPARSE])
    return np.hstack([design.dense, design.sparse[:, commonest].toarray()])
