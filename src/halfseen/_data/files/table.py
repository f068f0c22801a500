"""A file as a table for the library, read in blocks and never held whole."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np

from halfseen._data.files.datafile import DataFile
from halfseen._data.files.form import FileForm
from halfseen._data.files.spelling import join_list
from halfseen._data.files.writing import Carried, write_table
from halfseen._data.tables.columns import Column
from halfseen._data.tables.hashing import too_many_levels
from halfseen._data.tables.table import NamedMatrix
from halfseen._data.tables.text import level_text
from halfseen._data.tables.vectors import require_length
from halfseen._parallel.blocks import Blocked, blockwise, local_store, look_up
from halfseen._parallel.partitions import use_threads
from halfseen.errors import InputError, listed
from halfseen.typing import FileOptions, FilePath, Frame, VectorLike


class TextColumn(Column):
    """A file's column of text. ``==`` and ``!=`` compare each row with one value."""

    def __eq__(self, value: object) -> Any:
        if self.levels is None:
            raise too_many_levels(self.name)
        if not np.isscalar(value):
            raise InputError(f"{self.name!r} can be compared only with one value.", "Give one.")
        is_equal = [level_text(level) == level_text(value) for level in self.levels]
        return look_up(np.array([*is_equal, False]), self.values)

    def __ne__(self, value: object) -> Any:
        return ~(self == value)


class FileTable:
    r"""The columns of a file or of a folder of Parquet files, from :func:`halfseen.open_table`.

    ``table["name"]`` is one column, such as the outcome, and ``table[["a", "b"]]`` is features.

    Parameters
    ----------
    path, categorical, **form
        As in that function.

    Attributes
    ----------
    columns : list of str
        The columns' names.

    Examples
    --------
    >>> import halfseen
    >>> from pathlib import Path
    >>> _ = Path("people.csv").write_text("id,age,bought\n1,30,0\n2,45,1\n")
    >>> table = halfseen.open_table("people.csv")
    >>> features = table.drop(["id", "bought"])
    >>> table.write("scores.csv", {"score": 2 * table["bought"]}, keep=["id"])
    >>> table.close()
    >>> Path("scores.csv").read_text().split()
    ['id,score', '1,0', '2,2']
    """

    def __init__(
        self, path: FilePath, categorical: Iterable[str] = (), **form: Unpack[FileOptions]
    ) -> None:
        given: dict[str, Any] = dict(form)
        for name in ("missing", "codes"):
            if isinstance(given.get(name), list | tuple):
                given[name] = join_list(map(level_text, given[name]))
        self._data = DataFile(Path(path), FileForm(**given), is_frame=True)
        self._data.read_into(local_store(self._data.n_rows))
        self.columns = list(self._data.names)
        names = [categorical] if isinstance(categorical, str) else categorical
        self._categorical = {self._data.find(name, "categorical") for name in names}
        self._categorical |= self._data.categories

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise TypeError("A table cannot be used whole. Choose its columns, as table[[...]].")

    def __len__(self) -> int:
        return self._data.n_rows

    def __repr__(self) -> str:
        return f"<{self._data.name}: {len(self):,} rows, {len(self.columns)} columns>"

    @use_threads(-1)
    @blockwise()
    def __getitem__(self, names: str | Iterable[str]) -> Any:
        data = self._data
        if isinstance(names, str):
            name = data.find(names, "The key")
            column = data.column(name, name in self._categorical)
            if column.levels is None and not column.is_hashed:
                if not data.loses_digits(name, column.values):
                    return column.values
                column = data.column(name, is_category=True)
            return TextColumn(**vars(column))
        found = list(dict.fromkeys(data.find(name, "The key") for name in names))
        if self._categorical.isdisjoint(found) and (matrix := data.matrix(found)) is not None:
            return NamedMatrix(found, matrix)
        return {name: data.unparsed_feature(name, name in self._categorical) for name in found}

    def drop(self, columns: str | Iterable[str]) -> Frame:
        """All the other columns, as features.

        Parameters
        ----------
        columns
            The names of those to leave out.

        Returns
        -------
        table
            For ``fit`` and ``predict``.
        """
        names = [columns] if isinstance(columns, str) else columns
        dropped = {self._data.find(name, "drop") for name in names}
        return self[[name for name in self.columns if name not in dropped]]

    @use_threads(-1)
    def write(
        self, path: FilePath, columns: Mapping[str, VectorLike], keep: Iterable[str] = ()
    ) -> None:
        """Write new columns, such as predictions, to a file that appears whole or not at all.

        Parameters
        ----------
        path
            The file. Its format is Parquet if the name ends so, and otherwise CSV.
        columns
            The new columns by name.
        keep
            The table's own columns to put before them.
        """
        if self._data.is_source(Path(path)):
            raise InputError(f"{path} is the table's own file, or in its folder.", "Give another.")
        names = [
            self._data.find(name, "keep") for name in ([keep] if isinstance(keep, str) else keep)
        ]
        if not columns or (repeated := [name for name in names if name in columns]):
            cause = f"{listed(repeated)} is also in keep." if columns else "No columns are given."
            raise InputError(cause, "Give one or more new columns, under names of their own.")
        table: dict[str, Any] = {}
        values: Any
        for name, values in columns.items():
            if isinstance(values, Column):
                raise InputError(f"{name!r} is a column of the file.", "Name it in keep.")
            if np.ndim(values) != 1:
                raise InputError(f"{name!r} is not one column.", "Give each apart, as [:, 1].")
            require_length(len(values), len(self), name)
            table[name] = values if isinstance(values, Blocked) else np.asarray(values)
        carried = Carried(names, partial(self._data.as_stored, names)) if names else None
        write_table(path, table, carried)

    def close(self) -> None:
        """Remove the temporary files now, rather than when the table is no longer referred to."""
        self._data.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
