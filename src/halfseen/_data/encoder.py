"""From a user's table to a design matrix, the same way at fit and at predict."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from halfseen._base.arrays import Array, State
from halfseen._data.design import FLAG, LEVEL, NUMBER, RAMP, Design, Layout
from halfseen._data.knots import Knots, stored
from halfseen._data.limits import Limits
from halfseen._data.moments import dense_moments, sparse_moments
from halfseen._data.outliers import find_outliers
from halfseen._data.tables.schema import Features, Schema, learn_schema
from halfseen._data.tables.vectors import require_length
from halfseen._parallel.blocks import Blocked, rowwise, summed
from halfseen._parallel.partitions import add_up, run_all, split_rows
from halfseen.errors import InputError, row_name

# Exact curvature costs rows x columns^2, so it is kept to so many columns of each kind.
MOST_EXACT_DENSE = 1000
MOST_EXACT_SPARSE = 256
# A category with more levels than this gets a penalty of its own, as a random effect would.
_LEVELS_FOR_OWN_PENALTY = 16
# Ramps get one too, or a large step would take the penalty off all the other columns.
_RAMP_FAMILY = -2
# Up to this size a double-precision copy costs nothing worth saving.
_SMALL_TABLE_CELLS = 1_000_000
_PER_NUMBER = ("fill", "shift", "divisor")
_PER_COLUMN = ("centre", "scale", "spread")


@dataclass(frozen=True)
class Encoder:
    """Builds the design: the numbers, flags for gaps, ramps for outliers, then one column a level.

    Attributes
    ----------
    fill : (numeric columns,) array
        The training mean, outliers apart, which stands in for a missing number.
    shift, divisor : (numeric columns,) arrays
        Numbers are stored as ``(value - shift) / divisor``. That changes awkward columns only.
    flagged : array
        The numeric columns that had missing values.
    centre, scale, spread : (width,) arrays
        See :class:`Layout`.
    is_sparse : bool
        Whether the numbers came as a sparse matrix.
    knots : dict
        The knots of each numeric column that had outliers, in rising order of column.
    limits : Limits or None
        Only from a format-1 file: beyond these a number counts as missing.
    """

    schema: Schema
    fill: Array
    shift: Array
    divisor: Array
    flagged: Array
    centre: Array
    scale: Array
    spread: Array
    is_sparse: bool
    knots: dict[int, Knots] = field(default_factory=dict)
    limits: Limits | None = None

    def design(self, X: Any) -> Design:
        """The design of new rows."""
        return self.design_of(self.schema.read(X))

    def design_of(self, features: Features) -> Design:
        """The same for rows that the schema has read."""
        if self.limits is not None:
            features = self.limits.applied(features)
        return self._build(features, _columns_with_gaps(features.numbers))

    @property
    def width(self) -> int:
        return len(self.centre)

    @cached_property
    def layout(self) -> Layout:
        numeric = np.array(self.schema.numeric, dtype=int)
        ramped = [slot for slot, knots in self.knots.items() for _ in range(knots.n_ramps)]
        source = [numeric, numeric[self.flagged], numeric[ramped]]
        counts = [len(part) for part in source]
        family = [np.repeat([0, 0, _RAMP_FAMILY], counts)]
        is_wide = sum(counts[:2]) > (MOST_EXACT_SPARSE if self.is_sparse else MOST_EXACT_DENSE)
        n_exact, level_count = 0 if is_wide else sum(counts), 0
        for _, position, width in _category_order(self.schema):
            source.append(np.full(width, position))
            family.append(np.full(width, 1 + position if width > _LEVELS_FOR_OWN_PENALTY else 0))
            level_count += width
            n_exact += width if level_count <= MOST_EXACT_SPARSE and not is_wide else 0
        sources, families = np.concatenate(source), np.concatenate(family)
        role = np.repeat([NUMBER, FLAG, RAMP, LEVEL], [*counts, level_count])
        knots = {
            int(numeric[slot]): each.stored(self.shift[slot], self.divisor[slot])
            for slot, each in self.knots.items()
        }
        return Layout(
            self.centre, self.scale, self.spread, sources, role, families, n_exact, is_wide, knots
        )

    def column_names(self) -> list[str]:
        names, numeric = self.schema.names, self.schema.numeric
        columns = [names[position] for position in numeric]
        columns += [f"{columns[slot]} is missing" for slot in self.flagged]
        columns += [name for knots in self.knots.values() for name in knots.ramp_names()]
        for _, position, _ in _category_order(self.schema):
            unnamed, *levels = self.schema.level_names(position)
            columns += [
                f"{names[position]} is {unnamed}",
                *(f"{names[position]} = {v}" for v in levels),
            ]
        return columns

    def state(self) -> State:
        parts = {name: getattr(self, name) for name in (*_PER_NUMBER, *_PER_COLUMN, "flagged")}
        state = {"schema": self.schema.state(), "is_sparse": self.is_sparse, **parts}
        if self.knots:
            state["knots"] = [{"column": j} | each.state() for j, each in self.knots.items()]
        return state if self.limits is None else {"limits": self.limits.state(), "within": state}

    @classmethod
    def from_state(cls, state: State) -> Encoder:
        if "limits" in state:
            plain = cls.from_state(state["within"])
            return replace(plain, limits=Limits.from_state(state["limits"], len(plain.fill)))
        schema = Schema.from_state(state["schema"])
        count, flagged = len(schema.numeric), state["flagged"].astype(int, casting="safe")
        saved = state.get("knots", [])
        slots = [range(count).index(each["column"]) for each in saved]
        knots = {
            slot: Knots.from_state(each, schema.names[schema.numeric[slot]])
            for slot, each in zip(slots, saved, strict=True)
        }
        width = count + len(flagged) + sum(size for _, _, size in _category_order(schema))
        width += sum(each.n_ramps for each in knots.values())
        lengths = dict.fromkeys(_PER_NUMBER, count) | dict.fromkeys(_PER_COLUMN, width)
        if (
            any(state[name].shape != (length,) for name, length in lengths.items())
            or not np.array_equal(flagged, np.intersect1d(flagged, np.arange(count)))
            or not (state["divisor"] > 0).all()
            or slots != sorted(knots)
        ):
            raise ValueError("the encoder's arrays do not fit its schema")
        with np.errstate(all="ignore"):
            centre = (state["fill"].astype(float) - state["shift"]) / state["divisor"]
        if not np.allclose(centre, state["centre"][:count]):
            raise ValueError("the encoder's means disagree")
        parts = {name: state[name] for name in lengths}
        return cls(
            schema, flagged=flagged, is_sparse=bool(state["is_sparse"]), knots=knots, **parts
        )

    def _build(self, features: Features, gaps: Array, is_training: bool = False) -> Design:
        numbers = features.numbers
        _refuse_infinite(numbers, gaps, self.schema)
        is_small = numbers.shape[0] * numbers.shape[1] <= _SMALL_TABLE_CELLS
        is_ours = features.is_copy and not isinstance(numbers, Blocked)
        dense, rest, real = self._columns(
            numbers, features.codes, gaps, is_ours, is_small, is_training
        )
        return Design(dense, rest, self.layout, features.frame, real)

    @rowwise
    def _columns(
        self,
        numbers: Any,
        codes: list[Array],
        gaps: Array,
        is_ours: bool,
        is_small: bool,
        is_training: bool,
    ) -> tuple[Array, Any, Any]:
        blocks, real = [self._flags(numbers)] if len(self.flagged) else [], None
        if self.knots:
            if sparse.issparse(numbers):
                numbers = numbers.toarray()
            elif numbers.dtype == np.float32 and is_small:
                numbers = numbers.astype(float)
            elif not is_ours:
                numbers = numbers.copy(order="K")
            (ramps, real), is_ours = self._split_off_outliers(numbers, is_training), True
            blocks += [ramps] if ramps.shape[1] else []
        if codes:
            blocks.append(_one_hot(codes, self.schema))
        if sparse.issparse(numbers) and not self.shift.any():
            blocks.insert(0, self._stored_sparse(numbers, gaps))
            dense = np.empty((numbers.shape[0], 0))
        elif sparse.issparse(numbers):  # the model was fitted on dense, off-centre columns
            dense = self._stored_dense(numbers.toarray(), gaps, True)
        elif numbers.dtype == np.float32 and is_small:
            dense = self._stored_dense(numbers.astype(float), gaps, True)
        else:
            dense = self._stored_dense(numbers, gaps, is_ours)
        rest = sparse.hstack(blocks, format="csr") if len(blocks) > 1 else next(iter(blocks), None)
        return dense, rest, real

    def _split_off_outliers(self, numbers: Array, is_training: bool) -> tuple[Any, Array]:
        """Leave the bulk's lines in ``numbers``, and return the ramps and the real values."""
        ramps, real = [], np.empty((len(numbers), len(self.knots)))
        for place, (slot, knots) in enumerate(self.knots.items()):
            values, mean = numbers[:, slot].astype(float), self.fill[slot]
            filled = np.where(np.isnan(values), mean, values)
            real[:, place] = stored(filled, self.shift[slot], self.divisor[slot])
            ramps.append(knots.ramps(values))
            numbers[:, slot] = knots.line(values, mean, is_training)
        return sparse.hstack(ramps, format="csr"), real

    def _stored_dense(self, numbers: Array, gaps: Array, is_copy: bool) -> Array:
        changed = np.union1d(gaps, np.flatnonzero((self.shift != 0) | (self.divisor != 1)))
        if (len(changed) and not is_copy) or numbers.itemsize not in numbers.strides:
            numbers = numbers.copy(order="K")
        if len(changed):
            fill, shift, divisor = self.fill[changed], self.shift[changed], self.divisor[changed]
            for rows in split_rows(len(numbers), len(changed)):
                block = numbers[rows, changed]
                numbers[rows, changed] = (np.where(np.isnan(block), fill, block) - shift) / divisor
        return numbers

    def _stored_sparse(self, numbers: Any, gaps: Array) -> Any:
        if len(gaps) == 0 and (self.divisor == 1).all():
            return numbers
        values = np.where(np.isnan(numbers.data), self.fill[numbers.indices], numbers.data)
        values /= self.divisor[numbers.indices]
        return sparse.csr_array((values, numbers.indices, numbers.indptr), shape=numbers.shape)

    def _flags(self, numbers: Any) -> Any:
        if sparse.issparse(numbers):
            flags = numbers[:, self.flagged]
            flags.data = np.isnan(flags.data).astype(float)
            flags.eliminate_zeros()
            return flags
        blocks = [
            _marks(np.isnan(numbers[rows, self.flagged]))
            for rows in split_rows(len(numbers), len(self.flagged))
        ]
        return sparse.vstack(blocks, format="csr")


def learn_encoder(
    X: Any, weight: Array, baseline: Any = None, **reading: Any
) -> tuple[Encoder, Design]:
    """The encoder of the training rows, and their design; see :func:`learn_schema`."""
    schema, features = learn_schema(X, baseline, **reading)
    numbers = features.numbers
    require_length(numbers.shape[0], len(weight), "X")
    is_sparse = sparse.issparse(numbers)
    knots: dict[int, Knots] = {}
    if is_sparse:
        _refuse_infinite(numbers, _columns_with_gaps(numbers), schema)
        whole = moments = sparse_moments(numbers, weight, numbers.shape[1] > MOST_EXACT_SPARSE)
    else:
        whole = dense_moments(numbers, weight)
        knots, moments = find_outliers(
            numbers, weight, whole, lambda slot: schema.names[schema.numeric[slot]]
        )
    mean, spread, gap_share = moments.mean, moments.spread, whole.missing_share
    shift = np.where(moments.is_awkward & (not is_sparse), mean, 0)
    divisor = np.where(moments.is_awkward & (spread > 0), spread, 1)
    flagged = np.flatnonzero((gap_share > 0) & (gap_share < 1))
    # The means of each further column and of its square, which are the same for a flag.
    powers = [np.tile(gap_share[flagged], (2, 1))]
    if knots:
        powers.append(_ramp_sums(numbers, weight, knots) / weight.sum())
    lightest = weight.min()
    is_even = bool(schema.categories) and lightest == weight.max()
    for slot, _, width in _category_order(schema):
        own = features.categories[slot]
        sizes = own.counts if is_even else np.bincount(own.codes + 1, weight, width)
        powers.append(np.tile(sizes / sizes.sum(), (2, 1)))
    share, squared = np.hstack(powers)
    centre = np.concatenate([(mean - shift) / divisor, share])
    number_scale = np.divide(divisor, moments.unit, out=np.zeros(len(mean)), where=spread > 0)
    scale = np.concatenate([number_scale, (share > 0) & (share < 1 - 1e-12)])
    number_spread = spread / divisor * np.sqrt((1 - moments.missing_share).clip(0))
    spreads = scale * np.concatenate([number_spread, np.sqrt((squared - share**2).clip(0))])
    encoder = Encoder(
        schema, mean, shift, divisor, flagged, centre, scale, spreads, is_sparse, knots
    )
    gaps = np.flatnonzero(gap_share > 0) if lightest > 0 else _columns_with_gaps(numbers)
    return encoder, encoder._build(features, gaps, is_training=True)


@summed
def _ramp_sums(numbers: Array, weight: Array, knots: dict[int, Knots]) -> Array:
    """The weighted sums of each ramp and of its square, (2, ramps)."""
    ramps = [each.ramps(numbers[:, slot].astype(float)) for slot, each in knots.items()]
    return np.hstack([[weight @ each, weight @ each.power(2)] for each in ramps])


def _category_order(schema: Schema) -> list[tuple[int, int, int]]:
    """Each category's slot in the codes, input position and width, narrowest first."""
    entries = [
        (slot, position, 1 + len(levels))  # the first column is for missing or unseen
        for slot, (position, levels) in enumerate(schema.categories.items())
    ]
    return sorted(entries, key=lambda entry: (entry[2], schema.names[entry[1]]))


def _one_hot(codes: list[Array], schema: Schema) -> Any:
    n_rows, order = len(codes[0]), _category_order(schema)
    index_type = np.int32 if n_rows * len(codes) < 2**31 else np.int64
    columns, ones = np.empty((n_rows, len(codes)), index_type), np.empty((n_rows, len(codes)))
    offsets = np.cumsum([0, *(width for _, _, width in order)], dtype=index_type)

    def fill(rows: slice) -> None:
        by_category: Array = np.array([codes[slot][rows] for slot, _, _ in order], index_type)
        by_category += offsets[:-1, None] + 1
        columns[rows], ones[rows] = by_category.T, 1

    run_all(fill, split_rows(n_rows, 8 * len(codes)))  # each part is turned within the cache
    starts = np.arange(0, columns.size + 1, len(codes), dtype=index_type)
    return sparse.csr_array((ones.ravel(), columns.ravel(), starts), (n_rows, offsets[-1]))


def _marks(mask: Array) -> Any:
    """A mask as a CSR matrix, several times faster than SciPy's way through coordinates."""
    columns = np.tile(np.arange(mask.shape[1], dtype=np.int32), len(mask)).compress(mask.ravel())
    starts = np.append(0, mask.sum(axis=1).cumsum()).astype(np.int32)
    return sparse.csr_array((np.ones(len(columns), bool), columns, starts), mask.shape)


def _columns_with_gaps(numbers: Any) -> Array:
    """The columns that may hold NaN or infinity."""
    if sparse.issparse(numbers):
        return np.unique(numbers.indices[~np.isfinite(numbers.data)])

    with np.errstate(all="ignore"):
        return np.flatnonzero(~np.isfinite(_column_sums(numbers)))


@summed
def _column_sums(numbers: Array) -> Array:
    def sums(rows: slice) -> tuple[Array]:
        with np.errstate(all="ignore"):
            return (np.ones(rows.stop - rows.start, numbers.dtype) @ numbers[rows],)

    with np.errstate(all="ignore"):
        return add_up(sums, split_rows(*numbers.shape))[0].astype(float)


def _refuse_infinite(numbers: Any, gaps: Array, schema: Schema) -> None:
    for column in gaps:
        values = numbers[:, [column]].toarray() if sparse.issparse(numbers) else numbers[:, column]
        if np.isinf(values).any():
            raise InputError(
                f"Column {schema.names[schema.numeric[column]]!r} is infinite in "
                f"{row_name(int(np.isinf(values).argmax()))}.",
                "Replace such values by a number, or mark them as missing.",
            )
