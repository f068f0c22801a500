"""A design in which each bulk's line runs straight on through its outliers.

That is a special case of the spline, and where it holds the bulk helps to place the outliers.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.design import RAMP, Design, Layout
from halfseen._data.knots import Knots
from halfseen._parallel.blocks import rowwise


@dataclass(frozen=True)
class Straightened:
    """The ``design`` without ramps, and the ``spline`` layout from which it was made."""

    design: Design
    spline: Layout

    @classmethod
    def of(cls, design: Design) -> Straightened:
        plain = design.of_columns(np.flatnonzero(design.layout.role != RAMP))
        dense, layout = _with_lines(design), plain.layout
        centre, scale, spread = layout.centre.copy(), layout.scale.copy(), layout.spread.copy()
        for column in layout.outlying:
            size = float(dense[:, column].std())
            centre[column], spread[column] = dense[:, column].mean(), size > 0
            scale[column] = 1 / size if size else 0
        layout = replace(layout, centre=centre, scale=scale, spread=spread)
        return cls(replace(plain, dense=dense, layout=layout), design.layout)

    def correlation(self, values: Array) -> float:
        """The closest that any of the lines comes to these values, from 0 to 1."""
        standard = (values - values.mean()) / (float(values.std()) or 1.0)
        products = self.design.products(standard / len(values))[1:]
        return float(np.abs(products[list(self.spline.outlying)]).max())

    def as_spline(self, parameters: Array) -> Array:
        """The spline's parameters that give the same margins."""
        layout = self.spline
        intercept, own = self.design.layout.unstandardise(parameters)
        coefficients = np.zeros(len(layout.role))
        coefficients[layout.role != RAMP] = own
        for column, (_, knots) in layout.outlying.items():
            line = own[column] * _line_in_spline(layout, column, knots)
            coefficients[column] = 0
            coefficients += line
            intercept -= line[column] * layout.centre[column]
        standard = np.divide(
            coefficients, layout.scale, out=0 * coefficients, where=layout.scale > 0
        )
        return np.append(intercept + coefficients @ layout.centre, standard)


@rowwise
def _with_lines(design: Design) -> Array:
    dense, layout = design.dense.copy(order="K"), design.layout
    for column, (_, knots) in layout.outlying.items():
        line = _line_in_spline(layout, column, knots)
        dense[:, column] = design.stored_margins(-line[column] * layout.centre[column], line)
    return dense


def _line_in_spline(layout: Layout, column: int, knots: Knots) -> Array:
    """The coefficients that make a number's spline straight, in a unit where 1e300 is small."""
    mean, slopes = layout.centre[column], np.zeros(len(layout.role))
    rises = np.concatenate([np.diff(side[1:], prepend=mean) for side in knots.sides])
    slopes[column] = 1
    slopes[(layout.role == RAMP) & (layout.source == layout.source[column])] = rises
    return slopes / np.abs(knots.edges - mean).max()
