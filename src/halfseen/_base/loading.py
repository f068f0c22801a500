"""From a model file to a model: the kinds that it may name, and what all of them must meet."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from halfseen import pu, underreported, uplift
from halfseen._base.archive import read_archive
from halfseen._base.arrays import State
from halfseen._base.estimator import Estimator
from halfseen._base.migrations import migrated
from halfseen._parallel.partitions import use_threads
from halfseen.errors import InputError, ModelFileError

KINDS: dict[str, type[Estimator]] = {
    kind.__name__: kind
    for kind in (
        uplift.TwoModel,
        uplift.ClassTransform,
        uplift.CoTraining,
        uplift.UpliftTree,
        uplift.UpliftForest,
        uplift.UpliftBoost,
        uplift.SLearner,
        uplift.XLearner,
        uplift.RLearner,
        uplift.DRLearner,
        uplift.AutoUplift,
        pu.AutoPU,
        pu.ElkanNoto,
        pu.NonNegativePU,
        pu.BaggingPU,
        underreported.UnderreportedUplift,
        pu.BoostedSAR,
        pu.PropensityWeighted,
        pu.SAREM,
        pu.LinearSAR,
        pu.StratifiedSCAR,
    )
}

# No fit comes near this, and sums of numbers beyond it could overflow into a NaN prediction.
_LARGEST_LEARNED = 1e150
_IN_USERS_UNITS = {"edges", "fill", "shift", "divisor", "penalty", "summaries", "low", "high"}


def load_model(path: str | os.PathLike[str]) -> Estimator:
    def build(state: State, version: int) -> Estimator:
        if state["kind"] not in KINDS:
            raise ModelFileError(
                f"{os.fspath(path)} holds a model of the unknown kind {state['kind']!r:.60}.",
                "If a newer halfseen wrote it, upgrade; otherwise the file is damaged.",
            )
        state = migrated(state, version)
        _require_moderate([state["encoder"], state["fitted"]])
        model = KINDS[state["kind"]]._from_state(state)
        if not 0 <= getattr(model, "prior_", 0) <= 1:
            raise ValueError("its prior is no probability")
        with use_threads(model.n_jobs):  # the one setting that predictions read
            return model

    return read_archive(path, build)


def fitted_model(given: Any) -> Estimator:
    """From a fitted model, or the path of its file."""
    if isinstance(given, str | os.PathLike):
        return load_model(given)
    if not isinstance(given, Estimator):
        raise InputError(
            f"{type(given).__name__} is not a halfseen model.", "Give one, or its file."
        )
    check_is_fitted(given)
    return given


def _require_moderate(part: Any) -> None:
    if isinstance(part, dict):
        _require_moderate([value for key, value in part.items() if key not in _IN_USERS_UNITS])
    elif isinstance(part, list):
        for value in part:
            _require_moderate(value)
    elif isinstance(part, np.ndarray) and float(np.abs(part).max(initial=0)) > _LARGEST_LEARNED:
        raise ValueError("an array holds values that no fit gives")
