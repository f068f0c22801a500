"""Inputs that have a part for each arm."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from halfseen._data.tables.labels import label_key


def by_arm(given: Any, arms: list[Any]) -> list[Any] | None:
    """The parts of a mapping, a data frame or an (n, arms) array; None for any other form.

    An arm that is left out has None, and so has every arm if a key is not an arm.
    """
    frame = nw.from_native(given, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and frame.shape[1] > 1:
        given = {name: frame.get_column(name) for name in frame.columns}
    if isinstance(given, Mapping):
        by_key = {label_key(arm): part for arm, part in given.items()}
        parts = [by_key.pop(label_key(arm), None) for arm in arms]
        return [None] * len(arms) if by_key else parts
    if np.ndim(given) == 2 and np.shape(given)[1] == len(arms):
        return list(np.transpose(given))
    return None
