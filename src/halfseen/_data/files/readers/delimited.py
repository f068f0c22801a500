"""CSV, TSV and other text with separators."""

from __future__ import annotations

import re
from itertools import islice
from pathlib import Path
from typing import TextIO

from halfseen._data.files.form import FileForm
from halfseen._data.files.readers.footers import drop_footers
from halfseen._data.files.readers.grid import Grid
from halfseen._data.files.readers.headers import is_figure, take_header
from halfseen._data.files.readers.layout import Layout, cut, find_layout
from halfseen.errors import InputError, warn

# The start of the file, which shows its layout; long lines stop it early.
_SAMPLE_LINES, _LEAST_SAMPLE_LINES, _SAMPLE_CHARACTERS = 1000, 50, 200_000
_CHUNK_CHARACTERS = 2**20
_SPACES = re.compile(r"^ +$", re.MULTILINE)
# As SQL consoles end a result: (300 rows), 300 rows selected.
_ROW_COUNT = re.compile(r"\(?([0-9]+) [^\W\d][^\d,;|\t\"]*")


def load_delimited(grid: Grid, path: Path, form: FileForm) -> None:
    copy, encoding = grid.scratch / "evened.txt", form.encoding or "utf-8"
    try:
        source = path.open(encoding=encoding)
    except LookupError:
        cause = f"There is no encoding {encoding!r}."
        raise InputError(cause, "Give a name such as cp1252 or utf-16.") from None
    try:
        # DuckDB needs UTF-8 with one kind of line end, and no titles or lines of spaces.
        with source, copy.open("w", encoding="utf-8", newline="") as target:
            # Lines that are left out stay as empty ones, so that messages count as editors do.
            target.writelines("\n" for _ in islice(source, (form.header_row or 1) - 1))
            sample = _sample(source)
            layout = _layout_of(sample, form)
            if not layout.rows:
                raise grid.empty()
            start = _mend_header(sample, layout, form)
            ending = _copy("\n" * start + "".join(sample[start:]), source, target, layout)
    except UnicodeError:
        raise InputError(
            f"{grid.title} is not text in {encoding}.",
            "Name its encoding, such as --encoding cp1252 for CSV from Excel on Windows in "
            "Western countries, or --encoding utf-16 for Excel's Unicode Text.",
        ) from None
    grid.separator = layout.separator
    _load(grid, copy, layout)
    top = take_header(grid, form, [row for line, row in layout.rows.items() if line < start])
    if ending:
        _check_count(grid, ending)
    drop_footers(grid, top)


def _sample(source: TextIO) -> list[str]:
    sample, size = [], 0
    for line in islice(source, _SAMPLE_LINES):
        sample.append(line.removeprefix("\ufeff") if line.strip("\ufeff \n") else "\n")
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(sample) >= _LEAST_SAMPLE_LINES:
            break
    return sample


def _layout_of(sample: list[str], form: FileForm) -> Layout:
    """Excel's line sep=; says what it is, and is then blanked."""
    if sample and (named := re.fullmatch(r'"?sep=(.)"?\n', sample[0])):
        sample[0] = "\n"
        return cut(sample, named[1])
    return find_layout(sample, starts_with_header=form.header_row is not None)


def _mend_header(sample: list[str], layout: Layout, form: FileForm) -> int:
    """The position of the table's first line, which gets an empty name if it lacks one."""
    first, fitting = min(layout.rows), layout.fitting
    rows = [layout.rows[line] for line in fitting]
    if len(layout.first) == layout.width - 1 and fitting[:1] == list(layout.rows)[1:2]:
        is_quoted = sample[first].startswith('"')
        if len(layout.first) > 1 and not any(row[-1] for row in rows):
            # Only the rows of data end in a separator.
            last = max(line for line in range(fitting[0]) if sample[line] != "\n")
            sample[last] = f"{sample[last][:-1]}{layout.separator}\n"
            return first
        # R's write.table gives its row names no heading.
        has_row_names = len({row[0] for row in rows}) == len(rows)
        # Without figures, the next row could be the header, below a title.
        is_data = any(map(is_figure, rows[0]))
        if has_row_names and is_data and (is_quoted or layout.separator in "\t "):
            if not is_quoted:
                warn("The header lacks one name, so the first column is taken as row names.")
            sample[first] = f'""{layout.separator}{sample[first]}'
            return first
    return first if form.header_row or not fitting else fitting[0]


def _copy(text: str, source: TextIO, target: TextIO, layout: Layout) -> re.Match[str] | None:
    """Write the text and the rest of the source, but for a count of rows, which is returned."""
    while more := source.read(_CHUNK_CHARACTERS) + source.readline():
        target.write(text)
        text = _SPACES.sub("", more) if " \n" in more or more.endswith(" ") else more
    body, _, last = text.rstrip("\n").rpartition("\n")
    is_short = last.count(layout.separator) + 1 < layout.width
    count = _ROW_COUNT.fullmatch(last) if is_short else None
    target.write(body if count else text)
    return count


def _check_count(grid: Grid, ending: re.Match[str]) -> None:
    ((n_rows,),) = grid.rows("count(*)")
    if n_rows != int(ending[1]):
        raise InputError(
            f"The last line of {grid.title} is {ending[0]!r}, but {n_rows:,} rows are above it.",
            "Export it again or, if no rows are lost, remove that line.",
        )
    warn(f"Left out the last line, {ending[0]!r}, as a count of rows.")


def _load(grid: Grid, path: Path, layout: Layout) -> None:
    table = (path, layout.width, layout.separator)
    if layout.quote == "'":
        grid.load_text(*table, "'", "'")
        # Two stray apostrophes, as in '90s and 80s', pass for quotes and join the rows between.
        if not grid.has_row(f"contains(concat({grid.all_texts}), chr(10))"):
            return
    try:
        grid.load_text(*table)
    except InputError as error:
        # R and MySQL put a backslash before a quote within quotes, rather than double it.
        with path.open(encoding="utf-8") as lines:
            if not any('\\"' in line for line in lines):
                raise
        try:
            grid.load_text(*table, '"', "\\")
        except InputError:
            raise error from None
