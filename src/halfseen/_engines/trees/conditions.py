"""A split as a person would say it, in the user's own column names and units."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.folds import spread_rows
from halfseen._data.design import FLAG, Design
from halfseen._data.encoder import Encoder
from halfseen._data.tables.dates import date_text
from halfseen._engines.trees.binning import Binner
from halfseen._parallel.blocks import rowwise

_DAY = 86_400
# With fewer cuts, each lies between two neighbouring values, and has nowhere to move.
_FEWEST_CUTS = 8
_ROWS_SAMPLED = 5000


@dataclass(frozen=True)
class _Levels:
    name: str
    inside: tuple[str, ...]
    every: tuple[str, ...]

    def within(self, other: _Levels) -> _Levels:
        return replace(self, inside=tuple(each for each in self.inside if each in other.inside))

    def __str__(self) -> str:
        others = [each for each in self.every if each not in self.inside]
        if len(self.inside) > 2 * len(others) > 0:
            return f"{self.name} is not {_either(others)}"
        return f"{self.name} is {_either(self.inside)}"


@dataclass(frozen=True)
class _Range:
    """From ``low`` to just under ``high``. ``ends`` are the column's least and greatest values."""

    name: str
    low: float
    high: float
    has_missing: bool
    ends: tuple[float, float]
    is_whole: bool
    is_date: bool
    is_pair: bool

    def within(self, other: _Range) -> _Range:
        low, high = max(self.low, other.low), min(self.high, other.high)
        return replace(self, low=low, high=high, has_missing=self.has_missing and other.has_missing)

    def __str__(self) -> str:
        if self.low >= self.high:
            return f"{self.name} is missing"
        text = f"{self.name} is {self._known()}"
        return f"({text} or missing)" if self.has_missing else text

    def _known(self) -> str:
        has_low, has_high = math.isfinite(self.low), math.isfinite(self.high)
        if not (has_low or has_high):
            return "known"
        if self.is_date:
            ends = {"on or after": self.low, "before": self.high}
            return " but ".join(
                f"{word} {date_text(x)}" for word, x in ends.items() if math.isfinite(x)
            )
        if self.is_pair:
            return _number(self.ends[has_low])
        if self.is_whole and max(self.low, self.ends[0]) == self.high - 1:
            return _number(self.high - 1)
        if not has_high:
            return f"{_number(self.low)} or more"
        if not has_low:
            return f"under {_number(self.high)}"
        last = _number(self.high - 1) if self.is_whole else f"under {_number(self.high)}"
        return f"{_number(self.low)} to {last}"


class Condition(str):
    """Words that remember what they mean, so that :func:`joined` can merge them."""

    meaning: _Levels | _Range

    @classmethod
    def of(cls, meaning: _Levels | _Range) -> Condition:
        words = cls(meaning)
        words.meaning = meaning
        return words


def conditions_of(
    encoder: Encoder, design: Design, binner: Binner, feature: int, mask: Array
) -> tuple[str, str]:
    """What sends a row to the left, and what to the right. Both are exact on these rows."""
    schema, columns = encoder.schema, np.flatnonzero(encoder.layout.feature == feature)
    position = int(encoder.layout.source[columns[0]])
    name = schema.names[position]
    goes_right = np.unpackbits(mask.astype("<u8").view(np.uint8), bitorder="little").astype(bool)
    if position in schema.categories:
        was_seen = encoder.centre[columns] > 0
        levels = np.array(schema.level_names(position), dtype=object)[was_seen]
        sides = goes_right[binner.bin_of[columns - len(binner.edges)]][was_seen]
        left, right = (
            Condition.of(_Levels(name, tuple(levels[side]), tuple(levels)))
            for side in (~sides, sides)
        )
        return left, right
    stored = design.of_columns(columns[:1]).numbers()[:, 0]
    shift, divisor = encoder.shift[feature], encoder.divisor[feature]
    blur = _blur(stored.astype(float), stored.dtype, shift, divisor) * divisor
    has_gaps, stored = FLAG in encoder.layout.role[columns], stored.astype(float)
    values = stored * divisor + shift
    # A gap is stored as the mean, which need not be like anyone's value.
    may_be_gap = (np.abs(values - encoder.fill[feature]) <= blur) & has_gaps
    is_round = np.abs(values - np.rint(values)) <= blur
    is_whole, ends = bool((is_round | may_be_gap).all()), (float(values.min()), float(values.max()))
    is_known = is_round | (not is_whole)
    is_pair = bool((~is_known | (values == ends[0]) | (values == ends[1])).all())
    ends = (round(ends[0]), round(ends[1])) if is_whole else ends
    cut = -math.inf
    if n_left := int(np.count_nonzero(~goes_right[1 : binner.n_bins[feature]])):
        is_left = stored <= binner.edges[feature, n_left - 1]
        near = values + blur
        below = float(np.where(is_left & is_known, near, -np.inf).max())
        above = float(np.where(~is_left & is_known, near, np.inf).min())
        edge = float(binner.edges[feature, n_left - 1] * divisor + shift)
        below, above = (x if math.isfinite(x) else edge for x in (below, above))
        cut = _roundest(below, above, edge, position in schema.dates)
    kind = ends, is_whole, position in schema.dates, is_pair
    gap_side = int(goes_right[0]) if has_gaps else None
    return (
        Condition.of(_Range(name, -math.inf, cut, gap_side == 0, *kind)),
        Condition.of(_Range(name, cut, math.inf, gap_side == 1, *kind)),
    )


def joined(path: Sequence[str]) -> str:
    """The conditions as one rule, in which each column is named once."""
    parts: dict[str, str] = {}
    for condition in path:
        if not isinstance(condition, Condition):  # from an older model file: keep the last bound
            parts[re.sub(r"( <= | > )[-+.:\deT]+$", r"\1", condition)] = condition
            continue
        meaning, earlier = condition.meaning, parts.get(condition.meaning.name)
        if isinstance(earlier, Condition):
            meaning = meaning.within(earlier.meaning)  # type: ignore[arg-type]
        parts[meaning.name] = Condition.of(meaning)
    return " and ".join(map(str, parts.values()))


def with_round_cuts(
    encoder: Encoder, design: Design, binner: Binner, bins: Array
) -> tuple[Binner, Array]:
    """Bins that end at round numbers, so that a rule is short and still says what a tree does.

    No edge moves more than half way to the next. Columns with few values stay as they are.
    """
    edges, n_numbers = binner.edges.copy(), len(binner.edges)
    rows = spread_rows(len(design), min(len(design), _ROWS_SAMPLED))
    for feature, numbers in enumerate(design.without_frame().take(rows).numbers().T):
        old = binner.edges[feature, : binner.n_bins[feature] - 2]
        if len(old) < _FEWEST_CUTS:
            continue
        shift, divisor = encoder.shift[feature], encoder.divisor[feature]
        is_date, steps = encoder.schema.numeric[feature] in encoder.schema.dates, np.diff(old)
        rooms = divisor * np.minimum(np.append(steps[0], steps), np.append(steps, steps[-1])) / 2.01
        pairs = zip((old * divisor + shift).tolist(), rooms.tolist(), strict=True)
        new = np.array([_roundest(cut - room, cut + room, cut, is_date) for cut, room in pairs])
        new = (new - shift) / divisor
        new -= _blur(new, numbers.dtype, shift, divisor) + 1e-300  # one on the cut goes right
        before, after = (np.searchsorted(np.sort(numbers), each, "right") for each in (old, new))
        # A common value, such as zero, must not be carried across an edge.
        new = np.where(np.abs(after - before) * len(old) <= len(numbers), new, old)
        edges[feature, : len(old)] = new if (np.diff(new) > 0).all() else old
    binner = replace(binner, edges=edges)
    return binner, _with_numbers(bins, binner.transform(design), n_numbers)


@rowwise
def _with_numbers(bins: Array, fresh: Array, n_numbers: int) -> Array:
    """A large category's bins are held out in training, and must stay so."""
    return np.hstack([fresh[:, :n_numbers], bins[:, n_numbers:]])


def _blur(stored: Array, kind: np.dtype[Any], shift: float, divisor: float) -> Array:
    """How far rounding may have moved these numbers when they were stored."""
    return (2e-7 if kind == np.float32 else 1e-14) * np.abs(stored) + 1e-15 * abs(shift) / divisor


def _roundest(low: float, high: float, near: float, is_date: bool) -> float:
    """The number with the fewest digits above ``low`` and up to ``high``."""
    if is_date:
        steps = [1, 1 / 24, 1 / 1440, 1 / _DAY]
    else:
        top = math.ceil(math.log10(np.clip(max(abs(low), abs(high)), 1e-280, 1e308)))
        steps = [each * 10.0**power for power in range(top, top - 17, -1) for each in (1, 0.5)]
    for step in steps:
        below = math.floor(near / step)
        options = [float(f"{k * step:.15g}") for k in (below, below + 1)]
        if found := [each for each in options if low < each <= high]:
            return min(found, key=lambda each: abs(each - near))
    return near


def _number(value: float) -> str:
    """Years and codes read badly with a comma, so only larger numbers get one."""
    text = np.format_float_positional(value + 0.0, 14, fractional=False, trim="-")
    whole, point, rest = text.partition(".")
    return f"{int(whole):,}{point}{rest}" if abs(value) >= 10_000 else text


def _either(levels: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(levels[:-1]), *levels[-1:]]))
