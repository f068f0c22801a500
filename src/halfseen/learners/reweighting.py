"""Settings by which other libraries reweight classes, which distorts the probabilities."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from halfseen.learners.foreign_input import class_names

# Each setting with the value that switches it off, besides None.
_SETTINGS: dict[str, Any] = {
    "class_weight": None,
    "class_weights": None,
    "auto_class_weights": "None",
    "scale_pos_weight": 1,
    "priors": None,
    "class_prior": None,
    "fit_prior": True,
    "sampling_strategy": None,
    **dict.fromkeys(("is_unbalance", "unbalance", "unbalanced_sets"), False),
    **{
        f"{side}_{name}": 1
        for side in ("pos", "neg")
        for name in ("bagging_fraction", "sub_row", "subsample", "bagging")
    },
}
_SEARCHED = ("param_grid", "param_distributions")


def reweighting_setting(estimator: Any) -> tuple[str, str] | None:
    """The class and name of a setting that reweights classes, if no calibrator undoes it."""
    for part in _deciding_parts(estimator):
        for name, value in _settings_of(part):
            if name in _SETTINGS and not _is_off(name, value):
                return type(part).__name__, name
    return None


def _deciding_parts(part: Any) -> Iterator[Any]:
    """The estimator and those within it whose weights reach its probabilities."""
    if isinstance(part, Mapping):
        part = list(part.values())
    if isinstance(part, list | tuple):
        for each in part:
            yield from _deciding_parts(each)
    elif hasattr(part, "get_params") and not isinstance(part, type):
        names = class_names(part)
        if "CalibratedClassifierCV" in names:
            return
        yield part
        if "StackingClassifier" in names:  # its last model is a calibrator of the others
            yield from _deciding_parts(part.final_estimator)
        elif hasattr(part, "steps"):  # a step that only selects features changes no class's share
            *steps, last = (step for _, step in part.steps)
            yield from _deciding_parts([s for s in steps if hasattr(s, "fit_resample")] + [last])
        else:
            yield from _deciding_parts(part.get_params(deep=False))


def _settings_of(part: Any) -> Iterator[tuple[str, Any]]:
    """Its own settings, and those that a search would try."""
    settings = part.get_params(deep=False)
    yield from settings.items()
    for grids in (settings[name] for name in _SEARCHED if name in settings):
        if "CalibratedClassifierCV" in class_names(settings.get("estimator")):
            continue
        for grid in [grids] if isinstance(grids, Mapping) else grids:
            for path, tried in grid.items():
                for value in [tried] if hasattr(tried, "rvs") else tried:
                    yield path.rpartition("__")[2], value


def _is_off(name: str, value: Any) -> bool:
    if name.startswith("class_weight") and isinstance(value, Mapping | list | tuple | np.ndarray):
        weights = [value.get(0, 1), value.get(1, 1)] if isinstance(value, Mapping) else value
        return len(set(weights)) <= 1
    return value is None or (np.isscalar(value) and value == _SETTINGS[name])
