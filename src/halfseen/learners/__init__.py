"""Base learners behind one interface: halfseen's own, or any scikit-learn estimator."""

from __future__ import annotations

from typing import Any

from halfseen._base.arrays import State
from halfseen._data.design import Layout
from halfseen._engines.objectives import Link
from halfseen._engines.prototypes.model import PrototypeModel
from halfseen._engines.terms.model import TermSum
from halfseen._engines.terms.pool import TermPrior
from halfseen._engines.trees.ensemble import Ensemble
from halfseen.learners.base import Learner
from halfseen.learners.base import Model as Model
from halfseen.learners.boosted import BoostedLearner, BoostedModel, Boosting
from halfseen.learners.foreign import ForeignLearner
from halfseen.learners.linear import LinearLearner, LinearModel
from halfseen.learners.terms import OUTCOME_PRIOR, TermsLearner, TermsModel

__all__ = ["Boosting"]


def make_learner(
    estimator: Any, penalty: Any, random_state: Any, balances: bool = False
) -> Learner:
    """Our linear engine with this penalty where ``estimator`` is None, or else the estimator.

    ``balances`` says that the weights will be there to balance two arms.
    """
    if estimator is None:
        return LinearLearner(penalty)
    if isinstance(estimator, Boosting):
        return BoostedLearner(estimator, random_state, estimator.linear_start)
    return ForeignLearner(estimator, random_state, balances)


def flexible_learner(
    estimator: Any, random_state: Any, prior: TermPrior = OUTCOME_PRIOR
) -> Learner:
    """Our terms engine with this prior where ``estimator`` is None, or else the estimator."""
    if estimator is None:
        return TermsLearner(random_state, prior)
    return make_learner(estimator, None, random_state)


def models_from_state(states: list[State], layout: Layout, count: int) -> list[Any]:
    """Read ``count`` models for designs with this layout."""
    if len(states) != count:
        raise ValueError(f"it holds {len(states)} models where {count} belong")
    models: list[Any] = []
    for state in states:
        link = Link(state["kind"])
        if "centres" in state:
            models.append(PrototypeModel.from_state(state, layout))
        elif "terms" in state:
            start = _linear_from_state(state, layout, link) if "parameters" in state else None
            models.append(TermsModel(TermSum.from_state(state["terms"], layout), link, start))
        else:
            models.append(_linear_from_state(state, layout, link))
        if "trees" in state:
            models[-1] = BoostedModel(models[-1], Ensemble.from_state(state["trees"], layout))
    return models


def _linear_from_state(state: State, layout: Layout, link: Link) -> LinearModel:
    if not state["parameters"].shape == state["penalty"].shape == (1 + len(layout.centre),):
        raise ValueError("a model's coefficients do not fit the columns")
    return LinearModel(state["parameters"], state["penalty"], link)
