"""The design matrix: dense and sparse columns side by side, standardised implicitly."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from halfseen._base.arrays import Array, Rows
from halfseen._data.knots import Knots
from halfseen._parallel.blocks import Blocked, rowwise, summed
from halfseen._parallel.partitions import add_up, run_all, split_rows
from halfseen.errors import InputError

NUMBER, FLAG, RAMP, LEVEL = range(4)


@dataclass(frozen=True)
class Layout:
    """What each design column is. Its standardised value is ``(stored - centre) * scale``.

    Attributes
    ----------
    centre, scale : (width,) arrays
        The scale of a constant column is 0.
    spread : (width,) array
        The standard deviation of the standardised column: 1, or less for flags and levels.
    source : (width,) array
        The position of the input column from which it comes.
    role : (width,) array
        Whether it is a NUMBER, a FLAG for a missing one, a RAMP among its outliers, or a LEVEL;
        they come in that order.
    family : (width,) array
        Columns of one family share a penalty. Each large category is a family above 0.
    n_exact : int
        The first so many columns get exact curvature, the others its diagonal.
    is_wide : bool
        Whether numeric columns are among the others.
    knots : dict
        For each input column with outliers, by position, its knots in the stored units.
    """

    centre: Array
    scale: Array
    spread: Array
    source: Array
    role: Array
    family: Array
    n_exact: int
    is_wide: bool
    knots: dict[int, Knots] = field(default_factory=dict)

    @cached_property
    def feature(self) -> Array:
        """Each column's source, numbered in the order in which they first appear."""
        sources, first = np.unique(self.source, return_index=True)
        return np.argsort(np.argsort(first))[np.searchsorted(sources, self.source)].astype(np.int64)

    def select(self, columns: Array) -> Layout:
        n_exact = int(np.count_nonzero(columns < self.n_exact))
        names = ("centre", "scale", "spread", "source", "role", "family")
        parts = {name: getattr(self, name)[columns] for name in names}
        is_wide = self.is_wide and n_exact < len(columns)
        return Layout(**parts, n_exact=n_exact, is_wide=is_wide, knots=self.knots)

    def of_features(self, positions: list[int]) -> Layout:
        """The layout of the columns that come from these input columns."""
        return self.select(np.flatnonzero(np.isin(self.source, positions)))

    @cached_property
    def outlying(self) -> dict[int, tuple[int, Knots]]:
        """By design column, each number with outliers: its place in ``Design.real``, and knots."""
        places = {position: place for place, position in enumerate(self.knots)}
        columns = np.flatnonzero(np.isin(self.source[self.role == NUMBER], list(places)))
        return {
            column: (places[position], self.knots[position])
            for column, position in zip(columns.tolist(), self.source[columns], strict=True)
        }

    def with_flags(self, count: int) -> Layout:
        """The layout with so many numbers of 0 or 1 put first, as features of their own."""
        added = {"centre": 0.5, "scale": 2.0, "spread": 1.0, "role": NUMBER, "family": -1}
        parts: Any = {
            name: np.append([value] * count, getattr(self, name)) for name, value in added.items()
        }
        source = np.append(np.arange(-count, 0), self.source)
        return replace(self, **parts, source=source, n_exact=count + self.n_exact)

    def unstandardise(self, parameters: Array) -> tuple[float, Array]:
        """The intercept and coefficients that act on the stored columns."""
        coefficients = parameters[1:] * self.scale
        return parameters[0] - coefficients @ self.centre, coefficients

    def standardise_sums(self, sums: Array) -> Array:
        """Turn :meth:`Design.sums` into the sums over the standardised columns."""
        sums[1:] -= sums[0] * self.centre
        sums[1:] *= self.scale
        return sums


@dataclass(frozen=True)
class Design:
    """Rows of a design matrix. ``dense`` is often the user's own array, and is never changed.

    Parameters for it are an intercept followed by a coefficient for each standardised column.
    """

    dense: Array
    sparse: Any
    """CSR columns that follow the dense ones, or None."""
    layout: Layout
    frame: Any = None
    """The same rows of the user's data frame, for learners that want it."""
    real: Any = None
    """The numbers in ``layout.knots`` as they are, or None. The matrix holds their splines."""

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        return len(self.layout.centre)

    @property
    def cells_per_row(self) -> float:
        entries = 0 if self.sparse is None else _count_entries(self.sparse)
        return self.dense.shape[1] + 2 * entries / max(len(self), 1)

    def partitions(self) -> list[slice]:
        # Each partition returns sums as wide as the design, so it must hold more work than that.
        at_least = max(256, int(8 * self.width / max(self.cells_per_row, 1)))
        return split_rows(len(self), self.cells_per_row, at_least)

    def take(self, rows: Rows) -> Design:
        """These rows; a slice shares their memory."""
        is_blocked = isinstance(self.dense, Blocked)
        if (
            isinstance(rows, slice)
            and not is_blocked
            and rows.indices(len(self)) == (0, len(self), 1)
        ):
            return self
        is_plain = isinstance(rows, slice) or is_blocked
        dense = self.dense[rows] if is_plain else _gather_rows(self.dense, rows)  # type: ignore[arg-type]
        sparse = None if self.sparse is None else _sparse_rows(self.sparse, rows)
        frame, real = (None if part is None else part[rows] for part in (self.frame, self.real))
        return Design(dense, sparse, self.layout, frame, real)

    def numbers(self) -> Array:
        """The NUMBER columns in their stored units, with outliers at their real values."""
        count = int(np.count_nonzero(self.layout.role == NUMBER))
        numbers = self.dense if count == self.dense.shape[1] else self.sparse[:, :count].toarray()
        if self.layout.outlying:
            numbers = numbers.astype(float)
        for column, (place, _) in self.layout.outlying.items():
            numbers[:, column] = self.real[:, place]
        return numbers

    def numbers_in(self, rows: Rows) -> Array:
        """The :meth:`numbers` of these rows, without taking the rest of them."""
        are_dense = np.count_nonzero(self.layout.role == NUMBER) == self.dense.shape[1]
        own = replace(self, frame=None, sparse=None if are_dense else self.sparse)
        return own.take(rows).numbers()

    def marks(self) -> Any:
        """The columns after the numbers as CSR, or None. Only flags and levels have entries."""
        role = self.layout.role
        count = int(np.count_nonzero(role == NUMBER))
        marks = self.sparse if count == self.dense.shape[1] else self.sparse[:, count:]
        if self.layout.knots and marks is not None:
            marks = marks.tocsr(copy=True)
            marks.data[role[count + marks.indices] == RAMP] = 0
            marks.eliminate_zeros()
        return marks

    def screened(self, target: Array, weight: Array) -> Array:
        """The weights, but 0 where a lone outlier comes with a target beyond all the others.

        No parameter is there to explain such a row, so it would distort the fit of the bulk.
        """
        if not self.layout.outlying:
            return weight
        usual = target[(weight != 0) & ~self._has_lone_outlier()]
        if len(usual) == 0 or (low := usual.min()) == (high := usual.max()):
            return weight
        return weight * ((target >= low) & (target <= high))

    @rowwise
    def _has_lone_outlier(self) -> Array:
        found = np.zeros(len(self), bool)
        for place, knots in self.layout.outlying.values():
            found |= knots.is_lone(self.real[:, place])
        return found

    def without_frame(self) -> Design:
        """The design for our own engines, whose rows are then cheaper to take."""
        return self if self.frame is None else replace(self, frame=None)

    def of_features(self, positions: list[int]) -> Design:
        """The columns that come from these input columns."""
        chosen = self.of_columns(np.flatnonzero(np.isin(self.layout.source, positions)))
        if self.frame is None or not positions:
            return chosen
        return replace(chosen, frame=self.frame[:, positions])

    def of_columns(self, columns: Array) -> Design:
        """These design columns, given in rising order."""
        split = self.dense.shape[1]
        within, beyond = columns[columns < split], columns[columns >= split] - split
        dense = self.dense if len(within) == split else self.dense[:, within]
        sparse = self.sparse[:, beyond] if len(beyond) else None
        return Design(dense, sparse, self.layout.select(columns), real=self.real)

    def with_flags(self, flags: Array) -> Design:
        """The design with these (n, k) columns put first."""
        layout = self.layout.with_flags(flags.shape[1])
        if self.dense.shape[1] or self.sparse is None:
            return Design(np.hstack([flags, self.dense]), self.sparse, layout, real=self.real)
        return Design(
            self.dense,
            scipy.sparse.hstack([scipy.sparse.csr_array(flags), self.sparse], "csr"),
            layout,
        )

    def mixed(self, other: Design, keeps: Array) -> Design:
        """Each row with the other's input columns where ``keeps`` (n, input columns) is False."""
        source, split = self.layout.source, self.dense.shape[1]
        if other.dense.shape[1] != split:
            raise InputError(
                "One table is sparse and the other is dense.", "Give both in one form."
            )
        rest = frame = real = None
        if self.sparse is not None:
            own, given = self.sparse.tocoo(copy=True), other.sparse.tocoo(copy=True)
            own.data *= keeps[own.row, source[split + own.col]]
            given.data *= ~keeps[given.row, source[split + given.col]]
            rest = own + given  # which also drops the zeros
        if self.frame is not None and other.frame is not None:
            both, rows = nw.concat([self.frame, other.frame], how="diagonal"), np.arange(len(self))
            picks = zip(self.frame.columns, keeps.T, strict=False)
            frame = self.frame.with_columns(
                both.get_column(c)[rows + len(self) * ~keep] for c, keep in picks
            )
        if self.real is not None:
            real = np.where(keeps[:, list(self.layout.knots)], self.real, other.real)
        dense = np.where(keeps[:, source[:split]], self.dense, other.dense)
        return Design(dense, rest, self.layout, frame, real)

    def scaled(self) -> Any:
        """The columns in their standard units but not centred, as one dense or sparse matrix."""
        if self.sparse is None:
            return self.dense * self.layout.scale
        return scipy.sparse.hstack(
            [scipy.sparse.csr_array(self.dense), self.sparse], "csr"
        ) @ scipy.sparse.diags_array(self.layout.scale)

    @rowwise
    def margins(self, parameters: Array) -> Array:
        """Each row's margin, in double precision whatever the columns are stored in."""
        intercept, coefficients = self.layout.unstandardise(parameters)
        split = self.dense.shape[1]
        parts = split_rows(len(self), split)
        result = np.concatenate(
            run_all(lambda rows: self.dense[rows] @ coefficients[:split], parts)
        )
        if self.sparse is not None:
            result += self.sparse @ coefficients[split:]
        return result + intercept

    def stored_margins(self, intercept: float, coefficients: Array) -> Array:
        """Margins from unstandardised coefficients, in one step: for a single partition."""
        split = self.dense.shape[1]
        result = self.dense @ coefficients[:split].astype(self.dense.dtype, copy=False)
        result = result.astype(float, copy=False)
        result += intercept
        if self.sparse is not None:
            result += self.sparse @ coefficients[split:]
        return result

    def sums(self, per_row: Array) -> Array:
        """The total of ``per_row``, then its product with each stored column."""
        split = 1 + self.dense.shape[1]
        result = np.empty(1 + self.width)
        result[0] = per_row.sum()
        result[1:split] = per_row.astype(self.dense.dtype, copy=False) @ self.dense
        if self.sparse is not None:
            result[split:] = self._transposed @ per_row
        return result

    def products(self, per_row: Array) -> Array:
        """The total of ``per_row``, then its product with each standardised column."""
        return self.layout.standardise_sums(self._by_partition(Design.sums, per_row))

    def group_squares(self, per_row: Array, groups: Array | None) -> Array:
        """Each standardised column's product with ``per_row`` by group, squared and summed."""
        if groups is None:
            return self._by_partition(Design.squares, per_row**2)
        totals = np.bincount(groups, per_row)
        centre, split = self.layout.centre, self.dense.shape[1]
        by_group = (
            np.bincount(groups, per_row * (self.dense[:, j] - centre[j])) for j in range(split)
        )
        squares = [[each @ each for each in by_group]]
        if self.sparse is not None:
            sums, middle = _by_group(self.sparse, per_row, groups, len(totals)), centre[split:]
            cross = sums.T @ totals
            squares.append(
                sums.power(2).sum(axis=0) - 2 * middle * cross + middle**2 * (totals @ totals)
            )
        return np.concatenate(squares).clip(0) * self.layout.scale**2

    @summed
    def _by_partition(self, sums: Callable[[Design, Array], Array], per_row: Array) -> Array:
        own = self.without_frame()
        return add_up(lambda rows: (sums(own.take(rows), per_row[rows]),), self.partitions())[0]

    def write_exact(self, per_row: Array, out: Array) -> None:
        """Fill ``out`` with ``per_row`` times the intercept and the exact columns, centred."""
        layout = self.layout
        count, split = layout.n_exact, min(layout.n_exact, self.dense.shape[1])
        out[:, 0] = 1
        np.subtract(self.dense[:, :split], layout.centre[:split], out=out[:, 1 : 1 + split])
        if count > split:
            head = self.sparse if count == self.width else self.sparse[:, : count - split]
            np.subtract(head.toarray(), layout.centre[split:count], out=out[:, 1 + split :])
        out *= per_row.astype(out.dtype)[:, None]

    def squares(self, per_row: Array, first: int = 0) -> Array:
        """Products of ``per_row`` with the standardised columns squared, from ``first`` on."""
        if first == self.width:
            return np.empty(0)
        centre, split = self.layout.centre, self.dense.shape[1]
        centred = self.dense[:, first:] - centre[first:split]
        parts = [per_row @ np.square(centred, out=centred)]
        if self.sparse is not None:
            middle = centre[split:]
            plain, squared = self._transposed @ per_row, self._transposed.power(2) @ per_row
            about_centre = squared - 2 * middle * plain + middle**2 * per_row.sum()
            parts.append(np.maximum(about_centre, 0)[max(first - split, 0) :])
        return np.concatenate(parts) * self.layout.scale[first:] ** 2

    @cached_property
    def _transposed(self) -> Any:
        # The constructor, which ``.T`` calls, would copy a view of a larger matrix.
        rows, found = self.sparse.tocsr(), scipy.sparse.csc_array(self.sparse.shape[::-1])
        found.data, found.indices, found.indptr = rows.data, rows.indices, rows.indptr
        return found


def plain_design(numbers: Array) -> Design:
    """A design of a few columns that are used as they are."""
    width = numbers.shape[1]
    zeros, ones = np.zeros(width, int), np.ones(width)
    layout = Layout(0 * ones, ones, ones, np.arange(width), zeros, zeros, width, False)
    return Design(numbers, None, layout)


def level_design(codes: Array, n_levels: int, is_exact: bool) -> Design:
    """A design of one flag for each level; a code of -1 sets none."""
    rows = np.flatnonzero(codes >= 0)
    flags = scipy.sparse.csr_array(
        (np.ones(len(rows)), (rows, codes[rows])), (len(codes), n_levels)
    )
    zeros, ones = np.zeros(n_levels, int), np.ones(n_levels)
    layout = Layout(0 * ones, ones, ones, zeros, zeros + LEVEL, zeros, n_levels * is_exact, False)
    return Design(np.empty((len(codes), 0)), flags if n_levels else None, layout)


@summed
def _count_entries(matrix: Any) -> int:
    return matrix.nnz


@summed
def _by_group(matrix: Any, per_row: Array, groups: Array, n_groups: int) -> Any:
    places = groups, np.arange(len(groups))
    return scipy.sparse.csr_array((per_row, places), (n_groups, len(groups))) @ matrix


def _sparse_rows(matrix: Any, rows: Rows) -> Any:
    """SciPy would copy a slice. A view is safe where it has no entries left to sort or merge."""
    is_plain = isinstance(rows, slice) and rows.step is None and scipy.sparse.issparse(matrix)
    if not (is_plain and matrix.format == "csr" and matrix.has_canonical_format):
        return matrix[rows]
    start, stop, _ = rows.indices(matrix.shape[0])  # type: ignore[union-attr]
    starts = matrix.indptr[start : max(start, stop) + 1]
    part, entries = type(matrix)((len(starts) - 1, matrix.shape[1])), slice(starts[0], starts[-1])
    part.data, part.indices = matrix.data[entries], matrix.indices[entries]
    part.indptr, part.has_canonical_format = starts - starts[0], True
    return part


def _gather_rows(dense: Array, rows: Array) -> Array:
    by_column = dense.strides[0] < dense.strides[1]
    result = np.empty((len(rows), dense.shape[1]), dense.dtype, order="F" if by_column else "C")

    def copy_column(column: int) -> None:
        dense[:, column].take(rows, out=result[:, column], mode="clip")

    def copy_rows(part: slice) -> None:
        if dense.flags.c_contiguous:
            dense.take(rows[part], axis=0, out=result[part], mode="clip")
        else:  # take() would first copy the whole array
            result[part] = dense[rows[part]]

    if by_column:
        run_all(copy_column, range(dense.shape[1]))
    else:
        run_all(copy_rows, split_rows(len(rows), dense.shape[1]))
    return result
