"""The one prediction of a model that an explanation is about."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
from halfseen._base.estimator import Estimator
from halfseen._data.design import Design
from halfseen._data.tables.labels import Labels
from halfseen.errors import InputError, nearest
from halfseen.pu.base import PUEstimator

Predict = Callable[[Design], Array]


def subjects(model: Any, of: Any) -> dict[Any, Predict]:
    """The prediction that ``of`` names; by default the class, or every arm's uplift."""
    if not isinstance(model, Estimator):
        raise InputError(
            f"{type(model).__name__} is not a halfseen estimator.",
            "For a pipeline or search, give its halfseen step, and the table that the step sees.",
        )
    fitted: Any = model
    check_is_fitted(fitted)
    if isinstance(model, PUEstimator):
        both: dict[Any, Predict] = {
            "class": model._class_probability,
            "propensity": model._propensity,
        }
        require_choice("prediction", of := "class" if of is None else of, both)
        return {of: both[of]}
    arms = fitted.arms_.tolist()
    places = range(len(arms)) if of is None else [Labels(np.empty(0), arms).find(of)]
    if None in places:
        raise InputError(f"{of!r} is not a treated arm.", nearest(of, arms))
    return {arms[p]: partial(fitted._arm_output, place=p) for p in places}
