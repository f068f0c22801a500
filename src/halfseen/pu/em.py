"""SAR-EM: expectation maximisation over the hidden classes, with any pair of learners."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_count, require_flag, require_share
from halfseen._base.docstrings import documented
from halfseen._base.parameters import PU
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design
from halfseen._engines.linear.fitting import warn_unconverged
from halfseen._engines.linear.solver import ridge_part
from halfseen._engines.objectives import Logistic, hidden_probability, label_log_likelihoods
from halfseen.learners import Learner, LinearLearner, LinearModel, make_learner
from halfseen.pu.base import ModelPair
from halfseen.pu.likelihood import bounded_prior, fit_labels
from halfseen.pu.weighted import fit_weighted_risk
from halfseen.typing import Columns, EstimatorLike, Label, Seed

# The rounds over which the paper judges convergence.
_WINDOW = 10
# The refit divides by estimated propensities, and one near zero would swamp the other rows.
_LEAST_REFIT_PROPENSITY = 0.01


@documented(PU)
class SAREM(ModelPair):
    """SAR-EM: learns the class and the labelling propensity together, by expectation-maximisation.

    Each round works out every row's chance of being positive, fits the class to those soft labels,
    and fits the propensity to the labels with them as weights. With halfseen's own learners,
    :class:`LinearSAR` reaches the same optimum much sooner.

    Parameters
    ----------
    estimator, propensity_estimator
        The learners of the class and of the propensity; linear models by default. With any other,
        the prior's interval is the range that needs no model: from the share of labelled rows to 1.
    refit : bool
        Whether to refit the class by the propensity-weighted risk at the end, as the authors do.
    max_iter
        The most rounds.
    tol : float
        It stops once, over ten rounds, the gain in mean log-likelihood and the mean absolute slope
        of the unlabelled rows' propensities are both below this.

    Attributes
    ----------
    n_iter_ : int
        The rounds made.
    converged_ : bool
        Whether it stopped by ``tol``.
    log_likelihood_ : array
        The mean log-likelihood of the labels at the start and after each round, less the penalty
        of halfseen's own learners. With those it never falls.

    References
    ----------
    Bekker, Robberechts and Davis (2019). Beyond the selected completely at random assumption for
    learning from positive and unlabeled data.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> model = pu.SAREM(propensity_features=[2, 3]).fit(data.X, data.s)
    >>> print(f"{model.prior_:.2f}, truly {data.y.mean():.2f}")
    0.41, truly 0.38
    """

    def __init__(
        self,
        propensity_features: Columns | None = None,
        *,
        estimator: EstimatorLike | None = None,
        propensity_estimator: EstimatorLike | None = None,
        refit: bool = False,
        max_iter: int = 500,
        tol: float = 1e-4,
        penalty: float | str = "auto",
        pos_label: Label | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.propensity_features = propensity_features
        self.estimator = estimator
        self.propensity_estimator = propensity_estimator
        self.refit = refit
        self.max_iter = max_iter
        self.tol = tol
        self.penalty = penalty
        self._keep_shared(pos_label, baseline, as_of, random_state, n_jobs)

    def _fit(self, design: Design, rows: Labelled) -> None:
        require_count("max_iter", self.max_iter, 1)
        require_flag("refit", self.refit)
        if self.tol != 0:
            require_share("tol", self.tol)
        columns = self._propensity_design(design, self.propensity_features)
        estimators = self.estimator, self.propensity_estimator if columns.width else None
        learners = [make_learner(each, self.penalty, self.random_state) for each in estimators]
        is_linear = all(isinstance(learner, LinearLearner) for learner in learners)
        models: list[Any] = [None, None]
        found = bounded_prior(1.0, 0.0, 1.0, rows)
        if is_linear:
            # Soft labels look more certain than they are, so the penalties and the interval come
            # from the likelihood of the labels. The paper's first fits discard its coefficients.
            direct = fit_labels(design, columns, rows, self.penalty)
            models, found = list(direct.models), direct.prior
        self._class_model, self._propensity_model = self._iterate(
            learners, models, design, columns, rows
        )
        if self.refit:
            chance = self._propensity_model.predict(columns).clip(_LEAST_REFIT_PROPENSITY)
            known = replace(rows, propensity=chance)
            self._class_model = fit_weighted_risk(
                learners[0], design, known.positive, known.weight, known.groups
            )
        prior = float(np.average(self._positive(design), weights=rows.weight))
        reach = {"low": min(found.low, prior), "high": max(found.high, prior)}
        self.prior_estimate_ = replace(found, estimate=prior, **reach)

    def _iterate(
        self,
        learners: list[Learner],
        models: list[Any],
        design: Design,
        columns: Design,
        rows: Labelled,
    ) -> list[Any]:
        s, weight = rows.labelled, rows.weight
        unlabelled = np.flatnonzero(weight * (1 - s))

        def update(which: int, target: Array, row_weight: Array) -> Array:
            features, objective = (design, columns)[which], Logistic(target, row_weight)
            models[which] = learners[which].fit(features, objective, rows.groups, models[which])
            return models[which].predict(features)

        def log_likelihood() -> float:
            linear = [model for model in models if isinstance(model, LinearModel)]
            penalty = sum(ridge_part(model.penalty) @ model.parameters**2 for model in linear) / 2
            return float(weight @ label_log_likelihoods(f * e, s) - penalty) / weight.sum()

        labelled_share = np.average(s, weights=weight)
        f = update(0, s, weight / (2 * np.where(s == 1, labelled_share, 1 - labelled_share)))
        e = update(1, s, weight * (s + (1 - s) * f))
        history, recent = [log_likelihood()], deque([e[unlabelled]], maxlen=_WINDOW)
        self.converged_ = False
        while len(history) <= self.max_iter and not self.converged_:
            hidden = hidden_probability(f, e, s)
            f, e = update(0, hidden, weight), update(1, s, weight * hidden)
            history.append(log_likelihood())
            recent.append(e[unlabelled])
            self.converged_ = (
                len(history) > _WINDOW
                and max(history[-_WINDOW:]) - history[-_WINDOW] < self.tol
                and np.average(_slopes(recent), weights=weight[unlabelled]) < self.tol
            )
        self._set_history(np.array(history), bool(self.converged_))
        if not self.converged_:
            warn_unconverged(
                f"SAR-EM was still moving after {self.max_iter} rounds. It crawls where the "
                "data barely separate the class from the propensity, and never settles with "
                "learners that fit at random. Raise max_iter or tol, or use LinearSAR."
            )
        return models

    def _set_history(self, log_likelihood: Array, converged: bool) -> None:
        self.log_likelihood_, self.converged_ = log_likelihood, converged
        self.n_iter_ = len(log_likelihood) - 1

    def _state(self) -> State:
        history = {"log_likelihood": self.log_likelihood_, "converged": self.converged_}
        return super()._state() | history

    def _restore(self, state: State) -> None:
        super()._restore(state)
        history = state["log_likelihood"]
        self._set_history(history.reshape(len(history)), bool(state["converged"]))


def _slopes(recent: deque[Array]) -> Array:
    """The size of each row's least-squares slope over the rounds."""
    time = np.arange(len(recent)) - (len(recent) - 1) / 2
    return np.abs(sum(t * values for t, values in zip(time, recent, strict=True)) / (time @ time))
