"""How a text file separates and quotes its cells, as its first lines show."""

from __future__ import annotations

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

# A tie goes to the earlier, which is the less likely to be part of a cell.
_SEPARATORS = "\t;|,"


@dataclass(frozen=True)
class Layout:
    """One way to cut the lines into cells.

    Attributes
    ----------
    rows : those that are not blank, by the position of the line on which they start
    """

    separator: str
    quote: str
    rows: dict[int, list[str]]

    @property
    def width(self) -> int:
        """The usual number of cells, in the rows that have several."""
        counts = Counter(len(row) for row in self.rows.values() if len(row) > 1)
        return max(counts, key=counts.__getitem__, default=1)

    @property
    def fitting(self) -> list[int]:
        width = self.width
        return [line for line, row in self.rows.items() if len(row) == width]

    @property
    def first(self) -> list[str]:
        return next(iter(self.rows.values()), [])


def find_layout(lines: list[str], starts_with_header: bool) -> Layout:
    """That which gives the most rows the same number of cells."""
    marked = [cut(lines, mark) for mark in _SEPARATORS]
    tables = [
        each
        for each in marked
        if len(each.first) > 1
        or (each.width > 1 and 2 * len(each.fitting) >= len(each.rows) and not starts_with_header)
    ]
    best = max(tables, key=lambda each: len(each.fitting), default=None)
    # Cells hold spaces so often that these part them only where nothing else gives a header.
    if best is None or any(re.match(r'\d|.*"', name) for name in best.rows[best.fitting[0]]):
        spaced = cut(lines, " ")
        least = len(best.fitting) + 1 if best else len(spaced.rows) / 2
        if len(spaced.first) > 1 and len(spaced.fitting) >= least:
            return spaced
    # A single column is read with a separator that it lacks.
    return best or min(reversed(marked), key=lambda each: each.width)


def cut(lines: list[str], separator: str) -> Layout:
    quote = "'" if _has_single_quotes("".join(lines), separator) else '"'
    is_padded = separator != " "  # DuckDB too takes a quote after a space as opening the cell
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=is_padded)
    rows, line = {}, 0
    with suppress(csv.Error):  # a quote that is never closed, whose line DuckDB will name
        for row in reader:
            if row:
                rows[line] = row
            line = reader.line_num
    return Layout(separator, quote, rows)


def _has_single_quotes(text: str, separator: str) -> bool:
    """Whether every cell that opens with a quote has single ones, and closes in the same line."""
    if "'" not in text:
        return False
    edge = re.escape(separator) + r"\n"
    rest, count = re.subn(rf"(?<![^{edge}])'(?:[^'\n]|'')*'(?![^{edge}])", "", text)
    return count > 0 and not re.search(rf"(?<![^{edge}])['\"]", rest)
