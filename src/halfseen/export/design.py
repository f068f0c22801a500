"""The design matrix as steps: its linear functions and its bins, from the raw columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from halfseen._base.arrays import Array
from halfseen._data.design import LEVEL, Layout
from halfseen._data.encoder import Encoder
from halfseen._engines.trees.binning import Binner
from halfseen.export.inputs import inputs_of
from halfseen.export.steps import Bin, Read, Step, apply, constant, look_up, stack

_LARGEST = np.finfo(float).max


class Encoded:
    """The steps that all of a model's parts share."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, inputs = encoder, inputs_of(encoder.schema)
        self.read = Read((), len(inputs))
        self.slots = {each.position: slot for slot, each in enumerate(inputs)}
        self._bins: dict[tuple[bytes, ...], Step] = {}

    @cached_property
    def numbers(self) -> Step:
        """In the user's units, with gaps; dates are counted back from ``as_of``."""
        schema, limits = self.encoder.schema, self.encoder.limits
        numbers = self.read[: len(schema.numeric)]
        if schema.as_of is not None:
            dates = [self.slots[p] for p in replace(schema, as_of=None).dates if p != schema.as_of]
            counted = self.read[self.slots[schema.as_of]] - numbers[dates]
            numbers = _with_columns(numbers, dates, counted)
        if limits is not None and len(limits.columns):
            own = numbers[limits.columns]
            is_beyond = apply("greater", limits.low, own) + apply("greater", own, limits.high)
            numbers = _with_columns(numbers, limits.columns, apply("where", is_beyond, np.nan, own))
        return numbers

    @cached_property
    def dense(self) -> Step:
        """The design's columns before the levels, but each bulk's line is flat past its ends."""
        encoder = self.encoder
        filled = apply("fill", self.numbers, encoder.fill)
        bulks, ramps = np.tile([-np.inf, np.inf], (filled.width, 1)), []
        for slot, knots in encoder.knots.items():
            bulks[slot] = knots.bulk
            ramps += [
                (slot, *side[i : i + 2]) for side in knots.sides for i in range(len(side) - 1)
            ]
        parts = [(filled.clip(*bulks.T) - encoder.shift) / encoder.divisor]
        if len(encoder.flagged):
            parts.append(apply("is_gap", self.numbers[encoder.flagged]))
        if ramps:
            slots, starts, ends = map(np.array, zip(*ramps, strict=True))
            held = filled[slots].clip(np.minimum(starts, ends), np.maximum(starts, ends))
            parts.append((held - starts) / (ends - starts))
        return stack(parts)

    def linear(self, intercept: float, coefficients: Array) -> Step:
        """A linear function of the design's stored columns."""
        encoder, layout = self.encoder, self.encoder.layout
        is_level = layout.role == LEVEL
        own, ramp = coefficients[~is_level], len(encoder.fill) + len(encoder.flagged)
        for slot, knots in encoder.knots.items():
            for side in knots.sides:
                if len(side) > 1:  # along the first ramp, the line returns to the bulk's mean
                    own[ramp] += own[slot] * (encoder.fill[slot] - side[0]) / encoder.divisor[slot]
                ramp += len(side) - 1
        parts, weights = ([self.dense], [own]) if own.any() else ([], [])
        if positions := np.unique(layout.source[is_level & (coefficients != 0)]).tolist():
            tables = [coefficients[layout.source == position] for position in positions]
            parts.append(look_up(self.read, [self.slots[p] for p in positions], tables))
            weights.append(np.ones(len(tables)))
        return (
            stack(parts).dot(np.concatenate(weights), intercept) if parts else constant(intercept)
        )

    def number_bins(self, slots: Array, edges: Array) -> Step:
        """The bins of these numbers, whose ``edges`` are in the stored units."""
        if (key := (slots.tobytes(), edges.tobytes())) not in self._bins:
            encoder = self.encoder
            shift, divisor = encoder.shift[slots, None], encoder.divisor[slots, None]
            raw = largest_within(lambda values: (values - shift) / divisor, edges)
            of_fill = 1 + (raw < encoder.fill[slots, None]).sum(axis=1)
            self._bins[key] = Bin(
                (self.numbers[slots],),
                len(slots),
                tuple(own[stored < _LARGEST] for own, stored in zip(raw, edges, strict=True)),
                np.where(np.isin(slots, encoder.flagged), 0, of_fill),
            )
        return self._bins[key]


@dataclass(frozen=True)
class View:
    """What one model sees of the design: these ``columns``, after any constant ``flags``."""

    encoded: Encoded
    columns: Array
    flags: tuple[float, ...] = ()

    @classmethod
    def of(cls, encoder: Encoder) -> View:
        return cls(Encoded(encoder), np.arange(encoder.width))

    @cached_property
    def layout(self) -> Layout:
        own = self.encoded.encoder.layout.select(self.columns)
        return own.with_flags(len(self.flags)) if self.flags else own

    def of_features(self, positions: list[int]) -> View:
        source = self.encoded.encoder.layout.source
        return View(self.encoded, np.flatnonzero(np.isin(source, positions)))

    def with_flags(self, flags: Array) -> View:
        return replace(self, flags=tuple(flags))

    def margins(self, parameters: Array) -> Step:
        return self.stored_margins(*self.layout.unstandardise(parameters))

    def stored_margins(self, intercept: float, coefficients: Array) -> Step:
        count, whole = len(self.flags), np.zeros(self.encoded.encoder.width)
        whole[self.columns] = coefficients[count:]
        return self.encoded.linear(intercept + coefficients[:count] @ np.array(self.flags), whole)

    def bins(self, binner: Binner, used: Array | None = None) -> Step:
        """A column for each of the binner's features, or for those ``used``."""
        layout, encoded = self.layout, self.encoded
        n_flags, n_numbers = len(self.flags), len(binner.edges)
        if not len(layout.source):
            return constant(0)
        used = np.arange(len(binner.n_bins)) if used is None else used
        parts: list[Step] = []
        if len(flags := used[used < n_flags]):
            parts.append(constant([1 + np.sum(binner.edges[f] < self.flags[f]) for f in flags]))
        if len(numbers := used[(used >= n_flags) & (used < n_numbers)]):
            slots = self.columns[numbers - n_flags]
            parts.append(encoded.number_bins(slots, binner.edges[numbers]))
        if len(categories := used[used >= n_numbers]):
            columns = [np.flatnonzero(layout.feature == each) for each in categories]
            places = [encoded.slots[layout.source[each[0]]] for each in columns]
            tables = [binner.bin_of[each - n_numbers] for each in columns]
            are_codes = all(np.array_equal(each, np.arange(len(each))) for each in tables)
            read = encoded.read
            parts.append(read[places] if are_codes else look_up(read, places, tables))
        return stack(parts)


@dataclass(frozen=True)
class OneNumber:
    """The design of a model whose only feature is another model's margin."""

    number: Step

    def margins(self, parameters: Array) -> Step:
        return self.number.dot(parameters[1:], parameters[0])

    def bins(self, binner: Binner, used: Array | None = None) -> Step:
        return Bin((self.number,), 1, (binner.edges[binner.edges < _LARGEST],), np.zeros(1, int))


def largest_within(rising: Callable[[Array], Array], limits: Array) -> Array:
    """For each limit, the largest double at which the function does not exceed it.

    Undoing the function by arithmetic would round, and move a value on a cut to the other side.
    """

    def double(rank: Array) -> Array:
        return np.copysign(np.abs(rank).view(float), rank)

    top = np.array(_LARGEST).view(np.int64)
    low, high = np.full(limits.shape, -top), np.full(limits.shape, top)
    with np.errstate(over="ignore"):
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
            is_within = rising(double(middle)) <= limits
            low, high = np.where(is_within, middle, low), np.where(is_within, high, middle - 1)
            high = np.maximum(low, high)
    return double(low)


def _with_columns(whole: Step, columns: Array | list[int], values: Step) -> Step:
    picked = np.arange(whole.width)
    picked[columns] = whole.width + np.arange(values.width)
    return stack([whole, values])[picked]
