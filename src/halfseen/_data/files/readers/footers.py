"""Totals, means, counts and notes below the data of a text file or a sheet."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, prod, sqrt
from statistics import fmean, pstdev

from halfseen._data.files.readers.grid import Grid
from halfseen._data.files.readers.headers import Row, is_figure, shown
from halfseen.errors import InputError, warn

# Only so many last rows, and figures of each, are checked against the rows just above.
_MOST_FOOTERS, _MOST_COMPARED, _NEIGHBOURS = 5, 6, 20
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average", "median"}
_MOST_CHANCE = 1e-4  # that a row of data would agree as well with the sums or means above it
_AMOUNT = re.compile(r"[^\w.,-]*-?[^\w.,-]*\d[\d.,'\s]*[^\w.,-]*")
_NOTE_MARKS = "[:=(*]"


def drop_footers(grid: Grid, top: Sequence[Row]) -> int | None:
    """Drop rows that sum up the others, and refuse other notes; returns the first line dropped.

    ``top`` are the first rows of data. They spare most files a pass over all rows.
    """
    odd: list[tuple[int, Row]] = []
    last = list(grid.outer_rows(_MOST_FOOTERS + _NEIGHBOURS, at_end=True).items())
    ending = [cells for _, cells in last[-_MOST_FOOTERS:]]
    usual = [row for row in (*top, *(cells for _, cells in last)) if row not in ending] or top[:1]
    for line, cells in reversed(last[-_MOST_FOOTERS:]):
        if not _stands_out(cells, usual):
            break
        odd.insert(0, (line, cells))
    for start, (end, _) in enumerate(odd):
        first, *rest = rows = [_LastRow(grid, cells, end) for _, cells in odd[start:]]
        if not (first.n_above and (first.sums_up or first.is_note)):
            continue
        for (line, _), row in zip(odd[start:], rows, strict=True):
            if not row.sums_up:
                raise InputError(
                    f"Row {line - grid.header_line} below the header of {grid.title}, with "
                    f"{shown(row.cells)}, does not look like data.",
                    "Remove it if it is a note or a summary; if it is data, move it higher up.",
                )
        grid.keep(f"line < {end}")
        which = f"{len(rows)} rows, from that" if rest else "row,"
        warn(f"Left out the last {which} with {shown(first.cells)}, as a row of totals or means.")
        return end
    return None


def _stands_out(cells: Row, usual: Sequence[Row]) -> bool:
    """Whether the row has an unusual gap, or numbers that could be means or sums."""
    has_gap = any(not cell and all(row[p] for row in usual) for p, cell in enumerate(cells))
    if has_gap or _is_lone(cells) or _says_total(cells):
        return True
    is_likely = []
    for place in _compared(cells):
        mark = _decimal_marks(cells[place])[0]
        above = [_amount(row[place], mark) for row in usual]
        value, known = _amount(cells[place], mark), [each for each in above if each is not None]
        # A flag's median is one of its two values, and so shows nothing.
        if value is not None and known and len({value, *known}) != 2:
            is_central = abs(value - fmean(known)) <= 4 * pstdev(known) / sqrt(len(known))
            is_likely.append(is_central or abs(value) > 1.1 * max(map(abs, known)))
    return 3 * sum(is_likely) > 2 * len(is_likely)


@dataclass
class _LastRow:
    """A row at the end of the grid, set against all those before the line ``end``."""

    grid: Grid
    cells: Row
    end: int

    @cached_property
    def n_above(self) -> int:
        return self._count("true")

    @cached_property
    def sums_up(self) -> bool:
        """Whether it holds the count, the sums, the means or the medians of the rows above."""
        place, label = _label(self.cells)
        chances = [self._chance(each) for each in _compared(self.cells)]
        matches = [chance for chance in chances if chance is not None]
        is_sparse = bool(self._n_gaps) or _is_lone(self.cells)
        if _says_total(self.cells) and self._is_new_label:
            # The word alone is not enough: a knee can be replaced in part or in total.
            return (
                is_sparse
                or any(chance < 0.05 for chance in matches)
                or any(map(self._is_far_above, _compared(self.cells)))
                or self._count(f"regexp_matches(c{place}, '[0-9]')") == self.n_above
            )
        filled = [re.sub(r"(?<=\d)[,. ](?=\d{3})", "", cell) for cell in self.cells if cell]
        is_count = len(filled) <= 2 and re.findall(r"\d+", " ".join(filled)) == [str(self.n_above)]
        if is_count and is_sparse and self._is_foreign_label:
            return True
        if 2 * len(matches) <= len(chances):
            return False
        # Data can equal a mean, where gaps were filled with it, but then have no label or gap.
        is_marked = self._n_gaps or (self._is_new_label and not re.search(r"\d", label))
        chance = prod(matches) / (self.n_above if self._n_gaps else 1)
        return chance < _MOST_CHANCE if is_marked else all(each == 0 for each in chances)

    @property
    def is_note(self) -> bool:
        """Whether it starts unlike any row above, and has too few cells to be one of them."""
        is_half_empty = 2 * sum(map(bool, self.cells)) <= len(self.cells)
        is_sparse = _is_lone(self.cells) or (is_half_empty and self._n_gaps > 1)
        return self.n_above >= 10 and is_sparse and self._is_foreign_label

    @cached_property
    def _n_gaps(self) -> int:
        """How many of its empty cells are in columns that have no other."""
        empty = [place for place, cell in enumerate(self.cells) if not cell][:50]
        if not empty:
            return 0
        always = ", ".join(f"bool_and(coalesce(c{place}, '') <> '')" for place in empty)
        return sum(self.grid.rows(always, f"WHERE line < {self.end}")[0])

    @cached_property
    def _is_new_label(self) -> bool:
        place, label = _label(self.cells)
        return not self.grid.has_row(f"line < {self.end} AND c{place} = $label", label=label)

    @cached_property
    def _is_foreign_label(self) -> bool:
        """Whether its first cell has a form of its own, in a column of few forms or plain names."""
        place, label = _label(self.cells)
        if is_figure(label) or not self._is_new_label:
            return False
        if re.search(_NOTE_MARKS, label):
            return not self._count(f"regexp_matches(c{place}, '{_NOTE_MARKS}')")
        form = f"regexp_replace(c{place}, '[0-9]+', '0', 'g')"
        ((n_forms, is_known),) = self.grid.rows(
            f"count(DISTINCT {form}), bool_or({form} = $form)",
            f"WHERE line < {self.end}",
            form=re.sub("[0-9]+", "0", label),
        )
        return not is_known and n_forms <= max(1, self.n_above / 4)

    def _chance(self, place: int) -> float | None:
        """That a cell of data would be as near its sum, mean or median; None if it is not."""
        cell = self.cells[place]
        for mark in _decimal_marks(cell):
            if (value := _amount(cell, mark)) is None:
                continue
            x = _amounts(place, mark)
            ((count, total, spread, low, high, n_nonzero, n_equal, median),) = self.grid.rows(
                f"count({x}), sum({x}), avg({x} * {x}), min({x}), max({x}), "
                f"count(nullif({x}, 0)), count(*) FILTER ({x} = $value), median({x})",
                f"WHERE line < {self.end}",
                value=value,
            )
            if not count:
                continue
            mean = total / count
            spread = sqrt(max(spread - mean * mean, 0))
            decimals = len(re.sub(r"\D", "", cell.partition(mark)[2]))
            unit = max(10.0**-decimals, 1e-9 * abs(value))
            # The cells may have been rounded after they were added up.
            is_sum = abs(value - total) <= unit * (sqrt(count) if decimals else 0.5)
            if is_sum and n_nonzero >= 5 and not low <= value <= high:
                return 0
            if is_sum or min(abs(value - mean), abs(value - median)) <= 0.51 * unit:
                return max(n_equal / count, unit / max(spread, unit))
        return None

    def _is_far_above(self, place: int) -> bool:
        mark = _decimal_marks(self.cells[place])[0]
        value = _amount(self.cells[place], mark) or 0
        return value > 0 and not self._count(f"{_amounts(place, mark)} > {value / 2}")

    def _count(self, condition: str) -> int:
        return int(self.grid.rows("count(*)", f"WHERE line < {self.end} AND {condition}")[0][0])


def _label(cells: Row) -> tuple[int, str]:
    return next((place, cell) for place, cell in enumerate(cells) if cell)


def _says_total(cells: Row) -> bool:
    return _label(cells)[1].lower().rstrip(":") in _TOTALS


def _is_lone(cells: Row) -> bool:
    return sum(map(bool, cells)) == 1 and len(cells) > 2


def _compared(cells: Row) -> list[int]:
    places = [place for place, cell in enumerate(cells) if cell and _AMOUNT.fullmatch(cell)]
    return places[:_MOST_COMPARED]


def _decimal_marks(cell: str) -> str:
    """The marks that could be the number's decimal one, the likelier first."""
    return ",." if cell.rfind(",") > cell.rfind(".") else ".,"


def _amount(cell: str | None, mark: str) -> float | None:
    try:
        value = float(re.sub(f"[^0-9{mark}-]", "", cell or "").replace(",", "."))
    except ValueError:
        return None
    return value if isfinite(value) else None


def _amounts(place: int, mark: str) -> str:
    """The column's numbers in SQL, without their signs of currency or thousands."""
    digits = f"replace(regexp_replace(c{place}, '[^0-9eE{mark}-]', '', 'g'), ',', '.')"
    plain = f"try_cast(c{place} AS DOUBLE)" if mark == "." else "NULL"  # which is much quicker
    return f"nullif(coalesce({plain}, try_cast({digits} AS DOUBLE)), 'nan')"
