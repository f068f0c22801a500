"""A split, in the user's own column names and units."""

from __future__ import annotations

import re

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.design import FLAG, Design
from halfseen._data.encoder import Encoder
from halfseen._engines.trees.binning import Binner


def conditions_of(
    encoder: Encoder, design: Design, binner: Binner, feature: int, mask: Array
) -> tuple[str, str]:
    """What sends a row to the left, and what to the right."""
    schema, columns = encoder.schema, np.flatnonzero(encoder.layout.feature == feature)
    position = int(encoder.layout.source[columns[0]])
    name = schema.names[position]
    goes_right = np.unpackbits(mask.astype("<u8").view(np.uint8), bitorder="little").astype(bool)
    if position in schema.categories:
        levels = np.array(schema.level_names(position), dtype=object)
        sides = goes_right[binner.bin_of[columns - len(binner.edges)]]
        was_seen = encoder.centre[columns] > 0
        left, right = (
            f"{name} is {' or '.join(levels[was_seen & side])}" for side in (~sides, sides)
        )
        return left, right
    n_left = int(np.count_nonzero(~goes_right[1 : binner.n_bins[feature]]))
    if n_left == 0:
        return f"{name} is missing", f"{name} is known"
    own = design.of_columns(columns[:1])
    values, edge = own.numbers()[:, 0].astype(float), binner.edges[feature, n_left - 1]
    cut = edge * encoder.divisor[feature] + encoder.shift[feature]
    # Rounding may move the cut by a fraction of the way to the nearest value, and no further.
    slack = np.abs(values - edge)[values != edge].min() * encoder.divisor[feature] / 2
    shown = f"{round(float(cut), -int(np.floor(np.log10(slack)))):.15g}"
    if position in schema.dates:
        is_by_day = slack >= 0.2
        shown = str(
            np.datetime64(int(cut // 1), "D")
            if is_by_day
            else np.datetime64(round(cut * 86_400), "s")
        )
    words = [f"{name} <= {shown}", f"{name} > {shown}"]
    if FLAG in encoder.layout.role[columns]:
        side = int(goes_right[0])
        words[side] = f"({words[side]} or missing)"
    return words[0], words[1]


def joined(path: tuple[str, ...]) -> str:
    """The conditions as one rule, without a bound that a later one tightens."""
    bounds = {re.sub(r"( <= | > )[-+.:\deT]+$", r"\1", condition): condition for condition in path}
    return " and ".join(bounds.values())
