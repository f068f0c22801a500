"""Any scikit-learn classifier or regressor as a base learner."""

from __future__ import annotations

import math
import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.utils.validation import has_fit_parameter

from halfseen._base.arrays import Array
from halfseen._base.folds import generator, spread_rows
from halfseen._data.design import Design
from halfseen._engines.objectives import Link, Objective
from halfseen.errors import InputError, listed, warn
from halfseen.learners.base import Model
from halfseen.learners.foreign_input import declare_categories, input_for
from halfseen.learners.reweighting import reweighting_setting
from halfseen.learners.terms import EFFECT_PRIOR, OUTCOME_PRIOR, TermsLearner

_PROBE_ROWS = 150
_MOST_BAGS = 10
# So many training rows show a fit's mean probability to within about a hundredth.
_CHECKED_ROWS = 2000
# A shift in the logit beyond this, odds of 1.2 to 1, is more than rounding or light shrinkage.
_MATERIAL_SHIFT = 0.2
# A balanced learner gives the same answer, to within this, whatever the share of positives.
_SAME_ANSWER = 0.05
_POSITIVE_LOSSES = re.compile("poisson|tweedie|gamma|cross_entropy", re.IGNORECASE)


@dataclass(frozen=True)
class ForeignModel:
    """The mean of fitted estimators. A number stands in for one whose target never varied."""

    members: list[Any]
    is_probability: bool
    offset: float = 0.0
    """Added to the logit, to undo a reweighting of the classes."""

    def predict(self, design: Design) -> Array:
        fitted = [member for member in self.members if not isinstance(member, float)]
        total = np.full(
            len(design), sum(m for m in self.members if isinstance(m, float)), dtype=float
        )
        X = input_for(fitted[0], design) if fitted else None
        mean = (total + sum(_predict_mean(member, X) for member in fitted)) / len(self.members)
        if self.offset:
            return expit(_logit(mean) + self.offset)
        return mean.clip(0, 1) if self.is_probability else mean

    def margins(self, design: Design) -> Array:
        return _logit(self.predict(design))


class ForeignLearner:
    """Gives an estimator soft targets and weights in a form that it handles correctly.

    Whether it honours weights, and negative ones, is tried out rather than assumed: some
    estimators accept weights and ignore them, or drop negative ones without a word. So is whether
    it reweights classes, and whether its loss takes a negative target.

    ``balances`` says that weights are there to balance two arms, in a fit of their difference.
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
        if found := reweighting_setting(estimator):
            raise InputError(
                f"{found[0]} has {found[1]} set, which reweights the classes and so distorts "
                "the probabilities.",
                f"Leave {'the sampling' if found[1] == 'sampling_strategy' else found[1]} out, "
                "or wrap the learner in CalibratedClassifierCV, which undoes the weights.",
            )
        settings = estimator.get_params()
        self._random = generator(random_state)
        seed = int(self._random.integers(2**31))
        unseeded = [
            k for k, value in settings.items() if k.endswith("random_state") and value is None
        ]
        self._estimator = clone(estimator).set_params(**dict.fromkeys(unseeded, seed))
        self._honours: dict[bool, bool] = {}
        self._has_coefficients = self._has_warned = False
        self._reweights: bool | None = None
        self._takes_negative: bool | None = None

    def fit(
        self,
        design: Design,
        objective: Objective,
        groups: Array | None = None,
        previous: Any = None,
    ) -> Model:
        is_probability = objective.link is Link.LOGIT
        rows = np.flatnonzero(objective.weight)
        target, weight = objective.target[rows], objective.weight[rows]
        if target.min() == target.max():
            return ForeignModel([float(target[0])], is_probability)
        if not is_probability and target.min() < 0 and not self.takes_negative_targets(design):
            if not self._balances:
                warn(
                    f"The loss of {self._name} cannot fit a target with negative values, so "
                    "halfseen's own learner fits it. To keep yours, give it squared error."
                )
            own = TermsLearner(self._random, EFFECT_PRIOR if self._balances else OUTCOME_PRIOR)
            return own.fit(design, objective, groups)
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
        if design.layout.outlying and not self._has_warned and _is_bare_line(members[0]):
            self._has_warned = True
            names = [knots.name for _, knots in design.layout.outlying.values()]
            warn(
                f"Some values of {listed(names)} lie far beyond the others, and can flatten the "
                f"line that {self._name} fits. If they are codes such as 9999, replace them by "
                "NaN. Otherwise transform the column, or use halfseen's own learner."
            )
        model = ForeignModel(members, is_probability)
        if is_regressor(self._estimator) or weight.min() < 0:
            return model
        if self._reweights is None and _misses_its_mean(model, design, objective):
            self._reweights = self._probe_reweighting(design)
        return _levelled(model, design, objective) if self._reweights else model

    def takes_negative_targets(self, design: Design) -> bool:
        """False for a Poisson, Tweedie or gamma loss, which fits positive targets only."""
        if self._takes_negative is None:
            # Names come first, since LightGBM prints "Fatal" when it is tried.
            is_named = any(
                key.endswith(("objective", "loss")) and _POSITIVE_LOSSES.search(value)
                for key, value in self._estimator.get_params().items()
                if isinstance(value, str)
            )
            self._takes_negative = not is_regressor(self._estimator) or (
                not is_named
                and (
                    self._probe(design, [-2.0, -4.0])[0] < 0
                    # A learner that misses positive targets too says nothing about its loss.
                    or not 0.6 < self._probe(design, [0.5, 1.0])[0] < 0.9
                )
            )
        return self._takes_negative

    def _probe_reweighting(self, design: Design) -> bool:
        """Catch what no setting's name gives away, on rows whose features say nothing."""
        shares = np.array([1, 2, 3]) / 4
        answers = np.array([self._probe(design, 1 * (np.arange(4) < 4 * s))[0] for s in shares])
        # Class weights shift every logit alike, and balancing forgets the share altogether. A
        # learner that is merely timid or noisy does neither.
        shifts = _logit(answers) - logit(shares)
        is_shifted = np.abs(shifts).min() > max(_MATERIAL_SHIFT, np.ptp(shifts))
        if reweights := bool(is_shifted or np.ptp(answers) < _SAME_ANSWER):
            warn(
                f"{self._name} seems to reweight the classes: on rows of which 25% were positive "
                f"it answered {answers[0]:.0%}. Its probabilities are shifted back to the observed "
                "share. Wrapping it in CalibratedClassifierCV undoes weights more exactly."
            )
        return reweights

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
        X, keyword = input_for(estimator, design, is_training=True), _weight_keyword(estimator)
        arguments = declare_categories(estimator, design)
        if weight is not None and keyword is not None:
            arguments[keyword] = weight
        # With routing on, as a search needs it, a pipeline refuses weights given by step.
        with config_context(enable_metadata_routing=False):
            estimator.fit(X, target, **arguments)
        return estimator

    def _probe(self, design: Design, targets: Any, weights: Any = None) -> tuple[float, Any]:
        """Fit rows that each come with all the targets; returns the mean answer and the fit."""
        some = np.linspace(0, len(design) - 1, _PROBE_ROWS).astype(int)
        probe = design.take(np.repeat(some, len(targets)))
        weight = None if weights is None else np.tile(weights, _PROBE_ROWS)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                fitted = self._fit(probe, np.tile(targets, _PROBE_ROWS), weight)
                return float(_predict_mean(fitted, input_for(fitted, probe)).mean()), fitted
        except Exception:  # each library refuses in its own way
            return np.nan, None

    def _honours_weights(self, design: Design, signed: bool) -> bool:
        """Show it the same rows as positives and negatives, and see where its answer lands."""
        if signed not in self._honours:
            targets, weights = ([1, 0, 0], [2.0, 2.0, -1.0]) if signed else ([1, 0], [3.0, 1.0])
            answer, fitted = self._probe(design, targets, weights)
            self._has_coefficients |= _has_coefficients(fitted)
            # Weights that are ignored or dropped give one half or less.
            self._honours[signed] = bool(abs(answer - (2 / 3 if signed else 3 / 4)) < 0.1)
        return self._honours[signed]


def _has_coefficients(fitted: Any) -> bool:
    return hasattr(fitted[-1] if hasattr(fitted, "steps") else fitted, "coef_")


def _is_bare_line(fitted: Any) -> bool:
    """Whether a linear model got the numbers at most rescaled; other steps may tame outliers."""
    steps = [step for _, step in getattr(fitted, "steps", [])[:-1]]
    return _has_coefficients(fitted) and all(hasattr(step, "scale_") for step in steps)


def _logit(probability: Any) -> Array:
    return logit(np.clip(probability, 1e-12, 1 - 1e-12))


def _misses_its_mean(model: ForeignModel, design: Design, objective: Objective) -> bool:
    rows = np.flatnonzero(objective.weight)
    rows = rows[spread_rows(len(rows), _CHECKED_ROWS)]
    found = np.average(model.predict(design.take(rows)), weights=objective.weight[rows])
    return bool(abs(_logit(found) - _logit(objective.mean_target())) > _MATERIAL_SHIFT)


def _levelled(model: ForeignModel, design: Design, objective: Objective) -> ForeignModel:
    """The model with the offset at which its mean on the training rows is the target's."""
    margins, mean = model.margins(design), objective.mean_target()

    def excess(offset: float) -> float:
        return float(np.average(expit(margins + offset), weights=objective.weight) - mean)

    return replace(model, offset=brentq(excess, -100, 100))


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
