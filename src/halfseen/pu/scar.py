"""What the methods share that take every positive to have the same chance of a label."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_choice, require_flag
from halfseen._base.docstrings import documented
from halfseen._base.folds import N_FOLDS
from halfseen._base.parameters import PU
from halfseen._causal.labelled import Labelled, read_labelling, require_possible_prior
from halfseen._data.design import Design
from halfseen._data.encoder import learn_encoder
from halfseen._parallel.partitions import use_threads
from halfseen.errors import InputError
from halfseen.inference import Estimate, critical_value, from_std_error
from halfseen.learners import flexible_learner, models_from_state
from halfseen.pu.base import PUEstimator
from halfseen.pu.label_frequency import METHODS, held_out_chances, label_frequency
from halfseen.typing import Columns, EstimatorLike, Label, Seed, TableLike, VectorLike


@documented(PU)
@use_threads(-1)
def estimate_prior(
    X: TableLike,
    s: VectorLike,
    method: str = "auto",
    *,
    case_control: bool = False,
    estimator: EstimatorLike | None = None,
    pos_label: Label | None = None,
    sample_weight: VectorLike | None = None,
    groups: VectorLike | None = None,
    baseline: Columns | None = None,
    random_state: Seed = 0,
) -> Estimate:
    """Estimate the class prior, where every positive has the same chance of a label (SCAR).

    Each method assumes that some kind of row is surely positive. All but "likelihood" also need
    many such rows in the data. Otherwise they overestimate, which their intervals do not allow for.

    Parameters
    ----------
    method : {"auto", "likelihood", "best-bin", "tice", "kernel", "elkan-noto"}
        "auto" is "likelihood", or "best-bin" where an ``estimator`` is given.
    case_control : bool
        Whether the labelled rows are a separate sample of positives. The result is then the share
        of positives among the unlabelled rows.
    estimator
        A classifier that scores the rows for "best-bin" and "elkan-noto"; halfseen's own by
        default.

    Returns
    -------
    Estimate
        The share of positives.

    References
    ----------
    Garg et al. (2021) for "best-bin", Bekker and Davis (2018) for "tice", Ramaswamy, Scott and
    Tewari (2016) for "kernel", and Elkan and Noto (2008).

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4, n_propensity_features=0)
    >>> prior = pu.estimate_prior(data.X, data.s)
    >>> print(prior.low < data.y.mean() < prior.high)
    True
    """
    require_choice("method", method, METHODS)
    rows = read_labelling(s, pos_label, sample_weight, groups, X=X)
    design = learn_encoder(X, rows.weight, baseline)[1]
    learner = flexible_learner(estimator, random_state)
    scores = partial(held_out_chances, learner, design, rows, random_state)
    method = _chosen(method, estimator)
    return _settle_prior(method, case_control, design, rows, scores, random_state)[0]


class SCAREstimator(PUEstimator):
    """Base of the estimators with a constant propensity.

    Parameters
    ----------
    prior : float or the name of a method of :func:`estimate_prior`
        The share of positives, or how to estimate it.
    case_control : bool
        Whether the labelled rows are a separate sample of positives. The prior and
        ``predict_proba`` then describe the population from which the unlabelled rows come.

    The other parameters and attributes are those of :class:`~halfseen.pu.base.PUEstimator`.

    Attributes
    ----------
    label_frequency_ : float
        The share of the positive rows that are labelled.
    """

    estimator: Any
    prior: Any
    random_state: Any
    _models: list[Any]

    def _settle(self, design: Design, rows: Labelled, scores: Any) -> None:
        prior = _chosen(self.prior, self.estimator)
        self.prior_estimate_, self.label_frequency_ = _settle_prior(
            prior, self.case_control, design, rows, scores, self.random_state
        )

    def _propensity(self, design: Design) -> Array:
        return np.full(len(design), self.label_frequency_)

    def _state(self) -> State:
        models = [model.state() for model in self._models]
        return super()._state() | {"label_frequency": self.label_frequency_, "models": models}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.label_frequency_, count = float(state["label_frequency"]), len(state["models"])
        if not 0 < self.label_frequency_ <= 1:
            raise ValueError("the label frequency is no probability")
        self._models = models_from_state(state["models"], self._encoder.layout, max(count, 1))


def _chosen(prior: Any, estimator: Any) -> Any:
    """A user's learner may see what our engines cannot, so "auto" then goes by its scores."""
    if isinstance(prior, str) and prior == "auto":
        return "likelihood" if estimator is None else "best-bin"
    return prior


def _settle_prior(
    prior: Any,
    is_case_control: bool,
    design: Design,
    rows: Labelled,
    scores: Any,
    random_state: Any,
) -> tuple[Estimate, float]:
    """The prior, and the label frequency. Two samples together are one with a richer prior."""
    require_flag("case_control", is_case_control)
    labelled = rows.mean(rows.labelled)
    rate = labelled.estimate
    if not isinstance(prior, str):
        given = require_possible_prior(prior, None if is_case_control else rows)
        pooled = rate + (1 - rate) * given if is_case_control else given
        return from_std_error(given, 0.0, labelled.level, labelled.n_effective), min(
            rate / pooled, 1.0
        )
    require_choice("method for the prior", prior, METHODS)
    if (
        fewest := min(np.count_nonzero(rows.weight * s) for s in (rows.labelled, 1 - rows.labelled))
    ) < N_FOLDS:
        raise InputError(
            f"Estimating the prior needs {N_FOLDS} labelled and {N_FOLDS} unlabelled rows, "
            f"and one side has {fewest}.",
            "Give more rows, or the prior as a number.",
        )
    found = label_frequency(prior, design, rows, scores, random_state).clipped(rate, 1)
    pooled = rate / np.array([found.estimate, found.high, found.low])
    if is_case_control:
        value, low, high = (pooled - rate) / (1 - rate)
    elif prior == "likelihood":  # its range already holds the noise in the share of labels
        value, low, high = pooled
    else:
        reach = np.hypot(pooled[1:] - pooled[0], (labelled.high - rate) / found.estimate)
        value, low, high = pooled[0], max(pooled[0] - reach[0], 0), min(pooled[0] + reach[1], 1)
    error = float(high - low) / (2 * critical_value(found.level))
    estimate = from_std_error(value, error, found.level, found.n_effective)
    return replace(estimate, low=float(low), high=float(high)), found.estimate
