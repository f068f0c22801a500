"""The table that another library's learner gets: plain numbers, or its own kind of categories."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from halfseen._base.arrays import Array
from halfseen._data.design import FLAG, LEVEL, NUMBER, Design
from halfseen._data.encoder import MOST_EXACT_SPARSE

# Tree libraries work in single precision, and refuse a number that overflows it.
_LARGEST = 1e30
_BOOSTERS = {
    "LGBMModel": "lightgbm",
    "XGBModel": "xgboost",
    "CatBoost": "catboost",
    "BaseHistGradientBoosting": "sklearn",
}
# These hand the table and the arguments of ``fit`` on to their estimator unchanged.
_PASSING_ON = {"BaseSearchCV", "CalibratedClassifierCV"}


def class_names(estimator: Any) -> set[str]:
    """Of its class and that one's bases: optional libraries are known without importing them."""
    return {kind.__name__ for kind in type(estimator).__mro__}


def picks_columns(estimator: Any) -> bool:
    return any(hasattr(part, "transformers") for part in estimator.get_params().values())


def input_for(estimator: Any, design: Design, is_training: bool = False) -> Any:
    """The user's own columns for an estimator that picks columns itself; else an array."""
    if design.frame is not None and picks_columns(estimator):
        return design.frame.to_native()
    if _is_wide_and_sparse(design):
        return sparse.csr_matrix(design.sparse)
    library, booster = _booster_in(estimator)
    if library is None:
        return _one_hot(design, _numbers(design), (FLAG, LEVEL))
    numbers = _with_gaps(design)
    if is_training and (is_empty := np.isnan(numbers).all(axis=0)).any():
        numbers[:, is_empty] = 0  # scikit-learn cannot bin an empty column
    if not (positions := _categories(library, booster, design)):
        return _one_hot(design, numbers, (LEVEL,))
    most = booster.max_bins if library == "sklearn" else None
    codes = np.column_stack([_codes(design.of_features([p]), most) for p in positions])
    if is_training:
        codes[:, np.isnan(codes).all(axis=0)] = 0
    table = np.hstack([numbers, codes])
    if library == "catboost":  # it takes categories as integers only, and a gap as one more level
        table = table.astype(object)
        table[:, numbers.shape[1] :] = np.nan_to_num(codes, nan=-1).astype(int)
    return table[:, np.argsort(_sources(design))]


def declare_categories(estimator: Any, design: Design) -> dict[str, Any]:
    """Tell an unfitted estimator which columns are categories; returns arguments for its fit."""
    library, booster = _booster_in(estimator)
    if library is None or not (positions := _categories(library, booster, design)):
        return {}
    is_category = np.isin(np.sort(_sources(design)), positions)
    settings = booster.get_params()
    for name in ("categorical_feature", "categorical_features"):  # numbers that are codes
        if (own := np.asarray(settings.get(name))).dtype.kind in "bi":
            is_category[own] = True
    places = np.flatnonzero(is_category).tolist()
    if library == "xgboost":
        booster.set_params(feature_types=["c" if each else "q" for each in is_category])
    elif library == "sklearn":
        booster.set_params(categorical_features=places)
    else:
        return {"categorical_feature" if library == "lightgbm" else "cat_features": places}
    return {}


def _booster_in(estimator: Any) -> tuple[str | None, Any]:
    """The library and the booster, where one that handles gaps itself gets the table."""
    while class_names(estimator) & _PASSING_ON:
        estimator = estimator.estimator
    library = next((_BOOSTERS[name] for name in class_names(estimator) & set(_BOOSTERS)), None)
    settings = {} if library is None else estimator.get_params()
    takes_nan = (
        settings.get("booster") != "gblinear"
        and np.isnan(settings.get("missing", np.nan))
        and settings.get("use_missing", True)
        and settings.get("nan_mode") != "Forbidden"
    )
    return library if takes_nan else None, estimator


def _categories(library: str, booster: Any, design: Design) -> list[int]:
    """The input columns that go to this booster as categories."""
    is_off = (library == "xgboost" and not booster.enable_categorical) or (
        library == "sklearn" and booster.categorical_features is None
    )
    return [] if is_off else np.unique(design.layout.source[design.layout.role == LEVEL]).tolist()


def _sources(design: Design) -> Array:
    """The input positions of the numbers and then of the categories."""
    source, role = design.layout.source, design.layout.role
    return np.append(source[role == NUMBER], np.unique(source[role == LEVEL]))


def _is_wide_and_sparse(design: Design) -> bool:
    return design.layout.is_wide and design.dense.shape[1] == 0 and design.sparse is not None


def _numbers(design: Design) -> Array:
    numbers = design.numbers()
    return numbers.clip(-_LARGEST, _LARGEST) if design.layout.outlying else numbers


def _with_gaps(design: Design) -> Array:
    numbers, layout = _numbers(design), design.layout
    if (flags := np.flatnonzero(layout.role == FLAG)).size:
        numbers = numbers.copy()
        rows, flag = design.of_columns(flags).sparse.nonzero()
        numbers[rows, layout.feature[flags][flag]] = np.nan
    return numbers


def _one_hot(design: Design, numbers: Array, roles: tuple[int, ...]) -> Array:
    # Many estimators take dense input only, so the rarest levels of large categories are dropped.
    columns = np.flatnonzero(np.isin(design.layout.role, roles))
    if len(columns) == 0:
        return numbers
    order = np.argsort(-design.layout.centre[columns], kind="stable")
    commonest = design.of_columns(np.sort(columns[order[: 2 * MOST_EXACT_SPARSE]]))
    return np.hstack([numbers, commonest.sparse.toarray()])


def _codes(category: Design, most: int | None) -> Array:
    """Each row's level from 0, or NaN. Past ``most`` levels, the rarest share the last code."""
    shares = category.layout.centre[1:]
    codes = np.arange(len(shares), dtype=float)
    if most is not None and len(shares) > most:
        codes[np.argsort(-shares, kind="stable")] = codes.clip(max=most - 1)
    return np.append(np.nan, codes)[category.sparse.tocsr().indices]
