"""Base learners behind one interface: our linear engine, or any scikit-learn estimator."""

from __future__ import annotations

from typing import Any

from halfseen.learners.base import Learner, Model
from halfseen.learners.foreign import ForeignLearner
from halfseen.learners.linear import LinearLearner, LinearModel, models_from_state

__all__ = ["Learner", "LinearLearner", "LinearModel", "Model", "make_learner", "models_from_state"]


def make_learner(
    estimator: Any, penalty: Any, random_state: Any, balances: bool = False
) -> Learner:
    """Our linear engine with this penalty where ``estimator`` is None, or else the estimator.

    ``balances`` says that the weights will be there to balance two arms.
    """
    return (
        LinearLearner(penalty)
        if estimator is None
        else ForeignLearner(estimator, random_state, balances)
    )
