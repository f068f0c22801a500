"""Many classifiers of the labelled rows against small draws of the unlabelled."""

from __future__ import annotations

from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_count
from halfseen._base.docstrings import documented
from halfseen._base.folds import N_FOLDS, generator, random_folds
from halfseen._base.parameters import PU
from halfseen._causal.labelled import Labelled
from halfseen._data.design import Design, plain_design
from halfseen._engines.linear.fitting import fit_linear
from halfseen._engines.linear.problem import Problem
from halfseen._engines.objectives import Labelling, Logistic, logit, sigmoid
from halfseen.errors import InputError
from halfseen.learners import flexible_learner
from halfseen.pu.scar import SCAREstimator
from halfseen.typing import Columns, EstimatorLike, Label, Seed

# A bag as small as a few labels would show nothing of the unlabelled rows.
_FEWEST_DRAWN = 100
LEAST_VOTE = 1e-3  # keeps the logarithms of a unanimous vote finite


@documented(PU)
class BaggingPU(SCAREstimator):
    """PU bagging under SCAR, with its votes turned into probabilities.

    Each bag holds the labelled rows and about as many unlabelled ones, drawn afresh. It leaves out
    one of five folds, and those out-of-bag votes calibrate the result.

    Parameters
    ----------
    estimator
        A classifier. By default it is halfseen's Bayesian average over basis functions.
    n_estimators
        The number of bags, 5 or more.

    References
    ----------
    Mordelet and Vert (2014). A bagging SVM to learn from positive and unlabeled examples.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4, n_propensity_features=0)
    >>> model = pu.BaggingPU(n_estimators=5).fit(data.X, data.s)
    >>> print((model.predict(data.X) == data.y).mean() > 0.75)
    True
    """

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        n_estimators: int = 10,
        *,
        prior: float | str = "auto",
        case_control: bool = False,
        pos_label: Label | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.prior = prior
        self.case_control = case_control
        self._keep_shared(pos_label, baseline, as_of, random_state, n_jobs)

    def _fit(self, design: Design, rows: Labelled) -> None:
        require_count("n_estimators", self.n_estimators, N_FOLDS)
        if len(rows) < N_FOLDS:
            raise InputError(f"Bagging needs {N_FOLDS} rows, and has {len(rows)}.", "Give more.")
        random, self._models = generator(self.random_state), []
        folds = random_folds(rows.labelled, rows.groups, N_FOLDS, random)
        n_labelled = int(rows.labelled.sum())
        share = max(n_labelled, _FEWEST_DRAWN) / (len(rows) - n_labelled)
        votes, counts = np.zeros((2, len(rows)))
        for bag in range(self.n_estimators):
            is_out = folds == bag % N_FOLDS
            drawn = np.flatnonzero(
                ~is_out & ((rows.labelled == 1) | (random.random(len(rows)) < share))
            )
            seen, learner = rows.take(drawn), flexible_learner(self.estimator, random)
            self._models.append(
                learner.fit(design.take(drawn), Logistic(seen.labelled, seen.weight), seen.groups)
            )
            votes[is_out] += self._models[-1].predict(design.take(np.flatnonzero(is_out)))
            counts += is_out
        votes /= counts
        self._settle(design, rows, lambda: _undrawn(votes, min(share, 1)))
        self._calibration = _calibrate(votes, rows, self.label_frequency_)

    def _positive(self, design: Design) -> Array:
        votes = sum(model.predict(design) for model in self._models) / len(self._models)
        return sigmoid(self._calibration[0] + _bends(votes) @ self._calibration[1:])

    def _state(self) -> State:
        return super()._state() | {"calibration": self._calibration}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._calibration = state["calibration"].reshape(3)


def _undrawn(votes: Array, share: float) -> Array:
    """The chance of a label in all rows, from that among the drawn."""
    return share * votes / (share * votes + 1 - votes)


def _bends(votes: Any) -> Array:
    kept = votes.clip(LEAST_VOTE, 1 - LEAST_VOTE)
    return np.column_stack([np.log(kept), -np.log(1 - kept)])


def _calibrate(votes: Array, rows: Labelled, frequency: float) -> Array:
    """Beta calibration by the labels' likelihood, with no slope below zero."""
    columns, objective = (
        plain_design(_bends(votes)),
        Labelling(rows.labelled, rows.weight / rows.weight.mean()),
    )
    for used in ([0, 1], [0], [1], []):
        own = columns.of_columns(np.array(used, int))
        problem = Problem([own, own.of_features([])], objective, pinned=1 + len(used))
        start = np.append(np.zeros(1 + len(used)), logit(frequency))
        found = fit_linear(problem, 0.3, start=start).parameters[:-1]
        if (found[1:] >= 0).all():
            break
    parameters = np.zeros(3)
    parameters[[0, *np.add(used, 1, dtype=int, casting="unsafe")]] = found
    return parameters
