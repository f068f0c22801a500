"""Which row of a text file or a sheet names the columns, and whether data alone follow it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from halfseen._data.files.form import FileForm
from halfseen._data.files.readers.grid import Grid
from halfseen._data.tables.text import MISSING
from halfseen.errors import InputError, listed, warn

Row = Sequence[Any]
_FIGURE = re.compile(r"\W*\d[\W\deETZ]*")
_MOST_TITLE_ROWS = 20  # more rows of several cells above the header are a table of their own


def is_figure(cell: str | None) -> bool:
    """Whether it is a number, a date or a time, in any spelling without words."""
    return bool(cell and _FIGURE.fullmatch(cell))


def shown(row: Row) -> str:
    return listed([cell[:40] for cell in row if cell], 4)


def take_header(grid: Grid, form: FileForm, titles: Sequence[Row] = ()) -> list[Row]:
    """Move the header out of the cells, and drop what is above it; returns the first rows below.

    ``titles`` are rows that came before the grid's own.
    """
    lines = grid.top_lines()
    top = list(lines.values())
    filled = list(map(_filled, top))
    usual = sorted(filled)[len(filled) * 3 // 4]
    # A title, or a line such as "Exported on: ...", fills few cells of its row.
    is_full = [count > 1 and 2 * count > usual for count in filled]
    start = is_full.index(True) if any(is_full) and form.header_row is None else 0
    header, below = top[start], top[start + 1 :]
    grid.header = [re.sub(r"[\r\n\xa0]+", " ", name or "") for name in header]
    grid.header_line = list(lines)[start]
    grid.keep(f"line > {grid.header_line}")
    if titles := [*filter(_filled, titles), *top[:start]]:
        if _hold_table(titles, usual) or _is_data(header, titles, below):
            raise InputError(
                f"It is not clear whether the header of {grid.title} is the row with "
                f"{shown(header)} or an earlier one, such as that with {shown(titles[0])}.",
                "Give its number with --header-row. If these are two tables, give each a file.",
            )
        warn(f"Left out {len(titles)} row(s) above the header, starting with {shown(titles[0])}.")
    _refuse_units(grid, below, form)
    _refuse_repeated_header(grid, header)
    return below


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _figure_places(rows: Sequence[Row]) -> list[int]:
    """The columns whose cells are nearly all figures, where they hold anything."""
    columns = (
        [cell for cell in column if cell and cell.lower() not in MISSING]
        for column in zip(*rows[:20], strict=True)
    )
    return [p for p, cells in enumerate(columns) if sum(map(is_figure, cells)) > 0.8 * len(cells)]


def _hold_table(titles: Sequence[Row], usual: int) -> bool:
    """Whether the rows are too many, or too full and regular, to be taken for titles."""
    return sum(_filled(row) > 1 for row in titles) > _MOST_TITLE_ROWS or any(
        len(first) == len(second) and 2 * min(_filled(first), _filled(second)) > max(usual, 4)
        for first, second in pairwise(titles)
    )


def _is_data(header: Row, titles: Sequence[Row], below: Sequence[Row]) -> bool:
    """Whether the supposed header could be one of the rows below it."""
    over_figures = [header[place] for place in _figure_places(below) if header[place]]
    if over_figures:
        return all(is_figure(name) or name.lower() in MISSING for name in over_figures)
    is_level = any(name and name == row[p] for row in below for p, name in enumerate(header))
    return is_level or _filled(titles[-1]) >= _filled(header) - 1 > 1


def _refuse_units(grid: Grid, below: Sequence[Row], form: FileForm) -> None:
    """A first row that has words of its own, and no figure, where the others have figures."""
    if len(below) < 3 or any(map(is_figure, first := below[0])):
        return
    markers = {
        part.rpartition("=")[2].strip(' "').lower() for part in (form.missing or "").split(",")
    }
    words = {p: first[p] for p in _figure_places(below[2:] if len(below) > 9 else below[1:])}
    words = {p: w for p, w in words.items() if w and w.lower() not in {*MISSING, *markers}}
    words = {p: w for p, w in words.items() if all(row[p] != w for row in below[1:])}
    has_gap = any(not cell and all(row[p] for row in below[1:]) for p, cell in enumerate(first))
    if len(set(words.values())) + has_gap > 1:
        raise InputError(
            f"The row below the header of {grid.title} has {shown(list(words.values()))} where "
            "the other rows have figures.",
            "Remove it if it holds units or descriptions. If it holds the names, give its number "
            "with --header-row; if these words mean no value, name them in --missing.",
        )


def _refuse_repeated_header(grid: Grid, header: Row) -> None:
    """Files that were joined end to end may differ in their columns, titles and totals."""
    named = {p: name.lower() for p, name in enumerate(header) if name and not is_figure(name)}
    if not named:
        return
    names = sorted(set(named.values()))
    # Two columns are enough to find it: the first may be renamed, or follow a byte-order mark.
    searched = {min(named), max(named)}
    has_name = " OR ".join(f"list_contains($names, lower(c{place}))" for place in searched)
    if not grid.has_row(has_name, names=names):
        return
    ending = f"WHERE {has_name} ORDER BY line LIMIT 20"
    found = grid.rows(f"line, {grid.all_texts}", ending, names=names)
    counts = [
        len({(c or "").strip('\ufeff"').lower() for c in row[1:]} & {*names}) for row in found
    ]
    # A name can also be an ordinary value of a column, which other rows then show.
    if 2 * min(counts) > len(names) > 1:
        raise InputError(
            f"Row {found[0][0] - grid.header_line} below the header of {grid.title} is another "
            f"header, with {shown(found[0][1:])}.",
            "If files were joined, give each its columns in the same order, and remove all "
            "headers but the first.",
        )
