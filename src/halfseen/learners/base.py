"""What estimators ask of a base learner and of the model that it returns."""

from __future__ import annotations

from typing import Any, Protocol

from halfseen._base.arrays import Array
from halfseen._data.design import Design
from halfseen._engines.objectives import Objective


class Model(Protocol):
    def predict(self, design: Design) -> Array:
        """The mean of the target."""

    def margins(self, design: Design) -> Array:
        """That mean on the scale of the objective's link; for a foreign model, its logit."""


class Learner(Protocol):
    def fit(
        self,
        design: Design,
        objective: Objective,
        groups: Array | None = None,
        previous: Any = None,
    ) -> Model:
        """Fit the objective's target with its weights; rows of weight zero take no part.

        ``previous`` is this learner's model of a similar objective on the same design. A
        learner may start from it, and keeps any settings that it chose for it.
        """


def is_learner(value: Any) -> bool:
    """Whether the user gave a learner, ours or another library's, rather than values."""
    return hasattr(value, "get_params")
