"""Whether new rows have plainly left what a model knows, in a feature that matters to it.

Any segment of the training population must pass, such as one region or the largest customers.
So a shift within the training range is no finding, however large, unless it is a change of unit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.results import ResultTable
from halfseen._data.tables.reading import DATE
from halfseen._data.tables.schema import Features, Schema
from halfseen._data.tables.summaries import (
    FEWEST_ROWS,
    Summaries,
    even_sample,
    sample_rows,
    size_quantiles,
)
from halfseen.display import significant

_SAMPLE_ROWS = 1000  # show any share to within about three points, at little cost to a prediction
# The training range is widened by this share of itself, and this share of values must lie beyond.
_MARGIN, _SHARE_OUTSIDE = 0.1, 0.25
# By chance, a sample's range hardly ever misses more of its population than so many rows' worth.
_ROWS_MISSED = 10
# Zero is the same in any unit, so the other values are judged alone if there are so many.
_FEWEST_VALUES = 30
# Another unit multiplies sizes by at least this, and keeps the spread of their logarithms.
_LEAST_FACTOR, _SPREAD_TOLERANCE = 8.0, 1.4
# Rows with gaps or rare levels may be a segment if training had more than this share of them, or
# a third as many. Unseen levels are then a finding only if next to no value is known.
_USUAL_SHARE, _TIMES_AS_MANY, _NEXT_TO_ALL = 0.1, 3, 0.99
# A value so many training ranges beyond that range is more likely a code than a measurement.
_FAR_RANGES = 10
# Where most levels were rare already, a segment can hold somewhat more of them.
_LEAST_RISE = 0.2
# A feature matters if it moves scores by these shares of their spread and of their size.
_OF_SPREAD, _OF_SIZE = 0.1, 0.02

FAR_VALUES = "far values"
"""The one finding that concerns a few rows, and so is no drift."""
Predict = Callable[[Features], Array]
"""A model's scores, (rows, outputs)."""


@dataclass(frozen=True)
class Finding:
    """``slot`` is the feature's place among the numbers and then the categories."""

    slot: Any
    kind: str
    share: float
    detail: str


@documented()
@dataclass(frozen=True)
class Drift(ResultTable):
    """How new rows differ from the training rows, with a row for each ``feature``.

    ``finding`` is "out of range", "another unit", "later dates", "unseen levels" or "newly empty";
    "far values", for a few rows; or else "none" or "not checked". ``share`` of the rows show it,
    and ``detail`` says it in words. ``score_change`` is how far the scores are from those with
    usual values of the feature, as a root mean square. ``has_drifted`` is true where that is enough
    to matter.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit({"age": trial.X[:, 0]}, trial.y, trial.treatment)
    >>> model.check_drift({"age": 1000 * trial.X[:, 0]})["finding"]
    ['out of range']
    """

    @property
    def message(self) -> str:
        """What has drifted, in words; empty if nothing has."""
        found = [f"{row['feature']!r} {row['detail']}" for row in self if row["has_drifted"]]
        more = f"; and {len(found) - 3:,} more" if len(found) > 3 else ""
        lead = "These rows have left what the model knows"
        return f"{lead}: {'; '.join(found[:3])}{more}." if found else ""


def findings(schema: Schema, features: Features) -> list[Finding] | None:
    """None where there is too little to judge by."""
    summaries, n_rows = schema.summaries, features.numbers.shape[0]
    if summaries is None or n_rows < FEWEST_ROWS or hasattr(features.numbers, "tocsr"):
        return None
    numbers = even_sample(features.numbers, _SAMPLE_ROWS)
    gaps = np.append(np.isnan(numbers).mean(axis=0), [c.gap_share for c in features.categories])
    unseen = np.append(np.zeros(len(schema.numeric)), [c.unseen_share for c in features.categories])
    found = [
        *_far_values(numbers, summaries),
        *_other_units(numbers, summaries),
        *_out_of_range(numbers, summaries, schema),
        *_without_values(gaps, unseen, n_rows, summaries),
    ]
    return list({each.slot: each for each in found}.values())


def drift_table(
    schema: Schema, features: Features, found: list[Finding] | None, predict: Predict | None
) -> Drift:
    """Without ``predict``, every feature is taken to matter."""
    blank = {"finding": "not checked" if found is None else "none", "share": 0.0}
    blank |= {"score_change": 0.0, "has_drifted": False, "detail": ""}
    positions = [*schema.numeric, *schema.categories]
    rows = [{"feature": schema.names[position]} | blank for position in positions]
    changes = _score_changes(schema, features, found, predict) if found and predict else {}
    for each in found or ():
        change, matters = changes.get(each.slot, (np.nan, True))
        rows[each.slot] |= {"finding": each.kind, "share": each.share, "detail": each.detail}
        rows[each.slot] |= {
            "score_change": change,
            "has_drifted": matters and each.kind != FAR_VALUES,
        }
    return Drift([rows[slot] for slot in np.argsort(positions)])


def _out_of_range(numbers: Array, summaries: Summaries, schema: Schema) -> Iterator[Finding]:
    low, high = summaries.ranges
    margin = _MARGIN * (high - low)
    is_above = numbers > high + margin
    outside = (is_above | (numbers < low - margin)).sum(axis=0)
    n_values = np.maximum((np.abs(numbers) > 0).sum(axis=0), outside)
    least = (_SHARE_OUTSIDE + _ROWS_MISSED / summaries.n_rows) * n_values
    for slot in np.flatnonzero(outside >= np.maximum(least, _FEWEST_VALUES)):
        position, share = schema.numeric[slot], outside[slot] / len(numbers)
        is_date = position in schema.dates
        ends = low[slot], high[slot], np.nanmedian(numbers[:, slot])
        first, last, median = map(_as_date if is_date else significant, ends)
        is_later = is_date and 2 * is_above[:, slot].sum() > outside[slot]
        unit = " days before" if not is_date and schema.reading(position).kind == DATE else ""
        yield Finding(
            slot,
            "later dates" if is_later else "out of range",
            share,
            f"is far outside training's range of about {first} to {last}{unit} in {share:.0%} "
            f"of rows, and has a median of {median}",
        )


def _far_values(numbers: Array, summaries: Summaries) -> Iterator[Finding]:
    low, high = summaries.ranges
    is_far = np.abs(numbers - (low + high) / 2) / _FAR_RANGES > high - low
    for slot in np.flatnonzero(is_far.any(axis=0)):
        example = significant(numbers[is_far[:, slot].argmax(), slot])
        share = is_far[:, slot].mean()
        yield Finding(
            slot, FAR_VALUES, share, f"has values far beyond training's, such as {example}"
        )


def _other_units(numbers: Array, summaries: Summaries) -> Iterator[Finding]:
    """A long tail or values near zero can hide a new unit within the training range."""
    least, low, middle, high, most = summaries.sizes
    sizes = np.abs(numbers)
    with np.errstate(over="ignore"):
        rare = ((sizes > np.exp2(most)) | ((sizes < np.exp2(least)) & (sizes > 0))).sum(axis=0)
    for slot in np.flatnonzero(rare >= np.maximum((sizes > 0).sum(axis=0) / 2, _FEWEST_VALUES)):
        is_whole = not (np.modf(numbers[:, slot])[0] > 0).any()
        _, new_low, new_middle, new_high, _ = size_quantiles(numbers[:, [slot]])[:, 0]
        spreads, shift = (new_high - new_low, high[slot] - low[slot]), new_middle - middle[slot]
        if shift < 0 and is_whole:  # a division would have left fractions
            continue
        if abs(shift) >= np.log2(_LEAST_FACTOR) and max(spreads) <= _SPREAD_TOLERANCE * min(
            spreads
        ):
            factor = significant(np.exp2(min(abs(shift), 1000)), 1)
            detail = f"is about {factor} times {'larger' if shift > 0 else 'smaller'} than in"
            share = rare[slot] / len(numbers)
            yield Finding(slot, "another unit", share, f"{detail} training, as in another unit")


def _without_values(
    gaps: Array, unseen: Array, n_rows: int, summaries: Summaries
) -> Iterator[Finding]:
    """Most of the rows that would have had a usable value in training now have none."""
    old_gaps, rare = summaries.gap_share, summaries.rare_share
    is_new, are_new = (
        (old <= _USUAL_SHARE) & (new * n_rows > _TIMES_AS_MANY * old * summaries.n_rows)
        for old, new in ((old_gaps, gaps), (rare, unseen))
    )
    for slot in np.flatnonzero(is_new & (gaps > (1 + old_gaps) / 2)):
        detail = f"is empty in {gaps[slot]:.0%} of rows, against {old_gaps[slot]:.0%} in training"
        yield Finding(slot, "newly empty", gaps[slot], detail)
    among_values = unseen / (1 - gaps).clip(1e-9)
    rare_among_values = rare / (1 - old_gaps).clip(1e-9)
    is_many = (unseen * n_rows >= _FEWEST_VALUES) & (among_values > rare_among_values + _LEAST_RISE)
    is_many &= are_new | (among_values > _NEXT_TO_ALL)
    for slot in np.flatnonzero(is_many & (among_values > (1 + rare_among_values) / 2)):
        detail = f"has a level that the model does not know in {unseen[slot]:.0%} of rows"
        yield Finding(
            slot, "unseen levels", unseen[slot], f"{detail}, against {rare[slot]:.0%} in training"
        )


def _score_changes(
    schema: Schema, features: Features, found: list[Finding], predict: Predict
) -> dict[int, tuple[float, bool]]:
    """For each finding, how far its feature moves the scores, and whether that matters.

    The other findings' features get usual values too, or one at an extreme could mask the rest.
    """
    assert schema.summaries is not None
    rows, typical = sample_rows(len(features.numbers), _SAMPLE_ROWS), schema.summaries.typical
    numbers, codes = features.numbers[rows], [each[rows] for each in features.codes]
    n_levels, count = list(map(len, schema.categories.values())), numbers.shape[1]
    draws = np.random.default_rng(0).random((len(found), len(numbers)))

    def scores(as_given: int | None) -> Array:
        own_numbers, own = numbers.astype(float), list(codes)
        for draw, slot in zip(draws, (each.slot for each in found), strict=True):
            if slot != as_given and slot < count:
                own_numbers[:, slot] = typical[(draw * len(typical)).astype(int), slot]
            elif slot != as_given and n_levels[slot - count]:
                own[slot - count] = (draw * n_levels[slot - count]).astype(np.int32)
        coded = [replace(c, codes=new) for c, new in zip(features.categories, own, strict=True)]
        return predict(Features(own_numbers, coded, True, None))

    usual = scores(None)
    least = np.maximum(_OF_SPREAD * usual.std(axis=0), _OF_SIZE * _root_mean_square(usual))
    changes = {each.slot: _root_mean_square(scores(each.slot) - usual) for each in found}
    return {slot: (float(each.max()), bool((each > least).any())) for slot, each in changes.items()}


def _root_mean_square(values: Array) -> Array:
    return np.hypot.reduce(values, axis=0) / np.sqrt(len(values))


def _as_date(days: float) -> str:
    return str(np.datetime64(int(np.clip(days, -1e8, 1e8)), "D"))
