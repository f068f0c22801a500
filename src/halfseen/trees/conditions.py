"""A split, in the user's own column names and units."""

from __future__ import annotations

import numpy as np

from halfseen.arrays import Array
from halfseen.linear.encoder import Encoder
from halfseen.trees.binning import Binner, feature_of_columns


def conditions_of(encoder: Encoder, binner: Binner, feature: int, mask: Array) -> tuple[str, str]:
    """What sends a row to the left, and what to the right."""
    schema, columns = encoder.schema, np.flatnonzero(feature_of_columns(encoder.layout) == feature)
    position = int(encoder.layout.source[columns[0]])
    name = schema.names[position]
    goes_right = np.unpackbits(mask.astype("<u8").view(np.uint8), bitorder="little").astype(bool)
    if position in schema.categories:
        levels = np.array(["missing", *schema.categories[position]], dtype=object)
        sides = goes_right[binner.bin_of[columns - len(binner.edges)]]
        was_seen = encoder.centre[columns] > 0
        left, right = (
            f"{name} is {' or '.join(levels[was_seen & side])}" for side in (~sides, sides)
        )
        return left, right
    n_left = int(np.count_nonzero(~goes_right[1 : binner.n_bins[feature]]))
    if n_left == 0:
        return f"{name} is missing", f"{name} is known"
    cut = binner.edges[feature, n_left - 1] * encoder.divisor[feature] + encoder.shift[feature]
    shown = (
        str(np.datetime64(int(cut), "D"))
        if position in schema.dates
        else _rounded(cut, encoder, feature)
    )
    words = [f"{name} <= {shown}", f"{name} > {shown}"]
    if len(columns) > 1:  # the column had gaps
        side = int(goes_right[0])
        words[side] = f"({words[side]} or missing)"
    return words[0], words[1]


def _rounded(cut: float, encoder: Encoder, feature: int) -> str:
    """The cut, to about a thousandth of the column's spread."""
    spread = encoder.divisor[feature] / encoder.scale[feature]
    return f"{round(float(cut), 3 - int(np.floor(np.log10(spread)))):.15g}"
