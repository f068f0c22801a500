"""The shapes that a term can take in one feature, each as a value for every bin."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from halfseen.arrays import Array

_KNOTS = np.arange(1, 8) / 8
# Coarse cuts get most of the prior, so that a weak step is not lost among near copies of itself.
_CUTS = ((8, 0.55), (32, 0.3), (128, 0.15))
_PRIOR = {"line": 0.4, "rank": 0.05, "bend": 0.12, "ramp": 0.1, "bump": 0.08, "step": 0.25}
# A shape that is tall in a few rows would let them swing the fit.
_TALLEST = 1.5
_GAP_PRIOR = 0.2
_MOST_LEVELS_TO_NEGATE = 16

Shape = tuple[Array, float, bool]
"""Its values, its prior weight, and whether it is a flag."""


@dataclass(frozen=True)
class Shapes:
    """All features' shapes, end to end. Shape 0 is the constant 1.

    Attributes
    ----------
    table : (shapes, bins) array
        A flag is 0 or 1, and other shapes have a standard deviation of a half, or less if
        they have long tails.
    feature, prior : (shapes,) arrays
        The priors of a feature's shapes add up to 1.
    opposite : (shapes,) array
        For a flag its negation, and otherwise 0. Negations come last in a feature.
    starts : (features + 1,) array
        Where each feature's shapes begin. The first is its plainest.
    """

    table: Array
    feature: Array
    prior: Array
    opposite: Array
    starts: Array

    def alone(self, shape: Array) -> tuple[Array, Array]:
        """With no second factor a flag and its negation are one term: that, and its prior."""
        opposite = self.opposite[shape]
        first = np.where(opposite > 0, np.minimum(shape, opposite), shape)
        return first, self.prior[shape] + self.prior[opposite]


def learn_shapes(counts: Array, means: Array, is_category: Array) -> Shapes:
    """The shapes for features whose bins hold ``counts`` rows with these ``means``."""
    tables, priors, opposites, starts = [np.ones(counts.shape[1])], [0.0], [0], [1]
    for count, mean, has_levels in zip(counts, means, is_category, strict=True):
        share = count / count.sum()
        found = _levels(share) if has_levels else _curves(share, mean)
        is_negated = not has_levels or len(found) <= _MOST_LEVELS_TO_NEGATE
        flags = [i for i, shape in enumerate(found) if shape[2] and is_negated]
        prior, opposite = np.array([shape[1] for shape in found]), np.zeros(len(found), int)
        prior /= prior.sum() or 1
        prior[flags] /= 2
        opposite[flags] = starts[-1] + len(found) + np.arange(len(flags))
        tables += [shape[0] for shape in found] + [1 - found[i][0] for i in flags]
        priors += [*prior, *prior[flags]]
        opposites += [*opposite, *(starts[-1] + i for i in flags)]
        starts.append(len(tables))
    feature = np.append(0, np.repeat(np.arange(len(counts)), np.diff(starts)))
    table = np.array(tables, np.float32)
    return Shapes(table, feature, np.array(priors), np.array(opposites), np.array(starts))


def _levels(share: Array) -> list[Shape]:
    present = np.flatnonzero(share)
    present = present[np.argsort(-share[present], kind="stable")]
    bins = np.arange(len(share))
    distinct = present if len(present) > 2 else present[1:]
    return [(1.0 * (bins == level), share[level] ** 0.5, True) for level in distinct]


def _curves(share: Array, mean: Array) -> list[Shape]:
    """Bin 0 holds the gaps, which take a shape's mean unless it is a flag."""
    bins, known = np.arange(len(share)), np.append(0, share[1:])
    present = np.flatnonzero(known)
    gap = [(1.0 * (bins == 0), _GAP_PRIOR, True)] if 0 < share[0] < 1 else []
    if len(present) <= 2:
        return [(1.0 * (bins >= last), 1.0, True) for last in present[1:]] + gap
    known /= known.sum()
    below = known.cumsum()

    def scaled(values: Array, is_centred: bool = True) -> Array:
        centre = known @ values
        values = np.where(known > 0, values, centre)
        spread = np.sqrt(known @ (values - centre) ** 2)
        return (values - is_centred * centre) / max(
            2 * spread, np.abs(values - centre).max() / _TALLEST
        )

    z = scaled(mean / np.abs(mean).max())
    z /= np.sqrt(known @ z**2)
    found = [(scaled(z), _PRIOR["line"], False), (scaled(below - known / 2), _PRIOR["rank"], False)]
    inner = present[1:-1]
    knots = z[np.unique(inner[np.abs(below[inner] - _KNOTS[:, None]).argmin(axis=1)])]
    families = {
        "bend": [np.maximum(side * (z - knot), 0) for knot in knots for side in (1, -1)],
        "ramp": [np.tanh(1.5 * (z - knot)) for knot in knots],
        "bump": [np.minimum(z * z, 16), *(np.exp(-0.7 * (z - knot) ** 2) for knot in knots)],
    }
    for name, family in families.items():
        varied = [values for values in family if np.ptp(values[present]) > 1e-6]
        found += [(scaled(v, name == "ramp"), _PRIOR[name] / len(varied), False) for v in varied]
    cuts, weight = present[:-1], np.zeros(len(share))
    for parts, prior in _CUTS:
        # The slight tilt settles ties the same way whatever the rounding.
        wanted = np.arange(1, parts)[:, None] / parts + 1e-9
        nearest = np.unique(cuts[np.abs(below[cuts] - wanted).argmin(axis=1)])
        weight[nearest] += _PRIOR["step"] * prior / len(nearest)
    return found + [(1.0 * (bins > cut), weight[cut], True) for cut in np.flatnonzero(weight)] + gap
